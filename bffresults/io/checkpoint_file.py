"""``mcmc.ckpt``, which BFF's sampler replaces while it runs."""

from collections.abc import Mapping
from typing import Any

from ..errors import UnreadableError, quoted
from .atomic import PathLike
from .torch_file import read_archive

SETTINGS = ("total_steps", "step", "warmup", "thin", "converged")


def is_checkpoint(content: Any) -> bool:
    return isinstance(content, Mapping) and {"chain", "phase", "step"} <= content.keys()


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    """``chain``, ``log_prob`` and ``info``, laid out as in the finished run."""
    content = read_archive(path)
    if not is_checkpoint(content):
        raise UnreadableError("it is not a checkpoint of BFF. For a results.pt, use Results.load")
    if missing := [key for key in ("chain_logp", *SETTINGS) if key not in content]:
        raise UnreadableError(f"the checkpoint lacks {quoted(missing)}")
    chain, step, warmup = content["chain"], content["step"], content["warmup"]
    if not len(chain):
        state = "is still in warmup" if step < warmup else "has only just ended its warmup"
        raise UnreadableError(
            f"the run {state}, at step {step:,} with {warmup:,} of warmup, and has saved no "
            "samples yet. Try again later"
        )
    compatibility = dict(content.get("compatibility") or {})
    mcmc = {key: content[key] for key in SETTINGS} | {"n_walkers": chain.shape[1]}
    info = {
        "mcmc": {"priors_disttype": compatibility.get("priors_disttype"), **mcmc},
        "specifications_fingerprint": compatibility.get("specifications_fingerprint"),
        "compatibility": compatibility,
    }
    return {"chain": chain, "log_prob": content["chain_logp"], "info": info}
