"""Compare qoi_influence with the exact shares of normal posteriors.

python -m benchmarks.influence_error
"""

import numpy as np

import bffresults as bff

from .models import gaussian_run, random_hessians

SEEDS = 10
# Parameters, the chain's AR(1) coefficient, and the samples with stored log likelihoods.
SETTINGS = [
    (4, 0.5, 10_000),
    (4, 0.5, 500),
    (10, 0.9, 10_000),
    (40, 0.9, 10_000),
    (200, 0.5, 10_000),
]


def errors(dim, phi, stored, seed):
    results, exact = gaussian_run(random_hessians(dim, 3, seed), phi=phi, seed=seed, stored=stored)
    return np.abs(np.asarray(results.qoi_influence()) - exact)


def main():
    rows = {}
    for dim, phi, stored in SETTINGS:
        found = np.concatenate([errors(dim, phi, stored, seed) for seed in range(SEEDS)])
        rows[f"{dim}, AR(1) {phi}, {stored:,} stored"] = {
            "mean error": np.nanmean(found),
            "99th percentile": np.nanquantile(found, 0.99),
            "rows unresolved": np.isnan(found).mean(),
        }
    print(bff.Table(rows, lambda row, key: f"{row[key]:.3f}", "parameters").to_markdown())


if __name__ == "__main__":
    main()
