"""One run: where its result goes, and how the result is made."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.deck.loading import Deck
from bmcfit.deck.sources import locate
from bmcfit.errors import InputError, Position
from bmcfit.experiments.assemble import Assembly, assemble
from bmcfit.experiments.energy.accuracy import MAX_ERROR, MAX_SURFACE_ERROR
from bmcfit.experiments.reweighting import reweighted
from bmcfit.inference.posterior import GoodnessOfFit
from bmcfit.results import storage
from bmcfit.results.record import Result
from bmcfit.workflow.engine import Progress, Solved, Solver, solve_plainly
from bmcfit.workflow.execution import Execution
from bmcfit.workflow.study import Study, prepare


def run_study(
    study: Study, progress: Progress = None, execution: Execution | None = None
) -> Result:
    """Solve, predict and gather the result, which is not written."""
    with engage(study, execution or Execution()) as (study, solver):
        return solve_study(solver, study, prepare(study), progress)


def engage(study: Study, execution: Execution) -> AbstractContextManager[tuple[Study, Solver]]:
    """The study with a model that can run, and the way to solve it. Both hold within the block."""
    if study.design.model.model.runs_code:
        from bmcfit.workflow.own.engage import engage_code

        return engage_code(study, execution)
    if execution.jobs == 1:
        return nullcontext((study, solve_plainly))
    from bmcfit.workflow.pool import share_among

    return nullcontext((study, partial(solve_plainly, share=share_among(execution.jobs))))


def solve_study(solver: Solver, study: Study, assembly: Assembly, progress: Progress) -> Result:
    return solve_accurately(solver, study, assembly, progress)[1]


def solve_accurately(
    solver: Solver, study: Study, assembly: Assembly, progress: Progress
) -> tuple[Solved, Result]:
    """The answer on this assembly, or on a finer one if its interpolation proves too coarse."""
    solved = solve_reweighted(solver, study, assembly, progress)
    result = solved.result()
    errors, joint, design = result.diagnostics, result.joint, study.design
    focus = assembly.design.model.focus
    can_refine = design.model.model.smooth or focus is not None
    is_coarse = can_refine and not float(errors["interpolation_error"]) <= MAX_ERROR
    if not (is_coarse or float(errors.get("self_shielding_error", 0)) > MAX_SURFACE_ERROR):
        return solved, result
    # The energy grid was chosen for the prior and the surfaces for a least-squares fit, and the
    # answer lies far from those.
    if (surfaces := assembly.design.model.surfaces) is not None:
        design = design.with_surfaces(surfaces.refined(joint.mean, joint.std))
    if focus is not None:
        design = design.with_focus(focus.including(joint.mean, joint.std).finer())
    finer = assemble(design, joint.mean, solved.assembly.reference, assembly.problem.minima)
    solved = solve_reweighted(solver, study, finer, progress)
    return solved, solved.result()


def solve_reweighted(
    solver: Solver, study: Study, assembly: Assembly, progress: Progress
) -> Solved:
    """Solve, and do so again if the answer changes what relative uncertainties are taken of."""
    design, treatment = study.design, study.settings.nuisance
    if (focus := assembly.design.model.focus) is not None:
        # Predictions are made on panels for the same values.
        study = study._replace(design=design.with_focus(focus))
    runs_code = design.model.model.runs_code
    with study.root["solver"].blame():
        # These are sure to change, and least squares costs less than a second solution.
        if is_ready := design.needs_best_fit and not runs_code:
            start, known = assembly.reference.values, assembly.problem.minima
            if start is None:
                start = design.prior.mean if known is None else known[:, 0]
            assembly = reweighted(assembly, start, treatment)
        solved = solver(study, assembly, progress)
        misfit = solved.solution.misfit
        if is_ready and _is_same_minimum(assembly.reference.values, misfit):
            return solved
        revised = reweighted(solved.assembly, misfit.mean, treatment)
        if revised is solved.assembly:
            return solved
        return solver(study, assembly.referred_to(revised.reference), progress)


def _is_same_minimum(values: Array | None, misfit: GoodnessOfFit) -> bool:
    """To within a standard deviation, by which taking the priors as normal can move it."""
    std = standard_deviations(misfit.covariance)
    return values is not None and bool((np.abs(values - misfit.mean) < std).all())


def destination(deck: Deck, output: Path | None = None, folder: Path | None = None) -> Path:
    """Where the deck's result goes: `output`, into `folder`, or where the deck says.

    Raises InputError if it could not be written there.
    """
    node = deck.root.get("output")
    if output is not None:
        return _checked(output, deck)
    if folder is not None and deck.path is not None:
        return _checked(folder / f"{deck.path.stem}.h5", deck)
    if node is not None and not deck.from_result:
        with node.blame():
            return _checked(folder / locate(node).name if folder else locate(node), deck)
    if deck.path is None or deck.from_result:
        kind = "a result that is run again" if deck.from_result else "a deck with no file name"
        position = Position(str(deck.path or deck.root.position.file))
        raise InputError(f"{kind} needs -o, to name the new result", position)
    return _checked(deck.path.with_suffix(".h5"), deck)


def _checked(path: Path, deck: Deck) -> Path:
    if os.path.realpath(path) in map(os.path.realpath, deck.bases):
        raise InputError(f"will not replace {path}, which this deck extends")
    storage.check_destination(path)
    return path
