"""Which of a data set's uncertainty columns a fit uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node, refuse_lost_units
from bmcfit.errors import InputError, suggestion
from bmcfit.experiments.data.sensitivities import read_sensitivities
from bmcfit.formats.dataset import Dataset, Role, Uncertainty, quadrature
from bmcfit.formats.tables.headings import column_key, spellings

ROUNDING = 1.1
"""How far published parts may exceed their published total, both being rounded."""


class UnclearError(InputError):
    """The deck must say which part of a data set's uncertainty is statistical."""


class Amount(NamedTuple):
    """Standard deviations, and the parts that add up to them in quadrature."""

    values: Array
    columns: tuple[Uncertainty, ...] = ()
    """From the file."""
    figures: tuple[Uncertainty, ...] = ()
    """From the deck, such as 1%."""
    subtracted: tuple[Uncertainty, ...] = ()
    """If it is the rest of a total: what was taken out."""


def named_columns(experiment: Node) -> set[str]:
    """Every word that could name a column, so that a table's reader knows which to read."""
    stack = [experiment.get(key) for key in ("uncertainty", "correlated", "correlation")]
    words: set[str] = set()
    while stack:
        node = stack.pop()
        if node is not None and isinstance(node.value, str):
            words |= spellings(node.value)
        elif node is not None and node.value:
            stack += node.sequence() if node.is_list else node.entries().values()
    return words


def find_column(node: Node, data: Dataset) -> Uncertainty:
    """The column that the deck names, which must have a number for every point."""
    for column in data.uncertainties:
        if column_key(column.name) in spellings(node.text()):
            return _filled(column, data)
    hint = suggestion(node.text(), [column.name for column in data.uncertainties])
    raise node.error(f"{data.file} has no uncertainty column '{node.text()}'{hint}")


def _figure(node: Node, data: Dataset, role: Role) -> Uncertainty:
    """`1%` of each value, or `50 mb` at every point."""
    amount, percent = node.uncertainty(data.unit)
    sizes = np.abs(data.value) if percent else np.ones_like(data.value)
    return Uncertainty(node.text().replace(" ", ""), role, amount * sizes, percent=percent)


def read_amount(node: Node, data: Dataset) -> Amount:
    """`1%`, `0.05`, a column, or a list of these, which add in quadrature."""
    columns: list[Uncertainty] = []
    figures: list[Uncertainty] = []
    items = node.one_or_more()
    refuse_lost_units(items, data.unit)
    for item in items:
        if item.is_quantity:
            figures.append(_figure(item, data, Role.STATISTICAL))
        else:
            columns.append(_unsigned(find_column(item, data), data))
            refuse_repeats(item, columns)
    total = quadrature([*columns, *figures]) if items else np.zeros_like(data.value)
    return Amount(total, tuple(columns), tuple(figures))


def read_statistical(experiment: Node, data: Dataset) -> Amount:
    """The experiment's `uncertainty`, or else the columns that are plainly statistical."""
    node = experiment.get("uncertainty")
    if node is None:
        columns = statistical_columns(data, "correlated" in experiment)
        if all(np.isnan(column.values).all() for column in data.uncertainties):
            raise UnclearError(f"{data.file} gives no uncertainties")
        if not columns:
            raise UnclearError(
                f"the columns of {data.file} leave the statistical uncertainty unclear"
            )
        names = [column.name for column in columns]
        node = experiment.infer("uncertainty", names if len(names) > 1 else names[0])
    if node.is_mapping:
        return _read_difference(node.mapping(("total", "minus")), data, Role.STATISTICAL)
    found = read_amount(node, data)
    # A channel with no counts belongs in the mean of its bin.
    if not found.values.all() and "bins" not in experiment:
        point = int(np.argmin(found.values))
        cause = "a percentage of a value of zero" if not found.columns else "zero"
        raise data.error(point, f"the statistical uncertainty is {cause}: it must be above zero")
    return found


def statistical_columns(data: Dataset, has_components: bool = False) -> list[Uncertainty]:
    """The columns that are the statistical uncertainty beyond doubt. There may be none."""
    plain, stated = data.with_role(Role.PLAIN), data.with_role(Role.STATISTICAL)
    if not plain:
        has_gaps = any(np.isnan(column.values).any() for column in stated)
        return [] if has_gaps and data.with_role(Role.TOTAL) else stated
    # Beside a column headed statistical, or beside the parts of a sum, a plain one may be a total.
    others = stated + data.with_role(Role.UNSTATED) if has_components else stated
    if len(plain) > 1 or any(has_components or each.name != "err_s" for each in others):
        return []
    return plain


def _read_difference(node: Node, data: Dataset, role: Role) -> Amount:
    """`{total: ERR-T, minus: [ERR-1, 1.5%]}`: what is left of a total, in quadrature."""
    whole, minus = read_amount(node["total"], data), node["minus"]
    unsigned = tuple(u._replace(values=np.abs(u.values)) for u in data.uncertainties)
    subtracted = read_amount(minus, data._replace(uncertainties=unsigned))
    total, parts = whole.values, subtracted.values
    # Rounding may leave no systematic part at a point, but a statistical one there must be.
    wrong = parts >= total * (1 if role is Role.STATISTICAL else ROUNDING)
    if wrong.any():
        point = int(np.argmax(wrong))
        taken = f"{minus.path} takes {parts[point]:.4g} from a total of {total[point]:.4g}"
        raise data.error(point, f"{taken}, which leaves nothing")
    name = "remainder" if role is Role.STATISTICAL else "systematic"
    percent = all(part.percent for part in (*whole.columns, *whole.figures))
    rest = Uncertainty(name, role, np.sqrt(np.maximum(total**2 - parts**2, 0)), percent=percent)
    return Amount(rest.values, (rest,), subtracted=subtracted.columns + subtracted.figures)


def read_correlated(experiment: Node, name: str, data: Dataset) -> dict[str, Uncertainty]:
    """`correlated: [ERR-2, 1%, {column: ERR-3, name: flux}]`, by their nuisance parameters."""
    found: dict[str, Uncertainty] = {}
    items = experiment["correlated"].one_or_more() if "correlated" in experiment else []
    for item in items:
        if item.is_mapping and "sensitivities" in item:
            prefix = item.infer("name", name).text()
            columns = read_sensitivities(item, lambda node: find_column(node, data))
            refuse_repeats(item, [*found.values(), *columns])
            if clash := found.keys() & {f"{prefix}.{column.name}" for column in columns}:
                raise item.error(f"two of this experiment's components are called '{min(clash)}'")
            found |= {f"{prefix}.{column.name}": column for column in columns}
            continue
        column = _correlated_column(item, data)
        refuse_repeats(item, [*found.values(), column])
        label = f"{name}.{column.name}"
        label = item.infer("name", label).text() if item.is_mapping else label
        if label in found:
            raise item.error(f"two of this experiment's components are called '{label}'")
        found[label] = column
    return found


def _correlated_column(node: Node, data: Dataset) -> Uncertainty:
    if node.is_mapping and "total" in node:
        node.mapping(("total", "minus", "name"))
        return _read_difference(node, data, Role.ALL_SYSTEMATIC).columns[0]
    named = node.mapping(("column", "name"))["column"] if node.is_mapping else node
    if named.is_quantity:
        return _figure(named, data, Role.CORRELATED)
    column = find_column(named, data)
    if column.role in (Role.TOTAL, Role.STATISTICAL):
        raise node.error(
            f"{column.name} is the {column.role.value} uncertainty, and not fully correlated"
        )
    return column


def _filled(column: Uncertainty, data: Dataset) -> Uncertainty:
    blank = np.isnan(column.values)
    if blank.any():
        advice = "fill it in, `exclude` the point, or give the experiment an `uncertainty`"
        raise data.error(int(np.argmax(blank)), f"column {column.name} is empty here: {advice}")
    return column


def _unsigned(column: Uncertainty, data: Dataset) -> Uncertainty:
    if (column.values < 0).any():
        point = int(np.argmax(column.values < 0))
        raise data.error(point, f"column {column.name} is negative: it must be above zero")
    return column


def refuse_repeats(node: Node, columns: Sequence[Uncertainty]) -> None:
    names = [column.name for column in columns]
    for name in names:
        if names.count(name) > 1:
            raise node.error(f"the column {name} is used twice")
