"""A few round ticks, with labels that are known to fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from .text import Label, Markup, label, widest
from .values import typeset


@dataclass(frozen=True)
class Ticks:
    values: list[float]
    labels: list[Label]
    form: "_Format"

    @property
    def width(self) -> float:
        return widest(self.labels)

    def apply(self, axis: Axis) -> None:
        """Once its limits are set."""
        axis.set_major_locator(_Locator(self.values, axis) if self.values else NullLocator())
        axis.set_major_formatter(FuncFormatter(self.form))
        if not self.values:
            axis.set_minor_locator(NullLocator())
        if self.labels:
            axis.set_tick_params(labelsize=self.labels[0].font.get_size_in_points())
            # Made now, the first ticks take the style in force, and later ones copy them.
            axis.get_major_ticks(1), axis.get_minor_ticks(0)


class _Locator(MaxNLocator):
    """The ticks that were measured, until the user changes the limits."""

    def __init__(self, values: list[float], axis: Axis) -> None:
        super().__init__(4, steps=[1, 2, 5, 10])
        self._values, self._limits = values, tuple(axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        if (vmin, vmax) == self._limits:
            return np.array(self._values)
        return super().tick_values(vmin, vmax)


@dataclass(frozen=True)
class _Format:
    power: int | None
    """The exponent that the labels share, if they have one."""
    decimals: int
    minus: str = "-"

    def __call__(self, value: float, _: object = None) -> str:
        """A tick that the user adds later gets the digits that it needs."""
        number = Decimal(repr(float(value))).scaleb(-(self.power or 0))
        number = round(number, self.decimals + 3).normalize() + 0
        decimals = max(self.decimals, -int(number.as_tuple().exponent))
        text = f"{number:{',' * (abs(number) >= 10_000)}.{decimals}f}"
        if self.power is not None:
            text = f"{text}e{self.power}" if number else "0"
        return text.replace("-", self.minus)


NO_TICKS = Ticks([], [], _Format(None, 0))


def ticks(
    window: tuple[float, float],
    length: float,
    font: FontProperties,
    extent: Callable[[Label], float],
    overhang: float,
    most: int,
    smallest_step: float = 0,
) -> Ticks:
    """The densest ticks on an axis of ``length`` inches whose labels keep clear of each other.

    A label takes ``extent`` along the axis, and may pass its ends by ``overhang``.
    """
    low, high = window
    scale, found = length / (high - low), NO_TICKS
    first = math.floor(math.log10(max((high - low) / most, smallest_step)))
    for step in (
        Decimal(m).scaleb(p) for p in range(first, first + 3) for m in (1, 2, 3, 4, 5, 6, 8)
    ):
        start, stop = (Decimal(repr(float(end))) / step for end in window)
        values = [float(k * step) for k in range(math.ceil(start), math.floor(stop) + 1)]
        # Other steps are a last resort, for axes on which these leave one tick.
        awkward = step.as_tuple().digits[0] not in (1, 2, 5)
        if not 0 < len(values) <= most or step < smallest_step:
            continue
        form = _format_for(values, step)
        labels = [label(Markup(form(value)), font) for value in values]
        kept = [
            (value, text)
            for value, text in zip(values, labels, strict=True)
            if min(value - low, high - value) * scale + overhang >= extent(text) / 2
        ]
        pitch = max(map(extent, labels)) + 0.35 * font.get_size_in_points() / 72
        if kept and (len(kept) == 1 or float(step) * scale >= pitch):
            fitting = Ticks([v for v, _ in kept], [text for _, text in kept], form)
            if len(kept) >= 2 and not awkward:
                return fitting
            found = max(found, fitting, key=lambda option: len(option.values))
    return found


def _format_for(values: list[float], step: Decimal) -> _Format:
    size = max(Decimal(f"{max(map(abs, values)):.15g}"), step).adjusted()
    power = size if size < -3 or step.adjusted() > 5 else None
    minus = "$-$" if mpl.rcParams["text.usetex"] else typeset("-")
    return _Format(power, max(0, (power or 0) - step.adjusted()), minus)


def tick_room(axis: str) -> float:
    """Inches between the spine of axis ``"x"`` or ``"y"`` and its tick labels."""
    style: Any = mpl.rcParams
    outside = {"out": 1, "inout": 0.5, "in": 0}[style[f"{axis}tick.direction"]]
    return float(outside * style[f"{axis}tick.major.size"] + style[f"{axis}tick.major.pad"]) / 72
