"""A normal likelihood of many points with a free extra uncertainty, at a cost that does not grow.

Let v be the points' variances, e the extra uncertainty and ρ the compressed residuals, so that the
points' own are Q ρ. The deviance is ρᵀ Qᵀ diag(v/(v + e²)) Q ρ. The factor v/(v + e²) is smooth in
ln v, so it is interpolated from a few nodes v_k by Lagrange's polynomials ℓ_k:

    deviance = Σ_k v_k/(v_k + e²) ρᵀ H_k ρ,    where H_k = Qᵀ diag(ℓ_k(v)) Q is made once.
"""

import math

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.experiments.energy.grids import BLOCK, ChebyshevGrid, Segment
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.likelihood.compression import Compressed, compress
from bmcfit.experiments.likelihood.general_term import GeneralTerm
from bmcfit.inference.problem import Expansion

MANY = 300
"""With fewer points, a sum over all of them is about as fast."""
WEIGHT_ERROR = 1e-8
"""The relative error of a point's interpolated weight."""
MAX_NODES = 100
"""Variances that need more nodes than this are summed point by point."""


def free_extra_term(experiment: Experiment, scope: Scope, whitening: Whitening) -> GeneralTerm:
    """The compressed term, or the plain one where nothing can be gained."""
    measurement = experiment.measurement
    if len(measurement.value) >= MANY and measurement.correlation is None:
        grid = _variance_grid(experiment)
        short = grid and compress(experiment.calculated(scope), measurement.value, whitening, False)
        if grid and short:
            return CompressedExtraTerm(experiment, scope, whitening, short, grid)
    return GeneralTerm(experiment, scope, whitening)


def _variance_grid(experiment: Experiment) -> ChebyshevGrid | None:
    """Nodes in ln v that give v/(v + e²) for any e, whose poles lie π off the axis."""
    variance = (experiment.measurement.uncertainty / experiment.extra_unit) ** 2
    low, high = variance.min(), variance.max()
    span, size = math.log(high / low), 1
    if span > WEIGHT_ERROR:
        size = math.ceil((span - math.log(WEIGHT_ERROR)) / math.asinh(2 * math.pi / span))
    return ChebyshevGrid([Segment(0.0, low, high, size)]) if size <= MAX_NODES else None


class CompressedExtraTerm(GeneralTerm):
    """The general term with ρ for its residuals, and the nodes v_k for its variances."""

    def __init__(
        self,
        experiment: Experiment,
        scope: Scope,
        whitening: Whitening,
        short: Compressed,
        grid: ChebyshevGrid,
    ) -> None:
        super().__init__(experiment, scope, whitening)
        variance, count = self._variance[:, 0], len(grid.energies)
        self._residuals, self._variance = short.residuals, grid.energies[:, None]
        self.width = short.size * count
        self._counts = np.zeros(count)
        """Σ ℓ_k(v) over the points: how many of them each node stands for."""
        self._forms = np.zeros((count, short.size, short.size))
        """H_k"""
        for points in blocks(self.points, BLOCK):
            basis, lagrange = short.basis(points), grid.basis(variance[points])
            self._counts += lagrange.sum(axis=0)
            for form, share in zip(self._forms, lagrange.T, strict=True):
                form += (basis.T * share) @ basis

    def _over_points(self, by_variance: Array) -> Array:
        total: Array = self._counts @ by_variance
        return total

    def _deviance(self, outputs: Array, values: Array) -> Array:
        short = self._residuals.value(outputs, values)
        squares = np.einsum("krb,rb->kb", self._forms @ short, short)
        deviance: Array = (squares * self._variance / self._variances(values)).sum(axis=0)
        return deviance

    def _expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        short, derivatives = self._residuals.linearise(outputs, jacobian, values)
        slopes = self._layout.gather(derivatives, short.shape)
        variances, mapped = self._variances(values), self._forms @ short
        weights = self._variance / variances
        squares = np.einsum("krb,rb->kb", mapped, short) * weights
        gradient = -np.einsum("krb,rb->kb", slopes, (mapped * weights[:, None]).sum(axis=0))
        curvature = np.tensordot(weights, self._forms, (0, 0))
        by_sample = np.ascontiguousarray(slopes.transpose(2, 0, 1))
        information = (by_sample @ curvature @ by_sample.transpose(0, 2, 1)).transpose(1, 2, 0)
        fall = (squares / variances).sum(axis=0)
        return self._expansion(gradient, information, squares.sum(axis=0), fall, values)
