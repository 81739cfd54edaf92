"""How finely the numbers in a program's table are printed."""

import re
from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import Array

_NUMBER = re.compile(r"\W*?(?=[.,]?\d)(\d*)[.,]?(\d*)[eEdD]?([+-]?\d+)?\W*")


def decade(values: Array) -> Array:
    """The place of each value's first digit, such as 100 for −340."""
    return np.asarray(10 ** np.floor(np.log10(np.abs(values) + 1e-300)))


def last_places(cells: Sequence[str], values: Array) -> Array:
    """One unit in the last digit of each of a column's `values`, which were printed as `cells`.

    A format keeps either a number of decimals or one of significant digits, and may drop zeros at
    the end. So both numbers are taken from the cells that show the most. A zero counts as exact.
    """
    finest, significant = np.inf, 0
    for cell in cells:
        if (match := _NUMBER.fullmatch(cell)) is None:
            return np.zeros(len(values))
        whole, decimals, exponent = match.groups("0")
        finest = min(finest, int(exponent) - len(decimals))
        significant = max(significant, len((whole + decimals).lstrip("0")))
    steps = np.maximum(10.0**finest, decade(values) * 10.0 ** (1 - significant))
    return np.where(values == 0, 0, steps)
