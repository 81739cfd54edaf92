"""The yield that follows a scattering, summed order by order.

Let τ_x be the disc's optical depth for the counted reaction, and τ_k that for elastic scattering on
nuclide k. A neutron's chance to give a count is F χ, where F is a flight and χ is the rate at which
its collisions lead to counts. With the mean K_k over the outcomes of a scattering,

    χ = τ_x + Σ_k τ_k K_k F χ,        Y = Σ_k τ_k ∫₀¹ exp(−τ z) (K_k F χ)(z, along the beam) dz

Arrays are (..., 1 + D, B, nodes): a value and then D derivatives of it, for each of B sets.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.experiments.expression import Derivatives, Expression, Rows, union
from bmcfit.experiments.resonances.scattering.flights import FlightTables, TableReader
from bmcfit.experiments.resonances.scattering.transfer import Transfer

_CHUNK, _FEWEST_DIRECTIONS = 60_000, 16
"""Elements of χ that are worked on at once, and derivatives among which a value is shared."""


class FixedSources(NamedTuple):
    """What one unit of each of some further inputs adds, at each node."""

    rates: Array
    """(inputs, modes, nodes) to χ."""
    yields: Array
    """(inputs, nodes) to Y."""


class DiscEquation(NamedTuple):
    """The equation on one discretisation."""

    tables: FlightTables
    transfers: Sequence[Transfer]
    """Each nuclide's: for the directions of `tables.first`, and then for each degree."""
    sources: FixedSources | None = None


class Sweep:
    """The equation at some `inputs`: τ, τ_x, each τ_k, and then those of the sources."""

    def __init__(self, transport: DiscEquation, inputs: Array) -> None:
        self._tables, self._transfers, self._sources = transport
        self._total, self._counted = inputs[:2]
        self._elastic, self._further = np.split(inputs[2:], [len(self._transfers)])
        self._reader = TableReader(self._tables.grid, self._total[0].ravel())
        self._directions = self._tables.first.shape[2]

    def orders(self) -> Iterator[Array]:
        """χ (modes, ...) with no further scattering, with up to one, and so on."""
        source = rates = self._counted[None]
        if self._sources is not None:
            source = np.einsum("imn,idbn->mdbn", self._sources.rates, self._further)
            source[0] += self._counted
        while True:
            yield rates
            flown = self.flown(rates)
            rates = self._summed([self.later_means(each, flown) for each in self._transfers])
            rates[: len(source)] += source

    def flown(self, rates: Array) -> Array:
        """F χ (modes, ...)."""
        return self._applied(self._tables.later, rates)

    def later_means(self, transfer: Transfer, flown: Array) -> Array:
        """K F χ (modes, ...)."""
        degrees = enumerate(self._tables.modes.by_degree(), self._directions)
        return np.concatenate([transfer.means(slice(k, k + 1), flown[None, m]) for k, m in degrees])

    def from_beam(self, rates: Array) -> Array:
        """F χ (directions, a, ...), as a mean across the beam."""
        table = self._tables.first
        flown = self._applied(table.reshape(*table.shape[:2], -1), rates)
        return flown.reshape(*table.shape[2:], *flown.shape[1:])

    def first_means(self, transfer: Transfer, from_beam: Array) -> Array:
        """K F χ (a, ...) along the beam."""
        return transfer.means(slice(0, self._directions), from_beam)

    def entering(self, rates: Array) -> Array:
        """∫₀¹ exp(−τ z) f(z) dz, for the function f with these `rates` (a, ...)."""
        return np.asarray(self._applied(self._tables.entering.swapaxes(1, 2), rates)[0])

    def scattered(self, from_beam: Array) -> Array:
        """Y. `from_beam` is on the nodes that the transfers reach."""
        rates = self._summed([self.first_means(each, from_beam) for each in self._transfers])
        yields = self.entering(rates)
        if self._sources is not None:
            yields += np.einsum("in,idbn->dbn", self._sources.yields, self._further)
        return yields

    def up_to(self, count: int) -> Array:
        """Y of the neutrons that scatter from 1 to `count` times."""
        return self.scattered(self.from_beam(next(islice(self.orders(), count - 1, None))))

    def _summed(self, means: list[Array]) -> Array:
        """Σ τ_k means_k, with Leibniz's rule."""
        for elastic, own in zip(self._elastic, means, strict=True):
            own[:, 1:] *= elastic[0]
            own[:, 1:] += own[:, :1] * elastic[1:]
            own[:, 0] *= elastic[0]
        return sum(means[1:], means[0])

    def _applied(self, table: Array, vectors: Array) -> Array:
        """`vectors` may leave out the last of the table's modes."""
        flat = vectors.reshape(*vectors.shape[:2], -1)
        changes = self._total.reshape(flat.shape[1:])[1:]
        return self._reader(table[:, : len(flat)], flat, changes).reshape(-1, *vectors.shape[1:])


class ScatteredYield(Expression):
    """Y at the nodes, after up to `count` scatterings, for the `inputs` of a `Sweep`."""

    def __init__(self, transport: DiscEquation, count: int, inputs: Sequence[Expression]) -> None:
        self._transport, self._count, self._inputs = transport, count, inputs
        self.rows = union(each.rows for each in inputs)

    def leading(self, count: int) -> Expression:
        inputs = [each.leading(count) for each in self._inputs]
        return ScatteredYield(self._transport, self._count, inputs)

    def value(self, outputs: Array, values: Array) -> Array:
        inputs = np.broadcast_arrays(*(each.value(outputs, values).T for each in self._inputs))
        return np.asarray(self._solved(np.array(inputs, order="C")[:, None])[0].T)

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        pairs = [each.linearise(outputs, jacobian, values) for each in self._inputs]
        places: dict[Rows | None, slice] = {}
        size = 1
        for rows, block in (each for _, derivatives in pairs for each in derivatives):
            if rows not in places:
                places[rows] = slice(size, size + len(block))
                size += len(block)
        inputs = np.zeros((len(pairs), size, values.shape[1], len(pairs[0][0])))
        for own, (value, derivatives) in zip(inputs, pairs, strict=True):
            own[0] = value.T
            for rows, block in derivatives:
                own[places[rows]] += block.swapaxes(1, 2)
        solved = self._solved(inputs).swapaxes(1, 2)
        return solved[0], [(rows, solved[place]) for rows, place in places.items()]

    def _solved(self, inputs: Array) -> Array:
        _, size, batch, nodes = inputs.shape
        room = _CHUNK // (nodes * len(self._transport.tables.modes.degree))
        directions = blocks(size - 1, max(room, _FEWEST_DIRECTIONS)) or [slice(0, 0)]
        result = np.empty(inputs.shape[1:])
        for sets in blocks(batch, max(room // size, 1)):
            for part in directions:
                own = np.append(0, 1 + np.arange(size - 1)[part])
                sweep = Sweep(self._transport, inputs[:, :, sets].take(own, axis=1))
                result[own, sets] = sweep.up_to(self._count)
        return result
