"""Solves with the preconditioned Hessian A, within a budget of products."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .conjugate import NoPeakError, Solver
from .hessian import Hessian
from .probing import Operator, random_signs
from .widths import flat_limit

# The pilot's last residual. Its right-hand side has about 1 along every direction.
PILOT_RESIDUAL = 3e-3
# The relative errors of the elements of a solution, at which a solve may stop.
ACCURACIES = (0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4)


@dataclass(frozen=True)
class Stop:
    """A point on the pilot's way."""

    steps: int
    remainder: float

    @property
    def allowance(self) -> int:
        return math.ceil(1.05 * self.steps)


class Solves:
    """After ``deflate``, a solve gives only the part that the chosen directions leave."""

    def __init__(self, hessian: Hessian, operator: Operator, used: Tensor, budget: int) -> None:
        self.hessian, self._operator, self._used, self._budget = hessian, operator, used, budget
        self._flat_limit = flat_limit(hessian.precision)
        self._basis = self._images = hessian.point.new_empty(0, hessian.size)

    @property
    def left(self) -> int:
        return self._budget - self.hessian.count

    def pilot(self, rng: np.random.Generator) -> tuple[list[Stop], Tensor]:
        """One solve, so far that no soft direction can hide: a stop for each accuracy, and it."""
        solver = self._solver(random_signs(self.hessian.point, rng)[None])
        history: list[tuple[Stop, Tensor]] = []
        due = 1.0
        while solver.remainder > PILOT_RESIDUAL / math.sqrt(self.hessian.size):
            if self.left <= 0:
                raise self.too_slow(solver.solutions[0])
            solver.step()
            if solver.steps >= due and solver.remainder < 0.7:
                due = 1.18 * solver.steps
                history.append((Stop(solver.steps, solver.remainder), solver.solutions[0].clone()))
        final = solver.solutions[0]
        history.append((Stop(max(solver.steps, 1), solver.remainder), final))
        sizes, errors = (final.abs() + final.abs().median()).clamp(min=1), []
        for stop, solution in history:
            gaps = ((final - solution) / sizes).abs()
            errors.append((stop, max(float(gaps.square().mean().sqrt()), float(gaps.max()) / 5)))
        return [next(s for s, error in errors if error <= most) for most in ACCURACIES], final

    def roughly(self, sides: Tensor, stop: Stop, most: int) -> Tensor:
        """In at most so many steps, however far they get."""
        solutions = []
        for batch in sides.split(self.hessian.batch):
            solver = self._solver(batch)
            while solver.steps < min(stop.steps, most) and solver.remainder > stop.remainder / 2:
                solver.step()
            solutions.append(solver.solutions)
        return torch.cat(solutions)

    def up_to(self, sides: Tensor, stop: Stop, reserved: int) -> Tensor:
        """Steps that earlier solves did not need are free for these, but not ``reserved`` ones."""
        solver, steps = self._solver(sides), (self.left - reserved) // len(sides)
        while solver.steps < steps:
            # The residual does not fall steadily, so it counts only along with the pilot's steps.
            slack = 2 if solver.steps >= stop.steps else 0.5
            if solver.remainder <= slack * stop.remainder:
                break
            solver.step()
        if solver.remainder > max(min(10 * stop.remainder, 0.3), 2 * stop.remainder, 1e-3):
            raise self.too_slow(solver.solutions.square().sum(0).sqrt())
        return solver.solutions

    def deflate(self, directions: Tensor) -> Tensor:
        """Take their share W Wᵀ out of A⁻¹, where WᵀA W = 1. Returns its diagonal."""
        basis = torch.linalg.qr(directions.T.double())[0].T.to(directions.dtype) * self._used
        images = torch.cat([self._operator(batch) for batch in basis.split(self.hessian.batch)])
        curvatures, turns = torch.linalg.eigh(basis.double() @ images.double().T)
        if curvatures[0] <= self._flat_limit:
            raise NoPeakError(turns[:, 0].to(basis.dtype) @ basis, float(curvatures[0]))
        weights = (turns * curvatures.rsqrt()).T.to(basis.dtype)
        self._basis, self._images = weights @ basis, weights @ images
        return self._basis.square().sum(0)

    def _solver(self, sides: Tensor) -> Solver:
        sides = sides * self._used
        if len(self._basis):
            sides -= sides @ self._basis.T @ self._images
        return Solver(self._operator, sides, self._flat_limit)

    def too_slow(self, solution: Tensor | None, needed: int | None = None) -> RuntimeError:
        text = f"The solves cannot converge within max_iter={self._budget:,} products."
        if needed is not None:
            text += f" A rough answer takes {needed:,}, and a good one ten times as many."
        if solution is not None and solution.any():
            text += f" The least determined are {self._heaviest(solution)}."
        return RuntimeError(
            f"{text} Raise max_iter, add a prior on what the data leave open, or use "
            "kind='conditional'."
        )

    def no_peak(self, defect: NoPeakError) -> ValueError:
        self.hessian.require_finite(defect.direction * defect.curvature, "second derivative")
        is_flat = defect.curvature >= -self._flat_limit
        finding = "is flat" if is_flat else "has a saddle or a minimum: it curves upward"
        return ValueError(
            f"There are no marginal uncertainties: log_prob {finding} along a direction of "
            f"{self._heaviest(defect.direction)}. Optimise further, fix one, or add a prior."
        )

    def _heaviest(self, direction: Tensor) -> str:
        sizes = direction.abs()
        return self.hessian.layout.concerned(torch.where(sizes > sizes.max() / 5, sizes, 0))[1]
