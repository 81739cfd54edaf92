"""Doppler broadening by a free gas. With v = √E, w = √E′ and u = √(kT/A),

    σ_T(E) = ∫ w² σ(w²) [exp(−(v − w)²/u²) − exp(−(v + w)²/u²)] dw / (√π u v²)

For a solid, T is an effective temperature, which lies a little above the true one.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.energy.grids import ChebyshevGrid, Segment
from bmcfit.experiments.expression import Derivatives, Expression
from bmcfit.experiments.resonances.banded import BandedFamily

BOLTZMANN = 8.617333262e-5
"""In eV/K."""
# Derived: the kernel beyond these, in units of u, holds 10⁻¹⁰ and 10⁻⁶ of the integral.
_REACH, _SLOWEST = 4.7, 0.01
_FEW_DERIVATIVES = 16
"""Up to so many, it costs less to apply every operator than to mix them, as timed."""
_TOLERANCE = 1e-6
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


def temperature_nodes(low: float, high: float) -> ChebyshevGrid:
    """The kernel is analytic for |Im ln T| < π/2, which sets how fast a polynomial converges."""
    strip = 0.8 * math.pi / math.log(high / low)
    size = math.ceil(-math.log(_TOLERANCE) / math.asinh(strip))
    return ChebyshevGrid([Segment(0.0, low, high, max(size, 2))])


class AtFreeTemperature(Expression):
    """Σ_j ℓ_j(ln T) D_j σ, for the `operators` D_j at the `nodes`, and the variable `row`."""

    def __init__(
        self, operators: BandedFamily, nodes: ChebyshevGrid, section: Expression, row: int
    ) -> None:
        self._operators, self._nodes, self._section = operators, nodes, section
        self.rows = (row,)

    def value(self, outputs: Array, values: Array) -> Array:
        section = self._section.value(outputs, values)
        return self._sum(self._nodes.basis(values[self.rows[0]]), section)

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        section, derivatives = self._section.linearise(outputs, jacobian, values)
        temperature = values[self.rows[0]]
        weights, slopes = (self._nodes.basis(temperature, slopes=each) for each in (False, True))
        mapped: Derivatives = [(rows, self._sum(weights, block)) for rows, block in derivatives]
        mapped.append((self.rows, self._sum(slopes, section)[None]))
        return self._sum(weights, section), mapped

    def _sum(self, weights: Array, features: Array) -> Array:
        """For `weights` (B, nodes), in whichever order takes fewer products."""
        if len(weights) == 1:
            return self._operators.mixed(weights[0])(features)
        if features.ndim > 2 and len(features) > _FEW_DERIVATIVES:
            pairs = zip(weights, np.split(features, len(weights), axis=-1), strict=True)
            return np.concatenate([self._operators.mixed(w)(own) for w, own in pairs], axis=-1)
        first, *others = self._operators.operators
        total = first(features) * weights[:, 0]
        for operator, weight in zip(others, weights.T[1:], strict=True):
            total += operator(features) * weight
        return total
