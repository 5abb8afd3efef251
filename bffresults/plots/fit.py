"""The data, the model with its uncertainty, and the residuals between them."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..errors import BffResultsWarning
from ..fitting.bands import MASSES, linear_bands, posterior_bands
from ..fitting.curve import trace
from ..fitting.data import as_numpy
from ..fitting.fit import searching
from ..fitting.result import FitResult
from . import style
from .canvas import Entry, add_line, finished, line
from .fitted import (
    FEW_POINTS,
    Subject,
    add_points,
    add_stems,
    make_log,
    misfit,
    point_look,
    stem_look,
    wants_log,
    window,
)
from .grid import draw_grid, heading
from .text import Markup


def plot_fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    params: Any = None,
    sigma: Any = None,
    *,
    xlabel: str | None = None,
    ylabel: str = "y",
    xscale: str | None = None,
) -> Figure:
    """The data and the model along x. With several predictors, the data against the model.

    Takes a ``FitResult`` alone, or the arguments of ``residuals``. A fit, or values at the optimum,
    get the 68 % and 95 % bands of the covariance; a ``Results`` gets its MAP and posterior bands.
    The labels may hold mathematics. ``xscale`` is ``"linear"`` or ``"log"``; by default the
    one that spreads the points out.
    """
    with searching():
        subject = Subject.of(model, x, y, params, sigma)
        data, predicted = subject.model.data, subject.predicted.ravel()
        is_curve = len(data.shape) == 1 and len(data.predictors) == 1
        places = data.predictors[0] if is_curve else predicted
        grid = curve = np.array([places.min(), places.max()])
        bands, is_log = None, wants_log(places, xscale or (None if is_curve else "linear"))
        if is_curve:
            grid, curve, bands = _curve(subject, is_log)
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
    if is_log:
        make_log(axes, places)
    if bands is not None:
        edges = bands.clip(2 * reach[0] - reach[1], 2 * reach[1] - reach[0])
        for place in (1, 0):
            axes.fill_between(
                grid, *edges[place], **band_looks[place], label=f"band {MASSES[place]}"
            )
    if errors.any():
        add_stems(axes, places, measured - errors, measured + errors, **error_look, label="sigma")
    if is_few:
        add_stems(axes, places, predicted, measured, **stem_look(), label="residuals")
    add_line(axes, grid, curve, **model_look, label="model")
    add_points(axes, places, measured, "data", 3 if is_few else 0.5)
    return finished(page)


def _curve(subject: Subject, is_log: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The grid, the model on it, and its bands."""
    curve, bands = trace(subject.model, subject.arguments, is_log), None
    if hasattr(subject.source, "chain"):
        bands = posterior_bands(curve, subject.source)
    elif (result := _as_fit(subject)) is not None:
        bands = linear_bands(curve, subject.arguments, result)
    return curve.x, as_numpy(curve.model.first)[curve.index], bands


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
