"""The table of observables. Each lies in one module of this package, with its reader."""

from importlib import import_module

from bmcfit.errors import InputError, spelling_hint
from bmcfit.experiments import effects
from bmcfit.experiments.entry import Entry
from bmcfit.models.reactions import REACTIONS, SUMS

OBSERVABLES = {
    "ratio": "bmcfit.experiments.observables.ratio",
    "transmission": "bmcfit.experiments.observables.transmission",
    "self_indication": "bmcfit.experiments.observables.self_indication",
    "capture_yield": "bmcfit.experiments.observables.reaction_yield",
    "fission_yield": "bmcfit.experiments.observables.reaction_yield",
    "maxwellian": "bmcfit.experiments.observables.maxwellian",
    "spectrum": "bmcfit.experiments.observables.spectrum",
    "integral": "bmcfit.experiments.observables.integral",
}
"""Modules with `KEYS` and `read(entry) -> Observed`. Any other observable is a reaction."""


CROSS_SECTION = "bmcfit.experiments.observables.cross_section"


def reader_of(entry: Entry) -> str:
    """The module that reads this experiment."""
    node = entry.node
    word = node.selector("observable").text().lower()
    if word in OBSERVABLES:
        return OBSERVABLES[word]
    hint = "" if word in (*REACTIONS, *SUMS) else spelling_hint(word, [*OBSERVABLES, *REACTIONS])
    if hint and not _is_own_reaction(entry):
        raise node["observable"].error(f"unknown observable '{word}'{hint}")
    return CROSS_SECTION


def _is_own_reaction(entry: Entry) -> bool:
    """Whether the model gives the observable as a reaction, and no key is another observable's."""
    try:
        entry.node.mapping(("observable", *import_module(CROSS_SECTION).KEYS, *effects.KEYS))
        entry.mixture(entry.node["observable"])
    except InputError:
        return False
    return True
