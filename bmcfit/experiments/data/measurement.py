"""Measured values with their uncertainties, whatever file they came from."""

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
