"""The s-wave levels of MF2's resolved ranges, even of those that bmcfit cannot compute."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC
from bmcfit.formats.endf.level_lists import (
    R_MATRIX_LIMITED,
    REICH_MOORE,
    RESOLVED,
    channel_reactions,
    level_lists,
    level_spins,
    level_table,
    statistical_factor,
    target_of,
)
from bmcfit.formats.endf.ranges import read_ranges
from bmcfit.formats.endf.records import HEADER, TEXT_WIDTH
from bmcfit.formats.endf.tape import Material, Section

_WAVE_NUMBER = 2.196807690e-3
"""√(2 m_n)/ħ in 1/√eV, for ENDF's unit of length."""
_MADE_UP = ("generated with tares", "statistical resonances", "ladder approach")
"""How TENDL, and the evaluations taken from it, say that they hold random resonances."""


class ResolvedLevels(NamedTuple):
    """Those with a neutron width, above zero energy and within their own range, in no order."""

    top: float
    """The upper end of the resolved range in eV."""
    target_spin: float
    energies: Array
    reduced_widths: Array
    """gΓn/√E in √eV."""
    capture_widths: Array
    """eV"""


def read_resolved(material: Material) -> ResolvedLevels | None:
    """None if the material has no resolved resonances with LRF = 1, 2, 3 or 7."""
    rows: list[Array] = []
    top = target_spin = 0.0
    for each in read_ranges(material, 2):
        fields = each.fields
        if fields["LRU"] != RESOLVED:
            continue
        if fields["LRF"] not in (1, 2, REICH_MOORE, R_MATRIX_LIMITED):
            return None
        is_limited = fields["LRF"] == R_MATRIX_LIMITED
        target_spin = target_of(fields)[1] if is_limited else float(fields["SPI"])
        groups = _s_waves(fields)
        low, top = max(float(fields["EL"]), 0) if rows else 0.0, float(fields["EH"])
        rows += [
            group[:, (low < group[0]) & (group[0] <= top) & (group[2] != 0)] for group in groups
        ]
    if not rows:
        return None
    energies, spins, neutron, capture = np.hstack(rows)
    reduced = statistical_factor(spins, target_spin) * np.abs(neutron) / np.sqrt(energies)
    return ResolvedLevels(top, target_spin, energies, reduced, np.abs(capture))


def has_made_up_levels(material: Material) -> bool:
    """Whether the evaluation's description says that its resonances were drawn at random."""
    lines = (line[:TEXT_WIDTH] for line in material.texts[HEADER].lines)
    description = " ".join(" ".join(lines).lower().split())
    return any(words in description for words in _MADE_UP)


def _s_waves(fields: Section) -> Iterator[Array]:
    """E, J, Γn and Γγ, (4, levels), of each list that has an elastic channel with l = 0."""
    for listed in level_lists(fields):
        table, spins = level_table(fields["LRF"], listed), level_spins(listed)
        if fields["LRF"] != R_MATRIX_LIMITED:
            if listed["L"] == 0:
                yield np.array([table[0], spins, table[1], table[2]])
            continue
        reactions = np.array(channel_reactions(fields, listed))
        is_s_wave = (reactions == ELASTIC) & (np.array(listed["L"], dtype=float) == 0)
        if not is_s_wave.any():
            continue
        channel, energies, widths = int(is_s_wave.argmax()), table[0], np.abs(table[1:])
        if fields["IFG"]:
            # These are amplitudes: Γ = 2Pγ², with P = ka for s waves and 1 for photons.
            awr, _ = target_of(fields)
            k = _WAVE_NUMBER * awr / (awr + 1) * np.sqrt(np.abs(energies))
            widths = 2 * widths**2
            widths[channel] *= k * float(listed["APT"][channel])
        yield np.array([energies, spins, widths[channel], widths[reactions == CAPTURE].sum(axis=0)])
