"""What is wrong with a peak, in words."""

from collections.abc import Callable, Mapping

from torch import Tensor

from ..checks.verdict import Problem

SENTENCES = {
    "saddle": "This is no maximum: log_prob curves upward along a direction of {names}, which "
    "leaves NaN for the uncertainty. Find the maximum, and check that log_prob is not a loss.",
    "flat": "log_prob is flat along a direction of {names}, which makes the marginal uncertainty "
    "infinite. Fix a parameter, or add a prior.{precision}",
    "away": "This is not the optimum: {names} would move by up to {most:.2g} standard deviations. "
    "The curvature there may differ.",
    "unsteady": "The curvature along a direction of {names} depends on how near the point is to "
    "the optimum, so the uncertainties are NaN. Optimise further, or raise max_iter.",
    "unresolved": "The estimate is not above zero for {names}, which leaves NaN. That is noise or "
    "a saddle: raise max_iter.",
    "rough": "The estimates for {names} have errors above 10 %; see .error. Raise max_iter.",
    "transform": "The transform has no finite, non-zero slope at {names}, which leaves NaN.",
}


def problems_of(
    defects: Mapping[str, Tensor],
    concerned: Callable[[Tensor], tuple[list[str], str]],
    precision: float,
) -> list[Problem]:
    problems = []
    for kind, weights in defects.items():
        if weights.any():
            names, phrase = concerned(weights)
            hint = " If it is only very soft, float64 will resolve it." * (precision > 1e-10)
            text = SENTENCES[kind].format(names=phrase, most=float(weights.max()), precision=hint)
            problems.append(Problem.of(kind, text, names))
    return problems
