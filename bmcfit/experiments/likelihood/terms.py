"""An experiment's factor in the likelihood, as the solvers call it."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, index_of
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.expression import (
    Expression,
    Layout,
    Linear,
    Matrix,
    Rows,
    with_leading,
)
from bmcfit.experiments.likelihood.compression import compress
from bmcfit.inference.draws import square_root
from bmcfit.inference.problem import Expansion

CHUNK = 200_000
"""Elements in the largest array of one pass over a batch, so that it stays in the cache."""
SHORTEST_BATCH = 8
"""numpy loops slowly along a shorter last axis, where single samples do better, as timed."""


def _batch_size(elements: int) -> int:
    """The samples of one pass, if each has so many elements."""
    size = CHUNK // elements
    return size if size >= SHORTEST_BATCH else 1


def in_parts(expand: Callable[..., Expansion], size: int, *arrays: Array) -> Expansion:
    """What `expand` gives for these arrays (..., B), from `size` samples at a time."""
    batch = arrays[0].shape[-1]
    if batch <= size:
        return expand(*arrays)
    pieces = [expand(*(each[..., part] for each in arrays)) for part in blocks(batch, size)]
    return Expansion(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))


class ExperimentTerm:
    """What does not depend on the likelihood. A subclass gives `_expand` for a part of a batch."""

    gaussian = False

    def __init__(
        self, experiment: Experiment, scope: Scope, whitening: Whitening, also: Rows = ()
    ) -> None:
        """`also` names the variables that act on the likelihood but not on t."""
        self.experiment, self.whitening = experiment, whitening
        self.name = experiment.name
        self.points = len(experiment.measurement.value)
        self._t = experiment.calculated(scope)
        inputs = scope.bound.inputs(experiment.observable.reactions)
        self._lay_out(inputs, scope.bound.rows[inputs], self._t.rows + also)
        self.width = self.points
        """How many residuals a sample holds at once."""

    def _lay_out(self, inputs: list[int], model_rows: IntArray, direct: Rows) -> None:
        """For derivatives by the model's `inputs`, which are `model_rows`, and by others."""
        self._inputs, self._layout = index_of(inputs), Layout(model_rows, direct)
        self._input_list = inputs
        self.rows: IntArray = self._layout.rows

    def leading(self, count: int) -> "ExperimentTerm":
        term, kept = with_leading(self, count), self.rows < count
        # The model's inputs come first among the rows.
        inputs = [each for each, is_kept in zip(self._input_list, kept, strict=False) if is_kept]
        term._lay_out(inputs, self.rows[kept][: len(inputs)], tuple(self.rows[kept].tolist()))
        return term

    def calculated(self, outputs: Array, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._t.value(outputs, values)

    def sensitivities(self, outputs: Array, jacobian: Array, values: Array) -> Array:
        derivatives = self._t.linearise(outputs, jacobian[self._inputs], values)[1]
        return self._layout.gather(derivatives, (self.points, 1))[:, :, 0]

    @cached_property
    def whitened(self) -> tuple[Expression, Array | None]:
        """Residuals whose squares sum to χ², and if they are fewer than the points, their basis.

        The basis (points, n) takes them to the points' residuals as `whitening` leaves those.
        """
        raise NotImplementedError

    def passes(self, batch: int) -> list[slice]:
        """The parts of a batch whose residuals are held at once."""
        return blocks(batch, _batch_size(3 * self.width))

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        raise NotImplementedError

    def chi2(self, outputs: Array, values: Array) -> Array:
        raise NotImplementedError

    def locate(self, outputs: Array, values: Array) -> str:
        measurement = self.experiment.measurement
        point = np.argmin(np.isfinite(self.calculated(outputs, values)[:, 0]))
        unit, size = ("keV", 1e3) if measurement.energy_high[point] >= 1e3 else ("eV", 1.0)
        low, high = measurement.energy_low[point] / size, measurement.energy_high[point] / size
        label = self.experiment.observable.label
        if low < high:
            return f"{label} from {low:g} to {high:g} {unit}"
        return f"{label} at {low:g} {unit}" if low else label

    def expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        size = _batch_size(self.width * (self._layout.size + 1))
        return in_parts(self._expand, size, outputs, jacobian[self._inputs], values)

    def _expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        raise NotImplementedError

    def _chunked(
        self, function: Callable[[Array, Array], Array], outputs: Array, values: Array
    ) -> Array:
        parts = self.passes(values.shape[1])
        if len(parts) <= 1:
            return function(outputs, values)
        return np.concatenate([function(outputs[:, part], values[:, part]) for part in parts])


class GaussianTerm(ExperimentTerm):
    """y − t is normal, with a fixed covariance."""

    gaussian = True

    def __init__(self, experiment: Experiment, scope: Scope, whitening: Whitening) -> None:
        super().__init__(experiment, scope, whitening)
        measurement = experiment.measurement
        self._constant = whitening.log_determinant - self.points / 2 * math.log(2 * math.pi)
        self._residuals: Expression
        """They have the norm of the whitened t − y."""
        whole = whitening.matrix is not None
        self._short = compress(self._t, measurement.value, whitening, whole)
        if self._short:
            self._residuals, self.width, _ = self._short
        else:
            self._residuals = whitening.of(self._t - measurement.value)

    @cached_property
    def whitened(self) -> tuple[Expression, Array | None]:
        return self._residuals, self._short and self._short.basis(slice(0, self.points))

    def with_precision(self, precision: Array, constant: float) -> "GaussianTerm":
        """The term with ln p = `constant` − ½ mᵀ `precision` m, for its `whitened` residuals m."""
        term, root = copy(self), Matrix(square_root(precision).T)
        term._residuals, term._constant = Linear(root, self._residuals), constant
        return term

    def with_projected(self, basis: Array, precision: Array, constant: float) -> "GaussianTerm":
        """The term in which mᵀ `precision` m replaces mᵀm, and whose ln p gains the `constant`.

        m are its `whitened` residuals' projections on an orthonormal `basis` (points, c).
        """
        term, (residuals, basis) = copy(self), self._beside(basis)
        shares, directions = np.linalg.eigh(precision)
        shrink = Shrinkage(basis @ directions, 1 - np.sqrt(shares.clip(0)))
        term._residuals, term._constant = Linear(shrink, residuals), self._constant + constant
        return term

    def _beside(self, columns: Array) -> tuple[Expression, Array]:
        """Residuals and columns that have the scalar products of `whitened` and these."""
        return self.whitened[0], columns

    def chi2(self, outputs: Array, values: Array) -> Array:
        return self._chunked(self._chi2, outputs, values)

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        return self._constant - 0.5 * self._chunked(self._chi2, outputs, values)

    def _chi2(self, outputs: Array, values: Array) -> Array:
        residuals = self._residuals.value(outputs, values)
        chi2: Array = np.einsum("ib,ib->b", residuals, residuals)
        return chi2

    def _expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        """The products of [J, −r] hold the information JᵀJ, the gradient −Jᵀr and χ² = rᵀr."""
        residuals, derivatives = self._residuals.linearise(outputs, jacobian, values)
        stack = self._layout.gather(derivatives, residuals.shape, spare=1)
        np.negative(residuals, out=stack[-1])
        products = gram(stack)
        log_likelihood = self._constant - 0.5 * products[-1, -1]
        return Expansion(log_likelihood, products[-1, :-1], products[:-1, :-1])


class Shrinkage(NamedTuple):
    """An operator that takes off a share (c,) along each of some orthonormal directions (n, c)."""

    directions: Array
    shares: Array

    @property
    def width(self) -> int:
        return len(self.directions)

    def __call__(self, features: Array) -> Array:
        by_set = np.moveaxis(features, -1, 0)
        flat = by_set.reshape(-1, self.width)
        shrunk = flat - (flat @ self.directions * self.shares) @ self.directions.T
        return np.moveaxis(shrunk.reshape(by_set.shape), 0, -1)

    def block(self, points: slice) -> Array:
        return self(np.eye(self.width))[points]


def gram(stack: Array) -> Array:
    """The scalar products (k, k, B) of k vectors for each sample, (k, length, B)."""
    k, _, batch = stack.shape
    if batch < 200 or k > 12:
        by_sample = np.ascontiguousarray(stack.transpose(2, 0, 1))
        return (by_sample @ by_sample.transpose(0, 2, 1)).transpose(1, 2, 0)
    # For many small matrices, a loop along the batch beats one call of BLAS for each.
    products = np.empty((k, k, batch))
    for i in range(k):
        np.einsum("jnb,nb->jb", stack[i:], stack[i], out=products[i, i:])
        products[i + 1 :, i] = products[i, i + 1 :]
    return products
