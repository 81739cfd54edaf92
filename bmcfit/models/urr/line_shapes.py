"""The Doppler-broadened cross sections of single levels.

At a distance ε from a level of `sequences`, they are Re ∫₀^∞ a(t) exp(itε) dt/π, with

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

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.sequences import ELASTIC_NODES, Sequences
from bmcfit.models.urr.states import doppler_width
from bmcfit.models.urr.stretched_grid import STEP, StretchedGrid, stretched_grid

_REACH = 300
"""Of the grid, in spacings or widths. A step more changes ln F by about 1e-5 of itself."""
_MOST_DECADES = 12
"""Between the narrowest width and that reach. Rounding spoils the grid's times beyond it."""


class LineShapes(NamedTuple):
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


def line_shapes(inputs: Inputs, levels: Sequences, energy: float, temperature: float) -> LineShapes:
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
    by_elastic = np.exp(-(elastic[:, None] * narrowing * t / 2)[:, None] * ELASTIC_NODES[:, None])
    rest = (levels.radiation[:, None] + levels.other)[..., None]
    by_rest = np.exp(-rest * t[:, None] / 2 - ((doppler * t) ** 2 / 4)[:, None])
    decay = by_elastic[:, :, None] * (by_rest / core[:, None, None])[:, None]
    amplitude = levels.total[..., None] * (((1 + x - 1j * y) / d) ** 2)[:, None]
    flat = len(core), -1, len(grid.weights)
    return LineShapes(
        float(doppler),
        grid,
        grid.weights * core[:, None],
        np.sqrt(form_factor(grid.all_times * per_time))[:, None],
        grid.shape(decay * amplitude[:, :, None]).reshape(flat),
        grid.even_shape(decay).reshape(flat),
    )
