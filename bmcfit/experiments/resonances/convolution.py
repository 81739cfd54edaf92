"""Integrals of kernels with a function that is a polynomial on each of some panels.

Each kernel's range is cut at its own knots and at the panels' edges, and each piece gets Gauss's
rule. So the cost does not depend on whether a kernel is far narrower than the panels or far wider.
"""

from typing import Protocol

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, gauss_legendre
from bmcfit.experiments.energy.quadrature import Quadrature, cut_into_pieces
from bmcfit.experiments.resonances.banded import Banded
from bmcfit.models.panels import NODES, Panels

_PIECES = 512
"""That are worked on at once, so that they stay in the cache."""


class BroadeningKernel(Protocol):
    """One function of w = √E for each of N energies."""

    @property
    def knots(self) -> Array:
        """(N, k) ascending w, from end to end of each. It is smooth between them.

        With k = 1 each is a delta function.
        """

    @property
    def has_unit_area(self) -> bool:
        """Whether each is to be scaled to that."""

    def density(self, which: IntArray, w: Array) -> Array:
        """(n, NODES) for the functions `which` (n,), at their `w` (n, NODES)."""


def convolution(panels: Panels, kernel: BroadeningKernel, sums: Quadrature | None = None) -> Banded:
    """From values at the panels' nodes to each kernel's integral, or to `sums` of those."""
    knots = kernel.knots
    if knots.shape[1] == 1:
        which, panel = np.arange(len(knots)), panels.holding(knots[:, 0])
        entries = panels.basis(panel, knots[:, 0])
    else:
        which, panel, entries = _integrals(panels, kernel)
    if sums is not None:
        entries *= sums.weights[which, None]
        which = sums.spread(np.arange(sums.points))[which]
    return Banded.of_panels(which, panel, entries, len(panels.left))


def _integrals(panels: Panels, kernel: BroadeningKernel) -> tuple[IntArray, IntArray, Array]:
    """For each piece: its kernel, its panel, and the integrals with that panel's polynomials."""
    low, high = kernel.knots[:, :-1], kernel.knots[:, 1:]
    is_used = high > low
    is_used[:, 0] = True
    interval, begin, end = cut_into_pieces(low[is_used], high[is_used], np.append(0, panels.left))
    which, panel = is_used.nonzero()[0][interval], panels.holding((begin + end) / 2)
    abscissas, weights = gauss_legendre(NODES)
    entries = np.empty((len(which), NODES))
    for part in blocks(len(which), _PIECES):
        width = (end[part] - begin[part])[:, None]
        w = begin[part, None] + width * abscissas
        masses = kernel.density(which[part], w) * (width * weights)
        entries[part] = (masses[:, None] @ panels.basis(panel[part, None], w))[:, 0]
    if kernel.has_unit_area:
        entries /= np.bincount(which, entries @ np.ones(NODES))[which, None]
    return which, panel, entries
