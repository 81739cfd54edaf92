"""Polynomials in the variables' logarithms, as expressions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.experiments.expression import Derivatives, Expression, Rows, union

STEP = 3**0.5
"""In standard deviations: a parabola through Gauss-Hermite's points has the least mean error."""
_LEAST_STD, _LEAST_CENTRE = 0.02, 1 / 3
"""For a positive variable: as a share of its centre, and of its standard deviation.

Shorter steps would magnify the rounding of the quadrature.
"""
_REACH, _LEAST_REACH = 8.0, 0.6
"""In standard deviations, and as a share of a positive variable."""
_NEARLY_LINEAR = 100.0


class Axes(NamedTuple):
    """Coordinates z = ln[(x + shift)/(centre + shift)] of the variables x. Arrays are (d,).

    The factors go as powers of the positive variables, but stay finite where one is zero. So the
    shift is a standard deviation. For any other variable it is so large that z is linear in x.
    Beyond `low` and `high`, z stays as it is there, so that no polynomial runs away.
    """

    centre: Array
    shift: Array
    below: Array
    above: Array
    """Where the factors are computed, besides the centre."""
    low: Array
    high: Array

    @classmethod
    def around(cls, mean: Array, std: Array, is_positive: BoolArray) -> "Axes":
        centre = np.where(is_positive, np.maximum(mean, _LEAST_CENTRE * std), mean)
        least = np.where(is_positive, centre, 0)
        std = np.maximum(std, _LEAST_STD * least)
        reach = np.maximum(_REACH * std, _LEAST_REACH * least)
        return cls(
            centre,
            np.where(is_positive, std, _NEARLY_LINEAR * std - centre),
            np.maximum(centre - STEP * std, np.where(is_positive, centre / 4, -np.inf)),
            centre + STEP * std,
            np.maximum(centre - reach, np.where(is_positive, 0, -np.inf)),
            centre + reach,
        )


class Monomials(Expression):
    """Products of none, one or two coordinates, (len(terms), B). A term lists its variables."""

    def __init__(self, axes: Axes, terms: Sequence[Rows]) -> None:
        self.rows = union(terms)
        self._index: IntArray = np.array(self.rows, dtype=np.intp)
        own = Axes._make(each[self._index, None] for each in axes)
        self._low, self._high, self._shift = own.low, own.high, own.shift
        self._unit = 1 / (own.centre + own.shift)
        # The place after the last coordinate holds a 1.
        places = [[*map(self.rows.index, term), len(self.rows), len(self.rows)] for term in terms]
        self._first, self._second = np.array([each[:2] for each in places]).T

    def _coordinates(self, shifted: Array) -> Array:
        z = np.ones((len(shifted) + 1, shifted.shape[1]))
        np.log(shifted * self._unit, out=z[:-1])
        return z

    def value(self, outputs: Array, values: Array) -> Array:
        z = self._coordinates(values[self._index].clip(self._low, self._high) + self._shift)
        return z[self._first] * z[self._second]

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        given = values[self._index]
        held = given.clip(self._low, self._high)
        z, slope = self._coordinates(held + self._shift), (held == given) / (held + self._shift)
        first, second, terms = z[self._first], z[self._second], np.arange(len(self._first))
        block = np.zeros((len(z), *first.shape))
        block[self._first, terms] = second
        block[self._second, terms] += first
        return first * second, [(self.rows, block[:-1] * slope[:, None])]
