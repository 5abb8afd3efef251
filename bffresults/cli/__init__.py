"""The command line: parse, call one public function, print."""

import sys
import warnings
from typing import Any

from .commands import app

FAILED = 2


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="bffresults")
        except Exception as error:  # a traceback would exit with 1, which means "not converged"
            message = error.args[0] if isinstance(error, KeyError) else str(error)
            if isinstance(error, OSError) and error.filename:
                message = f"{error.filename}: {error.strerror}."
            print(f"Error: {message or type(error).__name__}", file=sys.stderr)
            sys.exit(FAILED)
