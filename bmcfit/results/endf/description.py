"""What an export says of itself, in the tape's header and to the user."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf import derived
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import LEVELS, NAMES
from bmcfit.formats.endf.tape import Material
from bmcfit.models.urr.endf_mapping import HIGHEST_ENDF_L
from bmcfit.results.endf.base import in_kev
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.record import Result


def of_fit(result: Result, range_name: str) -> Iterator[str]:
    """The method, the data and the posterior."""
    yield f"{range_name} range fitted with bmcfit {result.bmcfit_version}"
    if result.title:
        yield result.title
    if not result.converged:
        yield "THIS FIT DID NOT CONVERGE."
    yield f"Method {result.method}, nuisance parameters: {result.treatment}, seed {result.seed}."
    yield f"Chi-square {result.misfit.chi2:.1f} for {result.misfit.points} points."
    for name, experiment in result.experiments.items():
        points = len(experiment.measured)
        yield f" {name}: {experiment.observable}, {points} points, chi-square {experiment.chi2:.1f}"
    yield from _of_unstated(result)
    yield "Posterior means and standard deviations:"
    posterior, parameters = result.posterior, result.parameters
    rows = zip(parameters.names, posterior.mean, posterior.std, parameters.units, strict=True)
    for name, mean, std, unit in rows:
        # A resonance's energy may be known to more than six digits.
        digits = int(np.clip(np.log10(abs(mean) / std) + 3, 6, 12)) if mean and std else 6
        yield f" {name} = {mean:.{digits}g} +- {std:.3g} {unit}"
    if parameters.defaults:
        yield f"Defaults: {'; '.join(parameters.defaults)}."
    yield from (f"Warning: {warning}" for warning in result.warnings)


def _of_unstated(result: Result) -> Iterator[str]:
    if any(each.scatter is not None for each in result.experiments.values()):
        yield (
            "The fit allowed for the resonance scatter of each point. The cross sections are "
            "smooth averages, and their covariances leave that scatter out."
        )
    if errors := result.unrecognized:
        yield "Unrecognized uncertainties (normalization, shape, scatter):"
        sizes = zip(errors.normalization, errors.shape, errors.scatter, strict=True)
        for name, own in zip(result.experiments, sizes, strict=True):
            yield f" {name}: {', '.join(f'{size:.2%}' for size in own)}"


def of_defect(evaluation: Evaluation, result: Result) -> Iterator[str]:
    """The sizes of this nuclide's defect, and which files hold it."""
    own, fitted = evaluation.spread.defect, result.defect
    if own is None or fitted is None:
        return
    sizes = dict(zip(fitted.reactions, fitted.size, strict=True))
    label = evaluation.design.model.model.label
    each = ", ".join(f"{reaction.name} {sizes[label(reaction)]:.2%}" for reaction in own.reactions)
    yield (
        f"A defect of the model was fitted, with a correlation length of {own.length:g} in ln E "
        f"and these sizes: {each}. It is part of the cross sections and their uncertainties, and "
        "not of MF2."
    )


def of_contents(evaluation: Evaluation) -> Iterator[str]:
    """What was written, and what became of the template's data."""
    subject, reactions = evaluation.subject, evaluation.reactions
    yield (
        f"{subject.name or 'The target'} from {in_kev(evaluation.span)}, "
        f"fitted to data on {', '.join(subject.measured)}."
    )
    yield from _of_extrapolation(evaluation)
    yield f"MF3: {listed(reactions.tabulated)} at {len(evaluation.energies)} energies."
    waves = f", l <= {HIGHEST_ENDF_L}" if subject.inputs.nucleus.max_l > HIGHEST_ENDF_L else ""
    yield f"MF2: average parameters, for self-shielding only (LSSF=1{waves})."
    if reactions.new_scattering:
        yield f"MF4: {listed(reactions.new_scattering)} taken as isotropic."
    if not evaluation.in_template:
        yield "The cross sections are zero outside this range."
        if subject.inputs.nucleus.fission:
            yield "Warning: with no template it has no fission neutrons, at which BROADR stops."
        return
    if added := [mt for mt in reactions.tabulated if mt not in reactions.old]:
        yield f"New to the template, and zero outside the range: {listed(added)}."
    if reactions.kept:
        kept = sum(curve(evaluation.energies[:-1]) for curve in reactions.kept.values())
        yield (
            f"Kept from the template, and taken out of elastic: {listed(reactions.kept)} "
            f"(at most {np.max(kept):.2g} b)."
        )
    if lacking_levels := [mt for mt in reactions.kept if mt in LEVELS]:
        yield (
            f"Warning: the model lacks the template's inelastic scattering {listed(lacking_levels)}"
            ", which competes with capture in this range: add its levels to the deck."
        )
    for mt, error in reactions.wrong_sums.items():
        yield (
            f"Warning: the template's MT{mt} is off the sum of its parts by up to {error:.2g} b in "
            "this range. Processing codes add up the parts, so there it is now their sum."
        )
    if evaluation.had_absorption:
        yield "Removed from MF3: MT27, a sum that RECONR would add to the total beside its parts."
    if files := " and ".join(f"MF{file}" for file in evaluation.cleared):
        yield f"Removed from {files}: the covariances of what was replaced, correlations included."
    if evaluation.orphans:
        lacking = "for which the template has no cross section or no variance"
        yield f"Removed from MF33: what refers to {listed(evaluation.orphans)}, {lacking}."


def _of_extrapolation(evaluation: Evaluation) -> Iterator[str]:
    (low, high), fitted = evaluation.span, evaluation.subject.fitted
    sides = Span(low, min(fitted.low, high)), Span(max(fitted.high, low), high)
    if bare := [in_kev(side) for side in sides if side.high > side.low * (1 + 1e-6)]:
        yield (
            f"There were no data from {', nor from '.join(bare)}. There the cross sections follow "
            "from the model, and away from the data the defect is uncertain by its full size."
        )


def of_partners(partners: Sequence[Evaluation]) -> Iterator[str]:
    """The other nuclides with which MF33 has covariances, and which tapes of them it means."""
    for each in partners:
        kind = "in its template" if each.in_template else "without a template"
        yield (
            f"MF33: covariances with {each.subject.inputs.nucleus.name} (MAT {each.mat}), as this "
            f"result exports it {kind}, from {in_kev(each.span)}."
        )


def of_gaps(evaluation: Evaluation, material: Material) -> Iterator[str]:
    """Which reactions will show an uncertainty of zero outside the range, for want of one."""
    sides, listed_there = derived.outside(material, evaluation.span), material.files.get(33, ())
    gaps = [
        mt
        for mt in evaluation.reactions.tabulated
        if mt in listed_there and not any(derived.is_uncertain(material, mt, s) for s in sides)
    ]
    if gaps:
        yield f"The template has no MF33 for {listed(gaps)}, so it is zero outside this range."


def of_steps(
    evaluation: Evaluation, new: Array, bottom: Mapping[int, float], top: Mapping[int, float]
) -> Iterator[str]:
    """How the new cross sections (reactions, energies) meet the template's at the range's ends."""
    low, high = evaluation.span
    ends = (
        (f"Step at {low / 1e3:.7g} keV, from the template's average there:", bottom, 0),
        (f"Step at {high / 1e3:.7g} keV, from the template just above:", top, -1),
    )
    for heading, old, end in ends:
        yield heading
        for mt, row in zip(evaluation.reactions.numbers, new, strict=True):
            if mt in NAMES and old.get(mt, 0) > 0:
                change = row[end] / old[mt] - 1
                yield f" {NAMES[mt]:9} {old[mt]:8.5g} b to {row[end]:8.5g} b  {change:+.1%}"


def listed(reactions: Iterable[int]) -> str:
    """Such as MT1, 2, 51-54."""
    numbers = sorted(reactions)
    # Within a run of consecutive numbers, a number less its place stays the same.
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[mt for _, mt in run] for _, run in groups]
    parts = (f"{r[0]}-{r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs)
    return "MT" + ", ".join(parts)
