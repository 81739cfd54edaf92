"""Where the variance of each parameter and group cross section comes from.

To first order, a quantity's error is a sum of independent parts: the noise of each experiment,
the error of the parameters' prior, and that of each nuisance parameter's prior. With the posterior
covariance P = (Σ I_e + Λ)⁻¹, from the experiments' information I_e and the prior's Λ, a quantity
with slopes g has the variance g P gᵀ = Σ (g P) I_e (g P)ᵀ + (g P) Λ (g P)ᵀ.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, is_above, relative, standard_deviations
from bmcfit.experiments.assemble import Assembly
from bmcfit.experiments.discrepancy.analysis import Analysis
from bmcfit.experiments.discrepancy.unstated import Unstated
from bmcfit.inference.discrepancy.linear import LinearFit
from bmcfit.inference.moments import correlation
from bmcfit.inference.posterior import PosteriorEstimate
from bmcfit.inference.problem import Problem
from bmcfit.results.predictions import Predictions
from bmcfit.results.record import Budget
from bmcfit.results.text import integral_labels

_SINGULAR = 1e-9
"""A guard: an eigenvalue of a correlation matrix that may be only rounding."""


class _Shares(NamedTuple):
    """Of the variance with θ held, unless θ is fitted. For each quantity they sum to 1."""

    experiments: Array
    """(q, experiments)"""
    priors: Array
    """(q, unknowns) of the variables that are fitted, and then of the unstated terms."""
    scatter: Array
    """(q, 1)"""
    weight: Array
    """(experiments,)"""


def budget(
    assembly: Assembly,
    posterior: PosteriorEstimate,
    treatment: str,
    predictions: Predictions,
    analysis: Analysis | None,
) -> Budget:
    """The budget of a posterior that was found under this treatment of the nuisance parameters.

    If the model has a defect, the posterior holds its amplitudes after the variables.
    """
    design, covariance = assembly.design, posterior.moments.covariance
    n, d = design.n, len(design.names)
    names, variance = design.names[:n], np.diag(covariance)[:n]
    slopes, cross = np.eye(n, len(covariance)), covariance[:n]
    if groups := predictions.multigroup:
        scale, unit = (1.0, "eV") if design.model.model.has_levels else (1e3, "keV")
        spans = [f"{low:g}-{high:g} {unit}" for low, high in pairwise(groups.bounds / scale)]
        names += tuple(f"{reaction} {span}" for reaction in groups.reactions for span in spans)
        variance = np.append(variance, np.diag(groups.covariance))
    if integrals := predictions.integral_quantities:
        names += tuple(integral_labels(integrals))
        variance = np.append(variance, np.diag(integrals.covariance))
    if predictions.dependence:
        slopes = np.vstack([slopes, predictions.dependence.slopes])
        cross = np.vstack([cross, predictions.dependence.cross_covariance])

    fitted, without, unstated = d if treatment == "fit" else n, None, assembly.reference.unstated
    if analysis is not None:
        fit = analysis.under(treatment, n)
        latent = np.pad(slopes, ((0, 0), (0, len(fit.mean) - len(covariance))))
        latent[:, :d] *= fit.equations.data.slope
        moves = [latent @ fit.left_out(index)[1] for index in range(len(design.experiments))]
        without = relative(np.column_stack(moves), np.sqrt(variance)[:, None])
    if analysis is not None and unstated is not None:
        shares = _shares_with_unstated(fit, unstated, latent, n)
    else:
        precision = _inverse(design.prior.covariance[:fitted, :fitted])
        mean = posterior.moments.mean[:d]
        shares = _linear_shares(assembly.problem, mean, precision, slopes[:, :fitted])

    nuisance, statistical = np.zeros((len(names), d - n)), covariance
    if posterior.statistical is not None and treatment == "marginalize":
        statistical = posterior.statistical
        nuisance = relative(_regressed(cross[:, n:d], covariance[n:d, n:d]), variance[:, None])
    explained = relative(_quadratic(slopes[:, : len(statistical)], statistical), variance)[:, None]
    experiments, priors, scatter = (explained * part for part in shares[:3])
    nuisance[:, : fitted - n] = priors[:, n:fitted]
    prior = priors[:, :n].sum(axis=1)
    parts = np.hstack([nuisance, experiments, priors[:, :n], priors[:, d:], scatter])
    remainder = np.where(variance > 0, 1.0, 0.0) - parts.sum(axis=1)
    found = Budget(names, nuisance, experiments, prior, remainder, shares.weight, without)
    if analysis is None or unstated is None:
        return found
    # An experiment's own unknowns come after those of the defect.
    own = [rows[rows >= len(covariance)] for rows, _ in unstated.columns]
    # Those of a measurement are shared out among its parts.
    priors = priors / np.maximum(np.bincount(np.concatenate(own), minlength=priors.shape[1]), 1)
    has_unrecognized = any(each.unrecognized.is_asked for each in design.experiments)
    return found._replace(
        unrecognized=np.column_stack([priors[:, rows].sum(1) for rows in own])
        if has_unrecognized
        else None,
        scatter=scatter[:, 0] if unstated.scatter else None,
        defect=priors[:, d : len(covariance)].sum(1) if unstated.defect else None,
    )


def _shares_with_unstated(fit: LinearFit, unstated: Unstated, slopes: Array, n: int) -> _Shares:
    """The module's equation in the linear model of the data, for `slopes` by its unknowns."""
    equations, data = fit.equations, fit.equations.data
    covariance, d = fit.covariance, len(data.latent)
    response, std = slopes @ covariance[:-1], unstated.sizes.std(data)
    of_variables = response[:, :d] * (response[:, :d] @ data.prior_precision)
    priors = np.hstack([of_variables, relative(response[:, d:-1], std) ** 2])
    experiments, weight = np.empty((len(slopes), len(data.blocks))), np.empty(len(data.blocks))
    for index, (block, within) in enumerate(zip(data.blocks, equations.within, strict=True)):
        experiments[:, index] = _quadratic(response[:, block.rows], within)
        weight[index] = (covariance[np.ix_(block.rows, block.rows)] * within)[block.rows < n].sum()
    scatter = np.zeros((len(slopes), 1))
    if data.shared is not None:
        by_cell = response @ equations.weighted_means.T
        leverage = np.vecdot(equations.weighted_means @ covariance[:, :n], equations.means[:, :n])
        firsts = [cells.start for cells in equations.cells]
        experiments += np.add.reduceat(by_cell**2 * equations.own, firsts, axis=1)
        weight += np.add.reduceat(leverage, firsts)
        scatter[:, 0] = _quadratic(by_cell, data.shared)
    variance = np.hstack([experiments, priors, scatter]).sum(axis=1, keepdims=True)
    return _Shares._make([*(relative(p, variance) for p in (experiments, priors, scatter)), weight])


def _linear_shares(problem: Problem, mean: Array, precision: Array, slopes: Array) -> _Shares:
    """The module's equation at the posterior `mean`, for the variables that are fitted.

    An experiment's weight is the trace of P I_e over the parameters: how many it determines.
    """
    blocks = _information(problem, mean, len(precision))
    whole = precision.copy()
    for rows, information in blocks:
        whole[np.ix_(rows, rows)] += information
    covariance = _inverse(whole)
    response = slopes @ covariance
    experiments, weight = np.empty((len(slopes), len(blocks))), np.empty(len(blocks))
    for index, (rows, information) in enumerate(blocks):
        experiments[:, index] = _quadratic(response[:, rows], information)
        influence = (covariance[np.ix_(rows, rows)] * information).sum(axis=1)
        weight[index] = influence[rows < problem.n].sum()
    priors = response * (response @ precision)
    variance = (experiments.sum(axis=1) + priors.sum(axis=1))[:, None]
    none = np.zeros_like(variance)
    return _Shares(relative(experiments, variance), relative(priors, variance), none, weight)


def _information(problem: Problem, mean: Array, fitted: int) -> list[tuple[IntArray, Array]]:
    """Each experiment's information about the first variables, with the rows that it spans."""
    values = mean[:, None]
    outputs, jacobian = problem.model.linearise(values[problem.model_rows])
    blocks = []
    for term in problem.terms:
        factor = term.leading(fitted)
        blocks.append((factor.rows, factor.expand(outputs, jacobian, values).information[:, :, 0]))
    return blocks


def _regressed(cross: Array, covariance: Array) -> Array:
    """The variance that each θ explains, from its covariances with the quantities and the other θ.

    Both come from the same samples, so that their noise cancels. Few samples leave them singular.
    """
    scaled, matrix = cross / standard_deviations(covariance), correlation(covariance)
    if is_above(matrix, _SINGULAR):
        return np.asarray(scaled * np.linalg.solve(matrix, scaled.T).T)
    return np.asarray(scaled * (scaled @ np.linalg.pinv(matrix, hermitian=True)))


def _inverse(matrix: Array) -> Array:
    """Of a positive definite matrix whose rows have very different scales."""
    scale = np.outer(np.diag(matrix), np.diag(matrix)) ** 0.5
    # Twin parameters with very wide priors leave it singular to rounding.
    ridge = 1e-15 * len(matrix) * np.eye(len(matrix))
    return np.asarray(np.linalg.inv(matrix / scale + ridge) / scale)


def _quadratic(vectors: Array, matrix: Array) -> Array:
    """v M vᵀ for each row v."""
    return np.asarray(((vectors @ matrix) * vectors).sum(axis=1))
