"""Location, spread and their Monte Carlo errors."""

from collections.abc import Sequence
from functools import reduce
from operator import le

import scipy
import torch
from torch import Tensor

from .autocorrelation import ess
from .blocks import Block
from .convergence import MIN_STEPS, undefined
from .density import Densities
from .parts import Parts, as_rows, column_count, loaded, over_steps, step_spans
from .passes import Work, map_columns
from .primitives import compare
from .series import applied, chain_means, halved, rows_of
from .workers import on_one_thread

QUANTILES = {0.5: "median", 0.16: "q16", 0.84: "q84"}
SUMMARY = ("mean", "std", *QUANTILES.values(), "mode")
# The bands and contours that figures show by default.
MASSES = (0.68, 0.95)
MCSE = ("mean", "std", "median")
ERRORS = Work("Monte Carlo errors")
# Φ(∓1), to the digits that Stan's posterior package uses.
ONE_SIGMA = (0.1586553, 0.8413447)


def summary_rows(block: Block, densities: Densities) -> Tensor:
    """``(columns, 6)``, as named in ``SUMMARY``."""
    centre = block.ranked.quantiles(list(QUANTILES))
    mode = centre[:, 0].where(block.ranked.constant, densities.mode)
    return torch.cat([*_mean_and_std(block), centre, mode[:, None]], dim=1)


def quantiles(parts: Parts, shares: Sequence[float]) -> Tensor:
    return map_columns(lambda block: block.ranked.quantiles(shares), parts, Work("Quantiles"))


def mcse(parts: Parts) -> Tensor:
    """``(columns, 3)``, as named in ``MCSE`` (Vehtari et al. 2021, section 4.4)."""
    if len(parts[0]) < MIN_STEPS:
        return undefined(parts, len(MCSE))
    return map_columns(lambda block: _mcse(block, *_mean_and_std(block)), parts, ERRORS)


def moments(parts: Parts) -> Tensor:
    """``(columns, 4)``: the mean and the standard deviation, then their Monte Carlo errors."""

    def of_block(block: Block) -> Tensor:
        mean, std = _mean_and_std(block)
        errors = mean.new_full((len(mean), 2), torch.nan)
        if block.layout.length >= MIN_STEPS:
            errors = _mcse(block, mean, std)[:, :2].where(std > 0, 0)
        return torch.cat([mean, std, errors], dim=1)

    return map_columns(of_block, parts, ERRORS)


def deviations(parts: Parts) -> Tensor:
    return map_columns(lambda block: _mean_and_std(block)[1], parts, Work("Deviations"))[:, 0]


def covariance(parts: Parts) -> Tensor:
    """The covariance of the columns, with divisor N."""
    steps, walkers, _ = parts[0].shape
    origin = as_rows([loaded(part[:1])[0, :1] for part in parts])

    def shifted(tensors: list[Tensor]) -> Tensor:
        return as_rows(tensors).sub_(origin)

    def products(_: slice, tensors: list[Tensor]) -> Tensor:
        centred = shifted(tensors).sub_(mean)
        return centred.T @ centred

    def added(total: Tensor, more: Tensor) -> Tensor:
        return on_one_thread(lambda: total.add_(more))

    sums = over_steps(lambda _, tensors: shifted(tensors).sum(0), parts)
    mean = reduce(torch.add, sums) / (steps * walkers)
    # With fewer rows than columns, adding up the products would cost more than making them.
    stretches = step_spans(parts, -(-column_count(parts) // walkers))
    total = reduce(added, over_steps(products, parts, stretches))
    return on_one_thread(lambda: (total + total.T).div_(2 * steps * walkers))


def correlation(covariances: Tensor) -> Tensor:
    """NaN for a constant column."""
    std = covariances.diagonal().sqrt()
    correlations = (covariances / torch.outer(std, std)).clamp(-1, 1)
    correlations.diagonal().round_()
    return correlations


def _mean_and_std(block: Block) -> tuple[Tensor, Tensor]:
    # Working about the median in units of the range loses no digits and cannot overflow.
    median, reach = block.ranked.at([block.layout.size // 2]), block.ranked.extremes.diff()
    unit = reach.where(reach > 0, 1)

    def powers(values: Tensor) -> list[Tensor]:
        scaled = (values - median).div_(unit)
        return [scaled, scaled.square()]

    # A mean lies within one standard deviation of the median, so the difference is benign.
    mean, square = block.means(powers)
    return median + mean * unit, (square - mean.square()).clamp(min=0).sqrt() * unit


def _mcse(block: Block, mean: Tensor, std: Tensor) -> Tensor:
    layout, ranked, inverse = block.layout, block.ranked, (1 / std).nan_to_num(posinf=1)

    def standard(values: Tensor) -> Tensor:
        return (values - mean).mul_(inverse)

    median = ranked.exactly_at([(layout.size - 1) // 2])
    series = block.series(
        standard,
        lambda values: standard(values).square_().sub_(1),
        lambda values: compare(values, le, median),
    )
    sizes = ess(list(map(halved, series)), slow=ranked.layout.slow)
    of_mean, of_squares, of_median = sizes.view(3, -1, 1)

    mean_error = std * (layout.size / (layout.size - 1) / of_mean).sqrt()
    (excess,) = rows_of(series, slice(len(mean), 2 * len(mean)))
    square_variance = chain_means(applied(torch.square, excess)).mean(1, keepdim=True)
    std_error = std * (square_variance / of_squares).sqrt() / 2

    shape = of_median.cpu().numpy() / 2 + 1
    reach = std.new_tensor(scipy.special.betaincinv(shape, shape, ONE_SIGMA)) * layout.size - 1
    ranks = torch.stack([reach[:, 0].floor(), reach[:, 1].ceil()], dim=1)
    median_error = ranked.exactly_at(ranks.long().clamp(0, layout.size - 1)).diff() / 2
    return torch.cat([mean_error, std_error, median_error], dim=1).where(std > 0, torch.nan)
