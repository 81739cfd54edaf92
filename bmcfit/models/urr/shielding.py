"""Self-shielding: means of exp(−nσ) over the resonances, by quadrature and with no ladders.

Compound states are independent. Let f(ε) be the total cross section of one level, f_x that of an
absorption, and ⟨·⟩ the mean over its widths. The filter W multiplies each frequency by √b, for the
form factor b of the GOE. Then for the thickness n, with h = 1 + W⟨exp(−nf) − 1⟩:

    ln F = Σ_states ∫ [ln h − (h − 1) + ⟨exp(−nf) − 1 + nf⟩] dε/D
    R_x = Σ ∫ ⟨f_x exp(−nf)⟩ W(1/h) dε/D  ÷  Σ ∫ ⟨f_x⟩ dε/D

If the levels' shapes add, this is exact for levels at random places (b = 0), for evenly spaced ones
(b = 1), and for any b to second order in n. R is the derivative of ln F by a share of f_x that is
added to f. Where two waves form one state, ⟨exp(−nf)⟩ is the product of those of their sequences.

The dips of interference do not add, though, since no cross section is negative, and the formula
runs away for samples that let little else through. So it is taken at a thickness m that levels off
as n grows, and ln F is scaled by n/m. For a heavy nuclide and nσ < 3, m is within about 1% of n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.errors import InputError
from bmcfit.models.base import Shielding
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.line_shapes import LineShapes, line_shapes
from bmcfit.models.urr.sequences import ABSORPTIONS, Sequences, sequences_at

_THIN_ERRORS = np.array([[0.005, 0.25, 0.015, 1], [0.015, 0.7, 0.05, 1]])
"""Of ln F and ln R: the least, and the parts that go with x, fission and unknown widths."""
_THICK_ERRORS = np.array([[0.4], [3.0]])
"""Their parts that go with 1 − m/n. All were set to cover the differences from ladders of Fe-56,
Zr-90, Ta-181, Au-197, Th-232, U-235, U-238 and Pu-239, from 1 to 800 keV and from 0 to 1000 K."""
_INELASTIC_SHARE, _INELASTIC_ONSET = 0.4, 1e5
"""For a deck that lists no levels: tuned on what those of Ta-181, Au-197 and U-238 do to ln F."""
_DEEPEST = 1.55
"""c in `saturation`. It and the power were fitted to ladders of eight nuclides, up to nσ = 25."""
_SERIES_TERMS, _SERIES_DEPTH = 8, 0.5
"""Up to this nf, so many terms of its series give exp(−nf) − 1 + nf to 5e-8."""
_SERIES_THICKNESSES = 4
"""With fewer, the series saves no time."""


class Attenuation(NamedTuple):
    """The means over the levels of S sequences, at N thicknesses and G energies around a level."""

    log_transmission: Array
    """(N,) ln F"""
    partners: Array
    """(S, N, G) ⟨exp(−nf)⟩ − 1 of the other sequences of the same state."""
    screening: Array
    """(S, N, G) W(1/h) − 1"""
    dilute: Array
    """(x, S, G) ⟨f_x⟩"""
    removed: Array
    """(x, S, N, G) ⟨f_x (exp(−nf) − 1)⟩"""


def self_shielding(
    inputs: Inputs,
    reactions: Sequence[str],
    energies: Array,
    thicknesses: Array,
    temperature: float,
) -> Shielding:
    logs = np.empty((1 + len(reactions), len(energies), len(thicknesses)))
    errors = np.empty((2, *logs.shape[1:]))
    for k, levels in enumerate(map(Sequences.merged, sequences_at(inputs, energies))):
        shapes = line_shapes(inputs, levels, energies[k], temperature)
        kept = saturation(levels, shapes, thicknesses)
        found = attenuation(inputs, levels, shapes, reactions, kept * thicknesses)
        logs[0, k], logs[1:, k] = found.log_transmission / kept, _log_ratios(levels, shapes, found)
        errors[:, k] = _errors(inputs, levels, shapes, energies[k], kept)
    _require_finite(inputs, logs)
    return Shielding(logs[0], dict(zip(reactions, logs[1:], strict=True)), *errors)


def saturation(levels: Sequences, shapes: LineShapes, thicknesses: Array) -> Array:
    """(N,) m/n = [1 + (nδ/c)³]^(−1/3), where δ is the root mean square of the levels' dips."""
    dip = np.sqrt(_mean_square(levels, shapes, np.minimum(shapes.total, 0)).sum())
    return np.asarray(1 / np.cbrt(1 + (thicknesses * dip / _DEEPEST) ** 3))


def _mean_square(levels: Sequences, shapes: LineShapes, values: Array) -> Array:
    """(S,) ∫ ⟨values²⟩ dε/D, from (S, U Q, G)."""
    chance = levels.weight.reshape(len(values), 1, -1)
    return np.asarray(((chance @ values**2)[:, 0] * shapes.weights).sum(axis=1) / levels.spacing)


@np.errstate(all="ignore")
def attenuation(
    inputs: Inputs,
    levels: Sequences,
    shapes: LineShapes,
    reactions: Sequence[str],
    thicknesses: Array,
) -> Attenuation:
    size, count, points = shapes.total.shape
    chance = levels.weight.reshape(size, 1, count)
    areas = levels.absorption[..., [ABSORPTIONS.index(name) for name in reactions]]
    # Those of the means ⟨·⟩ and ⟨f_x ·⟩.
    weights = np.empty((size, points, 1 + len(reactions), count))
    weights[:, :, 0] = chance
    weights[:, :, 1:] = (chance * areas.reshape(size, count, -1).mT)[:, None]
    weights[:, :, 1:] *= shapes.profile.mT[:, :, None]
    removed = _removed(weights, shapes.total.mT, thicknesses).transpose(2, 0, 3, 1)

    # The sequences of a state share its grid.
    first, logarithm = levels.first, np.log1p(removed[0])
    by_state = np.add.reduceat(logarithm, first)
    mean, repulsion = np.expm1(by_state), shapes.repulsion[first]
    excess = shapes.grid.filtered(mean, repulsion)  # h − 1
    linear = thicknesses[:, None] * np.add.reduceat(chance @ shapes.total, first)
    per_level = (shapes.weights / levels.spacing[:, None])[first]
    log_factor = np.einsum("sng,sg->n", np.log1p(excess) - excess + mean + linear, per_level)
    _require_finite(inputs, log_factor)
    return Attenuation(
        log_factor,
        np.expm1(by_state[levels.state] - logarithm),
        shapes.grid.filtered(-excess / (1 + excess), repulsion)[levels.state],
        weights[:, :, 1:].sum(axis=3).transpose(2, 0, 1),
        removed[1:],
    )


def _require_finite(inputs: Inputs, logarithms: Array) -> None:
    if not np.isfinite(logarithms).all():
        raise InputError(
            f"the sample of {inputs.nucleus.name} is too thick to compute its self-shielding: "
            "check the thickness, the strength functions and their units"
        )


def _removed(weights: Array, total: Array, thicknesses: Array) -> Array:
    """(S, G, m, N): Σ weights (exp(−nf) − 1), from weights (S, G, m, U Q) and f (S, G, U Q)."""
    if len(thicknesses) < _SERIES_THICKNESSES:
        return weights @ np.expm1(-total[..., None] * thicknesses)
    # Most energies lie far out in the wings, where a few moments of f serve every thickness.
    deep = np.abs(total).max(axis=2) * thicknesses.max() > _SERIES_DEPTH
    removed, shallow = np.empty((*weights.shape[:3], len(thicknesses))), total[~deep]
    removed[deep] = weights[deep] @ np.expm1(-total[deep][..., None] * thicknesses)
    powers = np.empty((_SERIES_TERMS, *shallow.shape))
    powers[0] = shallow
    for k in range(1, _SERIES_TERMS):
        np.multiply(powers[k - 1], shallow, out=powers[k])
    terms = np.cumprod(-thicknesses / np.arange(1, _SERIES_TERMS + 1)[:, None], axis=0)
    removed[~deep] = np.tensordot(weights[~deep] @ powers.transpose(1, 2, 0), terms, 1)
    return removed


@np.errstate(all="ignore")
def _log_ratios(levels: Sequences, shapes: LineShapes, found: Attenuation) -> Array:
    """(x, N) ln R, which is zero for a reaction that does not occur."""
    if not len(found.dilute):
        return np.empty((0, len(found.log_transmission)))
    others = found.partners + found.screening + found.partners * found.screening
    change = found.removed * (1 + others) + found.dilute[:, :, None] * others
    per_level = shapes.weights / levels.spacing[:, None]
    whole = np.einsum("xsg,sg->x", found.dilute, per_level)[:, None]
    return np.log1p(relative(np.einsum("xsng,sg->xn", change, per_level), whole))


def _errors(
    inputs: Inputs, levels: Sequences, shapes: LineShapes, energy: float, kept: Array
) -> Array:
    """(2, N): the relative errors of ln F and of ln R, where `kept` is m/n."""
    # Heights go as 1/(Γ + Δ). A width that the deck does not give is uncertain by all of itself.
    elastic = 2 / np.pi * levels.x * levels.spacing
    unknown = levels.radiation * ("Gg0" not in inputs)
    if inputs.nucleus.levels is None:
        unknown += elastic * _INELASTIC_SHARE * energy / (energy + _INELASTIC_ONSET)
    by_widths = unknown / (shapes.doppler + levels.radiation + elastic)
    # A sequence counts by its share of the total's variance.
    share = _mean_square(levels, shapes, shapes.total)
    x, by_widths = relative(np.array([levels.x, by_widths]) @ share, share.sum(keepdims=True))
    causes = np.array([1, x, bool(inputs.nucleus.fission), by_widths])
    thin = ((_THIN_ERRORS * causes) ** 2).sum(axis=1, keepdims=True)
    return np.asarray(np.sqrt(thin + (_THICK_ERRORS * (1 - kept)) ** 2))
