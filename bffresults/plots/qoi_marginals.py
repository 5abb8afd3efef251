"""The marginals, coloured by the quantity of interest (QoI) that supports each region."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..errors import quoted
from ..influence import sources
from ..parameters import fields
from ..stats.influence import TEMPERATURE
from . import style
from .canvas import Entry, add_line, add_shapes, curve, finished, line, under
from .choosing import chosen_names, sampled_columns
from .naming import Metadata
from .posterior import marginals
from .sheet import Cell, Sheet

if TYPE_CHECKING:
    from ..results import Results

HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "++++")


def plot_qoi_marginals(
    results: "Results",
    plot_metadata: Metadata | None = None,
    temperature: float = TEMPERATURE,
    *,
    names: Iterable[str] | None = None,
    width: float | None = None,
    colors: Mapping[str, style.Colour] | None = None,
    color_prior: style.Colour = style.PRIOR,
) -> Figure:
    """Each posterior, split among the QoIs and the prior. ``qoi_influence()`` gives the areas.

    Args:
        plot_metadata: as for ``plot_marginals``.
        temperature: a lower one sharpens the split.
        names: the parameters to show; by default all.
        width: the figure's inches, such as a journal's column; the panels are arranged to fit.
        colors: QoI → colour, for any of the QoIs.
        color_prior: the colour of the prior and of its share.
    """
    chosen = chosen_names(results, names)
    temperature = fields.positive(temperature, "temperature")
    measured = {name: results._influence[name] for name in chosen}
    *qois, prior = sources(results)
    fills = [
        *_fills(qois, colors),
        {"facecolor": style.tint(style.checked(color_prior, "color_prior"), 0.7)},
    ]
    found = marginals(results, sampled_columns(results, chosen, None), chosen)
    sheet = Sheet(results, found, plot_metadata, width)

    splits = {
        name: (grid, one.split(temperature).numpy()) for name, (grid, one) in measured.items()
    }
    handles: list[Entry] = [
        (Patch(**fill, linewidth=0), text) for fill, text in zip(fills, [*qois, prior], strict=True)
    ]
    varying = [m.name for m in found if m.finite and not m.constant]
    if any(np.isnan(splits[name][1]).any() for name in varying):
        handles.append((Patch(facecolor=style.paper(), edgecolor=style.ink()), "unresolved"))
    handles.append((line(color=style.ink(), linewidth=style.line_width(0.5)), "posterior"))
    page, close_ups = sheet.draw(handles, color_prior, style.ink())
    named = [fill | {"label": name} for fill, name in zip(fills, [*qois, prior], strict=True)]
    for axes, cell in zip(close_ups, sheet.cells, strict=True):
        if cell.marginal.finite:
            _draw_bands(axes, cell, *splits[cell.marginal.name], named)
    return finished(page)


def _fills(qois: list[str], colors: Mapping[str, style.Colour] | None) -> list[style.Look]:
    """Once the palette is used up, its colours come again with a pattern."""
    given = fields.mapping({} if colors is None else colors, "colors")
    if unknown := [name for name in given if name not in qois]:
        raise ValueError(f"colors names {quoted(unknown)}, but the QoIs are {quoted(qois, 12)}.")
    fills = []
    for index, qoi in enumerate(qois):
        colour, used = style.cycled(index)
        if qoi in given:
            colour, used = style.checked(given[qoi], f"colors[{qoi!r}]"), 0
        hatch = HATCHES[used % len(HATCHES)] or None
        fills.append({"facecolor": colour, "hatch": hatch, "edgecolor": style.paper()})
    return fills


def _draw_bands(
    axes: Axes, cell: Cell, grid: np.ndarray, split: np.ndarray, fills: list[style.Look]
) -> None:
    marginal = cell.marginal
    outline = {"color": style.ink(), "linewidth": style.line_width(0.5), "zorder": 2.6}
    if marginal.constant:
        add_line(axes, [0, 1], [marginal.summary["mode"]] * 2, **outline)
        return
    inner = under(curve(marginal.grid, marginal.density, cell.window))
    add_line(axes, inner[1:-1, 1], inner[1:-1, 0], **outline, label="posterior")
    if np.isnan(split).any():
        return
    inner = inner[[0, -1]]
    for share, total, fill in zip(split.T, split.cumsum(1).T, fills, strict=True):
        if share.any():
            stacked = marginal.density * np.interp(marginal.grid, grid, total)
            outer = curve(marginal.grid, stacked, cell.window)
            add_shapes(axes, [np.vstack([inner, outer[::-1]])[:, ::-1]], **fill)
            inner = outer
