"""Autocorrelation time and effective sample size, by Stan's definition.

Vehtari et al. (2021), Bayesian Analysis 16, section 3.2, with the initial monotone sequence of
Geyer (1992). Series are ``(rows, chains, length)`` in float32, of a size near one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

from . import primitives
from .parts import block_values
from .series import Series, Tiled, chain_means, chain_periods, over_tiles, period_of
from .workers import MAX_WORKERS, on_one_thread, spans

Estimator = Callable[[Tensor, Tensor], Tensor]

PRODUCT_LAGS = 16
# Torch plans a transform anew at each call, which beyond this length costs as much as doing it.
SEGMENT, SEGMENT_LAGS = 8192, 512
# The sum ends where a pair of correlations turns negative. Float32 cannot be trusted with the
# sign of a pair that is closer to zero than this.
SIGN_MARGIN = 1e-6
# A longer chain that is still correlated after so many lags gets the rest from its periods' means.
LONGEST_WHOLE, MOST_LAGS = 1 << 19, 1 << 16


def ess(series: Sequence[Series], *, slow: bool = False) -> Tensor:
    """The effective sample size of each row."""
    means = torch.cat(list(map(chain_means, series)))
    times = times_given(series, means, spread_of(means)[None], slow)[0]
    return effective_size(times, math.prod(series[0].shape[1:]))


def effective_size(times: Tensor, size: int) -> Tensor:
    """At most N log₁₀ N, and N for a constant."""
    return size / times.clamp(min=1 / math.log10(size)).nan_to_num(nan=1.0)


def autocorrelation_time(series: Tensor) -> Tensor:
    """Steps per effective sample; NaN if a row is constant."""
    means = chain_means(series)
    return _times(series, means, spread_of(means)[None], slow=False)[0]


def spread_of(means: Tensor) -> Tensor:
    """The variance between the chains."""
    return means.var(1) if means.shape[1] > 1 else means.new_zeros(len(means))


def times_given(series: Sequence[Series], means: Tensor, between: Tensor, slow: bool) -> Tensor:
    """A time for each of ``between`` ``(k, rows)``. With zero, it is the time within the chains."""
    rows = [rows.shape[0] for rows in series]
    found = map(partial(_times, slow=slow), series, means.split(rows), between.split(rows, dim=1))
    return torch.cat(list(found), dim=1)


def _times(series: Series, means: Tensor, between: Tensor, slow: bool) -> Tensor:
    """Cheap estimators of the first lags go first, and pass on the rows that need more.

    ``slow`` skips the cheapest.
    """
    rows, chains, length = series.shape
    times = torch.empty_like(between)
    means, pending = means.float()[..., None], torch.arange(rows, device=series.device)
    for lags, estimator in _estimators(series, slow):
        autocovariance = _sums(estimator, lags, series, means) / (chains * length)
        time, settled, final_pair = _geyer(autocovariance, between[..., None], length)
        times[:, pending] = time
        rest = primitives.nonzero(~settled.all(0))
        if not len(rest):
            return times
        if len(rest) < len(pending) and isinstance(series, Tensor):
            pending, series, means = (t.index_select(0, rest) for t in (pending, series, means))
            between = between.index_select(1, rest)
    if lags < length:
        times += _beyond(lags, series, means, autocovariance[:, 0], between, final_pair[:, 0])
    return times


def _estimators(series: Series, slow: bool) -> Iterator[tuple[int, Estimator]]:
    """Each gives the sums of products at its number of lags."""
    _, chains, length = series.shape
    if not slow and length > PRODUCT_LAGS and chains * length > 2 * PRODUCT_LAGS**2:
        yield PRODUCT_LAGS, _by_products
    if length > 2 * SEGMENT:
        yield SEGMENT_LAGS, _by_segments
    ladder = [(min(length, max(500, length // 8)), torch.float32), (length, torch.float64)]
    if isinstance(series, Tiled) and length > LONGEST_WHOLE:
        ladder = [(MOST_LAGS, torch.float64)]
    for lags, dtype in ladder:
        yield lags, partial(_by_fft, lags=lags, dtype=dtype)


def _sums(estimator: Estimator, lags: int, series: Series, means: Tensor) -> Tensor:
    if isinstance(series, Tensor):
        return estimator(series, means)

    def of_tile(walkers: slice, steps: slice) -> Tensor:
        """The products that start within a stretch: those up to ``lags`` later, less theirs."""
        tile = series.tile(walkers, slice(steps.start, steps.stop + lags))
        own_means, later = means[:, series.chains(walkers)], tile[..., steps.stop - steps.start :]
        sums = estimator(tile, own_means)
        return sums - estimator(later, own_means) if later.numel() else sums

    # Many lags need long stretches, which are too large to give one to each of many threads.
    tiles, threads = series.tiles(least=4 * lags), 2 if lags > SEGMENT else MAX_WORKERS
    total = means.new_zeros((1, lags), dtype=torch.float64)
    for sums in over_tiles(of_tile, tiles, threads):
        on_one_thread(partial(total.add_, sums))
    return total


def _beyond(
    lags: int, series: Series, means: Tensor, variance: Tensor, between: Tensor, final_pair: Tensor
) -> Tensor:
    """What further lags add to the time. That far out, a correlation changes slowly."""
    period, periods = period_of(series), chain_periods(series)
    sums = _by_fft(periods, means, periods.shape[2], torch.float64)[:, -(-lags // period) :]
    excess = between - variance / (series.shape[2] - 1)
    correlation = (sums / periods.numel() + excess) / (variance + between)
    return (
        2
        * period
        * correlation.cummin(1).values.minimum(final_pair / 2).clamp(min=0).sum(1, keepdim=True)
    )


def _by_products(series: Tensor, means: Tensor) -> Tensor:
    """The first L lags. With a series folded into lines of L, they are diagonals of products."""
    rows, chains, length = series.shape
    lags = PRODUCT_LAGS
    row_size = chains * (-(-length // lags) + 1) * lags
    at_once = min(rows, max(1, block_values(series.device) // row_size))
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
    return diagonals.sum(1, dtype=torch.float64)


def _by_segments(series: Tensor, means: Tensor) -> Tensor:
    """With the chains end to end and zeros between them, overlapping segments hold every pair."""
    rows, chains, length = series.shape
    lags, hop = SEGMENT_LAGS, SEGMENT - 2 * SEGMENT_LAGS
    used = chains * (length + lags)
    line = series.new_zeros((rows, -(-used // hop) * hop + lags))
    torch.sub(series, means, out=line[:, :used].unflatten(1, (chains, -1))[..., :length])
    segments = line.unfold(1, hop + lags, hop)
    zeros = means.new_zeros(()).expand(*segments.shape[:2], 1)
    whole, overlaps = (
        _by_fft(s, zeros, lags, series.dtype) for s in (segments, segments[..., hop:])
    )
    return whole - overlaps


def _by_fft(series: Tensor, means: Tensor, lags: int, dtype: torch.dtype) -> Tensor:
    rows, chains, length = series.shape
    size = _fast_length(length + lags)
    # Summing the power over the chains leaves one inverse transform for each row.
    squares = series.new_zeros((rows, size // 2 + 1, 2), dtype=dtype)
    at_once = max(1, block_values(series.device) // size)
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
    return autocovariance.double()


def _fast_length(minimum: int) -> int:
    return min(odd << max(1, (-(-minimum // odd) - 1).bit_length()) for odd in (1, 3, 5))


def _geyer(autocovariance: Tensor, between: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """The time; whether these lags and their precision were enough to settle it; the last pair."""
    last_allowed = max(0, (length - 3) // 2)
    count = min(autocovariance.shape[1] // 2, last_allowed + 1)
    variance = autocovariance[:, :1] + between
    within = autocovariance[:, :1] * (length / (length - 1))
    correlation = (autocovariance[:, : 2 * count] + (variance - within)).div_(variance)
    correlation[..., 0] = 1
    even = correlation[..., ::2]
    monotone = (even + correlation[..., 1::2]).cummin(2).values

    end = (monotone > 0).sum(2, keepdim=True).clamp_(max=count - 1)
    final_pair, final_even = monotone.gather(2, end), even.gather(2, end)
    total = monotone.cumsum(2).gather(2, end) - final_pair
    time = 2 * total - 1 + final_even.where(final_pair >= 0, final_even.clamp(min=0))

    settled = monotone.abs().amin(2) > SIGN_MARGIN
    if count <= last_allowed:
        settled &= final_pair[..., 0] < 0
    constant = variance[..., 0] == 0
    return time[..., 0].masked_fill_(constant, torch.nan), settled | constant, final_pair
