"""What the trace and the rank plot share: a grid of panels, and the walkers to pick out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from ..checks.verdict import Verdict
from ..errors import listing
from . import style
from .canvas import Entry, Key, Page, keyed, line, set_title
from .posterior import Interval
from .text import Label, label, tallest, wrapped
from .ticks import NO_TICKS, tick_room, ticks

if TYPE_CHECKING:
    from ..results import Results

# Up to this many walkers get a colour each.
COLOURED = 4


@dataclass(frozen=True)
class Cast:
    """How each walker is drawn."""

    picked: dict[int, style.Look]
    """Those with a line style of their own."""
    crowd: style.Look
    """The style of the others."""
    entries: list[Entry]


def cast(results: "Results", verdict: Verdict) -> Cast:
    """Walkers that the verdict names get the colours. If it names none and they are few, all do."""
    walkers = results.chain.shape[1]
    trouble: dict[str, list[int]] = {}
    for problem in verdict.problems:
        if problem.walkers:
            trouble.setdefault(problem.kind, []).extend(problem.walkers)
    picked: dict[int, style.Look] = {}
    entries: list[Entry] = []
    if not trouble and walkers <= COLOURED:
        for walker in range(walkers):
            picked[walker] = {"color": style.cycled(walker)[0], "linewidth": style.line_width(0.4)}
            entries.append((line(**picked[walker] | {"linewidth": 1.5}), f"walker {walker}"))
    groups = [([walker], kind) for kind, members in trouble.items() for walker in members]
    if len(groups) > COLOURED:
        groups = [(members, kind) for kind, members in trouble.items()]
    for (members, kind), colour in zip(groups, style.ALERTS, strict=False):
        look = {"color": colour, "linewidth": style.line_width(0.9 if len(members) == 1 else 0.6)}
        picked |= dict.fromkeys(members, look)
        entries.append(
            (line(**look), f"walker{'s' * (len(members) > 1)} {listing(members)}: {kind}")
        )
    colour = style.tint(style.ink(), 0.5) if trouble else style.tint(style.palette()[0], 0.7)
    return Cast(picked, {"color": colour, "linewidth": style.line_width(0.3)}, entries)


def draw_grid(
    titles: Sequence[Label],
    y_windows: Sequence[Interval | None],
    x_window: Interval,
    axis_names: tuple[str, str],
    entries: Sequence[Entry],
    columns: int,
    size: tuple[float, float],
    fonts: style.Fonts,
    x_step: float = 0,
) -> tuple[Page, list[Axes]]:
    """Panels of ``size`` inches on one x axis. One without a y window gets no y ticks."""
    em, (width, height), count = fonts.em, size, len(titles)
    pad = mpl.rcParams["axes.labelpad"] / 72
    x_name, y_name = (label(text, fonts.label) for text in axis_names)
    x_ticks = ticks(x_window, width, fonts.x_tick, lambda item: item.width, 1.2 * em, 6, x_step)
    y_ticks = [
        ticks(window, height, fonts.y_tick, lambda item: item.height, 0.5 * em, 4)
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
    beneath = tallest(x_ticks.labels) + tick_room("x") + pad

    total = (lefts + width).sum() + 1.5 * em
    key = Key.within(keyed(entries, fonts), max(total - em, 22 * em))
    top = key.height + 0.5 * em
    page = Page(
        max(total, key.width + em), top + (tops + height).sum() + beneath + x_name.height + em / 2
    )
    key.draw(page, page.get_figwidth() / 2, em / 2)
    xs = (lefts + width).cumsum() - width + (page.get_figwidth() - total) / 2
    ys = top + (tops + height).cumsum() - height
    panels = []
    for place, (title, window, scale) in enumerate(zip(titles, y_windows, y_ticks, strict=True)):
        axes = page.panel(xs[place % columns], ys[place // columns], width, height)
        axes.set(xlim=x_window, ylim=window or (0, 1))
        set_title(axes, title)
        scale.apply(axes.yaxis)
        if place + columns >= count:
            x_ticks.apply(axes.xaxis)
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
