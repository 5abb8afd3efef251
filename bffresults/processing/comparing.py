"""How far each parameter moves from one run to another."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import chance
from ..display.formats import comparison_cell
from ..display.table import Table
from ..errors import BffResultsWarning, quoted
from ..stats.summaries import moments
from .labelling import labelled_runs, shared_names

if TYPE_CHECKING:
    from ..results import Results


def compare(*runs: Any, labels: Iterable[str] | None = None) -> Table:
    """name → how a run differs from the first.

    The columns are the ``shift`` of the mean; that shift in standard deviations, ``shift_std``,
    and in Monte Carlo errors, ``shift_mcse``; the ``width_ratio`` of the standard deviations; and
    a ``flag`` where a change is beyond chance. With more than two runs, each column begins with
    its run's label.

    Args:
        runs: two or more, also as one list or as label → run.
        labels: a name for each run.
    """
    texts, listed = labelled_runs(runs[0] if len(runs) == 1 else runs, labels)
    if len(listed) < 2 or len(set(texts)) < len(texts):
        raise ValueError(
            f"compare needs two or more runs with distinct labels, got {quoted(texts)}."
        )
    names = shared_names(listed)
    if unshared := {name for run in listed for name in run.names} - set(names):
        warnings.warn(
            f"Not in every run, and so not compared: {quoted(sorted(unshared))}.",
            BffResultsWarning,
            stacklevel=2,
        )
    first, *others = (_moments(run, names) for run in listed)
    limit = chance.SAFETY * chance.normal_limit(2 * len(names) * len(others))
    columns = {
        f"{text}: {key}" if len(others) > 1 else key: values
        for text, other in zip(texts[1:], others, strict=True)
        for key, values in _changes(first, other, limit).items()
    }
    return Table.of(names, list(columns), zip(*columns.values(), strict=True), comparison_cell)


def _moments(run: "Results", names: list[str]) -> np.ndarray:
    """``(2, 2, names)``: the mean and the standard deviation, then their errors."""
    columns = run._columns(names)
    return np.array(columns.rows(moments(columns.parts), names)).T.reshape(2, 2, -1)


def _changes(first: np.ndarray, other: np.ndarray, limit: float) -> dict[str, list[Any]]:
    change, spreads = other[0] - first[0], (first[0, 1], other[0, 1])
    with np.errstate(invalid="ignore", divide="ignore"):
        shift, growth = np.where(change == 0, 0, change / np.hypot(first[1], other[1]))
        pooled = np.hypot(*spreads) / np.sqrt(2)
        in_std = np.where(change[0] == 0, 0, change[0] / pooled)
        ratio = np.where(change[1] == 0, 1, spreads[1] / spreads[0])
    findings = {
        "unknown": np.isnan(shift),
        "shifted": abs(shift) > limit,
        "wider": growth > limit,
        "narrower": growth < -limit,
    }
    flags = [
        ", ".join(word for word, holds in zip(findings, row, strict=True) if holds)
        for row in zip(*findings.values(), strict=True)
    ]
    numbers = {"shift": change[0], "shift_std": in_std, "shift_mcse": shift, "width_ratio": ratio}
    return {key: values.tolist() for key, values in numbers.items()} | {"flag": flags}
