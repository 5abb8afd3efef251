"""How far a healthy run scatters by chance, allowing for the number of tests made on it."""

import math
from statistics import NormalDist

import numpy as np
import scipy  # loads scipy.special on first use

from ..stats.mixing import Mixing

# The share of healthy runs that each kind of test may fail, over all columns together.
FALSE_ALARMS = 0.005
# A half-walker with fewer effective samples than this shows only part of its autocorrelation.
LONG_ENOUGH = 14
# Calibrated by benchmarks/false_alarms.py.
ESS_SCATTER = 3
# Estimated times miss the slowest part of the autocorrelation, so errors are widened by this.
SAFETY = 1.25


def normal_limit(tests: int) -> float:
    """The two-sided Bonferroni limit, in standard errors."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / (2 * tests))


def student_limit(tests: int, degrees: float) -> float:
    """As ``normal_limit``, for an error that is itself estimated."""
    return (
        float(-scipy.special.stdtrit(degrees, FALSE_ALARMS / (2 * tests)))
        if degrees > 0
        else math.inf
    )


def variance_ratio_limit(tests: int, degrees: int) -> float:
    """How many times its expectation a sample variance can be."""
    return float(scipy.special.chdtri(degrees, FALSE_ALARMS / tests)) / degrees


def effective_per_half(mixing: Mixing, steps: int) -> np.ndarray:
    """``(2, columns)``. A column in which no walker moves counts as uncorrelated."""
    effective: np.ndarray = (steps // 2) / np.fmax(mixing.time, 1)
    return effective


def error_of_mean(mixing: Mixing, steps: int, window: int) -> np.ndarray:
    """``(2, columns)``: an ample standard error of a walker's mean over ``window`` steps."""
    doubt = 1 + (LONG_ENOUGH / effective_per_half(mixing, steps).min(0)) ** 2
    share = np.minimum(np.fmax(mixing.time, 1) / window, 1)
    error: np.ndarray = SAFETY * doubt * np.sqrt(mixing.within * share)
    return error


def rhat_limits(mixing: Mixing, steps: int, rhat_tol: float) -> np.ndarray:
    """``(2, columns)``: the tolerance, or more if a healthy run would exceed it by chance.

    R-hat² − 1 is about χ²/ν over a half-walker's effective samples. A run counts as healthy from
    the length at which that is expected to be half of the tolerance: 100 samples for 1.01.
    """
    _, columns, walkers, _ = mixing.halves.shape
    own = effective_per_half(mixing, steps)
    # The spread of a healthy antithetic chain mixes more slowly than its location.
    healthy = 2 / (rhat_tol**2 - 1) * np.clip(own / own[0], 0.5, 1)
    effective = np.maximum(own / SAFETY, healthy)
    chance = variance_ratio_limit(2 * columns, 2 * walkers - 1) / effective
    limits: np.ndarray = np.maximum(np.sqrt(1 - 1 / (steps // 2) + chance), rhat_tol)
    return limits


def ess_limit(sizes: np.ndarray, ess_min: float) -> float:
    """``ess_min``, or less if it is met by the typical one of many columns.

    The smallest of many noisy estimates is low even if every true size is large enough.
    """
    if not len(sizes) or np.median(sizes) < ess_min:
        return ess_min
    return ess_min / (
        1 + ESS_SCATTER * math.log(max(len(sizes) / 5, 1)) / math.sqrt(max(ess_min, 1))
    )
