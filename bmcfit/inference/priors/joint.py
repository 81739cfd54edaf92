"""The joint prior: marginal distributions joined by a Gaussian copula."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.errors import InputError
from bmcfit.inference.priors.marginals import Mapped, Maps, Marginal, NormalPrior
from bmcfit.inference.sobol import Sobol

_HERMITE_TERMS = 60
"""With a correlation of 0.99, these serve even a loguniform prior of six decades to 10⁻⁷."""


class Prior:
    """x_i = T_i(w_i), where the latent w is normal with unit variances and `correlation`."""

    def __init__(self, marginals: Sequence[Marginal], correlation: Array | None = None) -> None:
        self.marginals = tuple(marginals)
        identity: Array = np.eye(len(marginals))
        self.correlation = identity if correlation is None else correlation
        self.independent = correlation is None or np.array_equal(correlation, identity)
        self.root = self.precision = identity
        if not self.independent:
            smallest = np.linalg.eigvalsh(self.correlation)[0]
            if smallest < 1e-10:
                raise InputError(
                    "the correlation matrix is not positive definite: "
                    f"its smallest eigenvalue is {smallest:.3g}"
                )
            self.root = np.asarray(np.linalg.cholesky(self.correlation))
            self.precision = np.asarray(np.linalg.inv(self.correlation))
        table = [
            (m.mean, m.std, m.low, m.high, m.location, m.scale, *m.straight) for m in marginals
        ]
        columns = np.array(table).reshape(-1, 8).T.copy()
        self.mean, self.std, self.low, self.high = columns[:4]
        self._location, self._scale, self._first, self._last = columns[4:, :, None]
        self._curved = np.flatnonzero(np.isfinite(columns[6:]).any(axis=0))
        self._maps = Maps([marginals[row] for row in self._curved.tolist()])
        self.non_normal = np.array([not m.is_normal for m in marginals], dtype=bool)
        """(d,) which marginals are not normal."""

    def _is_curved(self, w: Array) -> BoolArray:
        """(d,) which variables leave the range in which their map is a straight line."""
        return np.asarray(((w <= self._first) | (w >= self._last)).any(axis=1))

    def values(self, w: Array) -> Array:
        """Physical values (d, B) at latent coordinates (d, B)."""
        values: Array = self._location + self._scale * w
        if (rows := self._curved).size and self._is_curved(w).any():
            values[rows] = self._maps(w[rows]).value
        return values

    def map(self, w: Array) -> Mapped:
        """`values` with their derivatives."""
        values = self._location + self._scale * w
        slope, bend = self._scale.repeat(w.shape[1], axis=1), np.zeros(w.shape)
        if (rows := self._curved).size and self._is_curved(w).any():
            values[rows], slope[rows], bend[rows] = self._maps(w[rows])
        return Mapped(values, slope, bend)

    def latent(self, values: Array) -> Array:
        """The inverse of `values`, for columns within the bounds."""
        w: Array = (values - self._location) / self._scale
        for row in self._curved[self._is_curved(w)[self._curved]]:
            w[row] = self.marginals[row].latent(values[row])
        return w

    def starts_at(self, values: Array) -> Array:
        """Latent points from which fits can start, near any `values` (d, B)."""
        w = self.latent(np.clip(values, self.low[:, None], self.high[:, None]))
        # A start on a bound is infinitely far out in w.
        w[self.non_normal] = w[self.non_normal].clip(-3, 3)
        return w

    def cost(self, w: Array) -> Array:
        """½ wᵀ C⁻¹ w, (B,)."""
        return np.asarray(0.5 * np.einsum("ib,ib->b", w, self.pull(w)))

    def pull(self, w: Array) -> Array:
        """The gradient of −ln p(w), which is C⁻¹ w."""
        return w if self.independent else self.precision @ w

    def inside(self, values: Array) -> BoolArray:
        """Which columns of (d, B) lie within the bounds."""
        return np.asarray(((values >= self.low[:, None]) & (values <= self.high[:, None])).all(0))

    def log_density(self, values: Array) -> Array:
        """ln p(x) up to a constant, for columns within the bounds."""
        w = self.latent(values)
        return np.asarray(-0.5 * (w * self.pull(w)).sum(0) - np.log(self.map(w).slope).sum(0))

    def draw(self, count: int, seed: int) -> Array:
        """(d, count) evenly spread draws."""
        return self.values(self.root @ Sobol(len(self.mean), 1, seed, "prior").normal(count)[:, 0])

    @cached_property
    def covariance(self) -> Array:
        """(d, d) of the physical values."""
        return np.asarray(self._physical_correlation * np.outer(self.std, self.std))

    @cached_property
    def _physical_correlation(self) -> Array:
        """By Mehler's formula, Σ_k a_ik a_jk ρ^k, where a marginal is Σ_k a_k He_k(w)/√k!."""
        if self.independent:
            return self.correlation.copy()
        # The trapezoidal rule converges geometrically under a normal weight.
        grid = np.arange(-16, 16.05, 0.1)
        weight = np.exp(-0.5 * grid**2)
        standard = np.tile(grid, (len(self.mean), 1))
        if (rows := np.flatnonzero(self.non_normal)).size:
            values = Maps([self.marginals[row] for row in rows])(standard[rows]).value
            standard[rows] = (values - self.mean[rows, None]) / self.std[rows, None]
        standard *= weight / weight.sum()
        result, power = np.zeros_like(self.correlation), np.ones_like(self.correlation)
        before, hermite = np.ones_like(grid), grid
        for k in range(1, _HERMITE_TERMS + 1):
            power *= self.correlation
            result += np.outer(standard @ hermite, standard @ hermite) * power
            before, hermite = hermite, (grid * hermite - np.sqrt(k) * before) / np.sqrt(k + 1)
        is_exact = np.outer(~self.non_normal, ~self.non_normal) | np.eye(len(result), dtype=bool)
        return np.where(is_exact, self.correlation, result)

    def gaussian(self, rows: slice = slice(None)) -> "Prior":
        """This prior with `rows` replaced by an unbounded normal of the same mean and covariance.

        `rows` must be independent of the other variables.
        """
        marginals = list(self.marginals)
        marginals[rows] = [NormalPrior(m.mean, m.std) for m in marginals[rows]]
        correlation = self.correlation.copy()
        correlation[rows, rows] = self._physical_correlation[rows, rows]
        return Prior(marginals, correlation)

    def lenient_at(self, values: Array) -> "Prior":
        """With normal marginals of the same moments, but where `values` (d,) lie in a long tail.

        In w, a value near the bound of a vague prior would seem to be many standard deviations out.
        """
        if not self.non_normal.any():
            return self
        pulls = np.abs([(values - self.mean) / self.std, self.latent(values[:, None])[:, 0]])
        pairs = zip(self.marginals, pulls[0] > pulls[1] + 1, strict=True)
        marginals = [each if kept else NormalPrior(each.mean, each.std) for each, kept in pairs]
        return Prior(marginals, self.correlation)

    def held_at(self, count: int, values: Array) -> "Prior":
        """With all but the first `count` variables independent, normal and centred on `values`."""
        others = map(NormalPrior, values[count:].tolist(), self.std[count:].tolist())
        correlation = np.eye(len(values))
        correlation[:count, :count] = self.correlation[:count, :count]
        return Prior([*self.marginals[:count], *others], correlation)

    def section(self, rows: slice | IntArray) -> "Prior":
        """The marginal prior of `rows`."""
        marginals = [self.marginals[row] for row in np.arange(len(self.marginals))[rows]]
        return Prior(marginals, self.correlation[rows][:, rows])
