"""``results.pt``: BFF's format 1 and our additions to it. See docs/files.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import memory
from ..errors import UnreadableError, quoted
from ..stats.parts import collected, converted, streamed
from .atomic import PathLike
from .checkpoint_file import is_checkpoint
from .plain import plain
from .torch_file import read_archive, write_archive

BFF_FORMAT = 1
# The key of our additions, and the format of a file that BFF would misread.
OURS = "bffresults"
VERSION = 2
METADATA = ("specs", "prior", "nuisances", "qoi", "info")
BFF_TENSORS = ("chain", "log_prob", "qoi_index", "qoi_log_likelihood")
BFF_FIELDS = (*BFF_TENSORS, *METADATA)
OUR_METADATA = ("names", "bounds", "groups", "arrays")
OUR_TENSORS = ("derived", "sample_stats")


def write_results(path: PathLike, fields: Mapping[str, Any]) -> None:
    """Write the arguments of ``Results``, with the specs and the prior as dicts."""
    is_for_bff = fields["specs"] is not None and fields["log_prob"] is not None
    content: dict[str, Any] = {
        "format": BFF_FORMAT if is_for_bff else OURS,
        **{key: _stored(fields[key]) for key in BFF_TENSORS},
        **{key: plain(fields[key], key) for key in METADATA},
        OURS: {
            "version": VERSION,
            **{key: plain(fields[key], key) for key in OUR_METADATA},
            **{key: _stored(fields[key]) for key in OUR_TENSORS},
        },
    }
    # BFF cannot read bfloat16, and float32 holds it exactly.
    widened = [key for key in BFF_TENSORS if getattr(fields[key], "dtype", None) == torch.bfloat16]
    content |= {key: _stored(fields[key], torch.float32) for key in widened}
    content[OURS]["bfloat16"] = widened
    tensors = [fields[key] for key in ("chain", "log_prob") if fields[key] is not None]
    write_archive(path, content, tensors)


def read_results(path: PathLike) -> dict[str, Any]:
    """The arguments of ``Results``."""
    content = read_archive(path)
    if not isinstance(content, Mapping) or "format" not in content:
        raise UnreadableError(_other_kind(content))
    ours = content.get(OURS, {"version": VERSION})
    if not isinstance(ours, Mapping):
        raise UnreadableError(f"its entry {OURS!r} is not a mapping")
    for label, found, known in (
        ("format", content["format"], (BFF_FORMAT, OURS)),
        ("bffresults format version", ours.get("version"), range(1, VERSION + 1)),
    ):
        if not isinstance(found, int | str) or found not in known:
            raise UnreadableError(
                f"it has {label} {found!r}, and this release reads {quoted(known)}. If a newer "
                "program wrote it, upgrade bffresults"
            )
    if missing := [key for key in BFF_FIELDS if key not in content]:
        raise UnreadableError(f"it lacks {quoted(missing)}")
    fields = {key: content[key] for key in BFF_FIELDS}
    fields |= {key: ours.get(key) for key in (*OUR_METADATA, *OUR_TENSORS)}
    return fields | {key: _stored(fields[key], torch.bfloat16) for key in ours.get("bfloat16", ())}


def _stored(data: Any, dtype: torch.dtype | None = None) -> Any:
    """Tensors on the CPU with no more memory behind them, since torch.save writes all of that."""
    if data is None:
        return None
    if isinstance(data, Mapping):
        return {name: _stored(values) for name, values in data.items()}
    if isinstance(data, np.ndarray):
        data = torch.from_numpy(data.copy())
    if not (data.is_cpu and data.is_contiguous() and dtype in (None, data.dtype) and data.numel()):
        return collected([converted(streamed(data), lambda steps: steps.cpu().to(dtype))])
    return memory.alone(data)


def _other_kind(content: Any) -> str:
    """What a torch file without a ``format`` most likely is."""
    keys = set(content) if isinstance(content, Mapping) else set()
    if is_checkpoint(content):
        return (
            "it is a sampler checkpoint of BFF, which names no parameters. Use "
            "Results.from_checkpoint(path, specs)"
        )
    first = content[0] if isinstance(content, list) and content else None
    if keys & {"posterior", "priors", "chain", "chain_logp"} or (
        isinstance(first, Mapping) and "kind" in first
    ):
        return (
            "it looks like the posterior.pt or prior.pt of a BFF older than 0.5. Rerun `bff learn` "
            "with BFF 0.5 or later to get a results.pt"
        )
    if keys and all(isinstance(value, Tensor) for value in content.values()):
        return (
            f"it is not a results file: it holds only the tensors {quoted(content)}, like a "
            "model's state_dict"
        )
    held = f"the keys {quoted(content)}" if keys else f"a {type(content).__name__}"
    return f"it is not a results file: it holds {held} and no 'format'"
