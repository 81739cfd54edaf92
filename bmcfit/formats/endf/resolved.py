"""The s-wave resonances of MF2's resolved ranges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC
from bmcfit.formats.endf.ranges import read_ranges
from bmcfit.formats.endf.records import HEADER, TEXT_WIDTH
from bmcfit.formats.endf.tape import Material, Section

_RESOLVED = 1
_BREIT_WIGNER_OR_REICH_MOORE, _R_MATRIX_LIMITED = (1, 2, 3), 7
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
        if fields["LRU"] != _RESOLVED:
            continue
        if fields["LRF"] == _R_MATRIX_LIMITED:
            target_spin, groups = _target_spin(fields), _spin_groups(fields)
        elif fields["LRF"] in _BREIT_WIGNER_OR_REICH_MOORE:
            target_spin, groups = float(fields["SPI"]), _wave_groups(fields)
        else:
            return None
        low, top = max(float(fields["EL"]), 0) if rows else 0.0, float(fields["EH"])
        rows += [
            group[:, (low < group[0]) & (group[0] <= top) & (group[2] != 0)] for group in groups
        ]
    if not rows:
        return None
    energies, spins, neutron, capture = np.hstack(rows)
    weights = (2 * np.abs(spins) + 1) / (4 * target_spin + 2)
    reduced = weights * np.abs(neutron) / np.sqrt(energies)
    return ResolvedLevels(top, target_spin, energies, reduced, np.abs(capture))


def has_made_up_levels(material: Material) -> bool:
    """Whether the evaluation's description says that its resonances were drawn at random."""
    lines = (line[:TEXT_WIDTH] for line in material.texts[HEADER].lines)
    description = " ".join(" ".join(lines).lower().split())
    return any(words in description for words in _MADE_UP)


def _wave_groups(fields: Section) -> Iterator[Array]:
    """E, J, Γn and Γγ, (4, levels)."""
    for group in fields.get("l_group", ()):
        if group["L"] == 0 and group["NRS"]:
            yield np.array([group[key] for key in ("ER", "AJ", "GN", "GG")], dtype=float)


def _target_spin(fields: Section) -> float:
    """Of the elastic pair's heavier particle."""
    pairs = (index for index, mt in enumerate(fields["MT"]) if float(mt) == ELASTIC)
    pair = next(pairs, 0)
    heavier = "IB" if float(fields["MB"][pair]) > float(fields["MA"][pair]) else "IA"
    return abs(float(fields[heavier][pair]))


def _spin_groups(fields: Section) -> Iterator[Array]:
    """The same for LRF=7, of the groups that have an elastic channel with l = 0."""
    for group in fields.get("j_group", ()):
        pairs = np.array(group["PPI"], dtype=float).astype(int) - 1
        reactions = np.array(fields["MT"], dtype=float)[pairs]
        s_waves = np.flatnonzero((reactions == ELASTIC) & (np.array(group["L"], dtype=float) == 0))
        if not group["NRS"] or not s_waves.size:
            continue
        channel, energies = s_waves[0], np.array(group["ER"], dtype=float)
        widths = np.abs(np.array(group["GAM"], dtype=float))
        if fields["IFG"]:
            # These are amplitudes: Γ = 2Pγ², with P = ka for s waves and 1 for photons.
            masses = [float(fields[key][pairs[channel]]) for key in ("MA", "MB")]
            k = _WAVE_NUMBER * max(masses) / sum(masses) * np.sqrt(np.abs(energies))
            widths = 2 * widths**2
            widths[channel] *= k * float(group["APT"][channel])
        spins = np.full(len(energies), float(group["AJ"]))
        yield np.array([energies, spins, widths[channel], widths[reactions == CAPTURE].sum(axis=0)])
