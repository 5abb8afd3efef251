"""Marginal widths without a matrix: the diagonal of H⁻¹, probed through conjugate gradients.

The estimated diagonal of H preconditions the solves. A pilot solve shows how many steps each
needs, and the other products go into probes.
"""

import math

import numpy as np
import torch
from torch import Tensor

from .conjugate import NoPeakError
from .diagonal import estimate_diagonal, scaled
from .hessian import Hessian
from .probing import Estimate, probe, random_signs, repeat_count
from .solves import Solves, Stop
from .widths import Widths, unit_scale

DIAGONAL_PRODUCTS = 100
# The solves get each next accuracy if that still leaves so many probes.
WANTED_PROBES, FEWEST_PROBES = (28, 64, 80, 80), 4
# With products to spare, two small sets of probes come first. If they agree, and the variances
# have errors below this, the work ends.
TRIAL_PROBES, GOOD_ENOUGH = (33, 43), 5e-3
# The most soft directions that are treated exactly, and the most values that they may hold.
DEFLATED, DEFLATED_VALUES = 64, 1 << 24


def marginal_widths(hessian: Hessian, budget: int, rng: np.random.Generator) -> Widths:
    diagonal, by_rows = estimate_diagonal(hessian, max(min(DIAGONAL_PRODUCTS, budget // 5), 2), rng)
    is_unused = (diagonal.values == 0) & (diagonal.errors == 0)
    scale = unit_scale(diagonal.values).where(diagonal.values > 3 * diagonal.errors, by_rows)
    solves = Solves(hessian, scaled(hessian, scale), ~is_unused, budget)
    gradient = step = hessian.gradient * scale
    try:
        stops, solution = solves.pilot(rng)
        if gradient.norm() > 1e-8:
            (step,) = solves.roughly(gradient[None], stops[1], solves.left // 10)
        known: Tensor | float = 0
        if (soft := _soft_directions(solves, stops[1], solution, rng)) is not None:
            known = solves.deflate(soft)
            stops, _ = solves.pilot(rng)
        rest = _variances(solves, stops, known, rng)
    except NoPeakError as defect:
        raise solves.no_peak(defect) from None

    is_resolved = rest.values + known > 0
    values = (rest.values + known).sqrt().where(is_resolved, math.nan)
    errors = (rest.errors / (2 * values) * scale).where(~is_unused, 0)
    widths = Widths((values * scale).where(~is_unused, math.inf), errors)
    widths.defects = {"flat": is_unused, "unresolved": ~is_resolved & ~is_unused}
    widths.note_distances((step / values).abs().maximum(gradient.abs()))
    return widths


def _soft_directions(
    solves: Solves, stop: Stop, solution: Tensor, rng: np.random.Generator
) -> Tensor | None:
    """The top eigenvectors of A⁻¹, if a few of them would make most of the probes' noise.

    A level that trades against a whole image correlates every pixel with every other, and no
    classes can keep those apart. Taking it out first is the idea of Hutch++ (Meyer et al. 2021).
    """
    size = solves.hessian.size
    room = min(solves.left // (7 * stop.allowance), DEFLATED, DEFLATED_VALUES // size, size // 4)
    # The pilot's mean square is 1 for the identity, and grows with the eigenvalues of A⁻¹.
    if room < 2 or (power := float(solution.square().sum())) < 2 * size:
        return None
    (again,) = solves.roughly(solution[None], stop, stop.steps)
    typical = float(again @ solution) / power
    if (count := power / typical**2) > 2 * room:
        return None
    directions = torch.stack(
        [random_signs(solution, rng) for _ in range(min(room, int(8 * count) + 16))]
    )
    for _ in range(2):
        directions = torch.linalg.qr(solves.roughly(directions, stop, stop.steps).T)[0].T
    return directions


def _variances(
    solves: Solves, stops: list[Stop], known: Tensor | float, rng: np.random.Generator
) -> Estimate:
    trials: list[Estimate] = []
    for count in TRIAL_PROBES:
        if solves.left < 4 * count * stops[2].allowance + 6 * stops[4].allowance:
            break
        trials.append(found := _probe(solves, stops[2], stops[4], count, rng))
        sizes = (found.values + known).abs()
        ratios = (found.errors / sizes).nan_to_num(0)
        if ratios.median() > GOOD_ENOUGH and solves.left < 12 * count * stops[2].allowance:
            break
        is_good = (
            ratios.median() < GOOD_ENOUGH and (ratios > 10 * GOOD_ENOUGH).float().mean() < 0.01
        )
        gaps = (trials[0].values - found.values).abs()
        if len(trials) > 1 and is_good and (gaps <= 20 * GOOD_ENOUGH * sizes).all():
            return _checked(found, trials[:1])
    finer = zip(WANTED_PROBES, stops[1:-1], strict=True)
    level = sum(solves.left >= wanted * stop.allowance for wanted, stop in finer)
    stop, careful = stops[level], stops[min(level + 2, len(stops) - 1)]

    def affordable() -> int:
        repeats = repeat_count(solves.left // stop.allowance, solves.hessian.size)
        return (solves.left - repeats * careful.allowance) // stop.allowance

    if (count := affordable()) < FEWEST_PROBES:
        raise solves.too_slow(None, solves.hessian.count + FEWEST_PROBES * stop.allowance)
    found = _probe(solves, stop, careful, count, rng)
    # Solves that were quicker than the pilot leave products for a check.
    while len(trials) < 2 and (count := min(affordable(), int(0.8 * count))) > max(TRIAL_PROBES):
        trials.append(_probe(solves, stop, careful, count, rng))
    return _checked(found, trials)


def _checked(found: Estimate, others: list[Estimate]) -> Estimate:
    """Classmates that happen to be coupled are rarely classmates again among other classes."""
    if not others:
        return found
    gaps = torch.stack([(other.values - found.values).abs() for other in others])
    values, (gap, nearest) = found.values, gaps.min(0)
    if len(others) == 1:  # either may be the wrong one
        is_hit = gap > 5 * others[0].errors.hypot(found.errors)
    else:
        usual = (gap / values.abs()).nanmedian() * values.abs()
        is_hit = gap > 5 * found.errors.maximum(4 * usual)
        is_hit &= (others[0].values - others[1].values).abs() < gap / 10
        values = values.where(~is_hit, others[0].values.where(nearest == 0, others[1].values))
    return Estimate(values, found.errors.where(~is_hit, gap), found.couplings)


def _probe(
    solves: Solves, stop: Stop, careful: Stop, count: int, rng: np.random.Generator
) -> Estimate:
    waiting = count

    def inverse(sides: Tensor) -> Tensor:
        nonlocal waiting
        waiting -= len(sides)
        return solves.up_to(sides, stop, waiting * stop.allowance)

    def careful_inverse(sides: Tensor) -> Tensor:
        return solves.up_to(sides, careful, waiting * stop.allowance)

    return probe(inverse, solves.hessian, count, rng, careful_inverse)
