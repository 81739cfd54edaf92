"""The lists in which MF2 and MF32 hold resolved levels: one for each l, or in LRF=7 for each J.

A level's parameters are taken in the order of MF32. That is E, Γn, Γγ and the fission widths, or in
LRF=7, E and the width of each channel.
"""

from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC
from bmcfit.formats.endf.tape import Section

RESOLVED = 1
"""The LRU of a resolved range."""
REICH_MOORE, R_MATRIX_LIMITED = 3, 7
"""Values of LRF. Those below them are Breit and Wigner's."""
_SAME_ENERGY = 1e-4
"""Relative. MF32 may repeat a level's energy with fewer digits than MF2 has."""


def level_lists(fields: Section) -> list[Section]:
    """Those of a range."""
    return list(fields.get("j_group" if fields["LRF"] == R_MATRIX_LIMITED else "l_group", ()))


def parameter_keys(lrf: int) -> tuple[str, ...]:
    """For any LRF but 7."""
    return ("ER", "GN", "GG", *(("GFA", "GFB") if lrf == REICH_MOORE else ("GF",)))


def level_table(lrf: int, listed: Section, prefix: str = "") -> Array:
    """(parameters, L) of one list. With the `prefix` D, their uncertainties in a compact MF32."""
    if lrf != R_MATRIX_LIMITED:
        return np.array([listed.get(prefix + key, []) for key in parameter_keys(lrf)], dtype=float)
    if not listed.get("ER"):
        return np.empty((1 + listed["NCH"], 0))
    return np.array([listed[f"{prefix}ER"], *listed[f"{prefix}GAM"]], dtype=float)


def level_spins(listed: Section) -> Array:
    """(L,) J, with any sign. It is NaN where the list does not say."""
    spins = np.array(listed.get("AJ", np.nan), dtype=float)
    return np.broadcast_to(spins, len(listed.get("ER", ())))


def statistical_factor(spin: Array | float, target_spin: float) -> Array:
    """g = (2J + 1)/(2 (2I + 1))"""
    return np.asarray((2 * np.abs(spin) + 1) / (4 * target_spin + 2))


def target_of(fields: Section) -> tuple[float, float]:
    """For LRF=7, the mass ratio and the spin of the elastic pair's heavier particle."""
    pair = next((index for index, mt in enumerate(fields["MT"]) if float(mt) == ELASTIC), 0)
    masses = float(fields["MA"][pair]), float(fields["MB"][pair])
    spin = fields["IB" if masses[1] > masses[0] else "IA"][pair]
    return max(masses) / (min(masses) or 1.0), abs(float(spin))


def channel_pairs(fields: Section, listed: Section) -> list[int]:
    """For LRF=7, the particle pair of each channel, from 0."""
    pairs = [int(float(pair)) - 1 for pair in listed["PPI"]]
    if not all(0 <= pair < len(fields["MT"]) for pair in pairs):
        raise InputError("a channel whose particle pair (PPI) is not listed")
    return pairs


def channel_reactions(fields: Section, listed: Section) -> list[int]:
    """For LRF=7, the MT of each channel."""
    return [int(float(fields["MT"][pair])) for pair in channel_pairs(fields, listed)]


def capture_first(fields: Section, listed: Section) -> list[int]:
    """The rows of `level_table` in the order E, Γγ, the elastic widths and any others."""
    if fields["LRF"] != R_MATRIX_LIMITED:
        return [0, 2, 1, *range(3, len(parameter_keys(fields["LRF"])))]
    mts = channel_reactions(fields, listed)
    if mts.count(CAPTURE) != 1 or ELASTIC not in mts:
        raise InputError("a spin group without one capture channel and an elastic one")
    channels = sorted(range(len(mts)), key=lambda c: (mts[c] != CAPTURE, mts[c] != ELASTIC))
    return [0, *(1 + channel for channel in channels)]


class RangeParameters:
    """All the parameters of a range of MF2 in one row, level after level. Each has its *index*."""

    def __init__(self, fields: Section) -> None:
        self.fields, self.lists = fields, level_lists(fields)
        self.tables = [level_table(fields["LRF"], each) for each in self.lists]
        self.values: Array = np.concatenate([[], *(table.T.ravel() for table in self.tables)])
        self.spins: Array = np.concatenate([[], *map(level_spins, self.lists)])
        counts = [table.shape[1] for table in self.tables]
        self._first_levels = np.cumsum([0, *counts])
        self.sizes: IntArray = np.repeat([len(each) for each in self.tables], counts).astype(int)
        """How many parameters each level has."""
        self.starts: IntArray = self.sizes.cumsum() - self.sizes
        """The index of each level's energy."""
        self.owners: IntArray = np.arange(len(self.sizes)).repeat(self.sizes)
        """The level of each parameter."""

    def indices(self, places: IntArray, count: int) -> IntArray:
        """(count, L) in the order of `capture_first`, for the `places` of a spin group's levels."""
        if not places.size:
            return np.empty((count, 0), np.intp)
        rows = np.array(capture_first(self.fields, self.lists[places[0, 0]])[:count])
        return np.asarray(self.starts[self._first_levels[places[0]] + places[1]] + rows[:, None])

    def of_levels(self, levels: Sequence[int] | IntArray, most: int | None = None) -> IntArray:
        """The indices of these levels' parameters, or of the first `most` of each."""
        own = (self.starts[level] + np.arange(self.sizes[level])[:most] for level in levels)
        return np.concatenate([np.empty(0, np.intp), *own])

    def find(self, table: Array, spins: Array) -> IntArray:
        """The level that each column of a `level_table` of MF32 means, and no level twice."""
        energies, found = self.values[self.starts], dict[int, None]()
        for column, spin in zip(table.T, spins, strict=True):
            gaps = np.abs(energies - column[0])
            is_alike = (gaps <= _SAME_ENERGY * abs(column[0])) & ~(
                np.abs(np.abs(self.spins) - abs(spin)) > 0.25
            )
            if self.fields["LRF"] == R_MATRIX_LIMITED:
                is_alike &= self.sizes == len(column)
            alike = [level for level in np.flatnonzero(is_alike).tolist() if level not in found]
            if not alike:
                raise InputError(f"a level at {column[0]:.9g} eV that MF2 lacks")
            widths = [self.values[self.starts[level] + np.arange(1, 3)] for level in alike]
            misfits = np.abs(widths - column[1:3]).sum(axis=1)
            found[alike[np.lexsort([misfits, gaps[alike]])[0]]] = None
        return np.array(list(found), dtype=np.intp)
