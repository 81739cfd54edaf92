"""Write bmcfit/models/urr/levels.txt from the values of ENSDF that Geant4's data carry.

micromamba create -p geant4 -c conda-forge geant4-data-photonevaporation=6.1.2
python scripts/make_level_table.py geant4/share/Geant4/data/PhotonEvaporation6.1.2
"""

import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bmcfit.models.nuclides import SpinParity, states
from bmcfit.models.urr.level_table import MOST_DISCRETE, TABLE, levels_below

HEADER = """\
# Low levels from the Evaluated Nuclear Structure Data File (ENSDF, National Nuclear Data Center) of
# 5 March 2024, as Geant4's PhotonEvaporation 6.1.2 gives them. Written by make_level_table.py.
# Each row: name, the continuum's density at zero energy in 1/MeV, and each level as keV:spin from
# the ground state up. "?" is an unknown spin. One in parentheses is not borne out by the
# multipolarities of its gamma rays.
"""
LIGHTEST = 19
SHORTEST_LIFE = 600
"""Seconds, of a nuclide's longest-lived state."""
FEWEST = 10
"""Excited levels, for a density of the nuclide's own."""
NEIGHBOURS = 9
COMPLETE = 0.6
"""A scheme ends where it has under this share of the levels that its lower part leads one to
expect. Tuned on the numbers of levels to which RIPL-4 takes schemes to be complete."""
UNKNOWN_SPIN = 99
MOST_SPARE_RAYS = 5
"""Beyond one to each lower level."""


class Row(NamedTuple):
    is_floating: bool
    """Whether it lies an unknown energy, such as +X, above the one that is written."""
    energy: float
    half_life: float
    """Seconds: 0 if it is not known, and −1 for a stable state."""
    spin: str
    rays: int


class Level(NamedTuple):
    energy: float
    """keV"""
    spin: str


def read_levels(path, target):
    """Those of known energy, or none if the nuclide is no target or its ground state is unsure."""
    rows, rays = [], defaultdict(list)
    for words in filter(None, map(str.split, path.read_text().splitlines())):
        if words[1][0] in "+-":
            rows.append(Row(words[1] != "-", *map(float, words[2:4]), words[4], int(words[5])))
        elif multipolarity := int(words[3]):
            upper, lower = len(rows) - 1, int(words[0])
            rays[upper].append((lower, multipolarity))
            rays[lower].append((upper, multipolarity))
    spins = [spin_parity(row.spin, target.mass_number) for row in rows]
    is_target = any(not 0 <= row.half_life < SHORTEST_LIFE for row in rows)
    if not is_target or rows[0].is_floating or target.ground not in (None, spins[0]):
        return []
    levels = []
    for number, (row, state) in enumerate(zip(rows, spins, strict=True)):
        # Os-190's neutron resonances stand at a few eV, with dozens of rays and nowhere to go.
        if row.is_floating or row.rays > number + MOST_SPARE_RAYS or (number and not row.energy):
            continue
        ends = [(spins[other], kind) for other, kind in rays[number] if spins[other]]
        if state is None:
            levels.append(Level(row.energy, "?"))
        elif is_confirmed(state, row, ends) or (number == 0 and target.ground):
            levels.append(Level(row.energy, str(state)))
        else:
            levels.append(Level(row.energy, f"({state})"))
    return sorted(dict.fromkeys(levels), key=lambda level: level.energy)


def is_confirmed(state, row, ends):
    """Whether gamma rays bear a spin out. `ends` has the other level and multipolarity of each.

    Geant4 drops ENSDF's brackets, and of several possible spins it keeps the lowest. So a spin is
    in doubt if the rays allow a higher one but no lower, unless the level has been studied so well
    that it has a half-life.
    """

    def is_allowed(spin):
        # E0, E1, M1, E2, ... are 1, 2, 3, 4, ..., and 304 is M1 + E2.
        return spin >= 0 and all(
            abs(spin - other.spin) <= code // 2 <= spin + other.spin
            for other, kind in ends
            for code in filter(None, divmod(kind, 100))
        )

    is_lowest = is_allowed(state.spin + 1) and not is_allowed(state.spin - 1)
    return bool(ends) and (row.half_life != 0 or not is_lowest)


def spin_parity(text, mass_number):
    """The parity is the sign as written, since -0.0 is 0-."""
    spin = abs(float(text))
    if spin == UNKNOWN_SPIN or 2 * spin % 2 != mass_number % 2:
        return None
    return SpinParity(spin, -1 if text.startswith("-") else 1)


def own_density(levels, mass_number):
    """How many of the excited levels are complete, and the density that gives as many."""
    highest = 0.0
    for count in range(FEWEST, min(len(levels) - 1, MOST_DISCRETE) + 1):
        density = count / levels_below(1e3 * levels[count].energy, mass_number, 1.0)
        highest = max(highest, density)
        if density >= COMPLETE * highest:
            found = count, density
    return found


def borrowed_density(levels, target, others):
    """The same from the nearest nuclides with as many odd nucleons. `others` has their own."""

    def odd(each):
        return each.charge % 2 + (each.mass_number - each.charge) % 2

    alike = sorted(
        (abs(other.mass_number - target.mass_number) + abs(other.charge - target.charge), density)
        for other, (_, density) in others.items()
        if odd(other) == odd(target)
    )
    density = statistics.median(density for _, density in alike[:NEIGHBOURS])
    expected = (levels_below(1e3 * each.energy, target.mass_number, density) for each in levels)
    return max(n for n, count in enumerate(expected) if n + 1 >= COMPLETE * count), density


def main(folder):
    names, schemes = {}, {}
    files = {tuple(map(int, path.name[1:].split(".a"))): path for path in folder.glob("z*.a*")}
    for (charge, mass_number), path in sorted(files.items()):
        for name, target in list(states(mass_number, charge).items())[:1]:
            if mass_number >= LIGHTEST and (levels := read_levels(path, target)):
                names[target], schemes[target] = name, levels
    rich = {
        target: own_density(levels, target.mass_number)
        for target, levels in schemes.items()
        if len(levels) > FEWEST
    }
    rows = []
    for target, levels in schemes.items():
        count, density = rich.get(target) or borrowed_density(levels, target, rich)
        listed = " ".join(f"{each.energy:.6g}:{each.spin}" for each in levels[: count + 1])
        rows.append(f"{names[target]} {density:.3g} {listed}\n")
    TABLE.write_text(HEADER + "".join(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
