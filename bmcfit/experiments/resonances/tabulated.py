"""A facility's own resolution function, from a table.

The function is a density of the delay x by which a neutron arrives later than κ L/√E′. That is a
time, or else the distance that the neutron would cover in it, which changes far less with energy.
Functions at several energies are mixed as distances, linearly in ln E.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, distinct, gauss_legendre
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.tables import energy_columns, header_error, in_unit, read_file
from bmcfit.errors import InputError
from bmcfit.experiments.resonances.resolution import TIME_OF_FLIGHT
from bmcfit.formats.tables.headings import name_and_unit, split_heading
from bmcfit.formats.tables.table import Table
from bmcfit.formats.units import POWERS_OF_TEN, readings
from bmcfit.models.panels import NODES, Panels

MAX_ROWS, MAX_ENERGIES = 200_000, 500
_SHARES = np.array([0, 1e-4, 2e-3, 0.02, 0.15, 0.5, 0.85, 0.98, 0.998, 0.9999, 1])
"""Of the area, at which the function is cut into panels. The check at the answer halves these."""
_LONGEST_DELAY = 0.9
"""A guard, as a share of the time of flight."""


class DelayDensity(NamedTuple):
    """Straight lines through ascending delays, with unit area."""

    delays: Array
    density: Array

    @property
    def areas(self) -> Array:
        """Up to each delay."""
        return np.append(
            0, np.cumsum(np.diff(self.delays) * (self.density[1:] + self.density[:-1]) / 2)
        )

    def on(self, panels: Panels) -> Array:
        """(panels, NODES) its least-squares polynomials, which have the same first moments."""
        pieces = Panels.between(distinct([self.delays, panels.left, panels.right]))
        x, panel = pieces.nodes, panels.holding((pieces.left + pieces.right) / 2)
        masses = np.interp(x, self.delays, self.density, left=0, right=0) * pieces.weights
        sums = np.zeros((len(panels.left), NODES))
        np.add.at(sums, panel, (masses[:, None] @ panels.basis(panel[:, None], x))[:, 0])
        return sums / panels.weights


class TabulatedResolution:
    """Delays are distances in cm, or with `is_time`, times in µs."""

    def __init__(self, energies: Array, shapes: list[DelayDensity], is_time: bool) -> None:
        self.energies, self._shapes, self.is_time = energies, shapes, is_time
        self.polynomials = cache(self._polynomials)

    def _polynomials(self, halvings: int) -> tuple[Panels, Array]:
        """Panels of the delay, and each shape on them: (shapes, panels, NODES)."""
        delays = distinct([shape.delays for shape in self._shapes])
        areas = np.mean(
            [np.interp(delays, each.delays, each.areas) for each in self._shapes], axis=0
        )
        edges = np.interp(_SHARES[1:-1], areas, delays)
        panels = Panels.between(distinct([edges, delays[[0, -1]]])).all_halved(halvings)
        return panels, np.array([shape.on(panels) for shape in self._shapes])

    def kernel(self, energy: Array, path: float, time: Array, halvings: int) -> "TabulatedKernel":
        """For channels at these energies, with their times of flight in µs over a `path` in cm."""
        place = np.interp(np.log(energy), np.log(self.energies), np.arange(len(self.energies)))
        unit = time if self.is_time else np.full(len(time), path)
        return TabulatedKernel(
            *self.polynomials(halvings), np.sqrt(energy), place, unit, self.is_time
        )


class TabulatedKernel(NamedTuple):
    """w′ = v (1 + x/L) for a distance x, and w′ = v/(1 − x/t) for a time."""

    panels: Panels
    shapes: Array
    v: Array
    place: Array
    """Among the shapes, with a fraction between two of them."""
    unit: Array
    """L or t"""
    is_time: bool
    has_unit_area: bool = True

    @property
    def knots(self) -> Array:
        x = np.append(self.panels.left, self.panels.right[-1]) / self.unit[:, None]
        x = x.clip(-_LONGEST_DELAY, _LONGEST_DELAY)
        return np.asarray(self.v[:, None] * (1 / (1 - x) if self.is_time else 1 + x))

    def density(self, which: IntArray, w: Array) -> Array:
        ratio, place = w / self.v[which, None], self.place[which]
        x = self.unit[which, None] * (1 - 1 / ratio if self.is_time else ratio - 1)
        panel, below = self.panels.holding(x @ gauss_legendre(NODES)[1]), place.astype(np.intp)
        above, share = np.minimum(below + 1, len(self.shapes) - 1), (place - below)[:, None]
        mixed = (1 - share) * self.shapes[below, panel] + share * self.shapes[above, panel]
        density = (self.panels.basis(panel[:, None], x) @ mixed[..., None])[..., 0]
        return np.asarray(density / ratio**2 if self.is_time else density)


def read_resolution_table(node: Node, sources: Sources) -> TabulatedResolution:
    """Columns `time` or `distance`, `density`, and `energy` if the function changes with that."""
    table = read_file(node, sources, MAX_ROWS)
    names = [split_heading(heading)[0] for heading in table.headings]
    is_time, delays = _delays(table)
    if not (found := [i for i, name in enumerate(names) if name.partition("_")[0] == "density"]):
        raise header_error(table, "a resolution function needs a column headed `density`")
    density = table.column(found[0])
    of_energy = energy_columns(table)
    energies = in_unit(table, of_energy[0], "eV") if of_energy else np.ones(len(delays))
    for cause, is_wrong in (
        ("a density cannot be negative", density < 0),
        ("an energy must be above zero", energies <= 0),
    ):
        if is_wrong.any():
            raise InputError(cause, table.position(int(is_wrong.argmax())))
    if len(listed := distinct([energies])) > MAX_ENERGIES:
        raise header_error(table, f"past the limit of {MAX_ENERGIES} energies")
    if is_time and of_energy:
        is_time, delays = False, delays * np.sqrt(energies) / TIME_OF_FLIGHT
    shapes = [_shape(table, np.flatnonzero(energies == each), delays, density) for each in listed]
    return TabulatedResolution(listed, shapes, is_time)


def _delays(table: Table) -> tuple[bool, Array]:
    """Whether they are times, and the column in µs or cm."""
    headings = [name_and_unit(heading) for heading in table.headings]
    bases = {"time": "µs", "distance": "cm"}
    found = [(index, *pair) for index, pair in enumerate(headings) if pair[0] in bases]
    if len(found) != 1:
        cause = "a resolution function needs one column of delays, such as time_ns or distance_cm"
        raise header_error(table, cause)
    index, name, unit = found[0]
    if len(powers := readings(unit, bases[name])) != 1:
        units = ", ".join(POWERS_OF_TEN[bases[name]])
        raise header_error(table, f"{table.label(index)} needs one of the units {units}")
    return name == "time", table.column(index) * 10.0 ** max(powers.values())


def _shape(table: Table, rows: IntArray, delays: Array, density: Array) -> DelayDensity:
    rows = rows[delays[rows].argsort(kind="stable")]
    shape = DelayDensity(delays[rows], density[rows])
    if (is_repeat := np.diff(shape.delays) == 0).any():
        cause = "this delay is listed twice: give each row its energy, or keep one function"
        raise InputError(cause, table.position(int(rows[is_repeat.argmax() + 1])))
    if not shape.areas[-1] > 0:
        raise InputError(
            "the function that starts here has no area", table.position(int(rows.min()))
        )
    return shape._replace(density=shape.density / shape.areas[-1])
