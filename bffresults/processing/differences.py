"""In what two runs' models differ, in words."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from ..errors import quoted
from ..io.plain import equal

if TYPE_CHECKING:
    from ..results import Results


def difference(a: "Results", b: "Results", labels: tuple[str, str]) -> str:
    """The first difference; empty if there is none."""
    if set(a.names) != set(b.names):
        own = (
            (label, [name for name in one.names if name not in other.names])
            for label, one, other in zip(labels, (a, b), (b, a), strict=True)
        )
        only = (f"only {label} has {quoted(names)}" for label, names in own if names)
        return f"the names differ: {', and '.join(only)}"
    ours, theirs = _model(a), _model(b)
    # Not every run knows these: a checkpoint lacks the QoIs' settings.
    for key, one in _likelihood(a).items():
        if one and (other := _likelihood(b)[key]):
            ours[key], theirs[key] = one, other
    for path, one, other in _unequal(ours, theirs, ()):
        where = path[0] + "".join(f"[{key!r}]" for key in path[1:])
        return f"{where} is {one!r:.200} in {labels[0]} and {other!r:.200} in {labels[1]}"
    return ""


def _model(run: "Results") -> dict[str, Any]:
    priors = [{"kind": prior.kind, "a": prior.a, "b": prior.b} for prior in run.prior or ()]
    constraints = run.specs.charge_constraints if run.specs else ()
    return {
        "bounds": run._space.bounds,
        "charge_constraints": {item.implicit: item.to_dict() for item in constraints},
        "the order of the names": run.names,
        "derived_names": run.derived_names,
        "prior": dict(zip(run._space.column_names, priors, strict=False)) or None,
        "log_prob": "absent" if run.log_prob is None else "present",
    }


def _likelihood(run: "Results") -> dict[str, Any]:
    known = run.info.get("compatibility")
    keys = ("model_fingerprints", "target_configuration")
    return {"qoi": run.qoi} | {
        k: known.get(k) if isinstance(known, Mapping) else None for k in keys
    }


def _unequal(a: Any, b: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        for key in dict.fromkeys([*a, *b]):
            yield from _unequal(a.get(key), b.get(key), (*path, key))
    elif isinstance(a, Real) and isinstance(b, Real):
        # Settings that were computed, such as n_eff, can round differently on another machine.
        if not (equal(a, b) or math.isclose(a, b, rel_tol=1e-9)):
            yield path, a, b
    elif not equal(a, b):
        yield path, a, b
