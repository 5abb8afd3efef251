import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import bffresults as bff
from tests.fitting.cases import LINE_Y, X, Y, decay, line, linear_solution, torch_decay
from tests.helpers import run_of, water_chain, water_specs


def test_by_hand():
    assert_allclose(bff.residuals(line, [0, 1, 2], [3, 4, 9], [2, 3], [1, 2, 4]), [0, -0.5, 0.5])
    assert bff.chi_squared(line, [0, 1, 2], [3, 4, 9], {"intercept": 3, "slope": 2}) == 5


@pytest.mark.parametrize("count", [1, 3, 40, 5000])
@pytest.mark.parametrize(
    "model",
    [
        decay,
        lambda x, a, b, c: decay(x, a, b, c) / decay(x, a, b, c).max(),
        lambda x, a, b, c: np.cumsum(decay(x, a, b, c), axis=0),
        lambda x, a, b, c: decay(x, a, b, c)[::-1],
        lambda x, a, b, c: decay(x, a, max(b, 1), c),
        lambda x, a, b, c: a,
    ],
)
def test_a_batch_equals_its_sets_one_by_one(model, count, rng):
    sets = rng.uniform(0.5, 2, (count, 3))
    expected = np.array([(Y - model(X, *row)) / 0.1 for row in sets])
    assert_allclose(bff.residuals(model, X, Y, sets, 0.1), expected, atol=1e-11)
    assert_allclose(bff.chi_squared(model, X, Y, sets, 0.1), (expected**2).sum(1))


def test_a_grid_of_parameters_on_a_stack_of_data():
    y, slopes, intercepts = np.stack([LINE_Y, Y]), np.arange(4.0), np.arange(3.0)
    grid = {"intercept": intercepts, "slope": slopes[:, None]}
    found = bff.residuals(line, X, y, grid, [[1], [2]])
    assert found.shape == (4, 3, 2, 40)
    assert_allclose(found[3, 1], (y - 3 * X - 1) / [[1], [2]])
    assert bff.chi_squared(line, X, y, grid).shape == (4, 3)


def test_a_torch_model_gives_numpy_for_numpy(rng):
    sets = rng.uniform(0.5, 2, (20, 3))
    found = bff.residuals(torch_decay, X, Y, sets)
    assert type(found) is np.ndarray
    assert_allclose(found, bff.residuals(decay, X, Y, sets))


def test_chi_squared_serves_as_a_log_probability():
    values, covariance = linear_solution(np.column_stack([X, np.ones(40)]), LINE_Y, 1.5)
    best = dict(zip(("slope", "intercept"), torch.tensor(values), strict=True))
    found = bff.uncertainty(lambda p: -bff.chi_squared(line, X, LINE_Y, p, 1.5) / 2, best)
    assert_allclose(found.covariance, covariance)
    assert found.n_products == 2


def test_a_numpy_model_cannot_lose_a_gradient():
    with pytest.raises((RuntimeError, TypeError)):
        bff.chi_squared(decay, X, Y, torch.ones(3, requires_grad=True))


def test_a_run_gives_its_map(rng):
    run = run_of(rng.normal(size=(50, 4, 3)), names=["intercept", "other", "slope"])
    expected = LINE_Y - line(X, run.map["slope"], run.map["intercept"])
    assert_allclose(bff.residuals(line, X, LINE_Y, run), expected)
    with pytest.raises(ValueError, match="the run has 'intercept', 'other' and 'slope'"):
        bff.residuals(lambda x, a, b: a, X, Y, run)


def test_a_force_field_gives_its_explicit_or_all_parameters():
    run = run_of(water_chain(), water_specs())
    assert bff.residuals(lambda _, h, s: s, None, [0], run) == -run.map["sigma O"]
    assert bff.residuals(lambda _, h, o, s: o, None, [0], run) == -run.map["charge O"]
    assert bff.chi_squared(line, X, Y, run.draw(7, seed=0, distribution="empirical")).shape == (7,)


def test_a_row_of_values_is_not_taken_for_a_batch():
    with pytest.raises(ValueError, match="along the last axis"):
        bff.chi_squared(lambda x, a: a * x, X, Y, np.arange(40.0))
