import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import bffresults as bff
from tests.helpers import EXAMPLE, run_of, water_chain, water_specs

VALUES = np.arange(48).reshape(6, 4, 2) % 7


@pytest.mark.parametrize(
    ("chain", "dtype"),
    [
        (torch.tensor(VALUES, dtype=torch.float32, requires_grad=True), torch.float32),
        (torch.tensor(VALUES.T.copy(), dtype=torch.float64).permute(2, 1, 0), torch.float64),
        (torch.tensor(VALUES, dtype=torch.bfloat16), torch.bfloat16),
        (list(torch.tensor(VALUES)), torch.int64),
        (VALUES[::-1].astype(np.float16)[::-1], torch.float16),
        (VALUES.astype(">f8"), torch.float64),
        (VALUES.astype(np.uint32), torch.int64),
        (VALUES.astype(np.int8), torch.int8),
        (VALUES.astype(float).tolist(), torch.float64),
    ],
)
def test_any_array_of_numbers_is_accepted(chain, dtype):
    results, plain = run_of(chain), run_of(VALUES.astype(float))
    assert (results.chain.dtype, results.chain.requires_grad) == (dtype, False)
    assert results.samples.dtype == np.float64
    np.testing.assert_array_equal(results.samples, VALUES.reshape(-1, 2))
    for table in ("summary", "diagnostics", "mcse", "covariance", "walker_stats"):
        assert getattr(results, table)() == getattr(plain, table)()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chain": VALUES.swapaxes(0, 1)}, r"\(4, 6, 2\) and \(6, 4\). Swap"),
        ({"chain": VALUES[0]}, r"got \(4, 2\)"),
        ({"chain": VALUES[:0]}, r"no steps.*\(0, 4, 2\)"),
        ({"chain": [[[1, 2]], [[1]]]}, "differ in length"),
        ({"chain": VALUES * 1j}, "real numbers"),
        ({"names": ["a", "a"]}, "'a' would be used twice"),
        ({"names": ["a", "log_prob"]}, "'log_prob' would be used twice"),
        ({"names": ["noise q"], "nuisances": ["q"]}, "'noise q' would be used twice"),
        ({"names": ["a"]}, "2 columns.* 1 names"),
        ({"names": "ab"}, "list of strings"),
        ({"nuisances": "q"}, "list of strings"),
        ({"names": ["mu", "tau"], "bounds": {"taus": (0, 1)}}, "Did you mean 'tau'"),
        ({"bounds": {"theta_0": (1, 0)}}, "above its upper"),
        ({"specs": water_specs(), "names": ["a", "b"]}, "either specs, or names"),
        ({"specs": water_specs(), "nuisances": ["q"]}, "2 columns.* 3 names"),
        ({"prior": [bff.Prior("normal", 0, 1)]}, "a prior for each"),
        ({"prior": bff.Priors.from_bounds([[0, 1]] * 2, names=["theta_1", "theta_0"])}, "order"),
        ({"qoi_index": [24]}, "from 0 to 23"),
        (
            {"qoi_index": [1], "qoi_log_likelihood": {"q": [1, 2]}},
            r"\(2,\), but qoi_index has \(1,\)",
        ),
    ],
)
def test_bad_input_is_explained(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bff.Results(**{"chain": VALUES, "log_prob": VALUES[..., 0]} | changes)


def test_names_and_physical_values():
    chain = np.dstack([water_chain(), np.full((500, 8), -2.0)])
    results = run_of(chain, water_specs(), nuisances=["rdf"])
    assert list(results) == ["charge H", "charge O", "sigma O", "noise rdf"]
    hydrogen, sigma, _ = chain.reshape(-1, 3).T
    np.testing.assert_allclose(
        results.samples.T, [hydrogen, -2 * hydrogen, sigma, [np.exp(-2)] * 4000]
    )
    assert "charge O" in results
    assert "log noise rdf" not in results
    assert "500 steps × 8 walkers" in repr(results)
    for lookup in (
        results.__getitem__,
        results.density,
        lambda name: results.prior_density(name, [0]),
    ):
        with pytest.raises(KeyError, match="Did you mean 'charge O'"):
            lookup("charge  O")
    assert run_of(chain, names=["z", "a", "m"], bounds={"a": (0, None)}).names == ("z", "a", "m")


def test_a_bad_column_does_not_reach_an_unrelated_implicit_charge():
    chain = water_chain()
    chain[0, 0, 1] = np.nan
    assert np.isfinite(run_of(chain, water_specs())["charge O"]).all()


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_results_do_not_change(convert):
    chain, info = water_chain(), {"mcmc": {"thin": 1}}
    results = bff.Results(convert(chain), convert(chain[..., 0]), info=info)
    expected = chain.reshape(-1, 2).copy()
    chain[:], info["mcmc"]["thin"] = 0, 2
    np.testing.assert_array_equal(results.samples, expected)
    assert results.info == {"mcmc": {"thin": 1}}
    results.summary()["theta_0"]["mean"] = results.map["theta_0"] = 7
    assert results.summary()["theta_0"]["mean"] == pytest.approx(expected[:, 0].mean())
    assert results.map["theta_0"] == expected[:, 0].max()
    for array in (results.samples, results["theta_0"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError, match="does not change"):
        results.chain = results.chain[10:]


def test_results_can_be_pickled_and_copied(example):
    example.check()
    for twin in (pickle.loads(pickle.dumps(example)), copy.deepcopy(example)):
        assert twin.summary() == example.summary()


GLOBAL_STATE = f"""
import multiprocessing, random, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import bffresults as bff
assert not {{"torch", "numpy"}} & set(sys.modules)
import numpy as np, torch

def state():
    with ThreadPoolExecutor(1) as new_thread:
        threads = torch.get_num_threads(), new_thread.submit(torch.get_num_threads).result()
    seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    allowed = set(torch.serialization.get_safe_globals())
    return threads, seeds, allowed, torch.get_default_dtype(), torch.is_grad_enabled(), np.geterr()

def rhat(_=None):
    return bff.Results.load({str(EXAMPLE)!r}).diagnostics()["log_prob"]["rhat"]

torch.set_num_threads(3)
before = state()
with ThreadPoolExecutor(4) as threads:
    (expected,) = set(threads.map(rhat, range(4)))
results = bff.Results.load({str(EXAMPLE)!r})
results.summary(), results.mcse(), results.hdi(0.9), results.draw(3, decimals=3)
results.plot_qoi_marginals(), results.plot_corner(['sigma O', 'charge C2'])
assert state() == before
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(rhat).get(60) == expected
"""


def test_no_global_state_changes_and_threads_and_forks_work():
    subprocess.run([sys.executable, "-c", GLOBAL_STATE], check=True)
