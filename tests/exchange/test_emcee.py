import json
import subprocess
import sys
import threading
import time

import emcee
import h5py
import numpy as np
import pytest

import bffresults as bff

SAMPLING = """
import sys, emcee, numpy as np
backend = emcee.backends.HDFBackend(sys.argv[1])
sampler = emcee.EnsembleSampler(8, 2, lambda x: -1 - (x**2).sum(), backend=backend)
sampler.run_mcmc(np.random.default_rng(0).standard_normal((8, 2)), 600)
"""


def sampled(function=lambda x: -0.5 * (x**2).sum(), steps=30, **options):
    sampler = emcee.EnsembleSampler(8, 3, function, **options)
    sampler.random_state = np.random.RandomState(0).get_state()
    for _ in sampler.sample(np.random.default_rng(0).standard_normal((8, 3)), iterations=100):
        if sampler.iteration == steps:
            break
    return sampler


@pytest.mark.reference
@pytest.mark.parametrize("name", ["complete.h5", "interrupted.h5", "blobs.h5"])
def test_real_files(data, name):
    run = bff.Results.load(data / "emcee" / name)
    expected = json.loads((data / "emcee" / "expected.json").read_text())[name]
    assert list(run.chain.shape) == expected["chain_shape"]
    np.testing.assert_allclose(run.samples.mean(0), expected["mean"], rtol=1e-12)
    assert list(run.map.values()) == expected["max_point"]
    assert list(run.sample_stats) == (["log_prior", "log_like"] if "blobs" in name else [])
    if run.sample_stats:
        np.testing.assert_allclose(sum(run.sample_stats.values()), run.log_prob)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_sampler_that_left_its_loop_early(in_file, tmp_path):
    path = tmp_path / "run.h5"
    backend = emcee.backends.HDFBackend(path, name="fits/second") if in_file else None
    sampler = sampled(lambda x: (-1 - x @ x, x[0], x[1]), backend=backend)
    for source in [sampler, sampler.backend] + [path] * in_file:
        run = bff.Results.from_emcee(source, ["a", "b", "c"], bounds={"a": (-9, 9)})
        assert run.names == ("a", "b", "c")
        np.testing.assert_array_equal(run.chain, sampler.get_chain())
        np.testing.assert_array_equal(run.log_prob, sampler.get_log_prob())
        np.testing.assert_array_equal(run.sample_stats["blobs"], run.chain[..., :2])


def test_a_large_file(tmp_path, rng):
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    backend.reset(50, 7)
    backend.grow(2000, None)
    chain = rng.standard_normal((1777, 50, 7))
    with h5py.File(backend.filename, "a") as file:
        file["mcmc/chain"][:1777], file["mcmc"].attrs["iteration"] = chain, 1777
        file["mcmc/log_prob"][:1777] = -1
    np.testing.assert_array_equal(bff.Results.from_emcee(backend).chain, chain)


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_room_for_steps_that_were_never_taken_costs_nothing(compression, tmp_path):
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5", compression=compression)
    sampler = sampled(lambda x: (0.0, 0.0), steps=5, backend=backend)
    backend.grow(10**12, np.zeros(8))
    np.testing.assert_array_equal(bff.Results.load(backend.filename).chain, sampler.get_chain())


@pytest.mark.parametrize("name", ["iteration", "chain", "log_prob", "blobs"])
def test_values_that_are_declared_but_not_written(name, tmp_path, monkeypatch):
    monkeypatch.setattr("bffresults.io.emcee_file.BUSY", 0)
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    sampled(lambda x: (-x @ x, 1.0), steps=3, backend=backend)
    backend.grow(10**14, np.zeros(8))
    with h5py.File(backend.filename, "a") as file:
        if name == "iteration":
            file["mcmc"].attrs[name] = 10**14
        else:
            del file["mcmc"][name]
            file["mcmc"].create_dataset(name, (3, 8, 10**14), float)
    with pytest.raises(ValueError, match=r"run.h5: .*declares .* bytes .* were written"):
        bff.Results.load(backend.filename)


def test_groups_that_link_to_themselves(tmp_path):
    sampled(steps=3, backend=emcee.backends.HDFBackend(tmp_path / "run.h5"))
    with h5py.File(tmp_path / "run.h5", "a") as file:
        file["loop"] = file["/"]
    assert len(bff.Results.load(tmp_path / "run.h5").chain) == 3


def test_the_run_does_not_change_with_the_sampler():
    sampler = sampled()
    run = bff.Results.from_emcee(sampler)
    sampler.backend.chain[:] = 0
    assert run.samples.all()


def test_the_samplers_names():
    sampler = sampled(lambda p: -(p["mu"] ** 2), parameter_names={"mu": 2, "beta": [0, 1]})
    assert bff.Results.from_emcee(sampler).names == ("beta[0]", "beta[1]", "mu")
    sampler = sampled(lambda p: -(p["x"] ** 2), parameter_names=["z", "y", "x"])
    assert bff.Results.from_emcee(sampler).names == ("z", "y", "x")


def test_names_that_share_a_column():
    sampler = sampled(lambda p: -p["a"] @ p["a"], parameter_names={"a": [0, 1], "b": [1, 2]})
    run = bff.Results.from_emcee(sampler)
    assert (run.names, run["b"].shape) == (("a[0]", "b[0]", "b[1]"), (240, 2))


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:emcee")
def test_blobs_that_are_none_outside_the_prior():
    sampler = sampled(lambda x: (-x @ x, x[1]) if x[0] < 0 else (-np.inf, None))
    blobs, is_inside = sampler.get_blobs(), np.isfinite(sampler.get_log_prob())
    assert (blobs.dtype, is_inside.all()) == (object, False)
    expected = np.where(is_inside, sampler.get_chain()[..., 1], np.nan)
    np.testing.assert_array_equal(bff.Results.from_emcee(sampler).sample_stats["blobs"], expected)


def test_blobs_that_are_not_numbers():
    sampler = sampled(lambda x: (-x @ x, 1.0, "a"), blobs_dtype=[("n", float), ("tag", "S3")])
    with pytest.warns(bff.BffResultsWarning, match="'tag' are not numbers"):
        assert list(bff.Results.from_emcee(sampler).sample_stats) == ["n"]


def test_several_runs_in_one_file(tmp_path):
    path = tmp_path / "run.h5"
    for name, steps in (("mcmc", 5), ("wide", 7)):
        sampler = sampled(steps=steps, backend=emcee.backends.HDFBackend(path, name=name))
    for group in (None, "narrow"):
        with pytest.raises(ValueError, match="runs are in 'mcmc' and 'wide'"):
            bff.Results.from_emcee(path, group=group)
    assert len(bff.Results.from_emcee(path, group="mcmc").chain) == 5
    assert len(bff.Results.from_emcee(sampler).chain) == 7


def test_bad_sources(tmp_path):
    path = tmp_path / "run.h5"

    def refused(cause):
        with pytest.raises(ValueError, match=f"run.h5: .*{cause}"):
            bff.Results.load(path)

    with pytest.raises(FileNotFoundError):
        bff.Results.load(path)
    emcee.backends.HDFBackend(path).reset(8, 3)
    refused("no step yet")
    sampled(backend=emcee.backends.HDFBackend(path))
    with h5py.File(path, "a") as file:
        file["mcmc"].attrs["iteration"] += 1
    refused("step 31 is counted, but not filled")
    path.write_bytes(path.read_bytes()[:20_000])
    refused("damaged")
    with h5py.File(path, "w") as file:
        file["weights"] = [1, 2]
    refused("no run of emcee, but 'weights'")
    path.write_bytes(b"")
    refused("empty")
    with pytest.raises(ValueError, match="no step yet"):
        bff.Results.from_emcee(emcee.EnsembleSampler(8, 3, sum))
    with pytest.raises(TypeError, match="got ndarray"):
        bff.Results.from_emcee(np.zeros((5, 4, 3)))


def watch(path, is_running):
    """Read over and over, and check every read against the finished file."""
    seen = []
    while is_running():
        try:
            seen.append(bff.Results.load(path))
        except (FileNotFoundError, ValueError):
            assert not seen
            time.sleep(0.01)
    final = emcee.backends.HDFBackend(path, read_only=True)
    assert final.iteration == 600
    assert len({len(run.chain) for run in seen}) > 3
    chain, log_prob = final.get_chain(), final.get_log_prob()
    for run in seen:
        np.testing.assert_array_equal(run.chain, chain[: len(run.chain)])
        np.testing.assert_array_equal(run.log_prob, log_prob[: len(run.chain)])


def test_a_sampler_in_another_process_is_not_locked_out(tmp_path):
    with subprocess.Popen([sys.executable, "-c", SAMPLING, tmp_path / "run.h5"]) as process:
        watch(tmp_path / "run.h5", lambda: process.poll() is None)
    assert process.returncode == 0


def test_a_sampler_on_another_thread_is_not_locked_out(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "run.h5")])
    thread = threading.Thread(target=exec, args=(SAMPLING, {}))
    thread.start()
    watch(tmp_path / "run.h5", thread.is_alive)
