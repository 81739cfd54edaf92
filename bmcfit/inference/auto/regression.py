"""The minimum of the inner variables, predicted from the pilots' fits without one of its own.

If the data are nearly linear in the inner variables, one Gauss-Newton step from a guess v₁ is a
fixed linear function of the model's outputs there. So the minima are regressed on those outputs,
and on the variables and their squares:

    v₁ = A (1, u, θ)        v̂ = B (1, w, w², σ(w))  at  w = (u, v₁, θ)

That needs one run of the model and no derivatives. It starts a fit, or if the Hessian hardly
changes either, it takes the fit's place. As ever, a poor proposal costs only efficiency.
"""

from copy import copy

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.auto.laplace import Laplace
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima
from bmcfit.inference.moments import resample

# Tuned on the reference cases and on first decks from real data. They steer only the effort.
_TEMPERING = 0.3  # the power of the weights with which fits count, so that the tails do too
_FITS_PER_FEATURE, _TESTED_FITS = 4, 192
_MARGIN = 0.5  # of the range of the known minima, beyond which none is predicted
_RIDGE = 1e-10  # for standardised features, of which many outputs are nearly the same
# Their sum is allowed with no fits. Above it, rare large weights cost more than the fits save.
_DIVERGENCE, _DIVERGENCE_PER_VARIABLE = 0.1, 0.015


def fits_needed(density: PosteriorDensity) -> int:
    """To learn from."""
    return _FITS_PER_FEATURE * (2 * len(density.varied) + density.problem.outputs)


def _regression(features: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """The slopes (f, q) and the intercept (f, 1), for features (q, B) and weights that sum to 1."""
    centre, mean = (features @ weights)[:, None], (targets @ weights)[:, None]
    std = np.sqrt((features - centre) ** 2 @ weights)
    scale = 1 / np.where(std > 1e-12 * np.abs(centre[:, 0]), std, np.inf)
    z = (features - centre) * scale[:, None]
    gram = z * weights @ z.T + _RIDGE * np.eye(len(z))
    slopes = np.linalg.solve(gram, z * weights @ (targets - mean).T).T * scale
    return slopes, mean - slopes @ centre


class _Regression:
    """v̂ (f, B) from latent points (d, B), as learned from the minima `w` with these weights."""

    def __init__(self, laplace: Laplace, w: Array, weights: Array) -> None:
        self._density, self._inner, self._held = laplace.density, laplace.inner, laplace.held
        minima = w[self._inner]
        low, high = minima.min(1, keepdims=True), minima.max(1, keepdims=True)
        self._limits = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
        self._first = _regression(w[self._held], minima, weights)
        self._second = _regression(self._features(w), minima, weights)

    def _features(self, w: Array) -> Array:
        w, (slopes, intercept), density = w.copy(), self._first, self._density
        w[self._inner] = np.clip(slopes @ w[self._held] + intercept, *self._limits)
        outputs = density.outputs(density.prior.values(w), is_rough=True)
        varied = w[density.varied]
        return np.vstack([varied, varied * varied, np.nan_to_num(outputs, posinf=0, neginf=0)])

    def __call__(self, w: Array) -> Array:
        slopes, intercept = self._second
        return np.asarray(np.clip(slopes @ self._features(w) + intercept, *self._limits))


class Amortised(Laplace):
    """Laplace's approximation at `laplace`'s guess, with one `hessian` (f, f) for every draw."""

    def __init__(self, laplace: Laplace, hessian: Array) -> None:
        vars(self).update(vars(laplace))
        self._hessian, root = hessian, np.linalg.cholesky(hessian)
        self._inverse_root = np.linalg.inv(root).T
        self._log_volume = -np.log(root.diagonal()).sum()

    def centres(self, w: Array, together: int = 1) -> Minima:
        w, count = w.copy(), w.shape[1]
        w[self.inner] = self.guess(w)
        hessians = np.broadcast_to(self._hessian, (count, *self._hessian.shape))
        return Minima(w, np.full(count, np.nan), hessians, np.ones(count, bool), 0)

    def fit(self, w: Array, together: int = 1, tolerance: float = 0.0) -> Minima:
        found = self.centres(w)
        return found._replace(cost=-self.density.log_density(found.w)[0])

    def _displace(self, fits: Minima, steps: Array) -> tuple[Array, Array]:
        w = fits.w[:, None].repeat(steps.shape[1], axis=1)
        w[self.inner] += np.tensordot(self._inverse_root, steps, 1)
        return w, np.full(steps.shape[1:], self._log_volume)


def cheapest(laplace: Laplace, other: Laplace, fits: Minima, weights: Array, seed: int) -> Laplace:
    """`laplace` with a regression on its weighted `fits`, or `other` if that guesses better.

    They are tested far into the tails, on fits that the regression has not seen.
    """
    weights = np.where(fits.converged, weights, 0)
    if np.count_nonzero(weights) < fits_needed(laplace.density):
        return other
    # From the other end, since `other` may know the fits that come first in such a choice.
    tested = len(weights) - 1 - resample(np.sqrt(weights[::-1]), _TESTED_FITS)
    exact, hessian = fits.take(tested), np.tensordot(weights / weights.sum(), fits.hessian, 1)
    weights[tested] = 0
    (learned,) = weights.nonzero()
    weights = weights[learned] ** _TEMPERING
    started = copy(laplace)
    started.guess = _Regression(laplace, fits.w[:, learned], weights / weights.sum())
    amortised = Amortised(started, hessian)
    centres = amortised.centres(exact.w)._replace(cost=exact.cost)
    allowed = _DIVERGENCE + _DIVERGENCE_PER_VARIABLE * len(laplace.inner)
    if amortised.divergence(centres, seed) <= allowed:
        return amortised

    def distance(each: Laplace) -> float:
        guessed = exact.w.copy()
        guessed[each.inner] = each.guess(exact.w)
        gaps = (guessed - exact.w)[laplace.inner].T
        return float(np.log1p(np.einsum("bi,bij,bj->b", gaps, exact.hessian, gaps)).mean())

    return min(started, other, key=distance)
