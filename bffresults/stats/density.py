"""The marginal density of each column: the one estimator behind modes, intervals and figures.

Samples are cut into segments at wide gaps. Each segment is binned between knots that follow its
quantiles, and gets a penalized log spline whose smoothness suits the effective sample size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from . import binning, logspline, primitives
from .autocorrelation import ess
from .blocks import Block
from .convergence import MIN_STEPS
from .parts import Parts
from .passes import Work, map_blocks
from .ranks import Ranked
from .segments import find_segments
from .series import during
from .workers import on_one_thread

# The bandwidth needs only a rough autocorrelation time, which a long run shows when thinned.
THINNED_FROM, THINNING = 300_000, 4
WORK = Work("Densities", column_cost=4000, shared_from=700_000)
POINTS = logspline.INTERVALS * logspline.POINTS_PER_INTERVAL + 1


@dataclass(frozen=True)
class Support:
    bounds: Tensor
    """``(columns, 2)``"""
    logarithmic: Tensor
    """``(columns,)``: sampled as a logarithm, and so best estimated as one."""


@dataclass(frozen=True)
class Densities:
    """Values on ascending grids ``(columns, points)``. A grid may repeat its points."""

    grid: Tensor
    values: Tensor
    effective: Tensor
    """The effective sample size behind each."""

    @property
    def mode(self) -> Tensor:
        return self.grid.gather(1, self.values.argmax(1, keepdim=True))[:, 0]

    @property
    def packed(self) -> Tensor:
        return torch.cat([self.grid, self.values], dim=1)


def map_densities(
    function: Callable[[Block, Densities], Tensor], parts: Parts, support: Support
) -> list[Tensor]:
    """Apply ``function`` to the densities of each block.

    Its result has a row for each column, which becomes NaN if the column is not finite.
    """
    bounds, logarithmic = (t.to(parts[0].device) for t in (support.bounds, support.logarithmic))

    def run(block: Block) -> Tensor:
        ranked = block.ranked
        ranked.sorted  # noqa: B018 (the many look-ups below are quicker once this is there)
        effective, logs = _effective_size(ranked), logarithmic[block.columns, None]
        if logs.any():
            found = _estimate_by_logs(ranked, effective, bounds[block.columns], logs)
        else:
            found = _estimate(ranked, effective, bounds[block.columns])
        return block.masked(function(block, found))

    return map_blocks(run, parts, WORK)


def densities(parts: Parts, support: Support) -> list[tuple[Tensor, Tensor]]:
    """Each column's grid and values."""
    blocks = map_densities(lambda _, found: found.packed, parts, support)
    return on_one_thread(lambda: [unpacked(row) for block in blocks for row in block])


def unpacked(row: Tensor) -> tuple[Tensor, Tensor]:
    """Grid and values from a row of ``Densities.packed``. No point of the grid repeats."""
    grid, values = row.view(2, -1)
    if grid[0].isnan():
        return grid[:POINTS], values[:POINTS]
    grid, place = grid.unique_consecutive(return_inverse=True)
    return grid, torch.zeros_like(grid).scatter_reduce_(0, place, values, "amax")


def _effective_size(ranked: Ranked) -> Tensor:
    """The effective sample size for the shape of the density, from a square wave over the ranks.

    The bulk ESS would blur modes that the walkers seldom cross between, although each is well
    sampled. A wave decorrelates faster than the broad features do, hence the factor of two.
    """
    layout = ranked.layout
    if layout.length < MIN_STEPS:
        return ranked.values.new_full((len(ranked.values),), layout.size)
    turns = ranked.values.new_tensor(range(1, 12, 2)) * ((layout.size - 1) / 12)
    edges = ranked.at(turns.ceil().long())
    # Equal values go to the side of their mean rank.
    half_ranks = ranked.count_below(edges) + ranked.count_below(edges, inclusive=True) - 1
    edges = edges.nextafter(edges - edges.abs() - 1).where(half_ranks > 2 * turns, edges)
    waves = layout.unfold(primitives.passes_odd(ranked.values, edges).float())
    time = ranked.values.new_zeros(len(edges))
    if layout.size >= THINNED_FROM and layout.length >= 100 * THINNING:
        thinned = during(waves, slice(None, None, THINNING))
        time = THINNING * math.prod(thinned.shape[1:]) / ess([thinned], slow=layout.slow)
    # Thinning hides what is quicker than its steps.
    if (is_quick := time < 2 * THINNING).any():
        time = (layout.size / ess([waves], slow=layout.slow)).where(is_quick, time)
    time = 1 + 2 * (time - 1).clamp(min=0)
    # Rounding keeps the last digits of the sums, and so the walkers' order, out of the result.
    return (layout.size / (time.log2() * 2).round().div(2).exp2()).clamp(min=2)


def _estimate_by_logs(ranked: Ranked, effective: Tensor, bounds: Tensor, logs: Tensor) -> Densities:
    logarithms = ranked.transformed(
        lambda values: values.clamp(min=1e-300).log().where(logs, values)
    )
    found = _estimate(logarithms, effective, bounds)
    grid = found.grid.exp().where(logs, found.grid)
    return Densities(grid, (found.values / grid).where(logs, found.values), effective)


def _estimate(ranked: Ranked, effective: Tensor, bounds: Tensor) -> Densities:
    segments = find_segments(ranked, effective)
    counts = (segments.stop - segments.start).double()
    segment_effective = (counts * (effective / ranked.layout.size)[:, None]).clamp(min=2)
    nodes, shares = binning.quantile_nodes(ranked, segments)
    low, high = nodes[..., 0], nodes[..., -1]
    floor, ceiling = _room(low, high, segments.used, bounds)

    smooth = segments.used & (low < high)
    grid, values = low.new_empty((2, *low.shape, POINTS))
    if not smooth.all():
        grid, values = _atoms(low, high, floor, ceiling)
    if smooth.any():
        left, right = binning.domain(ranked, segments, segment_effective, (floor, ceiling))
        origin, width = left[..., None], (right - left).where(low < high, 1)[..., None]
        knots = binning.knots_between((nodes - origin) / width, shares)
        edges = logspline.subdivide(knots, logspline.BINS_PER_INTERVAL)
        binned = binning.binned(ranked, segments, origin + width * edges)
        binned *= segment_effective[..., None]
        points = logspline.subdivide(knots, logspline.POINTS_PER_INTERVAL)
        grid[smooth] = torch.lerp(origin, right[..., None], points)[smooth]
        values[smooth] = logspline.fit(knots[smooth], binned[smooth])

    # Interpolation must find nothing between segments.
    values[:, 1:, 0] = 0
    values[:, :-1, -1] *= ~segments.used[:, 1:]
    values *= (counts / ranked.layout.size / torch.trapezoid(values, grid))[..., None]
    grid = grid.where(segments.used[..., None], -torch.inf).flatten(1).cummax(1).values
    return Densities(grid, values.where(segments.used[..., None], 0).flatten(1), effective)


def _room(low: Tensor, high: Tensor, used: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """How far each segment may spread: up to a bound, or part of the way to its neighbour."""
    lower, upper = bounds[:, :1], bounds[:, 1:]
    # A bound gives way to samples beyond it: none of them is ever ignored.
    floor = lower.minimum(low[:, :1]).expand_as(low).clone()
    ceiling = upper.maximum(high[:, -1:]).expand_as(high).clone()
    step = ((low[:, 1:] - high[:, :-1]) * 0.4).where(used[:, 1:], torch.inf)
    floor[:, 1:] = floor[:, 1:].maximum(low[:, 1:] - step)
    ceiling[:, :-1] = ceiling[:, :-1].minimum(high[:, :-1] + step)
    return floor, ceiling


def _atoms(low: Tensor, high: Tensor, floor: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
    """A triangle for each segment that is one value, all of one width so that heights compare."""
    spacing = low.diff(append=low[:, -1:])
    narrow = spacing.where(spacing > 0, torch.inf).amin(1, keepdim=True) / 1000
    narrow = narrow.where(narrow.isfinite(), (low.abs() * 1e-9).where(low != 0, 1e-9))
    # Beside smooth segments, a stuck walker must not tower over the posterior.
    widest = (high - low).amax(1, keepdim=True)
    resolvable = low.abs() * 1e-12
    width = (widest / 2).where(widest > 0, narrow).maximum(resolvable)
    pinned = floor == ceiling
    room_below, room_above = (room.where(~pinned, width) for room in (low - floor, ceiling - low))
    above = room_above.minimum(width - room_below.minimum(width / 2))
    below = room_below.minimum(width - above)
    slope = torch.arange(POINTS, dtype=low.dtype, device=low.device) / (POINTS // 2) - 1
    grid = low[..., None] + slope * below[..., None].where(slope < 0, above[..., None])
    return grid, (1 - slope.abs()).expand_as(grid).clone()
