"""How far the model's curve is uncertain: from a fit's covariance, or from a posterior."""

from typing import Any

import numpy as np
import scipy

from ..stats import summaries
from .arguments import Arguments, Signature, sampled_names
from .curve import Curve
from .data import as_numpy
from .draws import covariance_factor
from .result import FitResult

MASSES = np.array(summaries.MASSES)
STATES, FEWEST_STATES, WORK = 2000, 200, 10**8


def linear_bands(curve: Curve, arguments: Arguments, result: FitResult) -> np.ndarray:
    """``(len(MASSES), 2, points)``: the lower and the upper edges, by linear propagation."""
    order = [result.names.index(name) for name in arguments.names]
    share = max(1e-4, 100 * curve.model.precision**0.5)
    steps = share * covariance_factor(result)[order].T
    centre = as_numpy(curve.model.first)[curve.index]
    ahead, behind = (_curves(curve, arguments.values + sign * steps) for sign in (1, -1))
    # At a bound the model may end on one side.
    slopes = np.where(np.isfinite(ahead), ahead - centre, centre - behind)
    slopes = np.where(np.isfinite(ahead - behind), (ahead - behind) / 2, slopes) / share
    # Without sigma, the variance is itself estimated.
    degrees = np.inf if result.has_sigma else result.dof
    widths = np.outer(
        scipy.special.stdtrit(degrees, (1 + MASSES) / 2), np.linalg.norm(slopes, axis=0)
    )
    return np.stack([centre - widths, centre + widths], axis=1)


def posterior_bands(curve: Curve, results: Any) -> np.ndarray:
    """As ``linear_bands``, from the quantiles of the curves of visited states."""
    count = min(STATES, results.n_samples, max(WORK // curve.model.data.size, FEWEST_STATES))
    index = np.random.default_rng(0).choice(results.n_samples, count, replace=False)
    states = results._physical(index)
    names = sampled_names(Signature(curve.model.function), results)
    curves = _curves(curve, states[:, [results.names.index(name) for name in names]])
    if (is_whole := np.isfinite(curves).all(1)).any():
        curves = curves[is_whole]
    edges: np.ndarray = np.quantile(curves, np.stack([1 - MASSES, 1 + MASSES], axis=1) / 2, axis=0)
    return edges


def _curves(curve: Curve, sets: np.ndarray) -> np.ndarray:
    batches = curve.model.predictions(sets, curve.model.predict_or_nan)
    return np.concatenate([as_numpy(batch)[:, curve.index] for batch in batches])
