"""The Hessian's diagonal from few products: first find each parameter's scale, then probe."""

import numpy as np
import torch
from torch import Tensor

from ..stats.workers import spans
from .hessian import Hessian
from .probing import Estimate, Operator, probe, random_signs, random_sizes, total
from .widths import unit_scale

# The share of the products that finds the scales, and how many of them each round takes.
SCALING_SHARE, SCALING_ROUNDS = 0.2, (2, 2, 2, 3, 4, 5)
# From this round on, the scales are often good enough for its probes to help the estimate.
FIRST_USEFUL_ROUND = 2


def estimate_diagonal(
    hessian: Hessian, products: int, rng: np.random.Generator
) -> tuple[Estimate, Tensor]:
    """And the scale that brings each row of the Hessian to a norm near one."""
    before = hessian.count
    scale, rough = _equilibrate(hessian, int(SCALING_SHARE * products), rng)
    found = probe(scaled(hessian, scale), hessian, products - (hessian.count - before), rng)
    hessian.require_finite(found.values, "second derivative")
    found = Estimate(
        *(part / scale / scale for part in (found.values, found.errors, found.couplings))
    )
    return found if rough is None else _blended(found, rough), scale


def scaled(hessian: Hessian, scale: Tensor) -> Operator:
    return lambda vectors: hessian(vectors * scale).mul_(scale)


def _equilibrate(
    hessian: Hessian, products: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor | None]:
    """Ruiz's iteration on estimated row norms: each round halves the spread of their logarithms.

    Without it, a parameter in small units would drown in the entries of its large classmates.
    The same products give Hutchinson's estimate of the diagonal, which comes second.
    """
    scale, rough, useful = torch.ones_like(hessian.point), torch.zeros_like(hessian.point), 0
    sizes = random_sizes(scale, rng)
    extra = (6,) * min((products - sum(SCALING_ROUNDS)) // 12, 4)
    for turn, count in enumerate((*SCALING_ROUNDS, *extra)):
        if (products := products - count) < 0:
            break
        norms, lengths = torch.zeros_like(scale), sizes * scale
        for span in spans(count, hessian.batch):
            signs = torch.stack([random_signs(scale, rng) for _ in range(span.stop - span.start)])
            images = hessian(probes := signs.mul_(lengths))
            if turn >= FIRST_USEFUL_ROUND:
                rough += total(images / probes)
                useful += len(probes)
            for image in images:
                norms.hypot_(image)  # squares could overflow
        hessian.require_finite(norms, "second derivative")
        scale *= unit_scale(norms.mul_(scale / count**0.5))
    return scale, rough / useful if useful else None


def _blended(found: Estimate, rough: Tensor) -> Estimate:
    """Weighted by inverse variances. Their ratio shows in how far the two estimates differ."""
    differences = rough - found.values
    ratio = float((differences / found.errors).nan_to_num(0).square().mean())
    # The mean square is 1 + ratio of the variances, and the rough one has far fewer probes.
    weight = 1 / max(ratio, 5)
    errors = found.errors * (1 - weight) ** 0.5
    # The couplings to other classes cannot explain this much: the row's main one is a classmate.
    is_hit = differences.abs() > 3 * found.couplings + 100 * errors
    errors = errors.where(~is_hit, differences.abs())
    return Estimate(found.values + weight * differences, errors, found.couplings)
