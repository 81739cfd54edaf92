"""The prior of each average resonance parameter, from the best source that has it.

RIPL, a tape's resolved levels and its unresolved range all rest on the same resonances. So they are
never combined: a quantity takes its value and its width from one of them.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bmcfit.formats.endf.resolved import has_made_up_levels, read_resolved
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import Unresolved
from bmcfit.formats.ripl.resonances import Resonances, Value, read_resonances
from bmcfit.models.urr.endf_mapping import Averages, scattering_radius_line
from bmcfit.models.urr.level_density import s_wave_density, solve_level_density
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.models.urr.widths import centre_of_mass
from bmcfit.workflow.starter.estimate import Estimate, radius_factor
from bmcfit.workflow.starter.mass_trends import mass_trends, odd_wave_width
from bmcfit.workflow.starter.missed_levels import level_statistics
from bmcfit.workflow.starter.text import MARK, as_energy

_MEASURED_ISOMERS = ("Ag-110m", "Ta-180m", "Am-242m")
"""RIPL-4 lists these targets under their short-lived ground states."""
_LEAST_RIPL_UNCERTAINTY = {"D0": 0.02, "S0": 0.05, "Gg0": 0.05, "S1": 0.2, "Gg1": 0.25}
"""Many p-wave values were fitted to average cross sections, which the deck may fit again."""
_LEAST_WIDTH_UNCERTAINTY = 0.15
"""Of the radiation width of resolved levels: tapes differ from RIPL-3 by up to 28%."""
_ASSUMED_REPEATS, _FEWEST_WIDTHS = 3, 3


class Priors:
    """For a nucleus with the excitation U = B − Δ in eV, and a channel radius in fm."""

    def __init__(self, nucleus: Nucleus, excitation: float, radius: float) -> None:
        self._nucleus, self._excitation, self._radius = nucleus, excitation, radius
        self._trends = mass_trends(nucleus, excitation, radius)
        self._trends["Gg1"] = odd_wave_width(nucleus.target.mass_number, self._trends["Gg0"])
        self._found: dict[str, Estimate] = {}
        self.remarks: list[str] = []
        """Why a source that was offered was not used."""

    def __getitem__(self, name: str) -> Estimate:
        if name == "Gg1" and name not in self._found:
            return odd_wave_width(self._nucleus.target.mass_number, self["Gg0"])
        return self._found.get(name, self._trends[name])

    @property
    def measured_spread(self) -> float:
        """How far the measured priors may well move a cross section from a tape's, relatively."""
        measured = (self[name] for name in ("D0", "S0", "Gg0"))
        return math.hypot(*(each.uncertainty for each in measured if MARK not in each.source))

    def _offer(self, estimates: Mapping[str, Estimate]) -> None:
        """An earlier source keeps what it gave."""
        self._found = {**estimates, **self._found}

    def take_ripl(self, folder: Path) -> None:
        target = self._nucleus.target
        rows = read_resonances(folder, target.charge or 0, target.mass_number)
        rows = {wave: row for wave, row in rows.items() if self._is_for_target(row)}
        if not rows:
            self.remarks.append(f"Your copy of RIPL has no resonances of {self._nucleus.name}")
        for wave, row in rows.items():
            scale = radius_factor(target.mass_number, wave, self._radius)
            given = {f"S{wave}": (row.strength, scale), f"Gg{wave}": (row.capture_width, 1.0)}
            if wave == 0:
                given["D0"] = row.spacing, 1.0
            for name, (values, factor) in given.items():
                if values:
                    self._offer({name: self._ripl_estimate(name, values, row.file).times(factor)})

    def _is_for_target(self, row: Resonances) -> bool:
        name = self._nucleus.name
        if not row.spin_is_measured_state:
            if name in _MEASURED_ISOMERS or f"{name}m" in _MEASURED_ISOMERS:
                return name in _MEASURED_ISOMERS
            if self._nucleus.target.isomer:
                return False
        return row.target_spin == self._nucleus.ground.spin

    def _ripl_estimate(self, name: str, values: Sequence[Value], file: str) -> Estimate:
        """The first value, made wide enough for the other to lie within two standard deviations."""
        first, last = values[0], values[-1]
        source = f"{first.compilation} in {file}"
        if not first.error:
            return Estimate(first.value, self._trends[name].uncertainty, f"{source}; width {MARK}")
        stated = first.error / first.value
        width = math.hypot(stated, math.log(first.value / last.value) / 2)
        if width > 1.1 * stated:
            source += f", widened for {last.compilation}'s {last.value / first.value - 1:+.0%}"
        if width < _LEAST_RIPL_UNCERTAINTY[name]:
            width = _LEAST_RIPL_UNCERTAINTY[name]
            source = f"{first.compilation} in {file}, widened from {stated:.1%}"
        return Estimate(first.value, width, source)

    def take_resolved(self, material: Material) -> None:
        if {"D0", "S0", "Gg0"} <= self._found.keys() or not (levels := read_resolved(material)):
            return
        if has_made_up_levels(material):
            self.remarks.append("The tape says that it has random resonances, so none are used")
            return
        sequences, awr = 2 if levels.target_spin else 1, self._nucleus.target.awr
        found = level_statistics(levels.energies, levels.reduced_widths, levels.top, sequences, awr)
        if found is None:
            self.remarks.append(
                "The tape's resolved levels are too few or incomplete for D0 and S0"
            )
        else:
            source = f"the tape's {found.levels_used} strong levels up to {as_energy(found.end)}"
            spacing_std, strength_std = np.sqrt(found.covariance.diagonal()).tolist()
            self._offer({"D0": Estimate(found.spacing, spacing_std, source)})
            self._offer({"S0": Estimate(found.strength, strength_std, source)})
        if width := measured_capture_width(levels.capture_widths.tolist()):
            self._offer({"Gg0": width})

    def take_unresolved(self, ranges: Sequence[Unresolved], averages: Averages) -> None:
        """Nothing says whether these values were measured, so they get the widths of the trends."""
        values = {f"S{wave}": value for wave, value in enumerate(averages.strengths)}
        values |= {f"Gg{wave}": value for wave, value in enumerate(averages.capture_widths)}
        values["scattering_radius"] = scattering_radius_line(ranges)[0]
        values["D0"] = self._spacing_at_zero(averages.spacing, ranges[0].low)
        source = f"the tape's unresolved range; width {MARK}"
        for name in values.keys() & self._trends.keys():
            if values[name] > 0:
                self._offer({name: Estimate(values[name], self._trends[name].uncertainty, source)})

    def _spacing_at_zero(self, spacing: float, energy: float) -> float:
        nucleus = self._nucleus
        excitations = self._excitation + centre_of_mass(nucleus.target.awr, np.array([0, energy]))
        parameter = np.full(2, solve_level_density(nucleus, excitations[1], spacing))
        at_zero, at_energy = s_wave_density(nucleus, parameter, excitations).value
        return float(spacing * at_energy / at_zero)


def measured_capture_width(widths: Sequence[float]) -> Estimate | None:
    """The median of the radiation widths, without those that recur, which were assumed."""
    counts = Counter(widths)
    measured = [width for width in widths if width > 0 and counts[width] < _ASSUMED_REPEATS]
    if len(measured) < _FEWEST_WIDTHS:
        return None
    # A median's standard error is √(π/2) times a mean's.
    error = float(np.log(measured).std(ddof=1)) * math.sqrt(math.pi / 2 / len(measured))
    source = f"the median of the tape's {len(measured)} measured widths"
    return Estimate(float(np.median(measured)), max(error, _LEAST_WIDTH_UNCERTAINTY), source)
