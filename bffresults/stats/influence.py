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
# A parameter is unresolved if its shares add up to less than this, or if one has a larger error.
LEAST_TOTAL, LARGEST_ERROR = 0.5, 0.06
MAX_FEATURES = 2000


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


@dataclass(frozen=True)
class Slopes:
    values: Tensor
    noise: Tensor
    """``(BATCHES, terms)``: the part of the error that each batch of samples brings."""

    @property
    def credit(self) -> Tensor:
        ratio: Tensor = (self.values / self.noise.norm(dim=0)).abs().nan_to_num(0)
        return ((ratio - DOUBTFUL) / (CERTAIN - DOUBTFUL)).clamp(0, 1)

    @property
    def credited(self) -> Tensor:
        return self.values * self.credit

    @property
    def shortfall(self) -> "Slopes":
        """Of their sum, from 1."""
        return Slopes(1 - self.values.sum(0, keepdim=True), self.noise.sum(1, keepdim=True))


def influences(
    states: Tensor,
    log_prob: Tensor,
    terms: Tensor,
    values: Tensor,
    marginals: Sequence[tuple[Tensor, Tensor]],
) -> list[Influence]:
    """The influence on each column of ``values``, whose densities are ``marginals``.

    The rows of the tensors are the same samples, walker by walker. The last of the ``terms`` is
    the log prior, and ``values`` must be linear in ``states``.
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
    _check_alignment(log_prob[kept], terms[:, :-1], surrogate.is_real[:-1])
    return [
        _influence(x, density.log(), terms, surrogate, marginal)
        for x, density, marginal in zip(values[kept].T, at_samples[kept].T, marginals, strict=True)
    ]


def _check_alignment(log_prob: Tensor, likelihoods: Tensor, is_real: Tensor) -> None:
    """Values of other samples, or of the wrong sign, would leave everything to the prior."""
    total = likelihoods.sum(1)
    correlation = _standardized(torch.stack([log_prob, total], dim=1)).prod(1).mean()
    if correlation < -0.7:
        raise ValueError(
            "The QoI log likelihoods fall where log_prob rises. Check their sign: a normal log "
            "likelihood is −χ²/2."
        )
    if total.std() > 0.2 and correlation < 0.2 and not is_real.any():
        raise ValueError(
            "The QoI log likelihoods follow neither log_prob nor the parameters. Check that "
            "qoi_index gives their positions as step * walkers + walker."
        )


class Surrogate:
    """A quadratic fit to each term. It tells which of its scatter is due to other parameters."""

    def __init__(self, states: Tensor, terms: Tensor) -> None:
        standard = _standardized(states)
        distinct = 1 + int((standard.diff(dim=0) != 0).any(1).sum())
        if 2 * standard.shape[1] > min(distinct // 2, MAX_FEATURES):
            standard = standard[:, :0]
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(states))
        # Of all whitenings this one turns the axes least, which matters without cross terms.
        self._white = standard @ (axes * variances.rsqrt().where(variances > 1e-12, 0)) @ axes.T
        dim = standard.shape[1]
        pairs = torch.triu_indices(dim, dim, device=states.device)
        if dim + pairs.shape[1] > min(distinct // 2, MAX_FEATURES):
            pairs = pairs[:, pairs[0] == pairs[1]]
        self._pairs = pairs
        features = self._features(self._white)
        features -= features.mean(0)
        products = features.T @ features
        products.diagonal().add_(1e-9 * len(states))
        self._coefficients = torch.linalg.solve(products, features.T @ terms)
        self._fitted: Tensor = features @ self._coefficients
        # Residuals understate the noise by the share of the samples that the fit has used up.
        self.optimism = 1 / (1 - features.shape[1] / distinct)
        left = self.optimism * (terms - self._fitted).square().sum(0) / terms.square().sum(0)
        self.is_real = (1 - left).nan_to_num(0) > 0.1
        """The terms of whose variance it explains a tenth. The others are mere noise."""

    def elsewhere(self, standard: Tensor) -> Tensor:
        """``(samples, terms)``: the fit, less its course along this standardized parameter."""
        direction = self._white.T @ standard / len(standard)
        parts: Tensor = self._features(direction[None]).T * self._coefficients
        linear, square = parts[: len(direction)].sum(0), parts[len(direction) :].sum(0)
        return self._fitted - standard[:, None] * linear - (standard[:, None] ** 2 - 1) * square

    def _features(self, white: Tensor) -> Tensor:
        return torch.cat([white, white[:, self._pairs[0]] * white[:, self._pairs[1]]], dim=1)


def _influence(
    x: Tensor,
    log_density: Tensor,
    terms: Tensor,
    surrogate: Surrogate,
    marginal: tuple[Tensor, Tensor],
) -> Influence:
    grid, curve = marginal
    widths = pad(grid.diff(), (1, 1))
    masses = curve * (widths[1:] + widths[:-1])
    masses /= masses.sum()
    unknown = Influence(masses, grid.new_full((len(grid), terms.shape[1]), torch.nan))
    if not (log_density.isfinite().all() and x.std() > 0):
        return unknown

    standard = _standardized(x[:, None])[:, 0]
    elsewhere = surrogate.elsewhere(standard)
    plain = _slopes(log_density, terms)
    slopes = _controlled(plain, _slopes(log_density, elsewhere), surrogate.optimism)
    pulls = _controlled(_slopes(standard, terms), _slopes(standard, elsewhere), surrogate.optimism)
    # What no term explains, with the controls or without, comes from bounds of other parameters.
    rest = slopes.shortfall.credited.minimum(plain.shortfall.credited).clamp(min=0)
    shares = slopes.credited.clamp(min=0)
    # Slopes that are doubtful on their own count as far as the others fall short of the whole.
    doubtful = (slopes.values.clamp(min=0) - shares) * surrogate.is_real
    doubtful *= slopes.noise.norm(dim=0) < 2 * LARGEST_ERROR
    shares += doubtful * ((1 - rest - shares.sum()) / doubtful.sum()).nan_to_num(0).clamp(0, 1)

    # The part of the area that is flat from end to end is held by the bounds alone.
    free = 1 - curve.min() * (grid[-1] - grid[0])
    shares = (free * shares).maximum((pulls.credited / CONFLICT) ** 2)
    shares[-1:] += 1 - free + free * rest
    total, noise = shares.sum(), free * slopes.noise * (surrogate.is_real | (shares > 0))
    errors = (noise - shares / total * noise.sum(1, keepdim=True)).norm(dim=0) / total
    if not (total >= LEAST_TOTAL and errors.max() <= LARGEST_ERROR):
        return unknown
    course = _conditional_means(x, terms - elsewhere, grid, curve, masses)
    return Influence(masses, _calibrated(course, masses, shares / total))


def _slopes(predictor: Tensor, responses: Tensor) -> Slopes:
    """By least squares."""
    centred = predictor - predictor.mean()
    weights = centred / centred.square().sum().clamp(min=1e-12)
    responses = responses - responses.mean(0)
    slopes = weights @ responses
    errors = weights[:, None] * (responses - centred[:, None] * slopes)
    batches = pad(errors, (0, 0, 0, -len(errors) % BATCHES)).view(BATCHES, -1, len(slopes))
    return Slopes(slopes, batches.sum(1))


def _controlled(plain: Slopes, offset: Slopes, optimism: float) -> Slopes:
    """Take out the ``offset`` of control variates, unless that is more than noise."""
    weight = ((plain.noise * offset.noise).sum(0) / offset.noise.square().sum(0)).nan_to_num(0)
    weight = weight.clamp(0, 1) * (1 - offset.credit)
    noise = optimism * (plain.noise - weight * offset.noise)
    return Slopes(plain.values - weight * offset.values, noise)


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
