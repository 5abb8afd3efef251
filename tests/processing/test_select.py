import numpy as np
import pytest
import torch

import bffresults as bff
from benchmarks.workloads import ensemble, metropolis
from tests.helpers import ar1, assert_aligned, normal_run, rich_run, run_of

STEP = np.arange(2000)[:, None]


def discarded(run):
    return len(run.chain) - len(run.select("auto").chain)


@pytest.mark.parametrize(("discard", "thin"), [(0, 1), (7, 1), (0, 3), (11, 4), (39, 5)])
@pytest.mark.parametrize(
    "walkers", [None, [4, 0, 2], slice(1, None, 2), [-1, 1], [True, False] * 3]
)
def test_select_is_slicing_and_keeps_everything_aligned(discard, thin, walkers, tmp_path):
    run, across = rich_run(), slice(None) if walkers is None else walkers
    run.select(discard, thin, walkers).save(tmp_path / "run.pt")
    part = bff.Results.load(tmp_path / "run.pt")
    assert torch.equal(part.chain, run.chain[discard::thin][:, across])
    assert torch.equal(part.log_prob, run.log_prob[discard::thin][:, across])
    stored = np.isin(np.arange(240), run.qoi_index).reshape(40, 6)[discard::thin][:, across]
    if stored.any():
        np.testing.assert_array_equal(part.qoi_index, np.flatnonzero(stored))
        assert_aligned(part)
    else:
        assert (part.qoi_index, part.qoi_log_likelihood) == (None, {})


def test_likelihoods_without_an_index(rng):
    chain = rng.standard_normal((20, 4, 1))
    part = run_of(chain, qoi_log_likelihood={"q": chain[..., 0]}).select(3, 2, [1, 3])
    np.testing.assert_array_equal(part.qoi_log_likelihood["q"], part["theta_0"][part.qoi_index])


def test_nothing_in_info_is_stale():
    run = rich_run()
    part = run.select(10, 2, [0, 1]).select(1)
    settings = {"warmup": 160, "thin": 10, "n_walkers": 2, "total_steps": 900, "rhat_tol": 1.02}
    assert part.info == {"mcmc": settings, "seed": 0}
    assert run.info["mcmc"]["converged"]
    assert run_of(ar1(10, 2, 1, 0), info={"converged": True}).select(1).info == {}
    assert run_of(ar1(10, 2, 1, 0)).select(thin=3).info == {"mcmc": {"thin": 3}}


def test_thinning_hides_no_divergence():
    diverging = np.zeros((2000, 4), bool)
    diverging[[5, 1001], 2] = True
    thinned = run_of(ar1(2000, 4, 1, 0), sample_stats={"diverging": diverging}).select(thin=2)
    assert thinned.divergences == 0
    assert "2 more that thinning removed, in walker 2" in thinned.select(thin=2).check().text
    assert "1 more" in thinned.select(10).check().text
    assert thinned.select(walkers=[0, 1, 3]).check()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"discard": 40}, "leaves nothing of the run's 40 steps"),
        ({"discard": -1}, "whole number from 0"),
        ({"discard": 0.5}, "whole number"),
        ({"discard": "half"}, "auto"),
        ({"thin": 0}, "thin must be a whole number from 1"),
        ({"walkers": [6]}, "no walker 6: the run has 0 to 5"),
        ({"walkers": [1, -5]}, "names 1 twice"),
        ({"walkers": []}, "at least one"),
        ({"walkers": 3}, "such as"),
        ({"walkers": [True, False]}, "mask of all 6"),
    ],
)
def test_bad_selections(arguments, message):
    with pytest.raises(ValueError, match=message):
        rich_run().select(**arguments)


@pytest.mark.parametrize("walkers", [1, 4, 32])
@pytest.mark.parametrize(
    ("transient", "least", "most"),
    [
        (20 * np.exp(-STEP / 20), 60, 200),
        (10 * np.exp(-STEP / 100), 250, 750),
        (1e4 * np.exp(-STEP / 1), 10, 40),
        (5.0 * (STEP < 300), 300, 420),
    ],
)
def test_auto_finds_a_known_burn_in(walkers, transient, least, most):
    chain = ar1(2000, walkers, 3, 0.5)
    chain[..., 0] += transient
    assert least <= discarded(normal_run(chain)) <= most
    assert least <= discarded(bff.Results(chain)) <= most


@pytest.mark.parametrize("start", [0, 30])
def test_auto_finds_emcees_burn_in_from_a_small_ball(start):
    rest = bff.Results(*ensemble(3000, 32, 3, start=start)).select("auto")
    assert 2000 < len(rest.chain) < 2980
    np.testing.assert_allclose(rest.chain[:20].std((0, 1)), 1, atol=0.3)
    np.testing.assert_allclose(rest.samples.mean(0), 0, atol=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_auto_keeps_a_stationary_run(seed):
    assert discarded(bff.Results(*metropolis(1000, 30, 5, np.float32, seed=seed))) == 0
    assert discarded(bff.Results(np.exp(2 * ar1(1000, 4, 20, 0.8, seed)))) < 30


def test_auto_finds_a_burn_in_of_over_half_the_run():
    assert 1200 <= discarded(normal_run(ar1(2000, 8, 1, 0.5) + 5 * (STEP < 1200)[..., None])) < 1400


def test_auto_passes_a_start_outside_the_prior():
    chain = ar1(2000, 8, 2, 0.5)
    log_prob = -0.5 * (chain**2).sum(2)
    log_prob[:25, 3] = -np.inf
    run = bff.Results(chain, log_prob)
    assert discarded(run) == 25
    assert (run.check().status, run.check().selection) == ("non_finite", {"discard": 25})


@pytest.mark.parametrize("slope", [1, 5])
def test_auto_does_not_cut_a_drift_until_it_passes(slope):
    run = normal_run(ar1(2000, 8, 1, 0.5) + slope * STEP[..., None] / 2000)
    with pytest.warns(bff.BffResultsWarning, match="does not settle"):
        assert discarded(run) == 0
    assert "select" not in run.check().text
    assert "Continue the run" in run.check().text


@pytest.mark.parametrize("steps", [1, 2, 5, 12])
def test_auto_on_a_few_steps(steps):
    assert discarded(normal_run(ar1(steps, 4, 2, 0))) == 0


@pytest.mark.reference
def test_a_part_of_a_real_run_saves_plots_and_draws(data, tmp_path):
    import bff as peer

    run = bff.Results.load(data / "bff" / "acetate.pt")
    assert discarded(run) == 0
    part = run.select(50, walkers=range(2, 30)).derive({"ratio": lambda r: r["charge C1"] ** 2})
    np.testing.assert_allclose(
        np.asarray(part.qoi_influence())[:-1], run.qoi_influence(), atol=0.08
    )
    assert list(part.draw(3, seed=0)) == list(run.explicit_names)
    part.write_report(tmp_path / "report.html")
    part.save(tmp_path / "part.pt")
    np.testing.assert_allclose(
        peer.Results.load(tmp_path / "part.pt").samples, part.samples[:, :-1]
    )
