"""What the figures of a fit share: their subject, and how points and ranges are drawn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from ..display.numbers import whole
from ..fitting.arguments import Arguments, read_one_set
from ..fitting.data import Data, as_numpy
from ..fitting.model import Model
from ..fitting.result import FitResult
from . import style
from .canvas import add_line
from .posterior import Interval, padded
from .values import typeset

# Beyond this, points are small, lose their lines, and become pixels in a PDF.
FEW_POINTS = 300
# Of several points in one cell of a grid this fine, only one is drawn.
CELLS = 600


@dataclass(frozen=True)
class Subject:
    model: Model
    arguments: Arguments
    source: Any
    """What the user gave as parameters."""

    @classmethod
    def of(cls, model: Any, x: Any, y: Any, params: Any, sigma: Any) -> "Subject":
        fitted = model
        if isinstance(model, FitResult):
            if not all(item is None for item in (x, y, params, sigma)):
                raise TypeError("A FitResult brings its own data. Pass the options by name.")
            if model._model is None or model._data is None:
                raise ValueError(
                    "This fit was stored without its model and data. Pass them, with the fit as "
                    "the parameters: (model, x, y, result, sigma)."
                )
            model, data, params = model._model, model._data, model
        elif y is None or params is None:
            raise TypeError("Pass a FitResult, or model, x, y and params.")
        else:
            data = Data.of(x, y, sigma)
        arguments = read_one_set(model, params, "params")
        subject = cls(Model(model, data, arguments), arguments, params)
        if bad := int((~np.isfinite(subject.predicted)).sum()):
            raise ValueError(f"The model is NaN or infinite at {bad:,} points for these params.")
        if params is fitted and not np.allclose(
            subject.residuals, params.residuals, 1e-6, params._rounding
        ):
            raise ValueError(
                "The model no longer gives what it gave in the fit. Does it read a variable that "
                "has changed since?"
            )
        return subject

    @property
    def predicted(self) -> np.ndarray:
        return as_numpy(self.model.first)

    @cached_property
    def residuals(self) -> np.ndarray:
        return as_numpy(self.model.residuals(self.model.first))


def misfit(norm: Any, points: int, has_sigma: bool) -> str:
    total = float(norm) ** 2
    number = whole(total) if 99.9 <= total < 1e9 else typeset(f"{total:#.3g}")
    return f"{'χ²' if has_sigma else 'sum of squares'} = {number} for {points:,} points"


def window(*arrays: Any, margin: float = 0.05) -> Interval:
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = values[np.isfinite(values)]
    return padded(values.min(), values.max(), margin)


def wants_log(places: np.ndarray, scale: str | None) -> bool:
    """By default if half of the points would crowd into a fiftieth of a linear axis."""
    if scale not in (None, "linear", "log"):
        raise ValueError(f"xscale must be 'linear' or 'log', got {scale!r}.")
    if places.min() <= 0:
        if scale == "log":
            raise ValueError("xscale='log' needs every x above zero.")
        return False
    return scale == "log" if scale else bool(np.median(places) < places.max() / 50)


def make_log(axes: Axes, places: np.ndarray) -> None:
    axes.set_xlim(*np.exp(window(np.log([places.min(), places.max()]), margin=0.03)))
    axes.set_xscale("log")


def point_look(count: int) -> style.Look:
    size = mpl.rcParams["lines.markersize"] * float(np.clip(5 / count**0.4, 0.2, 0.6))
    look = {"marker": "o", "linestyle": "none", "markeredgewidth": 0}
    return look | {
        "markersize": size,
        "color": style.tint(style.ink(), 0.5 if count > FEW_POINTS else 1),
    }


def add_points(axes: Axes, x: np.ndarray, y: np.ndarray, label: str, zorder: float) -> None:
    look, is_crowd = point_look(len(x)), len(x) > FEW_POINTS
    if len(x) > 30 * CELLS:
        cells = (axes.transScale + axes.transLimits).transform(np.column_stack([x, y])).clip(
            0, 1
        ) * (CELLS - 1)
        owners = np.full((CELLS, CELLS), -1)
        owners[tuple(cells.astype(int).T)] = np.arange(len(x))
        x, y = x[owners[owners >= 0]], y[owners[owners >= 0]]
    add_line(axes, x, y, **look, label=label, zorder=zorder, rasterized=is_crowd)


def add_stems(axes: Axes, x: np.ndarray, start: Any, end: Any, **look: Any) -> None:
    """Vertical lines, as one artist."""
    heights = np.column_stack(np.broadcast_arrays(start, end, np.nan))
    add_line(axes, np.repeat(x, 3), heights.ravel(), **look)


def stem_look() -> style.Look:
    return {"color": style.cycled(1)[0], "linewidth": style.line_width(0.7)}
