"""The prior and the posterior of every parameter."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..display.formats import is_skewed
from ..processing.labelling import labelled_runs
from . import style
from .canvas import Entry, add_line, add_shapes, curve, finished, line, under
from .choosing import overlaid_names, sampled_columns
from .naming import Metadata
from .posterior import Marginal, marginals
from .sheet import Cell, Sheet, shown_interval

if TYPE_CHECKING:
    from ..results import Results


def plot_marginals(
    results: "Results | Sequence[Results] | Mapping[str, Results]",
    plot_metadata: Metadata | None = None,
    max_samples: int | None = None,
    *,
    names: Iterable[str] | None = None,
    labels: Iterable[str] | None = None,
    width: float | None = None,
    color_prior: style.Colour = style.PRIOR,
    color_posterior: style.Colour | None = None,
) -> Figure:
    """Each posterior close up, and beside it its place within the bounds and the prior in force.

    Args:
        results: a run; or runs to overlay, as a list or as label → run.
        plot_metadata: name → ``{"xlabel": the parameter, "ylabel": its quantity and unit}``.
            These may hold mathematics.
        max_samples: draw the curves from so many samples; None or −1 means all.
        names: the parameters to show; by default all that the runs share.
        labels: a name for each run, for the legend.
        width: the figure's inches, such as a journal's column; the panels are arranged to fit.
        color_prior, color_posterior: matplotlib colours.
    """
    texts, runs = labelled_runs(results, labels)
    chosen = overlaid_names(runs, names)
    colour = style.palette()[0] if color_posterior is None else color_posterior
    style.checked(color_prior, "color_prior"), style.checked(colour, "color_posterior")
    found, *others = (
        marginals(run, sampled_columns(run, chosen, max_samples), chosen) for run in runs
    )
    sheet = Sheet(runs[0], found, plot_metadata, width, others)
    colours = [colour, *style.apart_from([colour], style.palette())]
    outlines = style.outlines(colours, len(runs), 0.8)

    entries: list[Entry] = []
    if any(cell.prior for cell in sheet.cells):
        is_shared = all((run.prior, run.specs) == (runs[0].prior, runs[0].specs) for run in runs)
        patch = Patch(facecolor=style.tint(color_prior, 0.45), edgecolor=color_prior)
        entries.append((patch, "prior" if is_shared else f"prior of {texts[0]}"))
    is_named = others or labels is not None or isinstance(results, Mapping)
    patch = Patch(facecolor=style.tint(colour, 0.25), edgecolor=colour)
    entries.append((patch, texts[0] if is_named else "posterior"))
    entries += [(line(**look), text) for look, text in zip(outlines, texts, strict=True)][1:]
    if not others:
        entries += _mark_entries(found, colour, has_map=runs[0]._best is not None)
    page, close_ups = sheet.draw(entries, color_prior, colour)
    for axes, cell in zip(close_ups, sheet.cells, strict=True):
        if cell.marginal.finite:
            _draw_prior(axes, cell, color_prior)
            _fill(axes, cell, colour)
        for marginal, outline in zip((cell.marginal, *cell.overlaid), outlines, strict=True):
            if marginal.finite:
                _draw_outline(axes, marginal, cell, outline)
        if cell.marginal.finite and not others:
            _draw_marks(axes, cell)
    return finished(page)


def _mark_entries(found: list[Marginal], colour: style.Colour, has_map: bool) -> list[Entry]:
    skewed = any(is_skewed(marginal.summary) for marginal in found)
    interval = "mean ± std" + " (median: 16–84 %)" * skewed
    entries: list[Entry] = [
        (Patch(facecolor=style.tint(colour, 0.55), linewidth=0), interval),
        (line(**_mode_style()), "mode"),
    ]
    return entries + [(line(**style.map_marker()), "MAP")] * has_map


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


def _fill(axes: Axes, cell: Cell, colour: style.Colour) -> None:
    marginal = cell.marginal
    if not marginal.constant:
        spans = [cell.window] if cell.overlaid else [cell.window, shown_interval(marginal)]
        shapes = [under(curve(marginal.grid, marginal.density, span))[:, ::-1] for span in spans]
        add_shapes(axes, shapes, facecolors=[style.tint(colour, share) for share in (0.25, 0.55)])


def _draw_outline(axes: Axes, marginal: Marginal, cell: Cell, look: style.Look) -> None:
    if marginal.constant:
        points = np.column_stack([[marginal.summary["mode"]] * 2, [0, cell.peak]])
    else:
        points = curve(marginal.grid, marginal.density, cell.window)
    add_line(axes, points[:, 1], points[:, 0], **look, zorder=2.6, label="posterior")


def _draw_marks(axes: Axes, cell: Cell) -> None:
    marginal, (low, high) = cell.marginal, cell.window
    mode, best = marginal.summary["mode"], marginal.summary["map"]
    if not marginal.constant:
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
