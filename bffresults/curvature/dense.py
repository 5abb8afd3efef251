"""Exact widths from the whole Hessian, once its units are scaled out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .widths import Widths, conditional, flat_limit, unit_scale

Remeasure = Callable[[Tensor, Tensor], Tensor | None]
"""A step and directions (k, size) → the curvature along each after that step, if it can be had."""
# A larger curvature than this, between parameters of unit curvature, is no artefact.
SOFT = 0.1


def dense_widths(
    matrix: Tensor,
    gradient: Tensor,
    precision: float,
    *,
    marginal: bool = True,
    remeasure: Remeasure | None = None,
) -> Widths:
    """``matrix`` is float64, and is overwritten."""
    diagonal, gradient = matrix.diagonal().clone(), gradient.double()
    scale = unit_scale(diagonal)
    peak = _Peak(matrix.mul_(scale).mul_(scale[:, None]), gradient * scale, precision)
    if remeasure is not None:
        peak.remeasure = lambda step, directions: remeasure(step * scale, directions * scale)
    covariance, step, saddle, flat = peak.factorized(marginal) or peak.decomposed()

    widths = conditional(diagonal, torch.zeros_like(diagonal), gradient)
    distances = (gradient * widths.values).abs()
    if marginal and covariance is not None:
        widths.covariance = covariance.mul_(scale).mul_(scale[:, None])
        for concerned, variance in ((flat > 0, math.inf), (saddle > 0, math.nan)):
            if concerned.any():
                covariance[concerned] = covariance[:, concerned] = math.nan
                covariance.diagonal()[concerned] = variance
        widths.values = covariance.diagonal().sqrt()
    widths.values = widths.values.where(saddle == 0, math.nan)
    widths.defects = {"saddle": saddle, "flat": flat}
    widths.note_distances(distances.maximum((step * scale / widths.values).abs()))
    return widths


class _Peak:
    """Both methods give the covariance, the Newton step, and the weights of saddle and flat."""

    def __init__(self, matrix: Tensor, gradient: Tensor, precision: float) -> None:
        self.matrix, self.gradient = matrix, gradient
        self.limit = flat_limit(precision) * max(float(matrix.norm(dim=1).max()), 1)
        self.remeasure: Remeasure = lambda *_: None

    def factorized(self, invert: bool) -> tuple[Tensor | None, Tensor, Tensor, Tensor] | None:
        """The quick way, or None if the peak has a defect."""
        # The transpose is the same matrix, and has the memory order that LAPACK wants.
        factor, failure = torch.linalg.cholesky_ex(self.matrix.T)
        if failure:
            return None

        def solve(columns: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, columns, upper=False)
            solution: Tensor = torch.linalg.solve_triangular(factor.T, half, upper=True)
            return solution

        # Inverse iteration: a direction without curvature stands out after one step.
        start = torch.arange(1, len(factor) + 1, dtype=factor.dtype, device=factor.device).sin()
        step, softest = solve(torch.stack([-self.gradient, start], dim=1)).T
        softest = softest / softest.norm()
        image = solve(softest[:, None]).T
        curvature = (image @ softest) / image.square().sum()
        if curvature <= self.limit or self._are_valleys(step, curvature, image / image.norm()):
            return None
        none = torch.zeros_like(step)
        return torch.cholesky_inverse(factor).T if invert else None, step, none, none

    def decomposed(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The covariance holds for the parameters that no defect concerns."""
        curvatures, axes = torch.linalg.eigh(self.matrix)
        slopes = self.gradient @ axes
        is_flat = curvatures.abs() <= self.limit
        is_flat |= self._are_valleys(
            -axes @ (slopes / curvatures).where(~is_flat, 0), curvatures, axes.T
        )
        is_saddle = (curvatures < 0) & ~is_flat
        inverse = curvatures.reciprocal().where(~is_flat & ~is_saddle, 0)
        covariance = (axes * inverse) @ axes.T

        def weights(chosen: Tensor, blur: Tensor) -> Tensor:
            """Rounding leaks a little of every parameter into each axis, but less than this."""
            shares = axes[:, chosen].square()
            concerned = (shares / blur[chosen]).sum(1) > covariance.diagonal() / 2
            return torch.where(concerned, shares.sum(1), 0)

        flat = weights(is_flat, curvatures.abs().clamp(min=self.limit))
        saddle = weights(is_saddle, torch.full_like(curvatures, self.limit))
        return covariance, -axes @ (slopes * inverse), saddle, flat

    def _are_valleys(self, step: Tensor, curvatures: Tensor, directions: Tensor) -> Tensor:
        """Whether these curvatures only stem from the gradient that the optimiser left.

        Beside the floor of a curved valley, as in the model a·b·x, the direction along it has a
        small curvature of either sign. One Newton step takes that away.
        """
        distance = float((step @ self.gradient).abs().sqrt())
        sizes = curvatures.abs()
        suspects = (sizes > self.limit) & (sizes < min(SOFT, 4 * distance))
        after = self.remeasure(step, directions[suspects]) if suspects.any() else None
        valleys = torch.zeros_like(suspects)
        if after is not None:
            valleys[suspects] = after.abs() < sizes[suspects] / 4
        return valleys
