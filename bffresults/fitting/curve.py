"""Where to evaluate a model of one variable, so that its drawn curve is true."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arguments import Arguments
from .data import Data, arrays_in, as_numpy, mapped
from .model import Model

# The grid grows until a straight line between its points misses by no more than this share.
SIZES, RESOLVED = (513, 4097, 32_769, 262_145), 0.005
# Of the points in each of so many bins, the lowest and the highest are drawn.
BINS = 500
MOST_STRANDS = 12


@dataclass(frozen=True)
class Curve:
    model: Model
    x: np.ndarray
    """In the order to draw; NaN breaks the line."""
    index: np.ndarray
    """Where each of them is among the model's points."""


def trace(model: Model, arguments: Arguments, is_log: bool) -> Curve:
    """Between the points too, if the model treats each point by itself."""
    (places,), predicted = model.data.predictors, as_numpy(model.first)
    straight: Any = np.log if is_log else np.asarray
    spaced: Any = np.geomspace if is_log else np.linspace
    slack = 1e-5 * np.ptp(predicted) + 100 * model.precision * abs(predicted).max()
    for size in SIZES:
        even = spaced(places.min(), places.max(), size)
        grid = np.union1d(places, even)
        finer = _on(grid, model, arguments)
        values = grid * np.nan if finer is None else as_numpy(finer.first)
        if not (abs(values[grid.searchsorted(places)] - predicted) <= slack).all():
            return _at_the_data(model, straight(places), places, predicted)
        bends = abs(np.diff(values[grid.searchsorted(even)], 2))
        # A step or a pole stays sharp on any grid, but only in a few places.
        if (bends > RESOLVED * np.ptp(predicted)).sum() <= 8:
            break
    kept = _extremes(straight(grid), values)
    thinned = _on(grid[kept], model, arguments)
    assert thinned is not None
    return Curve(thinned, grid[kept], np.arange(len(kept)))


def _on(grid: np.ndarray, model: Model, arguments: Arguments) -> Model | None:
    data = model.data
    if [tuple(array.shape) for array in arrays_in(data.x)] not in (
        [data.shape],
        [(1, *data.shape)],
    ):
        return None

    def like(array: Any) -> Any:
        shaped = grid.reshape(*array.shape[:-1], -1)
        return shaped if isinstance(array, np.ndarray) else array.double().new_tensor(shaped)

    try:
        return Model(
            model.function, Data(mapped(data.x, like), np.zeros_like(grid), None), arguments
        )
    except Exception:  # it was never asked to take other points
        return None


def _at_the_data(model: Model, along: np.ndarray, places: np.ndarray, values: np.ndarray) -> Curve:
    """Joined data sets, or a sweep up and down, are drawn as a strand each."""
    turns = np.flatnonzero(np.diff(np.diff(places) >= 0)) + 1
    strands = [np.argsort(places, kind="stable")]
    if 0 < len(turns) <= min(2 * MOST_STRANDS, len(places) // 4):
        ends = zip([0, *turns], [*turns, len(places) - 1], strict=True)
        runs = [np.arange(first, last + 1) for first, last in ends if last - first > 1]
        strands = [run[np.argsort(places[run], kind="stable")] for run in runs]
    kept = [np.append(run[_extremes(along[run], values[run])], -1) for run in strands]
    index = np.concatenate(kept)[:-1]
    return Curve(model, np.where(index < 0, np.nan, places[index]), index)


def _extremes(along: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The positions that keep every peak, for ascending ``along``."""
    if len(along) <= 2 * BINS:
        return np.arange(len(along))
    starts = np.unique(along.searchsorted(np.linspace(along[0], along[-1], BINS + 1)[:-1]))
    bins = zip(starts, np.split(values, starts[1:]), strict=True)
    found = [start + pick(part) for start, part in bins for pick in (np.argmin, np.argmax)]
    return np.union1d(found, [0, len(along) - 1])
