"""Prior distributions of one variable, each a rising map x = T(w) of a unit normal w.

Solvers work in w, where there are no bounds and every prior has the same scale.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.inference.special import normal_cdf, normal_quantile

NEGLIGIBLE_MASS = 1e-6  # a convention: a cut that removes less leaves a prior normal
# Guards against rounding, in standard deviations.
_FAR_TAIL = 30.0  # beyond this a tail's probability nears underflow
_NARROW = 2e-3  # in a narrower window the closed forms cancel, and the density is flat


class Mapped(NamedTuple):
    """T(w), T′(w) and T″(w)/T′(w)."""

    value: Array
    slope: Array
    bend: Array


def _cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * math.sqrt(0.5))


def _pdf(z: float) -> float:
    return math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def _mass(low: float, high: float) -> float:
    return _cdf(-low) - _cdf(-high) if low > 0 else _cdf(high) - _cdf(low)


def _edge(bound: float) -> float:
    """Where a unit normal's lower tail holds e⁹ ≈ 10⁴ times what lies below a remote `bound`."""
    return -math.sqrt(bound * bound - 18) if bound > -_FAR_TAIL else -math.inf


class _Truncation:
    """A unit normal z cut to (low, high): Φ(z) = Φ(low) + mass Φ(w), mirrored for w > 0.

    Where the cut removes under NEGLIGIBLE_MASS, z = w except within reach of the bound. That
    spares the special functions, and changes the density there by one part in 10⁴.
    """

    def __init__(self, low: float, high: float) -> None:
        self.mass = _mass(low, high)
        if not self.mass > NEGLIGIBLE_MASS:
            raise InputError("min and max leave almost nothing of this distribution")
        self.cut = (_cdf(low), _cdf(-high))
        self.kept = [self.mass, self.mass]
        self.edges = (0.0, 0.0)
        if 1 - self.mass < NEGLIGIBLE_MASS:
            self.edges = (_edge(low), _edge(-high))
            self.kept = [
                1 - cut / (_cdf(edge) or 1) for cut, edge in zip(self.cut, self.edges, strict=True)
            ]

    def latent(self, z: Array) -> Array:
        w = z.copy()
        for sign, cut, kept, edge in zip((1, -1), self.cut, self.kept, self.edges, strict=True):
            share = (normal_cdf(sign * z) - cut) / kept
            side = (share <= _cdf(edge)) & (edge > -math.inf)
            w[side] = sign * normal_quantile(share[side])
        return w


class _Flat:
    """A uniform z on (0, 1): z = Φ(w)."""

    cut, kept, edges = (0.0, 0.0), (1.0, 1.0), (-math.inf, -math.inf)

    def latent(self, z: Array) -> Array:
        return normal_quantile(z)


class Marginal:
    """x = location + scale z(w), or the exponential of that."""

    mean: float
    std: float
    low: float
    high: float
    location: float
    scale: float
    logarithmic = False
    straight = (0.0, 0.0)
    """The range of w in which x = location + scale w."""
    _shape: _Truncation | _Flat

    @property
    def is_normal(self) -> bool:
        """Whether it is normal, but for a truncation that removes a negligible tail."""
        return self.straight[0] < self.straight[1]

    def map(self, w: Array) -> Mapped:
        """The values at latent coordinates `w`, with their derivatives."""
        return Mapped(*(each.reshape(w.shape) for each in Maps([self])(w.reshape(1, -1))))

    def latent(self, value: Array) -> Array:
        """The inverse of `map`, for values within the bounds."""
        z = ((np.log(value) if self.logarithmic else value) - self.location) / self.scale
        return self._shape.latent(z)

    def _bound(self, low: float, high: float) -> None:
        if not low < high:
            raise InputError(f"min ({low:g}) must be below max ({high:g})")
        self.low, self.high = low, high


class Maps:
    """The maps of k marginals, all at once, since each call of a special function is slow."""

    def __init__(self, marginals: Sequence[Marginal]) -> None:
        table = [
            (m.location, m.scale, m.low, m.high, *m._shape.edges, *m._shape.cut, *m._shape.kept)
            for m in marginals
        ]
        columns = np.reshape(table, (-1, 10)).T
        self._location, self._scale, self._low, self._high = columns[:4, :, None]
        self._edges, self._cut, self._kept = columns[4:6, :, None], columns[6:8], columns[8:]
        self._flat = np.flatnonzero([isinstance(m._shape, _Flat) for m in marginals])
        self._logarithmic = np.flatnonzero([m.logarithmic for m in marginals])

    def __call__(self, w: Array) -> Mapped:
        """At latent coordinates (k, B)."""
        z, slope, bend = self._standard(w)
        value, slope = self._location + self._scale * z, self._scale * slope
        if (rows := self._logarithmic).size:
            value[rows] = np.exp(np.minimum(value[rows], 300))
            bend[rows] += slope[rows]
            slope[rows] *= value[rows]
        # Only rounding can step past a bound, or a w so far out that the fit is refused.
        return Mapped(np.minimum(np.maximum(value, self._low), self._high), slope, bend)

    def _standard(self, w: Array) -> Mapped:
        """z(w), as `_Truncation` and `_Flat` define it."""
        z, slope = w.copy(), np.ones_like(w)
        is_upper = -w < self._edges[1]
        if (near := is_upper | (w <= self._edges[0])).any():
            rows, side = near.nonzero()[0], is_upper[near].astype(np.intp)
            sign, kept = 1.0 - 2 * side, self._kept[side, rows]
            inner = np.maximum(sign * w[near], -_FAR_TAIL - 5)
            tail = normal_quantile(self._cut[side, rows] + kept * normal_cdf(inner))
            z[near], slope[near] = sign * tail, kept * np.exp(0.5 * (tail - inner) * (tail + inner))
        bend = z * slope - w
        if self._flat.size:
            flat = w[self._flat]
            z[self._flat], bend[self._flat] = normal_cdf(flat), -flat
            slope[self._flat] = np.exp(-0.5 * flat * flat) / math.sqrt(2 * math.pi)
        return Mapped(z, slope, bend)


def _check_uncertainty(uncertainty: float) -> None:
    if not 0 < uncertainty < math.inf:
        raise InputError(f"the uncertainty must be positive, not {uncertainty:g}")


class NormalPrior(Marginal):
    """A normal distribution; `value` and `uncertainty` describe it before truncation."""

    def __init__(
        self, value: float, uncertainty: float, low: float = -math.inf, high: float = math.inf
    ) -> None:
        _check_uncertainty(uncertainty)
        self._bound(low, high)
        self.location, self.scale = value, uncertainty
        a, b = (low - value) / uncertainty, (high - value) / uncertainty
        self._shape = shape = _Truncation(a, b)
        self.straight = (shape.edges[0], -shape.edges[1])
        self.mean, self.std = value, uncertainty
        if not self.is_normal:
            a, b = max(a, -40.0), min(b, 40.0)
            shift = (_pdf(a) - _pdf(b)) / shape.mass
            variance = 1 + (a * _pdf(a) - b * _pdf(b)) / shape.mass - shift**2
            variance = (b - a) ** 2 / 12 if b - a < _NARROW else variance
            self.mean, self.std = value + uncertainty * shift, uncertainty * math.sqrt(variance)


class LognormalPrior(Marginal):
    """`value` and `uncertainty` are the mean and standard deviation of x before truncation."""

    logarithmic = True

    def __init__(
        self, value: float, uncertainty: float, low: float = 0.0, high: float = math.inf
    ) -> None:
        if not value > 0:
            raise InputError(f"a lognormal's value must be positive, not {value:g}")
        _check_uncertainty(uncertainty)
        self._bound(max(low, 0.0), high)
        self.scale = s = math.sqrt(math.log1p((uncertainty / value) ** 2))
        self.location = math.log(value) - s * s / 2
        a = (math.log(low) - self.location) / s if low > 0 else -math.inf
        b = (math.log(high) - self.location) / s
        self._shape = shape = _Truncation(a, b)
        self.mean, self.std = value, uncertainty
        if low > 0 or high < math.inf:
            self.mean = value * _mass(a - s, b - s) / shape.mass
            square = (value**2 + uncertainty**2) * _mass(a - 2 * s, b - 2 * s) / shape.mass
            narrow = b - a < _NARROW
            self.std = (high - low) / math.sqrt(12) if narrow else math.sqrt(square - self.mean**2)


class UniformPrior(Marginal):
    """Equally likely from `low` to `high`."""

    _shape = _Flat()

    def __init__(self, low: float, high: float) -> None:
        self._bound(low, high)
        self.location, self.scale = low, high - low
        self.mean, self.std = (low + high) / 2, (high - low) / math.sqrt(12)


class LoguniformPrior(Marginal):
    """ln x is equally likely from ln `low` to ln `high`."""

    logarithmic = True
    _shape = _Flat()

    def __init__(self, low: float, high: float) -> None:
        if not low > 0:
            raise InputError(f"a loguniform's min must be positive, not {low:g}")
        self._bound(low, high)
        self.location, self.scale = math.log(low), math.log(high / low)
        self.mean = (high - low) / self.scale
        half = self.scale / 2
        excess = half / math.tanh(half) - 1 if half > 1e-3 else half**2 / 3
        self.std = self.mean * math.sqrt(excess)
