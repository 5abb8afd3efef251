"""Threads over blocks of work, in each of which torch itself uses one thread.

Torch's own threads wait for each other after every small operation, which makes them several
times slower than one thread as soon as another process takes a core. They also spin for some
milliseconds after their last one, so the calling thread should do no large operation itself.
"""

import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

from ..display.progress import keep_alive, silence_thread
from ..memory import trim_heap

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads than this only queue for the interpreter lock.
MAX_WORKERS = 8
TRIM_SECONDS = 0.3
_starting = threading.Lock()


class _Task(threading.local):
    abandoned = threading.Event()


_task = _Task()


def worker_count() -> int:
    """As many as the caller allows torch. Inside a worker that is one, so calls may nest."""
    return min(torch.get_num_threads(), MAX_WORKERS)


def each(
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int = MAX_WORKERS
) -> Iterator[Result]:
    """``map`` on the workers, or on the calling thread if torch is limited to one.

    Only a few items are under way at a time, so that their memory is bounded.
    """
    count, trimmed = worker_count(), time.monotonic()

    def between_items() -> None:
        nonlocal trimmed
        keep_alive()
        if time.monotonic() > trimmed + TRIM_SECONDS:
            trim_heap()
            trimmed = time.monotonic()

    # Python closes every pool once the main thread has ended.
    if count == 1 or not threading.main_thread().is_alive():
        for item in items:
            if _task.abandoned.is_set():
                raise CancelledError
            yield function(item)
            between_items()
        return
    with _starting:
        pool = _pool(min(count, most_threads))
    abandoned, waiting = threading.Event(), iter(items)

    # Only in that mode can a worker write to the tensors that its caller made in it.
    is_inference = torch.is_inference_mode_enabled()

    def run(item: Item) -> Result:
        _task.abandoned = abandoned
        with torch.inference_mode(is_inference):
            return function(item)

    started: deque[Future[Result]] = deque()
    try:
        started.extend(pool.submit(run, item) for item in islice(waiting, 4 * count))
        while started:
            result = started.popleft().result()
            started.extend(pool.submit(run, item) for item in islice(waiting, 1))
            yield result
            between_items()
    finally:  # after Ctrl-C or an error, the workers stop at their next item
        abandoned.set()
        for future in started:
            future.cancel()


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(each(function, items))


def on_one_thread(function: Callable[[], Result]) -> Result:
    """Run many small torch operations without torch's threads."""
    return in_parallel(lambda task: task(), [function])[0]


def spans(total: int, size: int) -> list[slice]:
    """Cut ``range(total)`` into nearly equal slices of at most ``size``."""
    count = -(-total // max(size, 1))
    return [slice(total * i // count, total * (i + 1) // count) for i in range(count)]


@functools.cache
def _pool(count: int) -> ThreadPoolExecutor:
    # Until glibc has seen one large block freed, it gives every block's memory back to the
    # kernel, and the page faults take a fifth of the time.
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")
    pool = ThreadPoolExecutor(count, "bffresults")
    all_started = threading.Barrier(count)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would overwrite the setting below
        torch.set_num_threads(1)
        silence_thread()
        all_started.wait()

    # set_num_threads also sets the default of every later thread, so a bystander puts it back.
    with ThreadPoolExecutor(1) as bystander:
        default = bystander.submit(torch.get_num_threads).result()
        list(pool.map(use_one_thread, range(count)))
        bystander.submit(torch.set_num_threads, default).result()
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
