"""D0 and S0 from a list of s-wave levels that lacks the weak ones.

Each reduced width w = gΓn/√E is μχ²₁ (Porter and Thomas), with μ = S0 D0. Up to an energy E there
are M = E/D0 levels in k spin sequences. If N of them are seen above a threshold w_c, where the
share p = erfc √(w_c/2μ) is expected:

    ln L = −N (½ ln μ + ln p) − Σw/2μ − (N − Mp)²/2σ² − ½ ln σ²
    σ² = Mp(1 − p) + p² k (2/π²) [ln(2πM/k) + 0.344]

The second term of σ² is the number variance of the Gaussian orthogonal ensemble.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.urr.states import doppler_width

_ENDS = 0.8 ** np.arange(30)
"""The upper energies that are tried, over the top of the list."""
_THRESHOLDS = (0.1, 0.3)
"""Over the mean reduced width."""
_FEWEST_LEVELS = 10
_TEMPERATURE = 300
"""In K, at which the levels are taken to have been resolved."""
_SPACING_FLOOR = 0.02
"""Added in quadrature to ln D0, for what no test on the list can show."""
_NODES = np.linspace(-7, 7, 57)
"""Of the grid, in rough standard deviations."""


class LevelStatistics(NamedTuple):
    spacing: float
    """D0 in eV."""
    strength: float
    covariance: Array
    """Of ln D0 and ln S0."""
    end: float
    """The energy up to which levels were used, in eV."""
    threshold: float
    levels_used: int


def level_statistics(
    energies: Array, widths: Array, top: float, sequences: int, awr: float
) -> LevelStatistics | None:
    """The most precise estimate from a part of the list that looks complete, if there is one.

    `widths` are gΓn/√E in √eV, and `sequences` is the number of spins that s waves form.
    """
    passed = []
    for end in top * _ENDS:
        within = energies <= end
        doppler = doppler_width(awr, end, _TEMPERATURE)
        for share in _THRESHOLDS if within.any() else ():
            threshold = share * float(widths[within].mean())
            strong = widths[within & (widths > threshold)]
            if len(strong) < _FEWEST_LEVELS:
                continue
            found = _posterior(strong, end, threshold, sequences)
            resolved = doppler <= found.spacing / 4
            if resolved and _looks_complete(energies[within], widths[within], found, sequences):
                passed.append(found)
    return min(passed, key=lambda each: each.covariance[0, 0], default=None)


def _posterior(strong: Array, end: float, threshold: float, sequences: int) -> LevelStatistics:
    """The moments of ln D0 and ln S0 with flat priors, on a grid in ln μ and ln Mp."""
    count = len(strong)
    # Far above the threshold, w − w_c is exponential with the mean 2μ, and near it the mean is μ.
    mu = np.mean(strong - threshold) / 1.3 * np.exp(_NODES * math.sqrt(2 / count + 0.002))
    p = np.array([_share_above(threshold, each) for each in mu]).clip(1e-300)
    expected = count * np.exp(_NODES[:, None] / math.sqrt(count))
    levels = expected / p
    rigidity = 2 / np.pi**2 * (np.log(2 * np.pi * levels / sequences) + 0.344)
    variance = expected * (1 - p) + p**2 * sequences * rigidity
    log_likelihood = -count * (0.5 * np.log(mu) + np.log(p)) - strong.sum() / (2 * mu)
    log_likelihood = log_likelihood - (count - expected) ** 2 / (2 * variance)
    log_likelihood -= 0.5 * np.log(variance)
    weights = np.exp(log_likelihood - log_likelihood.max()).ravel()
    log_spacing = np.log(end / levels)
    logs = np.array([log_spacing.ravel(), (np.log(mu) - log_spacing).ravel()])
    spacing, strength = np.exp(np.average(logs, axis=1, weights=weights)).tolist()
    covariance = np.cov(logs, aweights=weights, ddof=0) + np.diag([_SPACING_FLOOR**2, 0])
    return LevelStatistics(spacing, strength, covariance, float(end), threshold, count)


def _looks_complete(energies: Array, widths: Array, found: LevelStatistics, sequences: int) -> bool:
    """Whether the levels just below the threshold, and those of each half, are as expected.

    Too few weak levels mean that some above the threshold are lost too, and too many that p waves
    are in the list. The limits were set on made-up lists.
    """
    mu, levels, threshold = (
        found.spacing * found.strength,
        found.end / found.spacing,
        found.threshold,
    )
    p, upper, strong = _share_above(threshold, mu), energies > found.end / 2, widths > threshold
    weak = np.sum(upper & ~strong & (widths > threshold / 10))
    expected = levels / 2 * (_share_above(threshold / 10, mu) - p)
    surplus = np.count_nonzero(strong & ~upper) - np.count_nonzero(strong & upper)
    surplus_std = math.sqrt(levels * p * (1 - p) + 2 * sequences)
    return bool(
        0.6 * expected <= weak <= expected + 2 * math.sqrt(expected)
        and -2 <= surplus / surplus_std <= 1.5
    )


def _share_above(threshold: float, mu: float) -> float:
    return math.erfc(math.sqrt(threshold / (2 * mu)))
