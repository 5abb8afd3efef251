"""The layout that both figures of marginals share: a close-up and an overview for each parameter.

Values run up the page, as in BFF, whose ``plot_metadata`` names a parameter with ``xlabel`` and
its quantity with ``ylabel``. Long tick labels cannot collide there either.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ..display.formats import is_skewed
from ..display.numbers import significant
from ..errors import unknown_name
from ..parameters import fields
from ..parameters.kinds import kinds
from . import style
from .canvas import Key, Page, add_line, set_title, write_centred
from .overview import Overview
from .posterior import Interval, Marginal
from .text import Label, label, mean_and_std, tallest, typeset, with_errors, wrapped
from .ticks import NO_TICKS, Ticks, tick_room, ticks

if TYPE_CHECKING:
    from ..parameters.prior_in_force import MarginalPrior
    from ..results import Results

MOST_PARAMETERS = 400
# In ems. At matplotlib's default font size, the page is a journal's 7 inches.
PAGE, NARROWEST, WIDEST, HEIGHT, FUNNEL, GAP = 56, 5.4, 11, 10.5, 1.1, 1.0
Metadata = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Cell:
    marginal: Marginal
    prior: "MarginalPrior | None"
    overview: Overview | None
    window: Interval
    ticks: Ticks
    name: Label
    quantity: Label
    title: Label


class Sheet:
    def __init__(
        self, results: "Results", marginals: Sequence[Marginal], metadata: Metadata | None
    ) -> None:
        self.fonts = style.Fonts()
        metadata = _checked(metadata, results)
        groups: dict[str, list[Marginal]] = {}
        names = [marginal.name for marginal in marginals]
        for marginal, kind in zip(marginals, kinds(results._space, names), strict=True):
            groups.setdefault(str(kind), []).append(marginal)
        self.cells = [
            self._cell(results, marginal, kind, metadata.get(marginal.name, {}))
            for kind, members in groups.items()
            for marginal in members
        ]

    def _cell(
        self, results: "Results", marginal: Marginal, kind: str, own: Mapping[str, str]
    ) -> Cell:
        fonts, name, em = self.fonts, marginal.name, self.fonts.em
        prior = results._prior_in_force.of(name)
        window = marginal.window(0.06)
        lines = [own["xlabel"]] if "xlabel" in own else wrapped(name, fonts.label, 12 * em)
        lines += ["(implicit)"] * (name in results.implicit_names)
        quantity = [own["ylabel"]] if "ylabel" in own else wrapped(kind, fonts.label, 13 * em)
        scale = ticks(window, HEIGHT * em, fonts.y_tick, lambda item: item.height, 0.2 * em, most=6)
        return Cell(
            marginal,
            prior,
            Overview.of(marginal, prior, fonts),
            window,
            scale if marginal.finite else NO_TICKS,
            label(lines, fonts.label, markup="xlabel" in own),
            label(quantity, fonts.label, markup="ylabel" in own),
            label(_value(marginal), fonts.title),
        )

    def draw(
        self,
        entries: Sequence[tuple[Artist, Label]],
        color_prior: style.Colour,
        color_posterior: style.Colour,
    ) -> tuple[Page, list[Axes]]:
        """Everything but the curves in the close-ups, whose axes are returned."""
        em, count = self.fonts.em, len(self.cells)
        most = 4 if count <= 20 else 5 if count <= 30 else 6
        columns = -(-count // -(-count // most))
        labelled = [
            place % columns == 0 or cell.quantity.text != self.cells[place - 1].quantity.text
            for place, cell in enumerate(self.cells)
        ]
        left, right, _, _ = self._margins(labelled, columns, NARROWEST * em)
        spare = (PAGE * em - (left + right).sum()) / columns - GAP * em
        close_up = float(np.clip(spare, NARROWEST * em, WIDEST * em))
        left, right, above, below = self._margins(labelled, columns, close_up)
        widths, heights = left + close_up + right + GAP * em, above + HEIGHT * em + below + GAP * em

        key = Key.within(entries, max(widths.sum() - GAP * em, 22 * em))
        width, top = max(widths.sum(), key.width + em), key.height + 1.3 * em
        page = Page(width, top + heights.sum() - GAP * em / 2)
        key.draw(page, width / 2, em / 2)
        xs = widths.cumsum() - widths + left + (width - widths.sum() + GAP * em) / 2
        ys = heights.cumsum() - heights + above + top
        close_ups = []
        for place, cell in enumerate(self.cells):
            x, y = xs[place % columns], ys[place // columns]
            axes = page.panel(x, y, close_up, HEIGHT * em)
            self._frame(axes, cell, labelled[place], close_up)
            close_ups.append(axes)
        for place, cell in enumerate(self.cells):
            if cell.overview is not None:
                corner = (xs[place % columns] + close_up, ys[place // columns])
                size = (FUNNEL * em, HEIGHT * em)
                cell.overview.draw(page, corner, size, cell.window, color_prior, color_posterior)
        return page, close_ups

    def _margins(self, labelled: list[bool], columns: int, close_up: float) -> list[np.ndarray]:
        """Left and right of each column of close-ups, then above and below each row."""
        margins = [self._room(*pair, close_up) for pair in zip(self.cells, labelled, strict=True)]
        by_cell = np.pad(margins, ((0, -len(margins) % columns), (0, 0))).reshape(-1, columns, 4)
        return [*by_cell.max(0).T[:2], *by_cell.max(1).T[2:]]

    def _room(self, cell: Cell, labelled: bool, close_up: float) -> list[float]:
        """Inches to the left of the close-up, to its right, above and below."""
        pad = mpl.rcParams["axes.labelpad"] / 72
        left = _beside(cell) + (cell.quantity.height + pad) * (
            labelled and cell.quantity.height > 0
        )
        right = FUNNEL * self.fonts.em + cell.overview.width if cell.overview else 0
        overhang = (max(cell.title.width, cell.name.width) - close_up) / 2
        tall = (cell.quantity.width * labelled - HEIGHT * self.fonts.em) / 2
        above, below = tallest([cell.title]) + 3 / 72, cell.name.height + pad
        return [max(left, overhang), max(right, overhang), max(above, tall), max(below, tall)]

    def _frame(self, axes: Axes, cell: Cell, labelled: bool, width: float) -> None:
        marginal, pad = cell.marginal, mpl.rcParams["axes.labelpad"] / 72
        drawn = marginal.finite and not marginal.constant
        peak = marginal.density.max() if drawn else 1
        axes.set(xlim=(0, 1.08 * peak), ylim=cell.window)
        NO_TICKS.apply(axes.xaxis)
        cell.ticks.apply(axes.yaxis)
        axes.yaxis.set_tick_params(which="both", right=False, labelright=False, labelleft=True)
        axes.set_xlabel(cell.name.text, **cell.name.options)
        axes.xaxis.set_label_coords(0.5, -pad / (HEIGHT * self.fonts.em))
        if labelled:
            axes.set_ylabel(cell.quantity.text, **cell.quantity.options)
            axes.yaxis.set_label_coords(-(_beside(cell) + pad) / width, 0.5)
        set_title(axes, cell.title)
        if not marginal.finite:
            write_centred(axes, "not finite", self.fonts)
            return
        for bound in cell.overview.bounds if cell.overview else ():
            if cell.window[0] <= bound <= cell.window[1]:
                ends = ([0, 1.08 * peak], [bound] * 2)
                add_line(axes, *ends, **Overview.bound_style(), zorder=3, clip_on=False)


def shown_interval(marginal: Marginal) -> Interval:
    """What the title's uncertainty spans."""
    row = marginal.summary
    if is_skewed(row):
        return row["q16"], row["q84"]
    return row["mean"] - row["std"], row["mean"] + row["std"]


def _value(marginal: Marginal) -> list[str]:
    row = marginal.summary
    if not marginal.finite:
        return []
    if marginal.constant:
        return [f"{typeset(significant(row['mean'], 7))} (constant)"]
    if is_skewed(row):
        return ["median", with_errors(row["q16"], row["median"], row["q84"])]
    return [mean_and_std(row)] if math.isfinite(row["std"]) else []


def _beside(cell: Cell) -> float:
    return cell.ticks.width + tick_room("y")


def _checked(metadata: Any, results: "Results") -> Metadata:
    known = (*results.names, *results._space.log_noise_names)
    checked = {}
    for name, own in fields.mapping({} if metadata is None else metadata, "plot_metadata").items():
        if name not in known:
            raise ValueError(f"plot_metadata: {unknown_name(name, known)}")
        own = fields.record(own, f"plot_metadata[{name!r}]", [], ["xlabel", "ylabel"])
        checked[name] = {key: str(text) for key, text in own.items() if text is not None}
    return checked
