import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats

import bffresults as bff
from benchmarks.models import gaussian_run, random_hessians
from tests.helpers import column_run, run_of, water_chain, water_specs
from tests.plots.cases import CASES, named
from tests.plots.reading import area, artist, close_ups, faults, words


def drawn(axes, label):
    """The values and the densities of a line."""
    return artist(axes, label).get_xydata().T[::-1]


def test_a_narrow_posterior_is_shown_close_up_and_within_its_bounds(rng):
    results = column_run(rng.normal(0.7, 0.001, 40_000), (-1, 1))
    close_up, overview = results.plot_marginals().axes
    values, density = drawn(close_up, "posterior")
    np.testing.assert_allclose(density, stats.norm(0.7, 0.001).pdf(values), atol=8)
    assert 0.005 < np.ptp(close_up.get_ylim()) < 0.01
    assert close_up.get_title() == "0.7000 ± 0.0010"
    assert overview.get_ylim() == (-1, 1)
    sliver = artist(overview, "posterior").get_paths()[0].vertices
    assert sliver[sliver[:, 0].argmax(), 1] == pytest.approx(0.7, abs=1e-3)
    assert sorted(
        line.get_ydata()[0] for line in overview.lines if line.get_label() == "bound"
    ) == [-1, 1]


def test_markers_and_titles_agree_with_the_summary(example):
    panels, table = close_ups(example.plot_marginals(max_samples=500)), example.summary()
    assert list(panels) == list(example.names)
    for name, row in table.items():
        assert drawn(panels[name], "MAP")[0] == pytest.approx(row["map"])
        assert drawn(panels[name], "mode")[0] == pytest.approx(row["mode"])
        mean, std = map(float, panels[name].get_title().replace("−", "-").split("±"))
        assert (mean, std) == pytest.approx((row["mean"], row["std"]), abs=0.05 * row["std"])


def test_no_density_lies_beyond_a_bound_and_an_outlier_does_not_hide_the_bulk():
    panels = close_ups(CASES["shapes"]().plot_marginals())
    values, density = drawn(panels["exponential"], "posterior")
    assert values.min() == 0
    assert density[0] == pytest.approx(1, abs=0.06)
    assert np.abs(panels["outlier"].get_ylim()).max() < 5
    assert panels["outlier"].get_title().startswith("median")
    low, high = panels["far modes"].get_ylim()
    assert low < -2
    assert high > 302


def test_the_prior_drawn_is_the_one_in_force(rng):
    specs = bff.Specs(water_specs(oxygen=(-1.0, -0.7)))
    prior = bff.Priors.from_bounds(specs.explicit_bounds)
    chain = np.dstack([rng.uniform(0.35, 0.5, (500, 8)), rng.normal(0.31, 0.003, (500, 8))])
    panels = close_ups(run_of(chain, specs, prior).plot_marginals())
    hydrogen = stats.truncnorm(-0.05 / 0.08, 0.1 / 0.08, 0.4, 0.08)
    values, density = drawn(panels["charge O"], "prior")
    np.testing.assert_allclose(
        density, hydrogen.pdf((-values / 2).clip(0.3501, 0.4999)) / 2, rtol=0.04
    )
    assert panels["charge O"].get_xlabel() == "charge O\n(implicit)"
    assert panels["charge H"].get_xlabel() == "charge H"


def test_groups_and_units():
    names = ["charge A", "define K", "dihedraltype9_3_0 A B", "epsilon A", "lambda", "sigma [Å]"]
    specs = {"bounds": dict.fromkeys(["charge B", *names], (-9, 9))}
    results = run_of(np.random.default_rng(0).normal(size=(50, 4, 8)), specs, nuisances=["rdf"])
    panels = close_ups(results.plot_marginals(names=[*names, "noise rdf", "charge B"]))
    assert list(panels)[:2] == ["charge A", "charge B"]
    assert [axes.get_ylabel().replace("\n", " ") for axes in panels.values()] == [
        "Charge [e]",
        "",
        "Value",
        "Dihedral constant [kJ/mol]",
        "ε [kJ/mol]",
        "",
        "σ [Å]",
        "Noise",
    ]


def test_no_unit_is_made_up_outside_a_force_field(rng):
    results = named({name: rng.normal(size=400) for name in ("sigma", "sigma y", "effect [north]")})
    assert not any(axes.get_ylabel() for axes in results.plot_marginals().axes)
    assert not any("nm" in text for text in words(results.plot_corner()))


@pytest.mark.parametrize("plot", [bff.plot_marginals, bff.plot_qoi_marginals])
def test_metadata_may_hold_mathematics(example, plot):
    own = {"xlabel": r"$q_\mathrm{C_1}$", "ylabel": r"$\frac{q}{e}$ of the methyl carbon atom"}
    figure = plot(example, {"charge C1": own, "sigma O": {"xlabel": "O"}})
    axes = close_ups(figure)[own["xlabel"]]
    assert axes.get_ylabel() == own["ylabel"]
    assert axes.xaxis.label.get_parse_math()
    assert close_ups(figure)["charge C2"].get_ylabel() == "Charge [e]"
    assert not faults(figure)
    with pytest.raises(ValueError, match="Did you mean 'charge C1'"):
        plot(example, {"charge c1": own})
    with pytest.raises(ValueError, match="Did you mean 'xlabel'"):
        plot(example, {"charge C1": {"xlable": "q"}})


def test_colours(example):
    axes = example.plot_marginals(color_prior="gold", color_posterior="tab:red").axes[0]
    assert [artist(axes, label).get_color() for label in ("prior", "posterior")] == [
        "gold",
        "tab:red",
    ]
    with pytest.raises(ValueError, match="color_prior"):
        example.plot_marginals(color_prior="golden")
    axes = close_ups(example.plot_qoi_marginals(colors={"rdf": "purple"}))["sigma O"]
    assert mpl.colors.same_color(artist(axes, "rdf").get_facecolor(), ["purple"])
    with pytest.raises(ValueError, match="the QoIs are 'rdf'"):
        example.plot_qoi_marginals(colors={"RDF": "purple"})


def test_max_samples():
    results = run_of(water_chain(), water_specs())

    def curve(count):
        return drawn(results.plot_marginals(max_samples=count).axes[0], "posterior").tolist()

    assert curve(None) == curve(-1) == curve(10**6) != curve(200) != curve(5)
    for bad in (0, -2, 2.5, "all", True):
        with pytest.raises(ValueError, match="max_samples"):
            curve(bad)


def test_a_run_without_a_map_is_drawn_without_one(rng):
    results = bff.Results(rng.normal(size=(100, 4, 2)), np.full((100, 4), np.nan))
    assert "MAP" not in words(results.plot_marginals()) + words(results.plot_corner())


@pytest.mark.parametrize("temperature", [0.7, 0.2, 3])
def test_the_coloured_areas_are_the_table(example, temperature):
    table = example.qoi_influence(temperature)
    for name, axes in close_ups(example.plot_qoi_marginals(temperature=temperature)).items():
        areas = {band.get_label(): area(band.get_paths()[0].vertices) for band in axes.collections}
        assert dict.fromkeys(table[name], 0) | areas == pytest.approx(table[name], abs=0.015)


def test_each_qoi_colours_the_side_that_it_pulls_to():
    hessians = {"up": np.eye(1) * 4, "down": np.eye(1) * 4}
    results, _ = gaussian_run(hessians, {"up": np.ones(1), "down": -np.ones(1)}, prior_std=50)

    def parts_at(height, temperature):
        axes = results.plot_qoi_marginals(temperature=temperature).axes[0]
        values, density = drawn(axes, "posterior")
        across = np.linspace(0, np.interp(height, values, density), 1000)
        points = np.column_stack([across, np.full(1000, height)])
        return [
            artist(axes, name).get_paths()[0].contains_points(points).mean() for name in hessians
        ]

    assert 0.8 < parts_at(0.2, 0.7)[0] < parts_at(0.2, 0.3)[0]
    assert parts_at(-0.2, 0.7)[1] > 0.8


def test_every_one_of_many_qois_looks_different():
    results, _ = gaussian_run(random_hessians(2, 20), size=2000)
    patches = results.plot_qoi_marginals().legends[0].get_patches()
    assert len({(patch.get_facecolor(), patch.get_hatch()) for patch in patches}) == 21


@pytest.mark.parametrize("width", [3.3, 5, 10])
def test_the_figure_takes_the_width_given(example, width):
    for plot in (example.plot_marginals, example.plot_qoi_marginals):
        figure = plot(width=width)
        assert figure.get_figwidth() == pytest.approx(width)
        assert figure.get_figheight() < 9
        assert not faults(figure)


def test_wider_limits_get_ticks_and_the_rest_of_the_prior(example):
    axes = example.plot_marginals(names=["sigma O"]).axes[0]
    axes.set_ylim(0.26, 0.34)
    assert np.ptp(axes.get_yticks()) > 0.05
    values, density = drawn(axes, "prior")
    assert np.sum(np.diff(values) * (density[1:] + density[:-1]) / 2) == pytest.approx(1, abs=0.01)


def test_a_little_burn_in_does_not_flatten_the_close_up(rng):
    values = np.append(np.geomspace(5, 0.05, 300), rng.normal(0, 0.01, 9700))
    assert np.ptp(column_run(values).plot_marginals().axes[0].get_ylim()) < 0.3


def test_titles_share_an_exponent_and_tell_of_several_modes(rng):
    normal = rng.permutation(stats.norm.ppf(np.linspace(0, 1, 4002)[1:-1]))
    two = normal + np.resize([-4, 4], 4000)
    first, second = named({"x": 3e-9 + 2e-10 * normal, "y": two}).plot_marginals().axes
    assert first.get_title() == "(3.00 ± 0.20)e−9"
    assert second.get_title() == "several modes\n0.0 ± 4.1"


def test_usual_mistakes(example):
    with pytest.raises(ValueError, match="names="):
        example.plot_marginals(["charge C1"])
    with pytest.raises(TypeError, match="plot_corner"):
        bff.plot_trace([example, example])


def test_overlaid_runs_show_each_density_in_full(rng):
    runs = {
        label: column_run(rng.normal(mean, std, 40_000))
        for label, mean, std in (("old $", 0, 1), ("new_b", 6, 0.25))
    }
    figure = bff.plot_marginals(runs)
    (axes,) = figure.axes
    peaks = [max(zip(*line.get_data(), strict=True)) for line in axes.lines]
    np.testing.assert_allclose(peaks, [[0.399, 0], [1.596, 6]], rtol=0.04, atol=0.1)
    assert axes.get_xlim()[1] > 1.6
    assert axes.get_ylim()[0] < -2.5 < 6.6 < axes.get_ylim()[1]
    assert {"old $", "new_b"} <= {text.replace("\\", "") for text in words(figure)}
    assert not any("±" in text for text in words(figure))
    assert faults(figure) == []


def test_overlaid_runs_with_other_names_constants_and_bad_values(example, rng):
    chain = np.dstack([np.full((50, 4), 0.29), np.full((50, 4), np.nan), rng.random((50, 4))])
    other = bff.Results(chain, names=["sigma O", "charge C1", "x"])
    for runs in ([example, other], [other, example]):
        figure = bff.plot_marginals(runs, labels=["a", "b"])
        curves = [line for axes in figure.axes for line in axes.lines]
        assert sum(line.get_label() == "posterior" for line in curves) == 3
        assert faults(figure) == []
    assert "prior of a" in words(bff.plot_marginals([example, other], labels=["a", "b"]))
