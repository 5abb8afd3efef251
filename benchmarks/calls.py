"""Time every public call on a fresh object, its construction included, beside the fastest peer.

python -m benchmarks.calls [--other-shapes] [--busy | --growth] [--device cuda] [--only TEXT]
"""

import contextlib
import math
import multiprocessing
import subprocess
import sys
import tempfile

import numpy as np

from . import timing
from .catalogue import CALLS, Case, tasks
from .footprint import footprint
from .timing import OURS
from .workloads import OTHER_SHAPES, REFERENCE, autoregressive

BUDGET = 0.15
GROWTH = 10
MAIN_CALLS = ("load", "diagnostics", "check", "summary", "hdi", "mcse", "draw, representative")
# It also ends by itself if this process is killed.
SPIN = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"


@contextlib.contextmanager
def case_of(arrays, device):
    with tempfile.TemporaryDirectory() as folder:
        yield Case(*arrays, folder, device)


@contextlib.contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-S", "-c", SPIN], stdout=subprocess.PIPE) as spinner:
        try:
            spinner.stdout.readline()
            yield
        finally:
            spinner.kill()


def each(measure, workloads, calls, device, peers):
    """call → workload → what ``measure`` makes of the tasks."""
    rows = {call: {} for call in calls}
    for name, make in timing.progress(workloads):
        with case_of(make(), device) as case:
            for call in calls:
                if found := tasks(call, case, peers):
                    rows[call][name] = measure(found)
    return rows


def beside_peers(workloads, calls, device):
    rows = each(lambda found: timing.race(found, BUDGET), workloads, calls, device, peers=True)
    timing.print_calls(rows)


def busy(workloads, calls, device):
    def slowdown(found):
        idle = timing.race(found, BUDGET)[OURS]
        with one_core_busy():
            ratio = timing.race(found, BUDGET)[OURS] / idle
        return f"{timing.number(idle)} ({timing.number(ratio)}×)"

    rows = each(slowdown, workloads, calls, device, peers=False)
    timing.print_table(rows, "Idle milliseconds, and how much longer with one core busy", "call")


def prepared(call, folder, device):
    """In the fresh process. A first call on a tiny run makes the imports that come on demand."""
    with case_of(autoregressive(200, 4, 3, np.float64), device) as tiny:
        CALLS[call][OURS](tiny)
    with np.load(folder / "input.npz") as arrays:
        return tasks(call, Case(**arrays, folder=folder, device=device), peers=False)[OURS]


def grown(call, cases):
    times = timing.race({size: tasks(call, case)[OURS] for size, case in cases.items()}, 1)
    memory = {
        size: footprint(prepared, call, case.folder, case.device, start_method="forkserver")[1]
        for size, case in cases.items()
    }
    count = cases[1].log_prob.size
    return {
        "ms": times[1],
        f"ms at {GROWTH}×": times[GROWTH],
        "time ratio": times[GROWTH] / times[1],
        "N log N": GROWTH * math.log(GROWTH * count) / math.log(count),
        "MB": memory[1],
        f"MB at {GROWTH}×": memory[GROWTH],
        "memory ratio": memory[GROWTH] / memory[1] if memory[1] else "",
    }


def growth(workloads, calls, device):
    # The processes fork from one that has done nothing but import, which saves seconds each.
    multiprocessing.set_forkserver_preload([Case.__module__])
    rows = {}
    for name, make in timing.progress(workloads):
        with case_of(make(), device) as short, case_of(make(GROWTH), device) as long:
            for case in (short, long):
                np.savez(case.folder / "input.npz", chain=case.chain, log_prob=case.log_prob)
                assert case.file.exists()
            rows |= {f"{name}, {call}": grown(call, {1: short, GROWTH: long}) for call in calls}
    caption = f"With {GROWTH} times the steps; MB of peak anonymous memory beyond imports and input"
    timing.print_table(rows, caption)


def main():
    parser = timing.command_line(__doc__, other_shapes=True)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--busy", action="store_true", help="idle, and with one core taken")
    modes.add_argument("--growth", action="store_true", help="at ten times each reference size")
    options = parser.parse_args()
    if options.growth and options.other_shapes:
        parser.error("--growth is for the reference workloads")
    workloads, calls = timing.chosen(
        options.only,
        OTHER_SHAPES if options.other_shapes else REFERENCE,
        dict.fromkeys(MAIN_CALLS) if options.growth else CALLS,
    )
    packages = ("torch", "numpy", "arviz", "arviz-stats", "bfflearn", "emcee", "getdist", "pandas")
    timing.print_setting(packages, options.device)
    mode = growth if options.growth else busy if options.busy else beside_peers
    mode(workloads, calls, options.device)


if __name__ == "__main__":
    main()
