"""Runs of neighbouring residuals to one side, which a missing level or a wrong line shape leaves.

Among many points such a run hardly changes χ², and a learned scatter takes it for noise. The scan
statistic z = Σ r / √k is taken over every k neighbours, for the residuals r of the best fit in
their standard deviations. Bonferroni's bound allows for the number of those sums.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.experiment import Experiment
from bmcfit.inference.discrepancy.linear import LinearFit
from bmcfit.inference.misfit import IMPROBABLE
from bmcfit.inference.special import normal_quantile

_LENGTHS = (2, 4, 8, 16, 32, 64, 128, 256)
_MOST_NAMED = 4


class ResidualRun(NamedTuple):
    z: float
    first: int
    last: int


def strongest_runs(residuals: Array, limit: float, most: int) -> list[ResidualRun]:
    """Up to `most` with |z| above `limit`, the strongest first. No two share a point."""
    sums, runs = np.append(0, residuals.cumsum()), list[ResidualRun]()
    while len(runs) < most:
        best = ResidualRun(0.0, 0, 0)
        for length in (each for each in _LENGTHS if each <= len(residuals)):
            z = (sums[length:] - sums[:-length]) / length**0.5
            for run in runs:
                z[max(run.first - length + 1, 0) : run.last + 1] = 0
            if abs(z[first := int(np.abs(z).argmax())]) > abs(best.z):
                best = ResidualRun(float(z[first]), first, first + length - 1)
        if not abs(best.z) > limit:
            break
        runs.append(best)
    return runs


def find_runs(experiments: Sequence[Experiment], fit: LinearFit) -> tuple[float, tuple[str, ...]]:
    """The largest |z|, and a message on where the runs are, if there are any.

    Points with a full covariance have no residuals of their own.
    """
    equations, found = fit.equations, []
    sums = len(_LENGTHS) * sum(len(each.measurement.value) for each in experiments)
    limit = -float(normal_quantile(np.array([IMPROBABLE / 2 / sums]))[0])
    for index, each in enumerate(experiments):
        points = each.measurement
        if each.observable.axis != "Energy" or points.correlation is not None:
            continue
        residuals = equations.deviations(index) @ fit.combination[equations.data.blocks[index].rows]
        for z, first, last in strongest_runs(residuals, limit, _MOST_NAMED):
            where = f"from {points.energy_low[first]:.7g} to {points.energy_high[last]:.7g} eV"
            side = "above" if z > 0 else "below"
            found.append(
                (abs(z), f"{each.name} is {abs(z):.1f} standard deviations {side} {where}")
            )
    if not found:
        return 0.0, ()
    named = "; ".join(text for _, text in sorted(found, reverse=True)[:_MOST_NAMED])
    return max(found)[0], (
        f"neighbouring points miss the fit together, most of all where {named}. The uncertainties "
        "do not allow for this, even with `unrecognized`: look there for a missing level, or for a "
        "line shape that the resolution, the temperature or a background gets wrong",
    )
