"""The marginal priors that the sampler felt: cut by the bounds and by the charge constraints."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy
import torch

from ..stats.density import Support, densities
from .polytope import Polytope, sample
from .priors import Prior, Priors
from .space import UNBOUNDED, ParameterSpace

# A normal prior's grid reaches this many standard deviations.
REACH = 4
POINTS = 201


@dataclass(frozen=True)
class MarginalPrior:
    grid: np.ndarray
    """Ascending points that show its shape, and end where it does."""
    density: Callable[[np.ndarray], np.ndarray]


class PriorInForce:
    def __init__(self, space: ParameterSpace, priors: Priors | None) -> None:
        self._space = space
        self._priors = dict(zip(space.column_names, priors or (), strict=False))
        constraints = space.specs.charge_constraints if space.specs else ()
        self._tied = {name for c in constraints for name, w in c.coefficients.items() if w}

    def of(self, name: str) -> MarginalPrior | None:
        """None if the run has no prior, or if the prior leaves the parameter no room."""
        if not self._priors or name in self._space.derived_names:
            return None
        if name in self._tied:
            return self._sampled.get(name)
        if name in self._space.nuisance_names:
            logarithm = self.of(*self._space.as_sampled([name]))
            return logarithm and _exponentiated(logarithm)
        return _cut(self._priors[name], *self.limits(name))

    def density(self, name: str, points: np.ndarray, *, cut: bool) -> np.ndarray | None:
        """Unless ``cut``, that of a column of the chain as it was given."""
        if cut:
            marginal = self.of(name)
            return None if marginal is None else marginal.density(points)
        prior = self._priors.get(name)
        return None if prior is None else np.exp(prior.log_prob(torch.from_numpy(points)).numpy())

    def limits(self, name: str) -> tuple[float, float]:
        """The bounds, narrowed by a uniform prior."""
        lower, upper = self._space.bounds.get(name, UNBOUNDED)
        prior = self._priors.get(name)
        if prior is not None and prior.kind == "uniform":
            return max(lower, prior.a), min(upper, prior.b)
        return lower, upper

    @cached_property
    def _sampled(self) -> dict[str, MarginalPrior]:
        specs = self._space.specs
        assert specs is not None
        tied = np.array([name in self._tied for name in specs.explicit_names])
        names = [name for name in specs.explicit_names + specs.implicit_names if name in self._tied]
        normals = [
            (prior.a, prior.b**-2) if prior and prior.kind == "normal" else (0.0, 0.0)
            for prior in map(self._priors.get, names)
        ]
        limits = np.array([self.limits(name) for name in names])
        polytope = Polytope(specs.weights[:, tied], specs.offsets, limits, *np.array(normals).T)
        if (states := sample(polytope)) is None:
            return {}
        reach = polytope.reach()
        support = Support(torch.from_numpy(reach), torch.from_numpy(np.zeros(len(names), bool)))
        found = densities([torch.from_numpy(states)], support)
        return {
            name: _tabulated(grid.numpy(), values.numpy())
            for name, (grid, values), (low, high) in zip(names, found, reach, strict=True)
            if low < high
        }


def _cut(prior: Prior, lower: float, upper: float) -> MarginalPrior | None:
    if not lower < upper:
        return None
    # Mirrored into the lower tail, the normal distribution function keeps its digits.
    ends = (np.array([lower, upper]) - prior.mean) / prior.scale * (-1 if lower > prior.mean else 1)
    least, most = np.sort(scipy.special.log_ndtr(ends))
    # Across bounds so close that their mass has no digits, a normal is flat too.
    if prior.kind == "uniform" or most - least < 1e-7:
        return _tabulated(np.linspace(lower, upper, POINTS), np.full(POINTS, 1 / (upper - lower)))
    log_mass = most + math.log(-math.expm1(least - most))

    def density(points: np.ndarray) -> np.ndarray:
        logs = prior.log_prob(torch.from_numpy(np.array(points.clip(lower, upper)))).numpy()
        return np.where((points >= lower) & (points <= upper), np.exp(logs - log_mass), 0)

    peak = min(max(prior.a, lower), upper)
    first, last = max(peak - REACH * prior.b, lower), min(peak + REACH * prior.b, upper)
    return MarginalPrior(np.linspace(first, last, POINTS), density)


def _tabulated(grid: np.ndarray, values: np.ndarray) -> MarginalPrior:
    # Unlike a closure, this can be pickled with the run that caches it.
    density: Any = partial(np.interp, xp=grid, fp=values, left=0, right=0)
    return MarginalPrior(grid, density)


def _exponentiated(logarithm: MarginalPrior) -> MarginalPrior:
    def density(points: np.ndarray) -> np.ndarray:
        positive = points.clip(min=1e-300)
        return np.where(points > 0, logarithm.density(np.log(positive)) / positive, 0)

    return MarginalPrior(np.exp(logarithm.grid.clip(-600, 600)), density)
