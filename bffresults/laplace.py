"""A run's optimum and its Laplace uncertainties, beside what the chain found."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .checks.verdict import Problem
from .curvature.defects import problems_of
from .curvature.dense import dense_widths
from .curvature.optimum import refine
from .curvature.surface import Frame, Surface
from .display import formats
from .display.table import Table
from .errors import BffResultsWarning, quoted
from .stats.parts import as_part, rows_at
from .tensors import differentiating

if TYPE_CHECKING:
    from .results import Results

COLUMNS = ("optimum", "uncertainty", "std", "flag")
# The two widths disagree beyond this ratio and this many Monte Carlo errors of the chain's.
RATIO, ERRORS = 1.2, 3
# They also disagree if the optimum is so many of the chain's deviations from its mean.
SHIFT = 1.5
FRAME_STATES = 5000


def uncertainty(results: "Results", log_prob: Callable[[Any], Any]) -> Table:
    """name → the refined ``optimum``, its Laplace ``uncertainty``, the chain's ``std``, a ``flag``.

    The flag is empty, ``"on a bound"``, or ``"disagree"`` where a normal distribution around the
    optimum does not describe the chain.

    Args:
        log_prob: the sampler's function from rows ``(n, dim)`` of the chain to ``(n,)``. One in
            torch gets exact derivatives, and one in NumPy finite differences.
    """
    start, states, heights = _likely_states(results)
    weights, offsets, limits = _linear_rows(results)
    is_free = (limits[:, 0] < limits[:, 1])[: len(start)]
    axes = _axes(states, is_free)
    # Far enough inside that a test of the bounds in float32 agrees.
    blur = np.abs(weights) @ np.abs(start) + np.abs(offsets)
    widths = np.linalg.norm(weights @ axes, axis=1)
    margins = np.minimum(4e-7 * blur, 1e-3 * widths) + 1e-9 * widths
    ends = np.concatenate([limits[:, 1] - offsets, offsets - limits[:, 0]]) - np.tile(margins, 2)
    is_wall = np.isfinite(ends) & np.tile(widths > 0, 2)
    frame = Frame(states.mean(0), axes, np.vstack([weights, -weights])[is_wall], ends[is_wall])

    with differentiating():
        surface = Surface(log_prob, frame, start, results.chain.device)
        if heights is not None:
            _warn_if_another(surface, frame, states, heights)
        optimum = refine(surface, frame, start)
    values = weights @ optimum.state + offsets
    slack = np.minimum(values - limits[:, 0], limits[:, 1] - values)
    on_bound = slack <= margins + 1e-4 * widths
    spreads, cautions = _spreads(
        results, optimum.hessian, optimum.remaining, is_free, weights, surface.precision
    )
    sampled = results._space.column_names
    for caution in cautions:
        # On a bound, a peak needs no curvature.
        if not all(on_bound[sampled.index(name)] for name in caution.names):
            warnings.warn(caution, BffResultsWarning, stacklevel=2)
    values[on_bound & (abs(values) <= 2 * margins)] = 0

    noises = slice(len(results.explicit_names), len(start))
    values[noises] = np.exp(values[noises])
    spreads[noises] *= values[noises]
    order = (*results.explicit_names, *results.nuisance_names, *results.implicit_names)
    found = dict(
        zip(order, zip(values.tolist(), spreads.tolist(), on_bound, strict=True), strict=True)
    )
    summary, errors = results.summary(), results.mcse()
    names = [name for name in results.names if name in found]
    rows = (_row(*found[name], summary[name], errors[name]["std"]) for name in names)
    return Table.of(names, COLUMNS, rows, formats.estimate_cell)


def _linear_rows(results: "Results") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chain's columns, then the implicit charges: ``weights @ state + offsets``, in limits."""
    space, dim = results._space, results.chain.shape[2]
    weights, offsets = np.eye(dim), np.zeros(dim)
    if space.specs is not None:
        implicit = np.pad(space.specs.weights, ((0, 0), (0, len(space.nuisances))))
        weights, offsets = np.vstack([weights, implicit]), np.append(offsets, space.specs.offsets)
    limits = map(results._prior_in_force.limits, space.column_names + space.implicit_names)
    return weights, offsets, np.array(list(limits))


def _likely_states(results: "Results") -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The state to start from, and the likelier half of the states with their log probability.

    That half leaves out burn-in and lost walkers. Without a log probability, all states count.
    """
    chain, size = as_part(results.chain), results.n_samples
    index = np.linspace(0, size - 1, min(size, FRAME_STATES)).astype(int)
    if results.log_prob is None:
        states = rows_at([chain], index).cpu().numpy()
        if not len(states := states[np.isfinite(states).all(1)]):
            raise ValueError("The run's states are not finite; see check().")
        distances = np.abs(states - np.median(states, 0)) / np.fmax(states.std(0), 1e-300)
        return states[distances.sum(1).argmin()], states, None
    index = np.append(index, results._map_index())
    rows = rows_at([chain, as_part(results.log_prob[..., None])], index).cpu().numpy()
    states, heights = rows[:, :-1], rows[:, -1]
    if not np.isfinite(states[-1]).all():
        raise ValueError("The run's MAP is not finite; see check().")
    is_finite = np.isfinite(states).all(1) & np.isfinite(heights)
    is_likely = is_finite & (heights >= np.median(heights[is_finite]))
    return states[-1], states[is_likely], heights[is_likely]


def _warn_if_another(
    surface: Surface, frame: Frame, states: np.ndarray, heights: np.ndarray
) -> None:
    """The run knows its sampler's function at every state, up to a constant."""
    inside = np.flatnonzero((states @ frame.normals.T <= frame.limits).all(1))
    if len(chosen := inside[:: max(len(inside) // 16, 1)]) < 3:
        return
    with np.errstate(invalid="ignore"):
        gaps = surface.values(states[chosen]) - heights[chosen]
        spread = np.median(abs(gaps - np.median(gaps)))
    if not spread <= 0.02 + 0.02 * heights.std() + 1e-6 * abs(heights).max():
        warnings.warn(
            f"log_prob differs from the run's own by about {spread:.2g}, beyond a constant. Is a "
            "prior missing, or does it take other columns than the chain's?",
            BffResultsWarning,
            stacklevel=3,
        )


def _axes(states: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    free = states[:, is_free]
    deviations = free - free[0]
    deviations -= deviations.mean(0)
    scales = deviations.std(0)
    # A column that never moved says nothing about its width.
    scales = np.where(scales > 0, scales, np.where(free[0] != 0, abs(free[0]) / 100, 0.01))
    correlation = (deviations / scales).T @ (deviations / scales) / len(free)
    np.fill_diagonal(correlation, 1)
    variances, directions = np.linalg.eigh(correlation)
    # Nor does a direction that a short chain did not span.
    variances[variances < 1e-12] = 1
    axes = np.zeros((len(is_free), len(scales)))
    axes[is_free] = scales[:, None] * directions * np.sqrt(variances)
    return axes


def _spreads(
    results: "Results",
    hessian: np.ndarray,
    remaining: np.ndarray,
    is_free: np.ndarray,
    weights: np.ndarray,
    precision: float,
) -> tuple[np.ndarray, list[Problem]]:
    """The uncertainty of each row of ``weights``, and what is wrong with the optimum."""
    matrix = torch.from_numpy(hessian[np.ix_(is_free, is_free)])
    widths = dense_widths(matrix, matrix.new_zeros(len(matrix)), precision)
    widths.note_distances(torch.from_numpy(remaining[is_free]) / widths.values)
    names = np.array(results._space.column_names, dtype=object)[is_free]

    def concerned(shares: Tensor) -> tuple[list[str], str]:
        chosen = list(names[(shares > 0).numpy()])
        return chosen, quoted(chosen)

    assert widths.covariance is not None
    covariance, own = widths.covariance.numpy(), widths.values.numpy()
    weights, is_known = weights[:, is_free], np.isfinite(own)
    known = weights[:, is_known]
    variances = ((known @ covariance[np.ix_(is_known, is_known)]) * known).sum(1)
    # What depends on a parameter without a finite uncertainty has none either.
    variances += np.where(weights[:, ~is_known] != 0, own[~is_known], 0).sum(1)
    return np.sqrt(variances), problems_of(widths.defects, concerned, precision)


def _row(
    optimum: float, laplace: float, on_bound: bool, summary: dict[str, float], error: float
) -> list[Any]:
    std, slack = summary["std"], min(ERRORS * np.nan_to_num(error), summary["std"] / 3)
    same_width = min(std / RATIO, std - slack) <= laplace <= max(std * RATIO, std + slack)
    agree = same_width and abs(optimum - summary["mean"]) <= SHIFT * std
    return [optimum, laplace, std, "on a bound" if on_bound else "" if agree else "disagree"]
