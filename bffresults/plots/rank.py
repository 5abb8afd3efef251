"""Whether every walker visits every part of the posterior equally often."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import scipy
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..display.numbers import fixed
from ..stats.convergence import MIN_STEPS
from ..stats.mixing import mixing
from ..stats.traces import RANK_BINS, rank_distributions
from . import style
from .canvas import add_line, finished, line, write_centred
from .text import label
from .walker_grid import Entry, cast, draw_grid, heading, sampler_names

if TYPE_CHECKING:
    from ..results import Results

MOST_LINES = 50
CONFIDENCE = 0.95
# A walker's curve makes about as many independent attempts to leave the band.
ATTEMPTS = 16


def plot_rank(results: "Results", names: Iterable[str] | None = None) -> Figure:
    """Each walker's distribution of ranks, less that of all walkers. Mixed ones stay near zero.

    Args:
        names: the parameters to show; by default all, and the log probability.
    """
    chosen = sampler_names(results, names)
    steps, walkers, _ = results.chain.shape
    if steps < MIN_STEPS:
        raise ValueError(f"A rank plot needs at least {MIN_STEPS} steps, but the run has {steps}.")
    columns = results._columns(chosen, sampler_rows=True)
    places, parts, roles = columns.places(chosen), columns.parts, cast(results)
    found = mixing(parts)
    if walkers == 1:
        steps //= 2
        parts = [
            part[: 2 * steps].unflatten(0, (2, steps))[:, :, 0].transpose(0, 1) for part in parts
        ]
    below = rank_distributions(parts).cpu().numpy()[places]
    pooled = below.mean(1)
    excess = below - pooled[:, None]
    effective = walker_ess(found.time.max(0), steps)
    bands = chance_band(pooled, effective[places], below.shape[1])

    fonts = style.Fonts()
    most = 4 if len(chosen) <= 24 else 6
    across = -(-len(chosen) // -(-len(chosen) // most))
    measures = [_measures(*row) for row in found.diagnostics[places].tolist()]
    width = max(
        fonts.em * (10.5 if across > 2 else 16),
        *(label(text, fonts.title).width for text in measures),
    )
    titles = [
        heading(name, width, fonts, text) for name, text in zip(chosen, measures, strict=True)
    ]
    reach = 1.1 * np.fmax(np.abs(excess).max((1, 2)), np.abs(bands).max((1, 2)))
    windows = [
        (-limit, limit) if limit > 0 and text else None
        for limit, text in zip(reach, measures, strict=True)
    ]

    band_style: style.Look = {"facecolor": style.tint(style.ink(), 0.1), "linewidth": 0}
    entries: list[Entry] = [
        (Patch(**band_style), f"within chance ({100 * CONFIDENCE:.0f} % for all walkers)")
    ]
    picked = roles.picked if walkers > 1 else {}
    if len(picked) < below.shape[1]:
        text = "halves of the walker" if walkers == 1 else "walkers"
        if walkers > MOST_LINES:
            text = f"the {MOST_LINES} farthest of {walkers:,} walkers"
        entries.append((line(**roles.crowd | {"linewidth": 1}), text))
    entries += roles.entries if picked else []
    size, axis_names = (width, 8 * fonts.em), ("fractional rank", "Δ ECDF")
    page, panels = draw_grid(titles, windows, (0, 1), axis_names, entries, across, size, fonts)

    ranks = np.linspace(0, 1, RANK_BINS + 1)
    for axes, window, curves, band in zip(panels, windows, excess, bands, strict=True):
        if window is None:
            text = "not finite" if np.isnan(curves).any() else "constant"
            write_centred(axes, text, fonts)
            continue
        axes.fill_between(ranks, *band, **band_style, label="chance")
        farthest = np.argsort(-np.abs(curves).max(1), kind="stable")[:MOST_LINES].tolist()
        crowd = [np.column_stack([ranks, curves[w]]) for w in farthest if w not in picked]
        axes.add_collection(LineCollection(crowd, **roles.crowd, label="walkers"), autolim=False)
        for walker in (w for w in farthest if w in picked):
            look = picked[walker] | {"linewidth": style.line_width(0.7)}
            add_line(axes, ranks, curves[walker], **look, label=f"walker {walker}")
    return finished(page)


def walker_ess(time: np.ndarray, steps: int) -> np.ndarray:
    """A short walker shows only part of its autocorrelation, so that is made up for."""
    time = np.fmax(time, 1)
    effective: np.ndarray = steps / (time * (1 + 6 * time / steps))
    return effective


def chance_band(pooled: np.ndarray, effective: np.ndarray, walkers: int) -> np.ndarray:
    """``(columns, 2, points)``: binomial limits for a walker with so many ``effective`` samples."""
    tail = (1 - CONFIDENCE) / (2 * walkers * ATTEMPTS)
    # The pooled distribution holds the walker itself, which brings the two closer.
    size = np.fmax(effective, 1)[:, None] / (1 - 1 / walkers)
    inside = pooled.clip(1e-9, 1 - 1e-9)
    lower, upper = (
        np.where((1 - share) ** size < tail, scipy.special.bdtrik(tail, size, share), 0)
        for share in (inside, 1 - inside)
    )
    band = np.stack([lower / size, 1 - upper / size], axis=1) - pooled[:, None]
    return np.where((pooled % 1 > 0)[:, None], band, 0)


def _measures(rhat: float, bulk: float, tail: float) -> str:
    return "" if np.isnan(rhat) else f"R-hat {fixed(rhat, 3)}, ESS {np.fmin(bulk, tail):,.0f}"
