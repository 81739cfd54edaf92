"""RIPL's average parameters of s- and p-wave resonances, in the files of RIPL-4 or RIPL-3."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError, Position
from bmcfit.formats.text import read_text

_RIPL_FILE = re.compile(r"resonances(_l)?[01]\.dat|z\d{3}\.dat", re.IGNORECASE)
_RIPL4_ROW = re.compile(
    r"(?P<Z> *\d+) +\d+ +(?P<A>\d+)  [A-Za-z ]{2}   [01](?P<spin>[ \d]{2}\d\.\d) [-+ ][-. \d]{10}"
    r"(?P<values>(?: {12}|  [- ]\d\.\d{3}[Ee][-+]\d\d){12})"
)
_RIPL3_ROW = re.compile(
    r"(?P<Z>[ \d]{2}\d) [A-Za-z ]{2} (?P<A>[ \d]{2}\d)  (?P<spin>\d\.[ \d])  [-. \d]{6} "
    r"(?P<D> .{9})(?P<dD> .{9})(?P<S> .{5})(?P<dS> .{5})(?P<Gg> .{5})(?P<dGg> .{5})"
)
_RIPL4_WIDTH, _RIPL3_WIDTH = 181, 68


class Value(NamedTuple):
    value: float
    error: float
    """0 if none is given."""
    compilation: str


class Resonances(NamedTuple):
    """One wave of one target. Each quantity has the values that are given, RIPL-3's first."""

    file: str
    target_spin: float
    spin_is_measured_state: bool
    """RIPL-4 gives the ground state's spin even where an isomer was measured."""
    spacing: list[Value]
    """eV"""
    capture_width: list[Value]
    """eV"""
    strength: list[Value]


def read_resonances(folder: Path, charge: int, mass_number: int) -> dict[int, Resonances]:
    """By l, for those waves of this target that a copy of RIPL has. RIPL-4's files come first."""
    if not folder.is_dir():
        raise InputError("this is no folder: --ripl needs your copy of RIPL", Position(str(folder)))
    found = sorted(
        path for path in folder.rglob("*.[dD][aA][tT]") if _RIPL_FILE.fullmatch(path.name)
    )
    if not found:
        raise InputError(
            "this folder has no file of RIPL, such as resonances_L0.dat or z047.dat",
            Position(str(folder)),
        )
    paths, waves = {path.name.lower(): path for path in reversed(found)}, {}
    for wave in (0, 1):
        for name, read in ((f"resonances{wave}.dat", _ripl3), (f"resonances_l{wave}.dat", _ripl4)):
            for line, position in _records(paths[name]) if name in paths else ():
                nuclide, row = read(line, position)
                if nuclide == (charge, mass_number):
                    waves[wave] = row
    return waves


def _records(path: Path) -> Iterator[tuple[str, Position]]:
    lines = read_text(path.read_bytes(), str(path)).splitlines()
    records = [
        (line.rstrip(), Position(str(path), index))
        for index, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    if not records:
        raise InputError("this file of RIPL has no rows", Position(str(path)))
    yield from records


def _ripl4(line: str, position: Position) -> tuple[tuple[int, int], Resonances]:
    """Its column Sn is that of the target and not of the compound nucleus, and is not read."""
    row = _RIPL4_ROW.fullmatch(line.ljust(_RIPL4_WIDTH))
    if row is None:
        raise _not_a_row(position)
    fields, quantities = re.findall(".{12}", row["values"]), []
    for start, unit in ((0, 1.0), (4, 1.0), (8, 1e-4)):
        own = _value(fields[start : start + 2], unit, "RIPL-3", position)
        quantities.append(own + _value(fields[start + 2 : start + 4], unit, "BNL", position))
    name, spin = Path(position.file).name, float(row["spin"])
    return (int(row["Z"]), int(row["A"])), Resonances(name, spin, False, *quantities)


def _ripl3(line: str, position: Position) -> tuple[tuple[int, int], Resonances]:
    row = _RIPL3_ROW.match(line.ljust(_RIPL3_WIDTH))
    if row is None:
        raise _not_a_row(position)
    quantities = (
        _value(row.group(name, f"d{name}"), unit, "RIPL-3", position)
        for name, unit in (("D", 1e3), ("Gg", 1e-3), ("S", 1e-4))
    )
    name, spin = Path(position.file).name, float(row["spin"])
    return (int(row["Z"]), int(row["A"])), Resonances(name, spin, True, *quantities)


def _value(fields: Sequence[str], unit: float, compilation: str, position: Position) -> list[Value]:
    """From a value and its error. A blank, a dash or a zero stands for one that is not known."""
    try:
        value, error = (0.0 if text.strip() in ("", "-") else float(text) for text in fields)
    except ValueError:
        raise _not_a_row(position) from None
    if not (0 <= value < math.inf and 0 <= error < math.inf):
        raise InputError("a value or an error here is negative, or not finite", position)
    return [Value(unit * value, unit * error, compilation)] if value else []


def _not_a_row(position: Position) -> InputError:
    cause = "this line does not keep to RIPL's columns: use the file as it was published"
    return InputError(cause, position)
