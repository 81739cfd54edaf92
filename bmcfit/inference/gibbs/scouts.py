"""Starts for the warm-up that reach along every ridge, by randomised maximum likelihood.

A proposal that is learned from its own draws creeps along a thin, curved ridge, and may never find
its far end. A fit follows the ridge at once. So each chain's block starts from a fit to data and
priors that are perturbed by their own uncertainties, or by more (Oliver, He and Reynolds, 1996).
Where the proposal is too thin, such a chain stays until the proposal has learned from it.

The fits run only the block's part of the model. They take the rest of the cost as quadratic in
u = (w, σ), the block's variables and outputs: ½ |R (u − u₀) + ρ|², with one R for all chains.
"""

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.chains import Chains, Update
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Expansion, Problem

# Tuned on made-up elements and on copies of the reference case `curved`.
_TOLERANCE, _ITERATIONS = 0.5, 30
_FROM_PRIOR = 8  # one fit in so many starts from its own draw of the prior
_HOPELESS = 15.0  # the rise in cost, beyond one for each variable, at which a fit is not used
# Guards against rounding, for u in its standard deviations.
_STEP, _LEAST_CURVATURE = 0.01, 1e-4


def _cost_at(update: Update, chains: Chains, steps: Array) -> Array:
    """(B,) the cost less the block's own prior, if u moved by `steps` (len(u), B or 1)."""
    block, moved = update.proposal.block, chains.repeated(1)
    u = chains.state[update.own] + steps
    update.place(moved, u[: len(block.rows)], u[len(block.rows) :])
    w = moved.w[block.rows]
    prior = (moved.w * update.density.prior.pull(moved.w)).sum(0) - (w * update.prior.pull(w)).sum(
        0
    )
    return np.asarray(
        0.5 * prior - update.density.problem.power * update.log_likelihoods(moved).sum(0)
    )


def _axes(update: Update, mode: Chains, scale: Array) -> tuple[Array, Array]:
    """The curvatures (r,) of that cost at the `mode`, and their axes (len(u), r) in u/`scale`."""
    unit, (i, j) = np.diag(_STEP * scale), np.triu_indices(len(scale))
    steps = np.hstack([unit[:, i] + unit[:, j], unit, np.zeros((len(scale), 1))])
    pairs, singles, centre = np.split(
        _cost_at(update, mode.repeated(steps.shape[1]), steps), [len(i), -1]
    )
    hessian = np.zeros((len(scale), len(scale)))
    hessian[j, i] = np.nan_to_num(pairs - singles[i] - singles[j] + centre, posinf=0, neginf=0)
    curvatures, axes = np.linalg.eigh(hessian / _STEP**2)
    return curvatures[curvatures > _LEAST_CURVATURE], axes[:, curvatures > _LEAST_CURVATURE]


class _Perturbed(PosteriorDensity):
    """The fits' cost, for a prior that is shifted by ξ.

    Its free variables are w − ξ. After them come the held ones: ξ, the block's inputs and ρ − R u₀.
    """

    def __init__(self, update: Update, root: Array) -> None:
        k, count = len(update.proposal.block.rows), len(update.inputs)
        correlation = np.eye(2 * k + count + len(root))
        correlation[:k, :k] = update.prior.correlation
        prior = Prior([NormalPrior(0, 1)] * len(correlation), correlation)
        problem = Problem(("",) * len(correlation), k, prior, update.model, np.arange(k), ())
        super().__init__(problem, prior, "marginalize", update.density.run)
        self._update, self._root, self._ends = update, root, np.cumsum([k, k, count])
        self._places = [update.inputs.tolist().index(row) for row in update.proposal.block.rows]

    def expand_likelihood(self, values: Array, leading: int | None = None) -> Expansion:
        free, shift, inputs, offset = np.split(values, self._ends)
        w, inputs, k = free + shift, inputs.copy(), len(free)
        inputs[self._places], slope, _ = self._update.prior.map(w)
        outputs, jacobian = self.model.linearise(inputs)
        residuals = self._root @ np.vstack([w, outputs]) + offset
        slopes = self._root[:, k:] @ jacobian[self._places] * slope[:, None]
        slopes += self._root.T[:k, :, None]
        slopes = np.ascontiguousarray(slopes.transpose(2, 0, 1))
        return Expansion(
            -0.5 * (residuals * residuals).sum(0),
            -np.einsum("bir,rb->ib", slopes, residuals),
            (slopes @ slopes.mT).transpose(1, 2, 0),
        )


def scout(
    update: Update,
    chains: Chains,
    main: Chains,
    modes: Array,
    widest: float,
    random: np.random.Generator,
) -> None:
    """Move each chain's block to a perturbed fit. Its `modes` (k, L) begin with the `main`."""
    k, count, before = len(modes), chains.w.shape[1], chains.state[update.own]
    scale = before.std(1) + 1e-9 * np.abs(before).mean(1) + 1e-30
    curvatures, axes = _axes(update, main, scale)
    root, cost = (axes * np.sqrt(curvatures)).T / scale, _cost_at(update, chains, np.zeros((1, 1)))
    ahead = [_cost_at(update, chains, _STEP * (scale * axis)[:, None]) for axis in axes.T]
    gradient = (np.reshape(ahead, (-1, count)) - cost) / _STEP - 0.5 * _STEP * curvatures[:, None]
    widths = widest ** random.random(count)
    offset = gradient / np.sqrt(curvatures)[:, None] + widths * random.standard_normal(
        gradient.shape
    )
    shift = widths * (update.prior.root @ random.standard_normal((k, count)))

    # The main mode has every other start, and all modes share the rest.
    turn = np.arange(count)
    start = before[:k] + (modes - modes[:, :1])[:, turn // 2 % modes.shape[1] * (turn % 2)] - shift
    start[:, ::_FROM_PRIOR] = 0
    held = np.vstack([shift, chains.values[update.inputs], np.nan_to_num(offset) - root @ before])
    fits = minimise(
        _Perturbed(update, root), np.vstack([start, held]), np.arange(k), _TOLERANCE, _ITERATIONS
    )
    w = np.where(fits.converged, fits.w[:k] + shift, before[:k]).clip(-update.reach, update.reach)

    update.place(chains, w)
    rise = _cost_at(update, chains, np.zeros((1, 1))) - cost
    rise += 0.5 * (w * update.prior.pull(w) - before[:k] * update.prior.pull(before[:k])).sum(0)
    is_used = rise < _HOPELESS + k
    update.place(chains, *np.split(np.where(is_used, chains.state[update.own], before), [k]))
    chains.log_likelihoods[update.factors] = update.log_likelihoods(chains)
