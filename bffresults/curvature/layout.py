"""Named tensors of any shapes as one vector, and back."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import listing, quoted
from ..parameters import fields
from ..tensors import as_tensor

# The name of a tensor that is passed without one.
UNNAMED = "params"


class Layout:
    def __init__(self, tensors: Mapping[str, Tensor], *, is_named: bool = True) -> None:
        self.names, self.is_named = list(tensors), is_named
        self.shapes = [tuple(tensor.shape) for tensor in tensors.values()]
        self.dtypes = [tensor.dtype for tensor in tensors.values()]
        self.sizes = [tensor.numel() for tensor in tensors.values()]
        self.starts = list(itertools.accumulate(self.sizes, initial=0))

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """In the shapes and dtypes that the user gave."""
        pieces = vector.split(self.sizes) if len(self.sizes) > 1 else [vector]
        return {
            name: piece.view(shape).to(dtype)
            for name, piece, shape, dtype in zip(
                self.names, pieces, self.shapes, self.dtypes, strict=True
            )
        }

    def argument(self, vector: Tensor) -> Any:
        """What the user's function takes."""
        tensors = self.split(vector)
        return tensors if self.is_named else tensors[UNNAMED]

    def label(self, position: int) -> str:
        """``flux`` for a scalar, and ``image[3, 4]`` for an element."""
        place = bisect.bisect_right(self.starts, position) - 1
        name, shape = self.names[place], self.shapes[place]
        index = np.unravel_index(position - self.starts[place], shape)
        return f"{name}[{', '.join(map(str, index))}]" if shape else name

    def concerned(self, weights: Tensor, most: int = 100) -> tuple[list[str], str]:
        """The labels with a weight above zero, heaviest first, and a phrase for all of them."""
        count = int((weights > 0).sum())
        heaviest = weights.float().nan_to_num().topk(min(count, most)).indices
        labels = [self.label(position) for position in heaviest.tolist()]
        if count <= 6:
            return labels, quoted(labels)
        return labels, listing([*map(repr, labels[:5]), f"{count - 5:,} more"])


def flatten(params: Any) -> tuple[Tensor, Layout]:
    """A copy of all values as one vector, in a dtype that holds each of them."""
    if isinstance(params, torch.nn.Module | Iterator):
        raise TypeError("params must be a tensor or a dict, as dict(module.named_parameters()) is.")
    is_named = isinstance(params, Mapping)
    given = fields.mapping(params, "params") if is_named else {UNNAMED: params}
    tensors = {name: _floats(value, name) for name, value in given.items()}
    layout = Layout(tensors, is_named=is_named)
    if not layout.starts[-1]:
        raise ValueError("params holds no values. Pass a tensor, or a dict of tensors.")
    if len(devices := {str(tensor.device) for tensor in tensors.values()}) > 1:
        raise ValueError(f"params must be on one device, got {listing(sorted(devices))}.")
    vector = join(tensors.values())
    if not vector.isfinite().all():
        raise ValueError(f"params is not finite at {layout.concerned(~vector.isfinite())[1]}.")
    return vector, layout


def join(tensors: Iterable[Tensor]) -> Tensor:
    flat = [tensor.reshape(-1) for tensor in tensors]
    dtype = functools.reduce(torch.promote_types, (item.dtype for item in flat), torch.float32)
    return torch.cat([item.to(dtype) for item in flat])


def _floats(value: Any, name: str) -> Tensor:
    tensor = as_tensor(value, repr(name), copy=False)
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())
