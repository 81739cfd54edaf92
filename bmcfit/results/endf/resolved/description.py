"""What an export of resolved resonances says of itself, in the tape's header and to the user."""

from collections.abc import Iterator, Sequence

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.errors import some_of
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import ELASTIC, FISSION
from bmcfit.formats.endf.level_lists import R_MATRIX_LIMITED
from bmcfit.formats.endf.resonance_parameters import PLACEHOLDER_WIDTH
from bmcfit.formats.endf.resonances import ENERGY
from bmcfit.inference.moments import thin
from bmcfit.results.endf.description import listed
from bmcfit.results.endf.resolved.evaluation import ResolvedEvaluation
from bmcfit.results.endf.resolved.extent import in_ev
from bmcfit.results.endf.resolved.integrals import CellIntegrals
from bmcfit.results.endf.resolved.interval_covariance import bare_sides, covered_sides
from bmcfit.results.endf.resolved.level_covariance import LevelBlock, LevelCovariances
from bmcfit.results.endf.subject import data_of

NOTABLE = 0.03
"""The relative error of a standard deviation that earns a warning."""
_ROUNDING = 0.1
"""The same for the shift of a value, in its standard deviations."""
_SAMPLES = 256
"""Both sides of the comparison take the same ones, so few are enough."""


def of_values(evaluation: ResolvedEvaluation, name: str, is_new: bool) -> Iterator[str]:
    """What MF2 and MF3 hold. The material `is_new` if there was no template."""
    nuclide, joint, extent = evaluation.nuclide, evaluation.joint, evaluation.extent
    _, measured = data_of(evaluation.design, nuclide.name)
    yield f"{name}, fitted to data on {', '.join(measured)} from {in_ev(extent.data)}."
    forms = sorted({each.fields["LRF"] for each in evaluation.parameters})
    given = [*evaluation.design.model.fixed, *joint.names]
    count = sum(nuclide.locate(each) is not None for each in given)
    radii = [each for each in given if each in nuclide.other_quantities and "radius" in each]
    yield (
        f"MF2 (LRF={', '.join(map(str, forms))}, {in_ev(extent.resolved)}): new values of "
        f"{' and of '.join([f'{count} parameters of levels', *radii])}."
    )
    if constant := evaluation.background(evaluation.mean):
        yield (
            f"MF3: elastic_background, on average {constant:.4g} b, is added to MT1 and MT2 from "
            f"{in_ev(extent.background)}."
        )
    if is_new:
        yield "The cross sections are zero above this range. Elastic scattering is isotropic."
        if FISSION in evaluation.reactions:
            yield "Warning: with no template it has no fission neutrons, at which BROADR stops."
    own = [*evaluation.of_levels, *evaluation.others]
    shifts = np.abs(evaluation.mean - joint.mean[:, 0])[own] / joint.std[own]
    if shifts.max(initial=0) > _ROUNDING:
        yield (
            f"Warning: the format's digits move {joint.names[own[shifts.argmax()]]} by "
            f"{shifts.max():.2g} standard deviations."
        )
    elastic = evaluation.cross_sections(evaluation.mean)[[*evaluation.reactions].index(ELASTIC)]
    if elastic.min() < 0:
        yield (
            f"Warning: elastic scattering is negative in places, as at "
            f"{evaluation.checked_energies[elastic.argmin()]:.7g} eV ({elastic.min():.2g} b). "
            "RECONR raises it to zero there."
        )


def of_side_effects(evaluation: ResolvedEvaluation, cells: CellIntegrals) -> Iterator[str]:
    """How far the fit changes the template's cross sections where it had no data."""
    (low, high), edges = evaluation.extent.data, cells.edges
    old, is_beyond = cells.of_template(), (edges[1:] <= low) | (high <= edges[:-1])
    change = relative(cells.linear[0] - old, old) * is_beyond
    row, cell = np.unravel_index(np.abs(change).argmax(), change.shape)
    if is_beyond.any():
        yield (
            f"Beyond the data, the largest change from the template is {change[row, cell]:+.2%}, "
            f"in {[*evaluation.reactions.values()][row]} from {edges[cell]:.4g} to "
            f"{edges[cell + 1]:.4g} eV."
        )


def of_old_levels(evaluation: ResolvedEvaluation, levels: LevelCovariances) -> Iterator[str]:
    """What became of the template's MF32."""
    replaced = kept = near = 0
    largest, (low, high) = 0.0, evaluation.extent.replaced
    members = zip(evaluation.parameters, levels.old, evaluation.fitted_indices, strict=True)
    for parameters, (matrix, _), (indices, _) in members:
        stds = np.sqrt(matrix.variances(len(parameters.values)))
        is_fitted = np.isin(np.arange(len(stds)), indices)
        energies = parameters.values[parameters.starts[parameters.owners]]
        is_kept = (stds > 0) & ~is_fitted
        replaced += int(np.count_nonzero(stds[indices]))
        kept += is_kept.sum()
        near += (is_kept & (low <= energies) & (energies <= high)).sum()
        correlations = relative(np.abs(matrix.values), stds[matrix.rows] * stds[matrix.columns])
        is_cut = is_fitted[matrix.rows] != is_fitted[matrix.columns]
        largest = max(largest, correlations[is_cut].max(initial=0))
    if replaced:
        cut = f", with their correlations of up to {largest:.2f} to others" if largest else ""
        yield f"Removed from MF32: the old covariances of {replaced} fitted parameters{cut}."
    if kept:
        yield (
            f"Kept in MF32: the covariances of {kept} parameters that were not fitted, {near} of "
            "them in the fitted range. They add to the posterior's."
        )
    if any(each.radius_uncertainties for each in levels.old):
        yield (
            "Removed from MF32: the old uncertainty of the scattering radius, which was fitted."
            if levels.has_free_radius
            else "Warning: MF32 keeps the template's uncertainty of the scattering radius, which "
            "may far outweigh the fit's. Free `scattering_radius` to replace it."
        )


def of_old_intervals(
    evaluation: ResolvedEvaluation, cleared: Sequence[int], orphans: Sequence[int]
) -> Iterator[str]:
    """What became of the template's MF33."""
    if cleared:
        yield (
            f"Removed from MF33: the covariances of {listed(cleared)} from "
            f"{in_ev(evaluation.extent.replaced)}, correlations included."
        )
    if kept := [in_ev(side) for side in covered_sides(evaluation)]:
        yield (
            f"Kept in MF33: the template's covariances from {', and from '.join(kept)}. The wings "
            "of the fitted levels add to those."
        )
    if orphans:
        lacking = "for which the template has no cross section or no variance"
        yield f"Removed from MF33: what refers to {listed(orphans)}, {lacking}."


def of_gaps(evaluation: ResolvedEvaluation, levels: LevelCovariances) -> Iterator[str]:
    """Where the tape will claim to know what nobody has given an uncertainty."""
    taped, extent, certain = evaluation.taped, evaluation.extent, []
    uncertain = []
    members = zip(evaluation.parameters, levels.kept, evaluation.fitted_indices, strict=True)
    for parameters, kept, (indices, _) in members:
        uncertain.append(kept.matrix.variances(len(parameters.values)) > 0)
        uncertain[-1][indices] = True
    bare = bare_sides(evaluation)
    outer = 0
    for label, places in taped.levels.items():
        values, known = taped.parameters(label), np.zeros(1, bool)
        for number, group, level in places:
            own = taped.ranges[number].groups[group].places[:, [level]]
            known = (
                known
                | uncertain[number][evaluation.parameters[number].indices(own, len(values))[:, 0]]
            )
        energy = [*values.values()][ENERGY]
        if extent.replaced.low <= energy <= extent.replaced.high:
            pairs = zip(values.items(), known, strict=True)
            certain += [name for (name, value), is_known in pairs if value and not is_known]
        elif not known.any() and PLACEHOLDER_WIDTH not in values.values():
            outer += any(side.low <= energy <= side.high for side in bare)
    if certain:
        yield (
            f"Warning: from {in_ev(extent.replaced)}, the tape has no uncertainty for what the fit "
            f"held fixed: {some_of(certain)}."
        )
    if outer:
        yield (
            f"Warning: outside {in_ev(extent.replaced)}, the tape has no uncertainty for {outer} "
            "of its levels, in MF32 or in MF33."
        )


def of_new_levels(evaluation: ResolvedEvaluation, blocks: Sequence[LevelBlock]) -> Iterator[str]:
    """What MF32 holds of the fit."""
    joint, holding = evaluation.joint, [each for each in blocks if each.places.size]
    if not holding:
        return
    places = np.concatenate([each.places for each in holding])
    yield f"MF32: the covariance of {len(set(places.tolist()))} fitted parameters."
    if evaluation.others:
        stds = np.sqrt(np.concatenate([np.diag(each.covariance) for each in holding]))
        shares = stds / joint.std[places]
        others = some_of([joint.names[place] for place in evaluation.others])
        yield (
            f"MF32 cannot correlate levels with {others}, so it holds their covariance at fixed "
            f"values of those. That leaves {joint.names[places[shares.argmin()]]} "
            f"{shares.min():.0%} of its uncertainty. MF33 holds the rest: use the two together."
        )
    if len(holding) > 1:
        yield f"MF32 lists fitted levels in {len(holding)} ranges, which it cannot correlate."
    forms = {each.fields["LRF"] for each in evaluation.parameters}
    if R_MATRIX_LIMITED in forms and FISSION in evaluation.reactions:
        yield (
            "Warning: for LRF=7 with fission, NJOY 2016's ERRORR gives wrong numbers for fission "
            "and the total from MF32. For it, export with --covariance mf33."
        )
    if any(channel.external for group in evaluation.taped.groups() for channel in group.channels):
        yield (
            "Warning: NJOY 2016's ERRORR stops at the MF32 of a range with a background R-matrix "
            "(KBK>0). For it, export with --covariance mf33."
        )
    if 1 in forms:
        yield (
            "Warning: NJOY 2016's ERRORR gives wrong numbers for correlated single-level "
            "resonances (LRF=1). For it, export with --covariance mf33."
        )


def of_digits(
    evaluation: ResolvedEvaluation,
    cells: CellIntegrals,
    blocks: Sequence[LevelBlock],
    factor: Array,
) -> Iterator[str]:
    """What the rounding of MF32 does to the uncertainties of the cross sections, if that shows."""
    slopes, error = cells.linear[1], 0.0
    whole = np.square(slopes @ evaluation.joint.root).sum(axis=2)
    for _, places, written in blocks:
        own, exact = slopes[..., places], factor[places] @ factor[places].T
        change = ((own @ (written - exact)) * own).sum(axis=2)
        error = max(error, np.abs(np.sqrt(1 + relative(change, whole)) - 1).max())
    if error > NOTABLE:
        yield (
            "Warning: the parameters are so closely correlated that MF32's digits change a cross "
            f"section's uncertainty by up to {error:.0%}. Fix some of them, or use "
            "--covariance mf33."
        )


def of_curvature(evaluation: ResolvedEvaluation, cells: CellIntegrals) -> Iterator[str]:
    """Whether a sampled posterior is too wide for the first order, to which covariances hold."""
    if evaluation.joint.samples is None or len(cells.groups) < 2:
        return
    samples, weights = thin(evaluation.joint.samples, _SAMPLES)
    first, last = cells.edges.searchsorted(cells.groups[[0, -1]])
    exact = np.zeros((*cells.linear[0].shape, len(weights)))
    exact[:, first:last] = cells(samples, slice(first, last))
    linear = cells.linear[1] @ (samples - evaluation.mean[:, None])
    true, found = (
        np.sqrt(np.square(each - (each @ weights)[..., None]) @ weights)
        for each in (cells.over(cells.groups, exact), cells.over(cells.groups, linear))
    )
    # A spread of a part in 10⁶ is the integrals' own error.
    errors = relative(found - true, true + 1e-6 * cells.over(cells.groups, cells.linear[0]))
    row, group = np.unravel_index(np.abs(errors).argmax(), errors.shape)
    if abs(errors[row, group]) > NOTABLE:
        yield (
            "Warning: covariances hold to first order, and this posterior is too wide for that. "
            f"The uncertainty of {[*evaluation.reactions.values()][row]} from "
            f"{in_ev(Span(*cells.groups[group : group + 2]))} is off by {errors[row, group]:+.0%}. "
            "Random files keep it."
        )
