"""A least-squares fit of a first deck, to set aside the data that all the rest refute.

A whole library holds slips of unit and method that no code marks, and one of them ends a run with
status 3. Such a set stays in the deck as a comment, for the evaluator to judge.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from bmcfit.errors import BmcfitError
from bmcfit.experiments.assemble import assemble
from bmcfit.experiments.discrepancy.analysis import analyse
from bmcfit.experiments.discrepancy.verdict import judge, suspects
from bmcfit.workflow.engine import solve_plainly
from bmcfit.workflow.run import solve_reweighted
from bmcfit.workflow.starter.candidates import THICK, Candidate
from bmcfit.workflow.starter.draft import Draft
from bmcfit.workflow.starter.measurements import ExperimentLines
from bmcfit.workflow.starter.selection import nuclides_of
from bmcfit.workflow.study import Study, prepare

_FEWEST_WITNESSES = 2
"""Other entries on the same reaction, without which it is not clear who is wrong."""
_MOST_LOST = 0.34
"""Of a reaction's entries. If more miss the model, the few that fit it are no better for that."""
_GROSS, _SIGNIFICANT = 3.0, 5.0
"""A factor, and a number of statistical standard deviations. A set that far off derails a fit."""
_ALIKE = {"elastic": "total", "scattering": "total", "absorption": "capture"}
"""Reactions that are mostly one and the same at these energies."""


def set_aside(draft: Draft, study: Study) -> Iterator[str]:
    """Move the refuted experiments to `draft.layout.refuted`, and warn of each."""
    layout = draft.layout
    if not any(_can_be_outvoted(section, draft) for section in layout.sections):
        return
    try:
        if _move(_gross_errors(study, draft), draft):
            study = draft.study()
        faults = _fit_the_rest(study, draft)
    except BmcfitError as error:
        faults = (f"a trial fit failed: {error.cause}",)
    for section, why in layout.refuted:
        yield f"{section.candidate.name} is set aside as a comment, since it {why}"
    advice = "To go on, mend or comment out the sets at fault"
    yield from (f"`run` will end with status 3, since {fault}. {advice}" for fault in faults)
    lost = {about for each, _ in layout.refuted for about in _about(each.candidate)}
    spared = (each for each in layout.sections if _about(each.candidate) & lost)
    if faults and len(layout.refuted) > 1 and any(_has_lost_many(each, draft) for each in spared):
        yield "so many sets on one reaction disagree that the model itself may fail there"


def _move(found: Mapping[str, str], draft: Draft) -> list[str]:
    """Set aside those of these experiments that the rest can outvote, and name them."""
    sections, moved = {each.candidate.name: each for each in draft.layout.sections}, []
    for name, why in found.items():
        if _can_be_outvoted(sections[name], draft):
            draft.layout.sections.remove(sections[name])
            draft.layout.refuted.append((sections[name], why))
            moved.append(name)
    return moved


def _gross_errors(study: Study, draft: Draft) -> dict[str, str]:
    """The sets whose ratio to the prior's cross sections is far from that of the median entry."""
    problem, sections = assemble(study.design).problem, draft.layout.sections
    values = problem.prior.mean[:, None]
    outputs = problem.model(values[problem.model_rows])
    ratios, errors = {}, {}
    for each, term in zip(study.design.experiments, problem.terms, strict=True):
        calculated = term.calculated(outputs, values).sum() or np.nan
        ratios[each.name] = each.measurement.value.sum() / calculated
        errors[each.name] = np.linalg.norm(each.measurement.uncertainty) / calculated
    found = {}
    for section in (each for each in sections if _can_be_outvoted(each, draft)):
        name, witnesses = section.candidate.name, _witnesses(section, draft)
        usual = np.median([ratios[name], *(ratios[each.name] for each in witnesses.values())])
        factor = ratios[name] / usual
        if abs(ratios[name] - usual) > _SIGNIFICANT * errors[name] and not (
            1 / _GROSS < factor < _GROSS
        ):
            found[name] = f"is {factor:.3g} times what the other entries find"
    return found


def _fit_the_rest(study: Study, draft: Draft) -> tuple[str, ...]:
    """Fit and set aside in turn. Returns the faults that the verdict still finds."""
    study = study._replace(settings=study.settings._replace(method="gls", nuisance="fit"))
    assembly = prepare(study)
    while True:
        solved = solve_reweighted(solve_plainly, study, assembly, None)
        assembly, misfit = solved.assembly, solved.solution.misfit
        analysis = analyse(assembly, misfit.mean)
        assert analysis is not None
        if not (moved := _move(suspects(assembly.design, analysis), draft)):
            return judge(assembly.design, misfit, analysis, accept_misfit=False).faults
        for name in moved:
            assembly = assembly.without([each.name for each in assembly.experiments].index(name))
        assembly = assembly._replace(problem=assembly.problem._replace(near=misfit.mean))
        study = study._replace(design=assembly.design)


def _can_be_outvoted(section: ExperimentLines, draft: Draft) -> bool:
    has_witnesses = len(_witnesses(section, draft)) >= _FEWEST_WITNESSES
    return draft.was_found(section) and has_witnesses and not _has_lost_many(section, draft)


def _has_lost_many(section: ExperimentLines, draft: Draft) -> bool:
    """Whether one more entry on its reaction would be too many to set aside."""
    own, refuted = section.candidate, (each.candidate for each, _ in draft.layout.refuted)
    lost = {own.entry, *(each.entry for each in refuted if _about(each) & _about(own))}
    return len(lost) > _MOST_LOST * len(lost | _witnesses(section, draft).keys())


def _witnesses(section: ExperimentLines, draft: Draft) -> dict[str, Candidate]:
    """A set of each other entry that measures the same reaction of the same nuclide."""
    own, others = section.candidate, (each.candidate for each in draft.layout.sections)
    return {c.entry: c for c in others if c.entry != own.entry and _about(c) & _about(own)}


def _about(candidate: Candidate) -> set[tuple[str, str]]:
    term = candidate.quantity.terms[0]
    # Self-indication tells mostly of the filter's total.
    reaction = "total" if candidate.quantity.kind in THICK else term.reaction
    return {(name, _ALIKE.get(reaction, reaction)) for name in nuclides_of(term)}
