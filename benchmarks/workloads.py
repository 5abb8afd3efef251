"""Seeded chains to time: each is a (chain, log_prob) pair of NumPy arrays."""

import numpy as np


def metropolis(steps, walkers, dim, dtype, thin=1, seed=0):
    """Random-walk Metropolis on a standard normal, started in equilibrium."""
    rng = np.random.default_rng(seed)
    state = rng.standard_normal((walkers, dim))
    log_p = -0.5 * (state**2).sum(1)
    chain, log_prob = np.empty((steps, walkers, dim), dtype), np.empty((steps, walkers), dtype)
    for step in range(steps * thin):
        proposal = state + 2.38 / np.sqrt(dim) * rng.standard_normal((walkers, dim))
        proposal_log_p = -0.5 * (proposal**2).sum(1)
        accept = np.log(rng.random(walkers)) < proposal_log_p - log_p
        state[accept], log_p[accept] = proposal[accept], proposal_log_p[accept]
        chain[step // thin], log_prob[step // thin] = state, log_p
    return chain, log_prob


def autoregressive(steps, walkers, dim, dtype, coefficients=(-0.2, 0.6), seed=0):
    """Stationary AR(1) columns of unit variance, with coefficients spread over a range."""
    rng = np.random.default_rng(seed)
    phi = np.linspace(*coefficients, dim)
    chain = rng.standard_normal((steps, walkers, dim))
    for step in range(1, steps):
        chain[step] = phi * chain[step - 1] + np.sqrt(1 - phi**2) * chain[step]
    return chain.astype(dtype), (-0.5 * (chain**2).sum(-1)).astype(dtype)


REFERENCE = {
    "small": lambda: metropolis(1000, 50, 10, np.float32),
    "thinned": lambda: metropolis(2000, 50, 10, np.float32, thin=10),
    "wide": lambda: autoregressive(1000, 4, 1000, np.float64),
    "long": lambda: metropolis(10_000, 100, 20, np.float64),
}


def _rounded(chain, log_prob):
    return chain.round(), log_prob


OTHER_SHAPES = {
    "BFF-sized, 601 × 30 × 6": lambda: metropolis(601, 30, 6, np.float32, thin=10),
    "Stan-sized, 1,000 × 4 × 10": lambda: autoregressive(1000, 4, 10, np.float64),
    "two walkers, 500,001 × 2 × 3": lambda: metropolis(500_001, 2, 3, np.float64),
    "short walkers, 21 × 10,000 × 8": lambda: metropolis(21, 10_000, 8, np.float32),
    "many columns, 100 × 4 × 10,000": lambda: autoregressive(100, 4, 10_000, np.float32),
    "heavy ties, 2,000 × 20 × 30": lambda: _rounded(*autoregressive(2000, 20, 30, np.float64)),
    "slow, 5,000 × 20 × 12": lambda: autoregressive(5000, 20, 12, np.float64, (0.99, 0.9999)),
}


def ensemble(steps, walkers, dim, seed=0, start=None):
    """emcee on a standard normal, started in equilibrium or in a small ball around ``start``."""
    import emcee

    rng = np.random.default_rng(seed)
    first = rng.standard_normal((walkers, dim))
    sampler = emcee.EnsembleSampler(walkers, dim, lambda x: -0.5 * (x**2).sum(1), vectorize=True)
    sampler.random_state = np.random.RandomState(seed).get_state()
    sampler.run_mcmc(first if start is None else start + 1e-3 * first, steps)
    return sampler.get_chain(), sampler.get_log_prob()
