"""Runs that are hard to draw."""

import numpy as np

import bffresults as bff
from benchmarks.models import gaussian_run, random_hessians
from tests.helpers import ar1, column_run, constraint, run_of

ODD_NAMES = ["_a_b", "50% $", "$x$ <b>", "=αβ & \\alpha"]


def force_field(count, steps=300, walkers=8):
    """Charges with one implicit among them, sigmas, epsilons and a noise."""
    rng = np.random.default_rng(count)
    charges = [f"charge C{index} H{index}" for index in range(count // 2)]
    others = [f"{('sigma', 'epsilon')[i % 2]} T{i}" for i in range(count - len(charges) - 1)]
    bounds = dict.fromkeys(charges, (-1, 1)) | dict.fromkeys(others, (0.2, 0.5))
    neutral = constraint(charges[0], dict.fromkeys(charges, 1))
    specs = bff.Specs({"bounds": bounds, "charge_constraints": [neutral]})
    low, high = specs.explicit_bounds.T
    centres = np.append((low + high) / 2 + (high - low) * rng.uniform(-0.04, 0.04, len(low)), -3)
    scales = np.append((high - low) * 10 ** rng.uniform(-2.7, -1.5, len(low)), 0.3)
    noise = ar1(steps, walkers, count - 1, 0.2, count)
    noise[..., 1:] += 0.8 * noise[..., :-1] * rng.choice([-1, 0, 1], count - 2)
    prior = bff.Priors.from_bounds(specs.explicit_bounds, nuisance_names=["log noise rdf"])
    squares = noise.reshape(steps * walkers, -1) ** 2
    terms = {"rdf": -squares[:, ::2].sum(1) / 2, "density": -squares[:, 1::2].sum(1) / 2}
    log_prob = sum(terms.values()).reshape(steps, walkers)
    return bff.Results(centres + scales * noise, log_prob, specs, prior, ["rdf"], None, None, terms)


def named(columns, walkers=4, **options):
    chain = np.column_stack(list(columns.values())).reshape(-1, walkers, len(columns))
    return run_of(chain, names=list(columns), **options)


def shapes():
    rng = np.random.default_rng(1)
    normal = rng.standard_normal((3, 10_000))
    columns = {
        "exponential": rng.exponential(size=10_000),
        "outlier": np.append(normal[0, 1:], 1e6),
        "far modes": normal[1] + rng.choice([0, 300], 10_000),
        "cauchy": rng.standard_cauchy(10_000),
        "banana": normal[0] ** 2 + 0.2 * normal[2],
    }
    return named(columns, bounds={"exponential": (0, None), "outlier": (-1e5, 1e7)})


def scales():
    normal = np.random.default_rng(2).standard_normal((5, 4000))
    columns = {
        "tiny": 3e-9 + 2e-10 * normal[0],
        "offset": 1e9 + 0.003 * normal[1],
        "huge": 1e20 * normal[2],
        "near zero": -1e-7 + 0.1 * normal[3],
        "narrow": 0.7 + 0.002 * normal[4],
    }
    return named(columns, bounds={"near zero": (-1e5, 1e5), "narrow": (-1, 1)})


def degenerate():
    rng = np.random.default_rng(3)
    normal = rng.standard_normal((2, 768))
    columns = {
        "fine": normal[0],
        "constant": np.full(768, 2.5),
        "coin": rng.integers(0, 2, 768),
        "broken": np.append(normal[1, 1:], np.nan),
        "double": 2 * normal[0],
    }
    return named(columns, 8, bounds={"constant": (0, 3)}, prior=[bff.Prior("normal", 0, 5)] * 5)


def odd_names():
    hessians = dict(zip(ODD_NAMES, random_hessians(4, 4).values(), strict=True))
    return gaussian_run(hessians, size=2000, names=ODD_NAMES)[0]


def long_names():
    names = ["charge " + " ".join(f"H{i}" for i in range(30)), "x" * 70, "a\nb", "theta[1,2]"]
    hessians = random_hessians(4, 9)
    return gaussian_run({f"quantity number {k}": h for k, h in hessians.items()}, names=names)[0]


def lost():
    """Out of bounds, equal but for the last digit, and with nothing to rank."""
    last_digit = 1e4 + 2e-12 * np.resize([0, 1, 1], 16)
    chain = np.column_stack([np.full(16, 7.0), last_digit]).reshape(4, 4, 2)
    return bff.Results(chain, np.zeros((4, 4)), bounds={"theta_0": (8, None)})


def stuck():
    chain = ar1(1000, 12, 2, 0.8)
    chain[:, 5] = 1.5
    return bff.Results(chain, -0.5 * (chain**2).sum(2))


CASES = {
    "one": lambda: column_run(np.random.default_rng(0).normal(17.5, 0.25, 4000)),
    "twelve": lambda: force_field(12),
    "forty": lambda: force_field(40),
    "shapes": shapes,
    "scales": scales,
    "degenerate": degenerate,
    "odd_names": odd_names,
    "long_names": long_names,
    "lost": lost,
    "nothing_finite": lambda: bff.Results(np.full((9, 2, 2), np.nan), np.full((9, 2), np.nan)),
    "stuck": stuck,
    "one_walker": lambda: run_of(ar1(501, 1, 2, 0.5)),
    "many_walkers": lambda: run_of(ar1(21, 2000, 2, 0.1)),
    "one_step": lambda: run_of(ar1(1, 3, 2, 0)),
}
