"""Every pair of parameters, with contours of posterior mass."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..errors import listing
from ..parameters import fields
from ..parameters.kinds import with_units
from . import corner_labels, style
from .canvas import Key, add_line, add_shapes, curve, finished, line, under, write_centred
from .contours import Regions, regions
from .corner_layout import CornerLayout, default_panel
from .corner_options import (
    MASSES,
    QUANTILES,
    percent,
    read_masses,
    read_runs,
    read_shares,
    read_truths,
)
from .posterior import Interval, Marginal, chosen_names, marginals, sampled_columns
from .text import label, wrapped

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # corner imports ArviZ if it can, which announces its plans
    import corner

if TYPE_CHECKING:
    from ..results import Results

MOST_PARAMETERS = 60
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1.5, 1, 1.5)))


@dataclass(frozen=True)
class Layer:
    """One run, and how it is drawn. Of several runs, only the first is filled."""

    marginals: list[Marginal]
    regions: dict[tuple[int, int], Regions]
    outline: style.Look
    fills: list[style.Colour]
    """For each mass, from the outermost."""


def plot_corner(
    results: "Results | Sequence[Results] | Mapping[str, Results]",
    names: Iterable[str] | None = None,
    max_samples: int | None = None,
    *,
    truths: Any = None,
    labels: Iterable[str] | None = None,
    quantiles: Sequence[float] | None = QUANTILES,
    figsize: float | None = None,
    cmap: Any = None,
    levels: int | Sequence[float] = MASSES,
    scatter_alpha: float = 0.4,
) -> Figure:
    """The marginals of each parameter and each pair. The axes are laid out as corner.py's are.

    Args:
        results: a run; or runs to overlay, as a list or as label → run.
        names: the parameters to show, in order; by default all that the runs share.
        max_samples: draw curves and contours from so many samples; None or −1 means all.
        truths: values to mark: name → value, or a value or None for each parameter shown.
        labels: a name for each run, for the legend.
        quantiles: marked on the diagonal. Three of them also make the titles.
        figsize: inches a panel.
        cmap: a colour map for the first run's contours.
        levels: the masses that the contours hold, or how many to draw.
        scatter_alpha: the opacity of the samples beyond the last contour; 0 hides them.
    """
    runs = read_runs(results, labels)
    chosen = _shared_names([run for _, run in runs], names)
    masses, marked = read_masses(levels), read_shares(quantiles, "quantiles")
    true_values = read_truths(truths, chosen, runs[0][1].names)
    if not 0 <= fields.number(scatter_alpha, "scatter_alpha") <= 1:
        raise ValueError(f"scatter_alpha must lie from 0 to 1, got {scatter_alpha!r}.")
    panel = default_panel(len(chosen))
    if figsize is not None:
        panel = fields.positive(figsize, "figsize, the inches of one panel,")
    shrink = float(np.interp(panel / style.Fonts().em, [3, 7], [0.78, 1]))
    layers = [
        _layer(run, index, chosen, max_samples, marked, masses, cmap)
        for index, (_, run) in enumerate(runs)
    ]

    fonts = style.Fonts(shrink)
    windows = [
        _window([layer.marginals[place] for layer in layers], truth)
        for place, truth in enumerate(true_values)
    ]
    axis_names = corner_labels.axis_names(with_units(runs[0][1]._space, chosen), panel, fonts)
    titles = corner_labels.titles(layers[0].marginals, len(layers) == 1, panel, fonts)
    best = [_within(m.summary["map"], w) for m, w in zip(layers[0].marginals, windows, strict=True)]
    entries = _entries(
        [text for text, _ in runs],
        layers,
        masses,
        marked,
        best,
        true_values,
        labels is not None or isinstance(results, Mapping),
    )
    key = Key(
        [
            (handle, label(wrapped(text, fonts.legend, 22 * fonts.em), fonts.legend))
            for handle, text in entries
        ]
    )
    page, panels = CornerLayout(axis_names, windows, panel, fonts).draw(titles, key)

    for place, window in enumerate(windows):
        _draw_diagonal(panels[place][place], place, layers, window, fonts)
    for layer in layers:
        for (column, row), found in layer.regions.items():
            _draw_pair(panels[row][column], found, layer, scatter_alpha * (len(layers) == 1))
        _draw_constants(panels, layer)
    _draw_markers(page, best, true_values, shrink)
    return finished(page)


def _shared_names(runs: Sequence["Results"], names: Any) -> list[str]:
    if names is None and len(runs) > 1:
        first, *others = (chosen_names(run, None, 10**9) for run in runs)
        names = [name for name in first if all(name in other for other in others)]
        if not names:
            raise ValueError("The runs share no parameter, so there is nothing to overlay.")
    for run in runs:
        names = chosen_names(run, names, MOST_PARAMETERS)
    return list(names)


def _layer(
    run: "Results",
    index: int,
    names: list[str],
    max_samples: int | None,
    quantiles: list[float],
    masses: list[float],
    cmap: Any,
) -> Layer:
    colour, _ = style.cycled(index)
    strengths = np.linspace(0.25, 0.65, len(masses) + (len(masses) == 1))[: len(masses)]
    fills = [style.tint(colour, strength) if index == 0 else "none" for strength in strengths]
    if cmap is not None and index == 0:
        colours = mpl.colormaps.get_cmap(cmap)
        colour, fills = colours(0.9), list(colours(strengths))
    outline = {
        "color": colour,
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": style.line_width(0.7),
    }
    columns = sampled_columns(run, names, max_samples)
    found = marginals(run, columns, names, quantiles)
    return Layer(found, regions(columns, found, masses), outline, fills)


def _window(marginals: list[Marginal], truth: float | None) -> Interval | None:
    ends = [end for marginal in marginals if marginal.finite for end in marginal.window(0.04)]
    if not ends:
        return None
    low, high = min(ends), max(ends)
    if truth is not None and not low <= truth <= high:
        margin = 0.06 * (max(high, truth) - min(low, truth))
        low, high = min(low, truth - margin), max(high, truth + margin)
    return low, high


def _within(value: float, window: Interval | None) -> float | None:
    return value if window and window[0] <= value <= window[1] else None


def _entries(
    texts: list[str],
    layers: list[Layer],
    masses: list[float],
    quantiles: list[float],
    best: list[float | None],
    truths: list[float | None],
    named: bool,
) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    alone, first = len(layers) == 1, layers[0]
    if named or not alone:
        entries += [
            (line(**layer.outline), text) for layer, text in zip(layers, texts, strict=True)
        ]
    if any(layer.regions for layer in layers):
        for mass, fill in zip(masses[::-1], first.fills[::-1], strict=True):
            patch = Patch(
                facecolor=fill, edgecolor=first.outline["color"], linewidth=style.line_width(0.5)
            )
            entries.append((patch, f"{percent(mass)} of the mass"))
    if alone and quantiles:
        shares = listing([percent(share).removesuffix(" %") for share in quantiles], 9)
        entries.append(
            (line(**_quantile_style(first)), f"{shares} % quantile{'s' * (len(quantiles) > 1)}")
        )
    if any(value is not None for value in best):
        entries.append((line(**style.map_marker()), "MAP" if alone else f"MAP of {texts[0]}"))
    if any(value is not None for value in truths):
        entries.append((line(**_truth_style(), marker="s", markersize=3), "truth"))
    return entries or [(line(**first.outline), "posterior")]


def _quantile_style(layer: Layer) -> style.Look:
    return layer.outline | {"linestyle": DASHES[1], "linewidth": style.line_width(0.45)}


def _truth_style() -> style.Look:
    return {"color": style.TRUTH, "linewidth": style.line_width(0.6), "linestyle": "-"}


def _draw_diagonal(
    axes: Axes, place: int, layers: list[Layer], window: Interval | None, fonts: style.Fonts
) -> None:
    if window is None:
        write_centred(axes, "not finite", fonts)
        return
    shown = [(layer, layer.marginals[place]) for layer in layers if layer.marginals[place].finite]
    peak = max(
        (marginal.density.max() for _, marginal in shown if not marginal.constant), default=1
    )
    axes.set_ylim(0, 1.1 * peak)
    for layer, marginal in shown:
        if marginal.constant:
            add_line(axes, [marginal.summary["mode"]] * 2, [0, peak], **layer.outline)
            continue
        points = curve(marginal.grid, marginal.density, window)
        add_shapes(axes, [under(points)], facecolors=layer.fills[:1])
        add_line(axes, *points.T, **layer.outline, label="posterior")
        if len(layers) == 1:
            for value in marginal.quantiles:
                height = np.interp(value, marginal.grid, marginal.density)
                add_line(axes, [value] * 2, [0, height], **_quantile_style(layer), label="quantile")


def _draw_pair(axes: Axes, found: Regions, layer: Layer, scatter_alpha: float) -> None:
    colour = layer.outline["color"]
    if scatter_alpha and len(found.outside):
        dots = {"linestyle": "none", "marker": "o", "markersize": 1.2, "markeredgewidth": 0}
        add_line(
            axes,
            *found.outside.T,
            color=colour,
            alpha=scatter_alpha,
            **dots,
            zorder=0.9,
            label="samples",
        )
    contours = PathCollection(
        found.paths,
        facecolors=layer.fills,
        edgecolors=[colour],
        linestyles=[layer.outline["linestyle"]],
        linewidths=0.75 * layer.outline["linewidth"],
        transform=axes.transData,
        label="contours",
    )
    axes.add_collection(contours, autolim=False)


def _draw_constants(panels: list[list[Axes]], layer: Layer) -> None:
    """Against a constant, the samples lie on a line."""
    for (column, x), (row, y) in itertools.combinations(enumerate(layer.marginals), 2):
        if x.finite and y.finite and (x.constant or y.constant):
            ends = ([m.summary["mode"]] * 2 if m.constant else m.bulk for m in (x, y))
            add_line(panels[row][column], *ends, **layer.outline)


def _draw_markers(
    page: Figure, best: list[float | None], truths: list[float | None], shrink: float
) -> None:
    """corner.py marks the pairs. It cannot address a figure of one panel."""
    count = len(best)
    best_point, true_point = (np.array([values], dtype=float) for values in (best, truths))
    if any(value is not None for value in truths):
        if count == 1:
            page.axes[0].axvline(truths[0] or 0, **_truth_style())
        else:
            corner.overplot_lines(page, truths, **_truth_style(), marker="")
            corner.overplot_points(
                page, true_point, marker="s", markersize=3, color=style.TRUTH, label="truth"
            )
    marker: style.Look = style.map_marker() | {"label": "MAP", "zorder": 4}
    marker["markersize"] *= 0.9 * shrink**1.5
    if count > 1:
        corner.overplot_points(page, best_point, **marker)
    for axes, value in zip(page.axes[:: count + 1], best, strict=True):
        if value is not None:
            add_line(axes, [value], [0.07 * axes.get_ylim()[1]], **marker, clip_on=False)
