"""How far a posterior moves if its likelihood changes a little, from a few of its samples.

If ln L changes by δ, the mean of any g changes by Cov(g, δ) to first order. Under eq. 20 each θ
keeps its weight, so there the covariance is taken at fixed θ.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.moments import resample, tail_oversampling

_LARGEST_CHANGE = 100.0  # in ln L: a guard, since weights are not followed down to zero


class TailSample(NamedTuple):
    """M of N weighted samples, with the tails oversampled."""

    chosen: IntArray
    share: Array  # (M,) their weights, which sum to 1

    @classmethod
    def of(cls, values: Array, weights: Array, count: int, blind: float = 0.0) -> "TailSample":
        """A `blind` share is chosen whatever the weights are, which may be wrongly small."""
        chance = weights * tail_oversampling(values, weights)
        chance = (1 - blind) * chance / chance.sum() + blind / len(weights)
        chosen = resample(chance, count)
        share = weights[chosen] / chance[chosen]
        return cls(chosen, share / share.sum())

    def gain(self, delta: Array) -> Array:
        """(M,) the relative change of each one's weight, for changes δ (M,) in ln L."""
        delta = np.clip(delta, -1e3, 1e3)
        return np.asarray(np.expm1(np.minimum(delta - delta @ self.share, _LARGEST_CHANGE)))

    def bound(self, terms: Array) -> Array:
        """The mean along the last axis and its standard error, added in quadrature."""
        mean = terms @ self.share
        return np.asarray(np.sqrt(mean**2 + (terms - mean[..., None]) ** 2 @ self.share**2))


def influences(z: Array, weights: Array, held: slice | None) -> Array:
    """(2, k, N) what a sample's gain adds to the mean and to the standard deviation of each z.

    z (k, N) are standardised. `held` are those that keep their distribution, on which E[z | θ] is
    found by linear regression.
    """
    centre = np.zeros_like(z)
    if held is not None:
        root = np.sqrt(weights)
        centre = np.linalg.lstsq((z[held] * root).T, (z * root).T)[0].T @ z[held]
    within = z - centre
    return np.stack([within, (z**2 - centre**2 - (within**2 @ weights)[:, None]) / 2])
