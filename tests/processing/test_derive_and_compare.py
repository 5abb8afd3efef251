import json
import pickle

import emcee
import numpy as np
import pytest

import bffresults as bff
from benchmarks.workloads import ensemble
from tests.helpers import ar1, normal_run, rich_run


@pytest.fixture
def run():
    return normal_run(ar1(2000, 8, 2, 0.5), names=["a", "b"])


def test_derived_columns_are_like_sampled_ones(run, tmp_path):
    functions = {"sum": lambda r: r["a"] + r["b"], "size": lambda r: abs(r["sum"])}
    run.derive(functions, bounds={"size": (0, None)}).save(tmp_path / "run.pt")
    derived = pickle.loads(pickle.dumps(bff.Results.load(tmp_path / "run.pt")))
    total = run.chain.sum(2, keepdim=True).numpy()
    columns = np.dstack([run.chain, total, abs(total)])
    twin = bff.Results(columns, run.log_prob, names=derived.names, bounds={"size": (0, None)})
    assert (derived.derived_names, run.names) == (("sum", "size"), ("a", "b"))
    for call in ("summary", "diagnostics", "mcse", "covariance"):
        assert list(getattr(derived, call)()) == list(getattr(twin, call)())
        np.testing.assert_allclose(getattr(derived, call)(), getattr(twin, call)(), rtol=1e-5)
    assert derived.map == twin.map
    assert derived.hdi()["size"][0][0] == pytest.approx(0, abs=1e-3)
    assert (derived.check().problems, derived.check().notes) == ([], [])
    assert list(derived.draw(2, seed=0)) == ["a", "b"]
    assert list(derived.uncertainty(lambda x: -0.5 * (x**2).sum(1))) == ["a", "b"]


def test_derived_columns_are_in_every_figure(example, tmp_path):
    run = example.derive({"dipole": lambda r: 2 * r["charge C1"] - r["charge O1 O2"]})
    assert run.prior_density("dipole", [0], in_force=True) is None
    for kind in ("marginals", "qoi_marginals", "corner", "trace", "rank"):
        figure = getattr(run, f"plot_{kind}")(names=["sigma O", "dipole"])
        assert any(
            "dipole" in axes.get_xlabel() + axes.get_title("left") + axes.get_title()
            for axes in figure.axes
        )


def test_forms_of_values(run):
    derived = run.derive(
        {
            "tensor": lambda r: r.chain[..., 0],
            "flag": lambda r: r["a"] > 2,
            "values": run["b"][:, None],
            "curve": lambda r: np.outer(r["a"], [1, 2]),
        }
    )
    assert derived.derived_names == ("tensor", "flag", "values", "curve[0]", "curve[1]")
    expected = [run["a"], run["a"] > 2, run["b"], run["a"], 2 * run["a"]]
    np.testing.assert_array_equal(derived.samples[:, 2:].T, expected)
    assert derived.check()


def test_a_derived_nan_is_no_fault_of_the_sampler(run):
    verdict = run.derive({"x": lambda r: np.where(r["a"] > 0, r["a"], np.nan)}).check()
    assert verdict
    assert f"'x' ({(run['a'] <= 0).sum()} of 16000 states)" in verdict.notes[0]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"twice": lambda r: r["sigma O"]}, "has 'twice' already"),
        ({"log noise q": lambda r: r["sigma O"]}, "used twice"),
        ({"x": lambda r: r["sigma O"].mean()}, r"shape \(\), but needs a value for each sample"),
        ({"x": lambda r: r["sigma O"][1:]}, r"\(240,\)"),
        ({"x": lambda r: None}, "must hold real numbers"),
        (lambda r: r["sigma O"], "must be a mapping"),
    ],
)
def test_bad_derivations(functions, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rich_run().derive(functions)


def test_compare_gives_known_changes(run):
    other = normal_run(ar1(2000, 8, 2, 0.5, seed=1) * [1, 2] + [0.5, 0], names=["a", "b"])
    table = bff.compare(run, other)
    # The mean of an AR(1) series has the variance (1 + φ) / (1 − φ) / N.
    assert table["a"]["shift_mcse"] == pytest.approx(0.5 / np.sqrt(2 * 3 / 16_000), rel=0.12)
    assert table["a"]["shift"] == pytest.approx(other["a"].mean() - run["a"].mean())
    assert table["a"]["shift_std"] == pytest.approx(0.5, abs=0.05)
    assert table["b"]["width_ratio"] == pytest.approx(other["b"].std() / run["b"].std())
    assert [row["flag"] for row in table.values()] == ["shifted", "wider"]
    assert bff.compare(other, run)["b"]["flag"] == "narrower"
    assert json.loads(json.dumps(table)) == table


def test_compare_with_several_runs_and_other_names(run):
    other = normal_run(ar1(500, 4, 2, 0, seed=1), names=["c", "a"])
    with pytest.warns(bff.BffResultsWarning, match="not compared: 'b' and 'c'"):
        table = bff.compare({"old": run, "new": other, "same": run})
    assert list(table) == ["a"]
    assert table["a"]["new: shift"] == pytest.approx(other["a"].mean() - run["a"].mean())
    assert (table["a"]["same: shift_mcse"], table["a"]["same: width_ratio"]) == (0, 1)
    with pytest.raises(ValueError, match="two or more"):
        bff.compare(run)


def test_compare_with_constants_and_bad_values():
    first, second = ar1(100, 4, 3, 0), ar1(100, 4, 3, 0, seed=1)
    first[..., :2], second[..., :2], second[5, 0, 2] = (1, 2), (1, 3), np.nan
    table = bff.compare(bff.Results(first), bff.Results(second))
    assert [row["flag"] for row in table.values()] == ["", "shifted", "unknown"]


@pytest.mark.parametrize("phi", [0, 0.5, 0.95])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (1e-3, 1e9)])
def test_autocorr_time_of_an_ar1_series(phi, scale, offset):
    run = bff.Results(offset + scale * ar1(20_000, 8, 1, phi))
    assert run.autocorr_time() == {"theta_0": pytest.approx((1 + phi) / (1 - phi), rel=0.1)}


def test_autocorr_time_agrees_with_emcees_and_warns_as_it_does():
    chain, _ = ensemble(20_000, 16, 3)
    chain = np.dstack([chain, np.ones((20_000, 16))])
    *times, of_constant = bff.Results(chain).autocorr_time().values()
    np.testing.assert_allclose(times, emcee.autocorr.integrated_time(chain[..., :3]), rtol=0.1)
    assert np.isnan(of_constant)
    with pytest.warns(bff.BffResultsWarning, match="shorter than 50"):
        bff.Results(chain[:500]).autocorr_time()
