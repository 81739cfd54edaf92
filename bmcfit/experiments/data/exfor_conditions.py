"""What an EXFOR entry shows of a measurement that makes it other than its REACTION code."""

from collections.abc import Callable

import numpy as np

from bmcfit.arrays import BoolArray
from bmcfit.deck.node import Node
from bmcfit.formats.exfor.entry import Field
from bmcfit.formats.exfor.reaction import SAMPLE_KINDS, MeasuredQuantity
from bmcfit.formats.exfor.sets import ENERGIES, ExforSet

_MOST_YIELD, _MOST_BEYOND = 1.2, 0.1
"""Noise takes the yield of a black resonance a little above 1. In the library's sets that are not
for each neutron, 14 to 40% of the points are beyond that, and in the others 7% at most."""
_PURE = 0.99
"""The enrichment from which a sample counts as one nuclide."""
_ROOM = 270.0, 330.0
"""In K."""


def check_conditions(
    experiment: Node, data: ExforSet, keep: BoolArray, allows: Callable[[str], bool]
) -> list[str]:
    """Refuse the rows `keep` if they are not what the experiment calculates. Returns warnings."""
    quantity, place = data.quantity, experiment["data"]["subentry"]
    assert quantity is not None
    if quantity.raw and not allows("raw"):
        raise place.error(
            f"{data.label} is coded RAW, and may still hold a background or lack its "
            "normalisation: if the entry shows that it does not, add `allow: raw` to `data`"
        )
    if quantity.kind in SAMPLE_KINDS:
        _check_sample(experiment, data, keep)
        return _check_counts(experiment, data, quantity, keep)
    chooses_rows = "energy_range" in experiment or "exclude" in experiment
    if quantity.kind == "spectrum" and not chooses_rows:
        for field in data.fields(*ENERGIES, "EN-MIN", "EN-MAX", "KT", "KT-DUMMY"):
            if line := _line_to_choose(data, field, keep):
                cause = f"has rows for several spectra: choose one, with a line such as {line}"
                if len(quantity.terms) == 1:
                    return [f"{data.label} {cause} in `data`"]
                raise place.error(f"{data.label} {cause} in `data`")
    if any(term.reaction == "nonelastic" for term in quantity.terms):
        fault = "neutrons from low levels pass for elastic, and the values are then far too low"
        if not any("SHELT" in code.code for code in data.codes("METHOD")):
            return [f"see that {data.label} holds all levels: in many nonelastic data, {fault}"]
        if not allows("shell"):
            raise place.error(
                f"{data.label} is from the transmission of a shell, in which {fault}: if the "
                "target has no such levels, add `allow: shell` to `data`"
            )
    return []


def _line_to_choose(data: ExforSet, field: Field, keep: BoolArray) -> str:
    """A line that keeps one of the field's values, if the rows have several, or some have none."""
    values = np.unique(data.column(field)[keep])
    return f"`where: {{{field.heading}: {values[0]:.12g}}}`" if len(values) > 1 else ""


def _check_sample(experiment: Node, data: ExforSet, keep: BoolArray) -> None:
    """One thickness or temperature in the deck may stand only for one in the entry."""
    place, extras = experiment["data"]["subentry"], data.dataset.extras
    for heading, name in (("THICKNESS", "thickness"), ("TEMP", "temperature")):
        for field in data.fields(heading) if name not in extras else ():
            if line := _line_to_choose(data, field, keep):
                raise place.error(
                    f"{data.label} has several values of {heading} in {field.unit}, which cannot "
                    f"be used as they are: give each an experiment with its `{name}`, and add a "
                    f"line such as {line} to its `data`"
                )
    given = data.fields("THICKNESS")
    if given and "thickness" not in extras and "thickness" not in experiment:
        raise place.error(
            f"{data.label} gives no one THICKNESS in ATOMS/B for each point (its unit is "
            f"{given[0].unit}), and a mass or a length may be that of a compound: see the entry's "
            "SAMPLE, and give `thickness` in atoms/b"
        )


def _check_counts(
    experiment: Node, data: ExforSet, quantity: MeasuredQuantity, keep: BoolArray
) -> list[str]:
    """The data must be for each incident neutron, and on the sample that the deck describes."""
    place, points = experiment["data"]["subentry"], data.dataset
    if quantity.kind.endswith("yield") and (points.value > _MOST_YIELD).mean() > _MOST_BEYOND:
        raise place.error(
            f"{data.label} has values up to {points.value.max():.3g}, so it is no yield for "
            "each incident neutron, which is at most 1: it may be divided by the thickness"
        )
    if quantity.kind == "self_indication" and "temperature" not in experiment:
        kelvin = points.extras["temperature"][keep] if "temperature" in points.extras else ()
        for odd in (each for each in np.unique(kelvin) if not _ROOM[0] <= each <= _ROOM[1]):
            raise place.error(
                f"the filter of {data.label} was at {odd:g} K, and an entry does not code the "
                "indicator's temperature. Both are calculated at one: if the indicator was at "
                f"room temperature, leave the set out, or else write `temperature: {odd:g} K`"
            )
    if (share := data.enrichment) and share < _PURE and "sample" not in experiment:
        cause = (
            f"the sample of {data.label} is only {100 * share:.3g}% {quantity.terms[0].target}, "
            "and its other isotopes count too: give the atom fractions as `sample`"
        )
        if quantity.kind != "transmission":
            raise place.error(cause)
        return [cause]
    return []
