"""An experiment's `data` where it is a table: in a file, or written in the deck."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError, suggestion
from bmcfit.formats.dataset import Dataset, Role
from bmcfit.formats.tables.columns import ENERGIES, Column, headed_columns, read_dataset
from bmcfit.formats.tables.header import Header
from bmcfit.formats.tables.headings import column_key, split_heading
from bmcfit.formats.tables.layout import Dialect, RowShape
from bmcfit.formats.tables.lines import is_exfor
from bmcfit.formats.tables.table import Table, read_table
from bmcfit.formats.text import unpack
from bmcfit.formats.units import dimension, scale

_SMALL_BYTES = 100_000
_read_small_table = lru_cache(maxsize=32)(read_table)
"""The decks of a batch mostly share their data. A large table is not worth its memory."""


def read_table_data(
    node: Node,
    sources: Sources,
    unit: str,
    reaction: str | None,
    named: Collection[str],
    kind: str,
) -> Dataset:
    """`kind` is that of the observable. `unit`, `reaction` and `named` are for `read_dataset`."""
    if node.is_list:
        raise node.error("write values in the deck as {columns: [...], rows: [[...], ...]}")
    if not node.is_mapping:
        table = _file_table(node, sources)
        columns = headed_columns(table)
    else:
        inline = "rows" in node
        node.mapping(("rows" if inline else "file", "columns", "units"))
        table = _inline_table(node) if inline else _file_table(node["file"], sources)
        if "columns" not in node:
            columns = headed_columns(table)
        elif node["columns"].is_mapping:
            columns = _rename_some(node["columns"], headed_columns(table))
        else:
            columns = _rename_all(node["columns"], table)
        if "units" in node:
            columns = _add_units(node["units"], columns)
    data = read_dataset(table, columns, unit, reaction, named, kind)
    if kind == "cross_section":
        _refuse_maxwellian(table, columns)
    return data


def _refuse_maxwellian(table: Table, columns: Sequence[Column]) -> None:
    """An average at kT is not the cross section at that energy."""
    for column in columns:
        if column.meaning in ("energy", "value") and {"kt", "macs"} & set(column.name.split("_")):
            cause = "belongs to a Maxwellian average, but the observable is not maxwellian"
            raise InputError(
                f"{table.label(column.number)} {cause}", table.header_position(column.number)
            )


def _file_table(node: Node, sources: Sources) -> Table:
    source = sources.read(node)
    content = unpack(source.content, source.name)
    if is_exfor(content):
        raise node.error(f"this is an EXFOR file: write {{exfor: {node.text()}, subentry: ...}}")
    read = _read_small_table if len(content) < _SMALL_BYTES else read_table
    return read(content, source.name)


def _inline_table(node: Node) -> Table:
    headings = tuple(heading.text() for heading in node["columns"].sequence())
    rows = node["rows"].sequence()
    if not rows:
        raise node["rows"].error("there are no rows")
    numbers = [[cell.number() for cell in row.sequence(len(headings))] for row in rows]
    texts = ["\t".join(map(repr, row)) for row in numbers]
    lines = np.array([row.position.line or 1 for row in rows], dtype=np.intp)
    position, width = node["columns"].position, len(headings)
    header, shape = Header(headings, position.line), RowShape(tuple(range(width)), width, width)
    return Table(position.file, header, texts, lines, Dialect("\t", False), shape)


def _rename_all(node: Node, table: Table) -> list[Column]:
    """`columns: [energy_keV, skip, cross_section_b]` takes the place of a header."""
    headings = node.sequence()
    columns = [Column(number, *split_heading(text)) for number, text in enumerate(table.headings)]
    if not table.required <= len(headings) <= max(len(columns), table.shape.width):
        raise node.error(f"names {len(headings)} columns, but the table has {len(columns)}")
    renamed = []
    for heading, column in zip(headings, columns, strict=False):
        name, unit = split_heading(heading.text()) if heading.value else ("", "")
        renamed.append(_with_unit(heading, column._replace(name=name), unit))
    return renamed


def _rename_some(node: Node, columns: Sequence[Column]) -> list[Column]:
    """`columns: {energy: Tn, value: 3}` names columns by heading or number."""
    chosen = []
    for key, target in node.entries().items():
        name, unit = split_heading(key)
        chosen.append(_with_unit(target, _find(target, columns)._replace(name=name), unit))
    numbers = {column.number for column in chosen}
    if len(numbers) < len(chosen):
        raise node.error("one column is named twice")
    replaced = {column.meaning for column in chosen} - {None, Role.UNSTATED, Role.SYSTEMATIC}
    kept = [each for each in columns if each.number not in numbers and each.meaning not in replaced]
    return chosen + kept


def _find(node: Node, columns: Sequence[Column]) -> Column:
    if node.text().isdecimal():
        return columns[node.integer(1, len(columns)) - 1]
    name, unit = split_heading(node.text())
    found = [c for c in columns if c.name == name and unit.lower() in ("", c.unit.lower())]
    if len(found) > 1:
        raise node.error(f"several columns are headed '{node.text()}': give the number of one")
    if not found:
        hint = suggestion(name, [column.name for column in columns if column.name])
        raise node.error(f"no column is headed '{node.text()}'{hint}")
    return found[0]


def _add_units(node: Node, columns: Sequence[Column]) -> list[Column]:
    """`units` is a list with one for each column, or a mapping from columns' names."""
    if node.is_list:
        units = zip(node.sequence(len(columns)), sorted(columns), strict=True)
        return [_with_unit(unit, column, str(unit.value or "")) for unit, column in units]
    result = list(columns)
    for key, unit in node.entries().items():
        matches = [index for index, each in enumerate(columns) if _is_called(each, column_key(key))]
        if not matches:
            hint = suggestion(key, [column.name for column in columns if column.name])
            raise unit.key_error(f"no column is called '{key}'{hint}")
        for index in matches:
            result[index] = _with_unit(unit, result[index], unit.text())
    return result


def _is_called(column: Column, name: str) -> bool:
    meaning = Column(0, name, "").meaning
    if meaning == "energy":
        return column.meaning in ENERGIES
    return column.name == name or (meaning in ("value", Role.PLAIN) and column.meaning == meaning)


def _with_unit(node: Node, column: Column, unit: str) -> Column:
    """The deck may supply a unit, but not contradict the file's."""
    if unit.lower() == "mev" and unit not in ("meV", "MeV"):
        raise node.error(f"the unit '{unit}' is ambiguous: write MeV or meV")
    if not unit:
        return column
    base = dimension(column.unit)
    if base and (dimension(unit) != base or scale(unit, base) != scale(column.unit, base)):
        raise node.error(f"says {unit}, but the header says {column.unit} for that column")
    return column._replace(unit=unit)
