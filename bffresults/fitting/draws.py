"""Sets of parameters from the normal distribution around a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import quoted
from ..parameters import fields

if TYPE_CHECKING:
    from .result import FitResult

# Give up once this many candidates show that fewer than one in a thousand is within the bounds.
PATIENCE, MIN_VALID_SHARE = 20_000, 1e-3


def normal_sets(result: "FitResult", n: int, seed: Any) -> np.ndarray:
    """``(n, len(names))``"""
    n = fields.count(n, "n", 1)
    fields.seed(seed)
    names = np.array(result.names, dtype=object)
    if (is_open := ~np.isfinite(result.uncertainties)).any():
        raise ValueError(
            f"Cannot draw: the fit gives no uncertainty for {quoted(names[is_open])}. See check()."
        )
    rng, factor = np.random.default_rng(seed), covariance_factor(result)
    lower, upper = (-np.inf, np.inf) if result.bounds is None else result.bounds.T
    kept, found, tried = [], 0, 0
    while found < n:
        count = max(n - found, 1000 * bool(tried))
        sets = result.parameters + rng.standard_normal((count, factor.shape[1])) @ factor.T
        inside = (sets >= lower) & (sets <= upper)
        kept.append(sets[inside.all(1)])
        found, tried = found + len(kept[-1]), tried + count
        if tried >= PATIENCE and found < min(n, MIN_VALID_SHARE * tried):
            raise ValueError(
                f"Only {found} of {tried:,} sets are within the bounds, mostly because of "
                f"{names[inside.sum(0).argmin()]!r}. Fix it, or widen its bounds."
            )
    return np.vstack(kept)[:n]


def covariance_factor(result: "FitResult") -> np.ndarray:
    """F with F Fᵀ equal to the covariance, within what the data determine."""
    if result._factor is not None:
        return result._factor
    scale = np.sqrt(result.covariance.diagonal().clip(0))
    if not np.allclose(scale, result.uncertainties, rtol=0.05, atol=0, equal_nan=True):
        raise ValueError("The stored covariance contradicts the stored uncertainties. Fit again.")
    units = np.where(scale > 0, scale, 1)
    scaled = result.covariance / units / units[:, None]
    variances, axes = np.linalg.eigh(np.nan_to_num(scaled))
    if not np.isfinite(scaled).all() or variances[0] < -1e-6:
        raise ValueError("The stored covariance is not finite and positive. Fit again.")
    factor: np.ndarray = scale[:, None] * axes * np.sqrt(variances.clip(0))
    return factor
