"""Every pair of parameters, with contours of posterior mass."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from ..errors import BffResultsWarning
from ..parameters import fields
from ..processing.labelling import labelled_runs
from . import corner_labels, style
from .canvas import Key, add_line, add_shapes, curve, finished, keyed, line, under, write_centred
from .choosing import overlaid_names, sampled_columns
from .contours import MASS_IN_VIEW, Regions, regions
from .corner_layout import CornerLayout, default_panel
from .corner_looks import Looks
from .corner_options import (
    MASSES,
    QUANTILES,
    read_masses,
    read_shares,
    read_truths,
)
from .naming import Metadata, Naming
from .posterior import Interval, Marginal, joint_window, marginals

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # corner imports ArviZ if it can, which announces its plans
    import corner

if TYPE_CHECKING:
    from ..results import Results

MOST_PARAMETERS = 60
# A truth more than this many windows away would shrink the posterior to a line.
FARTHEST_TRUTH = 20


@dataclass(frozen=True)
class Layer:
    """What is drawn of one run."""

    marginals: list[Marginal]
    regions: dict[tuple[int, int], Regions]


def plot_corner(
    results: "Results | Sequence[Results] | Mapping[str, Results]",
    names: Iterable[str] | None = None,
    max_samples: int | None = None,
    *,
    truths: Any = None,
    labels: Iterable[str] | None = None,
    plot_metadata: Metadata | None = None,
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
        plot_metadata: the parameters' labels, as for ``plot_marginals``.
        quantiles: marked on the diagonal. Three of them also make the titles.
        figsize: inches a panel.
        cmap: a colour map for the first run's contours.
        levels: the masses that the contours hold, or how many to draw.
        scatter_alpha: the opacity of the samples beyond the last contour; 0 hides them.
    """
    texts, runs = labelled_runs(results, labels)
    chosen, alone = overlaid_names(runs, names, MOST_PARAMETERS), len(runs) == 1
    naming = Naming(runs[0]._space, plot_metadata)
    masses, marked = read_masses(levels), read_shares(quantiles, "quantiles")
    true_values = read_truths(truths, chosen, runs[0].names)
    if not 0 <= fields.number(scatter_alpha, "scatter_alpha") <= 1:
        raise ValueError(f"scatter_alpha must lie from 0 to 1, got {scatter_alpha!r}.")
    panel = default_panel(len(chosen))
    if figsize is not None:
        panel = fields.positive(figsize, "figsize, the inches of one panel,")
    shrink = float(np.interp(panel / style.Fonts().em, [3, 7], [0.78, 1]))
    fonts, looks = style.Fonts(shrink), Looks.of(len(runs), len(masses), cmap)

    layers = [_layer(run, chosen, max_samples, marked, masses) for run in runs]
    by_parameter = list(zip(*(layer.marginals for layer in layers), strict=True))
    windows = list(map(_window, by_parameter, true_values))
    best = list(map(_within, (m.summary["map"] for m in layers[0].marginals), windows))
    true_values = list(map(_within, true_values, windows))

    has_contours = any(layer.regions for layer in layers)
    named = not alone or labels is not None or isinstance(results, Mapping)
    entries = looks.run_entries(texts) * named + looks.mass_entries(masses) * has_contours
    if alone and marked:
        entries.append(looks.quantile_entry(marked))
    if any(value is not None for value in best):
        entries.append((line(**style.map_marker()), "MAP" if alone else f"MAP of {texts[0]}"))
    if any(value is not None for value in true_values):
        entries.append((line(**looks.truth, marker="s", markersize=3), "truth"))
    axis_names = corner_labels.axis_names([*map(naming.with_unit, chosen)], panel, fonts)
    # One run's numbers above the curves of several would be taken for all of them.
    titles = corner_labels.titles(layers[0].marginals, naming, alone, panel, fonts)
    key = Key(keyed(entries or looks.run_entries(["posterior"]), fonts))
    page, panels = CornerLayout(axis_names, windows, panel, fonts).draw(titles, key)

    for place, (window, found) in enumerate(zip(windows, by_parameter, strict=True)):
        if window is None:
            write_centred(panels[place][place], "not finite", fonts)
        else:
            _draw_diagonal(panels[place][place], found, window, looks)
    for layer, outline in zip(layers, looks.outlines, strict=True):
        fills = looks.fills if layer is layers[0] else ["none"]
        for (column, row), pair in layer.regions.items():
            _draw_pair(panels[row][column], pair, outline, fills, scatter_alpha * alone)
        _draw_constants(panels, layer.marginals, outline)
    _draw_truths(page, true_values, looks.truth)
    _draw_best(page, best, shrink)
    return finished(page)


def _layer(
    run: "Results", names: list[str], max_samples: Any, quantiles: list[float], masses: list[float]
) -> Layer:
    columns = sampled_columns(run, names, max_samples)
    found = marginals(run, columns, names, quantiles)
    return Layer(found, regions(columns, found, masses))


def _window(runs: Sequence[Marginal], truth: float | None) -> Interval | None:
    if not any(marginal.finite for marginal in runs):
        return None
    low, high = joint_window(runs, 0.04, MASS_IN_VIEW)
    if truth is None or low <= truth <= high:
        return low, high
    span = max(high, truth) - min(low, truth)
    if span > FARTHEST_TRUTH * (high - low):
        warnings.warn(
            f"The truth of {runs[0].name!r}, {truth:g}, is not drawn: it lies far from the "
            f"samples, at {low:.4g} to {high:.4g}. Check its unit.",
            BffResultsWarning,
            stacklevel=3,
        )
        return low, high
    return min(low, truth - 0.06 * span), max(high, truth + 0.06 * span)


def _within(value: float | None, window: Interval | None) -> float | None:
    return value if window and value is not None and window[0] <= value <= window[1] else None


def _draw_diagonal(axes: Axes, runs: Sequence[Marginal], window: Interval, looks: Looks) -> None:
    peak = max((m.density.max() for m in runs if m.finite and not m.constant), default=1)
    axes.set_ylim(0, 1.1 * peak)
    for marginal, outline in zip(runs, looks.outlines, strict=True):
        if marginal.constant:
            add_line(axes, [marginal.summary["mode"]] * 2, [0, peak], **outline)
        elif marginal.finite:
            points = curve(marginal.grid, marginal.density, window)
            if marginal is runs[0]:
                add_shapes(axes, [under(points)], facecolors=looks.fills[:1])
            add_line(axes, *points.T, **outline, label="posterior")
            for value in marginal.quantiles * (len(runs) == 1):
                height = np.interp(value, marginal.grid, marginal.density)
                add_line(axes, [value] * 2, [0, height], **looks.quantile, label="quantile")


def _draw_pair(
    axes: Axes, found: Regions, outline: style.Look, fills: list[style.Colour], alpha: float
) -> None:
    if alpha and len(found.outside):
        dots = {"linestyle": "none", "marker": "o", "markersize": 1.2, "markeredgewidth": 0}
        add_line(axes, *found.outside.T, **outline | dots, alpha=alpha, zorder=0.9, label="samples")
    contours = PathCollection(
        found.paths,
        facecolors=fills,
        edgecolors=[outline["color"]],
        linestyles=[outline["linestyle"]],
        linewidths=0.75 * outline["linewidth"],
        transform=axes.transData,
        label="contours",
    )
    axes.add_collection(contours, autolim=False)


def _draw_constants(panels: list[list[Axes]], found: list[Marginal], outline: style.Look) -> None:
    """Against a constant, the samples lie on a line."""
    for (column, x), (row, y) in itertools.combinations(enumerate(found), 2):
        if x.finite and y.finite and (x.constant or y.constant):
            ends = ([m.summary["mode"]] * 2 if m.constant else m.bulk(0.95) for m in (x, y))
            add_line(panels[row][column], *ends, **outline)


def _draw_truths(page: Figure, truths: list[float | None], look: style.Look) -> None:
    if len(truths) == 1 and truths[0] is not None:  # corner.py cannot address a lone panel
        page.axes[0].axvline(truths[0], **look, linestyle="-", marker="")
    elif any(value is not None for value in truths):
        corner.overplot_lines(page, truths, **look, linestyle="-", marker="")
        point = np.array([truths], dtype=float)
        corner.overplot_points(page, point, **look, marker="s", markersize=3, label="truth")


def _draw_best(page: Figure, best: list[float | None], shrink: float) -> None:
    marker: style.Look = style.map_marker() | {"label": "MAP", "zorder": 4}
    marker["markersize"] *= 0.9 * shrink**1.5
    if len(best) > 1:
        corner.overplot_points(page, np.array([best], dtype=float), **marker)
    for axes, value in zip(page.axes[:: len(best) + 1], best, strict=True):
        if value is not None:
            add_line(axes, [value], [0.07 * axes.get_ylim()[1]], **marker, clip_on=False)
