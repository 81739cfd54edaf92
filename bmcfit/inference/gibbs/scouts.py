"""Starts for the warm-up that reach along every ridge, by randomised maximum likelihood.

A proposal that is learned from its own draws creeps along a thin, curved ridge, and may never find
its far end. A fit follows the ridge at once. So each chain's block starts from a fit to data and
priors that are perturbed by their own uncertainties, or by more (Oliver, He and Reynolds, 1996).
Where the proposal is too thin, such a chain stays until the proposal has learned from it.

The fits run only the block's part of the model. They take the rest of the cost as quadratic in
u = (w, σ), the block's variables and outputs: ½ |R (u − u₀) + ρ|², with one R for all chains.
"""

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.chains import Chains, Update
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Expansion, Problem
from bmcfit.inference.special import TINY

# Tuned on made-up elements and on copies of the reference case `curved`.
_TOLERANCE, _ITERATIONS = 0.5, 30
_FROM_PRIOR = 8  # one fit in so many starts from its own draw of the prior
_FORGIVEN = 2.0  # the rise in cost up to which a scout counts in full
_HOPELESS = 15.0  # the rise in cost, beyond one for each variable, at which a fit is not used
# Guards against rounding, for u in its standard deviations.
_STEP, _LEAST_CURVATURE, _LEAST_SCALE = 0.01, 1e-4, 1e-9


def _cost_at(update: Update, chains: Chains, u: Array) -> Array:
    """(B,) the cost less the block's own prior, once the `chains` are moved to `u`."""
    density, rows = update.density, update.proposal.block.rows
    update.place(chains, u[: len(rows)], u[len(rows) :])
    log_likelihood = density.problem.power * update.log_likelihoods(chains).sum(0)
    of_all, own = density.prior.cost(chains.w), update.prior.cost(chains.w[rows])
    return np.asarray(of_all - own - log_likelihood)


def _axes(update: Update, mode: Chains, scale: Array) -> tuple[Array, Array]:
    """The curvatures (r,) of that cost at the `mode`, and their axes (len(u), r) in u/`scale`."""
    unit, (i, j) = np.diag(_STEP * scale), np.triu_indices(len(scale))
    steps = np.hstack([unit[:, i] + unit[:, j], unit, np.zeros((len(scale), 1))])
    costs = _cost_at(update, mode.repeated(steps.shape[1]), mode.state[update.own] + steps)
    pairs, singles, centre = np.split(costs, [len(i), -1])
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


class Scouts:
    """For one block, with all other variables as they are in some `chains`."""

    def __init__(self, update: Update, chains: Chains, main: Chains, modes: Array) -> None:
        """`modes` (k, L) are the block's offsets from the `main` one, which is the first."""
        self._update, self._chains, self._modes = update, chains, modes
        u, moved = chains.state[update.own], chains.repeated(1)
        scale = u.std(1) + _LEAST_SCALE * np.abs(u).mean(1) + TINY
        curvatures, axes = _axes(update, main, scale)
        self._cost, steps = _cost_at(update, moved, u), _STEP * scale * axes.T
        ahead = np.reshape(
            [_cost_at(update, moved, u + s[:, None]) for s in steps], (-1, u.shape[1])
        )
        gradient = (ahead - self._cost) / _STEP - 0.5 * _STEP * curvatures[:, None]
        root = (axes * np.sqrt(curvatures)).T / scale
        self._offset = np.nan_to_num(gradient / np.sqrt(curvatures)[:, None]) - root @ u
        self._perturbed = _Perturbed(update, root)

    def sent(self, copies: int, widest: float, random: np.random.Generator) -> tuple[Chains, Array]:
        """Copies of each chain at their own fits, perturbed up to `widest` times too far.

        A rare mode gets as many starts as any other. So each scout comes with a weight, which falls
        from 1 as the posterior's density there falls below that at its chain.
        """
        update, modes, chains = self._update, self._modes, self._chains.repeated(copies)
        k, count, before = len(modes), chains.w.shape[1], chains.state[update.own]
        widths, offset = widest ** random.random(count), self._offset.repeat(copies, axis=1)
        offset += widths * random.standard_normal(offset.shape)
        shift = widths * (update.prior.root @ random.standard_normal((k, count)))

        # The main mode has every other start, and all modes share the rest.
        turn = np.arange(count)
        start = before[:k] + modes[:, turn // 2 % modes.shape[1] * (turn % 2)] - shift
        start[:, ::_FROM_PRIOR] = 0
        start = np.vstack([start, shift, chains.values[update.inputs], offset])
        fits = minimise(self._perturbed, start, np.arange(k), _TOLERANCE, _ITERATIONS)
        w = np.where(fits.converged, fits.w[:k] + shift, before[:k])

        update.place(chains, w.clip(-update.reach, update.reach))
        after = chains.state[update.own]
        rise = _cost_at(update, chains, after) - self._cost.repeat(copies)
        rise += update.prior.cost(after[:k]) - update.prior.cost(before[:k])
        is_used = rise < _HOPELESS + k
        update.place(chains, *np.split(np.where(is_used, after, before), [k]))
        chains.log_likelihoods[update.factors] = update.log_likelihoods(chains)
        return chains, np.exp(np.minimum(_FORGIVEN - np.where(is_used, rise, 0), 0))


def stuck(
    update: Update, scouts: Chains, weights: Array, steps: int, random: np.random.Generator
) -> Array:
    """(steps,) the most that `scouts` that have not yet moved add to a mean or standard deviation.

    It is in standard deviations. A chain is as slow to enter a region as to leave it. So this is
    about what chains that start elsewhere still lack after each step, or more, as the scouts lie
    too far out. One standard error is taken off, since a lone scout far out is mostly chance.
    """
    rows = update.proposal.block.rows
    first, left, shares = scouts.values[rows], np.arange(len(weights)), np.zeros(steps)
    weights = weights / weights.sum()
    centred = first - (first @ weights)[:, None]
    z = relative(centred, np.sqrt(centred**2 @ weights)[:, None])
    effects = np.vstack([z, (z * z - 1) / 2]) * weights
    for step in range(steps):
        update(scouts, random)
        is_unmoved = (scouts.values[rows] == first[:, left]).all(0)
        scouts, left = scouts.take(is_unmoved), left[is_unmoved]
        if not left.size:
            break
        own = effects[:, left]
        shares[step] = (np.abs(own.sum(1)) - np.linalg.norm(own, axis=1)).max()
    return shares
