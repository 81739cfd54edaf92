"""The fission channels of a first deck, from a tape or else from a typical barrier."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.models.nuclides import SpinParity
from bmcfit.models.urr.channels import compound_states
from bmcfit.models.urr.endf_mapping import Averages
from bmcfit.models.urr.level_density import density, s_wave_density, solve_level_density
from bmcfit.models.urr.nucleus import Nucleus
from bmcfit.workflow.starter.estimate import Estimate
from bmcfit.workflow.starter.mass_trends import CURVATURE, fission_strength
from bmcfit.workflow.starter.text import MARK

_TAPE_UNCERTAINTY = 0.4
_TYPICAL_DOF = 2
SHARED_WIDTHS = "Gf_even", "Gf_odd"
"""Of the states that waves of even and of odd l form, where no tape gives the widths."""
SHARED_CORRELATION = 0.8
"""Most of their error is that of the barrier. With none, sampling is several times as slow."""


class FissionChannel(NamedTuple):
    state: SpinParity
    parameter: str
    """The name of its width, which channels may share."""
    width: Estimate
    keys: str
    """Its other keys, as YAML."""


def tape_channels(
    nucleus: Nucleus, averages: Averages, excitation: float, spacing: float
) -> Iterator[FissionChannel]:
    """With the tape's Γf/D. States that only an added wave forms get the others' medians."""
    known = averages.fission
    typical = np.median(list(known.values()), axis=0).tolist()
    listed = compound_states(nucleus._replace(max_l=len(averages.strengths) - 1))
    for state in compound_states(nucleus):
        if state in known or state not in listed:
            share, dof = known.get(state, typical)
            source = f"the tape's unresolved range; width {MARK}"
            source = source if state in known else f"{MARK}: as the others"
            width = share * _state_spacing(nucleus, state.spin, excitation, spacing)
            # Gf_3p for 3+, and Gf_1_2m for 1/2-.
            name = "Gf_" + str(state).replace("/", "_").replace("+", "p").replace("-", "m")
            estimate = Estimate(width, _TAPE_UNCERTAINTY, source)
            yield FissionChannel(state, name, estimate, f"dof: {dof:g}")


def typical_channels(nucleus: Nucleus, barrier: float, spacing: float) -> Iterator[FissionChannel]:
    """One width for each parity, since average cross sections cannot tell the spins apart."""
    ground = nucleus.ground
    width = fission_strength(barrier).times(spacing * (2 if ground.spin else 1))
    keys = f"dof: {_TYPICAL_DOF}, barrier: {barrier / 1e3:.0f} keV, "
    keys += f"curvature: {CURVATURE / 1e3:g} keV"
    for state in compound_states(nucleus):
        name = SHARED_WIDTHS[0 if state.parity == ground.parity else 1]
        yield FissionChannel(state, name, width, keys)


def _state_spacing(nucleus: Nucleus, spin: float, excitation: float, spacing: float) -> float:
    """D_J at zero energy, for the s-wave spacing D0."""
    at = np.array([solve_level_density(nucleus, excitation, spacing)]), np.array([excitation])
    ratio = s_wave_density(nucleus, *at).value / density(nucleus, np.array([spin]), *at).value
    return spacing * float(ratio[0])
