"""MF33: the relative covariance of the cross sections, across energies, reactions and nuclides.

It is F Fᵀ for one factor F, of which each nuclide has some rows. So it is positive semi-definite
as a whole, however the nuclides' ranges and intervals differ.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bmcfit.arrays import Array, IntArray, relative
from bmcfit.errors import InputError
from bmcfit.formats.endf import covariances, derived
from bmcfit.formats.endf.covariances import FactorRows
from bmcfit.formats.endf.curves import ELASTIC, TOTAL
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.writing import rounded
from bmcfit.inference.draws import square_root
from bmcfit.results.endf import grids
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.endf.spread import sample_count

_SAMPLED_EVERY = 5
"""The samples are run at every so many of MF33's energies."""
_MINOR_REACTIONS = 0.1
"""Of the total's standard deviation. Reactions below this add under 0.5% to it, even if they are
uncertain by 100%."""


def relative_factors(evaluations: Sequence[Evaluation]) -> list[FactorRows]:
    """Each nuclide's rows of F, at the middle of each of its intervals."""
    bounds = [_bounds(each) for each in evaluations]
    middles = [(each[1:] + each[:-1]) / 2 for each in bounds]
    pairs = zip(evaluations, middles, strict=True)
    factors = [_linear_factor(each, energies) @ each.spread.to_joint for each, energies in pairs]
    if evaluations[0].spread.sampled:
        factors = _with_samples(evaluations, middles, factors)
    found = []
    for evaluation, own_bounds, factor in zip(evaluations, bounds, factors, strict=True):
        numbered, lumped = zip(evaluation.reactions.numbers, factor, strict=True), evaluation.lumped
        rows = {mt: row for mt, row in numbered if mt not in lumped and row.any()}
        if not rows:
            name = evaluation.subject.inputs.nucleus.name
            raise InputError(f"nothing that was free moves {name} here, so it has no covariance")
        found.append(FactorRows(evaluation.mat, own_bounds, rows))
    return found


def add_covariance(
    evaluation: Evaluation, material: Material, own: FactorRows, others: Sequence[FactorRows]
) -> FactorRows:
    """Write MF33, and return the rows that it holds explicitly. The rest are derived from those."""
    dependent = _dependent_on_kept(evaluation, material)
    own = own._replace(rows={mt: row for mt, row in own.rows.items() if mt not in dependent})
    covariances.put_matrix(material, own, others)
    _derive(evaluation, material, dependent)
    derived.complete_sums(material, evaluation.reactions.tabulated, evaluation.span)
    return own


def _bounds(evaluation: Evaluation) -> Array:
    """Of intervals that fit the deck's groups if they can."""
    span, groups = evaluation.span, evaluation.design.request.groups
    breaks = list(evaluation.reactions.starts.values())
    if groups is not None and len(groups.bounds) <= grids.MOST_INTERVALS / 2:
        breaks += rounded(groups.bounds).tolist()
    step = max(evaluation.step, np.log(span.high / span.low) / grids.MOST_INTERVALS)
    start = grids.nodes(span, breaks, step)
    return grids.covariance_grid(start, partial(_linear_factor, evaluation))


def _linear_factor(evaluation: Evaluation, energies: Array) -> Array:
    """Of the relative covariance to first order, (reactions, energies, rank)."""
    value, factor = evaluation.spread.linear(evaluation.reactions.at(energies))
    return relative(factor, value[..., None])


def _with_samples(
    evaluations: Sequence[Evaluation], middles: Sequence[Array], linear: Sequence[Array]
) -> list[Array]:
    """The `linear` factors (reactions, energies, P), with what the samples add to them.

    That is small and smooth between thresholds, so they are run at every few energies only. All
    nuclides run the same samples.
    """
    chosen = [_sampled(*pair) for pair in zip(evaluations, middles, strict=True)]
    outputs = [len(first) * len(some) for first, some in zip(linear, chosen, strict=True)]
    count, size = sample_count(max(outputs)), linear[0].shape[2]
    sampled = []
    for evaluation, energies, some in zip(evaluations, middles, chosen, strict=True):
        mean, factor = evaluation.spread.propagate(evaluation.reactions.at(energies[some]), count)
        sampled.append(relative(factor, mean[..., None]).reshape(mean.size, -1))
    regression, residuals = np.split(np.vstack(sampled), [size], axis=1)
    # The same covariance, in no more columns than it has rows.
    compact = np.hstack([regression, square_root(residuals @ residuals.T)])
    found = []
    parts = np.split(compact, np.cumsum(outputs)[:-1])
    for energies, some, first_order, part in zip(middles, chosen, linear, parts, strict=True):
        rest = part.reshape(len(first_order), len(some), -1)
        rest[..., :size] -= first_order[:, some]
        hats = [np.interp(energies, energies[some], unit) for unit in np.eye(len(some))]
        whole = np.transpose(hats) @ rest
        whole[..., :size] += first_order
        found.append(np.where(first_order.any(axis=2, keepdims=True), whole, 0.0))
    return found


def _sampled(evaluation: Evaluation, energies: Array) -> IntArray:
    """The indices of every few energies, of the last, and of those on each side of a threshold."""
    opening = energies.searchsorted([*evaluation.reactions.starts.values(), np.inf])
    chosen = np.r_[0 : len(energies) : _SAMPLED_EVERY, opening - 1, opening]
    return np.unique(chosen.clip(0, len(energies) - 1))


def _dependent_on_kept(evaluation: Evaluation, material: Material) -> list[int]:
    """The reactions that owe part of their uncertainty to the template's kept ones.

    These are elastic scattering, out of which the kept reactions come, and sums but the total.
    """
    reactions, energies = evaluation.reactions, evaluation.energies
    kept = reactions.kept
    if not derived.shares_of_sum(material, kept, evaluation.span):
        return []
    _, factor = evaluation.spread.linear(reactions.at(energies))
    total_std = np.linalg.norm(factor[reactions.numbers.index(TOTAL)], axis=1)
    kept_sum = sum(curve(energies) for curve in kept.values())
    if (kept_sum <= _MINOR_REACTIONS * total_std).all():
        return []
    sums = (mt for mt in reactions.tabulated if mt != TOTAL)
    return [ELASTIC, *(mt for mt in sums if kept.keys() & derived.parts_of(material, mt))]


def _derive(evaluation: Evaluation, material: Material, reactions: Sequence[int]) -> None:
    """Give each of `_dependent_on_kept` the covariance that follows from the others'."""
    for piece in derived.pieces(material, evaluation.span):
        for mt in reactions:
            if mt == ELASTIC:
                others = derived.parts_of(material, TOTAL) - {ELASTIC}
                shares = derived.shares_of_sum(material, others, piece)
                shares = {other: -share for other, share in shares.items()}
                shares[TOTAL] = float(derived.is_uncertain(material, TOTAL, piece))
            else:
                shares = derived.shares_of_sum(material, derived.parts_of(material, mt), piece)
            derived.derive(material, mt, piece, shares)
