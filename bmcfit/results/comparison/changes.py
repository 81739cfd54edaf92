"""What changed between two runs' decks and data, and so may explain a difference."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bmcfit.deck import document
from bmcfit.results import text
from bmcfit.results.record import FittedExperiment, Result

_SHOWN_CHARACTERS = 60


def changes(a: Result, b: Result) -> Iterator[str]:
    of_deck: list[str] = []
    if a.deck != b.deck:
        first, second = (document.parse(result.deck, "/deck").resolved() for result in (a, b))
        of_deck += _deck_changes(first, second, "")
    yield from of_deck
    same_reading = a.inputs == b.inputs and a.bmcfit_version == b.bmcfit_version
    for name, content in a.inputs.items():
        if b.inputs.get(name, content) != content:
            yield f"file {name}: its contents changed"
    for name, experiment in a.experiments.items():
        # An uncertainty that is relative to the best fit moves with the answer, and is no cause.
        if same_reading and not any(line.startswith(f"experiments.{name}") for line in of_deck):
            continue
        if name in b.experiments and (change := _data_change(experiment, b.experiments[name])):
            yield f"data of {name}: {change}"
    if a.bmcfit_version != b.bmcfit_version:
        yield f"bmcfit version: {a.bmcfit_version} -> {b.bmcfit_version}"


def _deck_changes(a: Any, b: Any, path: str) -> Iterator[str]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _deck_changes(a.get(key), b.get(key), f"{path}.{key}" if path else key)
    elif a != b:
        yield f"{path}: {_shown(a)} -> {_shown(b)}"


def _shown(value: object) -> str:
    shown = "(none)" if value is None else str(value).replace("'", "")
    return shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[: _SHOWN_CHARACTERS - 3]}..."


def _data_change(a: FittedExperiment, b: FittedExperiment) -> str:
    if len(a.measured) != len(b.measured):
        return f"{len(a.measured):,} -> {len(b.measured):,} points"
    columns = {"energy": "energy", "measured": "value", "uncertainty": "uncertainty"}
    for field, noun in columns.items():
        (changed,) = np.nonzero(getattr(a, field) != getattr(b, field))
        if len(changed):
            first = text.energy(a.energy[changed[0]])
            return f"the {noun} of {text.counted(len(changed), 'point')} changed, first at {first}"
    return ""
