"""The Hessian H of −log_prob at a point, as products H v.

H v is the gradient of ⟨∇f, v⟩ (Pearlmutter 1994). The graph of ∇f is built once, so that a product
costs one backward pass and the user's function runs only once, free to branch and to validate.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..display.progress import Progress
from ..stats.workers import spans
from ..tensors import precision
from ..tracing import Trace
from .layout import Layout

# The values that the largest tensor of a batch of products may hold, and all of them together.
CPU_BATCH_VALUES, GPU_BATCH_VALUES = 1 << 20, 1 << 26
GRAPH_TO_LARGEST = 32


class Hessian:
    """Needs gradients enabled. ``count`` is the number of products so far."""

    def __init__(self, log_prob: Callable[[Any], Any], point: Tensor, layout: Layout) -> None:
        self._log_prob, self.layout, self.point = log_prob, layout, point.detach()
        self.size, self.count = len(point), 0
        self.precision = max(map(precision, layout.dtypes))
        self.progress: Progress | None = None

        self._leaf = point.detach().requires_grad_()
        with Trace() as trace:
            value = log_prob(layout.argument(self._leaf))
        self.is_cut, self.value = trace.is_cut, _number(value)
        gradient = None
        if value.requires_grad:
            (gradient,) = torch.autograd.grad(
                -value.sum(), self._leaf, create_graph=True, allow_unused=True
            )
        if gradient is None:
            raise ValueError(
                "log_prob does not depend on params through torch operations. It must compute "
                "from its argument, without no_grad or NumPy; for a module, use "
                "torch.func.functional_call(module, params, inputs)."
            )
        self._gradient, self.gradient = gradient, gradient.detach()
        self.require_finite(self.gradient, "gradient")
        room = GPU_BATCH_VALUES if point.is_cuda else CPU_BATCH_VALUES
        self.batch = max(1, room // max(trace.largest, trace.total // GRAPH_TO_LARGEST, self.size))
        self._can_batch = True

    def moved(self, step: Tensor) -> "Hessian":
        return Hessian(self._log_prob, (self.point + step).to(self.point.dtype), self.layout)

    def value_at(self, step: Tensor) -> float:
        with torch.no_grad():
            return float(self._log_prob(self.layout.argument(self.point + step)))

    def __call__(self, vectors: Tensor) -> Tensor:
        """``(k, size)`` → ``(k, size)``, in new memory. Keep k within ``batch``."""
        products = self._products(vectors.to(self.point.dtype))
        self.count += len(vectors)
        if self.progress is not None:
            self.progress.show(self.count)
        return products

    def rows(self) -> Iterator[tuple[slice, Tensor]]:
        for span in spans(self.size, self.batch):
            units = self.point.new_zeros(span.stop - span.start, self.size)
            units.diagonal(span.start).fill_(1)
            yield span, self(units)

    def matrix(self) -> Tensor:
        matrix = self.point.new_empty((self.size, self.size), dtype=torch.float64)
        for span, rows in self.rows():
            matrix[span] = rows
        self.require_finite(matrix.diagonal(), "second derivative")
        self.require_finite(matrix.sum(1), "second derivative")
        sizes = matrix.diagonal().abs()
        if (is_faint := (sizes > 0) & (sizes < torch.finfo(self.point.dtype).tiny)).any():
            raise ValueError(
                f"The curvature for {self.layout.concerned(is_faint)[1]} underflows in "
                f"{self.point.dtype}. Use float64, or other units."
            )
        return matrix

    def diagonal(self) -> Tensor:
        diagonal = torch.empty_like(self.point)
        for span, rows in self.rows():
            diagonal[span] = rows.diagonal(span.start)
        self.require_finite(diagonal, "second derivative")
        return diagonal

    def require_finite(self, values: Tensor, what: str) -> None:
        if not (finite := values.isfinite()).all():
            raise ValueError(
                f"The {what} of log_prob is not finite for {self.layout.concerned(~finite)[1]}. "
                "Look for a root, norm or logarithm at zero, also in a branch of torch.where; "
                "or for units too extreme for the dtype."
            )

    def _products(self, vectors: Tensor) -> Tensor:
        if not self._gradient.requires_grad:
            return torch.zeros_like(vectors)
        if len(vectors) > 1 and self._can_batch:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    products: Tensor = torch.vmap(self._product)(vectors)
                return products.contiguous()
            except RuntimeError:
                # Sparse tensors and some custom functions have no rule for batches.
                self._can_batch = False
        return torch.stack([self._product(vector) for vector in vectors])

    def _product(self, vector: Tensor) -> Tensor:
        (product,) = torch.autograd.grad(
            self._gradient, self._leaf, vector, retain_graph=True, materialize_grads=True
        )
        return product


def _number(value: Any) -> float:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"log_prob must return a torch tensor, got {type(value).__name__}. Write it in torch "
            "operations, without .item() or NumPy."
        )
    if value.numel() != 1:
        raise ValueError(
            f"log_prob must return one number, got the shape {tuple(value.shape)}. Sum its terms."
        )
    if not value.isfinite():
        raise ValueError(f"log_prob is {value.item()} at params. Pass the best fit.")
    return float(value.item())
