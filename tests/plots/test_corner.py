import corner
import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats

import bffresults as bff
from tests.helpers import ar1, run_of
from tests.plots.cases import named
from tests.plots.reading import artist, faults, share_inside, words


def contours(figure):
    """Of the first two parameters, from the innermost."""
    return artist(figure.axes[round(len(figure.axes) ** 0.5)], "contours").get_paths()[::-1]


def pair(x, y, **options):
    return named({"x": x, "y": y}, **options)


def test_a_standard_normal_has_circles_of_the_right_radii(rng):
    figure = pair(*rng.standard_normal((2, 100_000))).plot_corner()
    for path, radius in zip(contours(figure), (1.51, 2.45), strict=True):
        np.testing.assert_allclose(np.hypot(*path.vertices.T), radius, rtol=0.025)
    assert {"68 % of the mass", "95 % of the mass"} <= set(words(figure))


def normals(rng, size):
    return rng.standard_normal((2, size))


SHAPES = {
    "ridge": lambda rng, n: np.array([[1, 0], [1, 0.003]]) @ normals(rng, n),
    "banana": lambda rng, n: [(z := normals(rng, n))[0], z[0] ** 2 + 0.3 * z[1]],
    "ring": lambda rng, n: (z := normals(rng, n)) / np.hypot(*z) * rng.normal(5, 0.4, n),
    "two modes": lambda rng, n: normals(rng, n) + 12 * (rng.random(n) < 0.2),
    "heavy tails": lambda rng, n: rng.standard_t(2, (2, n)),
    "two bounds": lambda rng, n: rng.exponential(size=(2, n)),
    "slope from a bound": lambda rng, n: [
        (x := rng.exponential(size=n)) + rng.normal(0, 0.3, n),
        x,
    ],
    "triangle": lambda rng, n: rng.dirichlet([1, 1, 1], n).T[:2],
    "offset": lambda rng, n: 1e9 + 1e-3 * normals(rng, n),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_contours_hold_their_mass_of_fresh_samples(shape, rng):
    inner, outer = contours(pair(*SHAPES[shape](rng, 40_000)).plot_corner())
    fresh = np.column_stack(list(SHAPES[shape](rng, 40_000)))
    assert share_inside(inner, fresh) == pytest.approx(0.68, abs=0.02)
    assert share_inside(outer, fresh) == pytest.approx(0.95, abs=0.012)


def test_contours_meet_a_bound_at_their_full_width(rng):
    x, y = np.abs(rng.standard_normal(100_000)), rng.standard_normal(100_000)
    figure = pair(x, y, bounds={"x": (0, None)}).plot_corner()
    for path, radius in zip(contours(figure), (1.51, 2.45), strict=True):
        assert path.vertices[:, 0].min() == 0
        on_bound = path.vertices[path.vertices[:, 0] == 0, 1]
        assert (on_bound.min(), on_bound.max()) == pytest.approx((-radius, radius), rel=0.04)


def test_a_slow_chain_has_one_smooth_contour():
    chain = np.repeat(ar1(500, 20, 2, 0.9), 5, axis=0)
    for path, radius in zip(contours(run_of(chain).plot_corner()), (1.51, 2.45), strict=True):
        np.testing.assert_allclose(np.hypot(*path.vertices.T), radius, rtol=0.17)


def test_a_noises_contours_are_of_highest_density_in_its_own_units(rng):
    results = run_of(rng.normal(0, 0.5, (10_000, 10, 2)), nuisances=["q"])
    x, noise = contours(results.plot_corner())[0].vertices.T
    assert (stats.norm(0, 0.5).logpdf(x) + stats.lognorm(0.5).logpdf(noise)).std() < 0.05


def test_the_points_are_samples_beyond_the_contours(example):
    figure = example.plot_corner(scatter_alpha=0.15)
    points = artist(figure.axes[7], "samples")
    assert points.get_alpha() == 0.15
    assert share_inside(contours(figure)[1], points.get_xydata()) == 0
    assert np.isin(points.get_xdata(), example["charge C1"]).all()
    lines = example.plot_corner(scatter_alpha=0).axes[7].lines
    assert [line.get_label() for line in lines] == ["MAP"]


def test_corners_own_functions_work_on_it(example):
    names = ["sigma O", "charge C1", "noise rdf"]
    figure = example.plot_corner(names, truths={"sigma O": 0.31, "noise rdf": 0.06})
    grid = np.reshape(figure.axes, (3, 3))
    assert artist(grid[2, 1], "MAP").get_xydata().tolist() == [[example.map[n] for n in names[1:]]]
    assert artist(grid[2, 0], "truth").get_xydata().tolist() == [[0.31, 0.06]]
    assert grid[0, 0].get_xlim()[1] > 0.31
    assert grid[2, 1].get_xlim() == grid[1, 1].get_xlim() == grid[1, 0].get_ylim()
    corner.overplot_lines(figure, [0.296, -0.3, 0.05], label="own")
    corner.overplot_points(figure, [[0.296, -0.3, 0.05]], label="own point")
    assert artist(grid[1, 1], "own").get_xdata() == [-0.3, -0.3]
    assert artist(grid[1, 0], "own point").get_xydata().tolist() == [[0.296, -0.3]]
    assert not faults(figure)


def test_titles_and_quantiles():
    values = stats.expon.ppf(np.linspace(0, 1, 10_002)[1:-1])
    results = named({"x": np.random.default_rng(0).permutation(values)})
    (axes,) = results.plot_corner(truths=[1.0]).axes
    assert axes.get_title() == "x\n0.69" + r"$\mathdefault{\,^{+1.14}_{-0.52}}$"
    (axes,) = results.plot_corner(quantiles=(0.05, 0.5, 0.95), max_samples=100).axes
    assert "+2.30" in axes.get_title()
    marks = [line.get_xdata()[0] for line in axes.lines if line.get_label() == "quantile"]
    assert marks == pytest.approx(np.quantile(values, [0.05, 0.5, 0.95]))
    assert "+1.14" in results.plot_corner(quantiles=None).axes[0].get_title()


def test_bffs_keywords(rng):
    results = pair(*rng.standard_normal((2, 100_000)))
    figure = results.plot_corner(levels=5, cmap="Reds", figsize=2.0)
    radii = [np.hypot(*path.vertices.T).mean() for path in contours(figure)]
    assert stats.rayleigh.cdf(radii) == pytest.approx([0.19, 0.38, 0.57, 0.76, 0.95], abs=0.01)
    assert "19 % of the mass" in words(figure)
    assert figure.axes[2].bbox.size / figure.dpi == pytest.approx([2, 2])
    fill = artist(figure.axes[2], "contours").get_facecolor()[0]
    assert mpl.colors.same_color(fill, mpl.colormaps["Reds"](0.25))
    (path,) = contours(results.plot_corner(levels=[0.5]))
    assert np.hypot(*path.vertices.T).mean() == pytest.approx(1.177, abs=0.02)


def test_runs_overlay_by_name(rng):
    first = pair(*rng.standard_normal((2, 20_000)))
    x, y, z = rng.standard_normal((3, 20_000))
    second = named({"z": z, "y": y - 3, "x": x + 9})
    for figure in (
        bff.plot_corner([first, second], labels=["_old", "$new$"]),
        bff.plot_corner({"_old": first, "$new$": second}),
    ):
        assert {"_old", "$new$"} <= set(words(figure))
        axes = figure.axes[2]
        centres = [
            layer.get_paths()[0].get_extents().get_points().mean(0) for layer in axes.collections
        ]
        np.testing.assert_allclose(centres, [[0, 0], [9, -3]], atol=0.1)
        assert np.ptp(axes.get_xlim()) > 14
        assert not faults(figure)
    assert "run 2" in words(bff.plot_corner([first, second]))
    with pytest.raises(ValueError, match="share no parameter"):
        bff.plot_corner([first, named({"z": z})])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [68, 95]}, "between 0 and 1"),
        ({"levels": 0}, "count from 1"),
        ({"levels": []}, "at least one"),
        ({"quantiles": [50]}, "quantiles"),
        ({"figsize": (8, 8)}, "inches of one panel"),
        ({"truths": [1, 2]}, "for each of"),
        ({"truths": {"sigma 0": 1}}, "Did you mean"),
        ({"labels": ["a", "b"]}, "name the runs"),
        ({"scatter_alpha": 2}, "scatter_alpha"),
        ({"cmap": "Redz"}, "Redz"),
    ],
)
def test_bad_options(example, options, message):
    with pytest.raises(ValueError, match=message):
        example.plot_corner(**options)


def test_a_sharp_marginal_does_not_fray_the_contours(rng):
    x = np.cos(rng.uniform(0, 2 * np.pi, 8000)) + rng.normal(0, 0.02, 8000)
    for path in contours(pair(x, rng.standard_normal(8000)).plot_corner()):
        assert (path.codes == mpl.path.Path.MOVETO).sum() == 1


def test_a_truth_in_another_unit_is_reported(example):
    with pytest.warns(bff.BffResultsWarning, match="'sigma O', 2.96, is not drawn"):
        figure = example.plot_corner(["sigma O", "charge C2"], truths=[2.96, 0.66])
    assert figure.axes[0].get_xlim()[1] < 0.3
    assert "(implicit)" in figure.axes[3].get_title()


def test_the_truth_stands_out_from_a_colour_map(example):
    figure = example.plot_corner(example.names[:2], truths=[-0.35, 0.66], cmap="Reds")
    red, _, blue = mpl.colors.to_rgb(artist(figure.axes[2], "truth").get_color())
    assert blue > red
