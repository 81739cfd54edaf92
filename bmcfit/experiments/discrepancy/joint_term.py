"""A normal factor of the likelihood that spans experiments: ln p = constant − ½ mᵀ Ω m."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, index_of
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.experiments.expression import Expression
from bmcfit.experiments.likelihood.terms import ExperimentTerm, in_parts
from bmcfit.inference.problem import Expansion

_VALUES_AT_ONCE = 2_000_000
"""A limit of memory, on the derivatives of one pass over a batch."""


class Member(NamedTuple):
    """One experiment's part in a coupling."""

    place: int
    """Among the experiments."""
    term: ExperimentTerm
    residuals: Expression
    """Its m, for t − y."""
    basis: Array
    """(points, len(m)) what each of them is at the points, in the experiment's `Frame`."""
    is_whole: bool
    """Whether m is all of its residuals. If not, its own term still counts."""
    counted: float
    """What the coupling must take off its ln p: the frame's volume, and that term's constant."""
    directions: Array | None = None
    """(points, len(m)) if m are the projections of its whitened residuals on these."""

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])


class Compensation(NamedTuple):
    """The part C Δσ of a change in the model's outputs that the shared errors take back.

    A normalisation multiplies the true cross section, which that part does not change. If it
    multiplied the model alone, a fit could shrink the model to be rid of the normalisations, and
    leave the level to the defect. So that part acts on m as it does at the best fit:

        m = m(σ − C Δσ, θ) + (∂m/∂σ) C Δσ,        C = basis × projection
    """

    outputs: Array
    """(K, 1) at the best fit, from which Δσ counts."""
    projection: Array
    """(r, K)"""
    basis: Array
    """(K, r)"""
    response: Array
    """(R, r) ∂m/∂σ times that basis."""

    def split(self, outputs: Array) -> tuple[Array, Array]:
        """σ − C Δσ (K, B), and (∂m/∂σ) C Δσ (R, B). Outputs after the data's K are dropped."""
        changes, response = self.split_changes(outputs[: len(self.outputs)] - self.outputs)
        return self.outputs + changes, response

    def split_changes(self, changes: Array) -> tuple[Array, Array]:
        """The same for changes or derivatives (..., K, B)."""
        taken = self.projection @ changes
        return changes - self.basis @ taken, self.response @ taken


class Coupling:
    """m is the members' residuals in a row, and `precision` is Ω."""

    def __init__(
        self,
        bound: BoundModel,
        members: Sequence[Member],
        precision: Array,
        constant: float = 0.0,
        compensation: Compensation | None = None,
        count: int | None = None,
    ) -> None:
        """Derivatives are by all variables, or by the first `count`."""
        self._members, self._precision, self._constant = members, precision, constant
        self._bound, self._compensation = bound, compensation
        self.terms: IntArray = np.array([each.place for each in members], np.intp)
        self.replaced = frozenset(each.place for each in members if each.is_whole)
        self._parts = _runs(each.width for each in members)
        used = [r for each in members for r in each.term.experiment.observable.reactions]
        count, model_rows = count or len(bound.names), bound.rows
        inputs = [each for each in bound.inputs(used) if model_rows[each] < count]
        self._inputs, self._input_count = index_of(inputs), len(inputs)
        # Most nuisance parameters move one experiment, and need only its rows of Ω.
        whole = (0, len(precision))
        reach = dict.fromkeys(model_rows[self._inputs].tolist(), whole)
        for member, part in zip(members, self._parts, strict=True):
            for row in (each for each in member.residuals.rows if each < count):
                start, stop = reach.get(row, (part.start, 0))
                reach[row] = (start, max(stop, part.stop))
        alike: dict[tuple[int, int], list[int]] = {whole: []}
        for row, ends in reach.items():
            alike.setdefault(ends, []).append(row)
        self._bands = [slice(*ends) for ends in alike]
        """The runs of m that variables move. The first is all of m, and has the model's inputs."""
        self._counts = [len(rows) for rows in alike.values()]
        self._place = {
            row: (band, place)
            for band, rows in enumerate(alike.values())
            for place, row in enumerate(rows)
        }
        self.rows: IntArray = np.array(list(self._place), np.intp)

    def leading(self, count: int) -> "Coupling":
        members = [each._replace(residuals=each.residuals.leading(count)) for each in self._members]
        return Coupling(
            self._bound, members, self._precision, self._constant, self._compensation, count
        )

    def residuals(self, outputs: Array, values: Array) -> Array:
        """m, (R, B)."""
        stack = np.zeros((len(self._precision), values.shape[1]))
        if self._compensation is not None:
            outputs, stack = self._compensation.split(outputs)
        for member, part in zip(self._members, self._parts, strict=True):
            for some in member.term.passes(values.shape[1]):
                stack[part, some] += member.residuals.value(outputs[:, some], values[:, some])
        return stack

    def _linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, list[Array]]:
        """m (R, B), and its derivatives in each band, (its variables, its part of R, B)."""
        jacobian, batch = jacobian[self._inputs], values.shape[1]
        residuals = np.zeros((len(self._precision), batch))
        slopes = [
            np.zeros((count, band.stop - band.start, batch))
            for count, band in zip(self._counts, self._bands, strict=True)
        ]
        by_inputs = slopes[0][: self._input_count]
        if self._compensation is not None:
            outputs, residuals = self._compensation.split(outputs)
            jacobian, by_inputs[:] = self._compensation.split_changes(jacobian)
        for member, part in zip(self._members, self._parts, strict=True):
            value, derivatives = member.residuals.linearise(outputs, jacobian, values)
            residuals[part] += value
            for rows, block in derivatives:
                if rows is None:
                    by_inputs[:, part] += block
                for row, slope in zip(rows or (), block, strict=False):
                    if row in self._place:
                        band, place = self._place[row]
                        start = self._bands[band].start
                        slopes[band][place, part.start - start : part.stop - start] += slope
        return residuals, slopes

    def linearise(self, outputs: Array, jacobian: Array, values: Array) -> tuple[Array, Array]:
        """m (R, B), and its derivatives (len(rows), R, B)."""
        residuals, slopes = self._linearise(outputs, jacobian, values)
        whole = np.zeros((len(self.rows), *residuals.shape))
        for rows, band, block in zip(_runs(self._counts), self._bands, slopes, strict=True):
            whole[rows, band] = block
        return residuals, whole

    def chi2(self, outputs: Array, values: Array) -> Array:
        """(members, B) each one's part mₑᵀ (Ω m)ₑ."""
        residuals = self.residuals(outputs, values)
        products = residuals * (self._precision @ residuals)
        return np.reshape([products[part].sum(0) for part in self._parts], (-1, values.shape[1]))

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        residuals = self.residuals(outputs, values)
        chi2 = np.einsum("rb,rb->b", residuals, self._precision @ residuals)
        return np.asarray(self._constant - 0.5 * chi2)

    def expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        widest = max([len(self._precision), 1, *(each.term.width for each in self._members)])
        size = max(_VALUES_AT_ONCE // (widest * (len(self.rows) + 1)), 1)
        return in_parts(self._expand, size, outputs, jacobian, values)

    def _expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        """The information Jᵀ Ω J and the gradient −Jᵀ Ω m, band by band."""
        residuals, slopes = self._linearise(outputs, jacobian, values)
        k, (size, batch) = len(self.rows), residuals.shape
        # The rows of [m, J]ᵀ Ω. The residuals come last in memory, as BLAS needs them.
        weighted, products = np.empty((k + 1, batch, size)), np.empty((batch, k + 1, k))
        np.matmul(residuals.T, self._precision, out=weighted[0])
        for rows, band, block in zip(_runs(self._counts), self._bands, slopes, strict=True):
            block, count = np.ascontiguousarray(block.mT), len(block) * batch
            own = weighted[1:][rows].reshape(count, size)
            np.matmul(block.reshape(count, block.shape[2]), self._precision[band], out=own)
            so_far = weighted[: rows.stop + 1, :, band].transpose(1, 0, 2)
            np.matmul(so_far, block.transpose(1, 2, 0), out=products[:, : rows.stop + 1, rows])
        upper = products[:, 1:].transpose(1, 2, 0)
        information = np.where(np.tri(k, dtype=bool)[..., None], upper.transpose(1, 0, 2), upper)
        chi2 = np.vecdot(weighted[0], residuals.T)
        return Expansion(self._constant - 0.5 * chi2, -products[:, 0].T, information)


def _runs(sizes: Iterable[int]) -> list[slice]:
    """Consecutive ones of these sizes."""
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]
