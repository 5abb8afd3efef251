"""The states that a chain visited, their Gaussian shape, and the region that is allowed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..errors import quoted
from ..parameters.space import ParameterSpace
from ..stats import primitives
from ..stats.repeats import moves
from ..tensors import precision


class Region:
    """The bounds of the explicit parameters and of the implicit charges that follow from them."""

    def __init__(self, space: ParameterSpace, dtype: torch.dtype, device: torch.device) -> None:
        self.specs = space.specs
        self.names = space.explicit_names + space.implicit_names
        self.lower, self.upper = space.limits(self.names).to(device).T
        self._explicit = slice(len(space.explicit_names))
        self._precision = space.precision(dtype)

    def snap(self, sets: Tensor) -> Tensor:
        """Put on its bound each value that storage has rounded to just outside of it."""
        inside = sets.clamp(self.lower[self._explicit], self.upper[self._explicit])
        if torch.equal(inside, sets):
            return sets
        return inside.where((inside - sets).abs_() <= sets.abs().mul_(self._precision), sets)

    def outside(self, sets: Tensor) -> Tensor:
        """``(sets, len(names))``: which values break their bounds."""
        if self.specs is not None:
            sets = torch.cat([sets, self.specs.implicit_values(sets)], dim=1)
        return sets.lt(self.lower) | sets.gt(self.upper)

    def contains(self, sets: Tensor) -> Tensor:
        return ~self.outside(sets).any(1)

    def blame(self, sets: Tensor) -> str:
        """The parameter that most of these sets break the bounds of."""
        worst = int(self.outside(sets).sum(0).argmax())
        return (
            f"{self.names[worst]!r} leaves its bounds [{self.lower[worst]:g}, "
            f"{self.upper[worst]:g}]"
        )


@dataclass(frozen=True)
class Cloud:
    """Rows of explicit parameters in float64, walker by walker, each lasting ``weights`` steps."""

    states: Tensor
    weights: Tensor
    dtype: torch.dtype
    """What the states were stored as."""

    @cached_property
    def shares(self) -> Tensor:
        return self.weights.double() / self.weights.sum()

    @cached_property
    def mean(self) -> Tensor:
        return self.states[0] + self.shares @ (self.states - self.states[0])

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        return _factors(self.states - self.mean, self.shares, self.mean, self.dtype)

    @property
    def colouring(self) -> Tensor:
        """``(rank, dim)``: takes standard normal rows to the samples' covariance."""
        return self._factors[0]

    @property
    def whitening(self) -> Tensor:
        """``(dim, rank)``: the way back."""
        return self._factors[1]

    def whiten(self, sets: Tensor) -> Tensor:
        return (sets - self.mean) @ self.whitening

    def pick(self, shares: np.ndarray) -> Tensor:
        """The rows at these shares, from 0 up to 1, of the total weight."""
        return at_shares(self.weights, shares)


def at_shares(weights: Tensor, shares: np.ndarray) -> Tensor:
    cumulative = weights.cumsum(0).double()
    targets = cumulative.new_tensor(shares) * cumulative[-1]
    return torch.searchsorted(cumulative, targets, right=True).clamp_(max=len(weights) - 1)


def finite_cloud(explicit: Tensor, region: Region) -> Cloud:
    """The cloud of a chain ``(steps, walkers, dim)``, without states that are not finite."""
    steps, walkers, _ = explicit.shape
    starts = primitives.nonzero(moves([explicit]).T)
    weights = starts.diff(append=starts.new_tensor([steps * walkers]))
    states = (
        explicit.flatten(0, 1).index_select(0, starts % steps * walkers + starts // steps).double()
    )
    finite = (states * 0).sum(1) == 0
    if not finite.any():
        names = [region.names[i] for i in primitives.nonzero(~states.isfinite().all(0)).tolist()]
        raise ValueError(f"Cannot draw: every state has NaN or infinity, in {quoted(names)}.")
    if not finite.all():
        states, weights = states[finite], weights[finite]
    return Cloud(region.snap(states), weights, explicit.dtype)


def _factors(
    centred: Tensor, shares: Tensor, mean: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Colouring and whitening within the subspace that the samples span."""
    unit = centred.abs().amax(0).clamp(min=1e-300)  # so that no square under- or overflows
    scaled = centred.div_(unit).mul_(shares.sqrt()[:, None])
    norms = scaled.square().sum(0).sqrt()
    std = norms * unit
    inverse_std = (1 / std).where(std > 0, 0)
    # The axes of the correlations, which unlike covariances do not depend on the units.
    scaled /= norms.clamp(min=1e-300)
    if len(scaled) >= len(std):
        variances, axes = torch.linalg.eigh(scaled.T @ scaled)
    else:
        axes, singular_values, _ = torch.linalg.svd(scaled.T, full_matrices=False)
        axes, variances = axes.flip(1), singular_values.flip(0).square()
    rounding = axes.square().T @ (precision(dtype) * (mean.abs() * inverse_std + 1)).square()
    spanned = variances > rounding.clamp(1e-14 * len(std), 1e-6)
    roots, axes = variances[spanned].sqrt(), axes[:, spanned]
    # The signs of eigenvectors differ between builds of LAPACK; a seed's draws should not.
    axes = axes * (torch.arange(len(std), device=std.device).double().add(2).sqrt() @ axes).sign()
    return roots[:, None] * axes.T * std, inverse_std[:, None] * axes / roots


def distances(points: Tensor, others: Tensor) -> Tensor:
    """Between whitened rows, whose size is near one, so that the product form loses nothing."""
    squares = torch.addmm(others.square().sum(1), points, others.T, alpha=-2)
    return primitives.sqrt_(squares.add_(points.square().sum(1, keepdim=True)).clamp_(min=0))
