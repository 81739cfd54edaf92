"""The deck's `predict` section: which cross sections to compute from the posterior."""

from collections.abc import Collection

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.energies import read_bounds, read_energies
from bmcfit.deck.node import Node, refuse_lost_units
from bmcfit.deck.sources import Sources
from bmcfit.deck.variables import Variables
from bmcfit.experiments.design import THERMAL_ENERGY, Groups, IntegralEnds, Request, Weight
from bmcfit.experiments.energy.scope import HOTTEST, Mixture
from bmcfit.experiments.entry import Need
from bmcfit.models.base import Model
from bmcfit.models.reactions import read_in_sample, split_reaction

MAX_PREDICTED = 1000
"""Energies times reactions, and groups times reactions: each has a full covariance matrix."""
WEIGHTS = {"1/E": Weight(np.reciprocal), "flat": Weight(np.ones_like)}
CADMIUM_CUT_OFF = 0.5
"""In eV, where a resonance integral starts by convention."""


def read_predict(
    node: Node, model: Model, variables: Variables, sources: Sources
) -> tuple[Request, list[Need]]:
    of_levels = ("temperature", "thermal", "resonance_integral") if model.has_levels else ()
    node.mapping(("reactions", "energies", "groups", "weight", *of_levels))
    temperature = node.default("temperature", "0 K").quantity("K") if of_levels else 0.0
    if not 0 <= temperature <= HOTTEST:
        raise node["temperature"].error(f"must be from 0 to {HOTTEST:g} K")
    thermal, ends = "thermal" in node and node["thermal"].boolean(), node.get("resonance_integral")
    has_integral = ends is not None and (ends.is_mapping or ends.boolean())
    if not ("energies" in node or "groups" in node or thermal or has_integral):
        further = ", or 'thermal' or 'resonance_integral'" if of_levels else ""
        raise node.key_error(f"predict needs 'energies' or 'groups'{further}")
    if "weight" in node and "groups" not in node:
        raise node["weight"].key_error("'weight' applies to 'groups', of which there are none")
    reactions = _read_reactions(node.default("reactions", ["total"]), model, variables)
    limit = MAX_PREDICTED // len(reactions)
    energies = read_energies(node["energies"], limit) if "energies" in node else None
    groups = None
    if "groups" in node:
        bounds = read_bounds(node["groups"], limit)
        groups = Groups(bounds, read_weight(node, bounds[:-1], bounds[1:], sources))
    asked = {"energies": energies, "groups": groups.bounds if groups else None}
    asked["thermal"] = np.array([THERMAL_ENERGY]) if thermal else None
    parts = tuple(dict.fromkeys(part for each in reactions.values() for part in each))
    needs = [
        Need(node[key], parts, float(values.min()), float(values.max()))
        for key, values in asked.items()
        if values is not None
    ]
    integral = None
    if ends is not None and has_integral:
        integral = _read_integral(ends, model, reactions.values())
        tops = zip(reactions.values(), integral.high.tolist(), strict=True)
        needs += [Need(ends, tuple(each), integral.low, high) for each, high in tops]
    return Request(reactions, energies, groups, temperature, thermal, integral), needs


def _read_integral(node: Node, model: Model, reactions: Collection[Mixture]) -> IntegralEnds:
    """`true`, or `{from, to}` with either or both."""
    given = node.mapping(("from", "to")).entries() if node.is_mapping else {}
    refuse_lost_units(given.values(), "eV")
    ends = {key: each.quantity("eV", positive=True) for key, each in given.items()}
    low = ends.get("from", CADMIUM_CUT_OFF)
    tops = (min(model.span(part.nuclide)[1] for part in each) for each in reactions)
    high = np.array([ends.get("to", top) for top in tops])
    if np.isinf(high).any():
        raise node.error(
            "a table of resonances does not say how far it is complete: give the integral's top, "
            "as in `resonance_integral: {to: 100 eV}`"
        )
    if high.min() <= low:
        raise node.error(f"the integral would start at {low:g} eV, and end at {high.min():g} eV")
    return IntegralEnds(low, high)


def read_weight(owner: Node, low: Array, high: Array, sources: Sources) -> Weight:
    """A mapping's `weight`, for groups from `low` to `high`."""
    node = owner.infer("weight", "1/E")
    if not node.is_mapping:
        return WEIGHTS[node.choice(WEIGHTS)]
    from bmcfit.experiments.energy.curve_reader import read_spectrum

    spectrum = read_spectrum(node, sources)
    with node.blame():
        return spectrum.weight(low, high)


def _read_reactions(node: Node, model: Model, variables: Variables) -> dict[str, Mixture]:
    """`capture` stands for that of every nuclide, and `U-238.capture` for one."""
    reactions: dict[str, Mixture] = {}
    for item in node.one_or_more():
        with item.blame():
            prefix, name = split_reaction(item.text(), model.nuclides)
        for nuclide in [prefix] if prefix else model.nuclides:
            reaction = read_in_sample(item, {nuclide: 1.0}, model, variables, name)
            label = model.label(reaction.chief)
            if label in reactions:
                raise item.error(f"{label} is listed twice")
            reactions[label] = reaction
    if not reactions:
        raise node.error("name at least one reaction")
    return reactions
