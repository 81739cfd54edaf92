"""Which numbers of a spin group are a stage's inputs, and the chain rule to them."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, ComplexArray, IntArray
from bmcfit.formats.endf.resonances import CAPTURE_WIDTH, ENERGY, FIRST_CHANNEL, SpinGroup
from bmcfit.models.resolved.formalism import Levels

FIXED = -1


def is_signed(group: SpinGroup) -> np.ndarray:
    """(C, L) the widths whose sign is that of their amplitude. The others are positive."""
    is_fission = np.array([[channel.reaction == "fission"] for channel in group.channels])
    return np.asarray((group.levels[FIRST_CHANNEL:] < 0) | is_fission)


def _filled(numbers: Array, inputs: IntArray, values: Array) -> Array:
    """(B, ...) the `numbers`, with the `values` (p, B) of those that are inputs."""
    is_free = inputs != FIXED
    filled = numbers[None].repeat(values.shape[1] if is_free.any() else 1, axis=0)
    filled[:, is_free] = values[inputs[is_free]].T[: len(filled)]
    return filled


class FreeLevels(NamedTuple):
    """L levels of a group with C channels. Each of the `inputs` is a row of values, or FIXED."""

    table: Array
    """(2 + C, L) as in `SpinGroup`."""
    inputs: IntArray
    signed: np.ndarray
    radii: Array
    """(2, C) in the penetrabilities, and in the phases."""
    radius_inputs: IntArray

    def take(self, chosen: IntArray) -> "FreeLevels":
        table, inputs, signed = (
            self.table[:, chosen],
            self.inputs[:, chosen],
            self.signed[:, chosen],
        )
        return self._replace(table=table, inputs=inputs, signed=signed)

    def levels(self, values: Array) -> Levels:
        table = _filled(self.table, self.inputs, values)
        radii = _filled(self.radii[0], self.radius_inputs[0], values)
        table = np.broadcast_to(table, (max(len(table), len(radii)), *self.table.shape))
        signs = np.where(self.signed & (table[:, FIRST_CHANNEL:] < 0), -1.0, 1.0)
        widths = signs * table[:, FIRST_CHANNEL:]
        return Levels(table[:, ENERGY], table[:, CAPTURE_WIDTH], widths, signs, radii)

    def phase_radii(self, values: Array) -> Array:
        return _filled(self.radii[1], self.radius_inputs[1], values)

    def chain(self, levels: Levels, slopes: ComplexArray) -> tuple[IntArray, ComplexArray]:
        """From a formalism's `slopes`: q inputs, which may repeat, and theirs (B, q, S, n)."""
        rows = len(self.table)
        slopes[:, FIRST_CHANNEL:rows] *= levels.signs[..., None, None]
        is_free, has_radius = self.inputs != FIXED, self.radius_inputs[0] != FIXED
        parts = slopes[:, :rows][:, is_free], slopes[:, rows:][:, has_radius].sum(2)
        inputs = np.append(self.inputs[is_free], self.radius_inputs[0, has_radius])
        return inputs, np.concatenate(parts, axis=1)
