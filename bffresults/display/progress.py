"""A progress bar for long work: in terminals and notebooks, and never in logs."""

import sys
import time
from typing import Any

PATIENCE_SECONDS = 1.0


class Progress:
    """Appears only once the work has kept the user waiting, and goes away afterwards."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total = label, total
        self._due = time.monotonic() + PATIENCE_SECONDS
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due and _is_watched():
            from tqdm import tqdm

            self._bar = tqdm(desc=self._label, total=self._total, initial=done, leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
