"""The transmission through n atoms per barn: F_T times the bin's average of exp(−n σ_t)."""

import numpy as np

from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import POINT_KEYS
from bmcfit.experiments.effects import ENERGY_KEYS
from bmcfit.experiments.energy.scope import Mixture, Scope, Value, summed
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Constant, Expression, exp
from bmcfit.experiments.observables.base import Observable
from bmcfit.models.reactions import read_reaction

KEYS = ("thickness", "thickness_scale", "self_shielding", *POINT_KEYS, *SAMPLE_KEYS, *ENERGY_KEYS)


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
        return self._unshielded(measurement, scope) * self._factor(measurement, scope)

    def _unshielded(self, measurement: Measurement, scope: Scope) -> Expression:
        bins = scope.bins(self.total, measurement.energy_low, measurement.energy_high)
        thickness = np.ones(1) if measurement.thickness is None else measurement.thickness
        if (thickness == thickness[0]).all():
            depth = scope.scalar(self.thickness) * -thickness[0]
            return scope.average_of(lambda total: exp(total * depth), self.total, bins)
        depth = scope.scalar(self.thickness) * -bins.spread(thickness)
        return summed(exp(scope.values(self.total, bins.energies) * depth), bins)

    def _factor(self, measurement: Measurement, scope: Scope) -> Expression:
        given, uncertainty = measurement.self_shielding, measurement.self_shielding_uncertainty
        factor: Expression = Constant(1.0 if given is None else given)
        if self.self_shielding_error and uncertainty is not None:
            factor += scope.scalar(self.self_shielding_error) * uncertainty
        return factor * scope.scalar(self.self_shielding)


def read(entry: Entry) -> Observed:
    total = {
        read_reaction(
            entry.node["observable"], nuclide, entry.model, entry.variables, "total"
        ): share
        for nuclide, share in entry.sample().items()
    }
    measurement = entry.measurement("transmission", "", tuple(total))
    thickness, measurement = _thickness(entry, measurement)
    factor, error = _self_shielding(entry, measurement)
    return Observed(Transmission(total, thickness, factor, error), measurement)


def _thickness(entry: Entry, measurement: Measurement) -> tuple[Value, Measurement]:
    """The deck's thickness, which replaces that of the data, or else a factor on the data's."""
    node, given = entry.node, measurement.thickness
    if given is not None and "thickness" not in node:
        if not (given > 0).all():
            raise node["data"].error("every point needs a thickness above zero")
        scale = node.get("thickness_scale")
        return entry.value(scale, "", positive=True) if scale else 1.0, measurement
    thickness = node["thickness"]
    if "thickness_scale" in node:
        raise node["thickness_scale"].key_error(
            "'thickness_scale' multiplies the data's thicknesses: give 'thickness' a prior instead"
        )
    if given is not None and (given != given[0]).any():
        raise thickness.key_error(
            "the data hold several thicknesses: remove 'thickness', and use 'thickness_scale' "
            "for their uncertainty"
        )
    return entry.value(thickness, "atoms/b", positive=True), measurement._replace(thickness=None)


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
            "Give that factor, as `self_shielding` or as a column of the data, or write "
            "`self_shielding: corrected` if the data are already corrected for it"
        )
    if isinstance(node.value, str) and node.value.lower() == "corrected":
        return 1.0, None
    factor = entry.value(node, "", positive=True)
    if (entry.variables.marginal(factor).mean if isinstance(factor, str) else factor) < 1:
        raise node.error("this factor multiplies exp(-n sigma), and is 1 or more")
    return factor, None
