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
    upper = np.zeros((count, count))
    upper[:points] = as_numpy(torch.linalg.qr(torch.as_tensor(columns).T, mode="r")[1])
    return upper if upper[0, 0] >= 0 else -upper


class Linearization:
    """In the basis of the triangle, the residuals are ``norm`` times the first unit vector."""

    def __init__(self, values: np.ndarray, columns: Array, accuracy: float) -> None:
        self.values, self.points, self.accuracy = values, columns.shape[1], accuracy
        upper = triangle(columns)
        self.norm, self.jacobian = float(upper[0, 0]), upper[:, 1:]
        self.lengths = np.sqrt(np.einsum("ij,ij->j", self.jacobian, self.jacobian))
        self.is_finite = math.isfinite(self.norm + self.lengths.sum())
        self._scale = np.where(self.lengths > 0, self.lengths, 1)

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

    def step(self, limits: np.ndarray) -> np.ndarray:
        """Gauss and Newton's, within the limits."""
        first, singular, right = self._svd
        target = self.norm * first[: self.rank]
        step: np.ndarray = self.factor @ target
        room = limits - self.values[:, None]
        if self.norm and ((step < room[:, 0]) | (step > room[:, 1])).any():
            unit = self._scale / self.norm
            matrix = singular[: self.rank, None] * right[: self.rank]
            found = scipy.optimize.lsq_linear(
                matrix, target / self.norm, tuple(room.T * unit), "bvls", tol=1e-14
            )
            step = (found.x / unit).clip(*room.T)
        return step

    def length(self, step: np.ndarray) -> float:
        """How far the step moves the scaled model."""
        return math.hypot(*self.jacobian @ step)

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
