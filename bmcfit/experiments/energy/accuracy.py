"""Whether the energies at which a model ran were enough, judged at the answer.

The same values are calculated once more, with no interpolation. If the model may have structure,
the averages are also cut into thousands of pieces. Only a peak far narrower than those is missed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, distinct, standard_deviations
from bmcfit.experiments.energy.grid_choice import spread_unit
from bmcfit.experiments.energy.grids import ExactGrid
from bmcfit.experiments.energy.scope import BoundModel, NeededEnergies, Scope
from bmcfit.experiments.energy.stages import Formula, FormulaStage, exact_stage
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.inference.posterior import Moments
from bmcfit.inference.problem import Problem
from bmcfit.models.base import Model

MAX_ERROR = 0.01
"""In standard deviations: the default precision of a sampled mean."""
MAX_SURFACE_ERROR = 0.1
"""The same for the self-shielding, as a root mean square over the posterior, which mostly cancels.

On Byoun's U-238, surfaces with 0.04 to 0.13 gave S0 alike to 0.01, and its uncertainty to 2%.
"""
SUBSAMPLE = 64
"""Points of an experiment, between one threshold and the next, that stand for all of them."""
PIECES, PIECES_IF_SLOW = 2**14, 2**10
"""The check cuts all averages together into at least so many pieces."""
BEST_KNOWN = 1e-3
"""No prediction counts as known to better than this fraction of its value."""


class Subsample(NamedTuple):
    """Some of an experiment's points, weighted so that their sum of squares estimates the whole."""

    experiment: Experiment
    points: IntArray | slice
    whiten: Whitening


def subsample(experiment: Experiment, whitening: Whitening, scope: Scope) -> Subsample:
    """A systematic sample that favours precise points. All of them, if errors may be erratic."""
    measurement, model = experiment.measurement, scope.bound.model
    is_few = len(measurement.value) <= SUBSAMPLE
    if is_few or measurement.correlation is not None or model.has_structure:
        return Subsample(experiment, slice(None), whitening)
    thresholds = scope.thresholds(experiment.observable.reactions)
    stratum = np.searchsorted(thresholds, measurement.energy_low)
    stratum += np.searchsorted(thresholds, measurement.energy_high)
    shares = np.zeros(len(stratum))
    for index in np.flatnonzero(np.bincount(stratum)):
        inside = stratum == index
        shares[inside] = _shares(1 / measurement.uncertainty[inside] ** 2)
    points = np.flatnonzero(shares)
    few = experiment.take(points)
    uncertainty = few.measurement.uncertainty / np.sqrt(shares[points])
    return Subsample(few, points, Whitening(few.measurement._replace(uncertainty=uncertainty)))


def _shares(precision: Array) -> Array:
    """How many points each stands for: its count in the sample over its expected count."""
    if len(precision) <= SUBSAMPLE:
        return np.ones(len(precision))
    # Half of the sample is spread evenly, and half in proportion to the precision.
    expected = SUBSAMPLE / 2 * (precision / precision.sum() + 1 / len(precision))
    chosen = np.searchsorted(np.cumsum(expected), np.arange(SUBSAMPLE) + 0.5)
    shares: Array = np.bincount(chosen, minlength=len(precision)) / expected
    return shares


def data_error(
    problem: Problem,
    scope: Scope,
    subsamples: Sequence[Subsample],
    values: Array,
    covariance: Array | None = None,
) -> float:
    """How far the errors of t at `values` (d,) can move an answer, in its standard deviations.

    The norm of the whitened errors e bounds that. If the bound is too large, the least-squares
    `covariance` C (d, d) gives the move itself: √(gᵀ C g), with g = Gᵀ e for whitened slopes G.
    """
    values = np.clip(values, problem.prior.low, problem.prior.high)
    column = values[:, None]
    formulas = [each.experiment.frozen(scope, values).calculated for each in subsamples]
    finer = _with_finer_cuts(scope.bound, formulas, values)
    if finer is None and all(isinstance(grid, ExactGrid) for grid in scope.grids.values()):
        return 0.0
    reference = exact_stage(finer or scope.bound, formulas)
    ends = np.cumsum([len(each.experiment.measurement.value) for each in subsamples])
    exact = np.split(reference(column[reference.rows]), ends[:-1])
    outputs = problem.model(column[problem.model_rows])
    errors = [
        whiten(term.calculated(outputs, column)[points] - truth)
        for term, (_, points, whiten), truth in zip(problem.terms, subsamples, exact, strict=True)
    ]
    norm = float(np.sqrt(sum((error**2).sum() for error in errors)))
    if covariance is None or not norm > MAX_ERROR:
        return norm
    outputs, jacobian = problem.model.linearise(column[problem.model_rows])
    gradient = np.zeros(len(values))
    for term, (_, points, whiten), error in zip(problem.terms, subsamples, errors, strict=True):
        slopes = whiten(term.sensitivities(outputs, jacobian, column).T[points])
        gradient[term.rows] += error[:, 0] @ slopes
    return min(float(np.sqrt(gradient @ covariance @ gradient)), norm)


def prediction_error(
    bound: BoundModel,
    formulas: Sequence[Formula],
    used: FormulaStage,
    values: Array,
    predicted: Moments,
) -> float:
    """The largest error at `values` (d,) of what the stage `used` predicts, in its own std.

    `bound` is the real model, even if that stage is an emulator's.
    """
    finer = _with_finer_cuts(bound, formulas, values)
    if finer is None and used.is_exact:
        return 0.0
    coarse = exact_stage(bound, formulas) if used.is_exact else used
    column = values[used.rows, None]
    errors = np.abs(coarse(column) - exact_stage(finer or bound, formulas)(column))[:, 0]
    unit = spread_unit(predicted.mean, standard_deviations(predicted.covariance))
    return float((errors / np.maximum(unit, BEST_KNOWN * np.abs(predicted.mean))).max())


def accuracy_faults(error: float, model: Model, of: str) -> tuple[str, ...]:
    """Why an answer with this error in the values `of` the data or predictions is not trusted."""
    if error <= MAX_ERROR:
        return ()
    if model.has_levels:
        return (
            f"halving the panels of energy changes {of} by {error:.2g} standard deviations, so "
            f"they do not resolve the levels: {model.resolving_advice}",
        )
    if model.smooth:
        return (
            f"interpolating the model in energy for {of} is off by {error:.2g} standard deviations "
            "at the answer, so its cross sections are not smooth there: look for parameters far "
            "from physical values, or narrow the range of energies",
        )
    return (
        f"the averages over energy for {of} are off by {error:.2g} standard deviations or more, as "
        f"the model has structure within a bin or group: {model.resolving_advice}",
    )


def _with_finer_cuts(
    bound: BoundModel, formulas: Sequence[Formula], values: Array
) -> BoundModel | None:
    """The model with averages cut at their own energies, and evenly between those.

    One that has levels gets panels of half the size, laid out for the `values` (d,).
    None if that can gain nothing.
    """
    if not (bound.model.has_structure and formulas):
        return None
    if bound.focus is not None:
        return bound._replace(focus=bound.focus.at(values).finer())

    def energies(model: BoundModel) -> Array:
        return distinct(list(NeededEnergies(model, formulas).energies.values()))

    used = energies(bound)
    parts = math.ceil((PIECES_IF_SLOW if bound.model.emulate else PIECES) / len(used))
    between = np.linspace(used[:-1], used[1:], parts, endpoint=False).ravel()
    finer = bound._replace(cuts=distinct([np.array(bound.model.kinks), between, used]))
    return None if np.array_equal(energies(finer), used) else finer
