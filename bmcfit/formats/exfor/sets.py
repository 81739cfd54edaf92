"""The data sets of an EXFOR file: one for each subentry and pointer."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, BoolArray
from bmcfit.errors import InputError
from bmcfit.formats.dataset import (
    EXFOR_ROLES,
    SYSTEMATIC_ROLES,
    Dataset,
    Role,
    Uncertainty,
    sounds_statistical,
)
from bmcfit.formats.exfor.entry import Code, Field, Subentry, fortran_number
from bmcfit.formats.exfor.reaction import read_quantity, read_target
from bmcfit.formats.exfor.resolution import RESOLUTIONS, full_width
from bmcfit.formats.tables.headings import column_key
from bmcfit.formats.units import dimension, kelvin_at_zero, scale

_VALUES = ("DATA", "DATA-APRX")
_LIMITS = ("DATA-MIN", "DATA-MAX")
_TEMPERATURES = ("KT", "KT-DUMMY")
ENERGIES = ("EN", "EN-MEAN", "EN-APRX", "EN-DUMMY")
_MICROSECONDS = {"NSEC": 1e-3, "MICROSEC": 1.0, "MSEC": 1e3, "SEC": 1e6}
_UNCERTAINTY = re.compile(r"[-+]?(ERR-.+|DATA-ERR\d*|MONIT\d?-ERR)")
_MISC = re.compile(r"MISC\d*(-ERR)?")
_FLAGS = {"U": Role.STATISTICAL, "F": Role.CORRELATED, "P": Role.SYSTEMATIC, "C": Role.SYSTEMATIC}
_EXCLUDES = re.compile(r"exclu|not (been )?includ|without|\badding\b|from ratio", re.IGNORECASE)
_INCLUDES = re.compile(r"includ|taken into account", re.IGNORECASE)
_NORMALIZATION = re.compile(r"monit|standard (\w+ )?cross|normali", re.IGNORECASE)


class ExforSet:
    """One reaction of one subentry. Its points are the rows that have a value for it."""

    def __init__(self, subentry: Subentry, reaction: Code) -> None:
        self.subentry = subentry
        self.pointer = reaction.pointer
        self.reaction = f"({reaction.code})"
        self.target = read_target(reaction.code)
        self.quantity = read_quantity(reaction.code)
        self.position = subentry.position._replace(line=reaction.line)
        self.label = subentry.number + (f" pointer {self.pointer}" if self.pointer else "")

    def codes(self, keyword: str) -> list[Code]:
        return [code for code in self.subentry.codes(keyword) if self.owns(code.pointer)]

    def owns(self, pointer: str) -> bool:
        return pointer in ("", self.pointer)

    def links(self, *statuses: str) -> list[str]:
        """The subentries that STATUS codes such as (DEP,10935002) name; "" where one names none."""
        parts = ([*code.code.split(","), ""] for code in self.codes("STATUS"))
        return [part[1].strip() for part in parts if part[0] in statuses]

    @cached_property
    def citation(self) -> str:
        """The first author and the first reference."""
        authors = [name.strip() for code in self.codes("AUTHOR") for name in code.code.split(",")]
        others = " et al." if len(authors) > 1 else ""
        author = [name.title() + others for name in authors[:1]]
        return ", ".join(author + [f"({code.code})" for code in self.codes("REFERENCE")[:1]])

    @property
    def year(self) -> int:
        """Of the first reference, or 0. Its code ends in a date such as 1984, 198406 or 5404."""
        dates = (re.search(r",((?:19|20)?\d\d)\d*\)*$", c.code) for c in self.codes("REFERENCE"))
        year = next((int(date[1]) for date in dates if date), 0)
        return year + 1900 if 0 < year < 100 else year

    def fields(self, *headings: str) -> list[Field]:
        """The fields with these headings, in their order."""
        own = [field for field in self.subentry.fields if self.owns(field.pointer)]
        return [field for heading in headings for field in own if field.heading == heading]

    @property
    def rows(self) -> int:
        return len(self.subentry.data.lines) if self.subentry.data else 0

    def _has(self, headings: Sequence[str]) -> BoolArray:
        found = np.zeros(self.rows, dtype=bool)
        for field in self.fields(*headings) if self.rows else ():
            found |= ~np.isnan(field.values())
        return found

    @cached_property
    def points(self) -> BoolArray:
        """(rows,) which have a value."""
        return self._has(_VALUES)

    @property
    def limits(self) -> int:
        """How many rows give an upper or lower limit in place of a value."""
        return int((self._has(_LIMITS) & ~self.points).sum())

    def column(self, field: Field) -> Array:
        """(points,) in the field's own unit."""
        return np.broadcast_to(field.values(), self.points.shape)[self.points]

    def scaled(self, headings: Sequence[str], base: str) -> Array:
        """(points,) in the unit `base`, each from the first of `headings` that is not blank."""
        return self._first_of([self._convert(field, base) for field in self.fields(*headings)])

    def _convert(self, field: Field, base: str) -> Array:
        try:
            return self.column(field) * scale(field.unit, base)
        except InputError as error:
            raise InputError(f"{field.heading} {error.cause}", field.position) from None

    def _first_of(self, columns: Sequence[Array]) -> Array:
        merged = np.full(int(self.points.sum()), np.nan)
        for column in columns:
            merged = np.where(np.isnan(merged), column, merged)
        return merged

    @cached_property
    def dataset(self) -> Dataset:
        """The points in eV and barn. A missing energy is NaN."""
        if self.subentry.data is None or not self.points.any():
            raise InputError(f"{self.label} holds no values under DATA", self.position)
        unit = "" if self.fields(*_VALUES)[0].unit == "NO-DIM" else "b"
        value = self.scaled(_VALUES, unit)
        low, high = self._energies()
        resolutions = self.fields(*RESOLUTIONS)
        return Dataset(
            self.position.file,
            self.subentry.data.lines[self.points],
            low,
            high,
            value,
            unit,
            self._with_total_marked(list(self._uncertainties(value, unit))),
            self._sample(),
            full_width(resolutions, self.column, low) if resolutions else None,
        )

    def _sample(self) -> dict[str, Array]:
        """Thicknesses (atoms/b), temperature (K) and channel width (µs), if every point has one."""
        thicknesses = [
            self.column(f) for f in self.fields("THICKNESS") if dimension(f.unit) == "atoms/b"
        ]
        # Self-indication has a filter and then an indicator. Otherwise, several say nothing.
        most = 2 if self.quantity and self.quantity.kind == "self_indication" else 1
        if (np.isfinite(thicknesses).sum(axis=0) > most).any():
            thicknesses = []
        temperatures = [
            self.column(f) + zero
            for f in self.fields("TEMP")
            if (zero := kelvin_at_zero(f.unit)) is not None
        ]
        thickness, temperature = self._first_of(thicknesses), self._first_of(temperatures)
        last = self._first_of(thicknesses[::-1])
        errors = [
            self.column(f) * (thickness / 100 if f.unit == "PER-CENT" else 1)
            for f in self.fields("THICK-ERR")
            if f.unit == "PER-CENT" or dimension(f.unit) == "atoms/b"
        ]
        sample = {
            "thickness": thickness,
            "thickness_uncertainty": np.where(np.isnan(thickness), np.nan, self._first_of(errors)),
            "indicator_thickness": np.where(
                np.isfinite(thicknesses).sum(axis=0) == 2, last, np.nan
            ),
        }
        sample["channel_width"] = np.abs(self._times("TOF-MAX") - self._times("TOF-MIN"))
        sample = {name: column for name, column in sample.items() if not np.isnan(column).any()}
        return sample | ({"temperature": temperature} if (temperature > 0).all() else {})

    def _times(self, heading: str) -> Array:
        """(points,) in µs, and NaN where there is none."""
        fields = (field for field in self.fields(heading) if field.unit in _MICROSECONDS)
        return self._first_of([self.column(field) * _MICROSECONDS[field.unit] for field in fields])

    @property
    def enrichment(self) -> float | None:
        """The target's fraction of its element in the sample, if SAMPLE codes it."""
        for code in self.codes("SAMPLE"):
            nuclide, _, figure = code.code.partition(",ENR=")
            if nuclide and self.reaction.startswith(f"({nuclide}("):
                return fortran_number(figure)
        return None

    @property
    def miscellaneous(self) -> dict[str, str]:
        """The headings of the columns that only the entry's words define, with those words."""
        words = {code.code: code.remark for code in reversed(self.codes("MISC-COL"))}
        own = (field.heading for field in self.subentry.fields if self.owns(field.pointer))
        return {
            name: textwrap.shorten(words.get(name, ""), 110)
            for name in own
            if _MISC.fullmatch(name)
        }

    def as_uncertainty(self, heading: str) -> Uncertainty:
        """One of the `miscellaneous` columns, which must be in the data's unit or in percent."""
        data, fields = self.dataset, self.fields(heading)
        for field in fields:
            if field.unit != "PER-CENT" and dimension(field.unit) != data.unit:
                cause = (
                    f"{heading} is in {field.unit}, and neither in PER-CENT nor in the data's unit"
                )
                raise InputError(cause, field.position)
        values = self._absolute(heading, data.value, data.unit)
        percent = all(field.unit == "PER-CENT" for field in fields)
        return Uncertainty(heading, Role.UNSTATED, values, self.miscellaneous[heading], percent)

    @property
    def gives_temperature(self) -> bool:
        """Whether its energies are a Maxwellian's kT."""
        return bool(self.fields(*_TEMPERATURES))

    @property
    def spectrum_heading(self) -> str | None:
        """The heading that stands for a spectrum where an energy would be, if there is one."""
        fields = self.fields(*_TEMPERATURES, "EN-DUMMY")
        return fields[0].heading if fields else None

    def _energies(self) -> tuple[Array, Array]:
        if self.gives_temperature:
            temperature = self.scaled(_TEMPERATURES, "eV")
            return temperature, temperature
        low, high = self.scaled(["EN-MIN"], "eV"), self.scaled(["EN-MAX"], "eV")
        is_bin = ~np.isnan(low + high)
        energy = self.scaled(ENERGIES, "eV")
        return np.where(is_bin, low, energy), np.where(is_bin, high, energy)

    @cached_property
    def _notes(self) -> dict[str, Code]:
        """The codes under ERR-ANALYS by their headings. The subentry's own come before 001's."""
        return {code.code.split(",")[0]: code for code in reversed(self.codes("ERR-ANALYS"))}

    @property
    def error_analysis(self) -> str:
        """All the text under ERR-ANALYS."""
        own = (each for each in self.subentry.records if self.owns(each.pointer))
        return " ".join(" ".join(r.text for r in own if r.keyword == "ERR-ANALYS").split())

    @property
    def coded_figures(self) -> dict[str, list[float]]:
        """Percentages that only a code such as (ERR-1,5.,10.) gives: its least, most or both."""
        figures = {}
        for heading, note in reversed(self._notes.items()):
            ends = [end for end in map(fortran_number, note.code.split(",")[1:3]) if end]
            if ends and _UNCERTAINTY.fullmatch(heading) and not self.fields(heading):
                figures[heading] = ends
        return figures

    @property
    def unused_monitor_errors(self) -> list[str]:
        """The headings of monitors' absolute uncertainties that come with no monitor's value."""
        columns = {column.name for column in self.dataset.uncertainties}
        errors = (field for field in self._uncertainty_fields() if "MONIT" in field.heading)
        given = (field.heading for field in errors if not np.isnan(self.column(field)).all())
        return [heading for heading in given if heading not in columns]

    def _uncertainty_fields(self) -> Iterator[Field]:
        # A ratio of averages often shares its table with the cross section that a monitor makes of
        # it. That monitor is the denominator, whose uncertainty is none of the ratio's.
        quantity = self.quantity
        is_shared_ratio = self.pointer and quantity and quantity.spectrum and quantity.terms[1:]
        for field in self.subentry.fields:
            is_others = is_shared_ratio and not field.pointer and "MONIT" in field.heading
            if self.owns(field.pointer) and _UNCERTAINTY.fullmatch(field.heading) and not is_others:
                yield field

    def _uncertainties(self, value: Array, unit: str) -> Iterator[Uncertainty]:
        headings = dict.fromkeys(field.heading for field in self._uncertainty_fields())
        for name in dict.fromkeys(heading.lstrip("+-") for heading in headings):
            sides = [side for side in (f"+{name}", f"-{name}") if side in headings]
            columns = {each: self._absolute(each, value, unit) for each in (name, *sides)}
            if len(sides) == 2:
                mean = (np.abs(columns[sides[0]]) + np.abs(columns[sides[1]])) / 2
                columns[name] = self._first_of([columns[name], mean])
            percent = all(field.unit == "PER-CENT" for field in self.fields(name, *sides))
            for each, values in columns.items():
                if not np.isnan(values).all():
                    yield Uncertainty(each, self._role(name), values, self._remark(name), percent)
        for name, ends in self.coded_figures.items():
            # A range says too little of each point to weigh it, but enough of a systematic part.
            if (role := self._role(name)) in SYSTEMATIC_ROLES and name not in headings:
                values = np.mean(ends) / 100 * np.abs(value)
                remark = f"{as_range(ends)} under ERR-ANALYS. {self._remark(name)}".rstrip()
                yield Uncertainty(name, role, values, remark, percent=True)

    def _with_total_marked(self, columns: Sequence[Uncertainty]) -> tuple[Uncertainty, ...]:
        """Marks the normalisations that lie outside the total, if its words say that some do."""
        totals = (column.name for column in columns if column.role is Role.TOTAL)
        if not any(_EXCLUDES.search(self._notes[n].remark) for n in totals if n in self._notes):
            return tuple(columns)
        return tuple(
            column._replace(outside_total=True)
            if column.role in SYSTEMATIC_ROLES
            and _NORMALIZATION.search(f"{column.name} {column.description}")
            else column
            for column in columns
        )

    def _absolute(self, heading: str, value: Array, unit: str) -> Array:
        """An uncertainty in the data's unit. A heading may occur both as that and in percent."""
        absolute, relative = [], []
        for field in self.fields(heading):
            if field.unit == "PER-CENT":
                relative.append(self.column(field) / 100 * np.abs(value))
            elif "MONIT" in heading:
                relative.append(self._monitor_share(field) * np.abs(value))
            elif dimension(field.unit) == unit:
                absolute.append(self._convert(field, unit))
        return self._first_of(absolute + relative)

    def _monitor_share(self, error: Field) -> Array:
        """A monitor's absolute uncertainty over its value, to which the data are proportional."""
        shares, base = [], dimension(error.unit)
        for monitor in self.fields(error.heading.lstrip("+-").removesuffix("-ERR")):
            with np.errstate(all="ignore"):
                if monitor.unit == error.unit:
                    shares.append(self.column(error) / self.column(monitor))
                elif base is not None and dimension(monitor.unit) == base:
                    shares.append(self._convert(error, base) / self._convert(monitor, base))
        share = self._first_of(shares)
        return np.where(np.isfinite(share), np.abs(share), np.nan)

    def _remark(self, heading: str) -> str:
        return textwrap.shorten(self._notes[heading].remark, 110) if heading in self._notes else ""

    def _role(self, heading: str) -> Role:
        """From the heading, the flag in a code such as (ERR-2,,,F), or the words after the code."""
        role = EXFOR_ROLES.get(column_key(heading), Role.UNSTATED)
        if role is not Role.UNSTATED:
            return role
        _, _, code, remark = self._notes.get(heading, Code(0, "", "", ""))
        flag = [*code.split(","), "", "", ""][3].strip()
        if heading == "DATA-ERR" and _describes_total(remark):
            return Role.STATISTICAL if flag == "U" else Role.TOTAL
        is_described = re.fullmatch(r"ERR-\d+", heading) and remark
        is_systematic = "MONIT" in heading or (is_described and not sounds_statistical(remark))
        return _FLAGS.get(flag, Role.SYSTEMATIC if is_systematic else role)


def _describes_total(remark: str) -> bool:
    """Whether it is called a total, or is said to hold the normalisation."""
    holds = _INCLUDES.search(remark) and _NORMALIZATION.search(remark)
    is_called = re.match(r"\W*(\w+ )?total (err|unc)", remark.lower())
    return bool(is_called or (holds and not _EXCLUDES.search(remark)))


def excludes_normalization(description: str) -> bool:
    """Whether the words on a total say that it leaves out the monitor or the normalisation."""
    return bool(_EXCLUDES.search(description) and _NORMALIZATION.search(description))


def as_range(percentages: Sequence[float]) -> str:
    """Such as "5 to 10%"."""
    return " to ".join(f"{end:g}" for end in dict.fromkeys(percentages)) + "%"


def data_sets(subentry: Subentry) -> list[ExforSet]:
    return [ExforSet(subentry, code) for code in subentry.codes("REACTION")]


def find_set(subentries: Sequence[Subentry], number: str, pointer: str | None) -> ExforSet:
    """By the whole subentry number, or its last digits. Errors have no position."""
    wanted = number.strip().upper().replace(".", "").zfill(3)
    found = [each for each in subentries if wanted in (each.number, each.number[-3:])]
    if len(found) != 1:
        known = ", ".join(each.number for each in subentries[:30]) or "none with data"
        cause = (
            f"has subentry {number} {len(found)} times" if found else f"has no subentry {number}"
        )
        raise InputError(f"the file {cause}: its subentries are {known}")
    sets = data_sets(found[0])
    if not sets:
        raise InputError(f"subentry {found[0].number} has no REACTION, and so no data")
    matching = [each for each in sets if pointer is None or each.pointer == pointer.upper()]
    if len(matching) != 1:
        cause = "needs a `pointer`" if pointer is None else f"has no one pointer {pointer}"
        listed = "".join(f"\n    {each.pointer or '(none)'}  {each.reaction}" for each in sets)
        raise InputError(f"subentry {found[0].number} {cause}. It holds{listed}")
    return matching[0]
