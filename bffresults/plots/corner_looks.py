"""The colours and lines of a corner plot, and the legend that explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.patches import Patch

from ..errors import listing
from . import style
from .canvas import Entry, line


@dataclass(frozen=True)
class Looks:
    outlines: list[style.Look]
    """For each run."""
    fills: list[style.Colour]
    """The first run's, from the outermost contour. The others are not filled."""
    truth: style.Look

    @classmethod
    def of(cls, runs: int, contours: int, cmap: Any) -> "Looks":
        colours = style.palette()
        strengths = np.linspace(0.25, 0.65, contours)
        fills = [style.tint(colours[0], strength) for strength in strengths]
        if cmap is not None:
            scale = mpl.colormaps.get_cmap(cmap)
            own = style.apart_from([style.paper()], [scale(0.9), scale(0.1)])[0]
            fills = list(scale(strengths))
            colours = [own, *style.apart_from([own, fills[-1]], colours)]
        outlines = style.outlines(colours, runs, 0.7)
        truth = style.apart_from([*colours[:runs], fills[-1]], [*style.ALERTS[:2], style.ink()])[0]
        return cls(outlines, fills, {"color": truth, "linewidth": style.line_width(0.6)})

    @property
    def quantile(self) -> style.Look:
        return self.outlines[0] | {
            "linestyle": style.DASHES[1],
            "linewidth": style.line_width(0.45),
        }

    def run_entries(self, texts: Sequence[str]) -> list[Entry]:
        return [(line(**look), text) for look, text in zip(self.outlines, texts, strict=True)]

    def mass_entries(self, masses: Sequence[float]) -> list[Entry]:
        edge: style.Look = {
            "edgecolor": self.outlines[0]["color"],
            "linewidth": style.line_width(0.5),
        }
        return [
            (Patch(facecolor=fill, **edge), f"{100 * mass:.4g} % of the mass")
            for mass, fill in zip(masses[::-1], self.fills[::-1], strict=True)
        ]

    def quantile_entry(self, quantiles: Sequence[float]) -> Entry:
        shares = listing([f"{100 * share:.4g}" for share in quantiles], 9)
        return line(**self.quantile), f"{shares} % quantile{'s' * (len(quantiles) > 1)}"
