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


# The argument multiplies the steps.
REFERENCE = {
    "small": lambda times=1: metropolis(1000 * times, 50, 10, np.float32),
    "thinned": lambda times=1: metropolis(2000 * times, 50, 10, np.float32, thin=10),
    "wide": lambda times=1: autoregressive(1000 * times, 4, 1000, np.float64),
    "long": lambda times=1: metropolis(10_000 * times, 100, 20, np.float64),
}


def _whole_numbers(*arguments):
    chain, log_prob = autoregressive(*arguments)
    return chain.round(), log_prob


def _named(label, make, *shape, dtype, **options):
    name = f"{label}, {' × '.join(f'{size:,}' for size in shape)}, {dtype}"
    return name, lambda: make(*shape, dtype, **options)


OTHER_SHAPES = dict(
    [
        _named("BFF-sized", metropolis, 601, 30, 6, dtype="float32", thin=10),
        _named("Stan-sized", autoregressive, 1000, 4, 10, dtype="float64"),
        _named("one walker", metropolis, 100_003, 1, 5, dtype="float64"),
        _named("odd and large", metropolis, 30_011, 13, 11, dtype="float32"),
        _named("short walkers", metropolis, 21, 10_000, 8, dtype="float32"),
        _named("many columns", autoregressive, 51, 4, 20_000, dtype="float32"),
        _named("heavy ties", _whole_numbers, 2000, 20, 30, dtype="float64"),
        _named("slow", autoregressive, 5000, 20, 12, dtype="float64", coefficients=(0.99, 0.9999)),
    ]
)


def ensemble(steps, walkers, dim, seed=0, start=None):
    """emcee on a standard normal, started in equilibrium or in a small ball around ``start``."""
    import emcee

    rng = np.random.default_rng(seed)
    first = rng.standard_normal((walkers, dim))
    sampler = emcee.EnsembleSampler(walkers, dim, lambda x: -0.5 * (x**2).sum(1), vectorize=True)
    sampler.random_state = np.random.RandomState(seed).get_state()
    sampler.run_mcmc(first if start is None else start + 1e-3 * first, steps)
    return sampler.get_chain(), sampler.get_log_prob()
