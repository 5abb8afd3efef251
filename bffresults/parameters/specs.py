"""The bounds and charge constraints of a force field's parameters."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import quoted
from ..io.atomic import PathLike
from ..io.yaml_file import read_yaml, write_yaml
from ..tensors import by_rows
from . import fields
from .constraints import ChargeConstraint, solve


class Specs:
    """Bounds and charge constraints, from a mapping, a ``specs.yaml`` or BFF's ``Specs``.

    The implicit charges are ``weights @ explicit + offsets``.

    Attributes:
        names: every parameter, sorted.
        explicit_names: those that are sampled, sorted.
        implicit_names: the charges that the constraints determine, in the constraints' order.
        charge_constraints: each with its ``selection``, ``target``, ``scope``, ``implicit``,
            ``coefficients`` and ``fixed_charge``.
        weights: ``(len(implicit_names), len(explicit_names))``.
        offsets: the implicit charges where all explicit values are zero.
    """

    def __init__(self, source: Any) -> None:
        if isinstance(source, str | os.PathLike):
            content = read_yaml(source)
            try:
                self._read(content)
            except ValueError as error:
                raise ValueError(f"{os.fspath(source)}: {error}") from None
        elif isinstance(source, list | tuple):
            raise TypeError("specs must be a mapping or a path. Pass a list of names as names=.")
        else:
            self._read(source.to_dict() if hasattr(source, "to_dict") else source)

    @classmethod
    def load(cls, source: PathLike) -> "Specs":
        """Open a ``specs.yaml``."""
        return cls(source)

    def _read(self, content: Any) -> None:
        data = fields.record(content, "the specs", ["bounds"], ["charge_constraints"])
        bounds = fields.mapping(data["bounds"], "'bounds'")
        self._bounds = {str(name): fields.interval(bounds[name], name) for name in sorted(bounds)}
        records = data.get("charge_constraints") or []
        if not isinstance(records, list | tuple):
            raise ValueError(
                "'charge_constraints' must be a list: start each constraint with '- '."
            )
        self.charge_constraints = tuple(map(ChargeConstraint.from_dict, records))
        for constraint in self.charge_constraints:
            if unknown := [name for name in constraint.coefficients if name not in bounds]:
                raise ValueError(
                    f"Constraint {constraint.selection!r} uses {quoted(unknown)}, but 'bounds' "
                    f"has only {quoted(bounds)}."
                )
        self.names = tuple(self._bounds)
        self.implicit_names = tuple(constraint.implicit for constraint in self.charge_constraints)
        self.explicit_names = tuple(name for name in self.names if name not in self.implicit_names)
        self.weights, self.offsets = solve(self.charge_constraints, self.explicit_names)
        self._check_reachable()

    def _check_reachable(self) -> None:
        bounds = self.explicit_bounds
        for name, weights, offset in zip(
            self.implicit_names, self.weights, self.offsets, strict=True
        ):
            terms = weights[weights != 0, None] * bounds[weights != 0]
            least, greatest = offset + np.sort(terms, axis=1).sum(0)
            lower, upper = self._bounds[name]
            if least > upper + 1e-9 or greatest < lower - 1e-9:
                raise ValueError(
                    f"The constraints put {name!r} between {least:g} and {greatest:g}, but its "
                    f"bounds are [{lower:g}, {upper:g}]. Check the target and the bounds."
                )

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """name → (lower, upper)."""
        return dict(self._bounds)

    @property
    def explicit_bounds(self) -> np.ndarray:
        """The lower and the upper bounds, as ``(len(explicit_names), 2)``."""
        return np.array([self._bounds[name] for name in self.explicit_names]).reshape(-1, 2)

    def implicit_values(self, explicit: Tensor) -> Tensor:
        """The implicit charges in float64, for the explicit values along the last dimension."""
        shape = (*explicit.shape[:-1], len(self.offsets))
        values = explicit.new_tensor(self.offsets, dtype=torch.float64).expand(shape).clone()
        # Unlike a matrix product, this rounds equal states equally and keeps NaN to its column.
        for row, column in zip(*self.weights.nonzero(), strict=True):
            term, weight = explicit[..., column].double(), self.weights[row, column]
            values[..., row].add_(
                term if abs(weight) == 1 else term * abs(weight), alpha=np.sign(weight)
            )
        return values

    def implicit_scales(self, explicit_scales: np.ndarray) -> np.ndarray:
        """The size of the terms that add up to each implicit charge."""
        scales: np.ndarray = np.abs(self.weights) @ explicit_scales + np.abs(self.offsets)
        return scales

    def complete(self, X: Any) -> Any:  # noqa: N803 (BFF's name)
        """Rows of explicit values to rows of all ``names``. A tensor gives a tensor."""
        if not isinstance(X, Tensor):
            return by_rows(self.complete, X, len(self.explicit_names))
        explicit = torch.atleast_2d(X if X.is_floating_point() else X.double())
        if explicit.shape[-1] != len(self.explicit_names):
            raise ValueError(
                f"Expected {len(self.explicit_names)} columns, for {quoted(self.explicit_names)}; "
                f"got the shape {tuple(X.shape)}."
            )
        values = torch.cat([explicit, self.implicit_values(explicit).to(explicit.dtype)], dim=-1)
        place = {name: i for i, name in enumerate(self.explicit_names + self.implicit_names)}
        return values[..., [place[name] for name in self.names]]

    def is_valid(self, X: Any) -> Any:  # noqa: N803
        """For each row of explicit values, whether every parameter is within its bounds."""
        if isinstance(X, Tensor):
            return self._inside(self.complete(X)).all(-1)

        def of_rows(rows: Tensor) -> Any:
            return self._inside(self.complete(rows).numpy()).all(-1)

        return by_rows(of_rows, X, len(self.explicit_names))

    def _inside(self, values: Any) -> Any:
        bounds: Any = np.array(list(self._bounds.values()))
        if isinstance(values, Tensor):
            bounds = values.new_tensor(bounds)
        return (values >= bounds[:, 0]) & (values <= bounds[:, 1])

    def violations(self, X: Any, max_items: int = 5) -> str:  # noqa: N803
        """The first values out of bounds, in words."""
        values = self.complete(X.tolist() if isinstance(X, Tensor) else X)
        found = [
            f"row {row}: {self.names[i]} = {values[row, i]:.8g} is outside "
            f"{list(self._bounds[self.names[i]])}"
            for row, i in np.argwhere(~self._inside(values))[:max_items]
        ]
        return "; ".join(found) or "every row is within the bounds"

    def as_dict(self, values: Sequence[float]) -> dict[str, float]:
        """Name the values of one complete row."""
        if len(values) != len(self.names):
            raise ValueError(
                f"Expected a value for each of {quoted(self.names)}, got {len(values)}."
            )
        return dict(zip(self.names, map(float, values), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """The content of a ``specs.yaml``, as plain data."""
        return {
            "bounds": {name: list(ends) for name, ends in self._bounds.items()},
            "charge_constraints": [constraint.to_dict() for constraint in self.charge_constraints],
        }

    def write(self, fn_out: PathLike) -> None:
        """Write a ``specs.yaml``."""
        write_yaml(fn_out, self.to_dict())

    def __eq__(self, other: object) -> bool:
        to_dict = getattr(other, "to_dict", None)
        return bool(self.to_dict() == to_dict()) if to_dict else NotImplemented

    def __repr__(self) -> str:
        return f"Specs({len(self.explicit_names)} explicit, {len(self.implicit_names)} implicit)"
