"""A grid of panels of one size, each with a title, under a legend."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from . import style
from .canvas import Entry, Key, Page, keyed, set_title
from .posterior import Interval
from .text import Label, label, tallest, wrapped
from .ticks import NO_TICKS, tick_room, ticks


def draw_grid(
    titles: Sequence[Label],
    y_windows: Sequence[Interval | None],
    x_axes: Sequence[tuple[Interval, str]],
    y_axis: str,
    entries: Sequence[Entry],
    size: tuple[float, float],
    fonts: style.Fonts,
    x_step: float = 0,
    *,
    y_step: float = 0,
    margin: float = 0,
) -> tuple[Page, list[Axes]]:
    """Panels of ``size`` inches. One without a y window gets no y ticks.

    ``x_axes`` holds the window and the name for each column. ``margin`` stays free on the right.
    """
    em, (width, height), count = fonts.em, size, len(titles)
    pad = mpl.rcParams["axes.labelpad"] / 72
    columns, y_name = len(x_axes), label(wrapped(y_axis, fonts.label, height), fonts.label)
    x_names = [label(wrapped(name, fonts.label, width), fonts.label) for _, name in x_axes]
    x_ticks = {
        window: ticks(window, width, fonts.x_tick, lambda item: item.width, 1.2 * em, 6, x_step)
        for window in {window for window, _ in x_axes}
    }
    most = max(4, int(height / (3 * em)))
    y_ticks = [
        ticks(window, height, fonts.y_tick, lambda item: item.height, 0.5 * em, most, y_step)
        if window
        else NO_TICKS
        for window in y_windows
    ]
    lefts = np.array([max(t.width for t in y_ticks[column::columns]) for column in range(columns)])
    lefts = lefts + tick_room("y") + em
    beside = lefts[0] - em + pad
    lefts[0] += y_name.height
    tops = (
        np.array([tallest(titles[first : first + columns]) for first in range(0, count, columns)])
        + 0.8 * em
    )
    beneath = max(tallest(scale.labels) for scale in x_ticks.values()) + tick_room("x") + pad

    total = (lefts + width).sum() + 1.5 * em + margin
    key = Key.within(keyed(entries, fonts), max(total - em, 22 * em)) if entries else None
    top = key.height + 0.5 * em if key else 0
    down = top + (tops + height).sum() + beneath + tallest(x_names) + em / 2
    page = Page(max(total, key.width + em if key else 0), down)
    if key:
        key.draw(page, page.get_figwidth() / 2, em / 2)
    xs = (lefts + width).cumsum() - width + (page.get_figwidth() - total) / 2
    ys = top + (tops + height).cumsum() - height
    panels = []
    for place, (title, window, scale) in enumerate(zip(titles, y_windows, y_ticks, strict=True)):
        axes = page.panel(xs[place % columns], ys[place // columns], width, height)
        x_window, x_name = x_axes[place % columns][0], x_names[place % columns]
        axes.set(xlim=x_window, ylim=window or (0, 1))
        set_title(axes, title)
        scale.apply(axes.yaxis)
        if place + columns >= count:
            x_ticks[x_window].apply(axes.xaxis)
            axes.set_xlabel(x_name.text, **x_name.options)
            axes.xaxis.set_label_coords(0.5, -beneath / height)
        else:
            NO_TICKS.apply(axes.xaxis)
        if place % columns == 0 and y_name.text:
            axes.set_ylabel(y_name.text, **y_name.options)
            axes.yaxis.set_label_coords(-beside / width, 0.5)
        panels.append(axes)
    return page, panels


def heading(name: str, width: float, fonts: style.Fonts, *more: str) -> Label:
    return label([*wrapped(name, fonts.title, width), *filter(None, more)], fonts.title)
