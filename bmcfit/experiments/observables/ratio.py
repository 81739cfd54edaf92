"""The ratio of two cross sections, each averaged over the bin first."""

from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import POINT_KEYS
from bmcfit.experiments.effects import ENERGY_KEYS
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.observables.cross_section import MeanCrossSection

KEYS = ("numerator", "denominator", *POINT_KEYS, *SAMPLE_KEYS, *ENERGY_KEYS)


class Ratio(Observable):
    """⟨σ₁⟩ / ⟨σ₂⟩"""

    def __init__(self, above: MeanCrossSection, below: MeanCrossSection) -> None:
        super().__init__(f"{above.label} / {below.label}", above.reactions + below.reactions)
        self.above, self.below = above, below

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        return self.above.expression(measurement, scope) / self.below.expression(measurement, scope)


def read(entry: Entry) -> Observed:
    node = entry.node
    above, below = (
        _cross_section(entry, node["numerator"]),
        _cross_section(entry, node["denominator"]),
    )
    if above.mixture == below.mixture:
        raise node["denominator"].error("this is the same as the numerator")
    # The data are listed under the chief nuclide of each sample.
    pair = above.mixture.chief, below.mixture.chief
    measurement = entry.measurement("ratio", "", pair)
    kind, _, level = pair[1].name.partition("_")
    if kind == "inelastic" and (thresholds := entry.model.thresholds(pair[1])):
        threshold = thresholds[min(int(level) if level.isdecimal() else 1, len(thresholds)) - 1]
        if measurement.energy_high.min() <= threshold:
            raise node["denominator"].error(f"this is zero up to {threshold:g} eV, where data lie")
    return Observed(Ratio(above, below), measurement)


def _cross_section(entry: Entry, node: Node) -> MeanCrossSection:
    """A reaction in the experiment's sample, or `{reaction, nuclide}` for one in another."""
    if not node.is_mapping:
        return MeanCrossSection(entry.mixture(node))
    return MeanCrossSection(
        entry.mixture(node.mapping(("reaction", *SAMPLE_KEYS))["reaction"], node)
    )
