"""The values of the variables for which a deck's panels are laid out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.priors.joint import Prior

REACH = 5.0
"""In standard deviations, either way."""


class Focus(NamedTuple):
    """Each array is (d,)."""

    values: Array
    """Typical ones, at which the panels are adapted to the curves."""
    low: Array
    high: Array
    std: Array
    """The prior's."""
    halvings: int = 0
    """How often all panels are halved after that."""

    @classmethod
    def of(cls, prior: Prior) -> "Focus":
        reach = REACH * prior.std
        low, high = np.clip([prior.mean - reach, prior.mean + reach], prior.low, prior.high)
        return cls(prior.mean, low, high, prior.std)

    def including(self, mean: Array, std: Array) -> "Focus":
        """Centred on an answer, and reaching past that as well."""
        low, high = mean - REACH * std, mean + REACH * std
        # What was kept from going below zero stays so.
        low = np.where(self.low >= 0, np.maximum(low, np.minimum(mean, self.low)), low)
        return self._replace(values=mean, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def narrowed(self, rows: Sequence[int], minima: Array, reach: Array) -> "Focus":
        """In these variables, to within `reach` (d,) of the `minima` (d, L)."""
        low, high, own = self.low.copy(), self.high.copy(), list(rows)
        low[own] = np.maximum(low, minima.min(1) - reach)[own]
        high[own] = np.minimum(high, minima.max(1) + reach)[own]
        return self._replace(
            low=np.minimum(low, minima.min(1)), high=np.maximum(high, minima.max(1))
        )

    def section(self, rows: IntArray) -> "Focus":
        values, low, high, std = (each[rows] for each in self[:4])
        return Focus(values, low, high, std, self.halvings)

    def at(self, values: Array) -> "Focus":
        """For these values alone."""
        return self._replace(values=values, low=values, high=values)

    def finer(self) -> "Focus":
        return self._replace(halvings=self.halvings + 1)
