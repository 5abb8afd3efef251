"""CmdStan's chains, one in each file, as one run."""

import glob
import math
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BffResultsWarning, opening, quoted
from ..io.cmdstan_file import StanChain, read_cmdstan
from ..parameters.arrays import Description, describe, numbered_dims
from .variables import chosen, unequal_chains

# Stan's names for what it records, and ArviZ's.
STATS = {
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "n_divergent__": "diverging",
}


def cmdstan_arguments(
    paths: Any, variables: Iterable[str] | None, truncate: bool
) -> dict[str, Any]:
    files = _files(paths)
    chains = []
    for file in files:
        with opening(file):
            chains.append(read_cmdstan(file))
    _require_one_run(files, chains)
    lengths = [len(chain.draws) for chain in chains]
    if len(set(lengths)) > 1 and not truncate:
        counts = (f"{file.name} has {n:,}" for file, n in zip(files, lengths, strict=True))
        raise unequal_chains(counts, "from_cmdstan(paths, truncate=True), or --truncate")
    if cut := [file.name for file, chain in zip(files, chains, strict=True) if chain.is_cut]:
        text = f"The last row of {quoted(cut)} is only half written, and is left out."
        warnings.warn(text, BffResultsWarning, stacklevel=3)

    def gathered(places: Any) -> np.ndarray:
        return np.stack([chain.draws[: min(lengths), places] for chain in chains], axis=1)

    columns, settings = chains[0].columns, chains[0].settings
    stats = {
        STATS.get(name, name.removesuffix("__")): gathered(place)
        for place, name in enumerate(columns)
        if name.endswith("__")
    }
    log_prob = stats.pop("lp")
    places, names, arrays = _parameters(columns, variables)
    is_adjacent = places[-1] - places[0] == len(places) - 1
    numbers = {"warmup": settings.get("num_warmup"), "thin": settings.get("thin")}
    mcmc = {key: int(text) for key, text in numbers.items() if text and text.isdecimal()}
    return {
        "chain": gathered(slice(places[0], places[-1] + 1) if is_adjacent else places),
        # Stan writes zeros where it has sampled no density.
        "log_prob": log_prob if log_prob.any() else None,
        "names": names,
        "arrays": arrays,
        "sample_stats": stats,
        "info": {"model": settings.get("model"), "mcmc": mcmc | {"n_walkers": len(chains)}},
    }


def _files(paths: Any) -> list[Path]:
    """A folder or a pattern stands for its CSV files, in the order of their numbers."""
    files = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        if path.is_dir():
            found = list(path.glob("*.csv"))
        elif glob.has_magic(str(path)) and not path.exists():
            found = list(map(Path, glob.glob(str(path))))
        else:
            found = [path]
        if not found:
            raise FileNotFoundError(f"There is no CSV file in {os.fspath(given)!r}.")
        files += sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
    if not files:
        raise ValueError("Expected the CSV file of at least one chain, got none.")
    return files


def _require_one_run(files: list[Path], chains: list[StanChain]) -> None:
    first = chains[0]
    seen: dict[bytes, Path] = {}
    for file, chain in zip(files, chains, strict=True):
        pair = f"{files[0]} and {file} are not chains of one run"
        if chain.columns != first.columns:
            odd = sorted(set(chain.columns) ^ set(first.columns))
            cause = f"only one has {quoted(odd)}" if odd else "their columns are in another order"
            raise ValueError(f"{pair}: {cause}.")
        if len(models := {one.settings.get("model") for one in (first, chain)} - {None}) > 1:
            raise ValueError(f"{pair}: their models are {quoted(sorted(models, key=str))}.")
        if (start := chain.draws[:3].tobytes()) in seen and chain.draws[:, 0].any():
            raise ValueError(f"{seen[start]} and {file} hold the same draws. Leave one out.")
        seen[start] = file


def _parameters(
    columns: list[str], variables: Iterable[str] | None
) -> tuple[list[int], list[str], dict[str, Description]]:
    """The places and the names of the columns, with ``y.2.3`` as ``y[2,3]``, and their arrays."""
    members: dict[str, list[int]] = {}
    for place, column in enumerate(columns):
        if not column.endswith("__"):
            members.setdefault(column.partition(".")[0], []).append(place)
    names, arrays = {}, {}
    for name in chosen(members, variables):
        indices = [columns[place].split(".")[1:] for place in members[name]]
        for place, index in zip(members[name], indices, strict=True):
            names[place] = f"{name}[{','.join(index)}]" if index else name
        axes = [list(dict.fromkeys(labels)) for labels in zip(*indices, strict=False)]
        shape = list(map(len, axes))
        # An array of tuples need not be regular. Its columns then stay scalars.
        if shape and set(map(len, indices)) == {len(shape)} and math.prod(shape) == len(indices):
            dims = numbered_dims(name, len(axes))
            coords = {dim: ([dim], _labels(axis)) for dim, axis in zip(dims, axes, strict=True)}
            arrays[name] = describe(name, shape, float, dims, coords)
    if not names:
        raise ValueError("The chains hold no parameter, only the sampler's own columns.")
    places = sorted(names)
    return places, [names[place] for place in places], arrays


def _labels(texts: list[str]) -> np.ndarray:
    """Numbers from 1, or the parts of a complex number."""
    return np.array(list(map(int, texts)) if all(map(str.isdecimal, texts)) else texts)
