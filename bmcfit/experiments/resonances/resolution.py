"""The resolution of a time-of-flight measurement: which true energies a channel sees.

A neutron of energy E takes the time t = κ L/√E over the path L. With p = 2E/L and q = 2E/t,

    variance = (p path_width)²/12 + (q time_fwhm)²/(8 ln 2) + (q channel)²/12

The function is the Gaussian of that variance, folded with an exponential of the mean q time_tail
towards higher true energies. As in SAMMY, its peak is put at E.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.experiments.energy.scope import Value
from bmcfit.experiments.resonances.convolution import BroadeningKernel
from bmcfit.experiments.resonances.doppler import FreeGas

if TYPE_CHECKING:
    from bmcfit.experiments.resonances.tabulated import TabulatedResolution

TIME_OF_FLIGHT = 0.72298252
"""κ, in µs √eV/cm, without relativity."""
# Derived: the Gaussian beyond so many Wg, and the tail beyond so many means, hold 10⁻⁸.
_REACH, _TAIL_KNOTS = 4.1, (7.0, 18.0)
# Guards: as shares of E, the least width and the least true energy; and the largest Wg/(2 We).
_NARROWEST, _LOWEST, _SHORTEST_TAIL = 1e-9, 1e-3, 1e4


class ChannelWidths(NamedTuple):
    """Each width in µs holds up to its energy in eV, and the last one beyond that too."""

    energies: Array
    widths: Array

    def __call__(self, energies: Array) -> Array:
        return np.asarray(self.widths[self.energies[:-1].searchsorted(energies)])


class Resolution(NamedTuple):
    """Lengths are in cm and times in µs."""

    stated_path: float
    """With which the data's times were turned into energies."""
    values: Mapping[str, Value]
    """flight_path and time_zero, and without a table, path_width, time_fwhm and time_tail."""
    channels: ChannelWidths | None = None
    table: "TabulatedResolution | None" = None

    def kernel(
        self, stated: Array, is_point: BoolArray, numbers: Mapping[str, float], halvings: int
    ) -> BroadeningKernel:
        """At these `stated` energies, for the `numbers` of its `values` and of the energy_scale.

        A channel's width is added only where it `is_point`, since a bin holds its channels.
        """
        path = numbers["flight_path"]
        time = TIME_OF_FLIGHT * self.stated_path / np.sqrt(stated) - numbers["time_zero"]
        energy = numbers["energy_scale"] * (TIME_OF_FLIGHT * path / time) ** 2
        if self.table is not None:
            return self.table.kernel(energy, path, time, halvings)
        channel = self.channels(stated) * is_point if self.channels else 0.0
        of_time = numbers["time_fwhm"] ** 2 / (8 * math.log(2)) + channel**2 / 12
        variance = (numbers["path_width"] / path) ** 2 / 12 + of_time / time**2
        gaussian, tail = 2 * np.sqrt(2 * variance), 2 * abs(numbers["time_tail"]) / time
        if not (gaussian.any() or tail.any()):
            return sharp(energy)
        width = np.maximum(gaussian, _NARROWEST) * energy
        return (
            tailed(energy, width, tail * energy)
            if tail.any()
            else GaussianResolution(energy, width)
        )


def sharp(energies: Array) -> BroadeningKernel:
    """Delta functions."""
    return FreeGas(np.sqrt(energies), 0.0)


def _in_w(energies: Array, centre: Array) -> Array:
    return np.sqrt(np.maximum(energies, _LOWEST * centre[:, None]))


class GaussianResolution(NamedTuple):
    """exp(−x²) dE′, with x = (E′ − centre)/width."""

    centre: Array
    width: Array
    has_unit_area: bool = True

    @property
    def knots(self) -> Array:
        return _in_w(self.centre[:, None] + np.outer(self.width, [-_REACH, 0, _REACH]), self.centre)

    def density(self, which: IntArray, w: Array) -> Array:
        x = (w * w - self.centre[which, None]) / self.width[which, None]
        return np.asarray(w * np.exp(-x * x))


class GaussianWithTail(NamedTuple):
    """exp(c² − 2cx) erfc(c − x) dE′, with x = (E′ − origin)/width and c = width/(2 tail)."""

    origin: Array
    width: Array
    c: Array
    has_unit_area: bool = True

    @property
    def knots(self) -> Array:
        # Beyond x = c + 4 the function is a plain exponential.
        c = self.c[:, None]
        far = np.maximum(np.array(_TAIL_KNOTS) / (2 * c) + np.minimum(c, _REACH) / 2, _REACH)
        x = np.hstack([np.array([-_REACH, 0, _REACH]) + 0 * c, far])
        return _in_w(self.origin[:, None] + self.width[:, None] * x, self.origin)

    def density(self, which: IntArray, w: Array) -> Array:
        from scipy.special import log_ndtr

        x, c = (w * w - self.origin[which, None]) / self.width[which, None], self.c[which, None]
        return np.asarray(w * np.exp(c * (c - 2 * x) + log_ndtr(math.sqrt(2) * (x - c))))


def tailed(peak: Array, width: Array, tail: Array) -> GaussianWithTail:
    """The peak lies at x = c − y, where c √π erfcx(y) = 1. Newton's method solves that."""
    from scipy.special import erfcx

    c = np.minimum(width / (2 * tail), _SHORTEST_TAIL)
    target = -np.log(c * math.sqrt(math.pi))
    y = np.where(target < 0, c - 0.5 / c, -np.sqrt(np.maximum(target - math.log(2), 0)))
    for _ in range(6):
        scaled = erfcx(y)
        y -= (np.log(scaled) - target) / (2 * y - 2 / (math.sqrt(math.pi) * scaled))
    return GaussianWithTail(peak - (c - y) * width, width, c)
