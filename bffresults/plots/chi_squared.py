"""χ² over one or two parameters, with its confidence levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..errors import quoted, unknown_name
from ..fitting.fit import MAX_ITER, limits_for, searching
from ..fitting.objective import Objective
from ..fitting.profile import MASSES, Profile, Surface
from ..fitting.solver import solve
from ..parameters import fields
from . import style
from .canvas import Entry, Page, add_line, finished, line
from .fitted import Subject, misfit, window
from .grid import draw_grid, heading
from .posterior import resolvable
from .text import Markup
from .values import between

STRENGTHS = (0.7, 0.42, 0.18)
# Beyond the confidence levels, lines at these heights show the rest of the surface.
FAR_LEVELS = (30, 100, 300, 1000, 3000, 10_000)


def plot_chi_squared(
    model: Any,
    x: Any = None,
    y: Any = None,
    params: Any = None,
    sigma: Any = None,
    *,
    names: str | Sequence[str] | None = None,
    ranges: Mapping[str, Any] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
) -> Figure:
    """The rise of χ² above its minimum, with the other parameters fitted anew at each point.

    Takes a ``FitResult`` alone, or the arguments of ``residuals``, from which it finds the minimum.
    A dashed line shows what the covariance expects: where the two part, ± does not tell it all.

    Args:
        names: one or two parameters; by default those of ``ranges``, else the first two.
        ranges: name → (lower, upper). By default the figure holds the 99.7 % region.
    """
    with searching():
        subject = Subject.of(model, x, y, params, sigma)
        known = subject.arguments.names
        limits = limits_for(subject.source, None, known)
        objective = Objective(subject.model, subject.arguments, limits, "params")
        free = [known[index] for index in objective.free]
        ranges = fields.mapping(ranges or {}, "ranges")
        chosen = _chosen(names, ranges, free)
        places = [free.index(name) for name in chosen]
        found = solve(objective, objective.first_linearization("params"), MAX_ITER)
        linear, has_sigma = found.linear, subject.model.sigma is not None
        if found.status != "converged":
            raise ValueError(
                "There is no minimum of χ² near these params. Start closer to the data."
            )
        if not has_sigma and (
            linear.points == linear.rank or linear.norm <= objective.rounding(linear)
        ):
            raise ValueError("The model meets the data exactly, so χ² has no scale. Give sigma.")
        is_open = np.any(linear.open_directions()[:, places], axis=0)
        if missing := [n for n, o in zip(chosen, is_open, strict=True) if o and n not in ranges]:
            raise ValueError(f"The data do not determine {quoted(missing)}. Give ranges for them.")
        profile = Profile(objective, linear, places)
        surface = profile.surface(_ranges(ranges, chosen, profile, objective.limits[places]))

    labels = [
        Markup(own) if own else name
        for own, name in zip((xlabel, ylabel), (*chosen, ""), strict=False)
    ]
    title = f"least {misfit(linear.norm, linear.points, has_sigma)}"
    root = None if is_open.any() else profile.root
    if len(chosen) == 1:
        labels[1] = labels[1] or ("Δχ²" if has_sigma else "Δχ² / residual variance")
        page, axes = _curve(profile, surface, root, labels, title, chosen[0], bool(ranges))
    else:
        page, axes = _regions(profile, surface, root, labels, title, bool(ranges))
    add_line(
        axes,
        *np.append(profile.best, 0)[:2, None],
        **style.map_marker(),
        label="best",
        clip_on=bool(ranges),
        zorder=4,
    )
    return finished(page)


def _chosen(names: Any, ranges: Mapping[str, Any], free: list[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) else list(names or ranges or free[:2])
    for name in (*chosen, *ranges):
        if name not in free:
            raise ValueError(f"{unknown_name(name, free)} Fixed parameters do not count.")
    if len(chosen) > 2 or len(set(chosen)) < len(chosen) or not set(ranges) <= set(chosen):
        raise ValueError(
            "Choose one or two different names, and ranges for those alone; got "
            f"{quoted(names or ranges)}."
        )
    return chosen


def _ranges(
    ranges: Mapping[str, Any], chosen: list[str], profile: Profile, limits: np.ndarray
) -> np.ndarray | None:
    if not ranges:
        return None
    ends: np.ndarray = profile.best[:, None] + np.outer(
        np.linalg.norm(profile.root, axis=1), [-4.5, 4.5]
    )
    for place, name in enumerate(chosen):
        if name in ranges:
            ends[place] = fields.interval(ranges[name], name)
        ends[place] = ends[place].clip(*limits[place])
        if not 0 < ends[place, 1] - ends[place, 0] < np.inf:
            raise ValueError(f"The range of {name!r} must be finite, and within its bounds.")
    return ends


def _looks() -> tuple[list[style.Colour], style.Look, list[Entry]]:
    colours = [style.tint(style.cycled(0)[0], strength) for strength in STRENGTHS]
    dashed = {"color": style.ink(), "linewidth": style.line_width(0.6), "linestyle": "--"}
    entries: list[Entry] = [(line(**style.map_marker()), "best fit")]
    for colour, mass in zip(colours, MASSES, strict=True):
        entries.append((Patch(facecolor=colour, linewidth=0), f"{100 * mass:.1f} %"))
    return colours, dashed, entries


def _curve(
    profile: Profile,
    surface: Surface,
    root: np.ndarray | None,
    labels: list[str],
    title: str,
    name: str,
    is_ranged: bool,
) -> tuple[Page, Axes]:
    places, rises, (best,) = surface.points[:, 0], surface.rises, profile.best
    colours, dashed, entries = _looks()
    entries += [(line(**dashed), "from the covariance")] * (root is not None)
    top = 1.3 * min(profile.levels[-1], 100)
    if is_ranged:
        top = max(top, rises[np.isfinite(rises)].max(initial=0))
    fine = np.linspace(places[0], places[-1], 4001)
    heights = np.interp(fine, places, rises.clip(max=10 * top))
    inside = fine[heights <= profile.levels[0]]
    is_closed = len(inside) and fine[0] < inside[0] <= best <= inside[-1] < fine[-1]
    interval = f"{name} = {between(inside[0], best, inside[-1])}" if is_closed else ""
    visible = fine if is_ranged else fine[heights <= top]
    fonts = style.Fonts()
    size = (36 * fonts.em, 22 * fonts.em)
    x_axis = (window(visible, margin=1e-9), labels[0])
    page, (axes,) = draw_grid(
        [heading(title, size[0], fonts, interval)],
        [(0, top)],
        [x_axis],
        labels[1],
        entries,
        size,
        fonts,
    )
    for level, colour in list(zip(profile.levels, colours, strict=True))[::-1]:
        axes.fill_between(fine, heights, level, heights <= level, facecolor=colour, linewidth=0)
    add_line(
        axes,
        places,
        rises.clip(max=10 * top),
        color=style.ink(),
        linewidth=style.line_width(0.8),
        label="profile",
    )
    if root is not None:
        add_line(axes, places, ((places - best) / root[0, 0]) ** 2, **dashed, label="covariance")
    return page, axes


def _regions(
    profile: Profile,
    surface: Surface,
    root: np.ndarray | None,
    labels: list[str],
    title: str,
    is_ranged: bool,
) -> tuple[Page, Axes]:
    colours, dashed, entries = _looks()
    entries += [(line(**dashed), "95.4 % from the covariance")] * (root is not None)
    rises = surface.rises.clip(0, 1e6)
    far = [
        level for level in FAR_LEVELS if 1.5 * profile.levels[-1] < level < rises.max()
    ] * is_ranged
    far_look = {"color": style.tint(style.ink(), 0.4), "linewidth": style.line_width(0.4)}
    if far:
        entries.append((line(**far_look), Markup(f"Δχ² = {', '.join(map(str, far))}")))
    every = shown = surface.points.reshape(-1, 2)
    if not is_ranged:
        shown = np.vstack([profile.best, every[rises.ravel() <= 1.3 * profile.levels[-1]]])
    # No margin beyond the grid: an open region would seem to end there.
    windows = [
        resolvable(*np.clip(window(some), column.min(), column.max()))
        for some, column in zip(shown.T, every.T, strict=True)
    ]
    fonts = style.Fonts()
    size = (30 * fonts.em, 27 * fonts.em)
    page, (axes,) = draw_grid(
        [heading(title, size[0], fonts)],
        windows[1:],
        [(windows[0], labels[0])],
        labels[1],
        entries,
        size,
        fonts,
    )
    # The root of χ² is nearly linear across a cell, as contouring assumes.
    field = (*np.moveaxis(surface.points, -1, 0), np.sqrt(rises))
    axes.contourf(*field, [-1, *np.sqrt(profile.levels)], colors=colours).set_label("regions")
    if far:
        axes.contour(
            *field, np.sqrt(far), colors=[far_look["color"]], linewidths=far_look["linewidth"]
        )
    if root is not None:
        angles = np.linspace(0, 2 * np.pi, 200)
        circle = np.sqrt(profile.levels[1]) * np.stack([np.cos(angles), np.sin(angles)])
        add_line(axes, *(profile.best[:, None] + root @ circle), **dashed, label="covariance")
    axes.set(xlim=windows[0], ylim=windows[1])
    return page, axes
