"""Make examples/results.pt: acetate's charges, learned with emcee from a toy model.

The three observables are smooth made-up functions of the parameters. They stand in for the
surrogates that BFF fits to molecular dynamics, and are no use as a force field.

    python examples/make_results.py [path]
"""

import sys
from pathlib import Path

import emcee
import numpy as np

import bffresults as bff

SPECS = bff.Specs(
    {
        "bounds": {
            "charge C1": [-0.9, 0.2],
            "charge C2": [0.2, 1.2],
            "charge H1 H2 H3": [-0.2, 0.3],
            "charge O1 O2": [-1.0, -0.4],
            "sigma O": [0.26, 0.34],
        },
        "charge_constraints": [
            {
                "selection": "resname ACE",
                "target": -1.0,
                "scope": "residue",
                "implicit": "charge C2",
                "coefficients": {
                    "charge C1": 1,
                    "charge C2": 1,
                    "charge H1 H2 H3": 3,
                    "charge O1 O2": 2,
                },
            }
        ],
    }
)
NUISANCES = ("rdf", "hbonds")
PRIOR = bff.Priors.from_bounds(
    SPECS.explicit_bounds,
    names=SPECS.explicit_names,
    nuisance_names=[f"log noise {qoi}" for qoi in NUISANCES],
)
TRUTH = np.array([-0.35, 0.07, -0.76, 0.296])
NOISE = {"rdf": 0.06, "hbonds": 0.08, "dipole": 0.1}
WALKERS, WARMUP, SAVED, THIN = 24, 2000, 500, 30


def observables(explicit):
    """QoI → predictions (sets, points)."""
    methyl, carboxyl, hydrogen, oxygen, sigma = SPECS.complete(explicit).T[:, :, None]
    distance = np.linspace(0.24, 0.36, 16)
    peak = np.exp(-0.5 * ((distance - 0.9 * sigma - 0.02 * oxygen - 0.025) / 0.018) ** 2)
    return {
        "rdf": 1 + (3.5 * oxygen**2 - 0.2 * carboxyl) * peak,
        "hbonds": np.linspace(0.9, 1.1, 8) * (-4.2 * oxygen - 0.8 * carboxyl + 1.5 * hydrogen),
        "dipole": np.linspace(0.95, 1.05, 3) * (-6 * oxygen + 2.2 * methyl + 9 * hydrogen),
    }


def log_likelihoods(theta, data):
    learned = dict(zip(NUISANCES, np.exp(theta[:, len(TRUTH) :].T[:, :, None]), strict=True))
    terms = {}
    for qoi, predicted in observables(theta[:, : len(TRUTH)]).items():
        noise = learned.get(qoi, NOISE[qoi])
        terms[qoi] = (-0.5 * ((predicted - data[qoi]) / noise) ** 2 - np.log(noise)).sum(1)
    return terms


def log_posterior(theta, data):
    total = PRIOR.log_prob(theta) + sum(log_likelihoods(theta, data).values())
    return np.where(SPECS.is_valid(theta[:, : len(TRUTH)]), total, -np.inf)


def main(path):
    rng = np.random.default_rng(0)
    data = {qoi: rng.normal(exact, NOISE[qoi]) for qoi, exact in observables(TRUTH).items()}
    start = np.append(TRUTH, [-2.5, -2.5]) + 0.002 * rng.standard_normal((WALKERS, len(PRIOR)))
    sampler = emcee.EnsembleSampler(
        WALKERS, len(PRIOR), log_posterior, args=[data], moves=emcee.moves.DEMove(), vectorize=True
    )
    sampler.random_state = np.random.RandomState(0).get_state()
    warm = sampler.run_mcmc(start, WARMUP, store=False)
    sampler.run_mcmc(warm, SAVED, thin_by=THIN)

    chain = sampler.get_chain()
    index = np.sort(rng.choice(SAVED * WALKERS, 2000, replace=False))
    results = bff.Results(
        chain.astype(np.float32),
        sampler.get_log_prob().astype(np.float32),
        SPECS,
        PRIOR,
        NUISANCES,
        qoi={
            qoi: {
                "n_eff": float(data[qoi].size),
                "tolerance": 0.0,
                "nuisance": None if qoi in NUISANCES else noise,
            }
            for qoi, noise in NOISE.items()
        },
        qoi_index=index,
        qoi_log_likelihood=log_likelihoods(chain.reshape(-1, len(PRIOR))[index], data),
        info={
            "mcmc": {
                "total_steps": WARMUP + SAVED * THIN,
                "warmup": WARMUP,
                "thin": THIN,
                "n_walkers": WALKERS,
            }
        },
    )
    results.save(path)
    print(results.check())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("results.pt"))
