"""Find what does not belong to a run's posterior: its burn-in, and walkers that are lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..checks import chance
from ..checks.advice import Trimming
from ..checks.judge import judge
from ..checks.thresholds import Settings
from ..stats import scans, settling, summaries
from ..stats.convergence import MIN_STEPS
from ..stats.parts import as_part, converted, streamed

if TYPE_CHECKING:
    from ..results import Results

# A region holds under a hundredth of the mass of one whose log mass is this much higher.
NEGLIGIBLE = 5
# Burn-in fades, so some is left where it sinks below the noise.
MARGIN = 1.25


@dataclass(frozen=True)
class BurnIn:
    steps: int
    names: list[str]


def burn_in(
    results: "Results", suspects: Sequence[str] = (), walkers: list[int] | None = None
) -> BurnIn:
    """The first steps, in which some sampled column differs from the run's second half.

    Given ``suspects``, only those columns are tested, and on less evidence.
    """
    names = suspects or (*results._space.column_names, *results._log_prob_row)
    columns = results._columns(names, sampler_rows=True).cut(slice(None), walkers)
    start = scans.finite_from(columns.parts)
    limit = chance.SAFETY * chance.normal_limit(settling.TESTS * len(names))
    if suspects:
        limit = chance.normal_limit(len(names))
    ends = settling.settled_from(columns.cut(slice(start, None)).parts, limit).tolist()
    late = [name for name, end in zip(columns.names, ends, strict=True) if end > 0]
    return BurnIn(start + int(np.ceil(MARGIN * max(ends))), late)


def after_burn_in(results: "Results") -> "Results | None":
    """The rest, its evidence gathered; None if the run still drifts in its last quarter."""
    half, early = len(results.chain) // 2, burn_in(results)
    if early.steps <= half and not _drifts(rest := results.select(early.steps)):
        return rest
    # The second half, against which that was measured, may hold burn-in itself.
    late = burn_in(results.select(half))
    if late.steps > half // 2:
        return None
    rest = results.select(half + late.steps)
    goes_on = burn_in(rest, early.names).steps > len(rest.chain) // 4
    return None if goes_on or _drifts(rest) else rest


def lost_walkers(results: "Results") -> tuple[list[int], float]:
    """Those whose region holds next to no mass, and their least distance in log probability."""
    if results.log_prob is None:
        return [], 0
    half = len(results.chain) // 2
    heights = streamed(results.log_prob[half:, :, None])
    centres = scans.walker_means(heights)
    variances = scans.walker_means(converted(heights, lambda steps: (steps - centres).square_()))
    means, spreads = (tensor[:, 0].cpu().numpy() for tensor in (centres, variances.sqrt()))
    with np.errstate(invalid="ignore"):
        order = np.argsort(np.nan_to_num(means, nan=-np.inf))
        typical = order[len(order) // 2 :][:8]
        gaps = means[typical[0]] - means
        is_low = gaps > max(NEGLIGIBLE, 3 * np.median(spreads[typical]))
    if not len(low := np.flatnonzero(is_low)):
        return [], 0
    # A wide mode has a low density even where it holds much of the mass.
    wider = settling.log_volume_ratios(
        as_part(results.chain[half:]), low.tolist(), typical.tolist()
    )
    lost = low[gaps[low] > NEGLIGIBLE + wider.cpu().numpy().clip(min=0)]
    return lost.tolist(), float(gaps[lost].min(initial=np.inf))


def find_trimming(results: "Results") -> Trimming | None:
    """None if there is nothing to trim, or if the burn-in may not have ended."""
    steps, walkers, _ = results.chain.shape
    lost, gap = lost_walkers(results)
    kept = [walker for walker in range(walkers) if walker not in lost] if lost else None
    early = burn_in(results, walkers=kept)
    if not (early.steps or lost) or early.steps > min(steps // 2, steps - MIN_STEPS):
        return None
    rest = slice(early.steps, None), kept
    inflation = _inflation(results, *rest) if results._evidence.far_start else 1
    return Trimming(early.steps, early.names, lost, gap, inflation, results._evidence_of(*rest))


def _drifts(results: "Results") -> bool:
    verdict = judge(results._evidence, Settings.of({}, None, None))
    return any(problem.kind == "drift" for problem in verdict.problems)


def _inflation(results: "Results", steps: slice, walkers: list[int] | None) -> float:
    whole = results._columns(results.names)
    before, after = (
        summaries.deviations(columns.parts).cpu().numpy()
        for columns in (whole, whole.cut(steps, walkers))
    )
    return float(np.fmax.reduce(before[after > 0] / after[after > 0], initial=1))
