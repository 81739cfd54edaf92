"""Cells: runs of neighbouring points, whose means stand for them in the resonance scatter.

The model gives the covariance of flat averages. A cell's mean is a flat average only if its points
cover it evenly. Most of the scatter is white noise in energy, with a density V, so that means with
the weight functions w₁ and w₂ have the covariance ∫ w₁ V w₂ dE. That integral gives what uneven
weights add: where points are sparse, overlap, or lie at the same energies in several sets.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import (
    Array,
    BoolArray,
    IntArray,
    blocks,
    distinct,
    relative,
    standard_deviations,
)
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.inference.draws import square_root

_FINEST = 40
"""Halvings of a step of 1 in ln E, after which energies are the same."""
_PIECES_AT_ONCE = 2048


class Windows(NamedTuple):
    """Flat weights over ranges of energy, which add up to the cells' weight functions."""

    cell: IntArray
    """(n,) the cell that each belongs to."""
    low: Array
    high: Array
    weight: Array
    """(n,) its integral over energy."""

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))


def cell_starts(middles: Array, most: int) -> IntArray:
    """Each cell's first point, with at most `most` cells for points at these energies.

    Cells lie between the multiples of a power of two in ln E, so that sets share their edges and
    no cell spans a wide gap.
    """
    if len(middles) <= most:
        return np.arange(len(middles))
    x, starts = np.log(middles), np.zeros(1, np.intp)
    for halvings in range(-4, _FINEST):
        finer = np.flatnonzero(np.diff(np.floor(x * 2.0**halvings), prepend=np.inf))
        if len(finer) > most:
            break
        starts = finer
    return starts


def windows_of(
    measurement: Measurement, variance: Array, starts: IntArray, cells: IntArray, flat: Array
) -> tuple[Windows, Windows]:
    """One experiment's `cells` as flat spans, and as its points, whose scatter has this `variance`.

    A point gets the width that gives that variance in the white noise of its cell, whose own is on
    the diagonal of `flat`. So a channel that is narrower than the resonances counts as wider.
    """
    low, high = measurement.energy_low, measurement.energy_high
    bottom, top = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    counts, weight = np.diff(starts, append=len(low)), 1 / (measurement.uncertainty**2 + variance)
    weight /= np.add.reduceat(weight, starts).repeat(counts)
    density = (flat.diagonal()[cells] * (top - bottom)).repeat(counts)
    width = np.where((variance > 0) & (density > 0), relative(density, variance), high - low)
    # Points that fill their cell must still do so.
    covered = np.minimum(np.add.reduceat(high - low, starts) / (top - bottom), 1).repeat(counts)
    half = np.maximum(width, covered * (high - low)) / 2
    middle = (low + high) / 2
    points = Windows(cells.repeat(counts), middle - half, middle + half, weight)
    return Windows(cells, bottom, top, np.ones(len(cells))), points


def overlaps(windows: Windows, cells: int) -> Array:
    """(cells, cells) ∫ w₁ w₂ dE, in 1/eV."""
    edges = distinct([windows.low, windows.high])
    height = windows.weight / (windows.high - windows.low)
    # A weight function is the running sum of its steps, at the windows' ends.
    piece = edges.searchsorted(np.concatenate([windows.low, windows.high]))
    order = piece.argsort(kind="stable")
    piece, cell, step = (
        piece[order],
        np.tile(windows.cell, 2)[order],
        np.append(height, -height)[order],
    )
    products, level, open_windows = np.zeros((cells, cells)), np.zeros(cells), np.zeros(cells)
    for part in blocks(len(edges) - 1, _PIECES_AT_ONCE):
        own = slice(*piece.searchsorted([part.start, part.stop]))
        active = np.flatnonzero(open_windows + np.bincount(cell[own], minlength=cells))
        steps = np.zeros((len(active), part.stop - part.start))
        np.add.at(steps, (active.searchsorted(cell[own]), piece[own] - part.start), step[own])
        functions = level[active, None] + steps.cumsum(axis=1)
        products[np.ix_(active, active)] += (
            functions * np.diff(edges[part.start : part.stop + 1]) @ functions.T
        )
        level[active] = functions[:, -1]
        open_windows += np.bincount(cell[own], np.sign(step[own]), cells)
    return products


def for_uneven_weights(flat: Array, spans: Windows, points: Windows, is_merged: BoolArray) -> Array:
    """The covariance of the cells' means, from that of `flat` averages over their `spans`.

    V is taken from that matrix: each element over the overlap of its two spans. `is_merged` says
    which cells have several points. A cell without any window, as of a spectrum, is left as it is.
    """
    even, uneven = overlaps(spans, len(flat)), overlaps(points, len(flat))
    # Spans that barely touch would give V mostly from the covariance that is not white noise.
    size = np.sqrt(np.outer(even.diagonal(), even.diagonal()))
    limit = np.outer(standard_deviations(flat), standard_deviations(flat)) / np.where(
        size > 0, size, 1
    )
    density = np.clip(flat / np.where(even > 0, even, np.inf), -limit, limit)
    whole = flat + density * (uneven - even) * (is_merged | is_merged[:, None])
    root = square_root(whole)  # which drops any negative eigenvalues
    return root @ root.T


def is_overlapped(low: Array, high: Array) -> BoolArray:
    """Which of these ranges have their middle in another one as well."""
    middle = (low + high) / 2
    return np.asarray(np.sort(low).searchsorted(middle) - np.sort(high).searchsorted(middle) > 1)
