"""Exact widths from the whole Hessian, once its units are scaled out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .widths import Widths, conditional_widths, flat_limit, unit_scale

Remeasure = Callable[[Tensor, Tensor], Tensor | None]
"""A step and directions (k, size) → the curvature along each after that step, if it can be had."""
# Between parameters of unit curvature, a larger curvature than this is no artefact of the point.
SOFT = 0.1
# The change of a curvature, between the point and the floor of its valley, that does not matter.
STEADY = 0.03


class OffTheFloorError(Exception):
    """A soft curvature partly stems from the gradient that the optimiser left.

    Beside the floor of a curved valley, as in the model a·b·x, the direction along it has a small
    curvature of either sign, however near the floor is. ``step`` leads down to it.
    """

    def __init__(self, step: Tensor, weights: Tensor) -> None:
        self.step, self.weights = step, weights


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
    matrix.mul_(scale).mul_(scale[:, None])
    peak = _Peak(matrix, gradient * scale, precision, scale, remeasure)
    covariance, step, saddle, flat = peak.factorized(marginal) or peak.decomposed()

    widths = Widths(conditional_widths(diagonal), torch.zeros_like(diagonal))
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

    def __init__(
        self,
        matrix: Tensor,
        gradient: Tensor,
        precision: float,
        scale: Tensor,
        remeasure: Remeasure | None,
    ) -> None:
        self.matrix, self.gradient = matrix, gradient
        self._scale, self._remeasure = scale, remeasure
        self.limit = flat_limit(precision) * max(float(matrix.norm(dim=1).max()), 1)
        # Further out than a standard deviation, the point is simply not the optimum.
        is_near = remeasure is not None and gradient.abs().max() < 1
        self._suspect = min(SOFT, float(gradient.norm()) / STEADY) if is_near else 0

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
        if curvature <= self.limit:
            return None
        if curvature < self._suspect:
            image /= image.norm()
            if self._are_unsteady(step - (image @ step) * image[0], curvature, image).any():
                return None
        none = torch.zeros_like(step)
        return torch.cholesky_inverse(factor).T if invert else None, step, none, none

    def decomposed(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The covariance holds for the parameters that no defect concerns."""
        curvatures, axes = torch.linalg.eigh(self.matrix)
        slopes = self.gradient @ axes
        is_flat = curvatures.abs() <= self.limit
        if (is_suspect := ~is_flat & (curvatures.abs() < self._suspect)).any():
            step = -axes @ (slopes / curvatures).where(
                curvatures >= max(self._suspect, self.limit), 0
            )
            suspects = axes[:, is_suspect]
            if (unsteady := self._are_unsteady(step, curvatures[is_suspect], suspects.T)).any():
                shares = suspects[:, unsteady].square().sum(1)
                raise OffTheFloorError(
                    step * self._scale, shares.where(shares > shares.max() / 10, 0)
                )
        is_saddle = (curvatures < 0) & ~is_flat
        inverse = curvatures.reciprocal().where(~is_flat & ~is_saddle, 0)
        covariance = (axes * inverse) @ axes.T

        def weights(chosen: Tensor) -> Tensor:
            """Rounding leaks a little of every parameter into each axis, but less than this."""
            shares: Tensor = axes[:, chosen].square().sum(1)
            return shares.where(shares > self.limit * covariance.diagonal() / 2, 0)

        return covariance, -axes @ (slopes * inverse), weights(is_saddle), weights(is_flat)

    def _are_unsteady(self, step: Tensor, curvatures: Tensor, directions: Tensor) -> Tensor:
        assert self._remeasure is not None
        after = self._remeasure(step * self._scale, directions * self._scale)
        if after is None:
            return torch.zeros_like(curvatures, dtype=torch.bool)
        changes: Tensor = (after - curvatures).abs()
        return changes.gt(STEADY * curvatures.abs() + self.limit / 4)
