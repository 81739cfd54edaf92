"""What the columns of a measurement's table mean."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.dataset import EXFOR_ROLES, Dataset, Role, Uncertainty
from bmcfit.formats.tables.headings import name_and_unit, split_heading
from bmcfit.formats.tables.table import Table
from bmcfit.formats.units import dimension, kelvin_at_zero, readings, scale

ENERGIES = ("energy", "energy_low", "energy_high")
EXTRAS = dict.fromkeys(("thickness", "thickness_uncertainty", "indicator_thickness"), "atoms/b")
EXTRAS |= dict.fromkeys(("self_shielding", "self_shielding_uncertainty"), "")
MEANINGS = (*ENERGIES, "value", *EXTRAS)

_OWN_HEADINGS = {
    "self_indication": ("self_indication", "self_indication_ratio", "sif", "sir"),
    "capture_yield": ("capture_yield", "yield"),
    "fission_yield": ("fission_yield", "yield"),
}
"""Headings of the values of one kind of observable. Any other kind ignores such a column."""
_FILLERS = {"neutron", "incident", "lab", "measured", "experimental", "exp", "bin", "group", "of"}
_FILLERS |= {"average", "averaged", "avg", "mean", "edge", "bound", "absolute", "abs", "n", "g"}
_ENERGY = {"e", "en", "ein", "elab", "energy", "energies", "kt"}
_EDGES = dict.fromkeys(("low", "lo", "lower", "min", "from"), "energy_low")
_EDGES |= dict.fromkeys(("high", "hi", "upper", "up", "max", "to"), "energy_high")
_VALUE = {"cross", "section", "sections", "crosssection", "xs", "xsec", "cs", "sig", "sigma", "σ"}
_VALUE |= {"value", "data", "ratio", "transmission", "macs"}
_REACTIONS = {"total": "total", "tot": "total", "capture": "capture", "fission": "fission"}
_REACTIONS |= {"elastic": "elastic", "inelastic": "inelastic"}
_SUMS = ("absorption", "scattering", "nonelastic")
"""These head values only for an experiment on that sum, as in `scattering_b`."""
_UNCERTAINTY = {"uncertainty", "uncertainties", "uncert", "unc", "error", "errors", "err", "u"}
_UNCERTAINTY |= {"std", "stdev", "sd", "standard", "deviation", "dev", "delta", "d", "δ"}
_THICKNESS = {"sample", "thickness", "areal", "density"}
_NORMALIZATION = {"norm", "normalization", "normalisation"}
_ROLES = dict.fromkeys(("stat", "statistical", "statistics", "uncorrelated"), Role.STATISTICAL)
_ROLES |= dict.fromkeys(("sys", "syst", "systematic", "correlated"), Role.SYSTEMATIC)
_ROLES |= dict.fromkeys(_NORMALIZATION, Role.SYSTEMATIC)
_ROLES |= dict.fromkeys(("tot", "total", "combined", "overall"), Role.TOTAL)


class Column(NamedTuple):
    """A table's column, under the name and unit that its heading or the deck gives it."""

    number: int
    """From 0."""
    name: str
    unit: str

    @property
    def meaning(self) -> str | Role | None:
        """One of MEANINGS, the role of an uncertainty, or None for a column that we don't know."""
        if self.name in MEANINGS:
            return self.name
        words = {part for word in self.name.split("_") for part in _parts(word)} - _FILLERS
        if words <= _THICKNESS and dimension(self.unit) == "atoms/b":
            return "thickness"
        if words & _ENERGY:
            rest = words - _ENERGY
            return _EDGES.get(rest.pop() if len(rest) == 1 else "") if rest else "energy"
        if words & _NORMALIZATION and not words & _UNCERTAINTY and dimension(self.unit) == "":
            return None  # a factor, and no uncertainty of one
        if words & _UNCERTAINTY or words & (_ROLES.keys() - _REACTIONS.keys()):
            return _role(self.name, words)
        if words <= {"total", "tot"} and dimension(self.unit) == "relative":
            return Role.TOTAL
        return "value" if words and words <= _VALUE | _REACTIONS.keys() else None

    @property
    def kelvin_at_zero(self) -> float | None:
        """What to add to its numbers for K, if it is headed as a temperature with a unit."""
        name, _, unit = self.name.removeprefix("sample_").partition("_")
        if name in ("temperature", "temp") or (name == "t" and self.unit):
            return None if unit and self.unit else kelvin_at_zero(self.unit or unit)
        return None

    @property
    def reaction(self) -> str | None:
        """The reaction that a column of values is headed with."""
        return next((_REACTIONS[word] for word in self.name.split("_") if word in _REACTIONS), None)


def _parts(word: str) -> tuple[str, ...]:
    """dSig and Emin are two words each."""
    first, rest = word[:1], word[1:]
    joined = (first in ("d", "δ") and rest in _VALUE | _ENERGY) or (first == "e" and rest in _EDGES)
    return (first, rest) if joined else (word.rstrip("0123456789"), word)


def _role(name: str, words: set[str]) -> Role:
    if name in EXFOR_ROLES:
        return EXFOR_ROLES[name]
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if roles >= {Role.STATISTICAL, Role.SYSTEMATIC}:
        return Role.TOTAL
    if roles:
        return roles.pop() if len(roles) == 1 else Role.UNSTATED
    return Role.UNSTATED if words - _UNCERTAINTY - _VALUE - {"rel", "relative"} else Role.PLAIN


def headed_columns(table: Table) -> list[Column]:
    """The columns as the file's header has them, which must not be too short for its rows."""
    short = table.header.too_few
    if any(Column(0, *split_heading(text)).meaning in MEANINGS for text in short):
        raise table.misfit(0, len(short))
    return [Column(number, *split_heading(text)) for number, text in enumerate(table.headings)]


def read_dataset(
    table: Table,
    columns: Sequence[Column],
    unit: str | None = None,
    reaction: str | None = None,
    named: Collection[str] = (),
    kind: str | None = None,
) -> Dataset:
    """The measurement in a table, whose values must be in `unit` (b or "") if that is given.

    `reaction` chooses among columns of values that are headed with reactions. The `named` columns
    are read as uncertainties, whatever their headings. `kind` is the observable's, if known.
    """
    columns = _with_sum(_with_own_values(table, columns, kind), reaction)
    found = _by_meaning(table, columns, reaction, needs_energy=kind != "spectrum")
    if unit is None:
        unit = "b" if found["value"].unit and dimension(found["value"].unit) != "" else ""
    bases = dict.fromkeys(ENERGIES, "eV") | {"value": unit} | EXTRAS
    factors = [_scale(table, column, bases[meaning]) for meaning, column in found.items()]
    errors = _uncertainty_columns(table, columns, found.values(), unit, named)
    arrays = table.numbers(
        [column.number for column in (*found.values(), *errors)],
        blank=[column.number for column in (found["value"], *errors)],
        percent=[column.number for column in errors if column.unit == "%"],
    )
    data = {key: array * factor for key, array, factor in zip(found, arrays, factors, strict=False)}
    energy = data.get("energy", np.zeros(len(table.lines)))
    return Dataset(
        table.file,
        table.lines,
        data.get("energy_low", energy),
        data.get("energy_high", energy),
        data["value"],
        unit,
        tuple(
            _uncertainty(table, column, array, data["value"], unit)
            for column, array in zip(errors, arrays[len(found) :], strict=True)
        ),
        {name: data[name] for name in EXTRAS if name in data}
        | (_temperature(table, columns) if kind in (None, "transmission", *_OWN_HEADINGS) else {})
        | _channel_width(table),
    )


def _with_own_values(table: Table, columns: Sequence[Column], kind: str | None) -> Sequence[Column]:
    """The columns, of which one headed as this kind of observable is the only one of values."""
    values = [column for column in columns if column.meaning == "value"]
    kinds = [kind] if kind else [] if values else list(_OWN_HEADINGS)
    own = [c for c in columns if any(c.name in _OWN_HEADINGS.get(each, ()) for each in kinds)]
    if own and not any(column.name == "value" for column in values):
        return [c._replace(name="value") if c in own else c for c in columns if c not in values]
    for column in values if kind in _OWN_HEADINGS else ():
        if "transmission" in column.name:
            cause = f"{table.label(column.number)} is no {kind}"
            raise _header_error(table, cause, "{value: HEADING}")
    return columns


def _with_sum(columns: Sequence[Column], reaction: str | None) -> Sequence[Column]:
    """The columns, of which one headed with this sum of reactions holds values.

    With no reaction, that is any sum, unless another column holds values.
    """
    has_values = any(column.meaning == "value" for column in columns)
    sums = [{name} for name in _SUMS if name == reaction or not (reaction or has_values)]
    return [
        c._replace(name="value") if set(c.name.split("_")) - _VALUE - _FILLERS in sums else c
        for c in columns
    ]


def _temperature(table: Table, columns: Sequence[Column]) -> dict[str, Array]:
    """The sample's, in K. Without a unit, a column says nothing of it."""
    found = [(c, zero) for c in columns if (zero := c.kelvin_at_zero) is not None]
    if len(found) > 1:
        raise _ambiguity(table, found[0][0], found[1][0], "temperature")
    return {"temperature": table.numbers([found[0][0].number])[0] + found[0][1]} if found else {}


def _channel_width(table: Table) -> dict[str, Array]:
    """In µs, from a heading such as width_us or channel_width_ns."""
    for number, (name, unit) in enumerate(map(name_and_unit, table.headings)):
        if name in ("width", "channel_width") and (powers := readings(unit, "µs")):
            (widths,) = table.numbers([number], blank=[number])
            return {"channel_width": widths * 10.0 ** max(powers.values())}
    return {}


def _by_meaning(
    table: Table, columns: Sequence[Column], reaction: str | None, needs_energy: bool
) -> dict[str, Column]:
    found: dict[str, Column] = {}
    for column in columns:
        meaning = column.meaning
        if not isinstance(meaning, str) or (reaction and column.reaction not in (None, reaction)):
            continue
        if (first := found.setdefault(meaning, column)) != column:
            raise _ambiguity(table, first, column, meaning)
    if (value := found.get("value")) and value.name in ("sigma", "σ") and value.unit:
        # Beside a column that we don't know, sigma may be that one's standard deviation.
        for column in (each for each in columns if each.number < value.number):
            if column.meaning is None and column.unit == value.unit:
                raise _ambiguity(table, column, value, "value")
    if "energy_low" in found or "energy_high" in found:
        found.pop("energy", None)
        needed = ["energy_low", "energy_high", "value"]
    else:
        needed = ["energy", "value"] if needs_energy else ["value"]
    for meaning in needed:
        if meaning in found:
            continue
        if not any(column.name for column in columns):
            cause = (
                f"no header names its {len(columns)} columns, as energy_keV or cross_section_b do"
            )
            raise _header_error(table, cause, f"[{', '.join(['HEADING'] * len(columns))}]")
        what = f"{reaction} cross section" if reaction and meaning == "value" else meaning
        cause = f"none of the columns ({', '.join(table.headings)}) is headed as the {what}"
        raise _header_error(table, cause, f"{{{meaning}: HEADING}}")
    return found


def _ambiguity(table: Table, first: Column, second: Column, meaning: str) -> InputError:
    cause = f"{table.label(first.number)} and {table.label(second.number)} could both be"
    return _header_error(table, f"{cause} the {meaning}", f"{{{meaning}: HEADING}}")


def _header_error(table: Table, cause: str, example: str) -> InputError:
    advice = f"mend the header, or write `data: {{file: ..., columns: {example}}}` in the deck"
    return InputError(f"{cause}: {advice}", table.header_position())


def _scale(table: Table, column: Column, base: str) -> float:
    try:
        return scale(column.unit, base)
    except InputError as error:
        advice = (
            f"put it in the heading, or write `data: {{file: ..., units: {{{column.name}: UNIT}}}}`"
        )
        cause = f"{table.label(column.number)} {error.cause}{'' if column.unit else f': {advice}'}"
        raise InputError(cause, table.header_position(column.number)) from None


def _uncertainty_columns(
    table: Table,
    columns: Sequence[Column],
    taken: Collection[Column],
    unit: str,
    named: Collection[str],
) -> list[Column]:
    """One of no stated kind, in some other unit, belongs to another quantity and is left out."""
    found: dict[str, Column] = {}
    for column in columns:
        other_unit = dimension(column.unit) not in (unit, "relative")
        foreign = column.meaning is Role.UNSTATED and other_unit
        wanted = column.name in named or (isinstance(column.meaning, Role) and not foreign)
        if wanted and column not in taken and found.setdefault(column.name, column) != column:
            cause = f"two columns are called {column.name}: give each a heading of its own"
            raise InputError(cause, table.header_position(column.number))
    return list(found.values())


def _uncertainty(
    table: Table, column: Column, cells: Array, value: Array, unit: str
) -> Uncertainty:
    relative = not {"rel", "relative"}.isdisjoint(column.name.split("_"))
    percent = relative or dimension(column.unit) == "relative"
    if percent:
        values = cells * _scale(table, column, "relative") * np.abs(value)
    else:
        values = cells * _scale(table, column, unit)
    role = column.meaning if isinstance(column.meaning, Role) else Role.UNSTATED
    return Uncertainty(column.name, role, values, percent=percent)
