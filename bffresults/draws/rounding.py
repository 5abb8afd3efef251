"""Round charges for a topology file so that every constraint still holds exactly.

In whole units of the last decimal, the constraints are equations in integers.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..errors import quoted
from ..parameters.constraints import ChargeConstraint
from ..parameters.space import ParameterSpace
from .lattice import MAX_RADIUS, Lattice

# A fixed charge summed from a float32 topology is off by about this much.
FIXED_CHARGE_NOISE = Fraction(3, 10**7)


def round_charges(sets: np.ndarray, space: ParameterSpace, decimals: int) -> np.ndarray:
    """Rows of all parameters, with each charge moved by as little as the constraints allow."""
    constraints = space.specs.charge_constraints if space.specs else ()
    constrained = {name for constraint in constraints for name in constraint.coefficients}
    is_charge = [
        name in constrained or name.partition(" ")[0] == "charge" for name in space.parameter_names
    ]
    names = [name for name, charge in zip(space.parameter_names, is_charge, strict=True) if charge]
    matrix, totals = _integer_equations(constraints, names, decimals)

    scale = 10**decimals
    bounds = space.limits(names).numpy().reshape(-1, 2)
    units = np.round(bounds * scale)
    lower = units[:, 0] + (units[:, 0] / scale < bounds[:, 0])
    upper = units[:, 1] - (units[:, 1] / scale > bounds[:, 1])
    if cramped := [name for name, room in zip(names, upper - lower, strict=True) if room < 0]:
        raise _impossible(decimals, f"the bounds of {quoted(cramped)} hold no such number")

    # BFF recomputes an implicit charge, and may find one that is on its bound a hair outside.
    margins = (np.isin(names, space.implicit_names)[:, None] & (units / scale == bounds)).T
    for below, above in (margins, 0 * margins):
        found = Lattice(matrix, totals, lower + below, upper - above).nearest(
            sets[:, is_charge] * scale
        )
        if found is not None:
            rounded = sets.copy()
            rounded[:, is_charge] = found / scale + 0.0
            return rounded
    raise _impossible(
        decimals,
        f"a search within {MAX_RADIUS / scale:g} of the drawn charges finds no such values of "
        f"{quoted(names)} that meet the constraints and their bounds",
    )


def _impossible(decimals: int, cause: str) -> ValueError:
    return ValueError(
        f"Cannot round the charges to {decimals} decimals: {cause}. Use more decimals."
    )


def _integer_equations(
    constraints: Sequence[ChargeConstraint], names: list[str], decimals: int
) -> tuple[np.ndarray, np.ndarray]:
    rows = [_equation(constraint, names, decimals) for constraint in constraints]
    # Eliminating each implicit charge from the other rows unties a system from its residues.
    for constraint, row in zip(constraints, rows, strict=True):
        pivot = names.index(constraint.implicit)
        for other in rows:
            if other is not row and row[pivot] and other[pivot]:
                combined = [
                    a * row[pivot] - b * other[pivot] for a, b in zip(other, row, strict=True)
                ]
                other[:] = [term // math.gcd(*combined) for term in combined]
    equations = np.array(rows, dtype=np.int64).reshape(len(rows), len(names) + 1)
    return equations[:, :-1], equations[:, -1]


def _equation(constraint: ChargeConstraint, names: list[str], decimals: int) -> list[int]:
    """The coefficients, then the total."""
    terms = [
        Fraction(constraint.coefficients.get(name, 0)).limit_denominator(10**6) for name in names
    ]
    # Every sum of the terms times whole numbers is a multiple of this.
    factor = Fraction(
        math.gcd(*(t.numerator for t in terms)), math.lcm(*(t.denominator for t in terms))
    )
    step = factor / 10**decimals
    total = Fraction(str(constraint.target)) - Fraction(str(constraint.fixed_charge))
    steps = round(total / step)
    if abs(total - steps * step) > min(FIXED_CHARGE_NOISE, Fraction(1, 10 ** (decimals + 1))):
        raise ValueError(
            f"Cannot round the charges to {decimals} decimals: constraint {constraint.selection!r} "
            f"needs them to add up to {float(total):.10g}, but rounded ones add up to multiples of "
            f"{float(step):g}. Use more decimals, or change the target."
        )
    return [*(int(term / factor) for term in terms), steps]
