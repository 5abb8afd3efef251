"""Marginal widths without a matrix: the diagonal of H⁻¹, probed through conjugate gradients.

The estimated diagonal of H preconditions the solves. One pilot solve, taken so far that no soft
direction can hide, shows how many steps a solve needs. The other products go into probes.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .conjugate import NoPeakError, Solver
from .diagonal import estimate_diagonal, scaled
from .hessian import Hessian
from .probing import Estimate, Operator, probe, random_signs, repeat_count
from .widths import Widths, flat_limit, unit_scale

DIAGONAL_PRODUCTS = 100
# The pilot's last residual. Its right-hand side has about 1 along every direction.
PILOT_RESIDUAL = 3e-3
# The relative errors of the elements of a solution. Probes take the finest that leaves plenty of
# them, and the last serves to measure what that loses.
ACCURACIES = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4)
PLENTY_OF_PROBES, FEWEST_PROBES = 80, 4
# With products to spare, a few probes come first. Variances with errors below this end the work.
TRIAL_PROBES, GOOD_ENOUGH = 32, 5e-3


@dataclass(frozen=True)
class _Stop:
    """A point on the pilot's way."""

    steps: int
    remainder: float
    error: float

    @property
    def allowance(self) -> int:
        return math.ceil(1.05 * self.steps)


def marginal_widths(hessian: Hessian, budget: int, rng: np.random.Generator) -> Widths:
    diagonal, by_rows = estimate_diagonal(hessian, max(min(DIAGONAL_PRODUCTS, budget // 5), 2), rng)
    is_unused = (diagonal.values == 0) & (diagonal.errors == 0)
    scale = unit_scale(diagonal.values).where(diagonal.values > 3 * diagonal.errors, by_rows)
    solves = _Solves(hessian, scaled(hessian, scale), ~is_unused, budget)
    try:
        stops = solves.pilot(rng)
        step = solves.newton_step(hessian.gradient * scale, stops[0])
        variances = solves.variances(stops, rng)
    except NoPeakError as defect:
        raise solves.no_peak(defect) from None

    # No marginal variance is below the conditional one, so a negative estimate is noise.
    is_resolved = variances.values > 0
    values = variances.values.sqrt().where(is_resolved, math.nan)
    errors = (variances.errors / (2 * values) * scale).where(~is_unused, 0)
    widths = Widths((values * scale).where(~is_unused, math.inf), errors)
    widths.defects = {"flat": is_unused, "unresolved": ~is_resolved & ~is_unused}
    widths.note_distances((step / values).abs().maximum((hessian.gradient * scale).abs()))
    return widths


class _Solves:
    def __init__(self, hessian: Hessian, operator: Operator, used: Tensor, budget: int) -> None:
        self._hessian, self._operator, self._used, self._budget = hessian, operator, used, budget

    @property
    def _left(self) -> int:
        return self._budget - self._hessian.count

    def _solver(self, sides: Tensor) -> Solver:
        return Solver(self._operator, sides * self._used, flat_limit(self._hessian.precision))

    def pilot(self, rng: np.random.Generator) -> list[_Stop]:
        """Where to stop for each accuracy, the loosest first."""
        signs = random_signs(self._hessian.point, rng)
        solver = self._solver(signs[None])
        history = [(0, 1.0, solver.solutions[0].clone())]
        while solver.remainder > PILOT_RESIDUAL / math.sqrt(len(signs)):
            if self._left <= 0:
                raise self._too_slow(solver.solutions[0])
            solver.step()
            if solver.remainder < min(history[-1][1] / 2, 0.1):
                history.append((solver.steps, solver.remainder, solver.solutions[0].clone()))
        final = solver.solutions[0]
        history.append((solver.steps, solver.remainder, final))
        sizes = (final.abs() + final.abs().median()).clamp(min=1)
        stops = []
        for steps, remainder, solution in history[1:]:
            errors = (final - solution) / sizes
            error = max(float(errors.square().mean().sqrt()), float(errors.abs().max()) / 10)
            stops.append(_Stop(max(steps, 1), remainder, error))
        return [next(s for s in stops if s.error <= accuracy) for accuracy in ACCURACIES]

    def newton_step(self, gradient: Tensor, stop: _Stop) -> Tensor:
        """Roughly: it only shows whether the point is the optimum."""
        solver = self._solver(-gradient[None])
        steps = min(stop.steps, self._left // 10) if gradient.norm() > 1e-8 else 0
        while solver.steps < steps and solver.remainder > stop.remainder:
            solver.step()
        return solver.solutions[0]

    def variances(self, stops: list[_Stop], rng: np.random.Generator) -> Estimate:
        if self._left >= 4 * TRIAL_PROBES * stops[1].allowance:
            found = self._probe(stops[1], stops[3], TRIAL_PROBES, rng)
            ratios = (found.errors / found.values.abs()).nan_to_num(0)
            if ratios.median() < GOOD_ENOUGH and (ratios > 10 * GOOD_ENOUGH).float().mean() < 0.01:
                return found
        level = sum(self._left >= PLENTY_OF_PROBES * stop.allowance for stop in stops[1:-1])
        stop, careful = stops[level], stops[min(level + 2, len(stops) - 1)]
        count = self._left // stop.allowance
        repeats = repeat_count(count, self._hessian.size)
        count = (self._left - repeats * careful.allowance) // stop.allowance
        if count < FEWEST_PROBES:
            raise self._too_slow(None, self._hessian.count + FEWEST_PROBES * stop.allowance)
        return self._probe(stop, careful, count, rng)

    def _probe(self, stop: _Stop, careful: _Stop, count: int, rng: np.random.Generator) -> Estimate:
        waiting = count

        def inverse(sides: Tensor) -> Tensor:
            nonlocal waiting
            waiting -= len(sides)
            return self._solve(sides, stop, waiting * stop.allowance)

        def careful_inverse(sides: Tensor) -> Tensor:
            return self._solve(sides, careful, waiting * stop.allowance)

        return probe(inverse, self._hessian, count, rng, careful_inverse)

    def _solve(self, sides: Tensor, stop: _Stop, reserved: int) -> Tensor:
        """Steps that earlier solves did not need are free for these."""
        solver, steps = self._solver(sides), (self._left - reserved) // len(sides)
        while solver.steps < steps:
            # The residual does not fall steadily, so it counts only along with the pilot's steps.
            slack = 2 if solver.steps >= stop.steps else 0.5
            if solver.remainder <= slack * stop.remainder:
                break
            solver.step()
        if solver.remainder > max(min(10 * stop.remainder, 0.3), 1e-3):
            raise self._too_slow(solver.solutions.square().sum(0).sqrt())
        return solver.solutions

    def _too_slow(self, solution: Tensor | None, needed: int | None = None) -> RuntimeError:
        text = f"The solves cannot converge within max_iter={self._budget:,} products."
        if needed is not None:
            text += f" A rough answer takes {needed:,}, and a good one ten times as many."
        if solution is not None:
            text += f" The least determined are {self._heaviest(solution)}."
        return RuntimeError(
            f"{text} Raise max_iter, add a prior on what the data leave open, or use "
            "kind='conditional'."
        )

    def no_peak(self, defect: NoPeakError) -> ValueError:
        self._hessian.require_finite(defect.direction * defect.curvature, "second derivative")
        is_flat = defect.curvature >= -flat_limit(self._hessian.precision)
        finding = "is flat" if is_flat else "has a saddle or a minimum: it curves upward"
        return ValueError(
            f"There are no marginal uncertainties: log_prob {finding} along a direction of "
            f"{self._heaviest(defect.direction)}. Optimise further, fix one, or add a prior."
        )

    def _heaviest(self, direction: Tensor) -> str:
        sizes = direction.abs()
        return self._hessian.layout.concerned(torch.where(sizes > sizes.max() / 5, sizes, 0))[1]
