"""Transmission coefficients of capture and fission, from average widths and level spacings.

    D_J(E) = D0 ρ_s(0)/ρ(E, J)        T_γ = 2π Γγ (U(E)/U(0))^q / D_J(E)
    T_f = 2π Γf h(E)/D_J(0)           h = (1 + exp(2π E_b/ħω)) / (1 + exp(2π (E_b − E_cm)/ħω))

Arrays are (states, K, B): compound spins and parities, energies and the batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.nuclides import SpinParity
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.level_density import density, s_wave_density
from bmcfit.models.urr.nucleus import fission_name

_SHAPE_QUANTITIES = ("binding_energy", "pairing_energy", "level_density", "gamma_exponent")


class WidthShape(NamedTuple):
    density: Array
    """D0/D_J(E)"""
    growth: Array
    """Γ(E)/Γ(0)"""
    slopes: Array
    """Derivatives of the logarithm of their product by each of _SHAPE_QUANTITIES, (4, ...)."""


class Widths:
    """2π Γ/D for one width a state, where Γ grows as U^q and D follows the level density."""

    def __init__(
        self, inputs: Inputs, states: Sequence[SpinParity], widths: Sequence[str], energies: Array
    ) -> None:
        self._nucleus = nucleus = inputs.nucleus
        self._spins = np.array([state.spin for state in states])[:, None, None]
        self._ecm = centre_of_mass(nucleus.target.awr, energies)[:, None]
        self.width = inputs.group(*widths)
        self.spacing = inputs.group("D0")
        self._compound = inputs.group(*_SHAPE_QUANTITIES)
        self.at_means = self._shape(self._compound.means)

    def shape(self, values: Array) -> WidthShape:
        return self._shape(self._compound(values)) if self._compound.free else self.at_means

    def __call__(self, values: Array) -> Array:
        return self._per_width(self.shape(values), values) * self.width(values)[:, None]

    def accumulate(self, jacobian: Array, values: Array, by_transmission: Array) -> None:
        shape = self.shape(values)
        by_width = by_transmission * self._per_width(shape, values)
        self.width.accumulate(jacobian, by_width)
        if self.spacing.free or self._compound.free:
            by_log = by_width * self.width(values)[:, None]
            self.spacing.accumulate(jacobian, -by_log.sum(axis=0)[None] / self.spacing(values))
            if self._compound.free:
                self._compound.accumulate(jacobian, (by_log * shape.slopes).sum(axis=1))

    def _per_width(self, shape: WidthShape, values: Array) -> Array:
        return shape.density * (shape.growth * (2 * np.pi / self.spacing(values)))

    def _shape(self, compound: Array) -> WidthShape:
        binding, pairing, parameter, exponent = compound
        start = binding - pairing
        excitation = start + self._ecm
        here = density(self._nucleus, self._spins, parameter, excitation)
        s_wave = s_wave_density(self._nucleus, parameter, start)
        log_rise = np.log(excitation / start)
        slopes = np.empty((4, *here.value.shape))
        slopes[0] = (here.by_excitation + exponent) / excitation
        slopes[0] -= (s_wave.by_excitation + exponent) / start
        slopes[1] = -slopes[0]
        slopes[2] = (here.by_parameter - s_wave.by_parameter) / parameter
        slopes[3] = log_rise
        return WidthShape(here.value / s_wave.value, np.exp(exponent * log_rise), slopes)


def level_spacings(inputs: Inputs, states: Sequence[SpinParity], energies: Array) -> Array:
    """D_J(E) in eV, (states, K), at the means of the inputs."""
    nucleus, spins = inputs.nucleus, np.array([state.spin for state in states])[:, None]
    parameter = np.array([inputs.mean("level_density")])
    start = np.array([inputs.mean("binding_energy") - inputs.mean("pairing_energy")])
    here = density(nucleus, spins, parameter, start + centre_of_mass(nucleus.target.awr, energies))
    return inputs.mean("D0") * s_wave_density(nucleus, parameter, start).value / here.value


def capture_widths(inputs: Inputs, states: Sequence[SpinParity], energies: Array) -> Widths:
    """A state has one width, whichever wave forms it: that of the lowest l that can."""
    ground = inputs.nucleus.ground

    def width(state: SpinParity) -> str:
        wave = 1 if state.parity != ground.parity else 0 if abs(state.spin - ground.spin) < 1 else 2
        return f"Gg{wave}" if f"Gg{wave}" in inputs else "Gg0"

    return Widths(inputs, states, [width(state) for state in states], energies)


class Fission:
    """T_f of the nucleus's fission channels, each with or without a Hill-Wheeler barrier."""

    def __init__(self, inputs: Inputs, energies: Array) -> None:
        states = inputs.nucleus.fission
        widths = [fission_name("width", state) for state in states]
        self._widths = Widths(inputs, states, widths, np.zeros(1))
        self._ecm = centre_of_mass(inputs.nucleus.target.awr, energies)[:, None]
        self._behind = [i for i, s in enumerate(states) if fission_name("barrier", s) in inputs]
        self._barrier, self._curvature = (
            inputs.group(*(fission_name(key, states[index]) for index in self._behind))
            for key in ("barrier", "curvature")
        )
        self.dof = inputs.group(*(fission_name("dof", state) for state in states))

    def __call__(self, values: Array) -> Array:
        return self._widths(values) * self._rise(*self._exponents(values))

    def accumulate(self, jacobian: Array, values: Array, by_transmission: Array) -> None:
        start, here = self._exponents(values)
        by_start = by_transmission * self._rise(start, here)
        self._widths.accumulate(jacobian, values, by_start)
        if self._barrier.free or self._curvature.free:
            by_log = (by_start * self._widths(values))[self._behind]
            by_log /= self._curvature(values)[:, None]
            # The derivative of ln(1 + exp z), in a form that cannot overflow.
            at_start, at_energy = (0.5 + 0.5 * np.tanh(0.5 * z) for z in (start, here))
            self._barrier.accumulate(jacobian, 2 * np.pi * by_log * (at_start - at_energy))
            self._curvature.accumulate(jacobian, by_log * (at_energy * here - at_start * start))

    def _exponents(self, values: Array) -> tuple[Array, Array]:
        """2π (E_b − E_cm)/ħω at zero and at each energy, for the channels behind a barrier."""
        barrier, scale = self._barrier(values)[:, None], self._curvature(values)[:, None]
        return 2 * np.pi * barrier / scale, 2 * np.pi * (barrier - self._ecm) / scale

    def _rise(self, start: Array, here: Array) -> Array:
        """h of every channel."""
        rise = np.ones((len(self.dof.means), *here.shape[1:]))
        rise[self._behind] = np.exp(np.logaddexp(0, start) - np.logaddexp(0, here))
        return rise


def centre_of_mass(awr: float, energy: Array) -> Array:
    """The energy in the centre of mass, from that in the laboratory."""
    return energy * (awr / (awr + 1))
