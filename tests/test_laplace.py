import math

import numpy as np
import pytest
import scipy
import torch
from numpy.testing import assert_allclose

import bffresults as bff
from tests.helpers import water_specs

MEAN = np.array([0.41, 0.31, -2.0])
SPREADS = np.array([0.02, 0.003, 0.1])
COVARIANCE = np.outer(SPREADS, SPREADS) * [[1, 0.9, 0], [0.9, 1, 0.2], [0, 0.2, 1]]
PRECISION = np.linalg.inv(COVARIANCE)


def in_numpy(states):
    return -(((states - MEAN) @ PRECISION) * (states - MEAN)).sum(1) / 2


def in_torch(states, dtype=torch.float64):
    offsets = states - torch.tensor(MEAN, dtype=dtype)
    return -((offsets @ torch.tensor(PRECISION, dtype=dtype)) * offsets).sum(1) / 2


FUNCTIONS = {
    "numpy": in_numpy,
    "torch": in_torch,
    "float32": lambda states: in_torch(states, torch.float32),
    "no_grad": torch.no_grad()(lambda states: in_torch(states.double())),
    "noisy": lambda states: (in_numpy(states) - 300).astype("f").astype(float),
    "half cut": lambda states: (in_torch(states) + in_torch(states.detach())) / 2,
}


def water_run(covariance=COVARIANCE, **bounds):
    specs = bff.Specs(water_specs(**bounds))
    states = np.random.default_rng(0).multivariate_normal(MEAN, covariance, 40_000)
    states = states[specs.is_valid(states[:, :2])][:4000]
    chain = states.reshape(-1, 4, 3).astype("f")
    return bff.Results(chain, in_numpy(states).reshape(-1, 4), specs, nuisances=["rdf"])


def column(table, key):
    return [row[key] for row in table.values()]


@pytest.mark.parametrize("log_prob", FUNCTIONS.values(), ids=FUNCTIONS)
def test_every_name_of_a_normal_posterior(log_prob):
    run = water_run()
    table = run.uncertainty(log_prob)
    assert tuple(table) == ("charge H", "charge O", "sigma O", "noise rdf")
    assert_allclose(column(table, "optimum"), [0.41, -0.82, 0.31, math.exp(-2)], rtol=1e-4)
    assert_allclose(
        column(table, "uncertainty"), [0.02, 0.04, 0.003, 0.1 * math.exp(-2)], rtol=5e-3
    )
    assert_allclose(column(table, "std"), run.samples.std(0))
    assert column(table, "flag") == [""] * 4
    assert np.asarray(table).shape == (4, 3)


@pytest.mark.parametrize("log_prob", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize(
    ("bounds", "name"),
    [({"hydrogen": (0.2, 0.4)}, "charge H"), ({"oxygen": (-0.8, -0.4)}, "charge O")],
)
def test_an_optimum_on_an_explicit_or_implicit_bound(log_prob, bounds, name):
    run = water_run(**bounds)

    def walled(states):
        assert run.specs.is_valid(states[:, :2].tolist()).all()
        return log_prob(states)

    table = run.uncertainty(walled)
    assert [key for key, row in table.items() if row["flag"] == "on a bound"] == [name]
    # The mean of sigma given a charge of 0.4.
    assert_allclose(column(table, "optimum")[:3], [0.4, -0.8, 0.31 - 0.9 * 0.003 / 2], rtol=1e-4)


def test_a_chain_that_is_too_narrow_is_flagged():
    table = water_run(COVARIANCE * np.outer([1, 1, 0.6], [1, 1, 0.6])).uncertainty(in_torch)
    assert column(table, "flag") == ["", "", "", "disagree"]
    assert table.to_csv().endswith(",disagree\n")
    assert "& disagree" in table.to_latex()


@pytest.mark.parametrize("lib", [np, torch])
@pytest.mark.parametrize("steps", [1, 2, 500])
def test_a_skewed_posterior_from_any_length_of_run(lib, steps, rng):
    chain = rng.gamma([3, 50], [1e-9, 1e6], (steps, 2, 2))

    def log_prob(states):
        a, b = states[:, 0] / 1e-9, states[:, 1] / 1e6
        return 2 * lib.log(a) - a + 49 * lib.log(b) - b

    heights = scipy.stats.gamma([3, 50], scale=[1e-9, 1e6]).logpdf(chain).sum(2)
    run = bff.Results(chain, heights, names=["a", "b"], bounds={"a": (0, None), "b": (0, None)})
    table = run.uncertainty(log_prob)
    assert_allclose(column(table, "optimum"), [2e-9, 49e6], rtol=1e-5)
    assert_allclose(column(table, "uncertainty"), [math.sqrt(2) * 1e-9, 7e6], rtol=1e-3)


@pytest.mark.parametrize("lib", [np, torch])
def test_a_uniform_prior_is_a_bound_and_an_exponential_has_no_curvature(lib, rng):
    chain = np.dstack(
        [rng.exponential(size=(500, 4)), rng.normal(size=(500, 4)), np.ones((500, 4))]
    )
    prior = [bff.Prior("uniform", 0, 99), bff.Prior("normal", 0, 1), bff.Prior("normal", 0, 1)]
    run = bff.Results(
        chain,
        -chain[..., 0] - chain[..., 1] ** 2 / 2,
        prior=prior,
        names=list("abc"),
        bounds={"c": (1, 1)},
    )
    table = run.uncertainty(lambda s: lib.where(s[:, 0] >= 0, -s[:, 0] - s[:, 1] ** 2 / 2, -np.inf))
    assert_allclose(column(table, "optimum"), [0, 0, 1], atol=1e-6)
    assert_allclose(column(table, "uncertainty"), [np.inf, 1, 0], rtol=1e-5)
    assert column(table, "flag")[:2] == ["on a bound", ""]


@pytest.mark.filterwarnings("ignore:log_prob differs")
@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
def test_a_flat_direction_reaches_the_implicit_charge(kind):
    with pytest.warns(
        bff.BffResultsWarning, match="flat along a direction of 'charge H' and 'sigma O'"
    ):
        table = water_run().uncertainty(
            lambda s: -((kind(s)[:, 0] + s[:, 1] - 0.72) ** 2 + (s[:, 2] + 2) ** 2) * 50
        )
    assert_allclose(column(table, "uncertainty"), [np.inf] * 3 + [0.1 * math.exp(-2)], rtol=1e-4)


@pytest.mark.parametrize(
    ("log_prob", "message"),
    [
        (lambda states: in_torch(states).sum(), r"take a batch \(n, dim\) and return \(n,\)"),
        (lambda states: in_numpy(states)[:, None], r"returned the shape \(2, 1\)"),
        (lambda states: in_numpy(states) * np.nan, "is nan at the run's MAP"),
    ],
)
def test_a_wrong_function(log_prob, message):
    with pytest.raises(ValueError, match=message):
        water_run().uncertainty(log_prob)


def test_another_function_than_the_samplers():
    with pytest.warns(bff.BffResultsWarning, match="differs from the run's own"):
        water_run().uncertainty(lambda states: 1.3 * in_numpy(states))


@pytest.mark.parametrize("seed", range(6))
def test_heavy_tails_always_disagree(seed):
    chain = np.random.default_rng(seed).standard_cauchy((1000, 4, 1))
    run = bff.Results(chain, -np.log1p(chain[..., 0] ** 2))
    (row,) = run.uncertainty(lambda states: -np.log1p(states[:, 0] ** 2)).values()
    assert (row["uncertainty"], row["flag"]) == (pytest.approx(0.5**0.5, rel=1e-3), "disagree")


@pytest.mark.filterwarnings("ignore:log_prob differs")
def test_noise_is_outgrown_or_refused(rng):
    def noisy(size):
        return water_run().uncertainty(lambda states: rng.normal(in_numpy(states), size))

    assert noisy(1e-3)["charge H"]["uncertainty"] == pytest.approx(0.02, rel=0.05)
    with pytest.raises(ValueError, match="too much for finite differences"):
        noisy(0.1)
