"""Name the columns of BFF's checkpoint."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from ..errors import quoted
from ..io.atomic import PathLike
from ..io.checkpoint_file import read_checkpoint
from ..parameters.priors import Priors
from ..parameters.specs import Specs


def checkpoint_arguments(
    path: PathLike, specs: Specs | None, nuisances: Sequence[str] | None
) -> dict[str, Any]:
    stored = read_checkpoint(path)
    known, dim = stored["info"]["compatibility"], stored["chain"].shape[2]
    expected = known.get("specifications_fingerprint")
    if expected is not None and specs is None:
        raise ValueError(
            "the checkpoint names no parameters. Pass the job's specs.yaml as specs= (--specs)"
        )
    if expected is not None and specs is not None and _fingerprint(specs) != expected:
        raise ValueError(
            "the specs are not those of this job: their fingerprint differs, so a name, a bound "
            "or a constraint does. Pass the specs.yaml that `bff learn` was started with"
        )
    count = dim - (known.get("n_params", dim) if specs is None else len(specs.explicit_names))
    noises = _noises(nuisances, known.get("ordered_models"), count)
    prior = None
    if expected is not None and specs is not None and (kind := known.get("priors_disttype")):
        logarithms = [f"log noise {name}" for name in noises]
        prior = Priors.from_bounds(specs.explicit_bounds, kind, specs.explicit_names, logarithms)
    return stored | {"specs": specs, "nuisances": noises, "prior": prior}


def _fingerprint(specs: Specs) -> str:
    text = json.dumps(specs.to_dict(), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _noises(given: Sequence[str] | None, qois: list[str] | None, count: int) -> list[str]:
    """In the order of the QoIs, which is that of the columns."""
    if given is None:
        given = qois if qois and len(qois) == count else []
    noises = [given] if isinstance(given, str) else list(given)
    if len(noises) != count or (qois and not set(noises) <= set(qois)):
        among = f" of {quoted(qois, 12)}" if qois else ""
        raise ValueError(
            f"the job learns the noise of {count} QoIs, and the checkpoint does not say which. "
            f"Name {count}{among} with nuisances= (--nuisance); got {quoted(noises) or 'none'}"
        )
    return sorted(noises, key=qois.index) if qois else noises
