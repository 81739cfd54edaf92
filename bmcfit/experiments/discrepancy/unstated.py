"""The terms that a deck adds to its stated uncertainties, as columns of the linear model.

The unknowns are the d variables, then the defect's amplitudes, and then the unrecognized errors.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.discrepancy.unrecognized import unrecognized_errors
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.expression import Constant, Expression
from bmcfit.inference.discrepancy.cavity import RandomEffect
from bmcfit.inference.discrepancy.linear import ExperimentRows, LinearData
from bmcfit.inference.discrepancy.sizes import Sizes, first_sizes
from bmcfit.inference.problem import LikelihoodTerm, Problem

if TYPE_CHECKING:
    from bmcfit.experiments.discrepancy.defect import Defect
    from bmcfit.experiments.discrepancy.scatter import SharedScatter

_NEGLIGIBLE = 1e-9
"""Of the defect's largest effect on an experiment: a bump with less is far from its energies."""
_SMALL_MOVE, _NEAR_ZERO = 0.02, 0.5
"""The scatter is good to a few percent, and goes about as the model's quantities do. So it is kept
while those move by under 2% of themselves, or of half their prior's std if that is more."""


class Columns(NamedTuple):
    """How some unknowns change one experiment's points."""

    rows: IntArray
    """(c,) which unknowns."""
    changes: Array
    """(points, c)"""

    @classmethod
    def none(cls, points: int, spare: int = 0) -> "Columns":
        """Of no unknown, with some `spare` columns of zeros."""
        return cls(np.empty(0, np.intp), np.zeros((points, spare)))


class Unstated(NamedTuple):
    """All that is held fixed while a solver runs. Tuples have an item for each experiment."""

    values: Array
    """(d,) the best fit, of whose calculated values the terms are fractions."""
    outputs: Array
    """(K,) the model's there."""
    jacobian: Array
    """(p, K)"""
    calculated: tuple[Array, ...]
    columns: tuple[Columns, ...]
    """Of the defect and of the experiment's own unknowns."""
    trends: tuple[IntArray, ...]
    """The unknowns that are its level, and its tilt if it has several energies."""
    levels: tuple[IntArray, ...]
    """The level of the measurement that it is a part of, if there is one, and then its own."""
    unknowns: int
    """How many there are."""
    sizes: Sizes
    defect: "Defect | None"
    scatter: "SharedScatter | None"

    @property
    def is_empty(self) -> bool:
        return not self.sizes.effects and self.scatter is None

    def linear_data(self, frames: Sequence[Frame], further: Iterable[Columns]) -> LinearData:
        """With the `further` columns of each experiment, which are in its frame and end with r.

        The variables' prior is left for the caller to put in.
        """
        blocks = []
        for frame, own, other in zip(frames, self.columns, further, strict=True):
            columns = np.hstack([frame(own.changes), other.changes])
            rows = np.concatenate([own.rows, other.rows, [self.unknowns]])
            blocks.append(ExperimentRows(columns, rows, frame.variance, frame.unit))
        d = len(self.values)
        data = LinearData(tuple(blocks), self.unknowns, np.eye(d), np.zeros(d), np.ones(d))
        return data if self.scatter is None else _with_scatter(data, frames, self.scatter)


def _with_scatter(
    data: LinearData, frames: Sequence[Frame], scatter: "SharedScatter"
) -> LinearData:
    ends, shared = np.cumsum([len(starts) for starts in scatter.starts])[:-1], scatter.covariance
    for _ in range(2):
        parts = zip(frames, np.split(shared, ends), scatter.starts, strict=True)
        shared = np.vstack([frame.of_cells(rows, starts) for frame, rows, starts in parts]).T
    blocks = []
    for index, by_cell in enumerate(np.split(shared.diagonal(), ends)):
        starts, variance = scatter.starts[index], scatter.variances[index]
        by_point = by_cell if len(starts) == len(variance) else variance * frames[index].slope ** 2
        blocks.append(data.blocks[index]._replace(shared=by_point, starts=starts))
    return data._replace(blocks=tuple(blocks), shared=shared)


def unstated_at(
    problem: Problem,
    scope: Scope,
    experiments: Sequence[Experiment],
    defect: "Defect | None",
    values: Array,
    scatter: "SharedScatter | None" = None,
) -> Unstated:
    """The terms at the variables `values` (d,), with a first guess at the sizes to be learned.

    An earlier `scatter` of these experiments is kept if it was found at much the same values.
    """
    column, count = values[:, None], len(values)
    outputs, jacobian = problem.model.linearise(column[problem.model_rows])
    calculated = tuple(term.calculated(outputs, column)[:, 0] for term in problem.terms)
    effects: list[RandomEffect] = []
    shared = [Columns.none(len(t)) for t in calculated]
    if defect is not None:
        defect = defect.referred_to(scope.bound, values)
        amplitudes = count + np.arange(defect.amplitude_count)
        count += len(amplitudes)
        effects = [
            RandomEffect(None, amplitudes[defect.amplitudes(r)], -1, defect.size)
            for r in defect.reactions
        ]
        slopes = defect.slopes([each.frozen(scope, values).calculated for each in experiments])
        shared = [_without_negligible(Columns(amplitudes, each)) for each in slopes]
    shapes, own_effects, count = unrecognized_errors(experiments, count)
    columns = []
    for experiment, t, common, own in zip(experiments, calculated, shared, shapes, strict=True):
        signal = _signal(experiment, scope, t, values)[:, None]
        rows = np.concatenate([common.rows, *(each.rows for each in own)])
        columns.append(
            Columns(rows, np.hstack([common.changes, *(s.values * signal for s in own)]))
        )
    if scope.bound.model.has_scatter and experiments and not _holds(scatter, problem, values):
        from bmcfit.experiments.discrepancy.scatter import scatter_of_data

        scatter = scatter_of_data(scope, experiments, outputs[:, 0], values)
    return Unstated(
        values=values,
        outputs=outputs[:, 0],
        jacobian=jacobian[..., 0],
        calculated=calculated,
        columns=tuple(columns),
        trends=tuple(own[-1].rows[:2] for own in shapes),
        levels=tuple(np.array([each.rows[0] for each in own]) for own in shapes),
        unknowns=count,
        sizes=first_sizes(effects + own_effects),
        defect=defect,
        scatter=scatter,
    )


def _holds(scatter: "SharedScatter | None", problem: Problem, values: Array) -> bool:
    if scatter is None:
        return False
    rows = problem.model_rows
    scale = np.maximum(np.abs(values[rows]), problem.prior.std[rows] * _NEAR_ZERO)
    return bool((np.abs(values[rows] - scatter.values[rows]) <= _SMALL_MOVE * scale).all())


def _without_negligible(columns: Columns) -> Columns:
    largest = np.abs(columns.changes).max(axis=0)
    kept = largest > _NEGLIGIBLE * largest.max()
    return Columns(columns.rows[kept], columns.changes[:, kept])


def _signal(experiment: Experiment, scope: Scope, t: Array, values: Array) -> Array:
    """t less what its effects add, such as a background, which no normalisation multiplies.

    A correlated column may also hold some of the data's noise, which a level must not pick up.
    """
    added: Expression = Constant(0.0)
    for effect in experiment.effects:
        added = effect.apply(added, experiment.measurement, scope)
    return np.asarray(t - added.value(np.empty((0, 1)), values[:, None])[:, 0])


def linearise(
    problem: Problem, experiments: Sequence[Experiment], unstated: Unstated
) -> LinearData:
    """The data to first order about the values of `unstated`."""
    values, prior = unstated.values[:, None], problem.prior.lenient_at(unstated.values)
    outputs, jacobian = unstated.outputs[:, None], unstated.jacobian[..., None]
    w = prior.latent(values)
    slope = prior.map(w).slope
    frames = []
    for experiment, calculated in zip(experiments, unstated.calculated, strict=True):
        name = experiment.free_extra
        extra = float(values[problem.names.index(name), 0]) if name else 0.0
        frames.append(Frame(experiment, calculated, not unstated.is_empty, extra))

    def columns(term: LikelihoodTerm, frame: Frame) -> Columns:
        slopes = frame((term.sensitivities(outputs, jacobian, values) * slope[term.rows]).T)
        return Columns(term.rows, np.hstack([slopes, frame.residual]))

    # One at a time, since they are the largest arrays of a run.
    further = map(columns, problem.terms, frames)
    data = unstated.linear_data(frames, further)
    return data._replace(prior_precision=prior.precision, latent=w[:, 0], slope=slope[:, 0])
