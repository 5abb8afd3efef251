"""Fit the logarithm of a density to binned counts with a penalized cubic spline.

The penalty is on the third derivative (Silverman 1982), so normal, exponential and flat shapes
cost nothing, whole or cut off, and nothing is biased at a bound. The fits for a ladder of
penalties are averaged with their Laplace evidence as weights. Every tensor has a row per fit.
"""

import torch
from torch import Tensor

from . import primitives

INTERVALS = 32
BINS_PER_INTERVAL = 4
POINTS_PER_INTERVAL = 16
DEGREE = 3
# From rough to smooth. Each fit starts from the last, so one Newton step is enough.
PENALTIES = (0.03,) * 2 + tuple(0.03 * 5.0**power for power in range(1, 13))
# A fraction of a sample, spread over all bins, gives every fit a finite optimum.
PSEUDO_COUNT = 0.1
# Log prior odds for the smoothest fit, since most marginals are close to normal.
SMOOTH_ODDS = 2.0
# The log evidence against the smoothest fit above which a local penalty is worth a second fit.
REFIT_EVIDENCE = 5.0


def subdivide(knots: Tensor, pieces: int) -> Tensor:
    """Cut every interval between knots into equal pieces."""
    fractions = torch.arange(pieces, dtype=knots.dtype, device=knots.device) / pieces
    inner = knots[..., :-1, None] + knots.diff()[..., None] * fractions
    return torch.cat([inner.flatten(-2), knots[..., -1:]], dim=-1)


def fit(knots: Tensor, counts: Tensor) -> Tensor:
    """The density, up to a factor, at ``subdivide(knots, POINTS_PER_INTERVAL)``.

    ``counts`` are effective samples in the bins ``subdivide(knots, BINS_PER_INTERVAL)``.
    """
    edges = subdivide(knots, BINS_PER_INTERVAL)
    widths = edges.diff()[:, :, None]
    extended = _extend(knots)
    basis = _basis(extended, (edges[:, 1:] + edges[:, :-1]) / 2)
    bends = _third_derivative(extended)
    counts = (counts + PSEUDO_COUNT / counts.shape[1])[:, :, None]

    # Valleys and tails hold few samples, and must be free to bend sharply.
    mass = counts.view(-1, INTERVALS, BINS_PER_INTERVAL).sum(2, keepdim=True) + 1
    bends *= mass / mass.mean(1, keepdim=True)
    coefficients, needed = _average_fits(basis, bends, counts, widths)

    # One penalty is too stiff for an edge or too slack for the plateau beside it. So refit with
    # a penalty that yields where the first fit had to bend.
    rough = primitives.nonzero(needed > REFIT_EVIDENCE)
    if len(rough):
        squares = (bends[rough] @ coefficients[rough]).square().mT
        local = torch.nn.functional.avg_pool1d(squares, 3, 1, 1, count_include_pad=False).mT
        slack = (local / local.mean(1, keepdim=True) + 0.01) ** 0.75
        coefficients[rough], _ = _average_fits(
            basis[rough], bends[rough] / slack, counts[rough], widths[rough]
        )
    log_density = _refine((basis @ coefficients).view(-1, INTERVALS, BINS_PER_INTERVAL))
    return _unless_refuted((log_density - log_density.amax(1, keepdim=True)).exp(), knots, counts)


def _unless_refuted(values: Tensor, knots: Tensor, counts: Tensor) -> Tensor:
    """Use the histogram between the knots where no spline can follow the samples.

    That takes scales that differ a thousandfold or more, and shows as mass in the wrong place.
    """
    observed = counts.view(len(knots), INTERVALS, -1).sum(2)
    fitted = (values[:, 1:] + values[:, :-1]).view(len(knots), INTERVALS, -1).sum(2) * knots.diff()
    total = observed.sum(1, keepdim=True)
    misplaced = (fitted / fitted.sum(1, keepdim=True) - observed / total).cumsum(1).abs()
    tolerable = (misplaced <= 0.01 + 1.5 / total.sqrt()).all(1, keepdim=True)
    steps = (observed / knots.diff()).repeat_interleave(POINTS_PER_INTERVAL, dim=1)
    histogram = torch.cat([steps[:, :1], steps[:, 1:].minimum(steps[:, :-1]), steps[:, -1:]], dim=1)
    return values.where(tolerable, histogram)


def _average_fits(
    basis: Tensor, bends: Tensor, counts: Tensor, widths: Tensor
) -> tuple[Tensor, Tensor]:
    """The coefficients, and the log evidence against the smoothest fit."""
    roughness, observed, log_widths = bends.mT @ bends, basis.mT @ counts, widths.log()
    # As usual for a Poisson model, start from the counts themselves, kept away from zero.
    expected = counts + counts.mean(1, keepdim=True).clamp(max=1) * 0.1
    log_density = expected.log() - log_widths
    fits, costs = [], []
    for penalty in PENALTIES:
        weighted = (basis * expected).mT
        factor, failed = torch.linalg.cholesky_ex(
            torch.baddbmm(roughness, weighted, basis, beta=penalty)
        )
        coefficients = torch.cholesky_solve(observed + weighted @ (log_density - 1), factor)
        log_density = basis @ coefficients
        expected = (log_density + log_widths).exp()
        cost = (
            (expected - counts * log_density).sum((1, 2))
            + penalty / 2 * (bends @ coefficients).square().sum((1, 2))
            + factor.diagonal(dim1=1, dim2=2).log().sum(1)
        )
        fits.append(coefficients)
        costs.append(cost.masked_fill_(failed != 0, torch.inf))

    # A penalty far too strong for the data can overflow; such a fit gets no weight.
    evidence = INTERVALS / 2 * basis.new_tensor(PENALTIES).log() - torch.stack(costs, 1)
    evidence[:, -1] += SMOOTH_ODDS
    evidence = evidence.nan_to_num(-1e300, -1e300, -1e300)
    average = torch.cat(fits, dim=2).nan_to_num(0, 0, 0) @ evidence.softmax(1)[:, :, None]
    return average, evidence.amax(1) - evidence[:, -1]


def _extend(knots: Tensor) -> Tensor:
    """Continue the knots past both ends, as B-splines need."""
    steps = torch.arange(1, DEGREE + 1, dtype=knots.dtype, device=knots.device)
    widths = knots.diff()
    before = knots[:, :1] - widths[:, :1] * steps.flip(0)
    return torch.cat([before, knots, knots[:, -1:] + widths[:, -1:] * steps], dim=1)


def _basis(extended: Tensor, centres: Tensor) -> Tensor:
    """``(fits, bins, splines)`` by de Boor's recursion on the four splines alive in each bin."""
    interval = torch.arange(centres.shape[1], device=centres.device) // BINS_PER_INTERVAL
    near = extended.unfold(1, 2 * DEGREE + 2, 1)[:, interval] - centres[:, :, None]
    alive = torch.ones_like(centres)[:, :, None]
    for degree in range(1, DEGREE + 1):
        left = near[:, :, DEGREE + 1 - degree : DEGREE + 1]
        right = near[:, :, DEGREE + 1 : DEGREE + 1 + degree]
        share = alive / (right - left)
        pad = torch.nn.functional.pad
        alive = pad(share * right, (0, 1)) - pad(share * left, (1, 0))
    places = interval[:, None] + torch.arange(DEGREE + 1, device=centres.device)
    basis = centres.new_zeros((*centres.shape, INTERVALS + DEGREE))
    return basis.scatter_(2, places.expand_as(alive), alive)


def _third_derivative(extended: Tensor) -> Tensor:
    """``(fits, intervals, splines)``, with each interval as its own unit of length."""
    derivative = torch.eye(INTERVALS + DEGREE, dtype=extended.dtype, device=extended.device)
    for degree in range(DEGREE, 0, -1):
        extended = extended[:, 1:-1]
        widths = (extended[:, degree:] - extended[:, :-degree]) / degree
        derivative = derivative.diff(dim=-2) / widths[:, :, None]
    return derivative * widths[:, :, None] ** DEGREE


def _refine(at_centres: Tensor) -> Tensor:
    """The four values in an interval fix its cubic: evaluate that on the finer grid."""
    powers = torch.arange(POINTS_PER_INTERVAL + 1, dtype=at_centres.dtype, device=at_centres.device)
    centres = (powers[:BINS_PER_INTERVAL, None] + 0.5) / BINS_PER_INTERVAL
    points = powers[:, None] / POINTS_PER_INTERVAL
    powers = powers[: DEGREE + 1]
    values = at_centres @ (points**powers @ torch.linalg.inv(centres**powers)).T
    return torch.cat([values[:, :, :-1].flatten(1), values[:, -1, -1:]], dim=1)
