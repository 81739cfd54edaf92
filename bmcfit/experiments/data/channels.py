"""The range of energies that each raw channel stands for."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.formats.dataset import Dataset

SAMPLE_COLUMNS = ("thickness", "temperature", "thickness_uncertainty", "indicator_thickness")
"""Rows that differ in these are of different samples."""
_GAP = 3.0
"""Channels are missing where a step is so many times the usual one on both sides. Energies that
are rounded, and a change in the width of the channels, stay below that."""
_LONE_WIDTH = 1e-6
"""Relative, of a point that has no neighbour. Only the ratios of widths weigh."""


class Channels(NamedTuple):
    """Each field is (points,)."""

    low: Array
    high: Array
    width: Array
    """high − low in eV, which points at one energy share equally."""
    sample: IntArray
    """Its number, by ascending thickness and temperature."""

    def take(self, points: IntArray) -> "Channels":
        return Channels._make(field[points] for field in self)


def channels_of(data: Dataset, rows: BoolArray) -> Channels:
    """A row with a bin keeps it. Any other reaches halfway to its neighbours among these `rows`."""
    low, high = data.energy_low.copy(), data.energy_high.copy()
    sample, copies = _samples(data), np.ones(len(low))
    points = np.flatnonzero(rows & (low == high))
    points = points[np.argsort(sample[points], kind="stable")]
    for own in np.split(points, np.flatnonzero(np.diff(sample[points])) + 1) if len(points) else ():
        own = own[np.argsort(low[own], kind="stable")]
        first = np.flatnonzero(np.diff(low[own], prepend=-np.inf) > 0)
        counts, energies = np.diff(first, append=len(own)), low[own[first]]
        below, above = _steps(energies)
        low[own] = np.repeat(np.maximum(energies - below / 2, energies / 2), counts)
        high[own] = np.repeat(energies + above / 2, counts)
        copies[own] = np.repeat(counts, counts)
    return Channels(low, high, (high - low) / copies, sample)


def _samples(data: Dataset) -> IntArray:
    sample = np.zeros(len(data.value), np.intp)
    for column in (data.extras[name] for name in SAMPLE_COLUMNS if name in data.extras):
        if (column != column[0]).any():
            kinds, kind = np.unique(column, return_inverse=True)
            sample = sample * len(kinds) + kind
    return sample


def _steps(energies: Array) -> tuple[Array, Array]:
    """From each ascending energy to the one below and the one above.

    At the ends and beside a gap, the usual step on the point's own side stands in.
    """
    if len(energies) == 1:
        return _LONE_WIDTH * energies, _LONE_WIDTH * energies
    steps = np.diff(energies)
    padded = np.pad(steps, 3, "reflect")
    a, b, c = padded[:-2], padded[1:-1], padded[2:]
    medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    before, after = medians[:-4], medians[4:]
    is_gap = steps > _GAP * np.maximum(before, after)
    below, above = np.where(is_gap, after, steps), np.where(is_gap, before, steps)
    return np.append(above[0], below), np.append(above, below[-1])
