"""Smooth random functions of x = ln E, as sums of bumps with independent unit normal heights.

Bumps exp(−(x − c)²/ℓ²) at evenly spaced centres c give a function of unit variance, with the
squared-exponential correlation exp(−(x − x′)²/2ℓ²).
"""

import math

import numpy as np

from bmcfit.arrays import Array

# Derived, in units of ℓ. They leave the variance within 1e-6 of 1, which precise data need.
_SPACING, _MARGIN = 0.55, 2.0
_LEAST_VARIANCE = 1e-5
"""Of a bend that is kept: at a size of 2%, the rest are below 10⁻⁴."""


def centres_for(low: float, high: float, length: float) -> Array:
    """Those that serve from x = `low` to `high`. A wider range has the same ones, and more."""
    step = _SPACING * length
    first, last = (low - _MARGIN * length) / step, (high + _MARGIN * length) / step
    return step * np.arange(math.floor(first), math.ceil(last) + 1, dtype=float)


def bumps(x: Array, centres: Array, length: float) -> Array:
    """(centres, len(x))"""
    height = math.sqrt((centres[1] - centres[0]) / length * math.sqrt(2 / math.pi))
    return np.asarray(height * np.exp(-(((x - centres[:, None]) / length) ** 2)))


def bends(x: Array) -> Array:
    """(len(x), few) such a function with ℓ = 1, less its best straight line through these x."""
    curves = bumps(x, centres_for(x.min(), x.max(), 1.0), 1.0).T
    line = np.linalg.qr(np.column_stack([np.ones_like(x), x - x.mean()]))[0]
    curves = curves - line @ (line.T @ curves)
    variances, directions = np.linalg.eigh(curves.T @ curves / len(x))
    return np.asarray(curves @ directions[:, variances > _LEAST_VARIANCE])
