"""The levels of each sequence, as a quadrature over their widths.

A sequence is one compound state with one elastic l. A level's elastic width is u Γ̄, where u follows
χ² and Γ̄ = 2xD/π. Its other widths, but for the constant Γγ, are summed into one Γ′ that follows
a gamma distribution.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, IntArray, relative
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.states import States

ABSORPTIONS = ("capture", "fission")

_TYPICAL_RADIATION = 1593.0
"""Over A², it is Γγ in eV for a deck that gives none. TALYS falls back on the same rule."""
_LOG_STEP = 0.7
_EVEN = 3.5 - _LOG_STEP * np.arange(14)
_SQUEEZE = np.exp(-4.5 - _EVEN)
ELASTIC_NODES = np.exp(_EVEN - _SQUEEZE)
"""u, evenly in ln u from 33 down to 0.01, and then more sparsely. It gives ⟨u²⟩ to 0.05%."""
_OTHER_NODES, _FISSION_NODES = 2, 5
"""For Γ′, without fission and with it. More change ln F by under 0.1%, and ln R by 1%."""


class Sequences(NamedTuple):
    """S sequences at one energy. Widths are in eV."""

    state: IntArray
    """(S,) in the order of `compound_states`."""
    spacing: Array
    x: Array
    y: Array
    radiation: Array
    """(S,) each."""
    weight: Array
    """(S, U, Q): the probability of each of U elastic widths with each of Q values of Γ′."""
    other: Array
    """(S, Q) Γ′"""
    total: ComplexArray
    """(S, U): the area C = a_total(0), in b·eV."""
    absorption: Array
    """(S, U, Q, 2): the areas of ABSORPTIONS."""

    @property
    def first(self) -> IntArray:
        """Each state's first sequence. Its others follow."""
        return np.flatnonzero(np.diff(self.state, prepend=-1))

    def merged(self) -> "Sequences":
        """With one node for Γ′ if that is zero, as below the first threshold of an even nuclide."""
        if self.other.any():
            return self
        weight = self.weight.sum(axis=2, keepdims=True)
        return self._replace(
            weight=weight, other=self.other[:, :1], absorption=self.absorption[:, :, :1]
        )


def sequences_at(inputs: Inputs, energies: Array) -> list[Sequences]:
    """One for each energy, at the means of the inputs."""
    inputs.defaults["Gg0"] = _TYPICAL_RADIATION / (inputs.nucleus.target.mass_number + 1) ** 2
    states, rows = States(inputs, energies, has_exits=True), []
    for index, entrances in enumerate(states.entrances):
        capture, transmission, dof, leads_to = states.exits(index)
        for own in entrances:
            rest = [(c.multiplicity, states.elastic[c.wave]) for c in entrances if c is not own]
            mean = transmission.sum(axis=1) + sum(count * each for count, each in rest)
            variance = transmission**2 @ (2 / dof) + sum(2 * n * each**2 for n, each in rest)
            fission = transmission @ leads_to[:, 1]
            rows.append((index, own.wave, own.multiplicity, capture, mean, variance, fission))
    state, wave, dof, capture, mean, variance, fission = (
        np.array(column).T for column in zip(*rows, strict=True)
    )
    spacing, area = states.spacing[state].T, states.area[state].T
    x, y, phase, elastic = (e[wave].T for e in (states.x, states.y, states.phase, states.elastic))

    # Arrays are (K, S, U, Q), and widths are 2πΓ/D, whose means are transmission coefficients.
    count = _FISSION_NODES if inputs.nucleus.fission else _OTHER_NODES
    other, chance = _gamma_rule(mean, variance, capture + elastic / 3, count)
    weight = _chi_square_weights(dof)[:, :, None] * chance[:, :, None]
    entrance = (elastic[..., None] * ELASTIC_NODES)[..., None]
    formed = (area * spacing)[..., None, None] * entrance
    share = formed / (entrance + (capture[..., None] + other)[:, :, None])
    leaving = np.stack(
        np.broadcast_arrays(capture[..., None], relative(fission, mean)[..., None] * other), axis=-1
    )
    absorption = share[..., None] * leaving[:, :, None]
    total = formed[..., 0] * np.exp(2j * (np.arctan2(y, 1 + x) - phase))[..., None]
    unit = spacing / (2 * np.pi)
    columns = spacing, x, y, capture * unit, weight, other * unit[..., None], total, absorption
    return [Sequences(state, *at_energy) for at_energy in zip(*columns, strict=True)]


def _chi_square_weights(dof: Array) -> Array:
    """(S, U) at ELASTIC_NODES. The levels that they leave out are too weak to matter."""
    half = dof[:, None] / 2
    gamma = np.array([[math.gamma(each / 2)] for each in dof])
    density = (ELASTIC_NODES / 2) ** half * np.exp(-ELASTIC_NODES / 2) / gamma
    weights: Array = density * _LOG_STEP * (1 + _SQUEEZE)
    return weights


def _gamma_rule(mean: Array, variance: Array, floor: Array, count: int) -> tuple[Array, Array]:
    """Nodes and weights (..., count) for a gamma distribution, by Gauss's rule in ln(floor + Γ′).

    Areas and heights vary as powers of the whole width, of which `floor` is the rest.
    """
    shape = np.where(variance > 0, relative(mean**2, variance), 1)[..., None]
    # A fine trapezoid rule, whose tails are drawn in, stands for the distribution of Γ′/mean.
    even = np.linspace(-5, 3.4, 43)
    logs = (even - 0.1 * np.exp(-2 - even) ** 2) / np.sqrt(shape)
    chance = np.exp(shape * (logs - np.expm1(logs))) * (1 + 0.2 * np.exp(-2 - even) ** 2)
    chance /= chance.sum(axis=-1, keepdims=True)
    ratio = np.maximum(mean / floor, 1e-100)[..., None]
    variable = np.log1p(ratio * np.exp(logs)) / np.log1p(ratio)
    # Lanczos's recurrence gives the Jacobi matrix, and Golub and Welsch's method the rule.
    jacobi, vector = np.zeros((*mean.shape, count + 1, count)), np.sqrt(chance)
    previous = np.zeros_like(vector)
    for k in range(count):
        jacobi[..., k, k] = (variable * vector**2).sum(axis=-1)
        following = (variable - jacobi[..., k, k, None]) * vector - previous
        jacobi[..., k + 1, k] = np.linalg.norm(following, axis=-1)
        previous, vector = vector * jacobi[..., k + 1, k, None], following
        vector /= jacobi[..., k + 1, k, None]
    nodes, vectors = np.linalg.eigh(jacobi[..., :count, :])
    return mean[..., None] * np.expm1(nodes * np.log1p(ratio)) / ratio, vectors[..., 0, :] ** 2
