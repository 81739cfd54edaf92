"""The posterior of what a nuclide's cross sections depend on, and of functions of that.

The p values are the model's free quantities, and then the amplitudes of the nuclide's defect. The
two are strongly anticorrelated, so they are always taken together.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import ModelError
from bmcfit.experiments.design import Design
from bmcfit.inference.draws import normal_draws, square_root
from bmcfit.inference.moments import normal_moments, resample, thin
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.results.record import Result
from bmcfit.results.unstated import fitted_design

Function: TypeAlias = Callable[[Array], Array]
"""From values (p, B) to any array with B as its last axis."""

_STEP = 1e-3
"""Of central differences, in standard deviations."""
_CHUNK = 512
_PROPAGATED_VALUES = 6_000_000
"""The most samples times outputs, as long as that leaves _FEWEST_SAMPLES."""
_FEWEST_SAMPLES = 1024
_MOST_SAMPLES = 8192
"""Twice as many moved the standard deviations of a fit of Ta-181 by 0.1 to 0.4%."""


class Spread:
    """Fitted and marginalised model quantities alike, with the correlations between them."""

    def __init__(self, result: Result, design: Design, nuclide: str) -> None:
        self._prior, self._rows = design.prior, design.model.rows
        self.free = len(self._rows)
        """How many of the values are the model's."""
        self.defect = fitted_design(design, result).defect
        if whole := self.defect:
            own = tuple(each for each in whole.reactions if each.nuclide == nuclide)
            self.defect = whole._replace(reactions=own)
            amplitudes = np.r_[tuple(map(whole.amplitudes, own))]
            self._rows = np.append(self._rows, len(design.names) + amplitudes)
            # Only for the bounds of draws, of which an amplitude has none.
            unbounded = [NormalPrior(0, 1)] * whole.amplitude_count
            self._prior = Prior([*design.prior.marginals, *unbounded])
        joint = result.with_defect
        self._moments = normal_moments(joint.mean, joint.covariance)
        self.mean = self._moments.mean[self._rows, None]
        root = square_root(self._moments.covariance[np.ix_(self._rows, self._rows)])
        # Lower triangular, so that only its first columns call for a run of the model.
        self._root = np.linalg.qr(root.T).R.T
        self._samples: WeightedSamples | None = None
        if (samples := result.samples) is not None:
            self._samples = WeightedSamples(samples.with_defect[self._rows], samples.weights)

    @property
    def varies(self) -> list[bool]:
        """For each quantity: a nuisance parameter that was held fixed does not."""
        return [bool(row.any()) for row in self._root[: self.free]]

    @property
    def sampled(self) -> bool:
        return self._samples is not None

    def linear(self, function: Function) -> tuple[Array, Array]:
        """The value at the mean, and a factor F (..., p) of its covariance F Fᵀ to first order."""
        steps = _STEP * self._root
        values = function(self.mean + np.hstack([np.zeros_like(self.mean), steps, -steps]))
        above, below = np.split(check_finite(values)[..., 1:], 2, axis=-1)
        return values[..., 0], (above - below) / (2 * _STEP)

    def tangent(self, function: Function) -> Function:
        """The function to first order about the mean."""
        centre = function(self.mean)

        def linearised(values: Array) -> Array:
            return centre + (function(self.mean + _STEP * (values - self.mean)) - centre) / _STEP

        return linearised

    def propagate(self, function: Function, most: int = _MOST_SAMPLES) -> tuple[Array, Array]:
        """The posterior mean and a factor of the covariance: for GLS, those of `linear`.

        At `most` so many samples are run. So the function's regression on the quantities takes the
        posterior's own moments, and only what is left over is averaged over the samples.
        """
        if self._samples is None:
            return self.linear(function)
        size = _PROPAGATED_VALUES // function(self.mean).size
        samples, weights = thin(self._samples, min(max(size, _FEWEST_SAMPLES), most))
        chunks = np.split(samples, range(_CHUNK, len(weights), _CHUNK), axis=1)
        values = check_finite(np.concatenate([function(chunk) for chunk in chunks], axis=-1))
        flat, root = values.reshape(-1, len(weights)), np.sqrt(weights)
        std = np.linalg.norm(self._root, axis=1, keepdims=True)
        scale = np.where(std > 0, std, np.inf)
        design = np.vstack([np.ones_like(weights), (samples - self.mean) / scale])
        fit = np.linalg.lstsq((design * root).T, (flat * root).T, rcond=1e-10)[0].T
        mean, slopes, residuals = fit[:, 0], fit[:, 1:], flat - fit @ design
        factor = np.hstack([slopes @ (self._root / scale), residuals * root])
        return mean.reshape(values.shape[:-1]), factor.reshape(*values.shape[:-1], -1)

    def draws(self, count: int, seed: int) -> Array:
        """(p, count) equally weighted. Of stored samples, only heavy ones are taken twice."""
        if self._samples is None:
            return normal_draws(self._moments, self._prior, count, seed)[self._rows]
        samples, weights = self._samples
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(weights))
        # Repeats come in a row, so shuffle again: the first files are then a fair sample too.
        return samples[:, rng.permutation(order[resample(weights[order], count)])]


def check_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ModelError("the model has no value somewhere in this posterior")
    return values
