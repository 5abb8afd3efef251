"""The public call: check the request, draw, warn and write."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import BffResultsWarning
from ..io.atomic import PathLike
from ..io.yaml_file import write_yaml
from ..stats.parts import as_part
from ..tensors import compute_device
from . import options
from .sets import Request, draw_sets

if TYPE_CHECKING:
    from ..results import Results


def draw(
    results: "Results",
    n: int = options.COUNT,
    *,
    distribution: str = options.DISTRIBUTION,
    confidence: float = options.CONFIDENCE,
    seed: int | np.random.Generator | None = None,
    include_mean: bool = False,
    include_map: bool = False,
    implicit: bool = False,
    decimals: int | None = None,
    fn_out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Parameter sets to simulate, as name → values. Every set is within its bounds.

    Args:
        n: how many sets follow the mean and the MAP.
        distribution: ``representative`` (the visited states that together stand best for the
            posterior), ``empirical``, ``normal``, ``kde`` or ``uniform``.
        confidence: the mass of the central intervals whose box ``uniform`` fills.
        seed: an integer or a NumPy generator.
        include_mean: put the mean first.
        include_map: put the MAP next.
        implicit: give the implicit charges too.
        decimals: round the charges so that every constraint still holds exactly.
        fn_out: also write the YAML that ``bff validate`` reads.
        overwrite: replace ``fn_out`` if it exists.
    """
    request = Request(
        n, distribution, confidence, seed, include_mean, include_map, implicit, decimals
    )
    if fn_out is not None and not overwrite and Path(fn_out).expanduser().exists():
        raise FileExistsError(
            f"{os.fspath(fn_out)} exists. Choose another name, or pass overwrite=True "
            "(--overwrite)."
        )
    best = results._map_index() if include_map else None
    chain = as_part(results.chain, compute_device(results.chain, results._device))
    sets, cautions = draw_sets(chain, results._space, best, request)
    if not (verdict := results.check()):
        cautions.insert(
            0,
            f"Drawing from a run that fails check(). {verdict.headline} {verdict.problems[0]}",
        )
    for caution in cautions:
        warnings.warn(caution, BffResultsWarning, stacklevel=2)
    if fn_out is not None:
        write_yaml(fn_out, {name: values.tolist() for name, values in sets.items()})
    return sets
