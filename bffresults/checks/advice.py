"""Advise a ``select`` call, but only one that has been tried and removes the trouble."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import quoted
from .evidence import Evidence
from .judge import judge
from .thresholds import Settings, round_up
from .verdict import Problem, Verdict
from .walkers import named

# A far start fails a run that is otherwise fine if it widens a standard deviation this much.
INFLATION = 1.02
LISTED_WALKERS = 32
# No selection mends these, so they keep their own advice.
UNRELATED = ("divergences",)
LOCATED = ("drift", "stuck", "straying", "non_finite", "out_of_bounds")


@dataclass(frozen=True)
class Trimming:
    discard: int
    names: list[str]
    """The columns that show burn-in."""
    lost: list[int]
    gap: float
    """The least that a lost walker lies below the typical one in log probability."""
    inflation: float
    """The most that a far start widens a standard deviation."""
    rest: Evidence


def advised(evidence: Evidence, settings: Settings, find: Callable[[], Trimming | None]) -> Verdict:
    """The verdict. ``find`` is costly, and called only for a run that needs it."""
    verdict = judge(evidence, settings)
    troubles = _troubles(verdict)
    if evidence.mixing is None or not (troubles or evidence.far_start) or not (trim := find()):
        return verdict
    after = judge(trim.rest, settings)
    if not _helps(trim, troubles, _troubles(after)):
        return verdict

    unrelated = [problem for problem in verdict.problems if problem.kind in UNRELATED]
    first, *others = _findings(trim, troubles)
    kept = [walker for walker in range(evidence.walkers) if walker not in trim.lost]
    selection = {"discard": trim.discard or None, "walkers": kept if trim.lost else None}
    needed = after.steps_needed and round_up(after.steps_needed + trim.discard)
    advice = f"{_cause(trim)} with {_call(trim, kept)}. {_outlook(after, evidence.steps, needed)}"
    return replace(
        verdict,
        problems=[*unrelated, first.advising(advice), *(other.advising("") for other in others)],
        steps_needed=needed,
        selection={key: value for key, value in selection.items() if value},
    )


def _troubles(verdict: Verdict) -> list[Problem]:
    return [problem for problem in verdict.problems if problem.kind not in UNRELATED]


def _helps(trim: Trimming, before: list[Problem], after: list[Problem]) -> bool:
    had, left = ({problem.kind for problem in problems} for problems in (before, after))
    is_cured, is_distorted = left <= {"too_short"}, trim.inflation > INFLATION
    if trim.lost:
        return is_cured and bool(had)
    if "drift" in had or is_distorted:
        return "drift" not in left
    return is_cured and (had - left != set())


def _findings(trim: Trimming, troubles: list[Problem]) -> list[Problem]:
    """Burn-in and lost walkers can pass for other problems, which then only follow from them."""
    located = [problem for problem in troubles if problem.kind in LOCATED]
    if not located and trim.lost:
        located = [
            Problem.of("straying", f"{named(trim.lost)}: apart from the rest.", (), trim.lost)
        ]
    if not located:
        text = f"The start of the run differs from its second half in {quoted(trim.names)}"
        if trim.inflation > INFLATION:
            text += f", and makes standard deviations up to {trim.inflation:.3g} times too large"
        located = [Problem.of("drift", f"{text}.", trim.names)]
    return located + [problem for problem in troubles if problem.kind == "not_mixed"]


def _cause(trim: Trimming) -> str:
    causes = []
    if trim.discard:
        causes.append(
            f"The first {trim.discard:,} steps are burn-in."
            if trim.discard > 1
            else "The first step is burn-in."
        )
    if trim.lost:
        finding = (
            f"at least {trim.gap:.3g} below the typical walker's, in a poor local optimum with "
            "next to no mass"
        )
        where = finding if math.isfinite(trim.gap) else "−inf, outside the posterior"
        causes.append(f"{named(trim.lost)}: the log probability is {where}.")
    return f"{' '.join(causes)} Leave that out"


def _call(trim: Trimming, kept: list[int]) -> str:
    arguments = [f"discard={trim.discard}"] * bool(trim.discard)
    if trim.lost:
        short = f"[w for w in range({len(kept) + len(trim.lost)}) if w not in {trim.lost}]"
        arguments.append(f"walkers={kept if len(kept) <= LISTED_WALKERS else short}")
    return f"select({', '.join(arguments)})"


def _outlook(after: Verdict, steps: int, needed: int | None) -> str:
    if after:
        return "The rest converges."
    if needed:
        return (
            f"The rest is too short: also continue the run from {steps:,} to about "
            f"{needed:,} saved steps per walker."
        )
    return "Then check again: the rest has other problems."
