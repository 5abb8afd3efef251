"""Torch's zip archives, checked for corruption and read without running any code."""

import contextlib
import os
import struct
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from .. import memory
from ..display.progress import Progress
from ..errors import UnreadableError
from ..stats.workers import spans
from .atomic import PathLike, replacing
from .checksums import Stretch, is_intact
from .unpickling import FREE_BYTES, unpickle

ZIP_START = b"PK\x03\x04"
# A member's header, of which only its mark and the lengths of what follows matter here.
HEADER = struct.Struct("<4s22xHH")
# Torch does not compress, and a chain that was zipped again shrinks by far less than this.
MAX_INFLATION = 50
PIECE_BYTES = 32 << 20
# Torch's checksum switch belongs to the whole process.
_settings = threading.Lock()


class _InPieces:
    """Torch writes each tensor in one call, which would show no progress and ignore Ctrl-C."""

    def __init__(self, stream: BinaryIO, progress: Progress) -> None:
        self._stream, self._progress, self.flush = stream, progress, stream.flush

    def write(self, data: memoryview) -> None:
        for piece in spans(len(data), PIECE_BYTES):
            self._stream.write(data[piece])
            self._progress.show(self._stream.tell())


def write_archive(path: PathLike, content: Any, sources: Sequence[Tensor]) -> None:
    """``sources`` are its large tensors. If their file is overwritten meanwhile, nothing is."""
    size = sum(tensor.nbytes for tensor in sources)
    with replacing(path) as stream, _settings, Progress("Saving", size) as progress:
        checksums = torch.serialization.get_crc32_options()
        torch.serialization.set_crc32_options(True)
        try:
            torch.save(content, _InPieces(stream, progress))  # type: ignore[arg-type]
        except RuntimeError as error:
            # Closing the archive after a failed write hides the real cause, such as a full disk.
            if isinstance(error.__context__, OSError | KeyboardInterrupt):
                raise error.__context__ from None
            raise
        finally:
            torch.serialization.set_crc32_options(checksums)
        for tensor in sources:
            memory.release(memory.unchanged(tensor))


def is_archive(path: PathLike) -> bool:
    with contextlib.suppress(OSError), open(os.path.expanduser(path), "rb", buffering=0) as stream:
        return stream.read(4) == ZIP_START
    return False


def read_archive(path: PathLike) -> Any:
    """The tensors of a large file are mapped."""
    # One handle throughout, since a running job may replace the file at any time.
    with Path(path).expanduser().open("rb") as stream:
        if not (start := stream.read(4)):
            raise UnreadableError("the file is empty")
        if start != ZIP_START:
            raise UnreadableError(
                "it is not a results.pt, or any archive that torch.save writes. Other samplers' "
                "files must end in .h5, .nc or .csv, and not be compressed"
            )
        try:
            with zipfile.ZipFile(stream) as archive:
                members = _members(archive, stream)
        except (UnreadableError, MemoryError):
            raise
        except Exception as error:  # zipfile has a different exception for each damaged field
            cause = f"it is corrupt ({error})"
            if "not a zip file" in str(error):
                cause = "it is truncated or corrupt (its end is missing)"
            raise UnreadableError(f"{cause}. Copy it again from its source") from error
    folders = [path.parent for path in members if path.name == "data.pkl"]
    if len(folders) != 1:
        raise UnreadableError("it is a zip archive, but not one that torch.save wrote")
    (folder,) = folders
    records = {path.name: data for path, data in members.items() if path.parent == folder / "data"}
    is_big = bytes(members.get(folder / "byteorder", b"")) == b"big"
    return unpickle(bytes(members[folder / "data.pkl"]), records, "big" if is_big else "little")


def _members(archive: zipfile.ZipFile, stream: BinaryIO) -> dict[PurePosixPath, np.ndarray]:
    """The bytes of each, with its checksum verified, which ``torch.load`` does not do."""
    size = os.fstat(stream.fileno()).st_size
    if (
        declared := sum(m.file_size for m in archive.infolist())
    ) > MAX_INFLATION * size + FREE_BYTES:
        raise UnreadableError(f"it declares {declared:,} bytes of content, but has {size:,}")
    stretches = {member: _stretch(member, stream) for member in archive.infolist()}
    stored = list(filter(None, stretches.values()))
    file = None
    if stored and size > memory.LARGE_BYTES:
        file = memory.MappedFile.of(stream, lambda now: all(is_intact(now, s) for s in stored))

    def content(member: zipfile.ZipInfo) -> np.ndarray:
        if (stretch := stretches[member]) is None:
            return np.frombuffer(bytearray(archive.read(member)), np.uint8)
        is_mapped = file is not None and PurePosixPath(member.filename).parent.name == "data"
        data = None if is_mapped else np.empty(stretch.size, np.uint8)
        if not is_intact(stream.fileno(), stretch, data):
            raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
        if data is None and file is not None:
            return np.frombuffer(file, np.uint8, stretch.size, stretch.offset)
        return np.asarray(data)

    return {PurePosixPath(member.filename): content(member) for member in stretches}


def _stretch(member: zipfile.ZipInfo, stream: BinaryIO) -> Stretch | None:
    """Where a member lies, if it can be used in place as torch's own can."""
    if member.compress_type != zipfile.ZIP_STORED or not memory.CAN_MAP:
        return None
    stream.seek(member.header_offset)
    mark, name_size, extra_size = HEADER.unpack(stream.read(HEADER.size))
    # No checksum covers the names, but each is stored twice.
    if mark != ZIP_START or stream.read(name_size) != member.orig_filename.encode():
        return None
    offset = stream.tell() + extra_size
    return None if offset % 8 else Stretch(offset, member.file_size, member.CRC)
