"""Hauser-Feshbach sums with Moldauer's width fluctuation correction, for each cell of a layout.

With f_c = 1 + 2τ T_c/ν_c and F = exp(−τ T_γ) Π f_c^(−ν_c/2), the sum of T_a T_c W_ac/T over
entrance channels a and exit channels c is ∫ F A X dτ from 0 to ∞, where A = Σ T_a/f_a, and
X = Σ T_c/f_c has f = 1 for capture. No exit channel is an entrance channel here.

Arrays over the Q quadrature nodes are (Q, N, B) by channel and (Q, C, B) by cell.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.urr.channels import ChannelLayout, Slot

# The trapezoid rule in y, with t = 0.7 exp(y − exp(−y)). The integrand is cut off between t = 1
# and t = T/T_γ, and this rule resolves any scale from 1 up, to 1e-7.
_STEP = 0.5
_Y = np.arange(-2.5, 40, _STEP)
NODES = 0.7 * np.exp(_Y - np.exp(-_Y))
WEIGHTS = _STEP * NODES * (1 + np.exp(-_Y))
NEGLIGIBLE = 27.0
"""Nodes are left out where τ T_γ is above this in every cell."""
_NEGLIGIBLE_IN_SINGLE = 14.0
_LOG_FLOOR = -60.0
"""For ln F, since exp is slow where it underflows, and so are products of its results."""


def _condensed(top: float, count: int) -> tuple[Array, Array]:
    """The rule, with Gauss's `count` nodes in ln(t + ½) for its own below t = `top`.

    They are the eigenvalues of that variable among the polynomials that those weights make
    orthonormal (Golub and Welsch). No f_c has its zero above t = −½.
    """
    is_low = top > NODES
    variable, weights = np.log(NODES[is_low] + 0.5), WEIGHTS[is_low]
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(variable, count, increasing=True))[0]
    roots, vectors = np.linalg.eigh(basis.T * variable @ basis)
    nodes, weights = np.exp(roots) - 0.5, weights.sum() * vectors[0] ** 2
    return np.append(nodes, NODES[~is_low]), np.append(weights, WEIGHTS[~is_low])


# Four nodes do as well as those seven for these integrands, as tried on random sets of channels.
_NODES, _WEIGHTS = _condensed(1.0, 4)
# With `_outer`, these give f = t × slope + 1, and ln(w exp(−t × rate)).
_AFFINE = np.stack([_NODES, np.ones_like(_NODES)], axis=1)
_DECAY = np.stack([-_NODES, np.log(_WEIGHTS)], axis=1)


class Gradient(NamedTuple):
    """Derivatives of each cell's integral, with the other two held fixed."""

    by_capture: Array
    """(C, B)"""
    by_transmission: Array
    """(N, B)"""
    by_dof: Array
    """(N, B)"""


class Integral:
    """The integral of each cell, as `value` (C, B), from T_γ (C, B), and T_c and ν_c (N, B).

    It is computed in their precision, which must be the layout's.
    """

    def __init__(
        self, layout: ChannelLayout, capture: Array, transmission: Array, dof: Array
    ) -> None:
        self._layout, self._capture, self._dof = layout, capture, dof
        self._transmission = transmission
        per_dof = np.where((transmission >= 0) & (dof > 0), transmission / dof, np.nan)
        # τ = t/scale, so that nothing varies faster than on a scale of 1 in t.
        scale = capture + layout.per_cell(layout.multiplicity * np.maximum(transmission, per_dof))
        self._step = 1 / scale
        self._channel_step = self._step.take(layout.cell, axis=0)
        rate = np.where(capture >= 0, capture * self._step, np.nan)
        slowest = np.fmin.reduce(rate, axis=None, initial=1.0)
        negligible = _NEGLIGIBLE_IN_SINGLE if rate.dtype == np.float32 else NEGLIGIBLE
        self._count = int(_NODES.searchsorted(negligible / max(float(slowest), 1e-300)))
        self._fill(rate, 2 * per_dof * self._channel_step)
        self._entering = self._weighted_entrances.sum(axis=0)
        self._leaving = np.zeros_like(transmission)
        for slot in layout.others:
            _contract(self._weighted_entrances, self._inverse, slot, self._leaving)
        exits = layout.per_cell(layout.exits * transmission * self._leaving)
        self.value = (exits + layout.captures * capture * self._entering) * self._step

    def _fill(self, rate: Array, slope: Array) -> None:
        """Compute ln f, 1/f, wF and wFA at the nodes."""
        layout, count = self._layout, self._count
        # One allocation, which malloc keeps for the next call. Several would each be returned to
        # the system, and faulting their pages in again costs more than the arithmetic.
        space = np.empty(count * (3 * slope.size + 4 * rate.size), rate.dtype)
        by_channel, by_cell = space[: 3 * count * slope.size], space[3 * count * slope.size :]
        self._log, self._inverse, self._work = by_channel.reshape(3, count, *slope.shape)
        weighted, entrances, *self._spare = by_cell.reshape(4, count, *rate.shape)

        _outer(_AFFINE[:count], slope, self._inverse)
        np.log(self._inverse, out=self._log)
        np.divide(1.0, self._inverse, out=self._inverse)
        _outer(_DECAY[:count], rate, weighted)
        np.multiply(self._log, 0.5 * layout.multiplicity * self._dof, out=self._work)
        for slot in layout.entrances + layout.others:
            weighted[:, slot.cells] -= self._work[:, slot.channels]
        np.exp(weighted.clip(_LOG_FLOOR, np.inf, out=weighted), out=weighted)

        strength = layout.multiplicity * self._transmission
        (first, _), *rest = layout.entrances
        np.multiply(self._inverse[:, first], strength[first], out=entrances)
        for channels, cells in rest:
            work = self._work[:, channels]
            entrances[:, cells] += np.multiply(self._inverse[:, channels], strength[channels], work)
        entrances *= weighted
        self._weighted, self._weighted_entrances = weighted, entrances

    def gradient(self) -> Gradient:
        """Call once: this uses up the arrays over the nodes."""
        layout, transmission, inverse = self._layout, self._transmission, self._inverse
        exits, integrand = self._spare
        exits[:] = layout.captures * self._capture
        others = slice(layout.entrances[-1].channels.stop, None)
        strength = layout.exits[others] * transmission[others]
        np.multiply(inverse[:, others], strength, out=self._work[:, others])
        for slot in layout.others:
            exits[:, slot.cells] += self._work[:, slot.channels]
        np.multiply(exits, self._weighted_entrances, out=integrand)
        weighted_exits = np.multiply(exits, self._weighted, out=exits)
        moment = np.multiply(integrand, _NODES[: self._count, None, None], out=self._weighted)
        squared = np.square(inverse, out=self._work)

        # A channel acts through F, by ∫ t FAX/f (`damping`) and ∫ FAX ln f (`spread`). It also
        # acts through its own term in A or X, by the rest of FAX over f (`first`) or f² (`second`).
        damping, spread, second = np.empty((3, *transmission.shape))
        first = self._leaving
        for slot in layout.entrances + layout.others:
            _contract(moment, inverse, slot, damping)
            _contract(integrand, self._log, slot, spread)
        for slot in layout.entrances:
            _contract(weighted_exits, inverse, slot, first)
            _contract(weighted_exits, squared, slot, second)
        for slot in layout.others:
            _contract(self._weighted_entrances, squared, slot, second)
        own = layout.multiplicity.copy()
        own[others] = layout.exits[others]
        damping *= layout.multiplicity * self._channel_step
        by_dof = transmission / self._dof * (damping + own * (first - second))
        by_dof -= 0.5 * layout.multiplicity * spread
        by_capture = layout.captures * self._entering - self._step * moment.sum(axis=0)
        step = self._channel_step
        return Gradient(by_capture * self._step, (own * second - damping) * step, by_dof * step)


def _outer(basis: Array, slope: Array, out: Array) -> None:
    """out[q] = basis[q, 0] slope + basis[q, 1], in one pass."""
    terms = np.ones((2, slope.size), slope.dtype)
    terms[0] = slope.ravel()
    np.dot(basis.astype(slope.dtype, copy=False), terms, out=out.reshape(len(basis), -1))


def _contract(by_cell: Array, by_channel: Array, slot: Slot, out: Array) -> None:
    """Sum a product over the nodes, for one slot's channels."""
    channels, cells = slot
    np.einsum("qnb,qnb->nb", by_cell[:, cells], by_channel[:, channels], out=out[channels])
