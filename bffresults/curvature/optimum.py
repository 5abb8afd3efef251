"""Newton's method within linear bounds, which never evaluates a point outside them."""

from dataclasses import dataclass

import numpy as np
import scipy

from .surface import Frame, Surface

MOST_STEPS = 100
# In standard deviations: where the work ends, and where a step is too short to check by values.
SETTLED, SHORT = 1e-6, 1e-2


@dataclass(frozen=True)
class Optimum:
    state: np.ndarray
    hessian: np.ndarray
    remaining: np.ndarray
    """The step that is still to go, within the bounds."""


def refine(surface: Surface, frame: Frame, start: np.ndarray) -> Optimum:
    count = frame.axes.shape[1]
    state = start + _step(frame, start, np.zeros(count), np.eye(count))[0]
    previous = np.inf
    for turn in range(MOST_STEPS):
        gradient, hessian = surface.derivatives(state)
        step, length = _step(
            frame, state, gradient @ frame.axes, frame.axes.T @ hessian @ frame.axes
        )
        # Short steps that no longer shrink are the function's own rounding.
        if length < SETTLED or previous / 2 < length < SHORT or turn == MOST_STEPS - 1:
            break
        trials = state + np.append(0, 0.5 ** np.arange(20))[:, None] * step
        here, *values = np.nan_to_num(surface.values(trials), nan=-np.inf, neginf=-np.inf)
        if length < SHORT and np.isfinite(values[0]):
            state = trials[1]
        elif max(values) > here:
            state = trials[1 + np.argmax(values)]
        else:
            break
        previous = length
    return Optimum(state, hessian, step)


def _step(
    frame: Frame, state: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> tuple[np.ndarray, float]:
    """The allowed step nearest to Newton's in the metric of the Hessian, and its length there."""
    curvatures, directions = np.linalg.eigh(hessian)
    # Only the search takes the size of a wrong curvature; the uncertainties keep its sign.
    roots = np.sqrt(np.maximum(abs(curvatures), max(np.linalg.norm(gradient) / 100, 1e-6)))
    axes = frame.axes @ directions / roots
    step = -(gradient @ directions) / roots
    normals = frame.normals @ axes
    excess = normals @ step + frame.normals @ state - frame.limits
    if (excess > 0).any():
        step += _least_distance(-normals, excess)
    return axes @ step, float(np.linalg.norm(step))


def _least_distance(normals: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The shortest z with ``normals @ z >= least`` (Lawson and Hanson 1974, chapter 23)."""
    lengths = np.linalg.norm(normals, axis=1)
    normals, least = normals / lengths[:, None], least / lengths
    unit = least.max()
    system = np.vstack([normals.T, np.maximum(least / unit, -1e6)])
    target = np.append(np.zeros(normals.shape[1]), 1)
    residual = system @ scipy.optimize.nnls(system, target)[0] - target
    shortest: np.ndarray = -unit * residual[:-1] / residual[-1]
    return shortest
