"""Shapes of a marginal that are worth knowing but do not fail a run."""

import numpy as np

from ..errors import listing, quoted
from ..parameters.space import LOG_PROB
from ..stats.mixing import QUANTILE_BINS, Mixing
from .evidence import Evidence

SIDES = {
    (True, False): "the lower bound",
    (False, True): "the upper bound",
    (True, True): "both bounds",
}


def shape_notes(evidence: Evidence, mixing: Mixing, mixed: np.ndarray) -> list[str]:
    """Read from bins of equal mass, whose widths are the inverse of the density."""
    rows = evidence.names != LOG_PROB
    names, quantiles = evidence.names[rows], mixing.quantiles[rows]
    widths = np.diff(quantiles)
    notes = []

    # A bound is in the way if the density next to it is at least half of the typical one.
    typical = np.median(widths, axis=1, keepdims=True)
    room = np.abs(quantiles[:, [1, -2]] - evidence.bounds[rows])
    piled = (room <= 2 * typical) & ~evidence.constant[rows, None]
    piled[[name in evidence.derived for name in names]] = False
    if piled.any():
        places = [
            f"{SIDES[tuple(sides)]} of {name!r}"
            for name, sides in zip(names, piled, strict=True)
            if sides.any()
        ]
        notes.append(
            f"Mass is piled at {listing(places)}. There the bounds, not the data, limit the "
            "result: widen those that are not physical."
        )

    left = np.minimum.accumulate(widths, axis=1)
    right = np.minimum.accumulate(widths[:, ::-1], axis=1)[:, ::-1]
    noise = np.sqrt(2 * QUANTILE_BINS / mixing.diagnostics[rows, 1:2])
    valley = widths - _resolution(widths) > np.maximum(left, right) * 1.2 * np.exp(
        np.minimum(4.5 * noise, 3)
    )
    several = valley.any(1) & (widths > 0).all(1) & mixed[rows]
    if several.any():
        notes.append(
            f"There are several modes in {quoted(names[several])}, and the walkers cross between "
            "them. Report hdi() instead of mean ± std, since the mean may lie between modes."
        )
    return notes


def _resolution(widths: np.ndarray) -> np.ndarray:
    """The widths between rounded values are multiples of one step, and uneven by as much."""
    steps = np.diff(np.sort(widths, axis=1), prepend=0)
    is_step = steps > 1e-6 * np.median(widths, axis=1, keepdims=True)
    return np.asarray(steps.min(1, keepdims=True, initial=np.inf, where=is_step))
