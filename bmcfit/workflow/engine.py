"""How a study is solved, whatever its model is."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from bmcfit.experiments.assemble import Assembly
from bmcfit.inference.posterior import Solution
from bmcfit.inference.problem import Share
from bmcfit.inference.solve import gls_settings, solve
from bmcfit.results.record import Result
from bmcfit.workflow.build import build_result
from bmcfit.workflow.study import Study

Progress: TypeAlias = Callable[[float], None] | None


class Solved(NamedTuple):
    """A solver's answer, with the model on which the rest of the result is to be calculated."""

    study: Study
    assembly: Assembly
    solution: Solution
    amendments: tuple[Callable[[Result], Result], ...] = ()
    """Applied to the result in turn. Each adds to it, or refuses it."""

    def result(self) -> Result:
        study = self.study
        if self.solution.skipped_sampling:
            study = study._replace(settings=gls_settings(study.settings))
        result = build_result(study, self.assembly, self.solution)
        for amend in self.amendments:
            result = amend(result)
        return result


Solver: TypeAlias = Callable[[Study, Assembly, Progress], Solved]


def solve_plainly(
    study: Study, assembly: Assembly, progress: Progress, share: Share | None = None
) -> Solved:
    return Solved(study, assembly, solve(assembly.problem, study.settings, progress, share))
