"""The only operations that differ by device. Each has a torch form and a faster CPU form."""

import numpy as np
import torch
from torch import Tensor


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
        ordered, order = rows.sort(dim=1)
        return order, nonzero(torch.nn.functional.pad(ordered.diff() == 0, (0, 1)))
    length = rows.shape[1]
    index_bits = (1 << (length - 1).bit_length()) - 1
    # Floats that are not negative order as their bit patterns do.
    order = (rows - rows.amin(1, keepdim=True)).view(torch.int64)
    keys = order.numpy()
    keys &= ~index_bits
    keys |= np.arange(length)
    keys.sort(axis=1)
    flat = keys.ravel()
    close = (flat[1:] ^ flat[:-1]).view(np.uint64) <= index_bits
    close[length - 1 :: length] = False
    keys &= index_bits
    return order, torch.from_numpy(_settle(rows.numpy(), flat, np.flatnonzero(close)))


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


def has_exact_matmul(tensor: Tensor) -> bool:
    """Whether float32 products keep every digit, which TF32 and bfloat16 modes do not."""
    precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    return tuned(tensor) and precision in ("none", "ieee") and not torch.is_autocast_enabled("cpu")
