"""What a result says of the resonance scatter, the unrecognized uncertainties and the defect."""

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.experiments.design import Design
from bmcfit.experiments.discrepancy.analysis import Analysis
from bmcfit.experiments.discrepancy.smooth import bumps
from bmcfit.experiments.discrepancy.unstated import Unstated
from bmcfit.inference.posterior import PosteriorEstimate
from bmcfit.results.record import FittedDefect, Result, UnrecognizedErrors

_CURVE_POINTS_PER_BUMP = 6


def with_unstated(
    result: Result,
    design: Design,
    unstated: Unstated,
    posterior: PosteriorEstimate,
    analysis: Analysis | None,
) -> Result:
    """The `posterior` holds the defect's amplitudes after the variables."""
    if analysis and any(each.unrecognized.is_asked for each in design.experiments):
        result = result._replace(unrecognized=_unrecognized(analysis))
    if unstated.defect is not None:
        result = result._replace(defect=_defect(design, unstated, posterior))
    if unstated.scatter is not None:
        pairs = zip(result.experiments.items(), unstated.scatter.variances, strict=True)
        experiments = {name: each._replace(scatter=np.sqrt(own)) for (name, each), own in pairs}
        result = result._replace(experiments=experiments)
    reactions, groups = design.request.reactions, design.request.groups
    if design.model.model.has_scatter and result.multigroup and groups:
        from bmcfit.experiments.discrepancy.scatter import scatter_of_groups

        matrix = scatter_of_groups(design.model, [*reactions.values()], groups, unstated.values)
        result = result._replace(multigroup=result.multigroup._replace(scatter_covariance=matrix))
    return result


def _unrecognized(analysis: Analysis) -> UnrecognizedErrors:
    """A shape's size is the root mean square of its tilt's and its bends', by what each adds."""
    unstated, fit = analysis.unstated, analysis.fit
    data, sizes = fit.equations.data, unstated.sizes
    std = np.pad(sizes.std(data), (len(data.latent), 0))
    amplitudes = len(data.latent) + (unstated.defect.amplitude_count if unstated.defect else 0)
    found = []
    for levels, (rows, changes) in zip(unstated.levels, unstated.columns, strict=True):
        is_shape = (rows >= amplitudes) & ~np.isin(rows, levels)
        squares = np.where(is_shape, (changes**2).sum(axis=0), 0)
        # A measurement and its part both add to the same shape.
        shape = relative(squares @ std[rows] ** 2 * len(levels), squares.sum())
        variance = fit.covariance[np.ix_(levels, levels)].sum()
        found.append([std[levels] @ std[levels], shape, fit.mean[levels].sum(), variance])
    normalization, shape, offset, variance = np.array(found, float).T
    return UnrecognizedErrors(
        normalization**0.5, shape**0.5, sizes.scatter(data), offset, variance**0.5
    )


def _defect(design: Design, unstated: Unstated, posterior: PosteriorEstimate) -> FittedDefect:
    defect, d = unstated.defect, len(design.names)
    assert defect is not None
    mean, covariance = posterior.moments.mean[d:], posterior.moments.covariance[:, d:]
    energy = np.geomspace(*defect.span, _CURVE_POINTS_PER_BUMP * len(defect.centres))
    shapes = bumps(np.log(energy), defect.centres, defect.length).T
    parts = [defect.amplitudes(reaction) for reaction in defect.reactions]
    variances: list[Array] = [np.vecdot(shapes @ covariance[d:][p, p], shapes) for p in parts]
    return FittedDefect(
        reactions=tuple(map(design.model.model.label, defect.reactions)),
        size=unstated.sizes.values[: len(parts)],
        length=defect.length,
        centres=defect.centres,
        reference=unstated.values,
        mean=mean,
        covariance=covariance[d:],
        cross_covariance=covariance[:d],
        energy=energy,
        curve=np.array([shapes @ mean[part] for part in parts]),
        curve_std=np.sqrt(variances),
    )


def fitted_design(design: Design, result: Result) -> Design:
    """The design of a result's own deck, with the defect that `result.with_defect` belongs to."""
    if design.defect is None or result.defect is None:
        return design
    stored = design.defect._replace(centres=result.defect.centres)
    return design._replace(defect=stored.referred_to(design.model, result.defect.reference))
