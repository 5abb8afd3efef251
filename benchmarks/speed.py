"""Time the diagnostics of a fresh object beside the peers, taking turns within one run.

python -m benchmarks.speed [--device cuda] [--other-shapes] [--only TEXT]
"""

import statistics

import numpy as np
import torch

import bffresults as bff

from . import timing
from .workloads import OTHER_SHAPES, REFERENCE


def ours(chain, log_prob, device):
    return lambda: bff.Results(chain, log_prob, device=device).diagnostics()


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

    def three(x):
        return diagnostics.rhat(x), diagnostics.ess_bulk(x), diagnostics.ess_tail(x)

    jax.config.update("jax_enable_x64", True)
    columns = jax.numpy.asarray(np.dstack([chain, log_prob]).swapaxes(0, 1))
    # Beforehand, since a very slow first call counts as a timing.
    compiled = jax.jit(three).lower(columns).compile()
    return lambda: jax.block_until_ready(compiled(columns))


RUNNERS = {timing.OURS: ours, "arviz-stats": arviz_stats, "BFF": bfflearn, "BlackJAX": blackjax}


def main():
    options = timing.command_line(__doc__, other_shapes=True).parse_args()
    (workloads,) = timing.chosen(options.only, OTHER_SHAPES if options.other_shapes else REFERENCE)
    rows = {}
    for name, make in timing.progress(workloads):
        inputs = (*make(), options.device)
        tasks = {label: runner(*inputs) for label, runner in RUNNERS.items()}
        rows[name] = timing.with_speed_up(timing.race(tasks))
    if rows.keys() == REFERENCE.keys():
        speed_ups = [row["speed-up"] for row in rows.values()]
        rows["geometric mean"] = {"speed-up": statistics.geometric_mean(speed_ups)}
    timing.print_setting(("torch", "numpy", "arviz-stats", "bfflearn", "blackjax"), options.device)
    timing.print_table(rows)


if __name__ == "__main__":
    main()
