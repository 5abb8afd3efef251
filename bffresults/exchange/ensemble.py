"""emcee's samplers and backends. emcee itself is not imported."""

import contextlib
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import BffResultsWarning, quoted
from ..io.emcee_file import read_emcee
from ..parameters.arrays import describe, worth_keeping


def file_of(source: Any, group: str | None) -> tuple[Any, str | None]:
    """The path and the group; no path for a backend in memory."""
    if isinstance(source, str | os.PathLike):
        return source, group
    backend = getattr(source, "backend", source)
    if not hasattr(backend, "get_chain"):
        raise TypeError(
            f"Expected emcee's sampler, its backend or its file, got {type(source).__name__}. "
            "For an array (steps, walkers, dim), use Results(chain, log_prob)."
        )
    return getattr(backend, "filename", None), group or getattr(backend, "name", None)


def emcee_arguments(source: Any, path: Any, group: str | None) -> dict[str, Any]:
    stored = _in_memory(source) if path is None else read_emcee(path, group)
    blobs = stored.pop("blobs")
    return stored | {"sample_stats": _blobs(blobs)}


def own_names(sampler: Any) -> dict[str, Any]:
    """From ``parameter_names``, which gives each name a column or a list of columns."""
    places = getattr(sampler, "parameter_names", None)
    if not isinstance(places, Mapping):
        return {}
    arrays = {name: describe(name, np.shape(place)) for name, place in places.items()}
    names = {
        int(column): label
        for name, place in places.items()
        for column, label in zip(np.ravel(place), arrays[name]["columns"], strict=True)
    }
    # Names may share a column. It takes the last, and an array that loses one is dissolved.
    labels = set(names.values())
    whole = {name: array for name, array in arrays.items() if labels.issuperset(array["columns"])}
    return {"names": [names[column] for column in sorted(names)], "arrays": worth_keeping(whole)}


def _in_memory(source: Any) -> dict[str, Any]:
    backend = getattr(source, "backend", source)
    # A sampler on another thread may add steps between these calls.
    if not (steps := getattr(backend, "iteration", 0)):
        raise ValueError("The sampler has saved no step yet. Run it first, with store=True.")
    blobs = backend.get_blobs()
    return {
        "chain": backend.get_chain()[:steps].copy(),
        "log_prob": backend.get_log_prob()[:steps].copy(),
        "blobs": None if blobs is None else blobs[:steps],
    }


def _unboxed(values: np.ndarray) -> np.ndarray:
    """emcee's manual has None where the log probability is -inf, which can make all objects."""
    with contextlib.suppress(ValueError, TypeError):  # arrays of several lengths, or no numbers
        if values.dtype == object:
            values = np.array(values.tolist())
        if values.dtype == object:
            values = values.astype(float)
    return values


def _blobs(blobs: np.ndarray | None) -> dict[str, np.ndarray]:
    if blobs is None:
        return {}
    named = {name: blobs[name] for name in blobs.dtype.names or ()} or {"blobs": blobs}
    named = {name: _unboxed(values) for name, values in named.items()}
    if others := [name for name, values in named.items() if values.dtype.kind not in "fiub"]:
        text = f"The blobs {quoted(others)} are not numbers, and are left out."
        warnings.warn(text, BffResultsWarning, stacklevel=4)
    return {name: values for name, values in named.items() if name not in others}
