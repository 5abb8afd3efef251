"""Widths from the whole Hessian, taken on the floor of the valley if the point is beside it."""

import torch
from torch import Tensor

from .dense import OffTheFloorError, dense_widths
from .hessian import Hessian
from .widths import Widths

MOST_MOVES = 5


def exact_widths(hessian: Hessian, cap: float, *, marginal: bool) -> Widths:
    """The products at other points count toward ``hessian.count``, and stay within ``cap``."""
    here, moves = hessian, 0

    def remeasure(step: Tensor, directions: Tensor) -> Tensor | None:
        if hessian.count + len(directions) > cap:
            return None
        try:
            moved = here.moved(step)
        except (ValueError, RuntimeError):  # the step left the support
            return None
        hessian.count += len(directions)
        return torch.cat([(moved(part) * part).sum(1) for part in directions.split(moved.batch)])

    matrix = hessian.matrix()
    while True:
        try:
            widths = dense_widths(
                matrix, here.gradient, here.precision, marginal=marginal, remeasure=remeasure
            )
            break
        except OffTheFloorError as beside:
            if moves == MOST_MOVES or hessian.count + hessian.size > cap:
                unknown = torch.full_like(hessian.point, torch.nan)
                return Widths(
                    unknown, torch.zeros_like(unknown), None, {"unsteady": beside.weights}
                )
            here, moves = here.moved(beside.step), moves + 1
            matrix = here.matrix()
            hessian.count += hessian.size
    if widths.covariance is not None:
        widths.covariance = widths.covariance.to(hessian.point.dtype)
    return widths
