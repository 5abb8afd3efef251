"""Jacobians of a model without derivatives, from central differences whose steps adapt.

A fixed relative step fails for a parameter near zero, and for a narrow peak far from zero. Each
difference also shows its own curvature and rounding, and the step moves to balance the two.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .data import as_numpy
from .model import Model

Measure = Callable[[float], tuple[float, float, float]]
"""A step → the step taken, and the norms of the first and second differences."""
TRIES, USELESS = 10, 0.3
# A column may have this many times the least error that its precision allows.
SLACK = 30
IMAGINARY_STEP = 1e-12
# After so many forward differences, central ones adapt the steps again.
ROUGH_IN_A_ROW = 6


class Differences:
    """``accuracy`` is the relative error of the worst column, and ``noise`` that of the model."""

    def __init__(
        self, model: Model, free: np.ndarray, start: np.ndarray, limits: np.ndarray
    ) -> None:
        self._model, self._free, self._limits = model, free.tolist(), limits.tolist()
        self._y = as_numpy(model.y).reshape(-1)
        self._sigma = None if model.sigma is None else as_numpy(model.sigma)
        self.noise = self.accuracy = model.precision
        self._steps = (model.precision ** (1 / 3) * np.where(start != 0, abs(start), 1)).tolist()
        self._is_complex, self._rough_left = False, 0

    def columns(self, values: np.ndarray, here: Any, rough: bool = False) -> np.ndarray:
        """``(1 + free, points)``: the residuals, then the derivatives of the scaled model.

        With ``rough`` they may be forward differences, which cost half and have half the digits.
        """
        columns = np.empty((1 + len(self._free), len(self._y)))
        here = as_numpy(here).reshape(-1)
        np.subtract(self._y, here, out=columns[0])
        if self._is_complex:
            columns[1:] = [self._complex_step(values, index) for index in self._free]
        elif rough and self._rough_left and self._forward(columns[1:], values, here):
            self._rough_left -= 1
            self.accuracy = math.sqrt(self.noise)
        else:
            size, self._rough_left = math.sqrt(here @ here), ROUGH_IN_A_ROW
            pairs = zip(columns[1:], self._free, strict=True)
            errors = [self._fill(column, values, index, here, size) for column, index in pairs]
            self.accuracy = max(*errors, self.noise)
        if self._sigma is not None:
            shaped = columns.reshape(-1, *self._model.shape)
            shaped /= self._sigma
        return columns

    def learn_from(self, other: object) -> None:
        if isinstance(other, Differences):
            self._steps, self.noise, self._rough_left = other._steps, other.noise, ROUGH_IN_A_ROW

    def sharpen(self, values: np.ndarray) -> bool:
        """Switch to complex steps, which are exact (Squire and Trapp 1998), if they agree."""
        if self._is_complex or self._model.dtype is not None:
            return False
        here, real = self._predict(values) + 0, np.empty(len(self._y))
        for index in self._free:
            error = self._fill(real, values, index, here, math.sqrt(here @ here))
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    gap = np.linalg.norm(self._complex_step(values, index) - real)
            except Exception:  # the model is under no duty to take complex numbers
                return False
            if not gap <= min(max(100 * error, 1e-7), 1e-3) * np.linalg.norm(real):
                return False
        self._is_complex, self.accuracy = True, 4 * self._model.precision
        return True

    def _forward(self, columns: np.ndarray, values: np.ndarray, here: np.ndarray) -> bool:
        share = self.noise ** (1 / 6)
        for column, index in zip(columns, self._free, strict=True):
            moved, value = values.copy(), values[index]
            moved[index] += share * self._steps[index]
            if not value < moved[index] <= self._limits[index][1]:
                return False
            np.subtract(self._predict(moved), here, out=column)
            column /= moved[index] - value
        return math.isfinite(columns.sum())

    def _complex_step(self, values: np.ndarray, index: int) -> np.ndarray:
        moved, step = list(values), IMAGINARY_STEP * self._steps[index]
        moved[index] = values[index] + 1j * step
        output = np.imag(self._model.call(self._model.x, moved)) / step
        return np.broadcast_to(output, self._model.shape).reshape(-1)

    def _predict(self, values: np.ndarray) -> np.ndarray:
        prediction = self._model.predict_or_nan(values)
        return (prediction if type(prediction) is np.ndarray else as_numpy(prediction)).ravel()

    def _fill(
        self, column: np.ndarray, values: np.ndarray, index: int, here: np.ndarray, size: float
    ) -> float:
        """Returns the column's relative error."""
        lower, upper = self._limits[index]

        def measure(step: float) -> tuple[float, float, float]:
            step = min(max(step, 8 * math.ulp(values[index])), (upper - lower) / 4)
            return step, *self._difference(column, values, index, here, step)

        step, error = self._adapt(measure, self._steps[index], size)
        if error > USELESS:
            step, error = self._scan(measure, abs(values[index]) or 1, size)
        if error > USELESS:  # a plateau, on which the parameter has no effect
            column[:] = 0
            return 0
        self._steps[index] = step
        return error

    def _adapt(self, measure: Measure, step: float, size: float) -> tuple[float, float]:
        """The step and the error of the last difference."""
        last_share, has_shrunk, error = math.inf, False, math.inf
        for turn in range(TRIES):
            used, change, bend = measure(step)
            # A step far past a narrow peak finds the same on both sides.
            if not math.isfinite(change + bend) or change <= 1e3 * self.noise * size < bend / 1e3:
                step, has_shrunk, error = used / 1e3, True, math.inf
                continue
            if not change:
                if turn >= 3 or has_shrunk:
                    return used, math.inf
                step, error = used * 1e4, math.inf
                continue
            # Curvature shrinks with the step. What does not is the model's own noise.
            if bend / change > 0.7 * last_share and (last_share < 0.1 or bend < 1e-4 * size):
                self.noise = max(self.noise, bend / size / 2) if size else self.noise
            rounding = self.noise * max(size, change) / change
            curving = max(bend / change - 3 * rounding, 0) ** 2
            error, best = rounding + curving, self.noise ** (2 / 3)
            factor = min((rounding / (curving or 1e-300)) ** (1 / 3), max(rounding / best, 1))
            if error < min(SLACK * best, 0.01) or 0.3 < factor < 3:
                break
            last_share = bend / change if factor < 1 else math.inf
            step, has_shrunk = used * min(max(factor, 1e-3), 1e4), has_shrunk or factor < 1
        return used, error

    def _scan(self, measure: Measure, value: float, size: float) -> tuple[float, float]:
        """A model that passes through text with a few digits answers only to long steps."""
        tried = [measure(share * value) for share in (1e-3, 1e-2, 1e-1)]
        shares = [
            bend / change if change > 1e3 * self._model.precision * size else math.inf
            for _, change, bend in tried
        ]
        if not (share := min(np.nan_to_num(shares, nan=math.inf))) < 0.1:
            return 0, math.inf
        step, _, bend = measure(tried[shares.index(share)][0])
        self.noise = max(self.noise, bend / size / 2) if size else self.noise
        return step, share

    def _difference(
        self, column: np.ndarray, values: np.ndarray, index: int, here: np.ndarray, step: float
    ) -> tuple[float, float]:
        """The slope of a parabola through three points. Returns the sizes of its two terms."""
        (lower, upper), value, moved = self._limits[index], values[index], values.copy()
        change = bend = math.nan
        # One-sided at a bound, or where the model ends.
        for first, second in ((step, -step), (step, 2 * step), (-step, -2 * step)):
            if not lower <= value + min(first, second) <= value + max(first, second) <= upper:
                continue
            moved[index] = value + first
            first = moved[index] - value
            np.subtract(self._predict(moved), here, out=column)
            moved[index] = value + second
            second = moved[index] - value
            curve = self._predict(moved) - here
            curve *= -first / second
            curve += column
            curve *= first / (first - second)
            column -= curve
            change, bend = math.sqrt(column @ column), 2 * math.sqrt(curve @ curve)
            column /= first
            if math.isfinite(change + bend):
                break
        return change, bend
