import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid

from benchmarks.density_error import error_ratios
from benchmarks.workloads import metropolis
from tests.helpers import ar1, column_run, run_of


def peaks(values):
    rises = np.diff(values[values > 0.02 * values.max()]) > 0
    return int((rises[:-1] & ~rises[1:]).sum())


def test_error_is_below_getdists():
    ratios = np.array(list(error_ratios(size=4000, repeats=3, seed=1).values()))
    assert stats.gmean(ratios) < 0.7
    assert ratios.max() < 3


@pytest.mark.parametrize("sign", [1, -1])
def test_exponential_at_its_bound(sign, rng):
    results = column_run(sign * rng.exponential(size=10_000), sorted([0, sign * np.inf]))
    grid, values = (array[::sign] for array in results.density("x"))
    assert grid[0] == 0
    assert values[0] == pytest.approx(1, abs=0.05)
    assert results.summary()["x"]["mode"] == 0
    np.testing.assert_allclose(results.hdi(0.9)["x"], [sorted([0, sign * np.log(10)])], rtol=0.03)


@pytest.mark.parametrize("outlier", [1e6, -1e30])
def test_an_outlier_leaves_the_bulk(outlier, rng):
    results = column_run(np.append(rng.standard_normal(10_000), outlier), walkers=1)
    grid, values = results.density("x")
    assert abs(results.summary()["x"]["mode"]) < 0.05
    assert np.abs(grid).max() < 6
    np.testing.assert_allclose(values, stats.norm.pdf(grid), atol=0.01)


@pytest.mark.parametrize("distance", [6, 12, 300, 1e9])
@pytest.mark.parametrize("arrangement", ["mixed", "by walker", "by time"])
def test_two_modes_give_two_intervals(distance, arrangement, rng):
    second = {
        "mixed": rng.permutation(20_000) % 2,
        "by walker": np.arange(20_000) % 2,
        "by time": np.arange(20_000) // 10_000,
    }[arrangement]
    results = column_run(rng.standard_normal(20_000) + distance * second)
    expected = [(-1.645, 1.645), (distance - 1.645, distance + 1.645)]
    np.testing.assert_allclose(results.hdi(0.9)["x"], expected, rtol=0, atol=0.08)


@pytest.mark.parametrize("prob", [0.1, 0.5, 0.95, 0.99])
@pytest.mark.parametrize("shape", [stats.norm(), stats.gamma(3), stats.t(3), stats.uniform()])
def test_one_mode_gives_one_interval_of_that_mass(shape, prob, rng):
    results = column_run(shape.rvs(40_000, random_state=rng), shape.support())
    ((lower, upper),) = results.hdi(prob)["x"]
    starts = np.linspace(1e-9, 1 - prob - 1e-9, 2000)
    assert shape.cdf(upper) - shape.cdf(lower) == pytest.approx(prob, abs=0.006)
    assert upper - lower == pytest.approx(
        (shape.ppf(starts + prob) - shape.ppf(starts)).min(), rel=0.05
    )


@pytest.mark.parametrize("prob", [0.68, 0.9])
@pytest.mark.parametrize("power", [0.5, 0.7])
def test_mass_at_both_bounds_gives_two_intervals(power, prob, rng):
    (start, end), (second_start, second_end) = column_run(
        rng.beta(power, power, 20_000), (0, 1)
    ).hdi(prob)["x"]
    assert (start, second_end) == (0, 1)
    shape = stats.beta(power, power)
    assert second_start - end == pytest.approx(1 - 2 * shape.ppf(prob / 2), abs=0.02)


@pytest.mark.parametrize("size", [40, 4000])
def test_a_noise_has_the_density_of_its_sigma(size, rng):
    results = run_of(rng.normal(-2, 1, (size, 4, 2)), nuisances=["q"])
    grid, values = results.density("noise q")
    truth = stats.lognorm(1, scale=np.exp(-2))
    assert grid[0] > 0
    assert trapezoid(np.abs(values - truth.pdf(grid)), grid) < 1.5 / np.sqrt(size)
    assert results.summary()["noise q"]["mode"] == pytest.approx(np.exp(-3), rel=2 / np.sqrt(size))


@pytest.mark.parametrize("prob", [0, 1, 90, "0.9", np.nan])
def test_hdi_needs_a_probability(example, prob):
    with pytest.raises(ValueError, match="between 0 and 1"):
        example.hdi(prob)


@pytest.mark.parametrize("seed", range(3))
def test_slow_chains_give_smooth_densities(seed, rng):
    repeated = np.repeat(rng.standard_normal((100, 4, 1)), 50, axis=0)
    stuck = ar1(1000, 20, 1, 0, seed)
    stuck[:, 3] = 0.7
    slow = [metropolis(3000, 4, 40, np.float64, seed=seed)[0], ar1(4000, 4, 1, 0.99, seed)]
    for chain in (repeated, stuck, *slow):
        grid, values = run_of(chain[..., :1]).density("theta_0")
        assert peaks(values) == 1
        np.testing.assert_allclose(values, stats.norm.pdf(grid), atol=0.1)


# No spline follows these, so they are resolved only to the nearest knot.
HISTOGRAM_ONLY = ("fifty decades", "wide lognormal")
AWKWARD = {
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "fifty decades": lambda rng, n: rng.gamma(0.1, size=n),
    "wide lognormal": lambda rng, n: rng.lognormal(0, 6, n),
    "funnel": lambda rng, n: rng.standard_normal(n) * rng.lognormal(0, 1.5, n),
    "ten modes": lambda rng, n: rng.normal(rng.integers(10, size=n), 0.1),
    "rounded": lambda rng, n: rng.normal(0.3, 0.003, n).astype(np.float16),
    "far cluster": lambda rng, n: rng.normal(0, np.where(rng.random(n) < 0.02, 1e6, 1)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_mass_lies_where_the_samples_do(kind, rng):
    samples = AWKWARD[kind](rng, 8000)
    grid, values = column_run(samples).density("x")
    assert (np.diff(grid) > 0).all()
    assert (values >= 0).all()
    assert trapezoid(values, grid) == pytest.approx(1, abs=0.005)
    shares = np.linspace(0.02, 0.98, 49)
    below = np.interp(
        np.quantile(samples, shares), grid, cumulative_trapezoid(values, grid, initial=0)
    )
    np.testing.assert_allclose(below, shares, atol=0.1 if kind in HISTOGRAM_ONLY else 0.03)


@pytest.mark.parametrize("bounds", [None, (0, 2), (0, 0.5)])
def test_discrete_values_keep_their_places(bounds, rng):
    results = column_run(rng.choice(3, 4000, p=[0.35, 0.6, 0.05]), bounds)
    assert results.summary()["x"]["mode"] == 1
    np.testing.assert_allclose(results.hdi(0.9)["x"], [(0, 0), (1, 1)], atol=1e-3)


@pytest.mark.parametrize("place", [50, 1e30, -1e300])
def test_a_walker_stuck_far_away_holds_its_share_but_not_the_mode(place):
    chain = ar1(500, 20, 1, 0)
    chain[:, 3] = place
    results = run_of(chain)
    grid, values = results.density("theta_0")
    near = np.abs(grid) < 10
    assert trapezoid(values[near], grid[near]) == pytest.approx(0.95)
    assert trapezoid(values, grid) == pytest.approx(1)
    assert abs(results.summary()["theta_0"]["mode"]) < 0.1


def test_mode_is_the_peak_of_the_density(example):
    for name, row in example.summary().items():
        grid, values = example.density(name)
        assert row["mode"] == pytest.approx(grid[values.argmax()], rel=1e-9)


def test_samples_beyond_a_bound_still_count(rng):
    grid, values = column_run(rng.standard_normal(10_000), (0, 1)).density("x")
    np.testing.assert_allclose(values, stats.norm.pdf(grid), atol=0.01)


@pytest.mark.parametrize("steps", [300, 30_000, 50_000])
def test_the_interval_of_a_point_mass_is_that_point(steps, rng):
    values = rng.standard_normal((steps, 32, 1))
    assert run_of(np.where(values > 2.2, values, 0)).hdi(0.9)["theta_0"] == [(0, 0)]


@pytest.mark.parametrize("width", [1e-3, 1.3e-3, 2e-3])
def test_rounded_values_are_not_taken_for_several_modes(width, rng):
    chain = (1000 + width * rng.standard_normal((3000, 32, 1))).astype(np.float32)
    assert "several modes" not in run_of(chain).check().text
    chain += 8 * width * (rng.random(chain.shape) < 0.5)
    assert "several modes" in run_of(chain).check().text
