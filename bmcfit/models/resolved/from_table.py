"""A nuclide's resonances, from a table with a row for each level."""

import numpy as np

from bmcfit.arrays import Array, BoolArray
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.tables import header_error, in_unit, read_file
from bmcfit.errors import InputError
from bmcfit.formats.endf.resonances import (
    FORMALISMS,
    HIGHEST_WAVE,
    ResolvedRange,
    ResonanceChannel,
    SpinGroup,
    groups_of_wave,
)
from bmcfit.formats.tables.headings import split_heading
from bmcfit.formats.tables.table import Table
from bmcfit.models.nuclides import Target

MAX_LEVELS = 100_000
_HEADINGS = {
    "E": ("e", "er", "e0", "energy"),
    "l": ("l",),
    "J": ("j", "aj", "spin"),
    "Gg": ("gg", "γγ", "gamma_g", "gamma_gamma", "capture", "capture_width", "radiation_width"),
    "Gn": ("gn", "γn", "gamma_n", "neutron", "neutron_width"),
    "Gf1": ("gf", "gf1", "gfa", "γf", "γf1", "gamma_f", "gamma_f1", "fission", "fission_width"),
    "Gf2": ("gf2", "gfb", "γf2", "gamma_f2"),
}
_OPTIONAL = ("Gf1", "Gf2")
_RADII = (0.5, 30.0)
"""In fm. A radius outside these is in the wrong unit."""


def read_level_table(node: Node, sources: Sources, target: Target) -> ResolvedRange:
    """The table holds at all energies. As in ENDF-6, the sign of J tells channel spins apart."""
    if target.ground is None:
        raise node["target"].error(
            "its spin is not firmly known: give `{name: ..., spin_parity: ...}`"
        )
    table, spin = read_file(node["resonances"], sources, MAX_LEVELS), target.ground.spin
    columns = _columns(table)
    formalism = node.default("formalism", "Reich-Moore").choice(FORMALISMS.values())
    _check(table, columns, spin, formalism == "Reich-Moore")
    highest = int(columns["l"].max())
    highest = node.infer("max_l", highest).integer(highest, HIGHEST_WAVE)
    scattering = _radii(node["scattering_radius"], highest)
    radii = _radii(node["channel_radius"], highest) if "channel_radius" in node else scattering
    levels = np.array([columns[key] for key in ("E", "Gg", "Gn", *_OPTIONAL)])
    groups: list[SpinGroup] = []
    for wave in range(highest + 1):
        own, neutron = (
            columns["l"] == wave,
            ResonanceChannel("elastic", wave, radii[wave], scattering[wave]),
        )
        kind = next(each for each in FORMALISMS.values() if each == formalism)
        groups += groups_of_wave(
            kind, target.awr, spin, neutron, columns["J"][own], levels[:, own], wave
        )
    return ResolvedRange(0.0, np.inf, tuple(groups))


def _columns(table: Table) -> dict[str, Array]:
    names, columns = [split_heading(heading)[0] for heading in table.headings], {}
    for index, name in enumerate(names):
        # It would otherwise be left out in silence, as a remark is.
        if name.startswith(("gf", "γf", "gamma_f", "fis")) and name not in (
            *_HEADINGS["Gf1"],
            *_HEADINGS["Gf2"],
        ):
            raise header_error(
                table, f"if {table.label(index)} is a fission width, head it Gf1 or Gf2"
            )
    for key, spellings in _HEADINGS.items():
        found = [index for index, name in enumerate(names) if name in spellings]
        if len(found) > 1:
            raise header_error(
                table, f"{' and '.join(map(table.label, found))} could both be {key}"
            )
        if found:
            is_number = key in ("l", "J")
            columns[key] = table.column(found[0]) if is_number else in_unit(table, found[0], "eV")
        elif key in _OPTIONAL:
            columns[key] = np.zeros(len(table.rows))
        else:
            raise header_error(
                table,
                f"no column is headed {key}: a table of resonances has E, l, J, Gn and Gg, and "
                "may have Gf1 and Gf2. Energies and widths need their units, as in Gn_meV",
            )
    return columns


def _check(table: Table, columns: dict[str, Array], spin: float, has_signs: bool) -> None:
    wave, total = columns["l"], np.abs(columns["J"])
    # The channel spins I ± 1/2 that can couple with l to J.
    ways = sum(
        (np.abs(wave - s) <= total) & (total <= wave + s) for s in {spin + 0.5, abs(spin - 0.5)}
    )
    widths = np.array([columns[key] for key in ("Gn", *_OPTIONAL)])
    faults: dict[str, BoolArray] = {
        f"l must be a whole number from 0 to {HIGHEST_WAVE}": ~np.isin(
            wave, range(HIGHEST_WAVE + 1)
        ),
        f"this l cannot give this J with a target of spin {spin:g}": (ways == 0)
        | ((total + spin) % 1 != 0.5),
        "a negative J marks a second channel spin, but this l and J have only one": (ways == 1)
        & np.isin(wave - 1j * columns["J"], wave + 1j * columns["J"])
        & (columns["J"] < 0),
        "a level cannot lie at exactly 0 eV": columns["E"] == 0,
        "a radiation width cannot be negative": columns["Gg"] < 0,
        "Breit and Wigner's formulas have one fission width, and no negative widths": (
            not has_signs
        )
        & ((widths < 0).any(0) | (columns["Gf2"] != 0)),
    }
    for cause, is_wrong in faults.items():
        if is_wrong.any():
            raise InputError(cause, table.position(int(is_wrong.argmax())))


def _radii(node: Node, highest: int) -> list[float]:
    """One for each l. The last that is listed holds for the higher waves too."""
    radii = []
    for item in node.one_or_more():
        radii.append(item.quantity("fm", positive=True))
        if not _RADII[0] <= radii[-1] <= _RADII[1]:
            raise item.error(f"expected a radius from {_RADII[0]:g} to {_RADII[1]:g} fm")
    if not radii:
        raise node.error("give one radius, or one for each l")
    return radii + radii[-1:] * highest
