"""The model's cross sections as ENDF's reactions, whose sums are consistent."""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.discrepancy.defect import Defect
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.formats.endf.covariances import Span, lumps
from bmcfit.formats.endf.curves import (
    CAPTURE,
    ELASTIC,
    FIRST_CHANCE_FISSION,
    FISSION,
    INELASTIC,
    LEVEL_ZERO,
    SUMS,
    TOTAL,
    Tab1,
    partial_reactions,
    read_curves,
)
from bmcfit.formats.endf.tape import LOWEST_ENERGY, Material
from bmcfit.formats.endf.writing import rounded
from bmcfit.models.base import Reaction
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.results.endf.grids import NARROWEST_PANEL

FISSION_ENERGY = 2e8
"""A nominal Q value in eV, for a file that has no other."""
_SUM_ERROR = 1e-3
"""barn. By how much a template's sum may differ from its parts: some 1e-4 of a total."""


class Reactions:
    """What is written in the span, given the material that it is written into.

    The material's own reactions that the model lacks are kept. They come out of elastic
    scattering, so that the total is the fitted one.
    """

    def __init__(
        self,
        bound: BoundModel,
        defect: Defect | None,
        nucleus: Nucleus,
        span: Span,
        material: Material,
    ) -> None:
        self._bound, self._defect, self._nucleus, self._span = bound, defect, nucleus, span
        self.old = read_curves(material)
        self._names = {TOTAL: "total", CAPTURE: "capture"}
        if nucleus.fission:
            by_chance = FIRST_CHANCE_FISSION in self.old
            self._names[FIRST_CHANCE_FISSION if by_chance else FISSION] = "fission"
        self.starts: dict[int, float] = {}
        """The energy up to which scattering to each level is zero."""
        for mt, name, threshold in self._inelastic():
            start = self._opening(mt, threshold, material)
            if start < span.high:
                self._names[mt], self.starts[mt] = name, start
        self.partials = sorted({ELASTIC, *self._names} - {TOTAL})
        others = (mt for mt in partial_reactions(self.old) if mt not in self.partials)
        self.kept = {mt: self.old[mt] for mt in others if self.old[mt].reaches(*span)}
        sums: dict[int, Collection[int]] = {
            mt: parts for mt, parts in SUMS.items() if mt in (TOTAL, INELASTIC, *self.old)
        }
        self._sums = {
            mt: [part for part in (*self.partials, *self.kept) if part in parts]
            for mt, parts in (sums | lumps(material)).items()
            if any(part in parts for part in self.partials)
        }
        self.numbers = sorted([*self.partials, *self._sums])
        """The MT of each row that `at` gives."""
        self.tabulated = [mt for mt in self.numbers if mt not in lumps(material)]
        untouched = sums.keys() & self.old.keys() - {*self.numbers, *partial_reactions(self.old)}
        errors = {mt: self._error_of_sum(mt) for mt in sorted(untouched)}
        self.wrong_sums = {mt: error for mt, error in errors.items() if error > _SUM_ERROR}
        """The material's sums of kept reactions that differ from their parts, and by how much."""

    @property
    def breaks(self) -> list[float]:
        """Energies that the grid of cross sections must hold."""
        firsts = (self._first_energy(mt) for mt in (*self.tabulated, *self.wrong_sums))
        kept = (energy for curve in self.kept.values() for energy in curve.grid)
        # Just below each threshold, so that rounding to seven digits leaves its level closed.
        cusps = rounded(np.array(self._nucleus.thresholds) * (1 - 5e-7))
        return [*cusps, *self.starts.values(), *firsts, *kept]

    def at(self, energies: Array) -> Callable[[Array], Array]:
        """From the values (p, B) of a `Spread` to the cross sections (reactions, energies, B)."""
        is_open = {mt: energies > self.starts.get(mt, 0) for mt in self._names}
        wanted = {
            Reaction(self._nucleus.name, n): energies[is_open[mt]] for mt, n in self._names.items()
        }
        stage = self._stage(wanted)
        mask, kept = np.array(list(is_open.values())), self._kept_at(energies)

        def cross_sections(values: Array) -> Array:
            modelled = np.zeros((*mask.shape, values.shape[1]))
            modelled[mask] = stage(values)
            rows = dict(zip(self._names, modelled, strict=True)) | kept
            rows[ELASTIC] = rows.pop(TOTAL) - sum(rows.values())
            return self._with_sums(rows)

        return cross_sections

    def scaled(self, cross_sections: Array, energies: Array, factors: Array) -> Array:
        """Each partial cross section (reactions, energies) times its factor, and their new sums."""
        rows = dict(zip(self.numbers, (cross_sections * factors)[..., None], strict=True))
        return self._with_sums(rows | self._kept_at(energies))[..., 0]

    def non_negative(self, cross_sections: Array, energies: Array) -> Array:
        """Cross sections (reactions, energies) with negative partial ones raised to zero.

        Elastic scattering makes up for the others as far as it can, so that the total stays.
        """
        rows = dict(zip(self.numbers, cross_sections[..., None], strict=True))
        rows[ELASTIC] = rows[ELASTIC] + sum(
            rows[mt].clip(max=0) for mt in self.partials if mt != ELASTIC
        )
        rows = {mt: rows[mt].clip(min=0) for mt in self.partials}
        return self._with_sums(rows | self._kept_at(energies))[..., 0]

    def put(
        self, material: Material, energies: Array, cross_sections: Array, binding: float
    ) -> None:
        """Write cross sections (reactions, energies) into MF3. `binding` is capture's Q value."""
        rows = dict(zip(self.numbers, cross_sections, strict=True))
        rows = {mt: rows[mt] for mt in self.tabulated}
        rows |= {mt: self._sum_of_kept(mt, energies) for mt in self.wrong_sums}
        for mt, values in rows.items():
            section = material.files.get(3, {}).get(mt)
            if section is None:
                q_values = self._q_values(mt, binding, float(material.header["ELIS"]))
                section = material.new_section(3, mt, **q_values)
            curve = self._spliced(mt, energies, values, float(material.header["EMAX"]))
            material.put(section | {"xstable": curve.table})

    def put_angular_distributions(self, material: Material) -> None:
        """Make the scattering that is new to the material isotropic, as ENDF-6 wants it stated."""
        for mt in self.new_scattering:
            material.put(material.new_section(4, mt, LTT=0, LI=1, LCT=2))

    @property
    def new_scattering(self) -> list[int]:
        return [mt for mt in (ELASTIC, *self.starts) if mt not in self.old]

    def _stage(self, energies: Mapping[Reaction, Array]) -> Callable[[Array], Array]:
        """σ_model(x) + Σ_j a_j ∂σ/∂a_j, as (K, B) in the order of `energies`."""
        of_model = self._bound.model.stage(energies, self._bound.fixed, self._bound.free)
        if self._defect is None:
            return of_model
        opened = {reaction: points for reaction, points in energies.items() if len(points)}
        changes, free = self._defect.changes(opened)[1].T, len(self._bound.free)

        def with_defect(values: Array) -> Array:
            distinct, places = np.unique(values[:free], axis=1, return_inverse=True)
            return of_model(distinct)[:, places.ravel()] + changes @ values[free:]

        return with_defect

    def _inelastic(self) -> Iterator[tuple[int, str, float]]:
        """The MT, the model's name and the threshold of each level, or of all as one."""
        thresholds = self._nucleus.thresholds
        if thresholds and INELASTIC in partial_reactions(self.old):
            # Beside a single level, a processing code would ignore the material's MT4.
            yield INELASTIC, "inelastic", thresholds[0]
            return
        for number, threshold in enumerate(thresholds, 1):
            yield LEVEL_ZERO + number, f"inelastic_{number}", threshold

    def _opening(self, mt: int, threshold: float, material: Material) -> float:
        """The model's threshold, or if it is higher that of an old section, whose Q value stays."""
        first = 0.0
        if mt in self.old:
            section, first = material.files[3][mt], self.old[mt].grid[0]
            awr = float(section["AWR"])
            threshold = max(threshold, -float(section["QI"]) * (awr + 1) / awr)
        rounded_up = float(rounded(np.array(threshold * (1 + 1e-6))))
        return max(rounded_up, first)

    def _with_sums(self, rows: Mapping[int, Array]) -> Array:
        sums = {mt: sum(rows[part] for part in parts) for mt, parts in self._sums.items()}
        return np.array([sums[mt] if mt in sums else rows[mt] for mt in self.numbers])

    def _kept_at(self, energies: Array) -> dict[int, Array]:
        at_top = energies >= self._span.high
        return {
            mt: np.where(at_top, curve(energies, "left"), curve(energies))[:, None]
            for mt, curve in self.kept.items()
        }

    def _sum_of_kept(self, mt: int, energies: Array) -> Array:
        parts = [row[:, 0] for part, row in self._kept_at(energies).items() if part in SUMS[mt]]
        return sum(parts, np.zeros(len(energies)))

    def _error_of_sum(self, mt: int) -> float:
        """The most by which the material's own sum is off its parts in the span, in barn."""
        low, high = self._span
        grids = (curve.grid for curve in (self.old[mt], *self.kept.values()))
        bounds = np.unique(np.concatenate([self._span, *grids]).clip(low, high))
        energies = np.concatenate([bounds[:-1], (bounds[:-1] + bounds[1:]) / 2])
        return float(np.abs(self.old[mt](energies) - self._sum_of_kept(mt, energies)).max())

    def _first_energy(self, mt: int) -> float:
        """Where the reaction's table begins."""
        parts = [part for part in (*self.partials, *self.kept) if part in SUMS.get(mt, ())]
        firsts = [*map(self._first_energy, parts)]
        if mt in self.old:
            firsts.append(self.old[mt].grid[0])
        return min(firsts, default=max(self.starts.get(mt, 0.0), LOWEST_ENERGY))

    def _spliced(self, mt: int, energies: Array, values: Array, highest: float) -> Tab1:
        """These values in the span, and elsewhere the old ones or zero."""
        if not self.old:
            # The steps to zero stand a little outside, so that the span's ends have one value.
            margins = rounded(np.array(self._span) * [1 / NARROWEST_PANEL, NARROWEST_PANEL])
            energies, values = np.union1d(energies, margins), np.pad(values, 1, "edge")
        low, high, first = float(energies[0]), float(energies[-1]), self._first_energy(mt)
        # Of a level's zeros, only the ends: RECONR stops at many points below the threshold.
        chosen = energies >= max(first, self.starts.get(mt, 0.0))
        chosen[energies.searchsorted(min(first, high))] = True
        curve = Tab1.linear(energies[chosen], values[chosen])
        old = self.old.get(mt) or Tab1.linear(np.array([first, highest]), np.zeros(2))
        if old.grid[0] < low:
            curve = old.below(low).then(curve)
        return curve.then(old.above(high)) if old.grid[-1] > high else curve

    def _q_values(self, mt: int, binding: float, excitation: float) -> dict[str, float]:
        """QM leaves the product in its ground state, and QI in the state that is reached."""
        if mt == INELASTIC or mt in self.starts:
            level = (self._nucleus.levels or ())[max(mt - LEVEL_ZERO, 1) - 1]
            return {"QM": excitation, "QI": -level.energy, "LR": 0}
        released = {CAPTURE: binding, FISSION: FISSION_ENERGY}.get(mt, 0.0)
        return {"QM": released, "QI": released, "LR": 0}
