"""The trace and the rank plot."""

import numpy as np
import pytest
from scipy import stats

import bffresults as bff
from benchmarks.workloads import metropolis
from bffresults.plots import trace
from tests.helpers import ar1, run_of
from tests.plots.cases import CASES
from tests.plots.reading import artist, words


def test_a_short_trace_shows_every_step_and_the_log_probability():
    chain = ar1(300, 4, 2, 0.5)
    results = run_of(chain)
    first, log_prob = results.plot_trace(names=["theta_1"]).axes
    for walker in range(4):
        assert (
            artist(first, f"walker {walker}").get_ydata().tolist() == chain[:, walker, 1].tolist()
        )
    assert artist(log_prob, "walker 2").get_ydata().tolist() == results.log_prob[:, 2].tolist()
    assert log_prob.get_title() == "log_prob"


def test_a_single_step_is_not_hidden_by_the_frame():
    axes = CASES["one_step"]().plot_trace().axes[0]
    low, high = axes.get_xlim()
    assert low < artist(axes, "walker 0").get_xdata()[0] < high


def test_a_long_trace_hides_no_excursion_and_no_drift(rng):
    chain = rng.standard_normal((1_000_003, 2, 1)) + np.linspace(0, 0.5, 1_000_003)[:, None, None]
    chain[333_333, 1], chain[-2, 0], chain[700_001, 0] = 9, -8, 1e6
    axes = run_of(chain).plot_trace().axes[0]
    band = artist(axes, "range").get_paths()[0].vertices
    assert band[band[:, 1] == 9, 0] == pytest.approx([333_333], abs=2500)
    assert band[:, 1].min() == -8
    assert artist(axes, "beyond").get_xdata() == pytest.approx([700_001], abs=2500)
    assert axes.get_ylim()[1] < 12
    steps, mean = artist(axes, "mean").get_xydata().T
    assert np.median(np.abs(mean - 0.5e-6 * steps)) < 0.015
    assert max(len(line.get_xdata()) for line in axes.lines) < 1100


@pytest.mark.parametrize("thinned", [False, True])
def test_a_stuck_walker_is_picked_out(thinned, monkeypatch):
    chain = ar1(20_000, 40, 1, 0.5)
    chain[:, 37] = 1.5
    if thinned:
        monkeypatch.setattr(trace, "JUDGED_VALUES", 1000)
    figure = run_of(chain).plot_trace()
    assert "walker 37: stuck" in words(figure)
    stuck, other = (artist(figure.axes[0], f"walker {walker}") for walker in (37, 0))
    assert set(stuck.get_ydata()) == {1.5}
    assert stuck.get_color() != other.get_color()


@pytest.mark.reference
def test_the_walkers_that_never_move_in_a_real_run(data):
    results = bff.Results.load(data / "bff" / "unconverged.pt")
    for figure in (results.plot_trace(), results.plot_rank()):
        assert [text for text in words(figure) if "stuck" in text] == [
            "walker 1: stuck",
            "walker 4: stuck",
        ]


@pytest.mark.parametrize("chain", [ar1(333, 3, 1, 0.5).round(1), metropolis(500, 4, 1, float)[0]])
def test_rank_curves_are_differences_of_distribution_functions(chain):
    results = run_of(chain)
    axes = results.plot_rank().axes[0]
    ranks = (stats.rankdata(chain).reshape(chain.shape[:2]) - 0.5) / chain.size
    for walker in range(chain.shape[1]):
        at, excess = artist(axes, f"walker {walker}").get_xydata().T
        below = ranks[..., None] < at - 1e-12
        np.testing.assert_allclose(
            excess, below[:, walker].mean(0) - below.mean((0, 1)), atol=1e-12
        )
    assert f"R-hat {results.diagnostics()['theta_0']['rhat']:.3f}" in axes.get_title()


def escapes(axes):
    band = artist(axes, "chance").get_paths()[0].vertices
    curves = [*artist(axes, "walkers").get_segments(), *(line.get_xydata() for line in axes.lines)]
    return any(
        not band[band[:, 0] == x, 1].min() - 1e-9 <= y <= band[band[:, 0] == x, 1].max() + 1e-9
        for x, y in np.vstack(curves)
    )


def test_the_band_holds_healthy_walkers_and_not_others():
    chains = [ar1(1000, 4, 40, 0), ar1(600, 12, 40, 0.8), ar1(21, 300, 20, 0.1)]
    panels = [axes for chain in chains for axes in run_of(chain).plot_rank().axes]
    assert np.mean([escapes(axes) for axes in panels]) < 0.08
    chain = ar1(1000, 4, 2, 0.3)
    chain[:, 0, 0] += 0.4
    chain[:, 1, 1] *= 1.6
    assert [escapes(axes) for axes in run_of(chain).plot_rank().axes] == [True, True, False]
    assert all(map(escapes, CASES["stuck"]().plot_rank().axes))


def test_one_walker_is_compared_with_itself():
    chain = ar1(2001, 1, 2, 0.2)
    chain[:1000, :, 0] += 1
    assert [escapes(axes) for axes in run_of(chain).plot_rank().axes[:2]] == [True, False]
    with pytest.raises(ValueError, match="at least 4 steps"):
        run_of(chain[:3]).plot_rank()
