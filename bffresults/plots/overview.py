"""The strip beside a close-up that shows its place within the bounds and the prior."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from ..display.numbers import significant
from ..parameters.prior_in_force import MarginalPrior
from . import style
from .canvas import Page, add_line, add_shapes, curve, under, write
from .panel import hide
from .posterior import Interval, Marginal
from .text import Label, label, widest
from .values import typeset


@dataclass(frozen=True)
class Overview:
    """``ends`` and the curves ``(grid, density)`` are in logarithms for a noise."""

    ends: Interval
    bounds: list[float]
    """Those of the ends that are bounds."""
    labels: tuple[Label, Label]
    note: Label | None
    prior: tuple[np.ndarray, np.ndarray] | None
    posterior: tuple[np.ndarray, np.ndarray]
    em: float

    @classmethod
    def of(
        cls, marginal: Marginal, prior: MarginalPrior | None, fonts: style.Fonts
    ) -> "Overview | None":
        """None where there is nothing to place the posterior in."""
        logarithmic = marginal.logarithmic
        bounds = (-math.inf, math.inf) if logarithmic else marginal.bounds
        if (
            not marginal.finite
            or bounds[0] == bounds[1]
            or not (prior or np.isfinite(bounds).any())
        ):
            return None

        def shape(grid: np.ndarray, density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            grid = grid.clip(min=1e-300) if logarithmic else grid
            return (np.log10(grid), density * grid) if logarithmic else (grid, density)

        posterior = shape(marginal.grid, marginal.density)
        prior_shape = shape(prior.grid, prior.density(prior.grid)) if prior else None
        bulk = shape(np.array(marginal.bulk(0.9)), np.ones(2))[0]
        reach = [*bulk, *(prior_shape[0][[0, -1]] if prior_shape else ())]
        finite = [bound for bound in bounds if math.isfinite(bound)]
        reach += finite
        unit = 1 if logarithmic else 10 ** math.floor(math.log10(np.ptp(reach) / 2))
        low, high = (
            (math.ceil(min(reach) / unit) - 1) * unit,
            (math.floor(max(reach) / unit) + 1) * unit,
        )
        # Samples out of bounds stay in the close-up: here the bounds are what matters.
        ends = (
            bounds[0] if math.isfinite(bounds[0]) else low,
            bounds[1] if math.isfinite(bounds[1]) else high,
        )
        digits = max(4, math.ceil(math.log10(max(map(abs, ends)) / (ends[1] - ends[0]))) + 2)
        first, last = (
            label(typeset(significant(10.0**end if logarithmic else end, digits)), fonts.y_tick)
            for end in ends
        )
        note = label("log scale", fonts.y_tick) if logarithmic else None
        return cls(ends, finite, (first, last), note, prior_shape, posterior, fonts.em)

    @staticmethod
    def bound_style() -> style.Look:
        return {"color": style.ink(), "linewidth": style.line_width(1)}

    @property
    def _strip(self) -> float:
        return 1.6 * self.em

    @property
    def width(self) -> float:
        return max(self._strip + (self.note.height if self.note else 0), widest(self.labels))

    def draw(
        self,
        page: Page,
        corner: tuple[float, float],
        size: tuple[float, float],
        close_up: Axes,
        color_prior: style.Colour,
        color_posterior: style.Colour,
    ) -> None:
        """Beside the close-up's top right ``corner``; ``size`` is the funnel's, in inches."""
        (funnel, full), inset = size, self.labels[0].height + 0.3 * self.em
        height, (low, high) = full - 2 * inset, self.ends
        axes = page.panel(corner[0] + funnel, corner[1] + inset, self._strip, height)
        axes.set_axis_off()
        hide(axes.xaxis, axes.yaxis)
        axes.set(xlim=(0, 1), ylim=self.ends, label="overview", zorder=-1)

        def wedge() -> list[np.ndarray]:
            window = np.array(close_up.get_ylim())
            near = np.log10(window.clip(min=1e-300)) if self.note else window
            bottom, top = ((near - low) / (high - low)).clip(0, 1)
            x, beyond = -funnel / self._strip, inset / height
            return [np.array([[x, -beyond], [0, bottom], [0, top], [x, 1 + beyond]])]

        tint = style.tint(color_posterior, 0.09)
        shown = add_shapes(
            axes, wedge(), facecolors=[tint], transform=axes.transAxes, clip_on=False
        )
        close_up.callbacks.connect("ylim_changed", lambda _: shown.set_verts(wedge()))
        thin: style.Look = {"linewidth": style.line_width(0.4), "clip_on": False}
        for name, shape, colour, strength in (
            ("prior", self.prior, color_prior, 0.45),
            ("posterior", self.posterior, color_posterior, 0.55),
        ):
            if shape is not None:
                outline = under(curve(*shape, self.ends))[:, ::-1]
                outline[:, 0] /= outline[:, 0].max(initial=0) or 1
                add_shapes(axes, [outline], facecolors=[style.tint(colour, strength)], label=name)
                add_line(axes, *outline.T, color=colour, **thin)
        add_line(axes, [0, 0], self.ends, color=style.ink(), **thin)
        for bound in self.bounds:
            add_line(axes, [0, 1], [bound] * 2, **self.bound_style(), clip_on=False, label="bound")
        pad = 0.25 * self.em / height
        write(axes, self.labels[0], 0, -pad, va="top")
        write(axes, self.labels[1], 0, 1 + pad / 2, va="bottom")
        if self.note:
            write(
                axes,
                self.note,
                1.1,
                0.5,
                rotation=90,
                va="center",
                color=style.tint(style.ink(), 0.6),
            )
