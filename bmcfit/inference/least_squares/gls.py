"""Generalised least squares: the minimum of eq. 4, with θ marginalised linearly or by eq. 21."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.errors import InputError
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima, minimise
from bmcfit.inference.least_squares.modes import Multistart, SecondaryModes
from bmcfit.inference.least_squares.search import find_modes
from bmcfit.inference.moments import normal_moments
from bmcfit.inference.posterior import QUANTILE_LEVELS, Moments, PosteriorEstimate
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Problem, Run
from bmcfit.inference.settings import Settings
from bmcfit.inference.special import TINY, normal_quantile

# Guards against rounding. The tolerances are squares of steps, in standard deviations.
_TOLERANCE = 1e-13  # what a fit aims for
_SUFFICIENT = 1e-7  # what it must reach
_MAX_VARIANCE_INFLATION = 1e10  # H_ii (H⁻¹)_ii, at which six digits of the inverse are left
_SINGULAR = 1e-13  # the eigenvalue of a matrix with a unit diagonal
# A convention.
_MAX_SECONDARY_SHARE = 0.01
# A limit of time. The most probable come first, and one is enough for a fault.
_MOST_KNOWN = 4


class Fit(NamedTuple):
    """A normal approximation to the posterior at its minimum, in the latent coordinates."""

    w: Array  # (d,)
    covariance: Array  # (f, f) M_stat of the free variables
    response: Array  # (f, m) their linear change with each drawn variable, −K Gθ
    iterations: int
    faults: tuple[str, ...]


def _second_minimum(
    density: PosteriorDensity, main: Minima, secondary: SecondaryModes
) -> list[str]:
    """The fault of a second minimum, if there is one, by the parameter that differs most."""
    if not secondary.share > _MAX_SECONDARY_SHARE:
        return []
    row = np.abs((secondary.w - secondary.main_w)[density.free, :1] / main.std()).argmax()
    first, second = density.prior.values(np.hstack([main.w, secondary.w[:, :1]]))[row]
    return [
        f"a second minimum holds about {secondary.share:.0%} of the probability "
        f"({density.problem.names[row]} near {second:.4g}, against {first:.4g}), which one normal "
        "distribution cannot describe: use method bmc, or a prior that rules one of them out"
    ]


def _modes(density: PosteriorDensity, seed: int) -> tuple[Minima, SecondaryModes]:
    """Minima that are known already are weighed at θ's centre alone."""
    if (known := density.problem.minima) is None:
        return find_modes(density, seed)[:2]
    fits, centre = Multistart(density, density.free), np.zeros((density.size, 1))
    main, others = fits.from_known(known[:, :_MOST_KNOWN], centre)
    return main, fits.weigh(np.hstack([main.w, others]), centre, np.ones(1))


def fit(density: PosteriorDensity, seed: int, tolerance: float = _TOLERANCE) -> Fit:
    """The most probable minimum with θ at its centre, by default to rounding error."""
    f, near = len(density.free), density.problem.near
    if near is None:
        main, secondary = _modes(density, seed)
        start, faults, searched = main.w, _second_minimum(density, main, secondary), main.iterations
    else:
        start, faults, searched = np.zeros((density.size, 1)), [], 0
        start[:f] = density.prior.starts_at(near[:, None])[:f]
    found = minimise(density, start, density.free, tolerance)
    local = density.expand(found.w, density.varied)
    (covariance,), (response,) = local.conditional(f)
    decrement = local.gradient[0, :f] @ covariance @ local.gradient[0, :f]
    if not (local.cost[0] < np.inf and decrement < max(tolerance, _SUFFICIENT)):
        faults.append(
            "the least-squares fit did not converge, as happens when the data push a parameter "
            "to where the model has no value: use method bmc"
        )
    inflation = np.abs(np.diag(covariance) * np.diag(local.hessian[0])[:f])
    if not inflation.max() < _MAX_VARIANCE_INFLATION:
        # Rounding explains any other fault too.
        faults = [
            f"the data cannot tell {density.problem.names[inflation.argmax()]} from other "
            "parameters, and its prior is too wide for the arithmetic: fix it or narrow its prior"
        ]
    iterations = searched + found.iterations
    return Fit(found.w[:, 0], (covariance + covariance.T) / 2, response, iterations, tuple(faults))


def total_covariance(
    density: PosteriorDensity, covariance: Array, response: Array
) -> tuple[Array, Array, Array]:
    """M = M_stat + K Gθ Mθ Gθᵀ Kᵀ (d, d) in physical units, and its two parts, (f, f) and (d, d).

    `covariance` and `response` are as in `Fit`. The second part holds Cov(x, θ) = −K Gθ Mθ too.
    """
    prior, free, drawn = density.prior, density.free, density.drawn
    # By blocks, since a product of whole matrices would cost the cube of the number of θ.
    systematic, of_drawn = np.zeros((density.size, density.size)), np.ix_(drawn, drawn)
    systematic[of_drawn] = prior.correlation[of_drawn]
    cross, shifts = response @ systematic[of_drawn], response @ prior.root[of_drawn]
    systematic[np.ix_(free, drawn)], systematic[np.ix_(drawn, free)] = cross, cross.T
    systematic[np.ix_(free, free)] = shifts @ shifts.T
    systematic *= np.outer(prior.std, prior.std)
    statistical = covariance * np.outer(prior.std[free], prior.std[free])
    return systematic + np.pad(statistical, (0, density.size - len(free))), statistical, systematic


def _habert_response(density: PosteriorDensity, values: Array) -> Array:
    """−(GxᵀGx)⁻¹ GxᵀGθ of eq. 21, (n, m), in the latent coordinates."""
    problem, n = density.problem, density.problem.n
    outputs, jacobian = problem.model.linearise(values[problem.model_rows, None])
    gram = np.zeros((density.size, density.size))
    for term in problem.terms:
        rows = term.rows
        slopes = term.sensitivities(outputs, jacobian, values[:, None])
        slopes = slopes * density.prior.std[rows, None]
        gram[np.ix_(rows, rows)] += slopes @ slopes.T
    norm = np.sqrt(np.diag(gram)[:n]) + TINY**0.5
    eigenvalues, vectors = np.linalg.eigh(gram[:n, :n] / np.outer(norm, norm))
    if eigenvalues[0] < _SINGULAR:
        name = problem.names[np.abs(vectors[:, 0]).argmax()]
        raise InputError(
            f"marginalization: habert needs GxᵀGx to be invertible, but the data alone do not "
            f"determine {name}: use marginalization: linear"
        )
    return np.asarray(-np.linalg.solve(gram[:n, :n], gram[:n, n:]))


def _truncate_quantiles(moments: Moments, prior: Prior) -> Moments:
    """Quantiles of each variable's normal distribution, cut at its bounds."""
    levels = normal_quantile(np.array(QUANTILE_LEVELS))
    std = standard_deviations(moments.covariance)
    room = np.minimum(moments.mean - prior.low, prior.high - moments.mean)
    quantiles = moments.quantiles.copy()
    # A bound 8 standard deviations off cuts nothing, and one 4 past the mean leaves nothing.
    for row in np.flatnonzero((room < 8 * std) & (room > -4 * std) & (std > 0)):
        cut = NormalPrior(moments.mean[row], std[row], prior.low[row], prior.high[row])
        quantiles[row] = cut.map(levels).value
    return moments._replace(quantiles=np.clip(quantiles, prior.low[:, None], prior.high[:, None]))


def bound_faults(problem: Problem, values: Array) -> tuple[str, ...]:
    """A fault for each variable of a minimum (d,) that lies outside its bounds."""
    low, high = problem.prior.low, problem.prior.high
    return tuple(
        f"the minimum has {problem.names[row]} = {values[row]:.4g}, outside its bounds "
        f"({low[row]:g} to {high[row]:g}): use method bmc"
        for row in np.flatnonzero((values < low) | (values > high))
    )


def replaced_priors(problem: Problem, count: int) -> tuple[str, ...]:
    """The warning that some of the first `count` priors were taken as normal."""
    names = [problem.names[row] for row in np.flatnonzero(problem.prior.non_normal[:count])]
    if not names:
        return ()
    return (
        "least squares took a normal prior with the same mean and covariance for "
        f"{', '.join(names)}; method bmc uses the priors as given",
    )


def solve_gls(problem: Problem, settings: Settings, run: Run) -> PosteriorEstimate:
    """The normal distribution at the minimum of eq. 4."""
    density = PosteriorDensity(problem, problem.prior.gaussian(), settings.nuisance, run)
    # Where the search starts must not move a deterministic answer, so it ignores the seed.
    minimum = fit(density, seed=0)
    mean = density.prior.values(minimum.w[:, None])[:, 0]
    habert = settings.marginalization == "habert" and density.drawn.size
    response = _habert_response(density, mean) if habert else minimum.response
    covariance, statistical, systematic = total_covariance(density, minimum.covariance, response)
    split = settings.nuisance == "marginalize"
    return PosteriorEstimate(
        moments=_truncate_quantiles(normal_moments(mean, covariance), problem.prior),
        statistical=statistical if split else None,
        systematic=systematic[: problem.n, : problem.n] if split else None,
        samples=None,
        diagnostics={"iterations": minimum.iterations},
        faults=minimum.faults + bound_faults(problem, mean),
        warnings=replaced_priors(problem, len(density.free)),
    )
