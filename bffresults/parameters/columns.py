"""Parts of a run with the name of each column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..stats import primitives
from ..stats.parts import Part, converted, over_steps


@dataclass(frozen=True)
class Columns:
    parts: Sequence[Part]
    names: tuple[str, ...]

    def places(self, names: Iterable[str]) -> list[int]:
        place = {name: index for index, name in enumerate(self.names)}
        return [place[name] for name in names]

    def cut(self, steps: slice, walkers: list[int] | None = None) -> "Columns":
        parts = [part[steps] for part in self.parts]
        if walkers is not None:
            parts = [converted(part, lambda tensor: tensor[:, walkers]) for part in parts]
        return Columns(parts, self.names)

    def rows(self, statistics: Tensor, names: Iterable[str]) -> list[list[float]]:
        """Statistics with a row for each column, in the order of ``names``."""
        rows = statistics.tolist()
        return [rows[place] for place in self.places(names)]

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """``(steps × walkers, len(names))`` in float64."""
        matrix = np.empty((*self.parts[0].shape[:2], len(names)))
        places = None if tuple(names) == self.names else self.places(names)

        def write(steps: slice, tensors: list[Tensor]) -> None:
            values = (
                tensors[0] if len(tensors) == 1 else torch.cat([t.double() for t in tensors], 2)
            )
            values = values if places is None else values[..., places]
            primitives.copy(torch.from_numpy(matrix[steps]), values)

        list(over_steps(write, self.parts))
        return matrix.reshape(-1, len(names))
