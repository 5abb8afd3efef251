"""Columns computed from the samples."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import quoted
from ..parameters import fields
from ..parameters.arrays import by_column, describe, worth_keeping
from ..parameters.space import read_bounds
from ..tensors import as_array

if TYPE_CHECKING:
    from ..results import Results


def derive(
    results: "Results", functions: Mapping[str, Any], *, bounds: Mapping[str, Any] | None = None
) -> "Results":
    """A new run with further columns, which are summarized, judged, plotted and saved.

    Args:
        functions: name → a function from the run to a value for each sample, as
            ``lambda r: r["a"] / r["b"]``, or those values. A function sees the columns before it.
            Values ``(n_samples, k)`` become the columns ``name[0]`` to ``name[k-1]``.
        bounds: name → (lower, upper) for a new column, such as (0, None) for a magnitude.
    """
    run = results
    for name, function in fields.mapping(functions, "derive's argument").items():
        if name in run.names or name in run._arrays:
            raise ValueError(
                f"The run has {name!r} already. Choose another name, or derive from the run as "
                "it was without it."
            )
        given = function(run) if callable(function) else function
        values = _by_state(as_array(given, f"The derived {name!r}"), name, *run.chain.shape[:2])
        array = describe(name, values.shape[2:])
        columns = np.moveaxis(values.reshape(*values.shape[:2], -1), 2, 0)
        new = dict(zip(array["columns"], columns, strict=True))
        if taken := [column for column in new if column in run.derived_names]:
            raise ValueError(f"The run has {quoted(taken)} already. Choose another name.")
        run = run._with(
            derived=run._arguments()["derived"] | new,
            arrays=run._arrays | worth_keeping({name: array}),
        )
    if not bounds:
        return run
    limits = read_bounds(
        by_column(fields.mapping(bounds, "bounds"), run._arrays), run.names[len(results.names) :]
    )
    return run._with(bounds=run._space.own_bounds | limits)


def _by_state(values: np.ndarray, name: str, steps: int, walkers: int) -> np.ndarray:
    if values.size and values.shape[:2] == (steps, walkers):
        return values
    if values.size and values.shape[:1] == (steps * walkers,):
        shape = () if values.shape[1:] == (1,) else values.shape[1:]
        return values.reshape(steps, walkers, *shape)
    raise ValueError(
        f"The derived {name!r} has the shape {values.shape}, but needs a value for each sample: "
        f"({steps * walkers},) as r[name] has, or ({steps}, {walkers}). For several values, the "
        "samples' axis comes first."
    )
