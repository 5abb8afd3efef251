"""What the timing scripts share: the race, the options and the tables."""

import argparse
import importlib.metadata
import io
import math
import os
import statistics
import sys
import time
import warnings

import torch

import bffresults as bff

OURS = "bffresults"
ROUNDS = 9
# In seconds. Cold caches matter to a quick task, and a warm-up is lost in a very slow one.
QUICK, SLOW, VERY_SLOW = 0.1, 3, 8
LONGEST_PAUSE = 0.2


def seconds(task):
    start = time.perf_counter()
    task()
    # A GPU works on after a call returns.
    if torch.cuda.is_initialized():
        for card in range(torch.cuda.device_count()):
            torch.cuda.synchronize(card)
    return time.perf_counter() - start


def race(tasks, budget=2.0):
    """The median milliseconds of each task, or NaN for one that fails.

    The tasks take turns under one rule. The first call is a warm-up, unless it is very slow. Up to
    nine timings follow, as many as fit in ``budget`` seconds: at least two, or one of a slow task.
    """
    latest, times = {}, {name: [] for name in tasks}
    for name, task in tasks.items():
        try:
            latest[name] = seconds(task)
        except Exception as error:
            print(f"{name} failed: {error!r:.300}", file=sys.stderr)
            times[name].append(math.nan)
        if latest.get(name, 0) > VERY_SLOW:
            times[name].append(latest[name])

    def is_done(name):
        needed = 1 if latest[name] > SLOW else 2
        return len(times[name]) >= needed and sum(times[name]) + latest[name] > budget

    before = max(latest.values(), default=0)
    for _ in range(ROUNDS):
        for name in latest:
            if is_done(name):
                continue
            # A task would pay for freeing the memory of the one before it: some of that happens
            # in the background, and the rest at its own first call.
            time.sleep(min(before / 4, LONGEST_PAUSE))
            if latest[name] < QUICK:
                seconds(tasks[name])
            before = latest[name] = seconds(tasks[name])
            times[name].append(before)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def saved(draw):
    """A task that draws a figure and saves it as PNG."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")

    def task():
        figure = draw()
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return task


def command_line(description, device="cpu", other_shapes=False):
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="only the workloads or calls with this in their name; may be repeated",
    )
    if device:
        parser.add_argument("--device", default=device)
    if other_shapes:
        parser.add_argument(
            "--other-shapes", action="store_true", help="instead of the reference workloads"
        )
    return parser


def chosen(texts, *axes):
    """Each mapping cut to the names that hold one of the texts, or whole if none does."""
    for text in texts:
        if not any(text in name for axis in axes for name in axis):
            sys.exit(f"No name holds {text!r}: {'; '.join(name for a in axes for name in a)}")
    return [
        {name: value for name, value in axis.items() if any(text in name for text in texts)} or axis
        for axis in axes
    ]


def progress(items):
    """The items of a mapping, each announced on standard error."""
    start = time.perf_counter()
    for name, value in items.items():
        print(f"{time.perf_counter() - start:4.0f} s  {name}", file=sys.stderr)
        yield name, value


def fastest_peer(times):
    peers = [name for name in times if name != OURS and not math.isnan(times[name])]
    return min(peers, key=times.get, default=None)


def with_speed_up(times):
    peer = fastest_peer(times)
    return times | {"speed-up": times[peer] / times[OURS]} if peer else times


def number(value):
    if math.isnan(value):
        return "failed"
    return f"{value:,.{(value < 100) + (value < 1)}f}"


def print_setting(packages, device="cpu"):
    print(", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages))
    card = torch.cuda.get_device_name(device) if device != "cpu" else "CPU"
    print(f"{card}, {os.cpu_count()} cores, {torch.get_num_threads()} threads\n", flush=True)


def print_table(rows, caption="Milliseconds", index="workload"):
    if rows:
        table = bff.Table(rows, lambda row, key: number(row[key]), index)
        print(f"{caption}:\n\n{table.to_markdown()}", flush=True)


def print_calls(races, index="call"):
    """From call → workload → the times of a race."""
    rows = {}
    for call, row in races.items():
        peers = {workload: fastest_peer(times) for workload, times in row.items()}
        winners = list(dict.fromkeys(filter(None, peers.values())))
        rows[call] = {"peer": " or ".join(winners)}
        for workload, times in row.items():
            rows[call][workload] = number(times[OURS])
            if peer := peers[workload]:
                named = f" {peer}" if len(winners) > 1 else ""
                rows[call][workload] += f" ({number(times[peer] / times[OURS])}×{named})"
    print_table(rows, "Our milliseconds, and the speed-up over the fastest peer", index)
