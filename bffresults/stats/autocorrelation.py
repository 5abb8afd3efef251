"""Autocorrelation time and effective sample size, by Stan's definition.

Vehtari et al. (2021), Bayesian Analysis 16, section 3.2, with the initial monotone sequence of
Geyer (1992). Series are ``(rows, chains, length)`` in float32, of a size near one.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

from . import primitives
from .blocks import block_values
from .workers import spans

PRODUCT_LAGS = 16
# The sum ends where a pair of correlations turns negative. Float32 cannot be trusted with the
# sign of a pair that is closer to zero than this.
SIGN_MARGIN = 1e-6


def ess(series: Tensor, *, slow: bool = False) -> Tensor:
    """The effective sample size of each row: at most N log₁₀ N, and N if the row is constant."""
    size = series[0].numel()
    time = autocorrelation_time(series, slow=slow)
    return size / time.clamp(min=1 / math.log10(size)).nan_to_num(nan=1.0)


def autocorrelation_time(series: Tensor, *, slow: bool = False, pooled: bool = True) -> Tensor:
    """Steps per effective sample; NaN if a row is constant.

    Cheap estimators of the first lags go first, and pass on the rows that need more. ``slow``
    skips the cheapest. Unless ``pooled``, differences between the chains' means are ignored.
    """
    rows, chains, length = series.shape
    means = series.mean(2, keepdim=True)
    times = series.new_empty(rows, dtype=torch.float64)
    between = means[:, :, 0].double().var(1) if pooled and chains > 1 else torch.zeros_like(times)
    pending = torch.arange(rows, device=series.device)
    for autocovariance in _estimators(series, slow):
        time, settled = _geyer(autocovariance(series, means), between, length)
        times[pending] = time
        rest = primitives.nonzero(~settled)
        if not len(rest):
            break
        if len(rest) < len(pending):
            pending, series, means, between = (
                tensor.index_select(0, rest) for tensor in (pending, series, means, between)
            )
    return times


def _estimators(series: Tensor, slow: bool) -> Iterator[Callable[[Tensor, Tensor], Tensor]]:
    length = series.shape[2]
    if not slow and length > PRODUCT_LAGS:
        yield _by_products
    yield partial(_by_fft, lags=min(length, max(500, length // 8)), dtype=torch.float32)
    yield partial(_by_fft, lags=length, dtype=torch.float64)


def _by_products(series: Tensor, means: Tensor) -> Tensor:
    """The first L lags. With a series folded into lines of L, they are diagonals of products."""
    rows, chains, length = series.shape
    lags = PRODUCT_LAGS
    row_size = chains * (-(-length // lags) + 1) * lags
    at_once = min(rows, max(1, block_values(series) // row_size))
    # The same memory is read from three starts: a line, one value before, and the line after that.
    memory = series.new_zeros(at_once * row_size + lags)
    before, lines, after = (
        memory[start : start + at_once * row_size].view(at_once, -1, lags) for start in (0, 1, lags)
    )
    unpadded = lines.view(at_once, chains, -1)[..., :length]
    tiles = []
    for tile in spans(rows, at_once):
        count = tile.stop - tile.start
        torch.sub(series[tile], means[tile], out=unpadded[:count])
        tiles.append(primitives.cross_products(lines, before, after)[:count])
    diagonals = torch.cat(tiles).as_strided(
        (rows, lags, lags), (2 * lags * lags, 2 * lags + 1, 1), 1
    )
    return diagonals.sum(1, dtype=torch.float64) / (chains * length)


def _by_fft(series: Tensor, means: Tensor, lags: int, dtype: torch.dtype) -> Tensor:
    rows, chains, length = series.shape
    size = _fast_length(length + lags)
    # Summing the power over the chains leaves one inverse transform for each row.
    squares = series.new_zeros((rows, size // 2 + 1, 2), dtype=dtype)
    at_once = max(1, block_values(series) // size)
    padded = series.new_zeros(
        (min(max(1, at_once // chains), rows), min(at_once, chains), size), dtype=dtype
    )
    for some_rows, some_chains in product(
        spans(rows, padded.shape[0]), spans(chains, padded.shape[1])
    ):
        tile = series[some_rows, some_chains]
        filled = padded[: tile.shape[0], : tile.shape[1]]
        torch.sub(tile, means[some_rows, some_chains], out=filled[..., :length])
        squares[some_rows] += torch.view_as_real(torch.fft.rfft(filled)).square_().sum(1)
    power = squares[..., 0] + squares[..., 1]
    autocovariance: Tensor = torch.fft.irfft(power, size)[:, :lags]
    return autocovariance.double() / (chains * length)


def _fast_length(minimum: int) -> int:
    return min(odd << max(1, (-(-minimum // odd) - 1).bit_length()) for odd in (1, 3, 5))


def _geyer(autocovariance: Tensor, between: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The time, and whether these lags and their precision were enough to settle it."""
    last_allowed = max(0, (length - 3) // 2)
    count = min(autocovariance.shape[1] // 2, last_allowed + 1)
    variance = autocovariance[:, :1] + between[:, None]
    within = autocovariance[:, :1] * (length / (length - 1))
    correlation = (autocovariance[:, : 2 * count] + (variance - within)).div_(variance)
    correlation[:, 0] = 1
    even = correlation[:, ::2]
    monotone = (even + correlation[:, 1::2]).cummin(1).values

    end = (monotone > 0).sum(1, keepdim=True).clamp_(max=count - 1)
    final_pair, final_even = monotone.gather(1, end), even.gather(1, end)
    total = monotone.cumsum(1).gather(1, end) - final_pair
    time = 2 * total - 1 + final_even.where(final_pair >= 0, final_even.clamp(min=0))

    settled = monotone.abs().amin(1) > SIGN_MARGIN
    if count <= last_allowed:
        settled &= final_pair[:, 0] < 0
    constant = variance[:, 0] == 0
    return time[:, 0].masked_fill_(constant, torch.nan), settled | constant
