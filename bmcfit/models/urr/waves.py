"""Partial waves of the average R-matrix, with the boundary condition equal to the shift factor.

With x = π P S √E/(2ρ) and y = P R∞, the average collision function of a wave is
U = exp(−2iφ) (1 − x + iy)/(1 + x − iy). Arrays are (L, n, B): waves, energies and the batch,
with an axis of length 1 for the batch where nothing in it matters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.hard_sphere import HardSphere, hard_sphere, wave_number
from bmcfit.models.urr.inputs import Group, Inputs


class WaveState(NamedTuple):
    x: Array
    y: Array
    x_per_strength: Array
    sphere: HardSphere
    radius: Array
    """(1, B), in fm"""
    distant: Array
    """(L, B): R∞ as the deck gives it, so with the scattering radius in place of the first."""


class Waves:
    """x, y and φ of every wave at fixed energies, as functions of the parameters."""

    def __init__(self, inputs: Inputs, energies: Array) -> None:
        nucleus = inputs.nucleus
        self._max_l = nucleus.max_l
        strengths = [f"S{wave}" for wave in range(nucleus.max_l + 1)]
        distant = [f"Rinf{wave}" for wave in range(nucleus.max_l + 1)]
        self._strength_slope = inputs.group(*(f"{name}_slope" for name in strengths))
        self._distant_slope = inputs.group(*(f"{name}_slope" for name in distant))
        self._sloped = any(f"{name}_slope" in inputs for name in strengths + distant)
        self._by_scattering_radius = "scattering_radius" in inputs
        if self._by_scattering_radius:
            distant[0] = "scattering_radius"
        self._strength = inputs.group(*strengths)
        self._distant = inputs.group(*distant)
        self._radius = inputs.group("radius")
        self._mev = 1e-6 * energies[:, None]
        self._k = wave_number(nucleus.target.awr, energies)[:, None]
        self._half_pi_root = 0.5 * np.pi * np.sqrt(energies)[:, None]
        self._at_mean_radius = self._geometry(self._radius.means)

    def __call__(self, values: Array) -> WaveState:
        radius, given = self._radius(values), self._distant(values)
        sphere, scale = self._geometry(radius) if self._radius.free else self._at_mean_radius
        distant = given
        if self._by_scattering_radius:
            distant = given + np.zeros_like(radius)
            distant[0] = 1 - given[0] / radius[0]
        distant = distant[:, None]
        if self._sloped:
            scale = scale * np.exp(self._strength_slope(values)[:, None] * self._mev)
            distant = distant + self._distant_slope(values)[:, None] * self._mev
        x = scale * self._strength(values)[:, None]
        return WaveState(x, sphere.penetrability * distant, scale, sphere, radius, given)

    def chain(
        self, state: WaveState, by_x: Array, by_y: Array, by_phase: Array | None = None
    ) -> Iterator[tuple[Group, Array]]:
        """From derivatives by x, y and φ, those (members, n, B) by each group that is free."""
        penetrability = state.sphere.penetrability
        by_distant = by_y * penetrability
        if self._strength.free:
            yield self._strength, by_x * state.x_per_strength
        if self._strength_slope.free:
            yield self._strength_slope, by_x * state.x * self._mev
        if self._distant_slope.free:
            yield self._distant_slope, by_distant * self._mev
        if self._radius.free:
            # d ln P/d ln ρ = 1 − 2S and dφ/d ln ρ = P.
            by_log = by_y * state.y - 2 * state.sphere.shift * (by_x * state.x + by_y * state.y)
            if by_phase is not None:
                by_log += by_phase * penetrability
            if self._by_scattering_radius:
                by_log[0] += by_distant[0] * state.distant[0] / state.radius
            yield self._radius, by_log.sum(axis=0, keepdims=True) / state.radius
        if self._distant.free:
            if self._by_scattering_radius:
                by_distant[0] /= -state.radius
            yield self._distant, by_distant

    def _geometry(self, radius: Array) -> tuple[HardSphere, Array]:
        """The hard-sphere functions, and x for S = 1."""
        rho = self._k * np.where(radius > 0, radius, np.nan)
        sphere = hard_sphere(rho, self._max_l)
        return sphere, sphere.penetrability * (self._half_pi_root / rho)
