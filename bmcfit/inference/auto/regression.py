"""The minimum of the inner variables, predicted from the pilots' fits without one of its own.

If the data are nearly linear in the inner variables, one Gauss-Newton step from a guess v₁ is a
fixed linear function of the model's outputs there. So the minima are regressed on those outputs,
on the variables and their squares, and on the products of a few parameters:

    v₁ = A (1, u, θ)        v̂ = B (1, w, w², w_i w_j, σ(w))  at  w = (u, v₁, θ)

That needs one run of the model and no derivatives. It takes the fit's place if it is close enough,
with one mean Hessian or else with one that is regressed on the same features. Otherwise it starts
the fit. With no pivots, or a model of thousands of outputs, v̂ is only a quadratic in u and θ.
As ever, a poor proposal costs only efficiency.
"""

from copy import copy
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.auto.laplace import Laplace
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima
from bmcfit.inference.moments import resample
from bmcfit.inference.stand_in import has_stand_in

# Tuned on the reference cases and on first decks from real data. They steer only the effort.
_TEMPERING = 0.3  # the power of the weights with which fits count, so that the tails do too
_FITS_PER_FEATURE, _TESTED_FITS = 4, 192
_FEW_OUTPUTS, _MOST_OUTPUTS = 100, 1000
_FITS_PER_HELD_FEATURE, _FEW_TESTED_FITS = 2, 24
_MARGIN = 0.5  # of the range of the known minima, beyond which none is predicted
_MOST_PAIRED = 12  # parameters: the products of more would need too many fits
_RIDGE = 1e-10  # for standardised features, of which many outputs are nearly the same
# Their sum is allowed with no fits. Above it, rare large weights cost more than the fits save.
_DIVERGENCE, _DIVERGENCE_PER_VARIABLE = 0.1, 0.015


def _pairs(density: PosteriorDensity) -> tuple[IntArray, IntArray]:
    """The parameters whose products are features."""
    n = density.problem.n
    return np.triu_indices(n if n <= _MOST_PAIRED else 0, 1)


def fits_needed(density: PosteriorDensity, pivots: int) -> int:
    """To learn from."""
    if has_costly_model(density) or not pivots:
        held = len(density.drawn) + pivots
        return _FITS_PER_HELD_FEATURE * (held + len(_held_pairs(held)[0]))
    features = 2 * len(density.varied) + len(_pairs(density)[0]) + density.problem.outputs
    return _FITS_PER_FEATURE * features


class _Regression:
    """The linear function of features (q, B) that fits `targets` (t, B) best, within their range.

    The `weights` sum to 1.
    """

    def __init__(self, features: Array, targets: Array, weights: Array) -> None:
        centre, mean = (features @ weights)[:, None], (targets @ weights)[:, None]
        std = np.sqrt((features - centre) ** 2 @ weights)
        scale = 1 / np.where(std > 1e-12 * np.abs(centre[:, 0]), std, np.inf)
        z = (features - centre) * scale[:, None]
        gram = z * weights @ z.T + _RIDGE * np.eye(len(z))
        self._slopes = np.linalg.solve(gram, z * weights @ (targets - mean).T).T * scale
        self._intercept = mean - self._slopes @ centre
        low, high = targets.min(1, keepdims=True), targets.max(1, keepdims=True)
        self._limits = low - _MARGIN * (high - low), high + _MARGIN * (high - low)

    def __call__(self, features: Array) -> Array:
        return np.asarray(np.clip(self._slopes @ features + self._intercept, *self._limits))


class _Predictor:
    """The minimum and the Hessian at latent points (d, B), as learned from weighted `fits`."""

    def __init__(self, laplace: Laplace, fits: Minima, weights: Array) -> None:
        self._density, self._inner, self._held = laplace.density, laplace.inner, laplace.held
        # The outputs are nearly collinear, so the regression would magnify a change of stand-in.
        self._model = laplace.density.rough_model
        self._first = _Regression(fits.w[self._held], fits.w[self._inner], weights)
        self._learned = self.features(fits.w), fits.hessian, weights
        self.minimum = _Regression(self._learned[0], fits.w[self._inner], weights)
        """v̂ (f, B) from the features."""
        self._below = np.tril_indices(len(self._inner), -1)

    def features(self, w: Array) -> Array:
        w, density = w.copy(), self._density
        w[self._inner] = self._first(w[self._held])
        density.run.evaluations += w.shape[1]
        outputs = self._model(density.prior.values(w)[density.problem.model_rows])
        varied, (first, second) = w[density.varied], _pairs(density)
        outputs = np.nan_to_num(outputs, posinf=0, neginf=0)
        return np.vstack([varied, varied * varied, w[first] * w[second], outputs])

    def __call__(self, w: Array) -> Array:
        return self.minimum(self.features(w))

    @cached_property
    def _factors(self) -> _Regression:
        """ln D and the part of U below its unit diagonal, in H = U D² Uᵀ. Any give a definite H."""
        features, hessians, weights = self._learned
        roots = np.linalg.cholesky(hessians)
        diagonal = np.diagonal(roots, axis1=1, axis2=2)
        below = (roots / diagonal[:, None])[:, *self._below]
        return _Regression(features, np.hstack([np.log(diagonal), below]).T, weights)

    def hessians(self, features: Array) -> Array:
        """(B, f, f)"""
        factors, f = self._factors(features).T, len(self._inner)
        roots = np.tile(np.eye(f), (len(factors), 1, 1))
        roots[:, *self._below] = factors[:, f:]
        roots *= np.exp(factors[:, None, :f])
        return np.asarray(roots @ roots.mT)


class _HeldPredictor(_Predictor):
    """The same as a quadratic in the held variables alone, which a few fits are enough to learn."""

    def __init__(self, laplace: Laplace, fits: Minima, weights: Array) -> None:
        self._held = laplace.held
        self._learned = self.features(fits.w), fits.hessian, weights
        self.minimum = _Regression(self._learned[0], fits.w[laplace.inner], weights)
        self._inner, self._below = laplace.inner, np.tril_indices(len(laplace.inner), -1)

    def features(self, w: Array) -> Array:
        held = w[self._held]
        first, second = _held_pairs(len(held))
        return np.vstack([held, held[first] * held[second]])


def _held_pairs(count: int) -> tuple[IntArray, IntArray]:
    return np.triu_indices(count) if count <= _MOST_PAIRED else (np.arange(count), np.arange(count))


def has_costly_model(density: PosteriorDensity) -> bool:
    """Whether the model has too many outputs to regress on, and its derivatives cost much."""
    return density.problem.outputs > _MOST_OUTPUTS


class Amortised(Laplace):
    """Laplace's approximation with a predicted minimum and Hessian."""

    def __init__(self, laplace: Laplace, predictor: _Predictor) -> None:
        vars(self).update(vars(laplace))
        self._predictor = predictor

    def _hessians(self, features: Array) -> Array:
        return self._predictor.hessians(features)

    def centres(self, w: Array, together: int = 1) -> Minima:
        w, count, features = w.copy(), w.shape[1], self._predictor.features(w)
        w[self.inner] = self._predictor.minimum(features)
        return Minima(w, np.full(count, np.nan), self._hessians(features), np.ones(count, bool), 0)

    def fit(self, w: Array, together: int = 1, tolerance: float = 0.0) -> Minima:
        found = self.centres(w)
        return found._replace(cost=-self.density.log_density(found.w)[0])


class _OneHessian(Amortised):
    """The same with one `hessian` (f, f) for every draw, which is cheaper still."""

    def __init__(self, laplace: Laplace, predictor: _Predictor, hessian: Array) -> None:
        super().__init__(laplace, predictor)
        self._hessian, root = hessian, np.linalg.cholesky(hessian)
        self._inverse_root = np.linalg.inv(root).T
        self._log_volume = -np.log(root.diagonal()).sum()

    def _hessians(self, features: Array) -> Array:
        return np.broadcast_to(self._hessian, (features.shape[1], *self._hessian.shape))

    def _displace(self, fits: Minima, steps: Array) -> tuple[Array, Array]:
        w = fits.w[:, None].repeat(steps.shape[1], axis=1)
        w[self.inner] += np.tensordot(self._inverse_root, steps, 1)
        return w, np.full(steps.shape[1:], self._log_volume)


def fits_to_make(density: PosteriorDensity) -> int:
    """For a regression on θ alone, with those that test it. It is 0 if fits are too cheap."""
    is_cheap = has_stand_in(density.model) or density.problem.outputs < _FEW_OUTPUTS
    return 0 if is_cheap or not density.drawn.size else fits_needed(density, 0) + _FEW_TESTED_FITS


def cheapest(
    laplace: Laplace, other: Laplace, fits: Minima, weights: Array, seed: int, together: int = 1
) -> Laplace:
    """`laplace` with a regression on its weighted `fits`, or `other` if that guesses better.

    They are tested far into the tails, on fits that the regression has not seen. Each run of
    `together` fits shares its θ, which it must not have seen either.
    """
    weights = np.where(fits.converged, weights, 0)
    if np.count_nonzero(weights) < fits_needed(laplace.density, len(laplace.pivots)):
        return other
    # From the other end, since `other` may know the fits that come first in such a choice.
    is_costly = has_costly_model(laplace.density) or not laplace.pivots.size
    count = _FEW_TESTED_FITS if is_costly else _TESTED_FITS
    tested = len(weights) - 1 - resample(np.sqrt(weights[::-1]), count)
    exact, hessian = fits.take(tested), np.tensordot(weights / weights.sum(), fits.hessian, 1)
    group = np.arange(len(weights)) // together
    weights[np.isin(group, group[tested], kind="table")] = 0
    (learned,) = weights.nonzero()
    weights = weights[learned] ** _TEMPERING
    started = copy(laplace)
    started.guess = predictor = (_HeldPredictor if is_costly else _Predictor)(
        laplace, fits.take(learned), weights / weights.sum()
    )

    def gaps(each: Laplace) -> Array:
        """The squared distance of each guess from its minimum, in standard deviations."""
        guessed = exact.w.copy()
        guessed[each.inner] = each.guess(exact.w)
        steps = (guessed - exact.w)[laplace.inner].T
        return np.asarray(np.einsum("bi,bij,bj->b", steps, exact.hessian, steps))

    missed, allowed = gaps(started), _DIVERGENCE + _DIVERGENCE_PER_VARIABLE * len(laplace.inner)
    # The divergence alone would understate a wide miss, whose draws never meet the posterior.
    if missed.mean() <= allowed:
        for amortised in (_OneHessian(started, predictor, hessian), Amortised(started, predictor)):
            centres = amortised.centres(exact.w)._replace(cost=exact.cost)
            if amortised.divergence(centres, seed) <= allowed:
                return amortised
    return started if np.log1p(missed).mean() <= np.log1p(gaps(other)).mean() else other
