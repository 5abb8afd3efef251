"""One sort for each column, and what follows from it: order statistics and rank scores."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import ne

import torch
from torch import Tensor

from . import primitives
from .repeats import Layout
from .scores import RankTable


class Ranked:
    """The rows of ``values`` ``(columns, states)`` in ascending order.

    Order statistics alone need only a plain sort, which is twice as fast as finding the order.
    """

    def __init__(
        self,
        values: Tensor,
        layout: Layout,
        about: Tensor | None = None,
        stored: torch.dtype = torch.float64,
    ) -> None:
        """With ``about``, in the order of their distance from it. ``stored`` holds them exactly."""
        self.layout, self.values, self._about, self._stored = layout, values, about, stored
        self._order: Tensor | None = None
        self._repeats = self._cumulative = None
        if layout.repeats is not None:
            self._repeats = layout.repeats.expand_as(values).gather(1, self._permute())
            self._cumulative = self._repeats.cumsum(1, dtype=self._repeats.dtype)

    def _permute(self) -> Tensor:
        if self._order is None:
            self._order, self._tied = primitives.argsort(self.values, self._about)
        return self._order

    def transformed(self, function: Callable[[Tensor], Tensor]) -> "Ranked":
        """The same order for an increasing function of the values."""
        twin = copy.copy(self)
        twin.values, twin.sorted = function(self.values), function(self.sorted)
        return twin

    @cached_property
    def sorted(self) -> Tensor:
        if self._order is None:
            return primitives.sort(self.values.to(self._stored)).double()
        return self.values.gather(1, self._order)

    @property
    def _through_order(self) -> Tensor | None:
        """The order, while looking a few values up in it spares gathering them all."""
        return None if "sorted" in vars(self) else self._order

    @cached_property
    def extremes(self) -> Tensor:
        return self.at([0, self.layout.size - 1])

    @property
    def constant(self) -> Tensor:
        return self.extremes.diff()[:, 0] == 0

    def at(self, ranks: Tensor | Sequence[int]) -> Tensor:
        """Order statistics, counted from 0: the same ranks for every column, or a row each."""
        index = torch.as_tensor(ranks, device=self.values.device).expand(len(self.values), -1)
        if self._cumulative is not None:
            index = index.to(self._cumulative.dtype).contiguous()
            index = torch.searchsorted(self._cumulative, index, right=True)
        if (order := self._through_order) is None:
            return self.sorted.gather(1, index)
        return self.values.gather(1, order.gather(1, index))

    def exactly_at(self, ranks: Tensor | Sequence[int]) -> Tensor:
        """As ``at``, also where that only finds the level of a rank."""
        return self.at(ranks)

    def count_below(self, limits: Tensor, *, inclusive: bool = False) -> Tensor:
        """How many samples of each column lie below each of its ``limits``."""
        order = self._through_order
        values = self.sorted if order is None else self.values
        # Torch checks every entry of a sorter, so with one this costs a pass over the column.
        index = torch.searchsorted(values, limits.contiguous(), right=inclusive, sorter=order)
        if self._cumulative is None:
            return index
        return self._cumulative.gather(1, (index - 1).clamp(min=0)) * index.sign()

    def count_through(self, places: Tensor) -> Tensor:
        """How many samples of its column lie up to each flat position of ``sorted``."""
        if self._cumulative is None:
            return places % self.values.shape[1] + 1
        return self._cumulative.take(places).long()

    def quantiles(self, probabilities: Sequence[float]) -> Tensor:
        """Linear interpolation, NumPy's default. Between equal values it is that value."""
        position = self.values.new_tensor(probabilities) * (self.layout.size - 1)
        around = self.exactly_at(torch.cat([position.floor(), position.ceil()]).long())
        below, above = around.tensor_split(2, dim=1)
        return torch.lerp(below, above, position.frac())

    def scores(self, table: RankTable, out: Tensor | None = None) -> Tensor:
        """``(columns, states)``: each one's entry in the table. Ties share their mean rank."""
        order = self._permute()
        if self._tied.dtype == torch.bool:
            last = primitives.nonzero(~self._tied)
            sizes = last.diff(prepend=last.new_tensor([-1]))
            in_order = primitives.repeated(self._shared(last - sizes + 1, last, table), sizes)
        else:
            if self._cumulative is None or self._repeats is None:
                in_order = table.of_whole_ranks.expand(len(order), -1)
            else:
                in_order = table.of(torch.add(-1 - self._repeats, self._cumulative, alpha=2))
            if len(self._tied):
                in_order = in_order.clone() if self._repeats is None else in_order
                self._share_ranks(in_order.view(-1), table)
        scores = torch.empty_like(order, dtype=in_order.dtype) if out is None else out
        # Zeroing brings the memory into the cache in order, ahead of the scattered writes.
        return scores.zero_().scatter_(1, order, in_order.view(order.shape))

    def unfolded_scores(self, table: RankTable, out: Tensor) -> None:
        """``out`` is ``(columns, samples)``, chain by chain."""
        if (state_at := self.layout.state_at) is None:
            self.scores(table, out)
        else:
            torch.gather(self.scores(table), 1, state_at.expand(len(out), -1), out=out)

    def _share_ranks(self, in_order: Tensor, table: RankTable) -> None:
        """Correct the tied entries alone, so that a few ties cost little."""
        tied = self._tied
        opens_group = primitives.compare(tied - 1, ne, tied.roll(1))
        opening = primitives.nonzero(opens_group)
        first = tied.index_select(0, opening)
        last = opening.diff(append=opening.new_tensor([len(tied)])).add_(first)
        shared = self._shared(first, last, table)
        in_order.scatter_(0, last, shared)
        in_order.scatter_(0, tied, shared.index_select(0, opens_group.cumsum(0).sub_(1)))

    def _shared(self, first: Tensor, last: Tensor, table: RankTable) -> Tensor:
        """The score of the mean rank between these flat positions of ``sorted``."""
        if self._cumulative is None or self._repeats is None:
            return table.of((first + last).remainder_(2 * self.values.shape[1]))
        below = self._cumulative.take(first) - self._repeats.take(first)
        return table.of(below + self._cumulative.take(last) - 1)
