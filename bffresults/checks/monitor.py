"""The rule that stops a sampler."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..display.formats import measures
from ..stats import convergence
from ..stats.scans import extremes
from ..tensors import (
    Device,
    borrowed_parts,
    requested_device,
)
from .thresholds import ESS_MIN, RHAT_TOL, Settings

FIRST_CHECK = 20
GROWTH_PERCENT = 10
PASSES = 2


class ConvergenceMonitor:
    """Says when to stop sampling, by BFF's rule.

    A check is due from 20 steps on, whenever the chain has grown by 10 %. It passes if the largest
    R-hat is below ``rhat_tol`` and the smallest bulk or tail ESS is at least ``ess_min``. Two
    passes in a row end the run. All checks together go through at most 11 times the final chain.

    Attributes:
        rhat_tol: the limit of R-hat.
        ess_min: the least ESS that passes.
    """

    def __init__(
        self, rhat_tol: float = RHAT_TOL, ess_min: float = ESS_MIN, *, device: Device = "auto"
    ) -> None:
        settings = Settings.of({}, rhat_tol, ess_min)
        self.rhat_tol, self.ess_min = settings.rhat_tol, settings.ess_min
        self._device = requested_device(device)
        self._restart()

    def _restart(self) -> None:
        self._checked_at = self._passes = 0
        self._max_rhat = self._min_ess = math.nan

    def update(self, chain: Any, log_prob: Any = None) -> bool:
        """Whether to stop. Between checks, it reads nothing but the length of ``chain``.

        Args:
            chain: all steps after warmup so far, as ``(steps, walkers, dim)`` or a list of states.
            log_prob: ``(steps, walkers)``, if there is one.
        """
        is_steps = isinstance(chain, Sequence) or getattr(chain, "ndim", 0) == 3
        if not is_steps and getattr(chain, "shape", None) != (0,):
            found = tuple(getattr(chain, "shape", ())) or type(chain).__name__
            raise ValueError(
                "Expected all steps so far as (steps, walkers, dim), not only the newest; got "
                f"{found}. From emcee, pass sampler.get_chain() and sampler.get_log_prob()."
            )
        steps = len(chain)
        if steps < self._checked_at:  # the sampler was reset
            self._restart()
        if steps >= FIRST_CHECK and 100 * steps >= (100 + GROWTH_PERCENT) * self._checked_at:
            self._max_rhat, self._min_ess = rhat, ess = self._measure(chain, log_prob)
            self._passes = self._passes + 1 if rhat < self.rhat_tol and ess >= self.ess_min else 0
            self._checked_at = steps
        return self.converged

    @property
    def converged(self) -> bool:
        """Whether the last two checks passed."""
        return self._passes >= PASSES

    @property
    def info(self) -> dict[str, Any]:
        """The last check and its thresholds, to store as ``Results(..., info={"mcmc": info})``."""
        return {
            "converged": self.converged,
            "max_rhat": self._max_rhat,
            "min_ess": self._min_ess,
            "rhat_tol": self.rhat_tol,
            "ess_min": self.ess_min,
        }

    def __repr__(self) -> str:
        if not self._checked_at:
            return "ConvergenceMonitor(no check yet)"
        return (
            f"ConvergenceMonitor({'' if self.converged else 'not '}converged at "
            f"{self._checked_at:,} steps: {measures(self._max_rhat, self._min_ess)})"
        )

    def _measure(self, chain: Any, log_prob: Any) -> tuple[float, float]:
        """NaN, which never passes, if a value is not finite or if nothing moves."""
        parts = borrowed_parts(chain, log_prob, self._device)
        table = convergence.diagnose(parts)
        if table.isnan().any():
            # A fixed parameter has no R-hat, and is no reason to go on.
            least, greatest = extremes(parts)
            table = table[(least != greatest) | ~torch.isfinite(least)]
        if not len(table):
            return math.nan, math.nan
        return float(table[:, 0].max()), float(table[:, 1:].min())
