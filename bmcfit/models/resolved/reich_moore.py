"""Reich and Moore's R-matrix, in which capture only widens each level.

    K_cc′ = (i/2) √(P_c P_c′) Σ_r g_rc g_rc′ / (E_r − E − iΓγ/2)        g_rc² = Γ_rc/P_c(|E_r|)
    W = (1 − K)⁻¹ K

P is 1 for fission. With A = 4πg/k², and a sum over the elastic channels e,

    total = A Σ [sin²φ − Re(exp(−2iφ) W_ee)]        reaction in channel c = A Σ |W_ec|²
    capture = A Σ [−Re W_ee − Σ_c |W_ec|²]

and elastic scattering is what these leave of the total. The sums are those in K, for c ≤ c′.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from bmcfit.arrays import Array, ComplexArray, blocks
from bmcfit.formats.endf.resonances import SpinGroup
from bmcfit.models.resolved.formalism import Levels, ResonanceFormulas, Response, squared

_Matrix: TypeAlias = list[list[ComplexArray]]
_CACHED_TERMS = 24_000
"""Of the sums that are worked on at once, as timed."""
_LEAST_WIDTH = 1e-30
"""A guard, in eV, for the slope of an amplitude √Γ."""


def _inverse(matrix: _Matrix) -> _Matrix:
    """Gauss-Jordan elimination. 1 − K has a positive definite real part, and needs no pivoting."""
    rows, size = [list(row) for row in matrix], len(matrix)
    for k in range(size):
        pivot = np.reciprocal(rows[k][k])
        rows[k] = [pivot if j == k else each * pivot for j, each in enumerate(rows[k])]
        for i in (i for i in range(size) if i != k):
            factor = -rows[i][k]
            rows[i] = [
                factor * pivot if j == k else each + factor * rows[k][j]
                for j, each in enumerate(rows[i])
            ]
    return rows


class ReichMoore(ResonanceFormulas):
    def __init__(self, group: SpinGroup, reactions: Sequence[str]) -> None:
        super().__init__(group, reactions)
        kinds = [channel.reaction for channel in self.channels]
        self._first, self._second = np.triu_indices(len(kinds))
        self._pairs = list(zip(self._first.tolist(), self._second.tolist(), strict=True))
        self._elastic = [c for c, kind in enumerate(kinds) if kind == "elastic"]
        self._neutron = [c for c, kind in enumerate(kinds) if kind != "fission"]
        # Each reaction is A Σ_e [α (the total's bracket) + β Re W_ee + Σ_c γ_c |W_ec|²].
        self._terms = [
            {
                "total": (1, 0, [0] * len(kinds)),
                "elastic": (1, 1, [int(kind == "elastic") for kind in kinds]),
                "capture": (0, -1, [-1] * len(kinds)),
            }.get(reaction, (0, 0, [int(kind == reaction) for kind in kinds]))
            for reaction in reactions
        ]

    def _at_levels(self, levels: Levels) -> tuple[Array, Array]:
        """P(|E_r|) and d ln P/d ln ρ = 1 − 2S there, both (B, C, L)."""
        shape = np.broadcast_shapes(levels.widths.shape, levels.radii[..., None].shape)
        penetrability, power = np.ones(shape), np.zeros(shape)
        for c in self._neutron:
            sphere, _ = self.sphere(c, levels.energy, levels.radii[:, c])
            penetrability[:, c], power[:, c] = sphere.penetrability, 1 - 2 * sphere.shift
        return penetrability, power

    def _residues(self, levels: Levels, penetrability: Array) -> tuple[Array, Array]:
        """g_c g_c′ (B, S, L), and g (B, C, L)."""
        squares = levels.widths / penetrability
        amplitudes = levels.signs * np.sign(squares) * np.sqrt(np.abs(squares))
        residues = amplitudes[:, self._first] * amplitudes[:, self._second]
        residues[:, self._first == self._second] = squares
        return residues, amplitudes

    def sums(self, levels: Levels, energies: Array) -> ComplexArray:
        residues, _ = self._residues(levels, self._at_levels(levels)[0])
        half = levels.capture / 2
        of_imaginary, squares = residues * half[:, None], (half * half)[..., None]
        sums = np.empty((*residues.shape[:2], len(energies)), complex)
        for sets in blocks(len(sums), _CACHED_TERMS // (half.shape[1] * len(energies) + 1) + 1):
            gap = levels.energy[sets, :, None] - energies
            inverse = gap * gap
            inverse += squares[sets]
            np.reciprocal(inverse, out=inverse)
            gap *= inverse
            sums.real[sets], sums.imag[sets] = residues[sets] @ gap, of_imaginary[sets] @ inverse
        return sums

    def slopes(self, levels: Levels, energies: Array) -> ComplexArray:
        penetrability, power = self._at_levels(levels)
        residues, amplitudes = self._residues(levels, penetrability)
        (count, channels, size), poles = amplitudes.shape, levels.energy - 0.5j * levels.capture
        by_width = np.zeros((count, channels, size, len(self._pairs)))
        magnitude = np.sqrt(np.maximum(np.abs(levels.widths), _LEAST_WIDTH) * penetrability)
        of_amplitude = levels.signs / (2 * magnitude)
        for s, (a, b) in enumerate(self._pairs):
            by_width[:, a, :, s] = of_amplitude[:, a] * amplitudes[:, b]
            by_width[:, b, :, s] = of_amplitude[:, b] * amplitudes[:, a]
            if a == b:
                by_width[:, a, :, s] = 1 / penetrability[:, a]
        # With Γ held, the energy and the radius act on g² = Γ/P through P.
        by_log_rho = -by_width * (levels.widths * power)[..., None]
        thresholds = np.array([[channel.threshold] for channel in self.channels])
        above = levels.energy[:, None] - thresholds
        by_energy = (by_log_rho / (2 * np.where(above, above, np.inf))[..., None]).sum(1)
        by_radius = by_log_rho / np.where(levels.radii, levels.radii, 1)[..., None, None]

        inverse = np.reciprocal(poles[..., None, None] - energies)
        of_pole = -residues.mT[..., None] * (inverse * inverse)
        slopes = np.empty((count, 2 + 2 * channels, *of_pole.shape[1:]), complex)
        slopes[:, 0], slopes[:, 1] = of_pole + by_energy[..., None] * inverse, -0.5j * of_pole
        of_residues = np.concatenate([by_width, by_radius], axis=1)
        np.multiply(of_residues[..., None], inverse[:, None], out=slopes[:, 2:])
        return slopes

    def response(
        self, sums: ComplexArray, energies: Array, radii: Array, phase_radii: Array, slopes: bool
    ) -> Response:
        size, area = len(self.channels), self.area(energies)
        roots, powers = [np.ones(1)] * size, [np.zeros(1)] * size
        for c in self._neutron:
            sphere, _ = self.sphere(c, energies, radii[:, c])
            roots[c] = np.sqrt(sphere.penetrability) * (energies > self.channels[c].threshold)
            powers[c] = (0.5 - sphere.shift) / radii[:, c, None]
        factors, k = [], {}
        for s, (a, b) in enumerate(self._pairs):
            external = self.channels[a].external if a == b else None
            factors.append(0.5j * roots[a] * roots[b])
            own = sums[:, s] + 2 * external(energies) if external else sums[:, s]
            k[a, b] = k[b, a] = factors[s] * own
        y = _inverse([[(a == b) - k[a, b] for b in range(size)] for a in range(size)])

        count = max(len(sums), len(radii), len(phase_radii))
        sigma = np.zeros((count, len(self._terms), len(energies)))
        by_k = (
            np.zeros((*sigma.shape[:2], len(self._pairs), len(energies)), complex)
            if slopes
            else None
        )
        by_radii = np.zeros((*sigma.shape[:2], 2 * size, len(energies))) if slopes else None
        for e in self._elastic:
            # W = Y − 1 would lose the small W_ee to rounding.
            w = list(y[e])
            w[e] = sum((y[e][b] * k[b, e] for b in range(1, size)), y[e][0] * k[0, e])
            sphere, _ = self.sphere(e, energies, phase_radii[:, e])
            turn = np.exp(-2j * sphere.phase)
            squares = [squared(each) for each in w] if set(self.reactions) != {"total"} else []
            for r, (alpha, beta, gammas) in enumerate(self._terms):
                of_own = beta - alpha * turn
                sigma[:, r] += (of_own * w[e]).real + alpha * np.sin(sphere.phase) ** 2
                for c in np.flatnonzero(gammas).tolist():
                    sigma[:, r] += gammas[c] * squares[c]
                if by_k is None or by_radii is None:
                    continue
                # dσ = Re Σ_c H_c dW_ec, and dW = Y dK Y.
                h = {c: 2 * gammas[c] * w[c].conj() for c in np.flatnonzero(gammas).tolist()}
                h[e] = h.get(e, 0) + of_own
                z = [sum(each * y[c][b] for c, each in h.items()) for b in range(size)]
                for s, (a, b) in enumerate(self._pairs):
                    by_k[:, r, s] += y[e][a] * z[b] + y[e][b] * z[a] if a != b else y[e][a] * z[a]
                # dφ/d ln ρ = P
                by_phase = -alpha * (turn * (1 + 2 * w[e])).imag * sphere.penetrability
                by_radii[:, r, size + e] = by_phase / phase_radii[:, e, None]
        sigma *= area
        if by_k is None or by_radii is None:
            return Response(sigma)
        for s, (a, b) in enumerate(self._pairs):
            by_log = (by_k[:, :, s] * k[a, b][:, None]).real
            for c in (a, b):
                by_radii[:, :, c] += by_log * np.atleast_2d(powers[c])[:, None]
            by_k[:, :, s] *= np.atleast_2d(factors[s] * area)[:, None]
        return Response(sigma, by_k, by_radii * area)
