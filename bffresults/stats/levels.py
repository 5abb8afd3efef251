"""The ranks of a column that is too tall to sort, from some thousands of levels.

The edges between levels are quantiles of a sample of the column, at even steps of the normal score
and of the folded one. Samples of one level share a rank as ties do, which moves R-hat and ESS by
less than 1e-5. Order statistics are still exact: they sort only their own level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import ne

import torch
from torch import Tensor

from ..memory import release
from . import primitives
from .parts import spread
from .ranks import Ranked
from .repeats import MIN_REPEATED_SHARE, Layout
from .series import Series, Tiled, over_tiles
from .workers import on_one_thread

SAMPLE = 1 << 18
SCORES = 8000


@dataclass(frozen=True)
class Coded(Layout):
    """Its ``state_at`` is in int16, shaped as the column's samples, and counts empty levels too."""

    level_of: Tensor | None = None

    def unfold(self, values: Tensor) -> Series:
        assert self.state_at is not None
        assert self.level_of is not None
        table = values[0].index_select(0, self.level_of)
        return Tiled(self.state_at, lambda codes: table.index_select(0, codes[0].int()))


class Levels(Ranked):
    """``samples`` are ``(walkers, 1 or 2 halves, length)``, finite, and in any dtype."""

    def __init__(self, samples: Tensor, codes: Tensor) -> None:
        """``codes`` is room in int16, of the same shape."""
        self._samples, self._codes = Tiled(samples, Tensor.double), Tiled(codes, Tensor.int)
        edges = _edges(self._samples)

        def encode(walkers: slice, steps: slice) -> tuple[Tensor, Tensor, int]:
            found, counts, ends, runs = _encode(self._samples.tile(walkers, steps).flatten(), edges)
            target = codes[walkers, :, steps]
            target.copy_(found.view(target.shape))
            return counts, ends, runs

        counts = torch.zeros_like(edges, dtype=torch.int64)
        ends, runs = edges.new_full((2, len(edges)), -torch.inf), 0
        for own_counts, own_ends, own_runs in over_tiles(encode, self._samples.tiles()):
            counts += own_counts
            torch.maximum(ends, own_ends, out=ends)
            runs += own_runs
            release(codes)
        used = counts > 0
        self._code_of = primitives.nonzero(used)
        self._least, self._greatest = -ends[0, used], ends[1, used]
        _, chains, length = self._samples.shape
        slow = runs <= (1 - MIN_REPEATED_SHARE) * chains * length
        layout = Coded(chains, length, counts[used], codes, slow, (used.cumsum(0) - 1).clamp(min=0))
        super().__init__(self._least.lerp(self._greatest, 0.5)[None], layout)

    @cached_property
    def extremes(self) -> Tensor:
        return torch.stack([self._least[:1], self._greatest[-1:]], dim=1)

    def exactly_at(self, ranks: Tensor | Sequence[int]) -> Tensor:
        assert self.layout.repeats is not None
        counts = self.layout.repeats
        ranks, through = torch.as_tensor(ranks, device=counts.device).flatten(), counts.cumsum(0)
        levels = torch.searchsorted(through, ranks, right=True)
        is_open = torch.zeros_like(counts, dtype=torch.bool).index_fill_(0, levels, True)
        is_open &= self._least < self._greatest
        if not is_open.any():
            return self._least[levels][None]
        wanted = is_open.new_zeros(int(self._code_of[-1]) + 1)
        wanted[self._code_of] = is_open

        def members(*place: slice) -> Tensor:
            found = primitives.nonzero(wanted.index_select(0, self._codes.tile(*place).flatten()))
            return self._samples.raw(*place).take(found).double()

        ordered = torch.cat(list(self._samples.map(members))).sort().values
        skipped = (counts * ~is_open).cumsum(0)
        found = ordered[(ranks - skipped[levels]).clamp(0, len(ordered) - 1)]
        return found.where(is_open[levels], self._least[levels])[None]


def _edges(samples: Tiled) -> Tensor:
    """The ascending upper end of each level. A value that recurs often gets one of its own."""

    def sample(*place: slice) -> Tensor:
        tile = samples.raw(*place)
        places = spread(tile.numel(), -(-SAMPLE * tile.numel() // samples.source.numel()))
        return tile.take(torch.from_numpy(places).to(tile.device)).double()

    found = list(samples.map(sample))
    return on_one_thread(lambda: _edges_among(primitives.sort(torch.cat(found)[None])[0]))


def _edges_among(ordered: Tensor) -> Tensor:
    scores = torch.linspace(-4.6, 4.6, SCORES, dtype=torch.float64, device=ordered.device)
    shares = torch.special.ndtr(scores)
    shares = torch.cat([shares, (1 - shares[::2]) / 2, (1 + shares[::2]) / 2])
    knots = ordered[(shares * (len(ordered) - 1)).round().long().unique()]
    recurring = knots[1:][knots[1:] == knots[:-1]]
    below = recurring.nextafter(recurring.new_tensor(-torch.inf))
    edges: Tensor = torch.cat([knots, below, knots.new_tensor([torch.inf])]).unique()
    return edges


def _encode(values: Tensor, edges: Tensor) -> tuple[Tensor, Tensor, Tensor, int]:
    """Each value's level; each level's count, negated least and greatest; the number of runs."""
    is_new = torch.nn.functional.pad(
        primitives.compare(values[1:], ne, values[:-1]), (1, 0), value=1
    )
    starts = primitives.nonzero(is_new)
    is_repetitive = len(starts) <= (1 - MIN_REPEATED_SHARE) * len(values)
    if is_repetitive:
        values = values.index_select(0, starts)
    # Sorting, and then seeking the edges among the values, beats seeking each value among them.
    order = primitives.argsort(values[None])[0][0]
    ordered = values.index_select(0, order)
    stops = primitives.places_after(ordered, edges)
    counts = stops.diff(prepend=stops.new_zeros(1))
    least, greatest = (ordered[i.clamp(0, len(order) - 1)] for i in (stops - counts, stops - 1))
    ends = torch.stack([-least, greatest]).where(counts > 0, -torch.inf)
    in_order = primitives.repeated(torch.arange(len(edges), device=edges.device).short(), counts)
    codes = torch.empty_like(in_order).scatter_(0, order, in_order)
    if is_repetitive:
        repeats = starts.diff(append=starts.new_tensor([len(is_new)]))
        counts = torch.zeros_like(counts).scatter_add_(0, codes.long(), repeats)
        codes = codes.index_select(0, is_new.cumsum(0, dtype=torch.int32).sub_(1))
    return codes, counts, ends, len(starts)
