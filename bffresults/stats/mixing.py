"""What the verdict on a run is drawn from: how each column moves, by walker and in time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .autocorrelation import autocorrelation_time
from .convergence import DIAGNOSTICS, Normalized, diagnostics, map_normalized
from .parts import Parts
from .series import Series, chain_means, chain_moments, course, during, period_of, rows_of, whole
from .workers import on_one_thread, spans

QUANTILE_BINS = 32
PERIODS = 16
# Whether walkers follow each other shows in this many samples.
PAIRED_SAMPLES = 100_000


@dataclass(frozen=True)
class Mixing:
    """On the host. A leading dimension of 2 stands for the normal scores, then the folded ones."""

    diagnostics: np.ndarray
    """``(columns, 3)``"""
    quantiles: np.ndarray
    """``(columns, QUANTILE_BINS + 1)``, at even shares from the least to the greatest sample."""
    within: np.ndarray
    """``(2, columns)``: the variance within half-walkers."""
    time: np.ndarray
    """``(2, columns)``: the autocorrelation time within half-walkers."""
    ends: np.ndarray
    """``(2, columns, walkers, 2, 3)``: a walker's means over its first and last ``end_steps``."""
    course: np.ndarray
    """``(columns, periods)``: the mean score of all walkers in consecutive periods."""
    neighbours: np.ndarray
    """``(columns,)``: the correlation of each walker with the next, at the same step."""
    ensembles: np.ndarray
    """``(2, columns, groups, 2)``: the variance and the time of a group's mean at each step."""

    @property
    def halves(self) -> np.ndarray:
        """``(2, columns, walkers, 2)``: the mean of each half-walker."""
        return self.ends[..., 0]


def end_steps(steps: int) -> list[int]:
    return [max(1, steps // share) for share in (2, 8, 32)]


def mixing(parts: Parts, groups: Sequence[list[int]] = ()) -> Mixing:
    """``groups`` lists the walkers of each independent run."""
    steps, walkers, _ = parts[0].shape
    periods = min(PERIODS, steps // 2 * 2)

    masks = torch.zeros((len(groups), walkers), dtype=torch.bool, device=parts[0].device)
    for mask, members in zip(masks, groups, strict=True):
        mask[members] = True

    def describe(series: Series, means: Tensor, within: Tensor, time: Tensor) -> Tensor:
        short = []
        for window in end_steps(steps)[1:]:
            first = chain_means(during(series, slice(window)))[:, ::2]
            last = chain_means(during(series, slice(-window, None)))[:, 1::2]
            short.append(torch.stack([first, last], 2).flatten(1))
        ends = torch.stack([means, *short], dim=2).flatten(1)
        ensembles = (ensemble(course(series, walkers, mask), period_of(series)) for mask in masks)
        return torch.cat([within[:, None], time[:, None], ends, *ensembles], dim=1)

    def ensemble(means: Tensor, period: int) -> Tensor:
        series = means[:, None]
        return torch.stack([chain_moments(series)[1], autocorrelation_time(series) * period], 1)

    def row(found: Normalized) -> Tensor:
        assert found.own_times is not None
        shares = [i / QUANTILE_BINS for i in range(QUANTILE_BINS + 1)]
        columns, quantiles = len(found.block.finite), found.block.ranked.quantiles(shares)
        (bulk,), (folded,) = (rows_of(found.scores, half) for half in spans(2 * columns, columns))
        trend = torch.nn.functional.adaptive_avg_pool1d(course(bulk, walkers), periods)
        neighbours = on_one_thread(lambda: _neighbours(bulk))
        described = map(describe, (bulk, folded), found.means, found.within, found.own_times)
        return torch.cat([diagnostics(found), quantiles, trend, neighbours, *described], dim=1)

    rows = map_normalized(row, parts, "Judging the run", own_times=True).cpu().numpy()
    widths = [len(DIAGNOSTICS), QUANTILE_BINS + 1, periods, 1]
    table, quantiles, trend, neighbours, rest = np.hsplit(rows, np.cumsum(widths))
    both = rest.reshape(len(rows), 2, -1).swapaxes(0, 1)
    ends, ensembles = np.dsplit(both[..., 2:], [2 * walkers * len(end_steps(steps))])
    return Mixing(
        diagnostics=table,
        quantiles=quantiles,
        within=both[..., 0],
        time=both[..., 1],
        ends=ends.reshape(2, len(rows), walkers, 2, -1),
        course=trend,
        neighbours=neighbours[:, 0],
        ensembles=ensembles.reshape(2, len(rows), len(groups), 2),
    )


def _neighbours(halves: Series) -> Tensor:
    _, chains, length = halves.shape
    some = whole(during(halves, slice(0, None, -(-chains * length // PAIRED_SAMPLES))))
    centred = (some - some.mean((1, 2), keepdim=True)).view(len(some), chains // 2, -1)
    products = (centred[:, 1:] * centred[:, :-1]).mean((1, 2))
    return (products / centred.square_().mean((1, 2)))[:, None]
