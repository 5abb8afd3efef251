"""Results: puts names on a run's tensors and delegates the work."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from . import memory
from .checks.advice import Trimming, advised
from .checks.evidence import Evidence, gather_evidence
from .checks.thresholds import Settings
from .checks.verdict import Verdict
from .checks.walkers import walker_table
from .display import formats
from .display.overview import overview_html
from .display.table import Table
from .draws import options
from .errors import quoted, unknown_name
from .estimates import MOST_CURVES, Estimate, estimate
from .exchange import importing
from .io.atomic import PathLike
from .io.plain import copied
from .io.results_file import write_results
from .lazy import LazyMethod
from .parameters import fields
from .parameters.arrays import by_column, check_arrays, expanded, read_arrays
from .parameters.columns import Columns
from .parameters.prior_in_force import PriorInForce
from .parameters.priors import Priors
from .parameters.qoi import read_index, read_likelihoods
from .parameters.records import DIVERGING, read_derived, read_groups, read_sample_stats
from .parameters.space import LOG_PROB, ParameterSpace
from .parameters.specs import Specs
from .processing import joining, trimming
from .stats import convergence, intervals, scans, summaries
from .stats.parts import as_part, is_large, states_at
from .stats.workers import on_one_thread
from .tensors import (
    Borrowed,
    Device,
    as_chain,
    as_log_prob,
    compute_device,
    placed,
    read_only,
    requested_device,
    standalone,
)

if TYPE_CHECKING:
    from . import diagnostics as timing
    from . import influence, laplace
    from .draws import drawing
    from .exchange import exporting
    from .plots import corner, files, marginals, qoi_marginals, rank, trace
    from .processing import deriving, selecting
    from .report import page
    from .stats.influence import Influence


class Results:
    """The chains of one run, with their summaries, diagnostics and draws. It never changes.

    Args:
        chain: ``(steps, walkers, dim)`` after warmup: the explicit parameters, then the logarithm
            of each learned noise. Copied, and kept as a tensor in its dtype. Do not modify it.
        log_prob: ``(steps, walkers)``, likewise. Without it there is no MAP.
        specs: a force field's bounds and charge constraints: ``Specs``, a mapping or a path.
        prior: one ``Prior`` for each column of the chain.
        nuisances: the quantities of interest (QoIs) whose noise was learned, in column order.
        qoi: QoI → its settings.
        qoi_index: the positions ``step * walkers + walker`` of ``qoi_log_likelihood``.
        qoi_log_likelihood: QoI → its log likelihood at those positions.
        info: free-form plain data.
        names: without specs, the columns' names in order; ``theta_0…`` by default.
        bounds: without specs, name → (lower, upper) for any of the names.
        derived: name → ``(steps, walkers)``, further columns such as ``derive`` computes.
        sample_stats: name → ``(steps, walkers, ...)``, what the sampler recorded of each state.
            ``diverging`` marks divergent transitions.
        groups: for each walker, the number of the independent run that it belongs to.
        arrays: which columns form arrays, as the readers of other samplers' output set it.
        device: ``"cpu"``, ``"cuda[:n]"``, or ``"auto"`` for CUDA where it pays.
    """

    def __init__(
        self,
        chain: Any,
        log_prob: Any = None,
        specs: Any = None,
        prior: Iterable[Any] | None = None,
        nuisances: Sequence[str] = (),
        qoi: Mapping[str, Mapping[str, Any]] | None = None,
        qoi_index: Any = None,
        qoi_log_likelihood: Mapping[str, Any] | None = None,
        info: Mapping[str, Any] | None = None,
        *,
        names: Iterable[str] | None = None,
        bounds: Mapping[str, Any] | None = None,
        derived: Mapping[str, Any] | None = None,
        sample_stats: Mapping[str, Any] | None = None,
        groups: Iterable[int] | None = None,
        arrays: Mapping[str, Any] | None = None,
        device: Device = "auto",
    ) -> None:
        self._device = requested_device(device)
        self._chain = placed(as_chain(chain), self._device)
        self._log_prob = None if log_prob is None else as_log_prob(log_prob, self._chain)
        steps, walkers, dim = self._chain.shape
        self.n_samples = steps * walkers
        self._derived = read_derived(derived, self._chain)
        self.derived_names = tuple(self._derived)
        self.sample_stats = read_sample_stats(sample_stats, steps, walkers)
        self.groups = read_groups(groups, walkers)
        self.info: dict[str, Any] = copied(fields.mapping(info or {}, "info", text_keys=False))

        self._arrays = read_arrays(arrays)
        bounds = by_column(fields.mapping(bounds or {}, "bounds"), self._arrays)
        self.specs = None if specs is None else Specs(specs)
        signed = self.info.get("specifications_fingerprint") is not None
        self._space = ParameterSpace(
            dim, self.specs, nuisances, names, bounds, derived=self.derived_names, signed=signed
        )
        self.names = self._space.names
        self.explicit_names = self._space.explicit_names
        self.implicit_names = self._space.implicit_names
        self.nuisances = self._space.nuisances
        self.nuisance_names = self._space.nuisance_names
        check_arrays(self._arrays, self.names)
        self._log_prob_row = () if log_prob is None else (LOG_PROB,)

        self.prior = None if prior is None else Priors(prior)
        if self.prior is not None:
            self._space.check_prior(self.prior)
        self.qoi: dict[str, dict[str, Any]] = copied(fields.mapping(qoi or {}, "qoi"))
        self.qoi_index = read_index(qoi_index, self.n_samples)
        self.qoi_log_likelihood = read_likelihoods(qoi_log_likelihood, self.qoi_index)
        self._estimated: dict[str, Estimate] = {}
        self._looked_up: dict[str, np.ndarray] = {}

    load = classmethod(importing.load)
    from_checkpoint = classmethod(importing.from_checkpoint)
    from_emcee = classmethod(importing.from_emcee)
    from_cmdstan = classmethod(importing.from_cmdstan)
    from_arviz = classmethod(importing.from_arviz)
    from_dict = classmethod(importing.from_dict)
    concat = staticmethod(joining.concat)

    def save(self, fn_out: PathLike) -> None:
        """Write one file. If that fails, a file already there stays as it was."""
        write_results(fn_out, self._arguments())

    def to(self, device: Device) -> "Results":
        """The same run on another device."""
        return self._sharing(self._arguments(), device)

    @property
    def chain(self) -> Tensor:
        """``(steps, walkers, dim)`` in the dtype given. Do not modify it."""
        return memory.unchanged(self._chain)

    @property
    def log_prob(self) -> Tensor | None:
        """``(steps, walkers)``, or None. Do not modify it."""
        return None if self._log_prob is None else memory.unchanged(self._log_prob)

    @cached_property
    def samples(self) -> np.ndarray:
        """``(n_samples, len(names))`` in float64, step by step, with each noise as sigma."""
        return read_only(self._columns(self.names, here=True).matrix(self.names))

    @property
    def map(self) -> dict[str, float]:
        """The state with the highest finite log probability."""
        (state,) = self._physical(np.array([self._map_index()]))
        return dict(zip(self.names, state.tolist(), strict=True))

    @property
    def divergences(self) -> int | None:
        """How many transitions diverged; None if the sampler does not record that."""
        diverging = self.sample_stats.get(DIVERGING)
        return None if diverging is None else int(diverging.sum())

    def summary(self) -> Table:
        """name → ``mean, std, median, q16, q84, mode, map``. Without a MAP, ``map`` is NaN."""
        best = dict.fromkeys(self.names, math.nan) if self._best is None else self.map
        rows = ([*row, best[name]] for name, row in zip(self.names, self._summary, strict=True))
        return Table.of(self.names, (*summaries.SUMMARY, "map"), rows, formats.summary_cell)

    def write_summary(self, fn_out: PathLike) -> None:
        """Write ``summary()`` as YAML."""
        self.summary().to_yaml(fn_out)

    def covariance(self) -> Table:
        """name → name → covariance, with divisor N. ``np.asarray`` gives the matrix."""
        return Table.of(self.names, self.names, self._covariance.tolist())

    def correlation(self) -> Table:
        """name → name → Pearson's correlation. ``np.asarray`` gives the matrix."""
        rows = on_one_thread(partial(summaries.correlation, self._covariance)).tolist()
        return Table.of(self.names, self.names, rows, formats.fraction_cell)

    def hdi(self, prob: float = options.CONFIDENCE) -> dict[str, list[tuple[float, float]]]:
        """name → the intervals of highest density that together hold ``prob`` of the mass."""
        columns = self._columns(self.names)
        support = self._space.support(columns.names)
        found = intervals.hdi(columns.parts, support, fields.probability(prob, "prob"))
        return dict(zip(self.names, (found[i] for i in columns.places(self.names)), strict=True))

    def mcse(self) -> Table:
        """name → the Monte Carlo standard error of its ``mean``, ``std`` and ``median``."""
        columns = self._columns(self.names)
        rows = columns.rows(summaries.mcse(columns.parts), self.names)
        return Table.of(self.names, summaries.MCSE, rows, formats.error_cell)

    def density(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The marginal density as (grid, values). The grid ascends, but not evenly."""
        grid, values = self._estimates([name])[0].curve
        return grid.copy(), values.copy()

    def prior_density(self, name: str, grid: Any, *, in_force: bool = False) -> np.ndarray | None:
        """The prior of a column of the chain, not cut by bounds; None if ``name`` has none.

        With ``in_force``, the marginal prior of any name, cut by the bounds and the constraints.
        """
        if name not in self and name not in self._space.column_names:
            raise KeyError(unknown_name(name, self.names))
        return self._prior_in_force.density(name, np.array(grid, dtype=float), cut=in_force)

    def diagnostics(self, names: Iterable[str] | None = None) -> Table:
        """name → rank-normalized split ``rhat``, ``ess_bulk`` and ``ess_tail``.

        By default for the chain's columns, the derived ones and ``log_prob``; on request for any
        of ``self.names``.
        """
        if names is None:
            names = (*self._space.column_names, *self.derived_names, *self._log_prob_row)
        wanted = expanded([names] if isinstance(names, str) else names, self._arrays)
        rows: list[list[float]] = []
        if wanted:
            columns = self._columns(wanted, sampler_rows=True)
            rows = columns.rows(convergence.diagnose(columns.parts), wanted)
        return Table.of(wanted, convergence.DIAGNOSTICS, rows, formats.diagnostics_cell)

    def check(self, rhat_tol: float | None = None, ess_min: float | None = None) -> Verdict:
        """Whether to trust the run. Thresholds default to the run's own, else 1.01 and 400."""
        settings = Settings.of(self.info, rhat_tol, ess_min)
        return advised(self._evidence, settings, lambda: self._trimming)

    def walker_stats(self) -> Table:
        """walker → ``acceptance``, ``longest_stay``, ``mean_log_prob`` and ``offset``."""
        return walker_table(self._evidence)

    if TYPE_CHECKING:
        autocorr_time = timing.autocorr_time
        draw = drawing.draw
        qoi_influence = influence.qoi_influence
        select = selecting.select
        derive = deriving.derive
        to_arviz = exporting.to_arviz
        to_netcdf = exporting.to_netcdf
        to_pandas = exporting.to_pandas
        uncertainty = laplace.uncertainty
        plot_marginals = marginals.plot_marginals
        plot_qoi_marginals = qoi_marginals.plot_qoi_marginals
        plot_corner = corner.plot_corner
        plot_trace = trace.plot_trace
        plot_rank = rank.plot_rank
        write_figures = files.write_figures
        write_report = page.write_report
    else:
        autocorr_time = LazyMethod("diagnostics")
        draw = LazyMethod("draws.drawing")
        qoi_influence = LazyMethod("influence")
        select = LazyMethod("processing.selecting")
        derive = LazyMethod("processing.deriving")
        to_arviz = LazyMethod("exchange.exporting")
        to_netcdf = LazyMethod("exchange.exporting")
        to_pandas = LazyMethod("exchange.exporting")
        uncertainty = LazyMethod("laplace")
        plot_marginals = LazyMethod("plots.marginals")
        plot_qoi_marginals = LazyMethod("plots.qoi_marginals")
        plot_corner = LazyMethod("plots.corner")
        plot_trace = LazyMethod("plots.trace")
        plot_rank = LazyMethod("plots.rank")
        write_figures = LazyMethod("plots.files")
        write_report = LazyMethod("report.page")

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._looked_up:
            return self._looked_up[name]
        array = None if name in self else self._arrays.get(name)
        names, shape = (array["columns"], array["shape"]) if array else ([name], ())
        values = read_only(self._columns(names, here=True).matrix(names).reshape(-1, *shape))
        if not is_large(self.chain):
            self._looked_up[name] = values
        return values

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def _ipython_key_completions_(self) -> tuple[str, ...]:
        return self.names

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(
                f"A Results does not change. Build a new one with the {name} you want."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        log_prob = None if self.log_prob is None else standalone(self.log_prob)
        return vars(self) | {"_chain": standalone(self.chain), "_log_prob": log_prob}

    def __repr__(self) -> str:
        steps, walkers, _ = self._chain.shape
        return (
            f"Results({steps:,} steps × {walkers:,} walkers, "
            f"{str(self._chain.dtype).removeprefix('torch.')} "
            f"on {self._chain.device}: {quoted(self.names, 12)})"
        )

    def _repr_html_(self) -> str:
        return overview_html(
            repr(self), self.check()._repr_html_(), self.summary(), len(self.names)
        )

    @classmethod
    def _sharing(cls, arguments: dict[str, Any], device: Device) -> "Results":
        """Build a run on tensors that nobody else can change."""
        tensors: dict[str, Any] = {
            key: Borrowed(arguments[key])
            for key in ("chain", "log_prob")
            if arguments.get(key) is not None
        }
        return cls(**arguments | tensors, device=device)

    def _with(self, **changes: Any) -> "Results":
        return self._sharing(self._arguments() | changes, self._device or "auto")

    def _without_likelihoods(self) -> "Results":
        """For a trial selection, which needs none and must not fail on those it cannot place."""
        return self._with(qoi_index=None, qoi_log_likelihood=None)

    def _arguments(self) -> dict[str, Any]:
        return {
            "chain": self.chain,
            "log_prob": self.log_prob,
            "specs": self.specs and self.specs.to_dict(),
            "prior": self.prior and self.prior.to_dicts(),
            "nuisances": list(self.nuisances),
            "qoi": self.qoi,
            "qoi_index": self.qoi_index,
            "qoi_log_likelihood": self.qoi_log_likelihood,
            "info": self.info,
            "names": None if self.specs else list(self.explicit_names),
            "bounds": {name: list(ends) for name, ends in self._space.own_bounds.items()},
            "derived": self._derived,
            "sample_stats": self.sample_stats,
            "groups": self.groups,
            "arrays": self._arrays,
        }

    def _columns(
        self, names: Iterable[str], *, sampler_rows: bool = False, here: bool = False
    ) -> Columns:
        """On the device to compute on, or with ``here`` where the run is."""
        device = self.chain.device if here else compute_device(self.chain, self._device)
        chain, derived = as_part(self.chain, device), as_part(self._derived.stacked, device)
        log_prob = None
        if sampler_rows and self.log_prob is not None:
            log_prob = as_part(self.log_prob[..., None], device)
        return self._space.columns(chain, derived, names, log_prob, sampler_rows=sampler_rows)

    def _physical(self, positions: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
        """These rows of ``samples``, or of other ``names``."""
        parts, names = [as_part(self.chain), as_part(self._derived.stacked)], names or self.names
        chain, derived = states_at(parts, *np.divmod(positions[:, None], self.chain.shape[1]))
        return self._space.columns(chain, derived, names, sampler_rows=True).matrix(names)

    def _map_index(self) -> int:
        if self.log_prob is None:
            raise ValueError(
                "There is no MAP: this run holds no log probability. Use the medians of "
                "summary(), or build the run with log_prob=."
            )
        if self._best is None:
            raise ValueError(
                "There is no MAP: no state has a finite log_prob. Check the model that gave it."
            )
        return self._best

    @cached_property
    def _best(self) -> int | None:
        return None if self.log_prob is None else scans.best_state(as_part(self.log_prob))

    @cached_property
    def _summary(self) -> list[list[float]]:
        if len(self.names) <= MOST_CURVES:
            return [found.numbers for found in self._estimates(self.names)]
        found = estimate(self._columns(self.names), self._space, curves=False)
        return [found[name].numbers for name in self.names]

    def _estimates(self, names: Sequence[str]) -> list[Estimate]:
        if missing := [name for name in names if name not in self._estimated]:
            columns = self._columns(missing, sampler_rows=True)
            self._estimated.update(estimate(columns, self._space, curves=True))
        return [self._estimated[name] for name in names]

    @cached_property
    def _covariance(self) -> Tensor:
        columns = self._columns(self.names)
        places = columns.places(self.names)
        found = summaries.covariance(columns.parts).cpu().numpy()
        return torch.from_numpy(found[np.ix_(places, places)])

    @cached_property
    def _influence(self) -> dict[str, tuple[np.ndarray, "Influence"]]:
        from .influence import measure

        return measure(self)

    @cached_property
    def _prior_in_force(self) -> PriorInForce:
        return PriorInForce(self._space, self.prior)

    @cached_property
    def _evidence(self) -> Evidence:
        return self._evidence_of(slice(None), None)

    def _evidence_of(self, steps: slice, walkers: list[int] | None) -> Evidence:
        """Of a part of the run, which is not copied if the run is large."""
        names = (*self._space.as_sampled(self.names), *self._log_prob_row)
        columns = self._columns(names, sampler_rows=True).cut(steps, walkers)
        kept = slice(None) if walkers is None else walkers
        stats = {name: values[steps, kept] for name, values in self.sample_stats.items()}
        groups = read_groups(self.groups and np.array(self.groups)[kept], columns.parts[0].shape[1])
        return gather_evidence(columns, self._space, stats, groups)

    @cached_property
    def _trimming(self) -> Trimming | None:
        return trimming.find_trimming(self)
