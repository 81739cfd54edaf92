"""The export of a fit of resolved resonances."""

from collections.abc import Iterator, Sequence

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf import covariances
from bmcfit.formats.endf.covariances import FactorRows
from bmcfit.formats.endf.curves import TOTAL
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.writing import rounded, with_texts, write_material
from bmcfit.models.nuclides import Target, look_up
from bmcfit.models.resolved.model import ResolvedModel
from bmcfit.models.tapes import nuclide_of
from bmcfit.results.endf.base import blank_material
from bmcfit.results.endf.description import of_fit
from bmcfit.results.endf.options import EndfOptions
from bmcfit.results.endf.plan import ExportPlan, MeanTape
from bmcfit.results.endf.proof import fault_in_factors, read_back
from bmcfit.results.endf.resolved import description, interval_covariance, template
from bmcfit.results.endf.resolved.evaluation import ResolvedEvaluation
from bmcfit.results.endf.resolved.extent import fitted_or_predicted, in_ev
from bmcfit.results.endf.resolved.integrals import CellIntegrals
from bmcfit.results.endf.resolved.level_covariance import LevelCovariances, split_root
from bmcfit.results.record import Result


class ResolvedPlan(ExportPlan[ResolvedEvaluation]):
    range_name = "Resolved"
    _needs_variance = ("mf32", "mf33")

    def __init__(self, result: Result, design: Design, options: EndfOptions) -> None:
        assert isinstance(design.model.model, ResolvedModel)
        self._nuclides = design.model.model.resolved
        self._notes: dict[str, list[str]] = {}
        self._levels: dict[str, LevelCovariances] = {}
        self._cells: dict[str, CellIntegrals] = {}
        self._reactions: dict[str, list[int]] = {}
        if not (options.covariance or options.random):
            options = options._replace(covariance="mf32")
        super().__init__(result, design, options)

    def mean_tapes(self) -> Iterator[MeanTape]:
        factors = {
            key: interval_covariance.interval_factor(each, self._cells[key], self.joint.root)
            for key, each in self.evaluations.items()
            if self._options.kind == "mf33"
        }
        for key in self.chosen:
            members = [key, *self.partners(key)] if factors else []
            yield self._mean_tape(key, [factors[each] for each in members])

    def _mean_tape(self, key: str, factors: list[FactorRows]) -> MeanTape:
        """The `factors` are those of --covariance mf33, the nuclide's own first."""
        evaluation, levels, cells = self.evaluations[key], self._levels[key], self._cells[key]
        material, kind = evaluation.filled(evaluation.mean), self._options.kind
        notes = [*self._notes[key]]
        if kind == "mf32":
            of_levels, shared = split_root(evaluation)
            blocks = levels.put(material, of_levels)
            notes += description.of_new_levels(evaluation, blocks)
            notes += description.of_digits(evaluation, cells, blocks, of_levels)
            if shared.size:
                rest = interval_covariance.interval_factor(evaluation, cells, shared)
                parts = {mt: rows for mt, rows in rest.rows.items() if mt != TOTAL}
                factors = [rest._replace(rows=parts)]
            interval_covariance.derive_total(evaluation, material, self._reactions[key])
        else:
            blocks = levels.put(material, None)
        if factors and factors[0].rows:
            covariances.put_matrix(material, factors[0], factors[1:])
            notes.append(f"MF33: covariances on {len(factors[0].middles)} intervals.")
            for other in self.partners(key) if kind == "mf33" else ():
                notes.append(f"MF33: covariances with {other} (MAT {self.evaluations[other].mat}).")
        if kind == "none":
            notes.append(f"No covariances of the fit, from {in_ev(evaluation.extent.replaced)}.")
        else:
            interval_covariance.complete(evaluation, material, self._reactions[key])
            notes += description.of_curvature(evaluation, cells)
            notes += description.of_gaps(evaluation, levels)
        notes += self.of_correlations(key)
        tape = write_material(material, [*of_fit(self._result, self.range_name), *notes, ""])
        read_back(
            tape,
            lambda found: (
                evaluation.fault(found, evaluation.mean)
                or levels.fault(found, blocks)
                or fault_in_factors(found, evaluation.extent.replaced, factors)
            ),
        )
        return MeanTape(key, notes, tape)

    def of_draws(self, key: str) -> list[str]:
        return [*self._notes[key], *description.of_gaps(self.evaluations[key], self._levels[key])]

    def random_tapes(
        self, key: str, draws: Array, descriptions: Iterator[Sequence[str]], report: list[str]
    ) -> Iterator[bytes]:
        """They differ only in their numbers, so the first is read back for all."""
        evaluation = self.evaluations[key]
        evaluation.template = with_texts(evaluation.template)
        for index, draw in enumerate(draws.T):
            yield self._random_tape(key, evaluation.rounded(draw), next(descriptions), index == 0)

    def _random_tape(self, key: str, values: Array, header: Sequence[str], check: bool) -> bytes:
        evaluation, levels = self.evaluations[key], self._levels[key]
        material = evaluation.filled(values)
        blocks = levels.put(material, None)
        tape = write_material(material, header)
        if check:
            read_back(
                tape, lambda found: evaluation.fault(found, values) or levels.fault(found, blocks)
            )
        return tape

    def _target_of(self, key: str) -> Target:
        nuclide = self._nuclides[key]
        if nuclide.target is not None:
            return nuclide.target
        assert nuclide.material is not None
        name = nuclide_of(nuclide.material)
        return look_up(name) if name else Target(nuclide.awr, nuclide.material.mass_number, None)

    def _default_templates(self) -> dict[str, Material]:
        return {key: each.material for key, each in self._nuclides.items() if each.material}

    def _evaluation(self, key: str, is_needed: bool) -> ResolvedEvaluation:
        nuclide, target = self._nuclides[key], self._target_of(key)
        wanted = self._options.energy_range
        if wanted and not 0 <= wanted[0] < wanted[1]:
            raise InputError(f"{wanted[0]:g} to {wanted[1]:g} eV is no range of energies")
        top = float(rounded(np.array((wanted or fitted_or_predicted(self._design, key))[1])))
        material = given = self._template(key)
        if material is None:
            material = blank_material(
                target, self.names[key], bool(nuclide.prefix), self._numbers.get(key)
            )
            material = template.with_table(material, nuclide, target, top)
        taped = template.prepared(material, nuclide, target)
        evaluation = ResolvedEvaluation(self.joint, self._design, nuclide, taped, wanted)
        # What the format cannot hold is refused before any work on the covariances.
        evaluation.filled(evaluation.mean)
        self._cells[key] = cells = CellIntegrals(evaluation)
        self._levels[key] = levels = LevelCovariances(evaluation)
        reactions = interval_covariance.resonant_reactions(evaluation, self._options.kind != "mf33")
        orphans = covariances.remove_orphans(evaluation.template)
        cleared = interval_covariance.clear(evaluation, evaluation.template, reactions)
        self._reactions[key] = reactions
        self._notes[key] = [
            *description.of_values(evaluation, self.names[key] or key, is_new=given is None),
            *(description.of_side_effects(evaluation, cells) if given else ()),
            *description.of_old_levels(evaluation, levels),
            *description.of_old_intervals(evaluation, cleared, orphans),
        ]
        return evaluation
