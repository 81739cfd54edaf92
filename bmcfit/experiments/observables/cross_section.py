"""A reaction's cross section, at points or averaged over bins."""

from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import POINT_KEYS
from bmcfit.experiments.effects import ENERGY_KEYS
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.observables.base import Observable
from bmcfit.models.reactions import SampleCrossSection

KEYS = (*POINT_KEYS, *SAMPLE_KEYS, *ENERGY_KEYS)


class MeanCrossSection(Observable):
    """σ at a point, or its mean over a bin with flat weight in energy."""

    unit = "b"
    mixture: SampleCrossSection

    def __init__(self, mixture: SampleCrossSection) -> None:
        super().__init__(mixture.chief.name, mixture)
        self.mixture = mixture

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        bins = scope.bins(self.mixture, measurement.energy_low, measurement.energy_high)
        return scope.average(self.mixture, bins)


def read(entry: Entry) -> Observed:
    mixture = entry.mixture(entry.node["observable"])
    return Observed(
        MeanCrossSection(mixture), entry.measurement("cross_section", "b", tuple(mixture.named))
    )
