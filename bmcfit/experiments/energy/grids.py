"""The energies at which a model computes a cross section, and how others follow from them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.experiments.energy.quadrature import Quadrature, coordinate, energy_at
from bmcfit.experiments.expression import Derivatives, Expression, Linear, Outputs
from bmcfit.formats.units import SAME_ENERGY

if TYPE_CHECKING:
    from bmcfit.models.panels import Panels

BLOCK = 4096
"""Points whose rows of a matrix are made at once."""
MAX_MATRIX = 8_000_000
"""A matrix with more elements is made again, block by block, each time that it is used."""


class ExactGrid:
    """The very energies that are needed."""

    def __init__(self, energies: Array) -> None:
        self.energies = energies
        """Distinct and ascending."""

    def read(self, quadrature: Quadrature, offset: int) -> Expression:
        """The quadrature's sums, if this grid's cross sections start at output `offset`."""
        nodes = np.searchsorted(self.energies, quadrature.energies)
        used = np.bincount(nodes) > 0
        place_among_used = np.cumsum(used) - 1
        selection = Selection(quadrature, place_among_used[nodes])
        return Linear(selection, Outputs(np.flatnonzero(used) + offset))


class PanelGrid(ExactGrid):
    """For a model that has levels: the nodes of panels, and then some `exact` energies."""

    def __init__(self, panels: "Panels", exact: Array) -> None:
        super().__init__(np.append(panels.nodes**2, exact))
        self.panels, self.exact = panels, exact

    def read(self, quadrature: Quadrature, offset: int) -> Expression:
        return ExactGrid(self.exact).read(quadrature, offset + self.panels.size)


class StraightGrid:
    """Two energies between each kink and the next, for a model that is a straight line there."""

    def __init__(self, kinks: Array, needed: Array) -> None:
        self._kinks = kinks[np.append(True, np.diff(kinks) > 10 * SAME_ENERGY * kinks[1:])]
        pieces = np.flatnonzero(np.bincount(self._piece(needed)))
        self.energies = self._nodes(pieces).ravel()

    def _piece(self, energies: Array) -> IntArray:
        """A kink belongs to the piece above it."""
        return np.searchsorted(self._kinks[1:-1], energies * (1 + SAME_ENERGY), side="right")

    def _nodes(self, pieces: IntArray) -> Array:
        low, high = self._kinks[pieces, None], self._kinks[pieces + 1, None]
        return np.asarray(low + (high - low) * np.array([0.25, 0.75]))

    def read(self, quadrature: Quadrature, offset: int) -> Expression:
        """The quadrature's sums, if this grid's cross sections start at output `offset`."""
        energies, weights, starts = quadrature
        nodes = self._nodes(self._piece(energies))
        upper = weights * (energies - nodes[:, 0]) / (nodes[:, 1] - nodes[:, 0])
        shares = np.column_stack([weights - upper, upper])
        moved = Quadrature(nodes.ravel(), shares.ravel(), 2 * starts)
        return ExactGrid(self.energies).read(moved, offset)


class Selection:
    """A quadrature as a sparse operator, whose energy number q is feature `index[q]`."""

    def __init__(self, quadrature: Quadrature, index: IntArray) -> None:
        self._quadrature, self._index = quadrature, index
        self.width = int(index.max()) + 1

    def __call__(self, features: Array) -> Array:
        return self._quadrature.sum(features[..., self._index, :])

    def block(self, points: slice) -> Array:
        part = self._quadrature.part(points)
        index = self._index[self._quadrature.starts[points.start] :][: len(part.energies)]
        cells = part.spread(np.arange(part.points) * self.width) + index
        sums = np.bincount(cells, part.weights, part.points * self.width)
        return np.asarray(sums, float).reshape(-1, self.width)


class Segment(NamedTuple):
    """`size` Chebyshev nodes from `low` to `high`, with no threshold between these."""

    threshold: float
    """The last one below the segment, or 0."""
    low: float
    high: float
    size: int

    def _frame(self) -> tuple[float, float]:
        """The centre and half width in the coordinate."""
        start, stop = coordinate(np.array([self.low, self.high]), self.threshold)
        return (start + stop) / 2, max((stop - start) / 2, 1e-7)

    def nodes(self) -> Array:
        centre, half = self._frame()
        return energy_at(centre + half * np.cos(_angles(self.size)), self.threshold)[0]

    def polynomials(self, energies: Array) -> Array:
        """Chebyshev's T_k at these energies, (size, Q)."""
        centre, half = self._frame()
        table = np.ones((self.size, len(energies)))
        if self.size > 1:
            table[1] = (coordinate(energies, self.threshold) - centre) / half
            twice = 2 * table[1]
            # T_k = 2x T_(k−1) − T_(k−2)
            for k in range(2, self.size):
                np.subtract(twice * table[k - 1], table[k - 2], out=table[k])
        return table

    def slopes(self, energies: Array) -> Array:
        """dT_k/dE, (size, Q), from T_k′ = 2k (T_(k−1) + T_(k−3) + ...), with T_0 halved."""
        degree = np.arange(self.size)
        gap = degree[:, None] - degree
        derivative = np.where((gap > 0) & (gap % 2 == 1), 2.0 * degree[:, None], 0.0)
        derivative[:, 0] /= 2
        stretch = energy_at(coordinate(energies, self.threshold), self.threshold)[1]
        stretch = np.where(stretch > 0, stretch, np.inf) * self._frame()[1]
        slopes: Array = derivative @ self.polynomials(energies) / stretch
        return slopes


@cache
def transform(size: int) -> Array:
    """The matrix from values f_j at the nodes to coefficients: c_k = (2/n) Σ f_j cos(k φ_j)."""
    matrix: Array = np.cos(np.outer(np.arange(size), _angles(size))) * (2 / size)
    matrix[0] /= 2
    return matrix


def _angles(size: int) -> Array:
    return np.pi * (np.arange(size, 0, -1) - 0.5) / size


class ChebyshevGrid:
    """A polynomial through a few nodes between each threshold and the next."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = tuple(segments)
        self.starts = np.cumsum([0, *(segment.size for segment in segments)]).tolist()
        self._edges = np.array([segment.threshold for segment in segments[1:]])

    @cached_property
    def energies(self) -> Array:
        return np.concatenate([segment.nodes() for segment in self.segments])

    def read(self, quadrature: Quadrature, offset: int) -> Expression:
        """The quadrature's sums, if this grid's cross sections start at output `offset`."""
        ends = quadrature.energies.min(), quadrature.energies.max()
        first, last = np.searchsorted(self._edges, ends).tolist()
        nodes = slice(offset + self.starts[first], offset + self.starts[last + 1])
        reached = ChebyshevGrid(self.segments[first : last + 1])
        return Linear(Interpolation(reached, quadrature), Outputs(nodes))

    def basis(self, energies: Array, *, slopes: bool = False) -> Array:
        """The (Q, nodes) matrix that gives the function, or its slope, at these energies."""
        basis = np.zeros((len(energies), self.starts[-1]))
        owner = np.searchsorted(self._edges, energies)
        for index, segment in enumerate(self.segments):
            inside = np.flatnonzero(owner == index) if len(self.segments) > 1 else slice(None)
            table = (segment.slopes if slopes else segment.polynomials)(energies[inside])
            nodes = slice(self.starts[index], self.starts[index + 1])
            basis[inside, nodes] = table.T @ transform(segment.size)
        return basis


def grid_between(
    low: float, high: float, thresholds: Sequence[float], fewest: float, per_width: float
) -> ChebyshevGrid:
    """Segments that have `fewest` nodes, and `per_width` more for each unit of their coordinate."""
    segments = []
    for threshold, ceiling in pairwise([0.0, *thresholds, math.inf]):
        if threshold < high and low <= ceiling:
            ends = max(low, threshold), min(high, ceiling)
            width = float(np.ptp(coordinate(np.array(ends), threshold)))
            size = math.ceil(fewest + per_width * width) if width else 1
            segments.append(Segment(threshold, *ends, size))
    return ChebyshevGrid(segments)


class Interpolation:
    """A quadrature as an operator on a function's values at the nodes of a grid."""

    def __init__(self, grid: ChebyshevGrid, quadrature: Quadrature) -> None:
        self._grid, self._quadrature = grid, quadrature
        self.width: int = grid.starts[-1]

    def __call__(self, features: Array) -> Array:
        if self._quadrature.points * self.width <= MAX_MATRIX:
            return self._matrix @ features
        return np.concatenate([block @ features for block in self._blocks()], axis=-2)

    def block(self, points: slice) -> Array:
        part = self._quadrature.part(points)
        return part.sum(self._grid.basis(part.energies))

    @cached_property
    def _matrix(self) -> Array:
        return np.concatenate(list(self._blocks()))

    def _blocks(self) -> Iterator[Array]:
        return (self.block(points) for points in blocks(self._quadrature.points, BLOCK))


class Shifted(Expression):
    """A cross section at `energies` times a variable: the energy scale."""

    def __init__(self, grid: ChebyshevGrid, offset: int, energies: Array, scale: int) -> None:
        self._grid, self._energies = grid, energies[:, None]
        self._nodes = slice(offset, offset + grid.starts[-1])
        self.rows = (scale,)

    def value(self, outputs: Array, values: Array) -> Array:
        result: Array = np.einsum("qbk,kb->qb", self._basis(values), outputs[self._nodes])
        return result

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        basis, nodes = self._basis(values), outputs[self._nodes]
        slope = np.einsum("qbk,kb->qb", self._basis(values, slopes=True), nodes)
        return np.einsum("qbk,kb->qb", basis, nodes), [
            (None, np.einsum("qbk,pkb->pqb", basis, jacobian[:, self._nodes])),
            (self.rows, (slope * self._energies)[None]),
        ]

    def _basis(self, values: Array, *, slopes: bool = False) -> Array:
        energies = self._energies * values[self.rows[0]]
        return self._grid.basis(energies.ravel(), slopes=slopes).reshape(*energies.shape, -1)


Grid = ExactGrid | StraightGrid | ChebyshevGrid
