"""One sort for each column, and what follows from it: order statistics and rank scores."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from . import primitives
from .parts import is_tall
from .repeats import Layout
from .series import Series
from .workers import in_parallel, spans


class RankTable:
    """A score for each of the 2N − 1 half ranks, counted from 0. All columns share it."""

    def __init__(
        self,
        score: Callable[[Tensor], Tensor],
        size: int,
        device: torch.device,
        *,
        mirrored: int,
    ) -> None:
        """The upper ranks have the scores of the lower, times ``mirrored`` unless that is 0."""
        self._score, self._size, self._device = score, size, device
        self._table = None if is_tall(size, device) else self._tabulated(mirrored)

    def of(self, half_ranks: Tensor) -> Tensor:
        if self._table is None:
            return self._score(half_ranks.double()).float()
        return self._table.index_select(0, half_ranks.flatten()).view(half_ranks.shape)

    @cached_property
    def of_whole_ranks(self) -> Tensor:
        return self.of(torch.arange(0, 2 * self._size, 2, device=self._device))

    def _tabulated(self, mirrored: int) -> Tensor:
        table = torch.empty(2 * self._size - 1, dtype=torch.float32, device=self._device)

        def fill(span: slice) -> None:
            ranks = torch.arange(span.start, span.stop, dtype=torch.float64, device=self._device)
            table[span] = self._score(ranks)
            if mirrored:
                mirror = slice(len(table) - span.stop, len(table) - span.start)
                table[mirror] = mirrored * table[span].flip(0)

        count = self._size if mirrored else len(table)
        in_parallel(fill, spans(count, min(max(count // 2 + 1, 20_000), 250_000)))
        return table


def normal_scores(size: int, device: torch.device) -> RankTable:
    """Blom's score Φ⁻¹((r − 3/8) / (N + 1/4)) for the ranks r = 1, 1.5, …, N."""

    def score(half_ranks: Tensor) -> Tensor:
        scores: Tensor = torch.special.ndtri(half_ranks.mul_(0.5).add_(5 / 8).div_(size + 1 / 4))
        return scores

    return RankTable(score, size, device, mirrored=-1)


class Ranked:
    """The rows of ``values`` ``(columns, states)`` in ascending order."""

    def __init__(self, values: Tensor, layout: Layout, about: Tensor | None = None) -> None:
        """With ``about``, in the order of their distance from it instead."""
        self.layout = layout
        self.values = values
        self._order, self._tied = primitives.argsort(values, about)
        self._repeats = self._cumulative = None
        if layout.repeats is not None:
            self._repeats = layout.repeats.expand_as(values).gather(1, self._order)
            self._cumulative = self._repeats.cumsum(1)

    def with_values(self, values: Tensor) -> "Ranked":
        """The same order for an increasing function of the values."""
        twin = copy.copy(self)
        twin.values = values
        vars(twin).pop("sorted", None)
        return twin

    @cached_property
    def sorted(self) -> Tensor:
        return self.values.gather(1, self._order)

    @property
    def extremes(self) -> Tensor:
        return self.at([0, self.layout.size - 1])

    @property
    def constant(self) -> Tensor:
        return self.extremes.diff()[:, 0] == 0

    def at(self, ranks: Tensor | Sequence[int]) -> Tensor:
        """Order statistics, counted from 0: the same ranks for every column, or a row each."""
        index = torch.as_tensor(ranks, device=self._order.device).expand(len(self._order), -1)
        if self._cumulative is not None:
            index = torch.searchsorted(self._cumulative, index.contiguous(), right=True)
        return self.values.gather(1, self._order.gather(1, index))

    def exactly_at(self, ranks: Tensor | Sequence[int]) -> Tensor:
        """As ``at``, also where that only finds the level of a rank."""
        return self.at(ranks)

    def count_below(self, limits: Tensor, *, inclusive: bool = False) -> Tensor:
        """How many samples of each column lie below each of its ``limits``."""
        index = torch.searchsorted(
            self.values, limits.contiguous(), right=inclusive, sorter=self._order
        )
        if self._cumulative is None:
            return index
        return self._cumulative.gather(1, (index - 1).clamp(min=0)) * (index > 0)

    def count_through(self, places: Tensor) -> Tensor:
        """How many samples of its column lie up to each flat position of ``sorted``."""
        if self._cumulative is None:
            return places % self.values.shape[1] + 1
        return self._cumulative.take(places)

    def quantiles(self, probabilities: Sequence[float]) -> Tensor:
        """Linear interpolation, NumPy's default. Between equal values it is that value."""
        position = self.values.new_tensor(probabilities) * (self.layout.size - 1)
        around = self.exactly_at(torch.cat([position.floor(), position.ceil()]).long())
        below, above = around.tensor_split(2, dim=1)
        return torch.lerp(below, above, position.frac())

    def scores(self, table: RankTable) -> Series:
        """``(columns, chains, length)``: each sample's entry in a table over the half ranks.

        Equal values share their mean rank.
        """
        rows = len(self._order)
        if self._cumulative is None or self._repeats is None:
            in_order = table.of_whole_ranks.expand(rows, -1)
        else:
            half_rank = torch.add(-1 - self._repeats, self._cumulative, alpha=2)
            in_order = table.of(half_rank)
        if len(self._tied):
            in_order = in_order.clone(memory_format=torch.contiguous_format)
            self._share_ranks(in_order.view(-1), table)
        # Zeroing brings the memory into the cache in order, ahead of the scattered writes.
        scores = torch.zeros_like(self._order, dtype=in_order.dtype)
        return self.layout.unfold(scores.scatter_(1, self._order, in_order))

    def _share_ranks(self, in_order: Tensor, table: RankTable) -> None:
        """Correct the tied entries alone, so that a few ties cost little."""
        tied = self._tied
        opens_group = tied.diff(prepend=tied[:1]) != 1
        first = tied.take(primitives.nonzero(opens_group))
        last = tied.take(primitives.nonzero(opens_group.roll(-1))).add_(1)
        if self._cumulative is None or self._repeats is None:
            half_rank = (first + last).remainder_(2 * self._order.shape[1])
        else:
            below = self._cumulative.take(first) - self._repeats.take(first)
            half_rank = below + self._cumulative.take(last) - 1
        shared = table.of(half_rank)
        in_order.scatter_(0, last, shared)
        in_order.scatter_(0, tied, shared.take(opens_group.cumsum(0).sub_(1)))
