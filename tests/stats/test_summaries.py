import numpy as np
import pytest

import bffresults as bff
from benchmarks.workloads import metropolis
from tests.helpers import ar1, run_of


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (2, 1), (3, 4), (501, 6)])
@pytest.mark.parametrize("thin", [1, 10])
def test_summary_is_numpys(shape, thin):
    chain, log_prob = metropolis(*shape, 3, np.float32, thin)
    samples = chain.reshape(-1, 3).astype(float)
    table = np.asarray(bff.Results(chain, log_prob).summary())
    expected = [samples.mean(0), samples.std(0), *np.quantile(samples, [0.5, 0.16, 0.84], axis=0)]
    np.testing.assert_allclose(table[:, :5].T, expected, rtol=1e-12, atol=1e-15)
    assert np.isfinite(table[:, 5]).all()
    np.testing.assert_array_equal(table[:, 6], samples[log_prob.argmax()])


def test_constant_and_bad_columns(rng):
    chain = rng.standard_normal((100, 4, 3))
    clean = run_of(chain).summary()["theta_2"]
    chain[..., 0], chain[5, 1, 1] = 0.1, np.inf
    results = run_of(chain)
    constant, bad, good = results.summary().values()
    assert constant == dict.fromkeys(constant, 0.1) | {"std": 0.0}
    assert np.isnan([bad[key] for key in bad if key != "map"]).all()
    assert good == pytest.approx(clean)
    assert results.hdi(0.9)["theta_0"] == [(0.1, 0.1)]
    assert np.isnan(results.hdi(0.9)["theta_1"]).all()
    assert np.isnan(results.density("theta_1")).all()
    assert np.isnan(results.correlation()).tolist() == [[True] * 3, [True] * 3, [True, True, False]]


def test_map_is_never_a_bad_log_prob(rng):
    chain = rng.standard_normal((2, 3, 1))
    log_prob = [[np.nan, -np.inf, -7], [np.inf, -5, -6]]
    assert bff.Results(chain, log_prob).map == {"theta_0": chain[1, 1, 0]}

    results = bff.Results(chain, [[np.nan] * 3, [-np.inf] * 3])
    with pytest.raises(ValueError, match="no state has a finite log_prob"):
        _ = results.map
    assert np.isnan(results.summary()["theta_0"]["map"])


def test_covariance_and_correlation_are_numpys(example):
    np.testing.assert_allclose(example.covariance(), np.cov(example.samples.T, ddof=0), rtol=1e-9)
    np.testing.assert_allclose(example.correlation(), np.corrcoef(example.samples.T), rtol=1e-9)
    assert example.correlation()["sigma O"]["sigma O"] == 1


def test_covariance_far_from_zero(rng):
    noise = rng.integers(-1000, 1000, (200_000, 2, 2)) / 2**20
    expected = np.cov(noise.reshape(-1, 2).T, ddof=0)
    np.testing.assert_allclose(run_of(1e9 + noise).covariance(), expected, rtol=1e-9)


@pytest.mark.parametrize("steps", [400, 401])
@pytest.mark.parametrize("thin", [1, 10])
def test_mcse_agrees_with_arviz(steps, thin):
    import arviz

    chain = np.exp(metropolis(steps, 5, 3, np.float64, thin)[0])
    expected = [
        [np.squeeze(arviz.mcse(column, method=method)) for method in ("mean", "sd", "median")]
        for column in chain.T
    ]
    np.testing.assert_allclose(run_of(chain).mcse(), expected, rtol=1e-5)


def test_mcse_is_the_scatter_between_runs():
    results = run_of(ar1(1000, 4, 400, 0.7))
    scatter = np.asarray(results.summary())[:, :3].std(0)
    np.testing.assert_allclose(np.asarray(results.mcse()).mean(0), scatter, rtol=0.1)
