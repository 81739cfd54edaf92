"""The posterior of what a nuclide's cross sections depend on, and of functions of that.

The p values are the model's free quantities, and then the amplitudes of the nuclide's defect. The
two are strongly anticorrelated, so they are always taken together. The P joint values have the
amplitudes of all nuclides. Factors in their P columns give the covariances between nuclides.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from bmcfit.arrays import Array, relative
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
_INDEPENDENT = 1e-9
"""A correlation that is only rounding."""


class JointSpread:
    """Fitted and marginalised model quantities alike, and the defects, of all nuclides."""

    def __init__(self, result: Result, design: Design) -> None:
        self._prior, self._rows = design.prior, design.model.rows
        self.names = list(design.model.free)
        """Of the first values, which are the model's."""
        self.defect = fitted_design(design, result).defect
        if self.defect:
            count = self.defect.amplitude_count
            self._rows = np.append(self._rows, len(design.names) + np.arange(count))
            # Only for the bounds of draws, of which an amplitude has none.
            self._prior = Prior([*design.prior.marginals, *[NormalPrior(0, 1)] * count])
        joint = result.with_defect
        self._moments = normal_moments(joint.mean, joint.covariance)
        self.mean = self._moments.mean[self._rows, None]
        self._covariance = self._moments.covariance[np.ix_(self._rows, self._rows)]
        self.root = square_root(self._covariance)
        self.std = np.linalg.norm(self.root, axis=1)
        self.samples: WeightedSamples | None = None
        if (samples := result.samples) is not None:
            self.samples = WeightedSamples(samples.with_defect[self._rows], samples.weights)

    def amplitudes(self, nuclide: str) -> list[int]:
        """Where this nuclide's are among the values."""
        if self.defect is None:
            return []
        places = range(len(self.names), len(self.mean))
        own = (each for each in self.defect.reactions if each.nuclide == nuclide)
        return [place for each in own for place in places[self.defect.amplitudes(each)]]

    def varying(self, nuclide: str, quantities: Collection[str]) -> list[int]:
        """Where the nuclide's quantities and amplitudes are, but for any that were held fixed."""
        own = [place for place, name in enumerate(self.names) if name in quantities]
        return [place for place in own + self.amplitudes(nuclide) if self.std[place] > 0]

    def are_correlated(self, first: list[int], second: list[int]) -> bool:
        limit = _INDEPENDENT * np.outer(self.std[first], self.std[second])
        return bool((np.abs(self._covariance[np.ix_(first, second)]) > limit).any())

    def draws(self, count: int, seed: int) -> Array:
        """(P, count) equally weighted. Of stored samples, only heavy ones are taken twice."""
        if self.samples is None:
            return normal_draws(self._moments, self._prior, count, seed)[self._rows]
        samples, weights = self.samples
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(weights))
        # Repeats come in a row, so shuffle again: the first files are then a fair sample too.
        return samples[:, rng.permutation(order[resample(weights[order], count)])]


class Spread:
    """The part of the joint values that one nuclide's cross sections are a function of."""

    def __init__(self, joint: JointSpread, nuclide: str, quantities: Collection[str]) -> None:
        self._joint, self.free = joint, len(joint.names)
        """How many of the values are the model's."""
        self.rows = [*range(self.free), *joint.amplitudes(nuclide)]
        """Where its values are among the joint ones."""
        self.defect = joint.defect
        if whole := joint.defect:
            own = tuple(each for each in whole.reactions if each.nuclide == nuclide)
            self.defect = whole._replace(reactions=own)
        self.mean = joint.mean[self.rows]
        varying = joint.varying(nuclide, quantities)
        # Lower triangular, so that only its first columns call for a run of the model.
        rotation, upper = np.linalg.qr(joint.root[varying].T)
        root = np.zeros((len(joint.mean), len(varying)))
        root[varying] = upper.T
        self._root = root[self.rows]
        self.to_joint = rotation.T
        """A factor from `linear`, times this, has the P joint columns."""

    @property
    def varies(self) -> list[bool]:
        """For each quantity: a nuisance parameter that was held fixed does not."""
        return [bool(row.any()) for row in self._root[: self.free]]

    @property
    def sampled(self) -> bool:
        return self._joint.samples is not None

    def linear(self, function: Function) -> tuple[Array, Array]:
        """The value at the mean, and to first order a factor F (..., rank) of its covariance."""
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

    def propagate(self, function: Function, count: int) -> tuple[Array, Array]:
        """The posterior mean, and a factor of the covariance whose first columns are the joint P.

        For GLS these are `linear`. Otherwise at most `count` samples are run. So the function's
        regression on the joint values takes the posterior's own moments, and only what is left
        over is averaged over the samples, with a column for each.
        """
        joint = self._joint
        if joint.samples is None:
            value, factor = self.linear(function)
            return value, factor @ self.to_joint
        samples, weights = thin(joint.samples, count)
        chunks = np.split(samples[self.rows], range(_CHUNK, len(weights), _CHUNK), axis=1)
        values = check_finite(np.concatenate([function(chunk) for chunk in chunks], axis=-1))
        flat, root, std = values.reshape(-1, len(weights)), np.sqrt(weights), joint.std[:, None]
        design = np.vstack([np.ones_like(weights), relative(samples - joint.mean, std)])
        fit = np.linalg.lstsq((design * root).T, (flat * root).T, rcond=1e-10)[0].T
        mean, slopes, residuals = fit[:, 0], fit[:, 1:], flat - fit @ design
        whole = np.hstack([slopes @ relative(joint.root, std), residuals * root])
        shape = values.shape[:-1]
        return np.asarray(mean).reshape(shape), whole.reshape(*shape, -1)


def sample_count(outputs: int) -> int:
    """How many samples to run for the covariance of so many outputs."""
    return min(max(_PROPAGATED_VALUES // outputs, _FEWEST_SAMPLES), _MOST_SAMPLES)


def check_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ModelError("the model has no value somewhere in this posterior")
    return values
