"""Exact Jacobians of a torch model."""

import numpy as np
import torch
from torch import Tensor

from ..tracing import Trace
from .model import Model


class Autograd:
    """``columns`` gives None where autograd cannot: differences must then take over."""

    def __init__(self, model: Model, free: np.ndarray) -> None:
        self._model, self._free = model, free.tolist()
        self.noise, self.accuracy = model.precision, 4 * model.precision
        self._is_pointwise: bool | None = None

    def columns(self, values: np.ndarray, *_: object) -> Tensor | None:
        """``(1 + free, points)``: the residuals, then the derivatives of the scaled model."""
        try:
            with torch.enable_grad():
                if self._is_pointwise is None:
                    columns = self._first(values)
                else:
                    columns = (self._at_once if self._is_pointwise else self._one_by_one)(values)
        except RuntimeError:  # an operation has no rule
            return None
        # As for x**b at x = 0, where autograd has 0 × ∞ though the model is smooth.
        if columns is None or not columns.sum().isfinite():
            return None
        if self._model.sigma is not None:
            columns /= self._model.sigma
        return columns.view(len(columns), -1)

    def learn_from(self, other: object) -> None:
        if isinstance(other, Autograd):
            self._is_pointwise = other._is_pointwise

    def sharpen(self, _: np.ndarray) -> bool:
        return False

    def _first(self, values: np.ndarray) -> Tensor | None:
        """Also finds out whether the quick way is right for this model."""
        with Trace() as trace:
            self._model.call(self._model.x, self._leaves(values, ()))
        if trace.is_cut:  # a parameter passes through math or NumPy
            return None
        columns, self._is_pointwise = self._one_by_one(values), False
        try:
            gaps = (self._at_once(values) - columns)[1:].view(len(self._free), -1).abs().amax(1)
        except Exception:  # the model is under no duty to take arrays of parameters
            return columns
        sizes = columns[1:].view(len(gaps), -1).abs().amax(1)
        self._is_pointwise = bool((gaps < 100 * self.accuracy * sizes).all())
        return columns

    def _one_by_one(self, values: np.ndarray) -> Tensor:
        """Jᵀu is linear in u, and its derivative by u is J. That beats torch's forward mode."""
        model, leaves = self._model, self._leaves(values, ())
        output = model.checked(model.call(model.x, leaves))
        weights = torch.zeros_like(output, requires_grad=True)
        free = [leaves[index] for index in self._free]
        pulls = torch.autograd.grad(output, free, weights, create_graph=True, allow_unused=True)
        derivatives = [
            torch.autograd.grad(pull, weights, retain_graph=True)[0]
            if pull is not None and pull.requires_grad
            else torch.zeros_like(output)
            for pull in pulls
        ]
        return torch.stack([model.y - output.detach(), *derivatives])

    def _at_once(self, values: np.ndarray) -> Tensor:
        """If each point gets its own copy of the parameters, one pass gives all derivatives."""
        model, leaves = self._model, self._leaves(values, self._model.shape)
        output = model.checked(model.call(model.x, leaves))
        derivatives = torch.autograd.grad(output.sum(), [leaves[index] for index in self._free])
        return torch.stack([model.y - output.detach(), *derivatives])

    def _leaves(self, values: np.ndarray, shape: tuple[int, ...]) -> list[Tensor]:
        vector = torch.tensor(values, dtype=self._model.dtype, device=self._model.device)
        copies = vector.view(-1, *(1,) * len(shape)).expand(-1, *shape)
        return [value.requires_grad_() for value in copies.unbind()]
