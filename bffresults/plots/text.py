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


class Markup(str):
    """Text that may hold mathematics: a user's label, or a number. All other text is literal."""


def label(lines: str | Sequence[str], font: FontProperties) -> Label:
    given = [lines] if isinstance(lines, str) else lines
    usetex, size = mpl.rcParams["text.usetex"], font.get_size_in_points()
    has_math = any(isinstance(line, Markup) for line in given)

    def prepared(line: str) -> str:
        if isinstance(line, Markup):
            return line
        if usetex:
            return escape.latex(line)
        return escape.one_line(line).replace("$", r"\$" if has_math else "$")

    text, width, height = "\n".join(map(prepared, given)), 0.0, 0.0
    for line in filter(None, text.split("\n")):
        is_math = "TeX" if usetex else has_math and is_math_text(line)
        w, h, _ = text_to_path.get_text_width_height_descent(line, font, is_math)  # type: ignore[arg-type]
        width, height = max(width, w), height + max(h + 0.3 * size, LINE_HEIGHT * size)
    return Label(text, font, has_math, width * SLACK / 72, height / 72)


def wrapped(name: str, font: FontProperties, width: float, *, in_words: bool = True) -> list[str]:
    """Lines no wider than ``width``, broken at the mildest places that will do.

    Without ``in_words``, a word that is too long stays whole and sticks out. So does markup.
    """
    if isinstance(name, Markup):
        return [name]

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
