"""A progress bar for long work: in terminals and notebooks, and never in logs."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

PATIENCE_SECONDS = 1.0


class _Current(threading.local):
    progress: "Progress | None" = None
    is_silent = False


_current = _Current()


class Progress:
    """A context whose bar appears once the work has kept the user waiting, and then goes away.

    Within another one it has no bar of its own, and shows as a pass beside the outer one.
    """

    def __init__(self, label: str, total: int, unit: str = "") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done, self._due = 0, time.monotonic() + PATIENCE_SECONDS
        self._bar: Any = None
        self._passes, self._pass_share = 0, 0.0

    def __enter__(self) -> "Progress":
        _current.progress = outer = _current.progress or self
        outer._passes += outer is not self
        return self

    def show(self, done: int) -> None:
        self._done, self._passes = min(done, self._total), 0
        if (outer := _current.progress) is not None and outer is not self:
            outer._pass_share = self._done / max(self._total, 1)
        keep_alive()

    def __exit__(self, *_: object) -> None:
        if _current.progress is self:
            _current.progress = None
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        if self._bar is not None:
            # Where one step of the bar takes long, this shows that the work goes on.
            is_slow = self._passes and self._bar.format_dict["elapsed"] > 2 * self._done
            self._bar.postfix = f"pass {self._passes}: {self._pass_share:4.0%}" if is_slow else ""
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() >= self._due and not _current.is_silent and _is_watched():
            from tqdm import tqdm

            counts = "{n:,}/{total:,} {unit} " if self._unit else ""
            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                bar_format="{l_bar}{bar}| " + counts + "[{elapsed}<{remaining}{postfix}]",
                miniters=0,
                smoothing=0,
                leave=False,
            )


def tracked(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    with Progress(label, total) as progress:
        for done, item in enumerate(items, 1):
            progress.show(done)
            yield item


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
