"""Rank-normalized split R-hat with bulk and tail ESS.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16, 667–718.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .autocorrelation import ess
from .blocks import Block, Parts, column_count, map_columns
from .ranks import Ranked, normal_scores

DIAGNOSTICS = ("rhat", "ess_bulk", "ess_tail")
MIN_STEPS = 4
TAIL_PERCENTS = (5, 95)


@dataclass(frozen=True)
class Normalized:
    """A block of split chains as normal scores ``(columns, chains, length)``."""

    block: Block
    ranked: Ranked
    table: Tensor
    bulk: Tensor
    folded: Tensor


def diagnose(parts: Parts) -> Tensor:
    """``(columns, 3)``, as named in ``DIAGNOSTICS``."""
    if len(parts[0]) < MIN_STEPS:
        shape = (column_count(parts), len(DIAGNOSTICS))
        return parts[0].new_full(shape, torch.nan, dtype=torch.float64)
    return map_normalized(diagnostics, parts)


def times(parts: Parts) -> Tensor:
    """``(columns, 1)``: steps per effective sample for the mean, from whole walkers."""

    def of_block(block: Block) -> Tensor:
        shifted = block.values - block.values[:, :1]
        reach = shifted.abs().amax(1, keepdim=True)
        series = block.layout.unfold(shifted.div_(reach.where(reach > 0, 1)).float())
        time = block.layout.size / ess(series, slow=block.layout.slow)
        return time[:, None].where(reach > 0, torch.nan)

    if len(parts[0]) < MIN_STEPS:
        return parts[0].new_full((column_count(parts), 1), torch.nan, dtype=torch.float64)
    return map_columns(of_block, parts)


def map_normalized(function: Callable[[Normalized], Tensor], parts: Parts) -> Tensor:
    """Split, rank-normalize and fold every column, and collect a row of statistics for each."""
    steps, walkers, _ = parts[0].shape
    size = steps // 2 * 2 * walkers
    table = normal_scores(size, parts[0].device)

    def normalize(block: Block) -> Tensor:
        ranked = Ranked(block.values, block.layout)
        median = ranked.at([size // 2 - 1, size // 2]).mean(1, keepdim=True)
        folded = Ranked(block.values, block.layout, about=median).scores(table)
        return function(Normalized(block, ranked, table, ranked.scores(table), folded))

    return map_columns(normalize, parts, split=True)


def diagnostics(scores: Normalized) -> Tensor:
    # Two-valued samples can fold to a constant, whose R-hat is NaN; fmax passes over it.
    largest_rhat = torch.fmax(rhat(scores.bulk), rhat(scores.folded))
    sizes = ess(_with_tail_indicators(scores), slow=scores.block.layout.slow).view(3, -1)
    table = torch.stack([largest_rhat, sizes[0], sizes[1:].amin(0)], dim=1)
    return table.masked_fill_(scores.ranked.constant[:, None], torch.nan)


def chain_moments(series: Tensor) -> tuple[Tensor, Tensor]:
    """Each chain's mean, and the mean of the chains' variances."""
    _, chains, length = series.shape
    # Measured from its first value, a chain that never moves has a variance of exactly zero.
    shifted = series - series[:, :, :1]
    offsets = shifted.mean(2, keepdim=True)
    squares = shifted.sub_(offsets).square_().sum((1, 2)).double()
    return offsets[:, :, 0].double() + series[:, :, 0], squares / (chains * (length - 1))


def rhat(series: Tensor) -> Tensor:
    length = series.shape[2]
    means, within = chain_moments(series)
    return (means.var(1) / within + (length - 1) / length).sqrt()


def _with_tail_indicators(scores: Normalized) -> Tensor:
    """The scores, followed by whether each sample is at most the 5 % and the 95 % quantile."""
    ranked, bulk = scores.ranked, scores.bulk
    # Samples up to a cut-off have scores up to that of their count, and all others lie above.
    counts = ranked.count_below(_tail_cutoffs(ranked, scores.block.left_out), inclusive=True)
    limits = scores.table.take((2 * counts - 2).clamp(min=0)).masked_fill_(counts == 0, -torch.inf)
    series = bulk.new_empty((3, *bulk.shape))
    series[0] = bulk
    torch.le(bulk, limits.T[:, :, None, None], out=series[1:])
    return series.flatten(0, 1)


def _tail_cutoffs(ranked: Ranked, left_out: Tensor) -> Tensor:
    """The largest samples at or below the tail quantiles, which count the left-out step too."""
    size, extra = ranked.layout.size, left_out.shape[1]
    ranks = [(size + extra - 1) * percent // 100 for percent in TAIL_PERCENTS]
    if not extra:
        return ranked.at(ranks)
    cutoffs = []
    for rank in ranks:
        # The extra values shift a rank by at most their number.
        start = max(0, rank - extra)
        window = ranked.at(torch.arange(start, min(rank + 1, size), device=left_out.device))
        cutoffs.append(torch.cat([window, left_out], 1).kthvalue(rank - start + 1, 1).values)
    return torch.stack(cutoffs, dim=1)
