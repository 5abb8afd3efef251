"""Time a figure from a fresh run to a saved PNG, taking turns with its peer within one run.

python -m benchmarks.figures [--device cuda] [--other-shapes | --calls] [--only TEXT]
"""

import tempfile
from functools import partial
from pathlib import Path

import arviz
import corner
import numpy as np
from bff.bayes.results import Results as BffResults

import bffresults as bff

from . import timing
from .models import force_field
from .timing import OURS, saved
from .workloads import autoregressive, metropolis

WALKERS = 50


def ours(kind, chain, log_prob, device):
    return saved(lambda: getattr(bff.Results(chain, log_prob, device=device), f"plot_{kind}")())


def beside_corner(kind, chain, log_prob, device, folder):
    flat = chain.reshape(-1, chain.shape[2])
    return {
        OURS: ours(kind, chain, log_prob, device),
        "corner.py": saved(lambda: corner.corner(flat, plot_datapoints=len(flat) < 500_000)),
    }


def beside_arviz(kind, chain, log_prob, device, folder):
    """Both show the log probability too."""
    columns = np.dstack([chain, log_prob]).T
    data = arviz.from_dict({f"theta_{index}": column for index, column in enumerate(columns)})
    return {
        OURS: ours(kind, chain, log_prob, device),
        "ArviZ": saved(lambda: np.ravel(getattr(arviz, f"plot_{kind}")(data))[0].figure),
    }


def beside_bff(kind, chain, log_prob, device, folder):
    """Both open the same file."""
    path = folder / "results.pt"
    bff.Results(**force_field(chain, log_prob)).save(path)

    def from_file(load):
        return saved(lambda: getattr(load(path), f"plot_{kind}")())

    return {
        OURS: from_file(partial(bff.Results.load, device=device)),
        "BFF": from_file(BffResults.load),
    }


def alone(kind, chain, log_prob, device, folder):
    """On a run of charges with QoIs."""
    fresh = partial(bff.Results, **force_field(chain, log_prob), device=device)
    if kind in CONTESTS:
        return {OURS: saved(lambda: getattr(fresh(), f"plot_{kind}")())}
    return {OURS: lambda: getattr(fresh(), kind)(folder / WRITTEN[kind])}


CONTESTS = {
    "marginals": beside_bff,
    "qoi_marginals": beside_bff,
    "corner": beside_corner,
    "trace": beside_arviz,
    "rank": beside_arviz,
}
WRITTEN = {"write_report": "report.html", "write_figures": "figures"}


def samples(count, dim=10):
    return lambda: metropolis(count // WALKERS, WALKERS, dim, np.float32)


def correlated(steps, walkers, dim):
    chain, log_prob = autoregressive(steps, walkers, dim, np.float64)
    return chain + 2 * chain[..., :1], log_prob


EVERY = (*CONTESTS, *WRITTEN)
# The workload, and the figures to draw of it.
REFERENCE = {
    "50,000 × 10": (samples(50_000), CONTESTS),
    "1,000,000 × 10": (samples(1_000_000), ("corner", "trace", "rank")),
}
OTHER_SHAPES = {
    "4,000 × 3": (lambda: correlated(1000, 4, 3), CONTESTS),
    "18,000 × 5": (samples(18_000, 5), CONTESTS),
    "20,000 × 20": (lambda: correlated(2500, 8, 20), CONTESTS),
    "50,000 × 40": (samples(50_000, 40), ("marginals", "qoi_marginals")),
    "1,000,000 × 10, correlated": (lambda: correlated(50_000, 20, 10), ("corner", "trace", "rank")),
}
CALL_SHAPES = {
    "18,000 × 6": (samples(18_000, 6), EVERY),
    "1,000,000 × 10": (samples(1_000_000), EVERY),
    "1,000,000 steps × 4 × 5": (lambda: autoregressive(1_000_000, 4, 5, np.float32), EVERY),
    "4,000 × 40": (lambda: correlated(1000, 4, 40), EVERY),
}


def main():
    parser = timing.command_line(__doc__, other_shapes=True)
    parser.add_argument("--calls", action="store_true", help="ours alone, with the report")
    options = parser.parse_args()
    workloads, contests = OTHER_SHAPES if options.other_shapes else REFERENCE, CONTESTS
    if options.calls:
        workloads, contests = CALL_SHAPES, dict.fromkeys(EVERY, alone)
    workloads, contests = timing.chosen(options.only, workloads, contests)
    races = {}
    for name, (make, kinds) in timing.progress(workloads):
        inputs = (*make(), options.device)
        for kind in (kind for kind in contests if kind in kinds):
            with tempfile.TemporaryDirectory() as folder:
                tasks = contests[kind](kind, *inputs, Path(folder))
                races.setdefault(kind, {})[name] = timing.race(tasks)
    timing.print_setting(("torch", "matplotlib", "corner", "arviz", "bfflearn"), options.device)
    timing.print_calls(races, "figure")


if __name__ == "__main__":
    main()
