"""A fit's folder: numbers in ``nlsq_result.json``, and arrays in ``nlsq_arrays.npz``.

The required fields are those that homodyne's users write. Ours come on top, under a version.
"""

import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import quoted
from ..parameters import fields
from .atomic import PathLike, replacing
from .json_file import json_text, shallow_json
from .oversize import MAX_PACKING

NUMBERS_FILE, ARRAYS_FILE = "nlsq_result.json", "nlsq_arrays.npz"
VERSION_KEY, VERSION = "bffresults_fit_format", 1
STATUSES = ("converged", "max_iter", "failed")
IN_BOTH = ("parameters", "uncertainties")
NUMBERS = ("chi_squared", "reduced_chi_squared", "execution_time")
CONDITIONS = ("condition_number", "scaled_condition_number")
OUR_FIELDS = ("names", "dof", "has_sigma", "iterations", "rounding", *CONDITIONS)
# Their shapes: p stands for the number of parameters, and None for any length.
OUR_ARRAYS = {
    "residuals": None,
    "bounds": ("p", 2),
    "factor": ("p", None),
    "open_directions": (None, "p"),
    "remaining": ("p",),
    "leverages": (None,),
    "predictors": (None, None),
}


def write_fit(folder: PathLike, stored: Mapping[str, Any], derived: Mapping[str, Any]) -> None:
    """``derived`` is for people who read the file, and is not read back."""
    numbers = {key: stored[key].tolist() for key in IN_BOTH}
    numbers |= {key: stored[key] for key in (*NUMBERS, "convergence_status", *OUR_FIELDS)}
    arrays = {key: stored[key] for key in (*IN_BOTH, "covariance", *OUR_ARRAYS)}
    # Both are complete before either takes its place.
    with (
        replacing(Path(folder) / NUMBERS_FILE) as text,
        replacing(Path(folder) / ARRAYS_FILE) as binary,
    ):
        text.write(json_text({VERSION_KEY: VERSION, **numbers, **derived}).encode())
        text.flush()
        np.savez(binary, **{key: array for key, array in arrays.items() if array is not None})


def read_fit(folder: PathLike) -> dict[str, Any]:
    path = Path(folder).expanduser()
    if path.name in (NUMBERS_FILE, ARRAYS_FILE):
        path = path.parent
    for name in (NUMBERS_FILE, ARRAYS_FILE):
        if not (path / name).is_file():
            raise FileNotFoundError(
                f"There is no {path / name}. A fit is a folder with both {NUMBERS_FILE} and "
                f"{ARRAYS_FILE}."
            )
    numbers = _read_numbers(path / NUMBERS_FILE)
    is_ours = VERSION_KEY in numbers
    stored: dict[str, Any] = _read_arrays(path / ARRAYS_FILE, is_ours)
    for key in IN_BOTH:
        if not isinstance(numbers[key], list):
            raise ValueError(f"{key!r} in {NUMBERS_FILE} must be a list, got {numbers[key]!r:.60}.")
        _require_same(key, np.array([_number(item, key) for item in numbers[key]]), stored[key])
    stored |= {key: _number(numbers[key], key) for key in NUMBERS}
    stored["convergence_status"] = str(numbers["convergence_status"]).strip().lower()
    if stored["convergence_status"] not in STATUSES:
        raise ValueError(
            f"'convergence_status' must be one of {quoted(STATUSES)}, got "
            f"{numbers['convergence_status']!r}."
        )
    return stored | _our_fields(numbers, len(stored["parameters"])) if is_ours else stored


def _read_numbers(path: Path) -> Mapping[str, Any]:
    content = shallow_json(path.read_bytes(), path.name, object_pairs_hook=_once)
    numbers = fields.mapping(content, path.name)
    if _number(numbers.get(VERSION_KEY, VERSION), VERSION_KEY) != VERSION:
        raise ValueError(
            f"its format is {numbers[VERSION_KEY]!r}, and this release reads up to {VERSION}. "
            "Upgrade bffresults."
        )
    required = (*IN_BOTH, *NUMBERS, "convergence_status", *OUR_FIELDS * (VERSION_KEY in numbers))
    if missing := [key for key in required if key not in numbers]:
        raise ValueError(
            f"{path.name} has no {quoted(missing)}; its keys are {quoted(numbers, 12)}."
        )
    return numbers


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!r} is given twice in {NUMBERS_FILE}.")
    return found


def _read_arrays(path: Path, is_ours: bool) -> dict[str, np.ndarray]:
    required = {"parameters": ("p",), "uncertainties": ("p",), "covariance": ("p", "p")}
    shapes: dict[str, Any] = {**required, **(OUR_ARRAYS if is_ours else {})}
    try:
        with zipfile.ZipFile(path) as archive:
            present = [key for key in shapes if f"{key}.npy" in archive.namelist()]
            arrays = {key: _read_array(archive, key, path.stat().st_size) for key in present}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"{path.name} is damaged, or is no NumPy archive: {error}.") from None
    except (ValueError, TypeError):
        raise ValueError(
            f"{path.name} holds something other than arrays of real numbers, such as a None."
        ) from None
    if missing := [key for key in required if key not in arrays]:
        raise ValueError(f"{path.name} has no {quoted(missing)}.")
    count = arrays["parameters"].size
    for key, array in arrays.items():
        wanted = [count if size == "p" else size for size in shapes[key] or array.shape]
        pairs = zip(wanted, array.shape, strict=False)
        if not count or len(wanted) != array.ndim or any(w not in (None, n) for w, n in pairs):
            raise ValueError(
                f"{key!r} in {path.name} has the shape {array.shape}, for {count} parameters."
            )
    return arrays


def _read_array(archive: zipfile.ZipFile, key: str, archive_size: int) -> np.ndarray:
    """NumPy makes room for what the header declares, before it reads any data."""
    member, npy = archive.getinfo(f"{key}.npy"), np.lib.format
    with archive.open(member) as stream:
        is_first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        # The size of a member is only declared too, and an empty axis hides the others' lengths.
        if not dtype.hasobject and (
            math.prod(shape) * dtype.itemsize > member.file_size
            or math.prod(filter(None, shape)) * dtype.itemsize > MAX_PACKING * archive_size
        ):
            raise zipfile.BadZipFile(f"{key!r} declares the shape {shape}, but holds less")
        stream.seek(0)
        return npy.read_array(stream).astype(float, casting="same_kind")


def _number(value: Any, key: str) -> float:
    """Strict JSON has null for what is not finite, and Python's own has NaN."""
    if value is None or value != value:
        return math.nan
    return fields.number(value, f"{key!r} in {NUMBERS_FILE}", finite=False)


def _require_same(key: str, listed: np.ndarray, array: np.ndarray) -> None:
    if (
        listed.shape != array.shape
        or not (
            np.isclose(listed, array, rtol=1e-6, atol=0) | (np.isnan(listed) & ~np.isfinite(array))
        ).all()
    ):
        raise ValueError(
            f"{key!r} differs between {NUMBERS_FILE} and {ARRAYS_FILE}. They are from different "
            "fits, or one was edited."
        )


def _our_fields(numbers: Mapping[str, Any], count: int) -> dict[str, Any]:
    names, has_sigma = numbers["names"], numbers["has_sigma"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"'names' in {NUMBERS_FILE} must be a list of text, got {names!r:.60}.")
    if len(set(names)) != count or len(names) != count:
        raise ValueError(f"'names' must hold {count} different names, got {quoted(names)}.")
    if not isinstance(has_sigma, bool):
        raise ValueError(f"'has_sigma' in {NUMBERS_FILE} must be true or false, got {has_sigma!r}.")
    found = {"names": tuple(names), "has_sigma": has_sigma}
    for key in ("dof", "iterations"):
        number = _number(numbers[key], key)
        whole = int(number) if number.is_integer() else number
        found[key] = None if math.isnan(number) else fields.count(whole, repr(key))
    for key in CONDITIONS:
        found[key] = math.inf if numbers[key] is None else _number(numbers[key], key)
    return found | {"rounding": _number(numbers["rounding"], "rounding")}
