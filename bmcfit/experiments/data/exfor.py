"""An experiment's `data` where it is a subentry of an EXFOR file."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.errors import suggestion
from bmcfit.experiments.data.exfor_conditions import check_conditions
from bmcfit.experiments.data.measurement import Expected
from bmcfit.experiments.data.uncertainty import named_columns
from bmcfit.formats.dataset import Dataset
from bmcfit.formats.exfor.entry import Subentry, read_subentries
from bmcfit.formats.exfor.reaction import MeasuredQuantity, Term
from bmcfit.formats.exfor.sets import ENERGIES, ExforSet, find_set
from bmcfit.formats.tables.headings import column_key
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import NEUTRON_MASS, abundances

_KEYS = ("exfor", "subentry", "pointer", "where", "allow", "energy")
_ALLOWANCES = ("superseded", "evaluated", "dependent", "raw", "shell")
_IN_KT = {"kT": 1.0, "mean": 1.5}
"""What the energy of a Maxwellian average may be, in units of kT."""
_LEVEL_TOLERANCE = 0.03
"""Relative: entries round a level's energy, and a threshold exceeds it by a factor 1 + 1/A."""
_OF_DENOMINATOR = (
    "EN-DN",
    "EN-MIN-DN",
    "EN-MAX-DN",
    "EN-MEAN-DN",
    "EN-DUM-DN",
    "KT-DN",
    "KT-DUM-DN",
)

_parsed = lru_cache(maxsize=4)(read_subentries)


def select_set(node: Node, sources: Sources) -> ExforSet:
    """The data set that `{exfor: FILE, subentry: N, pointer: P}` names."""
    subentries = subentries_of(node.mapping(_KEYS), sources)
    if "subentry" not in node and len(subentries) == 1:
        node.infer("subentry", subentries[0].number)
    if "subentry" not in node:
        raise node.error(f"needs a `subentry`: `bmcfit data {node['exfor'].text()}` lists them")
    pointer = node["pointer"].text() if "pointer" in node else None
    with node["subentry"].blame():
        return find_set(subentries, node["subentry"].text(), pointer)


def subentries_of(node: Node, sources: Sources) -> list[Subentry]:
    source = sources.read(node["exfor"])
    return _parsed(source.content, source.name)


def allows(node: Node, allowance: str) -> bool:
    items = node["allow"].one_or_more() if "allow" in node else []
    return allowance in [item.choice(_ALLOWANCES) for item in items]


def read_exfor_data(
    experiment: Node, expected: Expected, sources: Sources
) -> tuple[Dataset, BoolArray, list[str]]:
    """A set's points, a mask of those that are of the expected quantity, and any warnings."""
    node = experiment["data"]
    data = select_set(node, sources)
    quantity = _check_quantity(node, data, expected)
    keep = _where(node, data)
    for term, reaction in zip(quantity.terms, expected.reactions, strict=False):
        is_mixed = term.natural_element and len(abundances(term.natural_element)) > 1
        if term.by_level and is_mixed and not _states_mixture(experiment):
            raise node["subentry"].error(
                f"{data.label} is for a level of some isotope in natural {term.natural_element}, "
                "and does not say in its codes which, or per atom of what"
            )
        if term.reaction == "inelastic":
            keep &= _of_level(node, data, term, reaction, expected.levels)
    if not keep.any():
        raise node.error(f"no row of {data.label} meets all these conditions")
    notes = check_conditions(experiment, data, keep, partial(allows, node))
    points, named = _with_energies(node, data, expected.kind, keep), named_columns(experiment)
    asked = [data.as_uncertainty(name) for name in data.miscellaneous if column_key(name) in named]
    points = points._replace(uncertainties=(*points.uncertainties, *asked))
    notes += [
        f"{heading} of {data.label} is left out, since the entry lacks the monitor's value: give "
        "it as a `normalization`"
        for heading in data.unused_monitor_errors
    ]
    if data.limits:
        notes.append(f"{data.limits} rows of {data.label} give only a limit, and are not fitted")
    return points, keep, notes


def _states_mixture(experiment: Node) -> bool:
    sample = experiment.get("sample")
    return sample is not None and sample.is_mapping and len(sample.entries()) > 1


def _with_energies(node: Node, data: ExforSet, kind: str, keep: BoolArray) -> Dataset:
    """The points, with the energies that an observable of this kind takes: kT for a Maxwellian."""
    points, place = data.dataset, node["subentry"]
    if "energy" in node and (kind != "maxwellian" or data.gives_temperature):
        raise node["energy"].key_error("`energy` is only for a Maxwellian average that has no KT")
    if apart := data.fields(*_OF_DENOMINATOR):
        raise place.error(f"{data.label} has a denominator at another energy, {apart[0].heading}")
    if kind == "spectrum":
        low, high = np.nan_to_num(points.energy_low), np.nan_to_num(points.energy_high)
        return points._replace(energy_low=low, energy_high=high)
    if (lost := np.isnan(points.energy_low)).any():
        cause = "this row has no laboratory energy: neither EN, nor EN-MIN with EN-MAX, nor KT"
        raise points.error(int(np.argmax(lost)), cause)
    if kind != "maxwellian" and (spectrum := data.spectrum_heading):
        raise place.error(
            f"{data.label} is given at {spectrum}, which stands for a whole spectrum and no one "
            f"energy, although its code {data.reaction} does not say which"
        )
    if kind != "maxwellian" or data.gives_temperature or not data.fields(*ENERGIES):
        return points
    if "energy" not in node:
        heading = data.fields(*ENERGIES)[0].heading
        raise place.error(
            f"{data.label} gives {heading} = {points.energy_low[keep][0] / 1e3:g} keV and no KT. "
            "Some entries mean kT by that, and others the Maxwellian's mean energy, 3/2 kT: see "
            "which in the entry, and add `energy: kT` or `energy: mean` to `data`"
        )
    temperature = points.energy_low / _IN_KT[node["energy"].choice(_IN_KT)]
    return points._replace(energy_low=temperature, energy_high=temperature)


def _check_quantity(node: Node, data: ExforSet, expected: Expected) -> MeasuredQuantity:
    place, quantity = node["subentry"], data.quantity
    if quantity is None or not _is_expected(quantity, expected):
        wanted = " and ".join(f"{each.nuclide} {each.name}" for each in expected.reactions)
        what = expected.kind.replace("_", " ") + (
            " ratio" if _is_ratio_of_averages(expected) else ""
        )
        raise place.error(
            f"{data.label} holds {data.reaction}{f', that is {quantity}' if quantity else ''}, but "
            f"the experiment measures the {what} of {wanted}"
        )
    if (newer := data.links("SPSDD", "OUTDT")) and not allows(node, "superseded"):
        by = f" by {newer[0]}: use that" if newer[0] else ": use other data"
        raise place.error(f"{data.label} is superseded{by}, or add `allow: superseded` to `data`")
    if quantity.evaluated and not allows(node, "evaluated"):
        cause = "is evaluated or calculated, and not measured: to fit it, add `allow: evaluated`"
        raise place.error(f"{data.label} {cause} to `data`")
    if data.dataset.unit != expected.unit:
        raise place.error(
            f"{data.label} is not in {expected.unit or 'NO-DIM'}, as its code implies"
        )
    return quantity


def _is_ratio_of_averages(expected: Expected) -> bool:
    return expected.kind in ("maxwellian", "spectrum") and not expected.unit


def _is_expected(quantity: MeasuredQuantity, expected: Expected) -> bool:
    is_ratio = expected.kind == "ratio" or _is_ratio_of_averages(expected)
    if quantity.kind != expected.kind or is_ratio != (len(quantity.terms) > 1):
        return False
    wanted = list(zip_longest(expected.reactions, expected.awr))
    if is_ratio:
        return all(_is_term(term, *each) for term, each in zip(quantity.terms, wanted, strict=True))
    # A mixture is listed under its chief nuclide, or as the natural element.
    return any(_is_term(quantity.terms[0], *each) for each in wanted)


def _is_term(term: Term, reaction: Reaction, awr: float | None) -> bool:
    # A tabulated standard need not name its reaction or its nuclide.
    if reaction.name and term.reaction != reaction.name.partition("_")[0]:
        return False
    if not reaction.nuclide:
        return True
    if term.natural_element:
        # The experiment's reader has seen to it that the sample is the element, or is stated.
        return term.natural_element == reaction.nuclide.partition("-")[0]
    if re.fullmatch(r"[A-Z][a-z]?-\d+m?", reaction.nuclide) or not awr:
        return term.target == reaction.nuclide
    return term.target.partition("-")[2] == str(round(awr * NEUTRON_MASS))


def _where(node: Node, data: ExforSet) -> BoolArray:
    """`where: {THICKNESS: 0.0091}` keeps the rows with these numbers, in the entry's own units."""
    keep = np.ones(len(data.dataset.value), dtype=bool)
    for heading, wanted in node["where"].entries().items() if "where" in node else ():
        fields = data.fields(heading.upper())
        if not fields:
            hint = suggestion(heading, (field.heading for field in data.subentry.fields))
            raise wanted.key_error(f"{data.label} has no column '{heading}'{hint}")
        values = data.column(fields[0])
        if not (found := np.isclose(values, wanted.number(), rtol=1e-9, atol=0)).any():
            known = ", ".join(f"{value:g}" for value in np.unique(values)[:20])
            raise wanted.error(f"no row has this; there are {known} ({fields[0].unit})")
        keep &= found
    return keep


def _of_level(
    node: Node, data: ExforSet, term: Term, reaction: Reaction, levels: Sequence[float]
) -> BoolArray:
    """The rows of inelastic data that are for the level that the experiment measures."""
    place, number = node["subentry"], reaction.name.partition("_")[2]
    if not term.by_level:
        if number:
            raise place.error(f"{data.label} sums all levels: its observable is inelastic")
        return np.ones(len(data.dataset.value), dtype=bool)
    if not number:
        raise place.error(f"{data.label} is by level: name one, as in `observable: inelastic_1`")
    if np.isnan(energies := _level_energies(data)).any():
        raise place.error(f"{data.label} does not give one level's energy for each row")
    if int(number) > len(levels):
        raise place.error(f"the model has no level {number} to match those of {data.label} with")
    found: BoolArray = nearest_levels(data, levels) == int(number)
    if not found.any():
        known = ", ".join(f"{energy:g}" for energy in np.unique(energies)[:20])
        wanted = f"level {number} is near {levels[int(number) - 1]:.3g} eV"
        raise place.error(f"{data.label} is for levels at {known} eV, but {wanted}")
    return found


def nearest_levels(data: ExforSet, thresholds: Sequence[float]) -> IntArray:
    """For each row of inelastic data, the number of its level, or 0 if none is near."""
    distances = np.abs(np.divide.outer(_level_energies(data), thresholds) - 1)
    return np.where(distances.min(axis=1) < _LEVEL_TOLERANCE, distances.argmin(axis=1) + 1, 0)


def _level_energies(data: ExforSet) -> Array:
    """(points,) in eV, and NaN for a row that is not for one level."""
    # A level's Q value is minus its energy.
    headings, sign = (["E-LVL", "E-EXC"], 1) if data.fields("E-LVL", "E-EXC") else (["Q-VAL"], -1)
    energies = sign * data.scaled(headings, "eV")
    return np.full_like(energies, np.nan) if len(data.fields(*headings)) > 1 else energies
