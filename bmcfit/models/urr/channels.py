"""The channels of a compound nucleus, and their layout for a list of cross sections.

A *cell* is one compound spin and parity at the energy of one wanted cross section. Cells differ in
their number of open channels. *Slot* j holds the j-th channel of the cells that have one, and the
cells are so sorted that these are a run, for waves up to l = 3. A sum over each cell's channels is
then one slice addition a slot.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, index_of
from bmcfit.models.nuclides import SpinParity
from bmcfit.models.urr.nucleus import Level, Nucleus

FISSION = -1
"""Stands for the level of a fission channel. The ground state is level 0."""
_SPIN_CUTOFF = 0.83, 0.26
"""σ = 0.83 A^0.26 for low levels. The level table's spins give a σ that is 2 to 12% larger."""
_FEWEST_CHANNELS = 1e-3
"""A smaller mean number is taken as none."""


class Channel(NamedTuple):
    """The channels to one level with one l, which share a transmission coefficient."""

    level: int
    wave: int
    """l; for fission, the channel's place in `Nucleus.fission`."""
    multiplicity: float
    """How many there are, which for a level of unknown spin is a mean."""


def multiplicity(spin: float, wave: int, total: float) -> int:
    """How many channel spins of a neutron and a level of this spin couple with l to J."""
    return sum(abs(wave - s) <= total <= wave + s for s in {abs(spin - 0.5), spin + 0.5})


def _channels_to(level: Level, wave: int, state: SpinParity, mass_number: int) -> float:
    """How many channels with this l lead from a compound state to a level.

    An unknown spin I has the probability exp(−I²/2σ²) − exp(−(I + 1)²/2σ²), and either parity.
    """
    if level.state is not None:
        is_allowed = level.state.parity * (-1) ** wave == state.parity
        return level.weight * multiplicity(level.state.spin, wave, state.spin) if is_allowed else 0
    two_variances = 2 * (_SPIN_CUTOFF[0] * mass_number ** _SPIN_CUTOFF[1]) ** 2

    def at_least(spin: float) -> float:
        return math.exp(-(spin**2) / two_variances)

    lowest = mass_number % 2 / 2
    spins = (state.spin - wave - 0.5 + step for step in range(2 * wave + 2))
    mean = sum(
        (at_least(spin) - at_least(spin + 1)) * multiplicity(spin, wave, state.spin)
        for spin in spins
        if spin >= 0
    )
    count = level.weight * mean / (2 * at_least(lowest))
    return count if count > _FEWEST_CHANNELS else 0


def compound_states(nucleus: Nucleus) -> list[SpinParity]:
    """Every spin and parity that the incident waves form."""
    spin, parity = nucleus.ground
    states = (
        SpinParity(total, parity * (-1) ** wave)
        for wave in range(nucleus.max_l + 1)
        for total in np.arange((spin + 0.5) % 1, spin + wave + 1).tolist()
        if multiplicity(spin, wave, total)
    )
    return list(dict.fromkeys(states))


def channels_of(nucleus: Nucleus, state: SpinParity) -> list[Channel]:
    """A state's elastic channels, its fission channel, then the others in order of opening."""
    levels = [Level(0.0, nucleus.ground), *(nucleus.levels or ())]
    channels = [
        Channel(number, wave, count)
        for number, level in enumerate(levels)
        for wave in range(nucleus.max_l + 1)
        if (count := _channels_to(level, wave, state, nucleus.target.mass_number))
    ]
    if state in nucleus.fission:
        channels.append(Channel(FISSION, nucleus.fission.index(state), 1))
    return sorted(channels, key=lambda channel: (channel.level != 0, channel.level))


def statistical_weight(nucleus: Nucleus, state: SpinParity) -> float:
    """g_J = (2J + 1)/(2 (2I + 1)), for a target of spin I."""
    return (2 * state.spin + 1) / (2 * (2 * nucleus.ground.spin + 1))


class Slot(NamedTuple):
    channels: slice
    cells: slice | IntArray


class ChannelLayout(NamedTuple):
    """C cells with N channels in all."""

    output: IntArray
    """(C,) the cross section to which each cell adds."""
    state: IntArray
    """(C,) in the order of `compound_states`."""
    captures: Array
    """(C, 1) 1 where that cross section includes capture, else 0."""
    cell: IntArray
    """(N,) the cell to which each channel belongs."""
    level: IntArray
    wave: IntArray
    """(N,) each, as in Channel."""
    multiplicity: Array
    """(N, 1)"""
    exits: Array
    """(N, 1) the multiplicity where the cross section includes the channel, else 0."""
    entrances: tuple[Slot, ...]
    others: tuple[Slot, ...]

    def in_single_precision(self) -> "ChannelLayout":
        names = ("captures", "multiplicity", "exits")
        return self._replace(**{name: getattr(self, name).astype(np.float32) for name in names})

    def per_cell(self, by_channel: Array) -> Array:
        """The sum over each cell's channels, (C, B) from (N, B)."""
        total = by_channel[self.entrances[0].channels].copy()
        for slot in self.entrances[1:] + self.others:
            total[slot.cells] += by_channel[slot.channels]
        return total


class Scheme:
    """The channels of every compound state, as tables with a row for each state."""

    def __init__(self, nucleus: Nucleus) -> None:
        self.states = compound_states(nucleus)
        rows = [channels_of(nucleus, state) for state in self.states]
        elastic = [sum(channel.level == 0 for channel in row) for row in rows]
        self._entrances = max(elastic)
        # Padding of no multiplicity follows the elastic channels, so that the others line up.
        width = self._entrances + max(len(row) - n for row, n in zip(rows, elastic, strict=True))
        table = np.zeros((len(rows), width, len(Channel._fields)))
        for padded, count, row in zip(table, elastic, rows, strict=True):
            others = range(self._entrances, self._entrances + len(row) - count)
            padded[[*range(count), *others]] = row
        self._level, self._wave = table[..., 0].astype(int), table[..., 1].astype(int)
        self._multiplicity = table[..., 2]
        # The energy at which each opens. FISSION indexes the last entry, and padding never opens.
        self._opens = np.array([0.0, *nucleus.thresholds, 0.0])[self._level]
        self._opens[self._multiplicity == 0] = np.inf

    def open_channels(self, energies: Array) -> IntArray:
        """How many channels are open at each energy, in all states together."""
        return np.searchsorted(np.sort(self._opens, axis=None), energies)

    def lay_out(self, reactions: Sequence[str], energies: Array) -> ChannelLayout:
        """The cells that add to these cross sections. "elastic" means all that is not elastic."""
        is_open = self._opens < energies[:, None, None]  # (outputs, states, slots)
        included = {reaction: self._included(reaction) for reaction in set(reactions)}
        exits = is_open & np.array([included[reaction] for reaction in reactions])
        captures = np.array([reaction in ("capture", "elastic") for reaction in reactions])
        output, state = np.nonzero(captures[:, None] | exits.any(axis=2))
        # Most states have one elastic channel or two, with l and l + 2. The number of other
        # channels rises through the cells that have more than one, and falls through the rest.
        has_two = is_open[output, state, : self._entrances].sum(axis=1) > 1
        others = is_open[output, state, self._entrances :].sum(axis=1)
        order = np.lexsort((np.where(has_two, others, -others), ~has_two))
        output, state = output[order], state[order]
        slot, cell = np.nonzero(is_open[output, state].T)
        starts = np.flatnonzero(np.diff(slot, prepend=-1)).tolist()
        slots = tuple(
            Slot(slice(start, stop), index_of(cell[start:stop].tolist()))
            for start, stop in pairwise([*starts, len(slot)])
        )
        entrances = np.count_nonzero(slot[starts] < self._entrances)
        count = self._multiplicity[state[cell], slot, None]
        return ChannelLayout(
            output=output,
            state=state,
            captures=captures[output, None].astype(float),
            cell=cell,
            level=self._level[state[cell], slot],
            wave=self._wave[state[cell], slot],
            multiplicity=count,
            exits=count * exits[output[cell], state[cell], slot, None],
            entrances=slots[:entrances],
            others=slots[entrances:],
        )

    def _included(self, reaction: str) -> BoolArray:
        """Which channels lead to the reaction."""
        level: IntArray = self._level
        if reaction.startswith("inelastic_"):
            return np.isin(level, int(reaction.removeprefix("inelastic_")))
        leading_to: dict[str, BoolArray] = {
            "capture": np.zeros(level.shape, dtype=bool),
            "elastic": level != 0,
            "inelastic": level > 0,
            "fission": level == FISSION,
        }
        return leading_to[reaction]
