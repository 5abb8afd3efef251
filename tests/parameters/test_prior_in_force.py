import numpy as np
import pytest
from scipy import stats

import bffresults as bff
from tests.helpers import constraint, run_of


def with_prior(bounds, constraints=(), kind="normal", prior=None, nuisances=()):
    specs = bff.Specs({"bounds": bounds, "charge_constraints": list(constraints)})
    prior = prior or bff.Priors.from_bounds(specs.explicit_bounds, kind, nuisance_names=nuisances)
    return run_of(np.zeros((2, 2, len(prior))), specs, prior, nuisances)


def distribution_function(results, name):
    grid = np.linspace(*results.specs.bounds[name], 20_001)
    density = results.prior_density(name, grid, in_force=True)
    return lambda x: np.interp(x, grid, density.cumsum() * (grid[1] - grid[0]))


@pytest.mark.parametrize("ends", [(-1, 2), (0, np.inf), (40, 41), (-np.inf, -45)])
def test_bounds_cut_a_normal(ends):
    results = with_prior({"x": ends}, prior=[bff.Prior("normal", 0, 1)])
    grid = np.linspace(-50, 50, 1001)
    found = results.prior_density("x", grid, in_force=True)
    np.testing.assert_allclose(found, stats.truncnorm(*ends).pdf(grid), rtol=1e-9, atol=1e-300)


def test_a_normal_far_wider_than_the_bounds_is_flat():
    results = with_prior({"x": (0, 1e-12)}, prior=[bff.Prior("normal", 0, 1e5)])
    assert results.prior_density("x", 5e-13, in_force=True) == pytest.approx(1e12)


def test_a_uniform_a_noise_and_no_prior():
    prior = [bff.Prior("uniform", -5, 0.5), bff.Prior("normal", -2, 2)]
    results = with_prior({"x": (0, 1)}, prior=prior, nuisances=["q"])
    grid = [-0.1, 0.2, 0.7]
    assert results.prior_density("x", grid, in_force=True).tolist() == [0, 2, 0]
    noise = results.prior_density("noise q", grid, in_force=True)
    np.testing.assert_allclose(noise, stats.lognorm(2, scale=np.exp(-2)).pdf(grid))
    assert run_of(np.zeros((2, 2, 1))).prior_density("theta_0", grid, in_force=True) is None


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_constraints_that_share_charges_agree_with_rejection(kind, rng):
    bounds = {"a": (-1, 0.3), "b": (-0.3, 0.3), "c": (0, 0.05), "y": (0, 0.6), "z": (-0.2, 0.5)}
    shared = [
        constraint("y", {"a": 1, "b": 3, "y": 1}, -0.2),
        constraint("z", {"a": 2, "b": 1, "c": 1, "y": 1, "z": 2}),
    ]
    results = with_prior(bounds, shared, kind)
    draws = np.column_stack([getattr(rng, kind)(p.a, p.b, 500_000) for p in results.prior])
    exact = results.specs.complete(draws[results.specs.is_valid(draws)])
    for name, samples in zip(results.names, exact.T, strict=True):
        assert stats.kstest(samples, distribution_function(results, name)).statistic < 0.012


def test_a_constraint_that_rejection_would_never_meet():
    """The sum of 30 standard normals is held near 45, eight standard deviations out."""
    names = [f"q{index:02}" for index in range(30)]
    bounds = dict.fromkeys(names, (-9, 9)) | {"y": (-0.01, 0.01)}
    total = constraint("y", dict.fromkeys(bounds, 1), 45)
    results = with_prior(bounds, [total], prior=[bff.Prior("normal", 0, 1)] * 30)
    grid = np.linspace(-2, 5, 50)
    for name in names:
        found = distribution_function(results, name)(grid)
        np.testing.assert_allclose(found, stats.norm(1.5, np.sqrt(29 / 30)).cdf(grid), atol=0.015)


def test_a_prior_that_leaves_no_room_is_none():
    bounds = {"a": (0, 1), "y": (-1, -0.5)}
    neutral = [constraint("y", {"a": 1, "y": 1})]
    results = with_prior(bounds, neutral, prior=[bff.Prior("uniform", 0, 0.2)])
    assert results.prior_density("y", [-0.7], in_force=True) is None
