"""A progress bar for long work: in terminals and notebooks, and never in logs."""

import sys
import threading
import time
from typing import Any

PATIENCE_SECONDS = 1.0


class _Current(threading.local):
    progress: "Progress | None" = None
    is_silent = False


_current = _Current()


class Progress:
    """A context whose bar appears once the work has kept the user waiting, and then goes away.

    Within another one it has no bar of its own, and keeps that of the outer one alive.
    """

    def __init__(self, label: str, total: int, unit: str = "") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done, self._due = 0, time.monotonic() + PATIENCE_SECONDS
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        _current.progress = _current.progress or self
        return self

    def show(self, done: int) -> None:
        self._done = min(done, self._total)
        keep_alive()

    def __exit__(self, *_: object) -> None:
        if _current.progress is self:
            _current.progress = None
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() >= self._due and not _current.is_silent and _is_watched():
            from tqdm import tqdm

            counts = "{n:,}/{total:,} {unit} " if self._unit else ""
            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                bar_format="{l_bar}{bar}| " + counts + "[{elapsed}<{remaining}]",
                miniters=0,
                smoothing=0,
                leave=False,
            )


def keep_alive() -> None:
    """Show or refresh the bar of the work that this thread is doing."""
    if _current.progress is not None:
        _current.progress._draw()


def silence_thread() -> None:
    """For a worker, which does a share of what another thread reports."""
    _current.is_silent = True


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
