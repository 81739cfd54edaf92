"""EXFOR data sets of one deck that are not independent of each other."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError
from bmcfit.experiments.data.exfor import allows, select_set, subentries_of
from bmcfit.formats.exfor.entry import Subentry
from bmcfit.formats.exfor.sets import ExforSet, data_sets


def group_related(experiments: Mapping[str, Node], sources: Sources) -> dict[str, str]:
    """The first of its group, for each experiment that shares a subentry or is marked COREL.

    Two that may hold one measurement are refused, unless either has `allow: dependent`.
    """
    nodes = {name: node["data"] for name, node in experiments.items()}
    sets = {name: select_set(node, sources) for name, node in nodes.items()}
    known = {each.number: each for node in nodes.values() for each in subentries_of(node, sources)}
    origins = {name: ancestors(data, known) for name, data in sets.items()}
    correlated = {name: data.links("COREL") for name, data in sets.items()}
    groups: dict[str, list[str]] = {}
    for first, second in combinations(sets, 2):
        a, b = sets[first], sets[second]
        is_marked = (
            a.subentry.number in correlated[second] or b.subentry.number in correlated[first]
        )
        if b.subentry.number in origins[first]:
            cause = f"{a.label} derives from {b.label}"
        elif a.subentry.number in origins[second]:
            cause = f"{b.label} derives from {a.label}"
        elif is_marked or a.subentry.number == b.subentry.number:
            joined = {*groups.get(first, [first]), *groups.get(second, [second])}
            members = [name for name in sets if name in joined]
            groups.update((name, members) for name in members)
            if not is_marked or are_separate(a, b):
                continue
            cause = (
                f"the entry marks {a.label} and {b.label} as correlated, and gives them the same "
                "reaction, sample and energies"
            )
        else:
            continue
        if not (allows(nodes[first], "dependent") or allows(nodes[second], "dependent")):
            raise nodes[second]["subentry"].error(
                f"'{first}' and '{second}' would count one measurement twice: {cause}. "
                "Keep one, or add `allow: dependent` to `data`"
            )
    return {name: group[0] for name, group in groups.items()}


def are_separate(a: ExforSet, b: ExforSet) -> bool:
    """Whether two sets of one experiment have counts of their own, and share only systematics."""
    if a.quantity != b.quantity or _sample(a) != _sample(b):
        return True
    one, other = a.dataset, b.dataset
    return bool(
        one.energy_high.max() <= other.energy_low.min() < other.energy_high.max()
        or other.energy_high.max() <= one.energy_low.min() < one.energy_high.max()
    )


def _sample(data: ExforSet) -> tuple[list[str], list[list[float]]]:
    """What the entry says of the sample, and its thicknesses and temperatures."""
    records = (record for record in data.subentry.records if data.owns(record.pointer))
    words = [word for each in records if each.keyword == "SAMPLE" for word in each.text.split()]
    columns = (data.column(field) for field in data.fields("THICKNESS", "TEMP"))
    return words, [np.unique(column[~np.isnan(column)]).tolist() for column in columns]


def ancestors(data: ExforSet, known: Mapping[str, Subentry]) -> set[str]:
    """The subentries that a set derives from or replaces, as far as the deck's files tell."""
    found: set[str] = set()
    waiting = data.links("DEP", "SPSDD", "OUTDT")
    while waiting:
        number = waiting.pop()
        if number not in found and number in known:
            # A damaged subentry tells no more than a missing one.
            with suppress(InputError):
                waiting += [link for each in data_sets(known[number]) for link in each.links("DEP")]
        found.add(number)
    return found
