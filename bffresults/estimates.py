"""Each column's summary and density, estimated once for all tables and figures of a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .parameters.columns import Columns
from .parameters.space import ParameterSpace
from .stats.blocks import Block
from .stats.density import Densities, map_densities, unpacked
from .stats.summaries import SUMMARY, summary_rows
from .tensors import read_only

# A curve takes some kilobytes, so a table of more columns than this keeps none.
MOST_CURVES = 1000


@dataclass(frozen=True)
class Estimate:
    numbers: list[float]
    """As named in ``SUMMARY``."""
    _packed: Tensor

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        grid, density = unpacked(self._packed)
        return read_only(grid.numpy()), read_only(density.numpy())


def estimate(columns: Columns, space: ParameterSpace, *, curves: bool) -> dict[str, Estimate]:
    def rows(block: Block, found: Densities) -> Tensor:
        numbers = summary_rows(block, found)
        return torch.cat([numbers, found.packed], dim=1) if curves else numbers

    found: list[Estimate] = []
    for block in map_densities(rows, columns.parts, space.support(columns.names)):
        numbers, packed = block.cpu().tensor_split([len(SUMMARY)], dim=1)
        found += map(Estimate, numbers.tolist(), packed)
    return dict(zip(columns.names, found, strict=True))
