"""Modules that are imported on first use, which keeps the import of ``Results`` quick."""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any


def imported(module: str) -> ModuleType:
    name = f"{__package__}.{module}"
    # An import makes next to no garbage, and one search of torch's objects takes as long as ours.
    is_paused = name not in sys.modules and gc.isenabled()
    try:
        if is_paused:
            gc.disable()
        return importlib.import_module(name)
    finally:
        if is_paused:
            gc.enable()


class LazyMethod:
    """The function of the same name in ``module``, with its own signature and docstring."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return getattr(imported(self._module), self._name).__get__(instance, owner)
