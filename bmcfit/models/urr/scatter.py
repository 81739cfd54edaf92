"""How the true averages over bins scatter about the model's, since a bin holds few resonances.

Bins are cut into pieces, in each of which the A and M of `amplitudes` are constant. For the pieces
[a₁, b₁] and [a₂, b₂], let [[q]] = q(b₂ − a₁) + q(a₂ − b₁) − q(b₂ − b₁) − q(a₂ − a₁). The integrals
of two cross sections over them have the covariance

      Re(A₁ A₂†) [[|ε|]]/2                            the areas of the levels in the overlap
    + Im(A₁ A₂†) [[ε ln|ε|]]/π                        their interference with potential scattering
    + Re(M₁ M₂†) [[ln(ε₀² + κD|ε| + ε²)]]/2π²         the number of levels, in the GOE

The first two lines are one positive semi-definite kernel times another, and so is the third.
Their sum is therefore positive semi-definite for any pieces.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, IntArray, blocks, distinct
from bmcfit.models.base import Bins, Reaction, Shielded
from bmcfit.models.urr.amplitudes import Amplitudes
from bmcfit.models.urr.inputs import Inputs

_KAPPA = (0.113 * np.pi) ** 2
"""With it, the number of levels in a width w ≪ D has Poisson's variance, w/D."""
_PIECE = 0.04
"""The widest piece, in ln E. V at its middle is then within 3e-4 of the mean of E^(−3/2)."""
_ABOVE_THRESHOLD = 1 + np.append(0, 1e-3 * 1.25 ** np.arange(24))
"""More cuts, as multiples of a threshold, up to where they are as far apart as the others."""
_CACHED_PAIRS = 2**14
"""Pairs of pieces that are worked on at once."""


class _Edges(NamedTuple):
    """The ends of consecutive pieces, as (..., P + 1) each."""

    energy: Array
    half_repulsion: Array
    """ε₀²/2"""
    poisson: Array
    """κ ∫ D dE"""


class _Pieces(NamedTuple):
    """The P pieces of one reaction's n bins."""

    edges: _Edges
    amplitude: ComplexArray
    mean: ComplexArray
    """(P, p) and (P, states)"""
    first: IntArray
    last: IntArray
    """(n,) each: the edges at which the bins start and end."""


class ResonanceScatter:
    """The Scatter of a `urr` model, at one set of values."""

    def __init__(self, inputs: Mapping[str, Inputs], with_partials: Collection[str]) -> None:
        self._inputs, self._with_partials = inputs, with_partials
        self._tables: dict[str, Amplitudes] = {}

    def covariance(self, bins: Sequence[Bins]) -> Array:
        reactions = list(dict.fromkeys(each.reaction for each in bins if len(each.low)))
        low = np.concatenate([np.empty(0), *(each.low for each in bins)])
        high = np.concatenate([np.empty(0), *(each.high for each in bins)])
        sizes = [len(each.low) for each in bins]
        covariance = np.zeros((len(low), len(low)))
        for own in _by_nuclide(reactions):
            rows = [
                np.flatnonzero(np.repeat([each.reaction == reactions[k] for each in bins], sizes))
                for k in own
            ]
            joined = np.concatenate(rows)
            table, cuts = self._table([reactions[k] for k in own], low[joined], high[joined])
            pieces = [
                _cut(table, cuts, reactions[k], *_broadened(table, low[at], high[at]))
                for k, at in zip(own, rows, strict=True)
            ]
            for i, j in combinations_with_replacement(range(len(own)), 2):
                block = _between(pieces[i], pieces[j])
                if i == j:
                    block = (block + block.T) / 2
                else:
                    covariance[np.ix_(rows[j], rows[i])] = block.T
                covariance[np.ix_(rows[i], rows[j])] = block
        return covariance

    def within(self, reactions: Sequence[Reaction | Shielded], low: Array, high: Array) -> Array:
        covariance = np.zeros((len(low), len(reactions), len(reactions)))
        for own in _by_nuclide(reactions if len(low) else ()):
            chosen, columns = [reactions[k] for k in own], np.array(own)
            table, cuts = self._table(chosen, low, high)
            for rows, edges in _each_cut(cuts, *_broadened(table, low, high)):
                covariance[np.ix_(rows, columns, columns)] = _within(table, chosen, edges)
        return covariance

    def _table(
        self, reactions: Sequence[Reaction | Shielded], low: Array, high: Array
    ) -> tuple[Amplitudes, Array]:
        """One nuclide's amplitudes over these bins, and the energies at which every bin is cut."""
        nuclide = reactions[0].nuclide
        shielded = list(dict.fromkeys(each for each in reactions if isinstance(each, Shielded)))
        # The margin leaves a node beyond each end.
        start, end = low.min() / 1.2, high.max() * 1.2
        partials = nuclide in self._with_partials
        table = self._tables.get(nuclide)
        if table is None or not table.covers(shielded, start, end):
            table = Amplitudes(self._inputs[nuclide], partials, shielded, start, end)
            self._tables[nuclide] = table
        even = np.exp(_PIECE * np.arange(np.log(start) // _PIECE, np.log(end) / _PIECE))
        return table, distinct([even, np.outer(table.thresholds[1:], _ABOVE_THRESHOLD).ravel()])


def _by_nuclide(reactions: Sequence[Reaction | Shielded]) -> Iterator[list[int]]:
    for nuclide in dict.fromkeys(reaction.nuclide for reaction in reactions):
        yield [k for k, reaction in enumerate(reactions) if reaction.nuclide == nuclide]


def _broadened(table: Amplitudes, low: Array, high: Array) -> tuple[Array, Array]:
    """Bins of the width √(w² + w₀²), since none resolves more than a resonance's own width w₀."""
    width = np.hypot(high - low, table.lengths((low + high) / 2).resonance)
    # The geometric middle stays, which keeps the bin above zero.
    upper = width / 2 + np.sqrt(width**2 / 4 + low * high)
    return low * high / upper, upper


def _edges(table: Amplitudes, energies: Array) -> _Edges:
    lengths = table.lengths(energies)
    return _Edges(energies, lengths.repulsion / 2, _KAPPA * lengths.spacing_integral)


def _cut(
    table: Amplitudes, cuts: Array, reaction: Reaction | Shielded, low: Array, high: Array
) -> _Pieces:
    edges = distinct([low, high, cuts[(cuts > low.min()) & (cuts < high.max())]])
    amplitude, mean = table([reaction], (edges[1:] + edges[:-1]) / 2)
    first, last = edges.searchsorted(low), edges.searchsorted(high)
    return _Pieces(_edges(table, edges), amplitude[:, 0], mean[:, 0], first, last)


def _kernels(first: _Edges, second: _Edges) -> tuple[Array, Array, Array]:
    """The three double differences of the module's docstring, (..., P₁, P₂) each."""
    one = _Edges(*(each[..., :, None] for each in first))
    two = _Edges(*(each[..., None, :] for each in second))
    gap = two.energy - one.energy
    distance = np.abs(gap)
    rigidity = gap * gap + np.abs(two.poisson - one.poisson)
    rigidity += one.half_repulsion + two.half_repulsion
    return (
        _double_difference(distance, 1 / 2),
        _double_difference(gap * np.log(distance + 1e-300), 1 / np.pi),
        _double_difference(np.log(rigidity), 1 / (2 * np.pi**2)),
    )


def _double_difference(q: Array, factor: float) -> Array:
    step = q[..., 1:, :] - q[..., :-1, :]
    return (step[..., :-1] - step[..., 1:]) * factor


def _real_product(first: ComplexArray, second: ComplexArray) -> Array:
    """Re(first second†), over the last two axes."""
    product: Array = first.view(float) @ second.view(float).swapaxes(-1, -2)
    return product


def _between(one: _Pieces, two: _Pieces) -> Array:
    """(n₁, n₂): the covariance between the averages over two reactions' bins."""
    running = np.zeros((len(one.edges.energy), len(two.first)))
    for rows in blocks(len(one.mean), max(8, _CACHED_PAIRS // len(two.mean))):
        edges = _Edges(*(each[rows.start : rows.stop + 1] for each in one.edges))
        overlap, interference, number = _kernels(edges, two.edges)
        overlap *= _real_product(one.amplitude[rows], two.amplitude)
        overlap += interference * _real_product(-1j * one.amplitude[rows], two.amplitude)
        overlap += number * _real_product(one.mean[rows], two.mean)
        along = np.zeros((len(overlap), len(two.edges.energy)))
        np.cumsum(overlap, axis=1, out=along[:, 1:])
        running[1:][rows] = along.take(two.last, axis=1) - along.take(two.first, axis=1)
    np.cumsum(running, axis=0, out=running)
    widths = (each.edges.energy[each.last] - each.edges.energy[each.first] for each in (one, two))
    return (running[one.last] - running[one.first]) / np.outer(*widths)


def _each_cut(cuts: Array, low: Array, high: Array) -> Iterator[tuple[IntArray, Array]]:
    """Some of the bins that have the same number of pieces P, and their edges (n, P + 1)."""
    first = cuts.searchsorted(low, side="right")
    inside = cuts.searchsorted(high) - first
    for count in np.flatnonzero(np.bincount(inside)).tolist():
        alike = np.flatnonzero(inside == count)
        for some in blocks(len(alike), max(1, _CACHED_PAIRS // (count + 2) ** 2)):
            rows = alike[some]
            inner = cuts[first[rows, None] + np.arange(count)]
            yield rows, np.column_stack([low[rows], inner, high[rows]])


def _within(table: Amplitudes, reactions: Sequence[Reaction | Shielded], energies: Array) -> Array:
    """(n, r, r): the covariance between r reactions in each bin, from its edges (n, P + 1)."""
    middles = (energies[:, 1:] + energies[:, :-1]) / 2
    amplitude, mean = (
        each.reshape(*middles.shape, *each.shape[1:]) for each in table(reactions, middles.ravel())
    )
    edges = _edges(table, energies)
    overlap, interference, number = _kernels(edges, edges)
    covariance = np.zeros((len(energies), len(reactions), len(reactions)))
    for kernel, factor in ((overlap + 1j * interference, amplitude), (number, mean)):
        summed = (kernel @ factor.reshape(*middles.shape, -1)).reshape(factor.shape)
        covariance += _real_product(factor, summed).sum(axis=1)
    covariance /= (energies[:, -1] - energies[:, 0])[:, None, None] ** 2
    return (covariance + covariance.transpose(0, 2, 1)) / 2
