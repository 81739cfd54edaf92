"""Between the `urr` model and ENDF-6's average resonance parameters.

ENDF's single-level formulas meet the model only where transmission coefficients are small. For
U-238 they differ by 3.5% at 150 keV, so mapped parameters are good for self-shielding and for
starting values, and not for the cross sections themselves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.formats.endf.curves import (
    CAPTURE,
    ELASTIC,
    FIRST_CHANCE_FISSION,
    FISSION,
    Tab1,
    read_curves,
    with_sums,
)
from bmcfit.formats.endf.tape import Material
from bmcfit.formats.endf.unresolved import GF, GG, GN0, GX, D, Ladder, Unresolved, read_unresolved
from bmcfit.models.hard_sphere import hard_sphere, unit_area, wave_number
from bmcfit.models.nuclides import SpinParity
from bmcfit.models.urr.channels import (
    channels_of,
    compound_states,
    multiplicity,
    statistical_weight,
)
from bmcfit.models.urr.fluctuations import NODES, WEIGHTS
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.nucleus import Nucleus, conventional_radius
from bmcfit.models.urr.partials import neutron_transmission
from bmcfit.models.urr.waves import Waves
from bmcfit.models.urr.widths import Fission, capture_widths

HIGHEST_ENDF_L = 2
"""Processing codes have no penetrability for higher waves in the unresolved range."""
MOST_FISSION_DOF, MOST_COMPETITIVE_DOF = 4, 2
"""What ENDF-6 allows for AMUF and AMUX."""


class ToEndf:
    """A nuclide's ENDF parameters at fixed energies, as functions of the free quantities."""

    def __init__(self, inputs: Inputs, energies: Array) -> None:
        self._inputs, self._energies = inputs, energies
        self._nucleus = nucleus = inputs.nucleus
        self._states = compound_states(nucleus)
        self._ladders = sorted(
            (channel.wave, state, channel.multiplicity)
            for state in self._states
            for channel in channels_of(nucleus, state)
            if channel.level == 0 and channel.wave <= HIGHEST_ENDF_L
        )
        self._capture = capture_widths(inputs, self._states, energies)
        self._fission = Fission(inputs, energies) if nucleus.fission else None
        remaining = np.maximum(energies - np.array([0, *nucleus.thresholds])[:, None], 0)
        self._is_open = (remaining > 0)[:, None, :, None]
        self._waves = [Waves(inputs, np.where(row > 0, row, 1.0)) for row in remaining]
        ratio = _width_ratio(nucleus.target.awr, nucleus.default_radius, energies, nucleus.max_l)
        self._width_per_x = (2 / (np.pi * ratio))[..., None]

    def __call__(self, values: Array) -> Array:
        """(ladders, 5, energies, B), in the order of the format's PARAMETERS."""
        return self._parameters(values)[0]

    def unresolved(self, values: Array, low: float, high: float) -> Unresolved:
        """The range for one set of values, (p, 1)."""
        parameters, competitive = self._parameters(values)
        nucleus, ladders = self._nucleus, []
        dof = self._fission.dof(values)[:, 0] if self._fission else ()
        whole = (_whole_dof(each, MOST_FISSION_DOF) for each in dof)
        fission = dict(zip(nucleus.fission, whole, strict=True))
        for index, (wave, state, count) in enumerate(self._ladders):
            others = _whole_dof(competitive[index, 0], MOST_COMPETITIVE_DOF)
            counts = float(count), fission.get(state, 0.0), others
            ladders.append(
                Ladder(wave, state.spin, counts, self._energies, parameters[index, ..., 0])
            )
        spin, awr = nucleus.ground.spin, nucleus.target.awr
        radius = Tab1.constant(self._scattering_radius(values, math.sqrt(low * high)))
        return Unresolved(low, high, spin, awr, radius, None, True, tuple(ladders))

    def _scattering_radius(self, values: Array, energy: float) -> float:
        """R′ = a (1 − R∞) of s waves at this energy, in fm."""
        channel, slope = self._inputs.group("radius", "Rinf0_slope")(values)[:, 0]
        if "scattering_radius" in self._inputs:
            at_zero = self._inputs.group("scattering_radius")(values)[0, 0]
        else:
            at_zero = channel * (1 - self._inputs.group("Rinf0")(values)[0, 0])
        return float(at_zero - channel * slope * energy / 1e6)

    def _parameters(self, values: Array) -> tuple[Array, Array]:
        """Γ = T D/2π for each width, and the competitive one's (ΣT)²/ΣT² degrees of freedom.

        Those are (ladders, B), at the last energy.
        """
        nucleus, count = self._nucleus, values.shape[1]
        waves = [each(values) for each in self._waves]
        neutron = np.array([neutron_transmission(state) for state in waves]) * self._is_open
        spacing = self._capture.spacing(values) / self._capture.shape(values).density
        capture = self._capture(values)
        fission = self._fission(values) if self._fission else ()
        parameters = np.zeros((len(self._ladders), 5, len(self._energies), count))
        dof = np.zeros((len(self._ladders), count))
        for index, (wave, state, _) in enumerate(self._ladders):
            row, place = parameters[index], self._states.index(state)
            row[GG] = capture[place]
            if state in nucleus.fission:
                row[GF] = fission[nucleus.fission.index(state)]
            squares = np.zeros(count)
            for level, outgoing, channels in channels_of(nucleus, state):
                if level > 0:
                    row[GX] += channels * neutron[level, outgoing]
                    squares += channels * neutron[level, outgoing, -1] ** 2
            dof[index] = relative(row[GX, -1] ** 2, squares)
            row *= spacing[place] / (2 * np.pi)
            row[D] = spacing[place]
            row[GN0] = spacing[place] * waves[0].x[wave] * self._width_per_x[wave]
        return parameters, dof


def _whole_dof(dof: float, most: int) -> float:
    return float(min(max(round(dof), 1), most))


def _width_ratio(awr: float, radius: float | Array, energies: Array, max_l: int) -> Array:
    """Γn/Γn⁰ = √E P/ρ, of a neutron width to the reduced one, (L, energies)."""
    rho = wave_number(awr, energies) * radius
    return np.asarray(np.sqrt(energies) * hard_sphere(rho, max_l).penetrability / rho)


class Averages(NamedTuple):
    """What a range's parameters say of the model's quantities: medians over its energies."""

    strengths: list[float]
    """S by l, for the following radius."""
    channel_radius: float | None
    """fm; None for the conventional one."""
    capture_widths: list[float]
    """For even and, if there are any, odd l."""
    spacing: float
    """Of s waves, at the bottom of the range."""
    fission: dict[SpinParity, tuple[float, float]]
    """Γf/D and the degrees of freedom."""


def from_endf(unresolved: Unresolved, nucleus: Nucleus) -> Averages:
    """Ladders that the target cannot form are left out."""
    energies = energies_within(unresolved.low, unresolved.high)
    max_l = max(ladder.wave for ladder in unresolved.ladders)
    strengths = np.zeros((max_l + 1, len(energies)))
    widths: dict[int, list[Array]] = {}
    density, fission = 0.0, {}
    for ladder in unresolved.ladders:
        if not multiplicity(nucleus.ground.spin, ladder.wave, ladder.spin):
            continue
        state = SpinParity(ladder.spin, nucleus.ground.parity * (-1) ** ladder.wave)
        here, weight = ladder.at(energies), statistical_weight(nucleus, state)
        strengths[ladder.wave] += weight * ladder.dof[0] * here[GN0] / here[D]
        widths.setdefault(ladder.wave, []).append(here[GG])
        if ladder.wave == 0:
            density += 1 / here[D, 0]
        if state not in fission and (share := float(np.median(here[GF] / here[D]))):
            fission[state] = share, max(ladder.dof[1], 1.0)
    radius = None
    if unresolved.channel_radius is not None:
        # The same neutron widths, with one radius: that at the top, where higher waves count most.
        radii = unresolved.channel_radius(energies)
        radius = float(radii[-1])
        strengths *= _width_ratio(unresolved.awr, radii, energies, max_l)
        strengths /= _width_ratio(unresolved.awr, radius, energies, max_l)
    by_wave = [float(np.median(row)) / (2 * wave + 1) for wave, row in enumerate(strengths)]
    by_parity = [float(np.median(widths[wave])) for wave in (0, 1) if wave in widths]
    return Averages(by_wave, radius, by_parity, 1 / density, fission)


def scattering_radius_line(ranges: Sequence[Unresolved]) -> tuple[float, float]:
    """The straight line nearest to the scattering radius: fm at zero energy, and fm/MeV."""
    energies = [energies_within(each.low, each.high) for each in ranges]
    radii = np.concatenate(
        [each.scattering_radius(e) for each, e in zip(ranges, energies, strict=True)]
    )
    if np.ptp(radii) == 0:
        return float(radii[0]), 0.0
    at_zero, slope = np.polynomial.polynomial.polyfit(np.concatenate(energies) / 1e6, radii, 1)
    return float(at_zero), float(slope)


def energies_within(low: float, high: float) -> Array:
    """Evenly spaced in ln E, from just inside one end of a range to just inside the other."""
    return np.geomspace(low * (1 + 1e-9), high * (1 - 1e-9), 21)


def evaluated(material: Material, energies: Array) -> dict[int, Array]:
    """The cross sections by MT that a processing code finds in a material's unresolved range."""
    found = {mt: curve(energies) for mt, curve in read_curves(material).items()}
    fission = FIRST_CHANCE_FISSION if FIRST_CHANCE_FISSION in found else FISSION
    for each in read_unresolved(material):
        inside = (each.low <= energies) & (energies < each.high)
        if not each.only_self_shielding:
            resonant = single_level(each, energies[inside])
            for mt, part in zip((ELASTIC, CAPTURE, fission), resonant, strict=True):
                found.setdefault(mt, np.zeros(len(energies)))[inside] += part
    return with_sums(found)


def single_level(unresolved: Unresolved, energies: Array) -> Array:
    """Elastic, capture and fission cross sections in barn by ENDF's formulas, (3, energies).

    Each ladder adds (2π²/k²) (g/D) <Γn Γx/Γ>, with the widths averaged over chi-square laws by
    the integral of `fluctuations`. Elastic scattering also has (4π/k²) Σ (2l + 1) sin²φ from the
    potential, and −2 Γn sin²φ in each ladder's average from the interference with it.
    """
    awr, max_l = unresolved.awr, max(ladder.wave for ladder in unresolved.ladders)
    channel_radius = unresolved.channel_radius or Tab1.constant(conventional_radius(awr))
    ratio = _width_ratio(awr, channel_radius(energies), energies, max_l)
    rho = wave_number(awr, energies) * unresolved.scattering_radius(energies)
    sin_squared = np.sin(hard_sphere(rho, max_l).phase) ** 2
    sums = np.zeros((3, len(energies)))
    sums[0] = 4 * (2 * np.arange(max_l + 1) + 1) @ sin_squared
    for ladder in unresolved.ladders:
        here, dof = ladder.at(energies), np.maximum(np.round(ladder.dof), 1)[:, None, None]
        neutron = ladder.dof[0] * here[GN0] * ratio[ladder.wave]
        total = neutron + here[GF] + here[GX] + here[GG]
        tau = NODES / total[:, None]
        # Neutron, fission and competitive widths fluctuate, (3, energies, nodes). Capture does not.
        f = 1 + 2 * np.array([neutron, here[GF], here[GX]])[..., None] * tau / dof
        exponent = -tau * here[GG, :, None] - 0.5 * (dof * np.log(f)).sum(axis=0)
        entering = WEIGHTS * np.exp(exponent) / f[0]
        integrands = [(1 + 2 / dof[0]) * entering / f[0], entering, entering / f[1]]
        exit_widths = np.array([neutron, here[GG], here[GF]])
        average = np.sum(integrands, axis=2) * exit_widths * neutron / total
        average[0] -= 2 * neutron * sin_squared[ladder.wave]
        sums += np.pi * (2 * ladder.spin + 1) / (2 * unresolved.target_spin + 1) * average / here[D]
    return sums * unit_area(awr, energies)
