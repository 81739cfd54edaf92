"""A cheap stand-in for partial cross sections, near the parameter sets on which it was fitted.

What one compound state adds to a cross section goes nearly as a power of each width, and departs
from that only through a few ratios, such as T_n/T_γ. So with z for the standardised logarithms of
the inputs, it is a ridge function (Constantine, Active Subspaces, 2015):

    σ_k = Σ_states exp(b_sk · z + P_sk(A_s z))

The few rows of A_s are the directions in which the state is most curved, and P is a polynomial.
Far beyond the fitted range P stays as it is there, so that the stand-in goes on as a power law.
"""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray

# Tuned on the reference cases and on first decks from real data. Their accuracy is checked in use.
_COARSE, _FINE = (4, 3), (6, 4)  # the number of curved directions, and the degree
_SETS_FOR_FINE = 1500  # about seven for each of its coefficients
_REACH = 1.5  # times the fitted range, up to which the polynomial is followed
_RIDGE = 1e-9  # in units of the number of sets, which keeps the normal equations definite
_CACHED_VALUES = 60_000  # states × outputs × parameter sets that are worked on at once
# Guards against overflow.
_LEAST_VALUE, _LARGEST_LOG = 1e-300, 30.0


class _Monomials(NamedTuple):
    """The T monomials of m variables up to a degree, in ascending degree. The first is 1."""

    steps: tuple[tuple[slice, slice, int], ...]
    """Runs of monomials, each of which is a run of lower ones times one variable."""
    derivatives: Array
    """(m, T, T′) each one's derivatives, in terms of the T′ of lower degree."""

    def __call__(self, u: Array, out: Array) -> None:
        """Fill (S, T, B) from the variables (S, m, B)."""
        out[:, 0] = 1
        for higher, lower, variable in self.steps:
            np.multiply(out[:, lower], u[:, variable, None], out=out[:, higher])


@cache
def _monomials(count: int, degree: int) -> _Monomials:
    terms = [t for d in range(degree + 1) for t in combinations_with_replacement(range(count), d)]
    place, steps = {term: index for index, term in enumerate(terms)}, []
    for power in range(1, degree + 1):
        for variable in range(count):
            run = [term for term in terms if len(term) == power and term[0] == variable]
            first, lower = place[run[0]], place[run[0][1:]]
            steps.append((slice(first, first + len(run)), slice(lower, lower + len(run)), variable))
    derivatives = np.zeros((count, len(terms), sum(len(term) < degree for term in terms)))
    for term in terms:
        for index, variable in enumerate(term):
            derivatives[variable, place[term], place[term[:index] + term[index + 1 :]]] += 1
    return _Monomials(tuple(steps), derivatives)


def _least_squares(features: Array, targets: Array) -> Array:
    """Coefficients (..., K, T) for features (..., T, N) and targets (..., K, N)."""
    gram = features @ features.mT + _RIDGE * features.shape[-1] * np.eye(features.shape[-2])
    return np.asarray(np.linalg.solve(gram, features @ targets.mT).mT)


def _curved_directions(z: Array, logs: Array, shares: Array) -> Array:
    """(S, p, p) the eigenvectors of Σ_k share² H², most curved first. H are `logs`' Hessians."""
    p, monomials = len(z), _monomials(len(z), 2)
    features = np.empty((1, monomials.derivatives.shape[1], z.shape[1]))
    monomials(z[None], features)
    quadratic = _least_squares(features[0], logs.reshape(-1, z.shape[1])) * shares.reshape(-1, 1)
    hessians = np.einsum("ct,itj->cij", quadratic, monomials.derivatives[:, :, 1:], optimize=True)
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

        self._sign = np.sign(parts.sum(axis=(0, 2)))[:, None]
        sizes = np.abs(parts)
        # A state that adds nothing gets a size that is lost in the sum, but does not underflow.
        whole = sizes.sum(0).mean(1, keepdims=True)
        logs = np.log(np.maximum(sizes, 1e-30 * whole + _LEAST_VALUE))
        axes = _curved_directions(z, logs, sizes.mean(2) / (whole.T + _LEAST_VALUE))
        # In these axes the polynomial takes the first m variables, and the rest are linear.
        turned = axes @ z
        self._axes = axes / np.maximum(turned.std(2, keepdims=True), 1e-6)
        directions, degree = _FINE if z.shape[1] >= _SETS_FOR_FINE else _COARSE
        self._m = m = min(directions, len(z))
        curved = (self._axes @ z)[:, :m]
        self._low, self._high = (_REACH * end(curved, 2, keepdims=True) for end in (np.min, np.max))
        self._monomials = _monomials(m, degree)
        self._coefficients = self._fitted(self._features(z)[0], logs)

        derivatives, (states, size, _) = self._monomials.derivatives, parts.shape
        terms = derivatives.shape[1]
        slopes = np.einsum("skt,jtl->sjkl", self._coefficients[..., :terms], derivatives)
        self._slopes = slopes.reshape(states, m * size, -1)
        self._linear = (self._coefficients[..., terms:] @ self._axes).transpose(1, 2, 0).copy()
        self._to_inputs = self._axes[:, :m].reshape(states * m, -1).T.copy()
        self.batch = max(_CACHED_VALUES // (states * size), 16)

    def _coordinates(self, values: Array) -> Array:
        coordinates = values.copy()
        coordinates[self._logarithmic] = np.log(np.maximum(values[self._logarithmic], _LEAST_VALUE))
        return coordinates

    def _features(self, z: Array) -> tuple[Array, BoolArray]:
        """(S, T + p, B) the monomials and the turned z, and (S, m, B) where none was clipped."""
        terms = self._monomials.derivatives.shape[1]
        features = np.empty((len(self._axes), terms + len(z), z.shape[1]))
        curved = np.matmul(self._axes, z, out=features[:, terms:])[:, : self._m]
        clipped = np.minimum(np.maximum(curved, self._low), self._high)
        self._monomials(clipped, features)
        return features, clipped == curved

    def _fitted(self, features: Array, logs: Array) -> Array:
        """The plane comes first, so that it holds the mean slopes, which alone go on outside."""
        terms = self._monomials.derivatives.shape[1]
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
        features, is_inside = self._features(
            (self._coordinates(values) - self._centre) * self._scale
        )
        parts = self._coefficients @ features
        np.exp(np.minimum(parts, _LARGEST_LOG, out=parts), out=parts)
        if jacobian is not None:
            states, size, count = parts.shape
            slopes = self._slopes @ features[:, : self._slopes.shape[2]]
            slopes = slopes.reshape(states, self._m, size, count)
            slopes *= parts[:, None]
            if not is_inside.all():
                slopes *= is_inside[:, :, None]
            by_z = (self._to_inputs @ slopes.reshape(-1, size * count)).reshape(-1, size, count)
            by_z += (self._linear @ parts.transpose(1, 0, 2)).transpose(1, 0, 2)
            factor = self._scale.repeat(count, axis=1)
            factor[self._logarithmic] /= np.maximum(values[self._logarithmic], _LEAST_VALUE)
            by_z *= self._sign
            by_z *= factor[:, None]
            jacobian += by_z
        return np.asarray(self._sign * parts.sum(0))
