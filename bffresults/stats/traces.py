"""What a run's walkers did over time, and how their ranks are spread, in few enough numbers."""

import numpy as np
import scipy
import torch
from torch import Tensor

from .blocks import Block, Parts, map_columns
from .ranks import Ranked
from .workers import in_parallel, on_one_thread, spans

RANK_BINS = 40
CONFIDENCE = 0.95
# A walker's curve makes about as many independent attempts to leave its band.
ATTEMPTS = 16


def envelope(part: Tensor, stride: int) -> Tensor:
    """``(3, periods, columns)``: the least, mean and greatest value in each ``stride`` steps."""
    whole = len(part) // stride * stride
    per_task = max(1, 1_000_000 // part[:stride].numel())
    tasks = [
        part[span.start * stride : span.stop * stride].unflatten(0, (-1, stride))
        for span in spans(whole // stride, per_task)
    ]
    if whole < len(part):
        tasks.append(part[None, whole:])

    def reduce(periods: Tensor) -> Tensor:
        least, greatest = periods.amin(1).amin(1), periods.amax(1).amax(1)
        return torch.stack([least.double(), periods.double().mean(1).mean(1), greatest.double()])

    return torch.cat(in_parallel(reduce, tasks), dim=1)


def rank_distributions(parts: Parts) -> Tensor:
    """``(columns, walkers, RANK_BINS + 1)``: the share of a walker below each pooled quantile."""
    steps, walkers, _ = parts[0].shape
    size, device = steps * walkers, parts[0].device
    bin_of_rank = on_one_thread(
        lambda: (torch.arange(1, 2 * size, device=device) * RANK_BINS // (2 * size)).byte()
    )

    def below(block: Block) -> Tensor:
        bins = Ranked(block.values, block.layout).scores(bin_of_rank).long()
        counts = bins.new_zeros((len(bins), walkers, RANK_BINS + 1))
        counts.scatter_add_(2, bins.add_(1), bins.new_ones(()).expand_as(bins))
        return counts.cumsum(2).flatten(1).double() / steps

    return map_columns(below, parts).view(-1, walkers, RANK_BINS + 1)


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
