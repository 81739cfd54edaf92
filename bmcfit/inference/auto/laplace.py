"""q(v | u, θ), the proposal for the inner variables: Laplace's approximation, with wider tails.

For each draw of the pivots u and of θ, a fit finds the minimum v̂ of the cost, and the Hessian
H = L Lᵀ there. A unit normal z is stretched to s = (1 − c a²) sinh(a z)/a, and gives the
antithetic pair v = v̂ ± L⁻ᵀ s. A variable whose prior is not normal is also skewed by `warp`.
"""

import math
from collections.abc import Callable

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.auto.marginals import MarginalMaps, learn_maps
from bmcfit.inference.auto.warp import SMALLEST_SLOPE, warp
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima, minimise
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import LOG_UNDERFLOW, relative_exp

# Derived by quadrature: for a normal posterior, the stretch a gives the weights a variance of less
# than a⁴/1.2 for each variable, and this c makes it least at a = 0.4.
_STRETCH_FACTOR, _NARROWING = 1.2, 0.3
# Tuned, and checked on the trial posteriors of docs/methods.md.
_TOLERANCE, _ITERATIONS = 0.3, 25  # of each fit, which may be rough since the weights are exact
_PLACING_TOLERANCE = 0.1
_LONGEST_GUESS = 6.0  # in the w of a prior that is not normal
_NUISANCE_METRIC = 0.1  # θ counts less than u in choosing a start, as it acts almost linearly
_TEST_VARIANCE = 0.6  # sets the stretch of the draws that measure the divergence
_TEST_PAIRS, _TEST_PAIRS_PER_FIT = 256, 8  # the fewest


class Laplace:
    """Fits and draws for one choice of pivots. Fits start from the `known` minima (d, L)."""

    def __init__(self, density: PosteriorDensity, pivots: IntArray, known: Array) -> None:
        self.density, self.pivots, self._known = density, pivots, known
        self.held = np.concatenate([pivots, density.drawn])
        inner = np.delete(density.free, pivots)
        local = density.expand(known, np.concatenate([inner, self.held]))
        covariance, response = local.conditional(len(inner))
        # The most skewed variable comes last, and so is drawn first, for the others to follow.
        skew = (local.bend[:, : len(inner)] ** 2 + 1) * np.diagonal(covariance, axis1=1, axis2=2)
        skew = np.where(density.prior.non_normal[inner], skew.mean(0), 0)
        order = np.argsort(skew, kind="stable")
        self.inner, self._response = inner[order], response[:, order]
        self._metric = np.full((len(self.held), 1), _NUISANCE_METRIC)
        self._metric[: len(pivots), 0] = 1 / (known[pivots].std(axis=1) + 1e-12)
        self.guess: Callable[[Array], Array] = self._from_nearest
        """Where the fit at each of (d, B) starts, (f, B)."""
        self.maps: MarginalMaps | None = None

    def learn_marginals(self, fits: Minima, seed: int) -> None:
        """Correct the steps' distributions, as they are at some of these typical fits."""

        def log_density(steps: Array) -> Array:
            w, log_jacobian = self._displace(
                fits.take(np.arange(steps.shape[2]) % len(fits.cost)), steps
            )
            logs = self.density.log_density(w.reshape(len(w), -1))[0]
            return np.asarray(logs.reshape(w.shape[1:]) + log_jacobian)

        self.maps = learn_maps(log_density, len(self.inner), seed)

    def _from_nearest(self, w: Array) -> Array:
        """v̂ of the nearest known minimum, plus its linear response to the change in u and θ."""
        held, known = w[self.held], self._known[self.held]
        if known.shape[1] == 1:
            start, shift = self._known[self.inner], self._response[0] @ (held - known)
        else:
            places, points = (self._metric * (each - known[:, :1]) for each in (known, held))
            nearest = (points.T @ places - 0.5 * (places**2).sum(0)).argmax(1)
            start = self._known[self.inner][:, nearest]
            shift = np.einsum("bih,hb->ib", self._response[nearest], held - known[:, nearest])
        non_normal = self.density.prior.non_normal[self.inner]
        length = np.abs(shift[non_normal]).max(0, initial=_LONGEST_GUESS)
        return np.asarray(start + shift * (_LONGEST_GUESS / length))

    def fit(self, w: Array, together: int = 1, tolerance: float = _TOLERANCE) -> Minima:
        """The minima over the inner variables, at the pivots and θ of each column of (d, B).

        Each run of `together` columns, a power of two, shares its θ.
        """
        count = w.shape[1]
        if not self.inner.size:
            cost = -self.density.log_density(w)[0]
            return Minima(w, cost, np.empty((count, 0, 0)), np.ones(count, bool), 0)
        w = w.copy()
        w[self.inner] = self.guess(w)
        return minimise(self.density, w, self.inner, tolerance, _ITERATIONS, together)

    def place(self, w: Array) -> Minima:
        """Rougher minima, which only place a mode. Their tolerance is for each variable."""
        return self.fit(w, tolerance=max(_TOLERANCE, _PLACING_TOLERANCE * len(self.inner)))

    def centres(self, w: Array, together: int = 1) -> Minima:
        """The same for `draw`, which does not need their costs."""
        return self.fit(w, together)

    def _displace(self, fits: Minima, steps: Array) -> tuple[Array, Array]:
        """Latent points v̂ + L⁻ᵀ s (d, K, B) for the `steps` s (f, K, B), and ln |∂v/∂s|.

        This is back substitution, from the last variable to the first:

            Δ_k = (s_k − Σ_(j>k) L_jk Δ_j) / L_kk,    where `rest` holds the bracket.

        A variable whose prior is not normal has warp(s_k) in place of s_k. The data are nearly
        linear in physical values, so the others then follow its physical move Δx/T′ and not Δ_k.
        """
        prior, rest = self.density.prior, steps.copy()
        root = np.linalg.cholesky(fits.hessian).transpose(1, 2, 0).copy()
        w = fits.w[:, None].repeat(steps.shape[1], axis=1)
        log_jacobian = np.zeros(steps.shape[1:]) - np.log(np.diagonal(root)).sum(1)
        for k, row in reversed(list(enumerate(self.inner))):
            if prior.non_normal[row] and np.count_nonzero(prior.correlation[row]) == 1:
                marginal = prior.marginals[row]
                warped, derivative = warp(marginal, fits.w[row], root[k, k] ** 2, steps[k])
                log_jacobian += np.log(derivative)
                w[row] += (rest[k] + warped - steps[k]) / root[k, k]
                centre, slope, _ = marginal.map(fits.w[row])
                move = (marginal.map(w[row]).value - centre) / np.maximum(slope, SMALLEST_SLOPE)
            else:
                move = rest[k] / root[k, k]
                w[row] += move
            rest[:k] -= root[k, :k, None] * move
        return w, log_jacobian

    def stretch_for(self, variance: float) -> float:
        """The stretch a that adds no more than this to the variance of the weights."""
        return float((_STRETCH_FACTOR * variance / max(len(self.inner), 1)) ** 0.25)

    def draw(self, fits: Minima, normals: Array, stretch: float) -> tuple[Array, Array, Array]:
        """A pair of draws for each of the `normals` z (f, P, B).

        Returns the physical values (d, 2P, B), then −U − ln q(v | u, θ) (2P, B), and then the same
        as it would be for an exactly normal posterior of unit mass.
        """
        steps, log_inverse_q = normals, 0.5 * (normals * normals).sum(0)
        if stretch:
            core = 1 - _NARROWING * stretch**2
            steps = np.sinh(stretch * normals) * (core / stretch)
            log_inverse_q += np.log(core * np.cosh(stretch * normals)).sum(0)
        if_normal = log_inverse_q - 0.5 * (steps * steps).sum(0)
        steps = np.concatenate([steps, -steps], axis=1)
        steps, of_maps = self.maps(steps) if self.maps else (steps, 0.0)
        w, log_jacobian = self._displace(fits, steps)
        log_jacobian += of_maps
        log_density, values = self.density.log_density(w.reshape(len(w), -1))
        log_ratio = log_density.reshape(w.shape[1:]) + np.tile(log_inverse_q, (2, 1)) + log_jacobian
        return values.reshape(w.shape), log_ratio, np.tile(if_normal, (2, 1))

    def divergence(self, fits: Minima, seed: int) -> float:
        """The χ² divergence E_g[(p/g − 1)²] of the inner posterior p from its approximation g.

        The draws are stretched much further than usual, since g's own would hide what it misses.
        """
        f, count = len(self.inner), len(fits.cost)
        if not f:
            return 0.0
        pairs = max(_TEST_PAIRS_PER_FIT, _TEST_PAIRS // count)
        normals = Sobol(f, 1, seed, f"divergence {f}").normal(pairs * count)
        normals = normals.reshape(f, count, pairs).transpose(0, 2, 1)
        _, log_ratio, if_normal = self.draw(fits, normals, self.stretch_for(_TEST_VARIANCE))
        weights = np.exp(np.maximum(if_normal, LOG_UNDERFLOW / 2))
        weights /= weights.sum()
        log_p_over_g = log_ratio - if_normal - fits.log_mass()
        if not np.isfinite(log_p_over_g.max()):
            return math.inf
        p_over_g = relative_exp(log_p_over_g)
        p_over_g /= (weights * p_over_g).sum()
        return float((weights * (p_over_g - 1) ** 2).sum())
