"""The integrals ∫ σ dE/E at 0 K over small *cells* of the resolved range, and their derivatives."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import ELASTIC, TOTAL
from bmcfit.formats.endf.writing import rounded
from bmcfit.inference.problem import Stage
from bmcfit.models.base import Model, Reaction
from bmcfit.models.hard_sphere import BOLTZMANN
from bmcfit.models.panels import NODES, Panels
from bmcfit.models.resolved.model import ResolvedModel
from bmcfit.models.resolved.nuclide import ELASTIC_BACKGROUND
from bmcfit.results.endf.resolved.evaluation import ResolvedEvaluation
from bmcfit.results.endf.spread import check_finite

_WIDEST_CELL = 0.2
"""In ln E."""
_OFFSETS = np.array([-8, -2, -0.5, 0.5, 2, 8])
"""From a fitted level, in its `_widths`."""
_HOT = 1200.0
"""In K, of a reactor's fuel."""
_MOST_NEAR_LEVELS = 1500
_CELLS_AT_ONCE = 64
_MOST_GROUPS = 150
"""Of the deck. With the ends of the ranges, more would not fit into one matrix of MF33."""


def _widths(evaluation: ResolvedEvaluation) -> Array:
    """In eV, within which no level is cut.

    Its energy changes the cells on its two sides by opposite amounts. If those are large, they no
    longer cancel once a processing code has broadened and rounded the cross section.
    """
    energies = np.abs(evaluation.level_energies)
    doppler = np.sqrt(4 * BOLTZMANN * _HOT * energies / evaluation.nuclide.awr)
    return np.asarray(evaluation.level_widths + 3 * doppler + 20 * evaluation.energy_stds)


class CellIntegrals:
    """Of an evaluation's R reactions in C cells, which follow its levels and the deck's groups."""

    def __init__(self, evaluation: ResolvedEvaluation) -> None:
        self._evaluation, extent = evaluation, evaluation.extent
        groups, resolved = evaluation.design.request.groups, extent.resolved
        has_groups = groups is not None and len(groups.bounds) <= _MOST_GROUPS + 1
        self.groups = self._inside(
            groups.bounds if groups and has_groups else np.array(extent.data)
        )
        """The bounds of the deck's groups, or else the ends of the data."""
        ends = [*resolved, *extent.background, *extent.replaced]
        ends += [each.low for each in evaluation.taped.ranges]
        self.breaks = np.union1d(self.groups, ends)
        """The edges that any coarser grid must keep."""
        count = int(np.log(resolved.high / resolved.low) / _WIDEST_CELL) + 2
        energies, (low, high) = evaluation.level_energies, extent.data
        measured = np.unique(energies[(low < energies) & (energies < high)])
        is_chosen = evaluation.is_fitted & (energies > 0)
        centres, widths = energies[is_chosen], _widths(evaluation)[is_chosen]
        near = centres[:, None] + np.outer(widths, _OFFSETS)
        further = np.union1d(near, (measured[1:] + measured[:-1]) / 2)
        further = further[:: len(further) // _MOST_NEAR_LEVELS + 1]
        further = np.append(further, np.geomspace(*resolved, count)[1:-1])
        is_clear = (np.abs(further[:, None] - centres) > 0.49 * widths).all(axis=1)
        self.edges = np.union1d(self.breaks, self._inside(further[is_clear]))

    def within(self, span: Span) -> np.ndarray:
        """(C,) which cells lie in a span whose ends are `breaks`."""
        return np.asarray(span.outside(self.edges) == 0)

    def __call__(self, values: Array, cells: slice = slice(None)) -> Array:
        """(R, cells, B) for values (P, B)."""
        parts = [self._summed(stage(values), weights) for stage, weights in self._of_fit(cells)]
        constants = np.array([self._evaluation.background(column) for column in values.T])
        return np.asarray(np.concatenate(parts, axis=1) - self._beyond[:, cells, None] * constants)

    @cached_property
    def linear(self) -> tuple[Array, Array]:
        """At the mean (R, C), and the derivatives (R, C, P) there."""
        evaluation, values, slopes = self._evaluation, [], []
        for stage, weights in self._of_fit(slice(None)):
            sigma, jacobian = stage.linearise(evaluation.mean[:, None])
            values.append(self._summed(sigma, weights)[..., 0])
            slopes.append(self._summed(jacobian[..., 0].T, weights))
        name = evaluation.nuclide.prefix + ELASTIC_BACKGROUND
        is_background = np.array(evaluation.joint.names) == name
        return (
            np.concatenate(values, axis=1) - self._beyond * evaluation.background(evaluation.mean),
            np.concatenate(slopes, axis=1) - self._beyond[..., None] * is_background,
        )

    def of_template(self) -> Array:
        """(R, C) before the fit."""
        stages = self._stages(slice(None), ResolvedModel([self._evaluation.taped]), {}, {})
        parts = [self._summed(stage(np.empty((0, 1))), weights) for stage, weights in stages]
        return np.concatenate(parts, axis=1)[..., 0]

    def over(self, bounds: Array, values: Array) -> Array:
        """Sums (R, intervals, ...) of the cells' (R, C, ...), between `bounds` that are edges."""
        places = self.edges.searchsorted(bounds)
        return np.add.reduceat(values[:, : places[-1]], places[:-1], axis=1)

    @cached_property
    def _beyond(self) -> Array:
        """(R, C) what a background of 1 b adds in the model, and not on the tape."""
        evaluation = self._evaluation
        lengths = np.diff(np.log(self.edges)) * ~self.within(evaluation.extent.background)
        return np.outer(np.isin([*evaluation.reactions], (TOTAL, ELASTIC)), lengths)

    def _inside(self, energies: Array) -> Array:
        """In a tape's digits, each once."""
        return np.unique(rounded(energies).clip(*self._evaluation.extent.resolved))

    def _of_fit(self, cells: slice) -> Iterator[tuple[Stage, Array]]:
        evaluation, bound = self._evaluation, self._evaluation.design.model
        return self._stages(cells, bound.model, bound.fixed, evaluation.named(evaluation.mean))

    def _stages(
        self, cells: slice, model: Model, fixed: Mapping[str, float], free: Mapping[str, float]
    ) -> Iterator[tuple[Stage, Array]]:
        """For a few cells at a time, with the weights (cells, NODES) of the outputs."""
        name, reactions = self._evaluation.nuclide.name, self._evaluation.reactions.values()
        wanted = {Reaction(name, each): np.empty(0) for each in reactions}
        everything = Panels.between(np.sqrt(self.edges)).take(cells)
        for some in blocks(len(everything.left), _CELLS_AT_ONCE):
            panels = everything.take(some)
            stage = model.stage_on_panels({name: panels}, wanted, fixed, free)
            yield stage, 2 * panels.weights / panels.nodes

    @staticmethod
    def _summed(outputs: Array, weights: Array) -> Array:
        shaped = check_finite(outputs).reshape(-1, len(weights), NODES, outputs.shape[1])
        return np.asarray(np.einsum("rcnb,cn->rcb", shaped, weights))
