"""A run as ArviZ's groups, and as a pandas table."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..errors import optional
from ..io.atomic import PathLike
from ..io.netcdf_file import PACKAGES, write_netcdf
from ..parameters.arrays import coordinates, describe, numbered_dims
from ..parameters.space import LOG_PROB
from ..stats.parts import fill
from ..tensors import as_array
from .datasets import POSTERIOR, SAMPLE_DIMS, STATS
from .round_trip import OURS, our_attribute, our_stats

if TYPE_CHECKING:
    from ..results import Results


def to_arviz(results: "Results") -> Any:
    """An ``InferenceData`` with ArviZ 0.x installed, and a ``DataTree`` with 1.x."""
    arviz = optional("arviz", "to_arviz")
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**_groups(results))
    return optional("xarray", "to_arviz").DataTree.from_dict(_groups(results))


def to_netcdf(results: "Results", path: PathLike) -> None:
    """Write a file that ArviZ opens. If that fails, a file already there stays as it was."""
    write_netcdf(path, _groups(results))


def to_pandas(results: "Results") -> Any:
    """A row for each step and walker: ``names``, ``log_prob``, and the scalar ``sample_stats``."""
    pandas = optional("pandas", "to_pandas")
    steps, walkers, _ = results.chain.shape
    levels = [pandas.RangeIndex(steps), pandas.RangeIndex(walkers)]
    codes = np.indices((steps, walkers), np.int32).reshape(2, -1)
    index = pandas.MultiIndex(levels, codes, names=["step", "walker"], verify_integrity=False)
    samples = results._columns(results.names, here=True).matrix(results.names)
    frame = pandas.DataFrame(samples, index, list(results.names), copy=False)
    for name, values in _recorded(results, LOG_PROB).items():
        if values.ndim == 2:
            frame[_unused(name, frame.columns)] = values.flatten()
    return frame


def _groups(results: "Results") -> dict[str, Any]:
    xarray = optional("xarray", "ArviZ's format", *PACKAGES)
    renamed: dict[str, str] = {}

    def dataset(variables: dict[str, tuple[list[str], np.ndarray]], coords: dict[str, Any]) -> Any:
        taken = {*SAMPLE_DIMS, *coords, *(dim for dims, _ in variables.values() for dim in dims)}
        data = {}
        for name, (dims, values) in variables.items():
            taken.add(key := _unused(_legal(name), taken))
            if key != name:
                renamed[key] = name
            data[key] = ([*SAMPLE_DIMS, *map(_legal, dims)], values)
        # ArviZ 1.x cannot plot along a dimension without coordinates.
        sizes = (zip(dims, values.shape, strict=True) for dims, values in data.values())
        numbered = {dim: np.arange(size) for pairs in sizes for dim, size in pairs}
        return xarray.Dataset(data, numbered | coords)

    coords = {k: v for array in results._arrays.values() for k, v in coordinates(array).items()}
    groups = {POSTERIOR: dataset(_variables(results), coords)}
    if stats := _recorded(results, "lp") | our_stats(results):
        by_chain = {
            name: (numbered_dims(name, values.ndim - 2), values.swapaxes(0, 1).copy())
            for name, values in stats.items()
        }
        groups[STATS] = dataset(by_chain, {})
    groups[POSTERIOR].attrs[OURS] = our_attribute(results, renamed)
    return groups


def _variables(results: "Results") -> dict[str, tuple[list[str], np.ndarray]]:
    """name → (dims, values), with an array where its first column stands."""
    steps, walkers, _ = results.chain.shape
    columns = results._columns(results.names, here=True)
    by_column = np.empty((len(columns.names), walkers, steps))
    targets = torch.from_numpy(by_column).permute(2, 1, 0)
    fill(targets.split([part.shape[2] for part in columns.parts], dim=2), columns.parts)
    place = {name: index for index, name in enumerate(columns.names)}
    owners = {
        column: name for name, array in results._arrays.items() for column in array["columns"]
    }
    variables = {}
    for name in dict.fromkeys(owners.get(column, column) for column in results.names):
        array = results._arrays.get(name) or describe(name, ())
        first, *rest = (place[column] for column in array["columns"])
        values = np.moveaxis(by_column[[first, *rest]], 0, 2) if rest else by_column[first]
        # ArviZ sums in the dtype that it is given.
        dtype = float if np.dtype(array["dtype"]).kind == "f" else array["dtype"]
        values = values.reshape(walkers, steps, *array["shape"]).astype(dtype, copy=False)
        variables[name] = (array["dims"], values)
    return variables


def _recorded(results: "Results", log_prob_name: str) -> dict[str, np.ndarray]:
    if results.log_prob is None:
        return dict(results.sample_stats)
    others = {
        _unused(name, [log_prob_name]): values for name, values in results.sample_stats.items()
    }
    return {log_prob_name: as_array(results.log_prob, LOG_PROB), **others}


def _legal(name: str) -> str:
    """NetCDF and trees take a slash for a path, and refuse control characters and outer spaces."""
    return re.sub(r"[\x00-\x1f\x7f]|^\s|\s$|^\.*$", "_", name.replace("/", "\N{DIVISION SLASH}"))


def _unused(name: str, taken: Iterable[str]) -> str:
    while name in taken:
        name += "_"
    return name
