"""The verdict on a fit."""

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy

from ..checks.verdict import Problem, Verdict
from ..display.numbers import significant, whole
from ..errors import listing, quoted
from .patterns import outliers, pattern_chance, pulling_outlier

if TYPE_CHECKING:
    from .result import FitResult

HEADLINES = {
    "converged": "The fit is sound.",
    "not_converged": "Do not trust the fit: it did not converge.",
    "undetermined": "Do not trust the fit: the data do not determine every parameter.",
    "no_freedom": "The fit cannot be judged: it has no degree of freedom.",
    "outliers": "Check the fit: there are outliers.",
    "pattern": "Check the fit: the residuals have a pattern.",
    "chi_squared_large": "Check the fit: χ² is improbably large.",
    "chi_squared_small": "Check the fit: χ² is improbably small.",
    "uneven_scatter": "Check the fit: the scatter is uneven.",
    "at_bound": "Check the fit: a parameter is at its bound.",
    "ill_conditioned": "Check the fit: it is ill-conditioned.",
}
# The share of right fits that each of the five statistical tests may fail.
CHANCE = 0.001
CONDITION_LIMIT = 1e10
# An estimate this close to a bound, in standard deviations, is held there.
AT_BOUND = 1e-3


class FitVerdict(Verdict):
    @property
    def headline(self) -> str:
        return HEADLINES[self.status]


def judge_fit(result: "FitResult") -> Verdict:
    problems = grave_problems(result) + _chi_squared(result) + _at_bounds(result)
    problems += _ill_conditioned(result)
    notes = []
    if not result.has_sigma:
        notes.append("Without sigma, χ² has no scale, and the scatter sets the uncertainties.")
    if result.residuals is None:
        notes.append("The folder holds no residuals, so patterns and outliers are not tested.")
    elif result.success and result.dof:
        if math.sqrt(result.chi_squared) > 100 * result._rounding:
            problems += _in_residuals(result, result.residuals, result.dof)
        else:
            notes.append("The model meets the data to within rounding.")
    problems.sort(key=lambda problem: list(HEADLINES).index(problem.kind))
    return FitVerdict(problems, notes, _measures(result))


def grave_problems(result: "FitResult") -> list[Problem]:
    """Those that leave no numbers to use."""
    problems = []
    if not result.success:
        problems.append(_not_converged(result))
    directions = result._open_directions
    for direction in () if directions is None else directions:
        names = _named(result, direction != 0)
        if len(names) == 1:
            text = f"{names[0]!r} has no effect here, so its uncertainty is infinite."
            text += " Fix it, or start from another value."
        else:
            ratio = " : ".join(significant(part, 3) for part in direction[direction != 0][:12])
            text = (
                f"The data do not determine {quoted(names, 12)}: changing them in the ratio "
                f"{ratio} leaves the model the same, so their uncertainties are infinite. Fix one "
                "of them, or fit their combination."
            )
        problems.append(Problem.of("undetermined", text, names))
    if directions is None and (names := _named(result, ~np.isfinite(result.uncertainties))):
        text = f"There is no finite uncertainty for {quoted(names)}."
        problems.append(Problem.of("undetermined", text, names))
    if result.dof == 0 and not result.has_sigma:
        text = "With as many parameters as points and no sigma, the uncertainties are NaN."
        problems.append(Problem.of("no_freedom", f"{text} Give sigma, or add data."))
    return problems


def _not_converged(result: "FitResult") -> Problem:
    text, names = f"The fit ended with the status {result.convergence_status!r}.", []
    if result._remaining is not None:
        with np.errstate(all="ignore"):
            shifts = np.nan_to_num(abs(result._remaining) / result.uncertainties)
        if shifts.max() < 0.01 and result.convergence_status == "failed" and shifts.any():
            text = "This is no minimum: χ² is lower nearby."
        elif names := _named(result, shifts > shifts.max() / 3):
            text = (
                f"This is not the optimum (status {result.convergence_status!r}): {quoted(names)} "
                f"would move by up to {shifts.max():.2g} standard deviations."
            )
    advice = (
        "Raise max_iter, or start" if result.convergence_status == "max_iter" else "Fit from values"
    )
    return Problem.of("not_converged", f"{text} {advice} closer to the data.", names)


def _chi_squared(result: "FitResult") -> list[Problem]:
    if result.dof == 0 and result.has_sigma:
        return [Problem.of("no_freedom", "With as many parameters as points, any model fits.")]
    if not (result.has_sigma and result.dof):
        return []
    digits, spread = max(len(str(result.dof)) + 1, 3), math.sqrt(2 * result.dof)
    expected = (
        f"χ² is {result.chi_squared:,.{digits}g} where {result.dof:,} ± {whole(spread)} is expected"
    )
    factor = significant(math.sqrt(result.reduced_chi_squared), 3)
    if result.p_value < CHANCE:
        text = (
            f"{expected}. The model misses something, or the true noise is {factor} times sigma; "
            "then so are the true uncertainties."
        )
        return [Problem.of("chi_squared_large", text)]
    if scipy.special.chdtr(result.dof, result.chi_squared) < CHANCE:
        text = f"{expected}. The true noise is {factor} times sigma, or the errors correlate."
        return [Problem.of("chi_squared_small", text)]
    return []


def _at_bounds(result: "FitResult") -> list[Problem]:
    if result.bounds is None:
        return []
    lower, upper = result.bounds.T
    room = np.minimum(result.parameters - lower, upper - result.parameters)
    near = AT_BOUND * np.minimum(np.nan_to_num(result.uncertainties, posinf=0), upper - lower)
    if not (names := _named(result, (room <= near) & (lower < upper))):
        return []
    text = (
        f"The bounds hold {listing([f'{name!r} at {result[name]:.6g}' for name in names])}. The "
        "uncertainties ignore the bounds. Widen them, or fix the value."
    )
    return [Problem.of("at_bound", text, names)]


def _ill_conditioned(result: "FitResult") -> list[Problem]:
    condition = result.scaled_condition_number
    if not (condition > CONDITION_LIMIT and np.isfinite(result.uncertainties).all()):
        return []
    weights = abs(np.linalg.eigh(np.nan_to_num(result.correlation))[1][:, -1])
    names = _named(result, weights > weights.max() / 2)
    text = (
        f"The condition number is {condition:.2g} once units are scaled out: {quoted(names)} can "
        "nearly stand in for each other. Keep every digit of them, or centre x, or drop a term."
    )
    return [Problem.of("ill_conditioned", text, names)]


def _in_residuals(result: "FitResult", residuals: np.ndarray, dof: int) -> list[Problem]:
    problems = []
    places = outliers(residuals, dof, result.has_sigma, CHANCE)
    is_plausible = result.p_value > CHANCE
    if not (len(places) or is_plausible) and result._leverages is not None:
        places = pulling_outlier(residuals, result._leverages, dof, CHANCE / 2)
    if len(places):
        index = np.column_stack(np.unravel_index(places[:4], residuals.shape)).tolist()
        worst = [f"y{place} ({residuals[tuple(place)]:+.3g})" for place in index]
        count = f"{len(places):,} points lie" if len(places) > 1 else "One point lies"
        text = (
            f"{count} further from the model than chance allows. The largest residuals"
            f"{', in sigmas,' * result.has_sigma} are at {listing(worst)}. Check those data."
        )
        problems.append(Problem.of("outliers", text))
        # One spike would hide any pattern.
        residuals = residuals.copy()
        residuals.flat[places] = 0
    predictors = () if result._predictors is None else result._predictors
    views = [residuals[..., np.argsort(row, kind="stable")] for row in predictors] or [residuals]
    fitted = residuals.size - dof
    if min(pattern_chance(view, fitted) for view in views) * len(views) < CHANCE:
        text = (
            "Neighbouring residuals are alike, or follow a wave. The model misses a feature, or "
            "the errors are correlated, and the uncertainties are too small. See plot_residuals()."
        )
        problems.append(Problem.of("pattern", text))
    elif min(pattern_chance(_sizes(view), 1) for view in views) * len(views) < CHANCE:
        advice = "Check sigma" if result.has_sigma else "Give a sigma for each point"
        text = f"The residuals are larger in some regions than in others. {advice}."
        problems.append(Problem.of("uneven_scatter", text))
    return problems


def _sizes(residuals: np.ndarray) -> np.ndarray:
    """The root of the size of normal noise is itself nearly normal."""
    roots: np.ndarray = np.sqrt(abs(residuals))
    roots -= roots.mean()
    return roots


def _measures(result: "FitResult") -> str:
    freedom = (
        ""
        if result.dof is None
        else f" for {result.dof:,} degree{'s' * (result.dof != 1)} of freedom"
    )
    if not result.has_sigma:
        scatter = significant(math.sqrt(result.reduced_chi_squared), 3)
        return f"The residuals scatter by {scatter}{freedom}."
    chance = "" if math.isnan(result.p_value) else f", p = {result.p_value:.2g}"
    reduced = significant(result.reduced_chi_squared, 3)
    return f"Reduced χ² {reduced}{freedom}{chance} (flag: {result.quality_flag})."


def _named(result: "FitResult", chosen: np.ndarray) -> list[str]:
    return [name for name, is_chosen in zip(result.names, chosen, strict=True) if is_chosen]
