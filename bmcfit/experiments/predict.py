"""The deck's `predict` section: which cross sections to compute from the posterior."""

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.energies import read_bounds, read_energies
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.variables import Variables
from bmcfit.experiments.design import Groups, Request, Weight
from bmcfit.experiments.energy.scope import HOTTEST, Mixture
from bmcfit.experiments.entry import Need
from bmcfit.models.base import Model
from bmcfit.models.reactions import read_in_sample, split_reaction

MAX_PREDICTED = 1000
"""Energies times reactions, and groups times reactions: each has a full covariance matrix."""
WEIGHTS = {"1/E": Weight(np.reciprocal), "flat": Weight(np.ones_like)}


def read_predict(
    node: Node, model: Model, variables: Variables, sources: Sources
) -> tuple[Request, list[Need]]:
    broadening = ["temperature"] if model.has_levels else []
    node.mapping(("reactions", "energies", "groups", "weight", *broadening))
    temperature = node.default("temperature", "0 K").quantity("K") if broadening else 0.0
    if not 0 <= temperature <= HOTTEST:
        raise node["temperature"].error(f"must be from 0 to {HOTTEST:g} K")
    if "energies" not in node and "groups" not in node:
        raise node.key_error("predict needs 'energies' or 'groups'")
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
    parts = tuple(dict.fromkeys(part for each in reactions.values() for part in each))
    needs = [
        Need(node[key], parts, float(values.min()), float(values.max()))
        for key, values in asked.items()
        if values is not None
    ]
    return Request(reactions, energies, groups, temperature), needs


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
