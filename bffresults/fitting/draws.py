"""Sets of parameters from the normal distribution around a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..draws.approximations import first_valid
from ..errors import quoted
from ..parameters import fields

if TYPE_CHECKING:
    from .result import FitResult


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

    def sample(count: int) -> Tensor:
        steps = rng.standard_normal((count, factor.shape[1])) @ factor.T
        return torch.from_numpy(result.parameters + steps)

    def inside(sets: Tensor) -> Tensor:
        return torch.from_numpy((sets.numpy() >= lower) & (sets.numpy() <= upper))

    def explain(sets: Tensor) -> str:
        return f"of {names[int(inside(sets).sum(0).argmin())]!r}. Fix it, or widen its bounds."

    return first_valid(sample, lambda sets: inside(sets).all(1), explain, n, len(names)).numpy()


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
