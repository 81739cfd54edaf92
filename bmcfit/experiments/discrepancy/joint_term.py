"""A normal factor of the likelihood that spans experiments: ln p = constant − ½ mᵀ Ω m."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.experiments.expression import Expression, Layout, index_of, union
from bmcfit.experiments.likelihood.terms import ExperimentTerm
from bmcfit.inference.problem import Expansion

_VALUES_AT_ONCE = 500_000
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
    ) -> None:
        self._members, self._precision, self._constant = members, precision, constant
        self._compensation = compensation
        self.terms: IntArray = np.array([each.place for each in members], np.intp)
        self.replaced = frozenset(each.place for each in members if each.is_whole)
        ends = accumulate((each.width for each in members), initial=0)
        self._parts = [slice(*pair) for pair in pairwise(ends)]
        used = [r for each in members for r in each.term.experiment.observable.reactions]
        inputs = bound.inputs(used)
        self._inputs, self._input_count = index_of(inputs), len(inputs)
        self._layout = Layout(bound.rows[self._inputs], union(m.residuals.rows for m in members))
        self.rows: IntArray = self._layout.rows
        # Most nuisance parameters move one experiment, and need only its rows of Ω.
        first, last = np.full(len(self.rows), len(precision)), np.zeros(len(self.rows), np.intp)
        for member, part in zip(members, self._parts, strict=True):
            places = [*range(len(inputs)), *(self._layout.place[r] for r in member.residuals.rows)]
            first[places], last[places] = np.minimum(first[places], part.start), part.stop
        self._reach = [slice(*pair) for pair in zip(first.tolist(), last.tolist(), strict=True)]

    def residuals(self, outputs: Array, values: Array) -> Array:
        """m, (R, B)."""
        stack = np.zeros((len(self._precision), values.shape[1]))
        if self._compensation is not None:
            outputs, stack = self._compensation.split(outputs)
        for member, part in zip(self._members, self._parts, strict=True):
            for some in member.term.passes(values.shape[1]):
                stack[part, some] += member.residuals.value(outputs[:, some], values[:, some])
        return stack

    def linearise(self, outputs: Array, jacobian: Array, values: Array) -> tuple[Array, Array]:
        """m (R, B), and its derivatives (len(rows), R, B)."""
        jacobian = jacobian[self._inputs]
        # In memory the residuals come last, as the products with Ω need them.
        stack = np.zeros((len(self.rows) + 1, values.shape[1], len(self._precision))).mT
        if self._compensation is not None:
            outputs, stack[-1] = self._compensation.split(outputs)
            jacobian, stack[: self._input_count] = self._compensation.split_changes(jacobian)
        for member, part in zip(self._members, self._parts, strict=True):
            value, derivatives = member.residuals.linearise(outputs, jacobian, values)
            stack[-1, part] += value
            self._layout.add(derivatives, stack[:, part])
        return stack[-1], stack[:-1]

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
        k, batch = len(self.rows), values.shape[1]
        widest = max([len(self._precision), 1, *(each.term.width for each in self._members)])
        whole = Expansion(np.empty(batch), np.empty((k, batch)), np.empty((k, k, batch)))
        for part in blocks(batch, max(_VALUES_AT_ONCE // (widest * (k + 1)), 1)):
            residuals, slopes = self.linearise(
                outputs[:, part], jacobian[..., part], values[:, part]
            )
            pulls = self._precision @ residuals
            whole.log_likelihood[part] = self._constant - 0.5 * (residuals * pulls).sum(0)
            whole.gradient[:, part] = -np.einsum("krb,rb->kb", slopes, pulls)
            by_sample = slopes.transpose(2, 0, 1)
            weighted = np.empty(by_sample.shape)
            for row, reach in enumerate(self._reach):
                np.matmul(by_sample[:, row, reach], self._precision[reach], out=weighted[:, row])
            for row, reach in enumerate(self._reach):
                products = weighted[:, row:, reach] @ by_sample[:, row, reach, None]
                whole.information[row, row:, part] = products[..., 0].T
                whole.information[row:, row, part] = products[..., 0].T
        return whole
