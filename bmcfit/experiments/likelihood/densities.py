"""How measured values scatter about calculated ones.

Each likelihood is a density f of z = (h(y) − h(t))/s, where h is the identity or the logarithm
and s is the uncertainty of h(y).
"""

import math

import numpy as np

from bmcfit.arrays import Array


class Likelihood:
    """The default, in which f is the unit normal density. The others say how they differ."""

    name = "gaussian"
    logarithmic = False
    is_normal = True
    """Whether f is."""
    log_peak = -0.5 * math.log(2 * math.pi)
    """ln f(0)"""
    mean_deviance = 1.0
    location_information = 1.0
    """Fisher's information about t/s, from one point."""
    width_information = 2.0
    """Fisher's information about ln s, from one point."""

    def deviance(self, square: Array) -> Array:
        """−2 ln(f(z)/f(0)) from z²."""
        return square

    def weight(self, square: Array) -> Array:
        """The deviance's derivative by z²: a point's weight in reweighted least squares."""
        return np.ones((1, 1))

    def flattening(self, weights: Array, squared_weights: Array) -> Array | float:
        """The deviance's mean curvature over the reweighted one, from sums over the points."""
        return 1.0


class Lognormal(Likelihood):
    """ln y is normal about ln t, with the standard deviation u/y."""

    name = "lognormal"
    logarithmic = True


class StudentT(Likelihood):
    """f(z) ∝ (1 + z²/ν)^(−(ν+1)/2), whose tails forgive outliers."""

    name = "student_t"
    is_normal = False

    def __init__(self, dof: float) -> None:
        self.dof = dof
        self.log_peak = _log_gamma_ratio(dof) - 0.5 * math.log(math.pi * dof)
        # The mean of ln(1 + z²/ν) is ψ((ν+1)/2) − ψ(ν/2), twice the slope of that ratio.
        step = 1e-3 * dof
        slope = (_log_gamma_ratio(dof + step) - _log_gamma_ratio(dof - step)) / (2 * step)
        self.mean_deviance = 2 * (dof + 1) * slope
        self.location_information = (dof + 1) / (dof + 3)
        self.width_information = 2 * dof / (dof + 3)

    def deviance(self, square: Array) -> Array:
        return (self.dof + 1) * np.log1p(square / self.dof)

    def weight(self, square: Array) -> Array:
        return (self.dof + 1) / (self.dof + square)

    def flattening(self, weights: Array, squared_weights: Array) -> Array:
        # At no less than half, a Gauss-Newton step still goes downhill.
        return np.fmax(2 * self.dof / (self.dof + 1) * squared_weights / weights - 1, 0.5)


def _log_gamma_ratio(dof: float) -> float:
    return math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2)
