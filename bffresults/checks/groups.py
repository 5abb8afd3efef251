"""Whether independent runs agree within their Monte Carlo errors.

R-hat weighs a shift against the posterior's width, and passes up to about 0.3 of it. Walkers that
interact, as emcee's do, can share a smaller bias, which only another run shows.
"""

import numpy as np
import scipy

from ..errors import quoted
from ..stats.mixing import Mixing
from . import chance
from .evidence import Evidence
from .verdict import Problem

# An estimated time has about one degree of freedom for so many times in the series.
TIMES_PER_DEGREE = 2


def disagreeing_groups(evidence: Evidence, mixing: Mixing) -> list[Problem]:
    """Compare each group's mean score with the others', for location and for spread."""
    if not evidence.groups:
        return []
    by_walker = [mixing.halves.mean(3)[..., members] for members in evidence.groups.values()]
    means = np.stack([group.mean(2) for group in by_walker], axis=2)
    # The course of a group's mean holds whatever its walkers have in common.
    variance, time = mixing.ensembles[..., 0], np.fmax(mixing.ensembles[..., 1], 1)
    scatter = np.stack([group.var(2) / max(group.shape[2] - 1, 1) for group in by_walker], axis=2)
    squares = np.maximum(variance * time / evidence.steps, scatter)
    degrees = evidence.steps / time / TIMES_PER_DEGREE

    def of_others(values: np.ndarray, power: int) -> np.ndarray:
        """With ``power`` 1 their mean, with 2 its variance, and with 4 Welch's terms."""
        others: np.ndarray = (values.sum(2, keepdims=True) - values) / (len(by_walker) - 1) ** power
        return others

    shifts = np.abs(means - of_others(means, 1))
    total, terms = squares + of_others(squares, 2), squares**2 / degrees
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = shifts / np.sqrt(total)
        welch = total**2 / (terms + of_others(terms, 4))
    chances = 2 * scipy.special.stdtr(welch, -errors)
    # Of two groups, each makes the same test.
    apart = chances < chance.FALSE_ALARMS / (chances.size / (2 if len(by_walker) == 2 else 1))
    if not apart.any():
        return []

    names = evidence.names[apart.any((0, 2))]
    text = (
        f"The {len(by_walker)} independent runs differ in {quoted(names)}, by up to "
        f"{shifts[apart].max():.2g} standard deviations and {errors[apart].max():.0f} Monte Carlo "
        "errors."
    )
    if len(by_walker) > 2:
        farthest = list(evidence.groups)[np.where(apart, shifts, 0).max((0, 1)).argmax()]
        text += f" Group {farthest}, counted from 0, lies farthest from the others."
    advice = "Check that they sampled one model, see compare(), and continue each of them."
    return [Problem.of("runs_disagree", text, names, advice=advice)]
