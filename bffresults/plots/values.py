"""Values and their uncertainties as a figure shows them."""

import matplotlib as mpl

from ..display.numbers import exponent, rounded
from .text import Markup


def typeset(number: str) -> str:
    """With a true minus sign, and a short exponent."""
    mantissa, _, power = number.partition("e")
    text = f"{mantissa}e{int(power)}" if power else number.replace("inf", "∞")
    return text.replace("-", "\N{MINUS SIGN}") if mpl.rcParams["axes.unicode_minus"] else text


def plus_minus(value: float, error: float) -> str:
    (centre, spread), frame = _rounded([value, error], error)
    return frame.format(f"{centre} ± {spread}")


def between(low: float, centre: float, high: float, *, stacked: bool = False) -> str:
    """A quantile and its distances to two others. With ±, they would pass for a deviation."""
    errors = (high - centre, centre - low)
    scale = min((error for error in errors if error > 0), default=0)
    (value, above, below), frame = _rounded([centre, *errors], scale)
    if not scale:
        return frame.format(value)
    if stacked and not mpl.rcParams["text.usetex"]:
        return Markup(frame.format(rf"{value}$\mathdefault{{\,^{{+{above}}}_{{-{below}}}}}$"))
    return frame.format(f"{value} +{above}/{typeset('-')}{below}")


def _rounded(numbers: list[float], scale: float) -> tuple[list[str], str]:
    """The numbers, and a frame for them that holds their shared exponent if they need one."""
    frame = "{}"
    if any("e" in rounded(number, scale) for number in numbers):
        power = exponent(max(map(abs, numbers)), 7)
        frame = f"({{}}){typeset(f'e{power}')}"
        numbers, scale = [number / 10.0**power for number in numbers], scale / 10.0**power
    return [typeset(rounded(number, scale)) for number in numbers], frame
