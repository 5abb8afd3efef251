"""Location, spread and their Monte Carlo errors."""

import scipy
import torch
from torch import Tensor

from .autocorrelation import ess
from .blocks import Block, Parts, as_chains, block_values, column_count, map_columns
from .convergence import MIN_STEPS
from .density import Densities, Support, map_densities
from .ranks import Ranked
from .workers import in_parallel, spans, worker_count

SUMMARY = ("mean", "std", "median", "q16", "q84", "mode")
MCSE = ("mean", "std", "median")
# Φ(∓1), to the digits that Stan's posterior package uses.
ONE_SIGMA = (0.1586553, 0.8413447)


def summarize(parts: Parts, support: Support) -> Tensor:
    """``(columns, 6)``, as named in ``SUMMARY``."""
    return torch.cat(map_densities(summary_rows, parts, support))


def summary_rows(_: Block, ranked: Ranked, densities: Densities) -> Tensor:
    quantiles = ranked.quantiles([0.5, 0.16, 0.84])
    mode = quantiles[:, 0].where(ranked.constant, densities.mode)
    return torch.cat([*_mean_and_std(ranked), quantiles, mode[:, None]], dim=1)


def mcse(parts: Parts) -> Tensor:
    """``(columns, 3)``, as named in ``MCSE`` (Vehtari et al. 2021, section 4.4)."""
    if len(parts[0]) < MIN_STEPS:
        return parts[0].new_full((column_count(parts), len(MCSE)), torch.nan, dtype=torch.float64)
    return map_columns(lambda block: _mcse(block, Ranked(block.values, block.layout)), parts)


def moments(parts: Parts) -> Tensor:
    """``(columns, 4)``: the mean and the standard deviation, then their Monte Carlo errors."""

    def of_block(block: Block) -> Tensor:
        ranked = Ranked(block.values, block.layout)
        mean, std = _mean_and_std(ranked)
        errors = mean.new_full((len(mean), 2), torch.nan)
        if block.layout.length >= MIN_STEPS:
            errors = _mcse(block, ranked)[:, :2].where(std > 0, 0)
        return torch.cat([mean, std, errors], dim=1)

    return map_columns(of_block, parts)


def covariance(parts: Parts) -> Tensor:
    """The covariance of the columns, with divisor N."""
    rows = [part.flatten(0, 1) for part in parts]
    size = len(rows[0])
    origin = torch.cat([part[:1].double() for part in rows], dim=1)
    chunks = spans(size, max(1000, block_values(parts[0]) // column_count(parts)))

    def shifted(chunk: slice) -> Tensor:
        return torch.cat([part[chunk].double() for part in rows], dim=1).sub_(origin)

    mean = torch.stack(in_parallel(lambda chunk: shifted(chunk).sum(0), chunks)).sum(0) / size

    def products(share: list[slice]) -> Tensor:
        total = origin.new_zeros((len(mean), len(mean)))
        for chunk in share:
            centred = shifted(chunk).sub_(mean)
            total.addmm_(centred.T, centred)
        return total

    shares = [chunks[first :: worker_count()] for first in range(worker_count())]
    total = torch.stack(in_parallel(products, shares)).sum(0)
    return (total + total.T) / (2 * size)


def correlation(covariances: Tensor) -> Tensor:
    """NaN for a constant column."""
    std = covariances.diagonal().sqrt()
    correlations = (covariances / torch.outer(std, std)).clamp(-1, 1)
    correlations.diagonal().round_()
    return correlations


def best_state(log_prob: Tensor) -> int | None:
    """The flat index of the highest finite log probability, if there is one."""
    finite = log_prob.flatten().double().nan_to_num(-torch.inf, -torch.inf, -torch.inf)
    best = int(finite.argmax())
    return best if finite[best].isfinite() else None


def _mean_and_std(ranked: Ranked) -> tuple[Tensor, Tensor]:
    size, repeats = ranked.layout.size, ranked.layout.repeats

    def average(values: Tensor) -> Tensor:
        return (values if repeats is None else values * repeats).sum(1, keepdim=True) / size

    # Working about the median in units of the range loses no digits and cannot overflow.
    low, median, high = ranked.at([0, size // 2, size - 1]).split(1, dim=1)
    unit = (high - low).where(high > low, 1)
    scaled = (ranked.values - median).div_(unit)
    mean = average(scaled)
    return median + mean * unit, average(scaled.sub_(mean).square_()).sqrt() * unit


def _mcse(block: Block, ranked: Ranked) -> Tensor:
    layout = block.layout
    mean, std = _mean_and_std(ranked)
    standard = (block.values - mean) / std.where(std > 0, 1)
    squares = standard.square()
    below_median = block.values <= ranked.at([(layout.size - 1) // 2])
    series = layout.unfold(torch.cat([standard.float(), (squares - 1).float(), below_median]))
    halves = as_chains(series, layout.length // 2).flatten(1, 2)
    of_mean, of_squares, of_median = ess(halves, slow=layout.slow).view(3, -1, 1)

    mean_error = std * (layout.size / (layout.size - 1) / of_mean).sqrt()
    square_variance = layout.unfold(squares.sub_(1).square_()).mean((1, 2))[:, None]
    std_error = std * (square_variance / of_squares).sqrt() / 2

    shape = of_median.cpu().numpy() / 2 + 1
    reach = std.new_tensor(scipy.special.betaincinv(shape, shape, ONE_SIGMA)) * layout.size - 1
    ranks = torch.stack([reach[:, 0].floor(), reach[:, 1].ceil()], dim=1)
    median_error = ranked.at(ranks.long().clamp(0, layout.size - 1)).diff() / 2
    return torch.cat([mean_error, std_error, median_error], dim=1).where(std > 0, torch.nan)
