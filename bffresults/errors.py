"""Our warning class, and helpers for messages."""

import difflib
from collections.abc import Iterable, Sequence


class BffResultsWarning(UserWarning):
    """The result was computed as asked, but may not be what the user needs."""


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
