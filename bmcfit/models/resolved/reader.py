"""The deck's `model` section, for `type: resolved`."""

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.models.keys import read_target
from bmcfit.models.resolved.model import ResolvedModel
from bmcfit.models.resolved.nuclide import ResolvedNuclide
from bmcfit.models.resolved.vary import read_vary

TABLE_KEYS = ("resonances", "scattering_radius", "channel_radius", "max_l", "formalism")
NUCLIDE_KEYS = ("endf", "target", "vary", *TABLE_KEYS)


def read_resolved(node: Node, sources: Sources) -> ResolvedModel:
    if "defect" in node:
        raise node["defect"].key_error(
            "a smooth defect is for average cross sections: free the radius, the bound levels or "
            "`elastic_background` instead"
        )
    if "nuclides" in node:
        for key in NUCLIDE_KEYS:
            if key in node:
                raise node[key].key_error(f"with nuclides, '{key}' belongs under each nuclide")
        entries = node.mapping(("type", "nuclides"))["nuclides"].entries()
        if not entries:
            raise node["nuclides"].error("expected at least one nuclide")
        for name, entry in entries.items():
            entry.mapping(NUCLIDE_KEYS).default("target", name)
        pairs = [(_read_nuclide(entry, sources, name), entry) for name, entry in entries.items()]
    else:
        pairs = [(_read_nuclide(node.mapping(("type", *NUCLIDE_KEYS)), sources), node)]
    varied = {own.name: read_vary(entry["vary"], own) for own, entry in pairs if "vary" in entry}
    return ResolvedModel([own for own, _ in pairs], varied)


def _read_nuclide(node: Node, sources: Sources, name: str | None = None) -> ResolvedNuclide:
    """`name` is its key under `nuclides`."""
    prefix = f"{name}." if name else ""
    if "endf" in node:
        from bmcfit.models.resolved.from_tape import read_taped_nuclide

        for key in TABLE_KEYS:
            if key in node:
                advice = ", or under `parameters` to change the tape's" if "radius" in key else ""
                raise node[key].key_error(f"'{key}' belongs to a table, and not to 'endf'{advice}")
        return read_taped_nuclide(node, sources, name, prefix)
    if "resonances" not in node:
        raise node.key_error(f"{node.path} needs a tape as 'endf', or a table as 'resonances'")
    from bmcfit.models.resolved.from_table import read_level_table

    own_name, target = read_target(node["target"])
    ranges = [read_level_table(node, sources, target)]
    return ResolvedNuclide(name or own_name, prefix, target.awr, ranges, {}, target=target)
