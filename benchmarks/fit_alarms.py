"""How often check() fails a fit whose model and sigma are right.

python -m benchmarks.fit_alarms
"""

import numpy as np

import bffresults as bff

from .fits import models

FITS = 4000


def share(shape, has_sigma, rng):
    model, truth, _ = models(np)["decay"]
    x, sigma = np.linspace(0, 10, shape[-1]), 0.05 if has_sigma else None
    data = (rng.normal(model(x, *truth), 0.05, shape) for _ in range(FITS))
    return 100 * np.mean([not bff.fit(model, x, y, truth, sigma).check() for y in data])


def main():
    rng = np.random.default_rng(0)
    rows = {
        " × ".join(map(str, shape)): {
            "with sigma, %": share(shape, True, rng),
            "without, %": share(shape, False, rng),
        }
        for shape in ((8,), (20,), (100,), (2000,), (4, 20, 30))
    }
    print(bff.Table(rows, lambda row, key: f"{row[key]:.2f}", "points").to_markdown())


if __name__ == "__main__":
    main()
