"""On many points, a fit to a sample of them does most of the iterations at little cost."""

from typing import Any

import numpy as np

from .data import Data, arrays_in, as_numpy, mapped
from .model import Model
from .objective import Objective
from .solver import solve

FEWEST_POINTS, LARGEST_SAMPLE = 50_000, 10_000
ITERATIONS = 200
# Each parameter must act on so many points of the sample.
FEWEST_INVOLVED = 50


def head_start(objective: Objective) -> np.ndarray | None:
    """Values near the optimum, or None wherever the sample might lead to another one."""
    sampled = _on_sample(objective)
    if sampled is None:
        return None
    squares = as_numpy(sampled.columns(sampled.start)[1:]) ** 2
    if not (squares.sum(1) > FEWEST_INVOLVED * squares.max(1)).all():
        return None
    found = solve(sampled, sampled.linearize(sampled.start, rough=True), ITERATIONS)
    linear = found.linear
    if found.status != "converged" or not linear.is_determined:
        return None
    # If a feature drowns in the sample's noise, the Jacobian changes within the errors.
    for step in 3 * linear.scatter * linear.factor.T:
        aside = sampled.linearize((linear.values + step).clip(*objective.limits.T), rough=True)
        if not (abs(aside.lengths / linear.lengths - 1) < 0.5).all():
            return None
    objective.derivatives.learn_from(sampled.derivatives)
    return linear.values


def _on_sample(objective: Objective) -> Objective | None:
    """Only if the model treats each point by itself, as a convolution does not."""
    model, data = objective.model, objective.model.data
    axes = len(data.shape)
    if data.size < FEWEST_POINTS or any(a.shape[-axes:] != data.shape for a in arrays_in(data.x)):
        return None
    # At random, since a stride could alias with a period of the data.
    count = min(data.size // 10, LARGEST_SAMPLE)
    chosen = np.sort(np.random.default_rng(0).choice(data.size, count, replace=False))
    index: Any = (..., *np.unravel_index(chosen, data.shape))
    sigma = None
    if data.sigma is not None:
        sigma = np.broadcast_to(as_numpy(data.sigma), data.shape)[index]
    sample = Data(mapped(data.x, lambda array: array[index]), data.y[index], sigma)
    try:
        smaller = Model(model.function, sample, objective.arguments)
    except Exception:  # it was never asked to take fewer points
        return None
    expected, found = as_numpy(model.first[index]), as_numpy(smaller.first)
    if not np.allclose(found, expected, rtol=1e3 * model.precision, atol=0):
        return None
    return Objective(smaller, objective.arguments, objective.all_limits, "p0")
