"""Cross sections and observables as functions of all variables, for whatever follows a fit."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import TypeAlias

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, blocks
from bmcfit.experiments.design import Groups
from bmcfit.experiments.energy.broadening import broadened
from bmcfit.experiments.energy.grid_choice import FEW, ScaledFormula, choose_grids, exact_grids
from bmcfit.experiments.energy.grids import ExactGrid, Grid
from bmcfit.experiments.energy.scope import BoundModel, Broadening, Mixture, NeededEnergies, Scope
from bmcfit.experiments.expression import Expression, Layout
from bmcfit.inference.stand_in import has_stand_in, stand_in_for
from bmcfit.models.base import Reaction

Formula: TypeAlias = Callable[[Scope], Expression]
"""Such as `at_energies(...)`, `in_groups(...)`, or an experiment's `calculated`."""

CHUNK = 1_000_000
"""Model outputs that are held at once."""


def at_energies(mixture: Mixture, energies: Array, temperature: float = 0.0) -> Formula:
    """Resolved resonances are broadened to the `temperature` in K."""
    return lambda scope: broadened(scope, Broadening(temperature)).values(mixture, energies)


def in_groups(mixture: Mixture, groups: Groups, temperature: float = 0.0) -> Formula:
    (low, high), weight = (groups.bounds[:-1], groups.bounds[1:]), groups.weight
    broadening = Broadening(temperature)
    return lambda scope: broadened(scope, broadening).group_average(mixture, low, high, weight)


class FormulaStage:
    """A stage whose outputs are the formulas' values in a row, from the variables `rows`."""

    def __init__(
        self, bound: BoundModel, formulas: Sequence[Formula], grids: Mapping[Reaction, Grid]
    ) -> None:
        scope = Scope(bound, grids)
        self._model, self._count = scope.stage(), len(bound.names)
        self._expressions = [formula(scope) for formula in formulas]
        direct = tuple(row for expression in self._expressions for row in expression.rows)
        self._layout = Layout(bound.rows, direct)
        self.rows: IntArray = self._layout.rows
        self._inputs = len(bound.free)
        sizes = [len(grid.energies) for grid in grids.values()]
        self._batch = max(CHUNK // sum(sizes), 1)
        self.is_exact = all(isinstance(grid, ExactGrid) for grid in grids.values())
        self.has_few_energies = max(sizes) <= FEW

    def __call__(self, values: Array) -> Array:
        parts = blocks(values.shape[1], self._batch)
        return np.hstack([self._evaluate(values[:, part]) for part in parts])

    def linearise(self, values: Array) -> tuple[Array, Array]:
        outputs, jacobian = self._model.linearise(values[: self._inputs])
        everything = self._scatter(values)
        pairs = [each.linearise(outputs, jacobian, everything) for each in self._expressions]
        slopes = [self._layout.gather(derivatives, value.shape) for value, derivatives in pairs]
        return np.vstack([value for value, _ in pairs]), np.concatenate(slopes, axis=1)

    @property
    def has_stand_in(self) -> bool:
        return has_stand_in(self._model)

    def stand_in(self, values: Array, is_positive: BoolArray) -> "FormulaStage":
        stage, inputs = copy(self), slice(self._inputs)
        stage._model = stand_in_for(self._model, values[inputs], is_positive[inputs])
        return stage

    def _evaluate(self, values: Array) -> Array:
        outputs, everything = self._model(values[: self._inputs]), self._scatter(values)
        return np.vstack([each.value(outputs, everything) for each in self._expressions])

    def _scatter(self, values: Array) -> Array:
        everything = np.zeros((self._count, values.shape[1]))
        everything[self.rows] = values
        return everything


def exact_stage(bound: BoundModel, formulas: Sequence[Formula]) -> FormulaStage:
    """The model is run at every energy that the formulas use. No energy scale may be free."""
    return FormulaStage(bound, formulas, exact_grids(NeededEnergies(bound, formulas)))


def fast_stage(bound: BoundModel, formulas: Sequence[Formula], draws: Array) -> FormulaStage:
    """The model is interpolated in energy, to a thousandth of each value's spread over `draws`.

    `draws` (d, B) are a dozen or so from the distribution for which the stage is meant.
    """
    wanted = NeededEnergies(bound, formulas)
    scaled = [ScaledFormula(formula, None) for formula in formulas]
    return FormulaStage(bound, formulas, choose_grids(wanted, scaled, lambda: draws))
