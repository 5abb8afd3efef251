"""Helpers for the formats that build on HDF5."""

import itertools
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UnreadableError
from ..stats.workers import in_parallel
from .atomic import PathLike
from .oversize import MAX_PACKING

DEFLATE, SHUFFLE = 1, 2


def filled_file(path: PathLike) -> Path:
    """HDF5 gives one obscure error for a file that is missing, forbidden or empty."""
    file = Path(path).expanduser()
    with file.open("rb") as stream:
        if not stream.read(1):
            raise UnreadableError("the file is empty")
    return file


def require_written(dataset: Any, shape: tuple[int, ...], share: float = 1) -> None:
    """At least this share of ``shape``. HDF5 makes up the rest, however much is declared."""
    size = dataset.dtype.itemsize
    if chunk := dataset.chunks:
        written = dataset.id.get_num_chunks() * math.prod(chunk) * size
    else:
        written = dataset.id.get_storage_size()
    written = min(written, MAX_PACKING * dataset.file.id.get_filesize())
    if share * (declared := math.prod(shape) * size) > written:
        raise OSError(
            f"{dataset.name} declares {declared:,} bytes in the shape {shape}, but at most "
            f"{written:,} were written"
        )


def inflated(dataset: Any) -> np.ndarray | None:
    """A dataset's values, inflated on all cores where HDF5 would use one.

    None unless it is stored as ArviZ stores numbers: whole, deflated, and perhaps shuffled.
    """
    layout, size = dataset.id.get_create_plist(), dataset.dtype.itemsize
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]) or dataset.dtype.kind not in "fiu":
        return None
    values, chunk = np.empty(dataset.shape, dataset.dtype), dataset.chunks
    corners = list(itertools.product(*map(range, itertools.repeat(0), values.shape, chunk)))
    if dataset.id.get_num_chunks() != len(corners):
        return None

    def place(corner: tuple[int, ...]) -> bool:
        skipped_filters, packed = dataset.id.read_direct_chunk(corner)
        if not skipped_filters:
            raw = np.frombuffer(zlib.decompress(packed), np.uint8)
            raw = np.stack(list(raw.reshape(size, -1)), axis=1) if SHUFFLE in filters else raw
            part = values[tuple(slice(at, at + n) for at, n in zip(corner, chunk, strict=True))]
            part[...] = raw.view(values.dtype).reshape(chunk)[tuple(map(slice, part.shape))]
        return not skipped_filters

    return values if all(in_parallel(place, corners)) else None
