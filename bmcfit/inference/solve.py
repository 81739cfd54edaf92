"""The one way in to the solvers."""

from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name

import numpy as np

from bmcfit.errors import BmcfitError, InputError, SolverError
from bmcfit.inference.misfit import is_hopeless, is_refuted, measure_misfit
from bmcfit.inference.posterior import PosteriorEstimate, Solution
from bmcfit.inference.problem import Problem, Run, Share
from bmcfit.inference.settings import (
    MAX_PAIRED_SAMPLES,
    MAX_SAMPLED_VARIABLES,
    MIN_SAMPLES,
    Settings,
    most_samples,
)
from bmcfit.inference.stopping import EVIDENCE_PRECISION

Solver = Callable[[Problem, Settings, Run], PosteriorEstimate]

SOLVERS = {
    "gls": "bmcfit.inference.least_squares.gls:solve_gls",
    "mc_margi": "bmcfit.inference.least_squares.mc_margi:solve_mc_margi",
    "bmc auto": "bmcfit.inference.auto.solve:solve_auto",
    "bmc prior": "bmcfit.inference.paper.sampler:solve_paper",
    "bmc importance": "bmcfit.inference.paper.sampler:solve_paper",
}
"""By method and sampler. A run imports only its own."""


def check(problem: Problem, settings: Settings) -> None:
    """Refuse what the chosen solver cannot treat, without running the model."""
    for term in problem.terms:
        if settings.method != "bmc" and not term.gaussian:
            raise InputError(
                f"method {settings.method} needs a normal likelihood with fixed uncertainties, "
                f"which experiment {term.name} does not have: use method bmc"
            )
    if settings.method != "gls" and len(problem.names) > MAX_SAMPLED_VARIABLES:
        raise InputError(
            f"method {settings.method} takes at most {MAX_SAMPLED_VARIABLES} parameters and "
            f"nuisance parameters, and this deck has {len(problem.names):,}: use method gls"
        )
    most = most_samples(len(problem.names))
    if settings.samples is not None and not MIN_SAMPLES <= settings.samples <= most:
        raise InputError(
            f"solver.samples must be from {MIN_SAMPLES} to {most:,} with "
            f"{len(problem.names)} parameters and nuisance parameters"
        )
    paired = settings.method == "bmc" and settings.sampler != "auto" and _draws(problem, settings)
    if paired and (settings.samples or 0) > MAX_PAIRED_SAMPLES:
        raise InputError(
            f"solver.samples is past the limit of {MAX_PAIRED_SAMPLES:,} for sampler "
            f"{settings.sampler}, which weighs every sample against every nuisance draw: ask for "
            "fewer, or use sampler auto"
        )


def _draws(problem: Problem, settings: Settings) -> bool:
    """Whether there are nuisance parameters to draw."""
    return settings.nuisance == "marginalize" and len(problem.names) > problem.n


def is_sampled(problem: Problem, settings: Settings) -> bool:
    """Whether the answer is by Monte Carlo. With no θ to draw, MC_Margi's is GLS's."""
    return settings.method == "bmc" or (settings.method == "mc_margi" and _draws(problem, settings))


def gls_settings(settings: Settings) -> Settings:
    """The settings for the answer that takes the place of a sampled one."""
    return settings._replace(method="gls", marginalization="linear")


def in_place_of_sampling(solution: Solution) -> Solution | None:
    """A least-squares answer as the last word, if it bears out a hopeless misfit."""
    posterior, misfit = solution
    if not is_hopeless(misfit.chi2, misfit.points):
        return None
    # Least squares' own faults would advise the very method that was asked for.
    note = "sampling was skipped because of the misfit, so this is the least-squares answer"
    diagnostics = {**posterior.diagnostics, "sampling": "skipped"}
    posterior = posterior._replace(diagnostics=diagnostics, faults=(), warnings=(note,))
    return Solution(posterior, misfit)


def run_solver(
    problem: Problem,
    settings: Settings,
    progress: Callable[[float], None] | None = None,
    share: Share | None = None,
) -> Solution:
    """The chosen solver's answer, however bad the misfit. The problem has passed `check`."""
    name = f"bmc {settings.sampler}" if settings.method == "bmc" else settings.method
    solver: Solver = resolve_name(SOLVERS[name])
    run = Run(progress, share)
    # Once glibc has freed one large block it keeps smaller ones for reuse, in place of faulting
    # in fresh pages for every temporary array. That makes batched work about twice as fast.
    np.empty(3_750_000)
    # Trial points may overflow. Solvers check what they go on to use.
    with np.errstate(all="ignore"):
        try:
            posterior = solver(problem, settings, run)
            misfit = measure_misfit(problem, posterior, run, settings.method)
        except np.linalg.LinAlgError as error:
            raise SolverError(
                "some parameters have the same effect on the data, with priors too wide for the "
                "arithmetic: fix one of them or narrow its prior"
            ) from error
    if not np.isfinite(posterior.moments.covariance).all():
        raise SolverError("the posterior covariance is not finite: narrow the widest priors")
    diagnostics = {"model_evaluations": run.evaluations, **posterior.diagnostics}
    posterior = posterior._replace(diagnostics=diagnostics)
    return Solution(posterior, misfit)


def solve(
    problem: Problem,
    settings: Settings,
    progress: Callable[[float], None] | None = None,
    share: Share | None = None,
) -> Solution:
    """The posterior and the misfit. `progress` is told the fraction done during long work."""
    check(problem, settings)
    if is_sampled(problem, settings) and not settings.accept_misfit and is_refuted(problem):
        with suppress(BmcfitError):
            fit = run_solver(problem, gls_settings(settings))
            if solution := in_place_of_sampling(fit):
                return solution
    posterior, misfit = run_solver(problem, settings, progress, share)
    if settings.method == "bmc" and not (
        posterior.faults or "log_evidence" in posterior.diagnostics
    ):
        # Draws with θ fixed tell nothing of the joint model.
        joint = Settings(nuisance="fit", precision=EVIDENCE_PRECISION, seed=settings.seed)
        found = run_solver(problem, joint, share=share).posterior.diagnostics
        evidence = {key: found[key] for key in ("log_evidence", "log_evidence_error")}
        posterior = posterior._replace(diagnostics={**posterior.diagnostics, **evidence})
    return Solution(posterior, misfit)
