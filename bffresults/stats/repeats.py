"""States that a walker repeats are stored once, which shrinks every sort."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import ne

import torch
from torch import Tensor

from ..memory import room
from . import primitives
from .parts import Parts, block_values, column_count, over_steps, step_spans
from .series import Series, as_chains
from .workers import in_parallel, on_one_thread, spans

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
    slow: bool = False
    """Chains that often repeat a state need many lags."""

    @classmethod
    def plain(cls, steps: int, walkers: int, split: bool) -> "Layout":
        """With ``split``, each half of a walker is a chain."""
        return cls(2 * walkers, steps // 2) if split else cls(walkers, steps)

    @property
    def size(self) -> int:
        return self.chains * self.length

    def unfold(self, values: Tensor) -> Series:
        """``(columns, states)`` to ``(columns, chains, length)``."""
        if self.state_at is not None:
            values = values.gather(1, self.state_at.expand(len(values), -1))
        return values.view(-1, self.chains, self.length)


def moved(tensors: Sequence[Tensor]) -> Tensor:
    """``(steps − 1, walkers)``: whether a state differs from the one before."""
    # Nearly every move shows in any one column.
    first = tensors[0][..., 0].contiguous()
    found = primitives.compare(first[1:], ne, first[:-1])
    if primitives.count(found) == found.numel():
        return found
    changes = torch.zeros_like(found, dtype=torch.float32)
    for tensor in tensors:
        # Comparisons are vectorised only if they write the dtype that they read.
        dtype = tensor.dtype if tensor.dtype == torch.float64 else torch.float32
        differs = torch.ne(tensor[1:], tensor[:-1], out=tensor.new_empty(0, dtype=dtype))
        changes += differs.flatten(0, 1).mv(differs.new_ones(differs.shape[2])).view_as(changes)
    return changes.bool()


def stretches_of_moves(parts: Parts) -> list[slice]:
    """Each starts at the last step of the one before."""
    return [slice(span.start, span.stop + 1) for span in step_spans([p[1:] for p in parts])]


def moves(parts: Parts) -> Tensor:
    """``(steps, walkers)``: as ``moved``, and true at step 0."""
    found = room(parts[0].shape[:2], torch.bool, parts[0].device)
    found[0] = True

    def compare(steps: slice, tensors: list[Tensor]) -> None:
        found[steps][1:] = moved(tensors)

    list(over_steps(compare, parts, stretches_of_moves(parts)))
    return found


def is_repetitive(chain: Tensor) -> bool:
    steps, walkers, _ = chain.shape
    probe = chain[steps // 2 : steps // 2 + max(2, 2000 // walkers), :2000, :4]
    return bool((probe[1:] == probe[:-1]).all(2).float().mean() >= MIN_REPEATED_SHARE)


def compress(parts: Sequence[Tensor], plain: Layout) -> tuple[Layout, list[Tensor]]:
    """The layout, and each part's ``(columns, states)`` without the repeats."""
    walkers, has_moved = parts[0].shape[1], moves(parts)

    def index_states() -> tuple[Layout, Tensor]:
        is_new = as_chains(has_moved.T, plain.length).clone(memory_format=torch.contiguous_format)
        is_new[..., 0] = True
        starts = primitives.nonzero(is_new)
        repeats = starts.diff(append=starts.new_tensor([plain.size])).int()
        state_at = is_new.flatten().cumsum(0).sub_(1)
        position = torch.arange(has_moved.numel(), dtype=torch.int32, device=has_moved.device)
        by_chain = as_chains(position.view(-1, walkers).T, plain.length).flatten()
        layout = Layout(plain.chains, plain.length, repeats, state_at, slow=True)
        return layout, by_chain.index_select(0, starts)

    layout, rows = on_one_thread(index_states)
    states = [room((part.shape[2], len(rows)), part.dtype, part.device) for part in parts]

    def gather(span: slice) -> None:
        for part, target in zip(parts, states, strict=True):
            primitives.copy(target[:, span], part.flatten(0, 1).index_select(0, rows[span]).T)

    in_parallel(gather, spans(len(rows), block_values(rows.device) // 4 // column_count(parts)))
    return layout, states
