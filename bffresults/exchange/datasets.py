"""Read ArviZ's groups, which are xarray datasets. ArviZ itself is not imported."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import BffResultsWarning, quoted
from ..parameters.arrays import describe
from .round_trip import OURS, read_attribute, restored
from .variables import by_step, chosen, require_samples, stacked

POSTERIOR, STATS = GROUPS = ("posterior", "sample_stats")
SAMPLE_DIMS = ("chain", "draw")
LEFT_OUT = "left_out"
# Before these releases, ArviZ stores NumPyro's potential energy as lp without changing its sign.
# The classic package and arviz-base each give their version in an attribute of their own.
NUMPYRO_MENDED = {"arviz_version": (0, 23), "creation_library_version": (1, 3)}


def groups_of(data: Any) -> dict[str, Any]:
    """From a ``DataTree``, an ``InferenceData``, or a posterior alone."""
    if hasattr(data, "to_dataset") and hasattr(data, "children"):
        children = {name: node.to_dataset() for name, node in data.children.items()}
        return children or {POSTERIOR: data.to_dataset()}
    if hasattr(data, "data_vars"):
        return {POSTERIOR: data}
    if callable(getattr(data, "groups", None)):
        return {name: data[name] for name in data.groups()}
    raise TypeError(
        f"Expected ArviZ's InferenceData, a DataTree or a NetCDF file, got {type(data).__name__}. "
        "For a dict of arrays, use Results.from_dict."
    )


def arviz_arguments(groups: Mapping[str, Any], wanted: Iterable[str] | None) -> dict[str, Any]:
    if POSTERIOR not in groups:
        raise ValueError(f"There is no posterior group, only {quoted(groups) or 'an empty tree'}.")
    posterior, recorded = groups[POSTERIOR], groups.get(STATS)
    ours = read_attribute(posterior.attrs[OURS]) if OURS in posterior.attrs else {}
    renamed = ours.get("renamed", {})
    sampled, others = _sampled(posterior, chosen(posterior.data_vars, wanted))
    if not sampled:
        raise ValueError(
            "The posterior has no numbers with the dimensions 'chain' and 'draw'. Its dimensions "
            f"are {quoted(posterior.dims) or 'none'}."
        )
    if others:
        text = f"{quoted(others)} of the posterior: no number for each draw, and so left out."
        warnings.warn(text, BffResultsWarning, stacklevel=3)
    # Without draws, a file can declare any number of columns, and each would get a name.
    require_samples(*(posterior.sizes[dim] for dim in SAMPLE_DIMS))
    variables = {renamed.get(name, name): data for name, data in sampled.items()}
    arguments = stacked(
        {name: data.values for name, data in variables.items()},
        {name: _described(name, data, posterior) for name, data in variables.items()},
    )
    draws, chains, _ = arguments["chain"].shape
    stats = {}
    unread: list[str] = []
    if recorded is not None:
        recorded = _at_the_same_draws(recorded, posterior)
        found, unread = _sampled(recorded, recorded.data_vars)
        stats = {renamed.get(name, name): data.values for name, data in found.items()}
    log_prob = stats.pop("lp", None)
    if log_prob is not None and recorded is not None:
        is_pymcs = _is_pymcs_numpyro(posterior.attrs) and not _falls_with_energy(log_prob, stats)
        log_prob = -log_prob if is_pymcs or _holds_potential_energy(recorded.attrs) else log_prob
    arguments |= by_step(log_prob, stats, chains, draws)
    if ours:
        arguments = restored(arguments, ours, np.asarray(posterior["draw"]))
    left_out = [name for name in groups if name not in GROUPS]
    left_out += [f"{POSTERIOR}/{name}" for name in others] + [f"{STATS}/{name}" for name in unread]
    if left_out:
        arguments["info"] = arguments.get("info", {}) | {LEFT_OUT: left_out}
    return arguments


def _sampled(dataset: Any, names: Iterable[Any]) -> tuple[dict[str, Any], list[str]]:
    """The variables with numbers for each draw, as ``(chain, draw, ...)``, and the others."""
    sampled, others = {}, []
    for name in names:
        data = dataset.variables[name]
        if data.dtype.kind in "fiub" and set(SAMPLE_DIMS) <= set(data.dims):
            is_ordered = data.dims[:2] == SAMPLE_DIMS
            sampled[str(name)] = data if is_ordered else data.transpose(*SAMPLE_DIMS, ...)
        else:
            others.append(str(name))
    return sampled, others


def _described(name: str, data: Any, dataset: Any) -> dict[str, Any]:
    dims = list(map(str, data.dims[2:]))
    coords = {
        str(key): (list(map(str, coordinate.dims)), np.asarray(coordinate.values))
        for key, coordinate in (dataset.coords.variables.items() if dims else ())
        if coordinate.dims and set(coordinate.dims) <= set(data.dims[2:])
    }
    return describe(name, data.shape[2:], data.dtype, dims, coords)


def _at_the_same_draws(recorded: Any, posterior: Any) -> Any:
    """Users often cut the posterior alone."""
    labels = {
        dim: posterior.indexes[dim]
        for dim in SAMPLE_DIMS
        if dim in posterior.indexes and dim in recorded.indexes
        if not posterior.indexes[dim].equals(recorded.indexes[dim])
    }
    try:
        return recorded.sel(labels) if labels else recorded
    except KeyError:
        raise ValueError("sample_stats lacks some chains or draws of the posterior.") from None


def _is_pymcs_numpyro(attrs: Mapping[str, Any]) -> bool:
    """PyMC converts these runs itself, and stores the potential energy whatever ArviZ's version."""
    return attrs.get("inference_library") == "numpyro" and "sampling_time" in attrs


def _falls_with_energy(values: np.ndarray, stats: Mapping[str, np.ndarray]) -> bool:
    """A true log probability falls as the energy rises: PyMC or its user may have mended it."""
    energy = stats.get("energy")
    if energy is None or energy.shape != values.shape:
        return False
    with np.errstate(invalid="ignore"):
        return bool(((values - values.mean()) * (energy - energy.mean())).sum() < 0)


def _holds_potential_energy(attrs: Mapping[str, Any]) -> bool:
    return attrs.get("inference_library") == "numpyro" and any(
        tuple(map(int, re.findall(r"\d+", str(attrs[key]))[:2])) < mended
        for key, mended in NUMPYRO_MENDED.items()
        if key in attrs
    )
