"""Models and data that the tests of fits share."""

import numpy as np
import torch

X = np.linspace(0, 10, 40)
TRUTH = (3.0, 0.5, 1.0)


def line(x, slope, intercept):
    return slope * x + intercept


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def torch_decay(x, height, rate, level):
    return height * torch.exp(-rate * x) + level


def decay_jacobian(x, height, rate, level):
    fall = np.exp(-rate * x)
    return np.column_stack([fall, -height * x * fall, np.ones_like(x)])


def noisy(values, sigma, seed=0):
    return np.random.default_rng(seed).normal(values, sigma)


def linear_solution(design, y, sigma):
    """Values and covariance from the normal equations."""
    weighted = design / np.broadcast_to(sigma, y.shape)[:, None]
    covariance = np.linalg.inv(weighted.T @ weighted)
    return covariance @ weighted.T @ (y / sigma), covariance


Y = noisy(decay(X, *TRUTH), 0.1)
LINE_Y = noisy(line(X, 2, 3), 1.5)
