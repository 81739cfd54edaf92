"""Ground states and isomers of nuclides, from the table beside this module (NUBASE2020)."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bmcfit.errors import InputError

NEUTRON_MASS = 1.00866491595
"""In atomic mass units (CODATA 2018)."""
MASS_UNIT = 931.49410242e6
"""The atomic mass unit in eV (CODATA 2018)."""
NEUTRON_EXCESS = 8071.3181e3
"""The neutron's mass excess in eV."""


class SpinParity(NamedTuple):
    spin: float
    parity: int
    """+1 or −1"""

    def __str__(self) -> str:
        spin = f"{2 * self.spin:.0f}/2" if self.spin % 1 else f"{self.spin:.0f}"
        return spin + ("+" if self.parity > 0 else "-")


class Target(NamedTuple):
    awr: float
    """The atom's mass in neutron masses."""
    mass_number: int
    ground: SpinParity | None
    """Of the state that the neutron meets, isomer or not. None unless it is firmly known."""
    charge: int | None = None
    binding_energy: float | None = None
    """The compound nucleus's excitation by a neutron at rest, in eV: its neutron separation energy,
    plus an isomer's own excitation."""
    material: int | None = None
    """Its number in ENDF libraries, MAT."""
    isomer: int = 0
    """0 for the ground state, and 1, 2, ... for the long-lived states in order of energy."""
    excitation: float = 0.0
    """Above the ground state, in eV."""


def parse_spin_parity(text: str) -> SpinParity:
    """Read 0+, 3/2- or 1.5-."""
    match = re.fullmatch(r"(\d{1,2})(/2|\.5|\.0)?\s*([-+−])", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a spin and parity such as 0+ or 3/2-")
    number = int(match[1])
    spin = {"/2": number / 2, ".5": number + 0.5}.get(match[2], float(number))
    return SpinParity(spin, 1 if match[3] == "+" else -1)


def standard_name(text: str) -> str:
    """U-238 for U238, u-238, 238U or 92-U-238. Am-242m for Am242m1, 242mAm or 95-AM-242-M."""
    symbol, number, isomer = r"(?P<symbol>[a-z]{1,2})", r"(?P<number>\d{1,3})", r"(?P<isomer>m\d?)"
    patterns = (
        rf"(?:\d+-)?{symbol}[- ]?{number}(?:[-_]?{isomer})?",
        # The m is taken only where it must be, so that 98Mo is molybdenum.
        rf"{number}{isomer}??[- ]?{symbol}",
    )
    for pattern in patterns:
        if match := re.fullmatch(pattern, text.strip().lower()):
            suffix = (match["isomer"] or "").removesuffix("1")
            return f"{match['symbol'].capitalize()}-{int(match['number'])}{suffix}"
    raise InputError(f"{text!r} is not a nuclide such as U-238, or an isomer such as Am-242m")


def look_up(name: str) -> Target:
    """The ground state or isomer with this standard name."""
    row = _row(name)
    if row is None:
        raise InputError(
            f"there is no nuclide {name} in the mass table; "
            "check the name, or give {awr: ..., mass_number: ..., spin_parity: ...}"
        )
    symbol, _, state = name.partition("-")
    number, is_isomer, isomer = state.partition("m")
    compound, binding = _row(f"{symbol}-{int(number) + 1}"), None
    if compound is not None:
        binding = round(row.excess + row.excitation + NEUTRON_EXCESS - compound.excess)
    return Target(
        awr=(int(number) + row.excess / MASS_UNIT) / NEUTRON_MASS,
        mass_number=int(number),
        ground=None if row.spin_parity == "?" else parse_spin_parity(row.spin_parity),
        charge=row.charge,
        binding_energy=binding,
        material=row.material or None,
        isomer=int(isomer or 1) if is_isomer else 0,
        excitation=row.excitation,
    )


def states(mass_number: int, charge: int | None = None) -> dict[str, Target]:
    """The ground states and isomers with this mass number, and this Z if it is given, by name."""
    names = re.findall(rf"\n(\w+-{mass_number}(?:m\d?)?) ", _table())
    found = {name: look_up(name) for name in names}
    return {name: each for name, each in found.items() if charge in (None, each.charge)}


def ground_state_name(target: Target) -> str | None:
    """Am-242 for Am-242m. None for a target that is given by its mass alone."""
    found = re.search(rf"-{target.mass_number} {target.charge} ", _table())
    return found and _table()[_table().rindex("\n", 0, found.start()) : found.end()].split()[0]


def in_state(target: Target, state: SpinParity) -> Target:
    """The target with this spin and parity. If only an isomer has them, it is that isomer."""
    if target.charge is not None and target.isomer == 0:
        known = states(target.mass_number, target.charge).values()
        target = next(
            (each._replace(awr=target.awr) for each in known if each.ground == state), target
        )
    return target._replace(ground=state)


def abundances(element: str) -> dict[str, float]:
    """The atom fractions of an element's natural isotopes, by IUPAC. Empty if it has none."""
    rows = (line.split() for line in _abundance_lines() if line.startswith(f"{element}-"))
    return {name: float(share) for name, share in rows}


@cache
def _abundance_lines() -> list[str]:
    return Path(__file__).with_name("abundances.txt").read_text(encoding="ascii").splitlines()


class _Row(NamedTuple):
    charge: int
    excess: float
    """The ground state's mass excess in eV."""
    spin_parity: str
    material: int
    excitation: float
    """eV"""


@cache
def _table() -> str:
    return Path(__file__).with_suffix(".txt").read_text(encoding="ascii")


def _row(name: str) -> _Row | None:
    start = _table().find(f"\n{name} ")
    if start < 0:
        return None
    line = _table()[start : _table().index("\n", start + 1)]
    _, charge, excess, state, material, excitation = line.split()[:6]
    return _Row(int(charge), 1e3 * float(excess), state, int(material), 1e3 * float(excitation))
