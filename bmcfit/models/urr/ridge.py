"""A cheap stand-in for partial cross sections, near the parameter sets on which it was fitted.

What one compound state adds to a cross section goes nearly as a power of each width, and departs
from that only through a few ratios, such as T_n/T_γ. So with z for the standardised logarithms of
the inputs, it is a ridge function (Constantine, Active Subspaces, 2015):

    σ_k = Σ_states exp(b_sk · z + P_sk(A_s z))

The rows of A_s are the directions in which the state is most curved, and P is a polynomial whose
degree is highest in the first of them. Far beyond the fitted range P stays as it is there, so that
the stand-in goes on as a power law. It is fitted in double precision, and evaluated in single.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray

# Tuned on the reference cases and on first decks from real data. Their accuracy is checked in use.
# From so many fitted sets on, the number of directions in the terms of degree 2, 3, 4 and 5.
_DIRECTIONS = {0: (7, 3), 500: (7, 4, 2), 1500: (12, 6, 4, 2)}
_REACH = 1.5  # times the fitted range, up to which the polynomial is followed
_RIDGE = 1e-9  # in units of the number of sets, which keeps the normal equations definite
_CACHED_VALUES = 400_000  # states × (outputs + terms) × parameter sets that are worked on at once
_PRECISION = np.float32
# Guards against overflow and underflow.
_LEAST_VALUE, _LEAST_SHARE, _LARGEST_EXPONENT = 1e-300, 1e-15, 60.0


class _Monomials(NamedTuple):
    """T monomials of m variables, in ascending degree. They begin with 1 and the variables."""

    steps: tuple[tuple[slice, slice, int], ...]
    """Runs of the others, each of which is a run of lower ones times the monomial of a variable."""
    lower: IntArray
    """(T′,) those that are the derivative of another."""
    derivatives: Array
    """(m, T, T′) each one's derivatives, in terms of those."""

    @property
    def size(self) -> int:
        return int(self.derivatives.shape[1])

    def complete(self, table: Array) -> None:
        """Fill (T, ...), whose rows 1 to m hold the variables."""
        table[0] = 1
        for higher, lower, variable in self.steps:
            np.multiply(table[lower], table[variable], out=table[higher])


@cache
def _monomials(counts: tuple[int, ...]) -> _Monomials:
    """Those of degree d ≥ 2 are in the first `counts[d − 2]` variables. The counts do not rise."""
    terms = [(), *((variable,) for variable in range(counts[0]))]
    steps, first = [], 1
    for count in counts:
        below = terms[first:]
        for variable in range(count):
            # Each degree is in the order of its terms' last variables, so these are a run.
            run = [(*term, variable) for term in below if term[-1] <= variable]
            higher = slice(len(terms), len(terms) + len(run))
            steps.append((higher, slice(first, first + len(run)), 1 + variable))
            terms += run
        first += len(below)
    place = {term: index for index, term in enumerate(terms)}
    derivatives = np.zeros((counts[0], len(terms), len(terms)))
    for term in terms:
        for index, variable in enumerate(term):
            derivatives[variable, place[term], place[term[:index] + term[index + 1 :]]] += 1
    lower = np.flatnonzero(derivatives.any(axis=(0, 1)))
    return _Monomials(tuple(steps), lower, derivatives[:, :, lower])


def _least_squares(features: Array, targets: Array) -> Array:
    """Coefficients (..., K, T) for features (..., T, N) and targets (..., K, N)."""
    gram = features @ features.mT + _RIDGE * features.shape[-1] * np.eye(features.shape[-2])
    return np.asarray(np.linalg.solve(gram, features @ targets.mT).mT)


def _curved_directions(z: Array, logs: Array, shares: Array) -> Array:
    """(S, p, p) the eigenvectors of Σ_k share² H², most curved first. H are `logs`' Hessians."""
    p, monomials = len(z), _monomials((len(z),))
    features = np.empty((monomials.size, z.shape[1]))
    features[1 : 1 + p] = z
    monomials.complete(features)
    quadratic = _least_squares(features, logs.reshape(-1, z.shape[1])) * shares.reshape(-1, 1)
    hessians = np.tensordot(quadratic, monomials.derivatives[:, :, 1:], (1, 1))
    stacked = hessians.reshape(len(logs), -1, p)
    return np.asarray(np.linalg.eigh(stacked.mT @ stacked)[1].mT[:, ::-1])


class Ridge:
    """A Kernel, fitted to what S states add to K outputs, `parts` (S, K, N), at `values` (p, N).

    An output's parts all have one sign. `is_positive` (p,) marks the inputs that have a logarithm.
    """

    def __init__(self, values: Array, parts: Array, is_positive: BoolArray) -> None:
        self._logarithmic: IntArray = np.flatnonzero(is_positive)
        coordinates = self._coordinates(values)
        self._centre = coordinates.mean(1, keepdims=True)
        std = coordinates.std(1, keepdims=True)
        self._scale = 1 / np.where(std > 1e-12 * np.abs(self._centre), std, np.inf)
        z = (coordinates - self._centre) * self._scale

        self._whole = whole = parts.sum(0).mean(1, keepdims=True)
        # A state that adds nothing gets a share that is lost in the sum.
        shares = np.maximum(np.abs(parts) / (np.abs(whole) + _LEAST_VALUE), _LEAST_SHARE)
        logs = np.log2(shares)
        axes = _curved_directions(z, logs, shares.mean(2))
        # In these axes the polynomial takes the first m variables, and the rest are linear.
        axes /= np.maximum((axes @ z).std(2, keepdims=True), 1e-6)
        directions = _DIRECTIONS[max(sets for sets in _DIRECTIONS if sets <= z.shape[1])]
        self._monomials = _monomials(tuple(min(count, len(z)) for count in directions))
        self._m = m = len(self._monomials.derivatives)
        self._axes = axes.transpose(1, 0, 2).reshape(-1, len(z))
        curved = (axes[:, :m] @ z).transpose(1, 0, 2)
        self._range = [_REACH * end(curved, 2, keepdims=True) for end in (np.min, np.max)]
        coefficients = self._fitted(self._features(z).transpose(1, 0, 2), logs)

        (states, size, _), terms = parts.shape, self._monomials.size
        slopes = coefficients[:, None, :, :terms] @ self._monomials.derivatives
        self._slopes = slopes.reshape(states, m * size, -1).astype(_PRECISION)
        linear = (coefficients[..., terms:] @ axes).transpose(1, 2, 0)
        self._linear = np.ascontiguousarray(linear, _PRECISION)
        self._to_inputs = np.ascontiguousarray(axes[:, :m].reshape(states * m, -1).T, _PRECISION)
        self._coefficients = np.ascontiguousarray(coefficients, _PRECISION)
        self._axes = self._axes.astype(_PRECISION)
        self._range = [end.astype(_PRECISION) for end in self._range]
        self.batch = max(_CACHED_VALUES // (states * (size + terms)), 16)

    def _coordinates(self, values: Array) -> Array:
        coordinates = values.copy()
        coordinates[self._logarithmic] = np.log(np.maximum(values[self._logarithmic], _LEAST_VALUE))
        return coordinates

    def _features(self, z: Array) -> Array:
        """(T + p, S, B) the monomials of the clipped turned z, and then that z unclipped."""
        terms, (low, high) = self._monomials.size, self._range
        features = np.empty((terms + len(z), low.shape[1], z.shape[1]), z.dtype)
        np.matmul(self._axes, z, out=features[terms:].reshape(-1, z.shape[1]))
        clipped = np.maximum(features[terms : terms + self._m], low, out=features[1 : 1 + self._m])
        np.minimum(clipped, high, out=clipped)
        self._monomials.complete(features)
        return features

    def _fitted(self, features: Array, logs: Array) -> Array:
        """The plane comes first, so that it holds the mean slopes, which alone go on outside."""
        terms = self._monomials.size
        plane = [0, *range(terms, features.shape[1])]
        first = _least_squares(features[:, plane], logs)
        coefficients = _least_squares(features, logs - first @ features[:, plane])
        # The polynomial has its own linear terms in the curved directions.
        coefficients[..., 1 : 1 + self._m] += coefficients[..., terms : terms + self._m]
        coefficients[..., terms : terms + self._m] = 0
        coefficients[..., plane] += first
        return coefficients

    @np.errstate(all="ignore")
    def evaluate(self, values: Array, jacobian: Array | None = None) -> Array:
        z = (self._coordinates(values) - self._centre) * self._scale
        features = self._features(z.astype(_PRECISION))
        shares = self._coefficients @ features.transpose(1, 0, 2)
        np.exp2(shares.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT, out=shares), out=shares)
        if jacobian is not None:
            by_z = self._by_z(features, shares) * (math.log(2) * self._whole)
            factor = self._scale.repeat(values.shape[1], axis=1)
            factor[self._logarithmic] /= np.maximum(values[self._logarithmic], _LEAST_VALUE)
            by_z *= factor[:, None]
            jacobian += by_z
        return np.asarray(self._whole * shares.sum(0))

    def _by_z(self, features: Array, shares: Array) -> Array:
        """(p, K, B) Σ_states share × ∂ log₂ share/∂z, for the `shares` (S, K, B)."""
        (states, size, count), m, terms = shares.shape, self._m, self._monomials.size
        slopes = self._slopes @ features[self._monomials.lower].transpose(1, 0, 2)
        slopes = slopes.reshape(states, m, size, count)
        slopes *= shares[:, None]
        is_inside = features[1 : 1 + m] == features[terms : terms + m]
        if not is_inside.all():
            slopes *= is_inside.transpose(1, 0, 2)[:, :, None]
        by_z: Array = (self._to_inputs @ slopes.reshape(-1, size * count)).reshape(-1, size, count)
        by_z += (self._linear @ shares.transpose(1, 0, 2)).transpose(1, 0, 2)
        return by_z
