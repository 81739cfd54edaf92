"""Samples of a natural element, in terms of the nuclides that the model has."""

import math
from collections.abc import Collection, Mapping

from bmcfit.deck.node import Node
from bmcfit.models.nuclides import abundances, look_up

MOST_LEFT_OUT = 0.0015
"""The share of the atoms that may be missing from the model, as W-180 is from most of tungsten.

Such an isotope captures two or three times as much as the element, which is then 0.3% off at most.
"""
ODD_ODD_WEIGHT = 10
"""An odd-odd isotope has such dense levels that it counts so many times: La-138 is one."""


def read_natural(node: Node, nuclides: Collection[str]) -> dict[str, float]:
    """Atom fractions for `sample: natural`, or with several elements, `sample: natural W`."""
    word, _, symbol = " ".join(node.text().split()).partition(" ")
    if word.lower() != "natural":
        raise node.error("expected `natural`, or atom fractions such as {U-238: 70%, Th-232: 30%}")
    elements = list(dict.fromkeys(name.partition("-")[0] for name in nuclides))
    if not symbol and len(elements) > 1:
        raise node.error(f"the model has several elements: write `sample: natural {elements[0]}`")
    return natural_fractions(node, symbol.capitalize() or elements[0], nuclides)


def natural_fractions(node: Node, element: str, nuclides: Collection[str]) -> dict[str, float]:
    """The abundances of those of `nuclides` that the element holds, scaled to sum to 1."""
    whole = abundances(element)
    kept = {name: share for name, share in whole.items() if name in nuclides}
    if not kept:
        holds = f"natural {element} is {', '.join(whole)}" if whole else ""
        raise node.error(
            f"{holds or f'{element!r} is no element that occurs in nature'}, "
            f"and the sample is made of {', '.join(nuclides)}"
        )
    fractions = {name: share / math.fsum(kept.values()) for name, share in kept.items()}
    missing = {name: share for name, share in whole.items() if name not in kept}
    if lacks_much(whole, nuclides):
        listed = ", ".join(f"{100 * share:.3g}% of {name}" for name, share in missing.items())
        line = ", ".join(f"{name}: {share:.6g}" for name, share in fractions.items())
        raise node.error(
            f"natural {element} also holds {listed}, which this sample would lack: every isotope "
            "that matters must be in the model, and the experiment must name no one `nuclide`. "
            f"If these do not matter here, write `sample: {{{line}}}`"
        )
    return fractions


def lacks_much(element: Mapping[str, float], nuclides: Collection[str]) -> bool:
    """Whether isotopes that matter, of an element with these abundances, are not in `nuclides`."""
    missing = (name for name in element if name not in nuclides)
    return sum(element[name] * _weight(name) for name in missing) > MOST_LEFT_OUT


def _weight(name: str) -> float:
    target = look_up(name)
    return ODD_ODD_WEIGHT if (target.charge or 0) % 2 and not target.mass_number % 2 else 1
