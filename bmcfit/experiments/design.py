"""A deck's experiments and predictions, checked and tied to its model and prior."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from bmcfit.arrays import Array
from bmcfit.experiments.energy.quadrature import Quadrature
from bmcfit.experiments.energy.scope import BoundModel, Mixture, Scope
from bmcfit.experiments.experiment import Experiment
from bmcfit.inference.priors.joint import Prior
from bmcfit.models.base import Model, Reaction

if TYPE_CHECKING:
    from bmcfit.experiments.discrepancy.defect import Defect
    from bmcfit.experiments.resonances.focus import Focus
    from bmcfit.experiments.shielding.surface import Surfaces

THERMAL_ENERGY = 0.0253
"""In eV, of a neutron at 2200 m/s."""


class Weight(NamedTuple):
    """A spectrum per unit energy, on any scale."""

    function: Callable[[Array], Array]
    kinks: Array | None = None

    def groups(self, mixture: Mixture, low: Array, high: Array, scope: Scope) -> Quadrature:
        """The weighted means over each group, cut at the thresholds and kinks of the model."""
        bins = scope.bins(mixture, low, high, self.kinks)
        return bins.scaled(self.function(bins.energies)).normalised()


class Groups(NamedTuple):
    """A multigroup structure."""

    bounds: Array
    """(groups + 1,) ascending, in eV."""
    weight: Weight


class IntegralEnds(NamedTuple):
    """The resonance integral ∫ σ dE/E, with no part from beyond these ends in eV."""

    low: float
    high: Array
    """(reactions,) since each nuclide's resolved range has its own top."""


class Request(NamedTuple):
    """The cross sections to predict from the posterior."""

    reactions: dict[str, Mixture]
    """By their names in the result. Each is one of the model's reactions, or a sum of them."""
    energies: Array | None = None
    groups: Groups | None = None
    temperature: float = 0.0
    """In K, to which resolved resonances are broadened."""
    thermal: bool = False
    """Whether the values at THERMAL_ENERGY are wanted."""
    integral: IntegralEnds | None = None


class Design(NamedTuple):
    """All that a run needs but the solver's settings. Making one never runs the model."""

    n: int
    """The first n variables are parameters, and the rest nuisance parameters."""
    prior: Prior
    model: BoundModel
    experiments: tuple[Experiment, ...]
    request: Request
    reactions: tuple[Reaction, ...]
    """All that the experiments and predictions use."""
    defect: "Defect | None" = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names

    @property
    def has_unstated(self) -> bool:
        """Whether it asks for the resonance scatter, unrecognized uncertainties or a defect."""
        unrecognized = any(each.unrecognized.is_asked for each in self.experiments)
        return unrecognized or self.model.model.has_scatter or self.defect is not None

    @property
    def needs_best_fit(self) -> bool:
        """Whether some of its uncertainties are sure to be fractions of calculated values."""
        return self.has_unstated or any(each.has_relative_extra for each in self.experiments)

    def with_surfaces(self, surfaces: "Surfaces | None") -> "Design":
        """With this stand-in for the self-shielding of its thick samples, or as if dilute."""
        return self._replace(model=self.model._replace(surfaces=surfaces))

    def with_focus(self, focus: "Focus | None") -> "Design":
        return self._replace(model=self.model._replace(focus=focus))

    def with_model(self, model: Model) -> "Design":
        """The same design on a stand-in for its model."""
        return self._replace(model=self.model._replace(model=model))
