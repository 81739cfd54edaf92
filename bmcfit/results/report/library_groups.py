"""A library's group cross sections and their uncertainties, and what it leaves unsaid."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, distinct, relative
from bmcfit.experiments import library
from bmcfit.experiments.design import Groups
from bmcfit.experiments.energy.quadrature import averages
from bmcfit.formats.endf import derived, matrices
from bmcfit.formats.endf.covariances import Span, own_terms, variances
from bmcfit.formats.endf.curves import read_curves
from bmcfit.formats.endf.ranges import read_ranges
from bmcfit.formats.endf.tape import Material
from bmcfit.results import text
from bmcfit.results.report.comparison import GroupValues

_SLIVER = 1e-4
"""The share of a group that may lie beyond a tape's range, whose ends are rounded."""
_UNSTATED = 1e-3
"""The share of a group's reaction rate that may lack a covariance. If that part were 100% wrong,
it would add 0.005% to an uncertainty of 1%."""


class _Pieces(NamedTuple):
    """Groups cut wherever a covariance or the range of a tape changes."""

    edges: Array
    starts: IntArray
    """(groups,) the first piece of each."""

    @property
    def middle(self) -> Array:
        return np.sqrt(self.edges[:-1] * self.edges[1:])

    def within(self, spans: Sequence[Span]) -> BoolArray:
        lows, highs = np.reshape(spans, (-1, 2)).T[..., None]
        return np.asarray(((lows < self.middle) & (self.middle < highs)).any(axis=0))

    def by_group(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)


def library_groups(material: Material, reactions: Sequence[int], groups: Groups) -> GroupValues:
    """∫ σ w dE / ∫ w dE of the sum of these reactions (MT), with its standard deviation."""
    bounds, weight = groups
    span = Span(bounds[0], bounds[-1])
    parts = [part for mt in reactions for part in _with_covariance(material, mt, span)]
    needed = [*reactions, *matrices.involved(material, parts, span)]
    curves = library.cross_sections(material, needed, span)
    parts = [mt for mt in parts if curves[mt].right.any() or curves[mt].left.any()] or parts[:1]
    intervals = library.covariance_bounds(material, parts, span)
    given, resolved = _given(material), library.resolved_spans(material, span)
    borrowed = [*_borrowed(material, parts, span)]
    edges = distinct([bounds, intervals, np.clip(np.ravel([given, *resolved, *borrowed]), *span)])
    pieces = _Pieces(edges, edges.searchsorted(bounds[:-1]))

    kinks = curves[needed[0]].kinks
    kinks = kinks if weight.kinks is None else distinct([kinks, weight.kinks])
    rule = averages(edges[:-1], edges[1:], kinks=kinks)
    rule = rule.scaled(weight.function(rule.energies) * rule.spread(np.diff(edges)))
    group = bounds.searchsorted(edges[:-1], "right") - 1
    rule = rule.scaled(rule.spread(1 / pieces.by_group(rule.integrate(np.ones_like))[group]))
    # What each piece adds to its group's weight, and to its group's cross sections.
    flux = rule.integrate(np.ones_like)
    rates = {mt: rule.integrate(curve.at) for mt, curve in curves.items()}
    mean = pieces.by_group(np.sum([rates[mt] for mt in reactions], axis=0))

    # A group's variance is sᵀ M s, where s is its rate in each interval of each part.
    shares = np.zeros((len(mean), len(intervals) - 1, len(parts)))
    interval = intervals.searchsorted(edges[:-1], "right") - 1
    np.add.at(shares, (group, interval), np.column_stack([rates[mt] for mt in parts]))
    rows = shares.transpose(0, 2, 1).reshape(len(mean), -1)
    variance = np.vecdot(rows @ library.relative_covariance(material, parts, intervals), rows)
    stated, unstated = np.zeros((2, len(mean)))
    for mt, factor in (term for part in parts for term in _terms(material, part, pieces)):
        variance += _short_range(material, mt, pieces, factor * flux)
        rate, is_stated = np.abs(factor * rates[mt]), _has_variance(material, mt, pieces)
        stated += pieces.by_group(rate * is_stated)
        unstated += pieces.by_group(rate * ~is_stated)

    def reaches(spans: Sequence[Span]) -> BoolArray:
        return pieces.by_group(flux * pieces.within(spans)) > _SLIVER

    beyond = [Span(0, given.low), Span(given.high, np.inf)]
    top = text.energy(max((each.high for each in resolved), default=0))
    no_mean = {
        f"it has resolved resonances up to {top}, which are not reconstructed": reaches(resolved),
        f"its cross sections run only from {_between(given)}": reaches(beyond),
    }
    has_any = 32 in material.files or 33 in material.files
    no_std = {
        "it has no covariances": np.full(len(mean), not has_any) & (mean != 0),
        "its covariance rests on another evaluation, or on a derived one": reaches(borrowed),
        "it is a processed tape, whose MF32 is not propagated": reaches(_unread(material)),
        "it gives this reaction no covariance there": (stated == 0) & (unstated > 0),
        "its covariance covers only part of the cross section": unstated > _UNSTATED * abs(mean),
        "its covariance gives a negative variance": variance < 0,
    }
    causes = np.select([*no_mean.values(), *no_std.values()], [*no_mean, *no_std], "")
    mean[np.any([*no_mean.values()], axis=0)] = np.nan
    return GroupValues(mean, np.sqrt(np.where(causes == "", variance, np.nan)), causes.tolist())


def _between(span: Span) -> str:
    return f"{text.energy(span.low)} to {text.energy(span.high)}"


def _given(material: Material) -> Span:
    """Where the tape has any cross section. One that holds only a fit is zero beyond it."""
    ends = [end for each in read_ranges(material, 2) for end in library.span_of(each)]
    for table in read_curves(material).values():
        (filled,) = np.array(table.values, float).nonzero()
        ends += table.grid[filled].tolist()
    return Span(min(ends, default=0.0), max(ends, default=0.0))


def _unread(material: Material) -> list[Span]:
    """The unresolved ranges of MF32, on a tape whose MF2 no longer gives its cross sections."""
    ranges = read_ranges(material, 32) if material.header["LRP"] != 1 else []
    return [library.span_of(each) for each in ranges if each.unresolved]


def _with_covariance(material: Material, reaction: int, span: Span) -> list[int]:
    """The reaction itself if MF33 has it. Else its parts, in the widest sums that MF33 has."""
    if derived.is_uncertain(material, reaction, span):
        return [reaction]
    left, found = derived.parts_of(material, reaction), []
    sections = {mt: derived.parts_of(material, mt) for mt in material.files.get(33, ())}
    for mt, own in sorted(sections.items(), key=lambda item: -len(item[1])):
        if own and own <= left and derived.is_uncertain(material, mt, span):
            left -= own
            found.append(mt)
    return [*found, *sorted(left)] or [reaction]


def _borrowed(material: Material, reactions: Sequence[int], span: Span) -> Iterator[Span]:
    """Where a derivation (NC) rests on another evaluation, or on a reaction that is derived too."""
    for term in (term for mt in reactions for term in matrices.derivations(material, mt, span)):
        own = Span(float(term["E1"]), float(term["E2"]))
        if term["LTY"]:
            yield own
        for other in map(int, term.get("XMT", ())):
            for inner in matrices.derivations(material, other, own):
                yield Span(max(own.low, float(inner["E1"])), min(own.high, float(inner["E2"])))


def _terms(material: Material, reaction: int, pieces: _Pieces) -> Iterator[tuple[int, Array]]:
    """The reactions from which this one has its covariance, with their factors in each piece."""
    own = np.ones(len(pieces.middle))
    for term in matrices.derivations(material, reaction, Span(*pieces.edges[[0, -1]])):
        inside = pieces.within([Span(float(term["E1"]), float(term["E2"]))])
        own[inside] = 0
        for mt, factor in zip(term.get("XMT", ()), term.get("C", ()), strict=True):
            yield int(mt), float(factor) * inside.astype(float)
    yield reaction, own


def _has_variance(material: Material, reaction: int, pieces: _Pieces) -> BoolArray:
    """In each piece, whether MF32 or an explicit term of MF33 gives the reaction one."""
    ranges = library.uncertain_ranges(material, Span(*pieces.edges[[0, -1]]))
    found = pieces.within([*map(library.span_of, ranges)]) & library.is_resonant(reaction)
    for curve in variances(material, reaction):
        found |= curve(pieces.middle) != 0
    return found


def _short_range(material: Material, reaction: int, pieces: _Pieces, weights: Array) -> Array:
    """What terms with LB=8 add to each group in b², beyond their F for a whole interval ΔE.

    The mean over a part δE of that interval has the variance F ΔE/δE.
    """
    middle, widths, excess = pieces.middle, np.diff(pieces.edges), np.zeros(len(pieces.starts))
    for term in (each for each in own_terms(material, reaction, "ni") if each["LB"] == 8):
        ends, values = np.array(term["E"], float), np.array(term["F"], float)
        for low, high, value in zip(ends, ends[1:], values, strict=False):
            inside = (low < middle) & (middle < high)
            share, width = (pieces.by_group(each * inside) for each in (weights, widths))
            excess += value * share**2 * relative(high - low - width, width)
    return excess
