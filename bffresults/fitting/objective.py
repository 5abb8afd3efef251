"""The sum of squares as a function of the parameters that are free to move."""

import math

import numpy as np

from ..errors import quoted
from .arguments import Arguments
from .autograd import Autograd
from .data import Array, as_numpy, is_finite
from .differences import Differences
from .linear import Linearization
from .model import Model

# The Jacobian's error times its condition number may reach this before a better one is sought.
TOLERATED_ERROR = 1e-7
MANY_POINTS = 20_000


class Objective:
    """A parameter with equal limits is fixed. ``start`` and ``limits`` are the others'."""

    def __init__(self, model: Model, arguments: Arguments, limits: np.ndarray, label: str) -> None:
        self.model, self.arguments, self.all_limits = model, arguments, limits
        self.free = np.flatnonzero(limits[:, 0] < limits[:, 1])
        values = arguments.values
        self.start, self.limits = values[self.free], limits[self.free]
        self.is_bounded = bool(np.isfinite(self.limits).any())
        self._check(label)
        self.derivatives: Autograd | Differences = (
            Autograd(model, self.free) if model.dtype else self._differences(values)
        )
        self._evaluated, self._prediction = self.start.tobytes(), model.first + 0
        self.linearizations = 0
        self._data_norm = _norm(model.scaled(model.y))

    def _check(self, label: str) -> None:
        names, values = self.arguments.names, self.arguments.values
        for name, value, (lower, upper) in zip(names, values, self.all_limits, strict=True):
            if not lower <= value <= upper:
                raise ValueError(
                    f"{label} puts {name!r} at {value:g}, outside its bounds "
                    f"[{lower:g}, {upper:g}]."
                )
        if not len(self.free):
            raise ValueError("The bounds fix every parameter. For χ² alone, call chi_squared.")
        if self.model.data.size < len(self.free):
            raise ValueError(
                f"There are fewer points than parameters: {self.model.data.size} for "
                f"{len(self.free)}. Add data, or fix parameters."
            )
        if not (finite := is_finite(self.model.first)).all():
            raise ValueError(
                f"The model is NaN or infinite at {label}, for {int((~finite).sum()):,} of "
                f"{self.model.data.size:,} points. Choose other values."
            )

    def complete(self, values: np.ndarray) -> np.ndarray:
        if len(values) == len(self.all_limits):
            return values
        every: np.ndarray = self.arguments.values.copy()
        every[self.free] = values
        return every

    def prediction(self, values: np.ndarray) -> Array:
        if (key := values.tobytes()) != self._evaluated:
            self._prediction = self.model.predict_or_nan(self.complete(values)) + 0
            self._evaluated = key
        return self._prediction

    def norm(self, values: np.ndarray) -> float:
        return _norm(self.model.residuals(self.prediction(values)))

    def columns(self, values: np.ndarray, rough: bool = False) -> Array:
        every = self.complete(values)
        here = self.prediction(values) if isinstance(self.derivatives, Differences) else None
        if (columns := self.derivatives.columns(every, here, rough)) is None:
            self.derivatives = self._differences(every)
            return self.columns(values)
        return columns

    def _differences(self, values: np.ndarray) -> Differences:
        return Differences(self.model, self.free, values, self.all_limits)

    def linearize(self, values: np.ndarray, rough: bool = False) -> Linearization:
        columns = self.columns(values, rough)
        self.linearizations += 1
        limits = self.limits if self.is_bounded else None
        is_rough = rough and isinstance(self.derivatives, Differences)
        return Linearization(values.copy(), columns, self.derivatives.accuracy, limits, is_rough)

    def sharpened(self, linear: Linearization) -> Linearization:
        """With a better Jacobian, if the result needs one and there is one."""
        if linear.is_rough and not self.may_be_rough(linear):
            linear = self.linearize(linear.values)
        is_blurred = not linear.is_rough and linear.condition * linear.accuracy > TOLERATED_ERROR
        if is_blurred and self.derivatives.sharpen(self.complete(linear.values)):
            return self.linearize(linear.values)
        return linear

    def may_be_rough(self, linear: Linearization) -> bool:
        """On many points, forward differences leave five digits and halve the wait."""
        return linear.points >= MANY_POINTS and linear.condition * linear.accuracy < 1e-5

    def first_linearization(self, label: str) -> Linearization:
        if not (linear := self.linearize(self.start)).is_finite:
            bad = [self.arguments.names[i] for i in self.free[~np.isfinite(linear.lengths)]]
            what = f"derivative by {quoted(bad[:1])}" if math.isfinite(linear.norm) else "χ²"
            raise ValueError(f"The model's {what} is not finite at {label}. Choose other values.")
        return linear

    def rounding(self, linear: Linearization) -> float:
        """The norm of the residuals that rounding alone causes."""
        terms = math.hypot(*linear.lengths * linear.values)
        return self.model.precision * terms + self.derivatives.noise * self._data_norm


def _norm(array: Array) -> float:
    flat = array.reshape(-1)
    return math.sqrt(as_numpy(flat @ flat))
