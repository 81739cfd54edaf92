"""Any solver on an expensive model: it works on an emulator, for which real runs must vouch."""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.emulation.campaign import ROUND_UNIT, Campaign
from bmcfit.inference.emulation.correction import Minimum, settle, stencil
from bmcfit.inference.emulation.kernel import Emulator
from bmcfit.inference.emulation.tempering import Search, temper
from bmcfit.inference.emulation.verification import Predict, Verification, verify
from bmcfit.inference.misfit import is_refuted, measure_misfit
from bmcfit.inference.posterior import GoodnessOfFit, PosteriorEstimate, Solution, WeightedSamples
from bmcfit.inference.problem import Run
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import gls_settings, in_place_of_sampling, is_sampled, run_solver

# Derived: in quadrature with the sampler's 0.9 of solver.precision, the emulator's is under 1.
ERROR_SHARE = 0.4
# Conventions, in standard deviations.
GLS_TOLERANCE, _MISFIT_TOLERANCE = 1e-3, 0.05
# Tuned, and checked on the emulated trial posteriors of docs/methods.md.
_GLS_ROUNDS = 8  # least squares needs the emulator only to find the right minimum
_EASY = 0.02  # an emulator whose last error in ln L was larger is checked on four times the runs
# A limit of time.
_ROUGH_SAMPLES = 8192


class Emulated(NamedTuple):
    solution: Solution
    emulator: Emulator  # of all outputs, for predictions
    at_mean: Emulator  # the same, but exact at the posterior mean
    prediction_errors: Array | None  # (2, q) to add to those of their means and standard deviations


def solve_emulated(campaign: Campaign, settings: Settings, predict: Predict) -> Emulated:
    """The answer, with the emulator's error in its own, and a fault if that is too large."""
    problem = campaign.problem
    sampled = is_sampled(problem, settings)
    with np.errstate(all="ignore"):
        search = temper(campaign, settings, math.inf if sampled else _GLS_ROUNDS)
        if sampled and (refuted := _refuted(campaign, settings, predict, search)):
            return refuted
        emulated = (_sample if sampled else _least_squares)(campaign, settings, predict, search)
        posterior, misfit = emulated.solution
        misfit = _settle_misfit(campaign, posterior, misfit, settings.method)
    return emulated._replace(solution=Solution(posterior, misfit))


def _refuted(
    campaign: Campaign, settings: Settings, predict: Predict, search: Search
) -> Emulated | None:
    """The least-squares answer, if real runs confirm a misfit that is hopeless on the emulator."""
    if settings.accept_misfit or not search.arrived or not is_refuted(campaign.emulated()):
        return None
    emulated = _least_squares(campaign, gls_settings(settings), predict, search)
    posterior, misfit = emulated.solution
    misfit = _settle_misfit(campaign, posterior, misfit, settings.method)
    solution = in_place_of_sampling(Solution(posterior, misfit))
    return solution and emulated._replace(solution=solution)


def _rough_samples(campaign: Campaign, settings: Settings) -> WeightedSamples:
    """From the emulator's posterior, with a larger sample where a small one fails."""
    settings = settings._replace(sampler="auto", seed=settings.seed + campaign.spent)
    rough = settings._replace(precision=0.05, samples=_ROUGH_SAMPLES)
    posterior = run_solver(campaign.emulated(), rough).posterior
    if posterior.faults and settings.method == "bmc":
        posterior = run_solver(
            campaign.emulated(), rough._replace(samples=16 * _ROUGH_SAMPLES)
        ).posterior
    assert posterior.samples is not None
    return posterior.samples


def _verified(
    campaign: Campaign, settings: Settings, predict: Predict, search: Search
) -> Verification:
    """Check the emulator on fresh runs, and train it on those, until it passes or none are left."""
    # A model that was hard to learn may have its errors in a small part of the posterior.
    least = campaign.smallest_round * (1 if search.error < _EASY else 4)
    while True:
        count = min(max(campaign.next_size(), least), campaign.runs_left // ROUND_UNIT * ROUND_UNIT)
        check = verify(campaign, _rough_samples(campaign, settings), settings, predict, count)
        if check.worst <= ERROR_SHARE * settings.precision or campaign.runs_left < least:
            return check
        campaign.learn(check.inputs, check.outputs)


def _faults(
    campaign: Campaign, settings: Settings, search: Search, check: Verification
) -> tuple[str, ...]:
    if not search.arrived:
        return (
            f"{campaign.spent:,} model runs were too few to find where the posterior lies: raise "
            "model.max_runs, or narrow the widest priors",
        )
    if check.worst <= ERROR_SHARE * settings.precision:
        return ()
    return (
        f"after {campaign.spent:,} model runs, their emulator may still move the answer by "
        f"{check.worst:.2g} standard deviations: raise model.max_runs or solver.precision",
    )


def _sample(campaign: Campaign, settings: Settings, predict: Predict, search: Search) -> Emulated:
    check = _verified(campaign, settings, predict, search)
    faults = _faults(campaign, settings, search, check)
    if faults:
        # Precision would be wasted on an emulator that is not to be trusted.
        settings = settings._replace(samples=settings.samples or _ROUGH_SAMPLES)
    posterior, misfit = run_solver(campaign.emulated(), settings)
    moments, d = posterior.moments, len(campaign.problem.names)
    moments = moments._replace(
        mean_error=np.hypot(moments.mean_error, check.errors[0, :d]),
        std_error=np.hypot(moments.std_error, check.errors[1, :d]),
    )
    posterior = _noted(posterior._replace(moments=moments), check.worst, faults)

    # The misfit's first runs go in the same round as this one, and are then found ready.
    mean = _within_bounds(campaign, moments.mean)
    points = stencil(campaign, misfit.mean, misfit.covariance).points
    emulator, real = campaign.emulator, campaign.run(np.hstack([mean, points]))[:, :1]
    at_mean = emulator.corrected(mean, real - emulator(mean))
    return Emulated(Solution(posterior, misfit), emulator, at_mean, check.errors[:, d:])


def _within_bounds(campaign: Campaign, values: Array) -> Array:
    prior = campaign.problem.prior
    return np.asarray(np.clip(values, prior.low, prior.high)[campaign.problem.model_rows, None])


def _least_squares(
    campaign: Campaign, settings: Settings, predict: Predict, search: Search
) -> Emulated:
    def find(emulator: Emulator) -> Minimum[Solution]:
        solution = run_solver(campaign.emulated(emulator), settings)
        moments = solution.posterior.moments
        return Minimum(solution, *_with_predictions(campaign, emulator, predict, *moments[:2]))

    first = find(campaign.emulator)
    (posterior, misfit), emulator, change = settle(
        campaign, find, first, first.answer.misfit.covariance, GLS_TOLERANCE
    )
    faults: tuple[str, ...] = ()
    if not change <= GLS_TOLERANCE:
        faults = (
            f"after {campaign.spent:,} model runs the minimum still moves by {change:.2g} standard "
            "deviations, as when the model has a kink there or prints too few digits: print more, "
            "raise model.max_runs, or use method bmc",
        )
    if not search.arrived:
        warning = "the model was too hard to emulate for a second minimum to be ruled out"
        posterior = posterior._replace(warnings=(*posterior.warnings, warning))
    return Emulated(Solution(_noted(posterior, change, faults), misfit), emulator, emulator, None)


def _with_predictions(
    campaign: Campaign, emulator: Emulator, predict: Predict, mean: Array, covariance: Array
) -> tuple[Array, Array]:
    """The mean and covariance of the variables and then the predictions, linear in the outputs."""
    rows, values = campaign.problem.model_rows, mean[:, None]
    outputs, jacobian = emulator.linearise(values[rows])
    predicted = predict(outputs, values)[:, 0]
    slopes = np.vstack([np.eye(len(mean)), np.zeros((len(predicted), len(mean)))])
    slopes[len(mean) :, rows] = predict(jacobian[:, :, 0].T, values.repeat(len(rows), axis=1))
    return np.append(mean, predicted), slopes @ covariance @ slopes.T


def _settle_misfit(
    campaign: Campaign, posterior: PosteriorEstimate, misfit: GoodnessOfFit, method: str
) -> GoodnessOfFit:
    """The misfit's minimum has θ fitted, and so may lie where the emulator was never checked."""

    def find(emulator: Emulator) -> Minimum[GoodnessOfFit]:
        found = measure_misfit(campaign.emulated(emulator), posterior, Run(), method)
        return Minimum(found, found.mean, found.covariance)

    first = Minimum(misfit, misfit.mean, misfit.covariance)
    return settle(campaign, find, first, misfit.covariance, _MISFIT_TOLERANCE).answer


def _noted(
    posterior: PosteriorEstimate, error: float, faults: tuple[str, ...]
) -> PosteriorEstimate:
    diagnostics = dict(posterior.diagnostics)
    diagnostics["emulator_evaluations"] = diagnostics.pop("model_evaluations")
    diagnostics["emulator_error"] = error
    return posterior._replace(diagnostics=diagnostics, faults=(*faults, *posterior.faults))
