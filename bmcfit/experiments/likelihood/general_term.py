"""A term with any likelihood, whose uncertainties may depend on a variable."""

from functools import cached_property

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.expression import Expression, Function, Linear, Matrix
from bmcfit.experiments.likelihood.terms import ExperimentTerm, gram
from bmcfit.inference.problem import Expansion

SMALLEST = 1e-300
"""The least t/y whose logarithm is taken."""


class GeneralTerm(ExperimentTerm):
    """ln p = Σ ln f(r/s) − ln s, for independent residuals r with s² = variance + extra².

    The residuals are h(t) − h(y) in units of the extra uncertainty's shape. Correlated ones are
    turned to the eigenvectors of their covariance, which adding extra² leaves as they are.
    """

    def __init__(self, experiment: Experiment, scope: Scope, whitening: Whitening) -> None:
        extra, measurement = experiment.free_extra, experiment.measurement
        self._extra = scope.row(extra) if extra else None
        super().__init__(
            experiment, scope, whitening, () if self._extra is None else (self._extra,)
        )
        self._likelihood = likelihood = experiment.likelihood
        unit = experiment.extra_unit
        self._residuals: Expression = _difference(experiment, self._t) * (1 / unit)
        self._impossible_residual = np.log(SMALLEST) * np.min(measurement.value / unit)
        deviation = measurement.uncertainty / unit
        variance = deviation**2
        if measurement.correlation is not None:
            covariance = measurement.correlation * np.outer(deviation, deviation)
            variance, directions = np.linalg.eigh(covariance)
            self._residuals = Linear(Matrix(directions.T), self._residuals)
        self._variance: Array = variance[:, None]
        self._constant = self.points * likelihood.log_peak - np.log(unit).sum()

    @cached_property
    def whitened(self) -> tuple[Expression, Array | None]:
        return self.whitening.of(_difference(self.experiment, self._t)), None

    def chi2(self, outputs: Array, values: Array) -> Array:
        return self._chunked(self._deviance, outputs, values) / self._likelihood.mean_deviance

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        return self._chunked(self._log_likelihood, outputs, values)

    def _variances(self, values: Array) -> Array:
        return self._variance if self._extra is None else self._variance + values[self._extra] ** 2

    def _over_points(self, by_variance: Array) -> Array:
        """The sum over all points of a function of their variances."""
        total: Array = by_variance.sum(axis=0)
        return total

    def _deviance(self, outputs: Array, values: Array) -> Array:
        squares = self._residuals.value(outputs, values) ** 2 / self._variances(values)
        return self._sum_deviance(squares, outputs, values)

    def _sum_deviance(self, squares: Array, outputs: Array, values: Array) -> Array:
        deviance: Array = self._likelihood.deviance(squares).sum(axis=0)
        if self._likelihood.logarithmic:
            # A t that is not positive gives at least this deviance, so t is seldom needed again.
            least = self._impossible_residual**2 / self._variances(values).max(axis=0)
            if (deviance > least / 2).any():
                deviance[(self._t.value(outputs, values) <= 0).any(axis=0)] = np.inf
        return deviance

    def _log_likelihood(self, outputs: Array, values: Array) -> Array:
        return self._log_density(self._deviance(outputs, values), self._variances(values))

    def _log_density(self, deviance: Array, variances: Array) -> Array:
        density: Array = self._constant - 0.5 * (deviance + self._over_points(np.log(variances)))
        return density

    def _expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        residuals, derivatives = self._residuals.linearise(outputs, jacobian, values)
        variances = self._variances(values)
        squares = residuals**2 / variances
        weights = self._likelihood.weight(squares)
        stack = self._layout.gather(derivatives, residuals.shape, spare=1)
        np.negative(residuals, out=stack[-1])
        stack *= np.sqrt(weights / variances)
        fall = (weights * squares / variances).sum(axis=0)
        deviance = self._sum_deviance(squares, outputs, values)
        products = gram(stack)
        flattening = self._likelihood.flattening(weights.sum(axis=0), (weights**2).sum(axis=0))
        information = products[:-1, :-1] * flattening
        return self._expansion(products[-1, :-1], information, deviance, fall, values)

    def _expansion(
        self, gradient: Array, information: Array, deviance: Array, fall: Array, values: Array
    ) -> Expansion:
        """Adds the part of the extra uncertainty e, where `fall` is −d(deviance)/d(e²).

        d ln p/de = e (fall − Σ 1/s²), and Fisher's information is in proportion to Σ (e/s²)².
        """
        variances = self._variances(values)
        if self._extra is not None and self._extra in self._layout.place:
            extra, place = values[self._extra], self._layout.place[self._extra]
            pull = fall - self._over_points(1 / variances)
            gradient[place] += extra * pull
            fisher = self._likelihood.width_information * self._over_points(
                (extra / variances) ** 2
            )
            # Fisher's information vanishes with the extra uncertainty, but the curvature does not.
            information[place, place] += fisher + np.maximum(-pull, 0)
        return Expansion(self._log_density(deviance, variances), gradient, information)


def _difference(experiment: Experiment, t: Expression) -> Expression:
    """h(t) − h(y) in the unit of the data, where h is the likelihood's."""
    measured = experiment.measurement.value
    if experiment.likelihood.logarithmic:
        return Function(t * (1 / measured), _log, _log_slope) * measured
    return t - measured


def _log(ratio: Array) -> Array:
    """Finite everywhere, so that a t that is not positive can be told from a NaN."""
    return np.log(np.maximum(ratio, SMALLEST))


def _log_slope(ratio: Array, _: Array) -> Array:
    return 1 / np.where(ratio <= SMALLEST, np.inf, ratio)
