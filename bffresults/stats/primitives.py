"""The only operations that differ by device. Each has a torch form and a faster CPU form."""

import numpy as np
import torch
from torch import Tensor

from .workers import spans

# What fits a core's own cache.
TILE_VALUES = 120_000


def tuned(tensor: Tensor) -> bool:
    """Whether the CPU forms apply. Tests replace this to run the CUDA forms without a GPU."""
    return tensor.device.type == "cpu"


def argsort(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The order of each row of a finite float64 matrix, and the ties.

    Ties are the flat positions, in sorted order, of the values that equal their successor.

    NumPy's plain sort is vectorised and some twenty times faster than ``torch.sort``. It yields
    the permutation too if each key carries its own index in the lowest bits.
    """
    if not tuned(rows):
        ordered, permutation = rows.sort(dim=1)
        return permutation, nonzero(torch.nn.functional.pad(ordered.diff() == 0, (0, 1)))
    length = rows.shape[1]
    index_bits = (1 << (length - 1).bit_length()) - 1
    values, index = rows.numpy(), np.arange(length)
    order, close = np.empty(values.shape, dtype=np.int64), np.zeros(values.shape, dtype=bool)
    least = rows.amin(1, keepdim=True).numpy()
    for tile in spans(len(values), TILE_VALUES // length):
        keys = order[tile]
        # Floats that are not negative order as their bit patterns do.
        np.subtract(values[tile], least[tile], out=keys.view(float))
        keys &= ~index_bits
        keys |= index
        keys.sort(axis=1)
        flat = keys.ravel().view(np.uint64)
        np.less_equal(flat[1:] ^ flat[:-1], index_bits, out=close[tile].ravel()[:-1])
        keys &= index_bits
    close[:, -1] = False
    ties = _settle(values, order.ravel(), np.flatnonzero(close))
    return torch.from_numpy(order), torch.from_numpy(ties)


def _settle(rows: np.ndarray, order: np.ndarray, close: np.ndarray) -> np.ndarray:
    """Order the neighbours whose keys differ only by their index, and give the true ties."""
    length = rows.shape[1]
    row_start = close // length * length

    def pairs() -> tuple[np.ndarray, np.ndarray]:
        return rows.take(row_start + order.take(close)), rows.take(
            row_start + order[1:].take(close)
        )

    left, right = pairs()
    if (left > right).any():
        involved = np.zeros(len(order), dtype=bool)
        involved[close] = involved[close + 1] = True
        places = np.flatnonzero(involved)
        row = places // length
        order[places] = order[places[np.lexsort((rows[row, order[places]], row))]]
        left, right = pairs()
    ties: np.ndarray = close[left == right]
    return ties


def nonzero(mask: Tensor) -> Tensor:
    """Flat positions at which a mask is true."""
    if not tuned(mask):
        return mask.flatten().nonzero()[:, 0]
    return torch.from_numpy(np.flatnonzero(mask.numpy()))


def copy_transposed(target: Tensor, source: Tensor) -> None:
    """Copy a view whose last dimension has a long stride. Tiles of it stay in the cache."""
    if not tuned(target) or source.dtype == torch.bfloat16:
        target.copy_(source)
        return
    into, values = target.numpy(), source.numpy()
    length = values.shape[-1]
    for tile in spans(length, max(32, TILE_VALUES * length // values.size)):
        into[..., tile] = values[..., tile]


def cross_products(left: Tensor, right: Tensor) -> Tensor:
    """``left.mT @ right`` for tall, narrow float32 batches, with all of float32's digits."""
    if not tuned(left):
        # Torch can be set to multiply float32 with fewer digits, but never float64.
        return left.double().mT @ right.double()
    a, b = left.numpy().swapaxes(1, 2), right.numpy()
    # For products this short, NumPy's BLAS starts no threads of its own.
    first, *rest = (a[:, :, rows] @ b[:, rows] for rows in spans(b.shape[1], 1000))
    return torch.from_numpy(np.add.reduce([first, *rest], dtype=float) if rest else first)
