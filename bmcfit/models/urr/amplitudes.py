"""The sizes of one nuclide's fluctuations against energy, tabulated between its thresholds.

V = Σ_states Cov(X, Y*)/D, in b²·eV, is the covariance of the resonances' areas in one eV. It is
kept as amplitudes A with V = A A†, since A(E) A†(E′) is a covariance between any two energies, and
no mean of V(E) and V(E′) need be one.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, relative
from bmcfit.models.base import Reaction, Shielded
from bmcfit.models.urr.areas import Areas, area_names, resonance_areas
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.states import doppler_width

_TEMPERATURE = 300
"""In K. It matters only for bins that are no wider than a resonance."""
_STEP = 0.15
"""Between nodes in ln √E. Cubics through them hold the standard deviations of U-238 to 2e-4."""
_THRESHOLD_SCALE = 0.01
"""Nodes are even in √(E − threshold) up to this share of the threshold, and then in its log."""
_MOST_TURN = 0.7
"""Radians for each unit of ln E: a faster phase could not be interpolated between the nodes."""


class Lengths(NamedTuple):
    """What sets the scales of energy over which cross sections fluctuate."""

    resonance: Array
    """The equivalent width of a broadened resonance, in eV: V over the variance at one energy."""
    repulsion: Array
    """ε₀² = (0.113 D)² + (1.06 Δ)² in eV², for the Doppler width Δ."""
    spacing_integral: Array
    """∫ D dE in eV², from any start."""


class Amplitudes:
    """A and M = ⟨X⟩ of one nuclide's reactions, from `low` to `high` in eV."""

    def __init__(
        self, inputs: Inputs, partials: bool, shielded: Sequence[Shielded], low: float, high: float
    ) -> None:
        self._names, self._shielded = area_names(inputs, partials), shielded
        opening = sorted({t for t in inputs.nucleus.thresholds if t > 0 and partials})
        self.thresholds = np.array([0.0, *opening])
        ends = [low, *(t for t in opening if low < t < high), high]
        segments = [self._nodes(start, end) for start, end in pairwise(ends)]
        self._energies = np.concatenate(segments)
        self._ends = np.array(ends)
        self._counts = np.array([len(nodes) for nodes in segments])

        areas = resonance_areas(inputs, self._energies, partials)
        self._amplitude = _aligned(_factorise(areas.density), areas.density, self._energies)
        self._mean = areas.mean.transpose(1, 2, 0)
        if shielded:
            self._add_shielded(inputs)
        doppler = doppler_width(inputs.nucleus.target.awr, self._energies, _TEMPERATURE)
        width, spacing = _scales(areas, doppler)
        steps = np.diff(self._energies, prepend=low)
        repulsion = (0.113 * spacing) ** 2 + (1.06 * doppler) ** 2
        self._lengths = Lengths(width, repulsion, np.cumsum(spacing * steps))

    def covers(self, shielded: Sequence[Shielded], low: float, high: float) -> bool:
        is_inside = self._ends[0] <= low and high <= self._ends[-1]
        return bool(is_inside) and all(each in self._shielded for each in shielded)

    def lengths(self, energies: Array) -> Lengths:
        return Lengths(*(np.interp(energies, self._energies, each) for each in self._lengths))

    def __call__(
        self, reactions: Sequence[Reaction | Shielded], energies: Array
    ) -> tuple[ComplexArray, ComplexArray]:
        """A (K, r, p) in b √eV and M (K, r, states) in b·eV, of r reactions at K energies."""
        shares = np.array([self._shares(reaction) for reaction in reactions])
        table = shares @ np.concatenate([self._amplitude, self._mean], axis=2)
        values = self._interpolation(energies) @ table.reshape(len(table), -1).view(float)
        both = values.view(complex).reshape(len(energies), *table.shape[1:])
        return both[..., : self._amplitude.shape[2]], both[..., self._amplitude.shape[2] :]

    def _add_shielded(self, inputs: Inputs) -> None:
        """A row for each thick sample, and columns for what they do not share with the others."""
        from bmcfit.models.urr.shielded_areas import shielded_areas

        shares, rest, mean = shielded_areas(inputs, self._names, self._shielded, self._energies)
        thin = self._amplitude
        apart = np.zeros((*thin.shape[:2], rest.shape[2]))
        self._amplitude = np.block([[thin, apart], [shares @ thin, rest]])
        self._mean = np.concatenate([self._mean, mean], axis=1)

    def _shares(self, reaction: Reaction | Shielded) -> list[float]:
        """How much of each area belongs to the reaction."""
        if isinstance(reaction, Shielded):
            thin = [0.0] * len(self._names)
        elif reaction.name == "elastic":
            thin = [1.0 if name == "total" else -1.0 for name in self._names]
        else:
            thin = [float(reaction.name in (name, name.partition("_")[0])) for name in self._names]
        return thin + [float(reaction == each) for each in self._shielded]

    def _variable(self, threshold: Array, energies: Array) -> Array:
        """What the areas are smooth in, above this threshold or above zero."""
        return np.arcsinh(np.sqrt((energies - threshold) / _scale(threshold)))

    def _below(self, energies: Array) -> Array:
        return self.thresholds[self.thresholds.searchsorted(energies, side="right") - 1]

    def _nodes(self, start: float, end: float) -> Array:
        """The middles of equal steps in the variable, so that none is on a threshold."""
        threshold = self._below(np.array(start))
        first, last = self._variable(threshold, np.array([start, end]))
        count = max(4, int(np.ceil((last - first) / _STEP)))
        variable = first + (last - first) * (np.arange(count) + 0.5) / count
        nodes: Array = threshold + _scale(threshold) * np.sinh(variable) ** 2
        return nodes

    def _interpolation(self, energies: Array) -> Array:
        """(K, nodes): Lagrange's weights for the four nearest nodes of each energy's segment."""
        ends, energies = self._ends, energies.clip(self._ends[0], self._ends[-1])
        segment = ends[1:-1].searchsorted(energies)
        thresholds = self._below(ends[:-1])
        first, last = (self._variable(thresholds, e)[segment] for e in (ends[:-1], ends[1:]))
        count = self._counts[segment]
        place = (self._variable(thresholds[segment], energies) - first) / (last - first)
        place = place * count - 0.5
        start = np.clip(place.astype(int) - 1, 0, count - 4)
        a, b, c, d = (place - start - node for node in range(4))
        cubic = np.stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6], axis=1)
        start += (self._counts.cumsum() - self._counts)[segment]
        weights = np.zeros((len(energies), len(self._energies)))
        np.put_along_axis(weights, start[:, None] + np.arange(4), cubic, axis=1)
        return weights


def _scale(threshold: Array) -> Array:
    """In eV. Above zero it is far below any energy, which makes the variable ln √E."""
    return np.maximum(_THRESHOLD_SCALE * threshold, 1e-6)


def _factorise(density: ComplexArray) -> ComplexArray:
    """A (K, p, p) with A A† = V, by Cholesky's method. Only the total's row is complex."""
    amplitude, partial = np.zeros_like(density), density[:, :-1, :-1].real
    std = np.sqrt(np.diagonal(partial, axis1=1, axis2=2).clip(0))
    inverse = relative(np.ones_like(std), std)
    correlation = partial * inverse[:, :, None] * inverse[:, None]
    # The diagonal serves closed channels too, and its excess covers the quadrature's error.
    correlation[:, np.eye(std.shape[1], dtype=bool)] = 1 + 1e-6
    lower = np.linalg.cholesky(correlation)
    amplitude[:, :-1, :-1] = std[..., None] * lower
    shared = np.linalg.solve(lower, (density[:, -1, :-1] * inverse)[..., None])[..., 0]
    own = np.sqrt((density[:, -1, -1].real - (np.abs(shared) ** 2).sum(axis=1)).clip(0))
    amplitude[:, -1, :-1], amplitude[:, -1, -1] = shared, own
    return amplitude


def _aligned(amplitude: ComplexArray, density: ComplexArray, energies: Array) -> ComplexArray:
    """A U, with the unitary U(E) that gives the right interference between nearby energies.

    The tail of a level reaches the total at E from the level's own energy E′, where it is absorbed.
    So Im A(E) A†(E′) should be Im V(E′) between the total and a partial, and otherwise zero.
    From one node to the next, U turns by exp(−iH), where A H A† is what that matrix lacks.
    """
    lack = -(amplitude[:-1] @ amplitude[1:].conj().mT).imag
    lack[:, -1] += density[1:, -1].imag
    lack[:, :, -1] += density[:-1, :, -1].imag
    middle = (amplitude[:-1] + amplitude[1:]) / 2
    # A closed channel has a row of zeros, and lacks nothing.
    inverse = np.linalg.inv(middle + np.eye(middle.shape[1]) * (middle == 0))
    angles, axes = np.linalg.eigh(inverse @ ((lack + lack.mT) / 2) @ inverse.conj().mT)
    # Where V is nearly singular, no covariance has that interference, and the turn is limited.
    limit = _MOST_TURN * np.diff(np.log(energies))[:, None]
    phases = np.exp(-1j * limit * np.tanh(relative(angles, limit)))
    turns = (axes * phases[:, None]) @ axes.conj().mT
    unitary = accumulate(turns, lambda so_far, turn: turn @ so_far, initial=np.eye(len(lack[0])))
    aligned: ComplexArray = amplitude @ np.array(list(unitary))
    return aligned


def _scales(areas: Areas, doppler: Array) -> Array:
    """(2, K): the resonances' equivalent width and the spacing D, as means over the states."""
    # π/∫ exp(−Γt − Δ²t²/2) dt to 1%: it is πΓ for Γ ≫ Δ, and √(2π) Δ + 2Γ for Γ ≪ Δ.
    gamma = areas.width
    voigt = 2 * gamma + np.hypot((np.pi - 2) * gamma, np.sqrt(2 * np.pi) * doppler[:, None])
    power = areas.mean_square / areas.spacing[..., None]
    width = relative(power.sum(axis=0), (power / voigt).sum(axis=0))
    weights = np.abs(areas.mean[..., -1]) ** 2
    spacing = np.exp(np.average(np.log(areas.spacing), axis=0, weights=weights))
    # All reactions need one width, if they are to add up. That of capture or of the total,
    # whichever is less, errs towards more scatter.
    return np.stack([np.minimum(width[:, 0], width[:, -1]), spacing])
