"""Random sets from approximations of the posterior, redrawn until they are within bounds."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..stats.ranks import Ranked
from ..stats.repeats import Layout
from .cloud import Cloud, Region

Sampler = Callable[[int, np.random.Generator], Tensor]

# Give up once this many candidates show that fewer than one in a thousand is valid.
PATIENCE, MIN_VALID_SHARE = 20_000, 1e-3
KERNEL_TRIES = 4
MAX_BATCH_VALUES = 2_000_000


def sampler(distribution: str, cloud: Cloud, region: Region, confidence: float) -> Sampler:
    """Random numbers come from NumPy, so that a seed means the same everywhere."""
    size, rank = int(cloud.weights.sum()), len(cloud.colouring)

    def normal(count: int, rng: np.random.Generator) -> Tensor:
        return (
            cloud.mean + cloud.mean.new_tensor(rng.standard_normal((count, rank))) @ cloud.colouring
        )

    def kde(count: int, rng: np.random.Generator) -> Tensor:
        # Scott's bandwidth. The centres shrink by what the kernel adds, to keep the covariance.
        width: float = size ** (-1 / (rank + 4))
        visited = cloud.states[cloud.pick(rng.random(count))]
        centres = (visited - cloud.mean) * math.sqrt(1 - width**2)
        sets, pending = cloud.mean + centres, torch.arange(count, device=centres.device)
        # Redrawing the centre along with the kernel would thin out the mass at the bounds.
        for _ in range(KERNEL_TRIES):
            sets[pending] = centres[pending] + cloud.mean.lerp(normal(len(pending), rng), width)
            pending = pending[~region.contains(sets[pending])]
        return sets

    if distribution != "uniform":
        return {"normal": normal, "kde": kde}[distribution]
    ranked = Ranked(cloud.states.T.contiguous(), Layout(1, size, cloud.weights))
    lower, upper = ranked.quantiles([(1 - confidence) / 2, (1 + confidence) / 2]).T
    return lambda count, rng: lower.lerp(upper, lower.new_tensor(rng.random((count, len(lower)))))


def valid_sets(sample: Sampler, region: Region, n: int, rng: np.random.Generator) -> Tensor:
    def explain(candidates: Tensor) -> str:
        advice = "Check the bounds, or use distribution='representative'."
        return f"{region.blame(candidates)}. {advice}"

    return first_valid(
        lambda count: sample(count, rng), region.contains, explain, n, len(region.names)
    )


def first_valid(
    sample: Callable[[int], Tensor],
    contains: Callable[[Tensor], Tensor],
    explain: Callable[[Tensor], str],
    n: int,
    width: int,
) -> Tensor:
    """``n`` candidates that pass, each of ``width`` values. ``explain`` says why too few do."""
    kept, found, tried, batch = [], 0, 0, n
    while found < n:
        batch = min(max(2 * batch, 64), max(MAX_BATCH_VALUES // width, 64))
        candidates = sample(batch)
        kept.append(candidates[contains(candidates)])
        found, tried = found + len(kept[-1]), tried + batch
        if found < n and tried >= PATIENCE and found < MIN_VALID_SHARE * tried:
            raise ValueError(
                f"Only {found} of {tried:,} candidate sets are valid, mostly because "
                f"{explain(candidates)}"
            )
    return torch.cat(kept)[:n]
