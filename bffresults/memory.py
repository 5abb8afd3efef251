"""Tensors that live in a file, and how much memory the work on a large run may take."""

import ctypes
import errno
import math
import mmap
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

# A larger file is mapped, and a larger chain is worked on a group of columns at a time.
LARGE_BYTES = 256 << 20
# Such a group takes one part in so many of the chain, so that the number of passes stays the same.
MAPPED_SHARE, HELD_SHARE = 10, 3
LEAST_BUDGET, MOST_BUDGET = 200 << 20, 2 << 30
# A copy from a mapped run goes to a temporary file from this size on.
SCRATCH_BYTES = 32 << 20
# Reading the gaps of a strided view along with it is cheapest, up to this size.
GAP_BYTES = 16 << 20
# Windows could not replace a file while it is mapped.
CAN_MAP = hasattr(os, "preadv")

_mapped: weakref.WeakSet["MappedFile"] = weakref.WeakSet()
_registry = threading.Lock()


class MappedFile(mmap.mmap):
    """A file's bytes. It stays open as long as a tensor of them lives.

    Tensors only name a place in it. Computations copy that place with ``resident``: touching the
    mapping itself would end the process with a bus error if the file had been cut short.
    """

    _name: str
    _descriptor: int
    _start: int
    _is_intact: Callable[[int], bool] | None
    _checked: tuple[tuple[int, ...], bool]

    @classmethod
    def of(cls, stream: IO[bytes], is_intact: Callable[[int], bool] | None) -> "MappedFile":
        """``is_intact`` tests the content behind a descriptor. A file of our own needs no test."""
        access = mmap.ACCESS_COPY if is_intact else mmap.ACCESS_WRITE
        try:
            file = cls(stream.fileno(), 0, access=access)
        except OSError as error:
            # Linux refuses a private mapping that could not all be held if it were written to.
            if error.errno != errno.ENOMEM or not is_intact:
                raise
            file = cls(stream.fileno(), 0, access=mmap.ACCESS_READ)
        file._name, file._descriptor = str(stream.name), os.dup(stream.fileno())
        weakref.finalize(file, os.close, file._descriptor)
        file._start = np.frombuffer(file, np.uint8).ctypes.data
        file._is_intact, file._checked = is_intact, (file._stamp(), True)
        with _registry:
            _mapped.add(file)
        return file

    def require_unchanged(self) -> None:
        if self._is_intact is None:
            return
        # A touch, a rename or a save over the file changes the stamp and not the content.
        if (stamp := self._stamp()) != self._checked[0]:
            self._checked = stamp, stamp[0] >= len(self) and self._is_intact(self._descriptor)
        if not self._checked[1]:
            raise self._overwritten()

    def copy_of(self, view: Tensor) -> Tensor:
        reaches = [(size - 1) * step for size, step in zip(view.shape, view.stride(), strict=True)]
        extent = (sum(reaches) + 1) * view.element_size()
        if extent > view.nbytes + GAP_BYTES:
            axis = reaches.index(max(reaches))
            return torch.cat([self.copy_of(half) for half in view.tensor_split(2, axis)], axis)
        data = np.empty(extent, np.uint8)
        if not read_into(data, self._descriptor, view.data_ptr() - self._start):
            raise self._overwritten()
        return torch.from_numpy(data).view(view.dtype).as_strided(view.shape, view.stride())

    def _stamp(self) -> tuple[int, ...]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _overwritten(self) -> OSError:
        return OSError(
            f"{self._name} was overwritten after this run was opened. A file this large is read as "
            "it is needed, so the old run is gone. Load the file again."
        )


def file_behind(tensor: Tensor) -> MappedFile | None:
    if not _mapped or not tensor.is_cpu:
        return None
    address = tensor.data_ptr()
    with _registry:
        return next((file for file in _mapped if 0 <= address - file._start < len(file)), None)


def unchanged(tensor: Tensor) -> Tensor:
    """The tensor, unless it is mapped from a file that has been overwritten."""
    if (file := file_behind(tensor)) is not None:
        file.require_unchanged()
    return tensor


def resident(tensor: Tensor) -> Tensor:
    """The tensor, or a copy in memory if it is mapped."""
    if not tensor.numel() or (file := file_behind(tensor)) is None:
        return tensor
    copy = file.copy_of(tensor)
    file.require_unchanged()
    return copy


def release(tensor: Tensor) -> None:
    """Give back the pages that were touched in a mapped tensor. Its content stays."""
    if (file := file_behind(tensor)) is not None:
        file.madvise(mmap.MADV_DONTNEED)


def trim_heap() -> None:
    """glibc often cannot reuse what torch has freed, so its heap grows during a long pass."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def read_into(data: np.ndarray, descriptor: int, offset: int) -> bool:
    """Whether the file had enough to fill these bytes. Threads may share the descriptor."""
    while len(data):
        if not (count := os.preadv(descriptor, [data.data], offset)):
            return False
        data, offset = data[count:], offset + count
    return True


def room(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, *, most: float = math.inf
) -> Tensor:
    """An empty tensor. Beyond ``most`` bytes it lives in a temporary file without a name."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or not size:
        return torch.empty(shape, dtype=dtype, device=device)
    # NumPy asks for huge pages, which makes its memory quicker to fill than torch's.
    data = _scratch(size) if size > most and CAN_MAP else np.empty(size, np.uint8)
    return from_bytes(data, dtype).view(tuple(shape))


def from_bytes(data: Any, dtype: torch.dtype) -> Tensor:
    if memoryview(data).readonly:
        # Torch warns of memory that it must not write to. Nothing of ours does.
        data = (ctypes.c_ubyte * len(data)).from_address((owner := data).ctypes.data)
        data.owner = owner
    return torch.frombuffer(data, dtype=dtype)


def alone(tensor: Tensor) -> Tensor:
    """A contiguous view on the CPU, with a storage that holds nothing else."""
    data = tensor.view(-1).view(torch.uint8).numpy()
    return from_bytes(data, tensor.dtype).view(tensor.shape)


def held_limit(*sources: Tensor) -> float:
    """The ``most`` of ``room`` for a copy from these."""
    return SCRATCH_BYTES if any(file_behind(tensor) is not None for tensor in sources) else math.inf


def budget(sources: Sequence[Tensor], device: torch.device) -> int:
    """The bytes for one group of the columns of these tensors."""
    if device.type == "cuda":
        return free_on_card(device) // 4
    shares = (t.nbytes // (MAPPED_SHARE if file_behind(t) else HELD_SHARE) for t in sources)
    return min(max([*shares, LEAST_BUDGET]), MOST_BUDGET)


def free_on_card(device: torch.device) -> int:
    """What torch has cached counts as free."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _scratch(size: int) -> MappedFile:
    folder = tempfile.gettempdir()
    # A write to a mapped hole on a full disk would be a bus error.
    if shutil.disk_usage(folder).free < size:
        raise OSError(
            f"This step needs a temporary file of {size / 1e9:.2g} GB, and {folder} has no room "
            "for it. Set TMPDIR to a folder on a larger disk."
        )
    with tempfile.TemporaryFile(dir=folder) as stream:
        stream.truncate(size)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(stream.fileno(), 0, size)
        return MappedFile.of(stream, None)
