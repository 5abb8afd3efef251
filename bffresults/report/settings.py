"""A run's settings as rows of text."""

from collections.abc import Mapping
from typing import Any

from ..display.numbers import significant
from ..parameters.kinds import kinds
from ..parameters.priors import Prior, Priors
from ..parameters.space import ParameterSpace

LONGEST_VALUE = 400


def parameter_rows(space: ParameterSpace, priors: Priors | None) -> list[list[str]]:
    """Name, unit, bounds and prior; no rows if there is nothing but names."""
    described = dict(zip(space.column_names, map(_prior, priors or ()), strict=False))
    described |= dict.fromkeys(space.implicit_names, "implicit")
    described |= dict.fromkeys(space.derived_names, "derived")
    names = space.as_sampled(space.names)
    rows = [
        [
            name,
            kind.unit,
            " to ".join(map(_number, space.bounds.get(name, ()))),
            described.get(name, ""),
        ]
        for name, kind in zip(names, kinds(space, names), strict=True)
    ]
    return rows if any(any(row[1:]) for row in rows) else []


def constraint_rows(space: ParameterSpace) -> list[list[str]]:
    """Selection, scope, equation and implicit charge."""
    rows = []
    for constraint in space.specs.charge_constraints if space.specs else ():
        terms = [
            name if weight == 1 else f"{_number(weight)} × {name}"
            for name, weight in constraint.coefficients.items()
        ]
        terms += [f"{_number(constraint.fixed_charge)} (fixed)"] * bool(constraint.fixed_charge)
        equation = f"{' + '.join(terms)} = {_number(constraint.target)}"
        rows.append([constraint.selection, constraint.scope, equation, constraint.implicit])
    return rows


def flattened(data: Mapping[Any, Any], prefix: str = "") -> list[list[str]]:
    """A row for each value of nested mappings, under the keys that lead to it."""
    rows = []
    for key, value in data.items():
        if isinstance(value, Mapping):
            rows += flattened(value, f"{prefix}{key} › ")
        else:
            text = _number(value) if isinstance(value, float) else str(value)
            rows.append(
                [f"{prefix}{key}", text[:LONGEST_VALUE] + "…" * (len(text) > LONGEST_VALUE)]
            )
    return rows


def _prior(prior: Prior) -> str:
    return f"{prior.kind}({_number(prior.a)}, {_number(prior.b)})"


def _number(value: float) -> str:
    return significant(value, 10)
