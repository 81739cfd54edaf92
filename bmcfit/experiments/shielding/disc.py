"""The yield of a reaction in a disc, with self-shielding and multiple scattering.

Each flight meets fresh resonances, and scattering is isotropic and loses no energy. Along a path s,
the density of the reaction is G = σ R 𝒯, and that of scattering is H = −d𝒯/ds less those of all
absorption. A flight from a first collision stays in the disc of thickness n and radius r with

    Q_a(s) = ∫₀¹ max(1 − sμ/n, 0) O_a(s √(1 − μ²)) dμ

where O_a(z) is the share of a circle of radius a that lies in one of radius r, z off centre. With
G_a = ∫ G Q_a ds and H_a = ∫ H Q_a ds, and the beam's radius b,

    Y = ∫₀ⁿ G ds + ∫₀ⁿ H ds [G_b + H_b G_r/(1 − H_r)]

All lengths are in atoms/barn.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, gauss_legendre
from bmcfit.experiments.energy.grids import transform
from bmcfit.experiments.shielding.sample import Disc

KNOTS = 8
"""Paths at which 𝒯 and R are computed. Twice as many move Fc of U-238 and Au-197 by 0.015%."""
_LONGEST = 10.0
"""In mean free paths. The few flights that go further are dropped."""
_GAUSS_POINTS = 24


class Flights(NamedTuple):
    """Rules for the integrals over the path s, of functions that are known at the `knots`."""

    knots: Array
    paths: Array
    interpolation: Array
    """(paths, knots) for a function that is zero at s = 0."""
    slopes: Array
    """The same for its derivative by s."""
    weights: Array
    """(3, paths) of ∫₀ⁿ ds, ∫ Q_b ds and ∫ Q_r ds."""


@lru_cache(maxsize=64)
def flights(disc: Disc, thickness: float, least_total: float) -> Flights:
    """For a total cross section of `least_total` barn or more."""
    radius, beam = disc.radius * thickness, disc.beam_radius * thickness
    end = min(float(np.hypot(2 * radius, thickness)), _LONGEST / least_total)
    depth = min(thickness, end)
    nodes, gauss = gauss_legendre(_GAUSS_POINTS)
    far = depth * (end / depth) ** nodes
    paths = np.append(depth * nodes, far)
    lengths = np.append(depth * gauss, far * np.log(end / depth) * gauss)

    steepest = np.minimum(thickness / paths, 1)[:, None]
    cosines = steepest * nodes
    inside = (1 - paths[:, None] * cosines / thickness) * steepest * gauss
    sideways = paths[:, None] * np.sqrt(1 - cosines**2)
    staying = [(inside * _overlap(each, radius, sideways)).sum(axis=1) for each in (beam, radius)]
    weights = np.array([np.arange(len(paths)) < len(nodes), *staying]) * lengths

    # ln 𝒯/s and ln R/s bend most at short paths, so each is a Chebyshev series in √s.
    angles = np.pi * (np.arange(KNOTS, 0, -1) - 0.5) / KNOTS
    knots = end * ((1 + np.cos(angles)) / 2) ** 2
    root = np.sqrt(paths / end)[:, None]
    angle, degree = np.arccos(2 * root - 1), np.arange(KNOTS)
    series = np.cos(degree * angle) @ transform(KNOTS) / knots
    by_root = 2 * degree * np.sin(degree * angle) / np.sin(angle) @ transform(KNOTS) / knots
    return Flights(knots, paths, series * paths[:, None], series + by_root * root / 2, weights)


def reaction_yield(
    rule: Flights,
    total: Array,
    log_factor: Array,
    wanted: Array,
    absorption: Array,
    multiple: Array | float = 1.0,
) -> Array:
    """Y (energies,), from the dilute `total` (energies,) and ln F (energies, knots).

    `wanted` and `absorption` (energies, paths) are σ R of the reaction, and of all that absorbs.
    `multiple` is a factor on the part of Y that follows a scattering.
    """
    transmission = np.exp(log_factor @ rule.interpolation.T - np.outer(total, rule.paths))
    colliding = total[:, None] - log_factor @ rule.slopes.T
    first, from_beam, from_disc = rule.weights @ (wanted * transmission).T
    scattered, again, further = rule.weights @ ((colliding - absorption) * transmission).T
    return np.asarray(
        first + multiple * scattered * (from_beam + again * from_disc / (1 - further))
    )


def _overlap(inner: float, outer: float, offset: Array) -> Array:
    """The share of a circle of radius `inner` that lies in one of radius `outer`."""
    area = np.zeros_like(offset)
    for own, other in ((inner, outer), (outer, inner)):
        angle = np.arccos(np.clip((offset**2 + own**2 - other**2) / (2 * offset * own), -1, 1))
        area += own**2 * (angle - np.sin(2 * angle) / 2)
    return area / (np.pi * inner**2)
