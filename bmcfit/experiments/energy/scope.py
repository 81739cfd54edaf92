"""What observables and effects are written in: cross sections and variables, as expressions."""

from bisect import bisect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from bmcfit.arrays import Array, IntArray, distinct
from bmcfit.experiments.energy.grids import (
    ChebyshevGrid,
    Grid,
    Interpolation,
    PanelGrid,
    Segment,
    Selection,
    Shifted,
)
from bmcfit.experiments.energy.quadrature import STRUCTURE_POINTS, Quadrature, at, averages
from bmcfit.experiments.expression import Constant, Expression, Linear, Variable, total
from bmcfit.inference.problem import Stage
from bmcfit.models.base import Model, Reaction

if TYPE_CHECKING:
    from bmcfit.experiments.design import Weight
    from bmcfit.experiments.resonances.focus import Focus
    from bmcfit.experiments.resonances.panel_choice import PanelNeed
    from bmcfit.experiments.resonances.resolution import Resolution
    from bmcfit.experiments.shielding.sample import Sample
    from bmcfit.experiments.shielding.surface import Surfaces

Value: TypeAlias = float | str
"""A fixed number, or the name of a variable."""
Mixture: TypeAlias = Mapping[Reaction, float]
"""A cross section per atom of a sample: each nuclide's reaction, with its atom fraction."""
_Made = TypeVar("_Made")

HOTTEST = 1e6
"""The limit of a temperature, in K."""
CUTS = 33
"""A bin is cut so often in the range over which a free energy scale can move a threshold."""


class BoundModel(NamedTuple):
    """A model, with the deck's choice of what is fixed and what is free."""

    model: Model
    fixed: dict[str, float]
    free: dict[str, float]
    """The prior means of the model's inputs."""
    names: tuple[str, ...]
    """All variables, of which the model's inputs are some."""
    cuts: Array | None = None
    """Ascending energies at which to cut averages, in place of the model's kinks."""
    surfaces: "Surfaces | None" = None
    """The self-shielding of the deck's thick samples. Without it, they are taken as dilute."""
    focus: "Focus | None" = None
    """If the model has levels: the values for which its panels are laid out."""

    @property
    def rows(self) -> IntArray:
        return np.array([self.names.index(name) for name in self.free], dtype=np.intp)

    def inputs(self, reactions: Collection[Reaction]) -> list[int]:
        """Which of the model's free inputs these reactions depend on."""
        used = self.model.quantities(reactions, {*self.fixed, *self.names})
        return [index for index, name in enumerate(self.free) if name in used]

    def stage(self, grids: Mapping[Reaction, Grid]) -> Stage:
        energies = {reaction: grid.energies for reaction, grid in grids.items()}
        on_panels = {each: grid for each, grid in grids.items() if isinstance(grid, PanelGrid)}
        if not on_panels:
            return self.model.stage(energies, self.fixed, self.free)
        panels = {reaction.nuclide: grid.panels for reaction, grid in on_panels.items()}
        energies |= {reaction: grid.exact for reaction, grid in on_panels.items()}
        return self.model.stage_on_panels(panels, energies, self.fixed, self.free)


class EnergyScale(NamedTuple):
    """The true energy over the stated one."""

    value: Value = 1.0
    low: float = 1.0
    high: float = 1.0
    """The range that it can reach."""


class Broadening(NamedTuple):
    """What a sample and an instrument do to resolved resonances."""

    temperature: Value = 0.0
    """The effective one, in K."""
    resolution: "Resolution | None" = None
    sample_scale: Mapping[str, Value] = {}
    """Factors on the shares of some nuclides."""

    def instrument(self, scale: EnergyScale) -> dict[str, Value]:
        """All that sets which true energies a channel sees, by its key in the deck."""
        return {"energy_scale": scale.value, **(self.resolution.values if self.resolution else {})}


class Scope:
    """Makes expressions for a model that runs on `grids`, and for one energy scale."""

    def __init__(self, bound: BoundModel, grids: Mapping[Reaction, Grid]) -> None:
        self.bound, self.grids = bound, grids
        self.scale = EnergyScale()
        sizes = (len(grid.energies) for grid in grids.values())
        self.offsets = dict(zip(grids, accumulate(sizes, initial=0), strict=False))
        self.stage = cache(lambda: bound.stage(grids))
        """The model on these grids, which is made once."""
        self.memo: dict[Hashable, Any] = {}
        """What is costly to make, for all scopes that come from this one."""

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        if key not in self.memo:
            self.memo[key] = make()
        made: _Made = self.memo[key]
        return made

    def with_scale(self, scale: EnergyScale) -> "Scope":
        scope = copy(self)
        scope.scale = scale
        return scope

    def nodes(self, reaction: Reaction) -> slice:
        """Which of the model's outputs are this reaction's."""
        first = self.offsets[reaction]
        return slice(first, first + len(self.grids[reaction].energies))

    def row(self, name: str) -> int:
        return self.bound.names.index(name)

    def scalar(self, value: Value) -> Expression:
        return Variable(self.row(value)) if isinstance(value, str) else Constant(value)

    def thresholds(self, reactions: Iterable[Reaction]) -> list[float]:
        model = self.bound.model
        energies = {energy for each in reactions for energy in model.thresholds(each)}
        return sorted(energy for energy in energies if energy > 0)

    def bins(
        self, mixture: Mixture, low: Array, high: Array, kinks: Array | None = None
    ) -> Quadrature:
        """Flat averages over bins of stated energy, cut at the model's thresholds and kinks."""
        thresholds, scale = np.array(self.thresholds(mixture)), self.scale
        if isinstance(scale.value, str):
            # A cusp moves with the scale, so the pieces are short wherever it can lie.
            moving = np.outer(thresholds, 1 / np.linspace(scale.low, scale.high, CUTS)).ravel()
            kinks = moving if kinks is None else np.concatenate([kinks, moving])
        model = self.bound.model
        if len(cuts := model.kinks if self.bound.cuts is None else self.bound.cuts):
            first, last = bisect(cuts, low.min() * scale.low), bisect(cuts, high.max() * scale.high)
            stated = np.array(cuts[first:last]) / scale.high
            kinks = stated if kinks is None else np.concatenate([kinks, stated])
        fewest = STRUCTURE_POINTS if model.has_structure else 1
        return averages(low, high, (thresholds / scale.high).tolist(), kinks, fewest)

    def average(self, mixture: Mixture, quadrature: Quadrature) -> Expression:
        """Σ w σ(E) over each point's energies E and weights w: (points, B), in barn."""
        if isinstance(self.scale.value, str):
            return self.average_of(lambda cross_section: cross_section, mixture, quadrature)
        return self._mix(mixture, quadrature)

    def group_average(
        self, mixture: Mixture, low: Array, high: Array, weight: "Weight"
    ) -> Expression:
        """∫ σ w dE / ∫ w dE over each group."""
        return self.average(mixture, weight.groups(mixture, low, high, self))

    def average_of(
        self, function: Callable[[Expression], Expression], mixture: Mixture, quadrature: Quadrature
    ) -> Expression:
        """Σ w f(σ(E)) for each point, where f is smooth and does not itself depend on E."""
        grid = self._own_grid(mixture, quadrature.energies)
        if grid is None:
            return summed(function(self.values(mixture, quadrature.energies)), quadrature)
        curve = function(self.values(mixture, grid.energies))
        return Linear(Interpolation(grid, quadrature), curve)

    def values(self, mixture: Mixture, energies: Array) -> Expression:
        """A cross section at these stated energies."""
        return self._mix(mixture, at(energies))

    def log_factor(
        self, samples: "Sequence[Sample]", owner: IntArray, energies: Array
    ) -> Expression:
        """ln of the self-shielding factor at each stated energy, for its `owner` among these."""
        # Before there are grids, formulas are only asked for their energies.
        if self.bound.surfaces is None or not self.grids:
            return Constant(0.0)
        return self.bound.surfaces.log_factor(samples, owner, energies)

    def _mix(self, mixture: Mixture, quadrature: Quadrature) -> Expression:
        return total(self._read(each, quadrature) * share for each, share in mixture.items())

    def _read(self, reaction: Reaction, quadrature: Quadrature) -> Expression:
        grid, offset, scale = self.grids[reaction], self.offsets[reaction], self.scale.value
        if isinstance(scale, str):
            assert isinstance(grid, ChebyshevGrid)
            return Shifted(grid, offset, quadrature.energies, self.row(scale))
        return grid.read(quadrature._replace(energies=quadrature.energies * scale), offset)

    def _own_grid(self, mixture: Mixture, energies: Array) -> ChebyshevGrid | None:
        """Nodes that stand in for many energies, if the cross section has no cusp among them."""
        grids = [self.grids.get(reaction) for reaction in mixture]
        if self.thresholds(mixture) or not all(isinstance(grid, ChebyshevGrid) for grid in grids):
            return None
        # Twice the cross section's nodes leave the function's own curvature negligible.
        size = 2 * max(len(grid.energies) for grid in grids if grid) + 4
        if len(energies) <= size:
            return None
        return ChebyshevGrid([Segment(0.0, energies.min(), energies.max(), size)])


class NeededEnergies(Scope):
    """Notes the energies at which formulas need each reaction, before there is any grid."""

    def __init__(self, bound: BoundModel, formulas: Sequence[Callable[[Scope], object]]) -> None:
        super().__init__(bound, {})
        self._wanted: dict[Reaction, list[Array]] = {}
        self.shifted: dict[Reaction, list[tuple[float, float]]] = {}
        """Ranges in which a free energy scale needs the cross section at every energy."""
        self.on_panels: list[PanelNeed] = []
        for formula in formulas:
            formula(self)
        self.energies = {reaction: distinct(parts) for reaction, parts in self._wanted.items()}

    def _read(self, reaction: Reaction, quadrature: Quadrature) -> Expression:
        energies, scale = quadrature.energies, self.scale
        if isinstance(scale.value, str):
            reach = energies.min() * scale.low, energies.max() * scale.high
            self.shifted.setdefault(reaction, []).append(reach)
            self._wanted.setdefault(reaction, []).append(np.array(reach))
        else:
            self._wanted.setdefault(reaction, []).append(energies * scale.value)
        return Constant(1.0)


def summed(function: Expression, quadrature: Quadrature) -> Expression:
    """The quadrature's sums of a function that is given at its energies."""
    return Linear(Selection(quadrature, np.arange(len(quadrature.energies))), function)
