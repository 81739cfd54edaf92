"""A nuclide's resonances and backgrounds, from an ENDF-6 tape."""

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.formats.endf.curves import NAMES, SUMS, Tab1, partial_reactions, read_curves
from bmcfit.formats.endf.resonances import read_resonances
from bmcfit.formats.endf.tape import Material
from bmcfit.models.resolved.nuclide import ResolvedNuclide
from bmcfit.models.tapes import read_material


def read_taped_nuclide(
    node: Node, sources: Sources, name: str | None, prefix: str
) -> ResolvedNuclide:
    """`name` is its key under `nuclides`, if it has one."""
    own_name, material = read_material(node, "target", sources, (2, 3))
    return nuclide_on(material, name or own_name, prefix)


def nuclide_on(material: Material, name: str, prefix: str) -> ResolvedNuclide:
    """Of a material whose MF2 and MF3 are parsed."""
    ranges, curves = read_resonances(material), read_curves(material)
    low, high = ranges[0].low, ranges[-1].high
    partials = [mt for mt in partial_reactions(curves) if curves[mt].reaches(low, high)]
    backgrounds: dict[str, list[Tab1]] = {
        reaction: [curves[each] for each in partials if each == mt or each in SUMS.get(mt, ())]
        for mt, reaction in NAMES.items()
    }
    awr = float(material.header["AWR"])
    return ResolvedNuclide(name, prefix, awr, ranges, backgrounds, material)
