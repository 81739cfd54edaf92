"""Functions of w = √E as polynomials on *panels*, through the Gauss-Legendre nodes of each.

A polynomial converges on a panel as fast as the function's nearest pole is far from it. So panels
are halved until every pole lies a few of their half widths away, which grades them towards each
resonance.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, ComplexArray, IntArray, gauss_legendre, pairs_within

NODES = 12
"""On each panel. Tuned: more would need wider panels than lie between most levels."""
_NARROWEST = 1e-10
"""A guard: no panel is halved below this share of its w, whatever a level's width is."""
_OFF_NODE = 1e-30


class Panels(NamedTuple):
    """Intervals of w in √eV, which ascend and do not overlap. There may be gaps between them."""

    left: Array
    right: Array

    @classmethod
    def between(cls, edges: Array) -> "Panels":
        return cls(edges[:-1], edges[1:])

    @classmethod
    def joined(cls, parts: Sequence["Panels"]) -> "Panels":
        return cls(*(np.sort(np.concatenate(ends)) for ends in zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return NODES * len(self.left)

    @property
    def nodes(self) -> Array:
        """(panels, NODES)"""
        return self.left[:, None] + (self.right - self.left)[:, None] * gauss_legendre(NODES)[0]

    @property
    def weights(self) -> Array:
        """(panels, NODES) of ∫ dw."""
        return (self.right - self.left)[:, None] * gauss_legendre(NODES)[1]

    def take(self, chosen: IntArray | BoolArray | slice) -> "Panels":
        return Panels(self.left[chosen], self.right[chosen])

    def holding(self, w: Array) -> IntArray:
        """The panel of each w, which is the nearest one below for any w in a gap."""
        return np.maximum(self.left.searchsorted(w, side="right") - 1, 0)

    def overlapping(self, low: Array, high: Array) -> BoolArray:
        """Which panels hold more than an end of any of these intervals."""
        size = len(self.left) + 1
        opened = np.bincount(self.right.searchsorted(low, side="right"), minlength=size)
        closed = np.bincount(self.left.searchsorted(high), minlength=size)
        return np.asarray(np.cumsum(opened - closed)[:-1] > 0)

    def basis(self, panel: IntArray, w: Array) -> Array:
        """(..., NODES) the Lagrange polynomials of each `panel` (...) at its `w` (...).

        Beyond its ends they are constant.
        """
        left = self.left[panel]
        return lagrange(((w - left) / (self.right[panel] - left)).clip(0, 1), NODES)

    def halved(self, chosen: BoolArray) -> "Panels":
        counts, middle = 1 + chosen, (self.left + self.right)[chosen] / 2
        left, right, last = self.left.repeat(counts), self.right.repeat(counts), counts.cumsum() - 1
        left[last[chosen]] = right[last[chosen] - 1] = middle
        return Panels(left, right)

    def all_halved(self, times: int = 1) -> "Panels":
        return self.halved(self.can_halve()).all_halved(times - 1) if times else self

    def can_halve(self) -> BoolArray:
        return np.asarray(self.right - self.left > _NARROWEST * self.right)

    def clear_of(self, poles: ComplexArray, distance: float) -> "Panels":
        """Halved until no pole is within `distance` half widths of a panel's centre."""
        poles, panels = np.sort(poles), self
        (suspects,) = panels.can_halve().nonzero()
        while suspects.size:
            left, right = panels.take(suspects)
            centre, reach = (left + right) / 2, distance * (right - left) / 2
            first, last = poles.real.searchsorted([centre - reach, centre + reach])
            panel, pole = pairs_within(first, last)
            is_near = np.zeros(len(panels.left), bool)
            is_near[suspects[panel[np.abs(poles[pole] - centre[panel]) < reach[panel]]]] = True
            panels = panels.halved(is_near)
            (suspects,) = (is_near.repeat(1 + is_near) & panels.can_halve()).nonzero()
        return panels


@cache
def _barycentric_weights(count: int) -> Array:
    nodes = gauss_legendre(count)[0]
    return np.asarray(1 / np.prod(nodes[:, None] - nodes + np.eye(count), axis=1))


def lagrange(x: Array, count: int) -> Array:
    """(..., count) the polynomials of so many Gauss nodes on [0, 1], by the barycentric formula."""
    terms = x[..., None] - gauss_legendre(count)[0]
    terms += _OFF_NODE
    np.divide(_barycentric_weights(count), terms, out=terms)
    terms *= (1 / (terms @ np.ones(count)))[..., None]
    return np.asarray(terms)


@cache
def _last_legendre() -> Array:
    """(NODES, 2) from values at the nodes to the last two coefficients of Legendre's series."""
    nodes, weights = gauss_legendre(NODES)
    x, polynomials = 2 * nodes - 1, [np.ones(NODES), 2 * nodes - 1]
    for k in range(2, NODES):
        polynomials.append(((2 * k - 1) * x * polynomials[-1] - (k - 1) * polynomials[-2]) / k)
    return np.transpose([(2 * k + 1) * weights * polynomials[k] for k in (NODES - 2, NODES - 1)])


def series_tails(values: Array) -> Array:
    """(...) the size of those coefficients, for values (..., NODES). The error is well below it."""
    tails = np.abs(values.reshape(-1, NODES) @ _last_legendre())
    return np.maximum(tails[:, 0], tails[:, 1]).reshape(values.shape[:-1])
