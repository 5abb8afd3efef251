"""Distributions of known density: name → (mixture of SciPy distributions, bounds)."""

import numpy as np
from scipy import stats

FREE = (-np.inf, np.inf)
POSITIVE = (0, np.inf)


class Mixture:
    def __init__(self, *components):
        self.weights, self.parts = zip(*components, strict=True)

    def sample(self, size, rng):
        which = rng.choice(len(self.parts), size, p=self.weights)
        return np.choose(which, [part.rvs(size, random_state=rng) for part in self.parts])

    def pdf(self, x):
        return sum(w * part.pdf(x) for w, part in zip(self.weights, self.parts, strict=True))

    def squared_error(self, grid, values):
        """The integrated squared error of an estimate, which is zero outside its grid."""
        shares = np.linspace(1e-6, 1 - 1e-6, 4001)
        x = np.unique(np.concatenate([part.ppf(shares) for part in self.parts] + [grid]))
        centres = (x[1:] + x[:-1]) / 2
        error = np.interp(centres, grid, values, left=0, right=0) - self.pdf(centres)
        return float(error**2 @ np.diff(x))


def single(distribution):
    return Mixture((1, distribution))


def normals(*components):
    return Mixture(*((weight, stats.norm(mean, std)) for weight, mean, std in components))


DISTRIBUTIONS = {
    "normal": (single(stats.norm()), FREE),
    "exponential": (single(stats.expon()), POSITIVE),
    "half-normal": (single(stats.halfnorm()), POSITIVE),
    "uniform": (single(stats.uniform()), (0, 1)),
    "cut normal": (single(stats.truncnorm(-1, 2)), (-1, 2)),
    "beta(2, 5)": (single(stats.beta(2, 5)), (0, 1)),
    "beta(1, 3)": (single(stats.beta(1, 3)), (0, 1)),
    "gamma(2)": (single(stats.gamma(2)), POSITIVE),
    "lognormal(0.5)": (single(stats.lognorm(0.5)), POSITIVE),
    "lognormal(1)": (single(stats.lognorm(1)), POSITIVE),
    "skew normal": (single(stats.skewnorm(5)), FREE),
    "Student t(3)": (single(stats.t(3)), FREE),
    "Cauchy": (single(stats.cauchy()), FREE),
    "Laplace": (single(stats.laplace()), FREE),
    "two close modes": (normals((0.5, -1, 2 / 3), (0.5, 1, 2 / 3)), FREE),
    "two far modes": (normals((0.5, -3, 1), (0.5, 3, 1)), FREE),
    "unequal modes": (normals((0.75, 0, 1), (0.25, 1.5, 1 / 3)), FREE),
    "narrow and wide": (normals((0.3, -2, 0.2), (0.7, 2, 1)), FREE),
    "claw": (normals((0.5, 0, 1), *((0.1, i / 2 - 1, 0.1) for i in range(5))), FREE),
}
