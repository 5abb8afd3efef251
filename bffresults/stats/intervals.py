"""Highest-density regions of the marginal densities."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from . import primitives
from .binning import interpolate
from .blocks import Block
from .density import Densities, Support, map_densities
from .parts import Parts


def hdi(parts: Parts, support: Support, prob: float) -> list[list[tuple[float, float]]]:
    """Each column's intervals; one of NaN if the column is not finite."""

    def ends(block: Block, densities: Densities) -> Tensor:
        found, ranked = _highest_density(densities, prob), block.ranked
        # The density spreads a lone value to a peak, of which the samples know nothing.
        first = ranked.count_below(found[:, ::2].nan_to_num(torch.inf))
        stop = ranked.count_below(found[:, 1::2].nan_to_num(-torch.inf), inclusive=True)
        low, high = (ranked.at(i.clamp(0, block.layout.size - 1)) for i in (first, stop - 1))
        is_lone = (low == high) & (stop - first > 1)
        found = low.repeat_interleave(2, 1).where(is_lone.repeat_interleave(2, 1), found)
        found[ranked.constant] = torch.nan
        found[ranked.constant, :2] = ranked.values[ranked.constant, :1]
        return found

    rows = (row for block in map_densities(ends, parts, support) for row in block.tolist())
    pairs = (list(zip(row[::2], row[1::2], strict=True)) for row in rows)
    return [[first, *(pair for pair in rest if not math.isnan(pair[0]))] for first, *rest in pairs]


def _highest_density(densities: Densities, prob: float) -> Tensor:
    """``(columns, 2 × intervals)``: lower and upper ends, padded with NaN."""
    grid, values = densities.grid, densities.values
    cumulative = pad(torch.cumulative_trapezoid(values, grid), (1, 0))
    # The grid leaves out stray points, so a little less than all of the mass may be on it.
    mass = (cumulative[:, -1:] * (1 - 1e-9)).clamp(max=prob)
    level = _level_holding(grid, values, mass)
    ends = _crossings(grid, values, level)

    # Where a density is nearly flat, noise cuts the region into pieces. Closing the shallow gaps
    # is right if it costs next to no length; between two peaks it does not.
    noise = densities.effective.rsqrt()[:, None]
    gap_mass = interpolate(ends, grid, cumulative).diff()[:, 1::2]
    shallow = gap_mass >= (0.97 - 5 * noise).clamp(min=0.8) * level * ends.diff()[:, 1::2]

    def closing(gaps: Tensor) -> tuple[Tensor, Tensor]:
        kept = ends.masked_fill(pad(gaps.repeat_interleave(2, dim=1), (1, 1)), torch.nan)
        kept = _trimmed(kept.sort(1).values, grid, cumulative, mass)
        return kept, kept.diff()[:, ::2].nansum(1, keepdim=True)

    best, shortest = closing(torch.zeros_like(shallow))
    if shallow.any():
        largest = gap_mass.where(shallow, 0).amax(1, keepdim=True)
        for gaps in (shallow & (gap_mass < largest), shallow):
            closed, length = closing(gaps)
            best = closed.where(length <= (1.01 + 2 * noise).clamp(max=1.1) * shortest, best)
    return best


def _trimmed(ends: Tensor, grid: Tensor, cumulative: Tensor, mass: Tensor) -> Tensor:
    """Give back what the intervals hold beyond ``mass``, if possible not from a bound."""
    found = ends.isfinite()
    shares = interpolate(ends, grid, cumulative).where(found, torch.nan)
    held = shares.diff()[:, ::2]
    excess = held.nansum(1, keepdim=True) - mass
    inner = (ends > grid[:, :1]) & (ends < grid[:, -1:])
    cuts = held.repeat_interleave(2, dim=1) * (inner | ~inner.any(1, keepdim=True))
    cuts *= excess / cuts.nansum(1, keepdim=True)
    cuts[:, 1::2] *= -1
    moved = found & (excess > 1e-4) & (cuts != 0)
    return interpolate(shares + cuts, cumulative, grid).where(moved, ends)


def _level_holding(grid: Tensor, values: Tensor, mass: Tensor) -> Tensor:
    """Between two neighbouring heights of the grid, the mass above a level falls as its square."""
    peak = values.amax(1, keepdim=True)
    values, halves = values / peak, grid.diff() * peak / 2
    low, high = values[:, 1:].minimum(values[:, :-1]), values[:, 1:].maximum(values[:, :-1])
    rise = high - low

    def mass_above(level: Tensor) -> Tensor:
        inside = (high - level).div_(rise).nan_to_num_(1).clamp_(0, 1)
        return inside.mul_(halves).mul_(low.maximum(level).add_(high)).sum(1, keepdim=True)

    heights, last = primitives.sort(pad(values, (1, 0)).clamp(min=1e-87)), values.shape[1]
    index = torch.zeros_like(peak, dtype=torch.int64)
    for power in reversed(range(last.bit_length())):
        higher = (index + 2**power).clamp_(max=last)
        index = higher.where(mass_above(heights.gather(1, higher)) >= mass, index)
    floor, ceiling = heights.gather(1, index), heights.gather(1, (index + 1).clamp(max=last))
    # Inner levels, since the mass jumps at the height of a flat stretch.
    first, second = floor.lerp(ceiling, 0.25), floor.lerp(ceiling, 0.75)
    above_first, above_second = mass_above(first), mass_above(second)
    share = (above_first - mass) / (above_first - above_second)
    level = first.square().lerp(second.square(), share).sqrt().nan_to_num(0)
    return level.clamp(floor, ceiling) * (peak * (1 - 1e-12))


def _crossings(grid: Tensor, values: Tensor, level: Tensor) -> Tensor:
    """Where each density crosses its level, from left to right."""
    grid, values = pad(grid, (1, 1), mode="replicate"), pad(values, (1, 1))
    crosses = (values >= level).diff()
    at = torch.lerp(grid[:, :-1], grid[:, 1:], (level - values[:, :-1]) / values.diff())
    count = max(2, int(crosses.sum(1).max()))
    first = at.where(crosses, torch.inf).topk(count, largest=False).values
    return first.where(first.isfinite(), torch.nan)
