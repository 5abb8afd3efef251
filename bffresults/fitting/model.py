"""A user's model on the data, called with NumPy arrays or with tensors, whichever it takes."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..stats.workers import spans
from ..tensors import precision
from ..tracing import first_that_works
from .arguments import Arguments
from .data import Array, Data, as_numpy, broadcasts, mapped

# Sets of parameters are evaluated together, so many that their predictions stay in cache.
BATCH_VALUES, GPU_BATCH_VALUES = 1 << 16, 1 << 25
SMALLEST_BATCH = 6


class Model:
    """``first`` is its prediction for the first set of parameters."""

    def __init__(self, function: Callable[..., Any], data: Data, arguments: Arguments) -> None:
        self.function, self.data, self.shape = function, data, data.shape
        self._keywords = arguments.names if arguments.by_keyword else ()
        values = arguments.values
        device = data.device or (values.device if isinstance(values, Tensor) else None)
        self.device = device or torch.device("cpu")
        kinds: list[torch.dtype | None] = [torch.float64, torch.float32]
        if not getattr(values, "requires_grad", False):
            kinds.insert(len(kinds) if device else 0, None)
        start = values.reshape(-1, values.shape[-1])[0]
        self.first = first_that_works(functools.partial(self._adopt, kind, start) for kind in kinds)
        self.y = self._native(data.y)
        self.sigma = None if data.sigma is None else self._native(data.sigma)

    def _adopt(self, dtype: torch.dtype | None, start: Array) -> Array:
        """``dtype`` is None for NumPy."""
        self.dtype, self.precision = dtype, precision(dtype or torch.float64)
        self.x = mapped(self.data.x, lambda array: self._native(array, _kept(array) or dtype))
        with np.errstate(all="ignore"):
            output = self.call(self.x, self._native(start, dtype))
        if dtype is None and isinstance(output, Tensor):
            raise TypeError("The model returns a Tensor.")
        prediction = self.checked(output)
        if getattr(output, "dtype", None) in (torch.float32, np.float32):
            self.precision = precision(torch.float32)
        return prediction

    def call(self, x: Any, values: Iterable[Any]) -> Any:
        if self._keywords:
            return self.function(x, **dict(zip(self._keywords, values, strict=True)))
        return self.function(x, *values)

    def predict(self, values: Array) -> Array:
        """In y's shape and float64. It may be the model's own memory."""
        if self.dtype or type(values) is not np.ndarray:
            values = self._native(values, self.dtype)
        return self.checked(self.call(self.x, values))

    def predict_or_nan(self, values: np.ndarray) -> Array:
        """A search may try values at which ``math`` raises an error, where NumPy gives NaN."""
        try:
            return self.predict(values)
        except (ArithmeticError, ValueError):
            return self.y * math.nan

    def predictions(self, sets: Array, predict: Callable[[Array], Array]) -> Iterator[Array]:
        """Batches ``(k, *y.shape)`` for the rows of ``sets``; ``predict`` serves single ones."""
        sets = self._native(sets, self.dtype)
        room = GPU_BATCH_VALUES if self.device.type == "cuda" else BATCH_VALUES
        can_batch = True
        for span in spans(len(sets), max(room // self.data.size, 1)):
            rows = sets[span]
            with np.errstate(all="ignore"):
                batch = (
                    self._at_once(rows, predict)
                    if can_batch and len(rows) >= SMALLEST_BATCH
                    else None
                )
                if batch is None:
                    can_batch = False
                    stack: Any = np.stack if self.dtype is None else torch.stack
                    batch = stack([predict(row) + 0 for row in rows])
            yield batch

    def scaled(self, differences: Array) -> Array:
        return differences if self.sigma is None else differences / self.sigma

    def residuals(self, predictions: Array) -> Array:
        return self.scaled(self.y - predictions)

    def _at_once(self, rows: Array, predict: Callable[[Array], Array]) -> Array | None:
        """Most models broadcast over columns of parameters. Single calls tell if this one does."""
        ones = (1,) * len(self.shape)
        try:
            output = self.call(self.x, rows.T.reshape(-1, len(rows), *ones))
            batch = self.checked(output, (len(rows), *self.shape)) + 0
        except Exception:  # whatever it was, the single calls will raise it again if it is a bug
            return None
        for place in (0, len(rows) // 2, -1):
            alone, within = as_numpy(predict(rows[place])), as_numpy(batch[place])
            slack = 100 * self.precision * abs(alone[np.isfinite(alone)]).max(initial=0)
            if not np.allclose(within, alone, rtol=0, atol=slack, equal_nan=True):
                return None
        return batch

    def _native(self, array: Any, dtype: torch.dtype | None = None) -> Array:
        if self.dtype is None:
            return as_numpy(array)
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            array = array.copy()
        return torch.as_tensor(array, dtype=dtype or torch.float64, device=self.device)

    def checked(self, output: Any, shape: tuple[int, ...] | None = None) -> Array:
        shape = self.shape if shape is None else shape
        if type(output) is np.ndarray and output.shape == shape and output.dtype == float:
            return output if self.dtype is None else self._native(output)
        if not isinstance(output, Tensor):
            output = np.ma.filled(output, np.nan) if np.ma.isMA(output) else np.asarray(output)
        if output.is_complex() if isinstance(output, Tensor) else output.dtype.kind not in "fiub":
            found = "complex numbers" if "complex" in str(output.dtype) else f"{output!s:.40}"
            raise TypeError(f"The model must return real numbers, got {found}.")
        if not broadcasts(tuple(output.shape), shape):
            raise ValueError(
                f"The model returns the shape {tuple(output.shape)}, but y has {shape}. Give x "
                "and y the same points, and flatten a column (n, 1)."
            )
        if self.dtype is None:
            return np.broadcast_to(output.astype(float), shape)
        return self._native(output).expand(shape)


def _kept(array: Array) -> torch.dtype | None:
    """The dtype of an index or a mask."""
    if "float" in str(array.dtype):
        return None
    return torch.bool if "bool" in str(array.dtype) else torch.int64
