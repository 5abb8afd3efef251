"""Independent priors on the columns of a chain."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from ..errors import listing
from ..tensors import by_rows
from . import fields

KINDS = ("normal", "uniform")


@dataclass(frozen=True)
class Prior:
    """``normal`` with mean a and standard deviation b, or ``uniform`` from a to b."""

    kind: str
    """``normal`` or ``uniform``."""
    a: float
    """The mean, or the lower end."""
    b: float
    """The standard deviation, or the upper end."""
    name: str | None = None
    """The name of its column."""

    def __post_init__(self) -> None:
        kind = str(self.kind).lower()
        if kind not in KINDS:
            raise ValueError(f"A prior must be 'normal' or 'uniform', got {self.kind!r}.")
        a, b = (
            fields.number(value, f"Each parameter of a {kind} prior") for value in (self.a, self.b)
        )
        if b <= (0 if kind == "normal" else a):
            needed = "a positive standard deviation b" if kind == "normal" else "a < b"
            raise ValueError(f"A {kind} prior needs {needed}, got a = {a:g} and b = {b:g}.")
        vars(self).update(kind=kind, a=a, b=b, name=None if self.name is None else str(self.name))

    @property
    def mean(self) -> float:
        """For a uniform prior, the midpoint."""
        return self.a if self.kind == "normal" else (self.a + self.b) / 2

    @property
    def scale(self) -> float:
        """The standard deviation."""
        return self.b if self.kind == "normal" else (self.b - self.a) / math.sqrt(12)

    @property
    def distribution(self) -> torch.distributions.Distribution:
        """The same prior as a torch distribution."""
        family = (
            torch.distributions.Normal if self.kind == "normal" else torch.distributions.Uniform
        )
        return family(self.a, self.b, validate_args=False)

    def log_prob(self, values: Tensor) -> Tensor:
        """The log density of each value; −∞ outside a uniform prior."""
        if self.kind == "normal":
            return -0.5 * ((values - self.a) / self.b) ** 2 - math.log(self.b * math.sqrt(math.tau))
        inside = (values >= self.a) & (values <= self.b)
        return torch.full_like(values, -math.log(self.b - self.a)).where(inside, -math.inf)

    def to_dict(self) -> dict[str, Any]:
        """``kind``, ``a``, ``b``, and the ``name`` if there is one."""
        return {key: value for key, value in vars(self).items() if value is not None}


class Priors(Sequence[Prior]):
    """One ``Prior`` for each column of the chain. Takes ours, BFF's, or their dicts.

    Attributes:
        items: the priors, as a tuple.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        records = (item.to_dict() if hasattr(item, "to_dict") else item for item in items)
        checked = (
            fields.record(record, "a prior", ["kind", "a", "b"], ["name"]) for record in records
        )
        self.items = tuple(Prior(r["kind"], r["a"], r["b"], r.get("name")) for r in checked)

    @classmethod
    def from_dicts(cls, records: Iterable[Mapping[str, Any]]) -> "Priors":
        """From what ``to_dicts`` gives."""
        return cls(records)

    @classmethod
    def from_bounds(
        cls,
        bounds: Any,
        dist_type: str = "normal",
        names: Sequence[str] | None = None,
        nuisance_names: Sequence[str] = (),
    ) -> "Priors":
        """BFF's priors for rows of (lower, upper), then normal(−2, 2) for each log noise.

        A normal prior sits at the midpoint, with a fifth of the width as standard deviation.
        """
        labels: Sequence[str | None] = [None] * len(bounds) if names is None else names
        if len(labels) != len(bounds):
            raise ValueError(f"Got {len(bounds)} pairs of bounds but {len(labels)} names.")
        priors = []
        for index, (name, ends) in enumerate(zip(labels, bounds, strict=True)):
            a, b = fields.interval(ends, name or f"column {index}")
            if dist_type.lower() == "normal":
                a, b = (a + b) / 2, 0.2 * (b - a)
            priors.append(Prior(dist_type, a, b, name))
        return cls([*priors, *(Prior("normal", -2, 2, name) for name in nuisance_names)])

    @property
    def names(self) -> list[str]:
        """Each prior's name, or ``theta_<index>`` if it has none."""
        return [prior.name or f"theta_{index}" for index, prior in enumerate(self)]

    @property
    def means(self) -> np.ndarray:
        """Each prior's mean."""
        return np.array([prior.mean for prior in self])

    @property
    def scales(self) -> np.ndarray:
        """Each prior's standard deviation."""
        return np.array([prior.scale for prior in self])

    @property
    def distributions(self) -> list[torch.distributions.Distribution]:
        """Each prior as a torch distribution."""
        return [prior.distribution for prior in self]

    def log_prob(self, theta: Any) -> Any:
        """The joint log density of each row ``(n, dim)``. A tensor gives a tensor."""
        if not isinstance(theta, Tensor):
            return by_rows(self.log_prob, theta, len(self))
        rows = torch.atleast_2d(theta if theta.is_floating_point() else theta.double())
        if rows.shape[-1] != len(self):
            raise ValueError(f"Expected {len(self)} columns, got the shape {tuple(theta.shape)}.")
        return sum(prior.log_prob(rows[..., index]) for index, prior in enumerate(self))

    def to_dicts(self) -> list[dict[str, Any]]:
        """Each prior as plain data."""
        return [prior.to_dict() for prior in self]

    @overload
    def __getitem__(self, index: int) -> Prior: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Prior]: ...
    def __getitem__(self, index: int | slice) -> Prior | Sequence[Prior]:
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def __eq__(self, other: object) -> bool:
        to_dicts = getattr(other, "to_dicts", None)
        return bool(self.to_dicts() == to_dicts()) if to_dicts else NotImplemented

    def __repr__(self) -> str:
        return f"Priors({listing(self.names)})"
