"""A sampler's batched log probability, with the derivatives of its negative at any point."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..tensors import as_tensor, precision
from ..tracing import first_that_works
from .hessian import Hessian
from .layout import UNNAMED, Layout

# Rows for one call of the user's function, which is used to an ensemble of walkers.
BATCH = 256
MOST_NOISE = 0.015


@dataclass(frozen=True)
class Frame:
    """Where the posterior lies: within ``normals @ state <= limits``, around ``centre``."""

    centre: np.ndarray
    axes: np.ndarray
    """``(dim, free)``: steps of about one standard deviation, uncorrelated."""
    normals: np.ndarray
    limits: np.ndarray


class Surface:
    """Differentiated by autograd where that sees all of it, and otherwise by differences."""

    def __init__(
        self, log_prob: Callable[[Any], Any], frame: Frame, start: np.ndarray, device: torch.device
    ) -> None:
        self._log_prob, self._frame, self._device = log_prob, frame, device
        kinds = [(torch.float64, True), (torch.float32, True), (None, False)]
        kinds += [(torch.float64, False), (torch.float32, False)]
        first_that_works(functools.partial(self._adopt, *kind, start) for kind in kinds)

    def _adopt(self, dtype: torch.dtype | None, by_autograd: bool, start: np.ndarray) -> None:
        self._dtype, self._by_autograd = dtype, by_autograd
        self.precision = precision(dtype or torch.float64)
        if by_autograd and self._hessian(start).is_cut:
            raise TypeError("log_prob does not run through torch alone.")
        if not math.isfinite(value := self.values(np.stack([start, start]))[0]):
            raise ValueError(
                f"log_prob is {value} at the run's MAP. It must take the chain's own columns: the "
                "explicit parameters, then the logarithm of each noise."
            )

    def values(self, states: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            batches = (states[first : first + BATCH] for first in range(0, len(states), BATCH))
            found = torch.cat(
                [as_tensor(self._call(self._argument(batch)), "log_prob") for batch in batches]
            )
        self.precision = max(self.precision, precision(found.dtype))
        return found.double().cpu().numpy()

    def derivatives(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian of −log_prob."""
        if not self._by_autograd:
            return self._differences(state)
        hessian = self._hessian(state)
        return hessian.gradient.double().cpu().numpy(), hessian.matrix().cpu().numpy()

    def _argument(self, states: np.ndarray) -> Any:
        if self._dtype is None:
            return states.copy()
        return torch.tensor(states, dtype=self._dtype, device=self._device)

    def _call(self, states: Any) -> Any:
        rule = f"log_prob must take a batch (n, dim) and return (n,). For {tuple(states.shape)} it"
        try:
            values = self._log_prob(states)
        except IndexError as error:
            raise ValueError(f"{rule} raised: {error}") from error
        if isinstance(values, tuple):
            raise ValueError(f"{rule} returned a tuple.")
        if (shape := tuple(np.shape(values))) != (len(states),):
            raise ValueError(f"{rule} returned the shape {shape}.")
        return values

    def _hessian(self, state: np.ndarray) -> Hessian:
        point: Tensor = self._argument(state)
        layout = Layout({UNNAMED: point}, is_named=False)
        return Hessian(lambda row: self._call(row[None]), point, layout)

    def _differences(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Central differences along the frame's axes and their pairs."""
        frame, count = self._frame, self._frame.axes.shape[1]
        noise = self._noise(state)
        if noise > MOST_NOISE:
            raise ValueError(
                f"log_prob has noise or rounding of about {noise:.1g}, too much for finite "
                "differences. Compute it in float64, or write it in torch."
            )
        length = min(max((300 * noise) ** 0.25, 1e-3), 1.5)
        first, second = np.triu_indices(count, 1)
        for _ in range(8):
            axes = length * frame.axes.T
            steps = np.vstack([axes, axes[first] + axes[second]])
            middle = self._clear_of_bounds(state, steps)
            values = -self.values(np.vstack([middle, middle + steps, middle - steps]))
            if np.isfinite(values).all():
                break
            length /= 4
        else:
            raise ValueError(
                "log_prob is not finite right beside its optimum. Give the Results the bounds "
                "that log_prob enforces."
            )
        ahead, behind = (values[1:] - values[0]).reshape(2, -1)
        bends = ahead + behind
        matrix = np.diag(bends[:count])
        mixed = (bends[count:] - bends[first] - bends[second]) / 2
        matrix[first, second] = matrix[second, first] = mixed
        # A curvature within the rounding is none, whether along a direction or a parameter.
        blur = 10 * noise * math.sqrt(count)
        curvatures, directions = np.linalg.eigh(matrix)
        matrix = directions * np.where(abs(curvatures) > blur, curvatures, 0) @ directions.T
        units = np.linalg.norm(axes, axis=0)
        units[units == 0] = 1
        inverse = np.linalg.pinv(axes / units)
        matrix = inverse @ matrix @ inverse.T
        factors = (abs(matrix.diagonal()) > blur) / units
        matrix *= np.outer(factors, factors)
        gradient = inverse @ (ahead - behind)[:count] / (2 * units)
        return gradient + matrix @ (state - middle), matrix

    def _noise(self, state: np.ndarray) -> float:
        """The function's own rounding, which a model in float32 has far above its dtype's."""
        axes = self._frame.axes
        inward = self._frame.centre - state + axes.sum(1) / math.sqrt(4 * axes.shape[1])
        for reach in (0.03, 0.2, 1):
            values = self.values(state + np.linspace(reach / 10, reach, 12)[:, None] * inward)
            values = values[np.isfinite(values)]
            if len(np.unique(values)) > 8:  # else the line lies within one step of the rounding
                break
        measured = np.diff(values, 4).std() / math.sqrt(70) if len(values) > 5 else 0
        return float(max(measured, self.precision * np.abs(values).max(initial=1)))

    def _clear_of_bounds(self, state: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The point moved toward the centre, just so far that no step passes a bound."""
        normals, inward = self._frame.normals, self._frame.centre - state
        missing = np.abs(steps @ normals.T).max(0) + normals @ state - self._frame.limits
        gains = -normals @ inward
        shares = missing[gains > 0] / gains[gains > 0]
        moved: np.ndarray = state + min(1.01 * shares.max(initial=0), 1) * inward
        return moved
