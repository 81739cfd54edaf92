"""The transmission through n atoms per barn: the bin's average of F exp(−n σ_t).

Here the deck or the data give F. Where it is computed, the observable is a `ThickSample`.
"""

import numpy as np

from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import Mixture, Scope, Value, summed
from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.expression import Constant, Expression, exp
from bmcfit.experiments.observables import thick
from bmcfit.experiments.observables.base import Observable

KEYS = thick.KEYS


class Transmission(Observable):
    """The measurement's own thicknesses and self-shielding factors, if any, multiply these."""

    def __init__(
        self, total: Mixture, thickness: Value, self_shielding: Value, error: str | None
    ) -> None:
        super().__init__("transmission", total)
        self.total, self.thickness, self.self_shielding = total, thickness, self_shielding
        self.self_shielding_error = error
        """A unit normal, by which the measurement's factors all move with their uncertainties."""

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        return self._unshielded(measurement, scope) * self.factor(measurement, scope)

    def _unshielded(self, measurement: Measurement, scope: Scope) -> Expression:
        bins = scope.bins(self.total, measurement.energy_low, measurement.energy_high)
        thickness = np.ones(1) if measurement.thickness is None else measurement.thickness
        if (thickness == thickness[0]).all():
            depth = scope.scalar(self.thickness) * -thickness[0]
            return scope.average_of(lambda total: exp(total * depth), self.total, bins)
        depth = scope.scalar(self.thickness) * -bins.spread(thickness)
        return summed(exp(scope.values(self.total, bins.energies) * depth), bins)

    def factor(self, measurement: Measurement, scope: Scope) -> Expression:
        given, uncertainty = measurement.self_shielding, measurement.self_shielding_uncertainty
        factor: Expression = Constant(1.0 if given is None else given)
        if self.self_shielding_error and uncertainty is not None:
            factor += scope.scalar(self.self_shielding_error) * uncertainty
        return factor * scope.scalar(self.self_shielding)


def read(entry: Entry) -> Observed:
    node, total = entry.node, thick.cross_section(entry, "total")
    measurement = entry.measurement("transmission", "", tuple(total))
    if entry.model.has_levels:
        thickness, measurement = thick.read_one_thickness(entry, measurement)
        return Observed(Transmission(total, thickness, 1.0, None), measurement)
    is_given = "self_shielding" in node or measurement.self_shielding is not None
    has_temperature = "temperature" in node or measurement.temperature is not None
    if thick.says(node.get("self_shielding"), "computed") or (has_temperature and not is_given):
        return thick.read_computed(entry, "transmission", total, measurement)
    if "temperature" in node:
        raise node["temperature"].key_error(
            "the temperature serves only to compute the self-shielding, which is given here: "
            "keep one of the two"
        )
    thickness, measurement = thick.read_thickness(entry, measurement)
    factor, error = _self_shielding(entry, measurement)
    return Observed(Transmission(total, thickness, factor, error), measurement)


def _self_shielding(entry: Entry, measurement: Measurement) -> tuple[Value, str | None]:
    """One factor for all points, and the unit normal of the uncertainty of the data's own."""
    node = entry.node.get("self_shielding")
    factors, uncertainties = measurement.self_shielding, measurement.self_shielding_uncertainty
    if factors is not None:
        if node is not None:
            raise node.key_error(
                "the data have a self_shielding column already: keep one of the two"
            )
        if not (factors >= 1).all() or (
            uncertainties is not None and not (uncertainties >= 0).all()
        ):
            raise entry.node["data"].error(
                "every point needs a self-shielding factor of 1 or more, and no uncertainty of "
                "one can be negative or missing"
            )
        if uncertainties is None or not uncertainties.any():
            return 1.0, None
        return 1.0, entry.variables.unit_normal(f"{entry.name}.self_shielding", entry.node)
    if uncertainties is not None:
        raise entry.node["data"].error("self_shielding_uncertainty needs a self_shielding column")
    if node is None:
        raise entry.node.key_error(
            f"{entry.node.path}: resonance structure raises a transmission above exp(-n sigma). "
            "Add the sample's temperature, as in `temperature: 300 K`, to have that factor "
            "computed. Or give it, as `self_shielding` or as a column of the data, or write "
            "`self_shielding: corrected` if the data are already corrected for it"
        )
    if thick.says(node, "corrected"):
        return 1.0, None
    factor = entry.value(node, "", positive=True)
    if (entry.variables.marginal(factor).mean if isinstance(factor, str) else factor) < 1:
        raise node.error("this factor multiplies exp(-n sigma), and is 1 or more")
    return factor, None
