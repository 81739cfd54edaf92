"""The yield of a reaction in a disc, before the resolution acts.

The part with no scattering is (1 − exp(−τ)) τ_x/τ. The scattered part is solved in full once, at the
focus. Each set of variables then runs the smallest part of that discretisation that comes close to
it, with a correction at each energy that makes the two agree at the focus.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, gauss_legendre
from bmcfit.errors import InputError, Position
from bmcfit.experiments.energy.grids import PanelGrid
from bmcfit.experiments.energy.scope import Mixture, Value
from bmcfit.experiments.expression import Expression, Function, Linear, Outputs
from bmcfit.experiments.resonances.broadened import BroadenedScope, Sites, w_of
from bmcfit.experiments.resonances.convolution import convolution
from bmcfit.experiments.resonances.doppler import thermal_speed
from bmcfit.experiments.resonances.panel_choice import adapted
from bmcfit.experiments.resonances.resolution import sharp
from bmcfit.experiments.resonances.scattering.flights import FlightTables, flight_tables
from bmcfit.experiments.resonances.scattering.modes import Directions
from bmcfit.experiments.resonances.scattering.transfer import (
    Scatterer,
    Transfer,
    scattering_transfer,
)
from bmcfit.experiments.resonances.scattering.transport import ScatteredYield, Transport
from bmcfit.experiments.shielding.sample import Disc
from bmcfit.models.base import Reaction
from bmcfit.models.panels import NODES, Panels

MOST_SCATTERINGS = 400
MOST_COUPLINGS = 4_000_000
"""Pairs of energies that one scattering joins. Each takes about 300 bytes."""
_SMALL_YIELD = 1e-3
"""Below this, an error need not shrink further with the yield."""
_CONVERGED = 1e-5
"""The orders that are left out add about this share to the scattered yield."""
_CLOSE = 0.01
"""The share of the yield by which a small discretisation may differ from the full one."""
_POTENTIAL = 15.0
"""In barn: a generous cross section between levels, for judging how often a neutron scatters."""
_COLDEST = 1e-3
"""In eV. Neutrons are not followed below this, unless the data go there."""


class _Size(NamedTuple):
    """A part of the full discretisation."""

    depth: int
    degree: int
    directions: int
    rim_depth: int = 0
    """Of the modes that vary across the disc."""
    rim_degree: int = 0


# Tuned on discs of gold, uranium oxide and iron. They steer only the effort.
_SIZES = (
    *(_Size(1, 0, 2), _Size(2, 0, 3), _Size(3, 0, 3), _Size(4, 0, 4), _Size(4, 1, 5)),
    *(_Size(5, 2, 6), _Size(6, 3, 8, 1, 1), _Size(8, 4, 12, 3, 1)),
)


class DiscSample(NamedTuple):
    total: Mixture
    counted: Mixture
    thickness: float
    thickness_scale: Value
    """The product of these two is in atoms/barn. The disc's shape does not change with it."""
    disc: Disc
    target_motion: bool
    position: Position | None = None

    @property
    def elastic(self) -> dict[Reaction, float]:
        return {Reaction(each.nuclide, "elastic"): share for each, share in self.total.items()}

    def depths(self, scope: BroadenedScope, sites: Sites) -> list[Expression]:
        """τ, τ_x and each nuclide's τ_k."""
        mixtures = self.total, self.counted, *({k: share} for k, share in self.elastic.items())
        thickness = scope.scalar(self.thickness_scale) * self.thickness
        return [scope.doppler_broadened(each, sites) * thickness for each in mixtures]


def unscattered(total: Expression, counted: Expression) -> Expression:
    """The yield of first collisions, from the optical depths."""
    return Function(total, _mean_flux, _mean_flux_slope) * counted


def _mean_flux(depth: Array) -> Array:
    depth = np.where(depth == 0, 1e-300, depth)
    return np.asarray(-np.expm1(-depth) / depth)


def _mean_flux_slope(depth: Array, flux: Array) -> Array:
    is_thin = np.abs(depth) < 1e-4
    return np.where(is_thin, depth / 3 - 0.5, (np.exp(-depth) - flux) / np.where(is_thin, 1, depth))


class _Solution(NamedTuple):
    """The scattered yield at the nodes of `panels` is factor × that of `transport` + remainder."""

    panels: Panels
    transport: Transport
    count: int
    factor: Array
    remainder: Array


class DiscYield:
    """The `Curve` of one formula. Its first sites must span all that follow."""

    def __init__(self, sample: DiscSample) -> None:
        self._sample = sample
        self._span: tuple[float, float] | None = None

    def __call__(self, scope: BroadenedScope, sites: Sites) -> Expression:
        sample = self._sample
        ends = np.append(*sites) if isinstance(sites, Panels) else sites
        self._span = span = self._span or (float(ends.min()), float(ends.max()))
        assert span[0] <= ends.min() and ends.max() <= span[1]
        low, high = _reached(sample, scope, *span)
        if not scope.grids:
            return sample.depths(scope, Panels.between(np.array([low, high])))[0]
        typical = scope.at_typical_temperature()
        key = repr((sample, typical.broadening._replace(resolution=None))), span
        panels, transport, count, factor, remainder = scope.once(
            key, lambda: _Solver(sample, typical, low, high).solution(span[0])
        )
        scattered = ScatteredYield(transport, count, sample.depths(scope, panels))
        at_sites = convolution(panels, sharp(w_of(sites) ** 2))
        direct = unscattered(*sample.depths(scope, sites)[:2])
        return direct + Linear(at_sites, scattered * factor + remainder)


def _reached(
    sample: DiscSample, scope: BroadenedScope, low: float, high: float
) -> tuple[float, float]:
    """The range of w in which to follow neutrons that come in between `low` and `high`."""
    awr = min(scope.bound.model.masses[each.nuclide] for each in sample.total)
    depth, radius = (
        _POTENTIAL * sample.thickness * scope.typical(sample.thickness_scale),
        sample.disc.radius,
    )
    # Wigner's rational approximation to the chance of one more collision, with the mean chord.
    chord = depth * 2 * radius / (1 + radius)
    collisions = (6 + 10 / math.log1p(1 / chord)) * (1 + scope.focus.halvings / 2)
    kelvin = scope.typical(scope.broadening.temperature) * sample.target_motion
    spread = (5 + scope.focus.halvings) * thermal_speed(kelvin, awr)
    slowest = low * math.exp(-collisions / awr) - spread
    return max(slowest, min(low / 2, math.sqrt(_COLDEST))), high * (1 + 1e-6) + spread


class _Solver:
    """The transport equation at the focus, for w from `low` to `high`."""

    def __init__(self, sample: DiscSample, scope: BroadenedScope, low: float, high: float) -> None:
        self._sample, self._scope, self._level = sample, scope, scope.focus.halvings
        panels = scope.panels(sample.total, np.array([low]), np.array([high]))
        panels = adapted(panels, self._first_collisions, _SMALL_YIELD)
        self._directions = Directions.in_disc(sample.disc, self._level)
        deepest = float(np.nanmax(self._depths(panels)[0], initial=0))
        self._tables = flight_tables(sample.disc, self._directions, deepest, self._level)
        self._check_size(panels)
        self._panels = self._with_shoulders(panels)
        self._check_size(self._panels)
        self._panels = self._panels.all_halved(self._level)

    def solution(self, lowest: float) -> _Solution:
        """`lowest` is the least w of the beam."""
        panels, depths = self._panels, self._depths(self._panels)
        transfers = self._transfers(panels, panels, self._sample.target_motion)
        whole = Transport(self._tables, transfers)
        most, full = self._converged(whole, depths)
        yields = _mean_flux(depths[0, :, 0, 0]) * depths[1, :, 0, 0] + full
        is_seen = np.repeat(panels.right > lowest, NODES)
        allowed = np.where(is_seen, _CLOSE * (np.abs(yields) + _SMALL_YIELD), np.inf)
        for transport, count, small in self._smaller(whole, transfers, depths, most):
            if (np.abs(small - full) <= allowed).all():
                factor = np.divide(full, small, out=np.ones_like(full), where=small > 0).clip(
                    0.5, 2
                )
                import os

                os.environ.get("DBG") and print(
                    "nodes",
                    panels.size,
                    "modes",
                    len(self._tables.modes.degree),
                    most,
                    "small",
                    transport.tables.first.shape,
                    count,
                )
                return _Solution(panels, transport, count, factor, full - factor * small)
        return _Solution(panels, whole, most, np.ones(1), np.zeros(1))

    def _depths(self, panels: Panels) -> Array:
        depths = self._sample.depths(self._scope, panels)
        return np.array([self._scope.typical_value(each) for each in depths])[..., None, None]

    def _first_collisions(self, panels: Panels) -> Array:
        depths = self._depths(panels)[..., 0, 0]
        return np.asarray(_mean_flux(depths[0]) * depths[1:])

    def _with_shoulders(self, panels: Panels) -> Panels:
        """Halved for the yield after one scattering, which has a shoulder above each level."""
        depths, chances = self._depths(panels), None

        def yields(some: Panels) -> Array:
            nonlocal chances
            transport = Transport(self._tables, self._transfers(some, panels, moving=False))
            if chances is None:
                chances = transport.chances(depths, depths[1][..., None], transport.reader(depths))
            own = self._depths(some)
            scattered = transport.at_sites(own, chances, transport.reader(own))
            return np.asarray(_mean_flux(own[0]) * own[1] + scattered)

        return adapted(panels, yields, _SMALL_YIELD)

    def _transfers(self, sites: Panels, panels: Panels, moving: bool) -> list[Transfer]:
        degree, v = int(self._tables.modes.degree[-1]), sites.nodes.ravel()
        nuclei = [self._scatterer(reaction, moving) for reaction in self._sample.elastic]
        return [
            scattering_transfer(v, panels, nucleus, self._directions, degree, self._level)
            for nucleus in nuclei
        ]

    def _scatterer(self, elastic: Reaction, moving: bool) -> Scatterer:
        scope = self._scope
        awr, grid = scope.bound.model.masses[elastic.nuclide], scope.grids[elastic]
        if not moving:
            return Scatterer(awr)
        assert isinstance(grid, PanelGrid)
        section = scope.typical_value(Outputs(scope.nodes(elastic)))[: grid.panels.size]
        speed = thermal_speed(scope.typical(scope.broadening.temperature), awr)
        return Scatterer(awr, speed, grid.panels, section)

    def _converged(self, transport: Transport, depths: Array) -> tuple[int, Array]:
        """How many scatterings count, and their yield (nodes,)."""
        reader, before = transport.reader(depths), np.zeros(1)
        for count, rates in enumerate(transport.orders(depths, reader), 1):
            mean = rates[:, 0, 0, 0]
            allowed = _CONVERGED * (np.abs(mean) + _SMALL_YIELD * depths[0, :, 0, 0])
            if not (np.abs(mean - before) > np.abs(allowed) / 2**self._level).any():
                break
            if count >= MOST_SCATTERINGS * (1 + self._level):
                raise InputError(
                    f"neutrons scatter over {MOST_SCATTERINGS} times in this disc, which is past "
                    "the limit for a yield: check its thickness",
                    self._sample.position,
                )
            before = mean
        return count, transport.scattered(depths, rates, reader)[:, 0, 0]

    def _smaller(
        self, whole: Transport, transfers: list[Transfer], depths: Array, most: int
    ) -> Iterator[tuple[Transport, int, Array]]:
        """Ever larger parts of the `whole`, each with ever more scatterings, and their yields."""
        shapes = self._shapes_in_direction(whole, depths)
        for size in _SIZES:
            transport = _part(self._tables, transfers, size, shapes)
            reader, tried = transport.reader(depths), 0
            for count, rates in zip(
                range(1, most + 1), transport.orders(depths, reader), strict=False
            ):
                if count > 1.2 * tried or count == most:
                    tried = count
                    yield transport, count, transport.scattered(depths, rates, reader)[:, 0, 0]

    def _shapes_in_direction(self, whole: Transport, depths: Array) -> tuple[Array, Array]:
        """The principal shapes in μ of the chance of a second collision, and their duals.

        Both are (directions, k), with the shapes that matter most first.
        """
        count = self._directions.count
        weights = (
            np.tile(gauss_legendre(count)[1], 2) * self._directions.at(self._directions.nodes)[1]
        )
        roots = np.sqrt(weights)[:, None]
        chances = whole.chances(depths, depths[0][..., None], whole.reader(depths))
        samples = roots * np.moveaxis(np.nan_to_num(chances), 1, 0).reshape(2 * count, -1)
        vectors = np.linalg.eigh(samples @ samples.T)[1][:, ::-1]
        return vectors / roots, vectors * roots

    def _check_size(self, panels: Panels) -> None:
        couplings = 0
        for each in self._sample.total:
            awr = self._scope.bound.model.masses[each.nuclide]
            lowest = panels.holding(panels.left * (awr - 1) / (awr + 1))
            couplings += NODES**2 * int((np.arange(len(lowest)) - lowest + 5).sum())
        if couplings > MOST_COUPLINGS and not self._level:
            raise InputError(
                f"scattering joins {couplings:,} pairs of energies in this yield, which is past the "
                f"limit of {MOST_COUPLINGS:,}: limit the data with `energy_range`",
                self._sample.position,
            )


def _part(
    tables: FlightTables, transfers: list[Transfer], size: _Size, shapes: tuple[Array, Array]
) -> Transport:
    modes = tables.modes
    is_flat = (modes.lateral == 0) & (modes.depth < size.depth) & (modes.degree <= size.degree)
    is_rim = (modes.depth < size.rim_depth) & (modes.degree <= size.rim_degree)
    kept = np.flatnonzero(is_flat | is_rim)
    principal, duals = (each[:, : size.directions] for each in shapes)
    first = duals.T @ tables.first[:, kept, :, : size.depth]
    later = tables.later[:, kept[:, None], kept].copy()
    entering = tables.entering[..., : size.depth].copy()
    directions, count = principal.shape
    mixing = np.zeros((directions + int(modes.degree[-1]) + 1, count + size.degree + 1))
    mixing[:directions, :count] = principal
    mixing[directions:, count:] = np.eye(len(mixing) - directions, size.degree + 1)
    small = FlightTables(tables.grid, modes.take(kept), entering, first, later)
    return Transport(small, [each.mixed(mixing) for each in transfers])
