"""The peak memory of a task in a process of its own, from Linux's /proc."""

import math
import multiprocessing
import re
import warnings
from pathlib import Path

from .timing import seconds

POLL_SECONDS = 0.001


def megabytes(field, process="self"):
    """Zero for a process that has ended."""
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def _measure(pipe, prepare, arguments):
    warnings.simplefilter("ignore")
    task = prepare(*arguments)
    pipe.send(megabytes("RssAnon"))
    pipe.send((seconds(task), megabytes("RssAnon"), megabytes("VmHWM")))


def footprint(prepare, *arguments, start_method="spawn"):
    """For the task that ``prepare`` returns: seconds, peak anonymous MB and peak resident MB.

    The anonymous memory leaves out what ``prepare`` holds. The kernel keeps no peak of it, so it is
    polled, and from outside, where the task's hold on the interpreter cannot delay that.
    All three are NaN if the process fails or is killed.
    """
    context = multiprocessing.get_context(start_method)
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(writer, prepare, arguments), daemon=True)
    child.start()
    writer.close()
    try:
        before = peak = reader.recv()
        while not reader.poll(POLL_SECONDS):
            peak = max(peak, megabytes("RssAnon", child.pid))
        elapsed, after, resident = reader.recv()
    except (EOFError, FileNotFoundError, ProcessLookupError):
        return math.nan, math.nan, math.nan
    finally:
        child.kill()
        child.join()
    return elapsed, max(peak, after) - before, resident
