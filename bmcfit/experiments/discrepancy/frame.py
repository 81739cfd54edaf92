"""An experiment's points as independent normal ones, for the linear model of the data."""

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.experiments.experiment import Experiment, Whitening, widened

_LEAST_UNIT = 0.01
"""A guard, in units of a point's uncertainty, for a calculated value that is divided by."""


class Frame:
    """Maps changes in the `calculated` values (points,) to those independent points.

    Correlated points are turned to the eigenvectors of their relative covariance, to which a
    relative scatter adds the same everywhere. If there is nothing `unstated` to add, they are only
    whitened, which is quicker. A free `extra` uncertainty is held at this value.
    """

    def __init__(
        self, experiment: Experiment, calculated: Array, unstated: bool, extra: float = 0.0
    ) -> None:
        measurement, likelihood = experiment.measurement, experiment.likelihood
        if extra:
            measurement = widened(measurement, extra * experiment.extra_unit)
        measured, uncertainty = measurement.value, measurement.uncertainty
        self.slope = measured / calculated if likelihood.logarithmic else np.ones(len(measured))
        """Of what the likelihood compares, which is y ln t in a lognormal one."""
        difference = (
            measured * np.log(self.slope) if likelihood.logarithmic else measured - calculated
        )
        # Fisher's scoring gives a point with long tails a normal one's mean and variance.
        weight = likelihood.weight((difference / uncertainty)[:, None] ** 2)[:, 0]
        self.variance = uncertainty**2 / likelihood.location_information
        self.unit = np.abs(calculated * self.slope)
        """What a relative scatter of 1 adds to each point's uncertainty."""
        self.matrix: Array | None = None
        if measurement.correlation is not None and unstated:
            scale = np.hypot(self.unit, _LEAST_UNIT * uncertainty)
            relative = np.outer(uncertainty / scale, uncertainty / scale)
            self.variance, directions = np.linalg.eigh(measurement.correlation * relative)
            self.matrix, self.unit = directions.T / scale, np.ones_like(scale)
            self.log_volume = float(np.log(scale).sum())
        elif measurement.correlation is not None:
            whitening = Whitening(measurement)
            self.matrix, self.variance = whitening.matrix, np.ones_like(measured)
            self.log_volume = -whitening.log_determinant
        else:
            self.log_volume = 0.0
            """−ln det of `matrix`."""
        self.residual = self.turn((difference * weight / likelihood.location_information)[:, None])

    def turn(self, differences: Array) -> Array:
        """From columns (points, c) of what the likelihood compares."""
        return differences if self.matrix is None else self.matrix @ differences

    def __call__(self, changes: Array) -> Array:
        """From columns (points, c) of changes in t."""
        return self.turn(changes * self.slope[:, None])

    def of_cells(self, changes: Array, starts: IntArray) -> Array:
        """From columns (cells, c) of changes in the means of runs of points with these `starts`."""
        return self.turn(changes * self.slope[starts, None])
