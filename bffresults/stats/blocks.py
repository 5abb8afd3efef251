"""Some columns of a run, as a statistic sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from .. import memory
from . import primitives
from .levels import Levels
from .ranks import Ranked
from .repeats import Layout
from .series import Series, Tiled, during, map_tiles, whole

Elementwise = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Block:
    """Some columns. One that holds NaN or infinity is all zeros and not ``finite``.

    Statistics see the samples only through the methods, as float64 ``(columns, some samples)``.
    """

    columns: slice
    _values: Tensor
    """``(columns, states)``"""
    left_out: Tensor
    """``(columns, walkers or 0)``: the middle step, which splitting an odd length leaves out."""
    finite: Tensor
    layout: Layout
    stored: torch.dtype
    """Float32 if that holds the samples, since it sorts twice as fast."""

    @cached_property
    def ranked(self) -> Ranked:
        return Ranked(self._values, self.layout, stored=self.stored)

    def series(self, *functions: Elementwise) -> list[Series]:
        """The rows of one function after those of the other, in as few series as can hold them."""
        rows = self._values.new_empty((len(functions), *self._values.shape), dtype=torch.float32)
        for target, function in zip(rows, functions, strict=True):
            primitives.copy(target, function(self._values))
        return [self.layout.unfold(rows.flatten(0, 1))]

    def means(self, function: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
        """``(columns, 1)`` for each tensor that ``function`` gives."""
        repeats = self.layout.repeats
        weights = None if repeats is None else repeats.double()
        weighted = (t if weights is None else t * weights for t in function(self._values))
        return [tensor.sum(1, keepdim=True) / self.layout.size for tensor in weighted]

    def extremes(self) -> tuple[Tensor, Tensor]:
        """The least and the greatest sample, ``(columns, 1)`` each."""
        return self._values.amin(1, keepdim=True), self._values.amax(1, keepdim=True)

    def during(self, steps: slice) -> Tensor:
        """The samples of a few steps."""
        return whole(during(self.layout.unfold(self._values), steps)).flatten(1)

    def masked(self, rows: Tensor) -> Tensor:
        """Statistics with a row for each column, NaN for the columns that are not finite."""
        return rows.where(self.finite[:, None], torch.nan)


@dataclass(frozen=True)
class TallBlock(Block):
    """One column ``(walkers, 1 or 2 halves, length)`` in its own dtype, worked on by tiles."""

    room: float

    @cached_property
    def ranked(self) -> Ranked:
        codes = memory.room(self._values.shape, torch.int16, self._values.device, most=self.room)
        return Levels(self._values, codes)

    def series(self, *functions: Elementwise) -> list[Series]:
        def convert(function: Elementwise, values: Tensor) -> Tensor:
            tile = values.new_empty(values.shape, dtype=torch.float32)
            primitives.copy(tile, function(values.double()))
            return tile

        return [Tiled(self._values, partial(convert, function)) for function in functions]

    def means(self, function: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
        sums = self._by_tile(lambda values: [tensor.sum(1) for tensor in function(values)])
        return list(sums.sum(0)[..., None] / self.layout.size)

    def extremes(self) -> tuple[Tensor, Tensor]:
        ends = self._by_tile(lambda values: [values.amin(1), values.amax(1)])
        return ends[:, :1].amin(0), ends[:, 1:].amax(0)

    def during(self, steps: slice) -> Tensor:
        return memory.resident(self._values[..., steps]).double().reshape(1, -1)

    def _by_tile(self, function: Callable[[Tensor], list[Tensor]]) -> Tensor:
        samples = Tiled(self._values, Tensor.double)
        found = map_tiles(lambda tile, _: torch.stack(function(tile.flatten(1))), samples)
        return torch.stack([result for _, _, result in found])
