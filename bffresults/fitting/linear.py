"""The fit's problem near one point: residuals r and Jacobian J, reduced to a small triangle.

Everything comes from the SVD of the Jacobian with columns of length one. Inverting JᵀJ would square
the condition number, and without the scaling the parameters' units would count as ill condition.
"""

import math
from functools import cached_property

import numpy as np
import scipy
import torch

from .data import Array, as_numpy

# Large problems take the Cholesky factor of the Gram matrix if it loses under six digits.
GRAM_POINTS, GRAM_CONDITION = 2000, 1e3


def triangle(columns: Array) -> np.ndarray:
    """R with RᵀR = [r J]ᵀ[r J]; NaN if a column is not finite."""
    count, points = columns.shape
    if points >= GRAM_POINTS:
        gram = as_numpy(columns @ columns.T)
        lengths = np.sqrt(gram.diagonal())
        if np.isfinite(gram).all() and lengths.all():
            gram = gram / lengths / lengths[:, None]
            if np.linalg.eigvalsh(gram)[0] > GRAM_CONDITION**-2:
                factor: np.ndarray = np.linalg.cholesky(gram).T * lengths
                return factor
    upper = as_numpy(torch.linalg.qr(torch.as_tensor(columns.T), mode="r")[1])
    if points < count:
        upper = np.pad(upper, ((0, count - points), (0, 0)))
    return upper if upper[0, 0] >= 0 else -upper


class Linearization:
    """In the basis of the triangle, the residuals are ``norm`` times the first unit vector."""

    def __init__(
        self,
        values: np.ndarray,
        columns: Array,
        accuracy: float,
        limits: np.ndarray | None,
        is_rough: bool,
    ) -> None:
        self.values, self.points, self.accuracy = values, columns.shape[1], accuracy
        self._limits, self.is_rough = limits, is_rough
        self._columns = columns if self.points < GRAM_POINTS else None
        upper = triangle(columns)
        self.norm, self.jacobian = float(upper[0, 0]), upper[:, 1:]
        self.is_finite = math.isfinite(np.vdot(upper, upper))

    @cached_property
    def lengths(self) -> np.ndarray:
        lengths: np.ndarray = np.hypot.reduce(self.jacobian)
        return lengths

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.where(self.lengths > 0, self.lengths, 1)

    @cached_property
    def _svd(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        left, singular, right = np.linalg.svd(self.jacobian / self._scale, full_matrices=False)
        return left[0], singular, right

    @property
    def _blur(self) -> float:
        return min(10 * self.accuracy, 1e-3) * float(self._svd[1][0])

    @cached_property
    def rank(self) -> int:
        return int((self._svd[1] > self._blur).sum())

    @property
    def is_determined(self) -> bool:
        return self.rank == len(self.values)

    @property
    def condition(self) -> float:
        """Of the scaled Jacobian."""
        singular = self._svd[1]
        return float(singular[0] / singular[-1]) if self.is_determined else math.inf

    @cached_property
    def factor(self) -> np.ndarray:
        """``(parameters, rank)``, whose square is (JᵀJ)⁻¹ within what the data determine."""
        _, singular, right = self._svd
        factor: np.ndarray = right[: self.rank].T / singular[: self.rank] / self._scale[:, None]
        return factor

    @property
    def scatter(self) -> float:
        """The standard deviation of the residuals."""
        return self.norm / math.sqrt(max(self.points - self.rank, 1))

    @cached_property
    def step(self) -> np.ndarray:
        """Gauss and Newton's, within the limits."""
        first, singular, right = self._svd
        target = self.norm * first[: self.rank]
        step: np.ndarray = self.factor @ target
        if self._limits is None or not self.norm:
            return step
        room = self._limits - self.values[:, None]
        if ((step < room[:, 0]) | (step > room[:, 1])).any():
            unit = self._scale / self.norm
            matrix = singular[: self.rank, None] * right[: self.rank]
            found = scipy.optimize.lsq_linear(
                matrix, target / self.norm, tuple(room.T * unit), "bvls", tol=1e-14
            )
            step = np.choose(
                found.active_mask.astype(int) + 1, [room[:, 0], found.x / unit, room[:, 1]]
            )
        return step

    @cached_property
    def step_length(self) -> float:
        """How far the step moves the scaled model."""
        return math.hypot(*self.jacobian @ self.step)

    @property
    def optimum(self) -> np.ndarray:
        """After the step, and exactly on each limit that it reaches."""
        values: np.ndarray = self.values + self.step
        for side in () if self._limits is None else self._limits.T:
            values = np.where(self.step == side - self.values, side, values)
        return values if self._limits is None else values.clip(*self._limits.T)

    def leverages(self) -> np.ndarray | None:
        """How far each point pulls the model to itself. None among so many that none can."""
        if self._columns is None:
            return None
        shares: np.ndarray = ((self.factor.T @ as_numpy(self._columns[1:])) ** 2).sum(0)
        return shares

    def open_directions(self) -> np.ndarray:
        """Rows along which the model does not change, each with as few parameters as can be."""
        null = self._svd[2][self.rank :]
        if not len(null):
            return null
        pivots = scipy.linalg.qr(null, pivoting=True)[2][: len(null)]
        sparse = np.linalg.solve(null[:, pivots], null)
        # The error of the Jacobian leaks a little of every parameter into them.
        leak = self._blur / self._svd[1][self.rank - 1] if self.rank else 0
        directions = np.where(abs(sparse) > min(max(leak, 1e-9), 0.01), sparse, 0) / self._scale
        leading = directions[np.arange(len(null)), (directions != 0).argmax(1)]
        scaled: np.ndarray = directions / leading[:, None]
        return scaled
