"""From the optimiser's space to physical units, element by element."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..errors import unknown_name
from .layout import Layout, join


def physical(point: Tensor, layout: Layout, transforms: Any) -> tuple[Tensor, Tensor]:
    """The values φ and the slopes dφ/dθ, in float64, where a sigmoid saturates late."""
    if not isinstance(transforms, Mapping):
        if len(layout.names) > 1:
            raise TypeError(f"transforms must map names to transforms, got {transforms!r:.60}.")
        transforms = {layout.names[0]: transforms}
    for name in transforms:
        if name not in layout.names:
            raise ValueError(f"transforms: {unknown_name(name, layout.names)}")
    pairs = [
        (values, torch.ones_like(values))
        if transforms.get(name) is None
        else _applied(transforms[name], values.double(), name)
        for name, values in layout.split(point).items()
    ]
    return join(pair[0] for pair in pairs), join(pair[1] for pair in pairs)


def _applied(transform: Any, values: Tensor, name: str) -> tuple[Tensor, Tensor]:
    if not callable(transform) or isinstance(transform, type):
        raise TypeError(
            f"The transform of {name!r} must be an instance such as ExpTransform(), or "
            f"transform_to(constraint); got {transform!r:.60}."
        )
    values = values.clone().requires_grad_()
    mapped = transform(values)
    if getattr(mapped, "requires_grad", False) and mapped.shape == values.shape:
        (slopes,) = torch.autograd.grad(mapped, values, torch.ones_like(mapped), retain_graph=True)
        # Only a diagonal Jacobian passes any weights through unmixed.
        weights = (
            torch.linspace(1, 2, values.numel(), device=values.device).to(mapped).view(values.shape)
        )
        (weighted,) = torch.autograd.grad(mapped, values, weights)
        if torch.allclose(weighted, weights * slopes, rtol=1e-6, atol=0, equal_nan=True):
            return mapped.detach(), slopes
    raise ValueError(
        f"The transform of {name!r} must be differentiable and act on each element alone, which "
        f"{transform!r:.60} does not. Write log_prob in physical units instead."
    )
