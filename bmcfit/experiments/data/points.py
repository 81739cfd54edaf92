"""Which of a data set's points a fit uses: `energy_range` and `exclude`."""

import numpy as np

from bmcfit.arrays import BoolArray, IntArray
from bmcfit.deck.node import Node, refuse_lost_units
from bmcfit.formats.dataset import Dataset

ENERGY_ROUNDING = 1e-12
"""Relative: 0.0251 MeV and 25.1 keV differ in their last bit."""


def choose_points(node: Node, data: Dataset, inside: BoolArray) -> tuple[IntArray, BoolArray]:
    """Of the points `inside`: those to fit, by ascending energy, and a mask of those excluded."""
    if "energy_range" in node:
        inside = inside & _within(node["energy_range"], data)
        if not inside.any():
            raise node["energy_range"].error(
                f"no point of {data.file} is in this range: its energies run from "
                f"{data.energy_low.min():g} to {data.energy_high.max():g} eV"
            )
    excluded = np.zeros_like(inside)
    items = node["exclude"].sequence() if "exclude" in node else []
    refuse_lost_units(
        (e for item in items for e in (item.sequence() if item.is_list else [item])), "eV"
    )
    for item in items:
        excluded |= _excluded_by(item, node["data"], data)
    used = inside & ~excluded
    if not used.any():
        raise node["exclude"].error("every point in range is excluded")
    points = np.flatnonzero(used)
    low = data.energy_low[points]
    if (low[1:] < low[:-1]).any():
        points = points[np.argsort(low, kind="stable")]
    return points, inside & excluded


def _within(node: Node, data: Dataset) -> BoolArray:
    """The points, and the whole bins, between two energies."""
    low, high = node.energies(2)
    if low > high:
        raise node.error("the lower energy comes first")
    return within(data, low, high)


def within(data: Dataset, low: float, high: float) -> BoolArray:
    above: BoolArray = data.energy_low >= low * (1 - ENERGY_ROUNDING)
    return above & (data.energy_high <= high * (1 + ENERGY_ROUNDING))


def _excluded_by(node: Node, source: Node, data: Dataset) -> BoolArray:
    """An energy (a point's, or one inside a bin), a range of energies, a line or a row."""
    found: BoolArray
    if node.is_list:
        found = _within(node, data)
    elif node.is_mapping:
        found = _by_place(node.mapping(("line", "row")), source, data)
    else:
        energy = node.quantity("eV", positive=True)
        below, above = energy * (1 - ENERGY_ROUNDING), energy * (1 + ENERGY_ROUNDING)
        found = (data.energy_low >= below) & (data.energy_high <= above)
        found |= (data.energy_low < below) & (data.energy_high > above)
    if not found.any():
        raise node.error(
            f"this matches no point of {data.file}: give a point's energy, one inside a bin, "
            "a range that holds whole bins, or {line: N}"
        )
    return found


def _by_place(node: Node, source: Node, data: Dataset) -> BoolArray:
    """`{line: 12}` of the file, or `{row: 3}` of the points, counted from 1.

    Where the points are written in the deck, a line is rewritten as its rows: the deck is printed
    and stored with other lines.
    """
    if "row" in node:
        rows = [
            row.integer(1, len(data.lines)) - 1
            for row in node.mapping(["row"])["row"].one_or_more()
        ]
        return np.isin(np.arange(len(data.lines)), rows)
    is_inline = source.is_mapping and "rows" in source
    if is_inline and source["rows"].origin.stored is not None:
        raise node.error(
            "a result does not keep the lines of its deck: give the point's energy, or its place "
            "among the rows as {row: N}"
        )
    found: BoolArray = data.lines == node["line"].integer(1)
    if is_inline and found.any():
        numbers = (np.flatnonzero(found) + 1).tolist()
        node.rewrite({"row": numbers if len(numbers) > 1 else numbers[0]})
        return _by_place(node, source, data)
    return found


def check_points(data: Dataset, has_energy: bool) -> None:
    """Refuse a point that cannot be fitted."""
    faults = {
        "the measured value is empty: fill it in, or `exclude` the point": np.isnan(data.value),
        "a number is too large": np.isinf(data.value) | np.isinf(data.energy_high),
        "an energy must be above zero": (data.energy_low <= 0) & has_energy,
        "this bin's high energy is below its low one": data.energy_high < data.energy_low,
    }
    for name, values in data.extras.items():
        may_be_zero = name.endswith(("uncertainty", "width"))
        floor = "cannot be negative" if may_be_zero else "must be above zero"
        faults[f"{name} {floor}"] = values < 0 if may_be_zero else values <= 0
    for cause, wrong in faults.items():
        if wrong.any():
            raise data.error(int(np.argmax(wrong)), cause)
