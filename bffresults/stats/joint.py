"""The joint density of two columns, and the levels of it that hold given masses.

Counts are smoothed in a cosine basis, which reflects them at the edges of the window, so that no
mass leaks across a bound. A second, multiplicative pass takes out the bias of the first (Jones,
Linton and Nielsen 1995). The levels are found by counting samples, whatever the smoothing did.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from .workers import in_parallel, on_one_thread

Result = TypeVar("Result")

BINS = 100
# Kernel widths to choose from, in bins.
WIDTHS = tuple(0.7 * 1.25**power for power in range(15))
# Wiggles mislead the eye more than blur does, so noise weighs more than in the squared error.
NOISE_WEIGHT = 6
# Beyond the first correlation, bins follow the ridge. Beyond the second, even between bounds.
SHEAR, FORCED_SHEAR = 0.5, 0.97
PROBE_SAMPLES = 20_000


@dataclass(frozen=True)
class Window:
    """The range in which a column is binned."""

    low: float
    high: float
    cut_off: bool
    """Whether the density is still high at an end."""
    origin: float = 0
    core: float | None = None
    """If given, bins widen beyond this distance from the origin, where a long tail is sparse."""

    def scaled(self, column: Tensor) -> Tensor:
        """A column ``(steps, walkers)`` as one float32 row, on which the window is 0 to 1."""
        start, stop = self._ends
        row = column.double()
        if self.core:
            row = (row - self.origin).div_(self.core).asinh_()
        return (row - start).div_(stop - start).clamp_(-9, 10).float().flatten()

    def unscaled(self, row: Tensor) -> tuple[Tensor, Tensor | float]:
        """The values, and their derivative up to a factor."""
        start, stop = self._ends
        row = start + (stop - start) * row
        return (self.origin + self.core * row.sinh(), row.cosh()) if self.core else (row, 1)

    @property
    def _ends(self) -> list[float]:
        ends = [self.low, self.high]
        return [math.asinh((end - self.origin) / self.core) for end in ends] if self.core else ends


@dataclass(frozen=True)
class Joint:
    """The density, up to a factor, on a mesh ``x``, ``y`` that may be skewed."""

    x: Tensor
    y: Tensor
    density: Tensor
    levels: Tensor
    """One for each mass."""


def map_joints(
    function: Callable[[int, int, Joint], Result],
    columns: Sequence[Tensor],
    windows: Sequence[Window],
    masses: Sequence[float],
) -> dict[tuple[int, int], Result]:
    """Apply ``function`` to each pair i < j of columns ``(steps, walkers)``, with i as x."""
    pairs = [(i, j) for j in range(len(columns)) for i in range(j)]
    rows = in_parallel(lambda index: windows[index].scaled(columns[index]), range(len(columns)))
    bins = in_parallel(_bin, rows)
    smoother, probe, covariance = on_one_thread(lambda: _prepare(rows))

    @torch.inference_mode()
    def run(pair: tuple[int, int]) -> Result:
        # Shearing keeps only the edges of its first axis straight.
        first, second = pair[::-1] if windows[pair[1]].cut_off else pair
        variance, product = covariance[first][first], covariance[first][second]
        limit = FORCED_SHEAR if windows[second].cut_off else SHEAR
        slope, low, high, across = 0.0, 0.0, 1.0, bins[second]
        if product**2 > limit**2 * variance * covariance[second][second]:
            slope = product / variance
            low, high = _extent(probe[second] - slope * probe[first])
            residuals = torch.add(rows[second], rows[first], alpha=-slope)
            across = _bin(residuals.sub_(low).div_(high - low))
        halves = _count(bins[first], across)
        along, other = torch.meshgrid(smoother.mesh, smoother.mesh, indexing="ij")
        mesh = {first: along, second: slope * along + low + (high - low) * other}
        density = pad(smoother.smooth(halves)[None], (1,) * 4, "replicate")[0]
        (x, x_stretch), (y, y_stretch) = (windows[index].unscaled(mesh[index]) for index in pair)
        density /= x_stretch * y_stretch
        levels = _levels(density[1:-1, 1:-1], halves.sum(0), len(across), masses)
        return function(*pair, Joint(x, y, density, levels))

    return dict(zip(pairs, in_parallel(run, pairs), strict=True))


class Smoother:
    def __init__(self, device: torch.device) -> None:
        order = torch.arange(BINS, dtype=torch.float64, device=device)
        centres = (order + 0.5) / BINS
        self.mesh = torch.cat([order[:1], centres, order[1:2]])
        """The centres of the bins, and both edges."""
        cosines = torch.outer(order * math.pi, centres).cos()
        self._basis = cosines / cosines.norm(dim=1, keepdim=True)
        self._kernels = torch.outer(order.new_tensor(WIDTHS), order * math.pi / BINS)
        self._kernels = (-0.5 * self._kernels**2).exp()
        self._kernels[self._kernels < 1e-30] = 0  # subnormal numbers are slow

    def smooth(self, halves: Tensor) -> Tensor:
        """The density from the counts ``(2, BINS, BINS)`` of the run's two halves."""
        early, late = self._basis @ halves @ self._basis.T
        kernel = self._best_kernel(early * late * 4, (early - late) ** 2)
        pilot = (self._basis.T @ ((early + late) * kernel) @ self._basis).clamp(min=1e-9)
        ratio = self._basis @ (halves.sum(0) / pilot) @ self._basis.T
        correction: Tensor = self._basis.T @ (ratio * kernel) @ self._basis
        return correction.clamp_(min=0).mul_(pilot)

    def _best_kernel(self, signal: Tensor, noise: Tensor) -> Tensor:
        """What the halves share is signal, and where they differ is noise, autocorrelation too.

        Two passes act like the kernel T = 2K − K². The risk (1 − T)² signal + T² noise is a
        polynomial in K, so each power serves all pairs of widths in one product.
        """
        noise = noise * NOISE_WEIGHT
        by_power = (-4 * signal, 6 * signal + 4 * noise, -4 * (signal + noise), signal + noise)
        risk = torch.stack(
            [
                self._kernels**power @ spectrum @ (self._kernels**power).T
                for power, spectrum in enumerate(by_power, 1)
            ]
        ).sum(0)
        first, second = divmod(int(risk.argmin()), len(WIDTHS))
        return torch.outer(self._kernels[first], self._kernels[second])


def _prepare(rows: Sequence[Tensor]) -> tuple[Smoother, Tensor, list[list[float]]]:
    places = spread(len(rows[0]), PROBE_SAMPLES, rows[0].device)
    probe = torch.stack([row[places] for row in rows]).double()
    centred = probe.clamp(0, 1)
    centred -= centred.mean(1, keepdim=True)
    return Smoother(probe.device), probe, (centred @ centred.T).tolist()


def spread(size: int, count: int, device: torch.device) -> Tensor:
    """Up to ``count`` positions all over a run. A fixed stride could meet only one walker."""
    order = torch.arange(min(size, count), dtype=torch.float64, device=device)
    return ((order + (order * 0.6180339887).frac()) * (size / len(order))).long()


def _extent(residuals: Tensor) -> tuple[float, float]:
    few = max(1, len(residuals) // 200)
    low, high = (float(residuals.topk(few, largest=top).values[-1]) for top in (False, True))
    # An exact relation, as between two charges, becomes a thin line.
    margin = max(0.3 * (high - low), 0.01)
    return low - margin, high + margin


def _bin(row: Tensor) -> Tensor:
    """Bins 1 to BINS; 0 and BINS + 1 take what is outside."""
    return (row * (BINS - 1e-3)).add_(1).clamp_(0, BINS + 1).short()


def _count(first: Tensor, second: Tensor) -> Tensor:
    side = BINS + 2
    cells = torch.add(second, first, alpha=side).tensor_split(2)
    counts = torch.stack([half.bincount(minlength=side**2) for half in cells])
    return counts.view(2, side, side)[:, 1:-1, 1:-1].double()


def _levels(density: Tensor, counts: Tensor, total: int, masses: Sequence[float]) -> Tensor:
    filled = counts > 0
    heights, order = density[filled].sort(descending=True)
    if not len(heights):
        return density.new_full((len(masses),), torch.inf)
    held = counts[filled][order].cumsum(0) / total
    last = torch.searchsorted(held, held.new_tensor(masses)).clamp(max=len(held) - 1)
    # Halfway to the next bin, so that the last one is inside even if it is the only one.
    return (heights[last] + pad(heights, (0, 1))[last + 1]) / 2
