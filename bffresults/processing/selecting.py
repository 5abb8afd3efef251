"""Keep some of a run's steps and walkers."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..errors import BffResultsWarning, listing
from ..parameters import fields, qoi
from ..parameters.records import DIVERGING, THINNED_OUT, Derived
from ..stats.parts import collected, converted, streamed
from .info import refreshed
from .trimming import after_burn_in

if TYPE_CHECKING:
    from ..results import Results


def select(
    results: "Results", discard: int | str = 0, thin: int = 1, walkers: Any = None
) -> "Results":
    """A new run of the steps ``[discard::thin]`` of some walkers.

    Args:
        discard: how many saved steps to drop at the start, or ``"auto"`` for the burn-in.
        thin: keep one step in so many.
        walkers: those to keep, as numbers from 0, a slice or a mask; by default all.
    """
    steps, count, _ = results.chain.shape
    thin, kept = fields.count(thin, "thin", 1), _read_walkers(walkers, count)
    if isinstance(discard, str) and discard == "auto":
        rest = _automatic(select(results, walkers=walkers))
        return rest if thin == 1 else select(rest, thin=thin)
    discard = fields.count(discard, 'discard, unless it is "auto",')
    if discard >= steps:
        raise ValueError(
            f"discard={discard} leaves nothing of the run's {steps:,} steps. It counts saved "
            "steps, after the sampler's own warmup and thinning."
        )

    def cut(values: Any) -> Any:
        part = values[discard::thin]
        if walkers is None:
            return part
        if isinstance(part, Tensor):
            index = torch.from_numpy(kept).to(part.device)
            return collected([converted(streamed(part), lambda rows: rows.index_select(1, index))])
        return part.take(kept, axis=1)

    stats = {name: cut(values) for name, values in results.sample_stats.items()}
    if DIVERGING in stats:
        stats |= _thinned_out(results.sample_stats, discard, thin, kept)
    index, likelihoods = qoi.stored(results.qoi_index, results.qoi_log_likelihood, steps * count)
    place = np.full(count, -1)
    place[kept] = np.arange(len(kept))
    (step, skipped), walker = np.divmod(index // count - discard, thin), place[index % count]
    is_kept = (step >= 0) & (skipped == 0) & (walker >= 0)
    return results._with(
        chain=cut(results.chain),
        log_prob=None if results.log_prob is None else cut(results.log_prob),
        derived=Derived(results.derived_names, cut(results._derived.stacked)),
        sample_stats=stats,
        groups=results.groups and [results.groups[walker] for walker in kept],
        info=refreshed(results.info, len(kept), discard, thin),
        **qoi.moved(np.where(is_kept, step * len(kept) + walker, -1), likelihoods),
    )


def _read_walkers(walkers: Any, count: int) -> np.ndarray:
    every = np.arange(count)
    if walkers is None:
        return every
    if isinstance(walkers, slice):
        walkers = every[walkers]
    elif isinstance(walkers, set | frozenset):
        walkers = sorted(walkers)
    chosen = np.asarray(walkers.cpu() if isinstance(walkers, Tensor) else walkers)
    if chosen.dtype == bool and chosen.shape == (count,):
        chosen = every[chosen]
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise ValueError(
            f"walkers must list at least one walker to keep, such as [0, 2, 3], or be a mask of "
            f"all {count}; got {walkers!r:.60}."
        )
    if unknown := chosen[(chosen >= count) | (chosen < -count)].tolist():
        raise ValueError(f"There is no walker {listing(unknown)}: the run has 0 to {count - 1}.")
    kept: np.ndarray = every[chosen]
    if repeated := np.flatnonzero(np.bincount(kept) > 1).tolist():
        raise ValueError(f"walkers names {listing(repeated)} twice, which would count it twice.")
    return kept


def _automatic(results: "Results") -> "Results":
    """Cutting a steady drift down would only hide it from the verdict."""
    if (rest := after_burn_in(results)) is None:
        warnings.warn(
            "The run does not settle, so it has no burn-in to find, and nothing is discarded. "
            "Continue the run, or give a number of steps to discard.",
            BffResultsWarning,
            stacklevel=3,
        )
    return results if rest is None else rest


def _thinned_out(
    stats: dict[str, np.ndarray], discard: int, thin: int, kept: np.ndarray
) -> dict[str, np.ndarray]:
    """Thinning must not hide divergences from the verdict."""
    diverging = stats[DIVERGING][discard:, kept]
    every = diverging + (stats[THINNED_OUT][discard:, kept] if THINNED_OUT in stats else 0)
    removed = np.add.reduceat(every, np.arange(0, len(every), thin)) - diverging[::thin]
    return {THINNED_OUT: removed} if removed.any() else {}
