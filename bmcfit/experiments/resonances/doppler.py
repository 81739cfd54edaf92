"""Doppler broadening by a free gas. With v = √E, w = √E′ and u = √(kT/A),

    σ_T(E) = ∫ w² σ(w²) [exp(−(v − w)²/u²) − exp(−(v + w)²/u²)] dw / (√π u v²)

For a solid, T is an effective temperature, which lies a little above the true one.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.energy.grids import ChebyshevGrid, Segment

BOLTZMANN = 8.617333262e-5
"""In eV/K."""
# Derived: the kernel beyond these, in units of u, holds 10⁻¹⁰ and 10⁻⁶ of the integral.
_REACH, _SLOWEST = 4.7, 0.01
COLDEST = 1 / 16
"""A free temperature is provided for down to this share of its typical value."""
_EXTRAPOLATED = 0.05
"""As a share of the range of ln T that is provided for."""
_TOLERANCE = 1e-5
"""Of the polynomial in ln T that takes the place of a free temperature's kernel."""


def thermal_speed(temperature: float, awr: float) -> float:
    """u in √eV, for a temperature in K."""
    return math.sqrt(BOLTZMANN * temperature / awr)


def reach_of(low: Array, high: Array, speed: float) -> tuple[Array, Array]:
    """The w that are needed to broaden from `low` to `high`."""
    return np.maximum(low - _REACH * speed, _SLOWEST * speed), high + _REACH * speed


class FreeGas(NamedTuple):
    """The `BroadeningKernel` at each of v (N,), for the thermal `speed` u."""

    v: Array
    speed: float
    has_unit_area: bool = False

    @property
    def knots(self) -> Array:
        if not self.speed:
            return self.v[:, None]
        low, high = reach_of(self.v, self.v, self.speed)
        return np.column_stack([low, np.maximum(self.v, low), high])

    def density(self, which: IntArray, w: Array) -> Array:
        v, u = self.v[which, None], self.speed
        bracket = np.exp(-(((v - w) / u) ** 2))
        if v.min() < 2 * _REACH * u:
            bracket *= -np.expm1(-4 * v * w / u**2)
        return np.asarray(bracket * (w / v) ** 2 / (math.sqrt(math.pi) * u))


class TemperatureWeights(NamedTuple):
    """`MixingWeights`: the Lagrange polynomials in ln T of some temperatures, the `nodes`."""

    nodes: ChebyshevGrid

    @classmethod
    def between(cls, low: float, high: float) -> "TemperatureWeights":
        """The kernel is analytic for |Im ln T| < π/2, which sets how many nodes it needs."""
        strip = 0.8 * math.pi / math.log(high / low)
        size = math.ceil(-math.log(_TOLERANCE) / math.asinh(strip))
        return cls(ChebyshevGrid([Segment(0.0, low, high, max(size, 2))]))

    def __call__(self, values: Array) -> Array:
        return self.nodes.basis(self._near(values[0]))

    def _near(self, temperatures: Array) -> Array:
        """Further out, a polynomial would run away. The check at the answer sees what this does."""
        ((_, low, high, _),) = self.nodes.segments
        margin = (high / low) ** _EXTRAPOLATED
        return temperatures.clip(low / margin, high * margin)

    def slopes(self, values: Array) -> Array:
        return self.nodes.basis(self._near(values[0]), slopes=True)[None]
