"""Text whose size is known before it is drawn, which spares matplotlib's slow layout engines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.cbook import is_math_text
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from ..display import escape
from ..display.formats import summary_cell
from ..display.numbers import rounded
from ..display.table import Row

LINE_HEIGHT = 1.3
# Hinting widens small type.
SLACK = 1.06
LONGEST_NAME = 120
# Before a unit, after a space, after a joining mark, and anywhere.
BREAKS = (r"(?<= )(?=\[)", r"(?<= )(?=.)", r"(?<=[_./-])(?=.)", r"(?<=.)(?=.)")


@dataclass(frozen=True)
class Label:
    """``text`` is what matplotlib is given; the sizes are in inches."""

    text: str
    font: FontProperties
    is_math: bool
    width: float
    height: float

    @property
    def options(self) -> dict[str, Any]:
        return {"fontproperties": self.font, "parse_math": self.is_math}


def label(lines: str | Sequence[str], font: FontProperties, *, markup: bool = False) -> Label:
    """Literal text. With ``markup``, it is the user's own, and may hold mathematics."""
    lines = [lines] if isinstance(lines, str) else list(lines)
    usetex, size = mpl.rcParams["text.usetex"], font.get_size_in_points()
    if markup:
        lines = "\n".join(lines).split("\n")
    else:
        lines = [(escape.latex if usetex else escape.one_line)(line) for line in lines]
    width = height = 0.0
    for line in filter(None, lines):
        is_math = "TeX" if usetex else markup and is_math_text(line)
        w, h, _ = text_to_path.get_text_width_height_descent(line, font, is_math)  # type: ignore[arg-type]
        width, height = max(width, w), height + max(h + 0.3 * size, LINE_HEIGHT * size)
    return Label("\n".join(lines), font, markup, width * SLACK / 72, height / 72)


def wrapped(name: str, font: FontProperties, width: float, *, in_words: bool = True) -> list[str]:
    """Lines no wider than ``width``, broken at the mildest places that will do.

    Without ``in_words``, a word that is too long stays whole and sticks out.
    """

    def fits(text: str) -> bool:
        return label(text.rstrip(), font).width <= width

    def pieces(text: str, breaks: Sequence[str]) -> list[str]:
        if not breaks or fits(text):
            return [text]
        return [piece for part in re.split(breaks[0], text) for piece in pieces(part, breaks[1:])]

    name = escape.one_line(name)
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"
    first, *rest = pieces(name, BREAKS if in_words else BREAKS[:-1])
    lines = [first]
    for piece in rest:
        if fits(lines[-1] + piece):
            lines[-1] += piece
        else:
            lines.append(piece)
    return [text.rstrip() for text in lines]


def widest(labels: Iterable[Label]) -> float:
    return max((item.width for item in labels), default=0)


def tallest(labels: Iterable[Label]) -> float:
    return max((item.height for item in labels), default=0)


def typeset(number: str) -> str:
    """With a true minus sign, and a short exponent."""
    mantissa, _, power = number.partition("e")
    text = f"{mantissa}e{int(power)}" if power else number.replace("inf", "∞")
    return text.replace("-", "\N{MINUS SIGN}") if mpl.rcParams["axes.unicode_minus"] else text


def mean_and_std(row: Row) -> str:
    return f"{typeset(summary_cell(row, 'mean'))} ± {typeset(summary_cell(row, 'std'))}"


def with_errors(low: float, centre: float, high: float, *, stacked: bool = False) -> str:
    """``centre +above/−below``, or ``centre ± error`` where the two are equal as shown.

    ``stacked`` sets the errors above each other, as mathematics.
    """
    errors = (high - centre, centre - low)
    scale = min((error for error in errors if error > 0), default=0)
    value, above, below = (typeset(rounded(number, scale)) for number in (centre, *errors))
    if not scale:
        return value
    if above == below:
        return f"{value} ± {above}"
    if stacked and "e" not in above + below:
        return rf"{value}$\mathdefault{{\,^{{+{above}}}_{{-{below}}}}}$"
    return f"{value} +{above}/{typeset('-')}{below}"
