"""What a parameter's name says about its kind and its unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .space import ParameterSpace


@dataclass(frozen=True)
class Kind:
    quantity: str = ""
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.quantity} [{self.unit}]".strip() if self.unit else self.quantity


CHARGE, DIHEDRAL = Kind("Charge", "e"), Kind("Dihedral constant", "kJ/mol")
FORCE_FIELD = {
    "charge": CHARGE,
    "sigma": Kind("σ", "nm"),
    "epsilon": Kind("ε", "kJ/mol"),
    r"dihedraltype9_\S+": DIHEDRAL,
    "define": Kind("Value"),
}
OWN_UNIT = re.compile(r"\[([^\[\]]*[^\d\s,\[\]][^\[\]]*)\]\s*$")


def kinds(space: ParameterSpace, names: Sequence[str]) -> list[Kind]:
    """Outside a force field, a ``sigma`` is no length, and so no unit is assumed."""
    is_force_field = space.specs is not None or any(
        _assumed(name) in (CHARGE, DIHEDRAL) for name in space.names
    )

    def kind(name: str) -> Kind:
        if name in space.nuisance_names:
            return Kind("Noise")
        assumed = _assumed(name) if is_force_field else Kind()
        # Elsewhere, brackets are more often an index, as in "effect [north]".
        if (own := OWN_UNIT.search(name)) and (assumed.quantity or space.specs is not None):
            return Kind(assumed.quantity, own[1])
        return assumed

    return [kind(name) for name in names]


def _assumed(name: str) -> Kind:
    """A force field's names are a kind, then atoms or a unit."""
    matches = (kind for word, kind in FORCE_FIELD.items() if re.match(rf"{word}\s+\S", name))
    return next(matches, Kind())
