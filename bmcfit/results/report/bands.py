"""Prior and posterior bands of what the experiments measure, from runs of the model."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.data.measurement import Binning, Measurement
from bmcfit.experiments.design import Design
from bmcfit.experiments.energy.scope import EnergyScale, Scope
from bmcfit.experiments.experiment import Experiment
from bmcfit.inference.moments import normal_moments, resample
from bmcfit.inference.posterior import (
    QUANTILE_LEVELS,
    REPLICATES,
    PosteriorEstimate,
    WeightedSamples,
)
from bmcfit.inference.sobol import Sobol
from bmcfit.results.predictions import propagate_formulas
from bmcfit.results.record import Result
from bmcfit.results.unstated import fitted_design

_LEVELS = [QUANTILE_LEVELS.index(level) for level in (0.16, 0.5, 0.84)]
_DRAWS = 4096
_ENERGIES, _ENERGIES_PER_LENGTH = 60, 4
"""The fewest on a curve, and in each correlation length of a defect."""
_MOST_POINTS = 150


class Band(NamedTuple):
    """An observable, free of any experiment's normalisation and background, at k points or bins."""

    energy_low: Array
    energy_high: Array
    posterior: Array
    """(3, k) the 16%, 50% and 84% quantiles."""
    prior: Array | None = None
    continuous: bool = True
    """Whether it is a curve, which may be drawn between its points."""


class Panel(NamedTuple):
    """Experiments that measure one thing, and what a result says of that."""

    experiments: tuple[str, ...]
    band: Band | None
    binnings: Mapping[str, Binning] = {}
    """Of those whose points are means of channels."""


def stored_panels(result: Result) -> dict[str, Panel]:
    """Panels by title, with the bands of the stored predictions, where there are any.

    Resolved resonances have none, since each experiment sees them with its own broadening.
    """
    panels: dict[str, Panel] = {}
    for name, experiment in result.experiments.items():
        if result.has_levels and experiment.axis == "Energy":
            continue
        section = None if result.has_levels else result.cross_sections.get(experiment.observable)
        band = None
        if section is not None:
            levels = section.quantiles.T[_LEVELS]
            band = Band(section.energy, section.energy, levels, continuous=False)
        title = experiment.observable if experiment.axis else f"{experiment.observable} ({name})"
        earlier = panels.get(title, Panel((), None)).experiments
        panels[title] = Panel((*earlier, name), band)
    return panels


def model_panels(result: Result, design: Design) -> dict[str, Panel]:
    """Panels by title, with bands from the model."""
    groups: dict[str, list[Experiment]] = {}
    for experiment in design.experiments:
        groups.setdefault(_title(experiment, design), []).append(experiment)
    design = fitted_design(design, result)
    prior, posterior = _prior(design, result), posterior_of(result)
    return {
        title: Panel(
            tuple(each.name for each in group),
            _band(design, group, posterior, prior),
            {each.name: each.measurement.binning for each in group if each.measurement.binning},
        )
        for title, group in groups.items()
    }


def _is_curve(experiment: Experiment, design: Design) -> bool:
    """Whether its observable is a smooth curve in energy, which other experiments may share."""
    return experiment.observable.mixture is not None and design.model.model.smooth


def _title(experiment: Experiment, design: Design) -> str:
    mixture = experiment.observable.mixture
    if mixture is None or not _is_curve(experiment, design):
        return f"{experiment.observable.label} ({experiment.name})"
    if len(design.model.model.nuclides) == 1:
        return experiment.observable.label
    shares = {reaction.nuclide: share for reaction, share in mixture.items()}
    parts = [name if share == 1 else f"{share:.3g} {name}" for name, share in shares.items()]
    return f"{' + '.join(parts)} {experiment.observable.label}"


def _band(
    design: Design, group: list[Experiment], posterior: PosteriorEstimate, prior: PosteriorEstimate
) -> Band:
    first, bound = group[0], design.model
    continuous = _is_curve(first, design)
    if continuous:
        thresholds = Scope(bound, {}).thresholds(first.observable.reactions)
        energies = _curve_energies(
            group, thresholds, design.defect.length if design.defect else math.inf
        )
        points = Measurement(energies, energies, np.ones_like(energies), np.ones_like(energies))
    else:
        count = len(first.measurement.value)
        points = first.take(np.arange(0, count, math.ceil(count / _MOST_POINTS))).measurement

    # A standard is known only at the true energies of its ratio's points.
    is_fixed = not continuous and not isinstance(first.energy_scale.value, str)
    scale = first.energy_scale if is_fixed else EnergyScale()
    ideal = first._replace(measurement=points, effects=(), energy_scale=scale)

    def quantiles(distribution: PosteriorEstimate) -> Array:
        return propagate_formulas(design, distribution, [ideal.calculated])[0].quantiles.T[_LEVELS]

    low, high = points.energy_low, points.energy_high
    if not first.observable.axis:
        numbers = np.arange(1.0, len(low) + 1)
        low, high = numbers - 0.25, numbers + 0.25
    return Band(low, high, quantiles(posterior), quantiles(prior), continuous)


def _curve_energies(group: list[Experiment], thresholds: list[float], length: float) -> Array:
    low = min(each.measurement.energy_low.min() for each in group)
    high = max(each.measurement.energy_high.max() for each in group)
    # A cross section turns sharply just above a threshold.
    cusps = np.outer(thresholds, [1, 1.002, 1.01, 1.03]).ravel()
    inside = cusps[(cusps > low) & (cusps < high)]
    count = max(_ENERGIES, math.ceil(_ENERGIES_PER_LENGTH * math.log(high / low) / length))
    return np.unique(np.concatenate([np.geomspace(low, high, count), inside]))


def _distribution(mean: Array, covariance: Array, draws: Array | None) -> PosteriorEstimate:
    samples = None if draws is None else WeightedSamples(draws, np.full(_DRAWS, 1 / _DRAWS))
    return PosteriorEstimate(normal_moments(mean, covariance), None, None, samples, {})


def _prior(design: Design, result: Result) -> PosteriorEstimate:
    """Of the variables, and of the amplitudes of a defect with the result's sizes."""
    prior, draws = design.prior, design.prior.draw(_DRAWS, 0)
    if (defect := result.defect) is None:
        return _distribution(prior.mean, prior.covariance, draws)
    std, d = defect.size.repeat(len(defect.mean) // len(defect.size)), len(draws)
    amplitudes = std[:, None] * Sobol(len(std), 1, 0, "defect", skip=d).normal(_DRAWS)[:, 0]
    covariance = np.pad(prior.covariance, (0, len(std))) + np.diag(np.pad(std**2, (d, 0)))
    mean = np.pad(prior.mean, (0, len(std)))
    return _distribution(mean, covariance, np.vstack([draws, amplitudes]))


def posterior_of(result: Result, rough: bool = True) -> PosteriorEstimate:
    """With the defect's amplitudes. A `rough` one has only the samples that a figure needs."""
    joint, samples = result.with_defect, result.samples
    draws = samples.with_defect[:, resample(samples.weights, _DRAWS)] if samples else None
    posterior = _distribution(joint.mean, joint.covariance, draws)
    if rough or samples is None:
        return posterior
    # Moments are taken over replicates of one size, which samples of no weight fill up.
    spare = (0, -len(samples.weights) % REPLICATES)
    values = np.pad(samples.with_defect, [(0, 0), spare], "edge")
    return posterior._replace(samples=WeightedSamples(values, np.pad(samples.weights, spare)))
