"""Array types and basics. A batch of parameter sets always lies along the last axis."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
ComplexArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.complex128]]
IntArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.intp]]
BoolArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.bool_]]


def standard_deviations(covariance: Array) -> Array:
    """(..., k) from covariances (..., k, k). A variance that rounding left negative counts as 0."""
    return np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 0))


def relative(values: Array, reference: Array) -> Array:
    """values/reference, and zero where the reference is not above zero."""
    return values / np.where(reference > 0, reference, np.inf)


def blocks(count: int, size: int) -> list[slice]:
    """0 to `count`, in runs of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def distinct(parts: list[Array]) -> Array:
    """The values of all parts, ascending and each once."""
    # np.unique would import numpy.ma, which takes longer than a small fit.
    values = np.sort(np.concatenate(parts))
    return np.compress(np.append(True, values[1:] > values[:-1]), values)


def index_of(rows: Sequence[int]) -> slice | IntArray:
    """An index that picks these rows: a slice where possible, since that copies nothing."""
    if rows and list(rows) == list(range(rows[0], rows[0] + len(rows))):
        return slice(rows[0], rows[0] + len(rows))
    return np.array(rows, dtype=np.intp)


def is_above(matrix: Array, floor: float) -> bool:
    """Whether all eigenvalues of a symmetric matrix are, at a tenth of the cost of finding them."""
    lowered = matrix.copy()
    lowered[np.diag_indices(len(matrix))] -= floor
    try:
        np.linalg.cholesky(lowered)
    except np.linalg.LinAlgError:
        return False
    return True


def lower_inverse(lower: Array) -> Array:
    """Of a lower triangular matrix, by halves: a quarter of the work of a general inverse."""
    if len(lower) <= 64:
        return np.asarray(np.linalg.inv(lower))
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:half, :half] = lower_inverse(lower[:half, :half])
    inverse[half:, half:] = lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -inverse[half:, half:] @ lower[half:, :half] @ inverse[:half, :half]
    return inverse


def pairs_within(first: IntArray, last: IntArray) -> tuple[IntArray, IntArray]:
    """All pairs (i, j) with first[i] ≤ j < last[i]."""
    counts = last - first
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) + (last - np.cumsum(counts))[group]


@cache
def gauss_legendre(points: int) -> tuple[Array, Array]:
    """Abscissas and weights on [0, 1], by Golub and Welsch's method."""
    k = np.arange(1, points)
    roots, vectors = np.linalg.eigh(np.diag(k / np.sqrt(4 * k * k - 1), -1))
    return (roots + 1) / 2, vectors[0] ** 2


def largest(values: Array, count: int) -> IntArray:
    """Where the `count` largest are, in their own order."""
    return np.sort(np.argsort(-np.nan_to_num(values), kind="stable")[:count])
