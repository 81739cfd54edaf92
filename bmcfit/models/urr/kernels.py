"""A model stage put together from kernels, each run on as much of the batch as the cache holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, blocks, index_of


class Kernel(Protocol):
    """K cross sections of one nuclide. If no free quantity moves them, B may be 1."""

    batch: int
    """The most parameter sets to give it at once."""

    def evaluate(self, values: Array, jacobian: Array | None = None) -> Array:
        """(K, B) in barn from values (p, B). Derivatives are added to `jacobian` (p, K, B)."""


class Part(NamedTuple):
    kernel: Kernel
    rows: IntArray
    """The distinct outputs to which the kernel's own are added."""
    by_state: Callable[[Array], Array] | None = None
    """If it is worth a stand-in: what each compound state adds to its outputs, (states, K, B)."""
    inputs: IntArray = np.empty(0, np.intp)
    """Which of the stage's values the kernel takes."""


class KernelSum:
    """A Stage of so many `inputs`, whose K = `size` outputs are the sums of its parts'."""

    def __init__(self, parts: Sequence[Part], inputs: int, size: int) -> None:
        self.parts, self.inputs, self.size = parts, inputs, size
        self._places = [
            (index_of(part.inputs.tolist()), index_of(part.rows.tolist())) for part in parts
        ]

    def __call__(self, values: Array) -> Array:
        count = values.shape[1]
        outputs = np.zeros((self.size, count))
        for (kernel, *_), (inputs, rows) in zip(self.parts, self._places, strict=True):
            for sets in blocks(count, kernel.batch):
                outputs[rows, sets] += kernel.evaluate(values[inputs, sets])
        return outputs

    def linearise(self, values: Array) -> tuple[Array, Array]:
        free, count = values.shape
        outputs, jacobian = np.zeros((self.size, count)), np.zeros((free, self.size, count))
        for part, (inputs, rows) in zip(self.parts, self._places, strict=True):
            is_view = isinstance(inputs, slice) and isinstance(rows, slice)
            for sets in blocks(count, part.kernel.batch):
                shape = len(part.inputs), len(part.rows), sets.stop - sets.start
                own = jacobian[inputs, rows, sets] if is_view else np.zeros(shape)
                outputs[rows, sets] += part.kernel.evaluate(values[inputs, sets], own)
                if not is_view:
                    jacobian[part.inputs[:, None], part.rows, sets] += own
        return outputs, jacobian

    def dependence(self) -> BoolArray:
        moves = np.zeros((self.inputs, self.size), bool)
        for part in self.parts:
            moves[part.inputs[:, None], part.rows] = True
        return moves

    def only(self, outputs: IntArray) -> tuple[IntArray, "KernelSum"]:
        inputs = np.flatnonzero(self.dependence()[:, outputs].any(1))
        parts = [
            part._replace(
                rows=outputs.searchsorted(part.rows), inputs=inputs.searchsorted(part.inputs)
            )
            for part in self.parts
            if part.rows[0] in outputs
        ]
        return inputs, KernelSum(parts, len(inputs), len(outputs))

    @property
    def has_stand_in(self) -> bool:
        return any(part.by_state and len(part.inputs) for part in self.parts)

    def stand_in(self, values: Array, is_positive: BoolArray) -> "KernelSum":
        """A cheaper stage that is close to this one near `values` (p, N)."""
        from bmcfit.models.urr.ridge import Ridge

        parts = []
        for part in self.parts:
            own, kernel = values[part.inputs], part.kernel
            if part.by_state and len(own):
                batches = (own[:, sets] for sets in blocks(own.shape[1], kernel.batch))
                by_state = np.concatenate([*map(part.by_state, batches)], axis=2)
                usable = np.isfinite(by_state).all(axis=(0, 1))
                if usable.mean() > 0.5:
                    kernel = Ridge(own[:, usable], by_state[..., usable], is_positive[part.inputs])
            parts.append(part._replace(kernel=kernel, by_state=None))
        return KernelSum(parts, self.inputs, self.size)
