"""Choosing a first deck's data sets, and the further nuclides that they call for.

A natural sample needs the element's other isotopes in the model, and a ratio its denominator. Their
own data come too, since the sample or the ratio would otherwise tell little of the target.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bmcfit.errors import InputError
from bmcfit.experiments.data.exfor import nearest_levels
from bmcfit.experiments.natural import lacks_much
from bmcfit.experiments.reader import MAX_COUPLED_EXPERIMENTS
from bmcfit.formats.exfor.reaction import Term
from bmcfit.models.nuclides import abundances
from bmcfit.models.reactions import SUMS
from bmcfit.workflow.starter.candidates import Candidate, reaches, unfit
from bmcfit.workflow.starter.dependence import independent
from bmcfit.workflow.starter.evaluation import StartingNuclide
from bmcfit.workflow.starter.search import Entries

STANDARDS = {"Au-197": "capture", "U-235": "fission"}
"""The neutron standards that the model can calculate, to which most ratios are measured."""
_STANDARD_ENTRIES = 12
"""So many give a standard to 1 or 2%, which is better than a ratio to it is measured."""
_MOST_ISOTOPES = 4
"""Of a natural sample. BMC takes seconds for tungsten's four, and many minutes for eight."""
_MINOR = 0.02
"""The abundance below which a natural sample says next to nothing of an isotope."""


class ChosenSets(NamedTuple):
    sets: list[Candidate]
    nuclides: dict[str, StartingNuclide]
    """Those that the sets need, with the target first."""
    left_out: dict[str, str]
    """By label, why."""
    elsewhere: int
    """How many more sets on the target have no energy in the range."""
    others: set[str]
    """The labels of the sets on other nuclides that were looked at."""


@cache
def nuclides_of(term: Term) -> tuple[str, ...]:
    """What the model needs for a term. For an element, the fewest isotopes that will do."""
    if term.natural_element is None:
        return (term.target,)
    fractions = abundances(term.natural_element)
    needed = sorted(fractions, key=fractions.__getitem__, reverse=True)
    for name in reversed(needed.copy()):
        if not lacks_much(fractions, [each for each in needed if each != name]):
            needed.remove(name)
    return tuple(needed)


def needs(candidate: Candidate) -> list[str]:
    return [name for term in candidate.quantity.terms for name in nuclides_of(term)]


def select(
    entries: Entries,
    named: Sequence[str],
    target: StartingNuclide,
    start: Callable[[str], StartingNuclide],
) -> ChosenSets:
    """Of each file, the sets that are `named`, or else all that can be used.

    `start` gives another nuclide's priors.
    """
    return _Selector(entries, named, target, start).select()


class _Selector:
    def __init__(
        self,
        entries: Entries,
        named: Sequence[str],
        target: StartingNuclide,
        start: Callable[[str], StartingNuclide],
    ) -> None:
        self._entries, self._start, self._span = entries, start, target.data_span
        self._target = target.nucleus.name
        self._nuclides: dict[str, StartingNuclide | InputError] = {self._target: target}
        self._left_out: dict[str, str] = {}
        self._elsewhere = 0
        self._own = entries.sets(self._target)
        every = entries.all_sets() if named else ()
        self._named = [c for c in every if any(map(c.is_called, named))]
        for name in named:
            if not any(each.is_called(name) for each in self._named):
                raise InputError(
                    f"no --exfor file has subentry {name} with data on {self._target}: "
                    "`bmcfit data FILE` lists a file's subentries"
                )

    def select(self) -> ChosenSets:
        element = self._target.partition("-")[0]
        is_natural = self._target in abundances(element)
        sets = self._usable(self._own, [self._target, *([f"{element}-0"] if is_natural else [])])
        elsewhere, own = self._elsewhere, {*self._left_out, *(each.label for each in sets)}
        sets = self._independent([part for each in sets for part in self._in_model(each)])
        names = list(dict.fromkeys([self._target, *(n for each in sets for n in needs(each))]))
        for name in names[1:]:
            sets += (part for each in self._support(name, names) for part in self._in_model(each))
        sets = self._within_limit(self._newest_of_standards(self._independent(sets)))
        self._check_named(sets)
        others = {*self._left_out, *(each.label for each in sets)} - own
        nuclides = {n: each for n in names if isinstance(each := self._nuclide(n), StartingNuclide)}
        return ChosenSets(sets, nuclides, dict(sorted(self._left_out.items())), elsewhere, others)

    def _usable(self, sets: Iterable[Candidate], targets: Sequence[str]) -> list[Candidate]:
        """Those on these targets that nothing of their own rules out."""
        usable, files = [], {each.file for each in self._named}
        for each in sets:
            if each.data.target not in targets:
                continue
            if each.file in files and not self._is_named(each):
                continue
            is_asked = each.file in self._entries.named_files or each.file in files
            if not ((is_asked and each.data.quantity) or reaches(each.data, self._span)):
                self._elsewhere += 1
            elif reason := unfit(each, self._span):
                self._left_out[each.label] = reason
            else:
                usable.append(each)
        return usable

    def _support(self, name: str, modelled: Sequence[str]) -> list[Candidate]:
        """The data that pin down another isotope or a standard, and need no further nuclide."""
        sets = self._entries.sets(name)
        if abundances(self._target.partition("-")[0]).get(name, 0) < _MINOR:
            standard = (Term(name, STANDARDS.get(name, ""), False),)
            sets = [
                c for c in sets if (q := c.data.quantity) and q[:2] == ("cross_section", standard)
            ]
        usable = self._usable(sets, [name])
        for each in usable:
            if others := set(needs(each)) - set(modelled):
                self._left_out[each.label] = (
                    f"holds {each.quantity}, and the deck has no {min(others)}"
                )
        return [each for each in usable if each.label not in self._left_out]

    def _in_model(self, candidate: Candidate) -> list[Candidate]:
        """The set's experiments, of which data by level give several. None if it cannot be had."""
        try:
            for place, term in enumerate(candidate.quantity.terms):
                count = len(nuclides_of(term))
                if count > _MOST_ISOTOPES and not self._is_named(candidate):
                    raise InputError(
                        f"its {count} isotopes would make a run take very long: to take it, name "
                        f"its file's sets, as in --subentry {candidate.label}"
                    )
                self._check_term(term, is_denominator=place > 0)
            return self._by_level(candidate)
        except InputError as error:
            cause = " ".join(error.cause.split())
            self._left_out[candidate.label] = f"holds {candidate.quantity}, but {cause}"
            return []

    def _check_term(self, term: Term, is_denominator: bool) -> None:
        names, isotopes = nuclides_of(term), abundances(self._target.partition("-")[0])
        if term.natural_element and (share := isotopes.get(self._target, 0)) < _MINOR:
            raise InputError(f"{self._target} is only {100 * share:.2g}% of its element")
        is_isotope = bool(names) and all(isotopes.get(name, 0) >= _MINOR for name in names[:1])
        if is_denominator and not is_isotope and names != (self._target,):
            self._check_standard(term)
        for name in names:
            if isinstance(nuclide := self._nuclide(name), InputError):
                raise InputError(f"the model cannot have {name}: {nuclide.cause}")
            if term.reaction not in (*nuclide.reactions, *SUMS):
                raise InputError(f"the model of {name} has no {term.reaction} in this range")

    def _check_standard(self, term: Term) -> None:
        if STANDARDS.get(term.target) != term.reaction:
            raise InputError("its denominator needs a table or a tape that only you can give")
        before = self._left_out.copy()
        has_data = self._support(term.target, [term.target])
        self._left_out = before
        if not has_data:
            raise InputError(f"no data were found on {term.target} {term.reaction} itself")

    def _by_level(self, candidate: Candidate) -> list[Candidate]:
        terms = candidate.quantity.terms
        if not any(term.by_level for term in terms):
            return [candidate]
        nuclide = self._nuclide(nuclides_of(terms[0])[0])
        if len(needs(candidate)) > 1 or isinstance(nuclide, InputError):
            raise InputError("its codes do not say which nuclide's level it is")
        thresholds = tuple(nuclide.nucleus.thresholds)
        numbers = nearest_levels(candidate.data, thresholds)[candidate.rows(self._span)]
        if not numbers.any():
            raise InputError("its rows are not each for one of the model's levels")
        levels = np.unique(numbers[numbers > 0]).tolist()
        return [candidate._replace(level=level, thresholds=thresholds) for level in levels]

    def _nuclide(self, name: str) -> StartingNuclide | InputError:
        if name not in self._nuclides:
            try:
                self._nuclides[name] = self._start(name)
            except InputError as error:
                self._nuclides[name] = error
        return self._nuclides[name]

    def _independent(self, sets: list[Candidate]) -> list[Candidate]:
        named = {each.label for each in self._named}
        kept, reasons = independent(sets, named, self._entries.subentries, self._span)
        self._left_out |= reasons
        return kept

    def _newest_of_standards(self, sets: list[Candidate]) -> list[Candidate]:
        """A standard has so many sets that they would take most of a run's time."""
        for name in STANDARDS.keys() - {self._target}:
            own = [each for each in sets if needs(each) == [name] and not self._is_named(each)]
            newest = sorted(own, key=lambda each: -each.data.year)
            entries = list(dict.fromkeys(each.entry for each in newest))[:_STANDARD_ENTRIES]
            why = f"is on {name}, of which only the {_STANDARD_ENTRIES} newest entries are taken"
            self._left_out |= {each.label: why for each in own if each.entry not in entries}
        return [each for each in sets if each.label not in self._left_out]

    def _within_limit(self, sets: list[Candidate]) -> list[Candidate]:
        """Past the limit, the target's sets come first, and then those with most points."""
        ranked = sorted(
            sets, key=lambda c: (self._target not in needs(c), -c.rows(self._span).sum())
        )
        for each in ranked[MAX_COUPLED_EXPERIMENTS:]:
            self._left_out[each.label] = f"is past the limit of {MAX_COUPLED_EXPERIMENTS} sets"
        return [each for each in sets if each.label not in self._left_out]

    def _is_named(self, candidate: Candidate) -> bool:
        return any(candidate.label == each.label for each in self._named)

    def _check_named(self, sets: Sequence[Candidate]) -> None:
        """A set or a file that the user named must be of use."""
        taken = {each.label for each in sets}
        for each in self._named:
            if each.label not in taken:
                other = f"holds {each.data.reaction}, which is no cross section of {self._target}"
                cause = f"{each.label} {self._left_out.get(each.label, other)}"
                raise InputError(f"cannot use {each.data.position.file}: {cause}")
        for name, path in self._entries.named_files.items():
            labels = [each.label for each in self._entries.all_sets() if each.file == name]
            if not taken.intersection(labels):
                left = [f"{n} {self._left_out[n]}" for n in labels if n in self._left_out]
                found = "; ".join(left) or f"it has no data on {self._target}"
                raise InputError(f"cannot use {path}: {found}")
