"""Numbers with the digits that their uncertainty supports."""

import math
from decimal import Decimal


def rounded(value: float, uncertainty: float) -> str:
    """``value`` to the place of the second digit of ``uncertainty``."""
    if not (math.isfinite(value) and math.isfinite(uncertainty) and uncertainty > 0):
        return significant(value, 7)
    # Digits beyond a float's own are noise.
    place = max(exponent(uncertainty, 2) - 1, exponent(value, 16) - 15 if value else -400)
    digits = round(Decimal(value).scaleb(-place))
    size = place + max(len(str(abs(digits))) - 1, 1)
    # Plain decimals, unless they would be mostly zeros.
    power = size if size < -4 or place > 3 else 0
    text = f"{Decimal(digits).scaleb(place - power):f}"
    return f"{text}e{power:+03d}" if power else text


def significant(value: float, digits: int = 4) -> str:
    return f"{value + 0.0:.{digits}g}"


def fixed(value: float, decimals: int) -> str:
    if not abs(value) < 1e12:
        return significant(value)
    return f"{round(value, decimals) + 0.0:.{decimals}f}"


def whole(value: float) -> str:
    """In a sentence, with its thousands marked."""
    return f"{value:,.0f}" if abs(value) < 1e12 else significant(value)


def exponent(value: float, digits: int) -> int:
    """The power of ten of a value once it is rounded to so many digits."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
