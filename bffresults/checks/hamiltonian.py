"""What Hamiltonian samplers record of their own failures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import listing
from ..parameters.records import DIVERGING, THINNED_OUT
from .verdict import Problem

# The limit of CmdStan's diagnose.
LOW_BFMI = 0.3


@dataclass(frozen=True)
class Transitions:
    """Each array has a value for each walker."""

    divergent: np.ndarray
    thinned_out: np.ndarray
    bfmi: np.ndarray
    """The energy's mean squared change over its variance."""

    @classmethod
    def of(cls, stats: Mapping[str, np.ndarray], walkers: int) -> "Transitions":
        divergent, thinned_out = (
            stats[key].sum(0) if key in stats else np.zeros(walkers, int)
            for key in (DIVERGING, THINNED_OUT)
        )
        energy, bfmi = stats.get("energy"), np.full(walkers, np.nan)
        if energy is not None and energy.ndim == 2 and len(energy) > 1:
            with np.errstate(all="ignore"):
                bfmi = np.square(np.diff(energy, axis=0)).mean(0) / energy.var(0, ddof=1)
        return cls(divergent, thinned_out, bfmi)

    def problems(self, steps: int) -> list[Problem]:
        if not len(walkers := np.flatnonzero(self.divergent + self.thinned_out).tolist()):
            return []
        count, total = int(self.divergent.sum()), steps * len(self.divergent)
        text = f"{count:,} of {total:,} transitions diverged"
        if self.thinned_out.any():
            text += f", and {self.thinned_out.sum():,} more that thinning removed"
        if len(self.divergent) > 1:
            text += f", in walker{'s' * (len(walkers) > 1)} {listing(walkers)}"
        advice = (
            "The sampler misses a narrow part of the posterior, and a longer run does not mend "
            "that: raise its target acceptance (adapt_delta), or reparameterize the model."
        )
        return [Problem.of("divergences", f"{text}.", advice=advice)]

    def notes(self) -> list[str]:
        if not (low := self.bfmi < LOW_BFMI).any():
            return []
        return [
            f"The E-BFMI is as low as {self.bfmi[low].min():.2f} (minimum {LOW_BFMI}), so the "
            "sampler explores the tails slowly. A reparameterization can help."
        ]
