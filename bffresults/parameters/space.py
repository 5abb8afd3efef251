"""The names and bounds of a run, and the way from the sampler's columns to physical values."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import quoted, unknown_name
from ..stats.density import Support
from ..stats.parts import Part, computed, converted
from ..tensors import precision
from . import fields
from .columns import Columns
from .priors import Priors
from .specs import Specs

LOG_PROB = "log_prob"
UNBOUNDED = (-math.inf, math.inf)
# What BFF stores as the bounds of a run that has none.
PLACEHOLDER_BOUNDS = (-1e5, 1e5)


class ParameterSpace:
    """A chain's columns are the explicit parameters, then the logarithm of each noise.

    Derived columns are held beside the chain.
    """

    def __init__(
        self,
        dim: int,
        specs: Specs | None = None,
        nuisances: Iterable[str] = (),
        names: Iterable[str] | None = None,
        bounds: Mapping[str, Any] | None = None,
        *,
        derived: Iterable[str] = (),
        signed: bool = False,
    ) -> None:
        """``signed`` says that BFF took a fingerprint of the specs, so they are a user's own."""
        self.derived_names = tuple(derived)
        bounded = fields.mapping(bounds or {}, "bounds").keys()
        if specs is not None and (names is not None or bounded - set(self.derived_names)):
            raise ValueError(
                "specs hold the names and bounds: pass either specs, or names and bounds."
            )
        self.nuisances = _texts(nuisances, "nuisances")
        count = dim - len(self.nuisances)
        if specs is not None and not signed and _is_placeholder(specs, count):
            specs = None
        self.specs = specs
        self.nuisance_names = tuple(f"noise {qoi}" for qoi in self.nuisances)
        self.log_noise_names = tuple(f"log {name}" for name in self.nuisance_names)
        self.implicit_names: tuple[str, ...] = ()
        if specs is None:
            self.explicit_names = numbered(count) if names is None else _texts(names, "names")
            self.parameter_names = self.explicit_names
        else:
            self.explicit_names, self.implicit_names = specs.explicit_names, specs.implicit_names
            self.parameter_names = specs.names
        self.own_bounds = read_bounds(bounds or {}, self.explicit_names + self.derived_names)
        self.bounds = (specs.bounds if specs else {}) | self.own_bounds
        self.names = self.parameter_names + self.nuisance_names + self.derived_names
        self.column_names = self.explicit_names + self.log_noise_names
        self._check_names(dim)

    def _check_names(self, dim: int) -> None:
        if len(self.column_names) != dim:
            raise ValueError(
                f"chain has {dim} columns in its last dimension, but there are "
                f"{len(self.column_names)} names for them: {quoted(self.column_names)}. The "
                "columns are the explicit parameters, then one for each entry of nuisances."
            )
        rows = (*self.names, *self.log_noise_names, LOG_PROB)
        if len(set(rows)) < len(rows):
            repeated = [name for name, count in Counter(rows).items() if count > 1]
            raise ValueError(
                f"Names must differ from each other and from {LOG_PROB!r}, but {quoted(repeated)} "
                "would be used twice."
            )

    def check_prior(self, prior: Priors) -> None:
        if len(prior) != len(self.column_names):
            raise ValueError(
                f"Expected a prior for each of {quoted(self.column_names)}, got {len(prior)}."
            )
        known = set(self.column_names)
        for item, name in zip(prior, self.column_names, strict=True):
            if item.name in known and item.name != name:
                raise ValueError(
                    f"The prior named {item.name!r} stands in the place of {name!r}. Give the "
                    f"priors in the order of the chain's columns: {quoted(self.column_names)}."
                )

    def as_sampled(self, names: Iterable[str]) -> list[str]:
        """The names, with each noise replaced by its logarithm."""
        logs = dict(zip(self.nuisance_names, self.log_noise_names, strict=True))
        return [logs.get(name, name) for name in names]

    def limits(self, names: Iterable[str]) -> Tensor:
        """``(len(names), 2)``: the bounds, infinite where there are none."""
        bounds = [self.bounds.get(name, UNBOUNDED) for name in names]
        return torch.from_numpy(np.array(bounds, dtype=float))

    def support(self, names: Sequence[str]) -> Support:
        is_noise = np.array([name in self.nuisance_names for name in names])
        return Support(self.limits(names), torch.from_numpy(is_noise))

    def precision(self, dtype: torch.dtype) -> float:
        """BFF samples in float32, whatever its chain was converted to afterwards."""
        return max(precision(dtype), precision(torch.float32) if self.specs else 0)

    def slack(self, dtype: torch.dtype, magnitudes: np.ndarray) -> dict[str, float]:
        """How far past its bounds the rounding of a stored chain can put each parameter.

        ``magnitudes`` are the largest absolute values of the explicit parameters.
        """
        if self.specs is not None:
            magnitudes = np.append(magnitudes, 2 * self.specs.implicit_scales(magnitudes))
        names = self.explicit_names + self.implicit_names
        return dict(zip(names, (self.precision(dtype) * magnitudes).tolist(), strict=True))

    def columns(
        self,
        chain: Part,
        derived: Part,
        names: Iterable[str],
        log_prob: Part | None = None,
        *,
        sampler_rows: bool = False,
    ) -> Columns:
        """These parameters, grouped by where they come from and without copies where possible.

        With ``sampler_rows`` the log noises are known too, and ``log_prob`` if it is given.
        """
        count, wanted = len(self.explicit_names), [set[int]() for _ in self._origins]
        for name in names:
            origin, index = self._places.get(name, (None, 0))
            is_hidden = not sampler_rows and name in self.log_noise_names
            if origin is None or is_hidden or (name == LOG_PROB and log_prob is None):
                known = self.names if log_prob is None else (*self.names, LOG_PROB)
                raise KeyError(unknown_name(name, known))
            wanted[origin].add(index)

        def implicit(states: Tensor) -> Tensor:
            assert self.specs is not None
            return self.specs.implicit_values(states[..., :count])

        def noises(states: Tensor) -> Tensor:
            return states[..., count:].double().exp()

        makers: tuple[Callable[[], Part | None], ...] = (
            lambda: chain,
            lambda: computed(chain, implicit),
            lambda: computed(chain, noises),
            lambda: derived,
            lambda: log_prob,
        )
        parts, found = [], list[str]()
        for make, own_names, places in zip(makers, self._origins, map(sorted, wanted), strict=True):
            if places and (part := make()) is not None:
                parts.append(converted(part, partial(_taken, places)))
                found += (own_names[place] for place in places)
        return Columns(parts, tuple(found))

    @cached_property
    def _origins(self) -> tuple[tuple[str, ...], ...]:
        names = self.column_names, self.implicit_names, self.nuisance_names, self.derived_names
        return *names, (LOG_PROB,)

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        numbered = enumerate(map(enumerate, self._origins))
        return {name: (origin, index) for origin, names in numbered for index, name in names}


def _taken(places: list[int], tensor: Tensor) -> Tensor:
    is_adjacent = places[-1] - places[0] == len(places) - 1
    return tensor[..., places[0] : places[-1] + 1] if is_adjacent else tensor[..., places]


def _is_placeholder(specs: Specs, count: int) -> bool:
    """Whether BFF made these specs up. Their columns are then in numeric order, not sorted."""
    made_up = dict.fromkeys(numbered(count), PLACEHOLDER_BOUNDS)
    return specs.bounds == made_up and not specs.charge_constraints


def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"theta_{index}" for index in range(count))


def _texts(values: Iterable[str], label: str) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str | set | frozenset):
        texts = tuple(values)
        if all(isinstance(text, str) for text in texts):
            return tuple(map(str, texts))
    raise TypeError(f"{label} must be a list of strings in column order, got {values!r:.60}.")


def read_bounds(bounds: Mapping[str, Any], names: Sequence[str]) -> dict[str, tuple[float, float]]:
    known, read = set(names), {}
    for name, ends in fields.mapping(bounds, "bounds").items():
        if name not in known:
            raise ValueError(f"bounds: {unknown_name(name, names)}")
        if isinstance(ends, tuple | list) and len(ends) == 2:
            ends = [
                limit if end is None else end for end, limit in zip(ends, UNBOUNDED, strict=True)
            ]
        read[str(name)] = fields.interval(ends, name)
    return read
