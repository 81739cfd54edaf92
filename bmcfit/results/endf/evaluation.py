"""The tapes of one nuclide: the posterior mean with its covariance, or random draws."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf import covariances, derived, unresolved
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import ABSORPTION, ELASTIC, TOTAL
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.writing import rounded, with_texts, write_material
from bmcfit.inference.draws import square_root
from bmcfit.models.urr.endf_mapping import ToEndf
from bmcfit.results.endf import grids
from bmcfit.results.endf.proof import Tables, prove
from bmcfit.results.endf.reactions import Reactions
from bmcfit.results.endf.spread import Spread, check_finite
from bmcfit.results.endf.subject import Subject
from bmcfit.results.record import Result

_DRAWS_AT_ONCE = 64
_SAMPLES_FOR_MEAN = 4096
_ABOVE_THRESHOLD = 1 + np.geomspace(1e-6, 0.1, 11)
_SAMPLED_EVERY = 5
"""The samples are run at every so many of MF33's energies."""
_MINOR_REACTIONS = 0.1
"""Of the total's standard deviation. Reactions below this add under 0.5% to it, even if they are
uncertain by 100%."""


class Evaluation:
    """A fit within `span`, and `material` without its own data for that span."""

    def __init__(
        self, result: Result, design: Design, subject: Subject, material: Material, span: Span
    ) -> None:
        nucleus = subject.inputs.nucleus
        self.subject, self.span, self.spread = subject, span, Spread(result, design, nucleus.name)
        defect = self.spread.defect
        self._step = defect.length / grids.NODES_PER_LENGTH if defect else np.inf
        self.raised = 0
        """How many of the random tapes so far had a negative cross section raised to zero."""
        self.design, self._material = design, material.copy()
        self.had_absorption = (3, ABSORPTION) in material.places
        """RECONR adds this redundant reaction to the total, so it is left out."""
        self._material.remove(3, ABSORPTION)
        self.reactions = Reactions(design.model, defect, nucleus, span, self._material)
        self.reactions.put_angular_distributions(self._material)
        self.orphans = covariances.remove_orphans(self._material)
        had = {32: unresolved.remove_covariance(self._material), 33: 33 in material.files}
        self.cleared = [file for file in had if had[file]]
        """The files from which old covariances were taken."""
        covariances.remove_range(self._material, self.reactions.numbers, span)
        self.nodes = grids.nodes(span, self.reactions.starts.values())
        self._to_endf = ToEndf(subject.inputs, self.nodes)
        self._check(self._at_mean(self.nodes))
        start = grids.nodes(span, self.reactions.breaks, self._step)
        self.energies = grids.linear_grid(start, self._at_mean)

    def mean(self, energies: Array) -> Array:
        """The posterior mean of the cross sections, (reactions, energies)."""
        few, ratios = self._mean_ratios
        factors = np.ones((len(ratios), len(energies)))
        for factor, ratio in zip(factors, ratios, strict=True):
            if (is_open := ratio > 0).any():
                factor[:] = np.interp(energies, few[is_open], ratio[is_open])
        return self.reactions.scaled(self._at_mean(energies), energies, factors)

    def filled(self, values: Array, cross_sections: Array) -> Material:
        """The material with MF2 for these values (p, 1), and with these cross sections in MF3."""
        self._check(cross_sections)
        material, binding = self._material.copy(), self.subject.inputs.mean("binding_energy")
        parameters = self._to_endf.unresolved(values[: self.spread.free], *self.span)
        unresolved.put_parameters(material, parameters)
        self.reactions.put(material, self.energies, cross_sections, binding)
        return material

    def add_cross_section_covariance(self, material: Material) -> Tables:
        """Write MF33, on intervals that fit the deck's groups if it can.

        Returns the relative variances that were written, at the middle of each interval.
        """
        breaks, groups = list(self.reactions.starts.values()), self.design.request.groups
        if groups is not None and len(groups.bounds) <= grids.MOST_INTERVALS / 2:
            breaks += rounded(groups.bounds).tolist()
        step = max(self._step, np.log(self.span.high / self.span.low) / grids.MOST_INTERVALS)
        bounds = grids.covariance_grid(grids.nodes(self.span, breaks, step), self._linear_factor)
        middles = (bounds[1:] + bounds[:-1]) / 2
        lumped = {mt for parts in covariances.lumps(material).values() for mt in parts}
        rows = zip(self.reactions.numbers, self._factor(middles), strict=True)
        factors = {mt: row for mt, row in rows if mt not in lumped and row.any()}
        if not factors:
            raise InputError("no quantity of this nuclide was free, so it has no covariance")
        dependent = self._dependent_on_kept(material)
        factors = {mt: row for mt, row in factors.items() if mt not in dependent}
        covariances.put_matrix(material, bounds, factors)
        self._derive(material, dependent)
        derived.complete_sums(material, self.reactions.tabulated, self.span)
        variances = {mt: np.square(row).sum(axis=1) for mt, row in factors.items()}
        return Tables(middles, self._no_variances(middles).values | variances)

    def tape(self, material: Material, header: Sequence[str], variances: Tables | None) -> bytes:
        """The tape of a material that was filled with the mean, once it has been read back."""
        tape, energies = write_material(material, header), grids.midpoints(self.energies)
        self._prove(tape, energies, self.mean(energies), variances)
        return tape

    def random_tapes(self, draws: Array, descriptions: Iterator[Sequence[str]]) -> Iterator[bytes]:
        """A tape for each column of `draws`, with no covariance in the span.

        They differ only in their numbers, so the first is read back for all.
        """
        self._material = with_texts(self._material)
        cross_sections, proven = self.reactions.at(self.energies), False
        if self.spread.defect and not self.spread.sampled:
            # The data fix only the sum of model and defect, so each has room to move far. GLS's
            # amplitudes offset the model to first order, and its curvature would be left over.
            cross_sections = self.spread.tangent(cross_sections)
        for start in range(0, draws.shape[1], _DRAWS_AT_ONCE):
            some = draws[:, start : start + _DRAWS_AT_ONCE]
            for values, own in zip(some.T, np.moveaxis(cross_sections(some), 2, 0), strict=True):
                if self.spread.defect and (own < 0).any():
                    own = self.reactions.non_negative(own, self.energies)
                    self.raised += 1
                tape = write_material(self.filled(values[:, None], own), next(descriptions))
                if not proven:
                    self._prove(tape, self.energies[:-1], own[:, :-1], None)
                    proven = True
                yield tape

    def _prove(
        self, tape: bytes, energies: Array, cross_sections: Array, variances: Tables | None
    ) -> None:
        rows = dict(zip(self.reactions.numbers, cross_sections, strict=True))
        fitted = Tables(energies, {mt: rows[mt] for mt in self.reactions.tabulated})
        prove(tape, self.span, fitted, variances or self._no_variances(energies))

    def _no_variances(self, energies: Array) -> Tables:
        return Tables(energies, dict.fromkeys(self.reactions.numbers, np.zeros(len(energies))))

    def _dependent_on_kept(self, material: Material) -> list[int]:
        """The reactions that owe part of their uncertainty to the template's kept ones.

        These are elastic scattering, out of which the kept reactions come, and sums but the total.
        """
        kept, numbers = self.reactions.kept, self.reactions.numbers
        if not derived.shares_of_sum(material, kept, self.span):
            return []
        _, factor = self.spread.linear(self.reactions.at(self.energies))
        total_std = np.linalg.norm(factor[numbers.index(TOTAL)], axis=1)
        kept_sum = sum(curve(self.energies) for curve in kept.values())
        if (kept_sum <= _MINOR_REACTIONS * total_std).all():
            return []
        sums = (mt for mt in self.reactions.tabulated if mt != TOTAL)
        return [ELASTIC, *(mt for mt in sums if kept.keys() & derived.parts_of(material, mt))]

    def _derive(self, material: Material, reactions: Sequence[int]) -> None:
        """Give each of `_dependent_on_kept` the covariance that follows from the others'."""
        for piece in derived.pieces(material, self.span):
            for mt in reactions:
                if mt == ELASTIC:
                    others = derived.parts_of(material, TOTAL) - {ELASTIC}
                    shares = derived.shares_of_sum(material, others, piece)
                    shares = {other: -share for other, share in shares.items()}
                    shares[TOTAL] = float(derived.is_uncertain(material, TOTAL, piece))
                else:
                    shares = derived.shares_of_sum(material, derived.parts_of(material, mt), piece)
                derived.derive(material, mt, piece, shares)

    @cached_property
    def _mean_ratios(self) -> tuple[Array, Array]:
        """A few energies, and at each the mean cross sections over those at the mean parameters.

        The ratio is near 1 and varies slowly, so that it can be interpolated.
        """
        above_thresholds = np.outer([*self.reactions.starts.values()], _ABOVE_THRESHOLD)
        few = grids.nodes(self.span, self.reactions.starts.values(), self._step)
        few = np.union1d(few, above_thresholds.clip(*self.span))
        mean, _ = self.spread.propagate(self.reactions.at(few), _SAMPLES_FOR_MEAN)
        return few, relative(mean, self._at_mean(few))

    def _at_mean(self, energies: Array) -> Array:
        return self.reactions.at(energies)(self.spread.mean)[..., 0]

    def _factor(self, energies: Array) -> Array:
        """Of the posterior's relative covariance, (reactions, energies, rank).

        What samples add to the first order is small and smooth between thresholds, so they are run
        at every few energies only.
        """
        linear = self._linear_factor(energies)
        if not self.spread.sampled:
            return linear
        opening = energies.searchsorted([*self.reactions.starts.values(), np.inf])
        chosen = np.r_[0 : len(energies) : _SAMPLED_EVERY, opening - 1, opening]
        chosen = np.unique(chosen.clip(0, len(energies) - 1))
        mean, factor = self.spread.propagate(self.reactions.at(energies[chosen]))
        size, rest = linear.shape[2], relative(factor, mean[..., None])
        rest[..., :size] -= linear[:, chosen]
        # The same covariance, in no more columns than it has rows.
        samples = rest[..., size:].reshape(mean.size, -1)
        few = square_root(samples @ samples.T).reshape(*mean.shape, -1)
        hats = [np.interp(energies, energies[chosen], unit) for unit in np.eye(len(chosen))]
        interpolation = np.transpose(hats)  # (energies, chosen)
        whole = interpolation @ np.dstack([rest[..., :size], few])
        whole[..., :size] += linear
        return np.where(linear.any(axis=2, keepdims=True), whole, 0.0)

    def _linear_factor(self, energies: Array) -> Array:
        """Of the relative covariance to first order, (reactions, energies, p)."""
        value, factor = self.spread.linear(self.reactions.at(energies))
        return relative(factor, value[..., None])

    def _check(self, cross_sections: Array) -> None:
        check_finite(cross_sections)
        rows = zip(self.reactions.numbers, cross_sections, strict=True)
        negative = [mt for mt, row in rows if (row < 0).any()]
        if ELASTIC in negative and self.reactions.kept:
            raise InputError("the template's other reactions add up to more than the fitted total")
        if negative:
            raise InputError(f"this fit's mean cross section is negative in MT{negative[-1]}")
