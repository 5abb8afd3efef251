"""What a run's walkers did over time, and how their ranks are spread, in few enough numbers."""

import torch
from torch import Tensor

from .blocks import Block, Parts, map_columns
from .ranks import Ranked
from .workers import in_parallel, on_one_thread, spans

RANK_BINS = 40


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
