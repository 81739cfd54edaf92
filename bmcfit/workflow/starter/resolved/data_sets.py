"""The experiments of a first deck on resolved resonances, from EXFOR and from tables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bmcfit.deck import document
from bmcfit.deck.node import Origin
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError, Position, suggestion
from bmcfit.experiments.data.points import within
from bmcfit.experiments.data.table import read_table_data
from bmcfit.experiments.data.uncertainty import named_columns
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.endf.covariances import Span
from bmcfit.workflow.starter import measurements
from bmcfit.workflow.starter.candidates import Candidate, reaches, unfit
from bmcfit.workflow.starter.dependence import independent
from bmcfit.workflow.starter.search import Entries, path_from
from bmcfit.workflow.starter.selection import needs
from bmcfit.workflow.starter.text import MARK, as_energy, commented, quoted
from bmcfit.workflow.starter.uncertainties import cautious_reading, typical_normalization

_CROSS_SECTIONS = ("total", "elastic", "capture", "fission")
_OF_SAMPLES = ("transmission",)
_NEEDED = {
    "temperature": ("300 K", "... K", "the sample's effective temperature"),
    "thickness": ("1e-3", "... atoms/b", "the sample's thickness"),
    "resolution": (
        "none",
        "{flight_path: ... m, path_width: ... cm, time_fwhm: ... ns}",
        "or none, if it is negligible",
    ),
}
"""For each of the CONDITIONS: what stands in while the deck is checked, its form, and a hint."""


class StartingExperiment(NamedTuple):
    """One experiment."""

    name: str
    label: str
    """As options name it."""
    nuclides: Sequence[str]
    observable: str
    points: Dataset
    own_lines: Callable[[bool], Iterator[str]]
    """For a model that has several nuclides, or not."""
    conditions: Mapping[str, str]
    """Those that options give, as YAML."""
    is_named: bool
    """Whether the user asked for this very set."""
    description: str

    @property
    def missing(self) -> list[str]:
        wanted = [key for key in _NEEDED if key != "thickness" or self.observable in _OF_SAMPLES]
        return [key for key in wanted if key not in (*self.conditions, *self.points.extras)]

    @property
    def exact(self) -> list[str]:
        """The conditions of its sample that have no uncertainty."""
        known = {key for key, value in self.conditions.items() if value.startswith("{")}
        if "thickness_uncertainty" in self.points.extras and "thickness" not in self.conditions:
            known.add("thickness")
        given = (*self.conditions, *self.points.extras)
        return [key for key in ("temperature", "thickness") if key in given and key not in known]

    def lines(self, has_nuclides: bool, stand_ins: bool) -> Iterator[str]:
        """With `stand_ins`, any values take the place of those that are missing."""
        yield from self.own_lines(has_nuclides)
        yield from (f"  {key}: {value}" for key, value in self.conditions.items())
        if "temperature" in self.points.extras and "temperature" not in self.conditions:
            kelvin = self.points.extras["temperature"][0]
            yield f"  # The data give {kelvin:g} K. A solid's effective temperature is higher."
        for key in self.missing:
            stand_in, form, hint = _NEEDED[key]
            asking = commented(f"  # {key}: {form}", f"NEEDED: {hint}")
            yield f"  {key}: {stand_in}" if stand_ins else asking


class OwnTable(NamedTuple):
    observable: str
    path: Path

    @classmethod
    def of(cls, option: str) -> "OwnTable":
        """From a text such as `transmission=foil.csv`."""
        observable, _, file = option.partition("=")
        known = (*_OF_SAMPLES, *_CROSS_SECTIONS)
        if not file or observable not in known:
            hint = suggestion(observable, known) if file else ""
            raise InputError(f"write --table OBSERVABLE=FILE, as in transmission=foil.csv{hint}")
        if not Path(file).is_file():
            raise InputError("there is no such file", Position(file))
        return cls(observable, Path(file))

    @property
    def label(self) -> str:
        return self.path.stem

    def is_called(self, name: str) -> bool:
        return name in (self.label, self.path.name, str(self.path))


def from_table(
    table: OwnTable, keys: Mapping[str, str], target: str, span: Span, folder: Path
) -> tuple[StartingExperiment, dict[str, bytes]]:
    """The experiment, and its file by the name that the deck gives it."""
    file, observable = path_from(table.path, folder), table.observable
    stored, (keys, conditions) = {file: table.path.read_bytes()}, _split(keys)
    given = [f"data: {quoted(file)}", *(f"{key}: {value}" for key, value in keys.items())]
    node = document.parse("\n".join(given), "", Origin(stored=stored))
    is_sample = observable in _OF_SAMPLES
    unit, reaction, kind = (
        ("", None, observable) if is_sample else ("b", observable, "cross_section")
    )
    whole = read_table_data(node["data"], Sources(), unit, reaction, named_columns(node), kind)
    points = whole.take(np.flatnonzero(within(whole, *span)))
    if not len(points.value):
        raise InputError("it has no points within --energy-range", Position(str(table.path)))
    typical = typical_normalization(observable not in ("total", "transmission"), "")
    assumptions = cautious_reading(points, typical, keys, None)
    name = re.sub(r"\W+", "_", table.label, flags=re.ASCII).strip("_")
    name = name if name[:1].isalpha() else f"table_{name}"

    def lines(has_nuclides: bool) -> Iterator[str]:
        yield from (f"{name}:", f"  observable: {observable}")
        yield from [f"  nuclide: {target}"] if has_nuclides else []
        yield from (f"  {line}" for line in given)
        yield f"  energy_range: [{as_energy(span.low)}, {as_energy(span.high)}]"
        yield from (commented(f"  {a.line}", f"{MARK}: {a.reason}") for a in assumptions)

    assumed = ", ".join(each.line.partition(":")[0] for each in assumptions)
    description = f"{name}: {observable}, {len(points.value)} of {len(whole.value)} points"
    description += f"; assumed {assumed}" if assumed else ""
    found = StartingExperiment(
        name, table.label, [target], observable, points, lines, conditions, True, description
    )
    return found, stored


def from_exfor(
    chosen: Sequence[Candidate],
    given: Sequence[Mapping[str, str]],
    span: Span,
    named: Sequence[str],
) -> list[StartingExperiment]:
    parts = [_split(keys) for keys in given]
    sections = measurements.sections(chosen, [keys for keys, _ in parts], span, averaged=False)
    return [
        StartingExperiment(
            each.name,
            each.label,
            needs(each),
            each.quantity.kind,
            each.points(span),
            section.lines,
            conditions,
            bool(keys) or any(map(each.is_called, named)),
            str(section),
        )
        for each, section, (keys, conditions) in zip(chosen, sections, parts, strict=True)
    ]


def _split(keys: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Those of the uncertainties, and the conditions."""
    conditions = {key: keys[key] for key in measurements.CONDITIONS if key in keys}
    return {key: value for key, value in keys.items() if key not in conditions}, conditions


def choose(
    entries: Entries, named: Sequence[str], target: str, span: Span, has_tape: Callable[[str], bool]
) -> tuple[list[Candidate], dict[str, str]]:
    """Of each file, the sets that are `named`, or else all that can be used; and why not others."""
    targets = target, f"{target.partition('-')[0]}-0"
    sets = [each for each in entries.sets(target) if each.data.target in targets]
    asked = [each for each in sets if any(map(each.is_called, named))]
    for name in (name for name in named if not any(each.is_called(name) for each in asked)):
        raise InputError(
            f"no --exfor file has subentry {name} with data on {target}: "
            "`bmcfit data FILE` lists a file's subentries"
        )
    labels, files = {each.label for each in asked}, {each.file for each in asked}
    reasons, usable = {}, []
    for each in (each for each in sets if each.label in labels or each.file not in files):
        is_asked = each.label in labels or (each.file in entries.named_files and each.data.quantity)
        if not (is_asked or (each.data.quantity and reaches(each.data, span))):
            continue
        if reason := unfit(each, span) or _lacking(each, target, has_tape):
            reasons[each.label] = reason
        else:
            usable.append(each)
    taken, repeats = independent(usable, labels, entries.subentries, span)
    reasons |= repeats
    for each in (each for each in asked if each.label in reasons):
        raise InputError(f"cannot use {each.file}: {each.label} {reasons[each.label]}")
    for file in entries.named_files.keys() - {each.file for each in taken}:
        own = (c.label for c in sets if c.file == file and c.label in reasons)
        found = "; ".join(f"{label} {reasons[label]}" for label in own)
        raise InputError(f"cannot use {file}: {found or f'it has no data on {target} to fit'}")
    return taken, dict(sorted(reasons.items()))


def _lacking(candidate: Candidate, target: str, has_tape: Callable[[str], bool]) -> str:
    """Why the deck's model cannot give the set, if it cannot."""
    quantity, names = candidate.quantity, needs(candidate)
    if quantity.kind == "self_indication":
        return f"holds {quantity}, which needs keys that only you can give"
    if target not in names:
        return f"holds {quantity}, of which {target} is too little"
    if lacking := [name for name in names if not has_tape(name)]:
        return f"holds {quantity}, which needs an --endf tape of {', '.join(lacking)} too"
    return ""
