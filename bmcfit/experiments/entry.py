"""One entry under `experiments`, with what the readers of its keys have in common."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.variables import Quantity, Variables
from bmcfit.experiments.data.measurement import Expected, Measurement
from bmcfit.experiments.data.reader import natural_target, read_measurement
from bmcfit.experiments.energy.scope import EnergyScale, Value
from bmcfit.experiments.natural import natural_fractions, read_natural
from bmcfit.experiments.observables.base import Observable
from bmcfit.models.base import Model, Reaction
from bmcfit.models.reactions import SampleCrossSection, read_in_sample

if TYPE_CHECKING:
    from bmcfit.experiments.observables.standard import Use

SAMPLE_KEYS = ("nuclide", "sample")
BROADENING_KEYS = ("temperature", "resolution", "sample_scale")
"""Of any experiment on a model that has levels."""
FRACTION_SLACK = 1e-3
"""How far from 1 the rounded atom fractions of a sample may sum."""


class Observed(NamedTuple):
    """What an observable's reader returns."""

    observable: Observable
    measurement: Measurement
    span: tuple[float, float] | None = None
    """The energies at which the model is needed, if they are not the measurement's own."""
    tail: float = math.inf
    """The energy above which lies under 5% of an average over a spectrum."""
    energy_scale: EnergyScale | None = None
    """If the reader had to read it."""
    quantities: Mapping[str, Quantity] = {}
    """The model's inputs that it needs, besides those of its cross sections."""


class Entry(NamedTuple):
    name: str
    node: Node
    model: Model
    variables: Variables
    sources: Sources
    standards: "list[Use]"
    """Those of the deck's ratios so far."""
    normalization: Value = 1.0
    shared_with: str | None = None
    """The first of the experiments whose data come from the same measurement as its own."""

    def place(self, node: Node) -> str:
        """The name of a prior that is written there, such as `first.background`."""
        return self.name + node.path.removeprefix(self.node.path)

    def value(self, node: Node, unit: str, *, positive: bool = False, name: str = "") -> Value:
        """A number, a declared name, or a prior, which becomes a nuisance parameter."""
        return self.variables.resolve(node, name or self.place(node), unit, positive)

    def mixture(self, reaction: Node, owner: Node | None = None) -> SampleCrossSection:
        """That reaction in the `nuclide` or `sample` that `owner`, or else this entry, names."""
        is_denominator = self.place(reaction).startswith(f"{self.name}.denominator")
        fractions = self.sample(owner, is_denominator)
        return read_in_sample(reaction, fractions, self.model, self.variables)

    def sample(self, owner: Node | None = None, is_denominator: bool = False) -> dict[str, float]:
        """Atom fractions by nuclide. By default, those of an EXFOR set's natural target."""
        if owner is None or not any(key in owner for key in SAMPLE_KEYS):
            owner = self.node
        if "sample" not in owner:
            element = natural_target(self.node, self.sources, is_denominator)
            if element is None:
                return {read_nuclide(owner, self.model): 1.0}
            named = [read_nuclide(owner, self.model)] if "nuclide" in owner else self.model.nuclides
            return natural_fractions(owner.get("nuclide") or self.node["data"], element, named)
        if "nuclide" in owner:
            raise owner["sample"].key_error("give either 'nuclide' or 'sample', not both")
        if not owner["sample"].is_mapping:
            return read_natural(owner["sample"], self.model.nuclides)
        parts = owner["sample"].mapping(self.model.nuclides).entries()
        fractions = {nuclide: _fraction(part) for nuclide, part in parts.items()}
        if abs((whole := math.fsum(fractions.values())) - 1) > FRACTION_SLACK:
            raise owner["sample"].error(f"atom fractions must sum to 1, but sum to {whole:.6g}")
        return fractions

    def measurement(self, kind: str, unit: str, reactions: tuple[Reaction, ...]) -> Measurement:
        """The entry's data in `unit`, which is b or empty.

        An EXFOR set must be of this `kind`. A new observable may name any, and then takes tables.
        """
        spread = 0.0
        if isinstance(self.normalization, str):
            prior = self.variables.marginal(self.normalization)
            spread = prior.std / prior.mean
        # A standard's nuclide need not be the model's.
        own = [reaction for reaction in reactions if reaction.nuclide in self.model.nuclides]
        inelastic = [reaction for reaction in own if reaction.name.startswith("inelastic")]
        levels = tuple(self.model.thresholds(inelastic[0])) if inelastic else ()
        awr = tuple(self.model.masses.get(reaction.nuclide, 0.0) for reaction in reactions)
        expected = Expected(
            unit, reactions, kind, levels, spread, awr, self.shared_with, self.model.has_scatter
        )
        return read_measurement(self.node, self.name, expected, self.sources)


def read_nuclide(owner: Node, model: Model) -> str:
    """The `nuclide` that a mapping names, which it need not if the model has only one."""
    if "nuclide" in owner:
        return owner["nuclide"].choice(model.nuclides)
    if len(model.nuclides) > 1:
        choices = ", ".join(model.nuclides)
        raise owner.key_error(f"{owner.path} needs the key 'nuclide': one of {choices}")
    return model.nuclides[0]


def _fraction(node: Node) -> float:
    amount = node.uncertainty("").amount if node.text().endswith("%") else node.number()
    if amount <= 0:
        raise node.error("an atom fraction must be above zero")
    return amount


class Need(NamedTuple):
    """Energies at which the model must hold, and the place in the deck that asks for them."""

    node: Node
    reactions: tuple[Reaction, ...]
    low: float
    high: float
    tail: float = math.inf
    """Energies above this count for little, in an average over a spectrum."""
    quantities: Mapping[str, Quantity] = {}
    """As in `Observed`."""
