"""States that two runs share. Counted twice, they would feign precision."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from torch import Tensor

from ..stats.parts import as_part, over_steps

PROBES, COLUMNS = 2000, 8
# Repeats count from this number on, beyond so many times those that chance explains.
FEWEST, BEYOND_CHANCE = 10, 4


def require_new_states(chains: Sequence[Tensor], *, resumed: bool) -> None:
    keys = list(map(_keys, chains))
    known = [np.sort(run, axis=None) for run in keys]
    probes = list(map(_probes, keys))
    for early, late in combinations(range(len(keys)), 2):
        # Runs may start alike, and a rejected move carries a state from one part into the next.
        shared = keys[early][-1 if resumed else 0]
        states, rate = probes[late]
        repeats = (_among(states, known[early]) & ~np.isin(states, shared)).sum()
        if repeats < FEWEST + BEYOND_CHANCE * rate * known[early].size * len(states):
            continue
        remedy = "Is one run given twice, or did they share a seed?"
        if resumed:
            ends = np.flatnonzero((keys[late] == shared).all(1))
            remedy = "A later file of one job holds all of its steps: use it alone"
            has_more = len(ends) and ends[0] + 1 < len(keys[late])
            remedy += f", or runs[{late}].select(discard={ends[0] + 1})." if has_more else "."
        raise ValueError(f"runs[{late}] repeats states of runs[{early}]. {remedy}")


def _keys(chain: Tensor) -> np.ndarray:
    """``(steps, walkers)``: a number that equal states share."""

    def of_steps(_: slice, tensors: list[Tensor]) -> np.ndarray:
        columns = tensors[0][..., :: -(-chain.shape[2] // COLUMNS)].double().cpu().numpy()
        keys: np.ndarray = np.zeros(columns.shape[:2], np.uint64)
        for column in np.ascontiguousarray(np.moveaxis(columns, 2, 0)).view(np.uint64):
            keys = (keys ^ column ^ (column >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        return keys

    return np.concatenate(list(over_steps(of_steps, [as_part(chain)])))


def _probes(keys: np.ndarray) -> tuple[np.ndarray, float]:
    """Some distinct states, and the chance that one equals an unrelated state."""
    half = len(keys) // 2
    first, both = (
        np.unique(part.ravel()[np.linspace(0, part.size - 1, min(PROBES, part.size)).astype(int)])
        for part in (keys[: half + 1], keys)
    )
    # Discrete or rounded values recur by chance, and then do so between a run's own halves too.
    first, second = first[~np.isin(first, keys[half])], np.sort(keys[half:], axis=None)
    return both, _among(first, second).sum() / max(len(first), 1) / len(second)


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    found: np.ndarray = ordered.take(np.searchsorted(ordered, values), mode="clip") == values
    return found
