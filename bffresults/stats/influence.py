"""How much each term of the log posterior constrains a parameter, and which region it supports.

A term's share is the slope of its values against the parameter's log marginal density: the nats
that it falls for each nat that the marginal falls. For a normal posterior with covariance Σ, and
a term with Hessian H, that is (ΣHΣ)ᵢᵢ / Σᵢᵢ. ``docs/influence.md`` has the whole definition.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from .binning import interpolate

TEMPERATURE = 0.7
BATCHES = 50
# An estimate counts not at all below the first of these many standard errors, and fully above
# the second.
DOUBTFUL, CERTAIN = 2.5, 4.0
# A term whose own optimum lies farther than this many of its standard deviations from the
# posterior counts as one that reaches the same pull at this distance.
CONFLICT = 3.0
# Below this total, the samples have not told what constrains the parameter.
RESOLVED = 0.5
MAX_FEATURES = 1100


@dataclass(frozen=True)
class Influence:
    """On the grid of one marginal. The last term is the prior."""

    masses: Tensor
    """``(points,)``: the share of the marginal's area that each point stands for."""
    support: Tensor
    """``(points, terms)`` in nats; NaN if the samples do not tell."""

    def split(self, temperature: float) -> Tensor:
        """``(points, terms)``: each term's part of the density."""
        return (self.support / temperature).softmax(1)

    def areas(self, temperature: float) -> Tensor:
        return self.masses @ self.split(temperature)


def influences(
    states: Tensor, terms: Tensor, values: Tensor, marginals: Sequence[tuple[Tensor, Tensor]]
) -> list[Influence]:
    """The influence on each column of ``values``, whose densities are ``marginals``.

    The rows of ``states``, ``terms`` and ``values`` are the same samples, walker by walker.
    ``values`` must be linear in ``states``.
    """
    at_samples = torch.stack(
        [_density_at(x, *marginal) for x, marginal in zip(values.T, marginals, strict=True)], dim=1
    )
    # The densities leave out stray points, each of which could outweigh all the rest.
    kept = ((at_samples > 0) | ~(at_samples > 0).any(0)).all(1) & terms.isfinite().all(1)
    if kept.sum() < 2 * BATCHES:
        raise ValueError(
            f"Influence needs finite QoI log likelihoods at {2 * BATCHES} samples or more, but "
            f"this run has {int(kept.sum())}. Store more of them."
        )
    terms = terms[kept] - terms[kept].mean(0)
    surrogate = Surrogate(states[kept], terms)
    return [
        _influence(x, density.log(), terms, surrogate, *marginal)
        for x, density, marginal in zip(values[kept].T, at_samples[kept].T, marginals, strict=True)
    ]


class Surrogate:
    """A quadratic fit to each term. It tells which of its scatter is due to other parameters."""

    def __init__(self, states: Tensor, terms: Tensor) -> None:
        standard = _standardized(states)
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(states))
        # Of all whitenings this one turns the axes least, which matters without cross terms.
        self._white = standard @ (axes * variances.rsqrt().where(variances > 1e-12, 0)) @ axes.T
        distinct = 1 + int((standard.diff(dim=0) != 0).any(1).sum())
        dim = states.shape[1]
        pairs = torch.triu_indices(dim, dim, device=states.device)
        if dim + pairs.shape[1] > min(distinct // 2, MAX_FEATURES):
            pairs = pairs[:, pairs[0] == pairs[1]]
        self._pairs = pairs
        features = self._features(self._white)
        features = (features - features.mean(0)) * (features.shape[1] <= distinct // 2)
        products = features.T @ features
        products.diagonal().add_(1e-9 * len(states))
        self._coefficients = torch.linalg.solve(products, features.T @ terms)
        self._fitted: Tensor = features @ self._coefficients
        # Residuals understate the noise by the share of the samples that the fit has used up.
        self.optimism = 1 / (1 - int(features.any(0).sum()) / distinct)

    def elsewhere(self, standard: Tensor) -> Tensor:
        """``(samples, terms)``: the fit, less its course along this standardized parameter."""
        direction = self._white.T @ standard / len(standard)
        parts: Tensor = self._features(direction[None]).T * self._coefficients
        linear, square = parts[: len(direction)].sum(0), parts[len(direction) :].sum(0)
        return self._fitted - standard[:, None] * linear - (standard[:, None] ** 2 - 1) * square

    def _features(self, white: Tensor) -> Tensor:
        return torch.cat([white, white[:, self._pairs[0]] * white[:, self._pairs[1]]], dim=1)


def _influence(
    x: Tensor, log_density: Tensor, terms: Tensor, surrogate: Surrogate, grid: Tensor, curve: Tensor
) -> Influence:
    widths = pad(grid.diff(), (1, 1))
    masses = curve * (widths[1:] + widths[:-1])
    masses /= masses.sum()
    unknown = Influence(masses, grid.new_full((len(grid), terms.shape[1]), torch.nan))
    if not (log_density.isfinite().all() and x.std() > 0):
        return unknown

    standard = _standardized(x[:, None])[:, 0]
    elsewhere = surrogate.elsewhere(standard)
    slopes = _controlled_slopes(log_density, terms, elsewhere, surrogate.optimism)
    pulls = _controlled_slopes(standard, terms, elsewhere, surrogate.optimism)
    # What no term explains comes from the bounds of other parameters.
    total, noise = _slopes(log_density, terms.sum(1, keepdim=True))
    rest = ((1 - total) * _credit(1 - total, noise.norm(dim=0))).clamp(min=0)

    # The part of the area that is flat from end to end is held by the bounds alone.
    bounded = curve.min() * (grid[-1] - grid[0])
    shares = ((1 - bounded) * slopes).maximum((pulls / CONFLICT) ** 2)
    shares[-1:] += bounded + (1 - bounded) * rest
    if not shares.sum() >= RESOLVED:
        return unknown
    course = _conditional_means(x, terms - elsewhere, grid, curve, masses)
    return Influence(masses, _calibrated(course, masses, shares / shares.sum()))


def _slopes(predictor: Tensor, responses: Tensor) -> tuple[Tensor, Tensor]:
    """Least-squares slopes, and the part of their error that each batch of samples brings."""
    centred = predictor - predictor.mean()
    weights = centred / centred.square().sum().clamp(min=1e-12)
    responses = responses - responses.mean(0)
    slopes = weights @ responses
    errors = weights[:, None] * (responses - centred[:, None] * slopes)
    batches = pad(errors, (0, 0, 0, -len(errors) % BATCHES)).view(BATCHES, -1, len(slopes))
    return slopes, batches.sum(1)


def _controlled_slopes(
    predictor: Tensor, terms: Tensor, controls: Tensor, optimism: float
) -> Tensor:
    """Slopes with control variates. A control whose own slope is more than noise is not used."""
    (slopes, noise), (offset, offset_noise) = (_slopes(predictor, y) for y in (terms, controls))
    weight = ((noise * offset_noise).sum(0) / offset_noise.square().sum(0)).nan_to_num(0)
    weight = weight.clamp(0, 1) * (1 - _credit(offset, offset_noise.norm(dim=0)))
    slopes = slopes - weight * offset
    return slopes * _credit(slopes, optimism * (noise - weight * offset_noise).norm(dim=0))


def _credit(estimate: Tensor, error: Tensor) -> Tensor:
    ratio = (estimate / error).abs().nan_to_num(0)
    return ((ratio - DOUBTFUL) / (CERTAIN - DOUBTFUL)).clamp(0, 1)


def _conditional_means(
    x: Tensor, terms: Tensor, grid: Tensor, curve: Tensor, masses: Tensor
) -> Tensor:
    """``(points, terms)``: a smooth fit of each term's mean, given the parameter."""
    below = (masses.cumsum(0) - masses / 2).clamp(1e-4, 1 - 1e-4)
    score = torch.special.ndtri(0.01 + 0.98 * below)
    basis = torch.stack([score, score**2, curve.clamp(min=1e-4 * curve.max()).log()])
    basis -= (basis @ masses)[:, None]
    design = interpolate(x.expand(3, -1), grid.expand(3, -1).contiguous(), basis)
    products = design @ design.T
    products.diagonal().add_(1e-3 * len(x))
    course: Tensor = basis.T @ torch.linalg.solve(products, design @ terms)
    return course


def _calibrated(course: Tensor, masses: Tensor, shares: Tensor) -> Tensor:
    """Shift each term so that, at the default temperature, its area is its share (Sinkhorn)."""
    support = course / TEMPERATURE + shares.log()
    for _ in range(2000):
        areas = masses @ support.softmax(1)
        if (areas - shares).abs().max() < 1e-5:
            break
        support += (shares / areas.clamp(min=1e-100)).log()
    return support * TEMPERATURE


def _density_at(x: Tensor, grid: Tensor, curve: Tensor) -> Tensor:
    return interpolate(x, grid, curve).where((x >= grid[0]) & (x <= grid[-1]), 0)


def _standardized(columns: Tensor) -> Tensor:
    """A column that is constant or not finite becomes zero."""
    centred = columns - columns[:1]
    centred = centred - centred.mean(0)
    return (centred / centred.square().mean(0).sqrt()).nan_to_num(0, 0, 0)
