"""The log likelihood of each quantity of interest, stored for some of the samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..tensors import as_tensor, read_only
from . import fields


def read_index(index: Any, n_samples: int) -> np.ndarray | None:
    if index is None:
        return None
    values = as_tensor(index, "qoi_index").cpu().numpy()
    if values.ndim != 1 or not np.all((values >= 0) & (values < n_samples) & (values % 1 == 0)):
        raise ValueError(
            "qoi_index must list positions step * walkers + walker, whole numbers from 0 to "
            f"{n_samples - 1}; got {np.array2string(values, threshold=6)}. If the chain was cut, "
            "leave out qoi_index and qoi_log_likelihood."
        )
    return read_only(values.astype(np.int64))


def read_likelihoods(
    likelihoods: Mapping[str, Any] | None, index: np.ndarray | None
) -> dict[str, np.ndarray]:
    read = {}
    for name, data in fields.mapping(likelihoods or {}, "qoi_log_likelihood").items():
        label = f"qoi_log_likelihood[{name!r}]"
        values = as_tensor(data, label).cpu().double().numpy()
        if index is not None and values.shape != index.shape:
            raise ValueError(
                f"{label} has the shape {values.shape}, but qoi_index has {index.shape}."
            )
        read[str(name)] = read_only(values)
    return read


def stored(
    index: np.ndarray | None, likelihoods: Mapping[str, np.ndarray], n_samples: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The positions of the log likelihoods, which without an index are all, and their values."""
    if index is None:
        index = np.arange(n_samples if likelihoods else 0)
    if any(values.size != len(index) for values in likelihoods.values()):
        raise ValueError(
            f"Without qoi_index, each QoI needs a log likelihood for all {len(index):,} samples. "
            "Pass qoi_index to Results."
        )
    return index, {name: values.ravel() for name, values in likelihoods.items()}


def moved(positions: np.ndarray, likelihoods: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The arguments of ``Results`` for values at new positions; −1 is a state that is gone."""
    order = np.flatnonzero(positions >= 0)
    order = order[np.argsort(positions[order], kind="stable")]
    kept = {name: values[order] for name, values in likelihoods.items() if len(order)}
    return {"qoi_index": positions[order] if len(order) else None, "qoi_log_likelihood": kept}
