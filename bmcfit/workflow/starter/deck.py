"""A first deck from a nuclide's name, tapes, RIPL and EXFOR, with what to tell its user."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.tape import Material, read_materials
from bmcfit.models.nuclides import standard_name
from bmcfit.models.tapes import nuclide_of
from bmcfit.workflow.starter import measurements
from bmcfit.workflow.starter.draft import Draft
from bmcfit.workflow.starter.evaluation import StartingNuclide, choose_material
from bmcfit.workflow.starter.layout import DeckLayout
from bmcfit.workflow.starter.search import Entries
from bmcfit.workflow.starter.selection import STANDARDS, select
from bmcfit.workflow.starter.text import in_kev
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
    uncertainties: Mapping[str, Sequence[str]]
    """By an experiment's key, texts such as `23302002=ERR-S`."""


class Starter:
    """The target's model and priors, from which a deck can be written."""

    def __init__(self, options: StarterOptions) -> None:
        self._options = options
        self._tapes = [read_materials(tape.read_bytes(), str(tape)) for tape in options.tapes]
        span = Span(*options.energy_range) if options.energy_range else None
        name = standard_name(options.nuclide) if options.nuclide else None
        material = self._material(name) if name else None
        if self._tapes and material is None:
            if name:
                held = dict.fromkeys(nuclide_of(each) for tape in self._tapes for each in tape)
                raise InputError(
                    f"no --endf tape has {name}: they hold {', '.join(filter(None, held))}"
                )
            material = choose_material(self._tapes[0], None)
        if material is None and span is None:
            raise InputError("without a tape, give the energies, as in --energy-range 3keV 200keV")
        self.target = StartingNuclide(name, span, material, options.ripl)
        if span and span.low < (lowest := self.target.data_span.low):
            raise InputError(
                f"below {in_kev(lowest)}, {self.target.nucleus.name} has too few resonances for a "
                "model of averages: start --energy-range there or higher"
            )

    def deck(self, folder: Path) -> tuple[str, list[str]]:
        """A valid deck for that folder, and what to tell its user."""
        options, span = self._options, self.target.data_span
        entries = Entries(options.exfor, [self.target.nucleus.name, *STANDARDS], folder)
        found = select(entries, options.subentries, self.target, self._other)
        sections = measurements.sections(found.sets, options.uncertainties, span)
        layout = DeckLayout(found.nuclides, sections, found.left_out)
        draft = Draft(layout, entries, options.subentries)
        study = draft.study()
        warnings = [*entries.warnings, *_guesses(layout)]
        if options.exfor and span != self.target.span:
            warnings.append(f"no data are taken below {in_kev(span.low)}, where resonances are few")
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

    def _material(self, name: str) -> Material | None:
        """From the first tape that has the nuclide."""
        tapes = (tape for tape in self._tapes if name in map(nuclide_of, tape))
        return next((choose_material(tape, name) for tape in tapes), None)

    def _other(self, name: str) -> StartingNuclide:
        return StartingNuclide(name, self.target.span, self._material(name), self._options.ripl)


def _guesses(layout: DeckLayout) -> Iterator[str]:
    for name, nuclide in layout.nuclides.items():
        about = "" if nuclide is layout.target else f"for {name}, "
        yield from (about + guess for guess in nuclide.guesses())
