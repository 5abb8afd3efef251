import io
import math

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pytest
import scipy
import torch
from numpy.testing import assert_allclose

import bffresults as bff
from tests.fitting.cases import (
    LINE_Y,
    TRUTH,
    X,
    Y,
    decay,
    line,
    linear_solution,
    noisy,
    torch_decay,
)
from tests.helpers import run_of
from tests.plots.reading import artist, faults, words

BEST, COVARIANCE = linear_solution(np.column_stack([X, np.ones(40)]), LINE_Y, 1.5)


@pytest.fixture(scope="module")
def straight():
    return bff.fit(line, X, LINE_Y, [1, 1], 1.5)


def band_scores(axes, mass):
    """Each vertex's distance from the best line, in the standard deviations of that line."""
    x, y = artist(axes, f"band {mass}").get_paths()[0].vertices.T
    design = np.column_stack([x, np.ones_like(x)])
    return abs(y - design @ BEST) / np.sqrt(((design @ COVARIANCE) * design).sum(1))


def test_the_fit_shows_data_model_residuals_and_bands(straight):
    for figure in (straight.plot_fit(), bff.plot_fit(line, X, LINE_Y, BEST, 1.5)):
        (axes,) = figure.axes
        assert_allclose(artist(axes, "data").get_xydata(), np.column_stack([X, LINE_Y]))
        x, y = artist(axes, "model").get_xydata().T
        assert_allclose(y, line(x, *BEST))
        assert len(x) > 300
        stems = artist(axes, "residuals").get_ydata().reshape(-1, 3)
        assert_allclose(stems[:, 1] - stems[:, 0], LINE_Y - line(X, *BEST), atol=1e-6)
        assert_allclose(band_scores(axes, 0.95), 1.959964, rtol=1e-5)


def test_trial_values_have_no_band():
    assert not bff.plot_fit(line, X, LINE_Y, [1, 5], 1.5).axes[0].collections


def test_a_run_gives_its_map_and_posterior_bands(rng):
    run = run_of(
        rng.multivariate_normal(BEST, COVARIANCE, (1000, 4))[..., ::-1],
        names=["intercept", "slope"],
    )
    (axes,) = bff.plot_fit(line, X, LINE_Y, run).axes
    x, y = artist(axes, "model").get_xydata().T
    assert_allclose(y, line(x, **run.map))
    assert_allclose(band_scores(axes, 0.68), 0.994, rtol=0.1)
    assert_allclose(band_scores(axes, 0.95), 1.96, rtol=0.1)


def test_a_model_that_mixes_points_is_drawn_at_the_data_alone():
    (axes,) = bff.plot_fit(lambda x, a: a * np.cumsum(x), X, Y, [2]).axes
    assert_allclose(artist(axes, "model").get_ydata(), 2 * np.cumsum(X))


def test_residuals_of_a_stored_fit(straight, tmp_path):
    straight.save(tmp_path)
    stored = bff.FitResult.load(tmp_path)
    x, y = artist(stored.plot_residuals().axes[0], "residuals").get_xydata().T
    assert_allclose([x, y], [X, (LINE_Y - line(X, *BEST)) / 1.5], atol=1e-6)
    with pytest.raises(ValueError, match="without its model"):
        stored.plot_fit()
    assert_allclose(
        band_scores(bff.plot_fit(line, X, LINE_Y, stored, 1.5).axes[0], 0.95), 1.96, rtol=1e-3
    )


def test_a_crowd_keeps_its_outlier_and_shows_its_trend():
    x = np.linspace(0, 1, 100_000)
    y = noisy(0.2 * x, 1)
    y[777] = 30
    figure = bff.plot_residuals(lambda x, a: a, x, y, [0], 1)
    assert artist(figure.axes[0], "residuals").get_ydata().max() == 30
    places, means = artist(figure.axes[0], "means").get_xydata().T
    assert_allclose(means, 0.2 * places, atol=0.06)
    figure.savefig(stream := io.BytesIO(), format="pdf")
    assert stream.tell() < 200_000


@pytest.mark.parametrize(("shape", "shown"), [((9, 40), 1), ((5, 9, 40), 5), ((6, 5, 4, 40), 24)])
def test_heat_maps_share_a_scale_of_three_sigma(shape, shown):
    y = noisy(np.zeros(shape), 2)
    y.reshape(-1, *shape[-2:])[-1] += 40
    figure = bff.plot_residuals(lambda x, a: a * x, X, y, [0], 2)
    images = [image for axes in figure.axes for image in axes.images]
    assert [image.get_clim() for image in images] == [(-3, 3)] * shown
    assert_allclose(images[-1].get_array(), y.reshape(-1, *shape[-2:])[-1] / 2)
    assert faults(figure) == []


def outlines(figure):
    return [path.vertices for path in artist(figure.axes[0], "regions").get_paths()]


def test_regions_of_a_line_are_the_ellipses_of_their_levels(straight):
    for vertices, sigmas in zip(outlines(straight.plot_chi_squared()), (1, 2, 3), strict=True):
        offsets = vertices - BEST
        rises = (offsets @ np.linalg.inv(COVARIANCE) * offsets).sum(1)
        assert rises.max() == pytest.approx(-2 * math.log(math.erfc(sigmas / 2**0.5)), rel=2e-3)


@pytest.mark.parametrize("model", [decay, torch_decay])
def test_the_other_parameters_are_fitted_anew_at_each_point(model):
    y = noisy(decay(X, *TRUTH), 0.6)
    figure = bff.plot_chi_squared(model, X, y, [1, 1, 1], 0.6, names="rate")
    rates, rises = artist(figure.axes[0], "profile").get_xydata()[::40].T

    def least(rate):
        return scipy.linalg.lstsq(np.column_stack([np.exp(-rate * X), np.ones(40)]), y)[1] / 0.36

    floor = scipy.optimize.minimize_scalar(least, (0.2, 1)).fun
    expected = np.array([least(rate) - floor for rate in rates])
    assert (expected < 9).sum() > 5
    assert_allclose(rises[expected < 12], expected[expected < 12], atol=0.03)


def test_without_sigma_the_interval_is_students():
    x, y = X[::8], LINE_Y[::8]
    found = scipy.stats.linregress(x, y)
    error = found.stderr * scipy.stats.t(3).ppf(scipy.stats.norm.cdf(1))
    assert f"+{error:.2f}/" in "".join(
        words(bff.plot_chi_squared(line, x, y, [1, 1], names=["slope"]))
    )


def test_a_region_ends_at_its_bound():
    figure = bff.fit(line, X, LINE_Y, [1, 4], 1.5, bounds={"intercept": (3, 9)}).plot_chi_squared()
    assert figure.axes[0].get_ylim()[0] == pytest.approx(3)
    assert outlines(figure)[0][:, 1].min() == pytest.approx(3)


def test_a_flat_valley_needs_ranges():
    arguments = (lambda x, a, b: (a + b) * x, X, 2 * X, [1, 1], 1)
    with pytest.raises(ValueError, match="Give ranges"):
        bff.plot_chi_squared(*arguments)
    figure = bff.plot_chi_squared(*arguments, ranges={"a": (0.8, 1.2), "b": (0.8, 1.2)})
    assert abs(outlines(figure)[0].sum(1) - 2).max() == pytest.approx(
        math.sqrt(2.296 / (X @ X)), rel=0.01
    )


CASES = {
    "plain": lambda: bff.fit(decay, X, Y, [1, 1, 0]),
    "tensors": lambda: bff.fit(torch_decay, torch.tensor(X), torch.tensor(Y), [1, 1, 0], 0.1),
    "names": lambda: bff.fit(line, X, LINE_Y, {"_cost in $ or $": 1, "α " * 40: 1}, 1.5),
    "units": lambda: bff.fit(line, X * 1e-9, LINE_Y * 1e12, [1, 1], 1.5e12),
    "one parameter": lambda: bff.fit(lambda _, mean: mean, None, Y[:3], 0),
    "predictors": lambda: bff.fit(
        lambda x, a, b: a * x[0] + b * x[2], [X, X**2, Y], LINE_Y, [1, 1]
    ),
    "column": lambda: bff.fit(line, X[:, None], LINE_Y[:, None], [1, 1]),
}


@pytest.mark.parametrize("style", [{}, {"font.size": 16}, mpl.style.library["dark_background"]])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_texts_keep_clear(case, style):
    result = case()
    with mpl.rc_context(style):
        for figure in (result.plot_fit(), result.plot_residuals(), result.plot_chi_squared()):
            assert faults(figure) == []


def test_names_are_literal_and_labels_may_be_mathematics():
    (axes,) = CASES["names"]().plot_chi_squared(ylabel=r"$\alpha$").axes
    assert (axes.get_xlabel(), axes.xaxis.label.get_parse_math()) == ("_cost in $ or $", False)
    assert axes.yaxis.label.get_parse_math()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "slop"}, "Did you mean 'slope'"),
        ({"names": ["slope", "slope"]}, "one or two different"),
        ({"ranges": {"slope": (0, np.inf)}}, "must be finite"),
        ({"x": X}, "brings its own data"),
    ],
)
def test_bad_options(straight, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        straight.plot_chi_squared(**options)


@pytest.mark.parametrize("size", [2000, 100_000])
def test_the_curve_reaches_a_narrow_peak(size):
    x = np.linspace(0, 100, size)

    def peak(x, height):
        return height * np.exp(-(((x - 37.3) * size / 200) ** 2))

    (axes,) = bff.plot_fit(peak, x, peak(x, 3), [3]).axes
    assert artist(axes, "model").get_ydata().max() == pytest.approx(3, rel=0.05)


def test_many_periods_between_few_points_are_not_aliased(rng):
    x = rng.uniform(0, 1000, 80)
    (axes,) = bff.plot_fit(lambda x, a: np.sin(a * x), x, np.sin(2.5 * x), [2.5]).axes
    places, heights = artist(axes, "model").get_xydata().T
    tops = scipy.stats.binned_statistic(places, heights, "max", 100).statistic
    assert tops.min() > 0.95


def test_joined_data_sets_are_separate_strands():
    shifts = np.repeat([0, 50], 40)
    x = np.tile(X, 2)
    (axes,) = bff.plot_fit(lambda x, a: a * x + shifts, x, noisy(2 * x + shifts, 1), [2]).axes
    assert_allclose(
        artist(axes, "model").get_ydata()[np.isfinite(artist(axes, "model").get_xdata())],
        2 * x + shifts,
    )
    assert np.isnan(artist(axes, "model").get_xdata()[40])


def test_decades_of_x_get_a_logarithmic_axis():
    x = np.geomspace(1e-4, 1e3, 60)
    result = bff.fit(decay, x, noisy(decay(x, *TRUTH), 0.1), [1, 1, 0], 0.1)
    for plot in (result.plot_fit, result.plot_residuals):
        assert (plot().axes[0].get_xscale(), plot(xscale="linear").axes[0].get_xscale()) == (
            "log",
            "linear",
        )
        assert faults(plot()) == []


def test_a_model_that_has_changed_since_the_fit_is_refused():
    shift = [0]
    result = bff.fit(lambda x, a: a * x + shift[0], X, Y, [1])
    shift[0] = 1
    with pytest.raises(ValueError, match="no longer gives"):
        result.plot_fit()


@pytest.mark.parametrize("plot", [bff.plot_fit, bff.plot_residuals, bff.plot_chi_squared])
def test_a_sigma_beside_a_fit_is_refused(straight, plot):
    with pytest.raises(TypeError, match="brings its own data"):
        plot(straight, sigma=5)
