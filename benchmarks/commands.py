"""Time the import and each command as fresh processes, beside the shortest script of a peer.

python -m benchmarks.commands [--only TEXT]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import bffresults as bff

from . import timing
from .models import force_field
from .timing import OURS
from .workloads import metropolis

FILES = {"small, 600 × 30 × 6": (600, 30, 6), "large, 10,000 × 50 × 12": (10_000, 50, 12)}
STARTS = {
    "import": {
        OURS: ["-c", "from bffresults import Results"],
        "import torch": ["-c", "import torch"],
    },
    "--help": {OURS: ["-m", "bffresults", "--help"]},
}
OPEN = "from bff.bayes.results import Results; r = Results.load('run.pt'); "
# Our options, and what BFF does with its run r.
COMMANDS = {
    "summary": ("", "print(r.summary())"),
    "diagnostics": ("", "print(r.diagnostics())"),
    "check": (
        "",
        "print(all(d['rhat'] < 1.01 and min(d['ess_bulk'], d['ess_tail']) >= 400 "
        "for d in r.diagnostics().values()))",
    ),
    "draw": (
        "--distribution normal --seed 0 --out sets.yaml --overwrite",
        "r.draw(seed=0, fn_out='sets.yaml', overwrite=True)",
    ),
    "plot": (
        "--figure marginals --format png --dpi 100",
        "r.plot_marginals().savefig('marginals.png', dpi=100)",
    ),
    "convert": (
        "--out run.nc --overwrite",
        "import arviz; columns = r.samples.reshape(*r.log_prob.shape, -1).T; "
        "arviz.from_dict(dict(zip(r.names, columns)), sample_stats={'lp': r.log_prob.T})"
        ".to_netcdf('run.nc', compress=False)",
    ),
    "compare": ("other.pt", None),
    "report": ("", None),
}


def run(arguments, folder):
    # The package that this process imported, also where another copy is installed.
    environment = os.environ | {"PYTHONPATH": str(Path(bff.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    is_verdict = "check" in arguments and done.returncode == 1 and done.stdout
    if done.returncode and not is_verdict:
        raise RuntimeError(done.stderr[-250:])


def race(scripts, folder, budget):
    return timing.race({name: partial(run, each, folder) for name, each in scripts.items()}, budget)


def main():
    only = timing.command_line(__doc__, device=None).parse_args().only
    files, calls = timing.chosen(only, FILES, STARTS | COMMANDS)
    timing.print_setting(("torch", "bfflearn", "arviz"))
    # The import's target is a ratio close to one, which takes more rounds to resolve.
    starts = {name: {"no file": race(STARTS[name], None, 12)} for name in calls if name in STARTS}
    timing.print_calls(starts, "command")
    races = {command: {} for command in calls if command in COMMANDS}
    for name, shape in timing.progress(files if races else {}):
        with tempfile.TemporaryDirectory() as folder:
            for seed, file in enumerate(("run.pt", "other.pt")):
                arguments = force_field(*metropolis(*shape, np.float32, thin=10, seed=seed))
                bff.Results(**arguments).save(Path(folder, file))
            for command, row in races.items():
                options, peer = COMMANDS[command]
                scripts = {OURS: ["-m", "bffresults", command, "run.pt", *options.split()]}
                row[name] = race(
                    scripts | ({"BFF": ["-c", OPEN + peer]} if peer else {}), folder, 2
                )
    timing.print_calls(races, "command")


if __name__ == "__main__":
    main()
