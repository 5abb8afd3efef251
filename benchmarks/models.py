"""Runs drawn exactly from posteriors whose QoIs have a known influence."""

import numpy as np

import bffresults as bff

CHARGE_WIDTH = 0.02


def run_with_qois(states, likelihoods, priors=None, walkers=20, stored=10_000, **options):
    """``likelihoods`` are functions of the states, kept at a random choice of them."""
    terms = {name: function(states) for name, function in likelihoods.items()}
    log_prob = sum(terms.values()) + (bff.Priors(priors).log_prob(states) if priors else 0)
    index = np.random.default_rng(5).permutation(len(states))[:stored]
    return bff.Results(
        states.reshape(-1, walkers, states.shape[1]),
        log_prob.reshape(-1, walkers),
        prior=priors,
        qoi_index=index,
        qoi_log_likelihood={name: values[index] for name, values in terms.items()},
        **options,
    )


def gaussian_run(hessians, centres=None, prior_std=1.0, phi=0.0, seed=0, size=20_000, **options):
    """The run, and each QoI's and then the prior's share (ΣHΣ)ᵢᵢ / Σᵢᵢ as ``(dim, terms)``."""
    rng = np.random.default_rng(seed)
    dim = len(next(iter(hessians.values())))
    centres = {name: np.zeros(dim) for name in hessians} | (centres or {})
    every = [*hessians.values(), np.eye(dim) / prior_std**2]
    covariance = np.linalg.inv(sum(every))
    mean = covariance @ sum(hessians[name] @ centres[name] for name in hessians)
    noise = rng.standard_normal((size // 20, 20, dim))
    for step in range(1, len(noise)):
        noise[step] = phi * noise[step - 1] + np.sqrt(1 - phi**2) * noise[step]
    states = mean + noise.reshape(-1, dim) @ np.linalg.cholesky(covariance).T

    def quadratic(name):
        return lambda x: -0.5 * ((x - centres[name]) @ hessians[name] * (x - centres[name])).sum(1)

    likelihoods = {name: quadratic(name) for name in hessians} | options.pop("extra", {})
    run = run_with_qois(states, likelihoods, [bff.Prior("normal", 0, prior_std)] * dim, **options)
    shares = [np.diag(covariance @ h @ covariance) / np.diag(covariance) for h in every]
    return run, np.column_stack(shares)


def neutral_charges(count):
    """The specs of so many charges that sum to zero. The last is implicit."""
    names = [f"charge A{index:02}" for index in range(count)]
    neutral = {"selection": "all", "scope": "residue", "target": 0, "implicit": names[-1]}
    neutral["coefficients"] = dict.fromkeys(names, 1)
    return bff.Specs({"bounds": dict.fromkeys(names, (-1, 1)), "charge_constraints": [neutral]})


def unbounded(count):
    """The specs that BFF gives a run without any."""
    bounds = {f"theta_{index}": (-1e5, 1e5) for index in range(count)}
    return bff.Specs({"bounds": bounds, "charge_constraints": []})


def two_qois(chain, width=1.0):
    """The arguments of a run whose even and odd columns are each held to ``width`` by a QoI."""
    states = chain.reshape(-1, chain.shape[2])
    index = np.linspace(0, len(states) - 1, min(len(states), 10_000)).astype(int)
    terms = -0.5 * (states[index].astype(float) / width) ** 2
    likelihoods = {"even": terms[:, ::2].sum(1), "odd": terms[:, 1::2].sum(1)}
    return {
        "qoi": {name: {"n_eff": 1.0, "tolerance": 0.0, "nuisance": 1.0} for name in likelihoods},
        "qoi_index": index,
        "qoi_log_likelihood": likelihoods,
    }


def force_field(chain, log_prob):
    """The arguments of a run of charges with QoIs. The implicit charge replaces a column."""
    specs, charges = neutral_charges(chain.shape[2]), CHARGE_WIDTH * chain[..., :-1]
    prior = bff.Priors.from_bounds(specs.explicit_bounds, names=specs.explicit_names)
    arguments = {"chain": charges, "log_prob": log_prob, "specs": specs, "prior": prior}
    return arguments | two_qois(charges, CHARGE_WIDTH)


def random_hessians(dim, count, seed=0, involved=2.5):
    """QoIs that each pin some directions, of which each involves about so many parameters."""
    rng = np.random.default_rng(seed)
    shape = (count, max(1, dim // 2), dim)
    rows = 4 * rng.standard_normal(shape) * (rng.random(shape) < involved / dim)
    return {f"q{index}": block.T @ block for index, block in enumerate(rows)}
