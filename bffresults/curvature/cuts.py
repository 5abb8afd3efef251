"""Catch a log_prob that autograd sees only a part of."""

import math

import numpy as np
import torch
from torch import Tensor

from .hessian import Hessian
from .probing import random_signs


def require_whole_graph(hessian: Hessian, scales: Tensor) -> None:
    """``math.log(sigma)`` counts as a constant, so the derivatives must match plain differences.

    A value that leaves the graph only for a test or a log does no harm, and passes.
    """
    point, sizes = hessian.point, hessian.layout.sizes
    scales = scales.to(point.dtype).where(scales.isfinite(), (point.abs() + 1) / 100)
    # Each tensor gets the same say, or a scalar would vanish beside an image.
    shares = torch.cat([point.new_full((size,), max(size, 1) ** -0.5) for size in sizes])
    direction = random_signs(point, np.random.default_rng(0)) * scales * shares
    curvature = float(hessian(direction[None])[0] @ direction)
    noise = 30 * hessian.precision * (abs(hessian.value) + hessian.size)
    # In standard deviations: short for the fourth derivative, but long for the rounding.
    length = max(noise**0.25, 1e-3) / math.sqrt(max(abs(curvature), 1))
    try:
        ahead, behind = (-hessian.value_at(sign * length * direction) for sign in (1, -1))
    except ValueError:  # outside the support
        return
    slope, bend = length * float(hessian.gradient @ direction), length**2 * curvature
    errors = ((ahead - behind) / 2 - slope, ahead + behind + 2 * hessian.value - bend)
    # Far from zero, the step itself is rounded.
    share = 0.05 + 4 * hessian.precision * float((point / direction).abs().max()) / length
    if max(abs(bend), length**2) * share + noise < max(map(abs, errors)) < math.inf:
        raise ValueError(
            "The derivatives of log_prob do not match its values, because a parameter passes "
            "through math, float(), .item(), .detach() or torch.tensor(). Use torch functions "
            "and torch.stack instead."
        )
