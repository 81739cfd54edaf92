"""Moves the surfaces of the self-shielding to where the posterior lies."""

import numpy as np

from bmcfit.arrays import standard_deviations
from bmcfit.experiments.assemble import Assembly, assemble
from bmcfit.experiments.reweighting import reweighted
from bmcfit.experiments.shielding.surface import Detail
from bmcfit.inference.least_squares.displacement import least_squares

_MOST_MOVES = 4


def centred(assembly: Assembly, treatment: str) -> Assembly:
    """Fit by least squares and move the surfaces there, until the fit stays within their steps."""
    values = assembly.design.prior.mean
    for _ in range(_MOST_MOVES):
        surfaces = assembly.design.model.surfaces
        assert surfaces is not None
        if assembly.design.needs_best_fit:
            # The last joint fit is a nearer start than one that has held θ.
            last = assembly.reference.values
            assembly = reweighted(assembly, values if last is None else last, treatment)
        try:
            _, values, covariance = least_squares(assembly.problem, treatment, values)
        except np.linalg.LinAlgError:
            break  # The solver meets the same, and says what to do.
        is_settled = surfaces.detail is not Detail.ROUGH and surfaces.is_centred_on(values)
        if is_settled or not np.isfinite(values + covariance.diagonal()).all():
            break
        moved = surfaces.around(values, standard_deviations(covariance))
        assembly = assemble(assembly.design.with_surfaces(moved), None, assembly.reference)
    return assembly
