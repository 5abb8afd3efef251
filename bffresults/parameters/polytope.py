"""Sample independent normal or flat variables that bounds and linear equations tie together."""

from dataclasses import dataclass

import numpy as np
import scipy

CHAINS = 4096
WARMUP_SWEEPS, SWEEPS = 10, 12


@dataclass(frozen=True)
class Polytope:
    """The variables are x, then ``weights @ x + offsets``. Each has a row in the other fields."""

    weights: np.ndarray
    offsets: np.ndarray
    limits: np.ndarray
    means: np.ndarray
    precisions: np.ndarray
    """Zero for a flat variable."""

    @property
    def equations(self) -> np.ndarray:
        """Times all the variables, this gives ``offsets``."""
        return np.hstack([-self.weights, np.eye(len(self.offsets))])

    def reach(self) -> np.ndarray:
        """The limits, tightened by what each equation leaves to each of its variables."""
        limits = self.limits.copy()
        for _ in self.offsets:
            for row, total in zip(self.equations, self.offsets, strict=True):
                used = np.flatnonzero(row)
                terms = np.sort(row[used, None] * limits[used], axis=1)
                for place, variable in enumerate(used):
                    low, high = np.sort((total - np.delete(terms, place, 0).sum(0)) / row[variable])
                    limits[variable] = limits[variable].clip(low, high)
        return limits


def sample(polytope: Polytope) -> np.ndarray | None:
    """``(sweeps, chains, variables)`` by Gibbs sampling; None if no point meets the limits.

    Rejection would starve where the limits of a sum are narrow or far out in its tail.
    """
    widths = np.diff(polytope.limits)[:, 0].clip(1e-9, 1e9)
    stiffness = np.sqrt(polytope.precisions + 12 / widths**2)
    if (start := _start(polytope, stiffness)) is None:
        return None
    rng = np.random.default_rng(0)
    states = np.repeat(start[:, None], CHAINS, axis=1)
    directions = np.hstack([np.eye(polytope.weights.shape[1]), polytope.weights.T])
    sweeps = []
    for _ in range(WARMUP_SWEEPS + SWEEPS):
        for row in rng.permutation(len(directions)):
            _pivot(directions, row, stiffness, rng)
            _move(states, directions[row], polytope, rng)
        sweeps.append(states.T.copy())
    return np.stack(sweeps[WARMUP_SWEEPS:])


def _start(polytope: Polytope, stiffness: np.ndarray) -> np.ndarray | None:
    """The point nearest to the variables' centres. From a corner, the warmup would be long."""
    low, high = polytope.limits.T
    if (low > high).any():
        return None
    middles = np.nan_to_num(polytope.limits, posinf=0, neginf=0).mean(1)
    centres = np.where(polytope.precisions > 0, polytope.means, middles)
    weights = 1e-6 * stiffness.clip(1e-3, 1e3)  # small, so that the equations come first
    found = scipy.optimize.lsq_linear(
        np.vstack([polytope.equations, np.diag(weights)]),
        np.append(polytope.offsets, weights * centres),
        (low, np.maximum(high, low + 1e-12)),
        method="bvls",
        tol=1e-24,
    )
    point: np.ndarray = found.x.clip(low, high)
    return point if np.allclose(polytope.equations @ point, polytope.offsets, atol=1e-5) else None


def _pivot(
    directions: np.ndarray, row: int, stiffness: np.ndarray, rng: np.random.Generator
) -> None:
    """Leave one variable to this direction alone: most often the one that hinders the others."""
    odds = np.abs(directions[row]) * stiffness
    variable = rng.choice(len(odds), p=odds / odds.sum())
    own = directions[row] / directions[row, variable]
    directions -= np.outer(directions[:, variable], own)
    directions[row] = own
    directions[np.abs(directions) < 1e-10] = 0


def _move(
    states: np.ndarray, direction: np.ndarray, polytope: Polytope, rng: np.random.Generator
) -> None:
    """Redraw every chain along the direction, on which the density is a cut normal or flat."""
    moved = np.flatnonzero(direction)
    step, values, limits = direction[moved, None], states[moved], polytope.limits[moved]
    ends = np.sort(limits / step, axis=1)
    low, high = (ends[:, :1] - values / step).max(0), (ends[:, 1:] - values / step).min(0)
    pull, uniform = step * polytope.precisions[moved, None], rng.random(CHAINS)
    if precision := (pull * step).sum():
        centre = (pull * (polytope.means[moved, None] - values)).sum(0) / precision
        # Mirrored into the lower tail, the normal distribution function keeps its digits.
        scale = np.where(low > centre, -1, 1) / np.sqrt(precision)
        first, last = scipy.special.ndtr((np.stack([low, high]) - centre) / scale)
        quantile = scipy.special.ndtri(first + uniform * (last - first))
        distance = (centre + scale * np.nan_to_num(quantile, posinf=0, neginf=0)).clip(low, high)
    else:
        distance = low + uniform * (high - low)
    states[moved] = (values + step * distance).clip(limits[:, :1], limits[:, 1:])
