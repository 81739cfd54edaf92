"""A tabulated function of energy, written in the deck or in a file."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.tables import (
    MAX_GROUPS,
    energy_columns,
    header_error,
    in_unit,
    ordered_bins,
    read_file,
    without_numbers,
)
from bmcfit.errors import InputError, suggestion
from bmcfit.experiments.energy.curves import Curve
from bmcfit.formats.dataset import Role
from bmcfit.formats.tables.columns import Column, headed_columns
from bmcfit.formats.tables.headings import stated_per
from bmcfit.formats.tables.table import Table
from bmcfit.formats.units import dimension

KEYS = ("file", "column", "energies", "bounds", "values", "interpolation")


class _Values(NamedTuple):
    """A function as it is written."""

    energies: list[Array]
    """In eV: those of points, or the two ends of bins."""
    values: Array
    table: Table | None = None
    heading: str = ""
    """That of the values, in the table."""

    def error(self, node: Node, row: int, cause: str) -> InputError:
        return InputError(cause, self.table.position(row)) if self.table else node.error(cause)


def read_cross_section(node: Node, sources: Sources) -> Curve:
    """A cross section in barn."""
    return _curve(node, _read_values(node.mapping(KEYS), "b", sources))


def read_uncertain(node: Node, sources: Sources) -> tuple[Curve, dict[str, Callable[[], Curve]]]:
    """A cross section, and a reader for each of its file's uncertainty columns. All are in barn.

    The caller checks the node's keys.
    """
    columns = headed_columns(read_file(node["file"], sources)) if "file" in node else []
    uncertain = [each for each in columns if isinstance(each.meaning, Role)]
    given = _read_values(node, "b", sources, {each.number for each in uncertain})

    def read(column: Column) -> Curve:
        assert given.table is not None
        is_relative = dimension(column.unit) == "relative"
        values = in_unit(given.table, column.number, "relative" if is_relative else "b")
        if not (values >= 0).all():
            cause = f"{given.table.label(column.number)} cannot be negative or empty"
            raise given.error(node, int(np.argmin(values >= 0)), cause)
        return _curve(node, given._replace(values=values * (given.values if is_relative else 1)))

    return _curve(node, given), {each.name: partial(read, each) for each in uncertain}


def read_spectrum(node: Node, sources: Sources) -> Curve:
    """A spectrum per unit energy, from values `per` energy, lethargy or bin."""
    given = _read_values(node.mapping((*KEYS, "per")), None, sources)
    curve, per = _curve(node, given), _read_per(node, given)
    if not (curve.left + curve.right).any():
        raise node.error("the spectrum is zero everywhere")
    if per == "lethargy" and curve.low[0] == 0:
        raise node.error("a spectrum per lethargy cannot start at zero energy")
    if per == "bin":
        density = curve.left / (curve.high - curve.low)
        return curve._replace(left=density, right=density)
    return curve._replace(per_lethargy=per == "lethargy")


def _read_per(node: Node, given: _Values) -> str:
    """The deck says what a spectrum's values are, or their heading does. They must agree."""
    choices = ("energy", "lethargy", "bin") if len(given.energies) == 2 else ("energy", "lethargy")
    said = stated_per(given.heading)
    if said == ["bin"] and "bin" not in choices:
        raise node.error(f"'{given.heading}' is per bin, so the file must give both ends of each")
    if "per" not in node:
        in_titles = given.table is not None and "letharg" in given.table.header.titles.lower()
        if len(said) > 1 or (not said and ("bin" in choices or in_titles)):
            lines = " or ".join(f"`per: {choice}`" for choice in choices)
            raise node.error(f"say what the values are: add {lines}")
        node.infer("per", said[0] if said else "energy")
    per = node["per"].choice(choices)
    if said and per not in said:
        cause = f"says {per}, but the heading '{given.heading}' says per {said[0]}"
        raise node["per"].error(f"{cause}: mend the one that is wrong")
    return per


def _read_values(
    node: Node, unit: str | None, sources: Sources, skip: Collection[int] = ()
) -> _Values:
    """With no unit, values are on any scale. They are in none of the columns to `skip`."""
    if sum(key in node for key in ("file", "energies", "bounds")) != 1:
        raise node.error("give one of 'file', 'energies' (of points) and 'bounds' (of bins)")
    given = _from_file(node, unit, sources, skip) if "file" in node else _inline(node, unit)
    if (wrong := (given.values < 0) | (np.min(given.energies, axis=0) < 0)).any():
        row = int(np.argmax(wrong))
        point = f"{given.values[row]:g} at {given.energies[0][row]:g} eV"
        raise given.error(node, row, f"nothing here can be negative: {point}")
    return given


def _curve(node: Node, given: _Values) -> Curve:
    if len(given.energies) == 1:
        return _through_points(node, *_ascending(node, given))
    if "interpolation" in node:
        raise node["interpolation"].key_error("bins are constant, and take no 'interpolation'")
    with node.blame():
        low, high, order = ordered_bins(*given.energies)
    return Curve(low, high, given.values[order], given.values[order])


def _ascending(node: Node, given: _Values) -> tuple[Array, Array]:
    """An energy that is given twice marks a jump, whose sides only the rows' order can tell."""
    (energies,), values = given.energies, given.values
    steps = np.diff(energies)
    if (steps >= 0).all():
        return energies, values
    if (steps <= 0).all():
        return energies[::-1], values[::-1]
    order = np.argsort(energies, kind="stable")
    if (again := order[1:][np.diff(energies[order]) == 0]).size:
        raise given.error(
            node,
            again.min(),
            f"{energies[again.min()]:g} eV is listed twice: remove the copy, or for a jump, "
            "put all the points in order of energy",
        )
    return energies[order], values[order]


def _through_points(node: Node, energies: Array, values: Array) -> Curve:
    wide = energies[1:] > energies[:-1]
    if not wide.any():
        raise node.error("give values at two energies or more")
    logarithmic = node.infer("interpolation", "linear").choice(("linear", "log")) == "log"
    if logarithmic and min(energies[0], values.min()) <= 0:
        raise node["interpolation"].error("log needs energies and values above zero")
    ends = energies[:-1], energies[1:], values[:-1], values[1:]
    low, high, left, right = (column[wide] for column in ends)
    return Curve(low, high, left, right, logarithmic)


def _inline(node: Node, unit: str | None) -> _Values:
    if "column" in node:
        raise node["column"].key_error("'column' applies to a 'file'")
    key = "energies" if "energies" in node else "bounds"
    energies = np.array(node[key].energies())
    if len(energies) < 2:
        raise node[key].error("give at least two energies")
    columns = [energies] if key == "energies" else [energies[:-1], energies[1:]]
    values = node["values"].quantities(unit or "", len(columns[0]))
    return _Values(columns, np.array(values))


def _from_file(node: Node, unit: str | None, sources: Sources, skip: Collection[int]) -> _Values:
    if "values" in node:
        raise node["values"].key_error("the values come from the 'file'")
    table = read_file(node["file"], sources, None if unit else MAX_GROUPS)
    energies = energy_columns(table)
    taken = {*energies, *skip}
    others = {name: k for k, name in enumerate(table.headings) if name and k not in taken}
    if len(others) > 1:
        remarks = without_numbers(table)
        others = {name: k for name, k in others.items() if k not in remarks}
    if not energies or not others:
        example = "energy_keV, or energy_low_keV and energy_high_keV"
        raise header_error(table, f"expected a header with {example}, and a column of values")
    if "column" not in node and len(others) > 1:
        raise node.error(f"say which 'column' holds the values{suggestion('', others)}")
    index = others[node["column"].choice(others)] if "column" in node else max(others.values())
    values = in_unit(table, index, unit) if unit else table.column(index)
    ends = [in_unit(table, each, "eV") for each in energies]
    return _Values(ends, values, table, table.headings[index])
