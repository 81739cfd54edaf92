"""Starts for fits, with one model parameter at a time pushed far out.

That finds a mirror solution in one parameter. From a random start, other parameters would fall
into their own mirrors and hide it. Among many parameters, pushes share fits as in Dorfman's pooled
testing: only one that does not return from its pool needs a fit of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.inference.density import PosteriorDensity

# Tuned, and checked on the trial posteriors of docs/methods.md.
PUSH = 5.0  # prior standard deviations by which one parameter at a time is displaced
_NON_NORMAL_PUSH = 2.5  # a prior that is not normal has little room beyond this
# Limits of time.
_MOST_UNPOOLED = 16  # parameters: for fewer, a second round of fits costs more than pools save
_MOST_POOLS = 32  # for each sign, above which parameters that act together must share them too


class Pushes(NamedTuple):
    """Push i sets the variable `moved[i]` to `values[i]`, in the fit number `pool[i]`."""

    moved: IntArray
    values: Array
    pool: IntArray

    @classmethod
    def of(cls, density: PosteriorDensity, rows: IntArray, typical: Array) -> "Pushes":
        """Of each model parameter in `rows`, to ±PUSH. `typical` (d, 1) is no special point."""
        model_rows = density.problem.model_rows
        inputs = np.flatnonzero(np.isin(np.arange(density.size), rows, kind="table")[model_rows])
        inputs = inputs[model_rows[inputs].argsort()]
        group = np.arange(len(inputs))
        if len(inputs) > _MOST_UNPOOLED:
            density.run.evaluations += 1
            _, jacobian = density.rough_model.linearise(density.prior.values(typical)[model_rows])
            group = _separate_groups(jacobian[inputs, :, 0] != 0)
            if group.max() >= _MOST_POOLS:
                group %= math.isqrt(len(inputs))
        moved, pool = model_rows[inputs].repeat(2), np.add.outer(2 * group, [0, 1]).ravel()
        return cls(moved, np.tile([1.0, -1.0], len(inputs)), pool).reaching(PUSH, density)

    def reaching(self, distance: float, density: PosteriorDensity) -> "Pushes":
        """The same pushes, to so many prior standard deviations."""
        distances = np.where(density.prior.non_normal[self.moved], _NON_NORMAL_PUSH, distance)
        return self._replace(values=np.copysign(distances, self.values))

    @property
    def is_pooled(self) -> BoolArray:
        """Which pushes share their fit."""
        return np.asarray(np.bincount(self.pool)[self.pool] > 1)

    def alone(self, chosen: BoolArray) -> "Pushes":
        """Some of them, each in a fit of its own."""
        return Pushes(self.moved[chosen], self.values[chosen], np.arange(np.count_nonzero(chosen)))

    def starts(self, point: Array) -> Array:
        """(d, pools) pushed copies of `point` (d, 1)."""
        starts = point.repeat(self.pool.max(initial=-1) + 1, axis=1)
        starts[self.moved, self.pool] = self.values
        return starts

    def own_excess(self, density: PosteriorDensity, w: Array) -> Array:
        """χ² − N of the experiments that each push alone moves in its pool, at `w` (d, pools)."""
        terms = density.problem.terms
        depends = np.zeros((len(terms), density.size), bool)
        for row, term in zip(depends, terms, strict=True):
            row[term.rows] = True
        moves = depends[:, self.moved]
        is_own = moves & (moves @ np.eye(w.shape[1])[self.pool] == 1)[:, self.pool]
        excess = density.chi2(w)[1] - [[term.points] for term in terms]
        return np.asarray(excess[:, self.pool].sum(axis=0, where=is_own))


def _separate_groups(moves: BoolArray) -> IntArray:
    """A group for each of p parameters, such that no two in a group move the same output.

    `moves` (p, K) says which they move. Each joins the first group that it can, so that a group
    holds one parameter of every nuclide.
    """
    taken, group = np.zeros_like(moves), np.empty(len(moves), np.intp)
    for index, outputs in enumerate(moves):
        group[index] = taken[: index + 1, outputs].any(axis=1).argmin()
        taken[group[index]] |= outputs
    return group
