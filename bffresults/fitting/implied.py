"""What follows from a fit's covariance and its two χ², for a folder that holds no more."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..parameters.space import numbered
from ..stats.summaries import correlation


def implied_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """homodyne always weights by a sigma, and its reduced χ² tells the degrees of freedom."""
    covariance = stored["covariance"]
    varies = covariance.diagonal() != 0
    with np.errstate(all="ignore"):
        dof = float(np.divide(stored["chi_squared"], stored["reduced_chi_squared"]))
    return {
        "names": numbered(len(covariance)),
        "has_sigma": True,
        "dof": round(dof) if 0.5 < dof < math.inf else None,
        "condition_number": _condition(covariance),
        "scaled_condition_number": _condition(correlation_of(covariance)[np.ix_(varies, varies)]),
    }


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    return correlation(torch.from_numpy(covariance.copy())).numpy()


def _condition(matrix: np.ndarray) -> float:
    if not (matrix.size and np.isfinite(matrix).all()):
        return math.inf if matrix.size else math.nan
    least, greatest = np.linalg.eigvalsh(matrix)[[0, -1]].tolist()
    return float(greatest / least) if least > 0 else math.inf
