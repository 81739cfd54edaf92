"""How the nuclei that scatter change with the variables, to first order.

The transfers hold the density of the relative speed w at the focus. Its mean m and variance V
follow from S = v² τ_k at any values, since S is a convolution with a normal of variance s = u²/2:

    m − v = s S′/S,        V + (m − v)² = s + s² S″/S

A change of m, of V or of the temperature changes K_k. That acts on the reference solution as a
source, which is in proportion to τ_k times the change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.experiments.energy.quadrature import Quadrature
from bmcfit.experiments.expression import Expression, Function, Linear
from bmcfit.experiments.resonances.banded import Banded
from bmcfit.experiments.resonances.convolution import convolution
from bmcfit.experiments.resonances.resolution import sharp
from bmcfit.experiments.resonances.scattering.reference import ReferenceSolution
from bmcfit.experiments.resonances.scattering.transfer import SLOWEST, Encounters
from bmcfit.experiments.resonances.scattering.transport import FixedSources

_SPACING, _STEP = 0.2, 0.02
"""In units of u: of the differences for S′ and S″, and of those for the changes of K."""
_FLAT = 0.005
"""In the same units: a nuclide that moves m by less has no level near, and is spared the work."""


class MotionResponse(NamedTuple):
    """The `sources` of each nuclide's change of m, of V, and of the temperature if that is free."""

    sources: FixedSources
    moments: list[tuple[Banded, Banded]]
    """For each nuclide, from τ_k to τ_k times the changes of m and V at a fixed temperature."""
    typical: Array
    """(nuclides, nodes) τ_k at the focus."""

    def inputs(self, elastic: list[Expression], warming: Expression | None) -> list[Expression]:
        """For each τ_k, and the temperature's relative change."""
        found: list[Expression] = []
        for depth, operators, typical in zip(elastic, self.moments, self.typical, strict=True):
            changes: list[Expression] = [Linear(each, depth) for each in operators]
            changes += [] if warming is None else [depth * warming]
            # The reference solution is no guide where a level has moved in, so the sources fade.
            fading = Function(depth * relative(np.ones(1), typical), _fading, _fading_slope)
            found += [each * fading for each in changes]
        return found


def _fading(ratio: Array) -> Array:
    """It is 1, and flat, at a ratio of 1."""
    return 2 * ratio / (1 + ratio * ratio)


def _fading_slope(ratio: Array, _: Array) -> Array:
    return 2 * (1 - ratio * ratio) / (1 + ratio * ratio) ** 2


def motion_response(solution: ReferenceSolution, has_free_temperature: bool) -> MotionResponse:
    moments, sources = [], []
    for index, nucleus in enumerate(solution.nuclei):
        mean, variance, operators = _moments(solution, index)
        moments.append(operators)
        # A constant cross section selects w = v + 2s/v, whatever its size is.
        v, u = solution.encounters[index].v, nucleus.speed
        is_inside = (v > max(v[0] + u, SLOWEST * u)) & (v < v[-1] - u)
        is_flat = (np.abs(mean - u * u / v) < _FLAT * u)[is_inside].all()
        if is_flat and not has_free_temperature:
            sources += [np.zeros((1 + len(solution.rates), len(v)))] * 2
            continue
        by_mean, by_variance, *by_sideways = _changes(solution, index, has_free_temperature)
        sources += [by_mean, by_variance]
        along = mean * by_mean + (2 * variance - nucleus.speed**2 / 2) * by_variance
        sources += [along + each for each in by_sideways]
    stacked = np.array(sources)
    return MotionResponse(
        FixedSources(stacked[:, 1:], stacked[:, 0]), moments, solution.depths[2:, 0, 0]
    )


def _moments(solution: ReferenceSolution, index: int) -> tuple[Array, Array, tuple[Banded, Banded]]:
    """m − v and V at the focus, and the operators of their changes."""
    v, u = solution.panels.nodes.reshape(-1, 1), solution.nuclei[index].speed
    step, s = _SPACING * u, u * u / 2
    w = np.abs(v + step * np.array([-1, 0, 1]))
    own, starts = (w / v) ** 2, 3 * np.arange(len(v) + 1)
    first = own * np.array([-1, 0, 1]) * s / (2 * step)
    second = own * (np.array([1, -2, 1]) * (s / step) ** 2 + np.array([0, s, 0]))

    def operator(weights: Array) -> Banded:
        energies = (w * w).ravel()
        sums = Quadrature(energies, weights.ravel(), starts)
        return convolution(solution.panels, sharp(energies), sums)

    depth = solution.depths[2 + index].reshape(-1, 1)
    mean, square = (relative(operator(each)(depth), depth) for each in (first, second))
    variance, centre = square - mean**2, np.array([0, 1, 0])
    by_variance = second - 2 * mean * first + (mean**2 - variance) * centre
    return mean[:, 0], variance[:, 0], (operator(first - mean * centre), operator(by_variance))


def _changes(solution: ReferenceSolution, index: int, with_sideways: bool) -> Iterator[Array]:
    """(1 + modes, nodes) of Y and then χ over τ_k, by m, V, and ln T of the sideways motion."""
    sweep, nuclei, u = solution.sweep, solution.encounters[index], solution.nuclei[index].speed
    from_beam, flown = sweep.from_beam(solution.rates), sweep.flown(solution.rates)

    def means(other: Encounters) -> Array:
        transfer = solution.transport.transfers[index]
        if other is not nuclei:
            transfer = solution.transfer(other, solution.panels)
        first = sweep.entering(sweep.first_means(transfer, from_beam))
        return np.concatenate([first[None], sweep.later_means(transfer, flown)])[:, 0, 0]

    apart = nuclei.relative - (nuclei.chances * nuclei.relative).sum(1, keepdims=True)
    variance = np.maximum((nuclei.chances * apart**2).sum(1), (_STEP * u) ** 2)
    moves: list[tuple[Encounters, Array | float]] = [
        (nuclei._replace(relative=nuclei.relative + _STEP * u), _STEP * u),
        (nuclei._replace(relative=nuclei.relative + _STEP * apart), _STEP * (2 + _STEP) * variance),
        (nuclei._replace(sideways=nuclei.sideways * np.sqrt(1 + _STEP)), _STEP),
    ]
    before, is_fast = means(nuclei), nuclei.v > SLOWEST * u
    for other, size in moves[: 2 + with_sideways]:
        yield np.where(is_fast, (means(other) - before) / size, 0)
