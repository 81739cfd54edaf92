"""MF32: the covariance of the average parameters, where the format can hold it.

MF32 has one set of spacings and widths for the whole range, and no scattering radius.
"""

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.errors import InputError
from bmcfit.formats.endf import covariances, derived, unresolved
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC, FISSION, TOTAL
from bmcfit.formats.endf.tape import Material
from bmcfit.models.urr.endf_mapping import HIGHEST_ENDF_L, ToEndf, single_level
from bmcfit.models.urr.nucleus import fission_name
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.endf.spread import sample_count

LARGEST_ERROR = 1.5
"""The factor by which the cross-section uncertainties that follow from MF32 may be off."""
_ADVICE = "use --covariance mf33, which holds it all"


def add_parameter_covariance(evaluation: Evaluation, material: Material) -> float:
    """Write MF32 for the energy that serves best, and return the factor by which it is off."""
    _check_quantities(evaluation)
    spread, span = evaluation.spread, evaluation.span
    choices = [ToEndf(evaluation.subject.inputs, node[None]) for node in evaluation.nodes]
    error, index = min((_error(evaluation, each), index) for index, each in enumerate(choices))
    if error > LARGEST_ERROR:
        raise InputError(
            "MF32 has one set of widths for the whole range, so the cross-section uncertainties "
            f"would be off by a factor {error:.2g}: {_ADVICE}; or without --template, a "
            "narrower --energy-range"
        )
    to_endf = choices[index]
    parameters = to_endf.unresolved(spread.mean, *span)
    covered = unresolved.covariance_parameters(parameters)
    count = sample_count(to_endf(spread.mean)[:, covered].size)
    mean, factor = spread.propagate(lambda values: to_endf(values)[:, covered], count)
    rows = relative(factor, mean[..., None]).reshape(mean.size, -1)
    unresolved.put_covariance(material, parameters, covariances.semidefinite(rows))
    resonant = {TOTAL, ELASTIC, FISSION, CAPTURE}.intersection(evaluation.reactions.numbers)
    covariances.list_reactions(material, resonant)
    derived.complete_sums(material, evaluation.reactions.tabulated, span)
    return error


def _check_quantities(evaluation: Evaluation) -> None:
    if evaluation.spread.defect:
        raise InputError(
            "MF32 has no place for the defect of the model, nor for its correlation with the "
            f"parameters: {_ADVICE}"
        )
    subject = evaluation.subject
    nucleus, free = subject.inputs.nucleus, evaluation.design.model.free
    widths = [fission_name("width", state) for state in nucleus.fission]
    by_wave = (f"{kind}{wave}" for kind in ("S", "Gg") for wave in range(HIGHEST_ENDF_L + 1))
    held = {nucleus.source(name) for name in ("D0", *by_wave, *widths)}
    varies = dict(zip(free, evaluation.spread.varies, strict=True))
    if lost := [name for name in subject.quantities if varies.get(name) and name not in held]:
        raise InputError(f"MF32 has no place for the uncertainty of {', '.join(lost)}: {_ADVICE}")


def _error(evaluation: Evaluation, to_endf: ToEndf) -> float:
    """The worst factor between a true standard deviation and what a processing code would find."""
    nodes, reactions = evaluation.nodes, evaluation.reactions

    def from_parameters(values: Array) -> Array:
        ranges = (to_endf.unresolved(column[:, None], *evaluation.span) for column in values.T)
        return np.stack([single_level(each, nodes) for each in ranges], axis=-1)

    written = [mt for mt in (ELASTIC, CAPTURE, FISSION) if mt in reactions.numbers]
    rows = [reactions.numbers.index(mt) for mt in written]
    true = np.linalg.norm(evaluation.spread.linear(reactions.at(nodes))[1][rows], axis=2)
    found = np.linalg.norm(evaluation.spread.linear(from_parameters)[1][: len(rows)], axis=2)
    ratio = found[true > 0] / true[true > 0]
    if not ratio.all():
        raise InputError(f"MF32 would leave a cross section with no uncertainty at all: {_ADVICE}")
    return float(np.maximum(ratio, 1 / ratio).max(initial=1.0))
