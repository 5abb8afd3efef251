"""A stand-in for a GPU: tensors that compute on the CPU, but behave as those on a card do.

They say that they are on ``cuda:0``, refuse NumPy, and do not mix with tensors of the host. The
stand-in also counts how often the host would have to wait for the card.
"""

import contextlib
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda:0")
ANSWERS = {
    Tensor.device.__get__: CUDA,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
}
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "equal"}


def is_on_card(item):
    return isinstance(item, Tensor) and getattr(item, "on_card", False)


def is_cuda(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


class Card(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = self.largest = 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        is_own = bool(args) and is_on_card(args[0])
        if is_own and function in ANSWERS:
            return ANSWERS[function]
        if is_own and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("to", "cpu"):
            return self._moved(name, args, kwargs)
        tensors = [item for item in tree_leaves((args, kwargs)) if isinstance(item, Tensor)]
        to_card = any(map(is_on_card, tensors))
        self.waits += to_card and name in WAITING
        if name == "copy_":
            return function(*args, **kwargs)
        if name in ("__getitem__", "__setitem__") and is_own:
            # Indices may stay on the host.
            tensors = [args[0], *(item for item in args[2:] if isinstance(item, Tensor))]
        if kwargs.get("device") is not None:
            to_card, tensors, kwargs["device"] = is_cuda(kwargs["device"]), [], "cpu"
        if name == "new_tensor":
            tensors = []
        if to_card and any(not is_on_card(tensor) and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        result = function(*args, **kwargs)
        return self._marked(result) if to_card else result

    def _moved(self, name, args, kwargs):
        tensor, *targets = (*args, *kwargs.values())
        to_card, dtype = is_on_card(tensor) and name == "to", tensor.dtype
        for target in targets:
            if isinstance(target, Tensor):
                to_card, dtype = is_on_card(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_card = is_cuda(target)
        self.waits += is_on_card(tensor) and not to_card
        is_copy = to_card != is_on_card(tensor) or kwargs.get("copy", False)
        result = tensor.to(dtype, copy=is_copy)
        return self._marked(result) if to_card else result

    def _marked(self, result):
        for item in result if isinstance(result, tuple | list) else [result]:
            if isinstance(item, Tensor):
                item.on_card = True
                self.largest = max(self.largest, item.numel() * item.element_size())
        return result


@contextlib.contextmanager
def calling_thread_only():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def pretended_card(free=1 << 36):
    """A mode holds for one thread, so all work stays on the calling one."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "mem_get_info": (free, free),
        "memory_reserved": 0,
        "memory_allocated": 0,
    }
    patches = {name: mock.Mock(return_value=value) for name, value in answers.items()}
    with calling_thread_only(), mock.patch.multiple(torch.cuda, **patches), Card() as card:
        yield card
