"""Named arrays ``(chains, draws, ...)``, as most samplers give them."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ..errors import BffResultsWarning, listing, quoted, unknown_name
from ..parameters import fields
from ..parameters.arrays import Description, describe, worth_keeping
from ..parameters.records import DIVERGING
from ..stats.parts import CPU_BLOCK_VALUES
from ..stats.workers import in_parallel, spans
from ..tensors import Borrowed, as_array

LOG_PROB_KEYS, DIVERGING_KEYS = ("log_prob", "lp__"), (DIVERGING, "divergent__")
GROUPING = "From Pyro or NumPyro, pass get_samples(group_by_chain=True); for one chain, add [None]."
# More chains than draws, and so many, are likelier the draws of one chain of vectors.
SUSPECT_CHAINS = 100


def dict_arguments(
    samples: Any, log_prob: Any, divergences: Any, sample_stats: Mapping[str, Any] | None
) -> dict[str, Any]:
    given = dict(fields.mapping(samples, "samples"))
    if isinstance(log_prob, Mapping):
        raise ValueError("log_prob must be one array. Pass a dict of records as sample_stats=.")
    recorded = fields.mapping(sample_stats or {}, "sample_stats")
    if nested := [name for name, values in recorded.items() if isinstance(values, Mapping)]:
        text = f"The sample_stats {quoted(nested)} are not arrays, and are left out."
        warnings.warn(text, BffResultsWarning, stacklevel=3)
    stats = {
        name: _by_chain(values, f"sample_stats[{name!r}]")
        for name, values in recorded.items()
        if name not in nested
    }
    log_prob = _taken(given, LOG_PROB_KEYS, log_prob)
    divergences = _taken(given, DIVERGING_KEYS, divergences)
    variables = {name: _by_chain(values, repr(name)) for name, values in given.items()}
    arrays = {name: describe(name, v.shape[2:], v.dtype) for name, v in variables.items()}
    arguments = stacked(variables, arrays)
    draws, chains, _ = arguments["chain"].shape
    if chains > draws and chains >= SUSPECT_CHAINS:
        text = f"These samples are read as {chains:,} chains of {draws:,} draws. {GROUPING}"
        warnings.warn(text, BffResultsWarning, stacklevel=3)

    if log_prob is not None:
        log_prob = _by_chain(log_prob, "log_prob")
    elif "potential_energy" in stats:
        log_prob = -stats.pop("potential_energy")
    if isinstance(divergences, Mapping):
        stats[DIVERGING] = _flags(divergences, chains, draws)
    elif divergences is not None:
        stats[DIVERGING] = _by_chain(divergences, "divergences")
    return arguments | by_step(log_prob, stats, chains, draws)


def stacked(
    variables: Mapping[str, np.ndarray], arrays: Mapping[str, Description]
) -> dict[str, Any]:
    """``chain``, ``names`` and ``arrays``."""
    names = [column for name in variables for column in arrays[name]["columns"]]
    if not names:
        raise ValueError("There are no parameters among the samples.")
    shapes = {values.shape[:2]: name for name, values in variables.items()}
    if len(shapes) > 1:
        found = [f"{name!r} has {shape}" for shape, name in shapes.items()]
        raise ValueError(f"All parameters need the same (chains, draws), but {listing(found)}.")
    ((chains, draws),) = shapes
    require_samples(chains, draws)
    blocks = [values.reshape(chains, draws, -1).swapaxes(0, 1) for values in variables.values()]
    dtype = np.result_type(*{block.dtype for block in blocks})
    chain = np.empty((draws, chains, len(names)), dtype)
    in_parallel(
        lambda steps: np.concatenate([block[steps] for block in blocks], axis=2, out=chain[steps]),
        spans(draws, max(CPU_BLOCK_VALUES, 2000 * len(blocks)) // chain[0].size),
    )
    _require_equal_lengths(chain)
    return {"chain": chain, "names": names, "arrays": worth_keeping(arrays)}


def require_samples(chains: int, draws: int) -> None:
    if not chains * draws:
        raise ValueError(f"There are no samples: {chains} chains of {draws} draws.")


def by_step(
    log_prob: np.ndarray | None, stats: Mapping[str, np.ndarray], chains: int, draws: int
) -> dict[str, Any]:
    """``log_prob`` and ``sample_stats``."""
    for name, values in {**stats, "log_prob": log_prob}.items():
        if values is not None and values.shape[:2] != (chains, draws):
            raise ValueError(
                f"{name} has the shape {values.shape}, but the samples are {chains} chains of "
                f"{draws} draws."
            )
    return {
        "log_prob": None if log_prob is None else log_prob.swapaxes(0, 1).copy(),
        "sample_stats": {name: values.swapaxes(0, 1) for name, values in stats.items()},
    }


def chosen(present: Iterable[str], wanted: Iterable[str] | None) -> list[str]:
    known = list(present)
    names = known if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    if wanted is not None and (unknown := [name for name in names if name not in known]):
        raise ValueError(unknown_name(unknown[0], known))
    return names


def unequal_chains(lengths: Iterable[object], how: str) -> ValueError:
    return ValueError(
        f"The chains differ in length: {listing(list(lengths), 8)} draws. Leave out those that "
        f"did not finish, or cut all to the shortest with {how}."
    )


def _by_chain(data: Any, label: str) -> np.ndarray:
    if isinstance(data, list | tuple):
        lengths = [
            len(chain)
            for chain in data
            if isinstance(chain, list | np.ndarray | Tensor) and np.ndim(chain)
        ]
        if len(set(lengths)) > 1:
            raise unequal_chains(lengths, f"[:{min(lengths)}]")
    values = as_array(Borrowed(data), label)
    if values.ndim < 2:
        raise ValueError(
            f"{label} must have the shape (chains, draws, ...), got {values.shape}. {GROUPING}"
        )
    return values


def _taken(samples: dict[str, Any], keys: tuple[str, ...], argument: Any) -> Any:
    found = [samples.pop(key) for key in keys if key in samples]
    if len(found) + (argument is not None) > 1:
        raise ValueError(f"Give only one of {quoted(keys)}, in the samples or as an argument.")
    return found[0] if found else argument


def _flags(draws_by_chain: Mapping[Any, Any], chains: int, draws: int) -> np.ndarray:
    """From Pyro's lists of the draws that diverged."""
    flags, listed = np.zeros((chains, draws), bool), list(draws_by_chain.values())
    if len(listed) != chains or not all(0 <= draw < draws for row in listed for draw in row):
        raise ValueError(
            f"divergences must list draws below {draws} for each of {chains} chains, got "
            f"{draws_by_chain!r:.60}."
        )
    for row, diverged in zip(flags, listed, strict=True):
        row[list(diverged)] = True
    return flags


def _require_equal_lengths(chain: np.ndarray) -> None:
    """xarray and PyMC fill up a shorter chain with NaN."""
    if np.isnan(chain[-1]).all(1).any():
        is_padding = np.logical_and.accumulate(np.isnan(chain).all(2)[::-1])
        if len(set(lengths := (len(chain) - is_padding.sum(0)).tolist())) > 1:
            raise unequal_chains(
                lengths, f"[:, :{min(lengths)}], or isel(draw=slice({min(lengths)}))"
            )
