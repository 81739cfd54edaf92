"""The energy and the direction with which a neutron leaves an elastic collision.

Scattering is isotropic about the centre of mass. Speeds are in √eV. A neutron of speed v meets a
nucleus of a free gas with the relative velocity g, whose size w has the density of the Doppler
kernel times the elastic cross section at 0 K. So a resonance selects the nuclei that scatter. With
β = A/(A + 1), the centre of mass moves with c = v − βg, and a neutron that leaves along Ω has

    v′ = c·Ω + √D,    D = β²w² − c² + (c·Ω)²,    with the density v′²/(4π βw √D) in Ω.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, blocks, gauss_legendre
from bmcfit.experiments.energy.quadrature import cut_into_pieces
from bmcfit.experiments.resonances.doppler import FreeGas
from bmcfit.experiments.resonances.scattering.modes import Directions, harmonics
from bmcfit.models.panels import NODES, Panels

SLOWEST = 7.0
"""In units of u. For a slower neutron the gas is slowed in proportion, so that D stays positive."""
_EVEN_REACH = 3.0
"""In units of u. The gas beyond holds 2 × 10⁻⁵."""
_ROWS, _FEW_SPEEDS = 2 * NODES, 500
"""In one block. For few speeds, blocks of twice that are quicker, and their memory is no matter."""
_GUARD = 1e-10


class Scatterer(NamedTuple):
    awr: float
    speed: float = 0.0
    """The thermal speed u, which is 0 for a target at rest."""
    panels: Panels | None = None
    elastic: Array | None = None
    """If it moves: its cross section at 0 K, at the nodes of those panels."""
    is_light: bool = False
    """Whether its motion spreads a neutron far wider than the levels of a heavier nuclide are."""


class Encounters(NamedTuple):
    """A rule for the nuclei on which neutrons of each speed v (n,) scatter."""

    awr: float
    v: Array
    relative: Array
    """(n, k) speeds w."""
    chances: Array
    sideways: Array
    """(n, 1) the thermal speed that moves a nucleus across the neutron's path."""
    tilts: int
    """How many points take the mean over that motion."""

    @classmethod
    def of(cls, v: Array, nucleus: Scatterer, level: int) -> "Encounters":
        # The counts are tuned on U-238 and its oxide, to err by about 10⁻⁴.
        if not nucleus.speed:
            return cls(nucleus.awr, v, v[:, None], np.ones((len(v), 1)), np.zeros((len(v), 1)), 1)
        if nucleus.is_light:
            (relative, chances), tilts = _even_speeds(v, nucleus, 24 + 8 * level), 3 + level
        else:
            (relative, chances), tilts = _gauss_speeds(v, nucleus, 8 + 2 * level), 6 + 2 * level
        calming = np.minimum(v / (SLOWEST * nucleus.speed), 1)[:, None]
        relative = v[:, None] + calming * (relative - v[:, None])
        return cls(nucleus.awr, v, relative, chances, calming * nucleus.speed, tilts)


class Transfer(NamedTuple):
    """Means over the scatterings from some speeds, of a function that is known on panels.

    Each block has its rows, the nodes that those reach, and weights (k, nodes, rows) for the means
    with k functions of the cosine of scattering.
    """

    blocks: list[tuple[slice, slice, Array]]

    @property
    def height(self) -> int:
        return int(self.blocks[-1][0].stop)

    def mixed(self, matrix: Array) -> "Transfer":
        """For other functions of the cosine, which `matrix` (new, k) makes of these."""
        return Transfer(
            [(rows, nodes, np.tensordot(matrix, w, 1)) for rows, nodes, w in self.blocks]
        )

    def means(self, which: slice, values: Array) -> Array:
        """(..., rows) the sum of the means with those k functions, of `values` (k, ..., nodes)."""
        flat = values.reshape(len(values), -1, values.shape[-1])
        result = np.empty((flat.shape[1], self.height))
        for rows, nodes, weights in self.blocks:
            if len(flat) == 1:
                np.matmul(flat[0, :, nodes], weights[which.start], out=result[:, rows])
            else:
                np.sum(flat[..., nodes] @ weights[which], axis=0, out=result[:, rows])
        return result.reshape(*values.shape[1:-1], -1)


def scattering_transfer(
    encounters: Encounters, panels: Panels, directions: Directions, degree: int, level: int
) -> Transfer:
    """From ascending speeds to `panels` with no gap, beyond which a function is constant.

    The functions of the cosine are the basis of the `directions`, and then Legendre's polynomials
    up to `degree`.
    """
    awr, v, relative, chances, sideways, count = encounters
    tilts, shares = _gauss_hermite(count)
    # The angle between g and v is normal, with this variance in each of its two directions.
    variance = (sideways**2 / (2 * v[:, None] * relative))[..., None]
    angle = np.sqrt(variance) * tilts
    beta = awr / (awr + 1)
    recoil = np.broadcast_to(beta * relative[..., None], angle.shape)
    ahead, aside = recoil * np.cos(angle) * (1 - variance / 2), recoil * np.sin(angle)
    masses = chances[..., None] * shares / recoil
    ahead, aside, recoil, masses = (
        a.reshape(len(v), 1, -1) for a in (ahead, aside, recoil, masses)
    )
    norms = np.sqrt(2 * np.arange(degree + 1) + 1)

    found = []
    for rows in blocks(len(v), _ROWS if len(v) > _FEW_SPEEDS else 2 * _ROWS):
        t, spans = _cosine_rule(v[rows], panels, awr, directions, 6 + level)
        cosines, slopes = directions.at(t)
        speed, mu = v[rows, None, None], cosines[..., None]
        drift = (speed - ahead[rows]) * mu + aside[rows] * np.sqrt(1 - mu**2)
        square = speed * (2 * ahead[rows] - speed) + drift**2
        root = np.sqrt(np.maximum(square, (0.2 * recoil[rows]) ** 2))
        leaving = np.maximum(drift + root, 0)
        density = leaving**2 / root * masses[rows] * (spans * slopes)[..., None]
        density /= density.sum((1, 2), keepdims=True)
        nodes, by_cosine = _on_nodes(panels, leaving, density)
        functions = directions.basis(t), harmonics(cosines, 0, degree) / norms
        weights = by_cosine.swapaxes(1, 2) @ np.concatenate(functions, axis=-1)
        found.append((rows, nodes, np.ascontiguousarray(weights.T)))
    return Transfer(found)


def _on_nodes(panels: Panels, w: Array, masses: Array) -> tuple[slice, Array]:
    """The panels' nodes that are reached, and their weights (n, m, nodes) for sums (n, m, k)."""
    panel = panels.holding(w)
    first, count = int(panel.min()), int(np.ptp(panel)) + 1
    sums = w.shape[0] * w.shape[1]
    cells = (panel - first + count * np.arange(sums).reshape(*w.shape[:2], 1)).ravel()
    moments = np.empty((NODES, sums * count))
    left = panels.left[panel]
    x, term = (
        (2 * (w - left) / (panels.right[panel] - left) - 1).clip(-1, 1).ravel(),
        masses.ravel(),
    )
    for power in range(NODES):
        moments[power] = np.bincount(cells, term, sums * count)
        term = term * x
    weights = (moments.T @ _from_moments()).reshape(*w.shape[:2], -1)
    return slice(NODES * first, NODES * (first + count)), weights


@cache
def _from_moments() -> Array:
    """The coefficients (power, node) of a panel's Lagrange polynomials, on [−1, 1]."""
    return np.asarray(np.linalg.inv(np.vander(2 * gauss_legendre(NODES)[0] - 1, increasing=True)))


def _cosine_rule(
    v: Array, panels: Panels, awr: float, directions: Directions, count: int
) -> tuple[Array, Array]:
    """Abscissas and weights (n, points) in t, cut where a target at rest gives a panel's edge."""
    first, last = panels.left.searchsorted([v[0] * (awr - 1) / (awr + 1), v[-1]])
    ratio = panels.left[first:last] / v[:, None]
    cosines = ((awr + 1) * ratio - (awr - 1) / ratio) / 2
    cuts = directions.coordinate(np.where(np.abs(cosines) < 1, cosines, 1))
    cuts = np.sort(cuts, axis=1)[:, : (np.abs(cosines) < 1).sum(1).max()]
    fixed = np.tile([-1, -0.6, 0, 0.6, 1], (len(v), 1))
    cuts = np.sort(np.hstack([cuts, fixed]), axis=1)
    nodes, weights = gauss_legendre(count)
    widths = np.diff(cuts)[..., None]
    t = cuts[:, :-1, None] + widths * nodes
    return t.reshape(len(v), -1), (widths * weights).reshape(len(v), -1)


def _even_speeds(v: Array, nucleus: Scatterer, count: int) -> tuple[Array, Array]:
    """The midpoint rule (n, count) for the density of w. Gauss's would leave wide gaps."""
    assert nucleus.panels is not None and nucleus.elastic is not None
    gas, panels = FreeGas(v, nucleus.speed), nucleus.panels
    low = np.maximum(v - _EVEN_REACH * nucleus.speed, gas.knots[:, 0])
    w = np.linspace(low, v + _EVEN_REACH * nucleus.speed, 2 * count + 1, axis=1)[:, 1::2]
    panel = panels.holding(w)
    section = (panels.basis(panel, w) * nucleus.elastic.reshape(-1, NODES)[panel]).sum(-1)
    masses = gas.density(np.arange(len(v)), w) * np.maximum(section, _GUARD)
    return w, masses / masses.sum(1, keepdims=True)


def _gauss_speeds(v: Array, nucleus: Scatterer, count: int) -> tuple[Array, Array]:
    """Gauss's rule (n, count) for the density of w at each v, by Stieltjes's recurrence."""
    assert nucleus.panels is not None and nucleus.elastic is not None
    gas, panels = FreeGas(v, nucleus.speed), nucleus.panels
    knots = np.linspace(gas.knots[:, 0], gas.knots[:, -1], 4, axis=1)
    interval, begin, end = cut_into_pieces(knots[:, :-1].ravel(), knots[:, 1:].ravel(), panels.left)
    site, panel = interval // 3, panels.holding((begin + end) / 2)
    abscissas, weights = gauss_legendre(NODES)
    w = begin[:, None] + (end - begin)[:, None] * abscissas
    section = panels.basis(panel[:, None], w) @ nucleus.elastic.reshape(-1, NODES, 1)[panel]
    masses = gas.density(site, w) * (section[..., 0] + _GUARD) * (end - begin)[:, None] * weights
    x = (w - v[site, None]) / nucleus.speed

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(site, (masses * values).sum(1)), float)

    masses /= mean(np.ones(1))[site, None]
    jacobi = np.zeros((len(v), count + 1, count + 1))
    before, polynomial, link = np.zeros_like(x), np.ones_like(x), np.zeros(len(v))
    for k in range(count):
        jacobi[:, k, k] = centre = mean(x * polynomial**2)
        following = (x - centre[site, None]) * polynomial - link[site, None] * before
        # A cross section on panels may dip below zero beside a very narrow level. The rule then
        # ends with fewer points.
        jacobi[:, k + 1, k] = link = np.sqrt(np.maximum(mean(following**2), 0))
        before, polynomial = (
            polynomial,
            following / np.where(link > _GUARD, link, np.inf)[site, None],
        )
    roots, vectors = np.linalg.eigh(jacobi[:, :count, :count])
    speeds = v[:, None] + nucleus.speed * roots
    return speeds.clip(knots[:, :1], knots[:, -1:]), vectors[:, 0] ** 2


@cache
def _gauss_hermite(count: int) -> tuple[Array, Array]:
    """For a unit normal."""
    roots, vectors = np.linalg.eigh(np.diag(np.sqrt(np.arange(1.0, count)), -1))
    return roots, vectors[0] ** 2
