import numpy as np
import pytest
import yaml
from scipy.spatial.distance import cdist

import bffresults as bff
from benchmarks.draw_quality import gains
from benchmarks.workloads import metropolis
from bffresults.draws.options import DISTRIBUTIONS
from tests.helpers import column_run, matrix, run_of, water_chain, water_specs

quietly = pytest.mark.filterwarnings("ignore::bffresults.BffResultsWarning")


def explicit(results):
    return np.column_stack([results[name] for name in results.explicit_names])


def as_set(rows):
    return set(map(tuple, rows))


@quietly
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_mean_then_map_then_valid_repeatable_sets(example, distribution):
    def draw(seed):
        return example.draw(
            5, distribution=distribution, seed=seed, include_mean=True, include_map=True
        )

    sets = draw(1)
    assert tuple(sets) == example.explicit_names
    rows = matrix(sets)
    assert (rows.shape, rows.dtype) == ((7, 4), np.float64)
    np.testing.assert_allclose(rows[0], explicit(example).mean(0), rtol=1e-12)
    assert rows[1].tolist() == [example.map[name] for name in sets]
    assert example.specs.is_valid(rows).all()
    np.testing.assert_array_equal(matrix(draw(np.random.default_rng(1))), rows)
    assert not np.array_equal(matrix(draw(2)), rows)


def test_only_the_mean_or_the_map(example):
    assert matrix(example.draw(0, include_map=True, implicit=True)).tolist() == [
        [example.map[name] for name in example.specs.names]
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "nothing to draw"),
        ({"n": -1}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"distribution": "gauss"}, "'representative', 'normal'"),
        ({"confidence": 90}, "between 0 and 1"),
        ({"seed": -1}, "seed must be"),
        ({"decimals": 20}, "decimals must be"),
    ],
)
def test_bad_options(example, options, message):
    with pytest.raises(ValueError, match=message):
        example.draw(**options)


@pytest.mark.parametrize("distribution", ["normal", "kde", "empirical", "representative"])
def test_many_sets_keep_the_covariance(distribution, rng):
    # With so few samples, a plain KDE would add 20 % to each variance.
    results = run_of(rng.standard_normal((200, 4, 4)) @ rng.standard_normal((4, 4)))
    rows = matrix(results.draw(100_000, distribution=distribution, seed=0))
    scales = np.outer(*[results.samples.std(0)] * 2)
    np.testing.assert_allclose(
        np.cov(rows.T) / scales, np.cov(results.samples.T) / scales, atol=0.015
    )


@quietly
def test_uniform_fills_the_box_of_central_intervals():
    results = bff.Results(*metropolis(500, 8, 2, np.float64))
    rows = matrix(results.draw(20_000, distribution="uniform", confidence=0.6, seed=0))
    lower, upper = np.quantile(results.samples, [0.2, 0.8], axis=0)
    shares = np.linspace(0, 1, 5)
    np.testing.assert_allclose(
        np.quantile((rows - lower) / (upper - lower), shares, axis=0).T, [shares] * 2, atol=0.01
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distribution", ["normal", "kde", "representative"])
def test_dependent_and_constant_columns_stay_so(distribution, dtype, rng):
    chain = rng.standard_normal((500, 4, 4))
    chain[..., 2], chain[..., 3] = 2 * chain[..., 0] - chain[..., 1] + 1, 0.1
    a, b, c, d = run_of(chain.astype(dtype)).draw(100, distribution=distribution, seed=0).values()
    np.testing.assert_allclose(c, 2 * a - b + 1, atol=100 * np.finfo(dtype).eps)
    assert (d == dtype(0.1)).all()
    assert a.std() == pytest.approx(1, abs=0.2)


@quietly
def test_more_parameters_than_states(rng):
    results = run_of(rng.standard_normal((5, 2, 30)))
    rows = matrix(results.draw(50_000, distribution="normal", seed=0))
    np.testing.assert_allclose(np.cov(rows.T), results.covariance(), atol=0.05)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("shape", [(1, 1, 2), (2, 1, 2), (50, 4, 1)])
def test_a_single_point_can_be_drawn(shape, distribution):
    with pytest.warns(bff.BffResultsWarning, match="fails check"):
        sets = run_of(np.full(shape, 0.3)).draw(3, distribution=distribution, include_mean=True)
    assert matrix(sets).tolist() == [[0.3] * shape[2]] * 4


@quietly
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_invalid_and_bad_states_are_never_drawn(distribution):
    chain = water_chain()
    chain[::7, :, 1] = np.nan
    sets = run_of(chain, water_specs(oxygen=(-0.83, -0.4))).draw(
        150, distribution=distribution, implicit=True
    )
    assert np.isfinite(matrix(sets)).all()
    assert sets["charge O"].min() >= -0.83
    np.testing.assert_allclose(sets["charge O"], -2 * sets["charge H"], rtol=1e-15)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_hopeless_bounds_name_the_parameter(distribution):
    results = run_of(water_chain(), water_specs(oxygen=(-0.5, -0.4)))
    with pytest.raises(ValueError, match="'charge O' leaves its bounds"):
        results.draw(distribution=distribution)
    with pytest.raises(ValueError, match="mean is not a valid set: 'charge O'"):
        results.draw(0, include_mean=True)


def test_a_map_that_float32_rounded_past_its_bounds_is_valid():
    chain, log_prob = water_chain().astype(np.float32), np.random.default_rng(0).random((500, 8))
    chain[3, 3], log_prob[3, 3] = (0.55, 0.34), 1
    results = bff.Results(chain, log_prob, water_specs(oxygen=(-1.1, -0.4)))
    assert not results.specs.is_valid(chain[3, 3].astype(float)).any()
    rows = matrix(results.draw(0, include_map=True))
    assert results.specs.is_valid(rows).all()
    np.testing.assert_allclose(rows, [[0.55, 0.34]], rtol=1e-6)


def test_sets_off_a_curved_posterior_warn(rng):
    angle = rng.uniform(0, 2 * np.pi, (1000, 4))
    ring = run_of(np.stack([np.cos(angle), np.sin(angle)], 2) * rng.normal(1, 0.03, (1000, 4, 1)))
    for options in (
        {"distribution": "normal"},
        {"distribution": "uniform"},
        {"include_mean": True},
    ):
        with pytest.warns(bff.BffResultsWarning, match="where the chain seldom was") as caught:
            ring.draw(1, **options)
        assert caught[0].filename == __file__
    ring.draw(include_map=True)


@pytest.mark.reference
@pytest.mark.parametrize("seed", range(3))
def test_warnings_on_real_runs(data, seed):
    water, acetate = (bff.Results.load(data / "bff" / name) for name in ("water.pt", "acetate.pt"))
    for options in (
        {"distribution": "normal"},
        {"distribution": "uniform"},
        {"include_mean": True},
    ):
        with pytest.warns(bff.BffResultsWarning, match="where the chain seldom was"):
            water.draw(seed=seed, **options)
    acetate.draw(seed=seed, distribution="normal", include_mean=True, include_map=True)


def test_yaml_holds_floats_and_is_not_overwritten(tmp_path, rng):
    path = tmp_path / "new folder" / "sets.yaml"
    chain = np.stack([np.full((500, 4), 1e-5), rng.standard_normal((500, 4))], 2)
    results = run_of(chain, names=["no", "σ: 1e3"])
    sets = results.draw(3, fn_out=path)
    written = path.read_text(encoding="utf-8")
    assert "1.0e-05" in written
    assert yaml.safe_load(written) == {name: values.tolist() for name, values in sets.items()}
    with pytest.raises(FileExistsError, match="overwrite"):
        results.draw(4, fn_out=path)
    assert path.read_text(encoding="utf-8") == written
    results.draw(4, fn_out=path, overwrite=True)
    assert len(yaml.safe_load(path.read_bytes())["no"]) == 4


@quietly
@pytest.mark.parametrize("n", [1, 10, 60])
def test_small_sets_are_distinct_visited_states(n):
    chain, log_prob = metropolis(100, 6, 2, np.float32)
    chain[:, 0], log_prob[:, 0] = 0, 1  # a sixth of the samples, and the MAP
    results = bff.Results(chain, log_prob)
    rows = as_set(matrix(results.draw(n, seed=0, include_map=True)))
    assert len(rows) == n + 1
    assert rows <= as_set(results.samples)


@quietly
def test_large_sets_repeat_states_in_proportion():
    results = bff.Results(*metropolis(300, 4, 2, np.float32))
    states, visits = np.unique(results.samples, axis=0, return_counts=True)
    drawn, counts = np.unique(matrix(results.draw(10_000, seed=0)), axis=0, return_counts=True)
    np.testing.assert_array_equal(drawn, states)
    assert np.abs(counts - visits * 10_000 / 1200).max() < 1


def test_representative_points_of_a_line_are_its_quantiles(rng):
    (points,) = column_run(rng.random(20_000)).draw(5, seed=0).values()
    np.testing.assert_allclose(np.sort(points), [0.1, 0.3, 0.5, 0.7, 0.9], atol=0.015)


@pytest.mark.parametrize("dim", [1, 4])
@pytest.mark.parametrize("outlier", [1e3, 1e6, -1e30])
def test_an_outlier_does_not_drag_the_sets(dim, outlier, rng):
    chain = rng.standard_normal((1250, 8, dim))
    chain[0, 0, 0] = outlier
    rows = matrix(run_of(chain).draw(seed=1))
    np.testing.assert_allclose(rows.mean(0), 0, atol=0.06)
    np.testing.assert_allclose(rows.std(0), 1, atol=0.15)


def test_heavy_tails_are_covered_evenly(rng):
    (points,) = column_run(rng.standard_cauchy(10_000)).draw(seed=1).values()
    shares = 0.5 + np.arctan(np.sort(points)) / np.pi
    np.testing.assert_allclose(shares, np.linspace(0.05, 0.95, 10), atol=0.05)


def test_a_small_far_mode_gets_its_share(rng):
    chain = rng.standard_normal((1250, 8, 2))
    chain[..., 0] += 300 * (rng.random((1250, 8)) < 0.08)
    assert (run_of(chain).draw(25, seed=1)["theta_0"] > 100).sum() == 2


def test_energy_distance_beats_the_best_of_many_random_sets(example, rng):
    samples = explicit(example)
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(samples.T))).T
    white = samples @ whitening

    def energy(points):
        return 2 * cdist(points, white).mean() - cdist(points, points).mean()

    among_samples = cdist(white[::7], white[3::7]).mean()
    best_random = min(energy(white[rng.integers(len(white), size=10)]) for _ in range(300))
    ours = energy(matrix(example.draw(seed=0)) @ whitening)
    assert ours - among_samples < 0.8 * (best_random - among_samples)


def test_gain_over_random_sets_with_ten_parameters():
    found = gains(bff.Results(*metropolis(1000, 20, 10, np.float32, thin=15)), range(5))
    assert min(found[name]["mean"] for name in list(found)[:3]) > 15
    assert min(gain["spread"] for gain in found.values()) > 1


@pytest.mark.reference
def test_gain_over_random_sets_on_acetate(data):
    found = gains(bff.Results.load(data / "bff" / "acetate.pt"), range(5))
    assert min(gain["mean"] for name, gain in found.items() if name != "u²") > 30
    assert min(gain["spread"] for gain in found.values()) > 1
