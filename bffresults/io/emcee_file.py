"""The HDF5 file of emcee's ``HDFBackend``, which a running sampler may be writing."""

import math
import time
from typing import Any

import numpy as np
import torch

from .. import memory
from ..errors import UnreadableError, optional, quoted
from .atomic import PathLike
from .hdf5 import filled_file, require_written

ATTEMPTS, PAUSE = 20, 0.05
# For so many seconds after a write, a sampler may still be in the middle of it.
BUSY = 1
# HDF5 unpacks its small chunks faster in slabs, and in one buffer, that stay in the CPU's cache.
SLAB_VALUES = 2**17
ONE_CHUNK_CACHE = {"rdcc_nslots": 1, "rdcc_nbytes": 2**26}


def read_emcee(path: PathLike, group: str | None = None) -> dict[str, Any]:
    """``chain``, ``log_prob`` and ``blobs`` of the steps that are filled."""
    h5py, file = optional("h5py", "Reading emcee's files"), filled_file(path)
    for _ in range(ATTEMPTS):
        before = file.stat().st_mtime_ns
        try:
            # A lock would crash the sampler, which opens the file at every step. So would sharing
            # its driver, if it runs in this process.
            with h5py.File(file, "r", driver="stdio", locking=False, **ONE_CHUNK_CACHE) as root:
                return _read_run(_find_run(root, group, h5py))
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            failure = error
        # Without a lock, a read can catch the sampler in the middle of a step.
        time.sleep(PAUSE)
        is_quiet = file.stat().st_mtime_ns == before
        if is_quiet and (isinstance(failure, UnreadableError) or time.time() > before / 1e9 + BUSY):
            break
    if isinstance(failure, UnreadableError):
        raise failure
    raise UnreadableError(f"it is not an HDF5 file, or a damaged one ({failure})") from failure


def _find_run(root: Any, group: str | None, h5py: Any) -> Any:
    def is_run(item: Any) -> bool:
        return isinstance(item, h5py.Group) and "iteration" in item.attrs and "chain" in item

    def collect(_: str, item: Any) -> None:
        if is_run(item):
            found.append(item)

    if group is not None and is_run(root.get(group)):
        return root[group]
    found: list[Any] = []
    # This comes to each group once, however many links lead there.
    root.visititems(collect)
    if not found:
        hint = ". For ArviZ's data, use Results.from_arviz" * ("posterior" in root)
        raise UnreadableError(f"it holds no run of emcee, but {quoted(root) or 'nothing'}{hint}")
    if group is not None or len(found) > 1:
        raise UnreadableError(
            f"its runs are in {quoted(run.name[1:] for run in found)}. Choose one with "
            "Results.from_emcee(path, group=...), or --group"
        )
    return found[0]


def _read_run(run: Any) -> dict[str, Any]:
    # emcee makes room for all steps at the start. The rows after these are zeros.
    steps = int(run.attrs["iteration"])
    if steps <= 0:
        raise UnreadableError("the sampler has saved no step yet")
    chain, log_prob = _rows(run["chain"], steps), _rows(run["log_prob"], steps)
    if any(values[-2:].any() and not values[-1].any() for values in (chain, log_prob)):
        raise OSError(f"step {steps} is counted, but not filled")
    blobs = None
    if run.attrs.get("has_blobs"):
        _require_steps(run["blobs"], steps)
        blobs = run["blobs"][:steps]
    return {"chain": chain, "log_prob": log_prob, "blobs": blobs}


def _require_steps(dataset: Any, steps: int) -> None:
    room, *shape = dataset.shape
    if room < steps:
        raise OSError(f"{dataset.name} has {room} of {steps} steps")
    require_written(dataset, (steps, *shape))


def _rows(dataset: Any, steps: int) -> np.ndarray:
    _require_steps(dataset, steps)
    shape = dataset.shape[1:]
    if steps * math.prod(shape) <= 2 * SLAB_VALUES or not (chunks := dataset.chunks):
        return np.asarray(dataset[:steps])
    size = steps * math.prod(shape) * dataset.dtype.itemsize
    # HDF5's chunks cannot be mapped, so a large chain is unpacked into a temporary file.
    space = memory.room((size,), torch.uint8, torch.device("cpu"), most=memory.LARGE_BYTES)
    values: np.ndarray = space.numpy().view(dataset.dtype).reshape(steps, *shape)
    height = chunks[0] * max(1, SLAB_VALUES // (chunks[0] * math.prod(shape)))
    for start in range(0, steps, height):
        slab = slice(start, min(start + height, steps))
        dataset.read_direct(values, slab, slab)
        memory.release(space)
    return values
