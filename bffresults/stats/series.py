"""Series ``(rows, chains, length)`` in float32, whole or, for a tall column, a tile at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from .parts import block_values
from .workers import each, spans

Result = TypeVar("Result")

# The course of a tall column is held in at most so many periods.
MOST_PERIODS = 1 << 17


@dataclass(frozen=True)
class Tiled:
    """One row, converted value by value from a ``source`` ``(walkers, 1 or 2 halves, length)``."""

    source: Tensor
    convert: Callable[[Tensor], Tensor]

    @property
    def shape(self) -> tuple[int, int, int]:
        walkers, halves, length = self.source.shape
        return 1, walkers * halves, length

    @property
    def device(self) -> torch.device:
        return self.source.device

    def tile(self, walkers: slice, steps: slice) -> Tensor:
        source = self.source[walkers, :, steps]
        return self.convert(source.reshape(1, -1)).view(1, -1, source.shape[2])

    def tiles(self, period: int = 1) -> list[tuple[slice, slice]]:
        """Whole walkers or, of a long one, stretches of whole periods."""
        walkers, halves, length = self.source.shape
        size = max(block_values(self.device) // 2 // halves, 1)
        stretches = [
            slice(span.start * period, min(span.stop * period, length))
            for span in spans(-(-length // period), size // period)
        ]
        return [(some, steps) for some in spans(walkers, size // length) for steps in stretches]

    def chains(self, walkers: slice) -> slice:
        halves = self.source.shape[1]
        return slice(walkers.start * halves, walkers.stop * halves)


Series = Tensor | Tiled


def as_chains(by_walker: Tensor, length: int) -> Tensor:
    """View ``(..., walkers, steps)`` as ``(..., walkers, 1 or 2, length)``: whole, or as halves."""
    return by_walker.unfold(-1, length, max(by_walker.shape[-1] - length, 1))


def halved(series: Series) -> Series:
    """Each half of a whole walker as a chain."""
    half = series.shape[2] // 2
    if isinstance(series, Tensor):
        return as_chains(series, half).flatten(1, 2)
    return Tiled(as_chains(series.source[:, 0], half), series.convert)


def during(series: Series, steps: slice) -> Series:
    if isinstance(series, Tensor):
        return series[..., steps]
    return Tiled(series.source[..., steps], series.convert)


def applied(function: Callable[[Tensor], Tensor], series: Series) -> Series:
    """``function`` must treat each value on its own."""
    if isinstance(series, Tensor):
        return function(series)
    return Tiled(series.source, lambda values: function(series.convert(values)))


def whole(series: Series) -> Tensor:
    """For a few steps."""
    return series if isinstance(series, Tensor) else series.tile(slice(None), slice(None))


def map_tiles(
    function: Callable[[Tensor], Result], series: Series, period: int = 1
) -> Iterator[tuple[slice, slice, Result]]:
    """The chains and the steps of each tile, and ``function`` of it. A tensor is one tile."""
    if isinstance(series, Tensor):
        yield slice(0, series.shape[1]), slice(0, series.shape[2]), function(series)
        return
    tiles = series.tiles(period)
    results = each(lambda place: function(series.tile(*place)), tiles)
    for (walkers, steps), result in zip(tiles, results, strict=True):
        yield series.chains(walkers), steps, result


def chain_sums(function: Callable[[Tensor], Tensor], series: Series) -> Tensor:
    """Add up what ``function`` gives ``(rows, chains, ...)`` for the stretches of each chain."""
    sums: dict[int, Tensor] = {}
    for chains, _, found in map_tiles(function, series):
        sums[chains.start] = sums[chains.start] + found if chains.start in sums else found
    return torch.cat(list(sums.values()), dim=1)


def chain_means(series: Series) -> Tensor:
    """``(rows, chains)`` in float64."""
    return chain_sums(lambda tile: tile.sum(2).double(), series) / series.shape[2]


def chain_moments(series: Series) -> tuple[Tensor, Tensor]:
    """Each chain's mean, and the mean of the chains' variances."""

    def moments(tile: Tensor) -> tuple[Tensor, Tensor]:
        # Measured from its first value, a chain that never moves has a variance of exactly zero.
        shifted = tile - tile[:, :, :1]
        offsets = shifted.mean(2, keepdim=True)
        squares = shifted.sub_(offsets).square_().sum((1, 2)).double()
        return offsets[:, :, 0].double() + tile[:, :, 0], squares

    _, chains, length = series.shape
    means: list[Tensor] = []
    squares = []
    for _, steps, (mean, own_squares) in map_tiles(moments, series):
        squares.append(own_squares)
        if steps.start:  # a further stretch of the same chains (Chan, Golub and LeVeque 1983)
            shift, share = mean - means[-1], 1 - steps.start / steps.stop
            squares.append(shift.square().sum(1) * (steps.start * share))
            mean = means.pop() + shift * share
        means.append(mean)
    return torch.cat(means, dim=1), torch.stack(squares).sum(0) / (chains * (length - 1))


def period_of(series: Series) -> int:
    """The steps that one value of a course stands for."""
    return 1 if isinstance(series, Tensor) else -(-series.shape[2] // MOST_PERIODS)


def course(series: Series, walkers: int, members: Tensor | None = None) -> Tensor:
    """``(rows, periods)``: the mean of the walkers, or of a mask of them, with halves rejoined."""
    rows, chains, length = series.shape
    halves, periods = chains // walkers, -(-length // period_of(series))
    sums = torch.zeros((rows, halves, periods), dtype=torch.float32, device=series.device)
    for some, stretch, tile in _by_period(series):
        tile = tile.unflatten(1, (-1, halves))
        if members is not None:
            tile = tile[:, members[some.start // halves : some.stop // halves]]
        sums[..., stretch] += tile.sum(1)
    return sums.flatten(1) / (walkers if members is None else members.sum())


def chain_periods(series: Series) -> Tensor:
    """``(rows, chains, periods)``: each chain's mean in each period."""
    shape = (*series.shape[:2], -(-series.shape[2] // period_of(series)))
    means = torch.empty(shape, dtype=torch.float32, device=series.device)
    for chains, stretch, tile in _by_period(series):
        means[:, chains, stretch] = tile
    return means


def _by_period(series: Series) -> Iterator[tuple[slice, slice, Tensor]]:
    period = period_of(series)

    def pooled(tile: Tensor) -> Tensor:
        return tile if period == 1 else torch.avg_pool1d(tile, period, ceil_mode=True)

    for chains, steps, tile in map_tiles(pooled, series, period):
        yield chains, slice(steps.start // period, -(-steps.stop // period)), tile
