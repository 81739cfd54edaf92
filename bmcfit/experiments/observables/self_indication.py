"""A thin indicator's counts behind a sample of the same material, over those without it: R 𝒯."""

from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.observables import thick

KEYS = (*thick.KEYS, "reaction")


def read(entry: Entry) -> Observed:
    reaction = entry.node.default("reaction", "capture").choice(("capture", "fission"))
    counted = thick.cross_section(entry, reaction)
    measurement = entry.measurement("self_indication", "", tuple(counted))
    total = thick.cross_section(entry, "total")
    return thick.read_computed(entry, "self_indication", total, measurement, reaction)
