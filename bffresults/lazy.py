"""Methods whose module is imported on first use, so that ``Results`` loads without matplotlib."""

import importlib
from typing import Any


class LazyMethod:
    """The function of the same name in ``module``, with its own signature and docstring."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        module = importlib.import_module(f".{self._module}", __package__)
        return getattr(module, self._name).__get__(instance, owner)
