"""How much better 10 representative sets estimate a function's mean and spread than random ones.

python -m benchmarks.draw_quality [results.pt ...]
"""

import sys
import time
from pathlib import Path

import numpy as np

import bffresults as bff

from .workloads import REFERENCE

SETS = 10
# Each acts on standardized projections u and v of the parameters on random directions.
FUNCTIONS = {
    "exp(0.3u)": lambda u, v: np.exp(0.3 * u),
    "u + 0.2uv + 0.1u²": lambda u, v: u + 0.2 * u * v + 0.1 * u * u,
    "exp(0.5u)": lambda u, v: np.exp(0.5 * u),
    "tanh(u + 0.3)": lambda u, v: np.tanh(u + 0.3),
    "sin(0.7u + 0.8)": lambda u, v: np.sin(0.7 * u + 0.8),
    "u²": lambda u, v: u * u,
}


def gains(results, seeds):
    """function → the squared error of random sets over ours, for the mean and for the spread."""
    rng = np.random.default_rng(0)
    samples = np.column_stack([results[name] for name in results.explicit_names])
    centre = samples.mean(0)
    directions = np.linalg.solve(
        np.linalg.cholesky(np.cov(samples.T)).T, rng.standard_normal((len(centre), 40))
    )
    directions /= ((samples - centre) @ directions).std(0)
    ours = np.array(
        [np.column_stack(list(results.draw(SETS, seed=seed).values())) for seed in seeds]
    )
    random = samples[rng.integers(len(samples), size=(2000, SETS))]

    def values(function, points):
        projections = (points - centre) @ directions
        return function(projections, np.roll(projections, 1, axis=-1))

    found = {}
    for name, function in FUNCTIONS.items():
        truth = values(function, samples)
        errors = [
            [
                np.mean(((of(values(function, sets), 1) - of(truth, 0)) / truth.std(0)) ** 2)
                for of in (np.mean, np.std)
            ]
            for sets in (random, ours)
        ]
        found[name] = dict(zip(("mean", "spread"), np.divide(*errors), strict=True))
    return found


if __name__ == "__main__":
    runs = {Path(path).name: bff.Results.load(path) for path in sys.argv[1:]}
    runs["thinned workload"] = bff.Results(*REFERENCE["thinned"]())
    rows = {name: {} for name in FUNCTIONS}
    for label, run in runs.items():
        start = time.perf_counter()
        run.draw(SETS, seed=0)
        print(f"{label}: the first draw takes {time.perf_counter() - start:.2f} s")
        for name, gain in gains(run, range(20)).items():
            rows[name] |= {f"{label}, {key}": value for key, value in gain.items()}
    print(
        bff.Table(
            rows, lambda row, key: f"{row[key]:.{int(row[key] < 10)}f}", "function"
        ).to_markdown()
    )
