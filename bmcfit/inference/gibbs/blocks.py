"""The blocks of variables that are drawn together, and how each follows the rest to first order.

A chain's *state* is s = (w, σ): the d latent variables, and then the K outputs of the model. Near
the main mode s₀, the gradient of the cost is linear in it,

    ∇U = G (s − s₀),    G = [H − A J, A]

where H is the Hessian, J = ∂σ/∂w, and A is the derivative of ∇U by σ alone. This holds much further
out than ∇U = H (w − w₀), since the data are nearly linear in σ however curved σ(w) is.

*Direct* variables, such as normalisations, act on the data without the model. They are tied so
closely to σ that they must move with it, by the shear that keeps their own gradient as it is.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, lower_inverse
from bmcfit.inference.auto.pivots import Curvature
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.problem import VariableGroup, groups_of

# Tuned on made-up elements. They steer only the effort.
_DIRECT_BLOCK = 8  # variables
_NEGLIGIBLE_SHEAR = 0.02  # in standard deviations of the follower, for one of the block
# A guard against rounding: the step of finite differences, in standard deviations of an output.
_STEP = 1e-3


class GibbsBlock(NamedTuple):
    """k variables, whose normal approximation given the rest is centre + root (response s + z)."""

    rows: IntArray  # the pivot, and then from the least to the best determined
    outputs: IntArray  # those that it moves
    centre: Array  # (k, 1)
    root: Array  # (k, k), lower triangular
    inverse_root: Array
    response: Array  # (k, d + K), zero for all that a move of the block changes
    followers: IntArray  # the direct variables that move with it
    shear: Array  # their change, from that of its rows and then of its outputs


class _GivenOutputs(NamedTuple):
    """A Stage that always gives these outputs (K, B) and one `jacobian` (p, K, 1)."""

    outputs: Array
    jacobian: Array

    def __call__(self, values: Array) -> Array:
        return self.outputs

    def linearise(self, values: Array) -> tuple[Array, Array]:
        return self.outputs, self.jacobian.repeat(values.shape[1], axis=2)


def _scores(density: PosteriorDensity, values: Array, outputs: Array, jacobian: Array) -> Array:
    """The gradient (d, B) of ln L at `values` (d, 1), were the model to give `outputs` (K, B)."""
    other, scores = copy(density), []
    for part in blocks(outputs.shape[1], density.batch):
        other.rough_model = _GivenOutputs(outputs[:, part], jacobian)
        scores.append(other.expand_likelihood(values.repeat(part.stop - part.start, 1)).gradient)
    return np.hstack(scores)


def _integrated(matrix: Array, hessian: Array, rows: IntArray) -> Array:
    """A linearised gradient, with the variables `rows` integrated out: a Schur complement."""
    inverse = np.linalg.solve(hessian[np.ix_(rows, rows)], matrix[rows])
    return np.asarray(matrix - hessian[:, rows] @ inverse)


def _best_determined_last(hessian: Array) -> IntArray:
    """An order in which each variable is the most sharply fixed one, given those before it."""
    left, order = list(range(len(hessian))), list[int]()
    while left:
        order.append(left.pop(int(hessian.diagonal()[left].argmax())))
        hessian = _integrated(hessian, hessian, np.array(order[-1:]))
    return np.array(order[::-1])


class Linearisation:
    """The cost's gradient near the main `mode` (d, 1), and the blocks that it gives."""

    def __init__(self, density: PosteriorDensity, mode: Array, others: Array) -> None:
        """`others` (d, L) are the secondary modes."""
        self.density, self.mode = density, mode
        self._groups = groups_of(density.problem, len(density.free))
        in_model = np.concatenate([group.rows for group in self._groups])
        self.direct = np.delete(density.free, in_model)
        self.hessian = density.expand(mode, np.arange(density.size)).hessian[0]
        self._curvature = np.zeros(density.size)
        self._curvature[in_model] = Curvature.at(density, in_model, mode, others).whole

        values, slope, _ = density.prior.map(mode)
        inputs = density.problem.model_rows
        outputs, jacobian = density.rough_model.linearise(values[inputs])
        self._state = np.vstack([mode, outputs])
        self._jacobian = np.zeros((len(outputs), density.size))
        self._jacobian[:, inputs] = (jacobian[..., 0] * slope[inputs]).T
        spread = np.sqrt(self._jacobian**2 @ (1 / self.hessian.diagonal()))
        steps = _STEP * np.where(spread > 0, spread, 1)
        moved = np.hstack([outputs + np.diag(steps), outputs])
        scores = _scores(density, values, moved, jacobian)
        by_outputs = -slope * (scores[:, :-1] - scores[:, -1:]) / steps
        self._gradient = np.hstack([self.hessian - by_outputs @ self._jacobian, by_outputs])

    def blocks(self) -> list[GibbsBlock]:
        """The model's groups, and then the direct variables, a few at a time."""
        nothing = self.direct[:0]
        parts = blocks(len(self.direct), _DIRECT_BLOCK)
        return [self._block(group, self.direct) for group in self._groups] + [
            self._block(VariableGroup(self.direct[part], nothing), nothing) for part in parts
        ]

    def contraction(self, found: list[GibbsBlock], acceptance: float) -> float:
        """The factor by which a sweep shrinks the slowest offset from the mean, were all linear.

        This is the spectral radius of block Gauss-Seidel, where only a share of the steps is taken.
        """
        d = self.density.size
        sweep = np.eye(d)
        for block in found:
            to_state = np.vstack([sweep, self._jacobian @ sweep])
            step = acceptance * (block.root @ block.response @ to_state - sweep[block.rows])
            of_outputs = self._jacobian[np.ix_(block.outputs, block.rows)] @ step
            sweep[block.followers] += block.shear @ np.vstack([step, of_outputs])
            sweep[block.rows] += step
        free = self.density.free
        return float(np.abs(np.linalg.eigvals(sweep[np.ix_(free, free)])).max())

    def precision(self, mode: Array, block: GibbsBlock) -> Array:
        """(k, k) of a block given the rest, at any `mode` (d, 1)."""
        hessian = self.density.expand(mode, np.arange(self.density.size)).hessian[0]
        return _integrated(hessian, hessian, block.followers)[np.ix_(block.rows, block.rows)]

    def _block(self, group: VariableGroup, followers: IntArray) -> GibbsBlock:
        d, (rows, outputs) = self.density.size, group
        precision = _integrated(self.hessian, self.hessian, followers)[np.ix_(rows, rows)]
        order, curvature = _best_determined_last(precision), self._curvature[rows]
        pivot = curvature.argmax()
        order = np.append(pivot, order[order != pivot])
        rows = rows[order]
        root = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(order, order)]))
        # Its own outputs change as it moves, so what others do to them is taken to first order.
        pull = _integrated(self._gradient, self.hessian, followers)[rows]
        pull[:, :d] += pull[:, d + outputs] @ self._jacobian[outputs]
        own = np.concatenate([rows, d + outputs])
        pull[:, own] = pull[:, followers] = 0
        response = -root.T @ pull

        held = self.hessian[np.ix_(followers, followers)]
        shear = -np.linalg.solve(held, self._gradient[np.ix_(followers, own)])
        typical = shear @ np.vstack([root, self._jacobian[np.ix_(outputs, rows)] @ root])
        moves = (typical**2).sum(1) * held.diagonal() > _NEGLIGIBLE_SHEAR**2
        centre = self.mode[rows] - root @ response @ self._state
        return GibbsBlock(
            rows,
            outputs,
            centre,
            root,
            lower_inverse(root),
            response,
            followers[moves],
            shear[moves],
        )
