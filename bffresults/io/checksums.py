"""CRC-32 of stretches of a file, on all cores and in the same pass that reads them."""

import functools
import zlib
from dataclasses import dataclass

import numpy as np

from ..display.progress import Progress
from ..memory import read_into
from ..stats.workers import each, spans

# A piece is still in the cache when its checksum is taken.
PIECE_BYTES, TASK_BYTES = 1 << 19, 1 << 23
# Reflected, as zlib has them: the highest bit is the constant term.
POLYNOMIAL, ONE = 0xEDB88320, 1 << 31


@dataclass(frozen=True)
class Stretch:
    offset: int
    size: int
    checksum: int


def is_intact(descriptor: int, stretch: Stretch, into: np.ndarray | None = None) -> bool:
    """Whether the file holds the stretch with its checksum. ``into`` gets its bytes."""

    def of_task(task: slice) -> int | None:
        checksum, spare = 0, np.empty(min(PIECE_BYTES, stretch.size), np.uint8)
        for start in range(task.start, task.stop, PIECE_BYTES):
            stop = min(start + PIECE_BYTES, task.stop)
            piece = spare[: stop - start] if into is None else into[start:stop]
            if not read_into(piece, descriptor, stretch.offset + start):
                return None
            checksum = zlib.crc32(piece.data, checksum)
        return checksum

    tasks, total = spans(stretch.size, TASK_BYTES), 0
    found = each(of_task, tasks) if len(tasks) > 1 else map(of_task, tasks)
    with Progress("Checking the file", stretch.size) as progress:
        for task, checksum in zip(tasks, found, strict=True):
            if checksum is None:
                return False
            # A CRC is a remainder, so bytes that follow multiply it by a power of x.
            total = checksum ^ (
                total and _product(total, _power_of_x(8 * (task.stop - task.start)))
            )
            progress.show(task.stop)
    return total == stretch.checksum


def _product(left: int, right: int) -> int:
    product = 0
    for degree in range(32):
        if left & ONE >> degree:
            product ^= right
        right = right >> 1 ^ (POLYNOMIAL if right & 1 else 0)
    return product


@functools.lru_cache(256)
def _power_of_x(exponent: int) -> int:
    if exponent < 32:
        return ONE >> exponent
    root = _power_of_x(exponent // 2)
    return _product(_product(root, root), ONE >> exponent % 2)
