"""The `model` section of type `urr`: one target, or several under `nuclides`."""

from collections.abc import Mapping

from bmcfit.deck.node import Node, refuse_lost_units
from bmcfit.deck.sources import Sources
from bmcfit.deck.variables import Quantity
from bmcfit.models.keys import read_state, read_target
from bmcfit.models.nuclides import SpinParity, Target
from bmcfit.models.urr.level_table import tabulated_levels
from bmcfit.models.urr.model import HIGHEST_L, UrrModel
from bmcfit.models.urr.nucleus import (
    COMPOUND_KEYS,
    FISSION_KEYS,
    MAX_LEVELS,
    UNKNOWN,
    Level,
    Nucleus,
    check_isomer_level,
    fission_name,
)

MODEL_KEYS = ("type", "nuclides", "resonance_scatter", "defect")
NUCLEUS_KEYS = ("target", "max_l", "levels", "accept_levels", "fission", *COMPOUND_KEYS)
NUCLEAR_ENERGIES = ("binding_energy", "pairing_energy", "barrier", "curvature")
"""Keys whose values are of the order of MeV, which is how the literature gives them."""
_MOST_MEV = 20
"""No such energy is above this many MeV, nor below this many eV."""


def read_urr(node: Node, sources: Sources) -> UrrModel:
    nuclei = _read_nuclei(node)
    has_scatter = "resonance_scatter" in node and node["resonance_scatter"].boolean()
    if has_scatter:
        with node["resonance_scatter"].blame():
            for nucleus in nuclei:
                nucleus.require_spin("resonance_scatter needs")
    return UrrModel(nuclei, has_scatter)


def _read_nuclei(node: Node) -> list[Nucleus]:
    if "nuclides" not in node:
        return [_read_nucleus(node.mapping((*MODEL_KEYS, *NUCLEUS_KEYS)))]
    for key in NUCLEUS_KEYS:
        if key in node:
            raise node[key].key_error(f"with nuclides, '{key}' belongs under each nuclide")
    entries = node.mapping(MODEL_KEYS)["nuclides"].entries()
    if not entries:
        raise node["nuclides"].error("expected at least one nuclide")
    nuclei = []
    for name, entry in entries.items():
        entry.mapping(NUCLEUS_KEYS).default("target", name)
        nuclei.append(_read_nucleus(entry)._replace(name=name, prefix=f"{name}."))
    return nuclei


def _read_nucleus(node: Node) -> Nucleus:
    name, target = read_target(node["target"])
    given = _read_given(node, COMPOUND_KEYS)
    channels: list[SpinParity] = []
    for channel in node["fission"].sequence() if "fission" in node else ():
        state, values = _read_fission(channel, target)
        if state in channels:
            raise channel.error(f"{state} has two fission channels: lump them, and add their dof")
        channels.append(state)
        given |= {fission_name(key, state): value for key, value in values.items()}
    levels = _read_levels(node["levels"], target) if "levels" in node else tabulated_levels(target)
    max_l = node["max_l"].integer(0, HIGHEST_L) if "max_l" in node else HIGHEST_L
    return Nucleus(name, target, max_l, levels, tuple(channels), given)._replace(
        accept_levels="accept_levels" in node and node["accept_levels"].boolean(),
        infers_max_l="max_l" not in node,
    )


def _read_levels(node: Node, target: Target) -> tuple[Level, ...]:
    if len(node.sequence()) > MAX_LEVELS:
        raise node.error(f"past the limit of {MAX_LEVELS} levels")
    for entry in node.sequence():
        if not entry.is_list:
            raise entry.error("expected a list of levels, as in [[44.916 keV, 2+], [148 keV, 4+]]")
        if len(entry.sequence()) not in (2, 3):
            raise entry.error("expected a level's energy, and its spin and parity: [45 keV, 2+]")
    refuse_lost_units((entry.sequence()[0] for entry in node.sequence()), "eV")
    levels: list[Level] = []
    for entry in node.sequence():
        energy, level = entry.sequence()[0], _read_level(entry, target)
        if target.isomer and level not in (tabulated_levels(target) or ()):
            with energy.blame():
                check_isomer_level(target, level)
        elif level.energy <= 0 and not target.isomer:
            raise energy.error("list the excited levels only: the ground state is the target's")
        if level in levels or (levels and level.energy < levels[-1].energy):
            raise energy.error("list each level once, in ascending order of energy")
        levels.append(level)
    return tuple(levels)


def _read_level(node: Node, target: Target) -> Level:
    """`[45 keV, 2+]`, `[45 keV, (2+)]`, `[45 keV, unknown]`, or `[450 keV, unknown, 6]` for six."""
    energy, state, *count = node.sequence()
    excitation = energy.quantity("eV")
    if state.text().lower() == UNKNOWN:
        return Level(excitation, None, count[0].number(positive=True) if count else None)
    if count:
        raise count[0].error(f"only a level whose spin is `{UNKNOWN}` takes a number of levels")
    spin_parity = read_state(state, target.mass_number)
    return Level(excitation, spin_parity, is_tentative="(" in state.text())


def _read_fission(node: Node, target: Target) -> tuple[SpinParity, dict[str, float | str]]:
    node.mapping(("spin_parity", *FISSION_KEYS))
    state = read_state(node["spin_parity"], target.mass_number + 1)
    values = {key: _number_or_name(node[key], FISSION_KEYS[key]) for key in ("width", "dof")}
    if ("barrier" in node) != ("curvature" in node):
        raise node.error("barrier and curvature go together: give both or neither")
    return state, _read_given(node, FISSION_KEYS) | values


def _read_given(node: Node, kinds: Mapping[str, Quantity]) -> dict[str, float | str]:
    refuse_lost_units((node[key] for key in kinds if key in node and key in NUCLEAR_ENERGIES), "eV")
    given = {key: _number_or_name(node[key], kind) for key, kind in kinds.items() if key in node}
    for key, value in given.items():
        if key in NUCLEAR_ENERGIES and isinstance(value, float) and 0 < abs(value) < _MOST_MEV:
            raise node[key].error(f"a bare number is in eV: is {value:g} MeV meant?")
    return given


def _number_or_name(node: Node, kind: Quantity) -> float | str:
    if node.is_mapping:
        raise node.error("declare the prior under parameters or nuisance, and put its name here")
    return node.quantity(kind.unit, positive=kind.positive) if node.is_quantity else node.text()
