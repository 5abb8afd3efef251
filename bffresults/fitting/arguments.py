"""Match the parameters that a user gives to the arguments of the model."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import quoted
from ..parameters import fields
from ..parameters.space import UNBOUNDED, numbered, read_bounds
from .data import Array, as_numpy, floats, is_finite


@dataclass(frozen=True)
class Arguments:
    names: tuple[str, ...]
    values: Array
    """``(..., len(names))``; a tensor keeps its gradient."""
    by_keyword: bool = False


class Signature:
    """What ``model(x, ...)`` takes after x."""

    def __init__(self, model: Callable[..., Any]) -> None:
        if not callable(model):
            raise TypeError(f"model must be a function model(x, *params), got {model!r:.60}.")
        try:
            every = list(inspect.signature(getattr(model, "forward", model)).parameters.values())
        except ValueError:  # some compiled functions have none
            every = [Parameter("arguments", Parameter.VAR_POSITIONAL)]
        self.is_open = any(item.kind == Parameter.VAR_POSITIONAL for item in every)
        self.has_keywords = any(item.kind == Parameter.VAR_KEYWORD for item in every)
        own = [
            item for item in every[1:] if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)
        ]
        self.names = [item.name for item in own]
        self.positional = [item.name for item in own if item.kind != item.KEYWORD_ONLY]
        self.required = [item.name for item in own if item.default is item.empty]

    def takes(self, count: int) -> bool:
        return len(self.required) <= count and (self.is_open or count <= len(self.positional))

    def in_order(self, values: Array, label: str) -> Arguments:
        count = values.shape[-1]
        self._require(count, f"{label} has the shape {tuple(values.shape)}")
        own = self.positional[:count]
        return Arguments((*own, *numbered(count)[len(own) :]), values)

    def by_name(self, given: Mapping[str, Any], label: str) -> Arguments:
        """Keys that are the model's own names go to those arguments, and others go in order."""
        fields.mapping(given, label)
        if any(hasattr(value, "vary") for value in given.values()):
            raise TypeError(
                f"The constraints of lmfit's Parameters would be lost. Pass {label}.valuesdict(), "
                "and bounds as name: (min, max), with equal ends for vary=False."
            )
        names, by_keyword = list(given), False
        if set(self.required) <= set(names) and (
            set(names) <= set(self.names) or (self.has_keywords and not self.is_open)
        ):
            order = {name: place for place, name in enumerate(self.names)}
            names.sort(key=lambda name: order.get(name, len(order)))
            by_keyword = names != self.positional[: len(names)]
        else:
            self._require(len(names), f"{label} has {quoted(names) or 'none'}")
            self._require_plain_order(names, label)
        return Arguments(tuple(names), _stacked([given[name] for name in names], label), by_keyword)

    def _require_plain_order(self, keys: list[str], label: str) -> None:
        """A key that looks like another argument's name, or skips a default, is a slip."""
        own = [name.lower() for name in self.positional]
        is_mixed = len(keys) < len(own) and not set(keys).isdisjoint(self.positional)
        for place, key in enumerate(keys):
            is_other = place >= len(own) or key.lower() != own[place]
            if is_other and (is_mixed or key.lower() in own):
                raise ValueError(
                    f"{label} has {quoted(keys)}, and the model takes {quoted(self.positional)}. "
                    f"In order, {key!r} would be misplaced: use the model's names."
                )

    def _require(self, count: int, finding: str) -> None:
        if not count or not self.takes(count):
            raise ValueError(
                f"The model takes {quoted(self.names) or 'no parameter'} after x, but {finding}. "
                "Give a number for each, along the last axis for a batch. To take them as one "
                "vector, write model(x, *p)."
            )


def read_arguments(model: Callable[..., Any], params: Any, label: str) -> Arguments:
    """From numbers in order, a dict, a ``FitResult``, or a ``Results`` (its MAP)."""
    signature = Signature(model)
    if hasattr(params, "explicit_names"):
        best = params.map
        params = {name: best[name] for name in sampled_names(signature, params)}
    if hasattr(params, "keys"):
        found = signature.by_name({key: params[key] for key in params.keys()}, label)  # noqa: SIM118
    elif isinstance(params, list | tuple) and any(_is_number_tensor(item) for item in params):
        found = signature.in_order(_stacked(params, label), label)
    else:
        values = params if isinstance(params, Tensor) else floats(params, label)
        found = signature.in_order(values if values.ndim else values[None], label)
    if len(set(found.names)) < len(found.names):
        raise ValueError(f"The name {Counter(found.names).most_common(1)[0][0]!r} is used twice.")
    return found


def read_one_set(model: Callable[..., Any], params: Any, label: str) -> Arguments:
    found = read_arguments(model, params, label)
    values = as_numpy(found.values).astype(float)
    if values.ndim != 1:
        raise ValueError(
            f"{label} must be one number for each parameter, got {values.shape[:-1]} sets of them."
        )
    if not (finite := is_finite(values)).all():
        raise ValueError(
            f"{label} is not finite for {quoted(np.array(found.names)[~finite].tolist())}."
        )
    return Arguments(found.names, values, found.by_keyword)


def sampled_names(signature: Signature, results: Any) -> Sequence[str]:
    """The run's names that the model takes: by name if they match, else by their number."""
    if (
        signature.required
        and set(signature.required) <= set(results.names)
        and not signature.is_open
    ):
        return [name for name in signature.names if name in results.names]
    physical = results._space.parameter_names
    for names in (results.explicit_names, physical, physical + results.nuisance_names):
        if signature.takes(len(names)):
            return list(names)
    raise ValueError(
        f"The model takes {quoted(signature.names)}, but the run has {quoted(results.names, 12)}. "
        "Name the model's arguments after the run's parameters, or take them all in order."
    )


def read_limits(bounds: Any, names: Sequence[str]) -> np.ndarray:
    """``(len(names), 2)``, from name → (lower, upper) or from SciPy's (lowers, uppers)."""
    if bounds is None or isinstance(bounds, Mapping):
        known = read_bounds(bounds or {}, names)
        return np.array([known.get(name, UNBOUNDED) for name in names])
    advice = "bounds must be a dict of name: (lower, upper), or (lowers, uppers) as for curve_fit"
    try:
        sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        lower, upper = (np.broadcast_to(as_numpy(side), len(names)).tolist() for side in sides)
    except (TypeError, ValueError):
        raise ValueError(f"{advice}; got {bounds!r:.80} for {quoted(names)}.") from None
    # With two parameters, a pair for each has the same shape. Its types or ends give it away.
    may_be_pairs = len(names) == 2 and type(bounds) is list and type(bounds[0]) is tuple
    if may_be_pairs and all(None in side or side[0] < side[1] for side in (lower, upper)):
        raise ValueError(f"{advice}. A list of two pairs could be either: use a dict.")
    for name, low, high in zip(names, lower, upper, strict=True):
        if None not in (low, high) and not low < high:
            raise ValueError(f"{advice}. Read so, {name!r} would lie between {low} and {high}.")
    return read_limits(dict(zip(names, zip(lower, upper, strict=True), strict=True)), names)


def _is_number_tensor(item: Any) -> bool:
    return isinstance(item, Tensor) and not item.ndim


def _stacked(columns: Sequence[Any], label: str) -> Array:
    arrays = [item if isinstance(item, Tensor) else floats(item, label) for item in columns]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = ", ".join(str(tuple(array.shape)) for array in arrays)
        raise ValueError(f"The entries of {label} differ in length: {shapes}.") from None
    device = next((array.device for array in arrays if isinstance(array, Tensor)), None)
    if device is None:
        return np.stack([np.broadcast_to(array, shape) for array in arrays], -1)
    tensors = (torch.as_tensor(array, device=device).double().expand(shape) for array in arrays)
    return torch.stack(list(tensors), -1)
