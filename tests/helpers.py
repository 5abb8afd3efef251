"""Runs and specs that several test modules build."""

from pathlib import Path

import numpy as np

import bffresults as bff
from benchmarks.workloads import autoregressive

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "results.pt"
BFF_RUNS = ["acetate", "acetate_rerun", "neon", "water", "unconverged"]


def run_of(chain, *args, **options):
    """A run whose log probability is healthy noise, whatever the chain holds."""
    log_prob = np.random.default_rng(99).standard_normal(np.shape(chain)[:2])
    return bff.Results(chain, log_prob, *args, **options)


def column_run(values, bounds=None, walkers=4):
    """A run with the one parameter ``x``."""
    chain = np.asarray(values).reshape(-1, walkers, 1)
    return run_of(chain, names=["x"], bounds=bounds and {"x": bounds})


def ar1(steps, walkers, dim, phi, seed=0):
    return autoregressive(steps, walkers, dim, np.float64, (phi, phi), seed)[0]


def constraint(implicit, coefficients, target=0.0, **fields):
    named = {"selection": "resname X", "scope": "residue", "implicit": implicit}
    return {**named, "target": target, "coefficients": coefficients, **fields}


def water_specs(hydrogen=(0.2, 0.6), oxygen=(-1.2, -0.4), **fields):
    return {
        "bounds": {"charge H": list(hydrogen), "charge O": list(oxygen), "sigma O": [0.28, 0.34]},
        "charge_constraints": [constraint("charge O", {"charge O": 1, "charge H": 2}, **fields)],
    }


def water_chain(seed=0, steps=500, walkers=8):
    return np.random.default_rng(seed).normal([0.41, 0.31], [0.02, 0.003], (steps, walkers, 2))


def matrix(sets):
    return np.column_stack(list(sets.values()))


def normal_run(chain, **options):
    """A run with the log probability of a standard normal."""
    return bff.Results(chain, -0.5 * (chain**2).sum(2), **options)


def rich_run(steps=40, walkers=6, seed=0, **changes):
    """A run with every kind of content. Its QoI's log likelihood is ten times ``sigma O``."""
    rng = np.random.default_rng(seed)
    chain = np.dstack([water_chain(seed, steps, walkers), rng.normal(-2, 0.1, (steps, walkers))])
    index = rng.permutation(steps * walkers)[: steps * walkers // 2]
    arguments = {
        "log_prob": rng.standard_normal((steps, walkers)),
        "specs": water_specs(),
        "prior": bff.Priors.from_bounds([[0.2, 0.6], [0.28, 0.34]], nuisance_names=["log noise q"]),
        "nuisances": ["q"],
        "qoi": {"q": {"n_eff": 2.0, "tolerance": 0.0, "nuisance": None}},
        "qoi_index": index,
        "qoi_log_likelihood": {"q": 10 * chain[..., 1].ravel()[index]},
        "info": {
            "mcmc": {"warmup": 100, "thin": 5, "n_walkers": walkers, "total_steps": 900}
            | {"rhat_tol": 1.02, "converged": True, "max_rhat": 1.001, "min_ess": 5e3},
            "seed": seed,
        },
        "derived": {"twice": 2 * chain[..., 0]},
        "sample_stats": {"energy": 3 * chain[..., 0], "diverging": chain[..., 0] > 0.44},
    }
    return bff.Results(chain, **arguments | changes)


def assert_aligned(run):
    """Whatever was done to a ``rich_run``, each value still belongs to its state."""
    np.testing.assert_array_equal(run.qoi_log_likelihood["q"], 10 * run["sigma O"][run.qoi_index])
    np.testing.assert_array_equal(run["twice"], 2 * run["charge H"])
    np.testing.assert_array_equal(run.sample_stats["energy"].ravel(), 3 * run["charge H"])
    assert run.divergences == (run["charge H"] > 0.44).sum()
