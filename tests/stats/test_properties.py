"""Seeded random runs: what must not depend on units, on the walkers' order or on the blocks."""

import numpy as np
import pytest

import bffresults as bff
from benchmarks.workloads import metropolis
from bffresults.stats import parts, repeats
from tests.helpers import matrix, run_of

SEEDS = range(6)


def random_chain(seed):
    rng = np.random.default_rng(seed)
    steps, walkers, thin = rng.integers([600, 4, 1], [900, 9, 8])
    chain = metropolis(steps, walkers, 3, np.float64, thin, seed)[0]
    chain[..., 1] = np.exp(chain[..., 1] / 2)
    chain[..., 2] += 2 * np.sign(chain[..., 0])
    return chain


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (1e20, 0), (1e-200, 0), (1e-3, 1e9)])
def test_units(seed, scale, shift):
    chain = random_chain(seed)
    # Near 1e9, floats are 1e-4 of this noise apart.
    tolerance = 3e-3 if shift else 2e-5
    plain, scaled = run_of(chain), run_of(chain * scale + shift)
    np.testing.assert_allclose(scaled.diagnostics(), plain.diagnostics(), rtol=3 * tolerance)
    errors = [np.asarray(run.mcse())[:, :2] for run in (scaled, plain)]
    np.testing.assert_allclose(errors[0] / scale, errors[1], rtol=tolerance)
    assert scaled.check().status == plain.check().status
    for name in plain.names:
        grid, values = plain.density(name)
        scaled_grid, scaled_values = scaled.density(name)
        back = np.interp(grid[1:-1], (scaled_grid - shift) / scale, scaled_values * scale)
        np.testing.assert_allclose(back, values[1:-1], atol=tolerance)
        assert scaled.summary()[name]["std"] / scale == pytest.approx(
            plain[name].std(), rel=tolerance
        )


@pytest.mark.filterwarnings("ignore::bffresults.BffResultsWarning")
@pytest.mark.parametrize("distribution", ["representative", "normal", "kde", "uniform"])
def test_draws_in_other_units(distribution):
    chain, scales = random_chain(0), np.array([1e-200, 1, 1e20])
    plain, scaled = (
        matrix(run_of(values).draw(seed=1, distribution=distribution))
        for values in (chain, chain * scales)
    )
    np.testing.assert_allclose(scaled / scales, plain, rtol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_walker_order(seed):
    chain = random_chain(seed)
    log_prob = -(chain**2).sum(2)
    order = np.random.default_rng(seed).permutation(chain.shape[1])
    first, second = bff.Results(chain, log_prob), bff.Results(chain[:, order], log_prob[:, order])
    np.testing.assert_allclose(second.summary(), first.summary(), rtol=1e-10)
    np.testing.assert_allclose(second.diagnostics(), first.diagnostics(), rtol=1e-5)
    np.testing.assert_allclose(
        second.walker_stats(), np.asarray(first.walker_stats())[order], rtol=1e-5
    )
    assert second.hdi(0.8) == first.hdi(0.8)


@pytest.mark.parametrize("seed", SEEDS)
def test_blocks_and_compression(seed, monkeypatch):
    def tables():
        results = run_of(random_chain(seed))
        return np.hstack([results.summary(), results.mcse(), results.diagnostics(results.names)])

    monkeypatch.setattr(repeats, "MIN_REPEATED_SHARE", 2)
    expected = tables()
    monkeypatch.setattr(repeats, "MIN_REPEATED_SHARE", 0)
    monkeypatch.setattr(parts, "CPU_BLOCK_VALUES", 1000)
    np.testing.assert_allclose(tables(), expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_a_density_depends_on_its_own_column_alone(seed):
    """Whether repeated states are stored once depends on the other columns."""
    rng = np.random.default_rng(seed)
    chain = rng.normal(size=(200 // (seed % 3 + 1), 2, 3)).repeat(seed % 3 + 1, axis=0)
    chain[:, 0] = chain[0, 0]
    beside_noise = np.dstack([chain[..., :1], rng.normal(size=chain.shape)])
    together, *others = (run_of(values) for values in (chain, chain[..., :1], beside_noise))
    mode, (interval,) = together.summary()["theta_0"]["mode"], together.hdi(0.9)["theta_0"]
    for results in (run_of(chain), *others):
        results.density("theta_0")
        assert results.summary()["theta_0"]["mode"] == pytest.approx(mode, rel=1e-9)
        np.testing.assert_allclose(results.hdi(0.9)["theta_0"], [interval], atol=1e-4)
