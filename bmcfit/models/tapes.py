"""Which of a tape's materials a deck means."""

from collections.abc import Sequence
from functools import lru_cache

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.formats.endf.tape import NEUTRON_SUBLIBRARY, Material, read_materials
from bmcfit.models.nuclides import standard_name, states


def nuclide_of(material: Material) -> str | None:
    """The material's name in the mass table. An isomer is known by its energy, or else its LISO."""
    known = states(material.mass_number, material.charge)
    isomer, excitation = material.header["LISO"], float(material.header["ELIS"])
    if isomer and excitation:
        isomers = [name for name in known if known[name].isomer]
        return min(isomers, key=lambda name: abs(known[name].excitation - excitation), default=None)
    return next((name for name in known if known[name].isomer == isomer), None)


def only_one(materials: Sequence[Material]) -> Material:
    """The one of a tape's materials that matched what was asked for."""
    if len(materials) > 1:
        places = (f"{nuclide_of(each)} at line {each.line(1, 451)}" for each in materials)
        raise materials[1].error(
            f"it holds {' and '.join(places)}, as when tapes are joined: keep only one of these",
            materials[1].line(1, 451),
        )
    return materials[0]


@lru_cache(maxsize=2)
def _materials(
    content: bytes, source: str, nuclide: str | None, files: tuple[int, ...]
) -> list[Material]:
    """Those for this nuclide, parsed. If there are none, all of them."""
    materials = read_materials(content, source)
    found = [each for each in materials if nuclide in (None, nuclide_of(each))]
    return [found[0].parsed(*files)] if len(found) == 1 else found or materials


def read_material(
    node: Node, key: str, sources: Sources, files: tuple[int, ...]
) -> tuple[str, Material]:
    """The nuclide and material of a mapping's `endf`, with these `files` parsed.

    Its `key` names the nuclide, and is needed if the tape holds several.
    """
    source = sources.read(node["endf"])
    with (node.get(key) or node).blame():
        wanted = standard_name(node[key].text()) if key in node else None
    materials = _materials(source.content, source.name, wanted, files)
    names = [nuclide_of(each) or f"ZA{int(each.header['ZA'])}" for each in materials]
    if len(set(names)) > 1 or wanted not in (None, names[0]):
        place = node.get(key) or node["endf"]
        raise place.error(f"{source.name} holds {', '.join(names)}: name one as `{key}`")
    material = only_one(materials)
    if material.header["NSUB"] != NEUTRON_SUBLIBRARY:
        raise node["endf"].error(f"{source.name} is not an evaluation for incident neutrons")
    return names[0], material
