"""A solver's answer, gathered with its predictions and its deck into a result."""

import math

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.experiments.assemble import Assembly
from bmcfit.experiments.design import Design
from bmcfit.experiments.discrepancy.analysis import Analysis, analyse
from bmcfit.experiments.discrepancy.verdict import judge
from bmcfit.experiments.effects import factor_faults
from bmcfit.experiments.energy.accuracy import accuracy_faults
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.reweighting import remarks
from bmcfit.experiments.truncation import truncation_warnings
from bmcfit.inference.discrepancy.agreement import Agreement
from bmcfit.inference.discrepancy.evidence import log_evidence_gain
from bmcfit.inference.moments import correlation, normal_moments, thin
from bmcfit.inference.posterior import QUANTILE_LEVELS, Moments, PosteriorEstimate, Solution
from bmcfit.inference.problem import Problem
from bmcfit.results import record, text
from bmcfit.results.budget import budget
from bmcfit.results.predictions import (
    estimates,
    moment_fields,
    predict,
    predict_at_fit,
    requested_formulas,
)
from bmcfit.version import __version__
from bmcfit.workflow.study import Study

STORED_SAMPLES = 16_384
STORED_SAMPLE_VALUES = 2_000_000
_MOST_NAMED = 12


def build_result(study: Study, assembly: Assembly, solution: Solution) -> record.Result:
    problem, settings = assembly.problem, study.settings
    posterior, misfit = solution
    # The study's own model may be an emulator by now.
    n, real = problem.n, assembly.scope.bound
    design, whole = with_fitted_defect(study, assembly, posterior)
    predictions = predict(design, whole, real)
    analysis = analyse(assembly, misfit.mean)
    verdict = judge(design, misfit, analysis, settings.accept_misfit)
    errors = {
        "interpolation_error": assembly.interpolation_error(
            posterior.moments.mean, misfit.covariance
        ),
        "prediction_interpolation_error": predictions.interpolation_error,
    }
    bias, surface_faults = errors["interpolation_error"], tuple[str, ...]()
    if real.surfaces is not None and analysis is not None:
        from bmcfit.experiments.shielding.accuracy import surface_error

        found = surface_error(assembly, analysis, posterior, settings.nuisance)
        errors["self_shielding_error"], surface_faults = found.typical, found.faults
        bias = math.hypot(bias, found.bias)
    posterior = _with_bias(posterior, bias)
    best_fit = dict(zip(problem.names, misfit.mean, strict=True))
    checked = () if settings.accept_misfit else assembly.experiments
    # Wrong averages and false minima come first, since they cause other faults, such as a misfit.
    faults = (
        *accuracy_faults(errors["interpolation_error"], real.model, "the data"),
        *surface_faults,
        *(fault for experiment in checked for fault in factor_faults(experiment, best_fit)),
        *verdict.faults,
        *posterior.faults,
        *accuracy_faults(predictions.interpolation_error, real.model, "the predictions"),
    )
    warnings = (*posterior.warnings, *verdict.warnings, *study.warnings, *remarks(assembly))
    variant = {"gls": "marginalization", "bmc": "sampler"}.get(settings.method)
    chosen = {variant: getattr(settings, variant)} if variant else {}
    replicates = predictions.replicates._replace(posterior=estimates(posterior.moments))
    result = record.Result(
        bmcfit_version=__version__,
        title=study.title,
        method=settings.method,
        treatment=settings.nuisance,
        seed=settings.seed,
        converged=not faults,
        warnings=(*faults, *warnings),
        faults=faults,
        deck=study.stored_deck(),
        written_deck=study.written_deck(),
        inputs=dict(sorted(study.inputs.items())),
        parameters=record.Parameters(problem.names[:n], study.units[:n], study.defaults),
        prior=record.Gaussian.of_first(n, problem.prior.mean, problem.prior.covariance),
        posterior=_posterior(posterior, n),
        nuisance=_nuisance(problem, posterior.moments, study.units),
        gls_fit=record.Gaussian.of_first(n, misfit.mean, misfit.covariance),
        misfit=record.Misfit(
            float(misfit.chi2),
            int(misfit.points),
            float(misfit.p_value),
            misfit.by_experiment,
            misfit.by_prior,
        ),
        experiments=_experiments(assembly, whole.moments.mean),
        cross_sections=predictions.cross_sections,
        cross_sections_covariance=predictions.cross_sections_covariance,
        multigroup=predictions.multigroup,
        budget=budget(assembly, whole, settings.nuisance, predictions, analysis),
        samples=_samples(whole, n, len(problem.names)),
        replicates=replicates if any(replicates) else None,
        diagnostics={**chosen, **posterior.diagnostics, **errors, **evidence(solution, analysis)},
        validation=analysis and validation_record(analysis.agreement),
        integral_quantities=predictions.integral_quantities,
        prediction_temperature=design.request.temperature if real.model.has_levels else None,
    )
    if assembly.reference.unstated is not None:
        from bmcfit.results.unstated import with_unstated

        result = with_unstated(result, design, assembly.reference.unstated, whole, analysis)
    if result.marginalised:
        fit = PosteriorEstimate(
            normal_moments(misfit.mean, misfit.covariance), None, None, None, {}
        )
        at_fit = predict_at_fit(*with_fitted_defect(study, assembly, fit))
        result = result._replace(gls_fit_predictions=at_fit)
    formulas, labels = requested_formulas(study.design.request), text.predicted(result)[0]
    omitted = truncation_warnings(assembly, misfit.mean, settings.nuisance, formulas, labels)
    return result._replace(warnings=result.warnings + omitted + _fit_warnings(result))


def with_fitted_defect(
    study: Study, assembly: Assembly, posterior: PosteriorEstimate
) -> tuple[Design, PosteriorEstimate]:
    """The design and the posterior from which to predict."""
    unstated = assembly.reference.unstated
    if unstated is None or assembly.amplitudes is None:
        return study.design, posterior
    from bmcfit.experiments.discrepancy.amplitudes import with_amplitudes

    with np.errstate(all="ignore"):
        whole = with_amplitudes(
            assembly.problem, assembly.amplitudes, posterior, study.settings.seed
        )
    return study.design._replace(defect=unstated.defect), whole


def validation_record(found: Agreement) -> record.Validation:
    return record.Validation(*(getattr(found, field) for field in record.Validation._fields))


def evidence(solution: Solution, analysis: Analysis | None) -> dict[str, float]:
    """The sampler's or else Laplace's, with the sizes that were learned integrated out."""
    found = solution.posterior.diagnostics
    value = float(found.get("log_evidence", solution.misfit.log_evidence))
    gain, error = 0.0, 0.0
    if analysis is not None:
        if analysis.unstated.scatter and not analysis.unstated.scatter.is_whole:
            # What overlapping points share within their cells would change it by hundreds.
            return {"log_evidence": math.nan, "log_evidence_error": math.nan}
        gain, error = log_evidence_gain(analysis.fit.equations.data, analysis.unstated.sizes)
    error = math.hypot(error, float(found.get("log_evidence_error", 0.0)))
    return {"log_evidence": value + gain, "log_evidence_error": error}


def _with_bias(posterior: PosteriorEstimate, bias: float) -> PosteriorEstimate:
    """Sampled means' errors, widened by a `bias` in standard deviations."""
    moments = posterior.moments
    if moments.replicates is None:
        return posterior
    mean_error = np.hypot(moments.mean_error, bias * standard_deviations(moments.covariance))
    return posterior._replace(moments=moments._replace(mean_error=mean_error))


def _fit_warnings(result: record.Result) -> tuple[str, ...]:
    if not (far := result.far_from_fit):
        return ()
    return (
        f"marginalize and GLS's fit differ much for {text.listed(far, _MOST_NAMED)}: "
        "marginalising weighs the experiments by their statistical uncertainties alone, while "
        "fitting lets the data narrow the nuisance parameters (and GLS takes the posterior to be "
        "normal)",
    )


def _posterior(posterior: PosteriorEstimate, n: int) -> record.Posterior:
    moments = posterior.moments
    return record.Posterior(
        **moment_fields(moments, slice(n)),
        correlation=correlation(moments.covariance[:n, :n]),
        skewness=moments.skewness[:n],
        kurtosis=moments.kurtosis[:n],
        quantiles=moments.quantiles[:n],
        quantile_levels=np.array(QUANTILE_LEVELS),
        covariance_statistical=posterior.statistical,
        covariance_systematic=posterior.systematic,
    )


def _nuisance(problem: Problem, moments: Moments, units: tuple[str, ...]) -> record.Nuisance:
    n = problem.n
    return record.Nuisance(
        names=problem.names[n:],
        units=units[n:],
        prior_mean=problem.prior.mean[n:],
        prior_std=problem.prior.std[n:],
        cross_covariance=moments.covariance[:n, n:],
        **moment_fields(moments, slice(n, None)),
    )


def _experiments(assembly: Assembly, mean: Array) -> dict[str, record.FittedExperiment]:
    """At the posterior `mean` of the variables, and of the defect's amplitudes if there are any."""
    problem, unstated = assembly.problem, assembly.reference.unstated
    values = mean[: len(problem.names), None]
    outputs = problem.model(values[problem.model_rows])
    chi2, experiments = problem.chi2(outputs, values)[:, 0], {}
    for index, experiment in enumerate(assembly.experiments):
        calculated = problem.terms[index].calculated(outputs, values)[:, 0]
        if unstated is not None:
            rows, changes = unstated.columns[index]
            calculated = (
                calculated + changes @ np.pad(mean, (0, unstated.unknowns - len(mean)))[rows]
            )
        measurement = experiment.measurement
        experiments[experiment.name] = record.FittedExperiment(
            observable=experiment.observable.label,
            unit=experiment.observable.unit,
            axis=experiment.observable.axis,
            chi2=float(chi2[index]),
            energy=(measurement.energy_low + measurement.energy_high) / 2,
            energy_low=measurement.energy_low,
            energy_high=measurement.energy_high,
            measured=measurement.value,
            uncertainty=measurement.uncertainty,
            calculated=calculated,
            excluded=measurement.excluded,
            self_shielding=_factors(experiment, assembly.scope, outputs, values),
        )
    return experiments


def _factors(experiment: Experiment, scope: Scope, outputs: Array, values: Array) -> Array | None:
    """(points,) of a thick sample, unless its data were corrected already."""
    measurement = experiment.measurement
    factor = experiment.observable.factor(measurement, scope.with_scale(experiment.energy_scale))
    found = factor.value(outputs, values) if factor else np.ones(1)
    return None if (found == 1).all() else np.resize(found, len(measurement.value))


def _samples(posterior: PosteriorEstimate, n: int, d: int) -> record.Samples | None:
    if posterior.samples is None:
        return None
    size = min(STORED_SAMPLES, STORED_SAMPLE_VALUES // len(posterior.moments.mean))
    values, weights = thin(posterior.samples, size)
    return record.Samples(
        values[:n].T, values[n:d].T, weights, values[d:].T if len(values) > d else None
    )
