"""The smallest part of the full discretisation that follows the variables as the whole does."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, gauss_legendre
from bmcfit.experiments.resonances.scattering.flights import FlightTables
from bmcfit.experiments.resonances.scattering.reference import ReferenceSolution
from bmcfit.experiments.resonances.scattering.sample import SMALL_YIELD, mean_flux, mean_flux_slope
from bmcfit.experiments.resonances.scattering.transport import DiscEquation, Sweep

_VALUE_ERROR, _SLOPE_ERROR = 0.02, 0.002
"""As shares of the whole yield's: at any energy before the correction, and in the norm after it."""


class _Size(NamedTuple):
    """How many of each kind of function are kept."""

    entering: int
    """Of depth, for the first collision."""
    directions: int
    """Shapes in μ, for the flight after it."""
    depth: int
    """Of depth, for the isotropic part of later collisions."""
    degrees: int = 0
    """Above zero, each with `anisotropic` functions of depth."""
    anisotropic: int = 0
    rim: int = 0
    """Functions of depth, in the modes that vary across the disc."""
    rim_degrees: int = 0


# Tuned on discs of gold, uranium oxide and iron. They steer only the effort.
_SIZES = (
    *(_Size(1, 2, 1), _Size(3, 4, 3), _Size(5, 6, 5, 2, 4), _Size(7, 10, 7, 4, 5, 2, 1)),
    _Size(10, 16, 10, 6, 7, 4, 3),
)


class Reduction(NamedTuple):
    """At the focus, factor × the yield of so many `scatterings` + remainder is the full one."""

    transport: DiscEquation
    modes: IntArray
    """Its places among the full modes."""
    scatterings: int
    factor: Array
    remainder: Array


def reduced(solution: ReferenceSolution, is_seen: BoolArray) -> Reduction:
    """The first of `_SIZES` that will do at the nodes that `is_seen`, less what it can spare."""
    trial = _Trial(solution, is_seen)
    # In steps of about a fifth.
    counts = {min(round(1.2**k), solution.count) for k in range(40)} | {solution.count}
    for size in _SIZES:
        if best := trial.first_close(size, counts):
            break
    else:
        modes = np.arange(len(solution.tables.modes.degree))
        return Reduction(solution.transport, modes, solution.count, np.ones(1), np.zeros(1))
    for name in reversed(size._fields):
        while (count := getattr(size, name)) > (name not in _Size._field_defaults):
            less = size._replace(**{name: count * 3 // 4})
            if not (found := trial.first_close(less, {best.scatterings})):
                break
            size, best = less, found
    return best


class _Trial:
    """Judges parts of a solution on changes such as a level's parameters make."""

    def __init__(self, solution: ReferenceSolution, is_seen: BoolArray) -> None:
        self._solution, self._inputs = solution, _trial_changes(solution)
        self._shapes, self._duals = _shapes_in_direction(solution)
        self._full = Sweep(solution.transport, self._inputs).up_to(solution.count)[:, 0]
        total, counted = self._inputs[:2, :, 0]
        flux = mean_flux(total[0])
        yields = flux * counted + self._full
        yields[1:] += mean_flux_slope(total[0], flux) * counted[0] * total[1:]
        size = np.abs(yields[0]) + SMALL_YIELD
        self._in_value = np.where(is_seen, _VALUE_ERROR * size, np.inf)
        # The weights of counts, in a beam that is flat in w.
        self._weights = is_seen * solution.panels.weights.ravel() / size
        self._in_slope = (_SLOPE_ERROR / 2**solution.level) ** 2 * (yields[1:] ** 2 @ self._weights)

    def first_close(self, size: _Size, counts: set[int]) -> Reduction | None:
        """With that size, and the least of these counts of scatterings that will do, if any."""
        transport, modes = self._part(size)
        sweep, full = Sweep(transport, self._inputs), self._full
        for count, rates in enumerate(islice(sweep.orders(), max(counts)), 1):
            if count not in counts:
                continue
            small = sweep.scattered(sweep.from_beam(rates))[:, 0]
            factor = np.divide(full[0], small[0], out=np.ones_like(full[0]), where=small[0] > 0)
            factor = factor.clip(0.5, 2)
            errors = (factor * small[1:] - full[1:]) ** 2 @ self._weights
            is_far = np.abs(small[0] - full[0]) > self._in_value
            if not (is_far.any() or (errors > self._in_slope).any()):
                return Reduction(transport, modes, count, factor, full[0] - factor * small[0])
        return None

    def _part(self, size: _Size) -> tuple[DiscEquation, IntArray]:
        tables, transfers, _ = self._solution.transport
        depth, lateral, degree = modes = tables.modes
        is_flat = (lateral == 0) & (degree <= size.degrees)
        is_flat &= depth < np.where(degree, size.anisotropic, size.depth)
        kept = np.flatnonzero(is_flat | ((depth < size.rim) & (degree <= size.rim_degrees)))
        first = self._duals[: size.directions] @ tables.first[..., : size.entering][:, kept]
        later = tables.later[:, kept[:, None], kept].copy()
        entering = tables.entering[..., : size.entering].copy()
        small = FlightTables(tables.grid, modes.take(kept), entering, first.copy(), later)
        count = len(self._shapes)
        unit = np.eye(count + degree[-1] + 1)
        mixing = (
            self._shapes[: size.directions] @ unit[:count],
            unit[count:][: degree[kept[-1]] + 1],
        )
        return DiscEquation(small, [each.mixed(np.vstack(mixing)) for each in transfers]), kept


def _trial_changes(solution: ReferenceSolution) -> Array:
    """The depths, and their derivatives by a shift in w, by the density and by the scattering."""
    depths = solution.depths
    shift = np.gradient(depths, solution.panels.nodes.ravel(), axis=-1)
    scattering = depths.copy()
    scattering[0], scattering[1] = depths[2:].sum(0), 0
    return np.concatenate([depths, shift, depths, scattering], axis=1)


def _shapes_in_direction(solution: ReferenceSolution) -> tuple[Array, Array]:
    """The principal shapes in μ of a scattered neutron's chance of a count, and their duals.

    Both are (k, directions), with the shapes that matter most first.
    """
    directions = solution.directions
    weights = (
        np.tile(gauss_legendre(directions.per_side)[1], 2) * directions.at(directions.nodes)[1]
    )
    roots, chances = np.sqrt(weights), solution.sweep.from_beam(solution.rates)
    samples = roots[:, None] * np.nan_to_num(chances).reshape(len(roots), -1)
    vectors = np.linalg.eigh(samples @ samples.T)[1].T[::-1]
    return vectors / roots, vectors * roots
