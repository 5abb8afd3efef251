"""The nearest whole numbers that meet linear equations exactly, by dynamic programming.

SciPy's integer solver takes seconds for each set once a constraint counts many molecules. Here
all sets advance together, one variable at a time, and each keeps only its best way to every
remainder of the equations.
"""

from dataclasses import dataclass

import numpy as np

MAX_RADIUS = 256
MAX_PATHS = 4_000_000


class TooManyPathsError(Exception):
    pass


@dataclass(frozen=True)
class Lattice:
    """The integer vectors k with ``matrix @ k == totals`` and ``lower <= k <= upper``."""

    matrix: np.ndarray
    totals: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def nearest(self, points: np.ndarray, radius: int = 1) -> np.ndarray | None:
        """For each row, the vector with the least largest change, then the least sum of squares.

        None if some row has no vector within ``MAX_RADIUS``.
        """
        radii = np.full(len(points), radius)
        try:
            largest, _ = self._search(points, radii, np.maximum)
        except TooManyPathsError:
            if len(points) == 1:
                return None
            first = self.nearest(points[: len(points) // 2], radius)
            second = None if first is None else self.nearest(points[len(points) // 2 :], radius)
            return None if first is None or second is None else np.concatenate([first, second])
        solved = np.isfinite(largest)
        result = np.empty_like(points)
        result[solved] = self._search(points[solved], np.sqrt(largest[solved]) + 1e-9, np.add)[1]
        if not solved.all():
            rest = self.nearest(points[~solved], 2 * radius) if radius < MAX_RADIUS else None
            if rest is None:
                return None
            result[~solved] = rest
        return result

    def _search(
        self, points: np.ndarray, radii: np.ndarray, combine: np.ufunc
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's least combination of squared changes up to its radius, and the vector."""
        centres = np.round(points)
        reach = int(np.ceil(radii.max(initial=0)))
        steps = np.arange(-reach, reach + 1)
        owner, cost = np.arange(len(points)), np.zeros(len(points))
        remainder = self.totals - centres.astype(np.int64) @ self.matrix.T
        # Finishing one equation after the other, large coefficients first, keeps the paths few.
        order = np.lexsort([np.arange(points.shape[1]), *-np.abs(self.matrix[::-1])])
        trail = []
        for done, column in enumerate(order, start=1):
            if len(owner) * len(steps) > MAX_PATHS:
                raise TooManyPathsError
            values = centres[:, column, None] + steps
            change = np.abs(values - points[:, column, None])
            allowed = (
                (change <= radii[:, None])
                & (values >= self.lower[column])
                & (values <= self.upper[column])
            )
            parent, step = np.nonzero(allowed[owner])
            owner = owner[parent]
            cost = combine(cost[parent], change[owner, step] ** 2)
            remainder = remainder[parent] - steps[step, None] * self.matrix[:, column]

            later = self.matrix[:, order[done:]]
            divisor = np.gcd.reduce(later, axis=1, initial=0).clip(min=1)
            reachable = (np.abs(remainder) <= reach * np.abs(later).sum(1)) & (
                remainder % divisor == 0
            )
            kept = _cheapest(np.flatnonzero(reachable.all(1)), owner, remainder, cost)
            owner, cost, remainder = owner[kept], cost[kept], remainder[kept]
            trail.append((column, parent[kept], steps[step[kept]]))

        path = np.arange(len(owner))
        for column, parent, step in reversed(trail):
            centres[owner, column] += step[path]
            path = parent[path]
        costs = np.full(len(points), np.inf)
        costs[owner] = cost
        return costs, centres


def _cheapest(
    paths: np.ndarray, owner: np.ndarray, remainder: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Of the paths with the same owner and remainder, the one of least cost."""
    keys = np.column_stack([remainder[paths], owner[paths]])
    order = np.lexsort([cost[paths], *keys.T])
    kept: np.ndarray = paths[order[np.diff(keys[order], axis=0, prepend=-1).any(1)]]
    return kept
