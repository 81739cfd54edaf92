"""RIPL's files of discrete levels, `zNNN.dat`: one for each element, in fixed columns.

A nuclide has a heading (a5, 6i5, 2f12.6) and then its levels, each followed by its gamma rays.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError, Position
from bmcfit.formats.text import read_text

_HEADING = {"A": (5, 10), "Z": (10, 15), "number of levels": (15, 20), "Nmax": (25, 30)}
_LEVEL = {"number": (0, 3), "energy": (4, 14), "spin": (15, 20), "parity": (20, 23)}
_LEVEL |= {"number of gamma rays": (34, 37)}
_METHOD, _ORIGINAL = slice(38, 39), slice(45, 63)
_BEFORE_GAMMA = 39
"""Blank columns."""


class RiplLevel(NamedTuple):
    energy: float
    """eV"""
    spin: float | None
    """None unless something measured bears on it. RIPL draws the others at random."""
    parity: int
    is_firm: bool
    """Whether ENSDF gives this one spin and parity, without brackets."""


class _Line(NamedTuple):
    text: str
    position: Position

    def numbers(self, columns: dict[str, tuple[int, int]], of: str) -> Iterator[float]:
        for name, (start, end) in columns.items():
            field = self.text[start:end]
            try:
                number = float(field) if name in ("energy", "spin") else int(field)
            except ValueError:
                number = math.nan
            if not math.isfinite(number) or len(field) < end - start:
                raise InputError(
                    f"expected {of}, with its {name} in columns {start + 1} to {end} as in RIPL's "
                    f"files of levels, but found {field.strip()!r} there",
                    self.position,
                )
            yield number


def find_levels(folder: Path, charge: int) -> Path | None:
    """The element's file in a copy of RIPL. Other parts of RIPL have files of the same name."""
    found = [path for path in folder.rglob(f"[zZ]{charge:03d}.[dD][aA][tT]") if path.is_file()]
    found.sort(key=lambda path: (len(path.parts), path))
    # One that is where it belongs, but damaged, must be refused and not passed over.
    placed = (path for path in found if path.parent == folder or path.parent.name == "levels")
    return next(filter(_has_heading, found), None) or next(placed, None)


def _has_heading(path: Path) -> bool:
    """Whether it starts as `109Ag  109` does."""
    with path.open("rb") as file:
        name, number, *_ = *file.readline(80).split(), b"", b""
    return number.isdigit() and name.startswith(number) and name[len(number) :].isalpha()


def read_levels(content: bytes, file: str, charge: int, mass_number: int) -> list[RiplLevel] | None:
    """A nuclide's levels from the ground state up, as far as RIPL takes them to be complete."""
    texts = read_text(content, file).splitlines()
    lines = (_Line(text, Position(file, n)) for n, text in enumerate(texts, 1) if text.strip())
    found, is_empty = None, True
    for heading in lines:
        is_empty = False
        nucleons, protons, count, complete = map(int, heading.numbers(_HEADING, "a nuclide"))
        if protons != charge:
            raise InputError(f"this nuclide has Z = {protons}, not {charge}", heading.position)
        levels = list(_levels(lines, heading, count))
        if nucleons == mass_number:
            if found is not None:
                raise InputError(f"A = {nucleons} is listed twice", heading.position)
            found = _checked(levels[: max(complete, 1)], mass_number)
    if is_empty:
        raise InputError("the file is empty", Position(file))
    return found or None


def _levels(lines: Iterator[_Line], heading: _Line, count: int) -> Iterator[_Line]:
    name = heading.text[:5].strip()

    def following() -> _Line:
        if (line := next(lines, None)) is None:
            raise InputError(f"the file ends within the {count} levels of {name}", heading.position)
        return line

    for expected in range(1, count + 1):
        line, what = following(), f"level {expected} of {name}"
        number, *_, gammas = line.numbers(_LEVEL, what)
        if number != expected and expected > 1:  # RIPL-4 numbers a few ground states 2.
            raise InputError(f"expected {what}, but found level {number}", line.position)
        for _ in range(int(gammas)):
            if (gamma := following()).text[:_BEFORE_GAMMA].strip():
                raise InputError(f"expected {gammas} gamma rays for {what}", gamma.position)
        yield line


def _checked(lines: list[_Line], mass_number: int) -> list[RiplLevel]:
    levels: list[RiplLevel] = []
    for line in lines:
        _, mev, spin, parity, _ = line.numbers(_LEVEL, "a level")
        energy = round(1e6 * mev)
        if energy < levels[-1].energy if levels else energy != 0:
            raise InputError("levels must ascend in energy, from 0", line.position)
        if parity not in (-1, 0, 1):
            raise InputError(f"a parity is -1, 0 or 1, not {parity}", line.position)
        method, original = line.text[_METHOD], line.text[_ORIGINAL].strip()
        # A few spins that RIPL chose from a range are whole where they must be half-integer.
        is_known = spin >= 0 and parity and method != "n" and 2 * spin % 2 == mass_number % 2
        is_firm = method == "u" and original.rstrip("*").endswith(("+", "-"))
        is_firm &= not set(original) & set("([")
        levels.append(RiplLevel(energy, spin if is_known else None, int(parity), is_firm))
    return levels
