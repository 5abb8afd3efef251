"""The only operations that differ by device. Each has a torch form and a faster CPU form."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .workers import spans

# What fits a core's own cache.
TILE_VALUES = 120_000
# Beyond this share, ties are cheaper to find and to rank all at once than one by one.
MANY_TIES = 0.2


def tuned(device: torch.device) -> bool:
    """Whether the CPU forms apply. Tests replace this to run the CUDA forms without a GPU."""
    return device.type == "cpu"


def argsort(rows: Tensor, about: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The order of each row of a finite float64 matrix, and the ties.

    With ``about`` ``(rows, 1)``, it is the order of the distances from those values.
    Ties are the values that equal their successor, in sorted order: their flat positions if they
    are few, or else a mask.

    NumPy's plain sort is vectorised and some twenty times faster than ``torch.sort``. It yields
    the permutation too if each key carries its own index in the lowest bits.
    """
    if not tuned(rows.device):
        ordered, permutation = (rows if about is None else (rows - about).abs_()).sort(dim=1)
        tied = torch.nn.functional.pad(ordered.diff() == 0, (0, 1))
        return permutation, tied if count(tied) > MANY_TIES * tied.numel() else nonzero(tied)
    length = rows.shape[1]
    index_bits = (1 << (length - 1).bit_length()) - 1
    values, index = rows.numpy(), np.arange(length)
    order, close = np.empty(values.shape, dtype=np.int64), np.zeros(values.shape, dtype=bool)
    origin = (rows.amin(1, keepdim=True) if about is None else about).numpy()
    for tile in spans(len(values), TILE_VALUES // length):
        keys = order[tile]
        # Without their sign bit, floats order as their bit patterns do.
        np.subtract(values[tile], origin[tile], out=keys.view(float))
        keys &= 2**63 - 1 - index_bits
        keys |= index
        keys.sort(axis=1)
        flat = keys.ravel().view(np.uint64)
        np.less_equal(flat[1:] ^ flat[:-1], index_bits, out=close[tile].ravel()[:-1])
        keys &= index_bits
    close[:, -1] = False

    if np.count_nonzero(close) > MANY_TIES * close.size:
        ordered = rows.gather(1, torch.from_numpy(order))
        steps = np.diff((ordered if about is None else ordered.sub_(about).abs_()).numpy())
        if steps.min() >= 0:
            np.equal(steps, 0, out=close[:, :-1])
            return torch.from_numpy(order), torch.from_numpy(close)

    def exact(row: np.ndarray, place: np.ndarray) -> np.ndarray:
        found: np.ndarray = values.take(row * length + order.take(place))
        return found if about is None else np.abs(found - origin.take(row))

    ties = _settle(exact, order, close.ravel())
    return torch.from_numpy(order), torch.from_numpy(ties)


def _settle(
    exact: Callable[[np.ndarray, np.ndarray], np.ndarray], order: np.ndarray, is_close: np.ndarray
) -> np.ndarray:
    """Order the neighbours whose keys differ only by their index, and give the true ties."""
    flat, length, close = order.ravel(), order.shape[1], np.flatnonzero(is_close)
    rows = close // length
    left, right = exact(rows, close), exact(rows, close + 1)
    if (left > right).any():
        places = np.flatnonzero(is_close | np.roll(is_close, 1))
        owners = places // length
        flat[places] = flat[places[np.lexsort((exact(owners, places), owners))]]
        left, right = exact(rows, close), exact(rows, close + 1)
    ties: np.ndarray = close[left == right]
    return ties


def sqrt_(tensor: Tensor) -> Tensor:
    """Torch's takes four times as long on the CPU."""
    if not tuned(tensor.device):
        return tensor.sqrt_()
    np.sqrt(tensor.numpy(), out=tensor.numpy())
    return tensor


def count(mask: Tensor) -> int:
    return int(np.count_nonzero(mask.numpy()) if tuned(mask.device) else mask.count_nonzero())


def places_after(ordered: Tensor, keys: Tensor) -> Tensor:
    """How many of an ascending row are at most each of the ascending ``keys``."""
    if not tuned(ordered.device):
        return torch.searchsorted(ordered, keys, right=True)
    return torch.from_numpy(ordered.numpy().searchsorted(keys.numpy(), "right"))


def repeated(values: Tensor, counts: Tensor) -> Tensor:
    if not tuned(values.device):
        return values.repeat_interleave(counts)
    return torch.from_numpy(np.repeat(values.numpy(), counts.numpy()))


def passes_odd(rows: Tensor, limits: Tensor) -> Tensor:
    """Whether each value lies above an odd number of the few ``limits`` of its row."""
    if not tuned(rows.device):
        return torch.searchsorted(limits.sort(dim=1).values, rows.contiguous()) % 2 == 1
    values, first, *rest = rows.numpy(), *limits.numpy().T[..., None]
    odd = values > first
    for limit in rest:
        odd ^= values > limit
    return torch.from_numpy(odd)


def nonzero(mask: Tensor) -> Tensor:
    """Flat positions at which a mask is true."""
    if not tuned(mask.device):
        return mask.flatten().nonzero()[:, 0]
    return torch.from_numpy(np.flatnonzero(mask.numpy()))


def sort(rows: Tensor) -> Tensor:
    if not tuned(rows.device):
        return rows.sort(dim=1).values
    return torch.from_numpy(np.sort(rows.numpy(), axis=1))


def compare(left: Tensor, relation: Callable[[Any, Any], Any], right: Tensor) -> Tensor:
    """``relation`` is one of ``operator``. NumPy vectorises those that give a mask."""
    is_tuned = tuned(left.device) and left.dtype != torch.bfloat16
    found = relation(left.numpy(), right.numpy()) if is_tuned else relation(left, right)
    return torch.as_tensor(found, device=left.device)


def copy(target: Tensor, source: Tensor) -> None:
    """Also between views that run in different directions. Tiles of them stay in the cache."""
    if not (tuned(target.device) and source.is_cpu) or torch.bfloat16 in (
        source.dtype,
        target.dtype,
    ):
        target.copy_(source)
        return
    into, values = target.numpy(), source.numpy()
    if into.ndim > 1 and into.strides[0] < into.strides[-1]:
        into, values = into.T, values.T
    if values.strides[-1] <= values.itemsize or into.strides[-1] > into.itemsize:
        into[...] = values
        return
    length = values.shape[-1]
    for tile in spans(length, max(32, TILE_VALUES * length // max(values.size, 1))):
        into[..., tile] = values[..., tile]


def cross_products(left: Tensor, *rights: Tensor) -> Tensor:
    """``left.mT @ right`` side by side, for tall, narrow float32 batches, with all their digits."""
    if not tuned(left.device):
        # Torch can be set to multiply float32 with fewer digits, but never float64.
        return left.double().mT @ torch.cat(rights, dim=2).double()
    a, others = left.numpy().swapaxes(1, 2), [right.numpy() for right in rights]
    # For products this short, NumPy's BLAS starts no threads of its own.
    first, *rest = (
        np.concatenate([a[:, :, rows] @ b[:, rows] for b in others], axis=2)
        for rows in spans(a.shape[2], 1000)
    )
    return torch.from_numpy(np.add.reduce([first, *rest], dtype=float) if rest else first)
