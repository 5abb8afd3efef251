"""The names and titles of a corner plot, wrapped to suit its panels."""

from collections.abc import Sequence

from matplotlib.font_manager import FontProperties

from .corner_layout import GAP
from .naming import Naming
from .posterior import Marginal
from .style import Fonts
from .text import Label, label, tallest, widest, wrapped
from .values import between


def axis_names(names: Sequence[str], panel: float, fonts: Fonts) -> list[Label]:
    """On up to three lines along the axes if all fit; else on longer lines, to stand across."""
    font = fonts.label
    along = [label(wrapped(name, font, panel, in_words=False), font) for name in names]
    if widest(along) <= panel and tallest(along) <= 4.5 * fonts.em:
        return along
    return [label(_within_height(name, font, panel), font) for name in names]


def titles(
    marginals: Sequence[Marginal], naming: Naming, numbers: bool, panel: float, fonts: Fonts
) -> list[Label]:
    """No wider than a panel if all fit; else no taller."""
    font, room, has_space = fonts.title, panel * (1 + GAP), panel > 6 * fonts.em

    def title(marginal: Marginal, lines: list[str]) -> Label:
        lines += naming.remarks(marginal.name) * has_space
        if numbers and marginal.finite:
            usual = [marginal.summary[key] for key in ("q16", "median", "q84")]
            low, centre, high = marginal.quantiles if len(marginal.quantiles) == 3 else usual
            lines.append(between(low, centre, high, stacked=has_space))
        return label(lines, font)

    names = [(marginal, naming.name(marginal.name)) for marginal in marginals]
    narrow = [title(m, wrapped(name, font, room, in_words=False)) for m, name in names]
    if widest(narrow) <= room and tallest(narrow) <= min(panel, 5.5 * fonts.em):
        return narrow
    height = panel - (3.3 if has_space else 2) * fonts.em
    return [title(m, _within_height(name, font, height)) for m, name in names]


def _within_height(text: str, font: FontProperties, height: float) -> list[str]:
    width = 14 * font.get_size_in_points() / 72
    while len(lines := wrapped(text, font, width)) > 1 and label(lines, font).height > height:
        width *= 1.3
    return lines
