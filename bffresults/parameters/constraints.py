"""Charge constraints, and the implicit charges that they determine."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import quoted
from . import fields

SCOPES = ("residue", "system")


@dataclass(frozen=True)
class ChargeConstraint:
    """``Σ coefficients[name] × value[name] + fixed_charge = target``, solved for ``implicit``."""

    selection: str
    target: float
    scope: str
    implicit: str
    coefficients: dict[str, float]
    fixed_charge: float = 0.0

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ChargeConstraint":
        required = ("selection", "target", "scope", "implicit", "coefficients")
        data = fields.record(data, "a charge constraint", required, ["fixed_charge"])
        label = f"constraint {data['selection']!r}"
        scope = str(data["scope"]).lower()
        if scope not in SCOPES:
            raise ValueError(
                f"The scope of {label} must be 'residue' or 'system', got {data['scope']!r}."
            )
        terms = fields.mapping(data["coefficients"], f"'coefficients' of {label}")
        coefficients = {
            str(name): fields.number(value, f"The coefficient of {name!r} in {label}")
            for name, value in terms.items()
        }
        implicit = str(data["implicit"])
        if not coefficients.get(implicit):
            raise ValueError(
                f"The implicit charge {implicit!r} of {label} needs a nonzero coefficient; "
                f"those given are for {quoted(coefficients)}."
            )
        return cls(
            str(data["selection"]),
            fields.number(data["target"], f"The target of {label}"),
            scope,
            implicit,
            coefficients,
            fields.number(data.get("fixed_charge", 0), f"The fixed_charge of {label}"),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def equations(
    constraints: Sequence[ChargeConstraint], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of ``names``, a row for each constraint, and the totals to reach."""
    matrix = [[c.coefficients.get(name, 0.0) for name in names] for c in constraints]
    totals = [c.target - c.fixed_charge for c in constraints]
    return np.array(matrix).reshape(len(constraints), len(names)), np.array(totals)


def solve(
    constraints: Sequence[ChargeConstraint], explicit: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """``weights`` and ``offsets`` such that implicit = weights @ explicit + offsets."""
    implicit = [constraint.implicit for constraint in constraints]
    of_implicit, totals = equations(constraints, implicit)
    if implicit and np.linalg.matrix_rank(of_implicit) < len(implicit):
        raise ValueError(
            f"The charge constraints do not determine {quoted(implicit)}: each needs an implicit "
            "charge of its own, and none may follow from the others."
        )
    weights = -np.linalg.solve(of_implicit, equations(constraints, explicit)[0])
    weights[np.abs(weights) < 1e-13] = 0  # what is left when terms cancel
    return weights, np.linalg.solve(of_implicit, totals)
