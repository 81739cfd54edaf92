"""A deck's experiments, from the data sets of EXFOR files."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.deck import document
from bmcfit.errors import InputError
from bmcfit.experiments.data.advice import Way, normalization_of, working_ways
from bmcfit.experiments.data.covariance import Context, read_covariance
from bmcfit.experiments.data.uncertainty import UnclearError
from bmcfit.experiments.data.widths import WIDTH_KEY, suggested_width
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.exfor.entry import read_subentries
from bmcfit.formats.exfor.sets import ExforSet, data_sets
from bmcfit.workflow.starter.evaluation import MARK, Starter, commented, quoted
from bmcfit.workflow.starter.systematics import Assumption, assumptions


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
        own = picked or [each for each in file if _target(each.data) == starter.nucleus.name]
        reasons = {each.label: _unfit(each.data, starter) for each in own}
        usable = [each for each in own if not reasons[each.label]]
        for each in usable if not picked else ():
            parents = [p.label for p in usable if p.data.subentry.number in each.data.links("DEP")]
            reasons[each.label] = f"derives from {parents[0]}" if parents else ""
        left = [f"{label} {reason}" for label, reason in reasons.items() if reason]
        if not usable or (picked and left):
            found = "; ".join(left) or f"it has no data on {starter.nucleus.name}"
            source = file[0].data.position.file if file else "an --exfor file"
            raise InputError(f"cannot use {source}: {found}")
        chosen += [each for each in own if not reasons[each.label]]
        notes += [f"Left out: {text}" for text in left]
    return chosen, notes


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
    term = data.quantity.terms[0]
    yield f"  # {' '.join(data.citation.split())}"
    yield f"  {candidate.name}:"
    yield f"    observable: {term.reaction}{'_1' * term.by_level}"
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


def width(candidate: Candidate, starter: Starter) -> str | None:
    """The key that the resonance scatter needs, if some point in range has no width."""
    guess = suggested_width(_in_range(candidate.data, starter))
    return guess and f"{WIDTH_KEY}: {guess}"


def assumed(line: str, reason: str) -> str:
    """A line of an experiment that the user did not ask for."""
    return commented(f"    {line}", f"{MARK}: {reason}")


def summary(candidate: Candidate, starter: Starter) -> str:
    taken, held = len(_in_range(candidate.data, starter).value), len(candidate.data.dataset.value)
    return f"{candidate.label}: {candidate.data.quantity}, {taken} of {held} points in range"


def _target(data: ExforSet) -> str | None:
    return data.quantity.terms[0].target if data.quantity else None


def _in_range(data: ExforSet, starter: Starter) -> Dataset:
    points, (low, high) = data.dataset, starter.span
    inside = (points.energy_low >= low * (1 - 1e-12)) & (points.energy_high <= high * (1 + 1e-12))
    return points.take(np.flatnonzero(inside))


def _unfit(data: ExforSet, starter: Starter) -> str:
    """Why the set cannot go into the deck, if it cannot."""
    quantity = data.quantity
    if quantity is None or _target(data) != starter.nucleus.name:
        return f"holds {data.reaction}, which is no cross section of {starter.nucleus.name}"
    if quantity.kind != "cross_section":
        return f"holds {quantity}, which needs keys that only you can give"
    if quantity.terms[0].reaction not in starter.reactions:
        return f"holds {quantity}, which the tape does not have in this range"
    if heading := data.spectrum_heading:
        return f"is given at {heading}, which stands for a whole spectrum"
    if quantity.evaluated:
        return "is evaluated, and not measured"
    if data.links("SPSDD", "OUTDT"):
        return "is superseded"
    if not data.points.any() or not len(_in_range(data, starter).value):
        return f"has no points in {starter.energy_range}, which --energy-range changes"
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
