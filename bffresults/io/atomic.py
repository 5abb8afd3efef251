"""Write a file so that a crash or a full disk leaves the old one intact."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream that takes the place of ``path`` once it is complete. Links and the mode stay."""
    target = Path(path).expanduser().resolve()
    exists = target.exists()
    if exists and not target.is_file():
        raise OSError(f"Cannot write {os.fspath(path)!r}: it is a folder or a device, not a file.")
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {os.fspath(path)!r}: the file is read-only.")
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "xb") as stream:
            if exists:
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
