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
