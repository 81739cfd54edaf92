"""The terms that a deck adds to its stated uncertainties, as columns of the linear model.

The unknowns are the d variables, then the defect's amplitudes, and then each experiment's own: its
level, its tilt in ln E, and the bends of its shape. The level and the tilt are always there, since
the verdict asks about them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment
from bmcfit.inference.discrepancy.cavity import RandomEffect
from bmcfit.inference.discrepancy.linear import ExperimentRows, LinearData
from bmcfit.inference.discrepancy.sizes import Sizes, first_sizes
from bmcfit.inference.problem import Problem

if TYPE_CHECKING:
    from bmcfit.experiments.discrepancy.defect import Defect
    from bmcfit.experiments.discrepancy.scatter import SharedScatter

_NEGLIGIBLE = 1e-9
"""Of the defect's largest effect on an experiment: a bump with less is far from its energies."""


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
    unknowns: int
    """How many there are."""
    sizes: Sizes
    defect: "Defect | None"
    scatter: "SharedScatter | None"

    @property
    def is_empty(self) -> bool:
        return not self.sizes.effects and self.scatter is None

    def linear_data(self, frames: Sequence[Frame], further: Sequence[Columns]) -> LinearData:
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
) -> Unstated:
    """The terms at the variables `values` (d,), with a first guess at the sizes to be learned."""
    column, count = values[:, None], len(values)
    outputs, jacobian = problem.model.linearise(column[problem.model_rows])
    calculated = tuple(term.calculated(outputs, column)[:, 0] for term in problem.terms)
    # A correlated column may hold some of the data's own noise, which a level must not pick up.
    without_columns = column.copy()
    without_columns[[scope.row(c.name) for e in experiments for c in e.measurement.components]] = 0
    smooth = [term.calculated(outputs, without_columns)[:, 0] for term in problem.terms]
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
    columns, trends = [], []
    for index, (experiment, t, common) in enumerate(zip(experiments, smooth, shared, strict=True)):
        shapes = _own_shapes(experiment)
        rows, count = count + np.arange(shapes.shape[1]), count + shapes.shape[1]
        changes = np.hstack([common.changes, shapes * t[:, None]])
        columns.append(Columns(np.concatenate([common.rows, rows]), changes))
        trends.append(rows[:2])
        effects += _own_effects(experiment, index, rows)
    scatter = None
    if scope.bound.model.has_scatter and experiments:
        from bmcfit.experiments.discrepancy.scatter import scatter_of_data

        scatter = scatter_of_data(scope, experiments, outputs[:, 0], values)
    return Unstated(
        values=values,
        outputs=outputs[:, 0],
        jacobian=jacobian[..., 0],
        calculated=calculated,
        columns=tuple(columns),
        trends=tuple(trends),
        unknowns=count,
        sizes=first_sizes(effects),
        defect=defect,
        scatter=scatter,
    )


def _without_negligible(columns: Columns) -> Columns:
    largest = np.abs(columns.changes).max(axis=0)
    kept = largest > _NEGLIGIBLE * largest.max()
    return Columns(columns.rows[kept], columns.changes[:, kept])


def _own_shapes(experiment: Experiment) -> Array:
    """(points, c) the level 1; the tilt, ln E less its mean; and the bends, if they are needed."""
    measurement = experiment.measurement
    middle = (measurement.energy_low + measurement.energy_high) / 2
    level = np.ones((len(middle), 1))
    if not experiment.observable.axis or middle.min() == middle.max():
        return level
    x = np.log(middle)
    shapes = [level, (x - x.mean())[:, None]]
    if experiment.unrecognized.shape != 0:
        from bmcfit.experiments.discrepancy.smooth import bends

        shapes.append(bends(x))
    return np.hstack(shapes)


def _own_effects(experiment: Experiment, index: int, rows: IntArray) -> list[RandomEffect]:
    """Tilts and bends are learned apart, since data often have much more of one."""
    normalization, shape, scatter = experiment.unrecognized
    effects = (
        RandomEffect("normalization", rows[:1], index, normalization),
        RandomEffect("tilt", rows[1:2], index, shape),
        RandomEffect("bends", rows[2:], index, shape),
        RandomEffect("scatter", None, index, scatter),
    )
    return [e for e in effects if e.size != 0 and (e.columns is None or len(e.columns))]


def linearise(
    problem: Problem, experiments: Sequence[Experiment], unstated: Unstated
) -> LinearData:
    """The data to first order about the values of `unstated`."""
    values, prior = unstated.values[:, None], problem.prior.lenient_at(unstated.values)
    outputs, jacobian = unstated.outputs[:, None], unstated.jacobian[..., None]
    w = prior.latent(values)
    slope = prior.map(w).slope
    frames, further = [], []
    for experiment, term, calculated in zip(
        experiments, problem.terms, unstated.calculated, strict=True
    ):
        name = experiment.free_extra
        extra = float(values[problem.names.index(name), 0]) if name else 0.0
        frame = Frame(experiment, calculated, not unstated.is_empty, extra)
        slopes = (term.sensitivities(outputs, jacobian, values) * slope[term.rows]).T
        frames.append(frame)
        further.append(Columns(term.rows, np.hstack([frame(slopes), frame.residual])))
    data = unstated.linear_data(frames, further)
    return data._replace(prior_precision=prior.precision, latent=w[:, 0], slope=slope[:, 0])
