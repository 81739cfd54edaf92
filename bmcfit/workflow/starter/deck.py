"""A first deck from a nuclide's name, tapes, RIPL and EXFOR, with what to tell its user."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.ranges import read_ranges
from bmcfit.formats.endf.tape import Material, read_materials
from bmcfit.models.nuclides import standard_name
from bmcfit.models.tapes import nuclide_of
from bmcfit.workflow.starter import measurements
from bmcfit.workflow.starter.draft import Draft
from bmcfit.workflow.starter.evaluation import StartingNuclide, choose_material
from bmcfit.workflow.starter.layout import DeckLayout
from bmcfit.workflow.starter.search import Entries
from bmcfit.workflow.starter.selection import STANDARDS, select
from bmcfit.workflow.starter.text import as_energy
from bmcfit.workflow.starter.trial import set_aside


class StarterOptions(NamedTuple):
    nuclide: str | None
    energy_range: Sequence[float]
    """Its two ends in eV, or nothing."""
    tapes: Sequence[Path]
    ripl: Path | None
    exfor: Sequence[Path]
    """Files and folders."""
    subentries: Sequence[str]
    tables: Sequence[str]
    """Texts such as `transmission=foil.csv`."""
    model: str | None
    keys: Mapping[str, Sequence[str]]
    """By an experiment's key, texts such as `23302002=ERR-S`."""


class GivenTapes:
    """The --endf tapes, and the target that the options name or imply."""

    def __init__(self, options: StarterOptions) -> None:
        self._tapes = [read_materials(tape.read_bytes(), str(tape)) for tape in options.tapes]
        self.name = standard_name(options.nuclide) if options.nuclide else None
        self.target = self.material(self.name) if self.name else None
        if self._tapes and self.target is None:
            if self.name:
                held = dict.fromkeys(nuclide_of(each) for tape in self._tapes for each in tape)
                raise InputError(
                    f"no --endf tape has {self.name}: they hold {', '.join(filter(None, held))}"
                )
            self.target = choose_material(self._tapes[0], None)

    def material(self, name: str) -> Material | None:
        """From the first tape that has the nuclide."""
        tapes = (tape for tape in self._tapes if name in map(nuclide_of, tape))
        return next((choose_material(tape, name) for tape in tapes), None)


def resolved_top(material: Material | None) -> float:
    """Of the tape's resolved resonances in eV, or 0 if it has none."""
    ranges = read_ranges(material, 2) if material else []
    return max((float(each.fields["EH"]) for each in ranges if each.fields["LRU"] == 1), default=0)


def is_resolved(options: StarterOptions, tapes: GivenTapes) -> bool:
    """Whether the deck is to fit single resonances: as asked, or else as the energies suggest."""
    if options.model:
        return options.model == "resolved"
    return bool(options.energy_range) and max(options.energy_range) <= resolved_top(tapes.target)


class Starter:
    """The target's model of averages and its priors, from which a deck can be written."""

    def __init__(self, options: StarterOptions, tapes: GivenTapes) -> None:
        self._options, self._tapes = options, tapes
        span = Span(*options.energy_range) if options.energy_range else None
        name, material = tapes.name, tapes.target
        self._crossing = ""
        if span and not options.model and span.low < (top := resolved_top(material)) < span.high:
            self._crossing = (
                "the range crosses the top of the tape's resolved resonances, at "
                f"{as_energy(top)}. To fit single resonances, end --energy-range there or lower"
            )
        given = [key for key in measurements.CONDITIONS if options.keys.get(key)]
        if given or options.tables:
            raise InputError(
                self._crossing
                or f"--{[*given, 'table'][0]} is for resolved resonances: give --endf, and an "
                "--energy-range within that tape's resolved range"
            )
        if material is None and span is None:
            raise InputError("without a tape, give the energies, as in --energy-range 3keV 200keV")
        try:
            self.target = StartingNuclide(name, span, material, options.ripl)
            self.name = self.target.nucleus.name
            if span and span.low < (lowest := self.target.data_span.low):
                raise InputError(
                    f"below {as_energy(lowest)}, {self.name} has too few resonances for a model of "
                    "averages: start --energy-range there or higher"
                )
        except InputError as error:
            if not self._crossing:
                raise
            raise InputError(f"{self._crossing}. As for averages, {error}") from None

    def deck(self, folder: Path) -> tuple[str, list[str]]:
        """A valid deck for that folder, and what to tell its user."""
        options, span = self._options, self.target.data_span
        entries = Entries(options.exfor, [self.target.nucleus.name, *STANDARDS], folder)
        found = select(entries, options.subentries, self.target, self._other)
        given = measurements.assign(found.sets, options.keys)
        sections = measurements.sections(found.sets, given, span, averaged=True)
        layout = DeckLayout(found.nuclides, sections, found.left_out)
        draft = Draft(layout, entries, options.subentries)
        study = draft.study()
        warnings = [*entries.warnings, *_guesses(layout)]
        if self._crossing:
            warnings.append(f"this deck fits only averages, though {self._crossing}")
        if options.exfor and span != self.target.span:
            warnings.append(
                f"no data are taken below {as_energy(span.low)}, where resonances are few"
            )
        if options.exfor and not layout.sections:
            warnings.append("no data can be used, so the deck gives only the priors' predictions")
        warnings += set_aside(draft, study)
        if layout.refuted:
            study = draft.study()  # A nuclide or its widths may have served only those sets.
        warnings += [f"the deck has no {key}, as {why}" for key, why in layout.without.items()]
        own = {label: why for label, why in layout.left_out.items() if label not in found.others}
        notes = [f"Left out: {label} {why}" for label, why in own.items()]
        if count := len(layout.left_out) - len(own):
            notes.append(f"Left out: {count} of the sets on other nuclides, which the deck lists")
        if found.elsewhere:
            notes.append(
                f"Left out: {found.elsewhere} of the sets, which have no energy in the range"
            )
        notes += [f"Added {section}" for section in layout.sections]
        notes.append(self.target.comparison(study.design.model))
        return layout.text(), [*filter(None, notes), *(f"Warning: {each}" for each in warnings)]

    def _other(self, name: str) -> StartingNuclide:
        return StartingNuclide(
            name, self.target.span, self._tapes.material(name), self._options.ripl
        )


def _guesses(layout: DeckLayout) -> Iterator[str]:
    for name, nuclide in layout.nuclides.items():
        about = "" if nuclide is layout.target else f"for {name}, "
        yield from (about + guess for guess in nuclide.guesses())
