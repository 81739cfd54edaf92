"""Yields and self-indication for a model that has levels, whose resonances shield themselves."""

from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import Mixture, Scope, Value
from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.expression import Constant, Expression, exp
from bmcfit.experiments.observables import thick
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.resonances.broadened import BroadenedScope, Sites
from bmcfit.experiments.resonances.scattering.disc_yield import DiscYield
from bmcfit.experiments.resonances.scattering.sample import DiscSample, unscattered
from bmcfit.experiments.shielding.sample import Disc

LIGHTEST = 3.5
"""In neutron masses. One collision with hydrogen or helium-3 can all but stop a neutron."""
FLATTEST = 1e6
"""The limit of a disc's radius over its depth, and of the inverse."""


class ResolvedYield(Observable):
    """The reactions in a disc for each neutron that meets it, with multiple scattering."""

    def __init__(self, label: str, sample: DiscSample) -> None:
        super().__init__(label, (*sample.counted, *sample.total, *sample.elastic))
        self.sample = sample

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        assert isinstance(scope, BroadenedScope)
        total = self.sample.total
        bins = scope.bins(total, measurement.energy_low, measurement.energy_high)
        return scope.average_curve(DiscYield(self.sample, scope), total, bins)


class ResolvedSelfIndication(Observable):
    """⟨exp(−n σ_t) Y₀⟩/⟨Y₀⟩, for the indicator's yield Y₀ of first collisions.

    Each mean is over the resolution and the bin.
    """

    def __init__(
        self, total: Mixture, counted: Mixture, thickness: float, scale: Value, indicator: float
    ) -> None:
        super().__init__("self_indication", (*counted, *total))
        self.total, self.counted = total, counted
        self.thickness, self.thickness_scale, self.indicator = thickness, scale, indicator

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        assert isinstance(scope, BroadenedScope)
        bins = scope.bins(self.total, measurement.energy_low, measurement.energy_high)

        def counts(thickness: Expression) -> Expression:
            def curve(own: BroadenedScope, sites: Sites) -> Expression:
                total = own.doppler_broadened(self.total, sites)
                counted = own.doppler_broadened(self.counted, sites)
                return unscattered(total * self.indicator, counted) * exp(-thickness * total)

            return scope.average_curve(curve, self.total, bins)

        return counts(scope.scalar(self.thickness_scale) * self.thickness) / counts(Constant(0.0))


def read_yield(
    entry: Entry, label: str, counted: Mixture, measurement: Measurement, disc: Disc
) -> Observed:
    node, total = entry.node, thick.cross_section(entry, "total")
    for reaction in total:
        if entry.model.masses[reaction.nuclide] < LIGHTEST:
            raise (node.get("sample") or node["observable"]).error(
                f"{reaction.nuclide} is too light: a yield allows for scattering only on nuclides "
                "from helium-4 up"
            )
    if not 1 / FLATTEST <= disc.radius <= FLATTEST:
        raise node["disc"].error(
            f"its radius is {disc.radius:g} times its depth, which is past the limits of "
            f"{1 / FLATTEST:g} and {FLATTEST:g}: check the units"
        )
    thickness, stated, measurement = _read_thickness(entry, measurement)
    thick.check_thickness(entry, thickness, stated)
    target_motion = node.default("target_motion", True).boolean()
    place = node["disc"].position
    sample = DiscSample(total, counted, stated, thickness, disc, target_motion, place)
    return Observed(ResolvedYield(label, sample), measurement)


def read_self_indication(
    entry: Entry, counted: Mixture, measurement: Measurement, indicator: float
) -> Observed:
    thickness, stated, measurement = _read_thickness(entry, measurement)
    total = thick.cross_section(entry, "total")
    observable = ResolvedSelfIndication(total, counted, stated, thickness, indicator)
    return Observed(observable, measurement)


def _read_thickness(entry: Entry, measurement: Measurement) -> tuple[Value, float, Measurement]:
    """The deck's value and the data's, whose product is the thickness in atoms/barn."""
    value, measurement = thick.read_one_thickness(entry, measurement)
    stated = 1.0 if measurement.thickness is None else float(measurement.thickness[0])
    return value, stated, measurement
