"""Which variables to take as pivots next: those that change the data's information the most.

In a linear model the information I = Gᵀ My⁻¹ G is the same everywhere. So each variable j is moved
by ±h_j, and c_ij is the sum over both moves of |Δ ln(1 + I_ii h_i²)|. Its curvature is then
c_jj + ½ max c_ij, over i ≠ j.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, standard_deviations
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.moments import correlation

# Tuned, and checked on the trial posteriors of docs/methods.md.
_STEP = 2.0  # h, in standard deviations, or else half the way to the furthest other point
_CLEARLY_CURVED = 0.4  # of the largest curvature
_CORRELATED = 0.5
_NEARLY_LINEAR = 0.25  # c, below which the curvature of the priors' maps is counted too
_UNDEFINED = 10.0  # c, where the model has no value


def _changes(density: PosteriorDensity, centre: Array, rows: IntArray, steps: Array) -> Array:
    """c (f, f). A prior's map cannot make a second mode, so the likelihood's own c comes first."""
    f = len(rows)
    w = centre.repeat(2 * f + 1, axis=1)
    w[rows, :-1] += np.hstack([np.diag(steps), -np.diag(steps)])
    values, slope, _ = density.prior.map(w)
    batches = (values[:, part] for part in blocks(w.shape[1], density.batch))
    diagonals = [density.expand_likelihood(batch).information[rows, rows] for batch in batches]

    def changes(slopes: Array) -> Array:
        level = np.log1p(np.hstack(diagonals) * (slopes * steps[:, None]) ** 2)
        up, down = np.hsplit(np.abs(level[:, :-1] - level[:, -1:]), 2)
        return np.asarray(np.nan_to_num(up + down, nan=_UNDEFINED))

    of_likelihood = changes(slope[rows, -1:])
    return of_likelihood if of_likelihood.max() > _NEARLY_LINEAR else changes(slope[rows])


class Curvature(NamedTuple):
    """Of f variables at a minimum."""

    whole: Array  # (f,) c_jj + ½ max c_ij
    across: Array  # (f, f) c_ij, with a zero diagonal
    covariance: Array  # (f, f)

    @classmethod
    def at(
        cls, density: PosteriorDensity, rows: IntArray, centre: Array, others: Array
    ) -> "Curvature":
        """At the minimum `centre` (d, 1). `others` (d, L) are further points that matter."""
        (covariance,), _ = density.expand(centre, rows).conditional(len(rows))
        distance = np.abs(others - centre)[rows].max(1, initial=0)
        steps = np.maximum(_STEP * standard_deviations(covariance), 0.5 * distance)
        changes = _changes(density, centre, rows, steps)
        across = changes - np.diag(changes.diagonal())
        return cls(changes.diagonal() + 0.5 * across.max(0), across, covariance)


def add_pivots(
    density: PosteriorDensity, pivots: IntArray, centre: Array, others: Array
) -> IntArray:
    """`pivots`, and the most curved inner variables. See `Curvature.at` for the arguments.

    Of variables that act together only one is taken, since holding it may straighten the rest.
    """
    inner = np.delete(density.free, pivots)
    curvature, across, covariance = Curvature.at(density, inner, centre, others)
    correlated = np.abs(correlation(covariance)) > _CORRELATED
    together = correlated | (across > _CLEARLY_CURVED * curvature)
    clearly_curved = curvature >= _CLEARLY_CURVED * curvature.max()
    chosen: list[int] = []
    for index in np.argsort(-curvature, kind="stable"):
        if clearly_curved[index] and not together[index, chosen].any():
            chosen.append(index)
    return np.concatenate([pivots, inner[chosen]])
