"""Series ``(rows, chains, length)`` in float32, whole or, for a tall column, a tile at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from ..display.progress import tracked
from ..memory import resident
from .parts import tile_values
from .workers import MAX_WORKERS, each, on_one_thread, spans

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

    def raw(self, walkers: slice, steps: slice) -> Tensor:
        return resident(self.source[walkers, :, steps])

    def tile(self, walkers: slice, steps: slice) -> Tensor:
        source = self.raw(walkers, steps)
        return self.convert(source.reshape(1, -1)).view(1, -1, source.shape[2])

    def tiles(self, period: int = 1, least: int = 1) -> list[tuple[slice, slice]]:
        """Whole walkers or, of a long one, stretches of whole periods."""
        walkers, halves, length = self.source.shape
        size = max(tile_values(self.device) // 2 // halves, min(least, length))
        stretches = [
            slice(span.start * period, min(span.stop * period, length))
            for span in spans(-(-length // period), size // period)
        ]
        return [(some, steps) for some in spans(walkers, size // length) for steps in stretches]

    def map(
        self,
        function: Callable[[slice, slice], Tensor],
        tiles: Sequence[tuple[slice, slice]] | None = None,
    ) -> Iterator[Tensor]:
        """``function`` of the walkers and the steps of each tile."""
        # Kept where a worker made them, small results would each pin a tile's worth of its heap.
        return map(Tensor.clone, over_tiles(function, tiles or self.tiles()))

    def chains(self, walkers: slice) -> slice:
        halves = self.source.shape[1]
        return slice(walkers.start * halves, walkers.stop * halves)


Series = Tensor | Tiled


def over_tiles(
    function: Callable[[slice, slice], Result],
    tiles: Sequence[tuple[slice, slice]],
    most_threads: int = MAX_WORKERS,
) -> Iterator[Result]:
    return tracked(each(lambda place: function(*place), tiles, most_threads), "Tiles", len(tiles))


def as_chains(by_walker: Tensor, length: int) -> Tensor:
    """View ``(..., walkers, steps)`` as ``(..., walkers, 1 or 2, length)``: whole, or as halves."""
    return by_walker.unfold(-1, length, max(by_walker.shape[-1] - length, 1))


def rows_of(series: Sequence[Series], rows: slice) -> list[Series]:
    """Series stand together as one tensor, or as a tiled one for each row."""
    return [series[0][rows]] if isinstance(series[0], Tensor) else list(series[rows])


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
    function: Callable[[Tensor, slice], Tensor], series: Series, period: int = 1
) -> Iterator[tuple[slice, slice, Tensor]]:
    """The chains and the steps of each tile, and ``function`` of it and its chains."""
    if isinstance(series, Tensor):
        chains, steps = (slice(0, size) for size in series.shape[1:])
        yield chains, steps, function(series, chains)
        return
    tiles = series.tiles(period)  # once, since on a GPU they depend on its free memory
    results = series.map(lambda w, steps: function(series.tile(w, steps), series.chains(w)), tiles)
    for (walkers, steps), result in zip(tiles, results, strict=True):
        yield series.chains(walkers), steps, result


def chain_sums(function: Callable[[Tensor], Tensor], series: Series) -> Tensor:
    """Add up what ``function`` gives ``(rows, chains, ...)`` for the stretches of each chain."""
    sums: dict[int, Tensor] = {}
    for chains, _, found in map_tiles(lambda tile, _: function(tile), series):
        sums[chains.start] = sums[chains.start] + found if chains.start in sums else found
    return torch.cat(list(sums.values()), dim=1)


def chain_means(series: Series) -> Tensor:
    """``(rows, chains)`` in float64."""
    return chain_sums(lambda tile: tile.sum(2).double(), series) / series.shape[2]


def chain_moments(series: Series) -> tuple[Tensor, Tensor]:
    """Each chain's mean, and the mean of the chains' variances."""

    def moments(tile: Tensor, _: slice) -> Tensor:
        # Measured from its first value, a chain that never moves has a variance of exactly zero.
        shifted = tile - tile[:, :, :1]
        offsets = shifted.mean(2, keepdim=True)
        squares = shifted.sub_(offsets).square_().sum((1, 2)).double()
        return torch.cat([offsets[:, :, 0].double() + tile[:, :, 0], squares[:, None]], dim=1)

    _, chains, length = series.shape
    means: list[Tensor] = []
    squares = []
    for _, steps, found in map_tiles(moments, series):
        mean = found[:, :-1]
        squares.append(found[:, -1])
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
    halves, period = series.shape[1] // walkers, period_of(series)

    def total(tile: Tensor, chains: slice) -> Tensor:
        tile = tile.unflatten(1, (-1, halves))
        if members is not None:
            tile = tile[:, members[chains.start // halves : chains.stop // halves]]
        return _by_period(tile.sum(1), period)

    sums: dict[int, Tensor] = {}
    for _, steps, found in map_tiles(total, series, period):
        if (start := steps.start) in sums:
            found = on_one_thread(partial(found.add_, sums[start]))
        sums[start] = found
    count = walkers if members is None else members.sum()
    return on_one_thread(lambda: torch.cat(list(sums.values()), dim=2).flatten(1) / count)


def chain_periods(series: Series) -> Tensor:
    """``(rows, chains, periods)``: each chain's mean in each period."""
    period, stretches = period_of(series), dict[int, list[Tensor]]()
    for chains, _, means in map_tiles(lambda tile, _: _by_period(tile, period), series, period):
        stretches.setdefault(chains.start, []).append(means)
    return torch.cat([torch.cat(same, dim=2) for same in stretches.values()], dim=1)


def _by_period(tile: Tensor, period: int) -> Tensor:
    return tile if period == 1 else torch.avg_pool1d(tile, period, ceil_mode=True)
