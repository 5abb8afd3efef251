"""Runs that are mapped, read in passes, or too tall to sort. Most tests shrink the limits."""

import copy
import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time

import arviz
import emcee
import numpy as np
import pytest
import torch

import bffresults as bff
from benchmarks.workloads import autoregressive, metropolis
from bffresults import memory
from bffresults.display import progress
from bffresults.stats import autocorrelation, parts, passes, series
from bffresults.stats.workers import in_parallel, on_one_thread
from tests.helpers import rich_run
from tests.stats.test_devices import assert_same, awkward_run, everything

pytestmark = pytest.mark.skipif(not memory.CAN_MAP, reason="files are read whole here")


def shrink(monkeypatch, tall=10**9):
    monkeypatch.setattr(memory, "LARGE_BYTES", 1000)
    monkeypatch.setattr(memory, "SCRATCH_BYTES", 1000)
    monkeypatch.setattr(memory, "LEAST_BUDGET", 100_000)
    monkeypatch.setattr(parts, "CPU_BLOCK_VALUES", 5000)
    monkeypatch.setattr(parts, "TALL_VALUES", tall)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.pt"


@pytest.fixture
def mapped(path, monkeypatch):
    bff.Results(*autoregressive(600, 4, 5, np.float64)).save(path)
    shrink(monkeypatch)
    results = bff.Results.load(path)
    assert memory.file_behind(results.chain) is not None
    return results


@pytest.mark.parametrize("thin", [1, 10])
def test_a_mapped_run_gives_what_one_in_memory_does(thin, path, monkeypatch):
    awkward_run(thin).save(path)
    expected = everything(bff.Results.load(path))
    shrink(monkeypatch)
    assert_same(everything(bff.Results.load(path)), expected)


def test_statistics_never_touch_the_mapping_or_build_samples(path, monkeypatch, tmp_path):
    awkward_run(10).save(path)
    shrink(monkeypatch, tall=1000)
    script = """
        import ctypes, sys, warnings
        import bffresults as bff
        from bffresults import memory
        from bffresults.stats import parts

        warnings.simplefilter("ignore")
        memory.LARGE_BYTES, parts.TALL_VALUES = 1000, 1000
        run = bff.Results.load(sys.argv[1])
        file = memory.file_behind(run.chain)
        # From here on, touching the mapping ends the process.
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(file._start), len(file), 0)
        run.write_report(sys.argv[2])
        run.hdi(), run.mcse(), run.correlation(), run.autocorr_time(), run["charge O"], run.map
        run.draw(3, include_mean=True, include_map=True), run.plot_corner(max_samples=500)
        rest = run.select("auto", 2).derive({"x": lambda r: r["noise a"]})
        halves = [rest.select(walkers=walkers) for walkers in ([0, 2], [1, 3])]
        bff.Results.concat(halves).check(), bff.compare(*halves)
        bff.diagnose(run.chain), bff.Results(run.chain[::2], run.log_prob[::2]).summary()
        assert "samples" not in vars(run)
        run.samples, run.to_pandas(), run.to_arviz()
    """
    command = [sys.executable, "-c", textwrap.dedent(script), path, tmp_path / "report.html"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_each_pass_gathers_as_many_columns_as_the_budget_allows(mapped, monkeypatch):
    widths, gathered = [], passes._gathered

    def recording(sources, columns, *rest):
        widths.append(columns.stop - columns.start)
        return gathered(sources, columns, *rest)

    monkeypatch.setattr(passes, "_gathered", recording)
    mapped.diagnostics()
    monkeypatch.setattr(memory, "LEAST_BUDGET", 10**6)
    mapped.diagnostics()
    assert widths == [3, 3, 6]


def overwrite(path):
    with path.open("r+b") as stream:
        stream.seek(path.stat().st_size // 2)
        stream.write(b"12345678")


def overwrite_and_keep_the_date(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_another_over(path):
    bff.Results(*autoregressive(600, 4, 5, np.float64, seed=1)).save(path.with_name("other.pt"))
    shutil.copyfile(path.with_name("other.pt"), path)


@pytest.mark.parametrize(
    "damage",
    [overwrite, overwrite_and_keep_the_date, copy_another_over, lambda path: os.truncate(path, 0)],
)
def test_a_file_that_was_overwritten_gives_an_error(mapped, path, damage):
    late = mapped.select(100)
    time.sleep(0.02)  # a file's clock is coarse
    damage(path)
    for run in (mapped, late):
        for call in (
            *(run.summary, run.diagnostics, run.check, run.covariance, run.draw, run.plot_trace),
            lambda run=run: run.samples,
            lambda run=run: run.chain,
            lambda run=run: run.map,
            lambda run=run: pickle.dumps(run),
            lambda run=run: copy.deepcopy(run),
            lambda run=run: run.save(path.with_name("copy.pt")),
        ):
            with pytest.raises(OSError, match=r"results\.pt was overwritten.*Load the file again"):
                call()
        assert "4 walkers" in repr(run)
    assert not path.with_name("copy.pt").exists()


def test_a_file_that_is_cut_during_a_computation_gives_an_error(mapped, path, monkeypatch):
    gathered = passes._gathered

    def cutting(*arguments):
        os.truncate(path, 100)
        return gathered(*arguments)

    monkeypatch.setattr(passes, "_gathered", cutting)
    with pytest.raises(OSError, match="overwritten"):
        mapped.diagnostics()


@pytest.mark.parametrize("change", [os.utime, os.unlink, lambda p: p.rename(p.with_name("moved"))])
def test_touching_moving_or_deleting_the_file_is_harmless(mapped, path, change):
    expected = mapped.diagnostics()
    change(path)
    assert mapped.diagnostics() == expected


@pytest.mark.parametrize("selection", [{}, {"discard": 7}, {"thin": 3}, {"walkers": [3, 0]}])
def test_saving_over_the_file_of_a_run_is_safe(mapped, path, selection):
    chain, _ = autoregressive(600, 4, 5, np.float64)
    expected = chain[selection.get("discard", 0) :: selection.get("thin", 1)]
    expected = expected[:, selection.get("walkers", slice(None))]
    mapped.select(**selection).save(path)
    np.testing.assert_array_equal(bff.Results.load(path).chain, expected)
    np.testing.assert_array_equal(mapped.samples, chain.reshape(-1, 5))
    assert path.stat().st_size < 1.2 * expected.nbytes + 3000


def test_everything_that_a_run_holds_survives_mapping(path, monkeypatch):
    rich_run().save(path)
    stored = path.read_bytes()
    shrink(monkeypatch)
    pickle.loads(pickle.dumps(bff.Results.load(path))).save(path)
    bff.Results.load(path).save(path)
    before, after = (torch.load(io.BytesIO(data)) for data in (stored, path.read_bytes()))
    for key in ("chain", "log_prob", "qoi_index", "qoi_log_likelihood"):
        torch.testing.assert_close(after[key], before[key], rtol=0, atol=0)
    for key in ("derived", "sample_stats"):
        found, expected = (content["bffresults"][key] for content in (after, before))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_pickle_holds_only_the_part_that_was_selected(mapped):
    rest = mapped.derive({"x": lambda run: run["theta_0"]}).select(590)
    pickled = pickle.dumps(rest)
    assert len(pickled) < 8000
    np.testing.assert_array_equal(pickle.loads(pickled).samples, rest.samples)


def test_a_transposed_chain_in_a_file_is_read_in_pieces(path, monkeypatch):
    results = bff.Results(*autoregressive(600, 4, 5, np.float32))
    results.save(path)
    content = torch.load(path)
    content["chain"] = content["chain"].permute(2, 1, 0).contiguous().permute(2, 1, 0)
    torch.save(content, path)
    shrink(monkeypatch)
    monkeypatch.setattr(memory, "GAP_BYTES", 100)
    np.testing.assert_array_equal(bff.Results.load(path).samples, results.samples)


def test_a_file_that_cannot_be_mapped_for_writing_is_mapped_for_reading(path, monkeypatch):
    script = """
        import resource, sys
        import bffresults as bff
        from bffresults import memory

        memory.LARGE_BYTES = 1000
        bff.Results.load(sys.argv[1]).map
        used = next(line for line in open("/proc/self/status") if line.startswith("VmData"))
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * int(used.split()[1]) + (60 << 20), -1))
        run = bff.Results.load(sys.argv[1])
        print(memoryview(memory.file_behind(run.chain)).readonly, run.map["theta_0"])
    """
    if sys.platform != "linux":
        pytest.skip("needs Linux's limit on private mappings")
    bff.Results(np.full((1000, 100, 100), 7.0), np.zeros((1000, 100))).save(path)
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(script), path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "True 7.0\n"


def test_a_large_emcee_file_is_unpacked_to_disk(tmp_path, monkeypatch):
    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x, backend=backend)
    sampler.run_mcmc(np.random.default_rng(0).standard_normal((8, 2)), 60)
    shrink(monkeypatch)
    monkeypatch.setattr("bffresults.io.emcee_file.SLAB_VALUES", 100)
    results = bff.Results.load(backend.filename)
    assert memory.file_behind(results.chain) is not None
    np.testing.assert_array_equal(results.samples, backend.get_chain(flat=True))


def test_a_full_temporary_folder_is_named(mapped, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 10}))
    with pytest.raises(OSError, match=f"{tempfile.gettempdir()} has no room.*TMPDIR"):
        mapped.select(walkers=[0, 1])


def test_the_memory_of_the_statistics_does_not_grow_with_the_file(path):
    """On a real scale: 330 MB in columns of 14 million samples."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    rng = np.random.default_rng(0)
    chain = rng.random((140_000, 100, 5), dtype=np.float32)
    bff.Results(chain, chain[..., 0]).save(path)
    script = """
        import sys
        from bffresults import Results

        def peak():
            return int(next(l for l in open("/proc/self/status") if "VmHWM" in l).split()[1])

        before, run = peak(), Results.load(sys.argv[1])
        print(run.summary()["theta_3"]["q84"], bool(run.check()), (peak() - before) // 1024)
    """
    command = [sys.executable, "-c", textwrap.dedent(script), path]
    quantile, verdict, megabytes = subprocess.check_output(command, text=True).split()
    path.unlink()
    assert float(quantile) == pytest.approx(np.quantile(chain[..., 3].astype(float), 0.84), 1e-12)
    assert verdict == "True"
    assert int(megabytes) < 480


def tall_columns(steps, walkers):
    """Smooth, heavy-tailed, rounded, two-valued, two-moded, unmixed, with an atom, an outlier."""
    chain, _ = autoregressive(steps, walkers, 9, np.float64, (0.3, 0.9))
    chain[..., 1] /= chain[..., 0]
    chain[..., 2] = chain[..., 2].round(1)
    chain[..., 3] = chain[..., 3] > 1
    chain[..., 4] = 1e-6 * chain[..., 4] + 300 * (chain[..., 0] > 0.5)
    chain[:, 0, 5] *= 3
    chain[..., 6] = chain[..., 6].clip(min=0)
    chain[7, 0, 7] = 1e9
    chain[..., 8] = metropolis(steps, walkers, 1, np.float64)[0][..., 0] + 1e9
    return chain


@pytest.mark.parametrize("shape", [(4001, 50), (60_001, 3), (21, 9000)])
def test_tall_columns_agree_with_arviz_and_numpy(shape, monkeypatch):
    chain = tall_columns(*shape)
    whole = bff.Results(chain)
    expected = whole.check().text, whole.mcse(), whole.walker_stats(), whole.hdi(0.9)
    shrink(monkeypatch, tall=1000)
    monkeypatch.setattr(parts, "CPU_BLOCK_VALUES", 40_000)
    monkeypatch.setattr(series, "MOST_PERIODS", 10_000)
    results, flat = bff.Results(chain), chain.reshape(-1, 9)

    summary = np.asarray(results.summary())
    np.testing.assert_allclose(summary[:, 0], flat.mean(0), rtol=1e-9)
    np.testing.assert_allclose(summary[:, 1], flat.std(0), rtol=1e-6)
    np.testing.assert_allclose(summary[:, 2:5].T, np.quantile(flat, [0.5, 0.16, 0.84], 0), 1e-14)
    truth = [
        [arviz.rhat(column), arviz.ess(column), arviz.ess(column, method="tail")]
        # ArviZ's quantile between equal values of 1e9 is not that value.
        for column in (chain - 1e9 * (np.arange(9) == 8)).T
    ]
    np.testing.assert_allclose(results.diagnostics(), truth, rtol=1e-5)
    np.testing.assert_allclose(results.mcse(), expected[1], rtol=1e-5)
    np.testing.assert_allclose(results.walker_stats(), expected[2], atol=2e-3)
    assert results.check().text == expected[0]
    for name, intervals in results.hdi(0.9).items():
        width = np.ptp(expected[3][name], axis=1).max()
        np.testing.assert_allclose(intervals, expected[3][name], rtol=1e-15, atol=0.02 * width)


def test_a_tall_column_that_stays_correlated_beyond_the_lags(monkeypatch):
    chain, _ = autoregressive(80_000, 2, 3, np.float64, (0.5, 0.9995))
    chain[:, 0, :2] += [0.5, 3]
    truth = [arviz.ess(column) for column in chain.T]
    shrink(monkeypatch, tall=1000)
    monkeypatch.setattr(series, "MOST_PERIODS", 2000)
    np.testing.assert_allclose(np.asarray(bff.diagnose(chain))[:, 1], truth, rtol=1e-4)
    monkeypatch.setattr(autocorrelation, "LONGEST_WHOLE", 20_000)
    monkeypatch.setattr(autocorrelation, "MOST_LAGS", 2000)
    np.testing.assert_allclose(np.asarray(bff.diagnose(chain))[:, 1], truth, rtol=0.03)


def test_tall_runs_find_their_burn_in_and_their_bad_values(monkeypatch):
    chain, log_prob = metropolis(40_000, 4, 3, np.float32)
    chain[..., 0] += 30 * np.exp(-np.arange(40_000) / 300)[:, None]
    chain[20_000:20_003, 1, 2] = np.nan, np.inf, -np.inf
    shrink(monkeypatch, tall=1000)
    monkeypatch.setattr(series, "MOST_PERIODS", 3000)
    results = bff.Results(chain, log_prob)
    assert 1000 < 40_000 - len(results.select("auto").chain) < 3000
    assert "'theta_2' (3 of 160000 states)" in results.check().text
    assert np.isnan(np.asarray(results.summary())[:, 0]).tolist() == [False, False, True]


def test_draws_from_a_large_run_are_its_states_and_its_mean(mapped, monkeypatch):
    monkeypatch.setattr("bffresults.draws.sets.HELD_VALUES", 2000)
    sets = mapped.draw(5, seed=0, include_mean=True, include_map=True)
    mean, best, *rest = np.column_stack(list(sets.values()))
    np.testing.assert_allclose(mean, mapped.samples.mean(0), rtol=1e-12)
    assert best.tolist() == list(mapped.map.values())
    assert all((mapped.samples == state).all(1).any() for state in rest)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_one_progress_bar_shows_in_terminals_and_none_in_logs(mapped, is_terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    mapped.diagnostics()
    text = stream.getvalue()
    assert ("R-hat and ESS" in text and "/6 columns" in text) if is_terminal else not text
    assert "Reading" not in text


@pytest.mark.parametrize("is_nested", [False, True])
def test_ctrl_c_stops_the_workers(is_nested):
    started = []

    def work(item):
        started.append(item)
        if item == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)

    def many():
        return in_parallel(work, range(1000))

    with pytest.raises(KeyboardInterrupt):
        on_one_thread(many) if is_nested else many()
    time.sleep(0.5)
    assert len(started) < 30
    assert in_parallel(abs, [-1, -2]) == [1, 2]
