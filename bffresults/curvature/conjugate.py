"""Conjugate gradients for a batch of right-hand sides (Hestenes and Stiefel 1952)."""

import torch
from torch import Tensor

from .probing import Operator


class NoPeakError(Exception):
    """The matrix is not positive along ``direction``."""

    def __init__(self, direction: Tensor, curvature: float) -> None:
        self.direction, self.curvature = direction, curvature


class Solver:
    """Solves A x = b for each row b, a step at a time, so that the caller decides when to stop."""

    def __init__(self, operator: Operator, sides: Tensor, flat_limit: float) -> None:
        self._operator, self._flat_limit = operator, flat_limit
        self.solutions = torch.zeros_like(sides)
        self._residuals, self._directions = sides.clone(), sides.clone()
        self._squares = self._initial = _dots(sides, sides)
        # The squared length of each direction follows from the residuals, without a pass over it.
        self._lengths = self._squares
        self.steps = 0

    @property
    def remainder(self) -> float:
        """The largest residual that can still shrink, relative to its right-hand side."""
        return float((self._squares / self._initial).where(self._is_open, 0).max().sqrt())

    @property
    def _is_open(self) -> Tensor:
        """A row that is solved to rounding stands still while the others go on."""
        return self._squares > self._initial * torch.finfo(self._squares.dtype).eps ** 2

    def step(self) -> None:
        images = self._operator(self._directions)
        curvatures = _dots(self._directions, images)
        is_open = self._is_open
        relative = (curvatures / self._lengths).where(is_open, 1)
        if not relative.min() > self._flat_limit:
            raise NoPeakError(self._directions[relative.argmin()], float(relative.min()))
        sizes = (self._squares / curvatures).where(is_open, 0)
        self.solutions.addcmul_(self._directions, sizes)
        self._residuals.addcmul_(images, sizes, value=-1)
        squares = _dots(self._residuals, self._residuals)
        memory = (squares / self._squares).where(is_open, 0)
        torch.addcmul(self._residuals, self._directions, memory, out=self._directions)
        self._squares, self._lengths = squares, squares + memory.square() * self._lengths
        self.steps += 1


def _dots(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
