"""Our warning class, and helpers for messages."""

import contextlib
import difflib
import importlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any


class BffResultsWarning(UserWarning):
    """The result was computed as asked, but may not be what the user needs."""


class UnreadableError(ValueError):
    """The cause, without the file's name."""


def listing(items: Sequence[object], limit: int = 6) -> str:
    """``a, b and c``; a long list ends with the number left out."""
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit} more")
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def quoted(names: Iterable[object], limit: int = 6) -> str:
    return listing([repr(name) for name in names], limit)


def unknown_name(name: object, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The names are {quoted(known, 12)}."
    return f"There is no parameter {name!r}. {hint}"


def optional(module: str, purpose: str, *packages: str) -> Any:
    """Import a module of an extra. ``packages`` are what to install, if more than the module."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        command = f"pip install {' '.join(packages or [module])}"
        raise ModuleNotFoundError(f"{purpose} needs {error.name}. Run: {command}") from error


@contextlib.contextmanager
def opening(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Put the file's name, if there is one, before the cause of an error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if path is None:
            raise
        cause = re.sub(r"^The(re)? ", lambda match: match[0].lower(), str(error)).rstrip(".")
        raise ValueError(f"Cannot open {os.fspath(path)}: {cause}.") from None
