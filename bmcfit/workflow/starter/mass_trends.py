"""Average resonance parameters of any nuclide, from their trends with its mass.

Each curve is straight in the logarithm between its knots. Those of D0, S0, S1 and the radiation
widths are least-squares fits to RIPL-4's resonances, and `scripts/check_priors.py` measures how
well they cover. Those of S2 and the radius follow the values in EXFOR, by eye.
"""

import math
from collections.abc import Mapping

import numpy as np

from bmcfit.models.urr.level_density import s_wave_density
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.workflow.starter.estimate import Estimate, radius_factor
from bmcfit.workflow.starter.text import MARK

LIGHTEST = 23
"""The least mass number for which there are trends."""
SOURCE = f"{MARK}: the trend with mass"

# fmt: off
_CURVES: dict[str, dict[int, float]] = {
    # In 1e-4. Size resonances lie near A = 52 and 160 for s waves, and 93 and 235 for p waves.
    "S0": {23: 0.90, 36: 0.72, 52: 4.3, 70: 2.0, 90: 0.53, 108: 0.54, 120: 0.22, 138: 1.3,
           147: 4.3, 158: 1.6, 175: 1.8, 187: 2.7, 209: 0.91, 230: 0.98, 250: 1.05},
    "S1": {23: 1.8, 35: 0.91, 45: 0.57, 65: 0.56, 93: 7.0, 110: 4.2, 125: 1.75, 143: 0.73,
           160: 1.7, 180: 0.75, 209: 0.33, 235: 2.0},
    "S2": {23: 1.0, 105: 1.0, 120: 0.4, 150: 2.2, 185: 2.0, 200: 0.7, 235: 1.0},
    # In fm.
    "scattering_radius": {23: 4.9, 40: 3.3, 52: 4.8, 62: 7.2, 90: 7.0, 120: 5.9, 138: 5.0,
                          147: 7.7, 165: 8.0, 184: 8.0, 194: 9.6},
    # Γγ/U in meV/MeV, for the excitation U = B − Δ.
    "Gg0": {23: 130, 58: 207, 70: 42, 95: 22, 120: 12.3, 148: 12.2, 160: 18.7, 182: 9.9,
            196: 18, 205: 193, 226: 6.4, 250: 7.7},
    # Over Gg0.
    "Gg1": {23: 1.3, 50: 0.33, 90: 1.5, 130: 1.35, 145: 0.61, 195: 0.59, 205: 0.30, 235: 0.66},
    # a/A in 1/MeV at U = 1 MeV, by the compound nucleus's N: it falls at each closed shell.
    "level_density": {12: 0.252, 20: 0.346, 28: 0.267, 42: 0.333, 50: 0.212, 58: 0.298, 76: 0.249,
                      82: 0.177, 89: 0.270, 100: 0.221, 116: 0.212, 126: 0.103, 139: 0.223,
                      155: 0.194},
}
_REGIONS =               (60,   100,  140,  155,  198,  225)
_LOG_STD = {
    "D0":                (0.85, 0.7,  0.75, 0.55, 0.55, 0.9,  0.5),
    "S0":                (0.9,  0.35, 0.65, 0.35, 0.2,  0.3,  0.2),
    "S1":                (0.65, 0.45, 0.45, 0.5,  0.4,  0.4,  0.4),
    "S2":                (0.8,  0.8,  0.8,  0.7,  0.5,  1.0,  0.5),
    "S3":                (0.8,  0.8,  0.8,  0.8,  0.8,  0.8,  0.8),
    "scattering_radius": (0.25, 0.08, 0.12, 0.2,  0.07, 0.05, 0.05),
    "Gg0":               (0.55, 0.3,  0.27, 0.22, 0.2,  0.85, 0.18),
    "Gg1":               (0.45, 0.3,  0.3,  0.3,  0.3,  0.45, 0.3),
}
"""The scatter of the logarithm about each curve, up to each mass number in _REGIONS and beyond."""
# fmt: on

_PROTON_SHELLS = (20, 28, 50, 82)
_BLACK_NUCLEUS = 1e-4
LIGHTEST_FISSILE = 90
_BARRIERS = {90: 6.7e6, 92: 6.2e6, 96: 6.2e6, 98: 5.5e6}
"""The effective height of the compound nucleus's fission barrier in eV, by Z."""
CURVATURE = 0.75e6
"""Its ħω in eV."""
_PLUTONIUM, _HIGHEST_BARRIER = 94, 1.1e6
"""From plutonium on, no nuclide fissions less than a barrier this far above B would let it."""
_FISSION_LOG_STD = 1.5
"""This and the barriers were set on EXFOR's fission near 30 keV, for 28 actinides."""
_NEGLIGIBLE_DEPTHS = 1.2e6, 0.8e6
"""So far below the barrier at both ends of the range, fission is 1% of capture or less."""


def mass_trends(nucleus: Nucleus, excitation: float, radius: float) -> dict[str, Estimate]:
    """By the model's names, for U = B − Δ in eV and a channel radius in fm. Gg1 is left out."""
    mass = nucleus.target.mass_number
    medians = {f"S{wave}": 1e-4 * _curve(f"S{wave}", mass) for wave in range(3)}
    # Nobody has measured S3. Its size resonances lie near those of S1, and are damped.
    medians["S3"] = math.sqrt(medians["S1"] * _BLACK_NUCLEUS)
    for wave in range(4):
        medians[f"S{wave}"] *= radius_factor(mass, wave, radius)
    medians["scattering_radius"] = _curve("scattering_radius", mass)
    medians["Gg0"] = 1e-3 * _curve("Gg0", mass) * excitation / 1e6
    medians["D0"] = _spacing(nucleus, excitation)
    return {
        name: Estimate.from_median(median, _log_std(name, mass), SOURCE)
        for name, median in medians.items()
    }


def odd_wave_width(mass_number: int, even: Estimate) -> Estimate:
    """Gg1, from Gg0 and the trend of their ratio."""
    median, log_std = _curve("Gg1", mass_number), _log_std("Gg1", mass_number)
    ratio = Estimate.from_median(median, log_std, f"{MARK}: Gg0, and the trend of their ratio")
    return ratio.times(even.value)._replace(
        uncertainty=math.hypot(ratio.uncertainty, even.uncertainty)
    )


def distant_level_std(mass_number: int) -> float:
    """Of Rinf1, which swings by about πs/2 across the size resonance of pole strength s."""
    return 0.25 if 60 < mass_number <= 140 else 0.15


def fission_barrier(charge: int, binding_energy: float, high: float) -> float | None:
    """Its height above the binding energy in eV, or None if fission is negligible up to `high`."""
    height = _interpolate(_BARRIERS, charge) - binding_energy
    if charge >= _PLUTONIUM:
        return min(height, _HIGHEST_BARRIER)
    at_rest, at_top = _NEGLIGIBLE_DEPTHS
    matters = height < at_rest or height - high < at_top
    return height if charge >= LIGHTEST_FISSILE and matters else None


def fission_strength(barrier: float) -> Estimate:
    """Γf/D = T/2π of one compound state, for two channels behind a Hill-Wheeler barrier."""
    transmission = 2 / (1 + math.exp(2 * math.pi * barrier / CURVATURE))
    source = f"{MARK}: from a typical fission barrier"
    return Estimate.from_median(transmission / (2 * math.pi), _FISSION_LOG_STD, source)


def _spacing(nucleus: Nucleus, excitation: float) -> float:
    """D0 of the model's Fermi gas, with a = A f(N) U^−0.3 exp(−0.15 exp(−|Z − Z_shell|/2))."""
    nucleons, charge = nucleus.target.mass_number + 1, nucleus.target.charge or 0
    closed_shell = math.exp(-min(abs(charge - shell) for shell in _PROTON_SHELLS) / 2)
    parameter = nucleons * _curve("level_density", nucleons - charge)
    parameter *= (excitation / 1e6) ** -0.3 * math.exp(-0.15 * closed_shell)
    return 1 / float(
        s_wave_density(nucleus, np.array([parameter]), np.array([excitation])).value[0]
    )


def _curve(name: str, count: int) -> float:
    return math.exp(_interpolate({x: math.log(y) for x, y in _CURVES[name].items()}, count))


def _interpolate(knots: Mapping[int, float], at: int) -> float:
    return float(np.interp(at, [*knots], [*knots.values()]))


def _log_std(name: str, mass_number: int) -> float:
    return _LOG_STD[name][np.searchsorted(_REGIONS, mass_number)]
