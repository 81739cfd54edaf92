"""What one flight makes of the modes, as tables in the disc's optical depth τ = n σ_t.

A flight from x along Ω takes a function f to  (F f)(x, Ω) = ∫ exp(−τ s) f(x + sΩ, Ω) ds,  with the
integral up to the disc's surface. F depends on the energy only through τ.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, blocks, gauss_legendre
from bmcfit.experiments.resonances.scattering.modes import (
    DepthFunctions,
    Directions,
    DiscModes,
    LateralFunctions,
    graded,
    harmonics,
)
from bmcfit.experiments.shielding.sample import Disc

_HEADROOM = 8.0
"""The tables go on to this multiple of the largest typical τ. Beyond that, they fall as 1/τ."""
_DEEPEST = 1e5
"""A guard: no layer is resolved that is thinner than a free path at this τ."""
_STEP, _DEGREE = 0.8, 4
"""The pieces of the tables in ln τ, and their polynomials. Tuned to err by under 10⁻⁵."""
_KNOTS = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
_FROM_POWERS = np.linalg.inv(np.vander(_KNOTS, increasing=True))
_FINE_DIRECTIONS = 64
_CACHED, _FEWEST_COLUMNS = 20_000, 128
"""Elements and depths to which a table is applied at once. They steer only the effort."""


class OpticalDepths(NamedTuple):
    """(1 + τ) times a table is a polynomial on each of so many even `pieces` of ln(τ + thin)."""

    thin: float
    step: float
    pieces: int

    @classmethod
    def up_to(cls, deepest: float, disc: Disc, level: int) -> "OpticalDepths":
        thin, step = 1 / (1 + 2 * disc.radius), _STEP / (1 + level / 2)
        return cls(thin, step, math.ceil(math.log1p(_HEADROOM * max(deepest, 1.0) / thin) / step))

    @property
    def nodes(self) -> Array:
        """Neighbouring pieces share a node, so that the tables are continuous."""
        steps = np.append(np.add.outer(np.arange(self.pieces), _KNOTS[:-1]), self.pieces)
        return np.asarray(self.thin * np.expm1(self.step * steps))


class TableReader:
    """Applies tables at some optical depths (N,), which are grouped by their piece for speed."""

    def __init__(self, grid: OpticalDepths, depths: Array) -> None:
        self._grid = grid
        steps = np.log1p(np.maximum(depths, 0) / grid.thin) / grid.step
        piece = np.fmin(steps, grid.pieces - 1).astype(np.int16)
        self._order = order = piece.argsort(kind="stable")
        self._back = np.empty_like(order)
        self._back[order] = np.arange(len(order))
        ends = np.append(0, np.bincount(piece).cumsum()).tolist()
        self._pieces = [(k, *own) for k, own in enumerate(pairwise(ends))]
        self._depths = np.maximum(depths[order], 0)
        self._within = np.minimum(steps - piece, 1)[order]
        self._powers = np.ones((_DEGREE + 1, len(depths)))
        for k in range(_DEGREE):
            np.multiply(self._powers[k], self._within, out=self._powers[k + 1])
        self._weights = _FROM_POWERS.T @ self._powers / (1 + self._depths)

    @cached_property
    def _slopes(self) -> Array:
        by_step = (_FROM_POWERS[1:].T * np.arange(1, _DEGREE + 1)) @ self._powers[:-1]
        rates = (self._within < 1) / (self._grid.step * (self._depths + self._grid.thin))
        return np.asarray(
            (by_step * rates - self._weights) * ((self._depths > 0) / (1 + self._depths))
        )

    def __call__(self, table: Array, vectors: Array, changes: Array) -> Array:
        """(out, 1 + D, N) the `table` (nodes, in, out) times `vectors` (in, 1 + D, N).

        Each value is followed by D derivatives, and those of τ are the `changes` (D, N).
        """
        size, count = table.shape[2], vectors.shape[1]
        vectors, changes = vectors.take(self._order, axis=-1), changes.take(self._order, axis=-1)
        result = np.empty((size, count, len(self._order)))
        step = max(_CACHED // (count * len(vectors)), _FEWEST_COLUMNS)
        parts = (
            (piece, slice(start, min(start + step, last)))
            for piece, first, last in self._pieces
            for start in range(first, last, step)
        )
        for piece, own in parts:
            matrix = table[_DEGREE * piece :][: _DEGREE + 1].reshape(-1, size).T
            spread = self._weights[:, None, None, own] * vectors[..., own]
            by_direction = spread.reshape(matrix.shape[1], count, -1).swapaxes(0, 1)
            np.matmul(matrix, by_direction, out=result[..., own].swapaxes(0, 1))
            if count > 1:
                spread = self._slopes[:, None, own] * vectors[:, 0, own]
                slope = matrix @ spread.reshape(matrix.shape[1], -1)
                result[:, 1:, own] += slope[:, None] * changes[:, own]
        return result.take(self._back, axis=-1)


class FlightTables(NamedTuple):
    """Each table has the nodes of `grid` along its first axis, and holds the factor 1 + τ."""

    grid: OpticalDepths
    modes: DiscModes
    entering: Array
    """(nodes, 1, a) ∫ exp(−τ z) Z_a(z) dz, along the beam."""
    first: Array
    """(nodes, modes, directions, a) the beam's mean of Z_a F f, for each mode f."""
    later: Array
    """(nodes, modes, modes) the disc's mean of g F f, for each mode f and then each mode g."""


def flight_tables(disc: Disc, deepest: float, level: int) -> FlightTables:
    """For optical depths up to about `deepest`. Each further `level` is finer in all respects."""
    # Rounded, so that the steps of a fit share their tables. Finer ones are too large to keep.
    rounded = 2.0 ** round(math.log2(min(max(deepest, 0.5), _DEEPEST)))
    return (_tables if level else _kept_tables)(disc, rounded, level)


def _tables(disc: Disc, deepest: float, level: int) -> FlightTables:
    directions = Directions.in_disc(disc, level)
    grid = OpticalDepths.up_to(deepest, disc, level)
    depth, lateral = DepthFunctions(deepest, level), LateralFunctions(disc, deepest, level)
    modes, taus = DiscModes.of(depth, lateral, level), grid.nodes
    shortest = 1 / taus[-1]

    cosines = directions.at(directions.nodes)[0]
    forward = cosines[: directions.per_side]
    sines = np.sqrt(1 - forward**2)
    longest = np.minimum(1 / forward, 2 * disc.radius / sines)
    count = math.ceil(12 + 2.5 * math.asinh(longest.max() / shortest)) + 6 * level
    paths, lengths = graded(longest, shortest, count)
    # Of shapes (direction, path, τ), (direction, a, b, path) and (direction, path, ...).
    surviving = np.exp(-paths[..., None] * taus) * lengths[..., None] * (1 + taus)
    along = np.moveaxis(depth.overlaps(paths * forward[:, None]), 1, -1).copy()
    shifts = paths * sines[:, None]
    across, from_beam = _at_each(lateral.overlaps, shifts), _at_each(lateral.from_beam, shifts)

    def integral(sideways: Array, rows: int, columns: int) -> Array:
        """(direction, a, b, τ) over the path. A backward flight is a forward one in reverse."""
        both = np.array([along[:, :rows, :columns], along[:, :columns, :rows].swapaxes(1, 2)])
        inner = both.reshape(2, len(paths), -1, count) * sideways[:, None]
        return np.asarray(inner @ surviving).reshape(len(cosines), rows, columns, -1)

    nodes, gauss = gauss_legendre(_FINE_DIRECTIONS)
    t = np.append(nodes, -nodes)
    fine, slopes = directions.at(t)
    means = directions.basis(t) * (np.tile(gauss, 2) * slopes / 2)[:, None]
    degree, size = int(modes.degree[-1]), len(modes.degree)
    # For each L_c: its modes, and their Θ_lm at the fine directions and at the nodes.
    own = [np.flatnonzero(modes.lateral == c) for c in range(len(lateral.orders))]
    at_fine, at_nodes = (
        [harmonics(mu, m, degree) for m in lateral.orders.tolist()] for mu in (fine, cosines)
    )
    first = np.empty((len(taus), size, len(cosines), depth.count))
    later = np.empty((len(taus), size, size))
    for d, source in enumerate(own):
        b, k = modes.depth[source], modes.degree[source]
        flown = integral(from_beam[..., d], depth.count, b.max() + 1)[:, :, b]
        first[:, source] = (flown * at_nodes[d][:, None, k, None]).transpose(3, 2, 0, 1)
        row = np.empty((len(source), size, len(taus)))
        for c, target in enumerate(own):
            a, j = modes.depth[target], modes.degree[target]
            products = at_fine[d][:, : k[-1] + 1, None] * at_fine[c][:, None, : j[-1] + 1]
            flown = integral(across[..., c, d], a.max() + 1, b.max() + 1)
            part = np.tensordot(np.tensordot(means, products, (0, 0)), flown, (0, 0))
            row[:, target] = part[k[:, None], j, a, b[:, None]]
        later[:, source] = np.moveaxis(row, -1, 0)

    z, weights = graded(1.0, shortest, count)
    entering = (np.exp(-np.outer(taus, z)) * weights * (1 + taus[:, None])) @ depth(z)
    return FlightTables(grid, modes, entering[:, None], first, later)


_kept_tables = lru_cache(maxsize=4)(_tables)


def _at_each(function: Callable[[Array], Array], shifts: Array) -> Array:
    """A few at a time, so that its quadrature stays in the cache."""
    values = np.concatenate([function(shifts.ravel()[part]) for part in blocks(shifts.size, 32)])
    return values.reshape(*shifts.shape, *values.shape[1:])
