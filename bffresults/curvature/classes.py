"""Interleaved classes of a tensor's elements, in which classmates lie far apart.

Element i gets the class (a · i) mod count. Hessians mostly couple neighbours, so the multipliers a
are chosen, axis by axis, to keep the nearest classmate as distant as can be.
"""

import math

import numpy as np

# Bounds the search. Classmates further apart than this are as good as uncoupled.
REACH = 256


def index_classes(shape: tuple[int, ...], count: int, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Each element's class, and whether it is near an edge; both flat.

    Across an edge, a periodic model can make neighbours of classmates.
    """
    sizes = [size for size in shape if size != 1]
    multipliers, spacing = _multipliers(sizes, count)
    classes, at_edge = np.array(first % count, np.int32), np.zeros((), bool)
    for size, multiplier in zip(sizes, multipliers, strict=True):
        index = np.arange(size)
        classes = np.add.outer(classes, (index * multiplier % count).astype(np.int32))
        near = (np.minimum(index, size - 1 - index) < spacing / 2) & (size > 2 * spacing)
        at_edge = np.logical_or.outer(at_edge, near)
    return (classes % count).reshape(-1), at_edge.reshape(-1)


def _multipliers(sizes: list[int], count: int) -> tuple[list[int], float]:
    """And the distance between the nearest classmates."""
    # The least squared length of an offset, along the axes so far, that shifts the class by c.
    lengths = np.full(count, np.inf)
    lengths[0] = 0
    multipliers: list[int] = []
    spacing, stride = math.inf, 1
    for size in reversed(sizes):
        steps = np.arange(1, min(size, count + 1, REACH))
        # Among equals the first wins, which numbers the elements in order and fills every class.
        options = np.append(stride % count, np.arange(1, min(count, REACH) if multipliers else 0))
        nearest = (steps**2 + lengths[np.outer(options, steps) % count]).min(1, initial=np.inf)
        best = int(options[nearest.argmax()])
        multipliers.insert(0, best)
        spacing, stride = min(spacing, math.sqrt(nearest.max())), stride * size
        before = lengths
        for step in (*steps, *-steps) if len(multipliers) < len(sizes) else ():
            lengths = np.minimum(lengths, np.roll(before, best * step) + step**2)
    return multipliers, min(spacing, count)
