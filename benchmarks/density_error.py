"""The integrated squared error of density() over that of GetDist, on known densities.

python -m benchmarks.density_error
"""

import logging

import getdist
import numpy as np
from scipy.stats import gmean

import bffresults as bff

from .distributions import DISTRIBUTIONS

SIZES = (1000, 10_000, 100_000)


def ours(samples, bounds):
    chain = samples.reshape(-1, 4, 1)
    return bff.Results(chain, chain[..., 0], names=["x"], bounds={"x": bounds}).density("x")


def getdists(samples, bounds):
    getdist.chains.print_load_details = False
    ranges = {"x": [end if np.isfinite(end) else None for end in bounds]}
    density = getdist.MCSamples(samples=samples[:, None], names=["x"], ranges=ranges).get1DDensity(
        "x"
    )
    density.normalize()
    return density.x, density.P


def error_ratios(size, repeats, seed):
    rng = np.random.default_rng(seed)
    ratios = {}
    for name, (truth, bounds) in DISTRIBUTIONS.items():
        errors = [
            [truth.squared_error(*estimate(samples, bounds)) for estimate in (ours, getdists)]
            for samples in (truth.sample(size, rng) for _ in range(repeats))
        ]
        ratios[name] = np.divide(*np.mean(errors, axis=0))
    return ratios


if __name__ == "__main__":
    logging.disable()
    columns = [error_ratios(size, repeats=20, seed=2027) for size in SIZES]
    rows = {name: [column[name] for column in columns] for name in DISTRIBUTIONS}
    rows["geometric mean"] = gmean(list(rows.values()))
    header = [f"{size:,} samples" for size in SIZES]
    print(
        bff.Table.of(rows, header, rows.values(), lambda row, key: f"{row[key]:.2g}").to_markdown()
    )
