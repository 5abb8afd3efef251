"""Functions of the rank, tabulated once for all columns."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from .parts import is_tall
from .workers import in_parallel, spans


class RankTable:
    """A score for each of the 2N − 1 half ranks, counted from 0. All columns share it."""

    def __init__(
        self,
        score: Callable[[Tensor], Tensor],
        size: int,
        device: torch.device,
        *,
        is_odd: bool = False,
    ) -> None:
        """``is_odd`` says that the upper ranks have the negated scores of the lower."""
        self._score, self._size, self._device = score, size, device
        self._table = None if is_tall(size, device) else self._tabulated(is_odd)

    def of(self, half_ranks: Tensor) -> Tensor:
        if self._table is None:
            return self._score(half_ranks.double()).float()
        return self._table.index_select(0, half_ranks.flatten()).view(half_ranks.shape)

    @cached_property
    def of_whole_ranks(self) -> Tensor:
        if self._table is None:
            return self.of(torch.arange(0, 2 * self._size, 2, device=self._device))
        return self._table[::2].contiguous()

    def _tabulated(self, is_odd: bool) -> Tensor:
        table = torch.empty(2 * self._size - 1, dtype=torch.float32, device=self._device)

        def fill(span: slice) -> None:
            ranks = torch.arange(span.start, span.stop, dtype=torch.float64, device=self._device)
            table[span] = self._score(ranks)
            if is_odd:
                mirror = slice(len(table) - span.stop, len(table) - span.start)
                table[mirror] = -table[span].flip(0)

        count = self._size if is_odd else len(table)
        in_parallel(fill, spans(count, min(max(count // 2 + 1, 20_000), 250_000)))
        return table


def normal_scores(size: int, device: torch.device) -> RankTable:
    """Blom's score Φ⁻¹((r − 3/8) / (N + 1/4)) for the ranks r = 1, 1.5, …, N."""

    def score(half_ranks: Tensor) -> Tensor:
        return half_ranks.sub_(size - 1).div_(size + 1 / 4).erfinv_().mul_(2**0.5)

    return RankTable(score, size, device, is_odd=True)
