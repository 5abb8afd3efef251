"""Time CUDA beside BFF on the same card and beside the CPU, and find the size from which it pays.

python -m benchmarks.cuda [--only TEXT]
python -m benchmarks.cuda --device cpu --scale 0.001    # tries the script without a GPU
"""

import itertools
from functools import partial

import torch

import bffresults as bff

from . import timing
from .hessians import chain_of_springs
from .timing import OURS
from .workloads import autoregressive

STEPS, WALKERS, DIM = 10_000, 100, 100
FEWEST_STEPS = 20
SWEEP_VALUES = [10_000 * 2**power for power in range(13)]
# Walkers and columns.
SWEEP_SHAPES = [(50, 10), (4, 200)]
CALLS = {
    "diagnostics": bff.Results.diagnostics,
    "summary": bff.Results.summary,
    "hdi": bff.Results.hdi,
    "draw": lambda results: results.draw(10, seed=0),
    "uncertainty": lambda results: results.uncertainty(lambda x: -0.5 * (x**2).sum(1)),
}


def workload(steps, walkers, dim):
    return [*map(torch.from_numpy, autoregressive(steps, walkers, dim, "float32"))]


def ours(call, tensors, device):
    return lambda: CALLS[call](bff.Results(*tensors, device=device))


def theirs(tensors, device):
    from bff.mcmc.convergence import diagnose

    return diagnose(*(tensor.to(device) for tensor in tensors)).rhat.cpu()


def beside_bff(places, device):
    rows = {}
    for place, tensors in places.items():
        tasks = {
            OURS: ours("diagnostics", tensors, device),
            "BFF": partial(theirs, tensors, device),
        }
        rows[place] = timing.with_speed_up(timing.race(tasks))
    timing.print_table(rows, "Diagnostics, in milliseconds", "input")


def beside_cpu(places, calls, device, springs):
    races = {}
    for call in calls:
        races[call] = {place: ours(call, tensors, device) for place, tensors in places.items()}
        races[call]["CPU"] = ours(call, places["from the host"], "cpu")
    if "uncertainty" in calls:
        log_prob, peak = chain_of_springs(springs)
        races[f"uncertainty of {springs:,} springs"] = {
            "on the GPU": partial(bff.uncertainty, log_prob, peak.to(device), max_iter=500),
            "CPU": partial(bff.uncertainty, log_prob, peak, max_iter=500),
        }
    timing.print_table({name: timing.race(t) for name, t in timing.progress(races)}, index="call")


def sweep(calls, device, scale):
    rows, thresholds = {}, []
    for walkers, dim in SWEEP_SHAPES:
        lengths = {max(FEWEST_STEPS, int(scale * size / (walkers * dim))) for size in SWEEP_VALUES}
        chain, log_prob = workload(max(lengths), walkers, dim)
        for call in calls:
            gains = {}
            for steps in sorted(lengths):
                tensors, values = (chain[:steps], log_prob[:steps]), steps * walkers * dim
                tasks = {"CUDA": ours(call, tensors, device), "CPU": ours(call, tensors, "cpu")}
                row = timing.race(tasks, budget=0.3)
                gains[values] = row["CPU"] / row["CUDA"]
                shape = f"{call}, {steps:,} × {walkers} × {dim}"
                rows[shape] = {"values": f"{values:,}", **row, "speed-up": gains[values]}
            # A lucky win below a loss is no threshold.
            wins = list(itertools.takewhile(lambda win: win[1] > 1, reversed(gains.items())))
            start = f"from {wins[-1][0]:,} values" if wins else "at no size"
            thresholds.append(f"- {call}, {walkers} walkers × {dim}: CUDA beats the CPU {start}")
    timing.print_table(rows, "Milliseconds, the transfer included")
    print("\n".join(thresholds))


def main():
    parser = timing.command_line(__doc__, device="cuda")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    device, scale = options.device, options.scale
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("there is no GPU here; --device cpu --scale 0.001 tries the script")
    parts = dict.fromkeys(["beside BFF", "beside the CPU", "sweep"])
    parts, calls = timing.chosen(options.only, parts, CALLS)
    timing.print_setting(("torch", "numpy"), device)
    if parts.keys() != {"sweep"}:
        steps = max(FEWEST_STEPS, int(scale * STEPS))
        print(f"The chain is {steps:,} × {WALKERS} × {DIM}, float32.\n")
        host = workload(steps, WALKERS, DIM)
        places = {"on the GPU": [tensor.to(device) for tensor in host], "from the host": host}
        if "beside BFF" in parts and "diagnostics" in calls:
            beside_bff(places, device)
        if "beside the CPU" in parts:
            beside_cpu(places, calls, device, springs=max(10, int(scale * 1_000_000)))
    if "sweep" in parts:
        sweep([call for call in calls if call in ("diagnostics", "summary")], device, scale)


if __name__ == "__main__":
    main()
