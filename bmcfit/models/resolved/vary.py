"""`vary`: priors for all the levels in a range, which join the deck's `parameters`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.deck.units import StatedUncertainty
from bmcfit.deck.variables import MAX_PARAMETERS
from bmcfit.formats.endf.resonances import ENERGY, FIRST_CHANNEL, HIGHEST_WAVE
from bmcfit.models.resolved.nuclide import ResolvedNuclide, row_names

KINDS = {"E": "energy", "Gn": "neutron", "Gg": "capture", "Gf": "fission"}
"""The key of `vary` for each kind of parameter, in the order in which a level's are listed."""


class Variation(NamedTuple):
    """One item of `vary`."""

    node: Node
    labels: list[str]
    """Of the levels that it covers."""
    uncertainties: dict[str, StatedUncertainty]
    """By the keys of KINDS."""


def read_vary(node: Node, nuclide: ResolvedNuclide) -> list[Variation]:
    return [_read_item(item, nuclide) for item in node.one_or_more()]


def _read_item(item: Node, nuclide: ResolvedNuclide) -> Variation:
    item.mapping(("energy_range", "l", *KINDS.values()))
    low, high = item["energy_range"].energies(2)
    if low > high:
        raise item["energy_range"].error("the lower energy comes first")
    waves = range(HIGHEST_WAVE + 1)
    chosen = (
        [each.integer(0, waves[-1]) for each in item["l"].one_or_more()] if "l" in item else waves
    )
    labels = []
    for label, (place, *_) in nuclide.levels.items():
        group = nuclide.group(place)
        if low <= group.levels[ENERGY, place.level] <= high and group.channels[0].wave in chosen:
            labels.append(label)
    if not labels:
        raise item["energy_range"].error(
            f"{nuclide.name} has no such level from {low:g} to {high:g} eV"
            f"{_nearest(nuclide, (low + high) / 2)}"
        )
    stated = {kind: item[key].uncertainty("eV") for kind, key in KINDS.items() if key in item}
    if not stated:
        raise item.error(f"give an uncertainty for one or more of {', '.join(KINDS.values())}")
    if "Gf" in stated and not nuclide.has("fission"):
        raise item["fission"].key_error(f"{nuclide.name} has no fission widths")
    return Variation(item, labels, stated)


def _priors(nuclide: ResolvedNuclide, variation: Variation) -> Iterator[tuple[str, float, float]]:
    """Name, value and standard deviation. A width of zero is no channel, and stays so."""
    for label in variation.labels:
        rows = row_names(nuclide.group(nuclide.levels[label][0]))
        for kind, uncertainty in variation.uncertainties.items():
            for row, (name, value) in zip(rows, nuclide.parameters(label).items(), strict=True):
                if row.startswith(kind) and value:
                    yield name, value, uncertainty.of(value)


def declare_varied(root: Node, nuclide: ResolvedNuclide, variations: Sequence[Variation]) -> None:
    """Add the priors that the deck does not give itself. A later item replaces an earlier one."""
    parameters, priors = root.infer("parameters", {}), dict[str, tuple[float, float]]()
    for variation in variations:
        priors |= {name: (value, std) for name, value, std in _priors(nuclide, variation)}
        if len(priors) > MAX_PARAMETERS:
            raise variation.node.error(
                f"this makes {len(priors):,} parameters, past the limit of {MAX_PARAMETERS:,}: "
                "narrow the range, or vary only some waves with `l`"
            )
    nuisance = root["nuisance"].entries() if "nuisance" in root else {}
    for name, (value, std) in priors.items():
        if name not in nuisance:
            prior = {"value": f"{value!r} eV", "uncertainty": f"{std:.6g} eV"}
            parameters.infer(name, prior)
    for name, node in {**parameters.entries(), **nuisance}.items():
        _keep_sign(nuclide, name, node)


def _keep_sign(nuclide: ResolvedNuclide, name: str, prior: Node) -> None:
    """A width that has a sign stays on its side of zero, unless its prior has a bound."""
    found, quantity = nuclide.locate(name), nuclide.quantity(name)
    if not (found and quantity) or found[1] < FIRST_CHANNEL or quantity.positive:
        return
    if prior.is_mapping and "value" in prior and "min" not in prior and "max" not in prior:
        prior.infer("max" if prior["value"].quantity("eV") < 0 else "min", 0)


def check_names(root: Node, nuclides: Sequence[ResolvedNuclide]) -> None:
    """Refuse a name that looks like a level's parameter but is none."""
    sections = (root[key].entries() for key in ("parameters", "nuisance") if key in root)
    for name, node in (item for section in sections for item in section.items()):
        if "@" not in name or any(each.locate(name) for each in nuclides):
            continue
        owner = next((each for each in nuclides if name.startswith(each.prefix)), None)
        if owner is None:
            raise node.key_error(
                f"'{name}' must begin with its nuclide, as in {nuclides[0].prefix}E@6.674"
            )
        label = name.rpartition("@")[2]
        if label in owner.levels:
            hint = f"; that level has {', '.join(owner.parameters(label))}"
        else:
            number = re.match(r"-?\d+\.?\d*", label)
            hint = _nearest(owner, float(number[0])) if number else ""
        raise node.key_error(f"'{name}' is no parameter of a level of {owner.name}{hint}")


def _nearest(nuclide: ResolvedNuclide, energy: float) -> str:
    """The end of a message, which names the three levels that are closest."""
    labels = list(nuclide.levels)
    energies = np.array([next(iter(nuclide.parameters(label).values())) for label in labels])
    closest = sorted(np.abs(energies - energy).argsort()[:3])
    return f"; the nearest are {', '.join(f'@{labels[i]}' for i in closest)}" if labels else ""
