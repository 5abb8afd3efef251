"""The data, the model with its uncertainty, and the residuals between them."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..errors import BffResultsWarning
from ..fitting.bands import MASSES, linear_bands, posterior_bands
from ..fitting.data import Data, arrays_in, as_numpy, mapped
from ..fitting.fit import searching
from ..fitting.model import Model
from ..fitting.result import FitResult
from . import style
from .canvas import Entry, add_line, finished, line
from .fitted import (
    FEW_POINTS,
    Subject,
    add_points,
    add_stems,
    misfit,
    point_look,
    stem_look,
    window,
)
from .grid import draw_grid, heading
from .text import Markup

CURVE_POINTS = 400


def plot_fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    params: Any = None,
    sigma: Any = None,
    *,
    xlabel: str | None = None,
    ylabel: str = "y",
) -> Figure:
    """The data and the model along x. With several predictors, the data against the model.

    Takes a ``FitResult`` alone, or the arguments of ``residuals``. A fit, or values at the optimum,
    get the 68 % and 95 % bands of the covariance; a ``Results`` gets its MAP and posterior bands.
    The labels may hold mathematics.
    """
    with searching():
        subject = Subject.of(model, x, y, params, sigma)
        data, predicted = subject.model.data, subject.predicted.ravel()
        is_curve = len(data.shape) == 1 and len(data.predictors) == 1
        places = data.predictors[0] if is_curve else predicted
        grid = curve = np.array([places.min(), places.max()])
        bands = None
        if is_curve:
            grid, curve, bands = _curve(subject, places)
    measured, is_few = as_numpy(data.y).ravel(), data.size <= FEW_POINTS
    errors = np.zeros(1)
    if data.sigma is not None and is_few:
        errors = np.broadcast_to(as_numpy(data.sigma), data.shape).ravel()

    is_run, colour = hasattr(subject.source, "chain"), style.cycled(0)[0]
    model_look = {"color": colour, "linewidth": style.line_width(1)}
    error_look = {"color": style.tint(style.ink(), 0.25), "linewidth": style.line_width(1.8)}
    band_looks = [{"facecolor": style.tint(colour, share), "linewidth": 0} for share in (0.4, 0.18)]
    entries: list[Entry] = [
        (line(**point_look(1) | {"color": point_look(data.size)["color"]}), "data")
    ]
    entries += [(line(**error_look), "± sigma")] * bool(errors.any())
    entries.append((line(**model_look), "MAP" if is_run else "model"))
    for mass, look in zip(MASSES, band_looks, strict=True) if bands is not None else ():
        entries.append((Patch(**look), f"{100 * mass:.0f} %{' posterior' * is_run}"))
    entries += [(line(**stem_look()), "residual")] * is_few

    heights = window(measured - errors, measured + errors, predicted)
    # Between the points a model may have a pole, which must not flatten the data.
    reach = (1.5 * heights[0] - 0.5 * heights[1], 1.5 * heights[1] - 0.5 * heights[0])
    drawn = curve if bands is None else np.append(curve, bands)
    heights = window(measured - errors, measured + errors, predicted, drawn.clip(*reach))
    fonts = style.Fonts()
    size = (42 * fonts.em, 25 * fonts.em)
    title = heading(
        misfit(np.linalg.norm(subject.residuals), data.size, data.sigma is not None), size[0], fonts
    )
    x_axis = (
        window(places, margin=0.03),
        Markup(("x" if is_curve else "model") if xlabel is None else xlabel),
    )
    page, (axes,) = draw_grid([title], [heights], [x_axis], Markup(ylabel), entries, size, fonts)
    for place in () if bands is None else (1, 0):
        assert bands is not None
        lower, upper = bands[place].clip(2 * reach[0] - reach[1], 2 * reach[1] - reach[0])
        axes.fill_between(grid, lower, upper, **band_looks[place], label=f"band {MASSES[place]}")
    if errors.any():
        add_stems(axes, places, measured - errors, measured + errors, **error_look, label="sigma")
    if is_few:
        add_stems(axes, places, predicted, measured, **stem_look(), label="residuals")
    add_line(axes, grid, curve, **model_look, label="model")
    add_points(axes, places, measured, "data", 3 if is_few else 0.5)
    return finished(page)


def _curve(
    subject: Subject, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The grid, the model on it, and its bands."""
    model, grid = _between_points(subject, places) or (subject.model, places)
    source, bands = subject.source, None
    if hasattr(source, "chain"):
        bands = posterior_bands(model, source)
    elif (result := _as_fit(subject)) is not None:
        bands = linear_bands(model, subject.arguments, result)
    order = np.argsort(grid, kind="stable")
    return grid[order], as_numpy(model.first)[order], None if bands is None else bands[..., order]


def _between_points(subject: Subject, places: np.ndarray) -> tuple[Model, np.ndarray] | None:
    """The model on a finer grid, if it gives the same there at the data's own points."""
    data = subject.model.data
    if [tuple(array.shape) for array in arrays_in(data.x)] not in (
        [data.shape],
        [(1, *data.shape)],
    ):
        return None
    order = np.argsort(places)
    kept = order[np.linspace(0, len(order) - 1, min(len(order), CURVE_POINTS)).astype(int)]
    grid = np.union1d(places[kept], np.linspace(places.min(), places.max(), CURVE_POINTS))

    def like(array: Any) -> Any:
        shaped = grid.reshape(*array.shape[:-1], -1)
        return shaped if isinstance(array, np.ndarray) else array.new_tensor(shaped)

    try:
        finer = Data(mapped(data.x, like), np.zeros_like(grid), None)
        model = Model(subject.model.function, finer, subject.arguments)
    except Exception:  # it was never asked to take other points
        return None
    found, expected = (
        as_numpy(model.first)[grid.searchsorted(places[kept])],
        subject.predicted[kept],
    )
    slack = 1e-5 * np.ptp(expected) + 100 * model.precision * abs(expected).max()
    return (model, grid) if (abs(found - expected) <= slack).all() else None


def _as_fit(subject: Subject) -> FitResult | None:
    """Trial values have no uncertainty, and neither has a fit that failed."""
    result, data = subject.source, subject.model.data
    if not isinstance(result, FitResult):
        if data.size < len(subject.arguments.names):
            return None
        values = dict(zip(subject.arguments.names, subject.arguments.values, strict=True))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BffResultsWarning)
            result = FitResult.at(subject.model.function, data.x, data.y, values, data.sigma)
    has_factor = result._factor is not None and np.isfinite(result._factor).all()
    return (
        result if result.success and (has_factor or np.isfinite(result.covariance).all()) else None
    )
