"""What a figure calls each parameter: its name and unit, or the user's ``plot_metadata``."""

from collections.abc import Mapping
from typing import Any

from ..errors import unknown_name
from ..parameters import fields
from ..parameters.kinds import OWN_UNIT, kinds
from ..parameters.space import LOG_PROB, ParameterSpace
from .text import Markup

Metadata = Mapping[str, Mapping[str, str]]


class Naming:
    """As in BFF, ``xlabel`` names a parameter, and ``ylabel`` its quantity and unit."""

    def __init__(self, space: ParameterSpace, metadata: Any) -> None:
        if hasattr(metadata, "_space"):
            raise ValueError("To overlay runs, pass them as one list: [a, b].")
        if isinstance(metadata, str | list | tuple):
            raise ValueError(
                f"plot_metadata must be a mapping, got {metadata!r:.60}. To choose parameters, "
                "pass them as names=."
            )
        known = (*space.names, *space.log_noise_names, LOG_PROB)
        self._kinds = dict(zip(known, kinds(space, known), strict=True))
        self._implicit = space.implicit_names
        self._own: dict[str, dict[str, str]] = {name: {} for name in known}
        for name, own in fields.mapping(metadata or {}, "plot_metadata").items():
            if name not in known:
                raise ValueError(f"plot_metadata: {unknown_name(name, known)}")
            own = fields.record(own, f"plot_metadata[{name!r}]", [], ["xlabel", "ylabel"])
            self._own[name] = {key: Markup(text) for key, text in own.items() if text is not None}

    def name(self, name: str) -> str:
        return self._own[name].get("xlabel", name)

    def kind(self, name: str) -> str:
        return str(self._kinds[name])

    def quantity(self, name: str) -> str:
        return self._own[name].get("ylabel", self.kind(name))

    def remarks(self, name: str) -> list[str]:
        return ["(implicit)"] * (name in self._implicit)

    def with_unit(self, name: str) -> str:
        text, unit = self.name(name), OWN_UNIT.search(self.quantity(name))
        if unit is None or OWN_UNIT.search(text):
            return text
        return (Markup if self._own[name] else str)(f"{text} [{unit[1]}]")
