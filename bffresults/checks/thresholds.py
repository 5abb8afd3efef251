"""R-hat and ESS against their thresholds, and why they miss them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display.numbers import fixed, whole
from ..errors import quoted
from ..parameters.fields import number
from ..stats.mixing import Mixing
from . import chance
from .evidence import Evidence
from .verdict import Problem

RHAT_TOL = 1.01
ESS_MIN = 400
# An estimate of the steps needed aims this far past the thresholds.
HEADROOM = 1.3


@dataclass(frozen=True)
class Settings:
    rhat_tol: float
    ess_min: float
    thin: int

    @classmethod
    def of(
        cls, info: Mapping[str, Any], rhat_tol: float | None, ess_min: float | None
    ) -> "Settings":
        """The thresholds given, else the run's own, else the defaults."""
        mcmc = info.get("mcmc")
        own = mcmc if isinstance(mcmc, Mapping) else {}

        def choose(key: str, given: float | None, default: float) -> float:
            value = own.get(key) if given is None else given
            return default if value is None else number(value, key, finite=False)

        rhat_tol, ess_min = (
            choose("rhat_tol", rhat_tol, RHAT_TOL),
            choose("ess_min", ess_min, ESS_MIN),
        )
        if rhat_tol <= 1 or not 0 <= ess_min < math.inf:
            raise ValueError(
                f"rhat_tol must be above 1 and ess_min at least 0, got {rhat_tol:g} and "
                f"{ess_min:g}. The usual values are {RHAT_TOL} and {ESS_MIN}."
            )
        thin = own.get("thin")
        return cls(rhat_tol, ess_min, thin if isinstance(thin, int) else 1)


class Thresholds:
    """Which columns miss a threshold by more than chance explains."""

    def __init__(self, evidence: Evidence, mixing: Mixing, settings: Settings) -> None:
        self._evidence, self._mixing, self._settings = evidence, mixing, settings
        self.rhat, self.ess = mixing.diagnostics[:, 0], mixing.diagnostics[:, 1:].min(1)
        self.judged = ~np.isnan(self.rhat)
        half = evidence.steps // 2
        self._between = mixing.halves.var((2, 3), ddof=1)
        self._rhat_limits = chance.rhat_limits(mixing, evidence.steps, settings.rhat_tol)
        self._ess_limit = chance.ess_limit(self.ess[self.judged], settings.ess_min)
        high = self._between > mixing.within * (self._rhat_limits**2 - 1 + 1 / half)
        self._high, self._low = high.any(0) & self.judged, self.ess < self._ess_limit
        self.missed = self._high | self._low

    def measures(self) -> str:
        if not self.judged.any():
            return ""
        names, settings = self._evidence.names, self._settings
        highest, lowest = np.nanargmax(self.rhat), np.nanargmin(self.ess)
        rhat, ess = self.rhat[highest], self.ess[lowest]
        digits = 4 if abs(rhat - settings.rhat_tol) < 1e-3 else 3
        return (
            f"Largest R-hat {fixed(rhat, digits)} ({names[highest]!r}, limit "
            f"{settings.rhat_tol:g}); smallest ESS {whole(ess)} ({names[lowest]!r}, minimum "
            f"{settings.ess_min:g})."
        )

    def allowance(self) -> list[str]:
        """Say so if a column passes only through the allowance for chance."""
        high, low = self.rhat >= self._settings.rhat_tol, self.ess < self._settings.ess_min
        if self.missed.any() or not (high | low).any():
            return []
        reach = []
        if high.any():
            reach.append(f"an R-hat of {fixed(self._rhat_limits[:, high].max(), 3)}")
        if low.any():
            reach.append(f"an ESS of {whole(self._ess_limit)}")
        return [
            f"A threshold is missed in {quoted(self._evidence.names[high | low])}, but by no more "
            f"than chance: with {self.judged.sum():,} columns and {self._evidence.walkers:,} "
            f"walkers, a healthy run can show {' and '.join(reach)}."
        ]

    def disagreement(self) -> list[Problem]:
        """Half-walkers that differ by far more than their own autocorrelation explains."""
        mixing, steps = self._mixing, self._evidence.steps
        ratio = chance.variance_ratio_limit(self._between.size, 2 * self._evidence.walkers - 1)
        explained = chance.error_of_mean(mixing, steps, steps // 2) ** 2 * ratio
        apart = (self._between > explained).any(0) & self.missed
        if not apart.any():
            return []
        names = self._evidence.names[apart]
        text = (
            f"Each walker looks settled in {quoted(names)}, but they or their halves disagree "
            f"(R-hat up to {fixed(self.rhat[apart].max(), 3)})."
        )
        advice = (
            "They may sit in separate modes: see walker_stats(), and rerun much longer or with "
            "proposals that cross between modes."
        )
        return [Problem.of("not_mixed", text, names, advice=advice)]

    def consequence(self) -> Problem:
        """The missed thresholds, where another problem already explains them."""
        names, advice = self._evidence.names[self.missed], "Check again once the above is mended."
        return Problem.of("not_mixed", f"{self._misses()}.", names, advice=advice)

    def too_short(self) -> tuple[Problem, int]:
        """The problem, and the steps needed: R-hat² − 1 and 1/ESS fall as 1/length."""
        settings, steps, missed = self._settings, self._evidence.steps, self.missed
        rhat = min(self.rhat[missed].max(), 10)
        factor = max(
            (rhat**2 - 1) / (settings.rhat_tol**2 - 1), settings.ess_min / self.ess[missed].min(), 1
        )
        needed = round_up(steps * factor * HEADROOM)
        # Walkers that have not yet crossed the posterior once cannot tell how long that takes.
        about = "at least" if rhat > 1.2 else "about"
        unthinned = f" ({needed * settings.thin:,} before thinning)" if settings.thin > 1 else ""
        text = (
            f"{self._misses()}, with no clear sign of drift or of straying walkers. The run is too "
            f"short: continue it from {steps:,} to {about} {needed:,} saved steps per "
            f"walker{unthinned}."
        )
        return Problem.of("too_short", text, self._evidence.names[missed]), needed

    def _misses(self) -> str:
        names = self._evidence.names
        if (self._high == self._low).all():
            return f"R-hat is too high and ESS too low in {quoted(names[self.missed])}"
        misses = (("R-hat is too high", self._high), ("ESS is too low", self._low))
        return "; ".join(
            f"{miss} in {quoted(names[where])}" for miss, where in misses if where.any()
        )


def round_up(value: float) -> int:
    """To two digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit) * unit
