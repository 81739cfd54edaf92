"""From a deck's experiments to the problem that a solver is given."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.design import Design
from bmcfit.experiments.discrepancy.unstated import Unstated
from bmcfit.experiments.energy.accuracy import Subsample, data_error, subsample
from bmcfit.experiments.energy.grid_choice import ScaledFormula, choose_grids
from bmcfit.experiments.energy.scope import NeededEnergies, Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.likelihood.choice import term_for
from bmcfit.experiments.likelihood.terms import ExperimentTerm
from bmcfit.inference.discrepancy.sizes import Sizes
from bmcfit.inference.problem import Problem

if TYPE_CHECKING:
    from bmcfit.experiments.discrepancy.coupling import DefectGivenResiduals
    from bmcfit.experiments.discrepancy.scatter import SharedScatter

Item = TypeVar("Item")

DRAWS = 12
"""Sets of parameters from the prior, besides its mean, on which the grids are tried."""


class Reference(NamedTuple):
    """The calculated values of which relative uncertainties are taken."""

    calculated: Mapping[str, Array]
    """(points,) by experiment. Any other experiment's are taken of its measured values."""
    statistics: bool = False
    """Whether that holds for the statistical uncertainties, besides the extra ones."""
    values: Array | None = None
    """(d,) the variables that gave them."""
    unstated: Unstated | None = None
    """The terms that the deck adds to its stated uncertainties, once they have been found."""
    guess: Sizes | None = None
    """Until then, where the learning of their sizes may start."""
    scatter: "SharedScatter | None" = None
    """Until then, the resonance scatter at an earlier fit."""

    def weigh(self, stated: Experiment) -> Experiment:
        return stated.weighted(self.calculated.get(stated.name), self.statistics)


MEASURED = Reference({})


class Assembly(NamedTuple):
    """A problem, and the means to check the interpolation on which it rests."""

    problem: Problem
    scope: Scope
    subsamples: tuple[Subsample, ...]
    design: Design
    reference: Reference
    terms: tuple[ExperimentTerm, ...]
    """Each experiment's own, without the unstated errors."""
    amplitudes: "DefectGivenResiduals | None" = None

    @property
    def experiments(self) -> tuple[Experiment, ...]:
        """The design's, with the uncertainties that their own terms have."""
        return tuple(term.experiment for term in self.terms)

    def referred_to(self, reference: Reference) -> "Assembly":
        """The same model and grids, with relative uncertainties taken of other values."""
        terms, subsamples = list(self.terms), list(self.subsamples)
        for index, stated in enumerate(self.design.experiments):
            if stated.name in reference.calculated:
                each = reference.weigh(stated)
                whitening = Whitening(each.measurement)
                terms[index] = term_for(each, whitening, self.scope)
                subsamples[index] = subsample(each, whitening, self.scope)
        problem, amplitudes = self.problem._replace(terms=tuple(terms)), None
        if reference.unstated is not None:
            from bmcfit.experiments.discrepancy.coupling import coupled

            problem, amplitudes = coupled(problem, terms, self.scope, reference.unstated)
        return Assembly(
            problem, self.scope, (*subsamples,), self.design, reference, (*terms,), amplitudes
        )

    def without(self, index: int) -> "Assembly":
        """With one experiment left out. Its nuisance parameters stay, and keep their priors."""

        def rest(items: tuple[Item, ...]) -> tuple[Item, ...]:
            return items[:index] + items[index + 1 :]

        problem = self.problem._replace(terms=rest(self.terms), couplings=())
        design = self.design._replace(experiments=rest(self.design.experiments))
        unstated = self.reference.unstated
        guess = unstated.sizes.without(index) if unstated else None
        reference = self.reference._replace(unstated=None, guess=guess, scatter=None)
        return Assembly(
            problem, self.scope, rest(self.subsamples), design, reference, rest(self.terms)
        )

    def interpolation_error(self, values: Array, covariance: Array | None = None) -> float:
        """See `data_error`."""
        return data_error(self.problem, self.scope, self.subsamples, values, covariance)


def assemble(
    design: Design,
    near: Array | None = None,
    reference: Reference = MEASURED,
    minima: Array | None = None,
) -> Assembly:
    """Choose the energies at which the model runs, and make each experiment's term.

    The grids serve for the prior, and also `near` (d,) if an answer has been found there.
    `minima` are as in `Problem`.
    """
    # The unstated terms hold the model's outputs, and so must be found again on the new grids.
    if (last := reference.unstated) is not None:
        reference = reference._replace(unstated=None, guess=last.sizes, scatter=last.scatter)
    bound, prior = design.model, design.prior
    experiments = tuple(map(reference.weigh, design.experiments))
    wanted = NeededEnergies(bound, [experiment.calculated for experiment in experiments])
    pairs = [(experiment, Whitening(experiment.measurement)) for experiment in experiments]
    subsamples = tuple(subsample(experiment, whitening, wanted) for experiment, whitening in pairs)
    scaled = [ScaledFormula(few.experiment.calculated, few.whiten) for few in subsamples]
    typical = prior.mean if near is None else near
    grids = choose_grids(wanted, scaled, lambda: np.column_stack([typical, prior.draw(DRAWS, 0)]))
    scope = Scope(bound, grids)
    terms = tuple(term_for(experiment, whitening, scope) for experiment, whitening in pairs)
    outputs = sum(len(grid.energies) for grid in grids.values())
    problem = Problem(design.names, design.n, prior, scope.stage(), bound.rows, terms, outputs)
    return Assembly(problem._replace(minima=minima), scope, subsamples, design, reference, terms)
