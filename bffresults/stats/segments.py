"""Find the separate stretches in which a column's samples lie. Each gets a density of its own."""

from dataclasses import dataclass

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
    gaps = ranked.sorted.diff()
    discrete = _is_discrete(ranked, gaps)
    cuts = _wide_gaps(ranked.sorted, gaps, effective)
    if discrete.any():
        cuts[discrete, :-1] = gaps[discrete] > 0
    cuts[:, -1] = True

    ends = primitives.nonzero(cuts)
    column, stop = ends // cuts.shape[1], ranked.count_through(ends)
    start = stop.roll(1) % size
    counts = stop - start
    largest = counts.new_zeros(len(cuts)).scatter_reduce_(0, column, counts, "amax")
    stray = (counts <= max(size // 1000, min(2, size // 20))) & (counts < largest[column])
    lost = torch.zeros_like(largest).index_add_(0, column, counts * stray)
    kept = ~stray | (discrete | (lost > max(size // 100, 2)))[column]

    per_column = column[kept].bincount(minlength=len(cuts))[:, None]
    slot = torch.arange(int(per_column.max()), device=cuts.device)
    index = per_column.cumsum(0) - per_column + slot.minimum(per_column - 1)
    return Segments(start[kept][index], stop[kept][index], slot < per_column)


def _is_discrete(ranked: Ranked, gaps: Tensor) -> Tensor:
    distinct = gaps.sign().sum(1) + 1
    few = distinct <= MAX_DISCRETE_VALUES
    if not few.any():
        return few
    series = ranked.layout.unfold(ranked.values)
    changes = chain_sums(lambda tile: tile.diff().count_nonzero(2), series).sum(1)
    return few & (changes >= 3 * distinct)


def _wide_gaps(ordered: Tensor, gaps: Tensor, effective: Tensor) -> Tensor:
    """True after each value whose gap is wider than 20 effective samples next to it span."""
    states = ordered.shape[1]
    cuts = torch.zeros_like(ordered, dtype=torch.bool)
    # Powers of two let columns share a window.
    windows = ((20 / effective).clamp(min=0.02) * states).log2().ceil().exp2().long()
    windows = windows.clamp(max=states // 2)
    for window in windows[windows >= MIN_WINDOW].unique().tolist():
        rows = primitives.nonzero(windows == window)
        chosen, gap = ordered.index_select(0, rows), gaps.index_select(0, rows)
        span = (chosen[:, window:] - chosen[:, :-window]).mul_(1.5)
        # Equal values, as of a stuck walker, say nothing about the scale around them.
        torch.threshold_(span, 0, torch.inf)
        excess = torch.nn.functional.pad(gap[:, window:] - span[:, :-1], (window, 1))
        from_right = excess[:, : -window - 1]
        torch.maximum(from_right, gap[:, :-window] - span[:, 1:], out=from_right)
        cuts.index_copy_(0, rows, excess > 0)
    return cuts
