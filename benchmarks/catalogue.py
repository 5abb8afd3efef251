"""The public calls that benchmarks.calls times, each with the peers that do the same work."""

from functools import cached_property, partial
from pathlib import Path

import arviz
import emcee
import getdist
import numpy as np
import pandas as pd
import torch
import yaml
from arviz_stats.base import array_stats
from bff.bayes.results import Results as BffResults

import bffresults as bff

from .models import CHARGE_WIDTH, neutral_charges, two_qois, unbounded
from .timing import OURS

NAME = "theta_0"
GRID = np.linspace(-4, 4, 512)
getdist.chains.print_load_details = False


class Case:
    """A workload in the layout of each package. The warm-up builds what a task needs."""

    def __init__(self, chain, log_prob, folder, device="cpu"):
        self.chain, self.log_prob, self.folder, self.device = chain, log_prob, Path(folder), device
        self.steps, self.walkers, self.dim = chain.shape
        self.flat = chain.reshape(-1, self.dim)
        self.names = [f"theta_{index}" for index in range(self.dim)]

    def ours(self, **options):
        return bff.Results(self.chain, self.log_prob, device=self.device, **options)

    def theirs(self):
        return BffResults(self.chain, self.log_prob, self.their_specs)

    def both(self):
        return [self.ours(), bff.Results(self.mirrored, self.log_prob, device=self.device)]

    @cached_property
    def mirrored(self):
        return -self.chain

    @cached_property
    def specs(self):
        return unbounded(self.dim)

    @cached_property
    def file(self):
        """With specs, since BFF opens no other file of ours."""
        path = self.folder / "results.pt"
        if not path.exists():
            self.ours(specs=self.specs).save(path)
        return path

    @cached_property
    def checkpoint(self):
        path = self.folder / "mcmc.ckpt"
        state = {"phase": "sampling", "converged": False, "warmup": 0, "thin": 1}
        state |= {"step": self.steps, "total_steps": self.steps}
        chain, log_prob = map(torch.from_numpy, (self.chain, self.log_prob))
        torch.save(state | {"chain": chain, "chain_logp": log_prob}, path)
        return path

    @cached_property
    def their_specs(self):
        return BffResults.load(self.file).specs

    @cached_property
    def columns(self):
        """``(dim, walkers, steps)``."""
        return np.ascontiguousarray(self.chain.T)

    @cached_property
    def variables(self):
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def dataset(self):
        """As one array, on which ArviZ is fastest."""
        return arviz.convert_to_dataset(np.moveaxis(self.columns, 0, 2))

    @cached_property
    def inference_data(self):
        return arviz_copy(self)

    @cached_property
    def backend(self):
        backend = emcee.backends.Backend()
        backend.reset(self.walkers, self.dim)
        backend.chain, backend.log_prob, backend.iteration = self.chain, self.log_prob, self.steps
        return backend

    @cached_property
    def prior(self):
        return bff.Priors([bff.Prior("normal", 0, 5)] * self.dim)

    @cached_property
    def qois(self):
        return two_qois(self.chain)

    @cached_property
    def charges(self):
        """Our specs, BFF's, and rows of explicit charges."""
        specs = neutral_charges(self.dim + 1)
        return specs, type(self.their_specs)(specs.to_dict()), CHARGE_WIDTH * self.flat

    @cached_property
    def table(self):
        return self.ours().summary()

    @cached_property
    def frame(self):
        return pd.DataFrame(self.table).T


def numpy_summary(c):
    rows = c.columns.reshape(c.dim, -1)
    modes = [grid[density.argmax()] for grid, density in map(arviz.kde, rows)]
    quantiles = np.quantile(rows, (0.16, 0.5, 0.84), axis=1)
    return rows.mean(1), rows.std(1), quantiles, modes, c.flat[c.log_prob.argmax()]


def three_errors(mcse, data):
    return [mcse(data, method=method) for method in ("mean", "sd", "median")]


def getdist_density(c):
    return getdist.MCSamples(samples=c.columns[0].reshape(-1, 1), names=[NAME]).get1DDensity(NAME)


def arviz_copy(c):
    """ArviZ keeps the arrays that it is given, where we copy them."""
    variables = {name: values.copy() for name, values in c.variables.items()}
    return arviz.from_dict(variables, sample_stats={"lp": c.log_prob.T.copy()})


def monitored(c):
    """An update at every step of a run that never passes."""
    monitor = bff.ConvergenceMonitor(ess_min=1e12, device=c.device)
    for steps in range(1, c.steps + 1):
        monitor.update(c.chain[:steps], c.log_prob[:steps])


def beside_bff(call):
    return {OURS: lambda c: call(c.ours(), c), "BFF": lambda c: call(c.theirs(), c)}


def draw(distribution):
    return beside_bff(lambda run, c: run.draw(10, distribution=distribution, seed=0))


def on_specs(method):
    return {
        OURS: lambda c: getattr(c.charges[0], method)(c.charges[2]),
        "BFF": lambda c: getattr(c.charges[1], method)(c.charges[2]),
    }


def export(method, **options):
    return {
        OURS: lambda c: getattr(c.table, method)(),
        "pandas": lambda c: getattr(c.frame, method)(**options),
    }


CALLS = {
    "Results()": beside_bff(lambda run, c: run),
    "load": {
        OURS: lambda c: bff.Results.load(c.file, c.device),
        "BFF": lambda c: BffResults.load(c.file),
    },
    "save": {
        OURS: lambda c: c.ours(specs=c.specs).save(c.folder / "ours.pt"),
        "BFF": lambda c: c.theirs().save(c.folder / "theirs.pt"),
    },
    "to": {OURS: lambda c: c.ours().to(c.device)},
    "diagnostics": {OURS: lambda c: c.ours().diagnostics()},
    "diagnose": {OURS: lambda c: bff.diagnose(c.chain, c.log_prob, device=c.device)},
    "check": {OURS: lambda c: c.ours().check(), "diagnostics": lambda c: c.ours().diagnostics()},
    "summary": {OURS: lambda c: c.ours().summary(), "NumPy and ArviZ": numpy_summary},
    "write_summary": beside_bff(lambda run, c: run.write_summary(c.folder / "summary.yaml")),
    "hdi": {
        OURS: lambda c: c.ours().hdi(0.9),
        "ArviZ, multimodal": lambda c: arviz.hdi(c.dataset, 0.9, multimodal=True),
    },
    "hdi, beside one interval": {
        OURS: lambda c: c.ours().hdi(0.9),
        "ArviZ, shortest": lambda c: arviz.hdi(c.dataset, 0.9),
    },
    "mcse": {
        OURS: lambda c: c.ours().mcse(),
        "ArviZ": lambda c: three_errors(arviz.mcse, c.dataset),
        "arviz-stats": lambda c: three_errors(array_stats.mcse, c.columns),
    },
    "density": {
        OURS: lambda c: c.ours().density(NAME),
        "ArviZ": lambda c: arviz.kde(c.columns[0].ravel()),
        "GetDist": getdist_density,
    },
    "covariance": {
        OURS: lambda c: c.ours().covariance(),
        "NumPy": lambda c: np.cov(c.flat.T, ddof=0),
    },
    "correlation": {
        OURS: lambda c: c.ours().correlation(),
        "NumPy": lambda c: np.corrcoef(c.flat.T),
    },
    "map": beside_bff(lambda run, c: run.map),
    "samples": beside_bff(lambda run, c: run.samples),
    "results[name]": beside_bff(lambda run, c: run[NAME]),
    "draw, representative": {OURS: lambda c: c.ours().draw(10, seed=0)},
    **{f"draw, {name}": draw(name) for name in ("empirical", "normal", "kde", "uniform")},
    "walker_stats": {OURS: lambda c: c.ours().walker_stats()},
    "autocorr_time": {
        OURS: lambda c: c.ours().autocorr_time(),
        "emcee": lambda c: emcee.autocorr.integrated_time(c.chain, tol=0),
    },
    "select": {OURS: lambda c: c.ours().select(c.steps // 10, 2)},
    "select, auto": {OURS: lambda c: c.ours().select("auto")},
    "concat": {OURS: lambda c: bff.Results.concat(c.both())},
    "derive": {OURS: lambda c: c.ours().derive({"product": lambda r: r[NAME] * r["theta_1"]})},
    "compare": {OURS: lambda c: bff.compare(c.both())},
    "ConvergenceMonitor": {OURS: monitored},
    "to_arviz": {OURS: lambda c: c.ours().to_arviz(), "ArviZ": arviz_copy},
    "to_netcdf": {
        OURS: lambda c: c.ours().to_netcdf(c.folder / "ours.nc"),
        "ArviZ": lambda c: arviz_copy(c).to_netcdf(str(c.folder / "theirs.nc"), compress=False),
    },
    "to_pandas": {
        OURS: lambda c: c.ours().to_pandas(),
        "pandas": lambda c: pd.DataFrame(c.flat, columns=c.names, dtype=float, copy=True),
    },
    "from_dict": {
        OURS: lambda c: bff.Results.from_dict(c.variables, c.log_prob.T, device=c.device),
        "ArviZ": arviz_copy,
    },
    "from_arviz": {
        OURS: lambda c: bff.Results.from_arviz(c.inference_data, device=c.device),
        "xarray": lambda c: c.inference_data.posterior.to_dataarray(),
    },
    "from_emcee": {OURS: lambda c: bff.Results.from_emcee(c.backend, device=c.device)},
    "from_checkpoint": {
        OURS: lambda c: bff.Results.from_checkpoint(c.checkpoint, device=c.device),
        "torch.load": lambda c: torch.load(c.checkpoint, weights_only=True),
    },
    "qoi_influence": {OURS: lambda c: c.ours(prior=c.prior, **c.qois).qoi_influence()},
    "prior_density": {OURS: lambda c: c.ours(prior=c.prior).prior_density(NAME, GRID)},
    "prior_density, in force": {
        OURS: lambda c: c.ours(prior=c.prior).prior_density(NAME, GRID, in_force=True)
    },
    "uncertainty": {OURS: lambda c: c.ours().uncertainty(lambda x: -0.5 * (x**2).sum(1))},
    "Specs.complete": on_specs("complete"),
    "Specs.is_valid": on_specs("is_valid"),
    "Priors.log_prob": {OURS: lambda c: c.prior.log_prob(c.flat)},
    "_repr_html_": {OURS: lambda c: c.ours()._repr_html_()},
    "Table, text": {OURS: lambda c: str(c.table), "pandas": lambda c: c.frame.to_string()},
    "Table, HTML": {OURS: lambda c: c.table._repr_html_(), "pandas": lambda c: c.frame.to_html()},
    "Table.to_markdown": {OURS: lambda c: c.table.to_markdown()},
    "Table.to_latex": export("to_latex"),
    "Table.to_csv": export("to_csv"),
    "Table.to_json": export("to_json", orient="index", double_precision=15),
    "Table.to_yaml": {
        OURS: lambda c: c.table.to_yaml(),
        "PyYAML": lambda c: yaml.dump(dict(c.table), Dumper=yaml.CSafeDumper, sort_keys=False),
    },
}

# The most columns for a call, or for one of its peers.
MOST_COLUMNS = {
    # Each takes a matrix of all pairs.
    **dict.fromkeys(["covariance", "correlation", "uncertainty"], 2000),
    **dict.fromkeys([("draw, normal", "BFF"), ("draw, kde", "BFF")], 2000),
    # Nobody gives ArviZ so many scalar variables.
    **dict.fromkeys(["to_netcdf", "from_arviz"], 2000),
    **dict.fromkeys([("to_arviz", "ArviZ"), ("from_dict", "ArviZ")], 2000),
    # These would take most of a run.
    ("write_summary", "BFF"): 50,
    ("mcse", "ArviZ"): 2000,
}


def tasks(call, case, peers=True):
    """Empty where the call makes no sense."""
    return {
        label: partial(run, case)
        for label, run in CALLS[call].items()
        if (peers or label == OURS)
        and all(case.dim <= MOST_COLUMNS.get(key, np.inf) for key in (call, (call, label)))
    }
