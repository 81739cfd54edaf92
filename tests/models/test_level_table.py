"""The table of levels against RIPL, and the continuum against levels one by one."""

import numpy as np
import pytest
from urr_decks import assert_exact_derivatives, cross_sections, stage_of, urr

from bmcfit.models.nuclides import SpinParity, look_up, states
from bmcfit.models.urr.known_levels import corrected
from bmcfit.models.urr.level_table import (
    TABLE,
    LevelScheme,
    levels_below,
    seen_from,
    tabulated_levels,
    tabulated_scheme,
)
from bmcfit.models.urr.model import UrrModel
from bmcfit.models.urr.nucleus import Level, Nucleus

NAMES = [line.split()[0] for line in TABLE.read_text().splitlines() if line[0] != "#"]
VALUES = {f"S{wave}": 1.3e-4 for wave in range(4)} | {"Rinf0": -0.1, "D0": 1.0, "Gg0": 0.05}


def partials(name, levels, energies, ground=None):
    target = look_up(name)
    model = UrrModel(
        [Nucleus(name, target._replace(ground=target.ground or ground), 3, (*levels,))]
    )
    return np.array([*cross_sections(model, ["capture", "inelastic"], energies, VALUES).values()])


def ripl_silver(path):
    """By A: each level's eV, spin and parity, and whether ENSDF allows only that spin."""
    schemes = {}
    for line in path.read_text().splitlines():
        if line[3:5] == "Ag":
            levels = schemes[int(line[:3])] = []
        elif line[:3].strip():
            state = SpinParity(float(line[15:20]), int(line[20:23]))
            levels.append((1e6 * float(line[4:14]), state, line[38] == "u"))
    return schemes


def test_silver_agrees_with_ripl_below_1_mev(reference_data):
    ripl = ripl_silver(reference_data / "data/ripl/z047.dat")
    silver = [name for name in NAMES if name.startswith("Ag-")]
    assert silver == [f"Ag-{number}" for number in (*range(101, 114), 115)]
    compared, spins, differing = 0, 0, []
    for name in silver:
        levels = tabulated_scheme(look_up(name)).levels
        own = [each for each in levels if each.energy < 1e6]
        # Some isotopes pass into their continuum below 1 MeV.
        theirs = [each for each in ripl[int(name[3:])] if each[0] < 1e6]
        theirs = [each for each in theirs if each[0] < levels[-1].energy + 100]
        assert [each.energy for each in own] == pytest.approx([e[0] for e in theirs], abs=100)
        compared += len(own)
        for level, (_, state, is_unique) in zip(own, theirs, strict=True):
            spins += is_unique
            if is_unique and level.state != state:
                differing.append((name, str(level), str(state)))
    assert (compared, spins, differing) == (255, 154, [])


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("Ag-109", "[88.0337 keV, 7/2+] [132.762 keV, 9/2+] [311.378 keV, 3/2-]"),
        ("Eu-152", "[45.5998 keV, 0-]"),  # Geant4 writes 0- as -0.0.
        ("Os-190", "[186.718 keV, 2+]"),  # Its file starts with neutron resonances.
        ("Ag-110m", "[-117.59 keV, 1+] [-116.478 keV, 2-] [1.129 keV, 3+]"),
        ("Pa-232", "[14 keV, unknown, 1]"),  # None of its levels is known.
    ],
)
def test_the_first_levels(name, first):
    assert " ".join(map(str, tabulated_levels(look_up(name)))).startswith(first)


def test_every_list_of_the_table_can_stand_in_a_deck():
    targets = (look_up(name) for name in [*NAMES[::7], "Bi-199", "Am-242", "Ta-180"])
    for name, target in (s for t in targets for s in states(t.mass_number, t.charge).items()):
        if levels := tabulated_levels(target):
            nucleus = urr(f"target: {name}\nlevels: [{', '.join(map(str, levels))}]").nucleus(name)
            assert nucleus.levels == levels
            assert corrected(nucleus, 2e7) is None


def test_a_lump_gives_what_as_many_levels_of_random_spin_do():
    rng, energies, count = np.random.default_rng(0), [150e3, 400e3], 30
    sigma = 0.83 * 152**0.26
    found = []
    for _ in range(40):
        # The density of I + ½ is Rayleigh's.
        spins, parities = np.floor(rng.rayleigh(sigma, count)), rng.choice([-1, 1], count)
        levels = (Level(1e5, SpinParity(*state)) for state in zip(spins, parities, strict=True))
        found.append(partials("Eu-152", levels, energies))
    mean, std = np.mean(found, axis=0), np.std(found, axis=0)
    lumped = partials("Eu-152", [Level(1e5, None, count)], energies)
    # A mean of 1/T exceeds 1/mean by the relative variance.
    assert (np.abs(lumped - mean) < 3 * std / np.sqrt(len(found)) + std**2 / mean).all()
    half = partials("Eu-152", [Level(1e5, None, count / 2)], energies)
    assert (np.abs(half - mean) > std).all()


def test_a_continuum_stands_in_for_known_levels():
    """In place of all but 15, it removes as much capture as they do, to a typical factor of 2."""
    ratios = []
    for name in NAMES[::4]:
        target = look_up(name)
        known = tabulated_scheme(target).levels
        if len(known) > 30 and known[-1].energy < 1e6:
            density = 15 / levels_below(known[15].energy, target.mass_number, 1.0)
            schemes = seen_from(target, LevelScheme(known[:16], density)), known[1:], known[1:16]
            target_spin = known[0].state or SpinParity(target.mass_number % 2 / 2, 1)
            found, right, none = (
                partials(name, each, [known[-1].energy], target_spin)[0, 0] for each in schemes
            )
            ratios.append((none - found) / (none - right))
    low, high = np.percentile(ratios, [16, 84])
    assert len(ratios) > 30
    assert 1 / 2 < low < 1 < high < 2


def test_derivatives_with_a_continuum():
    model = urr("target: Eu-151\nmax_l: 3\nlevels: [[21 keV, unknown], [90 keV, unknown, 7.5]]")
    free = ["S0", "S1", "S2", "Rinf0", "D0", "Gg0"]
    assert_exact_derivatives(*stage_of(model, ["capture", "inelastic"], [5e4, 2e5], VALUES, free))
