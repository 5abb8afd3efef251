"""The diagonal of a symmetric matrix A that is known only through products, with its errors.

A probe z has random signs on one class of the elements and is zero elsewhere. For i in that class,
zᵢ (A z)ᵢ is Aᵢᵢ plus a sum of ±Aᵢⱼ over i's classmates (Bekas, Kokiopoulou and Saad 2007). On a
dense matrix that is as good as Hutchinson's probes; on a banded one the sum vanishes.

What the other classes' probes give at i shows how large such sums are in that row. A few classes
are probed twice, which tells how much smaller the sum over classmates is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..stats.workers import spans
from .classes import index_classes
from .hessian import Hessian

Operator = Callable[[Tensor], Tensor]
# Tensors so small that they fit in this share of the probes get one for each element.
SINGLES_SHARE = 0.2
# How many elements should be probed twice, and how few still tell anything.
REPEATED, FEWEST_REPEATED = 100, 20
# Smaller tensors have too few of them, and share a pool.
OWN_POOL = 500
# (mean |y|)² / mean y² is 0.64 in a dense row, and far less where a few neighbours dominate.
DENSE_ROW = 0.4


@dataclass(frozen=True)
class Estimate:
    values: Tensor
    errors: Tensor
    couplings: Tensor
    """The norm of each row's entries in other classes."""


def random_signs(like: Tensor, rng: np.random.Generator) -> Tensor:
    """From NumPy, so that a seed means the same on every device."""
    bits = np.unpackbits(np.frombuffer(rng.bytes(len(like) // 8 + 1), np.uint8), count=len(like))
    return torch.from_numpy(bits).to(like.device).to(like.dtype).mul_(2).sub_(1)


def random_sizes(like: Tensor, rng: np.random.Generator) -> Tensor:
    """Near one. With signs alone, a few entries would often cancel exactly."""
    return torch.from_numpy(0.8 + 0.4 * rng.random(len(like), np.float32)).to(like)


def total(rows: Tensor) -> Tensor:
    return rows[0] if len(rows) == 1 else rows.sum(0)


def repeat_count(probes: int, size: int) -> int:
    return min(max(math.ceil(REPEATED * probes / size), 2), 6, probes // 8)


def probe(
    operator: Operator,
    hessian: Hessian,
    count: int,
    rng: np.random.Generator,
    careful: Operator | None = None,
) -> Estimate:
    """With at most ``count`` probes. ``hessian`` gives the shapes, the batch and the precision.

    If ``operator`` is approximate, ``careful`` is a better one. It gets ``repeat_count`` probes
    more, and the difference becomes part of the errors.
    """
    like, size, sizes = hessian.point, hessian.size, hessian.layout.sizes
    is_single = _singles(sizes, int(SINGLES_SHARE * count))
    singles = int(np.dot(sizes, is_single))
    repeats = repeat_count(count, size)
    shared = min(count - singles - repeats, size)
    # Prime numbers of classes keep two sets of probes from having the same classmates.
    while (
        careful
        and 20 < shared < size
        and any(shared % k == 0 for k in range(2, math.isqrt(shared) + 1))
    ):
        shared -= 1
    classes, pools = _partition(hessian, is_single, shared)

    def sweep(start: int, stop: int, signs: Tensor, apply: Operator = operator) -> Tensor:
        """The members' estimates, and the sums of y² and |y| from the classes of others."""
        values, squares, sums = found = like.new_zeros((3, size))
        for span in spans(stop - start, hessian.batch):
            low, high = start + span.start, start + span.stop
            members = ((classes >= low) & (classes < high)).nonzero()[:, 0]
            own = (classes[members].long() - low, members)
            probes = like.new_zeros(high - low, size)
            probes[own] = signs[members]
            products = apply(probes)
            values[members] = products[own] / signs[members]
            products[own] = 0
            sums += total(products.abs_())
            squares += total(products.square_())
        return found

    signs = random_signs(like, rng)
    first, again = (
        sweep(0, repeats, signs),
        sweep(0, repeats, random_signs(like, rng) * random_sizes(like, rng)),
    )
    changes = (first[0] - again[0]).square()
    lost = torch.zeros_like(like)
    if careful is not None and repeats:
        better = sweep(0, repeats, signs, careful)[0]
        lost = _pooled(pools, (first[0] / better - 1).square().clamp(max=1))[0]
        lost = lost.nan_to_num(float(lost.nan_to_num(0).max())).sqrt()[pools]
    values, squares, sums = sweep(repeats, shared, signs).add_(first)
    values += sweep(shared, shared + singles, signs)[0]

    variances = (squares / (shared - 1)).masked_fill_(classes >= shared, 0)
    pools += sums.square() > DENSE_ROW * (shared - 1) * squares
    variances *= _shares_of_classmates(
        pools,
        variances,
        changes.where(classes < repeats, math.nan),
        (first[1] + again[1]) / max(repeats, 1),
        max(1 - shared / (size - singles), 0.01),
    )
    floor = (lost + hessian.precision) * values.abs() + hessian.precision * squares.sqrt_()
    return Estimate(values, variances.sqrt_().hypot_(floor), squares)


def _singles(sizes: list[int], room: int) -> list[bool]:
    """A background level or a flux couples to everything, and would disturb its classmates."""
    chosen = [False] * len(sizes)
    for place in np.argsort(sizes, kind="stable")[:-1]:
        room -= sizes[place]
        chosen[place] = room >= 0
    return chosen


def _partition(hessian: Hessian, is_single: list[bool], shared: int) -> tuple[Tensor, Tensor]:
    """Each element's class, and its pool of like elements. The pools' odd numbers are left free."""
    layout, classes, pools, next_single = hessian.layout, [], [], shared
    for place, (shape, size) in enumerate(zip(layout.shapes, layout.sizes, strict=True)):
        if is_single[place] or not size:
            own, at_edge = next_single + np.arange(size, dtype=np.int32), np.zeros(size, bool)
            next_single += size
        else:
            own, at_edge = index_classes(shape, shared, layout.starts[place])
        classes.append(own)
        pools.append(4 * (place + 1) * (size >= OWN_POOL) + 2 * at_edge)
    device = hessian.point.device
    return (
        torch.from_numpy(np.concatenate(classes)).to(device),
        torch.from_numpy(np.concatenate(pools)).to(device),
    )


def _shares_of_classmates(
    pools: Tensor, variances: Tensor, changes: Tensor, elsewhere: Tensor, unstructured: float
) -> Tensor:
    """The variance from an element's classmates, as a share of that from any other class.

    ``changes`` are the squared differences of elements probed twice, and NaN for the rest.
    ``elsewhere`` is what those probes gave in other rows. In a matrix of low rank all rows share
    the luck of a probe, which must not pass for structure.
    """
    own, counts = _pooled(pools, changes / variances)
    shares, luck = own / 2, _pooled(pools, elsewhere / variances)[0] / 2
    # Classmates share their entries, so two of them count as one.
    chance = 3 * (4 / counts).sqrt()
    is_clear = counts >= torch.where(shares < 1e-3, 6, FEWEST_REPEATED)
    for share in (shares, shares / luck):
        is_clear &= (share / unstructured).log().abs() > chance
    return shares.where(is_clear, unstructured)[pools]


def _pooled(pools: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """For each pool, the mean and the number of its finite values."""
    is_used = values.isfinite()
    counts = pools.bincount(is_used.to(values.dtype))
    return pools.bincount(values.where(is_used, 0)) / counts, counts
