"""The linear model at a run's answer, from which follow the verdict and who disagrees."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.assemble import Assembly
from bmcfit.experiments.discrepancy.unstated import Unstated, linearise, unstated_at
from bmcfit.experiments.expression import response
from bmcfit.inference.discrepancy.agreement import Agreement, agreement
from bmcfit.inference.discrepancy.linear import LinearFit
from bmcfit.inference.least_squares.displacement import joint_mode


class Analysis(NamedTuple):
    unstated: Unstated
    """It has no effects if the deck asks for none."""
    fit: LinearFit
    """With θ fitted too."""
    agreement: Agreement
    scales: tuple[float, ...] = ()
    """Where sizes were learned: what 100% more cross section would do to each experiment's points,
    as a norm in their uncertainties. For a thin sample's transmission that is far less than t."""

    def under(self, treatment: str, n: int) -> LinearFit:
        """The fit with θ held, unless this treatment fits it."""
        if treatment == "fit" or n == len(self.unstated.values):
            return self.fit
        equations = self.fit.equations
        return LinearFit(equations, self.unstated.sizes.std(equations.data), n)


@np.errstate(all="ignore")
def analyse(assembly: Assembly, best_fit: Array) -> Analysis | None:
    """Near the least-squares minimum `best_fit` (d,). None if there are no experiments."""
    problem, experiments = assembly.problem, assembly.experiments
    if not experiments:
        return None
    if not problem.prior.inside(best_fit[:, None]).all():
        best_fit = joint_mode(problem, best_fit)
    unstated = assembly.reference.unstated or unstated_at(
        problem, assembly.scope, experiments, None, best_fit
    )
    fit = unstated.sizes.fit(linearise(problem, experiments, unstated))
    scales = (_scale(assembly, unstated, index) for index in range(len(experiments)))
    found = agreement(fit, unstated.sizes, unstated.trends)
    return Analysis(unstated, fit, found, tuple(scales) if unstated.sizes.pools else ())


def _scale(assembly: Assembly, unstated: Unstated, index: int) -> float:
    experiment, scope, outputs = assembly.experiments[index], assembly.scope, unstated.outputs
    weights = 1 / experiment.measurement.uncertainty
    whole = float(np.linalg.norm(weights * unstated.calculated[index]))
    if not experiment.observable.axis:
        return whole
    # Each reaction alone, as for a ratio, and all together, as for a mixture.
    reactions = experiment.observable.reactions
    changes = np.vstack([np.zeros((len(reactions), len(outputs))), outputs])
    for change, reaction in zip(changes, reactions, strict=False):
        own = scope.nodes(reaction)
        change[own] = outputs[own]
    moves = response(experiment.calculated(scope), outputs, changes, unstated.values)
    return float(np.linalg.norm(weights[:, None] * moves, axis=0).max())
