"""What ArviZ's groups have no place for, added to them and read back.

Users cut and edit those groups, so nothing here is believed that the values contradict.
"""

import json
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..io.json_file import shallow_json
from ..io.plain import plain
from ..parameters import fields, qoi
from ..parameters.specs import Specs
from ..processing.info import refreshed, without_timing

if TYPE_CHECKING:
    from ..results import Results

# An attribute of the posterior, and the names of our sample statistics.
OURS, RUN, LIKELIHOOD = "bffresults", "independent run", "log likelihood of "
SETTINGS = {
    "specs": dict | None,
    "prior": list | None,
    "nuisances": list,
    "qoi": dict,
    "info": dict,
    "bounds": dict,
}
FIELDS = {"sampled": list, "renamed": dict, "checksum": int, "float32": bool, "settings": dict}


def our_attribute(results: "Results", renamed: dict[str, str]) -> str:
    arguments, sampled = results._arguments(), [*results.explicit_names, *results.nuisance_names]
    states = results._columns(sampled, here=True).matrix(sampled)
    ours = {
        "sampled": sampled,
        "renamed": renamed,
        "checksum": zlib.crc32(states.data),
        "float32": results.chain.dtype == torch.float32,
        "settings": {key: plain(arguments[key], key) for key in SETTINGS},
    }
    return json.dumps(ours, default=list)


def read_attribute(text: Any) -> dict[str, Any]:
    label = f"the posterior's attribute {OURS!r}"

    def typed(content: Any, kinds: dict[str, Any]) -> dict[str, Any]:
        given = fields.mapping(content, label)
        for key, kind in kinds.items():
            if not isinstance(given.get(key), kind):
                raise ValueError(f"{label} is damaged: {key!r} is {given.get(key)!r:.60}.")
        return {key: given.get(key) for key in kinds}

    ours = typed(shallow_json(str(text), label), FIELDS)
    # Each mention of a name would cost a copy of its column.
    if len(set(map(str, ours["sampled"]))) < len(ours["sampled"]):
        raise ValueError(f"{label} is damaged: 'sampled' repeats a name.")
    return ours | {"settings": typed(ours["settings"], SETTINGS)}


def our_stats(results: "Results") -> dict[str, np.ndarray]:
    """With a value for each state, these stay aligned when their user cuts the draws."""
    shape = results.chain.shape[:2]
    stats = {} if results.groups is None else {RUN: np.broadcast_to(results.groups, shape)}
    index, likelihoods = qoi.stored(results.qoi_index, results.qoi_log_likelihood, shape.numel())
    for name, values in likelihoods.items():
        stats[LIKELIHOOD + name] = np.full(shape, np.nan)
        stats[LIKELIHOOD + name].flat[index] = values
    return stats


def restored(arguments: dict[str, Any], ours: dict[str, Any], draws: np.ndarray) -> dict[str, Any]:
    """Our own run again; or plain columns, if they no longer fit its settings."""
    arguments = arguments | _from_our_stats(arguments["sample_stats"])
    chain, names = arguments["chain"], arguments["names"]
    sampled, settings = ours["sampled"], ours["settings"]
    specs = settings["specs"] and Specs(settings["specs"])
    implicit = specs.implicit_names if specs else ()
    if not set(names).issuperset(sampled):
        return arguments
    states, info = _taken(chain, names, sampled), settings["info"]
    explicit, noises = np.split(states, [len(sampled) - len(settings["nuisances"])], axis=2)
    if implicit and not _fit(specs, explicit, chain, names):
        return arguments
    if zlib.crc32(states.data) != ours["checksum"]:
        info = _after_changes(info, chain.shape[1], draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        np.log(noises, out=noises)
    known = {*sampled, *implicit}
    own = {
        "chain": states.astype(np.float32) if ours["float32"] else states,
        "names": None if specs else sampled[: explicit.shape[2]],
        "bounds": {name: ends for name, ends in settings["bounds"].items() if name in names},
        "derived": {name: chain[..., i] for i, name in enumerate(names) if name not in known},
        "info": info,
    }
    return {**arguments, **settings, **own}


def _taken(values: np.ndarray, names: list[str], wanted: list[str]) -> np.ndarray:
    place = {name: index for index, name in enumerate(names)}
    return values.take([place[name] for name in wanted], axis=-1).astype(float, copy=False)


def _from_our_stats(stats: dict[str, np.ndarray]) -> dict[str, Any]:
    others = {k: v for k, v in stats.items() if k != RUN and not k.startswith(LIKELIHOOD)}
    arguments = {"sample_stats": others, "groups": stats[RUN][0] if RUN in stats else None}
    keys = [key for key in stats if key.startswith(LIKELIHOOD)]
    if not (likelihoods := {key.removeprefix(LIKELIHOOD): stats[key].ravel() for key in keys}):
        return arguments
    is_stored = ~np.isnan(list(likelihoods.values())).all(0)
    return arguments | qoi.moved(np.where(is_stored, np.arange(is_stored.size), -1), likelihoods)


def _fit(specs: Specs, explicit: np.ndarray, chain: np.ndarray, names: list[str]) -> bool:
    """Whether the implicit charges that are there follow from the others."""
    present = [name for name in specs.implicit_names if name in names]
    computed = specs.implicit_values(torch.from_numpy(explicit)).numpy()
    expected = _taken(computed, list(specs.implicit_names), present)
    return np.allclose(_taken(chain, names, present), expected, 1e-6, 1e-6, equal_nan=True)


def _after_changes(info: dict[str, Any], walkers: int, draws: np.ndarray) -> dict[str, Any]:
    """The draws' numbers tell which steps are left."""
    strides = np.unique(np.diff(draws)).tolist() if draws.dtype.kind in "iu" else []
    if len(strides) == 1 and strides[0] > 0 and draws[0] >= 0:
        return refreshed(info, walkers, int(draws[0]), strides[0])
    return without_timing(refreshed(info, walkers))
