"""Each parameter and the log probability, step by step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..checks.verdict import Verdict
from ..parameters.space import LOG_PROB
from ..stats.parts import states_at
from ..stats.traces import envelope
from . import style
from .canvas import Entry, add_line, finished, line, write_centred
from .cast import Cast, cast
from .choosing import chosen_names
from .grid import draw_grid, heading
from .naming import Metadata, Naming
from .posterior import Interval, padded

if TYPE_CHECKING:
    from ..results import Results

# More lines than this are one blur. The band behind them covers every walker and every step.
LINES, MOST_PICKED = 8, 12
PERIODS = 250
# A longer run's walkers are judged on this many values, evenly thinned.
JUDGED_VALUES = 3_000_000
# The points of all lines together, which keeps a PDF small.
POINT_BUDGET = 40_000


@dataclass(frozen=True)
class Course:
    """One parameter over the run."""

    steps: np.ndarray
    walkers: dict[int, np.ndarray]
    """The values of some walkers at those steps."""
    periods: np.ndarray
    band: np.ndarray
    """``(3, periods)``: the least, mean and greatest value about each of those steps."""

    @cached_property
    def window(self) -> Interval | None:
        """The whole range, unless a few values lie so far out that they flatten the rest."""
        values = np.concatenate([*self.walkers.values(), self.band[0], self.band[2]])
        values = values[np.isfinite(values)]
        if not len(values):
            return None
        low, high = np.quantile(values, [0.06, 0.94])
        # A walker that keeps far from the rest is what the figure is for.
        finite = (walker[np.isfinite(walker)] for walker in self.walkers.values())
        ends = [low, high, *(np.median(walker) for walker in finite if len(walker))]
        low, high = min(ends), max(ends)
        outside = np.maximum(low - values, values - high)
        near = values if outside.max() <= 6 * (high - low) else values[outside <= 2 * (high - low)]
        low, high = (near.min(), near.max()) if low < high else (values.min(), values.max())
        return padded(low, high, 0.06)

    @property
    def beyond(self) -> np.ndarray:
        """``(2, periods)``: where the band leaves the window, below and above."""
        low, high = self.window or (np.nan, np.nan)
        return ~np.stack([self.band[0] >= low, self.band[2] <= high])


def plot_trace(
    results: "Results", names: Iterable[str] | None = None, *, plot_metadata: Metadata | None = None
) -> Figure:
    """The walkers' course, with those picked out that ``check()`` finds stuck or straying.

    Args:
        names: the parameters to show; by default all. The log probability always comes last.
        plot_metadata: labels, as for ``plot_marginals``.
    """
    asked = chosen_names(results, names, sampler_rows=True)
    chosen = [*(name for name in asked if name != LOG_PROB), *results._log_prob_row]
    steps, walkers, _ = results.chain.shape
    roles = cast(results, _quick_verdict(results))
    others = [walker for walker in range(walkers) if walker not in roles.picked]
    count = min(len(others), LINES)
    shown = [others[k * len(others) // count] for k in range(count)] + [*roles.picked][:MOST_PICKED]
    stride = -(-steps // int(np.clip(POINT_BUDGET / (len(chosen) * len(shown)), 150, 1000)))
    period = -(-steps // PERIODS)
    courses = _courses(results, chosen, shown, stride, period)
    # The mean of a few values would only be one more jagged line.
    with_mean = walkers * period >= 16

    entries: list[Entry] = [(Patch(**_band_style(roles)), "range of all walkers")]
    if count:
        text = "walkers" if count == len(others) else f"{count} of {walkers:,} walkers"
        entries.append((line(**roles.crowd | {"linewidth": 1}), text))
    entries += [(line(**_mean_style()), "mean")] * with_mean + roles.entries
    if any(course.window and course.beyond.any() for course in courses):
        entries.append((line(**_beyond_style(), marker="^"), "off the scale, or not finite"))

    fonts = style.Fonts()
    across = 1 + int(np.searchsorted([3, 16, 30], len(chosen)))
    size = (fonts.em * (50, 23, 16, 14)[across - 1], fonts.em * (9 if across == 1 else 6))
    naming = Naming(results._space, plot_metadata)
    titles = [heading(naming.with_unit(name), size[0], fonts) for name in chosen]
    x_name = "saved step" if stride == 1 else f"saved step (lines: 1 in {stride:,})"
    windows = [course.window for course in courses]
    x_window = (0, steps - 1) if steps > 1 else (-1, 1)
    page, panels = draw_grid(
        titles, windows, [(x_window, x_name)] * across, "", entries, size, fonts, 1
    )
    for axes, course in zip(panels, courses, strict=True):
        if course.window is None:
            write_centred(axes, "not finite", fonts)
        else:
            _draw_band(axes, course, course.window, roles, with_mean)
            _draw_walkers(axes, course, roles)
    return finished(page)


def _quick_verdict(results: "Results") -> Verdict:
    stride = min(-(-results.chain.numel() // JUDGED_VALUES), len(results.chain) // 5000)
    if stride >= 4:
        results = results._without_likelihoods().select(thin=stride)
    return results.check()


def _courses(
    results: "Results", names: list[str], walkers: list[int], stride: int, period: int
) -> list[Course]:
    columns, total = results._columns(names, sampler_rows=True), len(results.chain)
    steps = np.union1d(np.arange(0, total, stride), total - 1)
    starts = np.arange(0, total, period)
    centres = (starts + np.minimum(starts + period, total) - 1) / 2
    centres[[0, -1]] = 0, total - 1
    bands = envelope(columns.parts, period).cpu().numpy()
    states = states_at(columns.parts, steps[:, None], np.array(walkers))
    lines = torch.cat([tensor.double() for tensor in states], 2).cpu().numpy()
    return [
        Course(
            steps, dict(zip(walkers, lines[..., place].T, strict=True)), centres, bands[..., place]
        )
        for place in columns.places(names)
    ]


def _band_style(roles: Cast) -> style.Look:
    return {"facecolor": style.tint(roles.crowd["color"], 0.25), "linewidth": 0}


def _mean_style() -> style.Look:
    return {"color": style.ink(), "linewidth": style.line_width(0.5)}


def _beyond_style() -> style.Look:
    return {"color": style.ink(), "linestyle": "none", "markersize": 3.5, "markeredgewidth": 0}


def _draw_band(axes: Axes, course: Course, window: Interval, roles: Cast, with_mean: bool) -> None:
    low, high = window
    least, mean, greatest = course.band.clip(2 * low - high, 2 * high - low)
    axes.fill_between(course.periods, least, greatest, **_band_style(roles), label="range")
    if with_mean:
        add_line(axes, course.periods, mean, **_mean_style(), label="mean", zorder=2.5)
    for outside, share, marker in zip(course.beyond, (0.04, 0.96), "v^", strict=True):
        if outside.any():
            heights = np.full(outside.sum(), low + share * (high - low))
            look = _beyond_style() | {"marker": marker, "zorder": 4, "clip_on": False}
            add_line(axes, course.periods[outside], heights, **look, label="beyond")


def _draw_walkers(axes: Axes, course: Course, roles: Cast) -> None:
    is_crowded = len(course.walkers.keys() - roles.picked) > 0
    for walker, values in course.walkers.items():
        look = roles.picked.get(walker, roles.crowd) | {"marker": "." * (len(values) == 1)}
        on_top = is_crowded and walker in roles.picked
        add_line(axes, course.steps, values, **look, label=f"walker {walker}", zorder=2 + on_top)
