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
# Among fewer distinct values than twice this, any gap can be chance.
MIN_WINDOW = 8
CELLS = 200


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
    ends, discrete = _cuts(ranked, effective)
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


def _cuts(ranked: Ranked, effective: Tensor) -> tuple[Tensor, Tensor]:
    """The flat positions in ``sorted`` at which a segment ends, and the discrete columns.

    A gap is wide if 20 effective samples next to it span less. They are counted in distinct values,
    since equal ones, as of a stuck walker, say nothing about the scale around them.
    """
    ordered = ranked.sorted
    columns, states = ordered.shape
    gaps = torch.full_like(ordered, torch.inf)
    torch.sub(ordered[:, 1:], ordered[:, :-1], out=gaps[:, :-1])
    distinct = primitives.nonzero(primitives.compare(gaps, gt, gaps.new_zeros(())))
    offsets = torch.searchsorted(distinct, torch.arange(columns + 1, device=gaps.device) * states)
    counts = offsets.diff()
    discrete = _is_discrete(ranked, counts)
    windows = ((20 / effective).clamp(min=0.02) * counts).clamp(min=20).log2().ceil().exp2().long()
    windows = windows.minimum(counts // 2)

    def values_at(index: Tensor) -> Tensor:
        return ordered.take(distinct.take(index))

    # Every window holds a whole cell, so a gap below the narrowest cell needs no second look.
    cells = torch.arange(CELLS + 1, device=gaps.device) * (counts[:, None] - 1) // CELLS
    narrowest = values_at(offsets[:-1, None] + cells).diff().amin(1).masked_fill_(discrete, 0)
    narrowest.clamp_(max=torch.finfo(gaps.dtype).max)
    places = primitives.nonzero(primitives.compare(gaps, gt, narrowest[:, None]))
    column, index = places // states, torch.searchsorted(distinct, places)
    window, first, last = windows[column], offsets[column], offsets[column + 1] - 1
    near, far = torch.stack([index, index + 1]), torch.stack([index - window, index + 1 + window])
    span = (values_at(far.clamp(first, last)) - values_at(near.minimum(last))).abs()
    is_wide = ((gaps.take(places) > 1.5 * span) & (far >= first) & (far <= last)).any(0)
    return places[(is_wide & (window >= MIN_WINDOW)) | discrete[column] | (index == last)], discrete


def _is_discrete(ranked: Ranked, distinct: Tensor) -> Tensor:
    if not (few := distinct <= MAX_DISCRETE_VALUES).any():
        return few
    series = ranked.layout.unfold(ranked.values)
    changes = chain_sums(lambda tile: tile.diff().count_nonzero(2), series).sum(1)
    return few & (changes >= 3 * distinct)
