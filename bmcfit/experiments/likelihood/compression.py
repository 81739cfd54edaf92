"""Shortens a Gaussian experiment's residuals to a few that have the same norm.

If the whitened residuals are X f for a fixed matrix X and a few features f, and X = Q R, then R f
has their norm. So a sample's cost does not depend on the number of points.
"""

from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, index_of
from bmcfit.experiments.energy.grids import BLOCK
from bmcfit.experiments.expression import (
    Combination,
    Constant,
    Expression,
    Linear,
    Matrix,
    Monomial,
    Outputs,
    Rows,
    Variable,
    total,
)

ALWAYS = 48
"""Up to so many features are always compressed, since they are cheap even beside few points."""
MAX_FEATURES = 600
"""Beyond this, the factorisation costs more than it saves."""
NEGLIGIBLE = 1e-7
"""The norm of whitened residuals that may be lost with the smallest singular values."""


class Compressed(NamedTuple):
    residuals: Expression
    """R f"""
    size: int
    basis: Callable[[slice], Array]
    """Some points' rows of Q, which takes the short residuals to the points' own."""


def compress(
    calculated: Expression, measured: Array, whiten: Callable[[Array, slice], Array], whole: bool
) -> Compressed | None:
    """Residuals with the norm of the whitened t − y, or None if nothing is gained.

    `whiten` takes some points' rows, and which points they are: all at once, if `whole`.
    """
    monomials = calculated.monomials()
    if monomials is None:
        return None
    widths = [term.linear.operator.width if term.linear else 1 for term in monomials]
    if not _is_cheaper(monomials, widths, len(measured)):
        return None

    def rows(points: slice) -> Array:
        return whiten(np.hstack([*_columns(monomials, points), -measured[points, None]]), points)

    triangle = np.zeros((0, sum(widths) + 1))
    for points in blocks(len(measured), len(measured) if whole else BLOCK):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows(points)]), mode="r"))
    matrix, inverse = _truncate(triangle)
    *parts, data = np.split(matrix, np.cumsum(widths), axis=1)
    residuals = _rebuild(monomials, parts, data)
    return Compressed(residuals, len(matrix), lambda points: rows(points) @ inverse)


def _is_cheaper(monomials: list[Monomial], widths: list[int], points: int) -> bool:
    features, factors = sum(widths), [each.rows for each in monomials if each.linear]
    # A small mixture's nuclides then share one matrix, even if the residuals are no fewer.
    is_mixture = len(factors) > 1 and len(set(factors)) == 1 and points <= 2 * ALWAYS
    is_shorter = features <= points and max(widths) <= points / 2
    return features <= ALWAYS or (features <= MAX_FEATURES and (is_shorter or is_mixture))


def _columns(monomials: list[Monomial], points: slice) -> list[Array]:
    """Each monomial's columns of X, at these points."""
    maps: dict[Linear | None, Array] = {None: np.ones((points.stop - points.start, 1))}
    columns = []
    for weight, _, linear in monomials:
        if linear and linear not in maps:
            maps[linear] = linear.operator.block(points)
        columns.append(maps[linear] * (weight[points] if len(weight) > 1 else weight))
    return columns


def _truncate(triangle: Array) -> tuple[Array, Array]:
    """As few rows as its numerical rank, and their right inverse.

    They give the same norm for any features of ordinary size.
    """
    norms = np.sqrt((triangle * triangle).sum(axis=0))
    norms[norms == 0] = 1
    _, singular, directions = np.linalg.svd(triangle / norms, full_matrices=False)
    # With unit columns, the features that fit the data are about as large as the data's norm.
    rank = max(np.count_nonzero(singular > max(NEGLIGIBLE / norms[-1], 1e-15)), 1)
    scale, kept = np.maximum(singular[:rank, None], 1e-15), directions[:rank]
    return scale * kept * norms, (kept / norms / scale).T


def _rebuild(monomials: list[Monomial], parts: list[Array], constant: Array) -> Expression:
    """The monomials' sum with new matrices, arranged for few operations."""
    offsets: dict[int, Array] = {}
    groups: dict[Rows, list[Expression]] = {}
    of_outputs: dict[Rows, list[tuple[Array, IntArray]]] = {}
    for (_, rows, linear), part in zip(monomials, parts, strict=True):
        if linear and isinstance(linear.features, Outputs):
            of_outputs.setdefault(rows, []).append((part, np.r_[linear.features.index]))
        elif linear:
            groups.setdefault(rows, []).append(Linear(Matrix(part), linear.features))
        elif len(rows) > 1:
            groups.setdefault(rows, []).append(Constant(part))
        elif rows:
            offsets[rows[0]] = offsets.get(rows[0], 0) + part
        else:
            constant = constant + part
    for rows, pairs in of_outputs.items():
        matrices, places = map(np.hstack, zip(*pairs, strict=True))
        outputs = Outputs(index_of(places.tolist()))
        groups.setdefault(rows, []).append(Linear(Matrix(matrices), outputs))
    terms = [reduce(mul, map(Variable, rows), total(group)) for rows, group in groups.items()]
    if offsets:
        terms.append(Combination(list(offsets), np.hstack(list(offsets.values()))))
    return total(terms) + constant
