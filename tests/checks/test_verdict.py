import json
import pickle

import numpy as np
import pytest

import bffresults as bff
from benchmarks.false_alarms import false_alarm_rate
from benchmarks.workloads import metropolis
from tests.helpers import ar1, column_run, constraint, run_of, water_chain, water_specs


@pytest.fixture
def chain():
    return ar1(2000, 8, 3, 0.5)


def test_a_healthy_run_passes(chain):
    verdict = run_of(chain).check()
    assert verdict
    assert (verdict.status, verdict.problems, verdict.notes) == ("converged", [], [])
    assert str(verdict).startswith("Converged.")


@pytest.mark.parametrize(
    ("kind", "walkers", "dim", "runs"),
    [
        ("independent", 4, 1, 200),
        ("independent", 4, 1000, 40),
        ("AR(1) 0.5", 8, 10, 100),
        ("Metropolis", 4, 2, 60),
    ],
)
def test_false_alarms_are_rare(kind, walkers, dim, runs):
    assert false_alarm_rate(kind, walkers, dim, runs) < 0.05


def test_the_allowance_for_many_columns_is_stated_and_hides_no_fault():
    chain = ar1(200, 4, 1000, 0)
    results = run_of(chain)
    assert np.asarray(results.diagnostics())[:, 0].max() > 1.01
    assert results.check()
    assert "1,001 columns" in results.check().notes[0]
    chain[:, 2, 617] += 1
    problem = run_of(chain).check().problems[0]
    assert (problem.names, problem.walkers) == (("theta_617",), (2,))


def test_a_walker_that_never_moves_is_named(chain):
    chain[:, 5] = 0.1
    results = run_of(chain)
    verdict = results.check()
    assert (verdict.status, verdict.problems[0].walkers) == ("stuck", (5,))
    assert "Walker 5 never moved" in verdict.text
    assert np.isfinite(results.diagnostics()).all()


def test_one_stuck_walker_in_a_thousand_fails_a_run_whose_rhat_passes():
    chain = ar1(400, 1000, 1, 0)
    chain[150:, 7] = 0.6
    results = run_of(chain)
    assert results.diagnostics()["theta_0"]["rhat"] < 1.01
    assert results.check().problems[0].walkers == (7,)


def test_rows_that_were_never_filled(chain):
    chain[-300:] = 0
    assert "No walker moves in the last 300 steps" in run_of(chain).check().problems[0]


def test_swapped_axes_and_shared_seeds_fail():
    chain, log_prob = metropolis(5000, 32, 3, np.float32)
    swapped = bff.Results(chain.swapaxes(0, 1), log_prob.T).check()
    assert swapped.status == "dependent"
    assert "32 steps and 5,000 walkers" in swapped.text
    assert run_of(chain[:, [0, 0, 0, 0]]).check().status == "dependent"


def test_no_walker_moves():
    assert run_of(np.ones((50, 4, 2))).check().status == "stuck"


@pytest.mark.parametrize(("shift", "stretch"), [(1, 1), (8, 1), (0, 4)])
def test_a_straying_walker_is_named(chain, shift, stretch):
    chain[:, 3, 1] = chain[:, 3, 1] * stretch + shift
    problem = run_of(chain).check().problems[0]
    assert (problem.kind, problem.walkers, problem.names) == ("straying", (3,), ("theta_1",))


def test_a_walker_in_a_poor_optimum(chain):
    log_prob = -0.5 * (chain**2).sum(2)
    log_prob[:, 6] -= 40
    assert "poor local optimum" in bff.Results(chain, log_prob).check().problems[0]


TIME = np.linspace(0, 1, 2000)[:, None]


@pytest.mark.parametrize(
    ("trend", "walkers", "end"),
    [
        (TIME, 8, "start"),
        (20 * TIME, 1, "start"),
        (20 * np.exp(-100 * TIME), 8, "start"),
        (4.0 * (TIME > 0.97), 8, "end"),
    ],
)
def test_drift(chain, trend, walkers, end):
    chain[..., 2] += trend
    problem = run_of(chain[:, :walkers]).check().problems[0]
    assert (problem.kind, problem.names) == ("drift", ("theta_2",))
    assert problem.startswith(f"The {end}")


def test_modes_fail_a_run_only_if_walkers_do_not_cross(chain, rng):
    apart, crossing = chain.copy(), chain.copy()
    apart[:, ::2, 0] += 8
    crossing[..., 0] += 8 * rng.integers(2, size=(2000, 8))
    failed, passed = run_of(apart).check(), run_of(crossing).check()
    assert (failed.status, failed.notes) == ("not_mixed", [])
    assert passed
    assert "several modes in 'theta_0'," in passed.notes[0]


def test_mass_at_a_bound_is_a_note(rng):
    values = np.abs(rng.standard_normal(8000))
    verdict = column_run(values, (0, 6)).check()
    assert verdict
    assert "piled at the lower bound of 'x'" in verdict.notes[0]
    assert column_run(values, (-1, 6)).check().notes == []


def test_a_constant_column_is_a_note_and_the_others_are_judged(chain):
    chain[..., 1] = 3
    verdict = run_of(chain).check()
    assert verdict
    assert "'theta_1'" in verdict.notes[0]
    chain[:, ::2, 0] += 5
    assert not run_of(chain).check()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("steps", "walkers"), [(150, 30), (600, 8), (400, 1)])
def test_a_short_run_is_told_how_long_to_go(steps, walkers, seed):
    def verdict(length):
        return bff.Results(*metropolis(length, walkers, 4, np.float32, seed=seed)).check()

    short = verdict(steps)
    assert short.status == "too_short"
    assert f"{short.steps_needed:,} saved steps" in short.text
    assert verdict(short.steps_needed * 3 // 2)
    assert not verdict(short.steps_needed // 8)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_too_few_steps(chain, steps):
    results = run_of(chain[:steps])
    assert results.check().status == "too_short"
    assert "at least 4 steps" in results.check().text
    assert len(results.walker_stats()) == 8


def test_values_that_are_not_finite_are_counted(chain):
    log_prob = chain[..., 0].copy()
    chain[[3, 9, 20], 1, 2] = np.nan, np.inf, -np.inf
    log_prob[5, 5] = -np.inf
    verdict = bff.Results(chain, log_prob).check()
    assert [problem.kind for problem in verdict.problems] == ["non_finite"]
    assert "'theta_2' (3 of 16000 states) and 'log_prob' (1 of" in verdict.text


def test_states_out_of_bounds_are_counted_for_implicit_charges_too():
    chain = water_chain()
    verdict = run_of(chain, water_specs(oxygen=(-0.9, -0.4))).check()
    assert verdict.status == "out_of_bounds"
    assert f"'charge O' ({(chain[..., 0] > 0.45).sum()} of 4000 states)" in verdict.text


def test_rounding_to_float32_is_not_out_of_bounds():
    chain = water_chain().astype(np.float32)
    chain[7, 3] = 0.6, 0.34
    assert float(chain[7, 3, 0]) > 0.6
    assert run_of(chain, water_specs()).check()


def test_an_implicit_charge_can_fail_a_run_alone(rng):
    shared = rng.normal(0, 0.1, (1000, 8, 1))
    chain = shared * [1, -1] + rng.normal(0, 0.001, (1000, 8, 2))
    chain[:, ::2, 0] += 0.005
    names = ["charge A", "charge B", "charge C"]
    specs = {
        "bounds": {name: [-1, 1] for name in names},
        "charge_constraints": [constraint("charge C", dict.fromkeys(names, 1))],
    }
    assert run_of(chain, specs).check().problems[0].names == ("charge C",)


def test_thresholds_are_the_runs_own_and_info_is_not_believed(chain):
    strict = run_of(chain, info={"mcmc": {"ess_min": 10_000, "converged": True, "thin": 5}})
    assert strict.check().status == "too_short"
    assert f"({5 * strict.check().steps_needed:,} before thinning)" in strict.check().text
    assert strict.check(ess_min=400)
    assert run_of(chain, info={"mcmc": {"converged": False}}).check()

    short = run_of(ar1(60, 100, 1, 0.5))
    assert not short.check()
    assert short.check(rhat_tol=1.1)
    with pytest.raises(ValueError, match="rhat_tol must be above 1"):
        short.check(rhat_tol=0.01)


def test_walker_stats():
    chain = np.array([[1, 1, 2, 2, 2, 3], [5, 5, 5, 5, 5, 5], [0, 1, 2, 3, 4, 4]]).T[..., None]
    table = bff.Results(chain, -chain[..., 0]).walker_stats()
    expected = [[0.4, 3, -11 / 6], [0, 6, -5], [0.8, 2, -14 / 6]]
    np.testing.assert_allclose(np.asarray(table)[:, :3], expected)
    assert max(table, key=lambda walker: table[walker]["offset"]) == 1


def test_a_verdict_travels(chain):
    chain[:, 5] = 0
    verdict = run_of(chain).check()
    assert pickle.loads(pickle.dumps(verdict)).status == "stuck"
    assert json.loads(json.dumps(verdict.to_dict()))["converged"] is False
