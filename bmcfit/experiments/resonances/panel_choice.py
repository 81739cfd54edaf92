"""Where the panels lie: close together around each level, and wider the further from any.

At 0 K a level is a pole at w = √(E_r + iΓ/2). Broadening with the thermal speed u moves it about
2u further from the real axis, and spreads it over 3u either way. Panels are kept clear of those
poles, and are then halved wherever the curve itself proves not to be a polynomial.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, distinct, gauss_legendre, pairs_within
from bmcfit.experiments.energy.grids import ExactGrid, Grid, PanelGrid
from bmcfit.experiments.energy.scope import BoundModel, NeededEnergies
from bmcfit.models.base import LevelList, Reaction
from bmcfit.models.panels import NODES, Panels, series_tails

# Tuned on U-238, Pu-241 and SAMMY's cases, to err by under 10⁻⁵. The check at the answer holds.
_POLE_DISTANCE, _LARGEST_TAIL = 1.6, 1e-4
_POLE_HEIGHT, _POLE_SPREAD, _WIDEST_UNRESOLVED = 2.0, 3.0, 2.5  # in units of u
# Limits of time: poles along the path of one level, and rounds of halving.
_MOST_POLES, _MOST_HALVINGS = 100, 16
_NEGLIGIBLE = 1e-9
"""A guard: a cross section in barn that counts as zero."""


class PanelNeed(NamedTuple):
    """Intervals of w in which a cross section is needed at 0 K."""

    reaction: Reaction
    low: Array
    high: Array
    speed: float
    """The least u with which it is broadened. It is infinite if the intervals are only integrated
    over, with smooth weights."""


def resonances_of(bound: BoundModel, nuclide: str) -> LevelList:
    """At the typical values."""
    return bound.model.resonances(nuclide, bound.fixed, _typical(bound))


def _typical(bound: BoundModel) -> dict[str, float]:
    assert bound.focus is not None
    return dict(zip(bound.free, bound.focus.values[bound.rows].tolist(), strict=True))


def poles(bound: BoundModel, levels: LevelList, speed: float) -> ComplexArray:
    """Of the broadened cross section, wherever the levels can lie, and one at w = 0 for 1/v."""
    assert bound.focus is not None
    if math.isinf(speed):
        return np.zeros(1, complex)
    of_energy, centre = levels.inputs[0], np.sqrt(levels.energies + 0.5j * levels.widths)
    ends = np.array([levels.energies, levels.energies])
    moved = bound.rows[of_energy[of_energy >= 0]]
    ends[:, of_energy >= 0] = bound.focus.low[moved], bound.focus.high[moved]
    low, high = np.sqrt(ends + 0.5j * levels.widths).real
    low, span = low - _POLE_SPREAD * speed, high - low + 2 * _POLE_SPREAD * speed
    height = centre.imag + _POLE_HEIGHT * speed
    spacing = np.maximum(1.5 * height, span / _MOST_POLES) + 1e-300
    counts = np.floor(span / spacing + 1.5).astype(np.intp)
    level, step = pairs_within(0 * counts, counts)
    along = (low + span / 2 - spacing * (counts - 1) / 2)[level] + step * spacing[level]
    typical = centre.real + 1j * height
    return np.concatenate([along + 1j * spacing[level] / 1.5, typical, [0]])


def between_kinks(low: float, high: float, cuts: Iterable[Array]) -> Panels:
    """From `low` to `high`, with an edge at each of the `cuts`, all in w."""
    # Even a single energy needs a panel.
    low, high = min(low, high * (1 - 1e-9)), max(high, low * (1 + 1e-9))
    edges = distinct([np.array([low, high]), *cuts])
    return Panels.between(edges[(edges >= low) & (edges <= high)])


def around_levels(panels: Panels, found: ComplexArray) -> Panels:
    return panels.clear_of(found, _POLE_DISTANCE)


def adapted(
    panels: Panels,
    curves: Callable[[Panels], Array],
    floor: float = _NEGLIGIBLE,
    narrowest: Callable[[Panels], Array] | None = None,
) -> Panels:
    """Halved until the `curves` (..., nodes) are polynomials, or a panel is at its `narrowest`.

    The errors are judged beside each curve's own size plus `floor`.
    """
    settled = []
    for _ in range(_MOST_HALVINGS):
        can_halve = panels.can_halve()
        if narrowest:
            can_halve &= panels.right - panels.left > narrowest(panels)
        settled.append(panels.take(~can_halve))
        if not (panels := panels.take(can_halve)).size:
            break
        values = curves(panels).reshape(-1, len(panels.left), NODES)
        size = np.abs(values) @ gauss_legendre(NODES)[1] + floor
        is_rough = np.asarray((series_tails(values) > _LARGEST_TAIL * size).any(0))
        settled.append(panels.take(~is_rough))
        panels = panels.take(is_rough).all_halved()
    return Panels.joined([*settled, panels])


def panel_grids(wanted: NeededEnergies) -> dict[Reaction, Grid]:
    """All reactions of a nuclide share its panels, and each has its own exact energies."""
    reactions = dict.fromkeys([*(need.reaction for need in wanted.on_panels), *wanted.energies])
    grids: dict[Reaction, Grid] = {}
    for nuclide in dict.fromkeys(reaction.nuclide for reaction in reactions):
        needs = [need for need in wanted.on_panels if need.reaction.nuclide == nuclide]
        panels = _of_nuclide(wanted.bound, nuclide, needs) if needs else None
        for reaction in (each for each in reactions if each.nuclide == nuclide):
            exact = wanted.energies.get(reaction, np.empty(0))
            grids[reaction] = ExactGrid(exact) if panels is None else PanelGrid(panels, exact)
    return grids


def _of_nuclide(bound: BoundModel, nuclide: str, needs: Sequence[PanelNeed]) -> Panels:
    assert bound.focus is not None
    levels, cuts = resonances_of(bound, nuclide), list[Array]()
    for _, low, high, speed in needs:
        cuts += [low, high] if math.isinf(speed) else [np.array([low.min(), high.max()])]
    first, last = distinct(cuts)[[0, -1]].tolist()
    panels = between_kinks(first, last, [*cuts, np.sqrt(levels.kinks)])
    for _, low, high, speed in needs:
        is_own = panels.overlapping(low, high)
        own = around_levels(panels.take(is_own), poles(bound, levels, speed))
        panels = Panels.joined([own, panels.take(~is_own)])

    def narrowest(some: Panels) -> Array:
        speeds = [np.where(some.overlapping(*need[1:3]), need.speed, np.inf) for need in needs]
        return np.asarray(_WIDEST_UNRESOLVED * np.min(speeds, axis=0))

    def cross_sections(some: Panels) -> Array:
        none = {need.reaction: np.empty(0) for need in needs}
        typical = bound.fixed | _typical(bound)
        return bound.model.stage_on_panels({nuclide: some}, none, typical, {})(np.empty((0, 1)))

    is_needed = np.any([panels.overlapping(need.low, need.high) for need in needs], axis=0)
    panels = adapted(panels.take(is_needed), cross_sections, narrowest=narrowest)
    return panels.all_halved(bound.focus.halvings)
