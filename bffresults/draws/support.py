"""Whether parameter sets fall where the chain has been."""

import numpy as np
import torch
from torch import Tensor

from .cloud import Cloud, at_shares, distances

REFERENCES, PROBES, MIN_STATES = 2000, 400, 50
# A set is judged by the distance within which it finds this share of the states.
NEIGHBOURHOOD = 0.015


def remote(cloud: Cloud, sets: Tensor) -> Tensor:
    """Which sets have fewer states around them than 99 % of the chain's own states have."""
    if len(cloud.states) < MIN_STATES or not len(cloud.colouring):
        return sets.new_zeros(len(sets), dtype=torch.bool)
    # States are compared with other stretches of the chain, not with their own next steps.
    rng = np.random.default_rng(0)
    stretch = np.arange(len(cloud.states)) * 200 // len(cloud.states)
    is_probe = torch.from_numpy(stretch % 4 == 1).to(sets.device)

    def some(mask: Tensor, count: int) -> Tensor:
        shares = (np.arange(count) + rng.random(count)) / count
        return cloud.whiten(cloud.states[at_shares(cloud.weights * mask, shares).unique()])

    references = some(~is_probe, REFERENCES)

    def isolation(points: Tensor) -> Tensor:
        count = max(5, round(NEIGHBOURHOOD * len(references)))
        return (
            distances(points, references)
            .topk(min(count, len(references)), largest=False)
            .values[:, -1]
        )

    return isolation(cloud.whiten(sets)) > isolation(some(is_probe, PROBES)).quantile(0.99)
