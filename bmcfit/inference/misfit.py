"""Whether the data, the model and the priors can all be right: eq. 4 with θ fitted too."""

import numpy as np

from bmcfit.arrays import Array, lower_inverse
from bmcfit.errors import BmcfitError
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.least_squares.search import find_modes
from bmcfit.inference.moments import resample
from bmcfit.inference.posterior import GoodnessOfFit, PosteriorEstimate
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.problem import Problem, Run
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import chi2_survival

# Conventions.
IMPROBABLE, REFUTED = 0.01, 0.001  # p values, for a warning and for a fault
_HOPELESS = 3  # χ² for each point, above which a covariance means nothing
_MATERIAL = 2.0  # the least fall in χ² for which the priors as given replace normal ones
# Limits of time, for fits that only have to tell minima apart.
_ROUGH_TOLERANCE, _ROUGH_ITERATIONS = 0.1, 30
_STARTS, _PRIOR_DRAWS = 16, 4096


def is_hopeless(chi2: float, points: int) -> bool:
    return chi2 > _HOPELESS * points and chi2_survival(chi2, points) < REFUTED


def _starts(problem: Problem, posterior: PosteriorEstimate) -> Array:
    """The posterior mean, and some draws in case it lies between two minima."""
    mean, samples = posterior.moments.mean[:, None], posterior.samples
    if samples is None:
        return mean
    if problem.minima is not None:
        return problem.minima[:, :_STARTS]
    return np.hstack([mean, samples.values[:, resample(samples.weights, _STARTS - 1)]])


def _minimum(problem: Problem, prior: Prior, starts: Array, run: Run) -> GoodnessOfFit:
    """The lowest minimum from latent `starts`, with each prior's pull in latent units."""
    density = PosteriorDensity(problem, prior, "fit", run)
    if starts.shape[1] > 1:
        rough = minimise(density, starts, density.free, _ROUGH_TOLERANCE, _ROUGH_ITERATIONS)
        starts = rough.w[:, rough.cost.argmin(), None]
    found = minimise(density, starts, density.free, 1e-7)
    values, slope, _ = prior.map(found.w)
    (chi2,), by_experiment = density.chi2(found.w)
    if np.isnan(chi2):
        raise density.failure(values[:, 0])
    # One factorisation gives both the covariance and Laplace's mass exp(−U)/√det(H C).
    root = np.asarray(np.linalg.cholesky(found.hessian[0]))
    factor = lower_inverse(root) * slope.T
    log_volume = np.log(root.diagonal() * prior.root.diagonal()).sum()
    return GoodnessOfFit(
        chi2=float(chi2),
        points=problem.points,
        p_value=chi2_survival(float(chi2), problem.points),
        by_experiment=by_experiment[:, 0],
        by_prior=found.w[:, 0] ** 2,
        mean=values[:, 0],
        covariance=factor.T @ factor,
        log_evidence=float(-found.cost[0] - log_volume),
    )


def measure_misfit(
    problem: Problem, posterior: PosteriorEstimate, run: Run, method: str = "gls"
) -> GoodnessOfFit:
    """Minimise over all variables, from where the posterior lies.

    Eq. 4 takes every prior as normal. That would excuse data which only values out of bounds can
    fit, and would hold against BMC a value well inside a long tail. In both cases the priors as
    given decide.
    """
    prior = problem.prior
    # Least squares can end just outside a bound, where the model has no value.
    starts = np.clip(_starts(problem, posterior), prior.low[:, None], prior.high[:, None])
    standardised = (starts - prior.mean[:, None]) / prior.std[:, None]
    normal = _minimum(problem, prior.gaussian(), standardised, run)
    allowed = prior.inside(normal.mean[:, None]).all()
    if allowed and (method != "bmc" or normal.p_value >= IMPROBABLE or not prior.non_normal.any()):
        return normal
    exact = _minimum(problem, prior, prior.starts_at(starts), run)
    if allowed and exact.chi2 > normal.chi2 - _MATERIAL:
        return normal
    kept = ("mean", "covariance", "log_evidence")
    return exact._replace(**{field: getattr(normal, field) for field in kept})


@np.errstate(all="ignore")
def is_refuted(problem: Problem) -> bool:
    """Whether the misfit is hopeless at every minimum that a wide search finds, before sampling.

    Priors count both as given and as normal, and likelihoods as given, so that a long tail of
    either gets its due. Most decks are cleared by their first fit.
    """
    priors = [problem.prior]
    if problem.prior.non_normal.any():
        priors.append(problem.prior.gaussian())
    try:
        return bool(problem.terms) and all(_is_refuted(problem, prior) for prior in priors)
    except (BmcfitError, np.linalg.LinAlgError):
        # The sampler may do better, or else will say what is wrong.
        return False


def _is_refuted(problem: Problem, prior: Prior) -> bool:
    density = PosteriorDensity(problem, prior, "fit", Run())

    def all_hopeless(starts: Array) -> bool:
        w = minimise(density, starts, density.free, _ROUGH_TOLERANCE, _ROUGH_ITERATIONS).w
        chi2, _ = density.chi2(w)
        counts = problem.prior.inside(prior.values(w)) & np.isfinite(chi2)
        return is_hopeless(float(chi2.min(where=counts, initial=np.inf)), problem.points)

    if problem.minima is not None:
        return all_hopeless(prior.starts_at(problem.minima[:, :1]))
    if not all_hopeless(np.zeros((density.size, 1))):
        return False
    main, secondary, _ = find_modes(density, seed=0)
    draws = prior.root @ Sobol(density.size, 1, 0, "scouts").normal(_PRIOR_DRAWS)[:, 0]
    draws = draws[:, problem.prior.inside(prior.values(draws))]
    best = np.argsort(-density.log_density(draws)[0])[:_STARTS]
    return all_hopeless(np.hstack([main.w, secondary.w, draws[:, best]]))
