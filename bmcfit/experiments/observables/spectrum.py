"""Averages over a spectrum, of which the model gives one range and a table the rest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.errors import InputError
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.data.reader import DATA_KEYS
from bmcfit.experiments.energy.curve_reader import read_cross_section, read_spectrum
from bmcfit.experiments.energy.curves import NOTHING, Curve
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.entry import SAMPLE_KEYS, Entry, Observed
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.observables.base import Observable
from bmcfit.experiments.observables.ratio import RATIO_KEYS, Ratio
from bmcfit.models.reactions import SampleCrossSection

PART_KEYS = ("reaction", "model_range", "outside", *SAMPLE_KEYS)
AVERAGE_KEYS = (*PART_KEYS, *RATIO_KEYS, *DATA_KEYS)
KEYS = ("spectrum", *AVERAGE_KEYS)
MAX_AVERAGES = 1000
TAIL = 0.05
"""The share of a spectrum, at its top, in which the model may miss a partial wave."""


class Spliced(NamedTuple):
    """A cross section that is the model's from `low` to `high`, and tabulated outside."""

    mixture: SampleCrossSection
    low: float
    high: float
    outside: Curve
    place: Node
    """Where the deck gives the table, or else the range."""

    def uncovered(self, low: float, high: float, share: str) -> InputError:
        where = f"from {low:g} to {high:g} eV" if high < math.inf else f"above {low:g} eV"
        return self.place.error(
            f"{share} lies {where}, where neither 'model_range' nor a table under 'outside' gives "
            "the cross section"
        )

    def gaps(self) -> list[tuple[float, float]]:
        """Where there is neither."""
        return self.outside.gaps(0, self.low) + self.outside.gaps(self.high, math.inf)

    def rest(self, kinks: Array | None = None) -> tuple[Array, Array]:
        """Energies and weights for ∫ σ w dE outside the model's range, as `Curve.rule` gives."""
        below, above = (
            self.outside.rule(0, self.low, kinks),
            self.outside.rule(self.high, math.inf, kinks),
        )
        return np.append(below[0], above[0]), np.append(below[1], above[1])


class SpectrumAverage(Observable):
    """∫ σ w dE / ∫ w dE, the same at each of the measurement's points."""

    unit, axis = "b", ""

    def __init__(self, cross_section: Spliced, spectrum: Curve) -> None:
        mixture = cross_section.mixture
        super().__init__(f"spectrum-averaged {mixture.chief.name}", mixture)
        self.cross_section, self.spectrum = cross_section, spectrum

    def expression(self, measurement: Measurement, scope: Scope) -> Expression:
        (mixture, low, high, *_), spectrum = self.cross_section, self.spectrum
        whole = spectrum.integral()
        bins = scope.bins(mixture, np.array([low]), np.array([high]), spectrum.kinks)
        inside = scope.average(mixture, bins.scaled(spectrum.at(bins.energies) * (high - low)))
        energies, weights = self.cross_section.rest(spectrum.kinks)
        rest = float(weights @ spectrum.at(energies))
        return (inside + rest) * np.full(len(measurement.value), 1 / whole)


def read(entry: Entry) -> Observed:
    spectrum = read_spectrum(entry.node["spectrum"], entry.sources)
    return read_averages(entry, "spectrum", lambda *given: _observed(spectrum, *given))


def _observed(spectrum: Curve, spliced: Spliced, measurement: Measurement) -> Observed:
    whole = spectrum.integral()
    for low, high in spliced.gaps():
        if share := spectrum.integral(low, high) / whole:
            raise spliced.uncovered(low, high, f"{100 * share:.2g}% of the spectrum")
    if spectrum.integral(spliced.low, spliced.high) == 0:
        raise spliced.place.error("none of the spectrum lies in the 'model_range'")
    low, high = max(spliced.low, spectrum.low[0]), min(spliced.high, spectrum.high[-1])
    observable = SpectrumAverage(spliced._replace(low=low, high=high), spectrum)
    tops = np.geomspace(low, high, 16).tolist()
    tail = next(top for top in tops if spectrum.integral(top, high) <= TAIL * whole)
    return Observed(observable, measurement, (low, high), tail)


def read_averages(
    entry: Entry, kind: str, observe: Callable[[Spliced, Measurement], Observed]
) -> Observed:
    """The average that `observe` makes of one cross section, or the ratio of two such averages."""
    node = entry.node
    is_ratio = any(key in node for key in RATIO_KEYS)
    if is_ratio:
        for key in ("reaction", "outside"):
            if key in node:
                raise node[key].key_error(f"in a ratio, each of its two parts has its own '{key}'")
        parts = [_read_spliced(entry, node[key]) for key in RATIO_KEYS]
        if parts[0].mixture == parts[1].mixture:
            raise node["denominator"].error("this is the same as the numerator")
        measurement = entry.measurement(kind, "", tuple(part.mixture.chief for part in parts))
    else:
        parts = [_read_spliced(entry, node)]
        measurement = entry.measurement(kind, "b", tuple(parts[0].mixture.named))
    if len(measurement.value) > MAX_AVERAGES:
        raise node["data"].error(f"past the limit of {MAX_AVERAGES:,} averages")
    if not is_ratio:
        return observe(parts[0], measurement)
    above, below = (observe(part, measurement) for part in parts)
    assert above.span and below.span
    span = min(above.span[0], below.span[0]), max(above.span[1], below.span[1])
    ratio = Ratio(above.observable, below.observable)
    return Observed(ratio, measurement, span, max(above.tail, below.tail))


def _read_spliced(entry: Entry, part: Node) -> Spliced:
    """`part` is the experiment, or one side of its ratio, which may be a reaction's name alone."""
    if part is not entry.node and part.is_mapping:
        part.mapping(PART_KEYS)
    own = part if part.is_mapping else entry.node
    mixture = entry.mixture(part["reaction"] if part.is_mapping else part, own)
    limits = own.get("model_range") or entry.node.get("model_range")
    if limits is None:
        raise own.key_error(
            f"{own.path} needs 'model_range', the energies over which the model gives this "
            "average. A table under 'outside' gives the cross section elsewhere"
        )
    low, high = limits.energies(2, positive=True)
    if low >= high:
        raise limits.error("the lower energy comes first")
    outside = read_cross_section(own["outside"], entry.sources) if "outside" in own else NOTHING
    return Spliced(mixture, low, high, outside, own.get("outside") or limits)
