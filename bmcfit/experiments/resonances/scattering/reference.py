"""The transport equation in full, at the typical values of the variables."""

import math

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.energy.grids import PanelGrid
from bmcfit.experiments.expression import Outputs
from bmcfit.experiments.resonances.broadened import BroadenedScope
from bmcfit.experiments.resonances.doppler import thermal_speed
from bmcfit.experiments.resonances.panel_choice import adapted
from bmcfit.experiments.resonances.scattering.flights import flight_tables
from bmcfit.experiments.resonances.scattering.modes import Directions
from bmcfit.experiments.resonances.scattering.sample import SMALL_YIELD, DiscSample, mean_flux
from bmcfit.experiments.resonances.scattering.transfer import (
    Encounters,
    Scatterer,
    Transfer,
    scattering_transfer,
)
from bmcfit.experiments.resonances.scattering.transport import DiscEquation, Sweep
from bmcfit.models.base import Reaction
from bmcfit.models.panels import NODES, Panels

MOST_SCATTERINGS = 400
MOST_COUPLINGS = 2_000_000
"""Pairs of energies that one scattering joins. Each takes about 2 kB in the check at the answer."""
_CONVERGED = 1e-5
"""The last order of scattering adds under this share to the chance of a count, at any energy."""
_POTENTIAL = 15.0
"""In barn: a generous cross section between levels, for judging how often a neutron scatters."""
_COLDEST = 1e-3
"""In eV. Neutrons are not followed below this, unless the data go there."""


def reached(sample: DiscSample, scope: BroadenedScope, low: float, high: float) -> Panels:
    """One panel of w, in which to follow the neutrons that come in between `low` and `high`."""
    awr = min(scope.bound.model.masses[each.nuclide] for each in sample.total)
    level, radius = scope.focus.halvings, sample.disc.radius
    depth = _POTENTIAL * sample.thickness * scope.typical(sample.thickness_scale)
    # Wigner's chance of one more collision is x/(1 + x), for the optical length x of a mean chord.
    chord = depth * 2 * radius / (1 + radius)
    collisions = (6 + 10 / math.log1p(1 / chord)) * (1 + level / 2)
    spread = (5 + level) * thermal_speed(sample.gas_temperature(scope), awr)
    slowest = max(low * math.exp(-collisions / awr) - spread, min(low / 2, math.sqrt(_COLDEST)))
    return Panels.between(np.array([slowest, high * (1 + 1e-6) + spread]))


class ReferenceSolution:
    """On panels that cover `span`. Its arrays are those of a `Sweep`, for one set of values."""

    def __init__(self, sample: DiscSample, scope: BroadenedScope, span: Panels) -> None:
        self.sample, self.scope, self.level = sample, scope, scope.focus.halvings
        panels = scope.panels(sample.total, *span)
        self._check_size(panels)
        panels = adapted(panels, self._first_collisions, SMALL_YIELD)
        self._check_size(panels)
        self.directions = Directions.in_disc(sample.disc, self.level)
        deepest = float(np.nanmax(self._depths(panels)[0], initial=0))
        self.tables = flight_tables(sample.disc, deepest, self.level)
        panels = self._with_shoulders(panels)
        self._check_size(panels)
        self.panels = panels.all_halved(self.level)
        self.depths = self._depths(self.panels)
        self.nuclei = [self._scatterer(each) for each in sample.elastic]
        v = self.panels.nodes.ravel()
        self.encounters = [Encounters.of(v, each, self.level) for each in self.nuclei]
        transfers = [self.transfer(each, self.panels) for each in self.encounters]
        self.transport = DiscEquation(self.tables, transfers)
        self.sweep = Sweep(self.transport, self.depths)
        self.count, self.rates = self._converged()
        """How many scatterings count, and χ with those."""
        self.scattered: Array = self.sweep.scattered(self.sweep.from_beam(self.rates))[0, 0]
        """(nodes,) Y."""

    def transfer(self, encounters: Encounters, panels: Panels) -> Transfer:
        degree = int(self.tables.modes.degree[-1])
        return scattering_transfer(encounters, panels, self.directions, degree, self.level)

    def _depths(self, panels: Panels) -> Array:
        depths = self.sample.depths(self.scope, panels)
        return np.array([self.scope.typical_value(each) for each in depths])[:, None, None]

    def _first_collisions(self, panels: Panels) -> Array:
        depths = self._depths(panels)
        return np.asarray(mean_flux(depths[0]) * depths[1:])

    def _with_shoulders(self, panels: Panels) -> Panels:
        """Halved for the yield after one scattering, which has a shoulder above each level.

        That is sharpest, and costs least, for a target at rest.
        """
        depths, masses = self._depths(panels), self.scope.bound.model.masses
        from_beam = Sweep(DiscEquation(self.tables, ()), depths).from_beam(depths[1:2])

        def yields(some: Panels) -> Array:
            v, own = some.nodes.ravel(), self._depths(some)
            nuclei = [Scatterer(masses[each.nuclide]) for each in self.sample.elastic]
            transfers = [self.transfer(Encounters.of(v, each, 0), panels) for each in nuclei]
            scattered = Sweep(DiscEquation(self.tables, transfers), own).scattered(from_beam)
            return np.asarray(mean_flux(own[0]) * own[1] + scattered)

        return adapted(panels, yields, SMALL_YIELD)

    def _scatterer(self, elastic: Reaction) -> Scatterer:
        scope = self.scope
        awr, grid = scope.bound.model.masses[elastic.nuclide], scope.grids[elastic]
        assert isinstance(grid, PanelGrid)
        section = scope.typical_value(Outputs(scope.nodes(elastic)))[: grid.panels.size]
        speed = thermal_speed(self.sample.gas_temperature(scope), awr)
        heaviest = max(scope.bound.model.masses[each.nuclide] for each in self.sample.total)
        return Scatterer(awr, speed, grid.panels, section, is_light=heaviest > 3 * awr)

    def _converged(self) -> tuple[int, Array]:
        before, floor = np.zeros(1), SMALL_YIELD * np.abs(self.depths[0])
        for count, rates in enumerate(self.sweep.orders(), 1):
            allowed = _CONVERGED / 2**self.level * (np.abs(rates[0]) + floor)
            if not (np.abs(rates[0] - before) > allowed).any():
                break
            if count >= MOST_SCATTERINGS * (1 + self.level):
                raise InputError(
                    f"neutrons scatter over {MOST_SCATTERINGS} times in this disc, which is past "
                    "the limit for a yield: check its thickness",
                    self.sample.position,
                )
            before = rates[0]
        return count, rates

    def _check_size(self, panels: Panels) -> None:
        couplings = 0
        for each in self.sample.total:
            awr = self.scope.bound.model.masses[each.nuclide]
            lowest = panels.holding(panels.left * (awr - 1) / (awr + 1))
            # The motion of the target, and the rows that share a block, add some panels.
            couplings += NODES**2 * int((np.arange(len(lowest)) - lowest + 5).sum())
        # Each halving takes four times more. One is allowed for, with room for its longer reach.
        limit = 6 * MOST_COUPLINGS // 4**self.level if self.level else MOST_COUPLINGS
        if couplings > limit:
            raise InputError(
                f"scattering joins {couplings:,} pairs of energies in this yield, which is past "
                f"the limit of {limit:,}: limit the data with `energy_range`",
                self.sample.position,
            )
