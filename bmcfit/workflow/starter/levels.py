"""A first deck's levels: the known ones, from RIPL or the table, in the order of a tape's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bmcfit.formats.endf.curves import LEVEL_ZERO
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import Unresolved, read_unresolved
from bmcfit.formats.ripl.levels import find_levels, read_levels
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import SpinParity, Target
from bmcfit.models.urr.endf_mapping import energies_within, from_endf
from bmcfit.models.urr.known_levels import corrected, pair_up
from bmcfit.models.urr.level_table import (
    MOST_DISCRETE,
    LevelScheme,
    levels_below,
    seen_from,
    tabulated_levels,
    tabulated_scheme,
    up_to,
)
from bmcfit.models.urr.model import LEVELS_SHARE, OMITTED_STRENGTH, UrrModel
from bmcfit.models.urr.nucleus import MAX_LEVELS, Level, Nucleus, same_level
from bmcfit.workflow.starter.text import MARK, as_energy, commented

_TABLE = "ENSDF"


class StartingLevels(NamedTuple):
    nucleus: Nucleus
    lines: list[str]
    """Keys of the nuclide's section, unindented."""
    warnings: list[str]


def starting_levels(
    nucleus: Nucleus, high: float, material: Material | None, ripl: Path | None
) -> StartingLevels:
    """The levels that open below `high` in eV or in the tape's unresolved range, and the next."""
    known, source = tabulated_levels(nucleus.target), _TABLE
    theirs = _from_ripl(nucleus.target, ripl) if ripl else None
    if theirs and _continuum_start(theirs) >= min(high, _continuum_start(known or ())):
        known, source = theirs, "RIPL"
    levels = dict.fromkeys(known or (), f"from {source}")
    warnings: list[str] = []
    ranges = read_unresolved(material, required=False) if material else []
    if material and (ranges or not known):
        high = max([high, *(each.high for each in ranges)])
        taped = nucleus._replace(levels=tuple(_on_tape(material, nucleus.target)))
        ordered = _as_on_tape(taped, known or (), ranges[-1].high if known else high, source)
        change = _change_of_capture(nucleus, tuple(ordered), known, ranges) if known else 0
        if change < LEVELS_SHARE:
            levels = ordered
        else:
            warnings.append(
                f"the tape's levels would make capture {change:.0%} wrong, so the deck has those "
                f"of {source}: export its result without --template"
            )
    nucleus = nucleus._replace(levels=tuple(levels)[:MAX_LEVELS])
    nucleus = nucleus._replace(levels=up_to(nucleus, high))
    if known is None:
        warnings.append(
            f"bmcfit's table has no levels of {nucleus.name}: give the deck all that open below "
            f"{as_energy(high)}, or capture will be too high"
        )
    heading = "counted from the isomer" if nucleus.target.isomer else "those in range, and the next"
    if ripl and source == _TABLE:
        heading += "; not from RIPL, whose copy lacks some or all"
    lines = [commented("levels:" if nucleus.levels else "levels: []", heading)]
    lines += [commented(f"  - {e}", _comment(e, levels[e])) for e in nucleus.levels or ()]
    opening = nucleus.levels_open_below(high)
    if unsure := [str(each) for each in opening if each.is_tentative or each.state is None]:
        warnings.append(f"check the levels of {nucleus.name} that are unsure: {', '.join(unsure)}")
    if correction := corrected(nucleus, high):
        nucleus = nucleus._replace(accept_levels=True)
        lines.append(commented("accept_levels: true", f"{MARK}: these differ from {_TABLE}'s"))
        warnings.append(f"by {_TABLE}, {nucleus.name}'s levels would be {correction.differences}")
    return StartingLevels(nucleus, lines, warnings)


def _continuum_start(levels: Sequence[Level]) -> float:
    return max((each.energy for each in levels if not each.is_lump), default=0.0)


def _comment(level: Level, origin: str) -> str:
    if level.is_lump:
        return f"{MARK}: a continuum, with this many levels"
    if level.state is None:
        return f"{origin}; {MARK}: the mean over all spins"
    return f"{origin}; spin and parity {MARK}, as not confirmed" if level.is_tentative else origin


def _from_ripl(target: Target, folder: Path) -> tuple[Level, ...] | None:
    charge, mass_number = target.charge or 0, target.mass_number
    path = find_levels(folder, charge)
    found = path and read_levels(path.read_bytes(), str(path), charge, mass_number)
    if not found or len(found) == 1:
        return None
    levels = [
        Level(energy, None)
        if spin is None
        else Level(energy, SpinParity(spin, parity), is_tentative=not is_firm)
        for energy, spin, parity, is_firm in found[: MOST_DISCRETE + 1]
    ]
    if scheme := tabulated_scheme(target):
        density = scheme.density
    else:
        density = len(levels) / levels_below(max(levels[-1].energy, 1.0), mass_number, 1.0)
    return seen_from(target, LevelScheme(list(dict.fromkeys(levels)), density))


def _on_tape(material: Material, target: Target) -> Iterator[Level]:
    """A tape has their energies, as the Q values of MT51 and up, but no spins."""
    sections, previous = material.files.get(3, {}), -float("inf")
    for mt in range(LEVEL_ZERO + 1, LEVEL_ZERO + MAX_LEVELS + 1):
        if mt not in sections:
            return
        energy = -float(sections[mt]["QI"])
        if energy < previous or energy == 0 or (energy < 0 and not target.isomer):
            raise material.error(
                f"by its Q value, MT{mt} is a level below the one before it, or no excited one",
                material.line(3, mt, 1),
            )
        previous = energy
        yield Level(energy, None)


def _as_on_tape(
    taped: Nucleus, known: tuple[Level, ...], top: float, source: str
) -> dict[Level, str]:
    """The levels, with where each came from.

    An export into the tape matches the levels that open below `top` with the tape's, in order. So
    those are the known ones if that holds already. Otherwise they are the tape's, each with the
    spin of the known level at its energy, and the known ones follow.
    """
    own, count = taped.levels or (), taped._replace(levels=known).open_levels(top)
    agree = all(
        same_level(first.energy, second.energy) and not first.is_lump
        for first, second in zip(known[:count], own, strict=False)
    )
    if known and agree:
        return dict.fromkeys(known, f"from {source}")
    own = taped.levels_open_below(top)
    places = pair_up(own, known)
    levels = {}
    for mine, level in enumerate(own):
        if mine in places:
            spun = known[places[mine]]._replace(energy=level.energy)
            levels[spun] = f"the tape's energy, and the spin from {source}"
        else:
            levels[level] = "from the tape"
    rest = [level for place, level in enumerate(known) if place not in places.values()]
    # Known levels that the tape lacks can follow its last, but cannot stand among the others.
    if len(own) < len(taped.levels or ()):
        left = rest[: taped._replace(levels=tuple(rest)).open_levels(top)]
    else:
        left = [level for level in rest if own and level.energy < own[-1].energy]
    return levels | dict.fromkeys(rest[len(left) :], f"from {source}")


def _change_of_capture(
    nucleus: Nucleus,
    levels: tuple[Level, ...],
    known: tuple[Level, ...],
    ranges: Sequence[Unresolved],
) -> float:
    """The most by which capture with these levels is off that with the known ones, roughly."""
    if levels == known:
        return 0.0
    averages = from_endf(ranges[0], nucleus)
    strengths = [*averages.strengths, *[0.0] * nucleus.max_l][: nucleus.max_l + 1]
    values = {f"S{wave}": each or OMITTED_STRENGTH for wave, each in enumerate(strengths)}
    values |= {"Rinf0": 0.0, "D0": averages.spacing, "Gg0": averages.capture_widths[0]}
    # The ratio hardly depends on the compound nucleus, so a typical one serves.
    values |= {"binding_energy": 6e6, "pairing_energy": 0.0}
    values["level_density"] = nucleus.target.mass_number / 8
    wanted = {Reaction(nucleus.name, "capture"): energies_within(ranges[0].low, ranges[-1].high)}
    found, right = (
        UrrModel([nucleus._replace(levels=each)]).stage(wanted, values, {})(np.empty((0, 1)))
        for each in (levels, known)
    )
    return float(np.abs(found / right - 1).max())
