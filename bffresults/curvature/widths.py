"""What each method finds out about the shape of the peak."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

# A point counts as the optimum within this many standard deviations of it.
NEAR = 0.3
# A user who left the effort to us is told if most estimates have a larger error than this.
ROUGH_PERCENT = 10


@dataclass
class Widths:
    """Vectors over all parameters."""

    values: Tensor
    errors: Tensor
    covariance: Tensor | None = None
    defects: dict[str, Tensor] = field(default_factory=dict)
    """The kind of a defect → how much it concerns each parameter; zero for not at all."""

    def note_distances(self, distances: Tensor) -> None:
        """In standard deviations from the optimum."""
        distances = distances.abs().where(self.values.isfinite(), 0).nan_to_num(0)
        self.defects["away"] = distances.where(distances > NEAR, 0)

    def note_roughness(self) -> None:
        shares = 100 * (self.errors / self.values).abs().nan_to_num(0)
        self.defects["rough"] = shares.where(shares > ROUGH_PERCENT, 0) * (
            shares.median() > ROUGH_PERCENT
        )


def flat_limit(precision: float) -> float:
    """A curvature below this share of its row of the Hessian may be rounding alone."""
    return max(32 * precision, 1e-13)


def conditional_widths(diagonal: Tensor) -> Tensor:
    """1/√Hᵢᵢ, which is infinite where the diagonal is zero and NaN where it is negative."""
    return (diagonal + 0.0).rsqrt()


def conditional(diagonal: Tensor, errors: Tensor, couplings: Tensor, gradient: Tensor) -> Widths:
    """With what the diagonal alone tells of the peak."""
    values = conditional_widths(diagonal)
    widths = Widths(values, (values * errors / (2 * diagonal)).where(errors > 0, 0))
    # One strong coupling to a classmate can pass for a negative diagonal.
    is_clear = diagonal.abs() >= torch.maximum(5 * errors, 2 * couplings)
    widths.defects = {
        "saddle": (diagonal < 0) & is_clear,
        "flat": (diagonal == 0) & is_clear,
        "unresolved": (diagonal <= 0) & ~is_clear,
    }
    widths.note_distances(gradient * values)
    return widths


def unit_scale(diagonal: Tensor) -> Tensor:
    """What takes the units out of a matrix with this diagonal."""
    return torch.where(diagonal != 0, diagonal.abs().rsqrt(), 1)
