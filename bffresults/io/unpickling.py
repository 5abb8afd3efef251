"""The pickle of a torch archive, read with stand-ins for the few classes that it may name.

``torch.load`` cannot map a file that is larger than memory, and obeys an allow-list that belongs to
the whole process. Here no class that a file names is ever imported or called.
"""

import io
import math
import pickle
import pickletools
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import UnreadableError
from ..memory import from_bytes
from .oversize import MAX_DEPTH

STORAGES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
# Views and references may repeat data, but not so often that a small file fills the memory.
FREE_BYTES, REPEATS, ITEM_BYTES = 32 << 20, 4, 64


def unpickle(pickled: bytes, records: Mapping[str, Any], byte_order: str) -> Any:
    """``records`` are the buffers of the tensors, by key."""
    allowed = FREE_BYTES + ITEM_BYTES * len(pickled) + REPEATS * sum(map(len, records.values()))
    try:
        _check_operations(pickled)
        return _Resolver(allowed).resolve(_Unpickler(pickled, records, byte_order).load())
    except UnreadableError:
        raise
    except Exception as error:  # each operation fails in its own way
        raise UnreadableError(f"it is corrupt or holds more than plain data ({error})") from error


def _check_operations(pickled: bytes) -> None:
    """Python makes room for whatever size or place in its memo a pickle declares."""
    for operation, argument, _ in pickletools.genops(pickled):
        if operation.name.startswith("EXT") or (
            operation.name.endswith("PUT") and int(argument or 0) > len(pickled)
        ):
            raise ValueError(f"the operation {operation.name} {argument}")


class _Numpy:
    """A dtype or an array, which gets its state after it is made."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if isinstance(self.value, np.dtype):
            self.value = self.value.newbyteorder(state[1])
            return
        _, shape, dtype, is_fortran, data = state
        flat = np.frombuffer(data, dtype.value)
        self.value = flat.reshape(shape, order="F" if is_fortran else "C")


def _dtype(code: str, *_: Any) -> _Numpy:
    if (dtype := np.dtype(code)).kind not in "biufU":
        raise ValueError(f"an array of {dtype}")
    return _Numpy(dtype)


def _tensor(flat: Tensor, offset: int, shape: tuple[int, ...], strides: Any, *rest: Any) -> Tensor:
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if math.prod(shape) and last >= len(flat):
        raise _oversized(f"a tensor of shape {shape}", f"{flat.nbytes:,} bytes of it")
    if len(rest) > 2 and any(rest[2].values()):
        raise ValueError("a lazily negated tensor")
    return flat.as_strided(shape, strides, offset)


_STAND_INS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "__builtin__.bytes": lambda: b"",
    "__builtin__.complex": complex,
    "__builtin__.set": lambda items=(): set(list.__iter__(items or [])),
    "collections.OrderedDict": lambda: OrderedDict(),
    "torch.Size": lambda sizes: tuple.__getitem__(sizes, slice(None)),
    "torch.device": torch.device,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    # BFF stores NumPy arrays and scalars. NumPy 1 and 2 name their constructors differently.
    "numpy.ndarray": lambda: None,
    "numpy.dtype": _dtype,
    **{
        f"numpy.{core}.multiarray.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in (
            ("_reconstruct", lambda *_: _Numpy(np.empty(0))),
            ("scalar", lambda dtype, data: np.frombuffer(data, dtype.value)[0] if data else ""),
        )
    },
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, records: Mapping[str, Any], byte_order: str) -> None:
        super().__init__(io.BytesIO(pickled))
        self._records, self._byte_order = records, byte_order

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in STORAGES:
            return STORAGES[name.removesuffix("Storage")]
        if (stand_in := _STAND_INS.get(f"{module}.{name}")) is None:
            raise UnreadableError(
                f"it refers to {module}.{name}, which could run code, so it was refused. A "
                "results file holds only tensors, arrays and plain data"
            )
        # A pickle can set attributes, so it gets a function of its own.
        return lambda *arguments: stand_in(*arguments)

    def persistent_load(self, identity: Any) -> Tensor:
        _, dtype, key, _, count = identity
        data = self._records[key]
        if count * dtype.itemsize != len(data):
            raise _oversized(f"a tensor of {count:,} values", f"{len(data):,} bytes of it")
        if not count:
            return torch.empty(0, dtype=dtype, device="cpu")
        if self._byte_order != sys.byteorder:
            data = data.view(f"u{dtype.itemsize}").byteswap()
        return from_bytes(data, dtype)


class _Resolver:
    """Puts the arrays in the place of their stand-ins, and counts what the content expands to."""

    def __init__(self, allowed: int) -> None:
        self._left = allowed

    def resolve(self, item: Any, depth: int = 0) -> Any:
        item = item.value if isinstance(item, _Numpy) else item
        self._left -= ITEM_BYTES
        if isinstance(item, Tensor | np.ndarray):
            self._left -= math.prod(item.shape) * item.itemsize
        if self._left < 0:
            shape = tuple(getattr(item, "shape", ()))
            declared = f"a tensor of shape {shape}" if shape else "a vast number of items"
            raise _oversized(declared, "far less")
        if not isinstance(item, dict | list | tuple):
            return item
        if depth >= MAX_DEPTH:
            raise UnreadableError(f"it is nested more than {MAX_DEPTH} levels deep")
        if isinstance(item, dict):
            return {key: self.resolve(value, depth + 1) for key, value in dict.items(item)}
        return type(item)([self.resolve(value, depth + 1) for value in item])


def _oversized(declared: str, held: str) -> UnreadableError:
    return UnreadableError(f"it declares {declared}, but holds {held}")
