"""The measurements of a fit, checked and in float64."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import listing
from ..tensors import as_tensor

Array = Any
"""A NumPy array or a tensor."""


@dataclass(frozen=True)
class Data:
    x: Any
    """An array, a tuple or dict of arrays, or any object that only the model understands."""
    y: Array
    sigma: Array | None

    @classmethod
    def of(cls, x: Any, y: Any, sigma: Any) -> "Data":
        """Copies. Tensors stay tensors, on their device."""
        data = cls(
            _predictors(x), floats(y, "y"), None if sigma is None else floats(sigma, "sigma")
        )
        if not data.size:
            raise ValueError(f"y holds no points: its shape is {data.shape}.")
        for label, array in (*(("x", part) for part in arrays_in(data.x)), ("y", data.y)):
            _require(is_finite(array), f"{label} is NaN, infinite or masked", "Leave those out.")
        if data.sigma is not None:
            if not broadcasts(shape := tuple(data.sigma.shape), data.shape):
                raise ValueError(
                    f"sigma has the shape {shape}, which does not fit y's {data.shape}. Give one "
                    "standard deviation for each point, or one for all; not a covariance matrix."
                )
            _require(
                (data.sigma > 0) & is_finite(data.sigma),
                "sigma is not a finite number above zero",
                "Leave those points out, or give them a real uncertainty.",
            )
        return data

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.y.shape)

    @property
    def size(self) -> int:
        return math.prod(self.y.shape)

    @property
    def device(self) -> torch.device | None:
        """None without tensors."""
        arrays = (*arrays_in(self.x), self.y)
        return next((array.device for array in arrays if isinstance(array, Tensor)), None)

    @cached_property
    def predictors(self) -> np.ndarray:
        """``(k, n)``: the variables with a value for each of the n points along y's last axis."""
        count = self.shape[-1] if self.shape else 1
        rows = [np.empty((0, count))]
        for array in map(as_numpy, arrays_in(self.x)):
            if array.ndim == 1 and len(array) == count:
                rows.append(array[None])
            elif array.ndim == 2 and len(self.shape) == 1 and count in array.shape:
                rows.append(array if array.shape[1] == count else array.T)
        if hasattr(self.x, "select_dtypes") and self.shape == (len(self.x),):
            # A DataFrame may also hold y itself, along which any residuals have a pattern.
            order = np.argsort(as_numpy(self.y))
            for column in self.x.select_dtypes("number").to_numpy(float).T:
                follows_y = (np.diff(column[order]) >= 0).all() and self.x.shape[1] > 1
                rows += [column[None]] * bool(np.isfinite(column).all() and not follows_y)
        return np.vstack(rows).astype(float, copy=False)


def floats(value: Any, label: str) -> Array:
    if isinstance(value, Tensor):
        return as_tensor(value, label, copy=False).to(torch.float64, copy=True)
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value.astype(float)
    return as_tensor(value, label).double().cpu().numpy()


def as_numpy(array: Any) -> np.ndarray:
    return array.detach().cpu().numpy() if isinstance(array, Tensor) else np.asarray(array)


def is_finite(array: Array) -> Array:
    return array.isfinite() if isinstance(array, Tensor) else np.isfinite(array)


def broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether it fills the target without enlarging it, as (n, 1) would enlarge (n,) to n × n."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def mapped(x: Any, convert: Callable[[Array], Array]) -> Any:
    if isinstance(x, dict):
        return {key: mapped(item, convert) for key, item in x.items()}
    if type(x) is tuple:
        return tuple(mapped(item, convert) for item in x)
    return convert(x) if isinstance(x, np.ndarray | Tensor) else x


def arrays_in(x: Any) -> list[Array]:
    found: list[Array] = []
    mapped(x, found.append)
    return found


def _predictors(x: Any) -> Any:
    """As for ``curve_fit``, lists become float arrays and other objects pass as they are."""
    if isinstance(x, Mapping):
        return {key: _entry(item) for key, item in x.items()}
    if type(x) in (list, tuple) and x and not np.isscalar(x[0]):
        parts = [_predictors(item) for item in x]
        if len({(type(part), getattr(part, "shape", None)) for part in parts}) == 1:
            if isinstance(parts[0], Tensor):
                return torch.stack(parts)
            if isinstance(parts[0], np.ndarray):
                return np.stack(parts)
        return tuple(parts)
    is_array = type(x) in (list, tuple, range) or getattr(x, "ndim", 0) == 1
    return floats(x, "x") if is_array or isinstance(x, Tensor | np.ndarray) else x


def _entry(item: Any) -> Any:
    """In a dict, integers and masks stay as they are, to index with."""
    if isinstance(item, Tensor):
        return _predictors(item) if item.is_floating_point() else item.clone()
    is_index = getattr(item, "ndim", 0) and np.asarray(item).dtype.kind in "ib"
    return np.array(item) if is_index else _predictors(item)


def _require(is_good: Array, finding: str, advice: str) -> None:
    if not is_good.all():
        places = np.argwhere(~as_numpy(is_good))
        first = [tuple(row) if len(row) != 1 else row[0] for row in places[:4].tolist()]
        where = f" at {len(places):,} of its points, first {listing(first)}" if is_good.ndim else ""
        raise ValueError(f"{finding}{where}. {advice}")
