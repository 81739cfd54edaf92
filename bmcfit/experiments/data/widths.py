"""What a point without a bin averages over: `energy_width`, or else its file's resolution."""

import numpy as np

from bmcfit.arrays import Array, BoolArray, distinct
from bmcfit.deck import units
from bmcfit.deck.node import Node
from bmcfit.formats.dataset import Dataset

WIDTH_KEY = "energy_width"
_WIDEST_GUESS = 0.05
"""Relative. Points that lie further apart seldom average over all that is between them."""


def read_bins(node: Node, data: Dataset, needs_width: bool) -> tuple[Array, Array]:
    """The low and high energies of an experiment's points, in eV."""
    if WIDTH_KEY in node:
        width = _stated_width(node[WIDTH_KEY], data)
    elif not needs_width:
        return data.energy_low, data.energy_high
    elif (lacking := _lacks_width(data)).any():
        first = int(np.argmax(lacking))
        raise node.key_error(
            f"{node.path}: resonance_scatter needs the width in energy of every point, but that at "
            f"{data.energy_low[first] / 1e3:g} keV ({data.file}:{data.lines[first]}) has no bin "
            "and no usable resolution. Add the full width that a point averages over, such as\n"
            f"  {WIDTH_KEY}: {suggested_width(data)}  # a guess: see the measurement's paper"
        )
    else:
        width = _resolution(data)
    half = np.where(_is_point(data), width / 2, 0)
    return data.energy_low - half, data.energy_high + half


def widths_seen(node: Node, data: Dataset, spacing: Array) -> tuple[Array, bool]:
    """The width over which each channel averages the resonances, and whether any is a guess.

    It is the channel's `spacing` from its neighbours, unless it states a narrower one.
    """
    if WIDTH_KEY in node:
        width, lacking = _stated_width(node[WIDTH_KEY], data), np.zeros(len(spacing), bool)
    else:
        lacking = _lacks_width(data)
        width = np.where(lacking, _WIDEST_GUESS * data.energy_low, _resolution(data))
    is_narrower = _is_point(data) & (width < spacing)
    return np.where(is_narrower, width, spacing), bool((is_narrower & lacking).any())


def suggested_width(data: Dataset) -> str | None:
    """A value for `energy_width`, or None if every point has a bin or a resolution.

    It is the resolution of the points that have one, or else the spacing of close points.
    """
    lacking = _lacks_width(data)
    if not lacking.any():
        return None
    if (resolved := _is_point(data) & ~lacking).any():
        return _percentage(np.median((_resolution(data) / data.energy_low)[resolved]))
    energies = distinct([data.energy_low[lacking]])
    gaps, shares = np.diff(energies), np.diff(np.log(energies))
    if not len(gaps) or np.median(shares) > _WIDEST_GUESS:
        return _percentage(_WIDEST_GUESS)
    if _unevenness(gaps) <= _unevenness(shares) and (gap := np.median(gaps)) < energies[0]:
        return f"{_rounded(gap / 1e3)} keV" if gap >= 1e3 else f"{_rounded(gap)} eV"
    return _percentage(np.median(shares))


def _stated_width(node: Node, data: Dataset) -> Array:
    with node.blame():
        number, symbol = units.as_written(node.text())
    if number <= 0:
        raise node.error(f"must be above zero, not {node.text()}")
    if not symbol and number < 1:
        raise node.error(
            f"{node.text()} could be a fraction or an energy: "
            f"write `{100 * number:g}%` or `{number:g} eV`"
        )
    energy = data.energy_low
    width = number / 100 * energy if symbol == "%" else np.full(len(energy), node.quantity("eV"))
    if (too_wide := _is_point(data) & (width >= 2 * energy)).any():
        raise node.error(
            f"this full width reaches zero energy from the point at {energy[too_wide][0]:g} eV: "
            "give a narrower one or a percentage, or leave the point out by `energy_range`"
        )
    return width


def _is_point(data: Dataset) -> BoolArray:
    is_point: BoolArray = data.energy_low == data.energy_high
    return is_point


def _resolution(data: Dataset) -> Array:
    return np.full(len(data.value), np.nan) if data.resolution is None else data.resolution


def _lacks_width(data: Dataset) -> BoolArray:
    resolution = _resolution(data)
    return _is_point(data) & ~((resolution > 0) & (resolution < 2 * data.energy_low))


def _unevenness(steps: Array) -> float:
    return float(np.abs(np.log(steps / np.median(steps))).mean())


def _percentage(share: float | np.floating) -> str:
    # A full width of 200% would reach zero energy.
    return f"{_rounded(min(100 * float(share), 190))}%"


def _rounded(number: float | np.floating) -> str:
    return f"{float(f'{number:.2g}'):g}"
