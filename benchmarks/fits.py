"""Time whole fits, uncertainties included, beside curve_fit and lmfit at their defaults.

python -m benchmarks.fits [--device cuda]
"""

import inspect

import lmfit
import numpy as np
import scipy.optimize
import torch

import bffresults as bff

from .speed import command_line, print_table, race

SIZES = (50, 1_000, 30_000, 1_000_000)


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


def tasks(name, size, device):
    model, truth, start = models(np)[name]
    x, sigma = np.linspace(0, 10, size), np.full(size, 0.2)
    y = np.random.default_rng(0).normal(model(x, *truth), sigma)
    tensors = [torch.from_numpy(array).to(device) for array in (x, y, sigma)]
    in_torch, peer = models(torch)[name][0], lmfit.Model(model)
    named = dict(zip(list(inspect.signature(model).parameters)[1:], start, strict=True))
    found = {
        "ours, NumPy": lambda: bff.fit(model, x, y, start, sigma).parameters,
        "ours, torch": lambda: bff.fit(in_torch, *tensors[:2], start, tensors[2]).parameters,
        "curve_fit": lambda: scipy.optimize.curve_fit(model, x, y, start, sigma, True)[0],
        "lmfit": lambda: list(peer.fit(y, x=x, weights=1 / sigma, **named).values.values()),
    }
    for task in found.values():
        np.testing.assert_allclose(task(), found["ours, NumPy"](), rtol=1e-3)
    return found


def main():
    device = command_line(__doc__).parse_args().device
    rows = {
        f"{name}, {size:,} points": race(tasks(name, size, device))
        for name in models(np)
        for size in SIZES
    }
    print_table(rows, ["torch", "scipy", "lmfit"], device)


if __name__ == "__main__":
    main()
