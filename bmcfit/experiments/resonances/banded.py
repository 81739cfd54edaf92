"""Sparse operators each of whose rows takes a few neighbouring columns, held as dense blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.models.panels import NODES

_ROWS = 48
"""Of a block. Tuned on U-238's transmission, and steers only the effort."""


class BandBlock(NamedTuple):
    rows: slice
    columns: slice
    matrix: Array


class Banded:
    """An `Operator`. Its blocks' rows follow each other with no gap."""

    def __init__(self, parts: Sequence[BandBlock], width: int) -> None:
        self.parts, self.width, self.height = parts, width, parts[-1].rows.stop

    @classmethod
    def of_panels(cls, row: IntArray, panel: IntArray, entries: Array, panels: int) -> "Banded":
        """`entries` (n, NODES) add to each `row` (n,) at its `panel`. Rows ascend, with no gap."""
        height, parts = int(row[-1]) + 1, []
        ends = row.searchsorted(np.arange(0, height + _ROWS, _ROWS)).tolist()
        for rows, first, last in zip(blocks(height, _ROWS), ends, ends[1:], strict=False):
            own = panel[first:last]
            low, high = int(own.min()), int(own.max()) + 1
            shape = rows.stop - rows.start, NODES * (high - low)
            cells = (row[first:last] - rows.start) * shape[1] + NODES * (own - low)
            cells = np.add.outer(cells, np.arange(NODES)).ravel()
            sums = np.bincount(cells, entries[first:last].ravel(), shape[0] * shape[1])
            matrix = np.asarray(sums, float).reshape(shape)
            parts.append(BandBlock(rows, slice(NODES * low, NODES * high), matrix))
        return cls(parts, NODES * panels)

    def __call__(self, features: Array) -> Array:
        by_set = features.T if features.ndim == 2 else features.transpose(2, 0, 1)
        flat = by_set.reshape(-1, self.width)
        result = np.empty((len(flat), self.height))
        for rows, columns, matrix in self.parts:
            np.matmul(flat[:, columns], matrix.T, out=result[:, rows])
        result = result.reshape(*by_set.shape[:-1], self.height)
        return result.T if features.ndim == 2 else result.transpose(1, 2, 0)

    def block(self, points: slice) -> Array:
        dense = np.zeros((points.stop - points.start, self.width))
        for rows, columns, matrix in self.parts:
            first, last = max(rows.start, points.start), min(rows.stop, points.stop)
            if first < last:
                own = matrix[first - rows.start : last - rows.start]
                dense[first - points.start : last - points.start, columns] = own
        return dense


class BandedFamily:
    """Operators with the same rows, to be mixed."""

    def __init__(self, operators: Sequence[Banded]) -> None:
        self._stacks: list[BandBlock] = []
        for parts in zip(*(each.parts for each in operators), strict=True):
            low, high = min(p.columns.start for p in parts), max(p.columns.stop for p in parts)
            stack = np.zeros((len(parts), len(parts[0].matrix), high - low))
            for layer, (_, columns, matrix) in zip(stack, parts, strict=True):
                layer[:, columns.start - low : columns.stop - low] = matrix
            self._stacks.append(BandBlock(parts[0].rows, slice(low, high), stack))
        self.operators = [
            Banded([each._replace(matrix=each.matrix[index]) for each in self._stacks], first.width)
            for index, first in enumerate(operators)
        ]

    def __call__(self, weights: Array, features: Array) -> Array:
        """(rows, B) each of the `features` (width, B) under its mixture of `weights` (B, J)."""
        result = np.empty((len(weights), 1, self.operators[0].height))
        for rows, columns, stack in self._stacks:
            terms = features[columns].T @ stack.reshape(-1, stack.shape[2]).T
            np.matmul(weights[:, None], terms.reshape(-1, *stack.shape[:2]), out=result[..., rows])
        return result[:, 0].T

    def mixed(self, weights: Array) -> Banded:
        """Σ_j weights_j × operator j"""
        parts = [
            BandBlock(
                rows, columns, (weights @ stack.reshape(len(stack), -1)).reshape(stack.shape[1:])
            )
            for rows, columns, stack in self._stacks
        ]
        return Banded(parts, self.operators[0].width)
