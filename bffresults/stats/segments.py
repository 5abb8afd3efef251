"""Find the separate stretches in which a column's samples lie. Each gets a density of its own."""

from dataclasses import dataclass
from operator import gt

import torch
from torch import Tensor

from . import primitives
from .ranks import Ranked
from .series import chain_sums

# A column that keeps returning to this few values is discrete.
MAX_DISCRETE_VALUES = 20
# Among fewer states than twice this, any gap can be chance.
MIN_WINDOW = 8


@dataclass(frozen=True)
class Segments:
    """Ranges ``[start, stop)`` of ranks, ``(columns, segments)``, from left to right.

    A column with fewer segments than the others repeats its last one as not ``used``.
    """

    start: Tensor
    stop: Tensor
    used: Tensor


def find_segments(ranked: Ranked, effective: Tensor) -> Segments:
    """Cut each column at its wide gaps, and leave out the stray points beyond them."""
    size = ranked.layout.size
    columns, states = ranked.sorted.shape
    discrete = _is_discrete(ranked)
    lasts = torch.arange(1, columns + 1, device=discrete.device) * states - 1
    ends = torch.cat([_wide_gaps(ranked.sorted, effective, discrete), lasts]).sort().values
    column, stop = ends // states, ranked.count_through(ends)
    start = stop.roll(1) % size
    counts = stop - start
    largest = counts.new_zeros(columns).scatter_reduce_(0, column, counts, "amax")
    stray = (counts <= max(size // 1000, min(2, size // 20))) & (counts < largest[column])
    lost = torch.zeros_like(largest).index_add_(0, column, counts * stray)
    kept = ~stray | (discrete | (lost > max(size // 100, 2)))[column]

    per_column = column[kept].bincount(minlength=columns)[:, None]
    slot = torch.arange(int(per_column.max()), device=ends.device)
    index = per_column.cumsum(0) - per_column + slot.minimum(per_column - 1)
    return Segments(start[kept][index], stop[kept][index], slot < per_column)


def _is_discrete(ranked: Ranked) -> Tensor:
    ordered = ranked.sorted
    for stride in (max(1, ordered.shape[1] // (4 * MAX_DISCRETE_VALUES)), 1):
        distinct = ordered[:, ::stride].diff().sign().sum(1) + 1
        if not (few := distinct <= MAX_DISCRETE_VALUES).any():
            return few
    series = ranked.layout.unfold(ranked.values)
    changes = chain_sums(lambda tile: tile.diff().count_nonzero(2), series).sum(1)
    return few & (changes >= 3 * distinct)


def _wide_gaps(ordered: Tensor, effective: Tensor, discrete: Tensor) -> Tensor:
    """The flat positions before the gaps that are wider than 20 effective samples next to them."""
    states = ordered.shape[1]
    if states == 1:
        return torch.zeros(0, dtype=torch.int64, device=ordered.device)
    windows = ((20 / effective).clamp(min=0.02) * states).log2().ceil().exp2().long()
    windows = windows.clamp(max=states // 2)
    # Every window holds a whole cell, so a gap below the narrowest cell needs no second look.
    narrowest = ordered[:, :: max(1, states // 100)].diff().amin(1).masked_fill_(discrete, 0)
    gaps = ordered.diff()
    places = primitives.nonzero(primitives.compare(gaps, gt, narrowest[:, None]))
    column, gap = places // (states - 1), gaps.take(places)
    window, flat = windows[column], places + column
    reach = torch.stack([flat - window, flat + 1 + window])
    first, last = column * states, (column + 1) * states - 1
    span = (
        ordered.take(reach.clamp(first, last)) - ordered.take(torch.stack([flat, flat + 1]))
    ).abs()
    # Equal values, as of a stuck walker, say nothing about the scale around them.
    is_wide = (gap > 1.5 * span) & (span > 0) & (reach >= first) & (reach <= last)
    return flat[(is_wide.any(0) & (window >= MIN_WINDOW)) | discrete[column]]
