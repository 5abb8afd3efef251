import functools
import math
import pickle
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy
import torch
from numpy.testing import assert_allclose

import bffresults as bff
from benchmarks import nist
from tests.fitting.cases import (
    LINE_Y,
    TRUTH,
    X,
    Y,
    decay,
    decay_jacobian,
    line,
    linear_solution,
    noisy,
    torch_decay,
)

DESIGN = np.column_stack([X, np.ones_like(X)])


def assert_is_decay_optimum(result, x=X, y=Y, sigma=0.1, rtol=1e-6):
    """By the analytic Jacobian: no gradient is left, and the covariance is its own."""
    jacobian = decay_jacobian(x, *result.parameters)
    step, covariance = linear_solution(jacobian, y - decay(x, *result.parameters), sigma)
    assert result.success
    assert_allclose(step / result.parameters, 0, atol=rtol)
    assert_allclose(result.uncertainties, np.sqrt(covariance.diagonal()), rtol=10 * rtol)


@pytest.mark.reference
@pytest.mark.parametrize("lib", [np, torch], ids=["numpy", "torch"])
@pytest.mark.parametrize("name", list(nist.models(np)))
def test_nist_from_both_starts(data, name, lib):
    problem, model = nist.Reference.read(data / "nist-strd", name), nist.models(lib)[name]
    fits = [bff.fit(model, problem.x, problem.y, start) for start in problem.starts]
    for result in [*fits, bff.FitResult.at(model, problem.x, problem.y, problem.values)]:
        in_values, in_deviations = problem.digits(result.parameters, result.uncertainties)
        assert result.success
        assert in_values >= 6
        assert in_deviations >= 6


def test_weighted_line_against_the_normal_equations():
    sigma = np.linspace(1, 2, len(X))
    values, covariance = linear_solution(DESIGN, LINE_Y, sigma)
    result = bff.fit(line, X, LINE_Y, [0, 0], sigma)
    residuals = (LINE_Y - DESIGN @ values) / sigma
    assert result.names == ("slope", "intercept")
    assert_allclose(result.parameters, values, rtol=1e-8)
    assert_allclose(result.covariance, covariance, rtol=1e-8)
    assert_allclose(result.residuals, residuals, atol=1e-7)
    assert result.dof == 38
    assert result.reduced_chi_squared == pytest.approx(residuals @ residuals / 38)
    assert result.p_value == pytest.approx(scipy.stats.chi2.sf(residuals @ residuals, 38))
    assert result.condition_number == pytest.approx(np.linalg.cond(covariance))
    assert result.correlation[0, 1] == pytest.approx(
        covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
    )
    assert result.summary()["slope"] == {
        "value": result["slope"],
        "uncertainty": result.uncertainties[0],
    }
    assert_allclose(line(X, **result), DESIGN @ values)


def test_without_sigma_the_scatter_sets_the_covariance():
    values, covariance = np.polyfit(X, LINE_Y, 1, cov=True)
    result = bff.fit(line, X, LINE_Y, [1, 1])
    assert_allclose(result.parameters, values, rtol=1e-8)
    assert_allclose(result.covariance, covariance, rtol=1e-8)
    assert result.quality_flag == "unknown"
    assert math.isnan(result.p_value)


@pytest.mark.parametrize(
    ("reduced", "flag"),
    [(0.1, "good"), (1.99, "good"), (2.01, "marginal"), (4.99, "marginal"), (5.01, "poor")],
)
def test_quality_flag(reduced, flag):
    variance = bff.fit(line, X, LINE_Y, [1, 1]).reduced_chi_squared
    assert bff.fit(line, X, LINE_Y, [1, 1], math.sqrt(variance / reduced)).quality_flag == flag


class Decay(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones((), dtype=torch.float64))

    def forward(self, x, height, rate, level):
        return self.gain * torch_decay(x, height, rate, level)


def in_place(x, a, b, c, out=np.empty_like(X)):  # noqa: B008
    out[:] = decay(x, a, b, c)
    return out


MODELS = {
    "numpy": decay,
    "torch": torch_decay,
    "module": Decay(),
    "math in a loop": lambda x, a, b, c: [a * math.exp(-b * t) + c for t in x],
    "math among torch": lambda x, a, b, c: (
        a * torch.as_tensor(x).mul(-1).exp() ** b + math.fsum([c])
    ),
    "torch.tensor cuts the graph": lambda x, a, b, c: torch_decay(x, a, b, torch.tensor([c])),
    "stacked parameters": lambda x, *p: torch_decay(x, *torch.stack(p)),
    "branches": lambda x, a, b, c: torch_decay(x, a, b, c) if b < 50 else x * 0 + c,
    "not pointwise": lambda x, a, b, c: torch.cumsum(
        torch.diff(torch_decay(x, a, b, c), prepend=x[:1] * 0), 0
    ),
    "one buffer": lambda x, a, b, c: in_place(x, a, b, c),
    "vectorize": np.vectorize(lambda x, a, b, c: a * math.exp(-b * x) + c),
    "partial": functools.partial(lambda x, a, b, c, k: k * decay(x, a, b, c), k=1),
}


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list, pd.Series])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_any_model_on_any_arrays(model, kind):
    assert_is_decay_optimum(bff.fit(model, kind(X), kind(Y), [1, 1, 0], kind(np.full(40, 0.1))))


def test_a_model_that_mixes_points_gets_its_own_jacobian():
    def integral(x, a, b):
        return torch.cumsum(a * torch.exp(-b * x), 0)

    y = noisy(np.cumsum(2 * np.exp(-0.3 * X)), 0.1)
    result = bff.fit(integral, X, y, [1, 1], 0.1)
    jacobian = decay_jacobian(X, *result.parameters, 0)[:, :2].cumsum(0)
    assert_allclose(result.covariance, linear_solution(jacobian, y, 0.1)[1], rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b, c: torch.eye(40) @ torch_decay(x, a, b, c),
        lambda x, a, b, c: decay(x.astype("f"), *np.float32([a, b, c])),
        lambda x, a, b, c: decay(x.astype("f"), *np.float32([a, b, c])).astype(float),
        lambda x, a, b, c: decay(x, a, b, c).round(7),
        lambda x, a, b, c: c + scipy.integrate.odeint(lambda y, _: -b * y, a, x)[:, 0],
    ],
    ids=["torch float32", "float32", "hidden float32", "rounded", "ODE"],
)
def test_models_with_noise_of_their_own(model):
    assert_is_decay_optimum(bff.fit(model, X, Y, [1, 1, 0], 0.1), rtol=2e-4)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("model", [decay, torch_decay])
@pytest.mark.parametrize(("across", "up"), [(1e-20, 1), (1e20, 1e-20), (1e-12, 1e25)])
def test_units_do_not_matter(model, across, up, bounded):
    bounds = ([0, 0, 1.1 * up], np.inf) if bounded else None
    result = bff.fit(model, X * across, Y * up, [up, 1 / across, 2 * up], 0.1 * up, bounds=bounds)
    plain = bff.fit(decay, X, Y, [1, 1, 2], 0.1, bounds=([0, 0, 1.1], np.inf) if bounded else None)
    units = np.array([up, 1 / across, up])
    assert_allclose(result.parameters / units, plain.parameters, rtol=1e-6)
    assert_allclose(result.uncertainties / units, plain.uncertainties, rtol=1e-6)
    assert result.scaled_condition_number == pytest.approx(plain.scaled_condition_number, rel=1e-5)


@pytest.mark.parametrize(("origin", "level"), [(1.7e9, 0), (0, 1e7), (-5 + 1e-13, 0)])
def test_a_narrow_peak_far_from_zero_or_at_it(origin, level):
    def peak(x, height, centre, width, base):
        return height * np.exp(-(((x - centre) / width) ** 2)) + base

    x = (X + origin) - origin
    y = noisy(peak(x, 2, 5, 1, 0), 0.05)
    plain = bff.fit(peak, x, y, [1, 5, 2, 0], 0.05)
    moved = bff.fit(peak, x + origin, y + level, [1, 5 + origin, 2, level], 0.05)
    assert_allclose(moved.parameters - [0, origin, 0, level], plain.parameters, atol=1e-5)
    assert_allclose(moved.uncertainties, plain.uncertainties, rtol=1e-4)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_a_jacobian_of_condition_1e9(kind):
    x = 1200 + np.arange(12.0)
    y = noisy(np.polyval([0.02, -0.3, 1, 2], x - 1200), 0.1)
    design = np.vander(x, 4)
    assert 3e8 < np.linalg.cond(design / np.linalg.norm(design, axis=0)) < 3e9
    # Gauss-Jordan in exact fractions.
    exact = np.vectorize(Fraction)(design)
    rows = np.hstack(
        [exact.T @ exact, np.eye(4, dtype=int), exact.T @ np.vectorize(Fraction)(y)[:, None]]
    )
    for pivot in range(4):
        rows[pivot] /= rows[pivot, pivot]
        for other in {0, 1, 2, 3} - {pivot}:
            rows[other] -= rows[other, pivot] * rows[pivot]
    result = bff.fit(
        lambda x, a, b, c, d: ((a * x + b) * x + c) * x + d, kind(x), kind(y), [1] * 4, 0.1
    )
    assert_allclose(
        result.uncertainties, 0.1 * np.sqrt(rows[:, 4:8].astype(float).diagonal()), rtol=1e-5
    )
    assert_allclose(result.parameters, rows[:, 8].astype(float), rtol=1e-5)
    assert result.check().status == "ill_conditioned"
    curves = design @ np.array(list(result.draw(2000, seed=0).values()))
    assert curves.var(1).sum() == pytest.approx(4 * 0.1**2, rel=0.1)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("model", "ratio"),
    [
        (lambda x, a, b, c: (a + b) * x + c, "1 : -1"),
        (lambda x, a, b, c: (a - 1000 * b) * x + c, "1 : 0.001"),
        (lambda x, a, b, c: a * b * x + c, "1 : -"),
    ],
)
def test_an_undetermined_direction_is_named(model, ratio, kind):
    with pytest.warns(bff.BffResultsWarning, match=f"'a' and 'b'.* {ratio}"):
        result = bff.fit(model, kind(X), kind(LINE_Y), [1, 2, 0], 1.5)
    values, covariance = linear_solution(DESIGN, LINE_Y, 1.5)
    assert_allclose(result.uncertainties, [np.inf, np.inf, math.sqrt(covariance[1, 1])])
    assert result["c"] == pytest.approx(values[1])
    assert (result.dof, result.condition_number, result.success) == (38, np.inf, True)
    assert result.check().problems[0].names == ("a", "b")
    with pytest.raises(ValueError, match="no uncertainty for 'a' and 'b'"):
        result.draw()


def test_separate_directions_are_named_separately():
    def model(x, a, b, c, d, unused):
        return (a + b) * x + c + 2 * d

    with pytest.warns(bff.BffResultsWarning):
        problems = bff.fit(model, X, LINE_Y, [1] * 5, 1.5).check().problems
    assert {problem.names for problem in problems} == {("a", "b"), ("c", "d"), ("unused",)}


@pytest.mark.parametrize(
    "bounds",
    [
        {"intercept": (5, None)},
        {"intercept": [5, 9], "slope": (0, np.inf)},
        ([-np.inf, 5], np.inf),
        scipy.optimize.Bounds([0, 5], [10, 10]),
    ],
)
@pytest.mark.parametrize("start", [5, 7])
def test_an_active_bound(bounds, start):
    def watched(x, slope, intercept):
        assert intercept.real >= 5
        return line(x, slope, intercept)

    result = bff.fit(watched, X, LINE_Y, [1, start], 1.5, bounds=bounds)
    assert result["intercept"] == 5
    assert result["slope"] == pytest.approx(X @ (LINE_Y - 5) / (X @ X), rel=1e-8)
    assert_allclose(result.covariance, linear_solution(DESIGN, LINE_Y, 1.5)[1], rtol=1e-7)
    assert [p.names for p in result.check().problems if p.kind == "at_bound"] == [("intercept",)]
    assert result.draw(500, seed=0)["intercept"].min() >= 5


def test_idle_bounds_change_nothing():
    result = bff.fit(decay, X, Y, [0, 1, 0], 0.1, bounds=(0, 10))
    assert_is_decay_optimum(result)
    assert result.check()


def test_equal_bounds_fix_a_parameter():
    result = bff.fit(line, X, LINE_Y, [1, 3], 1.5, bounds={"intercept": (3, 3)})
    assert_allclose(result.parameters, [X @ (LINE_Y - 3) / (X @ X), 3])
    assert_allclose(result.uncertainties, [1.5 / math.sqrt(X @ X), 0])
    assert result.dof == 39
    assert result.check()
    assert set(result.draw()["intercept"]) == {3}


def test_names_from_a_dict():
    expected = bff.fit(line, X, LINE_Y, [1, 1]).parameters
    swapped = bff.fit(line, X, LINE_Y, {"intercept": 1, "slope": 5})
    renamed = bff.fit(line, X, LINE_Y, {"gain [V]": 1, "offset": 1}, bounds={"offset": (0, 9)})
    assert (swapped.names, renamed.names) == (("slope", "intercept"), ("gain [V]", "offset"))
    assert_allclose([swapped.parameters, renamed.parameters], [expected] * 2, rtol=1e-6)
    some = bff.fit(lambda x, a, power=1, b=0: a * x**power + b, X, LINE_Y, {"b": 1, "a": 1})
    assert dict(some) == pytest.approx({"a": expected[0], "b": expected[1]})
    assert bff.fit(lambda x, *p: np.polyval(p, x), X, LINE_Y, [1, 1]).names == (
        "theta_0",
        "theta_1",
    )
    with pytest.raises(KeyError, match="Did you mean 'slope'"):
        swapped["slop"]


@pytest.mark.parametrize("form", ["stacked", "broadcast", "dict", "frame"])
def test_several_dimensions(form):
    u, v = np.meshgrid(np.arange(6.0), np.arange(9.0), indexing="ij")
    y = noisy(2 * u - 3 * v, 0.5)
    x = {
        "stacked": (u, v),
        "broadcast": (u[:, :1], v[0]),
        "dict": {0: u, 1: v},
        "frame": pd.DataFrame({0: u.ravel(), 1: v.ravel()}),
    }[form]
    y = y.ravel() if form == "frame" else y
    result = bff.fit(lambda x, a, b: a * x[0] + b * x[1], x, y, [0, 0], 0.5)
    values, covariance = linear_solution(np.column_stack([u.ravel(), v.ravel()]), y.ravel(), 0.5)
    assert_allclose(result.parameters, values)
    assert_allclose(result.covariance, covariance)
    assert result.residuals.shape == y.shape
    assert result.check()


def test_a_constant_model_gives_the_mean():
    result = bff.fit(lambda _, mean: mean, None, Y, 0)
    assert_allclose([*result.parameters, *result.uncertainties], [Y.mean(), scipy.stats.sem(Y)])


@pytest.mark.parametrize("model", [decay, torch_decay])
def test_many_points(model):
    x = np.random.default_rng(1).uniform(0, 10, 120_000)
    y = noisy(decay(x, *TRUTH), 0.3)
    result = bff.fit(model, x, y, [1, 1, 0], 0.3)
    assert_is_decay_optimum(result, x, y, 0.3)
    assert result.iterations <= 3


def test_a_feature_too_narrow_for_a_sample_of_the_points():
    def peak(x, height, centre, width, base):
        return height * np.exp(-(((x - centre) / width) ** 2)) + base

    x = np.arange(200_000.0)
    result = bff.fit(peak, x, noisy(peak(x, 30, 7e4, 4, 5), 1), [20, 7e4 + 2, 6, 0], 1)
    assert (abs(result.parameters - [30, 7e4, 4, 5]) < 4 * result.uncertainties).all()


@pytest.mark.parametrize("model", [decay, torch_decay])
def test_data_without_noise(model):
    result = bff.fit(model, X, decay(X, *TRUTH), [1, 1, 0])
    assert_allclose(result.parameters, TRUTH, rtol=1e-12)
    assert result.check()
    assert bff.fit(line, X, 0 * X, [0, 0]).check()


def test_where_autograd_fails_on_a_smooth_model():
    y = noisy(2 * X**0.5, 0.1)
    plain = bff.fit(lambda x, a, b: np.sqrt(a * x) + b, X, y, [1, 1], 0.1)
    result = bff.fit(lambda x, a, b: torch.sqrt(a * x) + b, X, y, [1, 1], 0.1)
    assert_allclose(result.covariance, plain.covariance, rtol=1e-6)


def test_a_search_that_leaves_the_domain():
    result = bff.fit(lambda x, a, b: math.sqrt(a) * x + b, X, 0.01 * LINE_Y, [100, 0])
    assert math.sqrt(result["a"]) == pytest.approx(0.01 * np.polyfit(X, LINE_Y, 1)[0])


def test_too_few_iterations():
    with pytest.warns(bff.BffResultsWarning, match="Raise max_iter"):
        result = bff.fit(decay, X, Y, [10, 5, 0], 0.1, max_iter=2)
    assert (result.convergence_status, result.success, result.iterations) == ("max_iter", False, 2)
    assert result.check().status == "not_converged"


@pytest.mark.parametrize("lib", [np, torch])
def test_a_start_on_a_plateau_fails(lib):
    with pytest.warns(bff.BffResultsWarning):
        result = bff.fit(lambda x, a, b: a * lib.exp(-((x - b) ** 2)), X, Y, [1, 500], 0.1)
    assert result.convergence_status == "failed"
    assert np.isinf(result.uncertainties).all()


def test_at_judges_an_optimum_from_elsewhere():
    values, covariance = scipy.optimize.curve_fit(decay, X, Y, [1, 1, 0], np.full(40, 0.1), True)
    result = bff.FitResult.at(decay, X, Y, values.round(3), 0.1)
    assert result.check()
    assert_allclose(result.covariance, covariance, rtol=0.02)
    with pytest.warns(bff.BffResultsWarning, match=r"not the optimum.*'level'") as caught:
        away = bff.FitResult.at(decay, X, Y, values + np.array([0, 0, 0.1]), 0.1)
    assert caught[0].filename == __file__
    assert away.convergence_status == "failed"


def test_as_many_parameters_as_points():
    result = bff.fit(line, [0, 2], [1, 5], [0, 0], 0.1)
    assert_allclose([result.parameters, result.uncertainties], [[2, 1], [0.1 / 2**0.5, 0.1]])
    assert (result.quality_flag, result.check().status) == ("unknown", "no_freedom")
    with pytest.warns(bff.BffResultsWarning, match="Give sigma"):
        assert np.isnan(bff.fit(line, [0, 2], [1, 5], [0, 0]).uncertainties).all()


def with_nan(array):
    return np.where(np.arange(len(array)) == 7, np.nan, array)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": with_nan(Y)}, "y is NaN.* at 1 of its points, first 7"),
        ({"x": torch.tensor(with_nan(X))}, "x is NaN"),
        ({"y": np.ma.masked_greater(Y, 3)}, "masked"),
        ({"y": [None] * 40}, "y must hold real numbers"),
        ({"y": Y + 1j}, "y must hold real numbers"),
        ({"sigma": 0}, "sigma is not a finite number above zero"),
        ({"sigma": -X}, "sigma is not"),
        ({"sigma": with_nan(X + 1)}, "sigma is not"),
        ({"sigma": np.ones((40, 1))}, r"sigma has the shape \(40, 1\)"),
        ({"sigma": np.ones((40, 40))}, "not a covariance matrix"),
        ({"sigma": np.eye(40)}, "not a covariance matrix"),
        ({"x": X[:2], "y": Y[:2]}, "fewer points than parameters: 2 for 3"),
        ({"x": [], "y": []}, "no points"),
        ({"x": X[:, None]}, r"returns the shape \(40, 1\), but y has \(40,\)"),
        ({"y": Y[:, None]}, r"returns the shape \(40,\), but y has \(40, 1\)"),
        ({"x": X[1:]}, r"\(39,\), but y has \(40,\)"),
        ({"p0": [1, 1]}, "takes 'height', 'rate' and 'level'"),
        ({"p0": None}, "p0 must hold real numbers"),
        ({"p0": np.ones((2, 3))}, "one number for each"),
        ({"p0": [1, np.nan, 1]}, "not finite for 'rate'"),
        ({"p0": {"rate": 1, "heigth": 1, "level": 1}}, "'rate' would be misplaced"),
        ({"p0": [1, -500, 1]}, "NaN or infinite at p0"),
        ({"bounds": (2, 3)}, r"puts 'height' at 1, outside its bounds \[2, 3\]"),
        ({"bounds": {"rat": (0, 1)}}, "Did you mean 'rate'"),
        ({"bounds": [(0, 5)] * 3}, "a dict of name"),
        ({"model": line, "p0": [0, 5], "bounds": ((0, 5), (0, 5))}, "Read so, 'slope'"),
        ({"model": line, "p0": [1, 5], "bounds": [(0, 5), (1, 10)]}, "could be either"),
        ({"model": lambda x, a, k=1, c=0: a, "p0": {"a": 1, "C": 1}}, "'C' would be misplaced"),
        ({"p0": {"height": SimpleNamespace(vary=False)}}, "lmfit"),
        ({"model": lambda x, a, b, c: None}, "must return real numbers"),
        ({"model": lambda x, a, b, c: 1j * a * x}, "complex"),
        ({"model": lambda x, a, b, c: torch.exp(x) @ torch.ones(3).double()}, "size"),
        ({"model": "decay"}, "must be a function"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        bff.fit(**{"model": decay, "x": X, "y": Y, "p0": [1, 1, 1], "sigma": 0.1} | changes)


def test_draws_have_the_covariance():
    result = bff.fit(decay, X, Y, [1, 1, 0], 0.1)
    sets = result.draw(50_000, seed=1)
    matrix = np.array([sets[name] for name in result.names])
    assert_allclose(np.cov(matrix), result.covariance, rtol=0.15)
    assert_allclose((matrix.mean(1) - result.parameters) / result.uncertainties, 0, atol=0.02)
    assert_allclose(result.draw(3, seed=1)["rate"], sets["rate"][:3])


def test_a_result_keeps_to_itself():
    x, y = X.copy(), Y.copy()
    with torch.inference_mode():
        result = bff.fit(lambda x, a, b, c: torch_decay(x, a, b, c), x, y, [1, 1, 0], 0.1)
    x[:] = y[:] = 0
    copy = pickle.loads(pickle.dumps(result))
    assert_is_decay_optimum(copy)
    assert repr(copy) == repr(result)
    with pytest.raises(ValueError, match="read-only"):
        result.parameters[0] = 0


def test_names_stay_text():
    result = bff.fit(line, X, LINE_Y, {"<b>": 1, "=c": 1})
    assert "&lt;b&gt;" in result._repr_html_()
    assert "\n'=c," in result.summary().to_csv()


@pytest.mark.cuda
def test_cuda_gives_the_same():
    x, y = torch.tensor(X).cuda(), torch.tensor(Y).cuda()
    assert_is_decay_optimum(bff.fit(torch_decay, x, y, [1, 1, 0], 0.1))
    assert bff.chi_squared(torch_decay, x, y, np.ones((9, 3))).is_cuda


@pytest.mark.parametrize("start", [[1, 1, 0], [3, 0.5, 1], [2.9, 0.45, 1.1]])
@pytest.mark.parametrize("digits", [4, 5, 6, 7])
@pytest.mark.parametrize("rounds", ["input", "output"])
def test_a_model_that_passes_through_text(rounds, digits, start):
    def as_text(values):
        return np.array([float(f"{value:.{digits}g}") for value in values])

    def model(x, *p):
        return decay(x, *as_text(p)) if rounds == "input" else as_text(decay(x, *p))

    result, exact = bff.fit(model, X, Y, start, 0.1), bff.fit(decay, X, Y, start, 0.1)
    assert_allclose((result.parameters - exact.parameters) / exact.uncertainties, 0, atol=0.1)
    assert_allclose(result.uncertainties, exact.uncertainties, rtol=0.03)


def test_at_a_maximum_of_chi_squared():
    x = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    with pytest.warns(bff.BffResultsWarning):
        assert not bff.FitResult.at(lambda x, p: np.sin(x + p), x, np.sin(x), [np.pi], 0.1).success


def test_a_fixed_parameter_takes_its_bound_and_keeps_it():
    result = bff.fit(line, X, LINE_Y, [1, 0], 1.5, bounds={"intercept": (6, 6)})
    assert result["intercept"] == 6
    assert_allclose(
        bff.FitResult.at(line, X, LINE_Y, result, 1.5).uncertainties, result.uncertainties
    )


@pytest.mark.parametrize("stack", [np.stack, torch.stack])
def test_indices_in_a_dict_stay_integers(stack):
    group = np.arange(40) % 2
    result = bff.fit(lambda x, a, b: stack([a, b])[x["group"]], {"group": group}, Y, [0, 0])
    assert_allclose(result.parameters, [Y[::2].mean(), Y[1::2].mean()])


def test_draws_give_up_on_bounds_that_leave_no_room():
    result = bff.fit(line, X, LINE_Y, [1, 3], 1.5, bounds={"intercept": (3, 3 + 1e-7)})
    with pytest.raises(ValueError, match=r"Only 0 of .* because of 'intercept'"):
        result.draw(seed=0)


def test_a_search_that_crawls_beside_the_optimum_has_not_converged(monkeypatch):
    monkeypatch.setattr("bffresults.fitting.solver.METHOD_ITERATIONS", 1)
    with pytest.warns(bff.BffResultsWarning, match="max_iter"):
        assert bff.fit(decay, X, Y, TRUTH, 0.1).convergence_status == "max_iter"
