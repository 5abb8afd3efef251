"""The layout that both figures of marginals share: a close-up and an overview for each parameter.

Values run up the page, as in BFF, whose ``plot_metadata`` names a parameter with ``xlabel`` and
its quantity with ``ylabel``. Long tick labels cannot collide there either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from ..display.formats import is_skewed
from ..display.numbers import significant
from ..parameters import fields
from . import style
from .canvas import (
    Entry,
    Key,
    Page,
    add_line,
    balanced_columns,
    keyed,
    line,
    set_title,
    write_centred,
)
from .naming import Metadata, Naming
from .overview import Overview
from .posterior import Interval, Marginal, joint_window
from .text import Label, label, tallest, wrapped
from .ticks import NO_TICKS, Ticks, tick_room, ticks
from .values import between, plus_minus, typeset

if TYPE_CHECKING:
    from ..parameters.prior_in_force import MarginalPrior
    from ..results import Results

# In ems. At matplotlib's default font size, the page is a journal's 7 inches.
PAGE, NARROWEST, WIDEST, HEIGHT, FUNNEL, GAP = 56, 5.4, 11, 10.5, 1.1, 1.0


@dataclass(frozen=True)
class Cell:
    marginal: Marginal
    overlaid: Sequence[Marginal]
    """Of the other runs."""
    prior: "MarginalPrior | None"
    overview: Overview | None
    window: Interval
    ticks: Ticks
    name: Label
    quantity: Label
    title: Label

    @property
    def finite(self) -> list[Marginal]:
        return [marginal for marginal in (self.marginal, *self.overlaid) if marginal.finite]

    @property
    def peak(self) -> float:
        return max((run.density.max() for run in self.finite if not run.constant), default=1)


class Sheet:
    def __init__(
        self,
        results: "Results",
        marginals: Sequence[Marginal],
        metadata: Metadata | None,
        width: float | None,
        overlaid: Sequence[Sequence[Marginal]] = (),
    ) -> None:
        """``overlaid`` holds the marginals of each further run."""
        self.fonts, self._naming = style.Fonts(), Naming(results._space, metadata)
        self._width = None if width is None else fields.positive(width, "width, in inches,")
        groups: dict[str, list[Cell]] = {}
        for marginal, *others in zip(marginals, *overlaid, strict=True):
            cell = self._cell(marginal, others, results._prior_in_force.of(marginal.name))
            groups.setdefault(self._naming.kind(marginal.name), []).append(cell)
        self.cells = [cell for members in groups.values() for cell in members]

    def _cell(
        self, marginal: Marginal, others: list[Marginal], prior: "MarginalPrior | None"
    ) -> Cell:
        fonts, naming, name, em = self.fonts, self._naming, marginal.name, self.fonts.em
        window = joint_window([marginal, *others], 0.06, 0.9)
        lines = wrapped(naming.name(name), fonts.label, 12 * em) + naming.remarks(name)
        scale = ticks(window, HEIGHT * em, fonts.y_tick, lambda item: item.height, 0.2 * em, most=6)
        return Cell(
            marginal,
            others,
            prior,
            Overview.of(marginal, prior, fonts),
            window,
            scale if any(run.finite for run in (marginal, *others)) else NO_TICKS,
            label(lines, fonts.label),
            label(wrapped(naming.quantity(name), fonts.label, 13 * em), fonts.label),
            # One run's numbers above the curves of several would be taken for all of them.
            label([] if others else _value(marginal), fonts.title),
        )

    def draw(
        self,
        entries: Sequence[Entry],
        color_prior: style.Colour,
        color_posterior: style.Colour,
    ) -> tuple[Page, list[Axes]]:
        """Everything but the curves in the close-ups, whose axes are returned."""
        em, (columns, close_up) = self.fonts.em, self._arrangement()
        labelled = self._labelled(columns)
        left, right, above, below = self._margins(columns, close_up)
        widths, heights = left + close_up + right + GAP * em, above + HEIGHT * em + below + GAP * em

        if any(cell.overview and cell.overview.bounds for cell in self.cells):
            entries = [*entries, (line(**Overview.bound_style()), "bounds")]
        key = Key.within(
            keyed(entries, self.fonts), (self._width or max(widths.sum(), 23 * em)) - em
        )
        width, top = max(widths.sum(), key.width + em, self._width or 0), key.height + 1.3 * em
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
        for place, (cell, axes) in enumerate(zip(self.cells, close_ups, strict=True)):
            if cell.overview is not None:
                corner = (xs[place % columns] + close_up, ys[place // columns])
                size = (FUNNEL * em, HEIGHT * em)
                cell.overview.draw(page, corner, size, axes, color_prior, color_posterior)
        return page, close_ups

    def _arrangement(self) -> tuple[int, float]:
        """The number of columns, and the inches of a close-up."""
        em, count = self.fonts.em, len(self.cells)
        most = 4 if count <= 20 else 5 if count <= 30 else 6
        # For a narrow page, slim close-ups are better than a tower of them.
        narrowest = NARROWEST * em * (0.55 if self._width else 1)
        for limit in range(min(count, 20), 0, -1) if self._width else [most]:
            columns = balanced_columns(count, limit)
            left, right, _, _ = self._margins(columns, narrowest)
            spare = ((self._width or PAGE * em) - (left + right).sum()) / columns - GAP * em
            if spare >= narrowest:
                break
        return columns, float(np.clip(spare, narrowest, WIDEST * em))

    def _labelled(self, columns: int) -> list[bool]:
        """The first of a group in each row names the quantity."""
        return [
            place % columns == 0 or cell.quantity.text != self.cells[place - 1].quantity.text
            for place, cell in enumerate(self.cells)
        ]

    def _margins(self, columns: int, close_up: float) -> list[np.ndarray]:
        """Left and right of each column of close-ups, then above and below each row."""
        labelled = self._labelled(columns)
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
        peak, pad = cell.peak, mpl.rcParams["axes.labelpad"] / 72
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
        if not cell.finite:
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
    caution = ["several modes"] * marginal.has_several_modes
    if is_skewed(row):
        return [*caution, "median", between(row["q16"], row["median"], row["q84"])]
    return [*caution, plus_minus(row["mean"], row["std"])]


def _beside(cell: Cell) -> float:
    return cell.ticks.width + tick_room("y")
