"""What the resonance formulas have in common. Here the batch of B sets lies along the first axis.

Each formalism first forms S *sums* over the levels, which are smooth away from their own levels,
and then turns the sums into cross sections.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, IntArray
from bmcfit.formats.endf.resonances import SpinGroup
from bmcfit.models.hard_sphere import HardSphere, hard_sphere, unit_area, wave_number

_LEAST_ENERGY = 1e-12
"""A guard, in eV, for a level at a threshold, where P is 0."""


class Levels(NamedTuple):
    """L levels of a spin group with C channels. Any B may be 1."""

    energy: Array
    """(B, L)"""
    capture: Array
    """(B, L) Γγ"""
    widths: Array
    """(B, C, L) in eV. They are negative only where least squares has crossed a bound."""
    signs: Array
    """(B, C, L) of the amplitudes."""
    radii: Array
    """(B, C) the channels' own, in fm."""

    def take(self, chosen: IntArray) -> "Levels":
        energy, capture, widths, signs = (field[..., chosen] for field in self[:-1])
        return Levels(energy, capture, widths, signs, self.radii)


class Response(NamedTuple):
    """R cross sections at n energies, in barn, and how they change: dσ = Re Σ by_sums d(sums)."""

    cross_sections: Array
    """(B, R, n)"""
    by_sums: ComplexArray | None = None
    """(B, R, S, n)"""
    by_radii: Array | None = None
    """(B, R, 2 C, n) by each channel's radius at fixed sums, and then by its scattering radius."""


class ResonanceFormulas:
    """For one spin group. A subclass gives `sums`, `slopes` and `response`."""

    def __init__(self, group: SpinGroup, reactions: Sequence[str]) -> None:
        self.group, self.reactions, self.channels = group, reactions, group.channels

    def sums(self, levels: Levels, energies: Array) -> ComplexArray:
        """(B, S, n)"""
        raise NotImplementedError

    def slopes(self, levels: Levels, energies: Array) -> ComplexArray:
        """(B, 2 + 2 C, L, S, n) of the sums.

        They are by each level's energy, its radiation width and its widths, and then by the radius
        of each channel.
        """
        raise NotImplementedError

    def response(
        self, sums: ComplexArray, energies: Array, radii: Array, phase_radii: Array, slopes: bool
    ) -> Response:
        """The radii are (B, C). Without `slopes`, only the cross sections are given."""
        raise NotImplementedError

    def sphere(self, channel: int, energies: Array, radius: Array) -> tuple[HardSphere, Array]:
        """P, S and φ of a neutron channel, and ρ, at |E − threshold| for a `radius` (B,)."""
        own = self.channels[channel]
        above = np.maximum(np.abs(energies - own.threshold), _LEAST_ENERGY)
        rho = wave_number(self.group.awr, above) * radius[:, None]
        return HardSphere(*(each[-1] for each in hard_sphere(rho, own.wave))), rho

    def area(self, energies: Array) -> Array:
        """4π g/k² in barn."""
        return 4 * self.group.weight * unit_area(self.group.awr, energies)


def squared(z: ComplexArray) -> Array:
    return np.asarray(z.real * z.real + z.imag * z.imag)
