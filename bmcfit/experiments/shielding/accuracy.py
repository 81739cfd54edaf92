"""Whether the surfaces of the self-shielding were good enough, judged where the posterior lies.

The quadrature is run at the posterior's mean and at some draws from it, at other energies than the
surfaces' nodes. The linear model of the data then says how far each difference would move the fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.experiments.assemble import Assembly
from bmcfit.experiments.discrepancy.analysis import Analysis
from bmcfit.experiments.discrepancy.frame import Frame
from bmcfit.experiments.energy.accuracy import MAX_SURFACE_ERROR
from bmcfit.experiments.energy.grids import ChebyshevGrid
from bmcfit.experiments.shielding.factors import Factors
from bmcfit.experiments.shielding.sample import Sample
from bmcfit.experiments.shielding.surface import Surfaces
from bmcfit.inference.discrepancy.linear import LinearFit, NormalEquations
from bmcfit.inference.draws import square_root
from bmcfit.inference.moments import resample
from bmcfit.inference.posterior import PosteriorEstimate, WeightedSamples
from bmcfit.inference.sobol import Sobol

DRAWS = 8
_NEAR_ZERO = 0.01
"""Of the surfaces' centre. A normal answer can reach past zero, where there is no quadrature."""


class SurfaceError(NamedTuple):
    """How far the answer would move, in its standard deviations along the worst direction."""

    typical: float
    """The larger of the move at the mean, and the root mean square over the draws.

    That bounds the errors of both the means and the standard deviations.
    """
    bias: float
    """Of the mean move over the draws."""

    @property
    def faults(self) -> tuple[str, ...]:
        if self.typical <= MAX_SURFACE_ERROR:
            return ()
        return (
            f"the surface that stands in for the self-shielding is off by {self.typical:.2g} "
            "standard deviations where the posterior lies, so that is too wide for it: narrow the "
            "widest priors of the strength functions, D0, the thicknesses and the temperatures. If "
            "marginalised errors widen it, let the data narrow those with "
            "`--set solver.nuisance=fit`",
        )


class _Difference(NamedTuple):
    """The surface less the quadrature, in ln of one sample's factor."""

    grid: ChebyshevGrid
    at_nodes: Array
    """(nodes, sets of values)"""

    def at(self, energies: Array) -> Array:
        return self.grid.basis(energies) @ self.at_nodes


@np.errstate(all="ignore")
def surface_error(
    assembly: Assembly, analysis: Analysis, posterior: PosteriorEstimate, treatment: str
) -> SurfaceError:
    surfaces, n = assembly.scope.bound.surfaces, assembly.problem.n
    assert surfaces is not None
    least = np.where(assembly.problem.prior.low >= 0, _NEAR_ZERO * surfaces.axes.centre, -np.inf)
    draws = _draws(posterior, n)
    values = np.maximum(np.column_stack([posterior.moments.mean, draws.values]), least[:, None])
    at_mean: dict[Sample, _Difference] = {}
    further: dict[Sample, _Difference] = {}
    for factors in surfaces.factors:
        fine, coarse = surfaces.grids(factors, spare=1)
        at_mean |= _differences(surfaces, factors, fine, values[:, :1])
        further |= _differences(surfaces, factors, coarse, values)
    errors = []
    for experiment, t in zip(assembly.experiments, analysis.unstated.calculated, strict=True):
        measurement, relative = experiment.measurement, np.zeros((len(t), 1 + DRAWS))
        samples, owner = experiment.observable.samples(measurement)
        for index, sample in enumerate(samples):
            middles = ((measurement.energy_low + measurement.energy_high) / 2)[owner == index]
            # Only what a draw adds to the error at the mean is smooth enough for the coarse grid.
            added = further[sample].at(middles)
            relative[owner == index] = at_mean[sample].at(middles) + added - added[:, :1]
        errors.append(relative * t[:, None])
    covariance = posterior.moments.covariance[:n, :n]
    moves = _in_standard_deviations(_moves(assembly, analysis, errors, treatment), covariance)
    squares = (moves**2).sum(axis=0)
    typical = np.sqrt(np.maximum(squares[0], squares[1:] @ draws.weights))
    found = np.nan_to_num(
        [typical, np.linalg.norm(moves[:, 1:] @ draws.weights)], nan=1e3, posinf=1e3
    )
    return SurfaceError(*found.tolist())


def _draws(posterior: PosteriorEstimate, n: int) -> WeightedSamples:
    """DRAWS of them. Samples far from the n parameters' mean are taken more often, and weigh less.

    A remote mode that a surface has made up is then found, even if it holds little weight.
    """
    mean, covariance = posterior.moments.mean[:, None], posterior.moments.covariance
    if (samples := posterior.samples) is None:
        normal = Sobol(len(mean), 1, 0, "surface").normal(DRAWS)[:, 0]
        return WeightedSamples(mean + square_root(covariance) @ normal, np.full(DRAWS, 1 / DRAWS))
    std = standard_deviations(covariance)[:n, None]
    favour = 1 + (((samples.values - mean)[:n] / np.where(std > 0, std, 1)) ** 2).max(axis=0)
    order = np.argsort(favour)
    chosen = order[resample((samples.weights * favour)[order], DRAWS)]
    weights = 1 / favour[chosen]
    return WeightedSamples(samples.values[:, chosen], weights / weights.sum())


def _differences(
    surfaces: Surfaces, factors: Factors, grid: ChebyshevGrid, values: Array
) -> dict[Sample, _Difference]:
    """At each of the `values` (d, B)."""
    exact = np.stack([factors(column, grid.energies) for column in values.T], axis=-1)
    owner, differences = np.zeros(len(grid.energies), np.intp), {}
    for sample, truth in zip(factors.samples, exact, strict=True):
        used = surfaces.log_factor([sample], owner, grid.energies).value(np.empty(0), values)
        differences[sample] = _Difference(grid, used - truth)
    return differences


def _moves(
    assembly: Assembly, analysis: Analysis, errors: Sequence[Array], treatment: str
) -> Array:
    """(n, B) what these errors (points, B) in each experiment's t do to the parameters.

    They join the linear model as columns of further unknowns, which are held at zero.
    """
    data, unstated, n = analysis.fit.equations.data, analysis.unstated, assembly.problem.n
    count, blocks = errors[0].shape[1], []
    for experiment, t, block, error in zip(
        assembly.experiments, unstated.calculated, data.blocks, errors, strict=True
    ):
        columns = Frame(experiment, t, not unstated.is_empty)(error)
        blocks.append(
            block._replace(
                columns=np.hstack([block.columns[:, :-1], columns, block.columns[:, -1:]]),
                rows=np.append(block.rows[:-1], data.size + np.arange(count + 1)),
            )
        )
    wider = data._replace(blocks=tuple(blocks), size=data.size + count)
    equations = NormalEquations(wider, unstated.sizes.scatter(data))
    std = np.pad(unstated.sizes.std(data), (0, count))
    fit = LinearFit(equations, std, None if treatment == "fit" else n)
    return data.slope[:n, None] * (fit.covariance[:n] @ equations.gram[:, data.size : -1])


def _in_standard_deviations(moves: Array, covariance: Array) -> Array:
    """Along the principal axes of the correlations, so that no prediction moves by more."""
    std = standard_deviations(covariance)[:, None]
    std = np.where(std > 0, std, np.inf)
    variances, directions = np.linalg.eigh(covariance / std / std.T)
    return np.asarray(directions.T @ (moves / std) / np.sqrt(np.maximum(variances, 1e-12))[:, None])
