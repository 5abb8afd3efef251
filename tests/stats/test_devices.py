"""The CUDA path, on a GPU where there is one and through stand-ins where there is none."""

import numpy as np
import pytest
import torch

import bffresults as bff
from benchmarks.workloads import autoregressive, metropolis
from bffresults import memory, tensors
from bffresults.stats import parts, primitives
from tests.card import calling_thread_only, pretended_card
from tests.helpers import matrix, run_of, water_specs


def awkward_run(thin, device="auto"):
    """Odd length, an implicit charge, and skewed, two-moded, discrete, constant and bad columns."""
    chain, log_prob = metropolis(601, 6, 7, np.float32, thin)
    chain[..., :2] = chain[..., :2] * [0.02, 0.003] + [0.41, 0.31]
    chain[..., 3] += 20 * (chain[..., 0] > 0.41)
    chain[..., 4] = chain[..., 4] > 0
    chain[..., 5] = 0
    chain[3, 2, 6] = np.nan
    specs, noises = bff.Specs(water_specs()), list("abcde")
    prior = bff.Priors.from_bounds(specs.explicit_bounds, nuisance_names=noises)
    likelihoods = {"a": log_prob.ravel()}
    return bff.Results(
        chain, log_prob, specs, prior, noises, qoi_log_likelihood=likelihoods, device=device
    )


def plotted(results):
    names = ["charge O", "sigma O", "noise a", "noise e"]
    for plot in (
        results.plot_marginals,
        results.plot_corner,
        results.plot_trace,
        results.plot_rank,
    ):
        options = {"max_samples": 3000} if plot == results.plot_corner else {}
        for axes in plot(names=names, **options).axes:
            boxes = [p.get_extents() for c in axes.collections for p in c.get_paths()]
            yield from (box.get_points() for box in boxes)


def processed(results):
    chain = results.chain[..., :3].clone()
    chain[:40] += 5
    chain[:, 1] += 9
    raw = bff.Results(chain, -chain.square().sum(2), derived={"x": chain[..., 0]})
    trimmed = raw.select(**raw.check(rhat_tol=2, ess_min=0).selection or {}).select("auto")
    halves = [trimmed.select(walkers=walkers) for walkers in ([0, 1], [2, 3])]
    joined, monitor = bff.Results.concat(halves), bff.ConvergenceMonitor()
    monitor.update(joined.chain, joined.log_prob)
    yield from (joined.chain.shape, len(joined.check().text), monitor.info["min_ess"])
    yield bff.compare(*halves)


def everything(results):
    tables = (
        results.summary,
        results.diagnostics,
        results.mcse,
        results.correlation,
        results.walker_stats,
        results.qoi_influence,
    )
    intervals = np.concatenate(list(results.hdi(0.9).values()))
    with pytest.warns(bff.BffResultsWarning):
        sets = matrix(results.draw(4, seed=1, include_map=True))
    arrays = (
        *(table() for table in tables),
        intervals,
        results.density("noise b"),
        results.samples,
        sets,
        *plotted(results),
        *processed(results),
    )
    return np.concatenate([np.ravel(np.asarray(array)) for array in arrays]), results.check().text


def assert_same(found, expected):
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5, atol=1e-7)
    assert found[1] == expected[1]


@pytest.fixture
def small_limits(monkeypatch):
    """Every run counts as large, and is read in several passes."""
    monkeypatch.setattr(memory, "LARGE_BYTES", 1000)
    monkeypatch.setattr(memory, "LEAST_BUDGET", 100_000)
    monkeypatch.setattr(parts, "CPU_BLOCK_VALUES", 2500)


@pytest.mark.parametrize("thin", [1, 10])
def test_a_pretended_card_agrees_with_the_cpu(thin):
    expected = everything(awkward_run(thin))
    with pretended_card():
        on_card = awkward_run(thin, "cuda")
        assert on_card.chain.is_cuda
        assert_same(everything(on_card), expected)


@pytest.mark.parametrize("free", [3_000_000, 100_000])
def test_a_run_that_crowds_the_card_passes_through_in_blocks(small_limits, free, tmp_path):
    awkward_run(10).save(tmp_path / "results.pt")
    expected = awkward_run(10)
    expected = np.hstack([expected.summary(), expected.diagnostics(expected.names)])
    with pretended_card(free) as card:
        results = bff.Results.load(tmp_path / "results.pt", "cuda")
        assert results.chain.is_cuda == (free > 2 * results.chain.nbytes)
        found = np.hstack([results.summary(), results.diagnostics(results.names)])
        assert not results.check()
        assert card.largest < 3 * free  # the splines have one size, and this card is tiny
    modes = np.s_[:, 5]
    np.testing.assert_allclose(np.delete(found, 5, 1), np.delete(expected, 5, 1), 2e-3, 1e-9)
    np.testing.assert_allclose(found[modes], expected[modes], rtol=0.1)


@pytest.mark.parametrize("call", ["diagnostics", "check", "summary", "hdi", "mcse", "draw"])
def test_the_host_does_not_wait_for_each_column(call):
    def waits(dim):
        chain, log_prob = autoregressive(1000, 4, dim, np.float32, (0, 0.3))
        with pretended_card() as card:
            getattr(bff.Results(chain, log_prob, device="cuda"), call)()
        return card.waits

    assert 0 < waits(200) < waits(5) + 15


def test_the_pretended_card_refuses_what_a_real_one_does():
    with pretended_card():
        tensor = torch.ones(3, device="cuda")[1:] + 1
        with pytest.raises(RuntimeError, match="same device"):
            tensor + torch.ones(2)
        with pytest.raises(TypeError, match="numpy"):
            tensor.numpy()
        assert tensor.cpu().numpy().tolist() == [2, 2]


def test_curvature_on_a_pretended_card():
    precision = torch.tensor([[2.0, 1.0], [1.0, 3.0]], dtype=torch.float64)
    with pretended_card():
        matrix, start = precision.to("cuda"), torch.zeros(2, dtype=torch.float64, device="cuda")
        found = bff.uncertainty(lambda x: -0.5 * x @ matrix @ x, start)
    np.testing.assert_allclose(np.asarray(found), precision.inverse().diag().sqrt())


@pytest.mark.parametrize("thin", [1, 10])
def test_torch_primitives_agree_with_the_tuned_ones(thin, monkeypatch):
    expected = everything(awkward_run(thin))
    monkeypatch.setattr(primitives, "tuned", lambda _: False)
    assert_same(everything(awkward_run(thin)), expected)


@pytest.mark.parametrize("thin", [1, 10])
@pytest.mark.parametrize("tuned", [True, False])
def test_every_tensor_is_made_on_the_inputs_device(thin, tuned, monkeypatch):
    expected = everything(awkward_run(thin))
    monkeypatch.setattr(primitives, "tuned", lambda _: tuned)
    with calling_thread_only(), torch.device("meta"):
        assert_same(everything(awkward_run(thin)), expected)


def test_torch_settings_do_not_change_results():
    expected = everything(awkward_run(10))
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    try:
        with calling_thread_only(), torch.autocast("cpu"):
            assert_same(everything(awkward_run(10)), expected)
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")


def test_inference_mode_does_not_change_results():
    expected = everything(awkward_run(1))
    with torch.inference_mode():
        assert_same(everything(awkward_run(1)), expected)


def test_an_absent_device_is_refused(example):
    with pytest.raises(RuntimeError, match="cuda:99"):
        example.to("cuda:99")
    for name in ("gpu", "cuda:x", "meta"):
        with pytest.raises(ValueError, match="'auto', 'cpu', 'cuda'"):
            example.to(name)
    assert example.to("cpu").summary() == example.summary()


def test_auto_picks_cuda_for_large_runs_if_there_is_room():
    small, large = torch.empty(100, 4, 2), torch.empty(10_000, 100, 4)
    with pretended_card():
        assert tensors.compute_device(large, None).type == "cuda"
        assert tensors.compute_device(small, None).type == "cpu"
        assert tensors.compute_device(large, torch.device("cpu")).type == "cpu"
    with pretended_card(free=1 << 20):
        assert tensors.compute_device(large, None).type == "cpu"


@pytest.mark.cuda
@pytest.mark.parametrize("thin", [1, 10])
def test_cuda_agrees_with_the_cpu(thin):
    on_gpu = awkward_run(thin, "cuda")
    assert on_gpu.chain.is_cuda
    assert_same(everything(on_gpu), everything(awkward_run(thin, "cpu")))


@pytest.mark.cuda
def test_cuda_runs_save_cpu_tensors_and_auto_agrees(tmp_path, rng):
    results = run_of(rng.standard_normal((10_000, 100, 3)))
    results.to("cuda").save(tmp_path / "results.pt")
    assert torch.load(tmp_path / "results.pt", weights_only=True)["chain"].is_cpu
    np.testing.assert_allclose(results.diagnostics(), results.to("cpu").diagnostics(), rtol=1e-5)
