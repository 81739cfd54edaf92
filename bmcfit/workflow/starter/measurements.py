"""A deck's experiments, from the data sets of EXFOR files."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.deck import document
from bmcfit.errors import InputError
from bmcfit.experiments.data.advice import Way, normalization_of, working_ways
from bmcfit.experiments.data.covariance import Context, read_covariance
from bmcfit.experiments.data.exfor_conditions import check_conditions
from bmcfit.experiments.data.uncertainty import UnclearError
from bmcfit.experiments.data.widths import WIDTH_KEY, suggested_width
from bmcfit.experiments.natural import lacks_much
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.exfor.entry import read_subentries
from bmcfit.formats.exfor.reaction import Term
from bmcfit.formats.exfor.sets import ExforSet, data_sets
from bmcfit.models.nuclides import abundances
from bmcfit.models.reactions import SUMS
from bmcfit.workflow.starter.layout import Starter
from bmcfit.workflow.starter.systematics import Assumption, assumptions
from bmcfit.workflow.starter.text import MARK, commented, quoted

_THICK = ("transmission", "self_indication")
_MOST_UNBINNED, _BINS_PER_DECADE = 300, 12
"""A thick sample with more points than that is taken to be raw channels."""


class Candidate(NamedTuple):
    file: str
    """As the deck will name it."""
    data: ExforSet

    @property
    def label(self) -> str:
        """As options name it: the subentry, and any pointer after a colon."""
        return self.data.subentry.number + (f":{self.data.pointer}" if self.data.pointer else "")

    @property
    def name(self) -> str:
        """The experiment's, such as kim_23302002."""
        author = self.data.citation.partition(",")[0].lower().replace(" et al", "")
        surname = ["x4", *re.findall(r"[a-z]{2,}", author)][-1]
        return f"{surname}_{self.label.replace(':', '_')}"

    def is_called(self, name: str) -> bool:
        return name.upper() in (self.label, self.data.subentry.number)


def candidates(content: bytes, source: str, file: str) -> list[Candidate]:
    subentries = read_subentries(content, source)
    return [Candidate(file, data) for subentry in subentries for data in data_sets(subentry)]


def choose(
    files: Sequence[Sequence[Candidate]], named: Sequence[str], starter: Starter
) -> tuple[list[Candidate], list[str]]:
    """Of each file, the sets that are named, or else all that fit. Also what was left out."""
    for name in named:
        if not any(each.is_called(name) for file in files for each in file):
            raise InputError(f"no --exfor file has subentry {name}: `bmcfit data FILE` lists them")
    chosen, notes = [], []
    for file in files:
        picked = [each for each in file if any(map(each.is_called, named))]
        own = picked or [each for each in file if _is_on_target(each.data, starter)]
        reasons = {each.label: _unfit(each.data, starter) for each in own}
        usable = [each for each in own if not reasons[each.label]]
        for each in usable if not picked else ():
            parents = [p.label for p in usable if p.data.subentry.number in each.data.links("DEP")]
            reasons[each.label] = f"derives from {parents[0]}" if parents else ""
        kept = [each for each in usable if not reasons[each.label]]
        for each in sorted(kept, key=_rank) if not picked else ():
            others = [other for other in kept if not reasons[other.label]]
            reasons[each.label] = _only_if_named(each, others)
        left = [f"{label} {reason}" for label, reason in reasons.items() if reason]
        if all(reasons.values()) or (picked and left):
            found = "; ".join(left) or f"it has no data on {starter.target.nucleus.name}"
            source = file[0].data.position.file if file else "an --exfor file"
            raise InputError(f"cannot use {source}: {found}")
        chosen += [each for each in own if not reasons[each.label]]
        notes += [f"Left out: {text}" for text in left]
    return chosen, notes


def _rank(candidate: Candidate) -> int:
    """Of sets that may hold the same counts, the one of lowest rank is taken."""
    quantity = candidate.data.quantity
    assert quantity is not None
    if quantity.kind == "cross_section":
        return 3 if quantity.terms[0].reaction in SUMS else 0
    return 1 if quantity.kind in _THICK else 2


def _parts(candidate: Candidate) -> set[str]:
    terms = candidate.data.quantity.terms if candidate.data.quantity else ()
    return {part for term in terms for part in SUMS.get(term.reaction, [term.reaction])}


def _only_if_named(candidate: Candidate, others: Sequence[Candidate]) -> str:
    """Why a set that fits needs the user's judgement, since entries seldom mark derived data."""
    advice = f"to take it all the same, name the file's sets, as in --subentry {candidate.label}"
    if candidate.data.quantity and any(
        term.reaction == "nonelastic" for term in candidate.data.quantity.terms
    ):
        return f"is nonelastic, and so may lack the low levels: {advice}"
    for other in others:
        same_entry = other.data.subentry.number[:-3] == candidate.data.subentry.number[:-3]
        if same_entry and _rank(other) < _rank(candidate) and _parts(other) & _parts(candidate):
            return f"may hold the same counts as {other.label}: {advice}"
    return ""


def assign(
    chosen: Sequence[Candidate], options: Mapping[str, Sequence[str]]
) -> list[dict[str, str]]:
    """Each set's keys as YAML, from options such as `--uncertainty 23302002=ERR-S`."""
    keys: list[dict[str, str]] = [{} for _ in chosen]
    for key, texts in options.items():
        for text in texts:
            name, _, value = " ".join(text.split()).rpartition("=")
            found = [i for i, each in enumerate(chosen) if not name or each.is_called(name.strip())]
            if not found or (not name and len(chosen) > 1):
                labels = ", ".join(each.label for each in chosen) or "none"
                raise InputError(f"write --{key} SUBENTRY={value}, for one of these: {labels}")
            for index in found:
                keys[index][key] = _as_yaml(key, value.strip())
    return keys


def refuse_unclear(
    chosen: Sequence[Candidate], keys: Sequence[Mapping[str, str]], starter: Starter
) -> None:
    """Show the choices for every set whose statistical uncertainty is in doubt."""
    messages = []
    for candidate, own in zip(chosen, keys, strict=True):
        points = _in_range(candidate.data, starter)
        experiment = document.parse("\n".join(f"{k}: {v}" for k, v in own.items()) or "{}", "")
        spread = normalization_of(experiment)
        try:
            read_covariance(experiment, points, Context(normalization=spread))
        except UnclearError as error:
            ways = working_ways(experiment, points, Context(normalization=spread))
            messages.append(f"{candidate.label}: {error}. {_as_options(candidate, own, ways)}")
        except InputError:
            pass  # The whole deck is read next, and the message then names the experiment.
    if messages:
        raise InputError("\nAnd ".join(messages))


def lines(candidate: Candidate, keys: Mapping[str, str], starter: Starter) -> Iterator[str]:
    data = candidate.data
    assert data.quantity is not None
    kind, names = data.quantity.kind, [t.reaction + "_1" * t.by_level for t in data.quantity.terms]
    yield f"  # {' '.join(data.citation.split())}"
    yield f"  {candidate.name}:"
    yield f"    observable: {names[0] if kind == 'cross_section' else kind}"
    if kind == "ratio":
        yield from (f"    numerator: {names[0]}", f"    denominator: {names[1]}")
    if kind == "self_indication":
        yield f"    reaction: {names[0]}"
    place = f"exfor: {quoted(candidate.file)}, subentry: {quoted(data.subentry.number)}"
    yield f"    data: {{{place}{f', pointer: {quoted(data.pointer)}' if data.pointer else ''}}}"
    yield f"    energy_range: {starter.energy_range}"
    yield from (f"    {key}: {value}" for key, value in keys.items())


def systematics(
    candidate: Candidate, keys: Mapping[str, str], starter: Starter
) -> Iterator[Assumption]:
    """What to assume of a set's systematic uncertainty, if the user's keys say nothing of it."""
    assert candidate.data.quantity is not None
    if keys.keys() <= {"uncertainty"}:
        reaction = candidate.data.quantity.terms[0].reaction
        points = _in_range(candidate.data, starter)
        yield from assumptions(points, reaction, keys.get("uncertainty", ""))


def guesses(candidate: Candidate, starter: Starter) -> Iterator[tuple[str, str, str]]:
    """Keys that the set needs and its entry lacks, each with what it is and why it is there."""
    points, quantity = _in_range(candidate.data, starter), candidate.data.quantity
    is_thick = quantity is not None and quantity.kind in _THICK
    if is_thick and "temperature" not in points.extras:
        yield "temperature: 300 K", "room temperature", "for a sample whose entry codes none"
    is_indicated = quantity is not None and quantity.kind == "self_indication"
    if is_indicated and "indicator_thickness" not in points.extras:
        yield (
            "indicator_thickness: 0",
            "a thin indicator",
            "for an entry that codes no thickness of it",
        )
    low, high = points.energy_low.min(), points.energy_high.max()
    if is_thick and len(np.unique(points.energy_low)) > _MOST_UNBINNED:
        count = math.ceil(_BINS_PER_DECADE * math.log10(high / low)) + 1
        line = f"bins: {{from: {math.floor(low)} eV, to: {math.ceil(high)} eV, points: {count}}}"
        yield line, "wide enough for many resonances", "for raw channels"
    elif width := suggested_width(points):
        why = "for points that have no bin and no resolution"
        yield f"{WIDTH_KEY}: {width}", "what a point averages over", why


def assumed(line: str, reason: str) -> str:
    """A line of an experiment that the user did not ask for."""
    return commented(f"    {line}", f"{MARK}: {reason}")


def summary(candidate: Candidate, starter: Starter) -> str:
    taken, held = len(_in_range(candidate.data, starter).value), len(candidate.data.dataset.value)
    return f"{candidate.label}: {candidate.data.quantity}, {taken} of {held} points in range"


def _is_on_target(data: ExforSet, starter: Starter) -> bool:
    return data.quantity is not None and _is_target(data.quantity.terms[0], starter)


def _is_target(term: Term, starter: Starter) -> bool:
    """Whether it is the nuclide, or a natural element that is next to nothing else."""
    name = starter.target.nucleus.name
    if term.natural_element is None:
        return term.target == name
    fractions = abundances(term.natural_element)
    return name in fractions and not lacks_much(fractions, [name])


def _in_range(data: ExforSet, starter: Starter) -> Dataset:
    points, (low, high) = data.dataset, starter.span
    inside = (points.energy_low >= low * (1 - 1e-12)) & (points.energy_high <= high * (1 + 1e-12))
    return points.take(np.flatnonzero(inside))


def _unfit(data: ExforSet, starter: Starter) -> str:
    """Why the set cannot go into the deck, if it cannot."""
    quantity = data.quantity
    if quantity is None or not _is_on_target(data, starter):
        return f"holds {data.reaction}, which is no cross section of {starter.target.nucleus.name}"
    is_own = all(_is_target(term, starter) for term in quantity.terms)
    if quantity.kind not in ("cross_section", "ratio", *_THICK) or not is_own:
        return f"holds {quantity}, which needs keys that only you can give"
    if any(term.reaction not in (*starter.target.reactions, *SUMS) for term in quantity.terms):
        return f"holds {quantity}, which the tape does not have in this range"
    if heading := data.spectrum_heading:
        return f"is given at {heading}, which stands for a whole spectrum"
    if quantity.evaluated:
        return "is evaluated, and not measured"
    if data.links("SPSDD", "OUTDT"):
        return "is superseded"
    try:
        has_points = data.points.any() and len(_in_range(data, starter).value)
    except InputError as error:
        return f"cannot be read: {error.cause}"
    if has_points and quantity.kind in _THICK and "thickness" not in data.dataset.extras:
        return "gives no thickness in atoms/b"
    if not has_points:
        return f"has no points in {starter.energy_range}, which --energy-range changes"
    return _refusal(data)


def _refusal(data: ExforSet) -> str:
    """What a deck's reader would say of the set's conditions, with no key to settle it."""
    experiment = document.parse("data: {subentry: x}", "")
    everything = np.ones(len(data.dataset.value), dtype=bool)
    try:
        check_conditions(experiment, data, everything, lambda _: False)
    except InputError as error:
        return f"needs keys that only you can give, as {error.cause.partition(': ')[2]}"
    return ""


def _as_yaml(key: str, value: str) -> str:
    if value.startswith(("[", "{")):
        return value
    if key == "normalization" and not value.strip("0.%"):
        return "1"
    if key == "normalization" and not value.endswith("%"):
        raise InputError(f"write --normalization as a percentage, such as 2%, and not '{value}'")
    if key == "normalization":
        return f"{{value: 1, uncertainty: {value}}}"
    columns = [column.strip() for column in value.split(",")]
    return f"[{', '.join(columns)}]" if len(columns) > 1 or key == "correlated" else value


def _as_options(candidate: Candidate, keys: Mapping[str, str], choices: Sequence[Way]) -> str:
    """The deck's ways to give the uncertainty, as options."""
    ways = []
    for way in choices:
        options, remarks = [], []
        for line in way:
            setting, _, remark = line.partition("  # ")
            key, _, value = setting.partition(": ")
            value = value.strip("[]").replace(", ", ",") if value.startswith("[") else value
            options.append(f"--{key} {shlex.quote(f'{candidate.label}={value}')}")
            remarks.append(remark)
        ways.append(f"\n  {' '.join(options)}\n      {'; '.join(remarks)}")
    verb = "Replace its --uncertainty by" if "uncertainty" in keys else "Add"
    return f"{verb} one of{''.join(ways)}"
