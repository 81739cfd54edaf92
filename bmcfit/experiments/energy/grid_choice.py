"""Chooses each reaction's grid: the fewest energies whose errors are far below the uncertainties.

A smooth model is run once on a fine grid, for a few dispersed sets of parameters. The error of a
coarser grid is the tail c of that Chebyshev series. If R_k is the change in the whitened calculated
values when T_k is added to the cross section, that error has the squared norm 2 cᵀ RᵀR c.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.energy.grids import (
    ChebyshevGrid,
    ExactGrid,
    Grid,
    Segment,
    StraightGrid,
    transform,
)
from bmcfit.experiments.energy.scope import BoundModel, NeededEnergies, Scope
from bmcfit.experiments.expression import Expression, response
from bmcfit.models.base import Reaction

TOLERANCE = 1e-3
"""The norm of the interpolation error over all points, in units of their uncertainties."""
SPARE_NODES, SPARE_TOLERANCE = 3, 1e-5
"""With no threshold the series falls so fast that a few more nodes buy a far smaller error."""
FEW = 6
"""A reaction with so few energies is run at each, since a grid would need about as many nodes."""
FINE = (24, 48, 96, 192)
"""Nodes in each segment of the fine grid, until the series' last terms are negligible."""
TAIL = 4
"""So many last terms must be negligible, since any one may be small by chance."""
FINEST = 1e-6
"""No spread counts as less than this fraction of the largest value."""


class ScaledFormula(NamedTuple):
    """Calculated values, and the scale on which their errors matter."""

    formula: Callable[[Scope], Expression]
    whiten: Callable[[Array], Array] | None
    """Takes errors (points, B) to units of the uncertainties. None: of the spread over draws."""


def exact_grids(wanted: NeededEnergies) -> dict[Reaction, Grid]:
    if wanted.on_panels:
        from bmcfit.experiments.resonances.panel_choice import panel_grids

        return panel_grids(wanted)
    return {reaction: ExactGrid(energies) for reaction, energies in wanted.energies.items()}


def fine_grids(wanted: NeededEnergies, size: int) -> dict[Reaction, Grid]:
    """`size` nodes between thresholds, for a smooth model that is needed at more energies."""
    grids = exact_grids(wanted)
    for reaction in grids if wanted.bound.model.smooth else ():
        segments = [each._replace(size=size) for each in _segments(wanted, reaction)]
        if size * len(segments) < len(grids[reaction].energies):
            grids[reaction] = ChebyshevGrid(segments)
    return grids


def choose_grids(
    wanted: NeededEnergies, scaled: Sequence[ScaledFormula], draw: Callable[[], Array]
) -> dict[Reaction, Grid]:
    """A grid for each reaction. `draw` gives values (d, B) to try, with typical ones first."""
    grids = exact_grids(wanted)
    fine = {
        reaction: _segments(wanted, reaction)
        for reaction, energies in wanted.energies.items()
        if wanted.bound.model.smooth and (len(energies) > FEW or reaction in wanted.shifted)
    }
    if not fine:
        return grids | _straight_grids(wanted)
    draws = draw()
    for size in FINE:
        trial = {r: ChebyshevGrid([s._replace(size=size) for s in fine[r]]) for r in fine}
        with np.errstate(all="ignore"):
            needed = _needed(wanted.bound, grids | trial, scaled, draws)
        resolved = {r: max(s.size for s in needed[r].segments) <= size - TAIL for r in fine}
        fewer = {r: needed[r].starts[-1] < len(grids[r].energies) for r in fine}
        if all(resolved[r] or not (fewer[r] or r in wanted.shifted) for r in fine):
            break
    return grids | {r: needed[r] for r in fine if (resolved[r] and fewer[r]) or r in wanted.shifted}


def _straight_grids(wanted: NeededEnergies) -> dict[Reaction, Grid]:
    """For a model of straight lines, wherever the data have far more energies than it has kinks."""
    model = wanted.bound.model
    if not model.straight or len(model.kinks) < 2:
        return {}
    # The grid has two energies for each kink, and is used if that at least halves their number.
    return {
        reaction: StraightGrid(np.array(model.kinks), energies)
        for reaction, energies in wanted.energies.items()
        if len(energies) > 4 * len(model.kinks)
    }


def _segments(wanted: NeededEnergies, reaction: Reaction) -> list[Segment]:
    """The ranges in use between one threshold and the next."""
    energies = wanted.energies[reaction]
    segments = []
    for threshold, ceiling in pairwise([0.0, *wanted.thresholds([reaction]), np.inf]):
        first, last = np.searchsorted(energies, (threshold, ceiling), side="right")
        ends = [energies[first], energies[last - 1]] if first < last else []
        for low, high in wanted.shifted.get(reaction, ()):
            if low <= ceiling and high > threshold:
                ends += [max(low, threshold), min(high, ceiling)]
        if ends:
            segments.append(Segment(threshold, float(min(ends)), float(max(ends)), 0))
    return segments


def _needed(
    bound: BoundModel, grids: Mapping[Reaction, Grid], scaled: Sequence[ScaledFormula], draws: Array
) -> dict[Reaction, ChebyshevGrid]:
    """The Chebyshev grids among these, with each segment cut down to the nodes that it needs."""
    fine = {reaction: grid for reaction, grid in grids.items() if isinstance(grid, ChebyshevGrid)}
    outputs = bound.stage(grids)(draws[bound.rows])
    finite = np.isfinite(outputs).all(axis=0)
    if not finite.any():
        return fine
    scope = Scope(bound, grids)
    trial = _Trial(scope, scaled, outputs[:, finite], draws[:, finite])
    tolerance = TOLERANCE / sum(len(grid.segments) for grid in fine.values()) ** 0.5
    needed = {}
    for reaction, grid in fine.items():
        offset, alone = scope.offsets[reaction], len(grid.segments) == 1
        pairs = zip(grid.segments, grid.starts, strict=False)
        segments = [trial.shortened(each, offset + at, tolerance, alone) for each, at in pairs]
        needed[reaction] = ChebyshevGrid(segments)
    return needed


class _Trial:
    """The model's `outputs` (K, B) on a fine grid, and their effect on the formulas."""

    def __init__(
        self, scope: Scope, scaled: Sequence[ScaledFormula], outputs: Array, draws: Array
    ) -> None:
        self._outputs, self._typical = outputs, draws[:, 0]
        self._scaled = []
        for formula, whiten in scaled:
            expression = formula(scope)
            whiten = whiten or _by_spread(expression.value(outputs, draws))
            self._scaled.append((expression, whiten))

    def shortened(self, segment: Segment, offset: int, tolerance: float, alone: bool) -> Segment:
        """The segment, whose outputs start at `offset`, with the fewest nodes that will do.

        It is `alone` if its reaction has no other.
        """
        nodes = slice(offset, offset + segment.size)
        shapes = np.zeros((segment.size, len(self._outputs)))
        shapes[:, nodes] = segment.polynomials(segment.nodes())
        metric = np.zeros((segment.size, segment.size))
        for expression, whiten in self._scaled:
            errors = whiten(response(expression, self._outputs[:, 0], shapes, self._typical))
            metric += errors.T @ errors
        coefficients = transform(segment.size) @ self._outputs[nodes]
        size = _terms(coefficients, metric, tolerance)
        if alone and not segment.threshold:
            size = min(size + SPARE_NODES, _terms(coefficients, metric, SPARE_TOLERANCE))
        return segment._replace(size=size)


def spread_unit(mean: Array, std: Array) -> Array:
    """The scale on which errors matter, even in values that hardly vary or are zero."""
    return np.maximum(std, (FINEST * np.abs(mean).max()) or 1.0)


def _by_spread(values: Array) -> Callable[[Array], Array]:
    unit = spread_unit(values.mean(axis=1), values.std(axis=1))
    return lambda errors: errors / unit[:, None]


def _terms(coefficients: Array, metric: Array, tolerance: float) -> int:
    """How many terms of a series (terms, B) to keep, if dropping c costs the square cᵀ metric c."""
    size = len(coefficients)
    tails = np.triu(np.ones((size, size)))[:, :, None] * coefficients
    # Interpolation folds the tail back onto the terms that are kept, which doubles its square.
    squares = 2 * ((metric @ tails) * tails).sum(axis=1).max(axis=1)
    is_needed = ~(squares <= tolerance**2)  # Also where the square is NaN.
    return int(np.flatnonzero(is_needed).max(initial=0)) + 1
