"""The likelihood of experiments whose unstated errors have been integrated out.

Each experiment has a few residuals m: its compressed or whitened ones, or their projections on the
directions in which those errors lie. Then χ² = mᵀ Ω m for one fixed matrix Ω, which the linear
model gives if the columns that take m to the points are put in as further unknowns.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.discrepancy.unstated import Columns, Unstated
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening, widened
from bmcfit.experiments.expression import Expression, Linear, Matrix
from bmcfit.experiments.likelihood.choice import term_for
from bmcfit.experiments.likelihood.terms import ExperimentTerm
from bmcfit.inference.discrepancy.linear import ExperimentRows
from bmcfit.inference.problem import Expansion, Problem

_VALUES_AT_ONCE = 500_000
"""A limit of memory, on the derivatives of one pass over a batch."""
_FEW_POINTS = 100
"""Residuals that are not worth projecting, as timed."""


class Member(NamedTuple):
    """One experiment's part in a coupling."""

    place: int
    """Among the experiments."""
    term: ExperimentTerm
    residuals: Expression
    """m, for t − y."""
    basis: Array
    """(points, len(m)) what each of them is at the points, in the unit of the data."""
    is_whole: bool
    """Whether m is all of its residuals. If not, its term still counts, and Ω only corrects it."""


class Coupling:
    """ln p = constant − ½ mᵀ Ω m, over the members' residuals in a row."""

    def __init__(self, members: Sequence[Member], precision: Array, constant: float) -> None:
        self._members, self._precision, self._constant = members, precision, constant
        self.terms: IntArray = np.array([each.place for each in members], np.intp)
        self.replaced = frozenset(each.place for each in members if each.is_whole)
        ends = accumulate((each.basis.shape[1] for each in members), initial=0)
        self._parts = [slice(*pair) for pair in pairwise(ends)]
        rows = [row for each in members for row in each.term.rows.tolist()]
        place = {row: index for index, row in enumerate(dict.fromkeys(rows))}
        self.rows: IntArray = np.array(list(place), np.intp)
        self._places = [[place[row] for row in each.term.rows.tolist()] for each in members]
        # Most nuisance parameters move one experiment, and need only its rows of Ω.
        first, last = np.full(len(place), len(precision)), np.zeros(len(place), np.intp)
        for places, part in zip(self._places, self._parts, strict=True):
            first[places], last[places] = np.minimum(first[places], part.start), part.stop
        self._reach = [slice(*pair) for pair in zip(first.tolist(), last.tolist(), strict=True)]

    def residuals(self, outputs: Array, values: Array) -> Array:
        """m, (R, B)."""
        stack = np.empty((len(self._precision), values.shape[1]))
        for member, part in zip(self._members, self._parts, strict=True):
            for some in member.term.passes(values.shape[1]):
                stack[part, some] = member.residuals.value(outputs[:, some], values[:, some])
        return stack

    def linearise(self, outputs: Array, jacobian: Array, values: Array) -> tuple[Array, Array]:
        """m (R, B), and its derivatives (len(rows), R, B)."""
        stack = np.zeros((len(self.rows) + 1, len(self._precision), values.shape[1]))
        for member, places, part in zip(self._members, self._places, self._parts, strict=True):
            pair = member.term.linearise(member.residuals, outputs, jacobian, values)
            stack[-1, part], stack[places, part] = pair
        return stack[-1], stack[:-1]

    def chi2(self, outputs: Array, values: Array) -> Array:
        """(members, B) each one's part mₑᵀ (Ω m)ₑ."""
        residuals = self.residuals(outputs, values)
        products = residuals * (self._precision @ residuals)
        return np.reshape([products[part].sum(0) for part in self._parts], (-1, values.shape[1]))

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        residuals = self.residuals(outputs, values)
        chi2 = np.einsum("rb,rb->b", residuals, self._precision @ residuals)
        return np.asarray(self._constant - 0.5 * chi2)

    def expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        k, batch = len(self.rows), values.shape[1]
        widest = max([len(self._precision), 1, *(each.term.width for each in self._members)])
        whole = Expansion(np.empty(batch), np.empty((k, batch)), np.empty((k, k, batch)))
        for part in blocks(batch, max(_VALUES_AT_ONCE // (widest * (k + 1)), 1)):
            residuals, slopes = self.linearise(
                outputs[:, part], jacobian[..., part], values[:, part]
            )
            pulls = self._precision @ residuals
            whole.log_likelihood[part] = self._constant - 0.5 * (residuals * pulls).sum(0)
            whole.gradient[:, part] = -np.einsum("krb,rb->kb", slopes, pulls)
            by_sample = np.ascontiguousarray(slopes.transpose(2, 0, 1))
            weighted = np.empty_like(by_sample)
            for row, reach in enumerate(self._reach):
                np.matmul(by_sample[:, row, reach], self._precision[reach], out=weighted[:, row])
            whole.information[..., part] = (by_sample @ weighted.mT).transpose(1, 2, 0)
        return whole


class DefectGivenResiduals(NamedTuple):
    """The normal distribution of the defect's amplitudes, given all the variables."""

    coupling: Coupling
    gain: Array
    """(amplitudes, R) their mean is this times the coupling's residuals."""
    covariance: Array


def coupled(
    problem: Problem, scope: Scope, experiments: Sequence[Experiment], unstated: Unstated
) -> tuple[Problem, DefectGivenResiduals | None]:
    """The problem with these terms in its likelihood."""
    frames = unstated.frames(experiments)
    nothing = [Columns(np.empty(0, np.intp), np.zeros((len(f.unit), 1))) for f in frames]
    bare = unstated.linear_data(frames, nothing, unstated.unknowns)
    scatter, is_shared = unstated.sizes.scatter(bare), bool(unstated.defect or unstated.scatter)
    members, further, count = [], list(nothing), unstated.unknowns
    terms, constant = list(problem.terms), 0.0
    for index, (experiment, frame, block) in enumerate(
        zip(experiments, frames, bare.blocks, strict=True)
    ):
        if is_shared or experiment.unrecognized.is_asked:
            member, own_constant = _member(index, experiment, scope, frame, block, scatter[index])
            width = member.basis.shape[1]
            changes = np.pad(frame.turn(member.basis), ((0, 0), (0, 1)))
            further[index], count = Columns(count + np.arange(width), changes), count + width
            members.append(member)
            terms[index] = member.term
            constant -= frame.log_volume + own_constant
        else:
            constant += 0.5 * float(np.log(2 * math.pi * block.variance).sum())
    fit = unstated.sizes.fit(unstated.linear_data(frames, further, count))
    rows = np.arange(unstated.unknowns, count)
    precision, constant = fit.information(rows), constant + fit.log_evidence
    for member in members:
        if not member.is_whole:
            own = further[member.place].rows - unstated.unknowns
            precision[own, own] -= 1
    couplings = [Coupling(members, precision, constant)]
    given = None
    if unstated.defect is not None:
        amplitudes = len(unstated.values) + np.arange(unstated.defect.amplitude_count)
        gain = -fit.covariance[amplitudes] @ fit.equations.gram[:, rows]
        given = DefectGivenResiduals(couplings[0], gain, fit.covariance[amplitudes][:, amplitudes])
    if not is_shared:
        places = (further[each.place].rows - unstated.unknowns for each in members)
        couplings = [
            Coupling([each], precision[np.ix_(own, own)], constant / len(members))
            for each, own in zip(members, places, strict=True)
        ]
    return problem._replace(terms=tuple(terms), couplings=tuple(couplings)), given


def _member(
    index: int,
    experiment: Experiment,
    scope: Scope,
    frame: Frame,
    block: ExperimentRows,
    scatter: float,
) -> tuple[Member, float]:
    """An experiment's residuals m, and what its own term still adds to ln p where they are zero."""
    measurement = experiment.measurement
    if frame.matrix is None:
        measurement = widened(measurement, np.sqrt(block.total_variance(scatter) - block.variance))
    whitening, points = Whitening(measurement), len(measurement.value)
    term = term_for(experiment._replace(measurement=measurement), whitening, scope)
    residuals, basis = term.whitened()
    is_whole = term.gaussian
    if basis is None and (points <= _FEW_POINTS or frame.matrix is not None):
        basis = np.eye(points)
    elif basis is None:
        directions = block.columns[:, :-1]
        if block.starts is not None:
            directions = np.hstack([directions, block.by_point(np.eye(len(block.starts)))])
        basis, is_whole = np.linalg.qr(whitening(directions))[0], False
        residuals = Linear(Matrix(basis.T), residuals)
    if whitening.matrix is None:
        basis = basis * measurement.uncertainty[:, None]
    else:
        basis = np.asarray(np.linalg.solve(whitening.matrix, basis), float)
    own_constant = whitening.log_determinant - points / 2 * math.log(2 * math.pi)
    return Member(index, term, residuals, basis, is_whole), 0.0 if is_whole else own_constant
