"""R-hat and ESS of a bare tensor."""

from collections.abc import Iterable
from typing import Any

from .display.formats import diagnostics_cell
from .display.table import Table
from .parameters.space import LOG_PROB, ParameterSpace
from .stats import convergence
from .tensors import Device, borrowed_parts, requested_device


def diagnose(
    chain: Any, log_prob: Any = None, *, names: Iterable[str] | None = None, device: Device = "auto"
) -> Table:
    """name → ``rhat``, ``ess_bulk``, ``ess_tail`` for a chain ``(steps, walkers, dim)``.

    Columns are named ``theta_0…`` by default. ``log_prob`` ``(steps, walkers)`` adds a row.
    """
    parts = borrowed_parts(chain, log_prob, requested_device(device))
    rows = ParameterSpace(parts[0].shape[2], names=names).names
    if log_prob is not None:
        rows += (LOG_PROB,)
    values = convergence.diagnose(parts)
    return Table.of(rows, convergence.DIAGNOSTICS, values.tolist(), diagnostics_cell)
