"""What a run holds for each state or walker beside its chain."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import memory
from ..stats.parts import as_part, fill
from ..tensors import as_array, as_tensor, moved_to, read_only, standalone
from . import fields

DIVERGING = "diverging"
# For each state, the divergent transitions that thinning removed between it and the next.
THINNED_OUT = "divergences_thinned_out"


class Derived(dict[str, Tensor]):
    """name → ``(steps, walkers)``, as views of one float64 tensor that runs can share."""

    def __init__(self, names: Iterable[str], stacked: Tensor) -> None:
        super().__init__(zip(names, stacked.unbind(2), strict=True))
        self.stacked = stacked

    def __reduce__(self) -> tuple[Any, ...]:
        return Derived, (list(self), standalone(self.stacked))


def read_derived(derived: Mapping[str, Any] | None, chain: Tensor) -> Derived:
    if isinstance(derived, Derived):
        stacked = as_tensor(derived.stacked, "derived", copy=False)
        return Derived(derived, moved_to(stacked, chain.device))
    given, columns = fields.mapping(derived or {}, "derived"), []
    for name, data in given.items():
        values = as_tensor(data, f"derived[{name!r}]", copy=False)
        if values.shape != chain.shape[:2]:
            raise _misshapen(f"derived[{name!r}]", values.shape, *chain.shape[:2])
        columns.append(as_part(values, chain.device))
    shape, most = (*chain.shape[:2], len(given)), memory.held_limit(chain)
    read = Derived(map(str, given), memory.room(shape, torch.float64, chain.device, most=most))
    if columns:
        fill(list(read.values()), columns)
    return read


def read_sample_stats(
    stats: Mapping[str, Any] | None, steps: int, walkers: int
) -> dict[str, np.ndarray]:
    read = {}
    for name, data in fields.mapping(stats or {}, "sample_stats").items():
        values = as_array(data, f"sample_stats[{name!r}]")
        if values.shape[:2] != (steps, walkers):
            raise _misshapen(f"sample_stats[{name!r}]", values.shape, steps, walkers)
        if name == DIVERGING:
            # A sampler with several HMC steps records one flag for each.
            values = (values > 0).reshape(steps, walkers, -1).max(2)
        read[str(name)] = read_only(values)
    return read


def read_groups(groups: Iterable[int] | None, walkers: int) -> tuple[int, ...] | None:
    """None unless there are several."""
    if groups is None:
        return None
    numbers = tuple(fields.count(group, "Each of groups") for group in np.ravel(list(groups)))
    if len(numbers) != walkers:
        raise ValueError(f"Expected a group for each of {walkers} walkers, got {len(numbers)}.")
    return numbers if len(set(numbers)) > 1 else None


def _misshapen(label: str, shape: Iterable[int], steps: int, walkers: int) -> ValueError:
    return ValueError(
        f"{label} has the shape {tuple(shape)}, but the chain has {steps} steps and {walkers} "
        "walkers."
    )
