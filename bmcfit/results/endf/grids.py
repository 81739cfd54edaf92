"""The energies at which a file tabulates cross sections, covariances and parameters."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from bmcfit.arrays import Array, BoolArray, relative
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.writing import rounded

INTERPOLATION_ERROR = 3e-4
"""Of linear interpolation in MF3, relatively."""
SMALLEST_CROSS_SECTION = 1e-5
"""barn. Below this, the error is held to a fraction of this."""
COVARIANCE_CHANGE = 0.04
"""How much a reaction's relative uncertainty may change or turn across an interval of MF33."""
MOST_INTERVALS = 120
_MOST_BOUNDS = 198
"""CHECKR takes 200 energies in a matrix, and two more reach to the ends of the tape."""
_NARROWEST_INTERVAL = 1.004
NARROWEST_PANEL = 1 + 2e-5
"""Of MF3: halves are ten last digits wide or more. RECONR moves a threshold up by a few of these,
and stops if it has to push more than ten points along."""
_NODE_RATIO = 1.2
"""RECONR adds nodes of its own between two that are more than a factor 1.26 apart."""
NODES_PER_LENGTH = 4
"""The fewest in MF3 and MF33 for each correlation length of a defect. Halving an interval tests
only its middle or its ends, and would miss a wiggle between those. With 4, ERRORR is within 0.7%
on narrow groups of U-238 at a length of 0.1."""


def nodes(span: Span, breaks: Iterable[float], step: float = math.inf) -> Array:
    """Evenly spaced in ln E, between the ends and those of `breaks` that lie within.

    They are at most `step` apart in ln E.
    """
    step = min(step, math.log(_NODE_RATIO))
    ends = sorted({*span, *(energy for energy in breaks if span.low < energy < span.high)})
    pieces = [
        np.geomspace(low, high, 1 + math.ceil(math.log(high / low) / step))[1:-1]
        for low, high in pairwise(ends)
    ]
    return np.union1d(ends, rounded(np.concatenate(pieces)))


def linear_grid(start: Array, cross_sections: Callable[[Array], Array]) -> Array:
    """Halve intervals until straight lines follow every cross section, (reactions, energies)."""

    def too_wide(low: Array, high: Array) -> BoolArray:
        between = rounded((low + high) / 2)
        first, last, middle = np.split(cross_sections(np.concatenate([low, high, between])), 3, 1)
        line = first + (last - first) * (between - low) / (high - low)
        allowed = INTERPOLATION_ERROR * np.maximum(middle, SMALLEST_CROSS_SECTION)
        curved = (np.abs(line - middle) > allowed).any(axis=0)
        return np.asarray(curved & (high > NARROWEST_PANEL * low))

    return _bisect(start, too_wide)


def midpoints(grid: Array) -> Array:
    """Of the intervals in which `linear_grid` holds its error: all but the narrowest."""
    low, high = grid[:-1], grid[1:]
    return rounded((low + high) / 2)[high > NARROWEST_PANEL * low]


def covariance_grid(start: Array, relative_factor: Callable[[Array], Array]) -> Array:
    """Halve intervals until the relative covariance is nearly constant on each pair.

    `relative_factor` gives its factor at any energies, (reactions, energies, rank).
    """

    # A looser tolerance only meets intervals again, so the model is run once for each.
    changes: dict[tuple[float, float], float] = {}

    def too_wide(low: Array, high: Array) -> BoolArray:
        intervals = list(zip(low.tolist(), high.tolist(), strict=True))
        if new := [each for each in intervals if each not in changes]:
            bottom, top = np.transpose(new)
            # Just inside, since a reaction has no relative uncertainty at its threshold.
            inside = np.concatenate([bottom + 1e-3 * (top - bottom), top])
            first, last = np.split(relative_factor(inside), 2, axis=1)
            change = relative(np.linalg.norm(first - last, axis=2), np.linalg.norm(last, axis=2))
            changes.update(zip(new, change.max(axis=0), strict=True))
        changed = np.array([changes[each] for each in intervals]) > allowed
        return np.asarray(changed & (high > _NARROWEST_INTERVAL * low))

    allowed = COVARIANCE_CHANGE
    most = max(MOST_INTERVALS + 1, min(2 * len(start), _MOST_BOUNDS), len(start) + 10)
    while len(grid := _bisect(start, too_wide)) > most:
        allowed *= 1.25
    return grid


def _bisect(grid: Array, too_wide: Callable[[Array, Array], BoolArray]) -> Array:
    """Stops too where the file's seven digits cannot tell a midpoint from an end."""
    low, high = grid[:-1], grid[1:]
    while len(low):
        middle = rounded((low + high) / 2)
        split = too_wide(low, high) & (low < middle) & (middle < high)
        low, middle, high = low[split], middle[split], high[split]
        grid = np.union1d(grid, middle)
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
    return grid
