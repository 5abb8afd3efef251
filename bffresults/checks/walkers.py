"""Walkers that are stuck, or that sample somewhere else than the rest."""

from collections.abc import Sequence

import numpy as np

from ..display.formats import walker_cell
from ..display.table import Table
from ..errors import listing, quoted
from ..stats.mixing import Mixing
from . import chance
from .evidence import Evidence
from .verdict import Problem


def walker_table(evidence: Evidence) -> Table:
    offset = np.full(evidence.walkers, np.nan)
    if evidence.mixing is not None:
        offset = np.fmax.reduce(np.abs(_offsets(evidence.mixing)), axis=(0, 1))
    columns = {
        "acceptance": evidence.moves / (evidence.steps - 1 or np.nan),
        "longest_stay": evidence.longest_stay,
        "mean_log_prob": evidence.mean_log_prob,
        "offset": offset,
    }
    rows = np.column_stack(list(columns.values())).tolist()
    return Table.of(range(evidence.walkers), list(columns), rows, walker_cell, "walker")


def stuck_walkers(evidence: Evidence) -> list[Problem]:
    moves, stay = evidence.moves, evidence.longest_stay
    advice = "Run for longer, with a longer warmup, better starting points or smaller proposals."
    if not moves.any():
        text = f"No walker ever moves. {advice}"
        return [Problem.of("stuck", text, walkers=range(evidence.walkers))]
    halt = int(evidence.last_stay.min())
    if halt >= 30 * (evidence.steps - halt) / (np.median(moves) + 1):
        text = (
            f"No walker moves in the last {halt:,} steps. If the sampler was interrupted, those "
            "rows were never filled: leave them out."
        )
        return [Problem.of("stuck", text, walkers=range(evidence.walkers))]
    # Where the others move only once or twice, standing still is just a short run.
    frozen = (moves == 0) & (np.median(moves[moves > 0]) >= 5)
    held = ~frozen & (
        stay >= max(evidence.steps / 4, 10 * np.quantile(stay[moves > 0], 0.5, method="lower"), 50)
    )
    problems = []
    for stuck, what in (
        (frozen, f"never moved in {evidence.steps:,} steps"),
        (
            held,
            (
                f"stayed at one state for up to {stay[held].max(initial=0):,} of "
                f"{evidence.steps:,} steps"
            ),
        ),
    ):
        if stuck.any():
            walkers = np.flatnonzero(stuck)
            problems.append(Problem.of("stuck", f"{named(walkers)} {what}.", (), walkers, advice))
    return problems


def straying_walkers(
    evidence: Evidence, mixing: Mixing, smallest: np.ndarray, known: list[int]
) -> list[Problem]:
    """Walkers other than the ``known``, whose offset is beyond both chance and ``smallest``."""
    steps, walkers = evidence.steps, evidence.walkers
    if walkers < 3:
        return []
    offsets = _offsets(mixing)
    scatter = 1.4826 * np.median(np.abs(offsets), axis=2)
    error = np.maximum(chance.error_of_mean(mixing, steps, steps), scatter)
    limit = chance.normal_limit(offsets.size) * error
    # In a short run the scatter says more. As a median deviation it is 37 % efficient.
    by_scatter = chance.student_limit(offsets.size, 0.37 * (walkers - 1)) * scatter
    limit = np.minimum(limit, np.maximum(chance.SAFETY * by_scatter, np.sqrt(mixing.within)))
    stray = np.abs(offsets) > np.maximum(limit, smallest)[..., None]
    stray[..., known] = False
    if not stray.any():
        return []

    found = np.flatnonzero(stray.any((0, 1)))
    names = evidence.names[stray.any((0, 2))]
    how = "lie apart from" if stray[0].any() else "spread differently than"
    text = f"{named(found)}: the samples {how} the other walkers' in {quoted(names)}."
    advice = (
        "That can be a second mode, which dropping walkers would delete: compare the values, and "
        "run for longer."
    )
    return [Problem.of("straying", text, names, found, advice)]


def dependent_walkers(evidence: Evidence, mixing: Mixing) -> list[Problem]:
    """R-hat and ESS take walkers as independent, and flatter those that follow each other."""
    following = mixing.neighbours > 0.2 + 5 / np.sqrt(mixing.diagnostics[:, 1])
    if not following.any():
        return []
    text = (
        "Each walker follows the next (correlation up to "
        f"{mixing.neighbours[following].max():.2f}), "
        f"so R-hat and ESS mean nothing. Check that the chain has {evidence.steps:,} steps and "
        f"{evidence.walkers:,} walkers and not the reverse, and that walkers do not share a seed."
    )
    return [Problem.of("dependent", text, evidence.names[following])]


def _offsets(mixing: Mixing) -> np.ndarray:
    """``(2, columns, walkers)``: each walker's mean score less the median walker's."""
    means = mixing.halves.mean(3)
    offsets: np.ndarray = means - np.median(means, axis=2, keepdims=True)
    return offsets


def named(walkers: Sequence[int] | np.ndarray) -> str:
    return f"Walker{'s' * (len(walkers) > 1)} {listing(list(walkers), 12)}"
