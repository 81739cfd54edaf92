"""Which EXFOR sets may repeat the counts of others, and so would narrow a fit for nothing.

Entries seldom mark what was derived or regrouped, so the doubt goes against the second set.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bmcfit.experiments.data.related import ancestors, are_separate
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.exfor.entry import Subentry
from bmcfit.models.reactions import SUMS
from bmcfit.workflow.starter.candidates import THICK, Candidate

_SET_UP = ("FACILITY", "INC-SOURCE", "METHOD", "DETECTOR")
"""Two subentries whose codes differ under one of these are two measurements."""
_SAME_ENERGY, _SAME_VALUE, _MOST_COMPARED = 0.02, 0.002, 50
"""What rounding to two and three digits can change, and how many points are looked up."""


def independent(
    sets: Sequence[Candidate], named: set[str], known: Mapping[str, Subentry], span: Span
) -> tuple[list[Candidate], dict[str, str]]:
    """Those to take, the `named` among them, and the reason for each of the rest by label."""
    parents = {each.label: _parents(each, sets, known) for each in sets}
    reasons: dict[str, str] = {}
    for each in (each for each in sets if parents[each.label]):
        if named.isdisjoint(p.label for p in parents[each.label]) and (
            why := _why_it_is_better(each, parents[each.label], span)
        ):
            reasons |= dict.fromkeys((parent.label for parent in parents[each.label]), why)
    replaced, taken = set(reasons), list[Candidate]()
    # Parents come before their children, which have more ancestors.
    for each in sorted(sets, key=lambda c: len(parents[c.label])):
        sources = [p for p in parents[each.label] if p.label not in replaced]
        still = [p for p in sources if p.label not in reasons]
        if each.label in reasons:
            continue
        if not sources or each.label in named:
            taken.append(each)
        elif still and all(_is_denominator(parent, each) for parent in still):
            taken.append(each._replace(is_dependent=True))
        else:
            reasons[each.label] = f"derives from {(still or sources)[0].label}"
    kept: list[Candidate] = []
    for each in sorted(taken, key=lambda c: (c.label not in named, _rank(c), -_reach(c, span))):
        if each.label not in named and (doubt := _doubt(each, kept, span)):
            advice = f"to take it, name its file's sets, as in --subentry {each.label}"
            reasons[each.label] = f"{doubt}: {advice}"
        else:
            kept.append(each)
    order = [each.name for each in sets]
    return sorted(kept, key=lambda each: order.index(each.name)), reasons


def _parents(
    candidate: Candidate, sets: Sequence[Candidate], known: Mapping[str, Subentry]
) -> list[Candidate]:
    """Those of `sets` that it derives from, directly or through others."""
    sources = ancestors(candidate.data, known) - {candidate.data.subentry.number}
    return [other for other in sets if other.data.subentry.number in sources]


def _why_it_is_better(child: Candidate, parents: Sequence[Candidate], span: Span) -> str:
    """If it is the authors' finished result of the same measurement: why its parents give way."""
    if any(_parts(parent) != _parts(child) for parent in parents) or not _has_errors(child):
        return ""
    if not any(map(_has_errors, parents)):
        return f"states no uncertainty, unlike {child.label}, which derives from it"
    if all(parent.is_raw(span) for parent in parents) and not child.is_raw(span):
        return f"holds the raw channels of {child.label}"
    return ""


def _is_denominator(part: Candidate, ratio: Candidate) -> bool:
    """A ratio and its denominator say as much as two cross sections, and nothing twice."""
    return part.quantity.kind == "cross_section" and part.quantity.terms == ratio.quantity.terms[1:]


def _has_errors(candidate: Candidate) -> bool:
    return bool(candidate.data.dataset.uncertainties)


def _doubt(candidate: Candidate, others: Sequence[Candidate], span: Span) -> str:
    """`others` are the sets that have been taken."""
    if any(term.reaction == "nonelastic" for term in candidate.quantity.terms):
        return "is nonelastic, and so may lack the low levels"
    if candidate.quantity.derived:
        return "is coded as derived from other data"
    for other in others:
        if other.entry != candidate.entry:
            if _is_reprint(candidate, other, span):
                return f"has the author and the values of {other.label}"
            continue
        if _is_denominator(other, candidate):
            continue
        is_made_of = _rank(other) < _rank(candidate) and _parts(other) & _parts(candidate)
        if _overlap(candidate, other, span) and (is_made_of or _are_alike(candidate, other)):
            return f"may hold the same counts as {other.label}"
    return ""


def _is_reprint(one: Candidate, other: Candidate, span: Span) -> bool:
    """Whether most points of one are in the other but for rounding, as in a progress report."""
    if (one.surname, one.level, one.quantity) != (other.surname, other.level, other.quantity):
        return False
    few, many = sorted((one.points(span), other.points(span)), key=lambda each: len(each.value))
    energies = (few.energy_low + few.energy_high)[:_MOST_COMPARED, None]
    is_near = np.isclose(energies, many.energy_low + many.energy_high, _SAME_ENERGY, 0)
    is_same = np.isclose(few.value[:_MOST_COMPARED, None], many.value, _SAME_VALUE, 0)
    # In a dense set, some neighbour of any point has nearly its value.
    is_sparse = is_near.sum(axis=1) == 1
    return bool(((is_near & is_same).any(axis=1) & is_sparse).mean() > 0.5)


def _rank(candidate: Candidate) -> int:
    """Of sets that may hold the same counts, the one of lowest rank is taken."""
    quantity = candidate.quantity
    if quantity.kind != "cross_section":
        return 1 if quantity.kind in THICK else 2
    _, reaction, by_level = quantity.terms[0]
    return 3 if reaction in SUMS or (reaction == "inelastic" and not by_level) else 0


def _reach(candidate: Candidate, span: Span) -> float:
    """The width of its energies in ln E, rounded so that one grouping does not beat another."""
    points = candidate.points(span)
    return round(math.log(points.energy_high.max() / points.energy_low.min()), 1)


def _parts(candidate: Candidate) -> set[tuple[str, str]]:
    """The reactions that it holds, each with its target."""
    terms = candidate.quantity.terms
    return {(t.target, part) for t in terms for part in SUMS.get(t.reaction, [t.reaction])}


def _overlap(one: Candidate, other: Candidate, span: Span) -> bool:
    a, b = one.points(span), other.points(span)
    return bool(
        max(a.energy_low.min(), b.energy_low.min()) <= min(a.energy_high.max(), b.energy_high.max())
    )


def _are_alike(one: Candidate, other: Candidate) -> bool:
    """Whether nothing in the entry shows that they are two measurements."""
    if (one.level, one.label != other.label) != (other.level, True):
        return False
    if are_separate(one.data, other.data):
        return False
    # The deck's reader refuses such a pair if the entry marks it as correlated.
    is_marked = other.data.subentry.number in one.data.links("COREL")
    is_marked |= one.data.subentry.number in other.data.links("COREL")
    return is_marked or _set_up(one) == _set_up(other)


def _set_up(candidate: Candidate) -> set[str]:
    return {code.code for keyword in _SET_UP for code in candidate.data.codes(keyword)}
