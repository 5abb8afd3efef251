import math

import emcee
import numpy as np
import pytest
import torch
from arviz import ess, rhat

import bffresults as bff
from benchmarks.workloads import metropolis
from bffresults.stats import convergence
from tests.helpers import ar1


def stop_of(monitor, chain, log_prob=None):
    for steps in range(len(chain) + 1):
        if monitor.update(chain[:steps], None if log_prob is None else log_prob[:steps]):
            return steps
    return None


@pytest.mark.parametrize("seed", range(3))
def test_it_stops_where_the_rule_does_with_arvizs_numbers(seed):
    chain, log_prob = metropolis(6000, 8, 2, np.float64, seed=seed)
    steps, passes = 20, 0
    while True:
        columns = np.dstack([chain, log_prob])[:steps].T
        worst = max(map(rhat, columns))
        least = min(ess(column, method=kind) for column in columns for kind in ("bulk", "tail"))
        passes = passes + 1 if worst < 1.01 and least >= 400 else 0
        if passes == 2:
            break
        steps += math.ceil(steps / 10)
    monitor = bff.ConvergenceMonitor()
    assert stop_of(monitor, chain, log_prob) == steps
    expected = {"converged": True, "max_rhat": worst, "min_ess": least}
    assert monitor.info == pytest.approx(expected | {"rhat_tol": 1.01, "ess_min": 400}, rel=1e-4)


def test_all_checks_together_read_at_most_eleven_chains(monkeypatch):
    lengths, diagnose = [], convergence.diagnose
    monkeypatch.setattr(
        convergence, "diagnose", lambda parts: lengths.append(len(parts[0])) or diagnose(parts)
    )
    assert stop_of(bff.ConvergenceMonitor(ess_min=1e9), ar1(20_000, 2, 1, 0)) is None
    assert lengths[:4] == [20, 22, 25, 28]
    assert sum(lengths) <= 11 * lengths[-1]


def test_lists_of_states_and_tensors():
    chain = ar1(400, 8, 2, 0)
    expected = stop_of(bff.ConvergenceMonitor(), chain)
    assert 50 <= expected < 400
    for form in (
        list(chain),
        list(torch.from_numpy(chain)),
        torch.tensor(chain, requires_grad=True),
    ):
        assert stop_of(bff.ConvergenceMonitor(), form) == expected


def test_a_fixed_parameter_does_not_hold_it_up_but_bad_values_and_a_frozen_run_do():
    chain = ar1(500, 8, 2, 0)
    chain[..., 0] = 1
    assert stop_of(bff.ConvergenceMonitor(), chain)
    chain[3, 2, 0] = np.nan
    assert stop_of(bff.ConvergenceMonitor(), chain) is None
    chain[..., 0] = np.inf
    assert stop_of(bff.ConvergenceMonitor(), chain) is None
    assert stop_of(bff.ConvergenceMonitor(), np.ones((100, 8, 2))) is None
    assert stop_of(bff.ConvergenceMonitor(), ar1(1, 8, 2, 0).repeat(100, 0)) is None


def test_it_starts_again_when_the_sampler_is_reset():
    monitor, chain = bff.ConvergenceMonitor(), ar1(400, 8, 2, 0)
    assert stop_of(monitor, chain) == stop_of(monitor, chain) > 20


def test_mistakes():
    with pytest.raises(ValueError, match="not only the newest"):
        bff.ConvergenceMonitor().update(np.zeros((8, 3)), np.zeros(8))
    with pytest.raises(ValueError, match="rhat_tol must be above 1"):
        bff.ConvergenceMonitor(0.01)


def test_it_stops_emcee(rng, tmp_path):
    sampler = emcee.EnsembleSampler(16, 2, lambda x: -0.5 * (x**2).sum(1), vectorize=True)
    sampler.random_state, monitor = np.random.RandomState(0).get_state(), bff.ConvergenceMonitor()
    for _ in sampler.sample(rng.standard_normal((16, 2)), iterations=50_000):
        if monitor.update(sampler.get_chain(), sampler.get_log_prob()):
            break
    assert 1000 < sampler.iteration < 10_000
    bff.Results.from_emcee(sampler, info={"mcmc": monitor.info}).save(tmp_path / "run.pt")
    run = bff.Results.load(tmp_path / "run.pt")
    assert run.check()
    assert run.info["mcmc"]["max_rhat"] == np.asarray(run.diagnostics())[:, 0].max()
