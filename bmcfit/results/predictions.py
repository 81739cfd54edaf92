"""Cross sections from the posterior, at energies and in groups, with their covariances."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, standard_deviations
from bmcfit.errors import ModelError
from bmcfit.experiments.design import Design, Request
from bmcfit.experiments.energy.accuracy import prediction_error
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.experiments.energy.stages import (
    Formula,
    FormulaStage,
    at_energies,
    exact_stage,
    fast_stage,
    in_groups,
)
from bmcfit.inference.moments import propagate, resample, thin
from bmcfit.inference.posterior import Moments, PosteriorEstimate
from bmcfit.inference.problem import Stage
from bmcfit.inference.stand_in import for_predictions, has_stand_in
from bmcfit.results.record import CrossSection, Estimates, Multigroup, PredictedAtFit, Replicates

DRAWS = 16
"""Posterior samples on which the model's grid is chosen."""
REGRESSION_SAMPLES = 2048
REPLICATED_COVARIANCE_SIZE = 256
"""Above this many quantities, a covariance for each replicate would be most of the file."""


class Dependence(NamedTuple):
    """How k quantities depend on the d variables."""

    slopes: Array
    """(k, d) of the linear function that fits them best over the posterior."""
    cross_covariance: Array
    """(k, d)"""


class Predictions(NamedTuple):
    """The predictions as a result holds them, and what its budget and diagnostics need."""

    cross_sections: Mapping[str, CrossSection] = {}
    cross_sections_covariance: Array | None = None
    multigroup: Multigroup | None = None
    replicates: Replicates = Replicates(None, {}, None)
    dependence: Dependence | None = None
    """Of the group cross sections."""
    interpolation_error: float = 0.0
    """The largest at the posterior mean, in standard deviations of that prediction."""


class WithDefect:
    """A stage of formulas, with what the design's defect adds to them if it has one."""

    def __init__(self, of_model: FormulaStage, design: Design, formulas: list[Formula]) -> None:
        self.of_model, self._inputs, defect = of_model, len(of_model.rows), design.defect
        self._slopes = np.vstack(defect.slopes(formulas)) if defect else np.empty((1, 0))
        amplitudes = len(design.names) + np.arange(self._slopes.shape[1])
        self.rows: IntArray = np.concatenate([of_model.rows, amplitudes])

    def __call__(self, values: Array) -> Array:
        return self.of_model(values[: self._inputs]) + self._slopes @ values[self._inputs :]

    def linearise(self, values: Array) -> tuple[Array, Array]:
        outputs, jacobian = self.of_model.linearise(values[: self._inputs])
        further = np.broadcast_to(
            self._slopes.T[..., None], (self._slopes.shape[1], *outputs.shape)
        )
        outputs = outputs + self._slopes @ values[self._inputs :]
        return outputs, np.concatenate([jacobian, further])


def predict(design: Design, posterior: PosteriorEstimate, real: BoundModel) -> Predictions:
    """What the deck's `predict` section asks for. Its accuracy is checked on the `real` model."""
    reactions, energies, groups, _ = design.request
    errors = [0.0]

    def propagated(request: Request) -> tuple[Moments, WithDefect]:
        formulas = requested_formulas(request)
        moments, stage = propagate_formulas(design, posterior, formulas)
        mean = posterior.moments.mean
        errors.append(prediction_error(real, formulas, stage.of_model, mean, moments))
        return moments, stage

    sections, replicates, covariance = {}, {}, None
    if energies is not None:
        moments, _ = propagated(design.request._replace(groups=None))
        covariance = moments.covariance if len(reactions) > 1 else None
        for name, rows in zip(reactions, blocks(len(moments.mean), len(energies)), strict=True):
            fields = moment_fields(moments, rows)
            sections[name] = CrossSection(energies, **fields, quantiles=moments.quantiles[rows])
            if found := estimates(moments, rows):
                replicates[name] = found
    multigroup = group_replicates = dependence = None
    if groups is not None:
        moments, stage = propagated(design.request._replace(energies=None))
        fields = moment_fields(moments) | {"quantiles": moments.quantiles}
        multigroup = Multigroup(groups.bounds, tuple(reactions), **fields)
        group_replicates, dependence = estimates(moments), _dependence(stage, posterior)
    kept = Replicates(None, replicates, group_replicates)
    return Predictions(sections, covariance, multigroup, kept, dependence, float(np.max(errors)))


def predict_at_fit(design: Design, fit: PosteriorEstimate) -> PredictedAtFit | None:
    """From GLS's `fit` answer. That may lie out of bounds, and then gives NaN."""
    if not (formulas := requested_formulas(design.request)):
        return None
    stage = WithDefect(exact_stage(design.model, formulas), design, formulas)
    with np.errstate(all="ignore"):
        outputs, jacobian = stage.linearise(fit.moments.mean[stage.rows, None])
    slopes, covariance = jacobian[..., 0].T, fit.moments.covariance[np.ix_(stage.rows, stage.rows)]
    return PredictedAtFit(outputs[:, 0], np.sqrt(np.abs(np.vecdot(slopes @ covariance, slopes))))


def requested_formulas(request: Request) -> list[Formula]:
    """Each reaction at the energies, and then each in the groups."""
    reactions, energies, groups, kelvin = request.reactions.values(), *request[1:]
    pointwise = [] if energies is None else [at_energies(r, energies, kelvin) for r in reactions]
    return pointwise + ([in_groups(r, groups, kelvin) for r in reactions] if groups else [])


def propagate_formulas(
    design: Design, posterior: PosteriorEstimate, formulas: list[Formula]
) -> tuple[Moments, WithDefect]:
    """The distribution of the formulas' values, and the stage that gave it.

    For samples, a smooth model is interpolated. If the design has a defect, it must be the fitted
    one, and the posterior must hold its amplitudes.
    """
    stage = exact_stage(design.model, formulas)
    samples, d = posterior.samples, len(design.names)
    if samples is not None and design.model.model.smooth and not stage.has_few_energies:
        draws = samples.values[:d, resample(samples.weights, DRAWS)]
        stage = fast_stage(design.model, formulas, draws)
    if samples is not None and has_stand_in(stage):
        inputs = samples._replace(values=samples.values[stage.rows])
        stage = for_predictions(stage, inputs, design.prior.low[stage.rows] >= 0)
    whole = WithDefect(stage, design, formulas)
    propagated: Stage = whole
    if samples is not None and design.model.model.has_levels:
        from bmcfit.experiments.resonances.stand_in import polynomial_for

        inputs = samples._replace(values=samples.values[whole.rows])
        propagated = polynomial_for(whole, inputs, [design.names[row] for row in whole.rows])
    moments = propagate(posterior, propagated, whole.rows)
    if not np.isfinite(moments.covariance).all():
        raise ModelError("the model gives a predicted cross section that is not a number")
    return moments, whole


def _dependence(stage: WithDefect, posterior: PosteriorEstimate) -> Dependence:
    """From derivatives for GLS, and for samples by a weighted regression on the model's inputs."""
    mean, covariance = posterior.moments.mean, posterior.moments.covariance
    unexplained: Array | float
    if posterior.samples is None:
        by_input, unexplained = stage.linearise(mean[stage.rows, None])[1][:, :, 0], 0.0
    else:
        values, weights = thin(posterior.samples, REGRESSION_SAMPLES)
        outputs = stage(values[stage.rows])
        values = (values - (values @ weights)[:, None]) * np.sqrt(weights)
        outputs = (outputs - (outputs @ weights)[:, None]) * np.sqrt(weights)
        std = standard_deviations(covariance)[stage.rows, None]
        std[std == 0] = np.inf
        by_input = np.linalg.lstsq((values[stage.rows] / std).T, outputs.T)[0] / std
        # Only what the linear function misses carries the noise of these few samples.
        unexplained = (outputs - by_input.T @ values[stage.rows]) @ values.T
    slopes = np.zeros((by_input.shape[1], len(mean)))
    slopes[:, stage.rows] = by_input.T
    return Dependence(slopes, slopes @ covariance + unexplained)


def estimates(moments: Moments, part: slice = slice(None)) -> Estimates | None:
    """What a result keeps of the replicates of these quantities, if they were sampled."""
    if moments.replicates is None:
        return None
    mean, covariance, skewness, kurtosis, quantiles = (f[:, part] for f in moments.replicates)
    covariance = covariance[:, :, part]
    kept = covariance.copy() if mean.shape[1] <= REPLICATED_COVARIANCE_SIZE else None
    return Estimates(mean, standard_deviations(covariance), kept, skewness, kurtosis, quantiles)


def moment_fields(moments: Moments, rows: slice = slice(None)) -> dict[str, Array]:
    """Of some of the quantities, the fields that all of a result's distributions have."""
    covariance = moments.covariance[rows, rows]
    return {
        "mean": moments.mean[rows],
        "std": standard_deviations(covariance),
        "covariance": covariance,
        "mean_error": moments.mean_error[rows],
        "std_error": moments.std_error[rows],
    }
