"""The yield that follows a scattering, summed order by order.

Let τ_x be the disc's optical depth for the counted reaction, and τ_k that for elastic scattering on
nuclide k. A neutron's chance to give a count is F χ, where F is a flight and χ is the rate at which
its collisions lead to counts. With the mean K_k over the outcomes of a scattering,

    χ = τ_x + Σ_k τ_k K_k F χ,        Y = Σ_k τ_k ∫₀¹ exp(−τ z) (K_k F χ)(z, along the beam) dz

Arrays are (nodes, B, 1 + D, ...): for each of B sets, a value and then D derivatives of it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.experiments.expression import Derivatives, Expression, Rows, union
from bmcfit.experiments.resonances.scattering.flights import FlightTables, TableReader
from bmcfit.experiments.resonances.scattering.transfer import Transfer

_CHUNK = 60_000
"""Elements of χ that are worked on at once, so that they stay in the cache."""


class Transport:
    """The equation on one discretisation. Its `depths` are τ, τ_x and each τ_k, in that order."""

    def __init__(self, tables: FlightTables, transfers: Sequence[Transfer]) -> None:
        """Each transfer is for the directions of `tables.first`, and then for each degree."""
        self.tables, self._degrees = tables, tables.modes.by_degree()
        self._first = tables.first.reshape(*tables.first.shape[:2], -1)
        count = tables.first.shape[2]
        self._from_beam = [
            [(rows, nodes, w[..., :count].reshape(len(w), -1)) for rows, nodes, w in each.blocks]
            for each in transfers
        ]
        self._of_degree = [
            [(r, n, np.moveaxis(w[..., count:], -1, 0).copy()) for r, n, w in each.blocks]
            for each in transfers
        ]

    def orders(self, depths: Array, reader: TableReader) -> Iterator[Array]:
        """χ (nodes, B, 1 + D, modes) with no further scattering, with up to one, and so on."""
        rates = depths[1][..., None]
        while True:
            yield rates
            flown = _flown(self.tables.later, rates, depths[0], reader)
            flown = np.ascontiguousarray(np.moveaxis(flown, -1, 1))
            rates, means = np.zeros(flown.shape), np.empty(flown.shape)
            for elastic, kernel in zip(depths[2:], self._of_degree, strict=True):
                for degree, modes in enumerate(self._degrees):
                    source = flown[:, modes].reshape(len(flown), -1)
                    target = means[:, modes].reshape(len(flown), -1)
                    for rows, nodes, weights in kernel:
                        np.matmul(weights[degree], source[nodes], out=target[rows])
                rates += _product(elastic[:, None], means)
            rates[:, 0] += depths[1]
            rates = np.moveaxis(rates, 1, -1)

    def reader(self, depths: Array) -> TableReader:
        return TableReader(self.tables.grid, depths[0, :, :, 0].ravel())

    def scattered(self, depths: Array, rates: Array, reader: TableReader) -> Array:
        """Y (nodes, B, 1 + D) for these `rates` χ."""
        return self.at_sites(depths, self.chances(depths, rates, reader), reader)

    def chances(self, depths: Array, rates: Array, reader: TableReader) -> Array:
        """F χ from the beam, as (nodes, directions, a, B, 1 + D)."""
        flown = _flown(self._first, rates, depths[0], reader)
        shape = len(flown), *self.tables.first.shape[2:], *flown.shape[1:3]
        return np.ascontiguousarray(np.moveaxis(flown, -1, 1)).reshape(shape)

    def at_sites(self, depths: Array, chances: Array, reader: TableReader) -> Array:
        """Y at the rows of the transfers, to which the `depths` and the `reader` belong."""
        one = np.zeros((*depths.shape[1:], 1))
        one[:, :, 0] = 1
        entering = np.moveaxis(_flown(self.tables.entering, one, depths[0], reader), -1, 1)
        rates, means = np.zeros(entering.shape), np.empty(entering.shape)
        target = means.reshape(len(means), -1)
        for elastic, kernel in zip(depths[2:], self._from_beam, strict=True):
            for rows, nodes, weights in kernel:
                np.matmul(weights, chances[nodes].reshape(weights.shape[1], -1), out=target[rows])
            rates += _product(elastic[:, None], means)
        return np.asarray(_product(entering, rates).sum(1))

    def up_to(self, count: int, depths: Array) -> Array:
        """Y (nodes, B, 1 + D) of the neutrons that scatter from 1 to `count` times."""
        reader = self.reader(depths)
        return self.scattered(
            depths, next(islice(self.orders(depths, reader), count - 1, None)), reader
        )


def _product(left: Array, right: Array) -> Array:
    """With Leibniz's rule along the last axis."""
    product = left[..., :1] * right
    if product.shape[-1] > 1:
        product[..., 1:] += left[..., 1:] * right[..., :1]
    return product


def _flown(table: Array, vectors: Array, total: Array, reader: TableReader) -> Array:
    """A table at τ = `total`, times `vectors` (nodes, B, 1 + D, k) of the first k modes."""
    table, flat = table[:, : vectors.shape[-1]], vectors.reshape(-1, *vectors.shape[2:])
    result = reader(table, flat)
    if flat.shape[1] > 1:
        result[:, 1:] += reader.slope(table, flat[:, :1]) * total.reshape(len(flat), -1, 1)[:, 1:]
    return result.reshape(*vectors.shape[:3], -1)


class ScatteredYield(Expression):
    """Y at the nodes, after up to `count` scatterings, for the optical `depths` at the nodes."""

    def __init__(self, transport: Transport, count: int, depths: Sequence[Expression]) -> None:
        self._transport, self._count, self._depths = transport, count, depths
        self.rows = union(each.rows for each in depths)

    def leading(self, count: int) -> Expression:
        depths = [each.leading(count) for each in self._depths]
        return ScatteredYield(self._transport, self._count, depths)

    def value(self, outputs: Array, values: Array) -> Array:
        depths = np.broadcast_arrays(*(each.value(outputs, values) for each in self._depths))
        return self._solved(np.array(depths)[..., None])[..., 0]

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        pairs = [each.linearise(outputs, jacobian, values) for each in self._depths]
        places: dict[Rows | None, slice] = {}
        size = 1
        for rows, block in (each for _, derivatives in pairs for each in derivatives):
            if rows not in places:
                places[rows] = slice(size, size + len(block))
                size += len(block)
        depths = np.zeros((len(pairs), len(pairs[0][0]), values.shape[1], size))
        for own, (value, derivatives) in zip(depths, pairs, strict=True):
            own[..., 0] = value
            for rows, block in derivatives:
                own[..., places[rows]] += np.moveaxis(block, 0, -1)
        solved = np.moveaxis(self._solved(depths), -1, 0)
        return solved[0], [(rows, solved[place]) for rows, place in places.items()]

    def _solved(self, depths: Array) -> Array:
        _, nodes, batch, size = depths.shape
        room = max(_CHUNK // (nodes * len(self._transport.tables.modes.degree)), 1)
        directions = blocks(size - 1, max(room, 16)) or [slice(0, 0)]
        result = np.empty(depths.shape[1:])
        for sets in blocks(batch, max(room // size, 1)):
            for part in directions:
                own = np.append(0, 1 + np.arange(size - 1)[part])
                result[:, sets, own] = self._transport.up_to(self._count, depths[:, :, sets, own])
        return result
