"""Orthonormal functions of a neutron's place and direction in a disc, whose depth is the unit.

A *mode* is Z_a(z) L_c(r, φ) Θ_lm(μ). Here z is the depth, r the distance from the axis, μ the
cosine of the direction with the axis, and φ the angle between the direction and the radius, as seen
along the axis. L_c holds cos mφ, so a mode is a spherical harmonic of degree l at every place, and
scattering only multiplies it by a number. The first mode is 1.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, gauss_legendre
from bmcfit.experiments.shielding.sample import Disc
from bmcfit.models.panels import lagrange

_RIM, _LAYER_RATIO = 0.1, 4.0
"""The thickness in depths of the layer at the rim, and the ratio between thinner ones.

Like the counts here, they are tuned on discs from foils to rods, to err by about 10⁻⁴.
"""
_BACK = 0.3
"""The grading towards the back face, over that towards the front. Tuned on thick cobalt."""
_FLATTEST, _STEEPEST = 1e-5, 0.3
"""Limits of the elevation towards which directions are graded."""


def graded(end: Array | float, scale: float, count: int) -> tuple[Array, Array]:
    """Abscissas and weights (..., count) on [0, end], even up to `scale` and geometric beyond."""
    span = np.arcsinh(np.asarray(end) / scale)[..., None]
    nodes, weights = gauss_legendre(count)
    return scale * np.sinh(span * nodes), scale * span * np.cosh(span * nodes) * weights


def _from_both_ends(end: Array, scale: float, count: int) -> tuple[Array, Array]:
    """The same towards each end, with so many points in each half."""
    steps, weights = graded(end / 2, scale, count)
    return np.concatenate([steps, end[..., None] - steps], axis=-1), np.tile(weights, 2)


def _powers(x: Array, count: int) -> Array:
    """(..., count) Chebyshev's polynomials on [0, 1]."""
    table = [np.ones_like(x), 2 * x - 1]
    twice = 2 * table[1]
    for _ in range(2, count):
        table.append(twice * table[-1] - table[-2])
    return np.stack(table[:count], axis=-1)


def _orthonormalising(values: Array, weights: Array) -> Array:
    """Gram and Schmidt's matrix for functions with these `values` (points, k) under a rule."""
    upper = np.asarray(np.linalg.qr(values * np.sqrt(weights)[:, None], mode="r"))
    return np.asarray(np.linalg.inv(upper) * np.sign(upper.diagonal()))


def harmonics(cosines: Array, order: int, degree: int) -> Array:
    """(..., degree + 1) Θ_lm for m = `order`, with a mean square of 1. They are 0 for l < m."""
    size = math.prod((2 * k + 1) / (2 * k) for k in range(1, order + 1))
    table = np.zeros((*cosines.shape, degree + 1))
    table[..., order] = math.sqrt(size) * (1 - cosines**2) ** (order / 2)
    before, last = np.zeros(cosines.shape), 1.0
    for own in range(order + 1, degree + 1):
        step = math.sqrt((4 * own**2 - 1) / (own**2 - order**2))
        table[..., own] = step * (cosines * table[..., own - 1] - before / last)
        before, last = table[..., own - 1], step
    return table


class Directions(NamedTuple):
    """Cosines μ = sin(flattest × sinh(span × t)) for t from −1 to 1, with Gauss nodes on each side.

    They crowd towards the disc's plane, in which a flight is long.
    """

    flattest: float
    per_side: int

    @classmethod
    def in_disc(cls, disc: Disc, level: int) -> "Directions":
        flattest = min(max(0.5 / disc.radius, _FLATTEST), _STEEPEST)
        return cls(flattest, math.ceil(7 + 0.9 * math.asinh(math.pi / 2 / flattest)) + 3 * level)

    @property
    def _span(self) -> float:
        return math.asinh(math.pi / 2 / self.flattest)

    def at(self, t: Array) -> tuple[Array, Array]:
        """μ and dμ/dt."""
        elevation = self.flattest * np.sinh(self._span * t)
        slope = self.flattest * self._span * np.cosh(self._span * t)
        return np.sin(elevation), np.cos(elevation) * slope

    def coordinate(self, cosines: Array) -> Array:
        return np.asarray(np.arcsinh(np.arcsin(cosines) / self.flattest) / self._span)

    @property
    def nodes(self) -> Array:
        """(2 per_side,) t of the forward ones, and then of their mirror images."""
        forward = gauss_legendre(self.per_side)[0]
        return np.append(forward, -forward)

    def basis(self, t: Array) -> Array:
        """(..., 2 per_side) the nodes' Lagrange polynomials, each on its own side."""
        own, is_forward = lagrange(np.abs(t), self.per_side), (t > 0)[..., None]
        return np.concatenate([own * is_forward, own * ~is_forward], axis=-1)


class DepthFunctions:
    """Z_a: polynomials in a coordinate that is graded towards both faces, and most to the front."""

    def __init__(self, deepest: float, level: int) -> None:
        """`deepest` is the largest optical depth."""
        self._layer = 1 / deepest
        self.count = math.ceil(4 + 1.3 * math.log1p(deepest)) + 2 * level
        z, weights = self.rule(1.0)
        self._mixing = np.eye(self.count)
        self._mixing = _orthonormalising(self(z), weights)

    def __call__(self, z: Array) -> Array:
        front, back = self._coordinate(np.array([0.0, 1.0]))
        return _powers((self._coordinate(z) - front) / (back - front), self.count) @ self._mixing

    def _coordinate(self, z: Array) -> Array:
        return np.asarray(np.log(self._layer + z) - _BACK * np.log(self._layer + 1 - z))

    def rule(self, end: Array | float) -> tuple[Array, Array]:
        return _from_both_ends(np.asarray(end), self._layer, self.count + 5)

    def overlaps(self, shifts: Array) -> Array:
        """(..., a, b) ∫ Z_a(z) Z_b(z + shift) dz, for `shifts` (...) from 0 to 1."""
        z, weights = self.rule(1 - shifts)
        return (self(z) * weights[..., None]).swapaxes(-1, -2) @ self(z + shifts[..., None])


class LateralFunctions:
    """L_c: 1, and r^m cos mφ times exponentials that fall away from the rim at several rates."""

    def __init__(self, disc: Disc, deepest: float, level: int) -> None:
        self.rim = rim = min(_RIM, disc.radius / 8)
        span = math.log(disc.radius / rim)
        most = math.ceil(2 + span / 3) + level
        rates = [
            np.exp(-span * (np.arange(count) + 0.5) / (count + 0.5)) / rim
            for count in [most + 1, *range(most - 1, 0, -1)][: 3 + level]
        ]
        # At a peak the layer is as thin as a free path. Unresolved, it would disturb the axis too.
        steeper = math.ceil(math.log(max(3 * deepest * rim, 1.0)) / math.log(_LAYER_RATIO))
        rates[0] = np.concatenate([[0], rates[0], _LAYER_RATIO ** (np.arange(steeper) + 0.3) / rim])
        self.orders: IntArray = np.repeat(np.arange(len(rates)), [len(each) for each in rates])
        """m of each."""
        self.disc, self.rates = disc, np.concatenate(rates)
        self._thinnest = min(rim, 1 / self.rates.max())
        self._points = math.ceil(6 + math.log(disc.radius / self._thinnest)) + 2 * level
        x, y, weights = self._lens(disc.radius, np.full(1, 1e-300))
        self._mixing = np.eye(len(self.orders))
        self._mixing = _orthonormalising(self(x, y)[0], weights[0])

    def __call__(self, x: Array, y: Array) -> Array:
        """(..., c) for a neutron that flies along x."""
        radius = self.disc.radius
        place = (x + 1j * y) / radius
        from_rim = np.maximum(1 - place.real**2 - place.imag**2, 0) * radius / 2
        values, turned = np.exp(np.multiply.outer(-self.rates, from_rim)), place
        for order in range(1, self.orders[-1] + 1):
            values[slice(*self.orders.searchsorted([order, order + 1]))] *= turned.real
            turned = turned * place
        return np.asarray(np.moveaxis(values, 0, -1) @ self._mixing)

    def overlaps(self, shifts: Array) -> Array:
        """(n, c, d) the disc's mean of L_c(x) L_d(x + shift), for `shifts` (n,) above zero."""
        x, y, weights = self._lens(self.disc.radius, shifts)
        return (self(x, y) * weights[..., None]).swapaxes(1, 2) @ self(x + shifts[:, None], y)

    def from_beam(self, shifts: Array) -> Array:
        """(n, d) the beam's mean of L_d(x + shift)."""
        x, y, weights = self._lens(self.disc.beam_radius, shifts)
        return np.asarray((weights[:, None] @ self(x + shifts[:, None], y))[:, 0])

    def _lens(self, inner: float, shifts: Array) -> tuple[Array, Array, Array]:
        """x, y and weights (n, points) over the part of a circle that a shift leaves in the disc.

        The weights are shares of that circle, whose radius is `inner`.
        """
        outer, shifts = self.disc.radius, shifts[:, None]
        crossing = ((outer**2 - inner**2 - shifts**2) / (2 * shifts * inner)).clip(-1, 1)
        # y = inner × sin(angle). Up to the corner, the disc's rim ends a chord.
        corner = np.arccos(np.abs(crossing))
        nodes, gauss = gauss_legendre(self._points)
        angles, spans = corner * nodes, corner * gauss
        if inner < outer:
            rest = (np.pi / 2 - corner) * (crossing > 0)
            angles = np.hstack([angles, corner + rest * nodes])
            spans = np.hstack([spans, rest * gauss])
        y, half = inner * np.sin(angles), inner * np.cos(angles)
        length = np.maximum(np.minimum(np.sqrt(outer**2 - y**2) - shifts, half) + half, 0)
        steps, weights = _from_both_ends(length, self._thinnest, self._points)
        x = steps - half[..., None]
        weights = weights * (spans * half * 2 / (np.pi * inner**2))[..., None]
        y = np.broadcast_to(y[..., None], x.shape)
        return x.reshape(len(x), -1), y.reshape(len(x), -1), weights.reshape(len(x), -1)


class DiscModes(NamedTuple):
    """a, c and l of each mode, by ascending l."""

    depth: IntArray
    lateral: IntArray
    degree: IntArray

    @classmethod
    def of(cls, depth: DepthFunctions, lateral: LateralFunctions, level: int) -> "DiscModes":
        """Those that vary across the disc only correct for its rim, so fewer of them will do."""
        rows = [(a, 0, own) for a in range(depth.count) for own in range(7 + 4 * level)]
        for c, order in enumerate(lateral.orders.tolist()[1:], 1):
            is_thin_layer = lateral.rates[c] * lateral.rim > 1
            for own in range(order, 1 if is_thin_layer else 3 + level):
                count = depth.count // 4 + 1 if own else depth.count // 2 + 2
                rows += [(a, c, own) for a in range(count)]
        return cls(*np.array(sorted(rows, key=lambda row: row[2])).T)

    def take(self, chosen: IntArray) -> "DiscModes":
        return DiscModes(*(each[chosen] for each in self))

    def by_degree(self) -> list[slice]:
        ends = self.degree.searchsorted(np.arange(self.degree[-1] + 2)).tolist()
        return [slice(first, last) for first, last in pairwise(ends)]
