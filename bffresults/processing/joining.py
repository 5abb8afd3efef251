"""Join independent runs side by side, or the parts of a resumed run end to end."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from ..errors import listing, quoted
from ..parameters import qoi
from ..parameters.records import Derived
from ..stats.parts import as_part, collected
from .differences import difference
from .info import merged
from .labelling import require_run
from .repeats import require_new_states

if TYPE_CHECKING:
    from ..results import Results

AXES = {"steps": 0, "walkers": 1}


def concat(runs: Iterable["Results"], along: str = "walkers") -> "Results":
    """One run from several of the same model.

    Args:
        along: ``"walkers"`` for independent runs of one length, which stay known as ``groups``;
            ``"steps"`` for the parts of a resumed run, in order.
    """
    runs = runs.values() if isinstance(runs, Mapping) else runs
    if hasattr(runs, "_space") or not (parts := list(map(require_run, runs))):
        raise ValueError("concat takes a list of runs, as in Results.concat([a, b]).")
    if along not in AXES:
        raise ValueError(f"along must be 'walkers' or 'steps', got {along!r}.")
    first, axis = parts[0], AXES[along]
    for number, run in enumerate(parts[1:], 1):
        if found := difference(first, run, ("runs[0]", f"runs[{number}]")):
            raise ValueError(f"Only runs of one model can be joined, but {found}.")
    _require_fit(parts, axis)
    require_new_states([run.chain for run in parts], resumed=not axis)

    def joined(tensors: Iterable[Any]) -> Tensor:
        return collected([as_part(tensor, first.chain.device) for tensor in tensors], axis)

    chain, derived = joined(r.chain for r in parts), joined(r._derived.stacked for r in parts)
    walkers = chain.shape[1]
    return first._with(
        chain=chain,
        log_prob=None if first.log_prob is None else joined(run.log_prob for run in parts),
        derived=Derived(first.derived_names, derived),
        sample_stats=_sample_stats(parts, axis),
        groups=_groups(parts) if axis else first.groups,
        qoi=next((run.qoi for run in parts if run.qoi), {}),
        info=merged([run.info for run in parts], walkers, resumed=not axis),
        **_likelihoods(parts, axis, walkers),
    )


def _require_fit(runs: Sequence["Results"], axis: int) -> None:
    sizes = [run.chain.shape[1 - axis] for run in runs]
    if len(set(sizes)) == 1:
        return
    if not axis:
        raise ValueError(
            f"The parts of a resumed run have the same walkers, but these have {listing(sizes)}. "
            "For independent runs, use along='walkers'."
        )
    calls = [
        f"runs[{number}].select(discard={size - min(sizes)})"
        for number, size in enumerate(sizes)
        if size > min(sizes)
    ]
    raise ValueError(
        f"Runs joined along walkers need equally many steps, but these have {listing(sizes)}. "
        f"Shorten the longer with {listing(calls)}."
    )


def _groups(runs: Sequence["Results"]) -> list[int]:
    groups: list[int] = []
    for run in runs:
        first = max(groups, default=-1) + 1
        groups += [first + group for group in run.groups or [0] * run.chain.shape[1]]
    return groups


def _sample_stats(runs: Sequence["Results"], axis: int) -> dict[str, np.ndarray]:
    """What only some runs record is NaN in the others, or zero if it is a count or a flag."""

    def of(run: "Results", name: str, like: np.ndarray) -> np.ndarray:
        if name in run.sample_stats:
            return run.sample_stats[name]
        blank = np.nan if like.dtype.kind == "f" else 0
        return np.full((*run.chain.shape[:2], *like.shape[2:]), blank, like.dtype)

    recorded = {name: values for run in runs for name, values in run.sample_stats.items()}
    return {
        name: np.concatenate([of(run, name, like) for run in runs], axis)
        for name, like in recorded.items()
    }


def _likelihoods(runs: Sequence["Results"], axis: int, walkers: int) -> Mapping[str, Any]:
    names = list(dict.fromkeys(name for run in runs for name in run.qoi_log_likelihood))
    offsets = accumulate((run.chain.shape[axis] for run in runs), initial=0)
    positions, stored = [np.empty(0, int)], []
    for run, offset in zip(runs, offsets, strict=False):
        index, values = qoi.stored(run.qoi_index, run.qoi_log_likelihood, run.n_samples)
        if values and len(values) < len(names):
            raise ValueError(
                f"One run stores log likelihoods of {quoted(values)}, and the others of "
                f"{quoted(names)}. Only runs of one model can be joined."
            )
        if values:
            step, walker = np.divmod(index, run.chain.shape[1])
            positions.append(step * walkers + walker + offset * (1 if axis else walkers))
            stored.append(values)
    joined = {name: np.concatenate([values[name] for values in stored]) for name in names}
    return qoi.moved(np.concatenate(positions), joined)
