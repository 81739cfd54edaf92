"""Cross sections from the posterior, at energies, in groups and as integrals, with covariances."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, standard_deviations
from bmcfit.errors import ModelError
from bmcfit.experiments.design import THERMAL_ENERGY, Design, Groups, Request, Weight
from bmcfit.experiments.energy.accuracy import prediction_error
from bmcfit.experiments.energy.scope import BoundModel, Mixture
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
from bmcfit.results.record import (
    CrossSection,
    Estimates,
    IntegralQuantities,
    Multigroup,
    PredictedAtFit,
    Replicates,
)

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
    integral_quantities: IntegralQuantities | None = None
    replicates: Replicates = Replicates(None, {}, None)
    dependence: Dependence | None = None
    """Of the group cross sections, and then of the integral quantities."""
    interpolation_error: float = 0.0
    """The largest at the posterior mean, in standard deviations of that prediction."""


class WithDefect:
    """A stage of formulas, with what the design's defect adds to them if it has one."""

    def __init__(self, of_model: FormulaStage, design: Design, formulas: list[Formula]) -> None:
        self.of_model, self._inputs, defect = of_model, len(of_model.rows), design.defect
        self._slopes = np.vstack(defect.slopes(formulas)) if defect else np.empty((1, 0))
        amplitudes = len(design.names) + np.arange(self._slopes.shape[1])
        self.rows: IntArray = np.concatenate([of_model.rows, amplitudes])
        self.values: Stage = of_model
        """What gives the model's part of the values, which may be a stand-in."""

    def __call__(self, values: Array) -> Array:
        return self.values(values[: self._inputs]) + self._slopes @ values[self._inputs :]

    def linearise(self, values: Array) -> tuple[Array, Array]:
        outputs, jacobian = self.of_model.linearise(values[: self._inputs])
        further = np.broadcast_to(
            self._slopes.T[..., None], (self._slopes.shape[1], *outputs.shape)
        )
        outputs = outputs + self._slopes @ values[self._inputs :]
        return outputs, np.concatenate([jacobian, further])


def predict(design: Design, posterior: PosteriorEstimate, real: BoundModel) -> Predictions:
    """What the deck's `predict` section asks for. Its accuracy is checked on the `real` model."""
    request, errors, dependences = design.request, [0.0], []
    reactions, energies, groups = request[:3]

    def propagated(formulas: list[Formula]) -> tuple[Moments, WithDefect]:
        moments, stage = propagate_formulas(design, posterior, formulas)
        mean = posterior.moments.mean
        errors.append(prediction_error(real, formulas, stage.of_model, mean, moments))
        return moments, stage

    def with_budget(formulas: list[Formula]) -> tuple[dict[str, Array], Estimates | None]:
        moments, stage = propagated(formulas)
        dependences.append(_dependence(stage, posterior))
        return moment_fields(moments) | {"quantiles": moments.quantiles}, estimates(moments)

    sections, replicates, covariance = {}, {}, None
    if energies is not None:
        moments, _ = propagated(_pointwise(request))
        covariance = moments.covariance if len(reactions) > 1 else None
        for name, rows in zip(reactions, blocks(len(moments.mean), len(energies)), strict=True):
            fields = moment_fields(moments, rows)
            sections[name] = CrossSection(energies, **fields, quantiles=moments.quantiles[rows])
            if found := estimates(moments, rows):
                replicates[name] = found
    multigroup = group_replicates = integrals = integral_replicates = None
    if groups is not None:
        fields, group_replicates = with_budget(_grouped(request))
        multigroup = Multigroup(groups.bounds, tuple(reactions), **fields)
    if formulas := _integral_quantities(request):
        fields, integral_replicates = with_budget(formulas)
        ends, energy = request.integral, THERMAL_ENERGY if request.thermal else None
        bounds = np.column_stack(np.broadcast_arrays(*ends)) if ends else None
        integrals = IntegralQuantities(tuple(reactions), energy, bounds, **fields)
    kept = Replicates(None, replicates, group_replicates, integral_replicates)
    dependence = (
        Dependence(*map(np.vstack, zip(*dependences, strict=True))) if dependences else None
    )
    return Predictions(
        sections, covariance, multigroup, integrals, kept, dependence, float(np.max(errors))
    )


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
    """In the order of `text.predicted`."""
    return _pointwise(request) + _grouped(request) + _integral_quantities(request)


def _pointwise(request: Request) -> list[Formula]:
    if (energies := request.energies) is None:
        return []
    return [at_energies(each, energies, request.temperature) for each in request.reactions.values()]


def _grouped(request: Request) -> list[Formula]:
    if (groups := request.groups) is None:
        return []
    return [in_groups(each, groups, request.temperature) for each in request.reactions.values()]


def _integral_quantities(request: Request) -> list[Formula]:
    """Each reaction's thermal value, and then each one's resonance integral."""
    thermal = np.array([THERMAL_ENERGY]) if request.thermal else None
    formulas = _pointwise(request._replace(energies=thermal))
    if integral := request.integral:
        for mixture, high in zip(request.reactions.values(), integral.high.tolist(), strict=True):
            formulas.append(_resonance_integral(mixture, integral.low, high, request.temperature))
    return formulas


def _resonance_integral(mixture: Mixture, low: float, high: float, temperature: float) -> Formula:
    """∫ σ dE/E is ln(high/low) times the mean over one group with the weight 1/E."""
    mean = in_groups(mixture, Groups(np.array([low, high]), Weight(np.reciprocal)), temperature)
    return lambda scope: mean(scope) * math.log(high / low)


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
    if samples is not None and design.model.model.has_levels:
        from bmcfit.experiments.resonances.stand_in import polynomial_for

        inputs = samples._replace(values=samples.values[whole.rows])
        whole.values = polynomial_for(stage, inputs, [design.names[row] for row in stage.rows])
    moments = propagate(posterior, whole, whole.rows)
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
