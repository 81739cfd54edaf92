"""`observable: maxwellian`"""

import math

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import Entry, Observed
from bmcfit.experiments.expression import Expression, total
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.observables.spectrum import (
    AVERAGE_KEYS,
    Spliced,
    read_averages,
)

KEYS = AVERAGE_KEYS
NEGLIGIBLE = 1e-4
"""A Maxwellian has no ends: this much of a 1/v cross section's average may be left out."""
TAIL = 5.0
"""Above this many times kT lies 4% of a constant cross section's average: (1 + 5) exp(−5)."""


class MaxwellianAverage(Observable):
    """(2/√π) (kT)⁻² ∫ σ E_cm exp(−E_cm/kT) dE_cm, where the measurement's energies are kT."""

    unit, axis = "b", "kT"

    def __init__(self, cross_section: Spliced, recoil: dict[str, float]) -> None:
        """`recoil` is E_cm / E = AWR / (AWR + 1), for each nuclide."""
        mixture = cross_section.mixture
        super().__init__(f"Maxwellian {mixture.chief.name}", mixture)
        self.cross_section, self.recoil = cross_section, recoil

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        return total(
            self._of(nuclide, measurement.energy_low / self.recoil[nuclide], scope) * fraction
            for (nuclide, _), fraction in self.cross_section.mixture.named.items()
        )

    def _of(self, nuclide: str, temperatures: Array, scope: Scope) -> Expression:
        """One nuclide's average, for temperatures in the laboratory frame."""
        mixture, low, high, *_ = spliced = self.cross_section
        own = {reaction: 1.0 for reaction in mixture if reaction.nuclide == nuclide}
        ones = np.ones(len(temperatures))
        bins = scope.bins(own, low * ones, high * ones)
        weights = _maxwellian(bins.energies, bins.spread(temperatures)) * (high - low)
        energies, outside = spliced.rest()
        rest = [outside @ _maxwellian(energies, each) for each in temperatures]
        return scope.average(own, bins.scaled(weights)) + np.array(rest)

    def share(self, low: float, high: float, temperature: float) -> float:
        """The part of a 1/v cross section's average at this kT that comes from `low` to `high`."""
        scale = min(self.recoil.values()) / temperature
        return _below(min(high * scale, 1e3)) - _below(low * scale)


def _maxwellian(energies: Array, temperature: Array | float) -> Array:
    ratio = energies / temperature
    return 2 / math.sqrt(math.pi) * ratio * np.exp(-ratio) / temperature


def _below(ratio: float) -> float:
    """The regularised incomplete gamma function P(3/2, E_cm/kT)."""
    return math.erf(math.sqrt(ratio)) - 2 * math.sqrt(ratio / math.pi) * math.exp(-ratio)


def read(entry: Entry) -> Observed:
    return read_averages(entry, "maxwellian", lambda *given: _observed(entry, *given))


def _observed(entry: Entry, spliced: Spliced, measurement: Measurement) -> Observed:
    if (measurement.energy_low != measurement.energy_high).any():
        raise entry.node["data"].error("a Maxwellian average has one energy, kT, and no bin")
    masses = {nuclide: entry.model.masses[nuclide] for nuclide, _ in spliced.mixture}
    if not all(masses.values()):
        raise entry.node["observable"].error("this needs the nuclide's mass: give model.target")
    observable = MaxwellianAverage(spliced, {key: awr / (awr + 1) for key, awr in masses.items()})
    gaps = spliced.gaps()
    for temperature in measurement.energy_low.tolist():
        shares = [observable.share(*gap, temperature) for gap in gaps]
        if sum(shares) > NEGLIGIBLE:
            share = f"at kT = {temperature:g} eV, about {100 * max(shares):.2g}% of the average"
            raise spliced.uncovered(*gaps[shares.index(max(shares))], share)
    tail = TAIL * float(measurement.energy_low.max())
    return Observed(observable, measurement, (spliced.low, spliced.high), tail)
