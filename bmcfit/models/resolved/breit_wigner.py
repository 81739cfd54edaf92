"""Breit and Wigner's single-level and multilevel formulas, as ENDF-6 has them.

    Γn(E) = Γn P(E)/P(|E_r|)        E′ = E_r + (S(|E_r|) − S(E)) Γn/(2 P(|E_r|))
    D = E′ − E − i (Γn(E) + Γγ + Γf)/2        W_r = (i/2) Γn(E)/D

With A = 4πg/k², capture is A Σ Γn(E) Γγ/(4|D|²), fission is the same with Γf, and

    elastic = A [sin²φ + Re((1 − exp(−2iφ)) Σ W_r) + |Σ W_r|²]

The single-level form has Σ |W_r|² as its last term.
The sums are Σ W_r, Σ |W_r|², capture and fission.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray
from bmcfit.models.hard_sphere import HardSphere
from bmcfit.models.resolved.formalism import Levels, ResonanceFormulas, Response, squared


class _Terms(NamedTuple):
    """Each is (B, L, n), or can be broadcast to that."""

    neutron: Array  # Γn(E)
    capture: Array
    fission: Array
    shift: Array  # E′ − E_r
    inverse: ComplexArray  # 1/D


def _shift_slope(sphere: HardSphere, rho: Array, wave: int) -> Array:
    """dS/d ln ρ = l(l + 1) − ρ² + P² + S − S²"""
    return wave * (wave + 1) - rho**2 + sphere.penetrability**2 + sphere.shift * (1 - sphere.shift)


class BreitWigner(ResonanceFormulas):
    """The first channel is the neutron's, and a second one is fission."""

    def _terms(self, levels: Levels, energies: Array) -> _Terms:
        at_level, _ = self.sphere(0, levels.energy, levels.radii[:, 0])
        here, _ = self.sphere(0, energies, levels.radii[:, 0])
        reduced = (levels.widths[:, 0] / at_level.penetrability)[..., None]
        neutron = reduced * here.penetrability[:, None]
        shift = reduced / 2 * (at_level.shift[..., None] - here.shift[:, None])
        capture, fission = levels.capture[..., None], levels.widths[:, 1:].sum(1)[..., None]
        gap = levels.energy[..., None] - energies + shift
        inverse = np.reciprocal(gap - 0.5j * (neutron + capture + fission))
        return _Terms(neutron, capture, fission, shift, inverse)

    def sums(self, levels: Levels, energies: Array) -> ComplexArray:
        neutron, capture, fission, _, inverse = self._terms(levels, energies)
        line = neutron * squared(inverse) / 4
        terms = [0.5j * neutron * inverse, line * neutron, line * capture, line * fission]
        return np.stack([each.sum(1) for each in terms], axis=1)

    def slopes(self, levels: Levels, energies: Array) -> ComplexArray:
        neutron, capture, fission, shift, inverse = self._terms(levels, energies)
        radius, wave, lorentzian = levels.radii[:, 0], self.channels[0].wave, squared(inverse) / 4

        def change(
            of_neutron: Array | float, of_gap: Array | float, of_capture: int, of_fission: int
        ) -> ComplexArray:
            of_log = -inverse * (of_gap - 0.5j * (of_neutron + of_capture + of_fission))
            line, of_line = (
                neutron * lorentzian,
                (of_neutron + 2 * neutron * of_log.real) * lorentzian,
            )
            terms = [
                0.5j * inverse * (of_neutron + neutron * of_log),
                of_line * neutron + line * of_neutron,
                of_line * capture + line * of_capture,
                of_line * fission + line * of_fission,
            ]
            return np.stack(terms, axis=2)

        (at_level, level_rho), (here, rho) = (
            self.sphere(0, each, radius) for each in (levels.energy, energies)
        )
        per_width = 1 / at_level.penetrability[..., None]
        half_reduced = levels.widths[:, 0, :, None] * per_width / 2
        # By ln ρ at the level, and by ln ρ at E, of Γn(E) and of the shift. d ln P/d ln ρ = 1 − 2S.
        power = (1 - 2 * at_level.shift)[..., None]
        of_level = (
            -power * neutron,
            half_reduced * _shift_slope(at_level, level_rho, wave)[..., None] - power * shift,
        )
        of_here = (
            (1 - 2 * here.shift)[:, None] * neutron,
            -half_reduced * _shift_slope(here, rho, wave)[:, None],
        )
        twice = 2 * np.where(levels.energy, levels.energy, np.inf)[..., None]
        own_shift = per_width / 2 * (at_level.shift[..., None] - here.shift[:, None])
        by_radius = [
            (a + b) / radius[:, None, None] for a, b in zip(of_level, of_here, strict=True)
        ]
        kinds = [
            change(of_level[0] / twice, 1 + of_level[1] / twice, 0, 0),
            change(0.0, 0.0, 1, 0),
            change(per_width * here.penetrability[:, None], own_shift, 0, 0),
            *[change(0.0, 0.0, 0, 1) for _ in self.channels[1:]],
            change(by_radius[0], by_radius[1], 0, 0),
        ]
        return np.stack(kinds + [np.zeros_like(kinds[0]) for _ in self.channels[1:]], axis=1)

    def response(
        self, sums: ComplexArray, energies: Array, radii: Array, phase_radii: Array, slopes: bool
    ) -> Response:
        sphere, _ = self.sphere(0, energies, phase_radii[:, 0])
        w, turn, area = sums[:, 0], np.exp(-2j * sphere.phase), self.area(energies)
        is_single = self.group.formalism == "single-level"
        resonant = sums[:, 1].real if is_single else squared(w)
        elastic = np.sin(sphere.phase) ** 2 + ((1 - turn) * w).real + resonant
        # Of elastic scattering, capture and fission, in each reaction.
        names = ("elastic", "capture", "fission")
        shares = np.array([[r in (name, "total") for name in names] for r in self.reactions], float)
        parts = np.stack(np.broadcast_arrays(elastic, sums[:, 2].real, sums[:, 3].real), axis=1)
        sigma = shares @ parts * area
        if not slopes:
            return Response(sigma)
        by_sums = np.zeros((*sigma.shape[:2], 4, len(energies)), complex)
        by_w = 1 - turn if is_single else 1 - turn + 2 * w.conj()
        by_sums[:, :, 0] = shares[:, :1] * by_w[:, None]
        by_sums[:, :, 1:] = (shares * [is_single, 1, 1])[..., None]
        by_radii = np.zeros((*sigma.shape[:2], 2 * len(self.channels), len(energies)))
        by_phase = -(turn * (1 + 2 * w)).imag * sphere.penetrability / phase_radii[:, :1]
        by_radii[:, :, len(self.channels)] = shares[:, :1] * by_phase[:, None]
        by_sums *= area
        return Response(sigma, by_sums, by_radii * area)
