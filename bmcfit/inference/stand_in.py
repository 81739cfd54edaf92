"""Cheap stand-ins for a stage, which are fitted on samples of a posterior."""

from collections.abc import Iterable
from typing import Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from bmcfit.arrays import Array, BoolArray
from bmcfit.inference.perturbation import TailSample
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.problem import Stage

SomeStage = TypeVar("SomeStage", bound=Stage)

# Tuned on the reference cases and on first decks from real data. They steer only the effort.
TRAINING_RUNS = (768, 2048)  # exact ones, for a coarse stand-in and then for a fine one
_PREDICTION_RUNS = (512, 2048)  # the same for predictions, where no weight magnifies an error
_TEMPERING = 0.3  # the power of the weights by which they are chosen, to reach past the tails
_TESTING_RUNS = 251  # a prime, so that they do not fall into step with the training runs
# A convention: a prediction's root mean square error, in its standard deviations.
_MOST_ERROR = 2e-3


@runtime_checkable
class Approximable(Protocol):
    """A Stage that may be able to give a far cheaper one."""

    @property
    def has_stand_in(self) -> bool: ...

    def stand_in(self, values: Array, is_positive: BoolArray) -> Self:
        """One that is close to it near `values` (p, N), and the closer the more those are."""


def has_stand_in(stage: Stage) -> bool:
    return isinstance(stage, Approximable) and stage.has_stand_in


def stand_in_for(stage: SomeStage, values: Array, is_positive: BoolArray) -> SomeStage:
    """The stage itself if it has none."""
    return stage.stand_in(values, is_positive) if isinstance(stage, Approximable) else stage


def training_values(samples: WeightedSamples, runs: int) -> Array:
    """(p, runs) from samples of a stage's inputs."""
    values, weights = samples.values, samples.weights**_TEMPERING
    return values[:, TailSample.of(values, weights / weights.sum(), runs).chosen]


def for_predictions(
    stage: SomeStage, samples: WeightedSamples, is_positive: BoolArray
) -> SomeStage:
    """A stand-in that is as good for these samples of its inputs, or else the stage itself."""
    if not has_stand_in(stage) or np.count_nonzero(samples.weights) < 4 * _PREDICTION_RUNS[0]:
        return stage
    trained = (training_values(samples, runs) for runs in _PREDICTION_RUNS)
    cheap = (stand_in_for(stage, values, is_positive) for values in trained)
    return first_close(stage, cheap, samples, _MOST_ERROR)


def first_close(
    stage: SomeStage, candidates: Iterable[SomeStage], samples: WeightedSamples, error: float
) -> SomeStage:
    """The first that is within this `error` in standard deviations, or else the `stage`."""
    chosen, share = TailSample.of(*samples, _TESTING_RUNS)
    exact = stage(samples.values[:, chosen])
    variance = (exact - (exact @ share)[:, None]) ** 2 @ share
    for cheap in candidates:
        squares = (cheap(samples.values[:, chosen]) - exact) ** 2 @ share
        # What does not vary is matched to its rounding.
        if (squares <= error**2 * variance + (1e-9 * exact[:, 0]) ** 2).all():
            return cheap
    return stage
