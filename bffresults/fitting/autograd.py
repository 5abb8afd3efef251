"""Exact Jacobians of a torch model."""

import numpy as np
import torch
from torch import Tensor

from ..tensors import differentiating
from ..tracing import Trace
from .model import Model


class Autograd:
    """Two reverse passes give a column: Jᵀu is linear in u, and its derivative by u is J.

    On a few parameters that is several times faster than torch's forward mode.
    """

    def __init__(self, model: Model, free: np.ndarray) -> None:
        self._model, self._free = model, free.tolist()
        self.accuracy = 4 * model.precision

    def sees_all(self, values: np.ndarray) -> bool:
        """Not if a parameter passes through ``math`` or NumPy, or an operation has no rule."""
        try:
            with differentiating(), Trace() as trace:
                self._model.call(self._model.x, self._leaves(values))
            return not trace.is_cut and bool(self.columns(values).isfinite().all())
        except RuntimeError:
            return False

    def columns(self, values: np.ndarray, _: object = None) -> Tensor:
        """``(1 + free, points)``: the residuals, then the derivatives of the scaled model."""
        model = self._model
        with differentiating():
            leaves = self._leaves(values)
            output = model.checked(model.call(model.x, leaves))
            weights = torch.zeros_like(output, requires_grad=True)
            pulls = torch.autograd.grad(
                output,
                [leaves[i] for i in self._free],
                weights,
                create_graph=True,
                allow_unused=True,
            )
        columns: Tensor = output.new_empty((1 + len(pulls), *model.shape))
        torch.sub(model.y, output.detach(), out=columns[0])
        for row, pull in enumerate(pulls, 1):
            if pull is None or not pull.requires_grad:
                columns[row] = 0
            else:
                columns[row] = torch.autograd.grad(pull, weights, retain_graph=True)[0]
        if model.sigma is not None:
            columns /= model.sigma
        return columns.view(len(columns), -1)

    def sharpen(self, _: np.ndarray) -> bool:
        return False

    def _leaves(self, values: np.ndarray) -> list[Tensor]:
        vector = torch.tensor(values, dtype=self._model.dtype, device=self._model.device)
        return [value.requires_grad_() for value in vector.unbind()]
