"""Predictions as a polynomial in the variables, for a posterior that is narrow beside the levels.

It is quadratic in each level's own parameters, and is fitted by least squares on some exact runs.
What it leaves is uncorrelated with it, and so changes a variance only by its own mean square.
"""

from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.problem import Stage
from bmcfit.inference.stand_in import first_close, training_values

# Tuned on made-up ladders. They steer only the effort.
_RUNS_PER_TERM, _FEWEST_RUNS, _LEAST_SAVING = 4, 256, 3
_MOST_ERROR = 0.02
"""A convention: a prediction's root mean square error, in its standard deviations."""


class LevelPolynomial:
    """A `Stage` that is close to `exact` near the `values` (p, N), with the products in `pairs`."""

    def __init__(self, exact: Stage, values: Array, pairs: IntArray) -> None:
        self._pairs, self.linearise = pairs, exact.linearise
        self._centre, std = values.mean(1, keepdims=True), values.std(1, keepdims=True)
        self._scale = 1 / np.where(std > 1e-13 * np.abs(self._centre), std, np.inf)
        self._coefficients = np.linalg.lstsq(self._terms(values).T, exact(values).T)[0].T

    def _terms(self, values: Array) -> Array:
        z = (values - self._centre) * self._scale
        return np.vstack([np.ones(z.shape[1]), z, z[self._pairs[0]] * z[self._pairs[1]]])

    def __call__(self, values: Array) -> Array:
        return np.asarray(self._coefficients @ self._terms(values))


def polynomial_for(exact: Stage, samples: WeightedSamples, names: Sequence[str]) -> Stage:
    """For samples of the variables that have these `names`, or else `exact` if that is needed."""
    # `U-238.Gn@6.674` is of the level `U-238`, `6.674`.
    levels = np.array(
        [f"{a.rpartition('.')[0]} {b}" for a, _, b in (n.partition("@") for n in names)]
    )
    pairs = np.array(np.triu(levels == levels[:, None]).nonzero())
    runs = max(_RUNS_PER_TERM * (1 + len(names) + pairs.shape[1]), _FEWEST_RUNS)
    if np.count_nonzero(samples.weights) < _LEAST_SAVING * runs:
        return exact
    polynomial = LevelPolynomial(exact, training_values(samples, runs), pairs)
    return first_close(exact, [polynomial], samples, _MOST_ERROR)
