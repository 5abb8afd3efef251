"""What statistics read: parts ``(steps, walkers, columns)`` that stand side by side.

A chain and its log probability are two parts, and are never joined into one copy. A part of a large
run is never held whole, so every statistic goes through it by steps, or by blocks of columns.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .. import memory
from ..display.progress import tracked
from . import primitives
from .workers import each, on_one_thread, spans, worker_count

Result = TypeVar("Result")

CPU_BLOCK_VALUES = 750_000
GPU_BLOCK_VALUES = 25_000_000
# The most that the work on a block takes for each of its values.
WORK_BYTES = 160
# On the CPU, the sort of a column beyond this leaves the cache and takes much memory.
TALL_VALUES = 1_200_000


@dataclass(frozen=True)
class Streamed:
    """A part that is read and converted from its source a few steps at a time."""

    source: Tensor
    convert: Callable[[Tensor], Tensor]

    @cached_property
    def _no_steps(self) -> Tensor:
        return self.convert(self.source[:0])

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._no_steps.shape[1:]

    @property
    def dtype(self) -> torch.dtype:
        return self._no_steps.dtype

    @property
    def device(self) -> torch.device:
        return self._no_steps.device

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, steps: slice) -> "Streamed":
        return Streamed(self.source[steps], self.convert)


Part = Tensor | Streamed
Parts = Sequence[Part]


def is_large(tensor: Tensor) -> bool:
    return (
        tensor.nbytes > memory.LARGE_BYTES
        or math.prod(tensor.shape[:2]) > TALL_VALUES
        or memory.file_behind(tensor) is not None
    )


def is_tall(size: int, device: torch.device) -> bool:
    """Whether a column of so many samples is worked on by tiles, and ranked by levels."""
    return size > (TALL_VALUES if primitives.tuned(device) else block_values(device))


def streamed(tensor: Tensor, device: torch.device | None = None) -> Streamed:
    return Streamed(tensor, lambda steps: memory.resident(steps).to(device))


def as_part(tensor: Tensor, device: torch.device | None = None) -> Part:
    return streamed(tensor, device) if is_large(tensor) else tensor.to(device)


def converted(part: Part, function: Callable[[Tensor], Tensor]) -> Part:
    """``function`` must treat each step on its own."""
    if isinstance(part, Tensor):
        return function(part)
    return Streamed(part.source, lambda steps: function(part.convert(steps)))


def computed(part: Part, function: Callable[[Tensor], Tensor]) -> Part:
    """As ``converted``, for a function that is worth the workers."""
    if isinstance(part, Streamed):
        return converted(part, function)
    return collected([Streamed(part, function)])


def loaded(part: Part) -> Tensor:
    """For a few steps."""
    return part if isinstance(part, Tensor) else part.convert(part.source)


def as_rows(tensors: Sequence[Tensor]) -> Tensor:
    """``(states, columns)`` in new memory and float64, from tensors ``(..., columns)``."""
    return torch.cat([tensor.flatten(0, -2).double() for tensor in tensors], dim=1)


def column_count(parts: Parts) -> int:
    return sum(part.shape[2] for part in parts)


def block_values(device: torch.device) -> int:
    """On the CPU a block stays in the cache, and on a GPU within its free memory."""
    if primitives.tuned(device):
        return CPU_BLOCK_VALUES
    room = memory.free_on_card(device) // 2 if device.type == "cuda" else math.inf
    return int(min(GPU_BLOCK_VALUES, room / WORK_BYTES))


def tile_values(device: torch.device) -> int:
    """However many threads there are, their tiles together take the memory of two blocks."""
    return 2 * block_values(device) // max(worker_count(), 2)


def step_spans(parts: Parts, least: int = 1) -> list[slice]:
    """Stretches of about one tile each."""
    read = (math.prod(part.source.shape[1:]) for part in parts if isinstance(part, Streamed))
    step_values = max(sum(math.prod(part.shape[1:]) for part in parts), *read, 1)
    return spans(len(parts[0]), max(tile_values(parts[0].device) // step_values, least))


def over_steps(
    function: Callable[[slice, list[Tensor]], Result],
    parts: Parts,
    stretches: Sequence[slice] | None = None,
) -> Iterator[Result]:
    """``function`` of each stretch of steps and of the parts there, in order."""

    def run(steps: slice) -> Result:
        return function(steps, [loaded(part[steps]) for part in parts])

    stretches = step_spans(parts) if stretches is None else stretches
    return tracked(each(run, stretches), "Reading the run", len(stretches))


def fill(targets: Sequence[Tensor], parts: Parts) -> None:
    """Copy each part into its target, which may be any view."""

    def copy(steps: slice, tensors: list[Tensor]) -> None:
        for target, tensor in zip(targets, tensors, strict=True):
            primitives.copy(target[steps], tensor)

    for done, _ in enumerate(over_steps(copy, parts), 1):
        if not done % 16:
            memory.release(targets[0])
    memory.release(targets[0])


def collected(parts: Parts, axis: int = 0) -> Tensor:
    """The parts joined in a new tensor. A large one from a file goes to a temporary file."""
    sizes, shape = [part.shape[axis] for part in parts], list(parts[0].shape)
    shape[axis] = sum(sizes)
    dtype = reduce(torch.promote_types, (part.dtype for part in parts))
    most = memory.held_limit(*(part.source for part in parts if isinstance(part, Streamed)))
    joined = memory.room(shape, dtype, parts[0].device, most=most)
    for target, part in zip(joined.split(sizes, axis), parts, strict=True):
        fill([target], [part])
    return joined


def states_at(parts: Parts, steps: np.ndarray, walkers: np.ndarray) -> list[Tensor]:
    """Each part at these steps and walkers, which broadcast as in NumPy."""
    if all(isinstance(part, Tensor) for part in parts):
        return [loaded(part)[steps, walkers] for part in parts]
    steps, walkers = np.broadcast_arrays(steps, walkers)
    order = np.argsort(steps, axis=None, kind="stable")
    step, walker = steps.ravel()[order], walkers.ravel()[order]
    found = [memory.room((len(order), *part.shape[2:]), part.dtype, part.device) for part in parts]

    def pick(stretch: slice, tensors: list[Tensor]) -> None:
        here = slice(*np.searchsorted(step, [stretch.start, stretch.stop]))
        for target, tensor in zip(found, tensors, strict=True):
            target[order[here]] = tensor[step[here] - stretch.start, walker[here]]

    ends = np.unique(np.searchsorted(step, [0, *(span.stop for span in step_spans(parts))]))
    needed = [slice(step[a], step[b - 1] + 1) for a, b in pairwise(ends)]
    for _ in over_steps(pick, parts, needed):
        pass
    return [tensor.view(*steps.shape, *tensor.shape[1:]) for tensor in found]


def rows_at(parts: Parts, positions: np.ndarray) -> Tensor:
    """``(len(positions), columns)`` in float64, at the positions ``step * walkers + walker``."""
    found = states_at(parts, *np.divmod(positions, parts[0].shape[1]))
    return on_one_thread(lambda: as_rows(found))


def thinned(parts: Parts, most: int) -> list[Tensor]:
    """At most so many states, at even steps from as many walkers as possible."""
    steps, walkers, _ = parts[0].shape
    if most >= steps * walkers:
        return [part if isinstance(part, Tensor) else collected([part]) for part in parts]

    def evenly(total: int, count: int) -> np.ndarray:
        return (2 * np.arange(count) + 1) * total // (2 * count)

    across = evenly(walkers, min(walkers, most))
    return states_at(parts, evenly(steps, most // len(across))[:, None], across)


def spread(size: int, count: int) -> np.ndarray:
    """Up to ``count`` positions all over a run. A fixed stride could meet only one walker."""
    order = np.arange(min(size, count), dtype=float)
    turns = order * 0.6180339887
    return np.asarray((order + (turns - np.floor(turns))) * (size / len(order)), dtype=np.int64)
