"""The text of a first deck on resolved resonances, with the deck's own reader as its judge."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from bmcfit.deck import document
from bmcfit.deck.node import Origin
from bmcfit.errors import InputError
from bmcfit.experiments.design import THERMAL_ENERGY
from bmcfit.experiments.predict import CADMIUM_CUT_OFF
from bmcfit.formats.endf.covariances import Span
from bmcfit.models.tapes import nuclide_of
from bmcfit.workflow.starter import layout, measurements
from bmcfit.workflow.starter.deck import GivenTapes, StarterOptions
from bmcfit.workflow.starter.resolved.data_sets import (
    OwnTable,
    StartingExperiment,
    choose,
    from_exfor,
    from_table,
)
from bmcfit.workflow.starter.resolved.priors import ROOM_TEMPERATURE, TapedLevels
from bmcfit.workflow.starter.search import Entries, path_from
from bmcfit.workflow.starter.text import MARK, as_energy, commented, indented, paragraphs, quoted
from bmcfit.workflow.study import Study, read_study

_MOST_PARAMETERS, _MOST_POINTS = 100, 20_000
"""Beyond either, a first run is by least squares."""
_BACKGROUND = 0.1
"""Of the potential scattering, which is what 5% in the radius makes."""


class ResolvedStarter:
    """The target's levels, from which a deck can be written."""

    def __init__(self, options: StarterOptions, tapes: GivenTapes) -> None:
        if tapes.target is None or not options.energy_range:
            raise InputError("a deck on resolved resonances needs --endf and --energy-range")
        if options.ripl:
            raise InputError("--ripl is for a model of averages: leave it out, or add --model urr")
        if (name := nuclide_of(tapes.target)) is None:
            raise tapes.target.error("its nuclide is not in the mass table")
        self.name, self._options, self._span = name, options, Span(*options.energy_range)
        self._material, self._levels = cache(tapes.material), {name: TapedLevels(tapes.target)}
        (low, high), top = self._span, self._levels[name].span.high
        if not 0 < low < high:
            raise InputError(f"[{as_energy(low)}, {as_energy(high)}] is no range of energies")
        if high > top:
            raise InputError(
                f"the tape's resolved resonances end at {as_energy(top)}: end --energy-range there "
                "or lower, and fit averages above that in a deck of their own"
            )
        self._method = "bmc"
        self._left_out: dict[str, str] = {}

    def deck(self, folder: Path) -> tuple[str, list[str]]:
        """A deck for that folder, which lacks only what it asks for, and what to tell its user."""
        self._folder, options, span = folder, self._options, self._span
        entries = Entries(options.exfor, [self.name], folder)
        chosen, self._left_out = choose(
            entries, options.subentries, self.name, span, lambda name: bool(self._material(name))
        )
        tables = [OwnTable.of(each) for each in options.tables]
        given = measurements.assign([*chosen, *tables], options.keys)
        sets = from_exfor(chosen, given[: len(chosen)], span, options.subentries)
        self._files = {path_from(tape, folder): tape.read_bytes() for tape in options.tapes}
        self._files |= entries.contents
        for table, keys in zip(tables, given[len(chosen) :], strict=True):
            found, file = from_table(table, keys, self.name, span, folder)
            if any(each.name == found.name for each in sets):
                raise InputError(f"two data sets would be called {found.name}: rename {table.path}")
            sets.append(found)
            self._files |= file
        sets = [each for each in sets if self._is_accepted(each)]
        study = self._study(sets)
        points = sum(len(each.points.value) for each in sets)
        if study.design.n > _MOST_PARAMETERS or points > _MOST_POINTS:
            self._method = "gls"
        notes = [f"Left out: {label} {why}" for label, why in self._left_out.items()]
        notes += [f"Added {each.description}" for each in sets]
        notes.append(f"The deck fits single resonances, with {study.design.n:,} parameters.")
        warnings = [*entries.warnings, *self._warnings(sets)]
        return self._text(sets), [*notes, *(f"Warning: {each}" for each in warnings)]

    def _is_accepted(self, data: StartingExperiment) -> bool:
        """By a deck of its own. A set that the user gave or named must be."""
        try:
            self._study([data], is_trial=True)
        except InputError as error:
            if data.is_named or data.conditions:
                raise
            self._left_out[data.label] = f"is refused by a deck: {error.cause.partition(': ')[2]}"
            return False
        return True

    def _study(self, sets: Sequence[StartingExperiment], is_trial: bool = False) -> Study:
        text = self._text(sets, stand_ins=True, is_trial=is_trial)
        try:
            return read_study(document.parse(text, "", Origin(stored=self._files)))
        except InputError as error:
            # Lines of a deck that was never written would help nobody, but those of a file do.
            place, cause = error.position, error.cause.replace(" :", " ")
            if place and place.file:
                cause = f"{place.file.removeprefix(':')}:{place.line}: {cause}"
            about = f" with {sets[0].label}" if is_trial else ""
            raise InputError(f"the deck would not be valid{about}: {cause}") from None

    def _warnings(self, sets: Sequence[StartingExperiment]) -> Iterator[str]:
        if not sets:
            yield "the deck has no data, and so gives only the priors' predictions"
        for each in (each for each in sets if each.exact):
            yield (
                f"{each.name} has no uncertainty in its {' or '.join(each.exact)}, which makes the "
                "widths' too small: give one as in {value: ..., uncertainty: ...}"
            )
        for each in (each for each in sets if each.missing):
            options = " and ".join(f"--{key} {each.label}=..." for key in each.missing)
            yield (
                f"the deck will not run until {each.name} has its {' and '.join(each.missing)}: "
                f"fill in what is marked NEEDED, or write the deck anew with {options}"
            )

    def _text(
        self, sets: Sequence[StartingExperiment], stand_ins: bool = False, is_trial: bool = False
    ) -> str:
        """A trial varies no level, and so is quick to read and has only its data's faults."""
        names = list(dict.fromkeys([self.name, *(name for each in sets for name in each.nuclides)]))
        prefix = f"{self.name}." if len(names) > 1 else ""
        std = _BACKGROUND * self._levels[self.name].potential
        background = f"  {prefix}elastic_background: {{value: 0 b, uncertainty: {std:.1g} b}}"
        lines = (line for each in sets for line in each.lines(len(names) > 1, stand_ins))
        value, why = layout.TERMS["unrecognized"]
        return paragraphs(
            [
                layout.preamble(self.name, self._span),
                self._model(names, is_trial),
                [
                    "parameters:" if is_trial else "nuisance:",
                    commented(background, f"{MARK}: for the radius and the distant levels"),
                ],
                self._solver(),
                self._predictions(prefix),
                [
                    commented(f"unrecognized: {value}", why),
                    "experiments:" if sets else "experiments: {}",
                    *indented(lines),
                ],
                layout.left_out_lines(self._left_out),
            ]
        )

    def _model(self, names: Sequence[str], is_trial: bool) -> Iterator[str]:
        yield from ("model:", "  type: resolved", *(["  nuclides:"] if len(names) > 1 else []))
        varied = 0
        for name in names:
            material = self._material(name)
            assert material is not None
            if name not in self._levels:
                self._levels[name] = TapedLevels(material)
            lines = [f"endf: {quoted(path_from(Path(material.source), self._folder))}"]
            if items := [] if is_trial else [*self._levels[name].vary_lines(self._span)]:
                lines += [commented("vary:", "about the tape's values"), *indented(items)]
            varied += len(items)
            if len(names) > 1:
                yield from (f"    {name}:", *indented(lines, 6))
            else:
                yield from indented([f"target: {name}", *lines])
        if not (varied or is_trial):
            raise InputError(
                f"the tape has no level of {self.name} in --energy-range: widen it, or add "
                "--model urr to fit averages"
            )

    def _solver(self) -> Iterator[str]:
        why = {
            "bmc": "exact; `--method gls` is a quick look",
            "gls": "bmc is exact, but slow at this size",
        }
        yield from ("solver:", commented(f"  method: {self._method}", why[self._method]))
        yield commented("  nuisance: fit", "the data between resonances tell the normalisation")

    def _predictions(self, prefix: str) -> Iterator[str]:
        """Only within the range, since the levels beyond it have no uncertainties."""
        low, high = self._span
        names = ["total", "capture", *(["fission"] if self._levels[self.name].fissions else [])]
        yield from ("predict:", f"  reactions: [{', '.join(prefix + name for name in names)}]")
        yield f"  temperature: {ROOM_TEMPERATURE:g} K"
        yield f"  groups: [{', '.join(map(as_energy, layout.round_energies(self._span)))}]"
        if low <= THERMAL_ENERGY <= high:
            yield "  thermal: true"
        if low <= CADMIUM_CUT_OFF < high:
            yield f"  resonance_integral: {{to: {as_energy(high)}}}"
