"""A prior as a deck writes it, and the correlations between priors."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node, refuse_lost_units
from bmcfit.deck.units import as_written
from bmcfit.errors import suggestion
from bmcfit.inference.priors.marginals import (
    LognormalPrior,
    LoguniformPrior,
    Marginal,
    NormalPrior,
    UniformPrior,
)

PEAKED: dict[str, Callable[[float, float, float, float], Marginal]] = {
    "normal": NormalPrior,
    "lognormal": LognormalPrior,
}
"""Distributions given by `value` and `uncertainty`, which `min` and `max` may truncate."""
FLAT: dict[str, Callable[[float, float], Marginal]] = {
    "uniform": UniformPrior,
    "loguniform": LoguniformPrior,
}
"""Distributions given by `min` and `max` alone."""


def read_prior(node: Node, unit: str, positive: bool) -> Marginal:
    """The prior of a quantity in `unit`, truncated at zero if it must be `positive`."""
    node.mapping(("distribution", "value", "uncertainty", "min", "max"))
    refuse_lost_units((item for key, item in node.entries().items() if key != "distribution"), unit)
    kind = node.default("distribution", "normal").choice([*PEAKED, *FLAT])
    if kind in FLAT:
        for key in ("value", "uncertainty"):
            if key in node:
                raise node[key].key_error(f"a {kind} prior takes min and max, and no {key}")
        low, high = _bounds(node["min"], node["max"], unit, positive)
        with node.blame():
            return FLAT[kind](low, high)
    positive = positive or kind == "lognormal"
    value = node["value"].quantity(unit)
    if positive and (value < 0 or (value == 0 and kind == "lognormal")):
        raise node["value"].error(f"this quantity is positive, so its value cannot be {value:g}")
    uncertainty = node["uncertainty"].uncertainty(unit).of(value)
    if uncertainty == 0:
        raise node["uncertainty"].error("a percentage of zero is zero: give an absolute number")
    low, high = _bounds(node.get("min"), node.get("max"), unit, positive)
    with node.blame():
        return PEAKED[kind](value, uncertainty, low, high)


def lost_percent_sign(node: Node, unit: str) -> bool:
    """Whether a positive quantity's prior has a bare uncertainty no smaller than its value."""
    if "uncertainty" not in node or as_written(node["uncertainty"].text())[1]:
        return False
    return 0 < node["value"].quantity(unit) <= node["uncertainty"].quantity(unit)


def _bounds(
    lower: Node | None, upper: Node | None, unit: str, positive: bool
) -> tuple[float, float]:
    low = lower.quantity(unit) if lower else -math.inf
    high = upper.quantity(unit, positive=positive) if upper else math.inf
    if upper and high <= low:
        raise upper.error(f"must be above min, which is {low:g}")
    return max(low, 0.0) if positive else low, high


def read_correlations(
    node: Node, names: Sequence[str], n: int, start: Array | None = None
) -> Array | None:
    """The (d, d) copula correlation of `names`, whose first n are parameters; None if empty.

    The deck's entries replace those of any `start`.
    """
    if not node.sequence():
        return start
    rows = {name: row for row, name in enumerate(names)}
    matrix = np.eye(len(names)) if start is None else start.copy()
    given: dict[frozenset[int], Node] = {}
    for entry in node.sequence():
        first, second, coefficient = entry.sequence(3)
        i, j = _row(first, rows), _row(second, rows)
        if i == j:
            raise entry.error(f"{names[i]} cannot be correlated with itself")
        if (i < n) != (j < n):
            raise entry.error(
                f"{names[i]} and {names[j]} must both be parameters, or both nuisance parameters"
            )
        if (earlier := given.setdefault(frozenset((i, j)), entry)) is not entry:
            raise entry.error(
                f"{names[i]} and {names[j]} are paired already, at {earlier.position}"
            )
        matrix[i, j] = matrix[j, i] = coefficient.number()
        if abs(matrix[i, j]) >= 1:
            raise coefficient.error(f"must lie strictly between -1 and 1, not {coefficient.value}")
    return matrix


def _row(node: Node, rows: dict[str, int]) -> int:
    name = node.text()
    if name not in rows:
        raise node.error(f"'{name}' has no prior to correlate{suggestion(name, rows)}")
    return rows[name]
