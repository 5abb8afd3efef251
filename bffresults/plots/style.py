"""Colours and fonts. Only matplotlib's defaults are replaced, never what a user's style sets."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.colors import is_color_like, to_rgb, to_rgba
from matplotlib.font_manager import FontProperties

Colour = Any
Look = dict[str, Any]
"""Keywords for a matplotlib artist."""
# From Okabe and Ito's set for colour-blind readers, then indigo from Paul Tol's.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288")
PRIOR = "#999999"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1.5, 1, 1.5)))
ALERTS = ("#d55e00", "#0072b2", "#e69f00", "#cc79a7")


def setting(key: str, ours: Any) -> Any:
    return ours if mpl.rcParams[key] == mpl.rcParamsDefault[key] else mpl.rcParams[key]  # type: ignore[index]


def palette() -> list[Colour]:
    cycle = setting("axes.prop_cycle", None)
    own = cycle.by_key().get("color", ()) if cycle else ()
    return list(own if len(own) > 1 else PALETTE)


def cycled(index: int) -> tuple[Colour, int]:
    """A colour of the palette, and how often it has been used before."""
    colours = palette()
    return colours[index % len(colours)], index // len(colours)


def apart_from(colours: Sequence[Colour], candidates: Sequence[Colour]) -> list[Colour]:
    """The candidates in their order, but last those that are close to one of the colours."""

    def is_close(candidate: Colour) -> bool:
        return any(math.dist(to_rgb(candidate), to_rgb(colour)) < 0.45 for colour in colours)

    return sorted(candidates, key=is_close)


def checked(colour: Colour, label: str) -> Colour:
    if not is_color_like(colour):
        raise ValueError(f"{label} must be a matplotlib colour, such as 'tab:red'; got {colour!r}.")
    return colour


def ink() -> Colour:
    return mpl.rcParams["text.color"]


def paper() -> Colour:
    colour = to_rgba(mpl.rcParams["axes.facecolor"])
    return colour if colour[3] else tuple(1 - part for part in to_rgb(ink()))


def tint(colour: Colour, strength: float) -> Colour:
    """An opaque mixture with the background: transparency does not survive in every journal."""
    return tuple(
        strength * front + (1 - strength) * back
        for front, back in zip(to_rgb(colour), to_rgb(paper()), strict=True)
    )


def line_width(share: float) -> float:
    return float(share * mpl.rcParams["lines.linewidth"])


def outlines(colours: Sequence[Colour], runs: int, share: float) -> list[Look]:
    """For overlaid runs, which stay distinct in grey too."""
    return [
        {
            "color": colours[run % len(colours)],
            "linestyle": DASHES[run % len(DASHES)],
            "linewidth": line_width(share),
        }
        for run in range(runs)
    ]


def map_marker() -> Look:
    return {
        "marker": "D",
        "linestyle": "none",
        "markersize": 0.65 * mpl.rcParams["lines.markersize"],
        "markerfacecolor": ink(),
        "markeredgecolor": paper(),
        "markeredgewidth": 0.5,
    }


class Fonts:
    def __init__(self, shrink: float = 1) -> None:
        def font(size: str, share: float, weight: Any = None) -> FontProperties:
            properties = FontProperties(
                size=setting(size, share * mpl.rcParams["font.size"]), weight=weight
            )
            properties.set_size(shrink * properties.get_size_in_points())
            return properties

        self.label = font("axes.labelsize", 0.9, mpl.rcParams["axes.labelweight"])
        self.title = font("axes.titlesize", 0.85, mpl.rcParams["axes.titleweight"])
        self.x_tick, self.y_tick = font("xtick.labelsize", 0.8), font("ytick.labelsize", 0.8)
        self.legend = font("legend.fontsize", 0.85)
        sizes = (font.get_size_in_points() for font in (self.label, self.title, self.x_tick))
        self.em = max(sizes) / 72
        """Inches. Layouts are in this unit, so that larger type gets larger panels."""
