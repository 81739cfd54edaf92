"""MF33 in the resolved range: the relative covariance of means over intervals, weighted by 1/E."""

from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.formats.endf import covariances, derived
from bmcfit.formats.endf.covariances import FactorRows, Span
from bmcfit.formats.endf.curves import ABSORPTION, FIRST_CHANCE_FISSION, LEVELS, TOTAL
from bmcfit.formats.endf.level_lists import R_MATRIX_LIMITED, channel_reactions
from bmcfit.formats.endf.tape import Material
from bmcfit.results.endf.grids import COVARIANCE_CHANGE, MOST_INTERVALS
from bmcfit.results.endf.resolved.evaluation import ResolvedEvaluation
from bmcfit.results.endf.resolved.integrals import CellIntegrals

_DEPENDENT = (3, FIRST_CHANCE_FISSION, ABSORPTION, 101)
"""Reactions that hold capture or fission, and whose old covariance would contradict the fit's."""
_BEYOND_DATA = 0.1
"""How much a coarse grid matters there, beside where the fit replaces the template."""


def resonant_reactions(evaluation: ResolvedEvaluation, with_levels: bool) -> list[int]:
    """The MT to which the resonances add, if wanted `with_levels` of inelastic scattering."""
    found = set(evaluation.reactions)
    for each in evaluation.parameters if with_levels else ():
        for listed in each.lists if each.fields["LRF"] == R_MATRIX_LIMITED else ():
            found.update(mt for mt in channel_reactions(each.fields, listed) if mt in LEVELS)
    return sorted(found & evaluation.template.files[3].keys())


def clear(
    evaluation: ResolvedEvaluation, material: Material, reactions: Sequence[int]
) -> list[int]:
    """Remove the template's covariances of what was fitted, and say which reactions had any."""
    span, replaced = evaluation.extent.replaced, [*reactions, *_DEPENDENT]
    had = [mt for mt in replaced if derived.is_uncertain(material, mt, span)]
    if span.low < span.high:
        covariances.remove_range(material, replaced, span)
    for side in bare_sides(evaluation):
        if derived.is_uncertain(material, TOTAL, side):
            covariances.remove_range(material, [TOTAL], side)
    return had


def _beside(evaluation: ResolvedEvaluation) -> list[Span]:
    """The parts of the resolved range below and above the replaced span."""
    resolved, replaced = evaluation.extent.resolved, evaluation.extent.replaced
    sides = Span(resolved.low, replaced.low), Span(replaced.high, resolved.high)
    return [side for side in sides if side.low < side.high]


def covered_sides(evaluation: ResolvedEvaluation) -> list[Span]:
    """Those where the template's own MF33 stands. A total that is only derived does not count."""
    template, parts = evaluation.template, [mt for mt in evaluation.reactions if mt != TOTAL]
    return [
        side
        for side in _beside(evaluation)
        if any(derived.is_uncertain(template, mt, side) for mt in parts)
        or any(curve.reaches(*side) for curve in covariances.variances(template, TOTAL))
    ]


def bare_sides(evaluation: ResolvedEvaluation) -> list[Span]:
    return [side for side in _beside(evaluation) if side not in covered_sides(evaluation)]


def interval_factor(
    evaluation: ResolvedEvaluation, cells: CellIntegrals, root: Array
) -> FactorRows:
    """To first order, for a factor `root` (P, rank) of a covariance of the joint values.

    It is zero beside the replaced span wherever the template has MF33, so nothing counts twice.
    """
    integrals, slopes = cells.linear
    changes, is_own = slopes @ root, np.ones(len(cells.edges) - 1, bool)
    for side in covered_sides(evaluation):
        is_own &= ~cells.within(side)
    changes *= is_own[:, None]
    importance = np.where(cells.within(evaluation.extent.replaced), 1, _BEYOND_DATA)
    bounds = _joined(cells, integrals, changes, importance)
    factor = relative(cells.over(bounds, changes), cells.over(bounds, integrals)[..., None])
    lumped = {mt for parts in covariances.lumps(evaluation.template).values() for mt in parts}
    numbered = zip(evaluation.reactions, factor, strict=True)
    rows = {mt: row for mt, row in numbered if mt not in lumped and row.any()}
    return FactorRows(evaluation.mat, bounds, rows)


def derive_total(
    evaluation: ResolvedEvaluation, material: Material, reactions: Sequence[int]
) -> None:
    """As the sum of its parts, without which ERRORR gives it nothing of an MF32 with LRF=7."""
    resonant = [mt for mt in reactions if mt != TOTAL]
    others = derived.parts_of(material, TOTAL)
    others = others.difference(*(derived.parts_of(material, mt) for mt in resonant))
    ends = [end for span in (evaluation.extent.replaced, *bare_sides(evaluation)) for end in span]
    for piece in derived.pieces(material, Span(min(ends), max(ends))) if np.ptp(ends) else ():
        shares = derived.shares_of_sum(material, others, piece) | dict.fromkeys(resonant, 1.0)
        derived.derive(material, TOTAL, piece, shares)


def complete(evaluation: ResolvedEvaluation, material: Material, reactions: Sequence[int]) -> None:
    """List the reactions, as ERRORR needs, and derive a sum's covariance where it has none."""
    covariances.list_reactions(material, reactions)
    for span in (evaluation.extent.replaced, evaluation.extent.resolved):
        derived.complete_sums(material, reactions, span)


def _joined(cells: CellIntegrals, integrals: Array, changes: Array, importance: Array) -> Array:
    """Bounds, from joining those neighbours whose relative changes (R, C, rank) are most alike."""
    edges, integrals, changes = cells.edges, integrals.copy(), changes.copy()
    sizes = np.linalg.norm(relative(changes, integrals[..., None]), axis=2)
    # A change that passes through zero need not be followed closely.
    least = 0.1 * sizes[:, importance == importance.max()].mean(axis=1)

    def cost(first: int, second: int) -> float:
        if edges[second] in cells.breaks:
            return np.inf
        pair = relative(changes[:, [first, second]], integrals[:, [first, second], None])
        scale = np.linalg.norm(pair, axis=2).max(axis=1) + least
        gap = relative(np.linalg.norm(pair[:, 0] - pair[:, 1], axis=1), scale)
        return float(gap.max() * importance[first])

    starts = list(range(len(edges) - 1))
    costs = [cost(first, first + 1) for first in starts[:-1]]
    while np.isfinite(lowest := min(costs, default=np.inf)):
        if len(starts) <= MOST_INTERVALS and lowest > COVARIANCE_CHANGE * _BEYOND_DATA:
            break
        place = costs.index(lowest)
        first, second = starts[place], starts.pop(place + 1)
        integrals[:, first] += integrals[:, second]
        changes[:, first] += changes[:, second]
        del costs[place]
        for near in range(max(place - 1, 0), min(place + 1, len(costs))):
            costs[near] = cost(starts[near], starts[near + 1])
    return np.asarray(edges[[*starts, -1]])
