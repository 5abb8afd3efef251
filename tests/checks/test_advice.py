"""When the verdict quotes a select call, and when it must not."""

import re

import emcee
import numpy as np
import pytest

import bffresults as bff
from benchmarks.workloads import ensemble
from tests.helpers import ar1, normal_run, run_of

STEP = np.arange(2000)[:, None]


def as_advised(run):
    (call,) = re.findall(r"select\(.*\)", run.check().text)
    return eval(f"run.{call}")


@pytest.fixture
def chain():
    return ar1(2000, 8, 3, 0.5)


def test_burn_in(chain):
    chain[..., 0] += 20 * np.exp(-STEP / 30)
    run = normal_run(chain)
    verdict = run.check()
    assert (verdict.status, list(verdict.selection)) == ("drift", ["discard"])
    assert f"(discard={verdict.selection['discard']}). The rest converges." in verdict.text
    assert as_advised(run).check()


def test_a_brief_far_start_fails_a_run_whose_rhat_passes():
    chain = ar1(20_000, 4, 2, 0.5)
    chain[:3, :, 1] += 500
    run = bff.Results(chain)
    assert np.asarray(run.diagnostics())[:, 0].max() < 1.01
    assert "times too large" in run.check().problems[0]
    assert as_advised(run).summary()["theta_1"]["std"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("walkers", [8, 100])
def test_lost_walkers_and_burn_in(walkers):
    chain = ar1(2000, walkers, 2, 0.5)
    chain[..., 0] += 10 * np.exp(-STEP / 30)
    chain[:, [2, 5], 1] += 9
    run = normal_run(chain)
    assert set(range(walkers)) - set(run.check().selection["walkers"]) == {2, 5}
    assert as_advised(run).check()


def test_a_walker_that_never_entered_the_prior(chain):
    log_prob = -0.5 * (chain**2).sum(2)
    chain[:, 7], log_prob[:, 7] = 30, -np.inf
    assert bff.Results(chain, log_prob).check().selection == {"walkers": list(range(7))}


def test_the_rest_may_need_more_steps():
    verdict = bff.Results(*ensemble(1000, 32, 3, start=3)).check()
    assert verdict.selection["discard"] > 100
    assert f"continue the run from 1,000 to about {verdict.steps_needed:,}" in verdict.text


@pytest.mark.parametrize(("width", "mass"), [(1, 1), (1, 0.05), (30, 1), (0.03, 0.001)])
@pytest.mark.parametrize("walkers", [[3], [1, 3, 5], [0, 1, 2, 3]])
def test_a_mode_that_may_be_real_is_never_dropped(chain, width, mass, walkers):
    """A wide mode is 10 lower in log probability, and a narrow one higher than the main one."""
    log_prob = -0.5 * (chain**2).sum(2)
    chain[:, walkers] = 200 + width * chain[:, walkers]
    log_prob[:, walkers] += np.log(mass / width**3)
    verdict = bff.Results(chain, log_prob).check()
    assert not verdict
    assert verdict.selection is None
    assert "select" not in verdict.text
    assert "longer" in verdict.text


@pytest.mark.parametrize(("dim", "width", "count"), [(6, 10, 2), (8, 30, 1), (3, 30, 3), (6, 1, 2)])
def test_a_few_of_emcees_walkers_in_a_mode_of_their_own(dim, width, count, rng):
    """They span only a part of it. The wide modes hold half of the mass, and the other e⁻⁴⁰."""

    def log_prob(x):
        far = -0.5 * (((x - 100) / width) ** 2).sum(1) - dim * np.log(width) - 40 * (width == 1)
        return np.logaddexp(-0.5 * (x**2).sum(1), far)

    start = rng.standard_normal((32, dim))
    start[:count] = 100 + width * start[:count]
    sampler = emcee.EnsembleSampler(32, dim, log_prob, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(start, 4000)
    kept = (bff.Results.from_emcee(sampler).check().selection or {}).get("walkers")
    assert kept == (list(range(count, 32)) if width == 1 else None)


def test_a_lone_better_walker_is_no_reason_to_drop_the_others(chain):
    log_prob = -0.5 * (chain**2).sum(2)
    chain[:, 0] += 20
    log_prob[:, 0] += 50
    assert bff.Results(chain, log_prob).check().selection is None


def test_without_a_log_probability_no_walker_is_known_to_be_lost(chain):
    chain[:, 2] += 9
    verdict = bff.Results(chain).check()
    assert (verdict.status, verdict.selection) == ("straying", None)


@pytest.mark.reference
def test_an_unconverged_run_is_told_to_go_on(data):
    text = bff.Results.load(data / "bff" / "unconverged.pt").check().text
    assert "select" not in text
    assert "longer" in text


def test_divergences_come_first_and_keep_their_advice(chain):
    diverging = np.zeros((2000, 8), int)
    assert run_of(chain).divergences is None
    assert run_of(chain, sample_stats={"diverging": diverging}).check()
    diverging[[900, 1500], [1, 4]] = 1
    chain[:100] += 5
    run = run_of(chain, sample_stats={"diverging": diverging})
    verdict = run.check()
    assert (run.divergences, verdict.status) == (2, "divergences")
    assert "2 of 16,000 transitions diverged, in walkers 1 and 4." in verdict.problems[0]
    assert "adapt_delta" in verdict.problems[0]
    assert "select(discard=" in verdict.problems[1]


def test_advice_keeps_the_notes(chain):
    chain[:100] += 5
    chain[..., 1] = 3
    verdict = normal_run(chain).check()
    assert verdict.selection
    assert "Constant, and so without R-hat or ESS: 'theta_1'." in verdict.notes


def test_likelihoods_that_fit_no_states_cost_neither_the_advice_nor_the_trace(chain, monkeypatch):
    chain[:100] += 5
    run = normal_run(np.tile(chain, (5, 1, 1)), qoi_log_likelihood={"q": np.zeros(7)})
    monkeypatch.setattr("bffresults.plots.trace.JUDGED_VALUES", 1000)
    assert len(run.plot_trace().axes) == 4
    assert normal_run(chain, qoi_log_likelihood={"q": np.zeros(7)}).check().selection
