"""The grid of a corner plot: corner.py's K × K axes, with ticks only at the outer edges."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

from . import style
from .canvas import Key, Page, set_title
from .panel import Panel, hide
from .posterior import Interval
from .text import Label, tallest, widest
from .ticks import NO_TICKS, Ticks, tick_room, ticks

# Between panels, as a share of one.
GAP = 0.07


def default_panel(count: int) -> float:
    """Inches: a page's width up to six parameters, and from there no more than legibility needs."""
    inches = np.interp(count, [1, 2, 4, 6, 12, 24, 40], [2.4, 1.8, 1.4, 1.05, 0.8, 0.52, 0.36])
    return float(inches) * style.Fonts().em / 0.125


class CornerLayout:
    def __init__(
        self,
        names: Sequence[Label],
        windows: Sequence[Interval | None],
        panel: float,
        fonts: style.Fonts,
    ) -> None:
        """A parameter without a window gets no ticks."""
        self._names, self._windows, self._panel, self._em = names, windows, panel, fonts.em
        self._pad = mpl.rcParams["axes.labelpad"] / 72
        self._names_across = widest(names) > panel
        """Names too long for a panel stand at right angles to their axis."""
        self._y_ticks = self._ticks(fonts.y_tick, 0.8)
        self._x_ticks = self._ticks(fonts.x_tick, None)
        self._upright = any(
            len(t.values) < 2 for t, w in zip(self._x_ticks, windows, strict=True) if w
        )
        if self._upright:
            self._x_ticks = self._ticks(fonts.x_tick, 0.8)

    def _ticks(self, font: FontProperties, heights: float | None) -> list[Ticks]:
        def extent(item: Label) -> float:
            return item.width if heights is None else heights * item.height

        overhang = GAP * self._panel / 2 - (0.15 * self._em if heights is None else 0)
        return [
            ticks(window, self._panel, font, extent, overhang, most=4) if window else NO_TICKS
            for window in self._windows
        ]

    def draw(self, titles: Sequence[Label], key: Key) -> tuple[Page, list[list[Axes]]]:
        count, panel, em, pad = len(self._names), self._panel, self._em, self._pad
        pitch, side = panel * (1 + GAP), panel * (count + GAP * (count - 1))
        thickness = widest if self._names_across else tallest
        beside = max((t.width for t in self._y_ticks[1:]), default=0) + tick_room("y") + pad
        x_labels = [item for t in self._x_ticks for item in t.labels]
        beneath = (widest if self._upright else tallest)(x_labels) + tick_room("x") + pad
        left = (beside + thickness(self._names[1:]) if count > 1 else 0) + em / 2
        bottom = beneath + thickness(self._names) + em / 2
        # Titles that are too wide start at their panel, and run on into the empty triangle.
        centred = widest(titles) <= pitch
        reach = [place * pitch + max(panel, title.width) for place, title in enumerate(titles)]
        top = max(title.height - place * pitch for place, title in enumerate(titles)) + 0.8 * em
        passed = [
            end
            for place, end in enumerate(reach)
            if place * pitch - titles[place].height < key.height + em - top + 0.8 * em
        ]
        right = max(*reach, max(passed) + 1.5 * em + key.width)
        page = Page(left + right + em / 2, max(top + side + bottom, key.height + em))
        width, height = page.get_size_inches()
        key.draw(page, left + right, em / 2, "right")
        grid = page.add_gridspec(
            count,
            count,
            left=left / width,
            right=(left + side) / width,
            top=1 - top / height,
            bottom=1 - (top + side) / height,
            wspace=GAP,
            hspace=GAP,
        )
        panels = [
            [page.add_subplot(grid[row, column], axes_class=Panel) for column in range(count)]
            for row in range(count)
        ]
        for row, axes_row in enumerate(panels):
            for column, axes in enumerate(axes_row):
                if column > row:
                    axes.set_axis_off()
                    hide(axes.xaxis, axes.yaxis)
                    continue
                self._x_axis(axes, column, beneath if row == count - 1 else None)
                if column < row:
                    axes.set_ylim(self._windows[row] or (0, 1))
                self._y_axis(axes, row, beside if column == 0 < row else None)
            set_title(axes_row[row], titles[row])
            if not centred:
                axes_row[row].title.set(x=0, ha="left")
        return page, panels

    def _x_axis(self, axes: Axes, index: int, distance: float | None) -> None:
        axes.set_xlim(self._windows[index] or (0, 1))
        if distance is None:
            hide(axes.xaxis)
        else:
            self._x_ticks[index].apply(axes.xaxis)
            axes.xaxis.set_tick_params(
                which="both", top=False, labeltop=False, labelbottom=True, gridOn=False
            )
            axes.xaxis.set_tick_params(labelrotation=90 * self._upright)
            name = self._names[index]
            axes.set_xlabel(name.text, rotation=90 * self._names_across, **name.options)
            axes.xaxis.set_label_coords(0.5, -distance / self._panel)

    def _y_axis(self, axes: Axes, index: int, distance: float | None) -> None:
        if distance is None:
            hide(axes.yaxis)
        else:
            self._y_ticks[index].apply(axes.yaxis)
            axes.yaxis.set_tick_params(
                which="both", right=False, labelright=False, labelleft=True, gridOn=False
            )
            name = self._names[index]
            turned: style.Look = (
                {"rotation": 0, "ha": "right", "va": "center"} if self._names_across else {}
            )
            axes.set_ylabel(name.text, **name.options, **turned)
            axes.yaxis.set_label_coords(-distance / self._panel, 0.5)
