"""Compare qoi_influence with the exact shares of normal posteriors.

python -m benchmarks.influence_error
"""

import numpy as np

import bffresults as bff

from .models import gaussian_run, random_hessians

SEEDS = 10
# Parameters, how many of them each pinned direction involves, and samples with log likelihoods.
SETTINGS = [
    (4, 2.5, 10_000),
    (4, 2.5, 500),
    (10, 2.5, 10_000),
    (40, 40, 10_000),
    (100, 100, 10_000),
    (200, 2.5, 10_000),
    (200, 200, 10_000),
]


def errors(dim, involved, stored, seed):
    hessians = random_hessians(dim, 3, seed, involved)
    results, exact = gaussian_run(hessians, phi=0.5, seed=seed, stored=stored)
    return np.abs(np.asarray(results.qoi_influence()) - exact)


def main():
    rows = {}
    for dim, involved, stored in SETTINGS:
        found = np.concatenate([errors(dim, involved, stored, seed) for seed in range(SEEDS)])
        rows[f"{dim}, {'dense' if involved == dim else 'sparse'}, {stored:,} stored"] = {
            "mean error": np.nanmean(found),
            "99th percentile": np.nanquantile(found, 0.99),
            "rows unresolved": np.isnan(found).mean(),
        }
    print(bff.Table(rows, lambda row, key: f"{row[key]:.3f}", "parameters").to_markdown())


if __name__ == "__main__":
    main()
