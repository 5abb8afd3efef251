"""Time whole fits beside curve_fit and lmfit at their defaults, and the calls that follow a fit.

python -m benchmarks.fits [--device cuda] [--only TEXT]
"""

import inspect
import tempfile
from functools import cached_property, partial
from pathlib import Path

import lmfit
import numpy as np
import scipy.optimize
import torch

import bffresults as bff

from . import timing
from .timing import OURS

SIZES = (50, 1_000, 30_000, 1_000_000)
# Beyond this, a figure with a mark for each point or a batch of residuals makes no sense.
MOST_POINTS = 30_000


def models(lib):
    """name → the model, the truth and the start."""

    def decay(x, height, rate, level):
        return height * lib.exp(-rate * x) + level

    def peaks(x, a, b, c, d, e, f, slope, level):
        first, second = lib.exp(-(((x - b) / c) ** 2)), lib.exp(-(((x - e) / f) ** 2))
        return a * first + d * second + slope * x + level

    return {
        "decay": (decay, [3, 0.5, 1], [1, 1, 0]),
        "two peaks": (peaks, [4, 3, 0.8, 2, 6, 1.2, 0.1, 1], [3, 2.7, 1, 3, 6.5, 1, 0.2, 0.5]),
    }


class Problem:
    def __init__(self, name, size, folder):
        self.name, self.folder = name, Path(folder)
        self.model, self.truth, self.start = models(np)[name]
        self.x, self.sigma = np.linspace(0, 10, size), np.full(size, 0.2)
        self.y = np.random.default_rng(0).normal(self.model(self.x, *self.truth), self.sigma)
        self.sets = np.random.default_rng(0).normal(self.truth, 0.01, (100, len(self.truth)))
        self.peer = lmfit.Model(self.model)
        names = list(inspect.signature(self.model).parameters)[1:]
        self.named = dict(zip(names, self.start, strict=True))

    def call(self, function, params):
        return function(self.model, self.x, self.y, params, self.sigma)

    def fit(self):
        return self.call(bff.fit, self.start)

    def lmfit(self):
        return self.peer.fit(self.y, x=self.x, weights=1 / self.sigma, **self.named)

    def residuals(self, params):
        return (self.y - self.model(self.x, *params)) / self.sigma

    result = cached_property(fit)


def fitters(problem, device):
    p, in_torch = problem, models(torch)[problem.name][0]
    x, y, sigma = (torch.from_numpy(array).to(device) for array in (p.x, p.y, p.sigma))
    found = {
        "ours, NumPy": lambda: p.fit().parameters,
        "ours, torch": lambda: bff.fit(in_torch, x, y, p.start, sigma).parameters,
        "curve_fit": lambda: scipy.optimize.curve_fit(p.model, p.x, p.y, p.start, p.sigma, True)[0],
        "lmfit": lambda: list(p.lmfit().values.values()),
    }
    for task in found.values():
        np.testing.assert_allclose(task(), p.result.parameters, rtol=1e-3)
    return found


def figure(draw):
    return lambda p: timing.saved(lambda: draw(p))()


# A figure or a check includes its fit.
CALLS = {
    "residuals": {
        OURS: lambda p: p.call(bff.residuals, p.truth),
        "NumPy": lambda p: p.residuals(p.truth),
    },
    "chi_squared": {
        OURS: lambda p: p.call(bff.chi_squared, p.truth),
        "NumPy": lambda p: np.square(p.residuals(p.truth)).sum(),
    },
    "FitResult.at": {OURS: lambda p: p.call(bff.FitResult.at, p.result.parameters)},
    "check": {OURS: lambda p: p.fit().check()},
    "summary": {OURS: lambda p: p.result.summary()},
    "draw": {OURS: lambda p: p.result.draw(1000, seed=0)},
    "save and load": {OURS: lambda p: (p.result.save(p.folder), bff.FitResult.load(p.folder))},
}
FEW_POINTS_CALLS = {
    "chi_squared, 100 sets": {
        OURS: lambda p: p.call(bff.chi_squared, p.sets),
        "NumPy": lambda p: np.square(p.residuals(p.sets.T[..., None])).sum(1),
    },
    "plot_fit": {
        OURS: figure(lambda p: p.fit().plot_fit()),
        "lmfit": figure(lambda p: p.lmfit().plot()),
    },
    "plot_residuals": {
        OURS: figure(lambda p: p.fit().plot_residuals()),
        "lmfit": figure(lambda p: p.lmfit().plot_residuals().figure),
    },
    "plot_chi_squared": {OURS: figure(lambda p: p.fit().plot_chi_squared())},
}


def main():
    options = timing.command_line(__doc__).parse_args()
    problems = {f"{name}, {size:,} points": (name, size) for name in models(np) for size in SIZES}
    every = {"whole fit": None} | CALLS | FEW_POINTS_CALLS
    problems, calls = timing.chosen(options.only, problems, every)
    fits, races = {}, {}
    for workload, (name, size) in timing.progress(problems):
        with tempfile.TemporaryDirectory() as folder:
            problem = Problem(name, size, folder)
            for call, runners in calls.items():
                if runners is None:
                    fits[workload] = timing.race(fitters(problem, options.device))
                elif call in CALLS or size <= MOST_POINTS:
                    tasks = {label: partial(run, problem) for label, run in runners.items()}
                    races.setdefault(call, {})[workload] = timing.race(tasks, budget=0.5)
    timing.print_setting(["torch", "scipy", "lmfit", "matplotlib"], options.device)
    timing.print_table(fits)
    timing.print_calls(races)


if __name__ == "__main__":
    main()
