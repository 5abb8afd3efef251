"""Whether every walker visits every part of the posterior equally often."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..display.formats import measures
from ..stats.convergence import MIN_STEPS
from ..stats.traces import CONFIDENCE, RANK_BINS, chance_band, rank_distributions
from . import style
from .canvas import Entry, add_line, balanced_columns, finished, line, write_centred
from .cast import Cast, cast
from .choosing import chosen_names
from .grid import draw_grid, heading
from .naming import Metadata, Naming
from .posterior import Interval
from .text import label

if TYPE_CHECKING:
    from ..results import Results

MOST_LINES = 50


@dataclass(frozen=True)
class Spread:
    """How one parameter's ranks are spread over the walkers."""

    excess: np.ndarray
    """``(walkers, points)``"""
    band: np.ndarray
    measures: str
    """Empty for a column that is constant or not finite."""

    @property
    def window(self) -> Interval | None:
        reach = 1.1 * max(np.abs(self.excess).max(), np.abs(self.band).max())
        return (-reach, reach) if reach > 0 and self.measures else None


def plot_rank(
    results: "Results", names: Iterable[str] | None = None, *, plot_metadata: Metadata | None = None
) -> Figure:
    """Each walker's distribution of ranks, less that of all walkers. Mixed ones stay near zero.

    Args:
        names: the parameters to show; by default all, and the log probability.
        plot_metadata: labels, as for ``plot_marginals``.
    """
    chosen, naming = (
        chosen_names(results, names, sampler_rows=True),
        Naming(results._space, plot_metadata),
    )
    spreads, roles, fonts = _spreads(results, chosen), cast(results, results.check()), style.Fonts()
    across = balanced_columns(len(chosen), 4 if len(chosen) <= 24 else 6)
    width = max(
        fonts.em * (10.5 if across > 2 else 16),
        *(label(spread.measures, fonts.title).width for spread in spreads),
    )
    titles = [
        heading(naming.name(name), width, fonts, spread.measures)
        for name, spread in zip(chosen, spreads, strict=True)
    ]
    walkers = results.chain.shape[1]
    if walkers == 1:
        roles = Cast({}, roles.crowd, [])
    windows, size = [spread.window for spread in spreads], (width, 8 * fonts.em)
    x_axes, entries = [((0.0, 1.0), "fractional rank")] * across, _entries(roles, walkers)
    page, panels = draw_grid(titles, windows, x_axes, "Δ ECDF", entries, size, fonts)
    for axes, spread in zip(panels, spreads, strict=True):
        if spread.window:
            _draw_spread(axes, spread, roles)
        else:
            write_centred(
                axes, "not finite" if np.isnan(spread.excess).any() else "constant", fonts
            )
    return finished(page)


def _spreads(results: "Results", names: list[str]) -> list[Spread]:
    steps, walkers, _ = results.chain.shape
    if steps < MIN_STEPS:
        raise ValueError(f"A rank plot needs at least {MIN_STEPS} steps, but the run has {steps}.")
    # A noise has the ranks of its logarithm, which the verdict has diagnosed already.
    names = results._space.as_sampled(names)
    columns, evidence = results._columns(names, sampler_rows=True), results._evidence
    assert evidence.mixing is not None
    judged = {name: row for row, name in enumerate(evidence.names)}
    rows, parts = [judged[name] for name in columns.names], columns.parts
    diagnostics, time = evidence.mixing.diagnostics[rows], evidence.mixing.time.max(0)[rows]
    if walkers == 1:
        steps, walkers = steps // 2, 2
    below = rank_distributions(parts).cpu().numpy()
    pooled = below.mean(1)
    bands = chance_band(pooled, time, steps, walkers)
    return [
        Spread(below[place] - pooled[place], bands[place], _measures(*diagnostics[place]))
        for place in columns.places(names)
    ]


def _measures(rhat: float, bulk: float, tail: float) -> str:
    return "" if np.isnan(rhat) else measures(rhat, np.fmin(bulk, tail))


def _band_style() -> style.Look:
    return {"facecolor": style.tint(style.ink(), 0.1), "linewidth": 0}


def _entries(roles: Cast, walkers: int) -> list[Entry]:
    text = f"within chance ({100 * CONFIDENCE:.0f} % for all walkers)"
    entries: list[Entry] = [(Patch(**_band_style()), text)]
    if len(roles.picked) < walkers:
        text = "halves of the walker" if walkers == 1 else "walkers"
        if walkers > MOST_LINES:
            text = f"the {MOST_LINES} farthest of {walkers:,} walkers"
        entries.append((line(**roles.crowd | {"linewidth": 1}), text))
    return entries + roles.entries


def _draw_spread(axes: Axes, spread: Spread, roles: Cast) -> None:
    ranks, curves = np.linspace(0, 1, RANK_BINS + 1), spread.excess
    axes.fill_between(ranks, *spread.band, **_band_style(), label="chance")
    farthest = np.argsort(-np.abs(curves).max(1), kind="stable")[:MOST_LINES].tolist()
    crowd = [np.column_stack([ranks, curves[w]]) for w in farthest if w not in roles.picked]
    axes.add_collection(LineCollection(crowd, **roles.crowd, label="walkers"), autolim=False)
    for walker in (w for w in farthest if w in roles.picked):
        look = roles.picked[walker] | {"linewidth": style.line_width(0.7)}
        add_line(axes, ranks, curves[walker], **look, label=f"walker {walker}")
