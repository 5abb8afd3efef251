"""The time and the peak memory that a large file takes, each in a fresh process. Linux only.

python -m benchmarks.memory [--gigabytes 8] [--shape WALKERS COLUMNS DTYPE] [--only TEXT]

The imports are those of `from bffresults import Results`. The seconds leave them out too.
The file goes into the temporary folder, which should be on a disk; TMPDIR moves it.
"""

import contextlib
import io
import multiprocessing
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from bffresults import Priors, Results

from . import timing
from .footprint import footprint
from .models import CHARGE_WIDTH, neutral_charges, two_qois, unbounded

BLOCK_VALUES = 1 << 20
# Walkers, columns, dtype, and whether they are charges and a noise. The size sets the steps.
SHAPES = {
    "many columns": (100, 125, "float64", False),
    "long columns, with specs": (100, 10, "float32", True),
    "20,000 parameters": (4, 20_000, "float32", False),
}


def write(path, steps, walkers, dim, dtype, has_specs):
    """Independent draws in BFF's format. Going through Results would take a second copy."""
    rng, width = np.random.default_rng(0), CHARGE_WIDTH if has_specs else 1
    chain, log_prob = np.empty((steps, walkers, dim), dtype), np.empty((steps, walkers), dtype)
    rows = max(1, BLOCK_VALUES // (walkers * dim))
    for start in range(0, steps, rows):
        block = rng.standard_normal(dtype=dtype, out=chain[start : start + rows])
        log_prob[start : start + rows] = -0.5 * np.einsum("swd,swd->sw", block, block)
        block *= width
    content = {
        "format": 1,
        "chain": torch.from_numpy(chain),
        "log_prob": torch.from_numpy(log_prob),
    }
    if has_specs:
        specs = neutral_charges(dim)
        names, noise = specs.explicit_names, ["log noise odd"]
        prior = Priors.from_bounds(specs.explicit_bounds, "normal", names, noise).to_dicts()
        content |= {"prior": prior, "nuisances": ["odd"], "info": {}, **two_qois(chain, width)}
        content["qoi"]["odd"]["nuisance"] = None
    else:
        specs = unbounded(dim)
        content |= {"prior": None, "nuisances": [], "info": {"specifications_fingerprint": None}}
        content |= {"qoi": {}, "qoi_index": None, "qoi_log_likelihood": {}}
    torch.save(content | {"specs": specs.to_dict()}, path)


def statistics(path):
    def task():
        results = Results.load(path)
        return results.summary(), results.diagnostics(), results.check()

    return task


def report(path):
    def task():
        sys.argv = ["bffresults", "report", str(path)]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
            runpy.run_module("bffresults", run_name="__main__")
        if not any(path.parent.glob("*.html")):
            raise RuntimeError("The command wrote no report.")

    return task


WORK = {"load, summary, diagnostics, check": statistics, "bffresults report": report}
COLUMNS = ("seconds", "peak anonymous MB beyond imports", "peak resident MB")


def main():
    parser = timing.command_line(__doc__, device=None)
    parser.add_argument("--gigabytes", type=float, default=1, help="the size of each file")
    parser.add_argument("--shape", nargs=3, metavar=("WALKERS", "COLUMNS", "DTYPE"))
    options = parser.parse_args()
    shapes = SHAPES
    if options.shape:
        shapes = {"given": (*map(int, options.shape[:2]), options.shape[2], False)}
    shapes, work = timing.chosen(options.only, shapes, WORK)
    rows = {}
    for name, (walkers, dim, dtype, has_specs) in timing.progress(shapes):
        steps = round(options.gigabytes * 1e9 / (walkers * (dim + 1) * np.dtype(dtype).itemsize))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.pt")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
                writer.submit(write, path, steps, walkers, dim, dtype, has_specs).result()
            size = {"shape": f"{steps:,} × {walkers:,} × {dim:,}, {dtype}"}
            size["file MB"] = path.stat().st_size / 1e6
            for label, prepare in work.items():
                measured = dict(zip(COLUMNS, footprint(prepare, path), strict=True))
                rows[f"{name}: {label}"] = size | measured
    timing.print_setting(("torch", "numpy", "matplotlib"))
    timing.print_table(rows, "Each in a fresh process")


if __name__ == "__main__":
    main()
