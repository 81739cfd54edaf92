"""The ratio of two cross sections, each averaged over the bin first. One may be a standard."""

from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import POINT_KEYS
from bmcfit.experiments.effects import ENERGY_KEYS
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.observables.cross_section import MeanCrossSection
from bmcfit.models.base import Reaction

RATIO_KEYS = ("numerator", "denominator")
KEYS = (*RATIO_KEYS, *POINT_KEYS, *SAMPLE_KEYS, *ENERGY_KEYS)


class Ratio(Observable):
    """⟨σ₁⟩ / ⟨σ₂⟩, with both averages over the same bin or the same spectrum."""

    def __init__(self, above: Observable, below: Observable) -> None:
        super().__init__(f"{above.label} / {below.label}", above.reactions + below.reactions)
        self.above, self.below, self.axis = above, below, above.axis

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        return self.above.expression(measurement, scope) / self.below.expression(measurement, scope)


def read(entry: Entry) -> Observed:
    node = entry.node
    of_standards = [key for key in RATIO_KEYS if _is_standard(node[key])]
    if len(of_standards) == 2:
        raise node["denominator"].error("the numerator is a standard too, so nothing is fitted")
    own = {key: _cross_section(entry, node[key]) for key in RATIO_KEYS if key not in of_standards}
    if not of_standards and own["numerator"].mixture == own["denominator"].mixture:
        raise node["denominator"].error("this is the same as the numerator")
    parts: dict[str, Observable] = dict(own)
    # The data are listed under the chief nuclide of each sample.
    listed = {key: part.mixture.chief for key, part in own.items()}
    reader = None
    for key in of_standards:
        from bmcfit.experiments.observables.standard import StandardReader

        reader = StandardReader(entry, node[key])
        parts[key], listed[key] = reader.standard, reader.standard.reaction
    measurement = entry.measurement("ratio", "", tuple(listed[key] for key in RATIO_KEYS))
    if "denominator" in own:
        _check_threshold(entry, listed["denominator"], measurement)
    if reader:
        measurement = reader.cover(measurement)
    return Observed(Ratio(parts["numerator"], parts["denominator"]), measurement)


def _is_standard(node: Node) -> bool:
    return node.is_mapping and any(key in node for key in ("endf", "file", "energies", "bounds"))


def _check_threshold(entry: Entry, below: Reaction, measurement: Measurement) -> None:
    kind, _, level = below.name.partition("_")
    if kind == "inelastic" and (thresholds := entry.model.thresholds(below)):
        threshold = thresholds[min(int(level) if level.isdecimal() else 1, len(thresholds)) - 1]
        if measurement.energy_high.min() <= threshold:
            cause = f"this is zero up to {threshold:g} eV, where data lie"
            raise entry.node["denominator"].error(cause)


def _cross_section(entry: Entry, node: Node) -> MeanCrossSection:
    """A reaction in the experiment's sample, or `{reaction, nuclide}` for one in another."""
    if not node.is_mapping:
        return MeanCrossSection(entry.mixture(node))
    return MeanCrossSection(
        entry.mixture(node.mapping(("reaction", *SAMPLE_KEYS))["reaction"], node)
    )
