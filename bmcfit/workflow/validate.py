"""Leaving out each experiment in turn: whether the rest predict it, and what it does."""

from functools import partial

from bmcfit.errors import InputError, ModelError, SolverError
from bmcfit.experiments.assemble import Assembly
from bmcfit.results.predictions import propagate_formulas, requested_formulas
from bmcfit.results.validation import CrossValidation, WithoutOne, without_one
from bmcfit.workflow.build import with_fitted_defect
from bmcfit.workflow.engine import Progress, Solver
from bmcfit.workflow.execution import Execution
from bmcfit.workflow.run import engage, solve_accurately, solve_reweighted
from bmcfit.workflow.study import Study, prepare


def validate(
    study: Study, progress: Progress = None, execution: Execution | None = None
) -> CrossValidation:
    """Solve with the deck's settings: once whole, and once without each experiment.

    A misfit is what is being looked into, so it is accepted.
    """
    count = len(study.design.experiments)
    if not count:
        raise study.root["experiments"].key_error("there is no experiment to leave out")
    study = study._replace(settings=study.settings._replace(accept_misfit=True))

    def advance(done: int, fraction: float) -> None:
        if progress:
            progress((done + fraction) / (count + 1))

    with engage(study, execution or Execution()) as (study, solver):
        assembly = prepare(study)
        whole, result = solve_accurately(solver, study, assembly, partial(advance, 0))
        # An emulator that was trained on all the data does not serve without some of them.
        problem = whole.assembly.problem._replace(near=result.joint.mean)
        if study.design.model.model.emulate:
            problem = problem._replace(model=assembly.problem.model)
        assembly, answers = whole.assembly._replace(problem=problem), []
        for index in range(count):
            rest, told = assembly.without(index), partial(advance, index + 1)
            answers.append(_answer(solver, study._replace(design=rest.design), rest, told))
    return CrossValidation(result, tuple(answers))


def _answer(solver: Solver, study: Study, assembly: Assembly, progress: Progress) -> WithoutOne:
    try:
        solved = solve_reweighted(solver, study, assembly, progress)
        posterior, predicted = solved.solution.posterior, None
        if formulas := requested_formulas(study.design.request):
            design, whole = with_fitted_defect(solved.study, solved.assembly, posterior)
            predicted = propagate_formulas(design, whole, formulas)[0]
    except (InputError, SolverError, ModelError) as error:
        return WithoutOne(None, None, (error.cause.removeprefix("solver: "),))
    return without_one(posterior, study.design.n, predicted)
