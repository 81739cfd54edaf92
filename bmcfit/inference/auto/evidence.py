"""The evidence p(y) of the joint model, from the sampler's importance ratios.

The mean ratio of a cluster estimates Z(θ) = p(y | θ), and p(y) = ∫ Z(θ) p(θ) dθ. The posterior's
own clusters serve if their θ, which follow the prior, often fit the data. Otherwise more are drawn,
with θ from normal distributions at the modes of the joint posterior.
"""

import math

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.auto.clusters import Clusters
from bmcfit.inference.auto.densities import LinearNormal
from bmcfit.inference.auto.pilot import Plan
from bmcfit.inference.auto.production import Production, first_size
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.moments import resample, standard_error
from bmcfit.inference.posterior import REPLICATES, WeightedSamples
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import log_sum_exp, softmax
from bmcfit.inference.stopping import EVIDENCE_PRECISION, STUDENT

# Tuned on the reference cases. They steer only the effort.
_STARTS, _TOLERANCE, _ITERATIONS = 8, 0.03, 30
_DEFENSIVE_SHARE, _FIRST_CLUSTERS = 0.1, 4
# A limit of time: the further histories, as a share of the posterior's.
_EFFORT = 0.125


def log_evidence(plan: Plan, clusters: Clusters, histories: int, seed: int) -> tuple[float, float]:
    """ln p(y) and its standard error. θ must be free or drawn."""
    density = plan.laplace.density
    # The ratios leave out the prior's normalisation, and hold exp(−½ w C⁻¹ w) of θ as well.
    constant = -0.5 * np.linalg.slogdet(density.prior.correlation)[1]
    log_ratios = clusters.log_evidence - math.log(histories / clusters.log_evidence.size)
    if not density.drawn.size:
        return _log_mean(log_ratios + constant)
    # In this coordinate θ's prior is a unit normal.
    root = density.prior.root[np.ix_(density.drawn, density.drawn)]
    nuisance = density.prior.latent(clusters.values[..., 0, 0].reshape(density.size, -1))
    whitened = np.linalg.solve(root, nuisance[density.drawn])
    log_prior = (
        -0.5 * (whitened**2).sum(0).reshape(REPLICATES, -1, 1) - np.log(root.diagonal()).sum()
    )
    found = _log_mean(log_ratios + np.log(clusters.prior_weight) - log_prior + constant)
    if found[1] <= EVIDENCE_PRECISION:
        return found
    return _from_joint_modes(plan, clusters.samples(), histories, seed, constant)


def _from_joint_modes(
    plan: Plan, samples: WeightedSamples, histories: int, seed: int, constant: float
) -> tuple[float, float]:
    density, drawn = plan.laplace.density, plan.laplace.density.drawn
    components, shares = _joint_modes(density, samples)
    production = Production(plan, first_size(plan), seed, "evidence")
    sobol, nothing = Sobol(len(drawn) + 1, REPLICATES, seed, "evidence"), np.empty((0, 1))
    parts: list[Array] = []
    done, count = 0, _FIRST_CLUSTERS
    while True:
        normals = sobol.normal(count, done)[1:].reshape(len(drawn), -1)
        chosen = shares.cumsum()[:-1].searchsorted(sobol.uniform(count, done)[0].ravel())
        given = np.zeros((density.size, len(chosen)))
        for index, component in enumerate(components):
            own = np.flatnonzero(chosen == index)
            given[drawn[:, None], own] = component.place(nothing, normals[:, own])
        densities = [each.log_density(nothing, chosen, given[drawn]) for each in components]
        log_proposal = log_sum_exp(np.log(shares)[:, None] + np.array(densities))
        log_ratios = production.draws_at(given, done, count)[1]
        parts.append(log_ratios - log_proposal.reshape(REPLICATES, count, 1, 1) + constant)
        done, count = done + count, done + count
        found = _log_mean(np.concatenate(parts, axis=1))
        if found[1] <= EVIDENCE_PRECISION or done * production.histories >= _EFFORT * histories:
            return found


def _joint_modes(
    density: PosteriorDensity, samples: WeightedSamples
) -> tuple[list[LinearNormal], Array]:
    """A mixture for θ's latent values: Laplace's approximation from a few starts, and the prior."""
    prior, drawn = density.prior, density.drawn
    starts = prior.latent(samples.values[:, resample(samples.weights, _STARTS)])
    found = minimise(density, starts, density.varied, _TOLERANCE, _ITERATIONS)
    found = found.take(np.isfinite(found.cost))
    # Widening by 1 + 1/(2√m) costs a bounded efficiency for any number m of them.
    widening = 1 + 0.5 / math.sqrt(len(drawn))
    roots = widening * np.linalg.cholesky(np.linalg.inv(found.hessian)[:, drawn[:, None], drawn])
    centres = [*found.w[drawn].T, np.zeros(len(drawn))]
    components = [
        LinearNormal(centre[:, None], np.empty((len(drawn), 0)), root)
        for centre, root in zip(centres, [*roots, prior.root[np.ix_(drawn, drawn)]], strict=True)
    ]
    shares = np.append((1 - _DEFENSIVE_SHARE) * softmax(found.log_mass()), _DEFENSIVE_SHARE)
    return components, shares


def _log_mean(logs: Array) -> tuple[float, float]:
    """ln of the mean of exp(`logs`) (R, ...), and its error from the scatter of the replicates."""
    by_replicate = log_sum_exp(logs.reshape(REPLICATES, -1).T)
    error = STUDENT * standard_error(REPLICATES * softmax(by_replicate) - 1)
    return float(log_sum_exp(by_replicate[:, None])[0] - math.log(logs.size)), float(error)
