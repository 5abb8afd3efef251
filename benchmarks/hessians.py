"""Problems whose Hessian, or its inverse, has a known diagonal. All peak at zero."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch


@dataclass
class Known:
    log_prob: Callable
    params: torch.Tensor
    diagonal: torch.Tensor
    marginals: torch.Tensor | None = None


def quadratic(matrix):
    matrix = torch.as_tensor(matrix)
    return Known(lambda x: -x @ (matrix @ x) / 2, matrix.new_zeros(len(matrix)), matrix.diagonal())


def dense(size, rng):
    factor = rng.standard_normal((size, 2 * size))
    return factor @ factor.T / (2 * size)


def badly_scaled(size, rng, decades=6):
    units = 10 ** rng.uniform(-decades / 2, decades / 2, size)
    return dense(size, rng) * np.outer(units, units)


def banded(size, rng, width=8):
    factor = np.triu(np.tril(rng.standard_normal((size, size))), -width)
    return factor @ factor.T + np.eye(size)


def decaying(size, rng):
    index = np.arange(size)
    return 0.9 ** abs(index - index[:, None])


def low_rank(size, rng, rank=10):
    factor = rng.standard_normal((size, rank))
    return np.eye(size) + factor @ factor.T / math.sqrt(size)


MATRICES = {
    "badly scaled": badly_scaled,
    "banded": banded,
    "decaying": decaying,
    "dense": dense,
    "low rank plus identity": low_rank,
}


def deconvolution(shape, blur=1.5, ridge=1e-2, decades=4, dtype=torch.float64, seed=0):
    """A periodic Gaussian blur under a ridge prior, with each pixel in units of its own."""
    waves = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(size) for size in shape), indexing="ij")
    transfer = np.exp(-(blur**2) * sum(wave**2 for wave in waves) / 2)
    spectrum = transfer**2 + ridge
    units = 10 ** np.random.default_rng(seed).uniform(-decades / 2, decades / 2, shape)
    units = torch.tensor(units, dtype=dtype)
    kernel = torch.tensor(transfer[..., : shape[-1] // 2 + 1], dtype=dtype)

    def log_prob(x):
        image = x * units
        blurred = torch.fft.irfftn(torch.fft.rfftn(image) * kernel, shape)
        return -(blurred.square().sum() + ridge * image.square().sum()) / 2

    marginals = math.sqrt((1 / spectrum).mean()) / units
    return Known(log_prob, torch.zeros_like(units), spectrum.mean() * units**2, marginals)


def chain_of_springs(size):
    """The log probability and its peak."""

    def log_prob(x):
        return -(x.diff().cosh().sum() + x.square().sum())

    return log_prob, torch.zeros(size, dtype=torch.float64)


def hutchinson(matrix, count, rng):
    probes = rng.choice([-1.0, 1.0], (count, len(matrix)))
    return (probes * (probes @ matrix)).mean(0)
