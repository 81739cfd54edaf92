"""Measured values with their uncertainties, whatever file they came from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.models.base import Reaction


class Component(NamedTuple):
    """A fully correlated uncertainty: it adds θ (relative × t + absolute), for a unit normal θ."""

    name: str
    """The nuisance parameter's name. Experiments that give the same name share it."""
    relative: Array | None
    """(points,) signed, as of a normalisation."""
    absolute: Array | None = None
    """(points,) signed, as of a background."""

    def shift(self, values: Array) -> Array:
        """(points,) what one standard deviation adds to these values."""
        shift = np.zeros_like(values) if self.relative is None else self.relative * values
        return shift if self.absolute is None else shift + self.absolute

    def take(self, points: IntArray) -> "Component":
        relative, absolute = (None if part is None else part[points] for part in self[1:])
        return Component(self.name, relative, absolute)


class Stretches(NamedTuple):
    """Each bin's value as a weighted mean of flat averages. Each field is (stretches,)."""

    low: Array
    high: Array
    share: Array
    """Those of one bin sum to 1."""
    owner: IntArray
    """The bin, ascending."""

    @property
    def starts(self) -> IntArray:
        """(bins + 1,) each bin's first stretch, and then their number."""
        return np.append(0, np.cumsum(np.bincount(self.owner)))

    def take(self, bins: IntArray) -> "Stretches":
        """Those of these ascending bins."""
        kept = np.isin(self.owner, bins)
        owner = np.searchsorted(bins, self.owner[kept])
        return Stretches(self.low[kept], self.high[kept], self.share[kept], owner)


class Binning(NamedTuple):
    """How `bins` made a measurement's points.

    Channels may cover a bin unevenly, so its calculated value is not the flat average over it.
    `Experiment.calculated` takes the mean over the `parts`, each of which an observable sees as a
    point with a bin of its own. So an observable must not keep arrays by point.
    """

    channels: "Measurement"
    counts: IntArray
    """(bins,) of channels."""
    parts: Stretches
    factors: Mapping[str, Array]
    """The measurement's self-shielding columns, for each of the `parts`."""
    covered: Stretches
    """The energies whose resonances the channels have seen."""

    def take(self, bins: IntArray) -> "Binning":
        kept = np.isin(self.parts.owner, bins)
        factors = {name: column[kept] for name, column in self.factors.items()}
        parts, covered = self.parts.take(bins), self.covered.take(bins)
        return Binning(self.channels, self.counts[bins], parts, factors, covered)


class Measurement(NamedTuple):
    """The points that a fit uses, by ascending stated energy, in eV and in barn or 1."""

    energy_low: Array
    energy_high: Array
    """Equal to `energy_low` at a point of no width. For a Maxwellian average, both are kT."""
    value: Array
    uncertainty: Array
    """Statistical standard deviations, all positive."""
    correlation: Array | None = None
    """(points, points) of the statistical uncertainties, if they are correlated."""
    components: tuple[Component, ...] = ()
    thickness: Array | None = None
    """(points,) atoms/barn, where the file gives it."""
    thickness_uncertainty: Array | None = None
    indicator_thickness: Array | None = None
    """(points,) atoms/barn, where a file of self-indication gives it."""
    temperature: Array | None = None
    """(points,) the sample's, in K, where the file gives it."""
    self_shielding: Array | None = None
    """(points,) a transmission's factor F_T, where the file gives it."""
    self_shielding_uncertainty: Array | None = None
    excluded: Array | None = None
    """(k, 3) low energy, high energy and value of the points in range that the deck left out."""
    notes: tuple[str, ...] = ()
    """What the run's summary should warn of."""
    energy_range: tuple[float, float] | None = None
    """The one to which the deck limits the points, if it does."""
    variance_law: Array | None = None
    """(points, 3) a, b and c of the statistical variance a + b y + c y², unless it is all a."""
    common: tuple[Component, ...] = ()
    """What correlated statistical uncertainties have in common, which that law leaves out."""
    reference: Array | None = None
    """(points,) the values of which a relative extra uncertainty is taken, if not `value`."""
    binning: Binning | None = None
    channel_width: Array | None = None
    """(points,) in µs of the time of flight, where the file gives it."""

    @property
    def covered(self) -> Stretches:
        """The energies whose resonances each point has seen."""
        if self.binning:
            return self.binning.covered
        count = len(self.value)
        return Stretches(self.energy_low, self.energy_high, np.ones(count), np.arange(count))

    def with_columns(self, columns: Mapping[str, Array]) -> "Measurement":
        """With other values in the fields of these names."""
        return Measurement._make((self._asdict() | dict(columns)).values())

    def take(self, points: IntArray) -> "Measurement":
        """With only these ascending points, whose uncertainties are then independent."""
        whole = self._replace(correlation=None, excluded=None, common=())
        few = Measurement._make(f[points] if isinstance(f, np.ndarray) else f for f in whole)
        return few._replace(
            components=tuple(each.take(points) for each in self.components),
            binning=self.binning.take(points) if self.binning else None,
        )

    def in_parts(self, binning: Binning) -> "Measurement":
        """With a point for each part of its bins."""
        low, high, _, owner = binning.parts
        parts = self._replace(binning=None).take(owner).with_columns(binning.factors)
        return parts._replace(energy_low=low, energy_high=high)


class Expected(NamedTuple):
    """What an experiment measures, which its data must match."""

    unit: str
    """b, or empty for a ratio or a transmission."""
    reactions: tuple[Reaction, ...]
    """One; a numerator and a denominator; or one for each nuclide of a mixture."""
    kind: str = "cross_section"
    """Or ratio, maxwellian, spectrum, transmission, self_indication, capture_yield or
    fission_yield. The reactions of the last three are the capture or fission that is counted."""
    levels: tuple[float, ...] = ()
    """The target's excited levels in eV, ascending, for inelastic data."""
    normalization: float = 0.0
    """The relative prior uncertainty of the experiment's normalisation; 0 if that is fixed."""
    awr: tuple[float, ...] = ()
    """The mass of each reaction's nuclide, which stands in for a name that the deck lacks."""
    shared_with: str | None = None
    """The first of the experiments whose data come from the same measurement as its own."""
    has_scatter: bool = False
    """Whether the model has resonance scatter, which depends on the width of each point."""
