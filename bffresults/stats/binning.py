"""The range, the knots and the bin counts of each segment, for a spline to be fitted to."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from .logspline import INTERVALS
from .ranks import Ranked
from .segments import Segments

KNOT_QUANTILES = 96


def _at(ranked: Ranked, segments: Segments, shares: Tensor) -> Tensor:
    """``(columns, segments, k)``: the samples at these shares of each segment."""
    last = (segments.stop - segments.start - 1)[..., None]
    ranks = segments.start[..., None] + (shares * last).round().long()
    return ranked.at(ranks.flatten(1)).view(ranks.shape)


def quantile_nodes(ranked: Ranked, segments: Segments) -> tuple[Tensor, Tensor]:
    """Quantiles that crowd toward both ends of each segment, and their probabilities."""
    reach = (segments.stop - segments.start + 1).double().log()[..., None]
    even = torch.linspace(-1, 1, KNOT_QUANTILES + 1, dtype=reach.dtype, device=reach.device)
    shares = (reach * even).sigmoid()
    stretched = (shares - shares[..., :1]) / (shares[..., -1:] - shares[..., :1])
    return _at(ranked, segments, stretched), shares


def domain(
    ranked: Ranked,
    segments: Segments,
    effective: Tensor,
    room: tuple[Tensor, Tensor],
) -> tuple[Tensor, Tensor]:
    """Go a few effective samples past the extremes, and on to a bound that is nearly reached."""
    low, high = _at(ranked, segments, effective.new_tensor([0, 1])).unbind(-1)
    shares = (effective.new_tensor([2, 15]) / effective[..., None]).clamp(max=0.5)
    inward_left = _at(ranked, segments, shares) - low[..., None]
    inward_right = high[..., None] - _at(ranked, segments, 1 - shares)
    least = (high - low) * (2 / effective).square().clamp(max=0.5)

    def extend(end: Tensor, limit: Tensor, inward: Tensor, direction: int) -> Tensor:
        margin = inward[..., 0].maximum(least)
        reached = (limit - end).abs() <= inward[..., 1].maximum(margin)
        return limit.where(reached, end + direction * margin)

    return extend(low, room[0], inward_left, -1), extend(high, room[1], inward_right, 1)


def knots_between(nodes: Tensor, shares: Tensor) -> Tensor:
    """Knots on [0, 1], between even spacing and even shares of the samples."""
    nodes[..., 0], nodes[..., -1] = 0, 1
    # A third of the knots follows the samples at any scale; the rest reach valleys and tails.
    by_rank, by_value = (
        normalize(nodes.diff() ** power * shares.diff() ** 0.3, p=1, dim=-1, eps=0)
        for power in (0.02, 0.55)
    )
    length = (by_rank + 2 * by_value).cumsum(-1)
    length = pad(length / length[..., -1:], (1, 0))
    even = torch.linspace(0, 1, INTERVALS + 1, dtype=nodes.dtype, device=nodes.device)
    knots = interpolate(even.expand(*nodes.shape[:-1], -1), length, nodes)
    knots[..., 0], knots[..., -1] = 0, 1
    return knots


def binned(ranked: Ranked, segments: Segments, edges: Tensor) -> Tensor:
    """The share of each segment's samples in each bin.

    The distribution function runs straight between the mean ranks of distinct values, so that
    rounded or repeated values spread over the bins around them.
    """
    flat = edges.flatten(1)
    below = ranked.count_below(flat)
    left = ranked.at((below - 1).clamp(min=0))
    right = ranked.at(below.clamp(max=ranked.layout.size - 1))
    left_rank = (ranked.count_below(left) + below) / 2.0
    right_rank = (ranked.count_below(right, inclusive=True) + below) / 2.0
    fraction = ((flat - left) / (right - left)).nan_to_num(0, 0, 0)
    rank = torch.lerp(left_rank.double(), right_rank.double(), fraction).view(edges.shape)
    start, stop = segments.start[..., None], segments.stop[..., None]
    below = below.view(edges.shape)
    rank = rank.where((below > start) & (below < stop), below.clamp(start, stop))
    rank[..., :1], rank[..., -1:] = start, stop
    return rank.diff() / (stop - start)


def interpolate(x: Tensor, known_x: Tensor, known_y: Tensor) -> Tensor:
    """Linear interpolation along the last dimension, row by row."""
    right = torch.searchsorted(known_x, x.contiguous()).clamp(1, known_x.shape[-1] - 1)
    x0, x1 = known_x.gather(-1, right - 1), known_x.gather(-1, right)
    fraction = ((x - x0) / (x1 - x0)).nan_to_num(0).clamp(0, 1)
    return torch.lerp(known_y.gather(-1, right - 1), known_y.gather(-1, right), fraction)
