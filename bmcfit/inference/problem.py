"""What a solver is given: a prior, an expensive model stage and cheap likelihood terms.

Shapes use d variables (n parameters x, then the nuisance parameters θ), of which the model takes
p, K model outputs, and a batch of B sets of values. Values are physical: eV, barn and fm.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.inference.priors.joint import Prior

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Stage(Protocol):
    """A function of a batch of model parameters. A column that cannot be computed is NaN."""

    def __call__(self, values: Array) -> Array:
        """Outputs (K, B) from values (p, B)."""

    def linearise(self, values: Array) -> tuple[Array, Array]:
        """Outputs (K, B) and their derivatives (p, K, B)."""


@runtime_checkable
class Separable(Protocol):
    """A Stage whose outputs can be computed apart, such as those of different nuclides."""

    def dependence(self) -> BoolArray:
        """(p, K) which outputs each input may move."""

    def only(self, outputs: IntArray) -> tuple[IntArray, Stage]:
        """For all the outputs that some input moves: the inputs that they take, and their stage."""


class Expansion(NamedTuple):
    """A log likelihood to second order in k variables."""

    log_likelihood: Array
    """(B,)"""
    gradient: Array
    """(k, B)"""
    information: Array
    """(k, k, B), positive semi-definite: Gᵀ My⁻¹ G, or what takes its place in Gauss-Newton."""


class Factor(Protocol):
    """A factor in the likelihood.

    `outputs` (K, B) and `jacobian` (p, K, B) are the model's, and `values` (d, B) holds every
    variable. Derivatives are with respect to `rows`.
    """

    @property
    def rows(self) -> IntArray:
        """The distinct variables on which it depends, directly or through the model."""

    def log_likelihood(self, outputs: Array, values: Array) -> Array:
        """ln p(y | x, θ) with its determinant, (B,); −inf where the data are impossible."""

    def expand(self, outputs: Array, jacobian: Array, values: Array) -> Expansion:
        """The log likelihood with its exact gradient and its information."""

    def leading(self, count: int) -> "Factor":
        """The same factor, whose `rows` are only those among the first `count` variables."""


class LikelihoodTerm(Factor, Protocol):
    """One experiment's factor."""

    @property
    def name(self) -> str: ...

    @property
    def points(self) -> int:
        """The number of measured values."""

    @property
    def gaussian(self) -> bool:
        """Whether y − t is normal with a fixed covariance, as least squares requires."""

    def chi2(self, outputs: Array, values: Array) -> Array:
        """The misfit (B,), scaled so that a point adds 1 on average under this likelihood."""

    def calculated(self, outputs: Array, values: Array) -> Array:
        """t at every point, (points, B)."""

    def sensitivities(self, outputs: Array, jacobian: Array, values: Array) -> Array:
        """Unweighted derivatives of t, (len(rows), points), for a batch of one."""

    def locate(self, outputs: Array, values: Array) -> str:
        """Where t is not a number, for a batch of one: such as "total at 25 keV"."""


class JointTerm(Factor, Protocol):
    """A normal factor that spans experiments. It replaces or corrects each one's term."""

    @property
    def terms(self) -> IntArray:
        """Which experiments it spans."""

    @property
    def replaced(self) -> frozenset[int]: ...

    def chi2(self, outputs: Array, values: Array) -> Array:
        """(len(terms), B) its misfit, shared out among them."""


class Problem(NamedTuple):
    """A Bayesian inference with nuisance parameters."""

    names: tuple[str, ...]
    """(d,)"""
    n: int
    """The first n variables are parameters, and the rest nuisance parameters."""
    prior: Prior
    model: Stage
    model_rows: IntArray
    """(p,) the variables that the model takes, in its order."""
    terms: tuple[LikelihoodTerm, ...]
    outputs: int = 1
    """K, if it is so large that batches must be cut to fit in memory."""
    couplings: tuple[JointTerm, ...] = ()
    power: float = 1.0
    """To which the likelihood is raised, for tempering."""
    near: Array | None = None
    """(d,) values from which least squares goes to the nearest minimum, without a search."""
    minima: Array | None = None
    """(d, L) values near all the minima that matter, the best first, if a search has found them."""

    @property
    def points(self) -> int:
        """The number of measured values."""
        return sum(term.points for term in self.terms)

    def own_terms(self) -> dict[int, LikelihoodTerm]:
        """Those that no coupling replaces, by their places. With the couplings, they are all."""
        replaced = {index for coupling in self.couplings for index in coupling.replaced}
        return {index: term for index, term in enumerate(self.terms) if index not in replaced}

    def chi2(self, outputs: Array, values: Array) -> Array:
        """(experiments, B) each one's part of the misfit."""
        parts = np.zeros((len(self.terms), values.shape[1]))
        for index, term in self.own_terms().items():
            parts[index] = term.chi2(outputs, values)
        for coupling in self.couplings:
            parts[coupling.terms] += coupling.chi2(outputs, values)
        return parts


class VariableGroup(NamedTuple):
    """Variables that move the same outputs of the model."""

    rows: IntArray
    outputs: IntArray


def groups_of(problem: Problem, count: int) -> list[VariableGroup]:
    """Among the first `count` variables: one for each nuclide, and for what nuclides share."""
    if not isinstance(problem.model, Separable):
        return []
    alike = dict[bytes, tuple[list[int], IntArray]]()
    for row, moves in zip(problem.model_rows, problem.model.dependence(), strict=True):
        if row < count and moves.any():
            alike.setdefault(moves.tobytes(), ([], np.flatnonzero(moves)))[0].append(row)
    return [VariableGroup(np.array(sorted(rows)), outputs) for rows, outputs in alike.values()]


Share: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Sequence[Any]]
"""Applies a function to some items, here or in copies of this process. The answers are in order."""


class Run:
    """What one solve has spent, whom it tells how far it has come (0 to 1), and who can help."""

    def __init__(
        self, progress: Callable[[float], None] | None = None, share: Share | None = None
    ) -> None:
        self.evaluations = 0
        self.progress = progress or (lambda fraction: None)
        self._share = share

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
        """The function must leave nothing behind but its count of evaluations."""
        share, before = self._share, self.evaluations
        if share is None or len(items) < 2:
            return [function(item) for item in items]

        @wraps(function)
        def counted(item: Item) -> tuple[Answer, int]:
            self.evaluations = 0
            return function(item), self.evaluations

        # Work within an item is not shared out again.
        self._share = None
        try:
            answers, counts = zip(*share(counted, items), strict=True)
        finally:
            self._share = share
        self.evaluations = before + sum(counts)
        return list(answers)
