"""Time fresh objects beside the peers, taking turns within one run.

python -m benchmarks.speed [--device cuda] [--other-shapes] [--calls]
"""

import argparse
import importlib.metadata
import statistics
import time
import warnings

import numpy as np
import torch

import bffresults as bff

from .workloads import OTHER_SHAPES, REFERENCE

ROUNDS = 9


def arviz_stats(chain, log_prob, device):
    from arviz_stats.base import array_stats

    columns = np.ascontiguousarray(np.dstack([chain, log_prob]).T)
    return lambda: (
        array_stats.rhat(columns),
        array_stats.ess(columns),
        array_stats.ess(columns, method="tail", prob=(0.05, 0.95)),
    )


def bfflearn(chain, log_prob, device):
    from bff.mcmc.convergence import diagnose

    tensors = [torch.from_numpy(array).to(device) for array in (chain, log_prob)]
    return lambda: diagnose(*tensors).rhat.cpu()


def blackjax(chain, log_prob, device):
    import jax
    from blackjax import diagnostics

    jax.config.update("jax_enable_x64", True)
    columns = jax.numpy.asarray(np.dstack([chain, log_prob]).swapaxes(0, 1))
    compiled = jax.jit(
        lambda x: (diagnostics.rhat(x), diagnostics.ess_bulk(x), diagnostics.ess_tail(x))
    )
    return lambda: jax.block_until_ready(compiled(columns))


def ours(chain, log_prob, device, call=bff.Results.diagnostics):
    return lambda: call(bff.Results(chain, log_prob, device=device))


PEERS = {"arviz-stats": arviz_stats, "BFF": bfflearn, "BlackJAX": blackjax}
CALLS = {
    "diagnostics": bff.Results.diagnostics,
    "check": bff.Results.check,
    "summary": bff.Results.summary,
    "hdi": bff.Results.hdi,
    "mcse": bff.Results.mcse,
    "covariance": bff.Results.covariance,
    "draw": lambda results: results.draw(10, seed=0),
}


def seconds(task):
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def race(tasks):
    """The median milliseconds of each task after a warm-up, which also compiles."""
    first = {name: seconds(task) for name, task in tasks.items()}
    times = {name: [] for name in tasks}
    for _ in range(ROUNDS):
        for name, task in tasks.items():
            if sum(times[name]) > 10:
                continue
            # A task would pay for freeing the memory of the one before it: some of that happens
            # in the background, and the rest at its own first call.
            time.sleep(0.3)
            if first[name] < 3:
                task()
            times[name].append(seconds(task))
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def command_line(description):
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--other-shapes", action="store_true", help="instead of the reference workloads"
    )
    parser.add_argument(
        "--calls", action="store_true", help="time our other calls instead of the peers"
    )
    return parser


def print_table(rows, packages, device):
    print(", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages))
    card = torch.cuda.get_device_name(device) if device != "cpu" else "CPU"
    print(f"{card}, {torch.get_num_threads()} threads; milliseconds\n")
    table = bff.Table(rows, lambda row, key: f"{row[key]:,.{int(row[key] < 100)}f}", "workload")
    print(table.to_markdown())


def main():
    options = command_line(__doc__).parse_args()

    rows = {}
    for name, make in (OTHER_SHAPES if options.other_shapes else REFERENCE).items():
        inputs = (*make(), options.device)
        if options.calls:
            rows[name] = race({label: ours(*inputs, call) for label, call in CALLS.items()})
        else:
            row = race(
                {label: peer(*inputs) for label, peer in {"bffresults": ours, **PEERS}.items()}
            )
            rows[name] = row | {"speed-up": min(row[peer] for peer in PEERS) / row["bffresults"]}

    print_table(rows, ("torch", "numpy", "arviz-stats", "bfflearn", "blackjax"), options.device)


if __name__ == "__main__":
    main()
