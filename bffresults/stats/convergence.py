"""Rank-normalized split R-hat with bulk and tail ESS.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16, 667–718.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import ge

import torch
from torch import Tensor

from .autocorrelation import effective_size, ess, spread_of, times_given
from .blocks import Block, TallBlock
from .parts import Parts, column_count
from .passes import Work, map_columns
from .primitives import compare
from .ranks import Ranked
from .scores import RankTable, normal_scores
from .series import Series, chain_means, chain_moments, rows_of

DIAGNOSTICS = ("rhat", "ess_bulk", "ess_tail")
MIN_STEPS = 4
TAIL_PERCENTS = (5, 95)


@dataclass(frozen=True)
class Normalized:
    """A block of split chains as scores. A leading 2 stands for the normal, then the folded."""

    block: Block
    scores: list[Series]
    """``(2 × columns, chains, length)`` together."""
    means: Tensor
    """``(2, columns, chains)``"""
    within: Tensor
    """``(2, columns)``: the variance within the chains."""
    times: Tensor
    """``(3, columns)``: the autocorrelation time of each tail, then of the normal scores."""
    own_times: Tensor | None
    """``(2, columns)``, if asked for: the times within the chains."""


def diagnose(parts: Parts) -> Tensor:
    """``(columns, 3)``, as named in ``DIAGNOSTICS``."""
    if len(parts[0]) < MIN_STEPS:
        return undefined(parts, len(DIAGNOSTICS))
    return map_normalized(diagnostics, parts, "R-hat and ESS")


def times(parts: Parts) -> Tensor:
    """``(columns, 1)``: steps per effective sample for the mean, from whole walkers."""

    def of_block(block: Block) -> Tensor:
        low, high = block.extremes()
        first, reach = block.during(slice(1))[:, :1], (high - low).where(high > low, 1)
        series = block.series(lambda values: (values - first).div_(reach))
        time = block.layout.size / ess(series, slow=block.layout.slow)
        return time[:, None].where(high > low, torch.nan)

    if len(parts[0]) < MIN_STEPS:
        return undefined(parts, 1)
    return map_columns(of_block, parts, Work("Autocorrelation", sorts=False))


def undefined(parts: Parts, count: int) -> Tensor:
    """So many statistics of walkers that are too short for them."""
    shape = (column_count(parts), count)
    return torch.full(shape, torch.nan, dtype=torch.float64, device=parts[0].device)


def map_normalized(
    function: Callable[[Normalized], Tensor], parts: Parts, label: str, *, own_times: bool = False
) -> Tensor:
    """Split, rank-normalize and fold every column, and collect a row of statistics for each."""
    steps, walkers, _ = parts[0].shape
    table = normal_scores(steps // 2 * 2 * walkers, parts[0].device)
    work = Work(label, split=True)
    return map_columns(lambda block: function(_normalize(block, table, own_times)), parts, work)


def diagnostics(found: Normalized) -> Tensor:
    layout = found.block.layout
    rhats = (found.means.var(2) / found.within + (layout.length - 1) / layout.length).sqrt()
    sizes = effective_size(found.times, layout.size)
    # Two-valued samples can fold to a constant, whose R-hat is NaN; fmax passes over it.
    table = torch.stack([torch.fmax(rhats[0], rhats[1]), sizes[2], sizes[:2].amin(0)], dim=1)
    return table.masked_fill_(found.block.ranked.constant[:, None], torch.nan)


def _normalize(block: Block, table: RankTable, own_times: bool) -> Normalized:
    layout, columns = block.ranked.layout, len(block.finite)
    series = _series(block, table)
    tails, scores = rows_of(series, slice(2 * columns)), rows_of(series, slice(2 * columns, None))
    means, within = map(torch.cat, zip(*map(chain_moments, scores), strict=True))
    # Without the spread between the chains, a time is the one within them.
    weights = means.new_tensor([[1, 1, 1, 0], [1, 1, 0, 0]] if own_times else [[1, 1, 1]])
    timed = slice(weights.shape[1] * columns)
    all_means = torch.cat([*map(chain_means, tails), means])[timed]
    between = weights.repeat_interleave(columns, dim=1) * spread_of(all_means)
    times = times_given(rows_of(series, timed), all_means, between, layout.slow)
    times = times.view(*weights.shape, columns)
    own = times[1, 2:] if own_times else None
    return Normalized(
        block, scores, means.view(2, columns, -1), within.view(2, -1), times[0, :3], own
    )


def _series(block: Block, table: RankTable) -> list[Series]:
    """Four kinds of rows: at most the 5 % quantile, at most the 95 %, scores, folded scores."""
    ranked, layout = block.ranked, block.ranked.layout

    def folded() -> Ranked:
        median = ranked.at([layout.size // 2 - 1, layout.size // 2]).mean(1, keepdim=True)
        return Ranked(ranked.values, layout, about=median)

    if isinstance(block, TallBlock):  # a level may lie on both sides of a cut-off
        cutoffs = _tail_cutoffs(ranked, block.left_out)
        tails = block.series(*(partial(compare, cutoff, ge) for cutoff in cutoffs.split(1, dim=1)))
        return [*tails, *(layout.unfold(ranks.scores(table)) for ranks in (ranked, folded()))]
    series = ranked.values.new_empty((4, len(ranked.values), layout.size), dtype=torch.float32)
    ranked.unfolded_scores(table, series[2])
    folded().unfolded_scores(table, series[3])
    cutoffs = _tail_cutoffs(ranked, block.left_out)
    # Samples up to a cut-off have scores up to that of their count, and all others lie above.
    counts = ranked.count_below(cutoffs, inclusive=True)
    limits = table.of((2 * counts - 2).clamp(min=0)).masked_fill_(counts == 0, -torch.inf)
    torch.le(series[2], limits.T[..., None], out=series[:2])
    return [series.view(-1, layout.chains, layout.length)]


def _tail_cutoffs(ranked: Ranked, left_out: Tensor) -> Tensor:
    """The largest samples at or below the tail quantiles, which count the left-out step too."""
    size, extra = ranked.layout.size, left_out.shape[1]
    ranks = [(size + extra - 1) * percent // 100 for percent in TAIL_PERCENTS]
    if not extra:
        return ranked.exactly_at(ranks)
    cutoffs = []
    for rank in ranks:
        # The extra values shift a rank by at most their number.
        start = max(0, rank - extra)
        window = ranked.exactly_at(torch.arange(start, min(rank + 1, size), device=left_out.device))
        cutoffs.append(torch.cat([window, left_out], 1).kthvalue(rank - start + 1, 1).values)
    return torch.stack(cutoffs, dim=1)
