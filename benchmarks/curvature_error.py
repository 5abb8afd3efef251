"""The errors of the matrix-free uncertainties, and how often their stated errors cover them.

python -m benchmarks.curvature_error
"""

import functools
import time

import numpy as np
import torch

import bffresults as bff

from .hessians import MATRICES, badly_scaled, deconvolution, hutchinson, quadratic

SIZE, SEEDS = 2000, 10
DECONVOLUTIONS = {
    "30,000, blur 1.5, ridge 0.01": ((30_000,), 1.5, 1e-2),
    "30,000, blur 2, ridge 0.0001": ((30_000,), 2, 1e-4),
    "150 × 200, blur 1.5, ridge 0.01": ((150, 200), 1.5, 1e-2),
    "150 × 200, blur 2, ridge 0.001": ((150, 200), 2, 1e-3),
    "150 × 200, blur 1, ridge 0.0001": ((150, 200), 1, 1e-4),
    "1,000 × 1,000, blur 1.5, ridge 0.01, float32": ((1000, 1000), 1.5, 1e-2, 4, torch.float32),
}


def measures(found, truth):
    gaps, errors = (found["params"] - truth).abs(), found.error["params"]
    return {
        "error, %": 100 * float((gaps / truth).median()),
        **{f"within {k}, %": 100 * float((gaps <= k * errors).double().mean()) for k in (1, 2)},
    }


def diagonal_row(make):
    rows = []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        problem = quadratic(matrix := make(SIZE, rng))
        found = bff.uncertainty(
            problem.log_prob, problem.params, return_hessian=True, max_iter=100, seed=seed
        )
        plain = np.median(abs(hutchinson(matrix, 100, rng) / matrix.diagonal() - 1))
        rows.append({"Hutchinson, %": 100 * plain} | measures(found, problem.diagonal))
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def marginal_row(case):
    problem, start = deconvolution(*case), time.perf_counter()
    found = bff.uncertainty(problem.log_prob, problem.params, seed=0)
    cost = {"products": found.n_products, "seconds": time.perf_counter() - start}
    return cost | measures(found, problem.marginals)


def show(rows, index):
    def cell(row, key):
        return f"{row[key]:,.0f}" if row[key] >= 10 else f"{row[key]:.2g}"

    print(bff.Table(rows, cell, index).to_markdown())


def main():
    matrices = {"scaled over 3 decades": functools.partial(badly_scaled, decades=3), **MATRICES}
    show({name: diagonal_row(make) for name, make in matrices.items()}, "Hessian")
    show({name: marginal_row(case) for name, case in DECONVOLUTIONS.items()}, "deconvolution")


if __name__ == "__main__":
    main()
