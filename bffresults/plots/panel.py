"""Axes that make no tick until one is drawn.

Matplotlib spends most of the time for new axes on ticks that it makes only to style them. In a
corner plot, nearly all of those are never shown.
"""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.ticker import NullLocator


class _LazyTicks(Axis):
    def set_tick_params(self, *args: Any, **options: Any) -> None:
        """Ticks that come later get these settings anyway."""
        unmade = [name for name in ("majorTicks", "minorTicks") if name not in vars(self)]
        vars(self).update({name: [] for name in unmade})
        try:
            super().set_tick_params(*args, **options)
        finally:
            for name in unmade:
                vars(self).pop(name, None)

    def set_clip_path(self, path: Any, transform: Any = None) -> None:
        """In rectangular axes, a tick has nothing to clip."""


class _XAxis(_LazyTicks, XAxis):
    pass


class _YAxis(_LazyTicks, YAxis):
    pass


class Panel(Axes):
    def _init_axis(self) -> None:
        """Matplotlib's hook for projections."""
        self.xaxis, self.yaxis = _XAxis(self, clear=False), _YAxis(self, clear=False)
        for side, spine in self.spines.items():
            spine.register_axis(self.xaxis if side in ("bottom", "top") else self.yaxis)

    def clear(self) -> None:
        super().clear()
        for spine in self.spines.values():
            spine.get_spine_transform()  # places it, which otherwise the first tick does


def hide(*axes: Axis) -> None:
    for axis in axes:
        axis.set_visible(False)
        axis.set_major_locator(NullLocator())
