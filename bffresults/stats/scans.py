"""What one pass through the steps of a run finds, in constant memory."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from . import primitives
from .parts import Part, Parts, as_rows, over_steps
from .repeats import moved, stretches_of_moves


def extremes(parts: Parts) -> Tensor:
    """``(2, columns)``: each column's least and greatest value; NaN if it holds one."""

    def of_steps(_: slice, tensors: list[Tensor]) -> Tensor:
        # Reducing whole steps first keeps the inner loop long when there are few columns.
        least = torch.cat([tensor.amin(0).amin(0).double() for tensor in tensors])
        greatest = torch.cat([tensor.amax(0).amax(0).double() for tensor in tensors])
        return torch.stack([-least, greatest])

    return _signed(reduce(torch.maximum, over_steps(of_steps, parts)))


def finite_extremes(parts: Parts) -> Tensor:
    """As ``extremes``, of the finite values alone; zero if there are none."""

    def of_steps(_: slice, tensors: list[Tensor]) -> Tensor:
        values = as_rows(tensors)
        return torch.stack(
            [(sign * values).nan_to_num_(*[-torch.inf] * 3).amax(0) for sign in (-1, 1)]
        )

    return _signed(reduce(torch.maximum, over_steps(of_steps, parts)).nan_to_num_(neginf=0))


def bad_counts(parts: Parts, allowed: Tensor) -> Tensor:
    """``(2, columns)``: the values that are not finite, and the others beyond ``(columns, 2)``."""
    lower, upper = allowed.to(parts[0].device).T

    def of_steps(_: slice, tensors: list[Tensor]) -> Tensor:
        values = as_rows(tensors)
        finite = values.isfinite()
        return torch.stack([~finite, ((values < lower) | (values > upper)) & finite]).sum(1)

    return reduce(torch.add, over_steps(of_steps, parts))


def finite_from(parts: Parts) -> int:
    """The step after the last one with NaN or infinity, in the columns that later have none."""
    if extremes(parts).isfinite().all():
        return 0

    def of_steps(steps: slice, tensors: list[Tensor]) -> Tensor:
        bad = torch.cat([~tensor.isfinite().all(1) for tensor in tensors], dim=1)
        after = torch.arange(steps.start + 1, steps.stop + 1, device=bad.device)
        return (bad * after[:, None]).amax(0)

    after = reduce(torch.maximum, over_steps(of_steps, parts))
    return int(after.where(after <= len(parts[0]) // 2, 0).max())


def best_state(log_prob: Part) -> int | None:
    """The flat index of the highest finite log probability, if there is one."""

    def of_steps(steps: slice, tensors: list[Tensor]) -> tuple[float, int]:
        finite = tensors[0].flatten().double().nan_to_num(-torch.inf, -torch.inf, -torch.inf)
        height, place = finite.max(0)
        return float(height), steps.start * log_prob.shape[1] + int(place)

    height, place = max(over_steps(of_steps, [log_prob]), key=lambda found: found[0])
    return place if height > -torch.inf else None


def walker_means(part: Part) -> Tensor:
    """``(walkers, columns)``"""
    sums = over_steps(lambda _, tensors: tensors[0].sum(0, dtype=torch.float64), [part])
    return reduce(torch.add, sums) / len(part)


def finite_mean(part: Part) -> Tensor:
    """``(columns,)``: the mean of the states that are finite throughout."""

    def of_steps(_: slice, tensors: list[Tensor]) -> Tensor:
        states = pad(as_rows(tensors), (0, 1), value=1)
        return states.where((states * 0).sum(1, keepdim=True) == 0, 0).sum(0)

    sums = reduce(torch.add, over_steps(of_steps, [part]))
    return sums[:-1] / sums[-1]


def movement(chain: Part) -> Tensor:
    """``(3, walkers)``: how often each moved, its longest stay at one state, and its last."""

    def of_steps(_: slice, tensors: list[Tensor]) -> Tensor:
        has_moved = moved(tensors)
        steps, counts = len(has_moved), has_moved.sum(0)
        # With a mark before each walker's steps, every stay lies between two marks.
        marks = primitives.nonzero(pad(has_moved.T, (1, 0), value=True))
        stays = marks.diff(append=marks.new_tensor([(steps + 1) * len(counts)]))
        ends = (counts + 1).cumsum(0)
        owners = primitives.repeated(torch.arange(len(counts), device=chain.device), counts + 1)
        longest = torch.zeros_like(counts).scatter_reduce_(0, owners, stays, "amax")
        return torch.stack([counts, stays[ends - counts - 1] - 1, longest, stays[ends - 1]])

    count = torch.zeros(chain.shape[1], dtype=torch.int64, device=chain.device)
    longest = current = count + 1
    for moves, before, inner, last in over_steps(of_steps, [chain], stretches_of_moves([chain])):
        longest = longest.maximum(inner).maximum(current + before)
        count, current = count + moves, last.where(moves > 0, current + before)
    return torch.stack([count, longest, current])


def _signed(ends: Tensor) -> Tensor:
    return torch.stack([-ends[0], ends[1]])
