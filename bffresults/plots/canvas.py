"""Make a figure of an exact layout, put legends and shapes on it, and hand it to pyplot."""

import contextlib
import contextvars
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from .panel import Panel
from .style import Fonts
from .text import Label, label, tallest, widest, wrapped

Entry = tuple[Artist, str]
"""A legend's handle and its text."""
_offscreen = contextvars.ContextVar("offscreen", default=False)


class Page(Figure):
    """A figure that is laid out in inches, and that a notebook shows once."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="none")  # type: ignore[arg-type]

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Axes at these inches from the top left corner."""
        across, down = self.get_size_inches()
        place = (left / across, 1 - (top + height) / down, width / across, height / down)
        return self.add_axes(place, axes_class=Panel)

    def suptitle(self, t: str, **options: Any) -> Text:
        """Unless it is given a place, the page grows to make room for it."""
        is_first = not self.get_suptitle()
        title = super().suptitle(t, **options)
        if is_first and "y" not in options:
            old = self.get_figheight()
            new = old + 1.4 * float(title.get_fontsize()) / 72 * (t.count("\n") + 1) + 0.1
            anchors = [
                np.divide(legend.get_bbox_to_anchor().p0, self.bbox.size) for legend in self.legends
            ]
            self.set_figheight(new)
            for axes in self.axes:
                axes.set_position(axes.get_position().transformed(Affine2D().scale(1, old / new)))
            for legend, (x, y) in zip(self.legends, anchors, strict=True):
                legend.set_bbox_to_anchor((x, y * old / new))
            title.set_y(1 - 0.08 / new)
        return title

    def tight_layout(self, **_: Any) -> None:
        """It is tight already, and matplotlib would only pull the panels apart."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Shown as a cell's value, it must not be shown again among pyplot's open figures."""
        if self.canvas.manager is not None and "inline" in mpl.get_backend():
            import matplotlib.pyplot as plt

            plt.close(self)
        return {}


def finished(page: Page) -> Figure:
    """Make it pyplot's current figure. Doing so last leaves nothing behind after an error."""
    if not _offscreen.get():
        import matplotlib.pyplot as plt

        plt.figure(FigureClass=lambda **_: page)  # type: ignore[arg-type]
    return page


@contextlib.contextmanager
def offscreen() -> Iterator[None]:
    """Figures made here stay unknown to pyplot: no window opens, and no notebook shows them."""
    token = _offscreen.set(True)
    try:
        yield
    finally:
        _offscreen.reset(token)


@dataclass(frozen=True)
class Key:
    """A legend whose size is known before it is drawn."""

    entries: Sequence[tuple[Artist, Label]]
    columns: int = 1

    HANDLE, GAP, SPACING, ROW_GAP = 1.3, 0.5, 1.2, 0.25

    @classmethod
    def within(cls, entries: Sequence[tuple[Artist, Label]], width: float) -> "Key":
        """In as few rows as fit."""
        for rows in range(1, len(entries)):
            if (key := cls(entries, -(-len(entries) // rows))).width <= width:
                return key
        return cls(entries)

    @property
    def _stacks(self) -> list[list[Label]]:
        places = np.array_split(np.arange(len(self.entries)), self.columns)
        return [[self.entries[place][1] for place in stack] for stack in places]

    @property
    def _em(self) -> float:
        return self.entries[0][1].font.get_size_in_points() / 72

    @property
    def width(self) -> float:
        around = (self.HANDLE + self.GAP + self.SPACING) * self.columns - self.SPACING
        return sum(map(widest, self._stacks)) + around * self._em

    @property
    def height(self) -> float:
        return max(len(s) * (tallest(s) + self.ROW_GAP * self._em) for s in self._stacks)

    def draw(self, page: Page, x: float, top: float, side: str = "center") -> None:
        across, down = page.get_size_inches()
        legend = page.legend(
            [handle for handle, _ in self.entries],
            ["?"] * len(self.entries),  # matplotlib would drop a name with a leading underscore
            loc=f"upper {side}",  # type: ignore[call-overload]
            bbox_to_anchor=(x / across, 1 - top / down),
            ncols=self.columns,
            prop=self.entries[0][1].font,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=self.HANDLE,
            handletextpad=self.GAP,
            columnspacing=self.SPACING,
            labelspacing=self.ROW_GAP,
        )
        for text, (_, item) in zip(legend.get_texts(), self.entries, strict=True):
            text.set(text=item.text, parse_math=item.is_math)


def keyed(entries: Iterable[Entry], fonts: Fonts) -> list[tuple[Artist, Label]]:
    font = fonts.legend
    return [(handle, label(wrapped(text, font, 22 * fonts.em), font)) for handle, text in entries]


def line(x: Any = (), y: Any = (), **style: Any) -> Line2D:
    """Solid and without markers unless told, whatever the user's style does to data."""
    style = {"linestyle": "-", "marker": "", "solid_capstyle": "butt"} | style
    return Line2D(x, y, **style)


def add_line(axes: Axes, x: Any, y: Any, **style: Any) -> None:
    axes.add_line(line(x, y, **style))


def add_shapes(axes: Axes, outlines: Sequence[np.ndarray], **style: Any) -> PolyCollection:
    style.setdefault("linewidths", 0)
    shapes = PolyCollection(outlines, **style)
    axes.add_collection(shapes, autolim=False)
    return shapes


def write(axes: Axes, item: Label, x: float, y: float, **style: Any) -> None:
    """At a share of the axes' width and height."""
    axes.text(x, y, item.text, transform=axes.transAxes, **item.options, **style)


def write_centred(axes: Axes, text: str, fonts: Fonts) -> None:
    """Say why a panel is empty."""
    width = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    note = label(wrapped(text, fonts.title, width, in_words=False), fonts.title)
    write(axes, note, 0.5, 0.5, ha="center", va="center")


def set_title(axes: Axes, item: Label) -> None:
    # Given y, matplotlib does not measure every tick to place the title.
    axes.set_title(item.text, loc="center", y=1, pad=2, va="bottom", **item.options)


def balanced_columns(count: int, most: int) -> int:
    """As few columns as fill the rows that ``most`` columns would need."""
    return math.ceil(count / math.ceil(count / most))


def curve(grid: np.ndarray, values: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """``(points, 2)``: the part within the window, without the points that no eye could miss."""
    low, high = max(window[0], grid[0]), min(window[1], grid[-1])
    if not low < high:
        return np.empty((0, 2))
    x = np.concatenate([[low], grid[(grid > low) & (grid < high)], [high]])
    y = np.interp(x, grid, values)
    unit = np.array([high - low, y.max() or 1]) / 300
    scaled = (np.column_stack([x, y]) - [low, 0]) / unit
    kept = Path(scaled).cleaned(Affine2D(), simplify=True)
    points: np.ndarray = np.asarray(kept.vertices)[np.asarray(kept.codes) != Path.STOP] * unit
    points[:, 0] = (points[:, 0] + low).clip(low, high)
    return points


def under(points: np.ndarray) -> np.ndarray:
    """The outline of the area between a ``curve`` and zero."""
    return np.vstack([points[:1] * [1, 0], points, points[-1:] * [1, 0]])
