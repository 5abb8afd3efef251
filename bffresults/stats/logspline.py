"""Fit the logarithm of a density to binned counts with a penalized cubic spline.

The penalty is on the third derivative (Silverman 1982), so normal, exponential and flat shapes
cost nothing, whole or cut off, and nothing is biased at a bound. The fits for a ladder of
penalties are averaged with their Laplace evidence as weights.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from . import primitives

INTERVALS = 32
BINS_PER_INTERVAL = 4
POINTS_PER_INTERVAL = 16
DEGREE = 3
# So many splines are alive at any point, which makes every matrix a band.
ORDER = DEGREE + 1
# From rough to smooth. Each fit starts from the last, so one Newton step is enough.
PENALTIES = (0.03,) * 2 + tuple(0.03 * 5.0**power for power in range(1, 13))
# A fraction of a sample, spread over all bins, gives every fit a finite optimum.
PSEUDO_COUNT = 0.1
# Log prior odds for the smoothest fit, since most marginals are close to normal.
SMOOTH_ODDS = 2.0
# The log evidence against the smoothest fit above which a local penalty is worth a second fit.
REFIT_EVIDENCE = 5.0
_CUBIC = np.linalg.solve(
    np.vander((np.arange(BINS_PER_INTERVAL) + 0.5) / BINS_PER_INTERVAL, ORDER).T,
    np.vander(np.linspace(0, 1, POINTS_PER_INTERVAL + 1), ORDER).T,
)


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
    extended = _extend(knots)
    counts = counts + PSEUDO_COUNT / counts.shape[1]
    # From here on the fits lie along the last dimension, where short sums are vectorised.
    basis = _basis(extended.T, ((edges[:, 1:] + edges[:, :-1]) / 2).T)
    bends, binned, widths = _third_derivative(extended.T), counts.T.contiguous(), edges.diff().T

    # Valleys and tails hold few samples, and must be free to bend sharply.
    mass = binned.view(INTERVALS, BINS_PER_INTERVAL, -1).sum(1, keepdim=True) + 1
    bends *= mass / mass.mean(0)
    coefficients, needed = _average_fits(basis, bends, binned, widths)

    # One penalty is too stiff for an edge or too slack for the plateau beside it. So refit with
    # a penalty that yields where the first fit had to bend.
    rough = primitives.nonzero(needed > REFIT_EVIDENCE)
    if len(rough):
        squares = _applied(bends, coefficients)[:, rough].square().T
        local = torch.nn.functional.avg_pool1d(squares, 3, 1, 1, count_include_pad=False).T
        slack = (local / local.mean(0) + 0.01) ** 0.75
        coefficients[:, rough], _ = _average_fits(
            basis[..., rough],
            bends[..., rough] / slack[:, None],
            binned[:, rough],
            widths[:, rough],
        )
    log_density = _refine(_applied(basis, coefficients).T.reshape(len(knots), INTERVALS, -1))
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
    """The coefficients ``(splines, fits)``, and the log evidence against the smoothest fit."""
    fits, log_widths = counts.shape[1], widths.log().contiguous()
    by_spline = _by_spline(basis)
    products, roughness = _band_terms(by_spline), _band_terms(_by_spline(bends)).sum(0)
    # Each spline sees the bins of its four intervals, of which those past the ends stay zero.
    margin = DEGREE * BINS_PER_INTERVAL
    padded = counts.new_zeros((2, len(counts) + 2 * margin, fits))
    expected, targets = padded[:, margin:-margin]
    seen_expected, seen_targets = padded.unfold(1, len(by_spline), BINS_PER_INTERVAL).movedim(3, 1)
    # Only the lower band of the matrices is ever written or read.
    size = INTERVALS + DEGREE
    memory = counts.new_zeros((fits, size, size + DEGREE))
    band = memory.as_strided((ORDER, size, fits), (1, size + ORDER, memory.stride(0)))
    matrices = memory[..., :size].mT

    # As usual for a Poisson model, start from the counts themselves, kept away from zero.
    torch.add(counts, counts.mean(0).clamp(max=1), alpha=0.1, out=expected)
    log_density = expected.log() - log_widths
    found = []
    for penalty in PENALTIES:
        torch.add((products * seen_expected[:, None]).sum(0), roughness, alpha=penalty, out=band)
        factor, failed = torch.linalg.cholesky_ex(matrices)
        torch.addcmul(counts, expected, log_density - 1, out=targets)
        coefficients = torch.cholesky_solve((by_spline * seen_targets).sum(0).T[..., None], factor)
        coefficients = coefficients[..., 0].T.contiguous()
        log_density = _applied(basis, coefficients)
        torch.add(log_density, log_widths, out=expected).exp_()
        misfit = torch.addcmul(expected, counts, log_density, value=-1).sum(0)
        found.append((coefficients, misfit, factor.diagonal(dim1=1, dim2=2).log(), failed))

    ladder, misfits, log_pivots, failures = map(torch.stack, zip(*found, strict=True))
    penalties = counts.new_tensor(PENALTIES)[:, None]
    costs = misfits + penalties / 2 * _applied(bends, ladder).square().sum(1) + log_pivots.sum(2)
    # A penalty far too strong for the data can overflow; such a fit gets no weight.
    evidence = INTERVALS / 2 * penalties.log() - costs.masked_fill_(failures != 0, torch.inf)
    evidence[-1] += SMOOTH_ODDS
    evidence = evidence.nan_to_num(-1e300, -1e300, -1e300)
    average = (ladder.nan_to_num(0, 0, 0) * evidence.softmax(0)[:, None]).sum(0)
    return average, evidence.amax(0) - evidence[-1]


def _applied(rows: Tensor, coefficients: Tensor) -> Tensor:
    """``(..., rows, fits)``, for rows ``(ORDER, intervals, k, fits)`` of the live splines."""
    alive = coefficients.unfold(-2, INTERVALS, 1).mT[..., None, :]
    return (rows * alive).sum(-4).flatten(-3, -2)


def _by_spline(rows: Tensor) -> Tensor:
    """``(ORDER × k, splines, fits)``: each spline in the rows of its intervals, left to right."""
    shifted = [pad(rows[DEGREE - i], (0, 0, 0, 0, DEGREE - i, i)) for i in range(ORDER)]
    return torch.cat(shifted, dim=1).transpose(0, 1).contiguous()


def _band_terms(by_spline: Tensor) -> Tensor:
    """``(ORDER × k, ORDER, splines, fits)``: times itself, and times each of the next three."""
    rows, splines, _ = by_spline.shape
    k = rows // ORDER
    padded = pad(by_spline, (0, 0, 0, DEGREE, DEGREE * k, 0))
    later = [padded[(DEGREE - d) * k :][:rows, d : d + splines] for d in range(ORDER)]
    return torch.stack(later, dim=1) * by_spline[:, None]


def _extend(knots: Tensor) -> Tensor:
    """Continue the knots past both ends, as B-splines need."""
    steps = torch.arange(1, DEGREE + 1, dtype=knots.dtype, device=knots.device)
    widths = knots.diff()
    before = knots[:, :1] - widths[:, :1] * steps.flip(0)
    return torch.cat([before, knots, knots[:, -1:] + widths[:, -1:] * steps], dim=1)


def _basis(extended: Tensor, centres: Tensor) -> Tensor:
    """``(ORDER, intervals, bins, fits)``: the splines alive in each bin, by de Boor's recursion."""
    centres = centres.reshape(INTERVALS, BINS_PER_INTERVAL, -1).contiguous()
    near = extended.contiguous().unfold(0, INTERVALS, 1).mT[:, :, None] - centres
    alive = torch.ones_like(centres)[None]
    for degree in range(1, ORDER):
        left, right = near[ORDER - degree : ORDER], near[ORDER : ORDER + degree]
        share = alive / (right - left)
        alive = pad(share * right, (0,) * 7 + (1,)) - pad(share * left, (0,) * 6 + (1, 0))
    return alive.contiguous()


def _third_derivative(extended: Tensor) -> Tensor:
    """``(ORDER, intervals, 1, fits)``, with each interval as its own unit of length."""
    derivative = torch.ones_like(extended[: INTERVALS + DEGREE])[None]
    for degree in range(DEGREE, 0, -1):
        extended = extended[1:-1]
        widths = (extended[degree:] - extended[:-degree]) / degree
        later, earlier = (
            pad(derivative[:, 1:], (0,) * 4 + (1, 0)),
            pad(derivative[:, :-1], (0,) * 5 + (1,)),
        )
        derivative = (later - earlier) / widths
    return (derivative * widths**DEGREE)[:, :, None].contiguous()


def _refine(at_centres: Tensor) -> Tensor:
    """The four values in an interval fix its cubic: evaluate that on the finer grid."""
    values = at_centres @ at_centres.new_tensor(_CUBIC)
    return torch.cat([values[:, :, :-1].flatten(1), values[:, -1, -1:]], dim=1)
