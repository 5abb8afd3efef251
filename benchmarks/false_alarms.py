"""How often check() fails a stationary run with just 100 effective samples in each half-walker.

python -m benchmarks.false_alarms
"""

import numpy as np

import bffresults as bff

from .workloads import autoregressive, metropolis

EFFECTIVE = 100


def _ar1(phi):
    steps = round(2 * EFFECTIVE * (1 + phi) / (1 - phi))
    return lambda walkers, dim, seed: autoregressive(
        steps, walkers, dim, np.float32, (phi, phi), seed
    )


def _metropolis(walkers, dim, seed):
    # The autocorrelation time of a tuned random walk is about 3.3 dim + 1.
    return metropolis(round(2 * EFFECTIVE * (3.3 * dim + 1)), walkers, dim, np.float32, seed=seed)


KINDS = {
    "independent": _ar1(0),
    "AR(1) 0.5": _ar1(0.5),
    "AR(1) 0.9": _ar1(0.9),
    "Metropolis": _metropolis,
}
CASES = [
    *((kind, 4, dim) for kind in ("independent", "AR(1) 0.5") for dim in (1, 10, 1000)),
    ("independent", 3, 10),
    ("independent", 8, 1000),
    ("independent", 32, 1000),
    ("AR(1) 0.9", 4, 100),
    ("Metropolis", 4, 5),
    ("Metropolis", 30, 5),
]


def false_alarm_rate(kind, walkers, dim, runs, first_seed=0):
    seeds = range(first_seed, first_seed + runs)
    return np.mean([not bff.Results(*KINDS[kind](walkers, dim, seed)).check() for seed in seeds])


if __name__ == "__main__":
    print("| chain | walkers | parameters | false alarms in 400 runs |\n|:--|--:|--:|--:|")
    for case in CASES:
        rate = false_alarm_rate(*case, runs=400, first_seed=10_000)
        print("| {} | {} | {:,} |".format(*case), f"{100 * rate:.1f} % |", flush=True)
