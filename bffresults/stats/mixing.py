"""What the verdict on a run is drawn from: how each column moves, by walker and in time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .autocorrelation import autocorrelation_time
from .blocks import Parts, block_values, column_count, moves
from .convergence import DIAGNOSTICS, Normalized, chain_moments, diagnostics, map_normalized
from .workers import in_parallel, on_one_thread, spans

QUANTILE_BINS = 32
PERIODS = 16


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

    def describe(series: Tensor, slow: bool) -> Tensor:
        means, within = chain_moments(series)
        time = autocorrelation_time(series, slow=slow, pooled=False)
        first, second = series[:, ::2], series[:, 1::2]
        short = [
            torch.stack([first[..., :window].mean(2), second[..., -window:].mean(2)], 2).flatten(1)
            for window in end_steps(steps)[1:]
        ]
        ends = torch.stack([means, *short], dim=2).flatten(1)
        by_walker = series.view(len(series), walkers, -1)
        ensembles = (ensemble(by_walker[:, members].mean(1, keepdim=True)) for members in groups)
        return torch.cat([within[:, None], time[:, None], ends, *ensembles], dim=1)

    def ensemble(course: Tensor) -> Tensor:
        return torch.stack([chain_moments(course)[1], autocorrelation_time(course)], dim=1)

    def row(scores: Normalized) -> Tensor:
        quantiles = scores.ranked.quantiles([i / QUANTILE_BINS for i in range(QUANTILE_BINS + 1)])
        by_walker = scores.bulk.view(len(quantiles), walkers, -1)
        course = torch.nn.functional.adaptive_avg_pool1d(by_walker.mean(1), periods)
        centred = by_walker - by_walker.mean((1, 2), keepdim=True)
        products = (centred[:, 1:] * centred[:, :-1]).mean((1, 2))
        neighbours = (products / centred.square_().mean((1, 2)))[:, None]
        described = [
            describe(series, scores.block.layout.slow) for series in (scores.bulk, scores.folded)
        ]
        return torch.cat([diagnostics(scores), quantiles, course, neighbours, *described], dim=1)

    rows = map_normalized(row, parts).cpu().numpy()
    widths = [len(DIAGNOSTICS), QUANTILE_BINS + 1, periods, 1]
    table, quantiles, course, neighbours, rest = np.hsplit(rows, np.cumsum(widths))
    both = rest.reshape(len(rows), 2, -1).swapaxes(0, 1)
    ends, ensembles = np.dsplit(both[..., 2:], [2 * walkers * len(end_steps(steps))])
    return Mixing(
        diagnostics=table,
        quantiles=quantiles,
        within=both[..., 0],
        time=both[..., 1],
        ends=ends.reshape(2, len(rows), walkers, 2, -1),
        course=course,
        neighbours=neighbours[:, 0],
        ensembles=ensembles.reshape(2, len(rows), len(groups), 2),
    )


def extremes(parts: Parts) -> Tensor:
    """``(2, columns)``: each column's least and greatest value; NaN if it holds one."""
    steps, walkers, _ = parts[0].shape

    def of_steps(span: slice) -> Tensor:
        # Reducing whole steps first keeps the inner loop long when there are few columns.
        least = torch.cat([part[span].amin(0).amin(0).double() for part in parts])
        greatest = torch.cat([part[span].amax(0).amax(0).double() for part in parts])
        return torch.stack([least, greatest])

    size = block_values(parts[0]) // (walkers * column_count(parts))
    found = torch.stack(in_parallel(of_steps, spans(steps, size)))
    return torch.stack([found[:, 0].amin(0), found[:, 1].amax(0)])


def movement(chain: Tensor) -> Tensor:
    """``(3, walkers)``: how often each moved, its longest stay at one state, and its last."""
    moved = moves([chain])

    def count() -> Tensor:
        step = torch.arange(len(chain), dtype=torch.int32, device=chain.device)
        by_walker = moved.T.contiguous()
        stay = step - (step * by_walker).cummax(1).values + 1
        return torch.stack([by_walker.sum(1) - 1, stay.amax(1), stay[:, -1]])

    return on_one_thread(count)
