"""Array parameters, such as ``beta``, and their columns, such as ``beta[1]``.

An array is described by plain data: its ``columns`` with the last index fastest, its ``shape``,
its ``dims``, its ``coords`` (name → ``dims``, ``values``, ``dtype``) and its ``dtype``.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import quoted
from . import fields

Description = dict[str, Any]
Coordinates = Mapping[str, tuple[Sequence[str], np.ndarray]]
"""name → (dims, values)"""


def describe(
    name: str,
    shape: Sequence[int],
    dtype: Any = float,
    dims: Sequence[str] | None = None,
    coords: Coordinates | None = None,
) -> Description:
    """Columns are labelled by the coordinates where those are distinct, else counted from 0."""
    dims, coords = numbered_dims(name, len(shape)) if dims is None else dims, coords or {}

    def labels(dim: str, size: int) -> Iterable[str]:
        texts = _texts(coords[dim][1]) if dim in coords else []
        return texts if len(set(texts)) == size else map(str, range(size))

    # Beside an empty axis, another may be of any length at no cost to the file.
    places = itertools.product(*map(labels, dims, shape)) if all(shape) else ()
    return {
        "columns": [f"{name}[{','.join(place)}]" for place in places] if dims else [name],
        "shape": list(shape),
        "dims": list(dims),
        "coords": {key: _plain_coordinate(*coordinate) for key, coordinate in coords.items()},
        "dtype": np.dtype(dtype).name,
    }


def numbered_dims(name: str, count: int) -> list[str]:
    """As ArviZ names them."""
    return [f"{name}_dim_{axis}" for axis in range(count)]


def worth_keeping(arrays: Mapping[str, Description]) -> dict[str, Description]:
    """A real scalar is fully described by its column."""
    return {
        name: array
        for name, array in arrays.items()
        if array["shape"] or np.dtype(array["dtype"]).kind != "f"
    }


def coordinates(array: Description) -> Coordinates:
    return {
        name: (stored["dims"], np.array(stored["values"]).astype(stored["dtype"]))
        for name, stored in array["coords"].items()
    }


def expanded(names: Iterable[str], arrays: Mapping[str, Description]) -> list[str]:
    """Each name once, and for the name of an array its columns."""
    groups = (arrays[name]["columns"] if name in arrays else [name] for name in names)
    return list(dict.fromkeys(itertools.chain.from_iterable(groups)))


def by_column(settings: Mapping[str, Any], arrays: Mapping[str, Description]) -> dict[str, Any]:
    """What is set for an array holds for those of its columns that have no setting of their own."""
    spread = {
        column: value for name, value in settings.items() for column in expanded([name], arrays)
    }
    return spread | {name: value for name, value in settings.items() if name in spread}


def read_arrays(arrays: Mapping[str, Any] | None) -> dict[str, Description]:
    keys = ["columns", "shape", "dims", "coords", "dtype"]
    given = fields.mapping(arrays or {}, "arrays")
    return {name: dict(fields.record(given[name], f"arrays[{name!r}]", keys)) for name in given}


def check_arrays(arrays: Mapping[str, Description], names: Sequence[str]) -> None:
    known = set(names) if arrays else set()
    for name, array in arrays.items():
        columns = array["columns"]
        if not known.issuperset(columns) or len(columns) != math.prod(array["shape"]):
            raise ValueError(
                f"The array {name!r} of the shape {array['shape']} has the columns "
                f"{quoted(columns)}, but the run has {quoted(names)}."
            )
        if array["shape"] and name in known:
            raise ValueError(f"{name!r} names both an array and a column.")


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        return list(np.datetime_as_string(values, "auto").tolist())
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in values
    ]


def _plain_coordinate(dims: Sequence[str], values: np.ndarray) -> dict[str, Any]:
    if values.dtype.kind not in "fiubmM":
        values = np.array(_texts(values.ravel())).reshape(values.shape)
    numbers = values.astype(np.int64) if values.dtype.kind in "mM" else values
    return {"dims": list(dims), "values": numbers.tolist(), "dtype": str(values.dtype)}
