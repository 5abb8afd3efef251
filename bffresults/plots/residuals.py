"""Residuals along each predictor, or as heat maps for data of two and more dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..display.numbers import fixed
from ..fitting.fit import searching
from ..fitting.result import FitResult
from . import style
from .canvas import Entry, Page, add_line, balanced_columns, finished, line
from .fitted import (
    FEW_POINTS,
    Subject,
    add_points,
    add_stems,
    make_log,
    misfit,
    stem_look,
    wants_log,
    window,
)
from .grid import draw_grid, heading
from .text import Markup, label
from .ticks import ticks

# In sigmas. The same on every map, so that a fit looks no better for having one wild point.
LIMIT = 3
MOST_PREDICTORS, MOST_MAPS = 4, 24
# In a crowd of points, a trend shows only in their means.
MEANS = 30


def plot_residuals(
    model: Any,
    x: Any = None,
    y: Any = None,
    params: Any = None,
    sigma: Any = None,
    *,
    xlabel: str | Sequence[str] | None = None,
    ylabel: str | None = None,
    xscale: str | None = None,
) -> Figure:
    """(y − model) / sigma along each predictor; for 2-D data and stacks, heat maps of ±3 sigma.

    Takes a ``FitResult`` alone, or the arguments of ``residuals``. Without sigma, the scatter of
    the residuals stands in for it. ``xlabel`` may be a list, with a label for each predictor.
    ``xscale`` is as for ``plot_fit``.
    """
    is_alone = all(item is None for item in (x, y, params, sigma))
    if isinstance(model, FitResult) and model.residuals is not None and is_alone:
        residuals, has_sigma = model.residuals, model.has_sigma
        predictors = np.empty((0, 0)) if model._predictors is None else model._predictors
    else:
        with searching():
            subject = Subject.of(model, x, y, params, sigma)
        residuals, data = subject.residuals, subject.model.data
        has_sigma, predictors = data.sigma is not None, data.predictors
    unit = 1 if has_sigma else math.sqrt((residuals**2).mean()) or 1
    labels = [] if xlabel is None else [xlabel] if isinstance(xlabel, str) else list(xlabel)
    if residuals.squeeze().ndim >= 2:
        page = _maps(residuals.squeeze(), unit, has_sigma, (*labels, "column")[0], ylabel or "row")
    else:
        if predictors.shape[1] != residuals.size:
            predictors = np.empty((0, residuals.size))
        page = _along(residuals.ravel(), predictors, unit, has_sigma, labels, ylabel, xscale)
    return finished(page)


def _along(
    residuals: np.ndarray,
    predictors: np.ndarray,
    unit: float,
    has_sigma: bool,
    labels: list[str],
    y_name: str | None,
    scale: str | None,
) -> Page:
    names = ["x"] if len(predictors) == 1 else [f"x[{index}]" for index in range(len(predictors))]
    if not 0 < len(predictors) <= MOST_PREDICTORS:
        predictors, names = np.arange(len(residuals))[None], ["point"]
    names[: len(labels)] = map(Markup, labels)
    band = {"facecolor": style.tint(style.cycled(0)[0], 0.18), "linewidth": 0}
    guide = {"color": style.cycled(0)[0], "linewidth": style.line_width(0.6)}
    word = "sigma" if has_sigma else "rms"
    entries: list[Entry] = [(Patch(**band), f"± {word}")]
    entries.append((line(**guide, linestyle="--"), f"± {LIMIT} × {word}"))
    is_few, mean = len(residuals) <= FEW_POINTS, stem_look() | {"linewidth": style.line_width(1)}
    entries += [(line(**mean), f"mean of {len(residuals) // MEANS:,} neighbours")] * (not is_few)

    fonts, reach = style.Fonts(), 1.08 * max(LIMIT * unit, abs(residuals).max())
    size = (max(42 / len(predictors), 16) * fonts.em, 18 * fonts.em)
    titles = [heading(misfit(np.linalg.norm(residuals), residuals.size, has_sigma), size[0], fonts)]
    titles += [label("", fonts.title)] * (len(predictors) - 1)
    x_axes = [
        (window(row, margin=0.03), name) for row, name in zip(predictors, names, strict=False)
    ]
    y_name = Markup(y_name) if y_name else "(y − model) / sigma" if has_sigma else "y − model"
    windows = [(-reach, reach)] * len(titles)
    page, panels = draw_grid(titles, windows, x_axes, y_name, entries, size, fonts)
    for axes, places in zip(panels, predictors, strict=True):
        if wants_log(places, scale):
            make_log(axes, places)
        ends = axes.get_xlim()
        axes.fill_between(ends, -unit, unit, **band, label="band", zorder=0)
        for level, dashes in ((0, "-"), (LIMIT, "--"), (-LIMIT, "--")):
            add_line(axes, ends, [level * unit] * 2, **guide, linestyle=dashes)
        if is_few:
            add_stems(axes, places, 0, residuals, **stem_look())
        else:
            groups = np.array_split(np.argsort(places), MEANS)
            means = ([values[group].mean() for group in groups] for values in (places, residuals))
            add_line(axes, *means, **mean, label="means", zorder=3)
        add_points(axes, places, residuals, "residuals", 3 if is_few else 1)
    return page


def _maps(residuals: np.ndarray, unit: float, has_sigma: bool, x_name: str, y_name: str) -> Page:
    *stack, rows, columns = residuals.shape
    maps = residuals.reshape(-1, rows, columns) / unit
    powers = (maps**2).mean((1, 2))
    shown = np.sort(np.argsort(-powers, kind="stable")[:MOST_MAPS])
    across, fonts = balanced_columns(len(shown), 3 if len(shown) < 10 else 4), style.Fonts()
    width = (30, 20, 15, 12)[across - 1] * fonts.em
    size = (width, width * float(np.clip(rows / columns, 0.5, 1.25)))
    titles = [
        f"y{list(map(int, np.unravel_index(place, stack)))}: rms {fixed(powers[place] ** 0.5, 2)}"
        if stack
        else misfit(np.linalg.norm(residuals), residuals.size, has_sigma)
        for place in shown
    ]
    page, panels = draw_grid(
        [heading(title, width, fonts) for title in titles],
        [(-0.5, rows - 0.5)] * len(shown),
        [((-0.5, columns - 0.5), Markup(x_name))] * across,
        Markup(y_name),
        [],
        size,
        fonts,
        1,
        y_step=1,
        margin=6 * fonts.em,
    )
    look = {"cmap": style.setting("image.cmap", "RdBu_r"), "vmin": -LIMIT, "vmax": LIMIT}
    for axes, place in zip(panels, shown, strict=True):
        # Smoothing would average the noise away, and show less than the scale says.
        axes.imshow(maps[place], origin="lower", aspect="auto", interpolation="nearest", **look)
    _add_scale(page, panels[across - 1], has_sigma, fonts)
    if len(shown) < len(maps):
        note = f"The {len(shown)} worst of {len(maps):,} maps"
        page.suptitle(note, fontproperties=fonts.title)
    return page


def _add_scale(page: Page, beside: Axes, has_sigma: bool, fonts: style.Fonts) -> None:
    box, inch = beside.get_position(), 1 / page.get_figwidth()
    place = page.add_axes((box.x1 + fonts.em * inch, box.y0, fonts.em * inch, box.height))
    bar = page.colorbar(beside.images[0], place, extend="both")
    height = box.height * page.get_figheight()
    ticks((-LIMIT, LIMIT), height, fonts.y_tick, lambda item: item.height, fonts.em, 7, 1).apply(
        place.yaxis
    )
    bar.set_label(
        "(y − model) / sigma" if has_sigma else "(y − model) / its rms", fontproperties=fonts.label
    )
