"""The data as a linear, normal model in k unknowns z, near the best fit.

    r = X z + ε

The residuals r are y − t at that fit. The first d unknowns are the steps of the variables' latent
values, with the deck's prior. The others are the amplitudes of effects, such as an unstated
normalisation, and are independent with mean zero. One whose standard deviation is zero changes
nothing, but can still be asked about. The noise ε is independent from point to point, but for a
part that all experiments share.

That part is carried by *cells*: runs of an experiment's points, whose weighted means have a full
covariance across the experiments. What is left within a cell is taken as independent. This is
exact if each cell is one point, and otherwise keeps the cost in proportion to the points.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, is_above, lower_inverse
from bmcfit.inference.draws import square_root

# A guard: a share of the information that rounding could not tell from none.
_ROUNDING = 1e-12


class ExperimentRows(NamedTuple):
    """One experiment's rows of the model."""

    columns: Array
    """(points, c) the columns of X that are not zero here, and then r."""
    rows: IntArray
    """(c,) which unknowns they are, and then k."""
    variance: Array
    """(points,) of the noise that is its own."""
    unit: Array
    """(points,) the further noise that a point-to-point scatter of size 1 would add."""
    shared: Array | None = None
    """(points,) the variance of the noise that is shared."""
    starts: IntArray | None = None
    """(cells,) the first point of each cell, if there is shared noise."""

    def total_variance(self, scatter: float) -> Array:
        """(points,) with a point-to-point scatter of this size."""
        own = self.variance + (scatter * self.unit) ** 2
        return own if self.shared is None else own + self.shared

    def by_point(self, by_cell: Array) -> Array:
        """Each cell's row, for each of its points."""
        assert self.starts is not None
        return by_cell.repeat(np.diff(self.starts, append=len(self.variance)), axis=0)


class LinearData(NamedTuple):
    blocks: tuple[ExperimentRows, ...]
    size: int
    """k"""
    prior_precision: Array
    """(d, d) of the latent values."""
    latent: Array
    """(d,) their values at the fit."""
    slope: Array
    """(d,) the variables' derivatives by them."""
    shared: Array | None = None
    """(cells, cells) the covariance of the shared noise in all cells' means."""


class NormalEquations:
    """[X, r]ᵀ V⁻¹ [X, r], for the covariance V of ε with each experiment's `scatter` (E,)."""

    def __init__(self, data: LinearData, scatter: Array) -> None:
        self.data = data
        self.variances = [b.total_variance(s) for b, s in zip(data.blocks, scatter, strict=True)]
        self.gram = np.zeros((data.size + 1, data.size + 1))
        self.log_determinant = sum(float(np.log(2 * math.pi * v).sum()) for v in self.variances)
        """ln det 2πV"""
        self.cells: list[slice] = []
        self.means = np.zeros((0 if data.shared is None else len(data.shared), data.size + 1))
        self.own = np.zeros(len(self.means))
        """The variance of each cell's mean that is not shared."""
        if data.shared is not None:
            self._add_cells(data.shared)
        self.within = []
        """Each experiment's part of `gram` that is not in its cells' means, on its own rows."""
        for index, block in enumerate(data.blocks):
            deviations = self.deviations(index)
            self.within.append(deviations.T @ deviations)
            self.gram[np.ix_(block.rows, block.rows)] += self.within[-1]

    def _add_cells(self, shared: Array) -> None:
        first = 0
        for block, variance in zip(self.data.blocks, self.variances, strict=True):
            assert block.starts is not None and block.shared is not None
            cells, first = slice(first, first + len(block.starts)), first + len(block.starts)
            weight = np.add.reduceat(1 / variance, block.starts)
            sums = np.add.reduceat(block.columns / variance[:, None], block.starts)
            self.means[cells, block.rows] = sums / weight[:, None]
            unshared = np.add.reduceat((variance - block.shared) / variance**2, block.starts)
            # Points that cover only part of their cell scatter more than the whole of it does.
            self.own[cells] = np.maximum(
                unshared / weight**2, 1 / weight - shared.diagonal()[cells]
            )
            self.log_determinant += float(np.log(weight).sum())
            self.cells.append(cells)
        root = np.asarray(np.linalg.cholesky(shared + np.diag(self.own)), float)
        self.log_determinant += 2 * float(np.log(root.diagonal()).sum())
        self._whitening = lower_inverse(root)
        # Each experiment has only its own columns, and the whitening is triangular.
        whitened = np.zeros(self.means.shape[::-1])
        for block, cells in zip(self.data.blocks, self.cells, strict=True):
            later = slice(cells.start, None)
            own = self.means[cells, block.rows]
            whitened[block.rows, later] += own.T @ self._whitening[later, cells].T
        self._whitened = whitened.T
        self.gram = whitened @ whitened.T

    @cached_property
    def weighted_means(self) -> Array:
        """C⁻¹ `means`, for the covariance C of the cells' means."""
        return self._whitening.T @ self._whitened

    def cell_precision(self, cells: slice) -> Array:
        """Their block of C⁻¹."""
        columns = self._whitening[cells.start :, cells]
        return columns.T @ columns

    def deviations(self, index: int) -> Array:
        """An experiment's columns, less their cells' means, over each point's uncertainty."""
        block, columns = self.data.blocks[index], self.data.blocks[index].columns
        if self.cells:
            columns = columns - block.by_point(self.means[self.cells[index], block.rows])
        return np.asarray(columns / np.sqrt(self.variances[index])[:, None])

    def given_others(self, index: int) -> tuple[IntArray, Array]:
        """Rows, and a matrix F on them such that `gram` less FᵀF is the other experiments'."""
        rows, is_tall = (
            self.data.blocks[index].rows,
            len(self.variances[index]) > len(self.within[index]),
        )
        within = square_root(self.within[index]).T if is_tall else self.deviations(index)
        if not self.cells:
            return rows, within
        cells = self.cells[index]
        root = np.linalg.cholesky(self.cell_precision(cells))
        spread = np.zeros((len(within), self.data.size + 1))
        spread[:, rows] = within
        between = np.linalg.solve(root, self.weighted_means[cells])
        return np.arange(self.data.size + 1), np.vstack([spread, between])


class LinearFit:
    """The posterior of z, where the effects have the prior standard deviations `std` (k − d,).

    The variables from `fitted` on are held at their prior's centre.
    """

    def __init__(self, equations: NormalEquations, std: Array, fitted: int | None = None) -> None:
        data, gram = equations.data, equations.gram
        d = len(data.latent)
        fitted = d if fitted is None else fitted
        self.equations = equations
        self._free = free = np.concatenate([np.arange(fitted), d + np.flatnonzero(std)])
        self._scale = scale = np.concatenate([np.ones(fitted), std[std > 0]])
        prior = np.eye(len(free))
        prior[:fitted, :fitted] = data.prior_precision[:fitted, :fitted]
        hessian = gram[np.ix_(free, free)] * np.outer(scale, scale) + prior
        hessian[np.diag_indices(len(free))] *= 1 + _ROUNDING / 100
        self._root = np.linalg.cholesky(hessian)

        self.combination = np.append(np.zeros(data.size), 1.0)
        """(−z, 1) at the minimum, which takes [X, r] to the residuals that are left there."""
        self.combination[fitted:d] = data.latent[fitted:]
        start = np.pad(data.latent[:fitted], (0, len(free) - fitted))
        step = np.linalg.solve(hessian, scale * (gram[free] @ self.combination) - prior @ start)
        self.combination[free] = -scale * step
        self.score = gram @ self.combination
        """Xᵀ W r, for the inverse W of the whole covariance of r: the priors' part included."""
        self.chi2 = float(self.combination @ self.score + (start + step) @ prior @ (start + step))

    @property
    def mean(self) -> Array:
        """(k,)"""
        return -self.combination[:-1]

    @property
    def log_evidence(self) -> float:
        """ln p(r), but for a constant of the deck's prior."""
        log_determinant = self.equations.log_determinant + 2 * np.log(self._root.diagonal()).sum()
        return float(-0.5 * (self.chi2 + log_determinant))

    @cached_property
    def _factor(self) -> Array:
        """S, such that the free unknowns have the covariance SᵀS."""
        return lower_inverse(self._root) * self._scale

    @cached_property
    def _factor_by_unknown(self) -> Array:
        """(k + 1, free) Sᵀ, with zeros for the others."""
        factor = np.zeros((len(self.combination), len(self._free)))
        factor[self._free] = self._factor.T
        return factor

    @cached_property
    def covariance(self) -> Array:
        """(k + 1, k + 1) of z, with zeros for r."""
        return self._factor_by_unknown @ self._factor_by_unknown.T

    def information(self, rows: IntArray) -> Array:
        """Xᵀ W X on these columns."""
        gram = self.equations.gram
        explained = self._factor @ gram[rows][:, self._free].T
        return np.asarray(gram[np.ix_(rows, rows)] - explained.T @ explained)

    def left_out(self, index: int) -> tuple[float, Array]:
        """An experiment's χ² about what the rest predict for it, and how z (k,) moves without it.

        With ρ = F (−z, 1) and the leverage F Σ Fᵀ, these are ρᵀ (1 − F Σ Fᵀ)⁻¹ ρ and
        −Σ Fᵀ (1 − F Σ Fᵀ)⁻¹ ρ.
        """
        rows, factor = self.equations.given_others(index)
        residuals, spread = factor @ self.combination[rows], factor @ self._factor_by_unknown[rows]
        left = _without_leverage(spread, residuals)
        return float(residuals @ left), -(self._factor_by_unknown[:-1] @ (left @ spread))

    @cached_property
    def _cells_explained(self) -> Array:
        """(cells,) the diagonal of C⁻¹ X Σ Xᵀ C⁻¹, where X is the cells' means."""
        spread = self.equations.weighted_means @ self._factor_by_unknown
        return np.asarray(np.vecdot(spread, spread))

    def by_point(self, index: int) -> tuple[Array, Array]:
        """The diagonal of Uᵀ W U, and Uᵀ W r, where U is diagonal with an experiment's `unit`."""
        equations, block = self.equations, self.equations.data.blocks[index]
        variance, deviations = equations.variances[index], equations.deviations(index)
        covariance = self.covariance[np.ix_(block.rows, block.rows)]
        information = 1 - np.vecdot(deviations @ covariance, deviations)
        score = deviations @ self.combination[block.rows] / np.sqrt(variance)
        if block.starts is not None:
            cells = equations.cells[index]
            share = 1 / variance / block.by_point(np.add.reduceat(1 / variance, block.starts))
            means = equations.weighted_means[cells]
            of_cells = equations.cell_precision(cells).diagonal()
            of_cells = of_cells - self._cells_explained[cells]
            information += share * (share * variance * block.by_point(of_cells) - 1)
            score += share * block.by_point(means @ self.combination)
        return np.maximum(information, 0) / variance * block.unit**2, score * block.unit


def _without_leverage(spread: Array, residuals: Array) -> Array:
    """(1 − G Gᵀ)⁻¹ ρ for G = `spread`. If G is tall, that is ρ + G (1 − GᵀG)⁻¹ Gᵀ ρ."""
    if len(spread) > spread.shape[1]:
        return residuals + spread @ _without_leverage(spread.T, residuals @ spread)
    rest, floor = np.eye(len(spread)) - spread @ spread.T, _ROUNDING**0.75
    if is_above(rest, floor):
        return np.asarray(np.linalg.solve(rest, residuals), float)
    shares, directions = np.linalg.eigh(rest)
    return np.asarray(directions @ (residuals @ directions / np.maximum(shares, floor)))
