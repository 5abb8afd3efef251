"""The names and titles of a corner plot, wrapped to suit its panels."""

from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.font_manager import FontProperties

from .corner_layout import GAP
from .posterior import Marginal
from .style import Fonts
from .text import Label, label, tallest, widest, with_errors, wrapped


def axis_names(names: Sequence[str], panel: float, fonts: Fonts) -> list[Label]:
    """On up to three lines along the axes if all fit; else on longer lines, to stand across."""
    font = fonts.label
    along = [label(wrapped(name, font, panel, in_words=False), font) for name in names]
    if widest(along) <= panel and tallest(along) <= 4.5 * fonts.em:
        return along
    return [label(_within_height(name, font, panel), font) for name in names]


def titles(marginals: Sequence[Marginal], numbers: bool, panel: float, fonts: Fonts) -> list[Label]:
    """No wider than a panel if all fit; else no taller."""
    font = fonts.title
    # Stacked errors need mathematics, which a name must not turn into, and type of some size.
    stacked = panel > 6 * fonts.em and not (
        mpl.rcParams["text.usetex"] or any("$" in marginal.name for marginal in marginals)
    )

    def title(marginal: Marginal, lines: list[str]) -> Label:
        if numbers and marginal.finite:
            usual = [marginal.summary[key] for key in ("q16", "median", "q84")]
            low, centre, high = marginal.quantiles if len(marginal.quantiles) == 3 else usual
            lines.append(with_errors(low, centre, high, stacked=stacked))
        return label(lines, font, markup=stacked)

    room = panel * (1 + GAP)
    narrow = [title(m, wrapped(m.name, font, room, in_words=False)) for m in marginals]
    if widest(narrow) <= room and tallest(narrow) <= min(panel, 4.8 * fonts.em):
        return narrow
    return [title(m, _within_height(m.name, font, panel - 2 * fonts.em)) for m in marginals]


def _within_height(text: str, font: FontProperties, height: float) -> list[str]:
    width = 14 * font.get_size_in_points() / 72
    while len(lines := wrapped(text, font, width)) > 1 and label(lines, font).height > height:
        width *= 1.3
    return lines
