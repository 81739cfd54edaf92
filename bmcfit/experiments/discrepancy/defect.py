"""The defect of the model: a smooth relative error δ(E) in each of the reactions that sum.

    σ(E) = σ_model(E; x) + σ_model(E; x_ref) δ(E),        δ(E) = Σ_j a_j bump_j(ln E)

The reference x_ref is the best fit, so σ is linear in the amplitudes a. The total's defect is the
sum of its parts'. What they leave of it is elastic scattering, or if that is among them, has a δ of
its own.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, distinct
from bmcfit.deck.node import Node
from bmcfit.experiments.discrepancy.keys import read_defect_size
from bmcfit.experiments.discrepancy.smooth import bumps, centres_for
from bmcfit.experiments.energy.grid_choice import fine_grids
from bmcfit.experiments.energy.scope import BoundModel, NeededEnergies, Scope
from bmcfit.experiments.expression import Expression, response
from bmcfit.models.base import Model, Reaction

MAX_AMPLITUDES = 1500
_REACH = 0.1
"""In ln E: an export may go this far beyond the data."""
_FEWEST_NODES, _NODES_PER_LENGTH = 24, 4
"""Of the grid that stands in for many energies. It gives σ δ to better than 10⁻³ of itself."""


class Defect(NamedTuple):
    reactions: tuple[Reaction, ...]
    """Those that have a δ of their own. The amplitudes run over all bumps of each in turn."""
    partials: Mapping[str, tuple[Reaction, ...]]
    """By nuclide, the cross sections that are known parts of the total."""
    span: tuple[float, float]
    """The energies at which the deck needs the model."""
    centres: Array
    length: float
    size: float | None
    """The standard deviation of each δ, or None if those are to be learned."""
    bound: BoundModel | None = None
    reference: Array | None = None
    """(d,) the variables at which that model gives the cross sections that δ is a fraction of."""

    @property
    def amplitude_count(self) -> int:
        return len(self.reactions) * len(self.centres)

    def referred_to(self, bound: BoundModel, values: Array) -> "Defect":
        return self._replace(bound=bound, reference=values)

    def amplitudes(self, reaction: Reaction) -> slice:
        """Those of the δ that this reaction has or shares."""
        own = _owner(reaction)
        if reaction.name == "total" and own not in self.reactions:
            own = own._replace(name="elastic")
        first = self.reactions.index(own) * len(self.centres)
        return slice(first, first + len(self.centres))

    def changes(self, energies: Mapping[Reaction, Array]) -> tuple[Array, Array]:
        """The reference cross sections (K,) in the order of `energies`, and ∂σ/∂a (count, K)."""
        known = self._reference_at(energies)

        def at(reaction: Reaction, points: Array) -> Array:
            grid, values = known[reaction]
            return values[grid.searchsorted(points)]

        reference, changes = [], []
        for reaction, points in energies.items():
            shapes = bumps(np.log(points), self.centres, self.length)
            change, rest = np.zeros((self.amplitude_count, len(points))), at(reaction, points)
            reference.append(rest)
            for part in self._parts(reaction):
                change[self.amplitudes(part)] += at(part, points) * shapes
                rest = rest - at(part, points)
            change[self.amplitudes(reaction)] += rest * shapes
            changes.append(change)
        return np.concatenate(reference), np.hstack(changes)

    def slopes(self, formulas: Sequence[Callable[[Scope], Expression]]) -> list[Array]:
        """The derivatives (values, count) of each formula by the amplitudes."""
        assert self.bound is not None and self.reference is not None
        if not formulas:
            return []
        span = self.centres[-1] - self.centres[0]
        nodes = _FEWEST_NODES + math.ceil(_NODES_PER_LENGTH * span / self.length)
        grids = fine_grids(NeededEnergies(self.bound, formulas), nodes)
        reference, changes = self.changes({each: grid.energies for each, grid in grids.items()})
        scope = Scope(self.bound, grids)
        return [response(each(scope), reference, changes, self.reference) for each in formulas]

    def _parts(self, reaction: Reaction) -> tuple[Reaction, ...]:
        return self.partials[reaction.nuclide] if reaction.name == "total" else ()

    def _reference_at(self, energies: Mapping[Reaction, Array]) -> dict[Reaction, list[Array]]:
        """Energies and cross sections of these reactions and their parts, from one model run."""
        assert self.bound is not None and self.reference is not None
        wanted: dict[Reaction, list[Array]] = {}
        for reaction, points in energies.items():
            for each in (reaction, *self._parts(reaction)):
                wanted.setdefault(each, []).append(points)
        grids = {reaction: distinct(parts) for reaction, parts in wanted.items()}
        stage = self.bound.model.stage(grids, self.bound.fixed, self.bound.free)
        outputs = stage(self.reference[self.bound.rows, None])[:, 0]
        values = np.split(outputs, np.cumsum([len(grid) for grid in grids.values()]))
        return {each: [grids[each], own] for each, own in zip(grids, values, strict=False)}


def _owner(reaction: Reaction) -> Reaction:
    """All levels share the δ of inelastic scattering."""
    is_level = reaction.name.startswith("inelastic_")
    return reaction._replace(name="inelastic") if is_level else reaction


def read_defect(
    node: Node, model: Model, reactions: Collection[Reaction], low: float, high: float
) -> Defect | None:
    """For a deck that uses these reactions from `low` to `high`. None if its size is zero."""
    size, length = read_defect_size(node)
    if size == 0:
        return None
    if not low > 0:
        raise node.error("a defect is a function of ln E, so all energies must be above zero")
    owners: list[Reaction] = []
    partials = {}
    for nuclide in dict.fromkeys(reaction.nuclide for reaction in reactions):
        names = [reaction.name for reaction in reactions if reaction.nuclide == nuclide]
        parts = model.partials(nuclide, names)
        partials[nuclide] = tuple(Reaction(nuclide, name) for name in parts)
        if parts and "elastic" not in parts:
            # An export has elastic scattering too, whichever reactions the deck names.
            names = ["elastic", *(name for name in names if name != "total")]
        owners += [_owner(Reaction(nuclide, name)) for name in sorted({*names, *parts})]
    centres = centres_for(math.log(low) - _REACH, math.log(high) + _REACH, length)
    defect = Defect(tuple(dict.fromkeys(owners)), partials, (low, high), centres, length, size)
    if defect.amplitude_count > MAX_AMPLITUDES:
        raise node.error(
            f"this needs {defect.amplitude_count:,} amplitudes, past the limit of "
            f"{MAX_AMPLITUDES:,}: give it a greater length"
        )
    return defect
