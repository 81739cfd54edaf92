"""The tapes of one nuclide: the posterior mean, or random draws."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, blocks, relative
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf import covariances, unresolved
from bmcfit.formats.endf.covariances import FactorRows, Span
from bmcfit.formats.endf.curves import ABSORPTION, ELASTIC
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.writing import with_texts, write_material
from bmcfit.models.urr.endf_mapping import ToEndf
from bmcfit.results.endf import grids
from bmcfit.results.endf.proof import Tables, prove
from bmcfit.results.endf.reactions import Reactions
from bmcfit.results.endf.spread import JointSpread, Spread, check_finite, sample_count
from bmcfit.results.endf.subject import Subject

_DRAWS_AT_ONCE, _ENERGIES_AT_ONCE = 64, 256
_SAMPLES_FOR_MEAN = 4096
_SAMPLES_FOR_SHAPE = 256
_CORRECTED_EVERY = 5
"""On Ta-181, all samples at every energy moved the total by 0.002%, and a level by 0.07%."""
_ABOVE_THRESHOLD = 1 + np.geomspace(1e-6, 0.1, 11)


class Evaluation:
    """A fit within `span`, and `material` without its own data for that span."""

    def __init__(
        self, joint: JointSpread, design: Design, subject: Subject, material: Material, span: Span
    ) -> None:
        nucleus = subject.inputs.nucleus
        self.subject, self.span = subject, span
        self.spread = Spread(joint, nucleus.name, subject.quantities)
        defect = self.spread.defect
        self.step = defect.length / grids.NODES_PER_LENGTH if defect else np.inf
        """The most that a grid's energies may be apart in ln E."""
        self.mat: int = material.header["MAT"]
        self.in_template = 3 in material.files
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
        self._known: dict[float, Array] = {}
        self._check(self._at_mean(self.nodes))

    @cached_property
    def energies(self) -> Array:
        """Those of MF3."""
        start = grids.nodes(self.span, self.reactions.breaks, self.step)
        return grids.linear_grid(start, self._at_mean)

    @property
    def lumped(self) -> set[int]:
        """The reactions that the template gives a covariance only as part of a sum."""
        return {mt for parts in covariances.lumps(self._material).values() for mt in parts}

    def mean(self, energies: Array) -> Array:
        """The posterior mean of the cross sections, (reactions, energies)."""
        factors = _interpolated(energies, *self._mean_ratios)
        return self.reactions.scaled(self._at_mean(energies), energies, factors)

    def filled(self, values: Array, cross_sections: Array) -> Material:
        """The material with MF2 for these values (p, 1), and with these cross sections in MF3."""
        self._check(cross_sections)
        material, binding = self._material.copy(), self.subject.inputs.mean("binding_energy")
        parameters = self._to_endf.unresolved(values[: self.spread.free], *self.span)
        unresolved.put_parameters(material, parameters)
        self.reactions.put(material, self.energies, cross_sections, binding)
        return material

    def tape(
        self, material: Material, header: Sequence[str], factors: Sequence[FactorRows]
    ) -> bytes:
        """The tape of a material that was filled with the mean, once it has been read back.

        Its MF33 is that of the `factors`, of which its own come first.
        """
        tape, energies = write_material(material, header), grids.midpoints(self.energies)
        self._prove(tape, energies, self.mean(energies), factors)
        return tape

    def random_tapes(self, draws: Array, descriptions: Iterator[Sequence[str]]) -> Iterator[bytes]:
        """A tape for each column of the joint `draws`, with no covariance in the span.

        They differ only in their numbers, so the first is read back for all.
        """
        self._material = with_texts(self._material)
        cross_sections, proven = self.reactions.at(self.energies), False
        if self.spread.defect and not self.spread.sampled:
            # The data fix only the sum of model and defect, so each has room to move far. GLS's
            # amplitudes offset the model to first order, and its curvature would be left over.
            cross_sections = self.spread.tangent(cross_sections)
        for start in range(0, draws.shape[1], _DRAWS_AT_ONCE):
            some = draws[self.spread.rows, start : start + _DRAWS_AT_ONCE]
            for values, own in zip(some.T, np.moveaxis(cross_sections(some), 2, 0), strict=True):
                if self.spread.defect and (own < 0).any():
                    own = self.reactions.non_negative(own, self.energies)
                    self.raised += 1
                tape = write_material(self.filled(values[:, None], own), next(descriptions))
                if not proven:
                    self._prove(tape, self.energies[:-1], own[:, :-1], ())
                    proven = True
                yield tape

    def _prove(
        self, tape: bytes, energies: Array, cross_sections: Array, factors: Sequence[FactorRows]
    ) -> None:
        rows = dict(zip(self.reactions.numbers, cross_sections, strict=True))
        fitted = Tables(energies, {mt: rows[mt] for mt in self.reactions.tabulated})
        prove(tape, self.span, fitted, self.reactions.numbers, factors)

    @cached_property
    def _mean_ratios(self) -> tuple[Array, Array]:
        """A few energies, and at each the mean cross sections over those at the mean parameters.

        The ratio is near 1 and varies slowly, so that it can be interpolated. A few samples give
        its shape. Their error varies slowly too, so many samples correct it at fewer energies.
        """
        starts = [*self.reactions.starts.values()]
        few = grids.nodes(self.span, starts, self.step)
        few = np.union1d(few, np.outer(starts, _ABOVE_THRESHOLD).clip(*self.span))
        shape, _ = self.spread.propagate(self.reactions.at(few), _SAMPLES_FOR_SHAPE)
        opening = few.searchsorted(starts, "right")
        chosen = np.unique([*range(0, len(few), _CORRECTED_EVERY), *opening, len(few) - 1])
        count = min(sample_count(len(chosen) * len(shape)), _SAMPLES_FOR_MEAN)
        mean, _ = self.spread.propagate(self.reactions.at(few[chosen]), count)
        # By their places, since the energies crowd where the ratios change fast.
        places = np.arange(len(few), dtype=float)
        correction = _interpolated(places, places[chosen], relative(mean, shape[:, chosen]))
        return few, relative(shape * correction, self._at_mean(few))

    def _at_mean(self, energies: Array) -> Array:
        """(reactions, energies) at the mean parameters. The model is run once at each energy."""
        wanted = energies.tolist()
        new = np.array(sorted({*wanted} - self._known.keys()))
        for part in blocks(len(new), _ENERGIES_AT_ONCE):
            found = self.reactions.at(new[part])(self.spread.mean)[..., 0]
            self._known.update(zip(new[part].tolist(), found.T, strict=True))
        columns = [self._known[each] for each in wanted]
        return np.reshape(columns, (len(wanted), len(self.reactions.numbers))).T

    def _check(self, cross_sections: Array) -> None:
        check_finite(cross_sections)
        rows = zip(self.reactions.numbers, cross_sections, strict=True)
        negative = [mt for mt, row in rows if (row < 0).any()]
        if ELASTIC in negative and self.reactions.kept:
            raise InputError("the template's other reactions add up to more than the fitted total")
        if negative:
            raise InputError(f"this fit's mean cross section is negative in MT{negative[-1]}")


def _interpolated(energies: Array, known: Array, ratios: Array) -> Array:
    """Ratios (reactions, known) at other energies. One that is zero is of a closed reaction."""
    found = np.ones((len(ratios), len(energies)))
    for row, ratio in zip(found, ratios, strict=True):
        if (is_open := ratio > 0).any():
            row[:] = np.interp(energies, known[is_open], ratio[is_open])
    return found
