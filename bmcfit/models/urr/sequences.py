"""The levels of each sequence, as a quadrature over their widths, and their line shapes.

A sequence is one compound state with one elastic l. A level's elastic width is u Γ̄, where u follows
χ² and Γ̄ = 2xD/π. Its other widths, but for the constant Γγ, are summed into one Γ′ that follows
a gamma distribution. Its cross sections are Re ∫₀^∞ a(t) exp(itε) dt/π at a distance ε, with

    a_total = 2π (π/k²) g u Γ̄ exp(−2iφ) s/d²        a_x = A_x s
    s = exp(−Γt/2 − Δ²t²/4)        Γ = Γγ + Γ′ + u Γ̄ Re(1/d̄)        d = 1 + xb − iy

The area A_x is that of `areas`. Other levels act as a continuum, which gives the average R-matrix
its 1 + x − iy, only until the time 2π/D that resolves them. The form factor b(t) of the GOE falls
from 1 to 0 in that time, and d̄ has its mean from 0 to t. At 0 K, this gives the total its exact
variance, 2 (gπ/k²)² T for a single channel, to first order in x.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, IntArray, relative
from bmcfit.errors import InputError
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.states import States, doppler_width
from bmcfit.models.urr.stretched_grid import STEP, StretchedGrid, stretched_grid

ABSORPTIONS = ("capture", "fission")

_TYPICAL_RADIATION = 1593.0
"""Over A², it is Γγ in eV for a deck that gives none. TALYS falls back on the same rule."""
_LOG_STEP = 0.7
_EVEN = 3.5 - _LOG_STEP * np.arange(14)
_SQUEEZE = np.exp(-4.5 - _EVEN)
_ELASTIC = np.exp(_EVEN - _SQUEEZE)
"""u, evenly in ln u from 33 down to 0.01, and then more sparsely. It gives ⟨u²⟩ to 2e-4."""
_OTHER_NODES, _FISSION_NODES = 2, 5
"""For Γ′, without fission and with it. More change ln F by under 0.2%."""
_REACH = 300
"""Of the grid, in spacings or widths. A step more changes ln F by about 1e-5 of itself."""
_MOST_DECADES = 12
"""Between the narrowest width and that reach. Rounding spoils the grid's times beyond it."""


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


class Shapes(NamedTuple):
    """The cross sections of single levels in barn, at G energies around them."""

    doppler: float
    """Δ in eV."""
    grid: StretchedGrid
    weights: Array
    """(S, G) for ∫ dε."""
    repulsion: Array
    """(S, 1, G) √b at all the grid's times."""
    total: Array
    """(S, U Q, G)"""
    profile: Array
    """(S, U Q, G) the shape of an absorption of unit area, in 1/eV."""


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
    entrance = (elastic[..., None] * _ELASTIC)[..., None]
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
    """(S, U) at _ELASTIC. The levels that they leave out are too weak to matter."""
    half = dof[:, None] / 2
    gamma = np.array([[math.gamma(each / 2)] for each in dof])
    density = (_ELASTIC / 2) ** half * np.exp(-_ELASTIC / 2) / gamma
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


def form_factor(tau: Array) -> Array:
    """b of the GOE, at times in units of 2π/D."""
    late = np.clip(tau, 1, 1e3)
    # The second form loses its digits at late times, where it falls as 1/τ².
    after = (2 * late * np.arctanh(0.5 / late) - 1) * (late / np.maximum(tau, 1)) ** 2
    return np.where(tau < 1, 1 - 2 * tau + tau * np.log1p(2 * tau), after)


def _mean_form_factor(tau: Array) -> Array:
    """The mean of b from 0 to τ."""
    early, late = np.minimum(tau, 1), np.clip(tau, 1, 1e4)
    before = (early**2 / 2 - 1 / 8) * np.log1p(2 * early) + 1.25 * early * (1 - early)
    after = (late**2 - 1 / 4) * np.arctanh(0.5 / late) + (1 - late) / 2
    return np.where(tau < 1, before, after) / tau


def line_shapes(inputs: Inputs, levels: Sequences, energy: float, temperature: float) -> Shapes:
    doppler = doppler_width(inputs.nucleus.target.awr, np.array(energy), temperature)
    elastic = 2 / np.pi * levels.x * levels.spacing
    # Each state's grid is in units of its narrowest levels that matter.
    narrowest = levels.radiation + levels.other[:, 0] + elastic / 100
    core = np.hypot(doppler, narrowest / 2)[levels.first][levels.state]
    span = float((_REACH * (levels.spacing + core + levels.other[:, -1]) / core).max())
    if not span < 10**_MOST_DECADES:
        raise InputError(
            f"the resonances of {inputs.nucleus.name} at {energy:g} eV and {temperature:g} K are "
            "too narrow for their spacing to compute self-shielding: check D0, Gg0 and their units"
        )
    grid = stretched_grid(math.ceil(math.asinh(span) / STEP))
    per_time = (levels.spacing / core / (2 * np.pi))[:, None]

    # Arrays are (S, U, Q, times).
    t = grid.times / core[:, None]
    x, y = levels.x[:, None], levels.y[:, None]
    d = 1 + x * form_factor(grid.times * per_time) - 1j * y
    narrowing = (1 / (1 + x * _mean_form_factor(grid.times * per_time) - 1j * y)).real
    by_elastic = np.exp(-(elastic[:, None] * narrowing * t / 2)[:, None] * _ELASTIC[:, None])
    rest = (levels.radiation[:, None] + levels.other)[..., None]
    by_rest = np.exp(-rest * t[:, None] / 2 - ((doppler * t) ** 2 / 4)[:, None])
    decay = by_elastic[:, :, None] * (by_rest / core[:, None, None])[:, None]
    amplitude = levels.total[..., None] * (((1 + x - 1j * y) / d) ** 2)[:, None]
    flat = len(core), -1, len(grid.weights)
    return Shapes(
        float(doppler),
        grid,
        grid.weights * core[:, None],
        np.sqrt(form_factor(grid.all_times * per_time))[:, None],
        grid.shape(decay * amplitude[:, :, None]).reshape(flat),
        grid.even_shape(decay).reshape(flat),
    )
