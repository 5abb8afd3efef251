"""Time a figure from a fresh run to a saved PNG, taking turns with its peer within one run.

python -m benchmarks.figures [--device cuda] [--other-shapes] [--calls]
"""

import io
import tempfile
from pathlib import Path

import corner
import matplotlib.pyplot as plt
import numpy as np
from bff.bayes.results import Results as BffResults

import bffresults as bff
from bffresults.plots.options import FIGURES

from .speed import command_line, print_table, race
from .workloads import autoregressive, metropolis

WALKERS = 50


def force_field(chain, log_prob):
    """The arguments of a run of charges, the last of which is implicit and replaces a column."""
    names = [f"charge A{index:02}" for index in range(chain.shape[2])]
    neutral = {"selection": "all", "scope": "residue", "target": 0, "implicit": names[-1]}
    neutral["coefficients"] = dict.fromkeys(names, 1)
    specs = bff.Specs({"bounds": dict.fromkeys(names, (-1, 1)), "charge_constraints": [neutral]})
    prior = bff.Priors.from_bounds(specs.explicit_bounds, names=specs.explicit_names)
    return 0.02 * chain[..., :-1], log_prob, specs, prior


def saved(draw):
    def task():
        figure = draw()
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return task


def corner_race(chain, log_prob, device):
    flat = chain.reshape(-1, chain.shape[2])
    return {
        "bffresults": saved(lambda: bff.Results(chain, log_prob, device=device).plot_corner()),
        "peer": saved(lambda: corner.corner(flat, plot_datapoints=len(flat) < 500_000)),
    }


def marginals_race(chain, log_prob, device):
    """Both open the same file."""
    folder = tempfile.TemporaryDirectory()
    bff.Results(*force_field(chain, log_prob)).save(Path(folder.name, "results.pt"))

    def from_file(load):
        return saved(lambda: load(Path(folder.name, "results.pt")).plot_marginals())

    return {
        "bffresults": from_file(lambda path: bff.Results.load(path, device)),
        "peer": from_file(BffResults.load),
    }


def samples(count, dim=10):
    return lambda: metropolis(count // WALKERS, WALKERS, dim, np.float32)


def correlated(steps, walkers, dim):
    chain, log_prob = autoregressive(steps, walkers, dim, np.float64)
    return chain + 2 * chain[..., :1], log_prob


REFERENCE = {
    "corner, 50,000 × 10": (corner_race, samples(50_000)),
    "corner, 1,000,000 × 10": (corner_race, samples(1_000_000)),
    "marginals, 50,000 × 10": (marginals_race, samples(50_000)),
}
OTHER_SHAPES = {
    "corner, 4,000 × 3": (corner_race, lambda: correlated(1000, 4, 3)),
    "corner, 20,000 × 20": (corner_race, lambda: correlated(2500, 8, 20)),
    "corner, 1,000,000 × 10, correlated": (corner_race, lambda: correlated(50_000, 20, 10)),
    "marginals, 4,000 × 3": (marginals_race, lambda: correlated(1000, 4, 3)),
    "marginals, 18,000 × 5": (marginals_race, samples(18_000, 5)),
    "marginals, 50,000 × 40": (marginals_race, samples(50_000, 40)),
}


CALL_SHAPES = {
    "18,000 × 6": samples(18_000, 6),
    "1,000,000 × 10": samples(1_000_000),
    "1,000,000 steps × 4 × 5": lambda: autoregressive(1_000_000, 4, 5, np.float32),
    "4,000 × 40": lambda: correlated(1000, 4, 40),
}


def own_calls(chain, log_prob, device):
    """Every figure and the report, on a run with one QoI."""
    arguments, folder = force_field(chain, log_prob), tempfile.TemporaryDirectory()
    index = np.linspace(0, log_prob.size - 1, min(log_prob.size, 10_000)).astype(int)
    stored = {"qoi_index": index, "qoi_log_likelihood": {"all": log_prob.ravel()[index]}}

    def fresh():
        return bff.Results(*arguments, **stored, device=device)

    tasks = {kind: saved(lambda kind=kind: getattr(fresh(), f"plot_{kind}")()) for kind in FIGURES}
    return tasks | {"report": lambda: fresh().write_report(Path(folder.name, "report.html"))}


def main():
    options = command_line(__doc__).parse_args()
    plt.switch_backend("agg")
    if options.calls:
        rows = {
            name: race(own_calls(*make(), options.device)) for name, make in CALL_SHAPES.items()
        }
        print_table(rows, ("torch", "matplotlib"), options.device)
        return
    rows = {}
    for name, (contest, make) in (OTHER_SHAPES if options.other_shapes else REFERENCE).items():
        row = race(contest(*make(), options.device))
        rows[name] = row | {"speed-up": row["peer"] / row["bffresults"]}
    print_table(rows, ("torch", "matplotlib", "corner", "bfflearn"), options.device)


if __name__ == "__main__":
    main()
