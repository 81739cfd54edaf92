"""The `vary` lines of a first deck: priors that are wide beside what a measurement can tell.

A tape's own uncertainties are not taken, since they may rest on the very data that are fitted.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bmcfit.experiments.resonances.doppler import thermal_speed
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.resonances import CAPTURE_WIDTH, ENERGY, SpinGroup, read_resonances
from bmcfit.formats.endf.tape import Material
from bmcfit.workflow.starter.text import MARK, as_energy, commented

ROOM_TEMPERATURE = 293.6
_WIDTHS = "neutron: 20%, capture: 20%"
_FISSION = "fission: 20%"
_SHARE_OF_WIDTH = 0.25
"""An energy's std over a peak's width, so that a fit starts on the slope of the right peak."""


class TapedLevels:
    """One nuclide's resolved levels."""

    def __init__(self, material: Material) -> None:
        self.material, ranges = material, read_resonances(material)
        self.span = Span(ranges[0].low, ranges[-1].high)
        groups: list[SpinGroup] = [group for each in ranges for group in each.groups]
        self.energies = np.concatenate([group.levels[ENERGY] for group in groups])
        self._widths = np.concatenate([abs(g.levels[CAPTURE_WIDTH:]).sum(axis=0) for g in groups])
        self.fissions = any(c.reaction == "fission" for g in groups for c in g.channels)
        lowest = min((group.channels[0] for group in groups), key=lambda channel: channel.wave)
        self.potential = 4 * math.pi * lowest.scattering_radius**2 / 100
        """4πR′² in barn."""

    def vary_lines(self, span: Span) -> Iterator[str]:
        """An item for each decade that has levels, and one for a bound level that the data see."""
        widths = f"{_WIDTHS}, {_FISSION}" if self.fissions else _WIDTHS
        bound, first = self.energies[self.energies < 0], self.energies[self.energies > 0]
        if len(bound) and span.low < first.min(initial=np.inf):
            ends = ", ".join(f"{bound.max() * factor:.7g} eV" for factor in (1.00001, 0.99999))
            why = f"{MARK}: the last bound level shapes what lies below the first resonance"
            yield commented(f"- {{energy_range: [{ends}], neutron: 20%}}", why)
        decades = [energy for power in range(8) if span.low < (energy := 10.0**power) < span.high]
        speed = thermal_speed(ROOM_TEMPERATURE, float(self.material.header["AWR"]))
        for low, high in pairwise([span.low, *decades, span.high]):
            if (own := (self.energies >= low) & (self.energies <= high)).any():
                peaks = np.hypot(self._widths[own], 2 * speed * np.sqrt(self.energies[own]))
                std = as_energy(float(f"{_SHARE_OF_WIDTH * np.median(peaks):.1g}"))
                ends = f"{as_energy(low)}, {as_energy(high)}"
                item = f"- {{energy_range: [{ends}], energy: {std}, {widths}}}"
                yield commented(item, f"{MARK}: {own.sum()} level{'s' if own.sum() > 1 else ''}")
