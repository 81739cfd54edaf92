"""How an uncertainty u follows the measured values y: in proportion, in part, or not at all.

An uncertainty that was worked out from a measured value holds that value's noise, and biases a fit
unless it is scaled to the calculated one. A file seldom says how it was worked out. But if u is
f(y) times a smooth function of energy, then u/f(y) is free of the noise. So the right f is the one
that leaves the smallest second differences from point to point.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.data.measurement import Component
from bmcfit.formats.dataset import Uncertainty

FEWEST_POINTS = 4
"""With fewer, a statistical uncertainty is absolute or relative as the file writes it."""
ODDS = 20.0
"""The prior odds on the usual law, which the likelihood ratio of another must overcome."""
LARGEST_FACTOR = 0.5
"""A correlated uncertainty above this fraction of a value is seldom a factor on it."""
_MOST_DIFFERENCES = 4000
"""Evenly spread over a long table. They fix an exponent of y to about 0.02 times its own jitter."""
_WINDOW = 20
"""Second differences in one local regression. Tuned on the raw transmissions of EXFOR 14836."""


class Law(NamedTuple):
    """f(y) = (a + b y + c y²)^power"""

    a: float
    b: float
    c: float
    power: float = 0.5

    def polynomial(self, y: Array) -> Array:
        return self.a + self.b * y + self.c * y**2

    def at(self, y: Array) -> Array:
        return self.polynomial(y) ** self.power


ABSOLUTE, COUNTS, RELATIVE = Law(1, 0, 0), Law(0, 1, 0), Law(0, 0, 1)
SIGNED = Law(0, 1, 0, power=1)
"""A percentage is of |y|, whereas a signed column changes sign with a negative value."""


@np.errstate(all="ignore")
def variance_law(columns: Sequence[Uncertainty], value: Array) -> Array | None:
    """(points, 3) a, b and c of the columns' variance a + b y + c y². None if it is constant."""
    laws = [RELATIVE if column.percent else ABSOLUTE for column in columns]
    if len(value) >= FEWEST_POINTS:
        laws = [
            _Roughness(column.values[:, None], value, np.abs(column.values)).best(usual, COUNTS)
            for column, usual in zip(columns, laws, strict=True)
        ]
    if all(law == ABSOLUTE for law in laws):
        return None
    coefficients = np.zeros((len(value), 3))
    for column, law in zip(columns, laws, strict=True):
        factor = _quotient(column.values**2, law.polynomial(value))
        if law == RELATIVE and not value.all():
            # At a value of zero, the file's percentage is lost: that of the others stands in.
            factor[value == 0] = np.median(factor)
        coefficients += np.outer(factor, law[:3])
    return coefficients


@np.errstate(all="ignore")
def components(
    names: Sequence[str], shifts: Array, value: Array, statistical: Array, usual: Law = SIGNED
) -> list[Component]:
    """The components that move the points by `shifts` (points, k), which are judged together.

    At the calculated value t, a shift u is u f(t)/f(y). That is taken to first order in t − y,
    which is exact for a normalisation, for a background and for their plain sum.
    """
    if (np.sqrt((shifts**2).sum(axis=1)) > LARGEST_FACTOR * np.abs(value)).any():
        usual = ABSOLUTE
    law = usual
    if len(value) > 1:
        roughness = _Roughness(shifts, value, statistical)
        law = roughness.best(usual, SIGNED)
        if (absolute := roughness.absolute_part(law)) is not None:
            parts = zip(names, (shifts - absolute).T / value, absolute.T, strict=True)
            return [Component(*each) for each in parts]
        if (slopes := roughness.local_slopes(law)) is not None:
            parts = zip(names, slopes.T, shifts.T - slopes.T * value, strict=True)
            return [Component(*each) for each in parts]
    if law == ABSOLUTE:
        return [Component(name, None, shift) for name, shift in zip(names, shifts.T, strict=True)]
    if law in (SIGNED, RELATIVE):
        factors = _quotient(shifts.T, law.at(value))
        return [Component(name, factor) for name, factor in zip(names, factors, strict=True)]
    slope = law.power * (law.b + 2 * law.c * value) / law.polynomial(value)  # f′/f
    return [
        Component(name, shift * slope, shift * (1 - slope * value))
        for name, shift in zip(names, shifts.T, strict=True)
    ]


def smooth_modes(covariance: Array) -> Array:
    """(points, k) the shifts S that smooth averages of the points explain. C − S Sᵀ is the rest.

    The averages have the weights V of up to four Legendre polynomials: S = C V (Vᵀ C V)^(−1/2).
    """
    count = len(covariance)
    polynomials = np.polynomial.legendre.legvander(
        np.linspace(-1, 1, count), min(count // 4, 4) - 1
    )
    weights = polynomials / np.sqrt(covariance.diagonal())[:, None]
    explained = covariance @ weights
    return np.asarray(np.linalg.solve(np.linalg.cholesky(weights.T @ explained), explained.T).T)


class _Roughness:
    """The sum of squared second differences of u/f(y), for columns u (points, k).

    Each is taken back to the data's own scale, and measured in `unit` (points,).
    """

    def __init__(self, sizes: Array, value: Array, unit: Array) -> None:
        self._stencil = np.array([1.0, -2.0, 1.0] if len(value) > 2 else [-1.0, 1.0])
        count = len(value) - len(self._stencil) + 1
        firsts = np.arange(0, count, -(-count // _MOST_DIFFERENCES))
        neighbours = firsts[:, None] + np.arange(len(self._stencil))
        self._middles = neighbours[:, 1]
        self._inverse_unit = _quotient(np.sign(unit), unit)[self._middles]
        scaled = sizes[neighbours] * self._inverse_unit[:, None, None]
        self._sizes, self._scaled = sizes, scaled
        self._products = scaled @ scaled.transpose(0, 2, 1)
        self._is_zero = np.einsum("nii->ni", self._products) == 0
        self._rounding = 1e-12 * float(np.einsum("nii->", self._products))
        self._values, self._everywhere = value[neighbours], value
        self._typical = float(np.abs(value).mean()) or 1.0
        self._count = len(firsts)

    def __call__(self, law: Law) -> float:
        return float(self._of_each([law])[0])

    def _of_each(self, laws: Sequence[Law]) -> Array:
        """These laws must have one power."""
        a, b, c, _ = np.transpose(laws)[..., None, None]
        f = (a + b * self._values + c * self._values**2) ** laws[0].power
        weights = np.where(self._is_zero, 0, self._stencil * f[..., 1:2] / f)
        totals = np.einsum("lni,nij,lnj->l", weights, self._products, weights)
        return np.where(np.isfinite(totals), totals + self._rounding, np.inf)

    def best(self, usual: Law, linear: Law) -> Law:
        """The usual law, unless a pure one is clearly better, or a mixture is better still.

        `linear` is the law whose polynomial is y. The mixtures add a constant to that or to y².
        """
        pure = min((ABSOLUTE, linear, RELATIVE), key=self)
        law = pure if self._beats(pure, usual, self._count) else usual
        if self._count < FEWEST_POINTS or self(law) < 10 * self._rounding:
            return law

        def with_line(angle: float) -> Law:
            return Law(math.cos(angle), math.sin(angle) / self._typical, 0, linear.power)

        def with_square(angle: float) -> Law:
            return Law(math.cos(angle) ** 2, 0, (math.sin(angle) / self._typical) ** 2)

        mixed = min(self._least(with_line), self._least(with_square), key=self)
        # A channel with no counts has no uncertainty, and lies where the law ends.
        holds = np.isfinite(1 / mixed.at(self._everywhere[self._sizes.any(axis=1)])).all()
        return mixed if holds and self._beats(mixed, law, self._count - 1) else law

    def absolute_part(self, law: Law) -> Array | None:
        """(points, k) what is left of the columns without their normalisations, if they hold both.

        The eigenvectors of a matrix mix its normalisations and backgrounds. The two kinds are the
        directions among the columns in which u/y is smoother than u, and those in which it is not.
        None unless that split at least halves the roughness under the one `law` for all.
        """
        is_few = 1 < self._sizes.shape[1] <= self._count / FEWEST_POINTS
        if not (is_few and self._everywhere.all()) or self(law) < 10 * self._rounding:
            return None
        of_u, of_ratio = (
            np.einsum("ni,nik->nk", self._stencil * weights, self._scaled)
            for weights in (np.ones_like(self._values), self._values[:, 1:2] / self._values)
        )
        gains, directions = np.linalg.eigh(of_ratio.T @ of_ratio - of_u.T @ of_u)
        if 2 * (self(SIGNED) - gains[gains > 0].sum()) > self(law):
            return None
        backgrounds = directions[:, gains > 0]
        return np.asarray(self._sizes @ backgrounds @ backgrounds.T)

    def local_slopes(self, law: Law) -> Array | None:
        """(points, k) β in u = α + β y, where α and β vary with energy, each in its own way.

        Such is the effect of a background on a transmission, which may change sign among the
        values. β is the regression of u's second differences on y's, over a moving window.
        None unless that leaves at most a quarter of the roughness under `law`.
        """
        if self._count < 4 * _WINDOW or self(law) < 10 * self._rounding:
            return None
        of_u = np.einsum("i,nik->nk", self._stencil, self._scaled)
        of_y = self._values @ self._stencil * self._inverse_unit
        sums = np.cumsum(of_y[:, None] * np.column_stack([of_y, of_u]), axis=0)
        moving = sums[_WINDOW:] - sums[:-_WINDOW]
        centres = (self._middles[_WINDOW:] + self._middles[1 : 1 - _WINDOW]) / 2
        points = np.arange(len(self._everywhere))
        slopes = np.column_stack(
            [np.interp(points, centres, each / moving[:, 0]) for each in moving[:, 1:].T]
        )
        left = ((of_u - slopes[self._middles] * of_y[:, None]) ** 2).sum()
        return slopes if 4 * left < self(law) and np.isfinite(slopes).all() else None

    def _beats(self, law: Law, other: Law, count: int) -> bool:
        # Second differences overlap, and are worth half as many independent normal values.
        return bool(self(law) * ODDS ** (4 / count) < self(other))

    def _least(self, family: Callable[[float], Law]) -> Law:
        """The smoothest of a family over angles from −π/2 to π/2, by ever finer grids."""
        angle, reach = 0.0, math.pi / 2
        for _ in range(4):
            trials = (angle + reach * np.linspace(-1, 1, 13)).tolist()
            angle, reach = trials[self._of_each([*map(family, trials)]).argmin()], reach / 6
        return family(angle)


def _quotient(sizes: Array, divisor: Array) -> Array:
    """Zero over zero is zero, and anything else over zero is infinite."""
    return np.where(sizes == 0, 0.0, sizes / divisor)
