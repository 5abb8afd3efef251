"""The numbers that the figures show of each parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..estimates import estimate
from ..parameters.columns import Columns
from ..parameters.space import UNBOUNDED
from ..stats import summaries

if TYPE_CHECKING:
    from ..results import Results

Interval = tuple[float, float]


@dataclass(frozen=True)
class Marginal:
    name: str
    grid: np.ndarray
    density: np.ndarray
    summary: dict[str, float]
    """The row of ``Results.summary``."""
    quantiles: list[float]
    bounds: Interval
    logarithmic: bool
    """Sampled as a logarithm, as a noise is."""

    @property
    def finite(self) -> bool:
        return math.isfinite(self.summary["median"])

    @property
    def constant(self) -> bool:
        return self.summary["std"] == 0

    @property
    def limits(self) -> Interval:
        """Where the density ends: at a bound, or just past the last samples."""
        return float(self.grid[0]), float(self.grid[-1])

    @property
    def has_several_modes(self) -> bool:
        """Whether a deep valley has a twentieth of the mass or more on either side."""
        peaks = np.minimum(
            np.maximum.accumulate(self.density), np.maximum.accumulate(self.density[::-1])[::-1]
        )
        return bool((self.density < 0.2 * peaks)[np.abs(self._below - 0.5) < 0.45].any())

    @property
    def _below(self) -> np.ndarray:
        steps = np.diff(self.grid) * (self.density[1:] + self.density[:-1])
        return np.append(0, steps.cumsum() / steps.sum())

    def bulk(self, mass: float) -> Interval:
        """Where the density is high enough to see, and at least this central mass."""
        if self.constant or not self.finite:
            centre = self.summary["median"] if self.finite else 0
            return centre - (abs(centre) / 10 or 1), centre + (abs(centre) / 10 or 1)
        shares = [2e-4, (1 - mass) / 2, (1 + mass) / 2, 1 - 2e-4]
        far_low, low, high, far_high = np.interp(shares, self._below, self.grid)
        seen = self.grid[self.density > 0.003 * self.density.max()]
        low, high = min(low, max(far_low, seen[0])), max(high, min(far_high, seen[-1]))
        # An end that is nearly reached is an edge, and should be seen as one.
        (first, last), near = self.limits, 0.05 * (high - low)
        return resolvable(
            first if low - first < near else low, last if last - high < near else high
        )

    def window(self, margin: float, mass: float) -> Interval:
        """The bulk and a margin, with the MAP if that is near. A bound that is near ends it."""
        low, high = self.bulk(mass)
        width, best = high - low, self.summary["map"]
        if low - width < best < high + width:
            low, high = min(low, best), max(high, best)
        lower, upper = UNBOUNDED if self.constant or not self.finite else self.bounds
        return (
            min(low, lower) if low - lower < 2 * margin * width else low - margin * width,
            max(high, upper) if upper - high < 2 * margin * width else high + margin * width,
        )


def joint_window(runs: Sequence[Marginal], margin: float, mass: float) -> Interval:
    """One that holds the window of every run."""
    shown = [marginal for marginal in runs if marginal.finite] or runs
    ends = [end for marginal in shown for end in marginal.window(margin, mass)]
    low, high = min(ends), max(ends)
    if len(shown) == 1:
        return low, high
    # Between runs that lie far apart, their own margins vanish.
    room, (lower, upper) = margin / 2 * (high - low), shown[0].bounds
    return min(low, max(low - room, lower)), max(high, min(high + room, upper))


def resolvable(low: float, high: float) -> Interval:
    """Widened until floats can tell its ticks apart."""
    missing = max(0, 1e-12 * max(abs(low), abs(high)) - (high - low))
    return float(low - missing / 2), float(high + missing / 2)


def padded(low: float, high: float, margin: float) -> Interval:
    """With this share of its width on either side. A single value gets room too."""
    room = margin * (high - low) or abs(low) / 10 or 1
    return resolvable(low - room, high + room)


def marginals(
    results: "Results", columns: Columns, names: Sequence[str], quantiles: Sequence[float] = ()
) -> list[Marginal]:
    """Curves from ``columns``. The numbers are from every sample, and so agree with the table."""
    exact = drawn = results._estimates(names)
    if columns.parts[0].shape[:2] != results.chain.shape[:2]:
        drawn = list(map(estimate(columns, results._space, curves=True).__getitem__, names))
    best, marks = [math.nan] * len(names), [list[float]()] * len(names)
    if results._best is not None:
        best = results._physical(np.array([results._best]), names)[0].tolist()
    if not set(quantiles) <= summaries.QUANTILES.keys():
        everything = results._columns(names, sampler_rows=True)
        marks = everything.rows(summaries.quantiles(everything.parts, quantiles), names)

    def marginal(place: int, name: str) -> Marginal:
        row = dict(zip(summaries.SUMMARY, exact[place].numbers, strict=True)) | {"map": best[place]}
        marked = marks[place] or [row[summaries.QUANTILES[share]] for share in quantiles]
        is_noise = name in results.nuisance_names
        bounds = (0, math.inf) if is_noise else results._space.bounds.get(name, UNBOUNDED)
        return Marginal(name, *drawn[place].curve, row, marked, bounds, is_noise)

    return [marginal(place, name) for place, name in enumerate(names)]
