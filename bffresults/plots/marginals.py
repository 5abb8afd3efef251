"""The prior and the posterior of every parameter."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..display.formats import is_skewed
from . import style
from .canvas import Entry, add_line, add_shapes, curve, finished, line, under
from .naming import Metadata
from .posterior import chosen_names, marginals, sampled_columns
from .sheet import Cell, Sheet, shown_interval

if TYPE_CHECKING:
    from ..results import Results


def plot_marginals(
    results: "Results",
    plot_metadata: Metadata | None = None,
    max_samples: int | None = None,
    *,
    names: Iterable[str] | None = None,
    width: float | None = None,
    color_prior: style.Colour = style.PRIOR,
    color_posterior: style.Colour | None = None,
) -> Figure:
    """Each posterior close up, and beside it its place within the bounds and the prior in force.

    Args:
        plot_metadata: name → ``{"xlabel": the parameter, "ylabel": its quantity and unit}``.
            These may hold mathematics.
        max_samples: draw the curves from so many samples; None or −1 means all.
        names: the parameters to show; by default all.
        width: the figure's inches, such as a journal's column; the panels are arranged to fit.
        color_prior, color_posterior: matplotlib colours.
    """
    chosen = chosen_names(results, names)
    colour = style.palette()[0] if color_posterior is None else color_posterior
    style.checked(color_prior, "color_prior"), style.checked(colour, "color_posterior")
    found = marginals(results, sampled_columns(results, chosen, max_samples), chosen)
    sheet = Sheet(results, found, plot_metadata, width)

    entries: list[Entry] = []
    if any(cell.prior for cell in sheet.cells):
        fill = style.tint(color_prior, 0.45)
        entries.append((Patch(facecolor=fill, edgecolor=color_prior), "prior"))
    skewed = any(is_skewed(marginal.summary) for marginal in found)
    interval = "mean ± std" + " (median: 16–84 %)" * skewed
    entries += [
        (Patch(facecolor=style.tint(colour, 0.25), edgecolor=colour), "posterior"),
        (Patch(facecolor=style.tint(colour, 0.55), linewidth=0), interval),
        (line(**_mode_style()), "mode"),
    ]
    if results._best is not None:
        entries.append((line(**style.map_marker()), "MAP"))
    page, close_ups = sheet.draw(entries, color_prior, colour)
    for axes, cell in zip(close_ups, sheet.cells, strict=True):
        if cell.marginal.finite:
            _draw_prior(axes, cell, color_prior)
            _draw_posterior(axes, cell, colour)
    return finished(page)


def _mode_style() -> style.Look:
    tip = {"marker": "o", "markersize": 3, "markerfacecolor": style.paper(), "markeredgewidth": 0.6}
    return {
        "color": style.ink(),
        "linewidth": style.line_width(0.4),
        "linestyle": (0, (3, 2)),
        **tip,
    }


def _draw_prior(axes: Axes, cell: Cell, colour: style.Colour) -> None:
    """To the posterior's scale. It goes on past the window, in case the user widens that."""
    if cell.prior is None or cell.marginal.constant:
        return
    low, high = cell.window
    grid = np.union1d(np.linspace(low, high, 200), cell.prior.grid).clip(*cell.marginal.bounds)
    density, far = cell.prior.density(grid), 1000 * (high - low)
    stretches = itertools.pairwise([low - far, low, high, high + far])
    points = np.vstack([curve(grid, density, ends) for ends in stretches])
    add_shapes(axes, [under(points)[:, ::-1]], facecolors=[style.tint(colour, 0.45)])
    add_line(axes, *points.T[::-1], color=colour, linewidth=style.line_width(0.6), label="prior")


def _draw_posterior(axes: Axes, cell: Cell, colour: style.Colour) -> None:
    marginal, (low, high) = cell.marginal, cell.window
    mode, best = marginal.summary["mode"], marginal.summary["map"]
    outline = {"color": colour, "linewidth": style.line_width(0.8), "zorder": 2.6}
    if marginal.constant:
        add_line(axes, [0, 1], [mode] * 2, **outline, label="posterior")
    else:
        points = curve(marginal.grid, marginal.density, cell.window)
        inner = curve(marginal.grid, marginal.density, shown_interval(marginal))
        fills = [style.tint(colour, strength) for strength in (0.25, 0.55)]
        add_shapes(axes, [under(part)[:, ::-1] for part in (points, inner)], facecolors=fills)
        add_line(axes, points[:, 1], points[:, 0], **outline, label="posterior")
        height = np.interp(mode, marginal.grid, marginal.density)
        add_line(
            axes,
            [0, height],
            [mode] * 2,
            **_mode_style(),
            label="mode",
            markevery=[1],
            zorder=3.5,
            clip_on=False,
        )
    if not np.isnan(best):
        # At the foot of the density, the marker hides none of its shape.
        marker = style.map_marker() | {"clip_on": False, "zorder": 4, "label": "MAP"}
        if not low <= best <= high:
            marker["marker"] = "v" if best < low else "^"
        add_line(axes, [0.09 * axes.get_xlim()[1]], [min(max(best, low), high)], **marker)
