"""Rank-normalized split R-hat with bulk and tail ESS.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16, 667–718.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .autocorrelation import ess
from .blocks import Block, map_columns
from .parts import Parts, column_count
from .ranks import Ranked, RankTable, normal_scores
from .series import Series, chain_moments

DIAGNOSTICS = ("rhat", "ess_bulk", "ess_tail")
MIN_STEPS = 4
TAIL_PERCENTS = (5, 95)


@dataclass(frozen=True)
class Normalized:
    """A block of split chains as normal scores ``(columns, chains, length)``."""

    block: Block
    table: RankTable
    bulk: Series
    folded: Series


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
    return map_columns(of_block, parts, "Autocorrelation")


def undefined(parts: Parts, count: int) -> Tensor:
    """So many statistics of walkers that are too short for them."""
    shape = (column_count(parts), count)
    return torch.full(shape, torch.nan, dtype=torch.float64, device=parts[0].device)


def map_normalized(function: Callable[[Normalized], Tensor], parts: Parts, label: str) -> Tensor:
    """Split, rank-normalize and fold every column, and collect a row of statistics for each."""
    steps, walkers, _ = parts[0].shape
    size = steps // 2 * 2 * walkers
    table = normal_scores(size, parts[0].device)

    def normalize(block: Block) -> Tensor:
        ranked = block.ranked
        median = ranked.at([size // 2 - 1, size // 2]).mean(1, keepdim=True)
        folded = Ranked(ranked.values, ranked.layout, about=median).scores(table)
        return function(Normalized(block, table, ranked.scores(table), folded))

    return map_columns(normalize, parts, label, split=True)


def diagnostics(scores: Normalized) -> Tensor:
    ranked = scores.block.ranked
    # Two-valued samples can fold to a constant, whose R-hat is NaN; fmax passes over it.
    largest_rhat = torch.fmax(rhat(scores.bulk), rhat(scores.folded))
    sizes = ess(_with_tail_indicators(scores), slow=ranked.layout.slow).view(3, -1)
    table = torch.stack([largest_rhat, sizes[0], sizes[1:].amin(0)], dim=1)
    return table.masked_fill_(ranked.constant[:, None], torch.nan)


def rhat(series: Series) -> Tensor:
    length = series.shape[2]
    means, within = chain_moments(series)
    return (means.var(1) / within + (length - 1) / length).sqrt()


def _with_tail_indicators(scores: Normalized) -> list[Series]:
    """The scores, followed by whether each sample is at most the 5 % and the 95 % quantile."""
    block, bulk = scores.block, scores.bulk
    cutoffs = _tail_cutoffs(block.ranked, block.left_out)
    if not isinstance(bulk, Tensor):  # a level may lie on both sides of a cut-off
        return [bulk, *block.series(*(cutoff.ge for cutoff in cutoffs.split(1, dim=1)))]
    # Samples up to a cut-off have scores up to that of their count, and all others lie above.
    counts = block.ranked.count_below(cutoffs, inclusive=True)
    limits = scores.table.of((2 * counts - 2).clamp(min=0)).masked_fill_(counts == 0, -torch.inf)
    series = bulk.new_empty((3, *bulk.shape))
    series[0] = bulk
    torch.le(bulk, limits.T[:, :, None, None], out=series[1:])
    return [series.flatten(0, 1)]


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
