"""Tests of residuals for what independent noise would not do. Each allows for its many looks."""

import itertools
import math

import numpy as np
import scipy

FEWEST_POINTS = 8
# At most this share of the points are outliers. More of them are a wrong model or a wrong sigma.
OUTLIER_SHARE = 0.1


def outliers(residuals: np.ndarray, dof: int, has_sigma: bool, chance: float) -> np.ndarray:
    """Their flat positions, the worst first.

    Each large residual is compared with the scatter of those below it, so that several outliers
    cannot hide each other (Rosner 1983).
    """
    squares = residuals.ravel() ** 2
    most = min(math.ceil(OUTLIER_SHARE * len(squares)), dof - 2)
    if most < 1:
        return np.empty(0, int)
    order = np.argpartition(-squares, most)
    largest = order[:most][np.argsort(-squares[order[:most]])]
    below = np.append(squares[largest][:0:-1].cumsum()[::-1], 0) + squares[order[most:]].sum()
    degrees = dof - 1 - np.arange(most)
    tail = chance / len(squares) / 2
    # No limit is below the normal one, which spares most of Student's.
    limits = scipy.special.ndtri(tail) ** 2 * np.maximum(below / degrees, has_sigma)
    beyond = np.flatnonzero(squares[largest] > limits)
    student = scipy.special.stdtrit(degrees[beyond], tail) ** 2 * (below / degrees)[beyond]
    if has_sigma:
        # Where the rest scatter as sigma says, the scale is known.
        student[scipy.special.chdtrc(degrees[beyond], below[beyond]) > 0.01] = 0
    beyond = beyond[squares[largest[beyond]] > student]
    found: np.ndarray = largest[: beyond.max(initial=-1) + 1]
    return found


def pulling_outlier(
    residuals: np.ndarray, leverages: np.ndarray, dof: int, chance: float
) -> np.ndarray:
    """Among few points one wild one bends the fit, and hides. This leaves each out in turn."""
    squares = residuals.ravel() ** 2
    gains = np.where(leverages < 1 - 1e-6, squares / (1 - leverages).clip(1e-6), 0)
    rest = max(1 - gains.max() / squares.sum(), 0)
    is_wild = dof > 1 and len(squares) * scipy.special.betainc((dof - 1) / 2, 0.5, rest) < chance
    return np.full(int(is_wild), gains.argmax())


def pattern_chance(values: np.ndarray, fitted: int) -> float:
    """The chance that noise puts so much of its power into slow waves, or into any one wave.

    In the cosine transform of white noise, the share of k coefficients follows Beta(k/2, (n−k)/2).
    ``fitted`` degrees of freedom are taken from the rest, which errs on the safe side.
    """
    values = values.squeeze()
    dof = values.size - fitted
    if dof < FEWEST_POINTS - 2 or not values.any():
        return 1
    power = scipy.fft.dctn(values / abs(values).max(), norm="ortho") ** 2
    power /= power.sum()
    peak = values.size * scipy.special.betainc((dof - 1) / 2, 0.5, max(1 - power.max(), 0))
    # Boxes of the lowest frequencies, from one to all along each axis.
    sizes = [_box_sizes(size, values.ndim) for size in values.shape]
    for axis, ends in enumerate(sizes):
        power = power.cumsum(axis).take(np.array(ends) - 1, axis)
    counts = np.array([math.prod(box) for box in itertools.product(*sizes)])
    counts, shares = counts[counts <= 0.7 * dof], power.ravel()[counts <= 0.7 * dof]
    slow = scipy.special.betainc((dof - counts) / 2, counts / 2, (1 - shares).clip(0, 1))
    return min(float(min(len(counts) * slow.min(), peak)) * 2, 1)


def _box_sizes(size: int, axes: int) -> list[int]:
    base = 2 if axes < 3 else 4
    return sorted({1, min(3, size), size, *(max(size // base**k, 1) for k in range(1, 24))})
