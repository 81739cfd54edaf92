"""The likelihood of experiments whose unstated errors have been integrated out.

Each experiment has a few residuals m: its compressed or whitened ones, or their projections on the
directions in which those errors lie. Then χ² = mᵀ Ω m for one fixed matrix Ω, which the linear
model gives if the columns that take m to the points are put in as further unknowns.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.discrepancy.joint_term import Compensation, Coupling, Member
from bmcfit.experiments.discrepancy.unstated import Columns, Unstated
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Whitening, widened
from bmcfit.experiments.expression import Linear, Matrix, response
from bmcfit.experiments.likelihood.choice import term_for
from bmcfit.experiments.likelihood.terms import ExperimentTerm, GaussianTerm
from bmcfit.inference.discrepancy.linear import (
    ExperimentRows,
    LinearData,
    LinearFit,
    NormalEquations,
)
from bmcfit.inference.discrepancy.sizes import Sizes
from bmcfit.inference.problem import Problem
from bmcfit.inference.special import TINY

MAX_RESIDUALS = 6000
"""Of experiments that share errors. Ω then takes 300 MB."""
_FEW_POINTS = 100
"""Residuals that are not worth projecting, as timed."""
_LEAST_OUTPUT, _LEAST_SINGULAR = 1e-3, 1e-8
"""Guards, as shares of the largest cross section and of the largest singular value."""


class DefectGivenResiduals(NamedTuple):
    """The normal distribution of the defect's amplitudes, given all the variables."""

    coupling: Coupling
    gain: Array
    """(amplitudes, R) their mean is this times the coupling's residuals."""
    covariance: Array


def coupled(
    problem: Problem, own_terms: Sequence[ExperimentTerm], scope: Scope, unstated: Unstated
) -> tuple[Problem, DefectGivenResiduals | None]:
    """The problem with the unstated errors in its likelihood, which had the experiments' own."""
    terms = list(own_terms)
    is_shared = bool(unstated.scatter) or any(e.experiment < 0 for e in unstated.sizes.effects)
    frames = [
        Frame(term.experiment, calculated, unstated=True)
        for term, calculated in zip(terms, unstated.calculated, strict=True)
    ]
    data = unstated.linear_data(frames, [Columns.none(term.points, spare=1) for term in terms])
    members = [
        _member(place, term, scope, frames[place], data.blocks[place], scatter)
        for place, (term, scatter) in enumerate(
            zip(terms, unstated.sizes.scatter(data), strict=True)
        )
        if is_shared or term.experiment.unrecognized.is_asked
    ]
    couplings, given = [], None
    if is_shared:
        coupling, given = _all_together(members, data, unstated, scope)
        couplings.append(coupling)
    for member in members:
        terms[member.place] = term = member.term
        if not is_shared:
            precision, constant, _ = _integrated([member], data, unstated.sizes)
            if member.is_whole and isinstance(term, GaussianTerm):
                terms[member.place] = term.with_precision(precision, constant)
            elif member.directions is not None and isinstance(term, GaussianTerm):
                terms[member.place] = term.with_projected(member.directions, precision, constant)
                continue
            else:
                couplings.append(Coupling(scope.bound, [member], precision, constant))
        if not member.is_whole:
            # Its own term has counted its m once already.
            couplings.append(Coupling(scope.bound, [member], -np.eye(member.width)))
    return problem._replace(terms=tuple(terms), couplings=tuple(couplings)), given


def _integrated(
    members: Sequence[Member], data: LinearData, sizes: Sizes, first: int = 0
) -> tuple[Array, float, LinearFit]:
    """Ω and the constant in ln p for these members, and the fit that gave them.

    Its unknowns are the `first` after the variables, those that the members have, and then m.
    """
    d, blocks = len(data.latent), [data.blocks[each.place] for each in members]
    used = np.array(
        sorted({*range(d, d + first), *(r for b in blocks for r in b.rows[:-1])}), np.intp
    )
    ends = len(used) + np.cumsum([0, *(each.width for each in members)])
    extended = [
        block._replace(
            columns=np.hstack([block.columns[:, :-1], member.basis, block.columns[:, -1:]]),
            rows=np.concatenate([used.searchsorted(block.rows[:-1]), np.arange(*pair), ends[-1:]]),
        )
        for member, block, pair in zip(members, blocks, pairwise(ends), strict=True)
    ]
    no_variables = np.empty((0, 0)), np.empty(0), np.empty(0)
    own = LinearData(tuple(extended), int(ends[-1]), *no_variables, data.shared)
    scatter = sizes.scatter(data)[[each.place for each in members]]
    std = np.pad(sizes.std(data)[used - d], (0, own.size - len(used)))
    fit = LinearFit(NormalEquations(own, scatter), std)
    constant = fit.log_evidence - sum(each.counted for each in members)
    return fit.information(np.arange(len(used), own.size)), constant, fit


def _all_together(
    members: Sequence[Member], data: LinearData, unstated: Unstated, scope: Scope
) -> tuple[Coupling, DefectGivenResiduals | None]:
    """For errors that the experiments share."""
    if (width := sum(each.width for each in members)) > MAX_RESIDUALS:
        raise InputError(
            f"these experiments need {width:,} residuals, past the limit of {MAX_RESIDUALS:,} "
            "with a defect or resonance_scatter: use fewer sets, or wider bins"
        )
    count = unstated.defect.amplitude_count if unstated.defect else 0
    precision, constant, fit = _integrated(members, data, unstated.sizes, count)
    compensation = _compensation(members, data, unstated, precision) if members else None
    coupling = Coupling(scope.bound, members, precision, constant, compensation)
    if not count:
        return coupling, None
    gain = -fit.covariance[:count] @ fit.equations.gram[:, len(fit.mean) - width : -1]
    return coupling, DefectGivenResiduals(coupling, gain, fit.covariance[:count, :count])


def _compensation(
    members: Sequence[Member], data: LinearData, unstated: Unstated, precision: Array
) -> Compensation:
    """Within the changes that the model can make, the share that is taken back is 1 − I₀⁻¹ I.

    I is the information that Ω gives on them, and I₀ is that of Ω without the shared errors.
    """
    outputs, slopes = unstated.outputs, unstated.jacobian
    scale = np.maximum(np.abs(outputs), _LEAST_OUTPUT * np.abs(outputs).max() + TINY)[:, None]
    relative = slopes.T / scale
    relative /= np.linalg.norm(relative, axis=0) + TINY
    directions, singular, _ = np.linalg.svd(relative, full_matrices=False)
    directions = directions[:, singular > _LEAST_SINGULAR * singular.max(initial=0)]
    basis = directions * scale
    parts = [response(each.residuals, outputs, basis.T, unstated.values) for each in members]
    sizes, is_shared = unstated.sizes, [each.experiment < 0 for each in unstated.sizes.effects]
    sizes = sizes._replace(values=np.where(is_shared, 0, sizes.values))
    blocks = tuple(block._replace(shared=None, starts=None) for block in data.blocks)
    unshared, slopes = data._replace(blocks=blocks, shared=None), np.vstack(parts)
    alone = (_integrated([each], unshared, sizes)[0] for each in members)
    before = np.sum([part.T @ own @ part for part, own in zip(parts, alone, strict=True)], axis=0)
    after = slopes.T @ precision @ slopes
    # The identity is the information of a 100% prior, for a change that no data see.
    taken = np.linalg.solve(before + np.eye(len(before)), before - after)
    return Compensation(outputs[:, None], taken @ (directions / scale).T, basis, slopes)


def _member(
    place: int,
    term: ExperimentTerm,
    scope: Scope,
    frame: Frame,
    block: ExperimentRows,
    scatter: float,
) -> Member:
    """`scatter` is the size of its unrecognized one."""
    experiment, points = term.experiment, term.points
    residuals, basis = term.whitened
    is_projected = basis is None and points > _FEW_POINTS and frame.matrix is None
    if is_projected:
        # Its own term weighs what the projections leave, so it needs the whole of each variance.
        added = np.sqrt(block.total_variance(scatter) - block.variance)
        experiment = experiment._replace(measurement=widened(experiment.measurement, added))
        term = term_for(experiment, Whitening(experiment.measurement), scope)
        columns = block.columns[:, :-1]
        if block.starts is not None:
            columns = np.hstack([columns, block.by_point(np.eye(len(block.starts)))])
        basis = np.linalg.qr(term.whitening(columns))[0]
        residuals = Linear(Matrix(basis.T), term.whitened[0])
    directions = basis if is_projected else None
    basis = frame.turn(term.whitening.undo(np.eye(points) if basis is None else basis))
    is_whole, counted = term.gaussian and not is_projected, frame.log_volume
    if not is_whole:
        counted += term.whitening.log_determinant - points / 2 * math.log(2 * math.pi)
    return Member(place, term, residuals, basis, is_whole, counted, directions)
