"""Cut a chain into blocks of columns that fit the cache, with repeated states stored once.

Statistics take ``parts``: tensors ``(steps, walkers, columns)`` on one device that stand side by
side, such as a chain and its log probability. They are never joined into one copy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from . import primitives
from .workers import in_parallel, on_one_thread, spans, worker_count

Result = TypeVar("Result")
Parts = Sequence[Tensor]

CPU_BLOCK_VALUES = 750_000
GPU_BLOCK_VALUES = 25_000_000
# With fewer repeats than this, it is cheaper to treat them as ties.
MIN_REPEATED_SHARE = 0.3


@dataclass(frozen=True)
class Layout:
    """How the stored states of a column unfold into ``chains`` series of ``length`` steps."""

    chains: int
    length: int
    repeats: Tensor | None = None
    """For how many steps each stored state lasts; None if every step is stored."""
    state_at: Tensor | None = None
    """The stored state at each step, chain by chain."""

    @property
    def size(self) -> int:
        return self.chains * self.length

    @property
    def slow(self) -> bool:
        """Chains that often repeat a state need many lags."""
        return self.repeats is not None

    def unfold(self, values: Tensor) -> Tensor:
        """``(columns, states)`` to ``(columns, chains, length)``."""
        if self.state_at is not None:
            values = values.gather(1, self.state_at.expand(len(values), -1))
        return values.view(-1, self.chains, self.length)


@dataclass(frozen=True)
class Block:
    """Some columns in float64. One that holds NaN or infinity is all zeros and not ``finite``."""

    columns: slice
    values: Tensor
    """``(columns, states)``"""
    left_out: Tensor
    """``(columns, walkers or 0)``: the middle step, which splitting an odd length leaves out."""
    finite: Tensor
    layout: Layout

    def masked(self, rows: Tensor) -> Tensor:
        """Statistics with a row for each column, NaN for the columns that are not finite."""
        return rows.where(self.finite[:, None], torch.nan)


def column_count(parts: Parts) -> int:
    return sum(part.shape[2] for part in parts)


def block_values(tensor: Tensor) -> int:
    return CPU_BLOCK_VALUES if primitives.tuned(tensor) else GPU_BLOCK_VALUES


def map_blocks(
    function: Callable[[Block], Result], parts: Parts, *, split: bool = False
) -> list[Result]:
    """Apply ``function`` to every block. With ``split``, each half of a walker is a chain."""
    steps, walkers, _ = parts[0].shape
    layout, states = _compress(parts, split)
    total = column_count(parts)

    @torch.inference_mode()
    def run(columns: slice) -> Result:
        values = parts[0].new_empty(
            (columns.stop - columns.start, len(states[0]) if states else layout.size),
            dtype=torch.float64,
        )
        left_out = values.new_empty((len(values), steps * walkers - layout.size))
        for index, source, target in _overlaps(parts, columns):
            by_walker = parts[index][:, :, source].permute(2, 1, 0)
            if states:
                values[target] = states[index][:, source].T
            else:
                chains = as_chains(by_walker, layout.length)
                primitives.copy_transposed(values[target].view(chains.shape), chains)
            if left_out.numel():
                left_out[target] = by_walker[:, :, layout.length]
        finite = (values.sum(1) + left_out.sum(1)).isfinite()
        if not finite.all():  # or a sum has overflowed
            finite = values.isfinite().all(1) & left_out.isfinite().all(1)
            values[~finite] = 0
            left_out[~finite] = 0
        return function(Block(columns, values, left_out, finite, layout))

    if not primitives.tuned(parts[0]):
        return [run(columns) for columns in spans(total, GPU_BLOCK_VALUES // layout.size)]
    width = max(1, CPU_BLOCK_VALUES // layout.size)
    if total * layout.size > CPU_BLOCK_VALUES // 4:
        rounds = -(-total // (width * worker_count()))
        width = -(-total // (rounds * worker_count()))  # the same work for every worker
    return in_parallel(run, spans(total, width))


def map_columns(
    function: Callable[[Block], Tensor], parts: Parts, *, split: bool = False
) -> Tensor:
    """One row of statistics for each column; NaN for columns that are not finite."""
    return torch.cat(map_blocks(lambda block: block.masked(function(block)), parts, split=split))


def moves(parts: Parts) -> Tensor:
    """``(steps, walkers)``: whether a state differs from the one before. True at step 0."""
    steps, walkers, _ = parts[0].shape
    moved = parts[0].new_empty((steps, walkers), dtype=torch.bool)
    moved[0] = True

    def compare(span: slice) -> None:
        after = slice(span.start + 1, span.stop + 1)
        changes = parts[0].new_zeros((), dtype=torch.float32)
        for part in parts:
            # Comparisons are vectorised only if they write the dtype that they read.
            dtype = part.dtype if part.dtype == torch.float64 else torch.float32
            differs = torch.ne(part[after], part[span], out=part.new_empty(0, dtype=dtype))
            changes = changes + differs.sum(2)
        moved[after] = changes

    row_values = walkers * column_count(parts)
    in_parallel(compare, spans(steps - 1, block_values(parts[0]) // row_values))
    return moved


def as_chains(by_walker: Tensor, length: int) -> Tensor:
    """View ``(..., walkers, steps)`` as ``(..., walkers, 1 or 2, length)``: whole, or as halves."""
    return by_walker.unfold(-1, length, max(by_walker.shape[-1] - length, 1))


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


def _compress(parts: Parts, split: bool) -> tuple[Layout, list[Tensor]]:
    """The layout and, where it pays, each part's ``(states, columns)`` without the repeats."""
    steps, walkers, _ = parts[0].shape
    plain = Layout(2 * walkers, steps // 2) if split else Layout(walkers, steps)
    probe = parts[0][steps // 2 : steps // 2 + max(2, 2000 // walkers), :2000, :4]
    if not (probe[1:] == probe[:-1]).all(2).float().mean() >= MIN_REPEATED_SHARE:
        return plain, []
    moved = moves(parts)

    def index_states() -> tuple[Layout, Tensor]:
        is_new = as_chains(moved.T, plain.length).clone(memory_format=torch.contiguous_format)
        is_new[..., 0] = True
        starts = primitives.nonzero(is_new)
        repeats = starts.diff(append=starts.new_tensor([plain.size]))
        state_at = is_new.flatten().cumsum(0).sub_(1)
        position = torch.arange(steps * walkers, device=moved.device).view(steps, walkers)
        rows = as_chains(position.T, plain.length).flatten().index_select(0, starts)
        return Layout(plain.chains, plain.length, repeats, state_at), rows

    layout, rows = on_one_thread(index_states)
    states = [part.new_empty((len(rows), part.shape[2])) for part in parts]

    def gather(span: slice) -> None:
        for part, target in zip(parts, states, strict=True):
            torch.index_select(part.flatten(0, 1), 0, rows[span], out=target[span])

    width = column_count(parts)
    in_parallel(gather, spans(len(rows), block_values(parts[0]) // width))
    return layout, states
