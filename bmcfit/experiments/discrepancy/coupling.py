"""The likelihood of experiments whose unstated errors have been integrated out.

Each experiment has a few residuals m: its compressed or whitened ones, or their projections on the
directions in which those errors lie. Then χ² = mᵀ Ω m for one fixed matrix Ω, which the linear
model gives if the columns that take m to the points are put in as further unknowns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.discrepancy.joint_term import Compensation, Coupling, Member
from bmcfit.experiments.discrepancy.unstated import Columns, Unstated
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Whitening, widened
from bmcfit.experiments.expression import Linear, Matrix, response
from bmcfit.experiments.likelihood.choice import term_for
from bmcfit.experiments.likelihood.terms import ExperimentTerm, GaussianTerm
from bmcfit.inference.discrepancy.linear import ExperimentRows, LinearData, LinearFit
from bmcfit.inference.problem import Problem
from bmcfit.inference.special import TINY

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
    terms, experiments = list(own_terms), [term.experiment for term in own_terms]
    frames, bound = unstated.frames(experiments), scope.bound
    further = [Columns(np.empty(0, np.intp), np.zeros((len(each.unit), 1))) for each in frames]
    bare = unstated.linear_data(frames, further, unstated.unknowns)
    scatter, is_shared = unstated.sizes.scatter(bare), bool(unstated.defect or unstated.scatter)
    members, count, constant = [], unstated.unknowns, 0.0
    for place, (experiment, frame) in enumerate(zip(experiments, frames, strict=True)):
        if not (is_shared or experiment.unrecognized.is_asked):
            # Its own term has its determinant already.
            constant += 0.5 * float(np.log(2 * math.pi * frame.variance).sum())
            continue
        member, own = _member(place, terms[place], scope, frame, bare.blocks[place], scatter[place])
        width, changes = member.basis.shape[1], np.pad(frame.turn(member.basis), ((0, 0), (0, 1)))
        further[place], count = Columns(count + np.arange(width), changes), count + width
        members.append(member)
        terms[place], constant = member.term, constant - frame.log_volume - own
    data, rows = unstated.linear_data(frames, further, count), np.arange(unstated.unknowns, count)
    fit = unstated.sizes.fit(data)
    precision, constant, given = fit.information(rows), constant + fit.log_evidence, None
    if is_shared:
        unshared = _without_shared(data, unstated).information(rows)
        compensation = _compensation(members, unstated, unshared, precision) if members else None
        couplings = [Coupling(bound, members, precision, constant, compensation)]
    else:
        couplings = []
        for each in members:
            part = further[each.place].rows - unstated.unknowns
            matrix, share = precision[np.ix_(part, part)], constant / len(members)
            if each.is_whole and isinstance(each.term, GaussianTerm):
                terms[each.place] = each.term.with_precision(matrix, share)
            else:
                couplings.append(Coupling(bound, [each], matrix, share))
    if unstated.defect is not None:
        amplitudes = len(unstated.values) + np.arange(unstated.defect.amplitude_count)
        gain = -fit.covariance[amplitudes] @ fit.equations.gram[:, rows]
        given = DefectGivenResiduals(couplings[0], gain, fit.covariance[amplitudes][:, amplitudes])
    # A member's own term has counted its m once already.
    couplings += [
        Coupling(bound, [m], -np.eye(m.basis.shape[1])) for m in members if not m.is_whole
    ]
    return problem._replace(terms=tuple(terms), couplings=tuple(couplings)), given


def _without_shared(data: LinearData, unstated: Unstated) -> LinearFit:
    """With neither the defect nor the resonance scatter."""
    sizes = unstated.sizes
    values = np.where([each.experiment < 0 for each in sizes.effects], 0, sizes.values)
    own = tuple(block._replace(shared=None, starts=None) for block in data.blocks)
    return sizes._replace(values=values).fit(data._replace(blocks=own, shared=None))


def _compensation(
    members: Sequence[Member], unstated: Unstated, unshared: Array, precision: Array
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
    slopes = np.vstack([response(m.residuals, outputs, basis.T, unstated.values) for m in members])
    before, after = (slopes.T @ matrix @ slopes for matrix in (unshared, precision))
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
) -> tuple[Member, float]:
    """An experiment's residuals m, and what its own term still adds to ln p where they are zero."""
    experiment, points = term.experiment, term.points
    residuals, basis = term.whitened
    is_projected = basis is None and points > _FEW_POINTS and frame.matrix is None
    if is_projected:
        # Its own term weighs what the projections leave, so it needs the whole of each variance.
        added = np.sqrt(block.total_variance(scatter) - block.variance)
        experiment = experiment._replace(measurement=widened(experiment.measurement, added))
        term = term_for(experiment, Whitening(experiment.measurement), scope)
        directions = block.columns[:, :-1]
        if block.starts is not None:
            directions = np.hstack([directions, block.by_point(np.eye(len(block.starts)))])
        basis = np.linalg.qr(term.whitening(directions))[0]
        residuals = Linear(Matrix(basis.T), term.whitened[0])
    basis = term.whitening.undo(np.eye(points) if basis is None else basis)
    if term.gaussian and not is_projected:
        return Member(place, term, residuals, basis, is_whole=True), 0.0
    own_constant = term.whitening.log_determinant - points / 2 * math.log(2 * math.pi)
    return Member(place, term, residuals, basis, is_whole=False), own_constant
