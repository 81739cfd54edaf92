"""MF32: the covariance of the fitted levels, beside the template's own of all other parameters."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.formats.endf.level_lists import RangeParameters
from bmcfit.formats.endf.ranges import RESONANCES, Range, put_ranges, read_ranges
from bmcfit.formats.endf.resonance_covariance import (
    RangeCovariance,
    covariance_range,
    read_range_covariance,
)
from bmcfit.formats.endf.resonance_covariance_text import write_range_covariance
from bmcfit.formats.endf.tape import Material
from bmcfit.results.endf.resolved.evaluation import ResolvedEvaluation

_DIGITS_ERROR = 1e-4
"""Of a covariance that is read back, over its two standard deviations."""


class LevelBlock(NamedTuple):
    """What a range of MF32 holds of the fit."""

    indices: IntArray
    places: IntArray
    """Of the same parameters among the joint values."""
    covariance: Array
    """In the tape's digits."""


def split_root(evaluation: ResolvedEvaluation) -> tuple[Array, Array]:
    """Two factors, (P, P) and (P, k), whose covariances add up to the posterior's.

    MF32 cannot correlate levels with a radius or a background r. But x = x̄ + B (r − r̄) + ε, where
    ε is independent of r. The first factor is of ε, and the second of r with B r, for MF33.
    """
    root, others = evaluation.joint.root, evaluation.others
    _, sizes, axes = np.linalg.svd(root[others] / evaluation.joint.std[others, None], False)
    axes = axes[sizes > 1e-8]
    shared = root @ axes.T
    return root - shared @ axes, shared


class LevelCovariances:
    """The template's MF32, in which a fit takes the place of the parameters that it varied."""

    def __init__(self, evaluation: ResolvedEvaluation) -> None:
        self._evaluation, template = evaluation, evaluation.template
        self.old = [read_range_covariance(template, each) for each in evaluation.parameters]
        nuclide, names = evaluation.nuclide, {evaluation.joint.names[i] for i in evaluation.others}
        lowest = min(group.channels[0].wave for group in nuclide.groups())
        self.has_free_radius = any(
            f"{nuclide.prefix}scattering_radius{wave}" in names for wave in ("", lowest)
        )
        """If so, the template's uncertainty of the radius (DAP) is left out."""
        self.kept = [
            RangeCovariance(matrix.without(indices), () if self.has_free_radius else radii)
            for (matrix, radii), (indices, _) in zip(
                self.old, evaluation.fitted_indices, strict=True
            )
        ]

    def put(self, material: Material, factor: Array | None) -> list[LevelBlock]:
        """Into a `filled` material, with the fit's covariance if its `factor` (P, ...) is given."""
        evaluation, ranges, blocks = self._evaluation, list[Range](), []
        is_empty = True
        for index, parameters in enumerate(self._parameters(material)):
            (indices, places), kept = evaluation.fitted_indices[index], self.kept[index]
            rows = np.zeros((len(places), 0)) if factor is None else factor[places]
            varies = rows.any(axis=1)
            indices, places, rows = indices[varies], places[varies], rows[varies]
            source = covariance_range(evaluation.template, parameters.fields)
            is_untouched = (
                parameters.fields is evaluation.parameters[index].fields
                and not evaluation.fitted_indices[index][0].size
                and kept.radius_uncertainties == self.old[index].radius_uncertainties
            )
            is_empty &= not (indices.size or kept.matrix.values.size or kept.radius_uncertainties)
            if source and is_untouched:
                own, covariance = source, np.empty((0, 0))
            else:
                # Even if it is empty, since ERRORR pairs the ranges of MF2 and MF32 by their order.
                own, covariance = write_range_covariance(
                    evaluation.mat, parameters, kept, indices, rows @ rows.T
                )
            ranges.append(own)
            blocks.append(LevelBlock(indices, places, covariance))
        unresolved = [each for each in read_ranges(evaluation.template, 32) if each.unresolved]
        ranges = [] if is_empty and not unresolved else [*ranges, *unresolved]
        put_ranges(material, 32, ranges, bool(material.files[2][RESONANCES]["isotope"][0]["LFW"]))
        return blocks

    def fault(self, material: Material, blocks: list[LevelBlock]) -> str | None:
        """How a material that was read back fails to hold these blocks and the kept variances."""
        for parameters, block, kept in zip(
            self._parameters(material), blocks, self.kept, strict=True
        ):
            found, size = read_range_covariance(material, parameters).matrix, len(parameters.values)
            variances = kept.matrix.variances(size)
            variances[block.indices] = np.diag(block.covariance)
            if not np.allclose(found.variances(size), variances, rtol=_DIGITS_ERROR, atol=0):
                return "the variances in MF32 are not the fit's and the template's"
            scale = np.sqrt(np.outer(variances[block.indices], variances[block.indices]))
            correlation = found.dense(block.indices) / scale
            if not np.allclose(correlation, block.covariance / scale, rtol=0, atol=_DIGITS_ERROR):
                return "the correlations in MF32 are not the fit's"
            if not (np.linalg.eigvalsh(correlation) > 0).all():
                return "the fit's covariance in MF32 is not positive definite"
        return None

    def _parameters(self, material: Material) -> list[RangeParameters]:
        ranges = read_ranges(material, 2)
        return [
            RangeParameters(ranges[each.number].fields) for each in self._evaluation.taped.ranges
        ]
