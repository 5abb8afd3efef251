"""Users' arrays as tensors of our own, and the device to compute on."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import memory
from .stats.parts import Part, as_part, collected, streamed
from .stats.workers import in_parallel, spans, worker_count

Device = str | torch.device
# An estimate of the size from which CUDA repays the transfer; not yet measured on a GPU.
AUTO_CUDA_VALUES = 2_000_000
# On a GPU with less room than this, the blocks would be too small to pay.
AUTO_CUDA_BYTES = 2 << 30
PARALLEL_COPY_VALUES = 1_000_000
CACHED_VALUES = 250_000
SHAPE_HINTS = {
    1: " For one walker and one parameter, pass chain[:, None, None].",
    2: " Do not flatten the walkers. For one walker pass chain[:, None, :], and for one parameter"
    " chain[:, :, None].",
}


@dataclass(frozen=True)
class Borrowed:
    """Data that need no copy: nobody else holds them, or they are used for one call only."""

    data: Any


def as_tensor(data: Any, label: str, *, copy: bool = True) -> Tensor:
    """Real numbers in the dtype given, without a gradient; contiguous unless they are mapped."""
    if isinstance(data, Borrowed):
        return as_tensor(data.data, label, copy=False)
    if isinstance(data, Tensor):
        tensor = data.detach()
        if tensor.is_complex() or tensor.is_meta or tensor.layout != torch.strided:
            raise TypeError(f"{label} must be a dense tensor of real numbers, got {data.type()}.")
        if memory.file_behind(tensor) is not None:
            return _unmapped(tensor) if copy else tensor
        if tensor.is_cuda and not copy:
            return tensor.contiguous()
        if tensor.is_cuda or tensor.dtype == torch.bfloat16:
            return tensor.clone(memory_format=torch.contiguous_format)
        data = tensor.numpy(force=True)
    elif isinstance(data, list | tuple) and data and isinstance(data[0], Tensor):
        return as_tensor(torch.stack(list(data)), label, copy=False)
    elif np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{label} must be a regular array, but its rows differ in length."
        ) from error
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"{label} must hold real numbers, got {type(data).__name__} of {array.dtype}."
        )
    dtype = _torch_dtype(array.dtype)
    if copy or not array.flags.writeable:
        return torch.from_numpy(_copied(array, dtype))
    return torch.from_numpy(np.asarray(array, dtype=dtype, order="C"))


def standalone(tensor: Tensor) -> Tensor:
    """Fit to pickle, which takes all the memory behind a view and would not notice a new file."""
    is_whole = tensor.untyped_storage().nbytes() == tensor.nbytes
    return tensor if is_whole and memory.file_behind(tensor) is None else _unmapped(tensor)


def _unmapped(tensor: Tensor) -> Tensor:
    return collected([streamed(tensor)]) if tensor.ndim else memory.resident(tensor)


def _copied(array: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """NumPy asks for huge pages, which makes its copies faster than torch's."""
    if array.size < PARALLEL_COPY_VALUES:
        return np.array(array, dtype=dtype, order="C")
    copy = np.empty(array.shape, dtype)
    shares = spans(len(array), -(-len(array) // worker_count()))
    in_parallel(lambda rows: np.copyto(copy[rows], array[rows]), shares)
    return copy


def _torch_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Torch computes with neither wide unsigned integers, long doubles nor foreign byte order."""
    if dtype.kind == "u" and dtype.itemsize > 1:
        return np.dtype(np.int64 if dtype.itemsize < 8 else np.float64)
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 8)}")


def as_array(data: Any, label: str) -> np.ndarray:
    """As ``as_tensor``, in NumPy."""
    tensor = as_tensor(data, label).cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_chain(data: Any) -> Tensor:
    chain = as_tensor(data, "chain")
    if chain.ndim != 3:
        hint = SHAPE_HINTS.get(chain.ndim, "")
        raise ValueError(
            f"chain must have the shape (steps, walkers, dim), got {tuple(chain.shape)}.{hint}"
        )
    if not chain.numel():
        empty = ("steps", "walkers", "parameters")[list(chain.shape).index(0)]
        raise ValueError(
            f"chain has no {empty}: its shape (steps, walkers, dim) is {tuple(chain.shape)}."
        )
    return chain


def as_log_prob(data: Any, chain: Tensor) -> Tensor:
    log_prob = as_tensor(data, "log_prob")
    if log_prob.shape != chain.shape[:2]:
        swapped = log_prob.shape == chain.shape[:2][::-1]
        hint = " Swap the first two axes of the one that has walkers first." if swapped else ""
        raise ValueError(
            "chain must be (steps, walkers, dim) and log_prob (steps, walkers), got "
            f"{tuple(chain.shape)} and {tuple(log_prob.shape)}.{hint}"
        )
    return moved_to(log_prob, chain.device)


def moved_to(tensor: Tensor, device: torch.device) -> Tensor:
    part = as_part(tensor, device)
    if part.device == tensor.device:
        return tensor
    return part if isinstance(part, Tensor) else collected([part])


def placed(chain: Tensor, requested: torch.device | None) -> Tensor:
    """On the device asked for. One that would crowd a GPU stays, and passes through in blocks."""
    is_upload = requested is not None and requested.type == "cuda" and chain.is_cpu
    if requested is None or (is_upload and chain.nbytes > memory.free_on_card(requested) // 2):
        return chain
    return moved_to(chain, requested)


def borrowed_parts(chain: Any, log_prob: Any, requested: torch.device | None) -> list[Part]:
    """A chain and any log probability, uncopied, as parts on the device to compute on."""
    tensors = [states := as_chain(Borrowed(chain))]
    if log_prob is not None:
        tensors.append(as_log_prob(Borrowed(log_prob), states)[..., None])
    device = compute_device(states, requested)
    return [as_part(tensor, device) for tensor in tensors]


def requested_device(device: Device) -> torch.device | None:
    """The device asked for, or None for ``"auto"``. One that is absent is refused."""
    if device == "auto":
        return None
    kind, colon, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:n', got {device!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={str(device)!r} was asked for, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices here. Use device='cpu' or 'auto'."
        )
    return torch.device(device)


def compute_device(chain: Tensor, requested: torch.device | None) -> torch.device:
    """For ``"auto"``: where the chain is, or CUDA if the chain is large and there is room."""
    if requested is not None:
        return requested
    if chain.is_cpu and chain.numel() >= AUTO_CUDA_VALUES and torch.cuda.is_available():
        card = torch.device("cuda")
        if memory.free_on_card(card) > AUTO_CUDA_BYTES:
            return card
    return chain.device


def by_rows(function: Callable[[Tensor], Any], data: Any, width: int) -> np.ndarray:
    """``function`` of float64 rows, on the workers and so few at a time that they stay cached."""
    given = np.asarray(data, dtype=float)
    if (rows := np.atleast_2d(given)).shape[-1] != width:  # its error should give the whole shape
        return np.asarray(function(torch.from_numpy(given.copy())))
    stretches = spans(len(rows), max(CACHED_VALUES // max(rows[:1].size, 1), 4000)) or [slice(0)]
    found = in_parallel(lambda some: function(torch.from_numpy(rows[some].copy())), stretches)
    return np.concatenate(found)


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """Gradients work here, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def precision(dtype: torch.dtype) -> float:
    """The relative rounding error of storing a value."""
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
