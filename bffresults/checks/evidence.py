"""Everything that the verdict reads from a chain, computed once and held on the host."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..parameters.space import Columns, ParameterSpace
from ..stats.convergence import MIN_STEPS
from ..stats.mixing import Mixing, extremes, mixing, movement


@dataclass(frozen=True)
class Evidence:
    """``names`` are the chain's columns, the implicit charges and, last, the log probability."""

    names: np.ndarray
    bounds: np.ndarray
    steps: int
    walkers: int
    non_finite: dict[str, int]
    out_of_bounds: dict[str, int]
    constant: np.ndarray
    moves: np.ndarray
    longest_stay: np.ndarray
    last_stay: np.ndarray
    mean_log_prob: np.ndarray
    mixing: Mixing | None
    """None if the walkers are too short to split."""


def gather_evidence(columns: Columns, space: ParameterSpace) -> Evidence:
    parts, names = columns.parts, columns.names
    chain = parts[0]
    steps, walkers, _ = chain.shape
    ends = extremes(parts).cpu().numpy()
    finite = np.isfinite(ends).all(0)
    bounds = space.limits(names).numpy()

    def column(index: int) -> Tensor:
        return columns.column(names[index]).double()

    non_finite = {}
    for index in np.flatnonzero(~finite).tolist():
        values = column(index)
        good = values[values.isfinite()]
        non_finite[names[index]] = values.numel() - len(good)
        ends[:, index] = torch.stack(good.aminmax()).cpu().numpy() if len(good) else 0

    slack = space.slack(chain.dtype, np.abs(ends[:, : len(space.explicit_names)]).max(0))
    allowed = bounds + np.outer([slack.get(name, 0) for name in names], [-1, 1])
    out_of_bounds = {}
    for index in np.flatnonzero((ends[0] < allowed[:, 0]) | (ends[1] > allowed[:, 1])).tolist():
        values, (lower, upper) = column(index), allowed[index]
        if count := int((((values < lower) | (values > upper)) & values.isfinite()).sum()):
            out_of_bounds[names[index]] = count

    moves, longest_stay, last_stay = movement(chain).cpu().numpy()
    with np.errstate(invalid="ignore"):
        mean_log_prob = column(len(names) - 1).cpu().numpy().mean(0)
    return Evidence(
        names=np.array(names, dtype=object),
        bounds=bounds,
        steps=steps,
        walkers=walkers,
        non_finite=non_finite,
        out_of_bounds=out_of_bounds,
        constant=finite & (ends[0] == ends[1]),
        moves=moves,
        longest_stay=longest_stay,
        last_stay=last_stay,
        mean_log_prob=mean_log_prob,
        mixing=mixing(parts) if steps >= MIN_STEPS else None,
    )
