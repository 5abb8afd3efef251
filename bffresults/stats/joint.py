"""The joint density of two columns, and the levels of it that hold given masses.

The estimate starts from the two marginals, which have their peaks, tails and bounds right, joined
by a normal copula. It is then corrected from broad scales to fine ones, but only where the counts
differ from it by more than chance. So a thin ridge comes out sharp while the sparse outskirts stay
smooth. The levels are found by counting samples, whatever the smoothing did.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from .binning import interpolate
from .parts import spread
from .workers import in_parallel, on_one_thread

Result = TypeVar("Result")

BINS = 100
# Of the kernels, in bins.
WIDTHS = (16, 11, 8, 8, 5.6, 5.6, 4, 2.8, 2, 1.4, 1, 0.7)
# A finer feature that leaves no trace at this width holds too little mass to matter.
FINE = 4
# A correction starts where the squared misfit is this many times its variance.
EVIDENCE = 2.5
# The misfit is averaged over this many kernel widths, so that no lone clump passes for a feature.
NEIGHBOURHOOD = 2.5
# Beyond the first correlation, bins follow the ridge. Beyond the second, even between bounds.
SHEAR, FORCED_SHEAR = 0.85, 0.97
PROBE_SAMPLES = 20_000


@dataclass(frozen=True)
class Window:
    """The range in which a column is binned."""

    low: float
    high: float
    cut_off: bool
    """Whether the density is still high at an end."""
    marginal: tuple[Tensor, Tensor]
    """The grid and the values of the column's density."""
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

    def masses(self, edges: Tensor) -> Tensor:
        """Of the marginal, between scaled edges."""
        grid, density = (part.to(edges.device) for part in self.marginal)
        below = pad(torch.cumulative_trapezoid(density, grid), (1, 0))
        return interpolate(self.unscaled(edges)[0], grid, below).diff()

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
    starts = on_one_thread(lambda: [window.masses(smoother.edges) for window in windows])

    @torch.inference_mode()
    def run(pair: tuple[int, int]) -> Result:
        # Shearing keeps only the edges of its first axis straight.
        first, second = pair[::-1] if windows[pair[1]].cut_off else pair
        variance, product = covariance[first][first], covariance[first][second]
        limit = FORCED_SHEAR if windows[second].cut_off else SHEAR
        slope, low, high, across, start = 0.0, 0.0, 1.0, bins[second], starts[second]
        if product**2 > limit**2 * variance * covariance[second][second]:
            slope = product / variance
            low, high, start = _about_ridge(probe[second] - slope * probe[first], smoother.centres)
            residuals = torch.add(rows[second], rows[first], alpha=-slope)
            across = _bin(residuals.sub_(low).div_(high - low))
        halves = _count(bins[first], across)
        along, other = torch.meshgrid(smoother.mesh, smoother.mesh, indexing="ij")
        mesh = {first: along, second: slope * along + low + (high - low) * other}
        fit = smoother.smooth(halves, (starts[first], start))
        density = pad(fit[None], (1,) * 4, "replicate")[0]
        (x, x_stretch), (y, y_stretch) = (windows[index].unscaled(mesh[index]) for index in pair)
        density /= x_stretch * y_stretch
        levels = _levels(density[1:-1, 1:-1], halves.sum(0), len(across), masses)
        return function(*pair, Joint(x, y, density, levels))

    return dict(zip(pairs, in_parallel(run, pairs), strict=True))


class Smoother:
    def __init__(self, device: torch.device) -> None:
        self.edges = torch.linspace(0, 1, BINS + 1, dtype=torch.float64, device=device)
        self.centres = (self.edges[1:] + self.edges[:-1]) / 2
        self.mesh = torch.cat([self.edges[:1], self.centres, self.edges[-1:]])
        self._scales = []
        for width in WIDTHS:
            kernel = self._kernel(width)
            squares = kernel.square().sum(1)
            around = self._kernel(NEIGHBOURHOOD * width)
            self._scales.append((kernel, torch.outer(squares, squares), around))

    def _kernel(self, width: float) -> Tensor:
        """With its mirror images in both edges, it loses no mass across a bound."""
        images = torch.stack([self.centres, -self.centres, 2 - self.centres])
        distances = (self.centres[:, None] - images[:, None]) * (BINS / width)
        kernel = (-0.5 * distances.square().clamp(max=50)).exp().sum(0)
        return kernel / kernel.sum(1, keepdim=True)

    def smooth(self, halves: Tensor, marginals: tuple[Tensor, Tensor]) -> Tensor:
        """Expected counts, from the counts ``(2, BINS, BINS)`` of the run's two halves."""
        counts = halves.sum(0)
        fit = _normal_copula(counts, *marginals).clamp(min=1e-9)
        inflation = self._inflation(counts, halves[0] - halves[1])
        for width, (kernel, variance, around) in zip(WIDTHS, self._scales, strict=True):
            seen, expected = (kernel @ part @ kernel.T + 1e-9 for part in (counts, fit))
            misfit = (seen - expected).square() / ((seen + expected) * variance * (inflation / 2))
            weight = (1 - EVIDENCE / (around @ misfit @ around.T)).clamp(min=0)
            if width <= FINE and not weight.any():
                break
            fit = (fit * (1 + weight * (seen / expected - 1))).clamp(min=1e-9)
        return fit

    def _inflation(self, counts: Tensor, difference: Tensor) -> Tensor:
        """By how much the halves differ more than those of independent samples would."""
        kernel, variance, _ = self._scales[len(WIDTHS) // 2]
        seen, noise = (kernel @ part @ kernel.T for part in (counts, difference))
        ratios = noise.square() / (seen * variance + 1e-12)
        weights = seen.sqrt()
        inflation: Tensor = (ratios * weights).sum() / weights.sum()
        return inflation.nan_to_num(1).clamp(min=1)


def _normal_copula(counts: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Counts with these marginals, and with the correlation of the samples' normal scores."""
    x, y = (
        torch.special.ndtri(((masses.cumsum(0) - masses / 2) / masses.sum()).clamp(1e-5, 1 - 1e-5))
        for masses in (first, second)
    )
    squares = (counts.sum(1) @ x.square()) * (counts.sum(0) @ y.square())
    rho = (x @ counts @ y / squares.sqrt()).nan_to_num(0).clamp(-0.97, 0.97)
    exponent = rho * (2 * torch.outer(x, y) - rho * (x[:, None] ** 2 + y**2)) / (2 - 2 * rho**2)
    shape: Tensor = torch.outer(first, second) * exponent.exp()
    return (shape * (counts.sum() / shape.sum())).nan_to_num(0)


def _prepare(rows: Sequence[Tensor]) -> tuple[Smoother, Tensor, list[list[float]]]:
    places = torch.from_numpy(spread(len(rows[0]), PROBE_SAMPLES)).to(rows[0].device)
    probe = torch.stack([row[places] for row in rows]).double()
    centred = probe.clamp(0, 1)
    centred -= centred.mean(1, keepdim=True)
    return Smoother(probe.device), probe, (centred @ centred.T).tolist()


def _about_ridge(residuals: Tensor, centres: Tensor) -> tuple[float, float, Tensor]:
    """A range for the distances from a ridge, and a normal guess at their density in its bins."""
    few = max(1, len(residuals) // 200)
    low, high = (float(residuals.topk(few, largest=top).values[-1]) for top in (False, True))
    # An exact relation, as between two charges, becomes a thin line.
    margin = max(0.3 * (high - low), 0.01)
    bulk = residuals.clamp(low, high)
    low, high = low - margin, high + margin
    deviation = bulk.std(correction=0).clamp(min=(high - low) / BINS)
    scores = (low + (high - low) * centres - bulk.mean()) / deviation
    return low, high, (-0.5 * scores.square()).exp()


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
