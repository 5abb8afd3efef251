"""Residuals and χ², for one set of parameters or a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .arguments import read_arguments
from .data import Array, Data
from .model import Model


def residuals(model: Callable[..., Any], x: Any, y: Any, params: Any, sigma: Any = None) -> Any:
    """(y − model) / sigma, in y's shape, after the leading axes of a batch.

    The result is NumPy, or a tensor if ``params`` or ``y`` is one. Gradients pass through to
    ``params``.

    Args:
        model: ``model(x, *params)``, in NumPy or torch.
        params: numbers in order, a batch ``(..., p)``, a dict of numbers or of arrays (as
            ``draw`` gives), a ``FitResult``, or a ``Results`` for its MAP.
        sigma: the standard deviation of each point, or one for all.
    """
    return _reduced(lambda batch: batch, model, x, y, params, sigma)


def chi_squared(model: Callable[..., Any], x: Any, y: Any, params: Any, sigma: Any = None) -> Any:
    """The sum of the squared ``residuals``: one number for each set of parameters."""
    return _reduced(sums_of_squares, model, x, y, params, sigma)


def sums_of_squares(batch: Array) -> Array:
    """Not through BLAS, whose threads would spin on and slow the next fit in torch."""
    flat = batch.reshape(len(batch), -1)
    return flat.square().sum(1) if isinstance(flat, Tensor) else np.einsum("ij,ij->i", flat, flat)


def _reduced(
    reduce: Callable[[Array], Array], function: Any, x: Any, y: Any, params: Any, sigma: Any
) -> Any:
    data, arguments = Data.of(x, y, sigma), read_arguments(function, params, "params")
    values = arguments.values
    if 0 in values.shape:
        raise ValueError(f"params holds no set of parameters: its shape is {tuple(values.shape)}.")
    with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(values, Tensor)):
        model = Model(function, data, arguments)
        sets = values.reshape(-1, values.shape[-1])
        batches = [model.first[None]] if len(sets) == 1 else model.predictions(sets, model.predict)
        parts = [reduce(model.residuals(batch)) for batch in batches]
    joined = np.concatenate(parts) if model.dtype is None else torch.cat(parts)
    joined = joined.reshape((*values.shape[:-1], *joined.shape[1:]))
    if isinstance(values, Tensor) or isinstance(y, Tensor):
        return torch.as_tensor(joined, device=model.device)
    found = joined.cpu().numpy() if isinstance(joined, Tensor) else joined
    return found if found.ndim else float(found)
