"""Many Markov chains side by side, each at its own θ. A *sweep* updates every block once.

A block's new values are drawn from its proposal q, whatever the old ones were, and accepted with

    α = min(1, p(new) q(old | c) / (p(old) q(new | c)))

The shear of the direct variables keeps volumes, so it adds no factor to α.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, index_of
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.blocks import GibbsBlock
from bmcfit.inference.gibbs.transport import Drawn, Transport
from bmcfit.inference.problem import Separable
from bmcfit.inference.special import LOG_UNDERFLOW

# Tuned on made-up elements: the sweeps between updates of the direct variables.
_DIRECT_INTERVAL = 3


class Move(NamedTuple):
    """One block's update in B chains."""

    old: Array  # (r + k, B) the c and y of `Transport`
    y: Array  # (k, B) as proposed
    before: Array  # (k + followers, B) physical values
    proposed: Array
    acceptance: Array  # (B,) α


class Chains:
    """B chains that start at the latent points `w` (d, B)."""

    def __init__(self, density: PosteriorDensity, w: Array) -> None:
        self.values = density.prior.values(w)
        self.state = np.vstack([w, density.outputs(self.values)])
        each = [factor.log_likelihood(self.outputs, self.values) for factor in density.factors]
        self.log_likelihoods = np.reshape(each, (-1, w.shape[1]))

    @property
    def w(self) -> Array:
        return self.state[: len(self.values)]

    @property
    def outputs(self) -> Array:
        return self.state[len(self.values) :]

    def take(self, chosen: IntArray | BoolArray) -> "Chains":
        """Copies of some of them."""
        twin = copy(self)
        vars(twin).update(
            {key: np.ascontiguousarray(each[:, chosen]) for key, each in vars(self).items()}
        )
        return twin

    def repeated(self, count: int) -> "Chains":
        return self.take(np.arange(self.w.shape[1]).repeat(count))


class BlockProposal(NamedTuple):
    """How a block is drawn."""

    block: GibbsBlock
    conditions: Array  # (r, k + 1) which give c from the block's response, and a 1
    transport: Transport

    def settled(self) -> "BlockProposal":
        return self._replace(transport=self.transport.settled())

    def coordinates(self, state: Array) -> tuple[Array, Array]:
        """(c, y) of `Transport` (r + k, B), and the response (k, B) that y leaves out."""
        block = self.block
        shift = block.response @ state
        y = block.inverse_root @ (state[block.rows] - block.centre) - shift
        return np.vstack([self.conditions[:, :-1] @ shift + self.conditions[:, -1:], y]), shift


class Update:
    """A Metropolis-Hastings step for one block, on the density's model as it is now.

    No step goes beyond ±`reach` in w, where a model may overflow.
    """

    def __init__(self, density: PosteriorDensity, proposal: BlockProposal, reach: float) -> None:
        assert isinstance(density.model, Separable)
        self.density, self.proposal, self.reach, block = density, proposal, reach, proposal.block
        self.moved: IntArray = np.concatenate([block.rows, block.followers])
        self.own: IntArray = np.concatenate([block.rows, density.size + block.outputs])
        """Its variables and outputs, as rows of the state."""
        inputs, self.model = density.model.only(block.outputs)
        self.inputs, self.prior = (
            density.problem.model_rows[inputs],
            density.prior.section(block.rows),
        )
        self._followers_prior = density.prior.section(block.followers)
        self._precision = density.prior.precision[np.ix_(self.moved, self.moved)]
        self._outputs, moved = index_of(block.outputs.tolist()), set(self.moved.tolist())
        self.factors = [i for i, f in enumerate(density.factors) if not moved.isdisjoint(f.rows)]
        """Those of the likelihood that it changes."""

    def place(self, chains: Chains, w: Array, outputs: Array | None = None) -> None:
        """Give the block these latent values (k, B), and let its outputs and followers follow."""
        block, density, before = self.proposal.block, self.density, chains.state[self.own]
        chains.w[block.rows], chains.values[block.rows] = w, self.prior.values(w)
        if outputs is None:
            density.run.evaluations += w.shape[1] * len(block.outputs) // len(chains.outputs)
            outputs = self.model(chains.values[self.inputs])
        chains.outputs[self._outputs] = outputs
        if block.followers.size:
            followers = chains.w[block.followers] + block.shear @ (chains.state[self.own] - before)
            chains.w[block.followers] = followers
            chains.values[block.followers] = self._followers_prior.values(followers)

    def log_likelihoods(self, chains: Chains) -> Array:
        """(factors, B)"""
        factors = (self.density.factors[index] for index in self.factors)
        logs = [each.log_likelihood(chains.outputs, chains.values) for each in factors]
        return np.reshape(logs, (-1, chains.w.shape[1]))

    def draw(self, chains: Chains, random: np.random.Generator) -> tuple[Array, Drawn]:
        """Shift the block to a draw from its proposal. Returns the old (c, y), and that draw."""
        block = self.proposal.block
        old, response = self.proposal.coordinates(chains.state)
        drawn = self.proposal.transport.draw(old, random)
        rows = block.centre + block.root @ (drawn.y + response)
        if (is_far := ~(np.abs(rows).max(0) < self.reach)).any():
            rows[:, is_far], drawn.log_density[is_far] = chains.w[block.rows][:, is_far], np.inf
        self.place(chains, rows)
        return old, drawn

    def __call__(self, chains: Chains, random: np.random.Generator) -> Move:
        density, moved = self.density, self.moved
        w, before = chains.w[moved], chains.values[moved]
        outputs, logs = chains.outputs[self._outputs].copy(), chains.log_likelihoods[self.factors]
        pull = w if density.prior.independent else density.prior.precision[moved] @ chains.w
        old, drawn = self.draw(chains, random)

        new_w, proposed, new_logs = (
            chains.w[moved],
            chains.values[moved],
            self.log_likelihoods(chains),
        )
        density.check(new_logs.sum(0), chains.outputs, chains.values)
        step = new_w - w
        log_ratio = density.problem.power * (new_logs - logs).sum(0)
        # A chain at which the data are impossible takes any step.
        log_ratio[np.isnan(log_ratio)] = 0
        log_ratio -= np.einsum("ib,ib->b", step, pull + 0.5 * self._precision @ step)
        log_ratio = np.fmax(log_ratio + drawn.log_reverse - drawn.log_density, LOG_UNDERFLOW)
        acceptance = np.exp(np.minimum(log_ratio, 0))

        is_taken = random.random(len(acceptance)) < acceptance
        chains.w[moved] = np.where(is_taken, new_w, w)
        chains.values[moved] = np.where(is_taken, proposed, before)
        chains.outputs[self._outputs] = np.where(is_taken, chains.outputs[self._outputs], outputs)
        chains.log_likelihoods[self.factors] = np.where(is_taken, new_logs, logs)
        return Move(old, drawn.y, before, proposed, acceptance)


class MarkovKernel(NamedTuple):
    """The updates of the model's groups, and of the direct variables."""

    nuclides: list[Update]
    direct: list[Update]

    def sweep(self, chains: Chains, step: int, random: np.random.Generator) -> list[Move]:
        """What the shear leaves to the direct variables hardly matters, and can wait."""
        updates = self.nuclides if step % _DIRECT_INTERVAL else self.nuclides + self.direct
        return [update(chains, random) for update in updates]


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers that are independent for each purpose."""
    return np.random.default_rng([seed, *purpose.encode()])
