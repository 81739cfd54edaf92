"""How far an emulator's posterior is from the model's, measured on fresh real runs.

The moments change with the likelihood as in `perturbation`. A prediction changes also by the
emulator's own error in it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.inference.emulation.campaign import Campaign
from bmcfit.inference.moments import thin
from bmcfit.inference.perturbation import TailSample, influences
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.settings import Settings

Predict: TypeAlias = Callable[[Array, Array], Array]
"""Predicted values (q, B) from the model's outputs (K, B) and all variables (d, B)."""

_REFERENCE_DRAWS = 4096  # a limit of time
_FINEST = 1e-4  # a convention: no prediction's error is resolved below this fraction of its value


class Verification(NamedTuple):
    errors: Array  # (2, d + q) in the mean and standard deviation of the variables and predictions
    worst: float  # the largest of them, in standard deviations
    inputs: Array  # of the runs, on which a failed emulator can be trained
    outputs: Array


def verify(
    campaign: Campaign, samples: WeightedSamples, settings: Settings, predict: Predict, count: int
) -> Verification:
    """Run the model on `count` of the emulator's `samples`, with the tails oversampled."""
    problem, emulator = campaign.problem, campaign.emulator
    d = len(problem.names)
    values, weights = thin(samples, max(_REFERENCE_DRAWS, 8 * d))
    parts = (values[:, part] for part in blocks(len(weights), 256))
    predicted = [predict(emulator(part[problem.model_rows]), part) for part in parts]
    quantities = np.vstack([values, np.hstack(predicted)])
    mean = quantities @ weights
    std = np.sqrt((quantities - mean[:, None]) ** 2 @ weights)
    std[d:] = np.maximum(std[d:], _FINEST * np.abs(mean[d:]))
    # What is held fixed has a spread of rounding errors.
    unit = np.where(std > 1e-13 * np.abs(mean), std, np.inf)[:, None]
    z = (quantities - mean[:, None]) / unit
    held = slice(problem.n, d) if settings.nuisance == "marginalize" else None
    influence = influences(z, weights, held)

    chosen, share = subsample = TailSample.of(values[problem.model_rows], weights, count)
    values = values[:, chosen]
    inputs = values[problem.model_rows]
    real, emulated = campaign.run(inputs), emulator(inputs)
    delta = campaign.log_likelihood(values, real) - campaign.log_likelihood(values, emulated)
    gain = subsample.gain(delta)

    moved = np.zeros((len(z), count))
    moved[d:] = (predict(real, values) - quantities[d:, chosen]) / unit[d:]
    direct = np.stack([moved, moved**2 / 2 + z[:, chosen] * moved])
    errors = subsample.bound(influence[..., chosen] * gain + direct)
    if settings.method == "mc_margi":
        # Its fits feel the slope of δ at one point, so errors that cancel in a mean still count.
        errors = np.maximum(errors, np.sqrt(gain**2 @ share * (influence[0] ** 2 @ weights)))
    return Verification(errors * std, float(errors.max()), inputs, real)
