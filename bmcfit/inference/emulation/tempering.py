"""From the prior to the posterior, no faster than the emulator can be trusted.

Each round runs the model on draws from prior × likelihood^β. The power β rises only as far as the
emulator's error in the log likelihood, measured on those fresh runs, stays below 1/β. So a region
is given up only once the emulator is good enough to rule it out, and every mode keeps its runs.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.auto.solve import solve_auto
from bmcfit.inference.emulation.campaign import Campaign
from bmcfit.inference.moments import resample
from bmcfit.inference.problem import Run
from bmcfit.inference.settings import Settings
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import TINY

# Tuned, and checked on the emulated trial posteriors of docs/methods.md.
_FIRST_WIDTH = 1.25  # of the first round, in units of the prior's: at half of it, errors go unseen
_LONGEST_STEP = 30.0  # by how much one step in β may spread the log weights of a round's draws
_TRUSTED = 1.0  # the error in ln L below which no probability can hide from the emulator
_LAST_WIDENING = 4.0  # the last β is 1/(1 + 4/√p): twice as wide as the posterior for two inputs
# A limit of time.
_ROUGH = Settings(precision=0.05, samples=2048)


class Search(NamedTuple):
    arrived: bool  # whether the emulator came to be trusted well beyond the posterior
    error: float  # the root mean square error of its ln L in the last round


def _tempered_draws(campaign: Campaign, settings: Settings, power: float, count: int) -> Array:
    problem = campaign.emulated()._replace(power=power)
    rough = _ROUGH._replace(nuisance=settings.nuisance, seed=settings.seed + campaign.spent)
    samples = solve_auto(problem, rough, Run()).samples
    assert samples is not None
    return samples.values[:, resample(samples.weights, count)]


def _examine(campaign: Campaign, values: Array, outputs: Array) -> tuple[float, float]:
    """On runs that it has not seen: the emulator's error in ln L, and the spread of ln L."""
    inputs = values[campaign.problem.model_rows]
    real = campaign.log_likelihood(values, outputs)
    emulated = campaign.log_likelihood(values, campaign.emulator(inputs))
    campaign.learn(inputs, outputs)
    # Where either finds the data impossible, the other runs must say how far to go.
    possible = np.isfinite(real + emulated)
    if possible.sum() < 2:
        return math.inf, math.inf
    return float((real - emulated)[possible].std()), float(real[possible].std())


def temper(campaign: Campaign, settings: Settings, rounds: float = math.inf) -> Search:
    """Train the emulator wherever the posterior may lie, in at most so many rounds."""
    prior, rows = campaign.problem.prior, campaign.problem.model_rows
    normals = Sobol(len(prior.mean), 1, settings.seed, "scouts").normal(campaign.smallest_round)[
        :, 0
    ]
    values = prior.values(prior.root @ normals * _FIRST_WIDTH)
    outputs, half = campaign.run(values[rows]), campaign.smallest_round // 2
    campaign.learn(values[rows, :half], outputs[:, :half])
    error, spread = _examine(campaign, values[:, half:], outputs[:, half:])

    last, power = 1 / (1 + _LAST_WIDENING / math.sqrt(len(rows))), 0.0
    while rounds > 0 and campaign.runs_left >= campaign.next_size() + campaign.smallest_round:
        allowed = min(_TRUSTED / (error + TINY), power + _LONGEST_STEP / (spread + TINY))
        power, rounds = min(allowed, last) or 1e-12, rounds - 1
        values = _tempered_draws(campaign, settings, power, campaign.next_size())
        error, spread = _examine(campaign, values, campaign.run(values[rows]))
        if power == last and error <= _TRUSTED:
            return Search(True, error)
    return Search(False, error)
