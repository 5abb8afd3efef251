"""Cut the columns of a run into blocks, which bound the memory and are shared among threads.

A large run is read in passes, each of which gathers as many columns as the budget allows.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from .. import memory
from ..display.progress import Progress
from . import primitives
from .blocks import Block, TallBlock
from .parts import (
    WORK_BYTES,
    Part,
    Parts,
    Streamed,
    block_values,
    column_count,
    converted,
    fill,
    is_tall,
    loaded,
)
from .repeats import Layout, compress, is_repetitive
from .series import as_chains
from .workers import each, on_one_thread, spans, worker_count

Result = TypeVar("Result")


@dataclass(frozen=True)
class Work:
    """What the choice of blocks needs to know of a statistic."""

    label: str
    """For the progress bar."""
    split: bool = False
    """Whether each half of a walker is a chain."""
    sorts: bool = True
    """Only then does it pay to store repeated states once."""
    column_cost: int = 0
    """A column takes the time and the memory of so many samples beyond its own."""
    shared_from: int = 200_000
    """With fewer samples, threads would mostly wait for the interpreter."""


def map_blocks(function: Callable[[Block], Result], parts: Parts, work: Work) -> list[Result]:
    steps, walkers, _ = parts[0].shape
    tall, results = is_tall(steps * walkers, parts[0].device), []
    sources = [part.source for part in parts if isinstance(part, Streamed)]
    room = memory.budget(sources, parts[0].device)
    is_held = not sources and not tall

    def of_group(columns: slice) -> Iterator[tuple[slice, Result]]:
        if is_held:
            return _map_held(function, list(map(loaded, parts)), columns, work, math.inf)
        gathered = _gathered(parts, columns, room, tall)
        return (_map_tall if tall else _map_held)(function, gathered, columns, work, room)

    total = column_count(parts)
    if is_held and total * (steps * walkers + work.column_cost) <= work.shared_from:
        return on_one_thread(lambda: [result for _, result in of_group(slice(0, total))])
    with Progress(work.label, total, "columns") as progress:
        for group in [slice(0, total)] if is_held else _groups(parts, room, tall):
            for columns, result in of_group(group):
                results.append(result)
                progress.show(columns.stop)
    return results


def map_columns(function: Callable[[Block], Tensor], parts: Parts, work: Work) -> Tensor:
    """One row of statistics for each column; NaN for columns that are not finite."""
    rows = map_blocks(lambda block: block.masked(function(block)), parts, work)
    return on_one_thread(lambda: torch.cat(rows))


def _map_held(
    function: Callable[[Block], Result], parts: list[Tensor], place: slice, work: Work, room: float
) -> Iterator[tuple[slice, Result]]:
    """``parts`` are the run's columns ``place``."""
    steps, walkers, _ = parts[0].shape
    layout = dataclasses.replace(
        Layout.plain(steps, walkers, work.split), slow=is_repetitive(parts[0])
    )
    # The search for repeats reads every column, which one alone does not repay.
    is_compressed = layout.slow and work.sorts and column_count(parts) > 1
    layout, states = compress(parts, layout) if is_compressed else (layout, [])

    @torch.inference_mode()
    def run(columns: slice) -> tuple[slice, Result]:
        values = parts[0].new_empty(
            (columns.stop - columns.start, states[0].shape[1] if states else layout.size),
            dtype=torch.float64,
        )
        left_out = values.new_empty((len(values), steps * walkers - layout.size))
        overlaps = _overlaps(parts, columns)
        is_narrow = all(parts[index].dtype == torch.float32 for index, _, _ in overlaps)
        for index, source, target in overlaps:
            by_walker = parts[index][:, :, source].permute(2, 1, 0)
            if states:
                values[target] = states[index][source]
            else:
                chains = as_chains(by_walker, layout.length)
                primitives.copy(values[target].view(chains.shape), chains)
            if left_out.numel():
                left_out[target] = by_walker[:, :, layout.length]
        finite = (values.sum(1) + left_out.sum(1)).isfinite()
        if not finite.all():  # or a sum has overflowed
            finite = values.isfinite().all(1) & left_out.isfinite().all(1)
            values[~finite] = 0
            left_out[~finite] = 0
        columns = slice(place.start + columns.start, place.start + columns.stop)
        stored = torch.float32 if is_narrow else torch.float64
        return columns, function(Block(columns, values, left_out, finite, layout, stored))

    total, most = column_count(parts), block_values(parts[0].device)
    size = steps * walkers + work.column_cost
    width = max(1, most // size)
    if states and work.column_cost:  # little of its work is on the unfolded samples
        width = max(1, most // (states[0].shape[1] + work.column_cost))
    if not primitives.tuned(parts[0].device):
        return map(run, spans(total, width))
    threads = int(min(max(room / (WORK_BYTES * width * size), 2), worker_count()))
    rounds = -(-total // (width * threads))
    width = -(-total // (rounds * threads))  # the same work for every worker
    return each(run, spans(total, width), threads)


def _map_tall(
    function: Callable[[Block], Result], parts: list[Tensor], place: slice, work: Work, room: float
) -> Iterator[tuple[slice, Result]]:
    """The threads share the tiles of one column, so each takes its turn on the calling thread."""
    steps, walkers, _ = parts[0].shape
    layout = Layout.plain(steps, walkers, work.split)
    by_walker = (column for part in parts for column in part.permute(2, 1, 0))
    for index, column in enumerate(by_walker, place.start):
        samples, middle = as_chains(column, layout.length), column[:, layout.length :]
        left_out = middle[:, : steps % 2 * work.split].double().reshape(1, -1)
        finite = column.new_ones(1, dtype=torch.bool)
        block = TallBlock(
            slice(index, index + 1), samples, left_out, finite, layout, column.dtype, room / 3
        )
        if not torch.cat([*block.extremes(), block.left_out], dim=1).isfinite().all():
            zeros = column.new_zeros(()).expand_as(samples)
            block = dataclasses.replace(
                block, _values=zeros, left_out=torch.zeros_like(left_out), finite=~finite
            )
        yield block.columns, function(block)
        memory.release(column)


def _groups(parts: Parts, room: int, tall: bool) -> Iterator[slice]:
    """The columns of each pass."""
    steps, walkers, _ = parts[0].shape
    # Beside the gathered columns stand the levels of one, or the copy without repeats.
    left = room / (steps * walkers) / (1.5 if tall else 1.7)
    sizes = [part.dtype.itemsize for part in parts for _ in range(part.shape[2])]
    start = used = 0
    for index, size in enumerate(sizes):
        if used and used + size > left:
            yield slice(start, index)
            start, used = index, 0
        used += size
    yield slice(start, len(sizes))


def _gathered(parts: Parts, columns: slice, room: int, tall: bool) -> list[Tensor]:
    """Tall columns are stored walker by walker, and on disk if one would exceed the budget."""

    def cut(part: Part, source: slice) -> Part:
        return converted(part, lambda tensor: tensor[..., source])

    def room_for(part: Part) -> Tensor:
        if not tall:
            return memory.room(part.shape, part.dtype, part.device)
        return memory.room(part.shape[::-1], part.dtype, part.device, most=room * 2 / 3).permute(
            2, 1, 0
        )

    sources = [cut(parts[index], source) for index, source, _ in _overlaps(parts, columns)]
    memory.trim_heap()
    targets = list(map(room_for, sources))
    fill(targets, sources)
    return targets


def _overlaps(parts: Parts, columns: slice) -> list[tuple[int, slice, slice]]:
    """For each part that holds some of ``columns``: its index, their place in it and in them."""
    found, offset = [], 0
    for index, part in enumerate(parts):
        start, stop = max(columns.start, offset), min(columns.stop, offset + part.shape[2])
        if start < stop:
            target = slice(start - columns.start, stop - columns.start)
            found.append((index, slice(start - offset, stop - offset), target))
        offset += part.shape[2]
    return found
