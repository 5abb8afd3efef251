"""What a run's walkers did over time, and how their ranks are spread, in few enough numbers."""

from itertools import pairwise, starmap

import numpy as np
import scipy
import torch
from torch import Tensor

from .blocks import Block
from .parts import Parts, over_steps, step_spans
from .passes import Work, map_columns
from .scores import RankTable
from .series import chain_sums, halved

RANK_BINS = 40
CONFIDENCE = 0.95
# A walker's curve makes about as many independent attempts to leave its band.
ATTEMPTS = 16


def envelope(parts: Parts, stride: int) -> Tensor:
    """``(3, periods, columns)``: the least, mean and greatest value in each ``stride`` steps."""
    steps, walkers, _ = parts[0].shape
    size, whole = step_spans(parts)[0].stop, steps // stride * stride
    # A stretch holds whole periods, or lies within one.
    starts = {*range(0, whole, max(size // stride, 1) * stride), whole, steps}
    starts.update(range(0, steps, size) if size < stride else ())
    stretches = list(starmap(slice, pairwise(sorted(starts))))

    def reduce(stretch: slice, tensors: list[Tensor]) -> Tensor:
        found = []
        for tensor in tensors:
            periods = tensor.unflatten(0, (-1, min(stride, len(tensor))))
            least, greatest = periods.amin(1).amin(1), periods.amax(1).amax(1)
            length = min(stride, steps - stretch.start // stride * stride)
            share = periods.double().sum(1).sum(1) / (length * walkers)
            found.append(torch.stack([least.double(), share, greatest.double()]))
        return torch.cat(found, dim=2)

    bands: list[Tensor] = []
    for stretch, band in zip(stretches, over_steps(reduce, parts, stretches), strict=True):
        if stretch.start % stride:
            low, mean, high = bands.pop()
            band = torch.stack([low.minimum(band[0]), mean + band[1], high.maximum(band[2])])
        bands.append(band.clone())  # frees the worker's heap, as in Tiled.map
    return torch.cat(bands, dim=1)


def rank_distributions(parts: Parts) -> Tensor:
    """``(columns, walkers, RANK_BINS + 1)``: the share of a walker below each pooled quantile.

    The halves of a lone walker count as two.
    """
    steps, walkers, _ = parts[0].shape
    if is_alone := walkers == 1:
        steps = steps // 2 * 2
        parts = [part[:steps] for part in parts]
    size = steps * walkers

    def bin_of(half_ranks: Tensor) -> Tensor:
        return half_ranks.add_(1).mul_(RANK_BINS).div_(2 * size).floor_().add_(1)

    def count(bins: Tensor) -> Tensor:
        counts = bins.new_zeros((*bins.shape[:2], RANK_BINS + 1), dtype=torch.int64)
        return counts.scatter_add_(2, bins.long(), counts.new_ones(()).expand_as(bins))

    def below(block: Block) -> Tensor:
        bins = block.ranked.layout.unfold(block.ranked.scores(table))
        bins = halved(bins) if is_alone else bins
        return chain_sums(count, bins).cumsum(2).flatten(1).double() / bins.shape[2]

    table = RankTable(bin_of, size, parts[0].device)
    return map_columns(below, parts, Work("Ranks")).view(-1, walkers + is_alone, RANK_BINS + 1)


def chance_band(pooled: np.ndarray, time: np.ndarray, steps: int, walkers: int) -> np.ndarray:
    """``(columns, 2, points)``: binomial limits on a walker's distribution less the ``pooled``."""
    tail = (1 - CONFIDENCE) / (2 * walkers * ATTEMPTS)
    time = np.fmax(time, 1)
    # A short walker shows only part of its autocorrelation time.
    effective = (steps / (time * (1 + 6 * time / steps))).clip(min=1)
    # The pooled distribution holds the walker itself, which brings the two closer.
    size = effective[:, None] / (1 - 1 / walkers)
    inside = pooled.clip(1e-9, 1 - 1e-9)
    lower, upper = (
        np.where((1 - share) ** size < tail, scipy.special.bdtrik(tail, size, share), 0)
        for share in (inside, 1 - inside)
    )
    band = np.stack([lower / size, 1 - upper / size], axis=1) - pooled[:, None]
    return np.where((pooled % 1 > 0)[:, None], band, 0)
