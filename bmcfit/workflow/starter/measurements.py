"""The lines of a first deck's experiments."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bmcfit.errors import InputError
from bmcfit.experiments.data.widths import WIDTH_KEY, suggested_width
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.exfor.entry import fortran_number
from bmcfit.formats.exfor.reaction import Term
from bmcfit.workflow.starter.candidates import THICK, Candidate
from bmcfit.workflow.starter.text import MARK, as_energy, commented, quoted
from bmcfit.workflow.starter.uncertainties import (
    Assumption,
    cautious_reading,
    few_gaps,
    typical_normalization,
)

CONDITIONS = ("temperature", "thickness", "resolution")
"""The keys of an experiment on resolved resonances that are never guessed."""
SHARED = ("temperature", "resolution")
_BINS_PER_DECADE = 12


class NamedSet(Protocol):
    """A data set that options can name."""

    @property
    def label(self) -> str: ...

    def is_called(self, name: str) -> bool: ...


class ExperimentLines(NamedTuple):
    """One experiment."""

    candidate: Candidate
    span: Span
    keys: Mapping[str, str]
    """Those that the user gave, as YAML."""
    assumptions: Sequence[Assumption]

    def lines(self, has_nuclides: bool) -> Iterator[str]:
        """`has_nuclides` says whether the model has several."""
        data, quantity = self.candidate.data, self.candidate.quantity
        first, *below = quantity.terms
        yield f"# {' '.join(data.citation.split())}"
        yield f"{self.candidate.name}:"
        is_plain = quantity.kind == "cross_section"
        yield f"  observable: {self._reaction(first) if is_plain else quantity.kind}"
        if below:
            yield f"  numerator: {self._reaction(first)}"
            part = self._reaction(below[0])
            if below[0].target != first.target:
                part = f"{{reaction: {part}, {_sample(below[0])}}}"
            yield f"  denominator: {part}"
        if quantity.kind == "self_indication":
            yield f"  reaction: {first.reaction}"
        if has_nuclides:
            yield f"  {_sample(first)}"
        place = f"exfor: {quoted(self.candidate.file)}, subentry: {quoted(data.subentry.number)}"
        place += f", pointer: {quoted(data.pointer)}" if data.pointer else ""
        if self.candidate.is_dependent:
            why = "a ratio adds its numerator to the denominator that it derives from"
            yield commented(f"  data: {{{place}, allow: dependent}}", why)
        else:
            yield f"  data: {{{place}}}"
        yield f"  energy_range: [{as_energy(self.span.low)}, {as_energy(self.span.high)}]"
        yield from (f"  {key}: {value}" for key, value in self.keys.items())
        yield from (commented(f"  {a.line}", f"{MARK}: {a.reason}") for a in self.assumptions)

    def __str__(self) -> str:
        candidate = self.candidate
        taken, held = candidate.rows(self.span).sum(), len(candidate.data.dataset.value)
        keys = ", ".join(each.line.partition(":")[0] for each in self.assumptions)
        assumed = f"; assumed {keys}" if keys else ""
        return f"{candidate.name}: {candidate.quantity}, {taken} of {held} points{assumed}"

    def _reaction(self, term: Term) -> str:
        return f"{term.reaction}_{self.candidate.level}" if term.by_level else term.reaction


def sections(
    chosen: Sequence[Candidate], given: Sequence[Mapping[str, str]], span: Span, averaged: bool
) -> list[ExperimentLines]:
    """With the keys that are `given` for each. They are for a model of averages if `averaged`."""
    counts, written = Counter(map(_group, chosen)), []
    for each, keys in zip(chosen, given, strict=True):
        group = _group(each) if counts[_group(each)] > 1 else None
        assumptions = [*_assumptions(each, span, keys, group, averaged)]
        written.append(ExperimentLines(each, span, keys, assumptions))
    return written


def _group(candidate: Candidate) -> str:
    """A name for the sets of an entry that measure one reaction in one way."""
    kind, terms = candidate.quantity[:2]
    measured = kind if kind in THICK else "_".join(term.reaction for term in terms)
    return f"{measured}_{candidate.entry}"


def _assumptions(
    candidate: Candidate, span: Span, keys: Mapping[str, str], group: str | None, averaged: bool
) -> Iterator[Assumption]:
    points, quantity = candidate.points(span), candidate.quantity
    if "uncertainty" not in keys and (gaps := few_gaps(points)).any():
        rows = np.flatnonzero(candidate.rows(span))[gaps] + 1
        yield Assumption(f"exclude: [{{row: {rows.tolist()}}}]", "these state no uncertainty")
        points = points.take(np.flatnonzero(~gaps))
    needs_flux = quantity.kind not in THICK and quantity.terms[0].reaction != "total"
    typical = typical_normalization(needs_flux, candidate.data.error_analysis)
    yield from cautious_reading(points, typical, keys, group)
    if averaged:
        yield from _guesses(points, quantity.kind, candidate.is_raw(span))


def _sample(term: Term) -> str:
    element = term.natural_element
    return f"sample: natural {element}" if element else f"nuclide: {term.target}"


def assign(
    chosen: Sequence[NamedSet], options: Mapping[str, Sequence[str]]
) -> list[dict[str, str]]:
    """Each set's keys as YAML, from texts such as `23302002=ERR-S` by the key that they give.

    A text with no name is for all sets if its key is SHARED, and else for the only one.
    """
    keys: list[dict[str, str]] = [{} for _ in chosen]
    for key, texts in options.items():
        for text in sorted(texts, key=lambda each: "=" in each):
            name, _, value = " ".join(text.split()).rpartition("=")
            found = [i for i, each in enumerate(chosen) if not name or each.is_called(name.strip())]
            if not found or (not name and len(chosen) > 1 and key not in SHARED):
                labels = ", ".join(each.label for each in chosen) or "none"
                raise InputError(f"write --{key} SUBENTRY={value}, for one of these: {labels}")
            for index in found:
                keys[index][key] = _as_yaml(key, value.strip())
    return keys


def _as_yaml(key: str, value: str) -> str:
    if value.startswith(("[", "{")) or key in CONDITIONS:
        return value
    if key == "normalization" and not value.strip("0.%"):
        return "1"
    if key == "normalization" and not value.endswith("%"):
        raise InputError(f"write --normalization as a percentage, such as 2%, and not '{value}'")
    if key == "normalization":
        return f"{{value: 1, uncertainty: {value}}}"
    columns = [column.strip() for column in value.split(",")]
    if bare := next((each for each in columns if fortran_number(each) is not None), None):
        raise InputError(f"give the --{key} {bare} a unit, as in {bare}% or '{bare} mb'")
    return f"[{', '.join(columns)}]" if len(columns) > 1 or key == "correlated" else value


def _guesses(points: Dataset, kind: str, is_raw: bool) -> Iterator[Assumption]:
    """Keys that the set needs and its entry lacks."""
    if kind in THICK and "temperature" not in points.extras:
        yield Assumption("temperature: 300 K", "room temperature")
    if kind == "self_indication" and "indicator_thickness" not in points.extras:
        yield Assumption("indicator_thickness: 0", "a thin indicator")
    low, high = points.energy_low.min(), points.energy_high.max()
    if is_raw:
        count = math.ceil(_BINS_PER_DECADE * math.log10(high / low)) + 1
        line = f"bins: {{from: {math.floor(low)} eV, to: {math.ceil(high)} eV, points: {count}}}"
        yield Assumption(line, "wide enough for many resonances")
    elif width := suggested_width(points):
        yield Assumption(f"{WIDTH_KEY}: {width}", "what a point averages over")
