"""An experiment: what was measured, and the formula that calculates it."""

from typing import NamedTuple, Protocol

import numpy as np

from bmcfit.arrays import Array, IntArray, lower_inverse
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.discrepancy.keys import Unrecognized
from bmcfit.experiments.energy.broadening import broadened
from bmcfit.experiments.energy.quadrature import Quadrature
from bmcfit.experiments.energy.scope import Broadening, EnergyScale, Scope, Value, summed
from bmcfit.experiments.expression import Expression, Linear, Matrix
from bmcfit.experiments.likelihood.densities import Likelihood
from bmcfit.experiments.observables.base import Observable

FEWEST_LOGNORMAL = 8
"""With fewer points, an absolute uncertainty cannot be told from the u/y of a lognormal."""


class Effect(Protocol):
    def apply(self, t: Expression, measurement: Measurement, scope: Scope) -> Expression:
        """The calculated values after this effect, from those before it."""


class Extra(NamedTuple):
    """An uncertainty that is added to the statistical ones in quadrature."""

    value: Value
    relative: bool
    """Whether it is a fraction of each calculated value."""


class Experiment(NamedTuple):
    name: str
    observable: Observable
    measurement: Measurement
    effects: tuple[Effect, ...] = ()
    """In the order in which they act."""
    energy_scale: EnergyScale = EnergyScale()
    likelihood: Likelihood = Likelihood()
    extra: Extra | None = None
    unrecognized: Unrecognized = Unrecognized()
    part_of: str | None = None
    """The first of the experiments that come from one measurement with it, or share its
    normalisation."""
    broadening: Broadening = Broadening()

    def calculated(self, scope: Scope) -> Expression:
        """t at every point."""
        if binning := self.measurement.binning:
            in_parts = self._replace(measurement=self.measurement.in_parts(binning))
            mean = Quadrature(binning.parts.low, binning.parts.share, binning.parts.starts)
            return summed(in_parts.calculated(scope), mean)
        own = broadened(scope.with_scale(self.energy_scale), self.broadening)
        # It does not depend on the uncertainties. Keeping the energies keeps their id theirs.
        energies = self.measurement.energy_low
        t, _ = scope.once(
            (self.observable, self.energy_scale, id(energies)),
            lambda: (self.observable.expression(self.measurement, own), energies),
        )
        for effect in self.effects:
            t = effect.apply(t, self.measurement, scope)
        return t

    def take(self, points: IntArray) -> "Experiment":
        """The experiment with only these points, whose uncertainties are then independent."""
        return self._replace(measurement=self.measurement.take(points))

    def frozen(self, scope: Scope, values: Array) -> "Experiment":
        """With its energy scale fixed as in `values` (d,), so that the model can run exactly."""
        name = self.energy_scale.value
        if not isinstance(name, str):
            return self
        scale = float(values[scope.row(name)])
        return self._replace(energy_scale=EnergyScale(scale, scale, scale))

    @property
    def free_extra(self) -> str | None:
        """The variable that is the extra uncertainty, if that is not fixed."""
        return self.extra.value if self.extra and isinstance(self.extra.value, str) else None

    @property
    def has_fixed_covariance(self) -> bool:
        """Whether y or ln y is normal with one, so that further normal errors can be added."""
        return self.likelihood.is_normal and self.free_extra is None

    @property
    def extra_unit(self) -> Array:
        """(points,) the uncertainty that a free extra one of 1 adds."""
        measurement = self.measurement
        if self.extra and self.extra.relative and measurement.reference is not None:
            return measurement.reference
        return np.ones(len(measurement.value))

    @property
    def has_relative_extra(self) -> bool:
        """Whether its extra uncertainty needs calculated values. That of ln y needs none."""
        return bool(self.extra and self.extra.relative and not self.likelihood.logarithmic)

    @property
    def has_relative_statistics(self) -> bool:
        """Whether its points' weights, as stated, depend on the measured values."""
        measurement = self.measurement
        if self.likelihood.logarithmic and len(measurement.value) >= FEWEST_LOGNORMAL:
            return True
        follows = measurement.variance_law is not None or bool(measurement.common)
        return follows and not self.likelihood.logarithmic

    def weighted(self, calculated: Array | None = None, statistics: bool = False) -> "Experiment":
        """The experiment with the uncertainties of its likelihood, a fixed extra one included.

        A relative extra uncertainty is taken of the `calculated` values (points,), and with
        `statistics` so are the statistical ones. The measured value stands in for a calculated
        one that is missing or zero, as below a threshold.
        """
        measurement, extra = self.measurement, self.extra
        values = measured = measurement.value
        if calculated is not None:
            values = np.where(np.isfinite(calculated) & (calculated != 0), calculated, measured)
            measurement = _scaled(measurement, values) if statistics else measurement
        if extra and not isinstance(extra.value, str):
            size = extra.value * np.abs(values) if extra.relative else extra.value
            measurement, extra = widened(measurement, size), None
        if self.likelihood.logarithmic:
            # The likelihood divides by y, and the width of ln y is u/t.
            uncertainty = measurement.uncertainty * np.abs(measured / values)
            measurement, values = measurement._replace(uncertainty=uncertainty), measured
        if extra:
            measurement = measurement._replace(reference=np.abs(values))
        return self._replace(measurement=measurement, extra=extra)


def _scaled(measurement: Measurement, values: Array) -> Measurement:
    """The measurement with the statistical uncertainties that it would have at these values."""
    uncertainty, correlation = measurement.uncertainty, measurement.correlation
    growth = np.ones_like(values)
    if measurement.variance_law is not None:
        a, b, c = measurement.variance_law.T
        stated, scaled = (a + b * each + c * each**2 for each in (measurement.value, values))
        growth = np.sqrt(np.where(scaled > 0, scaled / stated, 1.0))
    if correlation is None or not measurement.common:
        return measurement._replace(uncertainty=uncertainty * growth)
    before = np.column_stack([each.shift(measurement.value) for each in measurement.common])
    after = np.column_stack([each.shift(values) for each in measurement.common])
    rest = correlation * np.outer(uncertainty, uncertainty) - before @ before.T
    covariance = rest * np.outer(growth, growth) + after @ after.T
    std = np.sqrt(covariance.diagonal())
    return measurement._replace(uncertainty=std, correlation=covariance / np.outer(std, std))


def widened(measurement: Measurement, extra: Array | float) -> Measurement:
    """The measurement with an independent uncertainty added in quadrature."""
    uncertainty = np.hypot(measurement.uncertainty, extra)
    correlation = measurement.correlation
    if correlation is not None:
        kept = measurement.uncertainty / uncertainty
        correlation = correlation * np.outer(kept, kept)
        np.fill_diagonal(correlation, 1.0)
    return measurement._replace(uncertainty=uncertainty, correlation=correlation)


class Whitening:
    """Takes errors of a measurement's points to independent ones of unit variance."""

    def __init__(self, measurement: Measurement) -> None:
        self._scale = 1 / measurement.uncertainty[:, None]
        self.log_determinant = float(np.log(self._scale).sum())
        self.matrix: Array | None = None
        """The whole map, if the points are correlated."""
        if measurement.correlation is not None:
            factor = np.asarray(np.linalg.cholesky(measurement.correlation))
            self.matrix = lower_inverse(factor) * self._scale.T
            self.log_determinant -= float(np.log(np.diag(factor)).sum())

    def __call__(self, errors: Array, points: slice = slice(None)) -> Array:
        """From (points, B). Only independent points may be taken some at a time."""
        return errors * self._scale[points] if self.matrix is None else self.matrix @ errors

    def undo(self, whitened: Array) -> Array:
        """The errors (points, B) that it takes to these."""
        if self.matrix is None:
            return whitened / self._scale
        return np.asarray(np.linalg.solve(self.matrix, whitened), float)

    def of(self, errors: Expression) -> Expression:
        """The same for a formula."""
        return errors * self._scale if self.matrix is None else Linear(Matrix(self.matrix), errors)
