"""R-hat and ESS of a bare tensor, and the autocorrelation times of a run."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .display.formats import diagnostics_cell
from .display.table import Table
from .errors import BffResultsWarning, quoted
from .parameters.space import LOG_PROB, ParameterSpace
from .stats import convergence
from .tensors import Device, borrowed_parts, requested_device

if TYPE_CHECKING:
    from .results import Results

# As emcee advises.
TRUSTED_TIMES = 50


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


def autocorr_time(results: "Results") -> dict[str, float]:
    """name → the integrated autocorrelation time, in saved steps. NaN for a constant."""
    columns = results._columns(results.names)
    rows = columns.rows(convergence.times(columns.parts), results.names)
    found = {name: time for name, (time,) in zip(results.names, rows, strict=True)}
    if slow := [name for name, time in found.items() if len(results.chain) < TRUSTED_TIMES * time]:
        warnings.warn(
            f"The run is shorter than {TRUSTED_TIMES} autocorrelation times of {quoted(slow)}, "
            "so those estimates are rough and may be too low. Continue the run.",
            BffResultsWarning,
            stacklevel=2,
        )
    return found
