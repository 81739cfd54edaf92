"""The steps of `auto` that do not depend on which sampler it chooses."""

import math

import numpy as np

from bmcfit.inference import stopping
from bmcfit.inference.auto.draws import Sampler
from bmcfit.inference.auto.pilot import make_plan
from bmcfit.inference.auto.sampler import ImportanceSampler
from bmcfit.inference.auto.stand_in import converge_on_stand_in, train_near_modes
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.search import find_modes
from bmcfit.inference.moments import split_covariance
from bmcfit.inference.posterior import PosteriorEstimate
from bmcfit.inference.problem import Problem, Run, groups_of
from bmcfit.inference.settings import Settings
from bmcfit.inference.stand_in import has_stand_in

# Tuned on made-up elements: with fewer nuclides, importance sampling is the faster.
_FEWEST_GROUPS = 2


def choose_sampler(density: PosteriorDensity, settings: Settings) -> Sampler:
    """Markov chains for several nuclides, if they mix well, and otherwise importance sampling."""
    modes = find_modes(density, settings.seed)
    if has_stand_in(density.model):
        train_near_modes(density, np.hstack([modes.main.w, modes.secondary.w]), settings.seed)
    if len(groups_of(density.problem, len(density.free))) >= _FEWEST_GROUPS:
        from bmcfit.inference.gibbs.sampler import gibbs_sampler

        if sampler := gibbs_sampler(density, modes, settings):
            return sampler
    return ImportanceSampler(make_plan(density, modes, settings), settings)


def solve_auto(problem: Problem, settings: Settings, run: Run) -> PosteriorEstimate:
    """The exact posterior, for any of the three treatments of θ."""
    density = PosteriorDensity(problem, problem.prior, settings.nuisance, run)
    sampler, n = choose_sampler(density, settings), problem.n
    draws, of_stand_in = converge_on_stand_in(density, sampler, settings.precision)
    moments, diagnostics = draws.moments, {"histories": draws.histories, **draws.diagnostics}
    if of_stand_in:
        both = np.hypot([moments.mean_error, moments.std_error], of_stand_in.errors)
        moments.mean_error[:], moments.std_error[:] = both
        diagnostics["stand_in_error"] = of_stand_in.worst

    statistical = systematic = None
    if settings.nuisance == "marginalize":
        statistical, systematic = split_covariance(moments.covariance[:n, :n], draws.between)

    faults = draws.faults + stopping.far_bounds(problem, draws.samples)
    if not faults and not settings.samples:
        faults = stopping.spent_budget(draws.attained, settings.precision, draws.histories)
    if settings.nuisance != "fix" or n == len(problem.names):
        value, error = sampler.log_evidence()
        if not math.isnan(value):
            of_model = of_stand_in.log_likelihood if of_stand_in else 0.0
            diagnostics |= {
                "log_evidence": value,
                "log_evidence_error": math.hypot(error, of_model),
            }
    return PosteriorEstimate(moments, statistical, systematic, draws.samples, diagnostics, faults)
