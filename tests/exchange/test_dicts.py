import sys

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import bffresults as bff
from tests.helpers import ar1, rich_run

from_dict = bff.Results.from_dict


def test_arrays_become_columns(rng):
    samples = {
        "z": rng.random((2, 5)),
        "m": rng.random((2, 5, 2, 3)),
        "k": rng.integers(9, size=(2, 5, 1)),
    }
    run = from_dict(samples | {"log_prob": -samples["z"]}, divergences=samples["z"] > 0.5)
    assert run.names == ("z", "m[0,0]", "m[0,1]", "m[0,2]", "m[1,0]", "m[1,1]", "m[1,2]", "k[0]")
    np.testing.assert_array_equal(run["m[1,0]"], samples["m"][..., 1, 0].T.ravel())
    assert (run.map["z"], run.divergences) == (samples["z"].min(), (samples["z"] > 0.5).sum())
    samples["m"][:] = 0
    assert run.chain[..., 1:7].all()


def test_an_arrays_name_stands_for_its_columns(rng):
    values = rng.random((2, 50, 2, 3))
    run = from_dict({"m": values}, bounds={"m[0,1]": (0, 5), "m": (0, 1)})
    np.testing.assert_array_equal(run["m"], values.swapaxes(0, 1).reshape(100, 2, 3))
    assert list(run._space.bounds.values()) == [(0, 5)] + [(0, 1)] * 5
    assert list(run.diagnostics("m")) == list(run.names)
    assert len(run.plot_corner(["m"]).axes) == 36


def test_numpyros_extra_fields(rng):
    x = rng.standard_normal((2, 50))
    run = from_dict({"x": x}, sample_stats={"potential_energy": x**2 / 2, "diverging": x > 1})
    assert (abs(run.map["x"]), run.divergences) == (abs(x).min(), (x > 1).sum())


def test_a_live_pyro_run():
    def funnel():
        tau = pyro.sample("tau", dist.LogNormal(0, 3))
        pyro.sample("beta", dist.Normal(torch.zeros(2), tau).to_event(1))

    with torch.random.fork_rng():
        torch.manual_seed(0)
        kernel = pyro.infer.NUTS(funnel, target_accept_prob=0.5, max_tree_depth=4)
        mcmc = pyro.infer.MCMC(kernel, 150, 60, disable_progbar=True)
        mcmc.run()
    diverged = mcmc.diagnostics()["divergences"]
    run = from_dict(mcmc.get_samples(group_by_chain=True), divergences=diverged)
    assert run.names == ("beta[0]", "beta[1]", "tau")
    np.testing.assert_array_equal(run["beta[1]"], mcmc.get_samples()["beta"][:, 1])
    assert np.flatnonzero(run.sample_stats["diverging"]).tolist() == diverged["chain 0"]
    assert run.check().status == "divergences"
    with pytest.raises(ValueError, match="group_by_chain=True"):
        from_dict(mcmc.get_samples())
    with pytest.warns(bff.BffResultsWarning, match="150 chains of 2 draws"):
        from_dict({"beta": mcmc.get_samples()["beta"]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([{}], "no parameters"),
        ([{"a": np.zeros((2, 0))}], "2 chains of 0 draws"),
        ([{"a": [np.zeros(5), np.zeros(4)]}], "differ in length: 5 and 4 draws"),
        ([{"a": [[1, 2, 3], [1, 2, np.nan]]}], "differ in length: 3 and 2 draws"),
        ([{"a": np.zeros((2, 5)), "b": np.zeros((2, 4, 3))}], r"'a' has \(2, 5\) and 'b' has"),
        ([{"a": np.zeros((2, 5))}, np.zeros((5, 2))], r"log_prob has the shape \(5, 2\)"),
        ([{"a": [["x"]]}], "real numbers"),
        ([np.zeros((2, 5))], "must be a mapping"),
    ],
)
def test_bad_dicts(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_dict(*arguments)


def test_without_a_log_probability_everything_works_but_the_map(example, tmp_path):
    arguments = example._arguments() | {"log_prob": None}
    bff.Results(**arguments).save(tmp_path / "run.pt")
    run = bff.Results.load(tmp_path / "run.pt")
    for call in (lambda: run.map, lambda: run.draw(2, include_map=True)):
        with pytest.raises(ValueError, match="no MAP: this run holds no log probability"):
            call()
    np.testing.assert_array_equal(
        np.asarray(run.summary())[:, :-1], np.asarray(example.summary())[:, :-1]
    )
    assert list(run.diagnostics()) == list(example.diagnostics())[:-1]
    assert run.check()
    assert len(run.walker_stats()) == 24
    np.testing.assert_equal(run.draw(3, seed=0), example.draw(3, seed=0))
    np.testing.assert_array_equal(run.qoi_influence(), example.qoi_influence())
    run.write_report(tmp_path / "report.html")
    assert torch.load(tmp_path / "run.pt", weights_only=True)["format"] == "bffresults"
    laplace = bff.Results(ar1(500, 4, 1, 0)).uncertainty(lambda x: -0.5 * (x**2).sum(1))
    np.testing.assert_allclose(np.asarray(laplace)[0, :2], [0, 1], atol=1e-6)


def test_to_pandas():
    run = rich_run()
    frame = run.to_pandas()
    assert list(frame) == [*run.names, "log_prob", "energy", "diverging"]
    np.testing.assert_array_equal(frame[list(run.names)], run.samples)
    assert frame.loc[(7, 2), "log_prob"] == run.log_prob[7, 2]
    assert (frame.index.names, frame["diverging"].sum()) == (["step", "walker"], run.divergences)
    frame.iloc[0, :-1] = 99
    assert 99 not in (run.samples[0, 0], run.log_prob[0, 0])


@pytest.mark.parametrize(
    ("module", "call", "command"),
    [
        ("pandas", lambda run: run.to_pandas(), "pip install pandas"),
        ("arviz", lambda run: run.to_arviz(), "pip install arviz"),
        ("h5py", lambda run: run.from_emcee("run.h5"), "pip install h5py"),
        ("h5netcdf", lambda run: run.load("run.nc"), "pip install xarray h5netcdf h5py"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, call, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"needs {module}. Run: {command}$"):
        call(rich_run())
