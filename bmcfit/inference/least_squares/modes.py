"""A multistart search for the modes of some variables, at given values of the others.

A mode is a minimum of the cost U. Laplace's approximation gives mode l the mass
Z_l = exp(−U_l)/√det H_l, and so the share Z_l/ΣZ of the probability at the held values.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima, minimise
from bmcfit.inference.least_squares.pushes import Pushes
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import LOG_UNDERFLOW, LOG_ZERO, TINY, normal_cdf

# Tuned, and checked on the trial posteriors of docs/methods.md.
_DISPERSED_STARTS, _DISPERSED_WIDTH = 12, 1.3  # the width is in prior standard deviations
_TOLERANCE, _ITERATIONS = 3e-3, 60  # of each fit
_APART = 4.0  # posterior standard deviations between values that belong to different modes
_CLEAR_GAIN = 0.1  # in the cost, which is far more than two fits of one mode differ by
_NO_SHARE = 1e-20  # below which a mode would not count even with errors twice as large
# Limits of time.
_MOST_MODES, _MOST_COMBINATIONS = 10, 32  # the first besides those of pooled pushes


class SecondaryModes(NamedTuple):
    """The L modes besides the main one, the most probable first."""

    w: Array  # (d, L) each at the held values where it counts most
    main_w: Array  # (d, L) the main mode at those same values
    share: float = 0.0  # P = Σ_l Z_l/ΣZ, averaged over the held values
    moment: float = 0.0  # the same with Z_l (1 + Δ_l²), for a distance of Δ_l standard deviations

    def joined(self, other: "SecondaryModes") -> "SecondaryModes":
        w, main_w = np.hstack([self.w, other.w]), np.hstack([self.main_w, other.main_w])
        return SecondaryModes(w, main_w, self.share + other.share, self.moment + other.moment)


class Followed(NamedTuple):
    """L modes, the main one first, at each of G sets of held values."""

    w: Array  # (d, L, G)
    share: Array  # (L, G) Z_l/ΣZ, which is 0 where the mode has merged with an earlier one
    distance: Array  # (L, G) Δ_l, from the main mode in its standard deviations


class Multistart(NamedTuple):
    """Fits of the variables `rows`. Each column of `held` (d, G) gives values to the others."""

    density: PosteriorDensity
    rows: IntArray

    def _fit(self, starts: Array) -> Minima:
        return minimise(self.density, starts, self.rows, _TOLERANCE, _ITERATIONS)

    def _dispersed(self, held: Array, seed: int) -> Array:
        """Starts that are spread over the prior, at the columns of `held` in turn."""
        normals = Sobol(len(self.rows), 1, seed, "starts").normal(_DISPERSED_STARTS)[:, 0]
        starts = held[:, np.arange(_DISPERSED_STARTS) % held.shape[1]]
        starts[self.rows] = _DISPERSED_WIDTH * normals
        return starts

    def pushes(self, held: Array, seed: int) -> Pushes:
        return Pushes.of(self.density, self.rows, self._dispersed(held, seed)[:, :1])

    def _unpooled(self, pushes: Pushes, pools: Minima, best: Minima) -> list[Minima]:
        """A fit of its own for each pooled push that ended a standard deviation from `best`.

        It starts from `best`, with that one parameter where its pool left it. If one of these is
        better still, all are made again from there.
        """
        is_settled, ends = pools.converged[pushes.pool], pools.w[pushes.moved, pushes.pool]
        ended = pushes._replace(values=np.where(is_settled, ends, pushes.values))
        std = np.zeros(self.density.size)
        std[self.rows] = best.std()[:, 0]
        is_away = np.abs(ends - best.w[pushes.moved, 0]) > std[pushes.moved]
        suspects = pushes.is_pooled & (is_away | ~is_settled)
        if not suspects.any():
            return []
        found = self._fit(ended.alone(suspects).starts(best.w))
        if found.cost.min() < best.cost[0] - _CLEAR_GAIN:
            better = found.take(found.cost.argmin(0, keepdims=True))
            return [*self._unpooled(pushes, pools, better), better]
        return [found]

    def log_share_inside(self, found: Minima) -> Array:
        """(B,) ln Φ(z), where a fit lies z standard deviations inside its tightest bound.

        Least squares takes a prior as normal, and so finds minima where the true one is zero.
        """
        given, taken = self.density.problem.prior, self.density.prior
        unbounded = ((given.low > taken.low) | (given.high < taken.high))[self.rows]
        if not unbounded.any():
            return np.zeros(len(found.cost))
        values = taken.values(found.w)
        room = np.minimum(values - given.low[:, None], given.high[:, None] - values)
        z = ((room / taken.std[:, None])[self.rows] / found.std())[unbounded].min(0)
        # Φ underflows further out, where ln Φ goes on as −z²/2.
        near = np.maximum(z, -30)
        return np.asarray(np.log(normal_cdf(near)) - (z**2 - near**2) / 2)

    def _classify(self, found: Minima, column: IntArray) -> tuple[IntArray, Array]:
        """For each fit, the lowest fit in the same mode; and that mode's share, if it is that fit.

        Fits with the same `column` of held values are in one mode if Δwᵀ H Δw < 1. One that has
        not converged is a mode only if it is already the lowest of its column, or else gets −1.
        """
        unsorted, mode = np.lexsort((found.cost, column)), np.full(len(column), -1)
        while unsorted.size:
            firsts = unsorted[np.diff(column[unsorted], prepend=-1) > 0]
            lowest = np.zeros(column.max() + 1, np.intp)
            lowest[column[firsts]] = firsts
            gap = (found.w - found.w[:, lowest[column]])[self.rows].T
            distance = np.einsum("bi,bij,bj->b", gap, found.hessian[lowest[column]], gap)
            mode = np.where((mode < 0) & (distance < 1), lowest[column], mode)
            unsorted = unsorted[(mode[unsorted] < 0) & found.converged[unsorted]]
        log_mass = found.log_mass() + self.log_share_inside(found)
        counts = (mode == np.arange(len(mode))) & (log_mass > -np.inf)
        top = np.full(column.max() + 1, LOG_ZERO)
        np.maximum.at(top, column[counts], log_mass[counts])
        mass = np.where(counts, np.exp(np.clip(log_mass - top[column], LOG_UNDERFLOW, 0)), 0)
        return mode, mass / (np.bincount(column, mass)[column] + TINY)

    def minima_from(self, starts: Array) -> tuple[Array, Array, float]:
        """The modes (d, L) that `starts` lead to, the most probable first, and their shares.

        Starts must agree in what is held. Last comes the best mode's gain on the first start's.
        """
        found = self._fit(starts)
        _, share = self._classify(found, np.zeros(starts.shape[1], np.intp))
        order = np.argsort(-share, kind="stable")[: max(np.count_nonzero(share > _NO_SHARE), 1)]
        log_mass = found.log_mass()
        return found.w[:, order], share[order], float(log_mass[order[0]] - log_mass[0])

    def from_known(self, known: Array, held: Array) -> tuple[Minima, Array]:
        """`search`, where the physical values of the modes are `known` already."""
        starts = held[:, :1].repeat(known.shape[1], axis=1)
        starts[self.rows] = self.density.prior.starts_at(known)[self.rows]
        found = self._fit(starts)
        if found.cost.min() == np.inf:
            raise self.density.failure(known[:, 0])
        _, share = self._classify(found, np.zeros(known.shape[1], np.intp))
        best, *others = np.argsort(-share, kind="stable")[: max(np.count_nonzero(share), 1)]
        return found.take(slice(best, best + 1)), found.w[:, others]

    def search(self, held: Array, seed: int) -> tuple[Minima, Array]:
        """The most probable mode at the first column of `held`, and others (d, L) at any column."""
        if (known := self.density.problem.minima) is not None:
            return self.from_known(known, held)
        columns, pushes = np.arange(held.shape[1]), self.pushes(held, seed)
        pushed = pushes.starts(held[:, :1])
        in_turn = np.arange(_DISPERSED_STARTS) % len(columns)
        column = np.concatenate([columns, np.zeros(pushed.shape[1], np.intp), in_turn])
        found = self._fit(np.hstack([held, pushed, self._dispersed(held, seed)]))
        cost = np.where(column == 0, found.cost, np.inf)
        if cost.min() == np.inf:
            raise self.density.failure(self.density.prior.values(held[:, :1])[:, 0])
        first_round = len(column)
        if pushes.is_pooled.any():
            pools = found.take(slice(len(columns), len(columns) + pushed.shape[1]))
            lowest = found.take((cost - self.log_share_inside(found)).argmin(0, keepdims=True))
            found = Minima.joined([found, *self._unpooled(pushes, pools, lowest)])
            column = np.pad(column, (0, len(found.cost) - first_round))
        mode, share = self._classify(found, column)
        best = int(np.where(column == 0, share, 0).argmax())
        # A mode that is alone in its column is the main one, moved by the held values.
        has_company = np.bincount(column, share > 0)[column] > 1
        fits = np.arange(len(share))
        others = np.flatnonzero((share > 0) & has_company & (fits != best))
        others = others[np.lexsort((-share[others], column[others] > 0))]
        # Each nuclide may have a mirror. A pool's own mode only combines those of its pushes.
        is_single = (others[:, None] == mode[first_round:]).any(axis=1)
        is_pool = (others[:, None] == len(columns) + pushes.pool[pushes.is_pooled]).any(axis=1)
        is_kept = is_single | (~is_pool & (np.cumsum(~is_single & ~is_pool) <= _MOST_MODES))
        return found.take(slice(best, best + 1)), found.w[:, others[is_kept]]

    def follow(self, modes: Array, held: Array) -> Followed:
        """Fit each of `modes` (d, L), the main one first, at each column of `held`."""
        shape = modes.shape[1], held.shape[1]
        fits = np.arange(shape[0] * shape[1])
        origin, column = np.divmod(fits, shape[1])
        starts = held[:, column]
        starts[self.rows] = modes[self.rows][:, origin]
        found = self._fit(starts)
        mode, share = self._classify(found, column)
        # Where several fits end in one mode, its share goes to the first of them.
        first = fits.copy()
        np.minimum.at(first, mode[mode >= 0], fits[mode >= 0])
        main = found.take(origin == 0)
        offset = (found.w - main.w[:, column])[self.rows] / main.std()[:, column]
        return Followed(
            w=found.w.reshape(-1, *shape),
            share=np.asarray(np.bincount(first, share, len(fits)), float).reshape(shape),
            distance=np.abs(offset).max(0).reshape(shape),
        )

    def weigh(self, modes: Array, held: Array, weights: Array) -> SecondaryModes:
        """`follow` the modes, and average over the weighted columns of `held`."""
        if modes.shape[1] == 1:
            return SecondaryModes(modes[:, :0], modes[:, :0])
        w, share, distance = self.follow(modes, held)
        secondary = share[1:] * weights
        moment = secondary.ravel() @ (1 + distance[1:].ravel() ** 2)
        totals = secondary.sum(1)
        ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        best = secondary.argmax(1)[ranked]
        return SecondaryModes(
            w[:, 1 + ranked, best], w[:, 0, best], float(secondary.sum()), float(moment)
        )

    def recombine(self, modes: Array, mixed: IntArray) -> Array:
        """`modes` (d, L), and those found from other combinations of their values in `mixed`.

        Mirror solutions in k separate parameters make 2ᵏ modes, of which a search finds only some.
        """
        if modes.shape[1] < 3:
            return modes
        covariance, _ = self.density.expand(modes[:, :1], self.rows).conditional(len(self.rows))
        apart = _APART * np.sqrt(covariance[0, mixed, mixed])
        choices: list[list[float]] = [[] for _ in mixed]
        for distinct, values, gap in zip(choices, modes[mixed], apart, strict=True):
            for value in values:
                if all(abs(value - other) > gap for other in distinct):
                    distinct.append(value)
        products = list(itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS))
        starts = modes[:, :1].repeat(len(products), axis=1)
        starts[mixed] = np.transpose(products)
        found = self._fit(starts)
        mode, _ = self._classify(found, np.zeros(len(products), np.intp))
        found = found.take(mode == np.arange(len(mode)))
        candidates = found.w[:, found.cost.argsort()]
        differs = np.abs(candidates[mixed, :, None] - modes[mixed, None]) > apart[:, None, None]
        return np.hstack([modes, candidates[:, differs.any(0).all(1)]])
