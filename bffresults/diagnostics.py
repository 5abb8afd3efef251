"""R-hat and ESS of a bare tensor."""

from collections.abc import Iterable
from typing import Any

from .display.formats import diagnostics_cell
from .display.table import Table
from .parameters.space import LOG_PROB, ParameterSpace
from .stats import convergence
from .tensors import Borrowed, Device, as_chain, as_log_prob, compute_device, requested_device


def diagnose(
    chain: Any, log_prob: Any = None, *, names: Iterable[str] | None = None, device: Device = "auto"
) -> Table:
    """name → ``rhat``, ``ess_bulk``, ``ess_tail`` for a chain ``(steps, walkers, dim)``.

    Columns are named ``theta_0…`` by default. ``log_prob`` ``(steps, walkers)`` adds a row.
    """
    chain = as_chain(Borrowed(chain))
    chain = chain.to(compute_device(chain, requested_device(device)))
    parts, rows = [chain], ParameterSpace(chain.shape[2], names=names).names
    if log_prob is not None:
        parts.append(as_log_prob(Borrowed(log_prob), chain)[..., None])
        rows += (LOG_PROB,)
    values = convergence.diagnose(parts)
    return Table.of(rows, convergence.DIAGNOSTICS, values.tolist(), diagnostics_cell)
