"""Minimise with SciPy's ``least_squares``, then polish with Gauss-Newton steps.

SciPy sees the problem in the basis of ``Linearization``: p + 1 residuals with the same norm,
gradient and JᵀJ. Its steps are the same as on all points, and cost nothing for a million of them.
"""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
import scipy

from .linear import Linearization
from .objective import Objective

# Levenberg-Marquardt is the fastest. The others take over if it fails or meets a bound.
METHODS, METHOD_ITERATIONS = ("lm", "trf", "dogbox"), 2000
TOLERANCE = 1e-14
# The work ends at a step this small: relative to each parameter, and in standard deviations.
SETTLED_SHARE, SETTLED_DISTANCE = 3e-8, 1e-4
# A solver that can go no further has converged, if the optimum is within this many deviations.
STALLED_DISTANCE = 1.0
# A step that lowers χ² by less than this is close to the end, and calls for a precise Jacobian.
CLOSE_GAIN = 1e-8
POLISHING_STEPS = 60


@dataclass(frozen=True)
class Solution:
    linear: Linearization
    status: str
    iterations: int


class _Leave(Exception):  # noqa: N818 (it is no error)
    """Ends a run of ``least_squares`` from within."""


def solve(objective: Objective, start: Linearization, max_iter: int) -> Solution:
    best, iterations = Solution(start, "failed", 0), 0
    for method in METHODS[: 3 if objective.is_bounded else 2]:
        before, allowed = objective.linearizations, min(max_iter - iterations, METHOD_ITERATIONS)
        linear = _minimize(objective, start, method, before + allowed)
        linear = _polish(objective, objective.sharpened(linear), before + allowed)
        used = min(objective.linearizations - before, allowed)
        iterations += used
        away = distance(objective, linear)
        if used == allowed:
            status = "converged" if _is_settled(objective, linear) else "max_iter"
        else:
            status = "converged" if away < STALLED_DISTANCE and linear.rank else "failed"
        gain = best.linear.norm - linear.norm
        is_tie = abs(gain) <= 1e-9 * linear.norm + 10 * objective.rounding(linear)
        if (is_tie and best.status != "converged") or (not is_tie and gain > 0):
            best = Solution(linear, status, 0)
        if iterations >= max_iter or (
            best.linear is linear and linear.is_determined and away < 100 * SETTLED_DISTANCE
        ):
            break
    return Solution(best.linear, best.status, iterations)


def distance(objective: Objective, linear: Linearization, least_scatter: float = 0) -> float:
    """From the optimum of the linear problem, in standard deviations."""
    length = linear.step_length
    left = math.sqrt(max(linear.norm**2 - length**2, 0) / max(linear.points - linear.rank, 1))
    if length <= 10 * objective.rounding(linear):
        return 0
    return length / scatter if (scatter := max(left, least_scatter)) else math.inf


def _is_settled(objective: Objective, linear: Linearization) -> bool:
    if linear.step_length > SETTLED_DISTANCE * linear.scatter:
        return linear.step_length <= objective.rounding(linear) / math.sqrt(linear.points)
    sizes = np.maximum(abs(linear.values), linear.scatter * np.linalg.norm(linear.factor, axis=1))
    return bool((abs(linear.step) <= SETTLED_SHARE * sizes).all())


def _minimize(objective: Objective, start: Linearization, method: str, last: int) -> Linearization:
    """Up to the linearization of number ``last``."""
    if not (start.norm and start.rank):
        return start
    # SciPy has absolute tolerances at bounds, so it gets numbers near one. Powers of two are exact.
    sizes = np.where(start.values != 0, abs(start.values), start.norm / start.lengths)
    units = np.exp2(np.log2(np.where(np.isfinite(sizes), sizes, 1)).round())
    lower, upper = objective.limits.T
    must_watch_bounds = method == "lm" and objective.is_bounded
    latest, tried, norm = start, b"", start.norm

    def residuals(scaled: np.ndarray) -> np.ndarray:
        nonlocal tried, norm
        values = scaled * units
        if must_watch_bounds and ((values < lower) | (values > upper)).any():
            raise _Leave
        tried = values.tobytes()
        norm = latest.norm if tried == latest.values.tobytes() else objective.norm(values)
        padded = np.zeros(len(units) + 1)
        padded[0] = norm / start.norm if norm < 1e100 * start.norm else 1e100
        return padded

    def jacobian(scaled: np.ndarray) -> np.ndarray:
        nonlocal latest
        values = scaled * units
        if (point := values.tobytes()) != latest.values.tobytes():
            gain = (1 - (norm / latest.norm) ** 2) * latest.points if point == tried else 0
            is_close = gain < CLOSE_GAIN
            linear = objective.linearize(values, not is_close or objective.may_be_rough(latest))
            if not linear.is_finite:
                raise _Leave
            latest = linear
            if objective.linearizations >= last or not linear.norm:
                raise _Leave
            may_end = is_close or (gain < 1 and objective.may_be_rough(linear))
            if may_end and _is_settled(objective, linear):
                raise _Leave
        return np.asarray(latest.jacobian * (units / -start.norm))

    with contextlib.suppress(_Leave):
        found = scipy.optimize.least_squares(
            residuals,
            start.values / units,
            jacobian,
            (-np.inf, np.inf) if method == "lm" else (lower / units, upper / units),
            method,
            ftol=TOLERANCE,
            xtol=TOLERANCE,
            gtol=TOLERANCE if method == "lm" else None,
            x_scale=1.0 if method == "trf" else "jac",
            max_nfev=50 * METHOD_ITERATIONS,
        )
        jacobian(found.x)
    return latest


def _polish(objective: Objective, linear: Linearization, last: int) -> Linearization:
    """χ² resolves half the digits of the optimum. Steps that keep shrinking find the rest."""
    for _ in range(POLISHING_STEPS):
        # SciPy stays a little inside the bounds. A step onto one is taken however short it is.
        values = linear.optimum
        reaches_bound = objective.is_bounded and any(
            ((values == side) & (linear.values != side)).any() for side in objective.limits.T
        )
        if objective.linearizations >= last or (
            not reaches_bound and _is_settled(objective, linear)
        ):
            break
        if not objective.norm(values) <= linear.norm + 10 * objective.rounding(linear):
            break
        after = objective.linearize(values, linear.is_rough)
        if not after.is_finite or after.rank < linear.rank:
            break
        if after.step_length >= linear.step_length and not reaches_bound:
            break
        linear = after
    return linear
