"""The regions of highest density in each pair of parameters, as paths in their units."""

from collections.abc import Sequence
from dataclasses import dataclass

import contourpy
import numpy as np
import torch
from matplotlib.path import Path

from ..parameters.columns import Columns
from ..stats.joint import Joint, Window, map_joints
from ..stats.parts import spread, thinned
from .posterior import Marginal

# The samples shown as points in all panels together, before those within a contour are dropped.
POINT_BUDGET = 60_000
MOST_POINTS = 3000
# Contours of a larger run come from evenly thinned samples, since more would not show.
MOST_VALUES = 16_000_000
# Of each marginal, so that a contour of 95 % has room.
MASS_IN_VIEW = 0.98
# A window this many times as wide as half the central 68 %. A normal's is 8.
LONG_TAIL = 11


@dataclass(frozen=True)
class Regions:
    paths: list[Path]
    """One for each mass."""
    outside: np.ndarray
    """``(points, 2)``: some of the samples beyond all of them."""


def regions(
    columns: Columns, marginals: Sequence[Marginal], masses: Sequence[float]
) -> dict[tuple[int, int], Regions]:
    """For each pair i < j of the ``marginals`` that vary, with i as x."""
    places = [place for place, m in enumerate(marginals) if m.finite and not m.constant]
    if len(places) < 2:
        return {}
    windows = [_window(marginals[place]) for place in places]
    held = thinned(columns.parts, MOST_VALUES // max(len(columns.names), 8))
    every = [column for tensor in held for column in tensor.unbind(2)]
    samples = [every[index] for index in columns.places(marginals[p].name for p in places)]
    count = min(MOST_POINTS, 2 * POINT_BUDGET // (len(places) * (len(places) - 1)))
    chosen = torch.from_numpy(spread(samples[0].numel(), count)).to(samples[0].device)
    points = torch.stack([column.take(chosen).double() for column in samples], 1).cpu().numpy()
    limits = np.array([marginals[place].limits for place in places])

    def trace(i: int, j: int, joint: Joint) -> Regions:
        mesh = contourpy.contour_generator(
            *(part.cpu().numpy() for part in (joint.x, joint.y, joint.density)),
            fill_type="ChunkCombinedCode",
        )
        paths = [_path(mesh, level, *limits[[i, j]].T) for level in joint.levels.tolist()]
        pair = points[:, [i, j]]
        return Regions(paths, pair[~_inside(paths[int(np.argmax(masses))], pair)])

    found = map_joints(trace, samples, windows, masses)
    return {(places[i], places[j]): item for (i, j), item in found.items()}


def _window(marginal: Marginal) -> Window:
    """It ends where the samples do, so that any sharp edge reflects, be it a bound or not."""
    low, high = np.clip(marginal.window(0.1, MASS_IN_VIEW), *marginal.limits).tolist()
    grid, density, row = marginal.grid, marginal.density, marginal.summary
    cut_off = np.interp([low, high], grid, density).max() > 0.05 * density.max()
    curve = torch.from_numpy(grid.copy()), torch.from_numpy(density.copy())
    if marginal.logarithmic:
        return Window(low, high, cut_off, curve, 0, low)
    core = (row["q84"] - row["q16"]) / 2
    is_one_piece = density[(grid > low) & (grid < high)].all()
    long_tailed = is_one_piece and high - low > LONG_TAIL * core
    return Window(low, high, cut_off, curve, row["median"], core if long_tailed else None)


def _path(
    mesh: contourpy.ContourGenerator, level: float, low: np.ndarray, high: np.ndarray
) -> Path:
    if np.isfinite(level):
        (vertices,), (codes,) = mesh.filled(level, np.inf)  # type: ignore[misc]
        if vertices is not None:
            return Path(vertices.clip(low, high), codes)
    return Path(np.empty((0, 2)))


def _inside(path: Path, points: np.ndarray) -> np.ndarray:
    """Ring by ring, since matplotlib's own test ignores holes."""
    inside = np.zeros(len(points), dtype=bool)
    if path.codes is not None:
        starts = np.flatnonzero(np.asarray(path.codes) == Path.MOVETO)
        for ring in np.split(np.asarray(path.vertices), starts[1:]):
            inside ^= Path(ring).contains_points(points)
    return inside
