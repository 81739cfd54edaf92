"""A neutron's wave number, and its partial waves outside a hard sphere."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array

BOLTZMANN = 8.617333e-5
"""In eV/K."""
_WAVE_NUMBER = 2.196807690e-4
"""√(2 m_n)/ħ in 1/(fm √eV)."""
_BARN_PER_FM2 = 0.01


def wave_number(awr: float, energy: Array) -> Array:
    """k in 1/fm, at a laboratory energy in eV."""
    return _WAVE_NUMBER * awr / (awr + 1) * np.sqrt(energy)


def unit_area(awr: float, energy: Array) -> Array:
    """π/k² in barn."""
    return _BARN_PER_FM2 * np.pi / wave_number(awr, energy) ** 2


class HardSphere(NamedTuple):
    penetrability: Array
    shift: Array
    phase: Array


def hard_sphere(rho: Array, max_l: int) -> HardSphere:
    """P, S and φ for l = 0 to max_l along a new first axis, by upward recurrence in l."""
    penetrability, shift, phase = np.empty((3, max_l + 1, *rho.shape))
    penetrability[0], shift[0], phase[0] = rho, 0, rho
    for wave in range(1, max_l + 1):
        lower, gap = penetrability[wave - 1], wave - shift[wave - 1]
        ratio = rho * rho / (gap * gap + lower * lower)
        penetrability[wave] = ratio * lower
        shift[wave] = ratio * gap - wave
        phase[wave] = phase[wave - 1] - np.arctan2(lower, gap)
    return HardSphere(penetrability, shift, phase)
