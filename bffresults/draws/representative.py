"""The visited states that together stand best for the posterior.

They minimise the energy distance to the whitened samples (support points, Mak and Joseph 2018):
the mean distance from the chosen to the samples, less half their mean distance to each other.
"""

import numpy as np
import torch
from torch import Tensor

from ..stats.primitives import sqrt_
from ..stats.workers import spans
from .cloud import Cloud, at_shares, distances

# Beyond this, a stratified sample does nearly as well, and states repeat by their weight.
MAX_OPTIMISED = 200
POOL, CANDIDATES, REFERENCES = 40_000, 8000, 3000
EXCHANGES = 1500
MAX_PULLS = 100
# A few support points lie too close to the centre, which biases every curved function of them.
# Small penalties on the errors of their mean, covariance and total variance take most of it out.
MEAN_WEIGHT, COVARIANCE_WEIGHT, TOTAL_VARIANCE_WEIGHT = 0.15, 0.15, 0.08


def representative(
    cloud: Cloud, allowed: Tensor, n: int, rng: np.random.Generator, avoid: Tensor
) -> Tensor:
    """``n`` of the ``allowed`` states. A small set holds none twice, and no row of ``avoid``.

    The choice from the pool is made on the CPU: it goes one member at a time, and a GPU rounds
    differently, so that a seed would pick other states there.
    """
    states, weights = _distinct(cloud.states, cloud.weights * allowed, max(POOL, 4 * n), rng)
    pool = Cloud(states, weights, cloud.dtype)
    white = _whitened(pool)
    order = _spatial_order(white)

    def stratified(count: int) -> Tensor:
        return order[at_shares(weights[order], _even_shares(count, rng))]

    candidates = (states[:, None] != avoid.cpu()).any(2).all(1).nonzero()[:, 0]
    if n > min(MAX_OPTIMISED, len(candidates)) or not white.shape[1]:
        return states[stratified(n)[rng.permutation(n)]]

    # Distances cost more in many dimensions, where more candidates also gain less.
    budget = min(1, 50 / white.shape[1]) ** 0.5
    candidates = candidates[
        rng.permutation(len(candidates))[: max(int(budget * CANDIDATES), 2 * n)]
    ]
    shares = pool.shares
    points, references = white[candidates] - shares @ white, white
    if len(white) > budget * REFERENCES:
        references = white[stratified(int(budget * REFERENCES))]
        shares = torch.full_like(references[:, 0], 1 / len(references))
    references = references - shares @ references
    attraction = [distances(points[rows], references) @ shares for rows in spans(len(points), 32)]
    return states[candidates[_anneal(points, torch.cat(attraction), n, rng)]]


def _whitened(cloud: Cloud) -> Tensor:
    """The states whitened, with the far ones pulled in along their direction from the centre.

    Otherwise one outlier would set the scale, and drag every set toward itself.
    """
    # The state nearest to the medians, unlike those, lies in the subspace of the samples.
    rows = cloud.pick(np.linspace(0, 1, 1001))
    typical = cloud.states[rows]
    deviations = (typical - typical.median(0).values).abs()
    centre = typical[(deviations / deviations.median(0).values).nan_to_num(0).amax(1).argmin()]
    for _ in range(MAX_PULLS):
        offsets = cloud.states - centre
        radii = (offsets @ cloud.whitening).norm(dim=1, keepdim=True)
        limit = 2 * radii[rows].quantile(0.9)
        if not 0 < limit < radii.max() / 2:
            break
        pulled = centre + offsets * (limit / radii).clamp(max=1)
        cloud = Cloud(pulled, cloud.weights, cloud.dtype)
    return cloud.whiten(cloud.states)


def _even_shares(count: int, rng: np.random.Generator) -> np.ndarray:
    return (np.arange(count) + rng.random()) / count


def _distinct(
    states: Tensor, weights: Tensor, limit: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """At most ``limit`` different states, with the weight that each stands for."""
    if len(states) > limit:
        weights = at_shares(weights, _even_shares(limit, rng)).bincount(minlength=len(states))
    states, weights = states[weights > 0].cpu(), weights[weights > 0].cpu()
    rows = (states + 0.0).numpy()  # adding zero makes −0 and 0 the same bytes
    as_bytes = rows.view(f"V{rows[0].nbytes}")[:, 0]
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    totals = weights.new_zeros(len(first)).index_add_(0, torch.from_numpy(group), weights)
    # In order of appearance, a seed picks the same states in any units.
    appearance = first.argsort()
    return states[first[appearance]], totals[appearance]


def _anneal(points: Tensor, attraction: Tensor, n: int, rng: np.random.Generator) -> list[int]:
    """Replace each member in turn by the best candidate, under noise that fades out."""
    count, dim = points.shape
    columns, squares = points.T.contiguous(), points.square().sum(1)
    excess = squares - dim
    covariance_weight, total_weight = COVARIANCE_WEIGHT / dim, TOTAL_VARIANCE_WEIGHT / dim

    def pair_costs(index: int) -> Tensor:
        """What each candidate would add to the cost by standing beside this member."""
        products = points[index] @ columns
        distance = sqrt_(squares.add(products, alpha=-2).add_(squares[index]).abs_())
        moments = products.mul(MEAN_WEIGHT).addcmul_(products, products, value=covariance_weight)
        return moments.addcmul_(excess, excess[index], value=total_weight).sub_(distance)

    with_itself = MEAN_WEIGHT * squares + covariance_weight * squares**2 + total_weight * excess**2
    chosen: list[int] = rng.permutation(count)[:n].tolist()
    pairs = [pair_costs(index) for index in chosen]
    cost = n * (attraction - covariance_weight * squares) + with_itself / 2 + sum(pairs)
    taken = torch.zeros_like(cost)
    taken[chosen] = torch.inf
    noise = points.new_tensor(rng.gumbel(size=2 * count))
    temperatures = dim**0.5 * np.geomspace(0.03, 0.003, max(min(EXCHANGES // n, 150), 4))
    for temperature in [*temperatures, 0, 0, 0]:
        for slot, start in enumerate(rng.integers(count, size=n).tolist()):
            cost -= pairs[slot]
            taken[chosen[slot]] = 0
            shaken = cost.add(noise[start : start + count], alpha=-temperature).add_(taken)
            best = int(shaken.numpy().argmin())
            if best != chosen[slot]:
                chosen[slot], pairs[slot] = best, pair_costs(best)
            taken[best] = torch.inf
            cost += pairs[slot]
    return chosen


def _spatial_order(white: Tensor) -> Tensor:
    """Along a Z curve, so that every stretch of the order is a compact cell."""
    axes = white[:, -24:]
    bits = max(2, 24 // max(axes.shape[1], 1))
    cells = (torch.special.ndtr(axes) * (2**bits - 1)).round().long()
    places = 1 << torch.arange(axes.shape[1], device=white.device)
    key: Tensor = cells.new_zeros(len(cells))
    for bit in reversed(range(bits)):
        key = (key << axes.shape[1]) + ((cells >> bit & 1) * places).sum(1)
    return key.argsort(stable=True)
