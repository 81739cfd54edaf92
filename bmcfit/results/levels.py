"""A result's parameters by the resolved level to which they belong, as their names say."""

import math
import re
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, largest, relative
from bmcfit.results.record import Result

MOST_SINGLY = 12
"""More of the levels' parameters than this are shown with a row for each level."""
_NAME = re.compile(r"(.*?)(E|Gn\d*|Gg|Gf\d+)(@(-?\d+\.?\d*)\w*)")
_ORDER = ("E", "Gn", "Gg", "Gf")
_WIDE = 10.0
"""In eV. Widths that are mostly below this are shown in meV."""


class FittedLevel(NamedTuple):
    name: str
    """Such as @6.674, or U-238.@6.674."""
    energy: float
    """In eV, as its name gives it."""
    rows: dict[str, int]
    """Among the parameters, by kind: E, Gn, Gg, Gf1 and so on."""


def levels_of(result: Result) -> list[FittedLevel]:
    """By nuclide and ascending energy. None if their parameters are few enough to show singly."""
    found: dict[str, dict[str, FittedLevel]] = {}
    matches = map(_NAME.fullmatch, result.parameters.names if result.has_levels else ())
    named = [(row, match) for row, match in enumerate(matches) if match]
    for row, match in named if len(named) > MOST_SINGLY else ():
        prefix, kind, label, energy = match.groups()
        own = found.setdefault(prefix, {})
        own.setdefault(label, FittedLevel(prefix + label, float(energy), {})).rows[kind] = row
    return [each for own in found.values() for each in sorted(own.values(), key=lambda x: x.energy)]


def kinds_of(levels: list[FittedLevel]) -> list[str]:
    kinds = {kind for level in levels for kind in level.rows}
    return sorted(kinds, key=lambda kind: (_ORDER.index(kind[:2]), kind))


def other_rows(result: Result) -> list[int]:
    """The parameters that belong to none of `levels_of`."""
    taken = {row for level in levels_of(result) for row in level.rows.values()}
    return [row for row in range(len(result.parameters.names)) if row not in taken]


def pulls(result: Result) -> Array:
    """(n,) how far each mean has moved, in its prior's standard deviations."""
    return relative(result.posterior.mean - result.prior.mean, result.prior.std)


def most_correlated(result: Result, count: int) -> IntArray:
    """The parameters that have the strongest correlations with any other, in their own order."""
    others = np.abs(result.posterior.correlation - np.eye(len(result.parameters.names)))
    return largest(others.max(axis=1), count)


def level_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each of `levels_of`. What does not vary is left empty."""
    levels, (mean, std), moved = levels_of(result), result.posterior[:2], pulls(result)
    header, scales = ["level"], {}
    for kind in kinds_of(levels):
        typical = np.median([abs(mean[each.rows[kind]]) for each in levels if kind in each.rows])
        scales[kind] = 1e3 if kind != "E" and typical < _WIDE else 1.0
        header.append(f"{kind} ({'eV' if scales[kind] == 1 else 'meV'})")
    table = []
    for name, _, rows in levels:
        cells = (
            concise(scale * mean[rows[kind]], scale * std[rows[kind]]) if kind in rows else ""
            for kind, scale in scales.items()
        )
        furthest = max(rows, key=lambda kind: abs(moved[rows[kind]]))
        table.append([name, *cells, f"{furthest} {moved[rows[furthest]]:+z.1f}"])
    return [*header, "largest move"], table


LEVEL_TABLE_NOTE = (
    "Brackets hold the standard deviation in the last digits. A move is from the prior's mean, in "
    "the prior's standard deviations."
)


def concise(value: float, std: float) -> str:
    """6.6735(12) for 6.6735 ± 0.0012. A std of 10 or more is written whole."""
    if not (std > 0 and math.isfinite(value + std)):
        return f"{value:.6g}"
    decimals = min(max(1 - math.floor(math.log10(float(f"{std:.2g}"))), 0), 15)
    return f"{value:z.{decimals}f}({std * 10**decimals:.0f})"
