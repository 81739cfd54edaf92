"""Sampling on a model's cheap stand-in, with exact runs to train it and to measure its bias.

The stand-in is fitted by least squares on draws of the posterior. So its errors have next to no
part that is linear or quadratic in the variables, and move the moments far less than the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.auto.draws import Draws, Sampler
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.moments import thin
from bmcfit.inference.perturbation import TailSample, influences
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.problem import Stage
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.stand_in import TRAINING_RUNS, has_stand_in, stand_in_for

# Tuned on the reference cases and on first decks from real data. They steer only the effort.
_FIRST_RUNS = 256
_FIRST_WIDTH, _FARTHEST = 1.5, 4.0  # of Laplace's approximation; and beyond the modes, in w
_BLIND_SHARE = 0.3  # of the exact runs, which find what the stand-in wrongly rules out
_REFERENCE_DRAWS = 8192
_CHECKING_RUNS = (512, 4096)  # exact ones: the fewer are tried first
_PROMISING = (0.4, 2.0)  # the bias in a first trial, over what is allowed, for each stand-in
# A convention: its share of the precision. With the noise at its margin, the two just reach it.
_ALLOWED_SHARE = 0.4


class Bias(NamedTuple):
    """What the stand-in may have done to the answer."""

    errors: Array  # (2, d) in the means and standard deviations
    worst: float  # the largest of them, in standard deviations
    log_likelihood: float  # the root mean square of its error in ln L


def _trained(density: PosteriorDensity, values: Array) -> Stage:
    problem, rows = density.problem, density.problem.model_rows
    density.run.evaluations += values.shape[1]
    return stand_in_for(problem.model, values, problem.prior.low[rows] >= 0)


def train_near_modes(density: PosteriorDensity, modes: Array, seed: int) -> None:
    """For the pilots: on Laplace's approximation at each of `modes` (d, L), widened."""
    free, drawn = density.free, density.drawn
    covariance, response = density.expand(modes, density.varied).conditional(len(free))
    normals = Sobol(len(density.varied), 1, seed, "stand-in").normal(_FIRST_RUNS)[:, 0]
    # The main mode has every other draw.
    mode = np.arange(_FIRST_RUNS) // 2 % modes.shape[1] * (np.arange(_FIRST_RUNS) % 2)
    w, steps = modes[:, mode], _FIRST_WIDTH * normals[: len(free)]
    shift = density.prior.root[np.ix_(drawn, drawn)] @ normals[len(free) :] - w[drawn]
    w[free] += np.einsum("bij,jb->ib", np.linalg.cholesky(covariance)[mode], steps)
    w[free] += np.einsum("bij,jb->ib", response[mode], shift)
    w[drawn] += shift
    reach = np.abs(modes).max(1, keepdims=True) + _FARTHEST
    values = density.prior.values(np.clip(w, -reach, reach))
    density.model = density.rough_model = _trained(density, values[density.problem.model_rows])


def measure_bias(
    density: PosteriorDensity, samples: WeightedSamples, allowed: float, runs: Sequence[int]
) -> Bias:
    """From exact runs at some of the stand-in's `samples`.

    The more `runs` are made only if the fewer leave it above what is `allowed`.
    """
    problem, rows = density.problem, density.problem.model_rows
    reference, weights = thin(samples, _REFERENCE_DRAWS)
    mean = (reference @ weights)[:, None]
    std = np.sqrt((reference - mean) ** 2 @ weights)
    # What is held fixed has a spread of rounding errors.
    unit = np.where(std > 1e-13 * np.abs(mean[:, 0]), std, np.inf)[:, None]
    held = slice(problem.n, None) if density.drawn.size else None
    for count in runs:
        subsample = TailSample.of(samples.values[rows], samples.weights, count, _BLIND_SHARE)
        some = samples.values[:, subsample.chosen]
        density.run.evaluations += count
        exact = density.log_likelihood(some, problem.model(some[rows]))
        # Where the data are impossible for both, nothing changes.
        delta = np.nan_to_num(exact - density.log_likelihood(some), nan=0.0).clip(-1e3, 1e3)
        z = (np.hstack([some, reference]) - mean) / unit
        influence = influences(z, np.pad(weights, (count, 0)), held)[..., :count]
        errors = subsample.bound(influence * subsample.gain(delta))
        if errors.max() <= allowed:
            break
    return Bias(errors * std, float(errors.max()), float(np.sqrt(delta**2 @ subsample.share)))


def converge_on_stand_in(
    density: PosteriorDensity, sampler: Sampler, precision: float
) -> tuple[Draws, Bias | None]:
    """The sampler's run and the stand-in's bias, or None if the model itself had to serve."""
    if has_stand_in(density.problem.model):
        test, allowed = sampler.trial(), _ALLOWED_SHARE * precision
        for level, runs in enumerate(TRAINING_RUNS):
            density.model = _trained(density, sampler.training(runs))
            density.rough_model = density.rough_model if level else density.model
            # A coarse one that is doubtful from the start is not worth a whole run.
            first = measure_bias(density, test, allowed, _CHECKING_RUNS[:1])
            if first.worst > _PROMISING[level] * allowed:
                continue
            draws = sampler.converge()
            bias = measure_bias(density, draws.checks, allowed, _CHECKING_RUNS)
            if bias.worst <= allowed:
                return draws, bias
        density.model = density.problem.model
    return sampler.converge(), None
