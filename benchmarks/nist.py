"""NIST's 27 reference problems for nonlinear regression, and how many each fitter gets right.

python -m benchmarks.nist ../shared/data/nist-strd
"""

import re
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.optimize
import torch

import bffresults as bff


def models(lib):
    """For ``lib`` NumPy or torch."""
    exp, cos, sin, pi = lib.exp, lib.cos, lib.sin, np.pi

    def saturation(x, a, b):
        return a * (1 - exp(-b * x))

    def chwirut(x, a, b, c):
        return exp(-a * x) / (b + c * x)

    def gauss(x, a, b, c, d, e, f, g, h):
        return a * exp(-b * x) + c * exp(-(((x - d) / e) ** 2)) + f * exp(-(((x - g) / h) ** 2))

    def lanczos(x, a, b, c, d, e, f):
        return a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)

    def cubics(x, a, b, c, d, e, f, g):
        return (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3)

    def enso(x, a, b, c, d, e, f, g, h, i):
        waves = ((12, b, c), (d, e, f), (g, h, i))
        return a + sum(p * cos(2 * pi * x / t) + q * sin(2 * pi * x / t) for t, p, q in waves)

    return {
        "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
        "BoxBOD": saturation,
        **dict.fromkeys(["Chwirut1", "Chwirut2"], chwirut),
        "DanWood": lambda x, a, b: a * x**b,
        "ENSO": enso,
        "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
        **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
        **dict.fromkeys(["Hahn1", "Thurber"], cubics),
        "Kirby2": lambda x, a, b, c, d, e: (a + b * x + c * x**2) / (1 + d * x + e * x**2),
        **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
        "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
        "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
        "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
        "Misra1a": saturation,
        "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
        "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
        "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
        "Nelson": lambda x, a, b, c: a - b * x[0] * exp(-c * x[1]),
        "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
        "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
        "Roszman1": lambda x, a, b, c, d: a - b * x - lib.arctan(c / (x - d)) / pi,
    }


@dataclass
class Reference:
    name: str
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    deviations: np.ndarray

    @classmethod
    def read(cls, folder, name):
        path = Path(folder) / f"{name}.dat"
        rows = re.findall(r"^ *b\d+ *=(.*)", path.read_text(), re.MULTILINE)
        *starts, values, deviations = np.loadtxt(rows).T
        y, *x = np.loadtxt(path, skiprows=60).T
        y = np.log(y) if name == "Nelson" else y
        return cls(name, np.squeeze(x), y, np.array(starts), values, deviations)

    def digits(self, values, deviations):
        """The fewest that are right. Lanczos1's deviations are those of rounding errors."""
        errors = [abs(values / self.values - 1), abs(deviations / self.deviations - 1)]
        errors[1] *= self.name != "Lanczos1"
        return tuple(-np.log10(np.nan_to_num(error, nan=1).max().clip(1e-11)) for error in errors)


def ours(model, problem, start):
    result = bff.fit(model, problem.x, problem.y, start)
    return result.parameters, result.uncertainties


def curve_fit(model, problem, start):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "maxfev": 100_000}
    values, covariance = scipy.optimize.curve_fit(model, problem.x, problem.y, start, **tight)
    return values, np.sqrt(covariance.diagonal())


def main(folder):
    warnings.simplefilter("ignore")
    fitters = {
        "ours, NumPy": (ours, np),
        "ours, torch": (ours, torch),
        "curve_fit": (curve_fit, np),
    }
    for label, (fitter, lib) in fitters.items():
        found = {}
        for name, model in models(lib).items():
            problem = Reference.read(folder, name)
            for number, start in enumerate(problem.starts, 1):
                found[f"{name} {number}"] = problem.digits(*fitter(model, problem, start))
        missed = [case for case, (first, second) in found.items() if first < 6 or second < 4]
        fewest = np.min(list(found.values()), axis=0).round(1)
        print(
            f"{label}: {len(found) - len(missed)} of {len(found)}; digits {fewest}; missed {missed}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
