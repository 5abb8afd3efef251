"""Free-form metadata as the built-in types that every reader of our files accepts."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor


def copied(value: Any) -> Any:
    """A copy that shares no container or array with the original."""

    def leaf(item: Any, _: str) -> Any:
        if isinstance(item, Tensor):
            return item.detach().clone()
        return item.copy() if isinstance(item, np.ndarray | set) else item

    return _rebuild(value, leaf, "")


def equal(a: Any, b: Any) -> bool:
    """Also for arrays within containers, and for NaN."""
    try:
        return repr(plain(a, "")) == repr(plain(b, ""))
    except TypeError:
        return a is b


def plain(value: Any, label: str) -> Any:
    """NumPy scalars become numbers, arrays lists and paths text. Anything else is refused."""
    return _rebuild(value, _plain_leaf, label)


def _rebuild(value: Any, leaf: Callable[[Any, str], Any], label: str) -> Any:
    if isinstance(value, Mapping):
        return {
            _rebuild(key, leaf, f"a key of {label}"): _rebuild(item, leaf, f"{label}[{key!r}]")
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [_rebuild(item, leaf, f"{label}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    return leaf(value, label)


def _plain_leaf(value: Any, label: str) -> Any:
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, Tensor) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiubUO"
    ):
        return plain(value.tolist(), label)
    if isinstance(value, set):
        return {plain(item, label) for item in value}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    # Torch's safe loader has no opcode for longer integers.
    if isinstance(value, int) and value.bit_length() < 2000:
        return int(value)
    raise TypeError(
        f"Cannot save {label}, a {type(value).__name__}. Convert it to text, numbers, lists or "
        "dicts. Nothing was written."
    )
