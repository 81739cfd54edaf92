"""The total cross section, σ = (2π/k²) Σ (2l + 1)(1 − Re U).

In real numbers, 1 − Re U = 1 + cos 2φ − 2N/D, with N = (1 + x) cos 2φ + y sin 2φ and
D = (1 + x)² + y². See `waves` for x and y.
"""

import numpy as np

from bmcfit.arrays import Array
from bmcfit.models.hard_sphere import unit_area
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.waves import Waves

_CACHED_ELEMENTS = 2**14
"""Waves × energies × parameter sets that are worked on at once."""


class Total:
    """The total of one nuclide at fixed energies, as a Kernel."""

    def __init__(self, inputs: Inputs, energies: Array) -> None:
        nucleus = inputs.nucleus
        self.waves = Waves(inputs, energies)
        multiplicity = 2 * np.arange(nucleus.max_l + 1) + 1
        self.weight = np.outer(2 * multiplicity, unit_area(nucleus.target.awr, energies))[..., None]
        self.batch = max(1, _CACHED_ELEMENTS // self.weight.size)

    @np.errstate(all="ignore")
    def evaluate(self, values: Array, jacobian: Array | None = None) -> Array:
        state = self.waves(values)
        u, y, angle = 1 + state.x, state.y, 2 * state.sphere.phase
        # These two, and so all that follows, carry the factor (2π/k²)(2l + 1).
        cos, sin = self.weight * np.cos(angle), self.weight * np.sin(angle)
        scale = 2 / (u * u + y * y)
        ratio = (u * cos + y * sin) * scale  # 2N/D
        if jacobian is not None:
            by_x, by_y = scale * (ratio * u - cos), scale * (ratio * y - sin)
            by_phase = 2 * (scale * (u * sin - y * cos) - sin)
            for group, derivatives in self.waves.chain(state, by_x, by_y, by_phase):
                group.accumulate(jacobian, derivatives)
        total: Array = (self.weight + cos - ratio).sum(axis=0)
        return total
