"""Error bars at an optimum, from the curvature of the log probability (Laplace's method)."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..display.progress import Progress
from ..errors import BffResultsWarning
from ..parameters import fields
from ..tensors import differentiating
from .cuts import require_whole_graph
from .defects import problems_of
from .diagonal import estimate_diagonal
from .exact import exact_widths
from .hessian import Hessian
from .layout import flatten
from .marginals import marginal_widths
from .probing import Estimate
from .result import Uncertainty
from .transforms import physical
from .widths import Widths, conditional

KINDS = ("marginal", "conditional")
# Up to this many parameters the whole Hessian is formed: 200 MB.
DENSE_LIMIT = 5000
PRODUCTS = {"marginal": 5000, "conditional": 100, "hessian": 100}


def uncertainty(
    log_prob: Callable[[Any], Tensor],
    params: Any,
    *,
    kind: str = "marginal",
    transforms: Any = None,
    max_iter: int | None = None,
    return_hessian: bool = False,
    seed: int | np.random.Generator | None = None,
) -> Uncertainty:
    """The standard deviation of each parameter, from the Hessian H of ``-log_prob``.

    A saddle gives NaN and a flat direction infinity, for the parameters concerned. Either comes
    with a warning that names them, and so does a point that is not the optimum.

    Args:
        log_prob: takes ``params`` and returns one number, in torch operations; priors included.
        params: the best fit, as a dict of tensors or one tensor. All are taken jointly.
        kind: ``marginal``, √(H⁻¹)ᵢᵢ; or ``conditional``, 1/√Hᵢᵢ, which holds the others fixed.
        transforms: name → an elementwise transform to the units that the result should have.
        max_iter: the most Hessian-vector products. By default up to 5,000 parameters are exact;
            beyond that, marginals get 5,000 products and the diagonal 100.
        return_hessian: give the diagonal of H instead, whatever its signs.
        seed: for the random probes; an integer or a NumPy generator.

    >>> uncertainty(lambda p: -(p["a"] / 2).square().sum() / 2, {"a": torch.zeros(2)})["a"]
    tensor([2., 2.])
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be 'marginal' or 'conditional', got {kind!r}.")
    kind = "hessian" if return_hessian else kind
    cap = None if max_iter is None else fields.count(max_iter, "max_iter", 1)
    fields.seed(seed)
    with differentiating():
        point, layout = flatten(params)
        values, slopes = (
            (point, None) if transforms is None else physical(point, layout, transforms)
        )
        hessian = Hessian(log_prob, point, layout)
        if cap is None and len(point) > DENSE_LIMIT:
            cap = PRODUCTS[kind]
        # All unit vectors give the diagonal in linear memory, but not the inverse.
        exact = (cap is None or cap >= len(point)) and (
            kind != "marginal" or len(point) <= DENSE_LIMIT
        )
        with Progress("Hessian", len(point) if exact else cap or 0, "products") as hessian.progress:
            if exact:
                widths = _exact(hessian, kind, cap or math.inf)
            else:
                budget = (cap or 0) - hessian.is_cut
                widths = _estimated(hessian, kind, budget, np.random.default_rng(seed))
        if hessian.is_cut and hessian.count != cap:
            scales = widths.values.abs().rsqrt() if kind == "hessian" else widths.values
            require_whole_graph(hessian, scales)
    if max_iter is None and not exact:
        widths.note_roughness()
    if slopes is not None:
        _convert(widths, slopes, kind)
    problems = problems_of(widths.defects, layout.concerned, hessian.precision)
    for problem in problems:
        warnings.warn(problem, BffResultsWarning, stacklevel=2)
    return Uncertainty(
        kind, layout, values, widths, problems, exact=exact, n_products=hessian.count
    )


def _exact(hessian: Hessian, kind: str, cap: float) -> Widths:
    if kind == "hessian" or hessian.size > DENSE_LIMIT:
        diagonal = hessian.diagonal()
        return _of_diagonal(
            hessian, kind, Estimate(diagonal, *torch.zeros_like(diagonal).expand(2, -1))
        )
    return exact_widths(hessian, cap, marginal=kind == "marginal")


def _estimated(hessian: Hessian, kind: str, budget: int, rng: np.random.Generator) -> Widths:
    if budget < 2:
        raise RuntimeError("One product gives no estimate with an error. Raise max_iter.")
    if kind == "marginal":
        return marginal_widths(hessian, budget, rng)
    found, _ = estimate_diagonal(hessian, budget, rng)
    return _of_diagonal(hessian, kind, found)


def _of_diagonal(hessian: Hessian, kind: str, found: Estimate) -> Widths:
    if kind == "hessian":
        return Widths(found.values, found.errors)
    return conditional(found.values, found.errors, found.couplings, hessian.gradient)


def _convert(widths: Widths, slopes: Tensor, kind: str) -> None:
    """At an optimum, H_φ = H_θ / (dφ/dθ)²."""
    widths.defects["transform"] = unusable = ~slopes.isfinite() | (slopes == 0)
    slopes = slopes.masked_fill(unusable, math.nan)
    factors = slopes**-2 if kind == "hessian" else slopes.abs()
    widths.values, widths.errors = widths.values * factors, widths.errors * factors
    if widths.covariance is not None:
        widths.covariance.mul_(slopes).mul_(slopes[:, None])
