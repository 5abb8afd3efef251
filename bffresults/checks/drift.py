"""Whether the walkers together began somewhere else than they ended."""

import numpy as np
import scipy

from ..errors import quoted
from ..stats.mixing import Mixing, end_steps
from . import chance
from .evidence import Evidence
from .verdict import Problem


def drift(evidence: Evidence, mixing: Mixing, smallest: np.ndarray) -> list[Problem]:
    """Compare each end of the run with its other half, in location and in spread."""
    changes = mixing.ends - mixing.halves[..., ::-1, None]
    shift = np.abs(changes.mean(2))
    limit = _chance_shift(evidence, mixing, changes)
    limit[0, _trending(mixing.course), :, 0] = 0
    drifting = shift > np.maximum(limit, smallest[:, None, None])
    if not drifting.any():
        return []

    names = evidence.names[drifting.any((0, 2, 3))]
    at_start, at_end = (shift * drifting).max((0, 1, 3))
    # A steady drift shows at both ends alike.
    if at_end > 2 * at_start:
        where = "end of the run differs from its first half"
        advice = "The chain drifts toward a new region: continue the run until it settles."
    else:
        where = "start of the run differs from its second half"
        advice = "Continue the run until it has settled for over half of its length."
    size = f"by up to {max(at_start, at_end):.1f} standard deviations"
    return [Problem.of("drift", f"The {where} in {quoted(names)}, {size}.", names, (), advice)]


def _chance_shift(evidence: Evidence, mixing: Mixing, changes: np.ndarray) -> np.ndarray:
    steps, walkers = evidence.steps, evidence.walkers
    tests = changes.size // walkers
    errors = np.stack(
        [chance.error_of_mean(mixing, steps, window) for window in end_steps(steps)], 2
    )
    error = np.hypot(errors, errors[..., :1])[:, :, None].repeat(2, axis=2) / np.sqrt(walkers)
    limit: np.ndarray = chance.normal_limit(tests) * error
    if walkers == 1:
        return limit
    # A slow drift passes for autocorrelation, and shows only in the walkers' agreement. And one
    # walker that strays for a while is not a drift of them all.
    scatter = changes.std(2, ddof=1) / np.sqrt(walkers)
    agreement = chance.SAFETY * chance.student_limit(tests, walkers - 1) * scatter
    return limit.clip(2 * scatter, np.where(scatter > 1e-9, agreement, np.inf))


def _trending(course: np.ndarray) -> np.ndarray:
    """Columns that go one way more steadily than a random walk does."""
    advances = np.diff(scipy.special.ndtr(course))
    columns, count = advances.shape
    error = chance.SAFETY * advances.std(1, ddof=1) / np.sqrt(count)
    trending: np.ndarray = (
        np.abs(advances.mean(1)) > chance.student_limit(columns, count - 1) * error
    )
    return trending
