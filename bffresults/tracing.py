"""Find out how a user's function works, by running it."""

import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# What takes a value out of autograd's sight. math.exp(x) goes through __float__.
CUTS = {"__float__", "item", "tolist", "detach", "tensor", "as_tensor", "new_tensor"}
WRONG_KIND = re.compile(
    r"Tensor|__array|ndarray|numpy|dtype|scalar type|through torch|torch tensor"
)
Outcome = TypeVar("Outcome")


class Trace(TorchFunctionMode):
    """Notes how large the differentiable tensors get, and whether a value leaves the graph."""

    def __init__(self) -> None:
        super().__init__()
        self.largest = self.total = 0
        self.is_cut = False

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if may_cut := getattr(function, "__name__", "") in CUTS:
            with warnings.catch_warnings():
                # Torch cannot know whether it matters. The callers find out.
                warnings.filterwarnings("ignore", "Converting a tensor|To copy construct")
                result = function(*args, **kwargs or {})
        else:
            result = function(*args, **kwargs or {})
        first = result[0] if isinstance(result, tuple) and result else result
        if isinstance(first, Tensor) and first.requires_grad:
            self.largest = max(self.largest, first.numel())
            self.total += first.numel()
        elif may_cut or not torch.is_grad_enabled():
            self.is_cut |= _has_gradient(args)
        return result


def _has_gradient(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_gradient, value))
    return isinstance(value, Tensor) and value.requires_grad


def first_that_works(attempts: Iterable[Callable[[], Outcome]]) -> Outcome:
    """Only a call can tell whether a function is written for torch or for NumPy.

    If all fail, the error is the first that is not about the kind of array: the user's own bug.
    """
    errors = []
    for attempt in attempts:
        try:
            with warnings.catch_warnings():
                # NumPy's functions only half work on tensors.
                warnings.filterwarnings("error", "__array", DeprecationWarning)
                return attempt()
        except (TypeError, ValueError, RuntimeError, AttributeError, DeprecationWarning) as error:
            errors.append(error)
    raise next((e for e in errors if not WRONG_KIND.search(str(e))), errors[0])
