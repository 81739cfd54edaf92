"""An indicator's counts behind a sample of the same material, over those without it.

With thicknesses d and n, that is ∫ₙⁿ⁺ᵈ R 𝒯 ds / ∫₀ᵈ R 𝒯 ds, which for a thin indicator is R 𝒯.
"""

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.observables import thick

KEYS = (*thick.KEYS, "reaction", "indicator_thickness")


def read(entry: Entry) -> Observed:
    reaction = entry.node.default("reaction", "capture").choice(("capture", "fission"))
    counted = thick.cross_section(entry, reaction)
    measurement = entry.measurement("self_indication", "", tuple(counted))
    total = thick.cross_section(entry, "total")
    indicator = _read_indicator(entry.node, measurement)
    if entry.model.has_levels:
        from bmcfit.experiments.observables.resolved_samples import read_self_indication

        return read_self_indication(entry, counted, measurement, indicator)
    return thick.read_computed(
        entry, "self_indication", total, measurement, reaction, indicator=indicator
    )


def _read_indicator(experiment: Node, measurement: Measurement) -> float:
    """The deck's thickness of the indicator in atoms/barn, or else that of the data."""
    given = measurement.indicator_thickness
    if given is not None and np.ptp(given):
        raise experiment["data"].error(
            "the data hold several indicators: make one experiment of each"
        )
    if given is not None:
        experiment.infer("indicator_thickness", float(given[0]))
    if "indicator_thickness" not in experiment:
        raise experiment.key_error(
            f"{experiment.path}: an indicator shields itself too, and the data give no thickness "
            "of it: add that, as in `indicator_thickness: 0.004 atoms/b`, with 0 for a thin one"
        )
    node = experiment["indicator_thickness"]
    if (thickness := node.quantity("atoms/b")) < 0:
        raise node.error("a thickness cannot be negative")
    return thickness
