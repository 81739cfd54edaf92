"""Averages over energy bins, as weighted sums of a function at fixed energies."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from bmcfit.arrays import Array, IntArray, gauss_legendre, pairs_within

AnyArray = TypeVar("AnyArray", Array, IntArray)

CUSP_WIDTH = 0.02
"""Up to this fraction of a threshold above it, the coordinate goes as √(E − threshold)."""
WIDEST = (1e-4, 0.01, 0.1, 0.25, 0.5)
"""The widest piece, in the coordinate, on which 1, 2, ... points average a smooth σ to 1e-8."""
STRUCTURE_POINTS = 3
"""The fewest points on a piece of any other σ. They give 1e-4 over half a resonance's width."""


def coordinate(energy: Array, threshold: float) -> Array:
    """A variable in which cross sections are smooth above `threshold`, which is 0 if there is none.

    It is ln E, or else 2 asinh √((E − threshold)/w): a square root at first, and then a logarithm.
    """
    if not threshold:
        return np.log(energy)
    return 2 * np.arcsinh(np.sqrt(np.maximum(energy / threshold - 1, 0) / CUSP_WIDTH))


def energy_at(x: Array, threshold: float) -> tuple[Array, Array]:
    """E and dE/dx at these values of the coordinate."""
    if not threshold:
        energy = np.exp(x)
        return energy, energy
    width = CUSP_WIDTH * threshold
    return threshold + width * np.sinh(x / 2) ** 2, width / 2 * np.sinh(x)


class Quadrature(NamedTuple):
    """One weighted sum for each point, over a run of consecutive energies."""

    energies: Array
    """(Q,) in eV"""
    weights: Array
    starts: IntArray
    """(points + 1,) where each point's run starts, and then Q."""

    @property
    def points(self) -> int:
        return len(self.starts) - 1

    def sum(self, function: Array) -> Array:
        """The sums (..., points, B) of a function given at the energies, (..., Q, B)."""
        weighted = function * self.weights[:, None]
        if len(self.weights) == self.points:
            return weighted
        return np.add.reduceat(weighted, self.starts[:-1], axis=-2)

    def integrate(self, function: Callable[[Array], Array]) -> Array:
        """The sums (points,) of a function of energy."""
        return self.sum(function(self.energies)[:, None])[:, 0]

    def spread(self, by_point: AnyArray) -> AnyArray:
        """Each point's number, repeated for each of its energies."""
        return np.repeat(by_point, np.diff(self.starts))

    def scaled(self, factor: Array) -> "Quadrature":
        """The sums of `factor` (Q,) times the function."""
        return self._replace(weights=self.weights * factor)

    def normalised(self) -> "Quadrature":
        """The same with each point's weights summing to 1."""
        return self.scaled(1 / self.spread(self.integrate(np.ones_like)))

    def part(self, points: slice) -> "Quadrature":
        first, last, _ = points.indices(self.points)
        run = slice(self.starts[first], self.starts[last])
        starts = self.starts[first : last + 1] - self.starts[first]
        return Quadrature(self.energies[run], self.weights[run], starts)


def at(energies: Array) -> Quadrature:
    """The function's own values at these energies."""
    return Quadrature(energies, np.ones(len(energies)), np.arange(len(energies) + 1))


def averages(
    low: Array,
    high: Array,
    thresholds: Sequence[float] = (),
    kinks: Array | None = None,
    fewest: int = 1,
) -> Quadrature:
    """Means from `low` to `high` with flat weight in energy; the value itself where they are equal.

    The function may vary as √(E − threshold) above a threshold, and have a kink or jump at `kinks`.
    Each piece between these gets at least `fewest` Gauss-Legendre points.
    """
    if np.array_equal(low, high):
        return at(low)
    origins = np.array([0.0, *thresholds])
    cuts = origins if kinks is None else np.sort(np.concatenate([origins, kinks]))
    owner, begin, end = cut_into_pieces(low, high, cuts)
    interval = np.searchsorted(origins, begin, side="right") - 1
    parts = []
    for index in np.flatnonzero(np.bincount(interval)):
        pieces = np.flatnonzero(interval == index)
        piece, energies, weights = _gauss(begin[pieces], end[pieces], origins[index], fewest)
        parts.append((owner[pieces][piece], energies, weights))
    owner, energies, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(owner, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(owner))])
    return Quadrature(energies[order], weights[order], starts).normalised()


def cut_into_pieces(low: Array, high: Array, cuts: Array) -> tuple[IntArray, Array, Array]:
    """Bins cut into pieces: the bin that each belongs to, and its two ends."""
    first = np.searchsorted(cuts, low, side="right")
    owner, above = pairs_within(first, np.maximum(np.searchsorted(cuts, high), first) + 1)
    edges = np.append(cuts, np.inf)
    return owner, np.maximum(low[owner], edges[above - 1]), np.minimum(high[owner], edges[above])


def _gauss(
    begin: Array, end: Array, threshold: float, fewest: int
) -> tuple[IntArray, Array, Array]:
    """Points for ∫ dE over pieces above one threshold: each one's piece, energy and weight."""
    start = coordinate(begin, threshold)
    width = coordinate(end, threshold) - start
    counts = np.maximum(np.ceil(width / WIDEST[-1]), 1).astype(np.intp)
    piece, step = pairs_within(0 * counts, counts)
    width = (width / counts)[piece]
    rule = np.searchsorted(WIDEST[:-1], width)
    rule = np.where(width > 0, np.maximum(rule, fewest - 1), rule)
    panel, node = pairs_within(0 * rule, rule + 1)
    abscissas, weights = _legendre()[:, rule[panel], node]
    piece, width = piece[panel], width[panel]
    energies, slope = energy_at(start[piece] + width * (step[panel] + abscissas), threshold)
    # A point keeps its energy to the last bit, and gets a weight that can be normalised.
    flat = width == 0
    tiny = np.finfo(float).eps
    return (
        piece,
        np.where(flat, begin[piece], energies),
        np.where(flat, tiny, weights * width * slope),
    )


@cache
def _legendre() -> Array:
    """The rules for the WIDEST pieces, (2, points − 1, point)."""
    table = np.zeros((2, len(WIDEST), len(WIDEST)))
    for points in range(1, len(WIDEST) + 1):
        table[:, points - 1, :points] = gauss_legendre(points)
    return table
