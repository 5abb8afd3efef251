"""Read the fields of a mapping that a person may have typed."""

import difflib
import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import quoted


def number(value: Any, label: str, *, finite: bool = True) -> float:
    """A float from a number or its text, with YAML's ``.inf`` and a typeset minus sign."""
    try:
        if isinstance(value, str):
            result = float(value.replace("\N{MINUS SIGN}", "-").lower().replace(".inf", "inf"))
        else:
            result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if isinstance(value, bool) or math.isnan(result) or (finite and math.isinf(result)):
        raise ValueError(f"{label} must be a {'finite ' * finite}number, got {value!r:.60}.")
    return result


def positive(value: Any, label: str) -> float:
    if (result := number(value, label)) <= 0:
        raise ValueError(f"{label} must be above zero, got {value!r}.")
    return result


def probability(value: Any, label: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{label} must lie between 0 and 1, such as 0.9; got {value!r}.")
    return float(value)


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def count(value: Any, label: str, least: int = 0) -> int:
    if not is_count(value) or value < least:
        raise ValueError(f"{label} must be a whole number from {least} up, got {value!r}.")
    return int(value)


def seed(value: Any) -> None:
    if not (value is None or is_count(value) or isinstance(value, np.random.Generator)):
        raise ValueError(
            f"seed must be a whole number from 0 up or a NumPy Generator, got {value!r}."
        )


def interval(value: Any, name: str) -> tuple[float, float]:
    """``(lower, upper)``, either of which may be infinite."""
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"The bounds of {name!r} must be [lower, upper], got {value!r:.60}.")
    lower, upper = (number(end, f"A bound of {name!r}", finite=False) for end in value)
    if lower > upper:
        raise ValueError(
            f"The lower bound of {name!r}, {lower:g}, is above its upper bound, {upper:g}."
        )
    return lower, upper


def mapping(value: Any, label: str, *, text_keys: bool = True) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{label} must be a mapping, got {value!r:.60}.")
    if text_keys and (others := [key for key in value if not isinstance(key, str)]):
        raise ValueError(f"The keys of {label} must be text, got {quoted(others)}.")
    return value


def record(
    value: Any, label: str, required: Sequence[str], optional: Sequence[str] = ()
) -> Mapping[str, Any]:
    """A mapping with these keys. Others are ignored, unless they look like a misspelt one."""
    fields = mapping(value, label)
    absent = [key for key in (*required, *optional) if key not in fields]
    for key in sorted(fields.keys() - {*required, *optional}):
        if close := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.65):
            raise ValueError(f"Unknown key {key!r} in {label}. Did you mean {close[0]!r}?")
    if missing := [key for key in required if fields.get(key) is None]:
        raise ValueError(
            f"No {quoted(missing)} in {label}; the keys are {quoted(fields) or 'none'}."
        )
    return fields
