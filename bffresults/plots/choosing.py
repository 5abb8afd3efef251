"""The parameters and the samples that a figure was asked for."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from ..errors import unknown_name
from ..parameters.arrays import expanded
from ..parameters.columns import Columns
from ..processing.labelling import require_run, shared_names
from ..stats.parts import thinned

if TYPE_CHECKING:
    from ..results import Results

MOST_PARAMETERS = 400


def chosen_names(
    results: "Results", names: Any, most: int = MOST_PARAMETERS, *, sampler_rows: bool = False
) -> list[str]:
    """The names asked for, by default all. Log noises may be among them.

    With ``sampler_rows`` so may the log probability, and both are in the default.
    """
    if isinstance(results, list | tuple | dict):
        raise TypeError(
            "This figure takes one run. plot_marginals and plot_corner overlay several."
        )
    require_run(results)
    extra = results._log_prob_row if sampler_rows else ()
    if names is None and sampler_rows:
        names = [*results._space.as_sampled(results.names), *extra]
    elif names is None:
        names = results.names
    chosen = expanded([names] if isinstance(names, str) else names, results._arrays)
    known = {*results.names, *results._space.log_noise_names, *extra}
    for name in chosen:
        if name not in known:
            raise KeyError(unknown_name(name, (*results.names, *extra)))
    if not chosen or len(set(chosen) - set(extra)) > most:
        raise ValueError(
            f"This figure shows 1 to {most} parameters, got {len(chosen):,}. Choose some with "
            "names= (--name)."
        )
    return chosen


def overlaid_names(runs: Sequence["Results"], names: Any, most: int = MOST_PARAMETERS) -> list[str]:
    """The names asked for, by default all that the runs share."""
    names = shared_names(runs) if names is None else names
    for run in runs:
        names = chosen_names(run, names, most)
    return list(names)


def sampled_columns(results: "Results", names: Iterable[str], max_samples: Any) -> Columns:
    """At most ``max_samples`` states, at even steps from as many walkers as possible."""
    columns = results._columns(names, sampler_rows=True)
    if max_samples is None or max_samples == -1:
        return columns
    if not isinstance(max_samples, Real) or float(max_samples) % 1 or max_samples < 2:
        raise ValueError(
            f"max_samples must be an integer above 1, or None or -1 for all; got {max_samples!r}."
        )
    if float(max_samples) >= results.n_samples:
        return columns
    return Columns(thinned(columns.parts, int(float(max_samples))), columns.names)
