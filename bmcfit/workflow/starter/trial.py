"""A least-squares fit of a first deck, to set aside the data that all the rest refute.

A whole library holds slips of unit and method that no code marks, and one of them ends a run with
status 3. Such a set stays in the deck as a comment, for the evaluator to judge.
"""

from collections.abc import Iterator

from bmcfit.errors import BmcfitError
from bmcfit.experiments.discrepancy.analysis import analyse
from bmcfit.experiments.discrepancy.verdict import judge, suspects
from bmcfit.workflow.engine import solve_plainly
from bmcfit.workflow.run import solve_reweighted
from bmcfit.workflow.starter.draft import Draft
from bmcfit.workflow.starter.measurements import ExperimentLines
from bmcfit.workflow.study import Study, prepare

_FEWEST_WITNESSES = 2
"""Other entries on the same quantity, without which it is not clear who is wrong."""


def set_aside(draft: Draft, study: Study) -> Iterator[str]:
    """Move the refuted experiments to `draft.layout.refuted`, and warn of each."""
    layout = draft.layout
    while any(_can_be_outvoted(section, draft) for section in layout.sections):
        try:
            faults, found = _fit(study)
        except BmcfitError as error:
            yield f"a trial fit failed, so `run` may fail too: {error.cause}"
            return
        sections = {each.candidate.name: each for each in layout.sections}
        refuted = [sections[name] for name in found if _can_be_outvoted(sections[name], draft)]
        if not refuted:
            yield from (f"`run` will end with status 3, since {fault}" for fault in faults)
            return
        for section in refuted:
            if _can_be_outvoted(section, draft):
                why = found[section.candidate.name]
                layout.sections.remove(section)
                layout.refuted.append((section, why))
                yield f"{section.candidate.name} is set aside as a comment, since it {why}"
        study = draft.study()


def _fit(study: Study) -> tuple[tuple[str, ...], dict[str, str]]:
    """The verdict's faults, and what is wrong with each experiment that causes one."""
    settings = study.settings._replace(method="gls", nuisance="fit")
    study = study._replace(settings=settings)
    solved = solve_reweighted(solve_plainly, study, prepare(study), None)
    design, misfit = solved.assembly.design, solved.solution.misfit
    analysis = analyse(solved.assembly, misfit.mean)
    assert analysis is not None
    return judge(design, misfit, analysis, False).faults, suspects(design, analysis)


def _can_be_outvoted(section: ExperimentLines, draft: Draft) -> bool:
    own = section.candidate
    others = (each.candidate for each in draft.layout.sections)
    witnesses = {each.entry for each in others if each.quantity.terms == own.quantity.terms}
    return draft.was_found(section) and len(witnesses - {own.entry}) >= _FEWEST_WITNESSES
