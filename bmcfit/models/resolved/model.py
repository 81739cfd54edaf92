"""The `resolved` model, as the rest of bmcfit sees it."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bmcfit.arrays import Array, distinct
from bmcfit.deck.node import Node
from bmcfit.deck.variables import FilePriors, Quantity
from bmcfit.errors import InputError
from bmcfit.formats.endf.resonances import CAPTURE_WIDTH, ENERGY
from bmcfit.inference.problem import Stage
from bmcfit.models.base import LevelList, Model, Reaction
from bmcfit.models.panels import Panels
from bmcfit.models.resolved.nuclide import ResolvedNuclide
from bmcfit.models.resolved.stage import NuclideStage, ResolvedStage
from bmcfit.models.resolved.vary import Variation, check_names, declare_varied

REACTIONS = ("total", "elastic", "capture", "fission")


class ResolvedModel(Model):
    resolving_advice = "narrow the priors of the energies, the temperature and the resolution"
    has_levels = True

    def __init__(
        self,
        nuclides: Sequence[ResolvedNuclide],
        variations: Mapping[str, Sequence[Variation]] = {},
    ) -> None:
        super().__init__({each.name: each.awr for each in nuclides})
        self.resolved = {each.name: each for each in nuclides}
        self._variations = variations
        self._quantities: dict[tuple[str, frozenset[str]], dict[str, Quantity]] = {}

    def declare(self, root: Node) -> FilePriors:
        found = [
            declare_varied(root, nuclide, self._variations.get(name, ()))
            for name, nuclide in self.resolved.items()
        ]
        check_names(root, list(self.resolved.values()))
        warnings = [warning for each in found for warning in each.warnings]
        warnings += [
            f"{name} has single-level resonances, whose elastic scattering can be negative just "
            "below a level: it is left so, where RECONR would raise it to zero"
            for name, nuclide in self.resolved.items()
            if any(group.formalism == "single-level" for group in nuclide.groups())
        ]
        return FilePriors([block for each in found for block in each.correlations], warnings)

    def quantities(
        self, reactions: Collection[Reaction], declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        found: dict[str, Quantity] = {}
        for nuclide, reaction in reactions:
            own, key = self.resolved[nuclide], (nuclide, frozenset(declared))
            if reaction not in REACTIONS:
                raise InputError(
                    f"a resolved model gives {', '.join(REACTIONS)}, and no {reaction}"
                )
            if reaction == "fission" and not own.has(reaction):
                raise InputError(f"{nuclide} has no fission widths")
            if key not in self._quantities:
                named = {name: own.quantity(name) for name in sorted(declared)}
                self._quantities[key] = {name: each for name, each in named.items() if each}
            found |= own.other_quantities | self._quantities[key]
        return found

    def defaults(
        self, reactions: Collection[Reaction], values: Mapping[str, float]
    ) -> Sequence[str]:
        """Whatever the deck does not give is as in the file."""
        return ()

    def partials(self, nuclide: str, names: Collection[str]) -> list[str]:
        own = self.resolved[nuclide]
        return ["elastic", "capture", *filter(own.has, ("fission", "inelastic"))]

    def check_energies(
        self, reaction: Reaction, low: float, high: float, values: Mapping[str, float]
    ) -> None:
        super().check_energies(reaction, low, high, values)
        bottom, top = self.span(reaction.nuclide)
        if low < bottom * (1 - 1e-9) or high > top * (1 + 1e-9):
            raise InputError(
                f"this needs {reaction.nuclide} from {low:g} to {high:g} eV, but its resolved "
                f"range is from {bottom:g} to {top:g} eV: limit the data with `energy_range`"
            )

    def span(self, nuclide: str) -> tuple[float, float]:
        """Of its resolved ranges, in eV."""
        ranges = self.resolved[nuclide].ranges
        return ranges[0].low, ranges[-1].high

    def resonances(
        self, nuclide: str, fixed: Mapping[str, float], free: Mapping[str, float]
    ) -> LevelList:
        own = self.resolved[nuclide]
        groups = [group for each in own.bind(fixed, free) for group in each]
        rows = max(len(group.inputs) for group in groups)
        inputs = [
            np.pad(g.inputs, [(0, rows - len(g.inputs)), (0, 0)], constant_values=-1)
            for g in groups
        ]
        jumps = [each.low for each in own.ranges]
        jumps += [channel.threshold for group in own.groups() for channel in group.channels]
        grids = [each.grid for each in own.backgrounds.get("total", ())]
        kinks = distinct([np.array(jumps), *grids])
        return LevelList(
            energies=np.concatenate([group.table[ENERGY] for group in groups]),
            widths=np.concatenate([np.abs(group.table[CAPTURE_WIDTH:]).sum(0) for group in groups]),
            inputs=np.hstack(inputs),
            kinks=kinks[kinks < own.ranges[-1].high],
        )

    def stage(
        self,
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        return self.stage_on_panels({}, energies, fixed, free)

    def stage_on_panels(
        self,
        panels: Mapping[str, Panels],
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        parts, start = [], 0
        order: dict[Reaction, list[np.ndarray]] = {reaction: [] for reaction in energies}
        for name in dict.fromkeys(reaction.nuclide for reaction in energies):
            own = [reaction for reaction in energies if reaction.nuclide == name]
            wanted = [energies[reaction] for reaction in own if len(energies[reaction])]
            both: list[Panels | Array] = [panels[name]] if name in panels else []
            for sites in both + ([distinct(wanted)] if wanted else []):
                names = [reaction.name for reaction in own]
                parts.append(NuclideStage(self.resolved[name], names, sites, fixed, free))
                for reaction in own:
                    picked = np.arange(sites.size)
                    if not isinstance(sites, Panels):
                        picked = sites.searchsorted(energies[reaction])
                    order[reaction].append(start + picked)
                    start += sites.size
        places = np.concatenate(
            [np.empty(0, np.intp), *(each for own in order.values() for each in own)]
        )
        return ResolvedStage(parts, None if np.array_equal(places, np.arange(start)) else places)
