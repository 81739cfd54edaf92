"""What one level adds to the bin averages that thick samples measure.

In the terms of `shielding`, a level adds B = ∫ (exp(−nf) − 1) W(1/h) dε − i n Im C to the integral
of ln⟨exp(−nσ)⟩ over energy. A strong level is black, so B grows more slowly than its area C. The
derivative of B by a share of f_x that is added to f is what the level adds to σ_x R.

Each such area is split by least squares into a multiple of the thin areas of `areas`, and a rest
that is uncorrelated with them. That keeps the covariance of all of them positive semi-definite.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, relative
from bmcfit.models.base import Shielded
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.line_shapes import LineShapes, line_shapes
from bmcfit.models.urr.sequences import ABSORPTIONS, Sequences, sequences_at
from bmcfit.models.urr.shielding import attenuation, saturation

_SHARE = 1e-5
"""Of f_x, for that derivative as a finite difference."""
_SMALLEST_REST = 0.005
"""Of a standard deviation. Directions of the rest that are smaller in all areas are dropped."""


class ShieldedAreas(NamedTuple):
    """r areas at K energies, whose covariance in one eV is that of shares X + rest z.

    X are the thin areas, and z are independent unit normals.
    """

    shares: ComplexArray
    """(K, r, p), in the order of `area_names`."""
    rest: ComplexArray
    """(K, r, q) in b √eV."""
    mean: ComplexArray
    """(K, r, states) in b·eV."""


def shielded_areas(
    inputs: Inputs, names: Sequence[str], wanted: Sequence[Shielded], energies: Array
) -> ShieldedAreas:
    """`names` are those of the thin areas."""
    thin_names = [name for name in ("total", *ABSORPTIONS) if name in names]
    shares = np.zeros((len(energies), len(wanted), len(names)), complex)
    rests, means, sizes = [], [], []
    for k, levels in enumerate(sequences_at(inputs, energies)):
        thick = np.empty((len(wanted), *levels.weight.shape), complex)
        for temperature in {each.temperature for each in wanted}:
            shapes = line_shapes(inputs, levels, energies[k], temperature)
            for row, each in enumerate(wanted):
                if each.temperature == temperature:
                    thick[row] = _area(inputs, levels, shapes, each)
        thin = np.array([_thin_area(levels, name) for name in thin_names])
        own, mean = _deviations(levels, thick)
        found, rest = _regression(own, _deviations(levels, thin)[0])
        shares[k][:, [names.index(name) for name in thin_names]] = found
        rests.append(rest)
        means.append(np.add.reduceat(mean, levels.first, axis=1))
        sizes.append(np.linalg.norm(own, axis=1, keepdims=True))
    return ShieldedAreas(shares, _compressed(np.array(rests), np.array(sizes)), np.array(means))


def _thin_area(levels: Sequences, name: str) -> ComplexArray:
    """(S, U, Q)"""
    if name == "total":
        return np.broadcast_to(levels.total[..., None], levels.weight.shape)
    return levels.absorption[..., ABSORPTIONS.index(name)].astype(complex)


def _area(inputs: Inputs, levels: Sequences, shapes: LineShapes, wanted: Shielded) -> ComplexArray:
    """(S, U, Q) in b·eV."""
    n, counted = wanted.thickness, wanted.indicator or wanted.name
    m = n * saturation(levels, shapes, np.array([n]))[0]
    log_factor, real = _log_area(inputs, levels, shapes, m)
    area: ComplexArray = n * (real / m - 1j * levels.total.imag[..., None])  # B
    if counted == "total":
        return area / -n
    thin = _thin_area(levels, counted).real
    dilute = np.einsum("suq,suq,s", levels.weight, thin, 1 / levels.spacing)  # σ_x
    if not dilute > 0:
        return area / -n if wanted.indicator else np.zeros_like(area)
    less = shapes.total - _SHARE * thin.reshape(len(thin), -1, 1) * shapes.profile
    other_factor, other = _log_area(inputs, levels, shapes._replace(total=less), m)
    shielded = dilute + (other_factor - log_factor) / (_SHARE * m)  # σ_x R
    area += (other - real) / (_SHARE * m * shielded)  # That of ln⟨σ_x exp(−nσ)⟩.
    return np.asarray((area - thin / dilute) / -n if wanted.indicator else area * dilute)


def _log_area(
    inputs: Inputs, levels: Sequences, shapes: LineShapes, n: float
) -> tuple[float, Array]:
    """ln F, and Re B as (S, U, Q)."""
    found = attenuation(inputs, levels, shapes, (), np.array([n]))
    weights = (1 + found.partners) * (1 + found.screening) * shapes.weights[:, None]
    area = (np.expm1(-n * shapes.total) * weights).sum(axis=2)
    return found.log_transmission[0], area.reshape(levels.weight.shape)


def _deviations(levels: Sequences, areas: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Z (r, nodes), for which Z Z† = Σ_sequences Cov/D, and the means (r, S)."""
    # One more node stands for the levels that are too weak to have an area.
    weight = levels.weight.reshape(len(levels.spacing), -1)
    weight = np.column_stack([weight, (1 - weight.sum(axis=1)).clip(0)])
    areas = np.pad(areas.reshape(len(areas), len(weight), -1), [(0, 0), (0, 0), (0, 1)])
    mean = (weight * areas).sum(axis=2)
    deviations = (areas - mean[..., None]) * np.sqrt(weight / levels.spacing[:, None])
    return deviations.reshape(len(areas), -1), mean


def _regression(thick: ComplexArray, thin: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """The shares (r, p) of the rows of `thin` in those of `thick`, and what they leave."""
    scale = relative(np.ones(len(thin)), np.linalg.norm(thin, axis=1))
    shares = np.linalg.lstsq(thin.T * scale, thick.T, rcond=1e-6)[0].T * scale
    return shares, thick - shares @ thin


def _compressed(rests: ComplexArray, sizes: Array) -> ComplexArray:
    """(K, r, q) with the same products, in one basis for all energies so that it stays smooth."""
    scaled = rests / np.where(sizes > 0, sizes, 1)
    _, singular, basis = np.linalg.svd(scaled.reshape(-1, rests.shape[2]), full_matrices=False)
    return np.asarray(rests @ basis[singular > _SMALLEST_REST].conj().T)
