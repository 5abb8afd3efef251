"""How well the burn-in, the test of independent runs and autocorr_time do where the truth is known.

python -m benchmarks.processing_error
"""

import itertools
import warnings

import emcee
import numpy as np

import bffresults as bff

from .workloads import autoregressive, ensemble

RUNS, STEPS = 40, 3000


def burn_in():
    print("| emcee starts | median steps discarded | most | error of the std, before | after |")
    for label, start in (("in equilibrium", None), ("at the peak", 0), ("30 σ away", 30)):
        runs = [bff.Results(*ensemble(STEPS, 32, 3, seed, start)) for seed in range(RUNS)]
        rests = [run.select("auto") for run in runs]
        cut = [STEPS - len(rest.chain) for rest in rests]
        before, after = (np.mean([r.samples.std(0) - 1 for r in both]) for both in (runs, rests))
        print(f"| {label} | {np.median(cut):.0f} | {max(cut)} | {before:.1%} | {after:.1%} |")


def groups():
    print("\n| shift in σ | fail without groups | fail with groups | disagree |")
    runs = [ensemble(2 * STEPS, 32, 3, seed) for seed in range(RUNS)]
    for shift in (0, 0.05, 0.1, 0.15):
        verdicts = []
        for (a, log_a), (b, log_b) in itertools.islice(itertools.combinations(runs, 2), 0, None, 4):
            moved = bff.Results(b + np.array([shift, 0, 0]), log_b)
            joined = bff.Results.concat([bff.Results(a, log_a), moved])
            plain, verdict = bff.Results(joined.chain, joined.log_prob).check(), joined.check()
            verdicts.append((not plain, not verdict, verdict.status == "runs_disagree"))
        print(f"| {shift} | " + " | ".join(f"{share:.1%}" for share in np.mean(verdicts, 0)) + " |")


def times():
    print("\n| length in τ | autocorr_time / τ | emcee / τ |")
    for length in (10, 50, 500):
        chain, _ = autoregressive(39 * length, 32, RUNS, np.float64, (0.95, 0.95))
        ours = np.mean(list(bff.Results(chain).autocorr_time().values())) / 39
        theirs = emcee.autocorr.integrated_time(chain, tol=0).mean() / 39
        print(f"| {length} | {ours:.2f} | {theirs:.2f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (burn_in, groups, times):
        table()
