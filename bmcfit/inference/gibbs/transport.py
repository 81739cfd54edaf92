"""A block's proposal q(y | c): a mixture of triangular transport maps, fitted by regression.

y (k) are the block's variables, less their linear response to the rest, and c (r) are the few
combinations of the rest that move them most. With v = (c, y), one component turns v into

    ε_j = (v_j − P_j(v_1, ..., v_j−1)) / s_j

where each P_j is a quadratic. That straightens a curved ridge, and has a constant Jacobian. The ε
of y are Student's t, so that the tails are never too light. Those of c are normal, and give the
components' shares by Bayes's rule.

With the monomials of v in the right order, one Cholesky factor of their mean products holds all
the regressions: ε is its inverse times the monomials.
"""

import math
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from bmcfit.arrays import Array, IntArray, lower_inverse
from bmcfit.inference.special import LOG_NEGLIGIBLE


class Tails(NamedTuple):
    """How far a proposal reaches beyond its fit."""

    pivot_dof: float
    share_floor: float  # which the components divide equally, so that rare modes are well known


# Tuned on made-up elements. They steer only the effort.
WHILE_LEARNING, WHILE_SAMPLING = Tails(4, 0.1), Tails(5, 0.08)
_INNER_DOF = 20
_RIDGE = 1e-9  # relative to each monomial's mean square


def _log_student_peak(dof: float, k: int) -> float:
    """ln of Student's density at 0 in k dimensions. As everywhere, it leaves out (2π)^(−k/2)."""
    return math.lgamma((dof + k) / 2) - math.lgamma(dof / 2) - k / 2 * math.log(dof / 2)


def _softmax(logs: Array) -> Array:
    shares = np.exp(np.maximum(logs - logs.max(0), LOG_NEGLIGIBLE))
    return np.asarray(shares / shares.sum(0))


@cache
def places(count: int) -> IntArray:
    """Where each of v stands in 1, v_1, v_1², v_2, v_2 v_1, v_2², v_3, ..., v_count."""
    j = np.arange(count)
    return np.asarray(1 + j + j * (j + 1) // 2)


def cholesky(products: Array) -> Array:
    """Of mean products (..., T, T), which few or clipped draws may have left singular."""
    ridge = _RIDGE * np.eye(products.shape[-1])
    return np.asarray(np.linalg.cholesky(products * (1 + ridge) + ridge))


class QuadraticBasis:
    """Those of `count` variables for B draws, in `terms` (T, B). Variables are added in turn.

    Products are of values held within `limits` (2, count, 1), so far out the map is linear.
    """

    def __init__(self, limits: Array, draws: int, dtype: type) -> None:
        self.places = places(limits.shape[1])
        self._limits: Array = limits.astype(dtype)
        self.terms: Array = np.empty((self.places[-1] + 1, draws), dtype)
        self._held: Array = np.empty((len(self.places), draws), dtype)
        self.terms[0] = 1

    def put(self, j: int, values: Array) -> None:
        place, held = self.places[j], self._held
        self.terms[place] = values
        if j + 1 < len(held):
            np.minimum(np.maximum(values, self._limits[0, j]), self._limits[1, j], out=held[j])
            np.multiply(held[: j + 1], held[j], out=self.terms[place + 1 : place + j + 2])

    @classmethod
    def of(cls, limits: Array, v: Array, dtype: type = np.float32) -> "QuadraticBasis":
        monomials = cls(limits, v.shape[1], dtype)
        for j, values in enumerate(v.astype(dtype)):
            monomials.put(j, values)
        return monomials


class Drawn(NamedTuple):
    y: Array  # (k, B)
    log_density: Array  # (B,) ln q(y | c)
    log_reverse: Array  # (B,) the same of the y that it would replace


class Transport:
    """L components, from the mean `products` (L, T, T) of their monomials and their `masses`."""

    def __init__(
        self,
        products: Array,
        masses: Array,
        limits: Array,
        given: int,
        tails: Tails = WHILE_LEARNING,
    ) -> None:
        self._pivot_dof, self._floor = tails
        self.products, self.masses, self.limits, self.given = products, masses, limits, given
        rows = places(limits.shape[1])
        self._maps = np.stack(
            [lower_inverse(root)[rows] for root in cholesky(products)], axis=1
        ).astype(np.float32)
        """(r + k, L, T)"""
        self._inverse_scales = self._maps[np.arange(len(rows)), :, rows][..., None]
        logs, k = np.log(self._inverse_scales), len(rows) - given
        self._inner = k - 1
        self._log_gate = np.log(masses).astype(np.float32)[:, None] + logs[:given].sum(0)
        self._log_peak = logs[given:].sum(0) + sum(
            _log_student_peak(*each) for each in ((self._pivot_dof, 1), (_INNER_DOF, k - 1))
        )

    def settled(self) -> "Transport":
        """With lighter tails, for the draws that count."""
        return Transport(self.products, self.masses, self.limits, self.given, WHILE_SAMPLING)

    def log_density(self, v: Array) -> Array:
        """ln q(y | c), (B,)."""
        of_c, *of_y = self._squares(QuadraticBasis.of(self.limits, v).terms)
        return self._log_density(self._shares(of_c), *of_y)

    def residuals(self, terms: Array) -> Array:
        """ε (r + k, L, B) from the monomials (T, B)."""
        return (self._maps.reshape(-1, len(terms)) @ terms).reshape(*self._maps.shape[:2], -1)

    def _squares(self, terms: Array) -> tuple[Array, Array, Array]:
        """Σ ε² (L, B) of c, of the pivot and of the inner variables."""
        squares, r = self.residuals(terms), self.given
        squares *= squares
        return squares[:r].sum(0), squares[r], squares[r + 1 :].sum(0)

    def _log_parts(self, pivot: Array, inner: Array) -> Array:
        parts = self._log_peak - (self._pivot_dof + 1) / 2 * np.log(1 + pivot / self._pivot_dof)
        return np.asarray(parts - (_INNER_DOF + self._inner) / 2 * np.log(1 + inner / _INNER_DOF))

    def _shares(self, squares: Array) -> Array:
        shares = _softmax(self._log_gate - 0.5 * squares)
        return (1 - self._floor) * shares + self._floor / len(shares)

    def _log_density(self, shares: Array, pivot: Array, inner: Array) -> Array:
        parts = self._log_parts(pivot, inner)
        top = parts.max(0)
        shares = shares * np.exp(np.maximum(parts - top, LOG_NEGLIGIBLE))
        return np.asarray(top + np.log(shares.sum(0)))

    def responsibilities(self, terms: Array) -> Array:
        """(L, B) the probability that a draw with these monomials is of each component."""
        of_c, *of_y = self._squares(terms)
        return _softmax(self._log_gate - 0.5 * of_c + self._log_parts(*of_y))

    def draw(self, v: Array, random: np.random.Generator) -> Drawn:
        """New y for the c of `v` (r + k, B)."""
        monomials, count = QuadraticBasis.of(self.limits, v), v.shape[1]
        of_c, *of_old = self._squares(monomials.terms)
        shares, squares = self._shares(of_c), np.zeros((2, *of_c.shape), np.float32)
        chosen, below, uniform = np.zeros(count, np.intp), 0, random.random(count, np.float32)
        for share in shares[:-1]:
            below = below + share
            chosen += uniform >= below
        own = chosen * count + np.arange(count)
        y = cast(Array, random.standard_normal((self._inner + 1, count), np.float32))
        for rows, dof in ((slice(1), self._pivot_dof), (slice(1, None), _INNER_DOF)):
            y[rows] *= np.sqrt(dof / random.chisquare(dof, count))
        for j, place in list(enumerate(monomials.places))[self.given :]:
            residuals = self._maps[j, :, :place] @ monomials.terms[:place]
            inverse_scales, new = self._inverse_scales[j], y[j - self.given]
            new -= residuals.take(own)
            new /= inverse_scales.take(chosen)
            residuals += inverse_scales * new
            squares[min(j - self.given, 1)] += residuals * residuals
            monomials.put(j, new)
        return Drawn(y, self._log_density(shares, *squares), self._log_density(shares, *of_old))
