"""A run's ``info`` after its chain has changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..io.plain import copied, equal
from ..parameters.fields import is_count

# What the sampler concluded from the chain as it was.
CONCLUSIONS = ("converged", "max_rhat", "min_ess")
# Where BFF keeps the sampler's settings. Other programs keep them at the top.
SECTIONS = ("mcmc", "compatibility")
LENGTHS = ("total_steps", "step")
RUNS = "runs"


def refreshed(
    info: Mapping[str, Any], walkers: int, discard: int = 0, thin: int = 1
) -> dict[str, Any]:
    """Without the sampler's conclusions, and with settings that describe the new chain."""
    fresh: dict[str, Any] = copied(info)
    sections = _sections(fresh)
    if thin > 1 and not any("thin" in section for section in sections):
        # The verdict needs it to say how long the sampler must run.
        if isinstance(mcmc := fresh.setdefault("mcmc", {}), dict):
            mcmc["thin"] = 1
        sections = _sections(fresh)
    if (discard or thin > 1) and isinstance(fresh.get(RUNS), list):
        fresh[RUNS] = [without_timing(own) if isinstance(own, dict) else own for own in fresh[RUNS]]
    for section in sections:
        for key in CONCLUSIONS:
            section.pop(key, None)
        earlier = section.get("thin", 1)
        if is_count(earlier) and is_count(section.get("warmup")):
            section["warmup"] += discard * earlier
        if is_count(section.get("thin")):
            section["thin"] *= thin
        if "n_walkers" in section:
            section["n_walkers"] = walkers
    return fresh


def without_timing(info: dict[str, Any]) -> dict[str, Any]:
    """For a chain of which it is no longer known which of the sampler's steps it holds."""
    return {
        key: without_timing(value) if key in SECTIONS and isinstance(value, dict) else value
        for key, value in info.items()
        if key not in ("warmup", "thin", RUNS)
    }


def merged(infos: Sequence[Mapping[str, Any]], walkers: int, *, resumed: bool) -> dict[str, Any]:
    """What all runs agree on, and under ``runs`` what is particular to each."""
    own = [refreshed(info, walkers) for info in infos]
    shared = _take_shared(own, LENGTHS if resumed else ())
    if any(own):
        shared[RUNS] = own
    return shared


def _sections(info: dict[str, Any]) -> list[dict[str, Any]]:
    return [info, *(info[key] for key in SECTIONS if isinstance(info.get(key), dict))]


def _take_shared(mappings: list[dict[str, Any]], never: Sequence[str]) -> dict[str, Any]:
    """Remove what all of the mappings hold alike, and return it."""
    shared = {}
    for key in list(mappings[0]):
        if key == RUNS or key in never or not all(key in mapping for mapping in mappings):
            continue
        values = [mapping[key] for mapping in mappings]
        if all(isinstance(value, dict) for value in values):
            if common := _take_shared(values, never):
                shared[key] = common
            spent = [mapping for mapping in mappings if not mapping[key]]
        else:
            spent = mappings if all(equal(value, values[0]) for value in values) else []
            shared |= {key: values[0]} if spent else {}
        for mapping in spent:
            del mapping[key]
    return shared
