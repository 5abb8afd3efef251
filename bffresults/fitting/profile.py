"""χ² over one or two parameters, with the others fitted anew at each point.

Only then do its levels mark confidence regions. With the others held fixed they are too small.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from .linear import Linearization
from .objective import Objective
from .refit import Refit

MASSES = tuple(math.erf(sigmas / math.sqrt(2)) for sigmas in (1, 2, 3))
# Points along each axis. The grid doubles until a spline through the last one predicts it so well.
SIZES, GOOD_ENOUGH = (5, 9, 17, 33, 65, 129, 257, 513, 1025), 0.02
# For a curve, and for a surface.
LARGEST_SIZES = (1025, 161)
# The model values that a finer grid may cost, and how often it grows by half.
WORK, WIDENINGS = 2e8, 5


@dataclass(frozen=True)
class Surface:
    points: np.ndarray
    """``(size, k)`` or ``(size, size, k)``. The grid follows the valley where it can."""
    rises: np.ndarray
    """χ² above its minimum; without sigma, in units of the residuals' variance."""


class Profile:
    def __init__(self, objective: Objective, linear: Linearization, chosen: Sequence[int]) -> None:
        """``chosen`` counts among the free parameters."""
        self._objective, self._linear, self._chosen = objective, linear, list(chosen)
        has_sigma, count = objective.model.sigma is not None, len(chosen)
        unit = 1 if has_sigma else linear.scatter
        self._refit = Refit(objective, linear, chosen, unit)
        self._factor = unit * linear.factor
        self._solved = [(np.zeros((1, linear.rank)), linear.values[None])]
        self.best, self._limits = linear.values[self._chosen], objective.limits[self._chosen]
        triangle = np.linalg.qr(self._factor[self._chosen].T)[1]
        triangle *= np.where(triangle.diagonal() < 0, -1, 1)[:, None]
        self.root = np.pad(triangle, ((0, count - len(triangle)), (0, 0))).T
        """Lower triangular; its square is the covariance of the chosen."""
        if has_sigma:
            self.levels = scipy.special.chdtri(count, 1 - np.array(MASSES))
        else:  # the variance is itself estimated
            self.levels = count * scipy.special.fdtri(count, linear.points - linear.rank, MASSES)

    def surface(self, ranges: np.ndarray | None) -> Surface:
        """Over ``ranges`` ``(k, 2)``; by default wide enough for the highest level."""
        if ranges is not None:
            return self._refined(np.eye(len(ranges)), ranges - self.best[:, None])
        ends, is_open = self._widened(axes := self.root)
        # An open region must run off the frame, and the slanted side of a grid would seem its end.
        if is_open[1:].any():
            ends, _ = self._widened(axes := np.diag(np.linalg.norm(self.root, axis=1)))
        return self._refined(axes, ends)

    def _widened(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grid's ends in units of ``axes``, and on which the highest level is still open."""
        reach = 1.25 * math.sqrt(min(self.levels[-1], 100))
        ends = np.tile([-reach, reach], (len(axes), 1))
        size = SIZES[3] if self._cost(SIZES[3]) <= WORK else SIZES[0]
        room = (self._limits - self.best[:, None])[0] / axes[0, 0] * (1 + 1e-9)
        for _ in range(WIDENINGS):
            ends[0] = ends[0].clip(*room)
            grid, is_open = self._grid(axes, ends, size), np.zeros(ends.shape, bool)
            for axis, side in itertools.product(range(len(ends)), (0, -1)):
                edge = grid.take([side], axis)
                is_within = edge[..., axis] != self._limits[axis, side]
                is_open[axis, side] = (
                    is_within & (self._rises(edge) < 1.1 * self.levels[-1])
                ).any()
            if not is_open.any():
                break
            ends[is_open] *= 1.5
        ends[0] = ends[0].clip(*room)
        return ends, is_open

    def _refined(self, axes: np.ndarray, ends: np.ndarray) -> Surface:
        rises = self._rises(self._grid(axes, ends, SIZES[0]))
        largest = LARGEST_SIZES[len(ends) - 1]
        for size in SIZES[1:]:
            if size > largest or (size > SIZES[2] and self._cost(size) > WORK):
                break
            coarse, rises = rises, self._rises(self._grid(axes, ends, size))
            if np.isfinite(rises).all():
                errors = abs(_spline(coarse, size) - rises) / (1 + rises / self.levels[-1]) ** 2
                if errors.max() < GOOD_ENOUGH:
                    rises = _spline(rises, largest)
                    break
        return Surface(self._grid(axes, ends, len(rises)), rises)

    def _cost(self, size: int) -> float:
        return float(
            size ** len(self.best) * self._linear.points * (1 + 3 * len(self._refit.others))
        )

    def _grid(self, axes: np.ndarray, ends: np.ndarray, size: int) -> np.ndarray:
        """Points beyond a bound fall onto it."""
        lines = np.meshgrid(*(np.linspace(low, high, size) for low, high in ends), indexing="ij")
        points: np.ndarray = (self.best + np.stack(lines, -1) @ axes.T).clip(*self._limits.T)
        return points

    def _rises(self, points: np.ndarray) -> np.ndarray:
        """Infinite where the model is not finite."""
        linear, limits = self._linear, self._objective.limits
        flat = points.reshape(-1, len(self.best))
        # The others start where the linear problem has them, or where a neighbour found them.
        moves = np.linalg.lstsq(self._factor[self._chosen], (flat - self.best).T, rcond=0)[0].T
        starts = np.stack([linear.values + moves @ self._factor.T, self._nearest_solved(moves)])
        starts[..., self._chosen] = flat
        sets, spares = starts.clip(*limits.T)
        sets, rises = self._refit(sets, spares, (moves**2).sum(1))
        is_low = rises < 2 * self.levels[-1]
        self._solved.append((moves[is_low], sets[is_low]))
        return rises.reshape(points.shape[:-1])

    def _nearest_solved(self, moves: np.ndarray) -> np.ndarray:
        known, sets = (np.vstack(parts) for parts in zip(*self._solved, strict=True))
        nearest: np.ndarray = sets[scipy.spatial.KDTree(known).query(moves)[1]]
        return nearest


def _spline(values: np.ndarray, size: int) -> np.ndarray:
    for axis in range(values.ndim):
        spline = scipy.interpolate.CubicSpline(np.linspace(0, 1, values.shape[axis]), values, axis)
        values = spline(np.linspace(0, 1, size))
    return values
