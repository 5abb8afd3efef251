"""Put the findings on a run together into its verdict."""

import numpy as np

from ..errors import listing, quoted
from ..parameters.space import LOG_PROB
from ..stats.convergence import MIN_STEPS
from .drift import drift
from .evidence import Evidence
from .groups import disagreeing_groups
from .notes import shape_notes
from .thresholds import Settings, Thresholds
from .verdict import Problem, Verdict
from .walkers import dependent_walkers, straying_walkers, stuck_walkers

# Shifts, in standard deviations. A large one fails a run that meets the thresholds. A small one
# only serves to explain why a column misses them.
LARGE_SHIFT, SMALL_SHIFT = 0.5, 0.2


def judge(evidence: Evidence, settings: Settings) -> Verdict:
    problems = _bad_values(evidence) + evidence.transitions.problems(evidence.steps)
    mixing = evidence.mixing
    if mixing is None:
        text = (
            f"R-hat and ESS need at least {MIN_STEPS} steps per walker, and this run has "
            f"{evidence.steps}. The run is too short: a useful one has hundreds of steps."
        )
        return Verdict([*problems, Problem.of("too_short", text)], [], "")

    thresholds = Thresholds(evidence, mixing, settings)
    smallest = np.where(thresholds.missed, SMALL_SHIFT, LARGE_SHIFT)
    causes = stuck_walkers(evidence)
    stuck = [walker for problem in causes for walker in problem.walkers]
    causes += drift(evidence, mixing, smallest) + disagreeing_groups(evidence, mixing)
    causes += straying_walkers(evidence, mixing, smallest, stuck)
    causes = causes or thresholds.disagreement() or dependent_walkers(evidence, mixing)
    steps_needed = None
    if thresholds.missed.any() and not causes:
        problem, steps_needed = thresholds.too_short()
        causes = [problem]
    elif thresholds.missed.any() and causes[0].kind != "not_mixed":
        causes.append(thresholds.consequence())

    notes = thresholds.allowance() if not causes else []
    notes += evidence.transitions.notes()
    if counts := {k: n for k, n in evidence.non_finite.items() if k in evidence.derived}:
        notes.append(
            f"Derived, but NaN or infinite, and so not judged: {_counted(counts, evidence)}."
        )
    if evidence.constant.any():
        names = quoted(evidence.names[evidence.constant])
        notes.append(f"Constant, and so without R-hat or ESS: {names}.")
    if evidence.constant[-1] and evidence.names[-1] == LOG_PROB:
        notes.append("With a constant log_prob, the MAP is merely the first state.")
    unmixed = {name for problem in causes for name in problem.names}
    notes += shape_notes(
        evidence, mixing, np.array([name not in unmixed for name in evidence.names])
    )
    return Verdict(problems + causes, notes, thresholds.measures(), steps_needed)


def _bad_values(evidence: Evidence) -> list[Problem]:
    problems = []
    if counts := {k: n for k, n in evidence.non_finite.items() if k not in evidence.derived}:
        culprit = "the model" if list(counts) == [LOG_PROB] else "the sampler"
        text = (
            f"NaN or infinite values occur in {_counted(counts, evidence)}, so the statistics "
            "there are NaN."
        )
        advice = f"Find out why {culprit} gave them, and rerun."
        problems.append(Problem.of("non_finite", text, counts, advice=advice))
    if counts := evidence.out_of_bounds:
        text = f"Values lie outside the bounds of {_counted(counts, evidence)}."
        advice = (
            "Check that the bounds and the order of the columns are the ones that the sampler used."
        )
        problems.append(Problem.of("out_of_bounds", text, counts, advice=advice))
    return problems


def _counted(counts: dict[str, int], evidence: Evidence) -> str:
    total = evidence.steps * evidence.walkers
    return listing([f"{name!r} ({count} of {total} states)" for name, count in counts.items()])
