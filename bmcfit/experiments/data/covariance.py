"""A data set's whole covariance: its statistical part, and its fully correlated components."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.experiments.data import counting, proportion
from bmcfit.experiments.data.measurement import Component
from bmcfit.experiments.data.stated import stated_parts
from bmcfit.experiments.data.uncertainty import Amount, read_correlated, read_statistical
from bmcfit.formats.dataset import Dataset, Role, Uncertainty


class MatrixParts(NamedTuple):
    """What a `covariance` or `correlation` matrix gives a data set."""

    statistical: Amount
    correlation: Array | None = None
    modes: Array | None = None
    """(points, k) independent shifts u, such that Σ u uᵀ is the systematic covariance."""
    columns: tuple[Uncertainty, ...] = ()
    """Those of the file that the modes stand for."""


class Covariance(NamedTuple):
    """The fields of a Measurement that describe its uncertainties, and what they leave out."""

    uncertainty: Array
    variance_law: Array | None
    correlation: Array | None
    common: tuple[Component, ...]
    components: tuple[Component, ...]
    shortfall: counting.Shortfall | None


class Context(NamedTuple):
    """What an experiment's uncertainties depend on, besides its keys and its points."""

    name: str = ""
    normalization: float = 0.0
    """The relative prior uncertainty of its normalisation; 0 if that is fixed."""
    shared_with: str | None = None
    """The first of the experiments whose data come from the same measurement as its own."""
    read_matrix: Callable[[Node], MatrixParts] | None = None
    """If it has a matrix: that matrix's reader, which takes the experiment."""


def read_covariance(experiment: Node, data: Dataset, context: Context) -> Covariance:
    """From `uncertainty`, `correlated` and any matrix. No uncertainty is counted twice."""
    name, normalization, shared_with, read_matrix = context
    if read_matrix:
        statistical, correlation, modes, in_modes = read_matrix(experiment)
    else:
        statistical, correlation, modes, in_modes = MatrixParts(read_statistical(experiment, data))
        if not normalization and "correlated" not in experiment:
            counting.refuse_total_as_statistical(data, statistical.columns)
            if items := default_items(experiment, data, statistical, shared_with):
                experiment.infer("correlated", items)
    correlated = read_correlated(experiment, name, data)

    shifts = [([label], column.values[:, None]) for label, column in correlated.items()]
    mode_count = 0 if modes is None else modes.shape[1]
    if modes is not None and mode_count:
        shifts.append(([f"{name}.mode_{k}" for k in range(1, mode_count + 1)], modes))
    components = tuple(
        component
        for labels, columns in shifts
        for component in proportion.components(labels, columns, data.value, statistical.values)
    )

    systematic = (*correlated.values(), *in_modes)
    has_modes = mode_count > 0 and not in_modes
    usage = counting.Usage(
        statistical.columns, systematic, normalization, has_modes, statistical.subtracted
    )
    counting.refuse_double_counting(experiment, data, usage)
    law, common = _statistical_law(statistical, correlation, data.value)
    missing = counting.shortfall(data, usage)
    return Covariance(statistical.values, law, correlation, common, components, missing)


def default_items(
    experiment: Node, data: Dataset, statistical: Amount, shared_with: str | None = None
) -> list[Any]:
    """The items of `correlated` for an experiment that has no systematic uncertainty of its own.

    With `shared_with`, the nuisance parameters are named after that experiment, and so shared.
    """
    parts = stated_parts(data, statistical.columns) if statistical.columns else []
    items = [part.item for part in parts]
    if statistical.subtracted or any(each.role is Role.TOTAL for each in statistical.columns):
        # What was taken out of a total is put back, beside what the total never held.
        minus = experiment["uncertainty"]["minus"].one_or_more() if statistical.subtracted else []
        subtracted = {column.name for column in statistical.subtracted}
        items = [item.text() for item in minus]
        items += [p.item for p in parts if p.column.outside_total and p.item not in subtracted]
    return items if shared_with is None else shared_items(items, shared_with)


def shared_items(items: Sequence[Any], shared_with: str) -> list[Any]:
    """Those items of `correlated`, with nuisance parameters that are named after `shared_with`."""
    return [
        {"column": item, "name": f"{shared_with}.{item}"}
        if isinstance(item, str)
        else item | {"name": f"{shared_with}.systematic"}
        for item in items
    ]


def _statistical_law(
    statistical: Amount, correlation: Array | None, value: Array
) -> tuple[Array | None, tuple[Component, ...]]:
    """How the statistical uncertainties follow the values, and apart, what they have in common.

    A matrix may hold a normalisation beside absolute noise, and each then follows its own law.
    """
    parts, std = (*statistical.columns, *statistical.figures), statistical.values
    is_percent = all(part.percent for part in parts)
    if correlation is not None and not is_percent and len(value) >= 2 * proportion.FEWEST_POINTS:
        modes = proportion.smooth_modes(correlation * np.outer(std, std))
        rest = Uncertainty("rest", Role.STATISTICAL, np.sqrt(std**2 - (modes**2).sum(axis=1)))
        common = [
            proportion.components([""], mode[:, None], value, std, proportion.ABSOLUTE)[0]
            for mode in modes.T
        ]
        if any(each.relative is not None for each in common):
            return proportion.variance_law([rest], value), tuple(common)
    return proportion.variance_law(parts, value), ()
