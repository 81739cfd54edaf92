"""Which EXFOR sets may repeat the counts of others, and so would narrow a fit for nothing.

Entries seldom mark what was derived or regrouped, so the doubt goes against the second set.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from bmcfit.experiments.data.related import ancestors, are_separate
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.exfor.entry import Subentry
from bmcfit.models.reactions import SUMS
from bmcfit.workflow.starter.candidates import THICK, Candidate

_SET_UP = ("FACILITY", "INC-SOURCE", "METHOD", "DETECTOR")
"""Two subentries whose codes differ under one of these are two measurements."""


def dependent(
    sets: Sequence[Candidate], named: Collection[str], known: Mapping[str, Subentry], span: Span
) -> dict[str, str]:
    """The reason for each set that is to be left out, by label. None of the `named` is."""
    reasons = _derived(sets, named, known)
    kept: dict[str, list[Candidate]] = {}
    independent = (each for each in sets if each.label not in reasons)
    for each in sorted(
        independent, key=lambda c: (c.label not in named, _rank(c), -_reach(c, span))
    ):
        others = kept.setdefault(each.entry, [])
        if each.label not in named and (doubt := _doubt(each, others, span)):
            reasons[each.label] = (
                f"{doubt}: to take it, name its file's sets, as in --subentry {each.label}"
            )
        else:
            others.append(each)
    return reasons


def _derived(
    sets: Sequence[Candidate], named: Collection[str], known: Mapping[str, Subentry]
) -> dict[str, str]:
    """A set gives way to those that it derives from, unless only it states an uncertainty."""
    reasons: dict[str, str] = {}
    for each in (each for each in sets if each.label not in named):
        sources = ancestors(each.data, known) - {each.data.subentry.number}
        parents = [other for other in sets if other.data.subentry.number in sources]
        are_runs = all(p.quantity == each.quantity and p.label not in named for p in parents)
        if are_runs and _has_errors(each) and not any(map(_has_errors, parents)):
            why = f"states no uncertainty, unlike {each.label}, which derives from it"
            reasons |= {parent.label: why for parent in parents}
        elif parents:
            reasons[each.label] = f"derives from {parents[0].label}"
    return reasons


def _has_errors(candidate: Candidate) -> bool:
    return bool(candidate.data.dataset.uncertainties)


def _doubt(candidate: Candidate, others: Sequence[Candidate], span: Span) -> str:
    """`others` are the sets of its entry that have been taken."""
    if any(term.reaction == "nonelastic" for term in candidate.quantity.terms):
        return "is nonelastic, and so may lack the low levels"
    if candidate.quantity.derived:
        return "is coded as derived from other data"
    for other in others:
        is_made_of = _rank(other) < _rank(candidate) and _parts(other) & _parts(candidate)
        if _overlap(candidate, other, span) and (is_made_of or _are_alike(candidate, other)):
            return f"may hold the same counts as {other.label}"
    return ""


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
