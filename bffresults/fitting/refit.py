"""Many small fits at once: Levenberg-Marquardt on a batch, where SciPy would take one at a time."""

import math
from collections.abc import Sequence

import numpy as np

from ..stats.workers import spans
from .data import as_numpy
from .linear import Linearization
from .objective import Objective
from .residuals import sums_of_squares

ITERATIONS, BATCH_VALUES = 60, 1 << 21
# Of χ². A figure cannot show less.
RESOLUTION = 1e-3


class Refit:
    """Fits the ``others`` in each set of parameters, and leaves the held ones as they are."""

    def __init__(
        self, objective: Objective, linear: Linearization, held: Sequence[int], unit: float
    ) -> None:
        self._objective, self._linear, self._unit = objective, linear, unit
        self.others = [index for index in range(len(linear.values)) if index not in held]

    def __call__(
        self, sets: np.ndarray, spares: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fitted sets, and their rises of χ² above the minimum.

        A set whose rise is above the ``expected`` one starts from its spare, if that is better.
        """
        batch = BATCH_VALUES // (self._linear.points * (1 + len(self.others)))
        rises = [self._fit(sets[s], spares[s], expected[s]) for s in spans(len(sets), batch)]
        return sets, np.concatenate(rises)

    def _fit(self, sets: np.ndarray, spares: np.ndarray, expected: np.ndarray) -> np.ndarray:
        residuals, damping = self._residuals(sets), np.full(len(sets), 1e-12)
        rises = self._rises(residuals)

        def keep_better(rows: np.ndarray, trials: np.ndarray) -> np.ndarray:
            found = self._residuals(trials)
            is_better: np.ndarray = (lower := self._rises(found)) < rises[rows]
            rows = rows[is_better]
            sets[rows], residuals[rows] = trials[is_better], found[is_better]
            rises[rows] = lower[is_better]
            return is_better

        if self.others and len(far := np.flatnonzero(rises > 1.2 * expected + 0.1)):
            keep_better(far, spares[far])
        active = np.flatnonzero(np.isfinite(rises) & bool(self.others))
        for _ in range(ITERATIONS):
            if not len(active):
                break
            steps, gains = self._steps(sets[active], residuals[active], damping[active])
            is_open = gains > RESOLUTION * (1 + rises[active].clip(0) / 3)
            if len(active := active[is_open]):
                trials = sets[active]
                trials[:, self.others] += steps[is_open]
                is_better = keep_better(active, trials.clip(*self._objective.limits.T))
                damping[active] = np.where(is_better, 0.1, 100) * damping[active].clip(1e-13)
        return rises

    def _steps(
        self, sets: np.ndarray, residuals: np.ndarray, damping: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """And by how much each should lower χ²."""
        lower, upper = self._objective.limits[self.others].T
        columns, values = self._columns(sets, residuals), sets[:, self.others]
        pulls = np.einsum("sjn,sn->sj", columns, residuals)
        is_at_bound = np.where(pulls > 0, values >= upper, values <= lower)
        scales = np.linalg.norm(columns, axis=2)
        scales[is_at_bound | (scales == 0)] = np.inf
        columns, pulls = columns / scales[..., None], np.nan_to_num(pulls / scales)
        normal = columns @ columns.swapaxes(1, 2) + damping[:, None, None] * np.eye(len(lower))
        steps = np.linalg.solve(normal, pulls[..., None])[..., 0]
        return steps / scales, (steps * pulls).sum(1)

    def _columns(self, sets: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Forward differences over a small share of each parameter's conditional deviation."""
        others, (lower, upper) = self.others, self._objective.limits[self.others].T
        lengths = self._linear.lengths[others]
        share = max(1e-4, 100 * math.sqrt(self._objective.model.precision)) * self._unit
        nudges = np.minimum(share / np.where(lengths > 0, lengths, 1), (upper - lower) / 2)
        nudges = np.where(sets[:, others] + nudges > upper, -nudges, nudges)
        nudged = np.repeat(sets[:, None], len(others), 1)
        nudged[:, range(len(others)), others] += nudges
        moved = self._residuals(nudged.reshape(-1, sets.shape[1])).reshape(*nudges.shape, -1)
        columns: np.ndarray = (residuals[:, None] - moved) / nudges[..., None]
        columns[~np.isfinite(columns)] = 0
        return columns

    def _residuals(self, sets: np.ndarray) -> np.ndarray:
        objective, model = self._objective, self._objective.model
        every = np.tile(objective.arguments.values, (len(sets), 1))
        every[:, objective.free] = sets
        batches = model.predictions(every, model.predict_or_nan)
        found: np.ndarray = np.concatenate([as_numpy(model.residuals(b)) for b in batches])
        found /= self._unit
        return found.reshape(len(sets), -1)

    def _rises(self, residuals: np.ndarray) -> np.ndarray:
        sums = sums_of_squares(residuals)
        return np.where(np.isnan(sums), np.inf, sums - (self._linear.norm / self._unit) ** 2)
