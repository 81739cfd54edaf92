"""The averages that describe the resonances of each compound state, at one set of values."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.hard_sphere import BOLTZMANN, unit_area
from bmcfit.models.urr.channels import FISSION, channels_of, compound_states, statistical_weight
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.partials import neutron_transmission
from bmcfit.models.urr.waves import Waves
from bmcfit.models.urr.widths import Fission, capture_widths, level_spacings

_ALL_FIXED = np.empty((0, 1))
"""A batch of one, with no free quantity."""


def doppler_width(awr: float, energies: Array, temperature: float) -> Array:
    """Δ = √(4kT E/AWR) in eV, for the kernel exp(−ε²/Δ²) and a temperature in K."""
    return np.sqrt(4 * BOLTZMANN * temperature * energies / awr)


class Exits(NamedTuple):
    """The ways out of one compound state, other than the elastic channels."""

    capture: Array
    """(K,) T_γ"""
    transmission: Array
    """(K, C) T of each fission or inelastic channel, times its multiplicity."""
    dof: Array
    """(C,)"""
    leads_to: Array
    """(C, p − 1): 1 where the channel belongs to the reaction, else 0."""


class States:
    """S compound states and L waves at K energies. Only with `has_exits` are widths needed."""

    def __init__(self, inputs: Inputs, energies: Array, has_exits: bool) -> None:
        nucleus = inputs.nucleus
        states = compound_states(nucleus)
        self._channels = [channels_of(nucleus, state) for state in states]
        self.entrances = [[c for c in channels if c.level == 0] for channels in self._channels]
        """The elastic channels of each state."""
        self.spacing = level_spacings(inputs, states, energies)
        """(S, K) in eV."""
        spin = np.array([statistical_weight(nucleus, state) for state in states])[:, None]
        self.area = spin * unit_area(nucleus.target.awr, energies)
        """(S, K) g π/k² in barn."""
        remaining = energies - np.array([0, *nucleus.thresholds])[:, None]
        # A closed channel is computed at 1 eV, and then counts for nothing.
        waves = Waves(inputs, np.where(remaining > 0, remaining, 1).ravel())(_ALL_FIXED)
        self._neutron = neutron_transmission(waves).reshape(-1, *remaining.shape) * (remaining > 0)
        self.elastic = self._neutron[:, 0]
        """(L, K) T of each wave, whose x, y and φ follow."""
        self.x, self.y, self.phase = (
            each[:, : len(energies), 0] for each in (waves.x, waves.y, waves.sphere.phase)
        )
        if has_exits:
            self._capture = capture_widths(inputs, states, energies)(_ALL_FIXED)[..., 0]
        if has_exits and nucleus.fission:
            fission = Fission(inputs, energies)
            self._fission, self._dof = fission(_ALL_FIXED)[..., 0], fission.dof.means[:, 0]

    def exits(self, index: int) -> Exits:
        """Those of one state."""
        channels = [channel for channel in self._channels[index] if channel.level != 0]
        _, levels, size = self._neutron.shape
        transmission, dof = np.empty((size, len(channels))), np.empty(len(channels))
        leads_to = np.zeros((len(channels), levels + 1))
        for column, (level, wave, multiplicity) in enumerate(channels):
            if level == FISSION:
                transmission[:, column], dof[column] = self._fission[wave], self._dof[wave]
                leads_to[column, 1] = 1
            else:
                transmission[:, column] = multiplicity * self._neutron[wave, level]
                dof[column], leads_to[column, 1 + level] = multiplicity, 1
        return Exits(self._capture[index], transmission, dof, leads_to)
