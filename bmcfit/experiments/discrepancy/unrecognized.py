"""The unrecognized errors as unknowns: a level, a tilt in ln E, and the bends of a shape.

Experiments that are parts of one measurement would confirm each other for nothing. So where sizes
are learned, the whole measurement has these errors, and its parts have further ones of their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.discrepancy.keys import Unrecognized
from bmcfit.experiments.experiment import Experiment
from bmcfit.inference.discrepancy.cavity import RandomEffect


class RelativeErrors(NamedTuple):
    """The relative changes that some unknowns make in one experiment."""

    rows: IntArray
    """(c,) which unknowns: the level, then the tilt if there is one, and then the bends."""
    values: Array
    """(points, c)"""


def unrecognized_errors(
    experiments: Sequence[Experiment], first: int
) -> tuple[list[list[RelativeErrors]], list[RandomEffect], int]:
    """Each experiment's shapes, with its own last; their effects; and where the unknowns end.

    Those start at `first`. Every experiment has a level and a tilt, which the verdict asks about.
    """
    shapes: list[list[RelativeErrors]] = [[] for _ in experiments]
    effects: list[RandomEffect] = []

    def add(places: list[int], sizes: Unrecognized, owner: int, suffix: str) -> None:
        nonlocal first
        parts = [experiments[place] for place in places]
        values = _shapes(parts, has_bends=sizes.shape != 0)
        rows, first = first + np.arange(values.shape[1]), first + values.shape[1]
        ends = np.cumsum([len(each.measurement.value) for each in parts])
        for place, own in zip(places, np.split(values, ends), strict=False):
            shapes[place].append(RelativeErrors(rows, own))
        # Tilts and bends are learned apart, since data often have much more of one.
        kinds = {
            f"normalization{suffix}": (rows[:1], sizes.normalization),
            f"tilt{suffix}": (rows[1:2], sizes.shape),
            f"bends{suffix}": (rows[2:], sizes.shape),
            "scatter": (None, sizes.scatter),
        }
        effects.extend(
            RandomEffect(kind, columns, owner, size, parts[0].observable.label)
            for kind, (columns, size) in kinds.items()
            if size != 0 and (columns is None or len(columns))
        )

    for places in _measurements(experiments):
        own = [experiments[place].unrecognized for place in places]
        is_learned = [any(each[kind] is None for each in own) for kind in range(2)]
        add(places, Unrecognized(*(None if each else 0.0 for each in is_learned)), -1, "")
    for place, experiment in enumerate(experiments):
        add([place], experiment.unrecognized, place, " of a part" if shapes[place] else "")
    return shapes, effects, first


def _measurements(experiments: Sequence[Experiment]) -> list[list[int]]:
    """The places of experiments that are parts of one measurement, and learn a level or shape."""
    found: dict[str, list[int]] = {}
    for place, each in enumerate(experiments):
        if each.part_of is not None and None in each.unrecognized[:2]:
            found.setdefault(each.part_of, []).append(place)
    return [places for places in found.values() if len(places) > 1]


def _shapes(parts: Sequence[Experiment], has_bends: bool) -> Array:
    """(all their points, c) the level 1; the tilt, ln E less its mean; and the bends."""
    ends = [each.measurement.energy_low + each.measurement.energy_high for each in parts]
    middle = np.concatenate(ends) / 2
    level = np.ones((len(middle), 1))
    if not all(each.observable.axis for each in parts) or middle.min() == middle.max():
        return level
    x = np.log(middle)
    shapes = [level, (x - x.mean())[:, None]]
    if has_bends:
        from bmcfit.experiments.discrepancy.smooth import bends

        shapes.append(bends(x))
    return np.hstack(shapes)
