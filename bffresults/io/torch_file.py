"""Torch's zip archives, checked for corruption and read without running any code."""

import contextlib
import os
import pickletools
import stat
import threading
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

from .atomic import PathLike, replacing

ZIP_START = b"PK\x03\x04"
# Torch's allow-list and its checksum switch belong to the whole process.
_settings = threading.Lock()

_TORCH_GLOBALS = {
    "_codecs encode",
    "__builtin__ complex",
    "__builtin__ set",
    "collections OrderedDict",
    "torch Size",
    "torch device",
    "torch._utils _rebuild_parameter",
    "torch._utils _rebuild_tensor_v2",
    *(
        f"torch {kind}Storage"
        for kind in (
            "Double",
            "Float",
            "Half",
            "BFloat16",
            "Long",
            "Int",
            "Short",
            "Char",
            "Byte",
            "Bool",
        )
    ),
}
# BFF stores NumPy arrays and scalars. NumPy 1 and 2 name their constructors differently.
_NUMPY_GLOBALS: dict[str, Any] = {
    "numpy ndarray": np.ndarray,
    "numpy dtype": np.dtype,
    "__builtin__ bytes": bytes,  # the data of an empty array
    **{
        f"numpy.{core}.multiarray {name}": example.__reduce__()[0]
        for core in ("core", "_core")
        for name, example in (("_reconstruct", np.empty(0)), ("scalar", np.float64()))
    },
}
_NUMPY_DTYPES = {type(np.dtype(code)) for code in "?bhilqBHILQefdU"}


class UnreadableError(ValueError):
    """The cause, without the file's name."""


def write_archive(path: PathLike, content: Any) -> None:
    with replacing(path) as stream, _settings:
        checksums = torch.serialization.get_crc32_options()
        torch.serialization.set_crc32_options(True)
        try:
            torch.save(content, stream)
        except RuntimeError as error:
            # Closing the archive after a failed write hides the real cause, such as a full disk.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise
        finally:
            torch.serialization.set_crc32_options(checksums)


def is_archive(path: PathLike) -> bool:
    with contextlib.suppress(OSError), open(os.path.expanduser(path), "rb", buffering=0) as stream:
        return stream.read(4) == ZIP_START
    return False


def read_archive(path: PathLike) -> Any:
    # One handle for both passes, since a running job may replace the file between them.
    with Path(path).expanduser().open("rb") as stream:
        _check_globals(_verified_pickle(stream))
        stream.seek(0)
        return _load(stream)


def _verified_pickle(stream: BinaryIO) -> bytes:
    """Check every checksum, which ``torch.load`` does not, and give the archive's pickle."""
    start = stream.read(4)
    if not start:
        raise UnreadableError("the file is empty")
    if start != ZIP_START:
        raise UnreadableError(
            "it is not a results.pt, or any archive that torch.save writes. Other samplers' files "
            "must end in .h5, .nc or .csv, and not be compressed"
        )
    try:
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                # Torch leaves the tensor of a member marked as a folder uninitialised.
                if member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY:
                    raise zipfile.BadZipFile(f"{member.filename} is marked as a folder")
                with archive.open(member) as data:
                    while data.read(1 << 20):
                        pass
            pickles = [
                archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl")
            ]
    except Exception as error:  # zipfile has a different exception for each damaged field
        cut = "not a zip file" in str(error)
        cause = (
            "it is truncated or corrupt (its end is missing)" if cut else f"it is corrupt ({error})"
        )
        raise UnreadableError(f"{cause}. Copy it again from its source") from error
    if len(pickles) != 1:
        raise UnreadableError("it is a zip archive, but not one that torch.save wrote")
    return pickles[0]


def _check_globals(pickled: bytes) -> None:
    """Hold the pickle to our own list, whatever else the user has allowed in torch."""
    try:
        used = {str(name) for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    except ValueError as error:
        raise UnreadableError(f"it is corrupt ({error})") from error
    if refused := sorted(used - _TORCH_GLOBALS - _NUMPY_GLOBALS.keys()):
        raise UnreadableError(
            f"it refers to {refused[0].replace(' ', '.')}, which could run code, so it was "
            "refused. A results file holds only tensors, arrays and plain data"
        )


def _load(stream: BinaryIO) -> Any:
    needed = [
        (value, name.replace("__builtin__", "builtins").replace(" ", "."))
        for name, value in _NUMPY_GLOBALS.items()
    ]
    with _settings:
        # Leaving safe_globals removes its entries, also those that the user had allowed before.
        allowed = torch.serialization.get_safe_globals()
        added: list[Any] = [entry for entry in (*needed, *_NUMPY_DTYPES) if entry not in allowed]
        try:
            with torch.serialization.safe_globals(added):
                return torch.load(stream, map_location="cpu", weights_only=True, mmap=False)
        except Exception as error:  # as for zipfile
            detail = str(error).rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
            raise UnreadableError(
                f"it is corrupt or holds more than plain data ({detail})"
            ) from error
