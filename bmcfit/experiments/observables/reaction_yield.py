"""The captures or fissions in a disc, for each neutron that meets it.

Over unresolved resonances that is Y = n σ Fc. Resolved ones are in `resolved_samples`.
"""

from bmcfit.deck.node import Node
from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.observables import thick
from bmcfit.experiments.shielding.sample import Disc

KEYS = (*thick.KEYS, "disc", "target_motion")
_LENGTHS = ("radius", "depth", "beam_radius")


def read(entry: Entry) -> Observed:
    kind = entry.node["observable"].text().lower()
    reaction = kind.removesuffix("_yield")
    section = thick.cross_section(entry, reaction)
    measurement = entry.measurement(kind, "", tuple(section))
    disc = _read_disc(entry.node)
    if entry.model.has_levels:
        from bmcfit.experiments.observables.resolved_samples import read_yield

        return read_yield(entry, kind, section, measurement, disc)
    if "target_motion" in entry.node:
        raise entry.node["target_motion"].key_error("this key is only for resolved resonances")
    return thick.read_computed(entry, kind, section, measurement, reaction, disc)


def _read_disc(experiment: Node) -> Disc:
    if "disc" not in experiment:
        raise experiment.key_error(
            f"{experiment.path}: neutrons that scatter in the sample add to a yield, so its shape "
            "counts: add its sizes, as in `disc: {radius: 4 cm, depth: 0.5 mm, beam_radius: 3 cm}`"
        )
    node = experiment["disc"].mapping(_LENGTHS)
    radius, depth, beam = (node[key].quantity("cm", positive=True) for key in _LENGTHS)
    if beam > radius:
        raise node["beam_radius"].error(
            "a yield is for each neutron that meets the disc: if the beam is wider than the disc, "
            "write the disc's radius here"
        )
    return Disc(radius / depth, beam / depth)
