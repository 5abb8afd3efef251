"""Everything that the verdict reads from a chain, computed once and held on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..parameters.columns import Columns
from ..parameters.space import LOG_PROB, ParameterSpace
from ..stats import scans
from ..stats.convergence import DIAGNOSTICS, MIN_STEPS
from ..stats.mixing import Mixing, mixing
from ..stats.parts import rows_at
from .hamiltonian import Transitions


@dataclass(frozen=True)
class Evidence:
    """``names`` are the chain's columns, the implicit and derived ones, and any log probability."""

    names: np.ndarray
    bounds: np.ndarray
    steps: int
    walkers: int
    derived: tuple[str, ...]
    groups: dict[int, list[int]]
    """The walkers of each independent run; empty for one run."""
    far_start: bool
    """Whether the first step lies far outside all of the second half."""
    transitions: Transitions
    non_finite: dict[str, int]
    out_of_bounds: dict[str, int]
    constant: np.ndarray
    moves: np.ndarray
    longest_stay: np.ndarray
    last_stay: np.ndarray
    mean_log_prob: np.ndarray
    mixing: Mixing | None
    """None if the walkers are too short to split."""

    def diagnostics(self, names: Sequence[str]) -> np.ndarray:
        """``(len(names), 3)``, as ``Results.diagnostics`` would compute again."""
        if self.mixing is None:
            return np.full((len(names), len(DIAGNOSTICS)), np.nan)
        place = {name: index for index, name in enumerate(self.names)}
        return self.mixing.diagnostics[[place[name] for name in names]]


def gather_evidence(
    columns: Columns,
    space: ParameterSpace,
    sample_stats: Mapping[str, np.ndarray],
    groups: Sequence[int] | None,
) -> Evidence:
    parts, names = columns.parts, columns.names
    chain = parts[0]
    steps, walkers, _ = chain.shape
    early, late = (
        scans.extremes(columns.cut(half).parts).cpu().numpy()
        for half in (slice(-(-steps // 2)), slice(steps // 2, None))
    )
    ends = np.stack([np.minimum(early[0], late[0]), np.maximum(early[1], late[1])])
    finite = np.isfinite(ends).all(0)
    bounds = space.limits(names).numpy()

    if not finite.all():
        ends = scans.finite_extremes(parts).cpu().numpy()
    slack = space.slack(chain.dtype, np.abs(ends[:, : len(space.explicit_names)]).max(0))
    allowed = bounds + np.outer([slack.get(name, 0) for name in names], [-1, 1])
    counts: list[list[int]] = [[], []]
    if not finite.all() or ((ends[0] < allowed[:, 0]) | (ends[1] > allowed[:, 1])).any():
        counts = scans.bad_counts(parts, torch.from_numpy(allowed)).tolist()
    non_finite, out_of_bounds = ({names[i]: n for i, n in enumerate(row) if n} for row in counts)

    moves, longest_stay, last_stay = scans.movement(chain).cpu().numpy()
    mean_log_prob = np.full(walkers, np.nan)
    if names[-1] == LOG_PROB:
        mean_log_prob = scans.walker_means(parts[-1])[:, 0].cpu().numpy()
    members: dict[int, list[int]] = {}
    for walker, group in enumerate(groups or ()):
        members.setdefault(group, []).append(walker)
    return Evidence(
        names=np.array(names, dtype=object),
        bounds=bounds,
        steps=steps,
        walkers=walkers,
        derived=space.derived_names,
        groups=members,
        far_start=_far_start(columns, late),
        transitions=Transitions.of(sample_stats, walkers),
        non_finite=non_finite,
        out_of_bounds=out_of_bounds,
        constant=finite & (ends[0] == ends[1]),
        moves=moves,
        longest_stay=longest_stay,
        last_stay=last_stay,
        mean_log_prob=mean_log_prob,
        mixing=mixing(parts, list(members.values())) if steps >= MIN_STEPS else None,
    )


def _far_start(columns: Columns, late: np.ndarray) -> bool:
    """A short burn-in from far away barely moves a rank, and can still ruin a mean."""
    first = rows_at(columns.parts, np.arange(columns.parts[0].shape[1])).cpu().numpy()
    with np.errstate(invalid="ignore", over="ignore"):
        room = np.where(late[1] > late[0], late[1] - late[0], np.inf) / 2
        far = (first < late[0] - room) | (first > late[1] + room)
    # A heavy tail can put one walker far out in a parameter, but not in the log probability.
    return bool((far.mean(0) > 0.5).any() or (columns.names[-1] == LOG_PROB and far[:, -1].any()))
