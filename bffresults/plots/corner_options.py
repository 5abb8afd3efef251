"""Read the arguments of a corner plot."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import quoted, unknown_name
from ..parameters import fields
from ..stats import summaries

MASSES = summaries.MASSES
QUANTILES = tuple(sorted(summaries.QUANTILES))


def read_masses(levels: Any) -> list[float]:
    """In descending order. A count gives 68 % and 95 %, or even steps up to 95 %."""
    if isinstance(levels, Integral) and not isinstance(levels, bool) and 0 < int(levels) <= 19:
        count = int(levels)
        levels = MASSES if count == 2 else [MASSES[1] * (k + 1) / count for k in range(count)]
    masses = read_shares(levels, "levels, unless it is a count from 1 to 19,")
    if not masses:
        raise ValueError("levels must hold at least one mass, such as (0.68, 0.95).")
    return masses[::-1]


def read_shares(shares: Any, label: str) -> list[float]:
    listed = [] if shares is None else np.atleast_1d(shares).tolist()
    return sorted({fields.probability(share, f"Each of {label}") for share in listed})


def read_truths(truths: Any, names: Sequence[str], known: Sequence[str]) -> list[float | None]:
    """A value or None for each of ``names``, from a mapping or from a list in that order."""
    if truths is None or hasattr(truths, "keys"):
        given = {} if truths is None else dict(truths)
        for name in given:
            if name not in known and name not in names:
                raise ValueError(f"truths: {unknown_name(name, known)}")
        truths = [given.get(name) for name in names]
    values = [truths] if isinstance(truths, Real) else list(truths)
    if len(values) != len(names):
        raise ValueError(
            f"Expected a truth or None for each of {quoted(names)}, got {len(values)} values. "
            "A mapping from names to values may leave some out."
        )
    return [
        None
        if value is None or (isinstance(value, Real) and math.isnan(value))
        else fields.number(value, f"The truth of {name!r}")
        for name, value in zip(names, values, strict=True)
    ]
