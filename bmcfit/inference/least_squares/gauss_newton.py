"""Damped Gauss-Newton (Levenberg-Marquardt) on a whole batch of starting points at once.

With the cost's gradient g and Hessian H, the step is s = −(H + λ)⁻¹ g. The Newton decrement −gᵀs
is its squared length in posterior standard deviations, and twice the gain that is expected of it.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, blocks
from bmcfit.inference.density import LocalCost, PosteriorDensity
from bmcfit.inference.special import TINY

# Tuned, and checked on the trial posteriors of docs/methods.md.
_LONGEST_STEP = 2.0  # in the w of a prior that is not normal, whose map is far from linear
_GOOD_SHORTFALL = 0.3  # a step that misses its expected gain by less has the damping cut
_DAMPING_CUT = 0.25
_WORST_SHORTFALL = 3.0  # limits the rise of the damping after a wild step
_CORRECTION_DAMPING = 10.0  # in units of the curvature along the step that is corrected
_SLOPE_TOLERANCE = 0.1  # of the squared change in ln T′, as a share of the fit's tolerance
_HOPELESS_GAP = 15.0  # in cost above the best of a set: e⁻¹⁵ of that fit's weight
_REACH = 5.0  # times the decrement: the most that a fit is still expected to gain
MOST_STEPS = 200  # a limit of time
# Guards against rounding.
_ROUNDING = 1e-6  # smaller gains are measured by the gradient, since the cost has too few digits
_REAL_RISE = 1e-3  # a rise in the cost that rounding cannot explain


class Minima(NamedTuple):
    """Where B fits of f variables ended."""

    w: Array  # (d, B)
    cost: Array  # (B,), infinite if the start could not be computed
    hessian: Array  # (B, f, f)
    converged: BoolArray
    iterations: int

    @staticmethod
    def joined(parts: Sequence["Minima"]) -> "Minima":
        if len(parts) == 1:
            return parts[0]
        w, *by_fit, iterations = zip(*parts, strict=True)
        cost, hessian, converged = map(np.concatenate, by_fit)
        return Minima(np.hstack(w), cost, hessian, converged, max(iterations))

    def take(self, fits: IntArray | BoolArray | slice) -> "Minima":
        """Some of the fits."""
        w, cost, hessian, converged, iterations = self
        return Minima(w[:, fits], cost[fits], hessian[fits], converged[fits], iterations)

    def log_mass(self) -> Array:
        """(B,) Laplace's approximation ln ∫ exp(−U) dw = −U − ½ ln det H, up to a constant."""
        return np.asarray(-self.cost - 0.5 * np.linalg.slogdet(self.hessian)[1])

    def std(self) -> Array:
        """(f, B) the standard deviations √(H⁻¹)_ii."""
        return np.sqrt(np.abs(np.diagonal(np.linalg.inv(self.hessian), axis1=1, axis2=2))).T


class _Step(NamedTuple):
    """A proposed move of B fits, and what the quadratic model expects of it."""

    move: Array  # (B, f)
    decrement: Array
    gain: Array
    curvature: Array  # along the step, damping included


_Record = TypeVar("_Record", LocalCost, _Step)


def _dot(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("bi,bi->b", a, b))


def _part(record: _Record, kept: BoolArray) -> _Record:
    return type(record)(*(field[kept] for field in record))


def _overwrite(local: LocalCost, where: BoolArray, new: LocalCost) -> None:
    for field, values in zip(local, new, strict=True):
        field[where] = values


class _Batch:
    """One batch of fits. Each leaves the batch as soon as it has ended."""

    def __init__(self, density: PosteriorDensity, start: Array, rows: IntArray) -> None:
        self.density, self.rows = density, rows
        self.non_normal = density.prior.non_normal[rows].nonzero()[0]
        self.w, self.local = start, density.expand(start, rows)
        count = start.shape[1]
        self.active, self.damping = np.arange(count), np.zeros(count)
        hessian = np.empty(self.local.hessian.shape)
        self.found = Minima(start.copy(), self.local.cost.copy(), hessian, np.empty(count, bool), 0)

    def _step(self, local: LocalCost, damping: Array) -> _Step:
        matrix, rows = local.hessian, self.non_normal
        if damping.any():
            matrix = matrix + damping[:, None, None] * np.eye(len(self.rows))
        move: Array = -np.asarray(np.linalg.solve(matrix, local.gradient[:, :, None]))[:, :, 0]
        decrement = -_dot(local.gradient, move)
        gain, curvature = 0.5 * decrement, decrement / (_dot(move, move) + TINY)
        if rows.size:
            fraction = _LONGEST_STEP / np.abs(move[:, rows]).max(1, initial=_LONGEST_STEP)
            gain *= fraction * (2 - fraction)
            move *= fraction[:, None]
            # With b = T″/T′ constant, ln(1 + b s)/b moves x by the T′s that the step s meant.
            growth = np.maximum(local.bend[:, rows] * move[:, rows], -0.5) + 1e-30
            move[:, rows] *= np.log1p(growth) / growth
        return _Step(move, decrement, gain, curvature)

    def _converged(self, step: _Step, tolerance: float) -> BoolArray:
        # The prior's Hessian is about 1, so this bounds the undamped decrement.
        converged = step.decrement * (1 + self.damping) < tolerance
        if self.non_normal.size:
            converged &= ((self.local.bend * step.move) ** 2).max(1) < _SLOPE_TOLERANCE * tolerance
        return np.asarray(converged)

    def _hopeless(self, step: _Step, together: int) -> BoolArray:
        """The fits that will stay far above the best of their set, and so have no weight."""
        cost = self.found.cost
        cost[self.active] = self.local.cost
        best = np.minimum.reduceat(cost, np.arange(0, len(cost), together))[self.active // together]
        reachable = self.local.cost - _REACH * step.decrement * (1 + self.damping)
        return np.asarray(reachable > best + _HOPELESS_GAP)

    def _retire(self, done: BoolArray, converged: BoolArray, step: _Step) -> None:
        """Record the fits that are done. A converged one takes its last step unchecked."""
        local, ended, taken = _part(self.local, done), self.active[done], converged[done]
        move, w, hessian = (
            np.where(taken[:, None], step.move[done], 0),
            self.w[:, done],
            local.hessian,
        )
        w[self.rows] += move.T
        if self.non_normal.size:
            # The data's part of the Hessian scales with T′, which the step has changed.
            prior = self.density.prior.precision[self.rows[:, None], self.rows]
            ratio = np.exp(np.clip(local.bend * move, -1, 1))
            hessian = prior + (hessian - prior) * ratio[:, None] * ratio[:, :, None]
        self.found.w[:, ended], self.found.hessian[ended] = w, hessian
        self.found.cost[ended] = local.cost - np.where(taken, step.gain[done], 0)
        self.found.converged[ended] = taken & (local.cost < np.inf)

    def _advance(self, step: _Step, tolerance: float) -> None:
        """Try the step, keep it where it gains, and adapt the damping."""
        local, trial = self.local, self.w.copy()
        trial[self.rows] += step.move.T
        ahead = self.density.expand(trial, self.rows)
        fall = local.cost - ahead.cost
        if tolerance < _ROUNDING:
            by_gradient = -0.5 * _dot(local.gradient + ahead.gradient, step.move)
            fall = np.where((step.gain < _ROUNDING) & (fall > -_REAL_RISE), by_gradient, fall)
        # A second-order correction: a long step leaves a curved valley, and a short one returns.
        astray = (fall < -step.gain) & (ahead.cost < np.inf) & (step.gain > _ROUNDING)
        if astray.any():
            back = self._step(_part(ahead, astray), _CORRECTION_DAMPING * step.curvature[astray])
            trial[self.rows[:, None], astray] += back.move.T
            _overwrite(ahead, astray, self.density.expand(trial[:, astray], self.rows))
            fall[astray] = (local.cost - ahead.cost)[astray]
        refused = ~(fall > 0)
        if refused.any():
            trial[:, refused] = self.w[:, refused]
            _overwrite(ahead, refused, _part(local, refused))
        # The shortfall in gain measures the curvature that the quadratic model lacks.
        shortfall = np.minimum(1 - fall / step.gain, _WORST_SHORTFALL)
        raised = self.damping + shortfall * step.curvature
        self.damping = np.where(shortfall < _GOOD_SHORTFALL, _DAMPING_CUT * self.damping, raised)
        self.w, self.local = trial, ahead

    def run(self, tolerance: float, limit: int, together: int) -> Minima:
        for iteration in range(1, limit + 1):
            step = self._step(self.local, self.damping)
            converged = self._converged(step, tolerance)
            if together > 1:
                converged |= self._hopeless(step, together)
            done = converged | (iteration == limit)
            if done.any():
                self._retire(done, converged, step)
                if done.all():
                    break
                left = ~done
                self.active, self.damping = self.active[left], self.damping[left]
                self.w, self.local, step = (
                    self.w[:, left],
                    _part(self.local, left),
                    _part(step, left),
                )
            self._advance(step, tolerance)
        return self.found._replace(iterations=iteration)


def minimise(
    density: PosteriorDensity,
    start: Array,
    rows: IntArray,
    tolerance: float,
    limit: int = MOST_STEPS,
    together: int = 1,
) -> Minima:
    """Minimise the cost over the variables `rows` from each column of `start` (d, B).

    A fit ends once its next step is under √tolerance standard deviations, or after `limit` steps.
    If each run of `together` columns is weighed as a set, its hopeless fits end sooner. They are
    few but slow, and would otherwise keep small batches going.
    """
    size = density.batch_for(density.span(rows))
    batches = [start[:, part] for part in blocks(start.shape[1], size)]
    parts = density.run.map(
        lambda batch: _Batch(density, batch, rows).run(tolerance, limit, together), batches
    )
    return Minima.joined(parts)
