"""Fourier analysis on the energies ε = sinh s, for even steps in s.

A resonance is narrow, but its wings reach past many neighbours. An even grid that holds both can
need millions of points, where this one needs about a hundred. Energies are in units of any width,
and times t in its inverse, so one grid serves every resonance.

The operator that multiplies each frequency by |t| is a singular integral,

    |t| g(ε) = −(1/π) ∫ g(ε′)/(ε − ε′)² dε′,  as Hadamard's finite part.

The trapezoid rule over every second point gives it to exponential accuracy, as it does the Hilbert
transform. Its eigenvalues are the grid's times, and its eigenvectors stand for cos tε and sin tε.
"""

from functools import cache

import numpy as np

from bmcfit.arrays import Array, ComplexArray

STEP = 0.25
"""In s."""


class StretchedGrid:
    """G = 2 `steps` + 1 energies, and the `steps` + 1 times of its even functions."""

    def __init__(self, steps: int) -> None:
        index = np.arange(-steps, steps + 1)
        energies, weights = np.sinh(STEP * index), STEP * np.cosh(STEP * index)
        odd = (index[:, None] - index) % 2 == 1
        inverse = 1 / np.where(odd, energies[:, None] - energies, np.inf)
        root = np.sqrt(weights)
        operator = np.diag(np.pi / 2 / weights) - 2 / np.pi * np.outer(root, root) * inverse**2
        self.all_times, modes = np.linalg.eigh(operator)
        self._analysis, self._synthesis = root[:, None] * modes, modes.T / root

        even = (modes * modes[::-1]).sum(axis=0) > 0
        self.times = self.all_times[even]
        self._cosines = cosines = self._synthesis[even, steps, None] * self._synthesis[even]
        sines = cosines @ (2 / np.pi * inverse * weights).T
        self._shapes = np.stack([cosines, -sines], axis=1).reshape(-1, len(index))

        # Integrands fall as 1/ε², so the points beyond the ends are a geometric series.
        weights[[0, -1]] /= -np.expm1(-STEP)
        self.weights = weights
        """(G,) for ∫ dε over all energies."""

    def shape(self, spectrum: ComplexArray) -> Array:
        """Re ∫₀^∞ a(t) exp(itε) dt/π as (..., G), from a at `times`."""
        return _product(spectrum.view(float), self._shapes)

    def even_shape(self, spectrum: Array) -> Array:
        """The same for a real spectrum."""
        return _product(spectrum, self._cosines)

    def filtered(self, values: Array, gain: Array) -> Array:
        """(..., G) with each frequency multiplied by the `gain`, which is given at `all_times`."""
        return _product(_product(values, self._analysis) * gain, self._synthesis)


@cache
def stretched_grid(steps: int) -> StretchedGrid:
    return StretchedGrid(steps)


def _product(stack: Array, matrix: Array) -> Array:
    """stack @ matrix, in one call of BLAS."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)
