"""Curves under operators that depend on some variables, such as a temperature or a flight path."""

import itertools
import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.expression import Derivatives, Expression, Rows, union
from bmcfit.experiments.resonances.banded import Banded, BandedFamily
from bmcfit.inference.sobol import Sobol

# Tuned on Rh-103 and on made-up ladders. They steer only the effort.
_FEW_DERIVATIVES = 16  # up to which it costs less to apply every operator than to mix them
_DEGREES, _TESTS = (2, 3, 4, 6, 9, 13, 19), 8
_MOST_TERMS, _MOST_ROWS = 60, 1_000_000  # limits of memory; the second is for all terms together
_TOLERANCE = 1e-5
"""Of a polynomial's curve, relative to that plus its mean. The panels themselves err as much."""


class MixingWeights(Protocol):
    def __call__(self, values: Array) -> Array:
        """(B, J) at the values (k, B)."""

    def slopes(self, values: Array) -> Array:
        """(k, B, J)"""


class Mixed(Expression):
    """Σ_j ℓ_j D_j f, for the operators D_j and weights ℓ_j that depend on the variables `rows`."""

    def __init__(
        self, family: BandedFamily, weights: MixingWeights, curve: Expression, rows: Rows
    ) -> None:
        self._family, self._weights, self._curve, self._own = family, weights, curve, rows
        self.rows = union((curve.rows, rows))

    def value(self, outputs: Array, values: Array) -> Array:
        return self._sum(self._weights(values[[*self._own]]), self._curve.value(outputs, values))

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        (curve, derivatives), own = (
            self._curve.linearise(outputs, jacobian, values),
            values[[*self._own]],
        )
        weights, terms = (
            self._weights(own),
            np.array([each(curve) for each in self._family.operators]),
        )
        mapped: Derivatives = [
            (rows, self._sum(weights, _at_nodes(block, curve))) for rows, block in derivatives
        ]
        mapped.append((self._own, np.einsum("kbj,jnb->knb", self._weights.slopes(own), terms)))
        return np.einsum("bj,jnb->nb", weights, terms), mapped

    def _sum(self, weights: Array, features: Array) -> Array:
        """In whichever order takes fewer products."""
        if len(weights) == 1 or (features.ndim > 2 and len(features) > _FEW_DERIVATIVES):
            mixed = (self._family.mixed(each) for each in weights)
            by_set = [operator(_of_set(features, index)) for index, operator in enumerate(mixed)]
            return by_set[0] if len(by_set) == 1 else np.concatenate(by_set, axis=-1)
        if features.ndim == 2:
            return self._family(weights, features)
        first, *others = self._family.operators
        total = first(features) * weights[:, 0]
        for operator, weight in zip(others, weights.T[1:], strict=True):
            total += operator(features) * weight
        return total


def _of_set(array: Array, index: int) -> Array:
    return array if array.shape[-1] == 1 else array[..., index : index + 1]


def _at_nodes(block: Array, curve: Array) -> Array:
    """Derivatives may be given once for all nodes."""
    return np.broadcast_to(block, (len(block), len(curve), block.shape[2]))


class Ellipsoid(NamedTuple):
    """Where k variables are expected to lie. Each array is (k, 1)."""

    centre: Array
    radii: Array

    def unit(self, values: Array) -> Array:
        return (values - self.centre) / self.radii

    def points(self, count: int, purpose: str) -> Array:
        """(k, count), which crowd towards its surface as Chebyshev's nodes do."""
        directions = Sobol(len(self.centre), 1, 0, purpose).normal(count)[:, 0]
        distances = np.cos(np.pi / 2 * (np.arange(count) + 0.5) / count)
        return np.asarray(
            self.centre + self.radii * directions / np.linalg.norm(directions, axis=0) * distances
        )


class ChebyshevProducts(NamedTuple):
    """`MixingWeights` that are products of Chebyshev's polynomials, of these `degrees` (k, J)."""

    region: Ellipsoid
    degrees: IntArray

    @classmethod
    def up_to(cls, region: Ellipsoid, degree: int) -> "ChebyshevProducts":
        """Of that total degree."""
        count = len(region.centre)
        terms = itertools.combinations_with_replacement(range(count + 1), degree)
        return cls(
            region, np.transpose([np.bincount(t, minlength=count + 1)[:count] for t in terms])
        )

    def _factors(self, values: Array) -> tuple[Array, Array]:
        """(k, B, J) T_n(z) = cos nφ, and its slope n sin nφ/sin φ by z."""
        angles = np.arccos(self.region.unit(values).clip(-1 + 1e-15, 1 - 1e-15))[..., None]
        degrees = self.degrees[:, None]
        return np.cos(degrees * angles), degrees * np.sin(degrees * angles) / np.sin(angles)

    def __call__(self, values: Array) -> Array:
        return np.asarray(self._factors(values)[0].prod(0))

    def slopes(self, values: Array) -> Array:
        factors, slopes = self._factors(values)
        others = [np.delete(factors, index, axis=0).prod(0) for index in range(len(factors))]
        return np.asarray(slopes * others / self.region.radii[..., None])


class Convolved(Expression):
    """A curve under an `operator` that is made anew for each set of the variables `rows`.

    Derivatives by those are central differences, with the given `steps`. Within the `region`, a
    polynomial in the variables takes the operator's place, if one will do for the `trial`: what
    some of the operator's rows make of a typical curve.
    """

    def __init__(
        self,
        operator: Callable[[Array], Banded],
        curve: Expression,
        rows: Sequence[int],
        steps: Array,
        region: Ellipsoid,
        trial: Callable[[Array], Array],
    ) -> None:
        self._operator, self._curve, self._own, self._steps = operator, curve, list(rows), steps
        self._region, self.rows = region, union((curve.rows, tuple(rows)))
        self._polynomial = cache(lambda: _polynomial(operator, region, trial))

    def leading(self, count: int) -> Expression:
        twin = copy(self)
        twin._curve = self._curve.leading(count)
        twin._steps = np.where(np.array(self._own) < count, self._steps, 0)
        return twin

    def _shortcut(self, values: Array) -> tuple[Mixed | None, IntArray]:
        """The polynomial, if it serves, and the sets that lie outside its region."""
        if not (found := self._polynomial()):
            return None, np.arange(values.shape[1])
        is_inside = (self._region.unit(values[self._own]) ** 2).sum(0) < 1
        return Mixed(*found, self._curve, (*self._own,)), np.flatnonzero(~is_inside)

    def value(self, outputs: Array, values: Array) -> Array:
        mixed, outside = self._shortcut(values)
        if mixed is None:
            return self._exact_value(outputs, values)
        result = mixed.value(outputs, values)
        if outside.size:
            result[:, outside] = self._exact_value(outputs[:, outside], values[:, outside])
        return result

    def _exact_value(self, outputs: Array, values: Array) -> Array:
        """Draws that share their nuisance parameters share the operator."""
        curves = self._curve.value(outputs, values)
        curves = np.broadcast_to(curves, (len(curves), values.shape[1]))
        alike: dict[tuple[float, ...], list[int]] = {}
        for index, own in enumerate(values[self._own].T.tolist()):
            alike.setdefault(tuple(own), []).append(index)
        parts = [self._operator(np.array(own))(curves[:, sets]) for own, sets in alike.items()]
        return np.hstack(parts)[:, np.argsort(np.concatenate([*alike.values()]))]

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        mixed, outside = self._shortcut(values)
        if mixed and not outside.size:
            return mixed.linearise(outputs, jacobian, values)
        curves, derivatives = self._curve.linearise(outputs, jacobian, values)
        by_set = []
        for index, own in enumerate(values[self._own].T):
            operator, curve = self._operator(own), _of_set(curves, index)
            slopes = np.zeros((len(own), operator.height, 1))
            for place in np.flatnonzero(self._steps):
                move = np.diag(self._steps)[place]
                ahead, behind = (self._operator(own + each)(curve) for each in (move, -move))
                slopes[place] = (ahead - behind) / (2 * move[place])
            mapped = [operator(_of_set(_at_nodes(block, curve), index)) for _, block in derivatives]
            by_set.append([operator(curve), slopes, *mapped])
        value, *joined = (np.concatenate(each, axis=-1) for each in zip(*by_set, strict=True))
        owners = [tuple(self._own), *(rows for rows, _ in derivatives)]
        return value, list(zip(owners, joined, strict=True))


def _polynomial(
    operator: Callable[[Array], Banded], region: Ellipsoid, trial: Callable[[Array], Array]
) -> tuple[BandedFamily, ChebyshevProducts] | None:
    """The lowest one whose least-squares fit to the operator would meet it in the trial."""
    tested = region.points(_TESTS, "tested")
    exact = np.hstack([*map(trial, tested.T)])
    allowed = _TOLERANCE * (np.abs(exact) + np.abs(exact).mean())
    height = operator(region.centre[:, 0]).height
    for degree in _DEGREES:
        terms = math.comb(degree + len(tested), degree)
        if terms > _MOST_TERMS or terms * height > _MOST_ROWS:
            break
        products, points = (
            ChebyshevProducts.up_to(region, degree),
            region.points(2 * terms, "fitted"),
        )
        inverse = np.linalg.pinv(products(points))
        curves = np.hstack([*map(trial, points.T)])
        if (np.abs(curves @ (products(tested) @ inverse).T - exact) <= allowed).all():
            family = BandedFamily([operator(each) for each in points.T])
            return BandedFamily([family.mixed(each) for each in inverse]), products
    return None
