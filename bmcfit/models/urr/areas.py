"""The means and covariances of the areas of resonances, whose widths follow χ² distributions.

Let t_c = 2π Γ_c/D for one level, so that its mean is T_c. The level's areas, in b·eV, are

    X_total = (π/k²) g D Σ_a t_a ω_a        X_x = (π/k²) g D (Σ_a t_a) t_x/Σ t

Here a runs over the elastic channels, and x is capture, fission or scattering to one level. With
ω = exp(−2iφ) (1 + x + iy)/(1 + x − iy), the imaginary part of X_total is the interference with
potential scattering. Writing 1/Σt = ∫ exp(−z Σt) dz makes each mean one integral over z. Under the
weight exp(−zt), a channel of ν degrees of freedom has the mean e = T/f and the variance 2e²/ν,
where f = 1 + 2zT/ν. So with Φ = exp(−z T_γ) Π f^(−ν/2) and n = Σ_a e_a, in units of (π/k²) g D:

    ⟨X_x⟩ = ∫ Φ n e_x dz
    ⟨X_x X_y⟩ = ∫ z Φ (n² + 2 Σ_a e_a²) (e_x e_y + δ_xy Σ_{c in x} 2 e_c²/ν_c) dz
    ⟨X_total X_x⟩ = ∫ Φ Σ_a ω_a e_a (n + 2 e_a) e_x dz

A neutron channel has ν = 1, and the radiation width does not fluctuate.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray
from bmcfit.models.urr.fluctuations import NEGLIGIBLE, NODES, WEIGHTS
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.states import Exits, States


class Areas(NamedTuple):
    """For S compound states at K energies. The p reactions are those of `area_names`."""

    mean: ComplexArray
    """(S, K, p) in b·eV."""
    mean_square: Array
    """(S, K, p) ⟨|X|²⟩"""
    density: ComplexArray
    """(K, p, p) in b²·eV: V = Σ_states (⟨X Y*⟩ − ⟨X⟩⟨Y*⟩)/D."""
    spacing: Array
    """(S, K) in eV."""
    width: Array
    """(S, K, p) in eV: the whole width of the levels that make up most of ⟨|X|²⟩."""


def area_names(inputs: Inputs, partials: bool) -> list[str]:
    """The reactions that have areas of their own. The total comes last."""
    levels = [f"inelastic_{n}" for n in range(1, len(inputs.nucleus.thresholds) + 1)]
    return ["capture", "fission", *levels, "total"] if partials else ["total"]


def resonance_areas(inputs: Inputs, energies: Array, partials: bool) -> Areas:
    """With `partials` false, only the total's, which need no widths but the elastic ones."""
    states, size = States(inputs, energies, partials), len(area_names(inputs, partials))
    spacing, unit = states.spacing, states.area * states.spacing
    omega = np.exp(2j * (np.arctan2(states.y, 1 + states.x) - states.phase))
    mean = np.zeros((*spacing.shape, size), complex)
    mean_square, width = np.zeros((2, *mean.shape))
    density = np.zeros((len(energies), size, size), complex)
    for index, channels in enumerate(states.entrances):
        entrances = [c.wave for c in channels for _ in range(int(c.multiplicity))]
        elastic, phases = states.elastic[entrances].T, omega[entrances].T
        first, second, whole = mean[index], np.zeros_like(density), elastic.sum(axis=1)
        first[:, -1] = (elastic * phases).sum(axis=1)
        second[:, -1, -1] = np.abs(first[:, -1]) ** 2 + 2 * (elastic**2).sum(axis=1)
        if partials:
            own = states.exits(index)
            first[:, :-1], second[:, :-1, :-1], with_total = _partial_moments(elastic, phases, own)
            second[:, -1, :-1], second[:, :-1, -1] = with_total, with_total.conj()
            whole += own.capture + own.transmission.sum(axis=1)
        first *= unit[index, :, None]
        second *= unit[index, :, None, None] ** 2
        covariance = second - first[:, :, None] * first[:, None].conj()
        density += covariance / spacing[index, :, None, None]
        mean_square[index] = np.diagonal(second, axis1=1, axis2=2).real
        width[index] = whole[:, None]
        # The total's variance comes from strong levels: ⟨t²⟩/⟨t⟩ = 3T for one channel.
        width[index, :, -1] += 2 * elastic.max(axis=1)
    return Areas(mean, mean_square, density, spacing, width * spacing[..., None] / (2 * np.pi))


def _partial_moments(
    elastic: Array, omega: ComplexArray, exits: Exits
) -> tuple[Array, Array, ComplexArray]:
    """⟨X_x⟩ (K, x), ⟨X_x X_y⟩ (K, x, x) and ⟨X_total X_x⟩ (K, x), from T_a and ω_a (K, a).

    Arrays over the Q quadrature nodes are (K, Q) or (K, Q, channels).
    """
    capture, transmission, dof, leads_to = exits
    # So that nothing varies faster than on a scale of 1 in the nodes.
    scale = capture + elastic.sum(axis=1) + transmission @ np.maximum(1, 1 / dof)
    count = NODES.searchsorted(NEGLIGIBLE * (scale / capture).max())
    z, dz = NODES[:count] / scale[:, None], WEIGHTS[:count] / scale[:, None]
    f_in = 1 + 2 * z[..., None] * elastic[:, None]
    f_out = 1 + 2 * z[..., None] * (transmission / dof)[:, None]
    logarithm = np.log(f_in.prod(axis=2)) + np.log(f_out) @ dof
    weight = dz * np.exp(-z * capture[:, None] - logarithm / 2)

    e_in, e_out = elastic[:, None] / f_in, transmission[:, None] / f_out
    n, e_x, variance_x = e_in.sum(axis=2), e_out @ leads_to, (2 * e_out**2 / dof) @ leads_to
    e_x[..., 0] = capture[:, None]
    squared = weight * z * (n**2 + 2 * (e_in**2).sum(axis=2))
    second = (e_x * squared[..., None]).transpose(0, 2, 1) @ e_x
    second += (squared[:, None] @ variance_x) * np.eye(e_x.shape[2])
    by_entrance = (weight[..., None] * e_in * (n[..., None] + 2 * e_in)).transpose(0, 2, 1) @ e_x
    return ((weight * n)[:, None] @ e_x)[:, 0], second, (omega[:, None] @ by_entrance)[:, 0]
