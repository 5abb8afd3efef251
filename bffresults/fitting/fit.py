"""Fit a model to data by least squares."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..curvature.widths import NEAR
from ..errors import BffResultsWarning
from ..parameters import fields
from .arguments import read_limits, read_one_set
from .data import Data, as_numpy
from .head_start import head_start
from .linear import Linearization
from .model import Model
from .objective import Objective
from .quality import grave_problems
from .residuals import sums_of_squares
from .result import FitResult
from .solver import Solution, distance, solve

MAX_ITER = 5000


def fit(
    model: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any,
    sigma: Any = None,
    *,
    bounds: Any = None,
    max_iter: int = MAX_ITER,
) -> FitResult:
    """The parameters of least χ², with their uncertainties and the quality of the fit.

    It warns if it does not converge, or if the data leave a direction open.

    Args:
        model: ``model(x, *params)`` as for ``curve_fit``, in NumPy or in torch.
        x: an array, or a tuple or dict of arrays. Tensors on a GPU are fitted there.
        y: the measurements, of any shape.
        p0: where to start: numbers in the model's order, or a dict that also names them.
        sigma: the standard deviation of each point, or one for all. Without it, the scatter of
            the residuals stands in for it.
        bounds: name → (lower, upper), where equal ends fix the parameter; or (lowers, uppers).
        max_iter: the most Jacobians to compute.
    """
    began = time.perf_counter()
    max_iter = fields.count(max_iter, "max_iter", 1)
    with searching():
        objective = _objective(model, Data.of(x, y, sigma), p0, bounds, "p0")
        near = head_start(objective)
        start = None if near is None else objective.linearize(near, rough=True)
        if start is None or not start.is_finite:
            start = objective.first_linearization("p0")
        return _result(objective, solve(objective, start, max_iter), began)


def judge_at(
    model: Callable[..., Any], x: Any, y: Any, params: Any, sigma: Any, bounds: Any
) -> FitResult:
    began = time.perf_counter()
    with searching():
        objective = _objective(model, Data.of(x, y, sigma), params, bounds, "params")
        linear = objective.sharpened(objective.first_linearization("params"))
        is_near = distance(objective, linear, float(sigma is not None)) < NEAR
        # Data without noise would tell ten digits from the optimum.
        is_near |= bool((abs(linear.step) <= 1e-10 * abs(linear.values)).all())
        is_minimum = is_near and linear.rank and not _falls_nearby(objective, linear)
        status = "converged" if is_minimum else "failed"
        return _result(objective, Solution(linear, status, 0), began, 4)


def _falls_nearby(objective: Objective, linear: Linearization) -> bool:
    """The gradient also vanishes on a ridge of χ², which the Jacobian cannot tell from a valley."""
    least = linear.norm**2 - linear.step_length**2 - (NEAR * linear.scatter) ** 2
    steps = linear.scatter * np.vstack([linear.factor.T, -linear.factor.T])
    norms = (objective.norm((linear.values + step).clip(*objective.limits.T)) for step in steps)
    return any((norm + 10 * objective.rounding(linear)) ** 2 < least for norm in norms)


@contextlib.contextmanager
def searching() -> Iterator[None]:
    """Trial values may overflow, and a model's own weights need no gradient."""
    with np.errstate(all="ignore"), torch.inference_mode(False), torch.no_grad():
        yield


def limits_for(params: Any, bounds: Any, names: Sequence[str]) -> np.ndarray:
    """Without other bounds, a ``FitResult`` keeps its own."""
    if bounds is None and isinstance(params, FitResult) and params.bounds is not None:
        bounds = dict(zip(params.names, params.bounds, strict=True))
    return read_limits(bounds, names)


def _objective(model: Any, data: Data, params: Any, bounds: Any, label: str) -> Objective:
    arguments = read_one_set(model, params, label)
    limits = limits_for(params, bounds, arguments.names)
    is_fixed = (limits[:, 0] == limits[:, 1]) & (label == "p0")
    arguments.values[is_fixed] = limits[is_fixed, 0]
    return Objective(Model(model, data, arguments), arguments, limits, label)


def _result(objective: Objective, solution: Solution, began: float, depth: int = 3) -> FitResult:
    model, linear, free = objective.model, solution.linear, objective.free
    count, dof, has_sigma = (
        len(objective.all_limits),
        linear.points - linear.rank,
        model.sigma is not None,
    )
    residuals = as_numpy(model.residuals(objective.prediction(linear.values)))
    chi_squared = float(sums_of_squares(residuals[None])[0])
    reduced = chi_squared / dof if dof else math.nan

    factor = np.zeros((count, linear.rank))
    factor[free] = linear.factor * (1 if has_sigma else math.sqrt(reduced))
    directions = np.zeros((len(free) - linear.rank, count))
    directions[:, free] = linear.open_directions()
    covariance = factor @ factor.T
    is_open = directions.any(0)
    covariance[is_open] = covariance[:, is_open] = math.nan
    covariance[is_open, is_open] = math.inf
    # The largest eigenvalues of the covariance and of its inverse are both accurate.
    spread = math.inf
    if linear.is_determined and np.isfinite(linear.factor).all():
        spread = float(
            np.prod(
                [np.linalg.svd(m, compute_uv=False)[0] for m in (linear.factor, linear.jacobian)]
            )
        )
    steps = np.zeros(count)
    steps[free] = linear.step

    result = FitResult(
        names=objective.arguments.names,
        parameters=objective.complete(linear.values).copy(),
        uncertainties=np.sqrt(covariance.diagonal()),
        covariance=covariance,
        chi_squared=chi_squared,
        reduced_chi_squared=reduced,
        convergence_status=solution.status,
        execution_time=time.perf_counter() - began,
        dof=dof,
        has_sigma=has_sigma,
        iterations=solution.iterations,
        condition_number=spread * spread,
        scaled_condition_number=linear.condition * linear.condition,
        residuals=residuals,
        bounds=objective.all_limits,
        _rounding=objective.rounding(linear),
        _factor=factor,
        _open_directions=directions,
        _remaining=steps,
        _leverages=linear.leverages(),
        _predictors=model.data.predictors,
        _model=model.function,
        _data=model.data,
    )
    for problem in grave_problems(result):
        warnings.warn(problem, BffResultsWarning, stacklevel=depth)
    return result
