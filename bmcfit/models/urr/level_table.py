"""A target's levels from the table beside this module (ENSDF), with a continuum above them.

The continuum has the constant-temperature density ρ(E) = ρ₀ exp(E/T), where ρ₀ is such that it
gives the number of known levels. It is lumped into a few levels of unknown spin.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bmcfit.models.nuclides import Target, ground_state_name, parse_spin_parity
from bmcfit.models.urr.nucleus import MAX_LEVELS, Level, Nucleus, same_level

TABLE = Path(__file__).with_name("levels.txt")
MOST_DISCRETE = 30
"""Excited levels. The rest of MAX_LEVELS are the continuum's."""
_TEMPERATURE = 14.6e6
"""T A^⅔ in eV: the median over the fits in RIPL-4 of 20 levels or more and A from 40 up."""
_NARROWEST, _GROWTH = 15e3, 1.5
"""The first lump spans at least this many eV, and each further one this many times more."""
_HIGHEST = 2e7
"""eV. No lump starts above it."""


class LevelScheme(NamedTuple):
    levels: Sequence[Level]
    """From the ground state up, as far as few are missing."""
    density: float
    """ρ₀, in 1/MeV."""


def levels_below(energy: float, mass_number: int, density: float) -> float:
    """∫ ρ dE up to an excitation in eV, for ρ₀ in 1/MeV."""
    temperature: float = _TEMPERATURE / mass_number ** (2 / 3)
    return 1e-6 * density * temperature * math.expm1(energy / temperature)


@cache
def _table() -> str:
    return TABLE.read_text(encoding="ascii")


def tabulated_scheme(target: Target) -> LevelScheme | None:
    start = _table().find(f"\n{ground_state_name(target)} ")
    if start < 0:
        return None
    _, density, *entries = _table()[start : _table().index("\n", start + 1)].split()
    pairs = (entry.split(":") for entry in entries)
    levels = [level_from(float(f"{kev}e3"), spin) for kev, spin in pairs]
    return LevelScheme(levels, float(density))


def level_from(energy: float, spin: str) -> Level:
    """For a spin and parity such as 7/2+, (7/2+) if it is tentative, or ? if it is unknown."""
    if spin == "?":
        return Level(energy, None)
    return Level(energy, parse_spin_parity(spin.strip("()")), is_tentative=spin.startswith("("))


def seen_from(target: Target, scheme: LevelScheme) -> tuple[Level, ...] | None:
    """The other levels and the continuum, counted from the target, if the scheme holds it."""
    own = scheme.levels[0]
    if target.isomer:
        near = [each for each in scheme.levels[1:] if same_level(each.energy, target.excitation)]
        alike = [each for each in near if each.state == target.ground] or near
        if not alike:
            return None
        own = min(alike, key=lambda each: abs(each.energy - target.excitation))
    levels = (*scheme.levels, *_continuum(scheme, target.mass_number))
    return tuple(
        each._replace(energy=float(f"{each.energy - own.energy:.6g}"))
        for each in levels
        if each.energy != own.energy
    )


@cache
def tabulated_levels(target: Target) -> tuple[Level, ...] | None:
    scheme = tabulated_scheme(target)
    return scheme and seen_from(target, scheme)


def _continuum(scheme: LevelScheme, mass_number: int) -> Iterator[Level]:
    def below(energy: float) -> float:
        return levels_below(energy, mass_number, scheme.density)

    low = scheme.levels[-1].energy
    width = max(_NARROWEST, 1e3 / (below(low + 1e3) - below(low)))  # at least one level's spacing
    for _ in range(MAX_LEVELS - MOST_DISCRETE):
        if low + width > _HIGHEST:
            return
        count = float(f"{below(low + width) - below(low):.2g}")
        yield Level(round(low + width / 2, -3), None, count)
        low, width = low + width, _GROWTH * width


def up_to(nucleus: Nucleus, energy: float) -> tuple[Level, ...]:
    """The levels that open below a neutron's energy in eV, and the next."""
    return (nucleus.levels or ())[: nucleus.open_levels(energy) + 1]
