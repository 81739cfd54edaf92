"""The smallest part of the full discretisation that follows the variables as the whole does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, gauss_legendre
from bmcfit.experiments.resonances.scattering.flights import FlightTables
from bmcfit.experiments.resonances.scattering.reference import ReferenceSolution
from bmcfit.experiments.resonances.scattering.sample import SMALL_YIELD, mean_flux, mean_flux_slope
from bmcfit.experiments.resonances.scattering.transport import Sweep, Transport

_VALUE_ERROR, _SLOPE_ERROR = 0.02, 0.002
"""As shares of the whole yield's: at any energy before the correction, and in the norm after it."""


class _Size(NamedTuple):
    """How many functions of depth and shapes in direction are kept, and the highest degree."""

    depth: int
    directions: int
    degree: int
    rim_depth: int = 0
    """Of the modes that vary across the disc."""
    rim_degree: int = 0


# Tuned on discs of gold, uranium oxide and iron. They steer only the effort.
_SIZES = (
    *(_Size(1, 2, 0), _Size(2, 3, 0), _Size(3, 4, 0), _Size(4, 5, 0), _Size(4, 5, 1)),
    *(_Size(5, 6, 2), _Size(6, 8, 2, 1, 1), _Size(7, 10, 4, 2, 1), _Size(9, 12, 4, 3, 2)),
)


class Reduction(NamedTuple):
    """At the focus, factor × the yield of `count` scatterings + remainder is the full one."""

    transport: Transport
    modes: IntArray
    """Its places among the full modes."""
    count: int
    factor: Array
    remainder: Array


def reduced(solution: ReferenceSolution, is_seen: BoolArray) -> Reduction:
    """It is judged at the nodes that `is_seen`, on changes such as a level's parameters make."""
    inputs = _trial_changes(solution)
    total, counted = inputs[:2, :, 0]
    flux = mean_flux(total[0])
    full = Sweep(solution.transport, inputs).up_to(solution.count)[:, 0]
    yields = flux * counted + full
    yields[1:] += mean_flux_slope(total[0], flux) * counted[0] * total[1:]
    size = np.abs(yields[0]) + SMALL_YIELD
    # The weights of counts, in a beam that is flat in w.
    weights = is_seen * solution.panels.weights.ravel() / size
    allowed = (_SLOPE_ERROR / 2**solution.level) ** 2 * (yields[1:] ** 2 @ weights)
    for transport, modes in _parts(solution):
        for count, small in _by_count(Sweep(transport, inputs), solution.count):
            factor = np.divide(full[0], small[0], out=np.ones_like(flux), where=small[0] > 0)
            factor = factor.clip(0.5, 2)
            is_far = np.abs(small[0] - full[0]) > _VALUE_ERROR * size
            errors = (factor * small[1:] - full[1:]) ** 2 @ weights
            if not ((is_far & is_seen).any() or (errors > allowed).any()):
                return Reduction(transport, modes, count, factor, full[0] - factor * small[0])
    modes = np.arange(len(solution.tables.modes.degree))
    return Reduction(solution.transport, modes, solution.count, np.ones(1), np.zeros(1))


def _trial_changes(solution: ReferenceSolution) -> Array:
    """The depths, and their derivatives by a shift in w, by the density and by the scattering."""
    depths = solution.depths
    shift = np.gradient(depths, solution.panels.nodes.ravel(), axis=-1)
    scattering = depths.copy()
    scattering[0], scattering[1] = depths[2:].sum(0), 0
    return np.concatenate([depths, shift, depths, scattering], axis=1)


def _by_count(sweep: Sweep, most: int) -> Iterator[tuple[int, Array]]:
    """The yield (1 + D, nodes) of ever more scatterings, in steps of about a fifth."""
    tried = 0
    for count, rates in zip(range(1, most + 1), sweep.orders(), strict=False):
        if count > 1.2 * tried or count == most:
            tried = count
            yield count, sweep.scattered(sweep.from_beam(rates))[:, 0]


def _parts(solution: ReferenceSolution) -> Iterator[tuple[Transport, IntArray]]:
    tables, (shapes, duals) = solution.tables, _shapes_in_direction(solution)
    modes, directions = tables.modes, len(shapes)
    for size in _SIZES:
        is_flat = (modes.lateral == 0) & (modes.depth < size.depth) & (modes.degree <= size.degree)
        is_rim = (modes.depth < size.rim_depth) & (modes.degree <= size.rim_degree)
        kept = np.flatnonzero(is_flat | is_rim)
        first = duals[: size.directions] @ tables.first[:, kept, :, : size.depth]
        later = tables.later[:, kept[:, None], kept].copy()
        entering = tables.entering[..., : size.depth].copy()
        unit = np.eye(directions + int(modes.degree[-1]) + 1)
        mixing = shapes[: size.directions] @ unit[:directions], unit[directions:][: size.degree + 1]
        transfers = [each.mixed(np.vstack(mixing)) for each in solution.transport.transfers]
        small = FlightTables(tables.grid, modes.take(kept), entering, first.copy(), later)
        yield Transport(small, transfers), kept


def _shapes_in_direction(solution: ReferenceSolution) -> tuple[Array, Array]:
    """The principal shapes in μ of a scattered neutron's chance of a count, and their duals.

    Both are (k, directions), with the shapes that matter most first.
    """
    directions = solution.directions
    weights = np.tile(gauss_legendre(directions.count)[1], 2) * directions.at(directions.nodes)[1]
    roots, chances = np.sqrt(weights), solution.sweep.from_beam(solution.rates)
    samples = roots[:, None] * np.nan_to_num(chances).reshape(len(roots), -1)
    vectors = np.linalg.eigh(samples @ samples.T)[1].T[::-1]
    return vectors / roots, vectors * roots
