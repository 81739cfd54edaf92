"""Chains that train the blocks' proposals and measure the burn-in. None of their draws is kept."""

from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.blocks import GibbsBlock, Linearisation
from bmcfit.inference.gibbs.chains import BlockProposal, Chains, MarkovKernel, Update, generator
from bmcfit.inference.gibbs.learning import Learner, seeded
from bmcfit.inference.gibbs.scouts import Scouts, stuck
from bmcfit.inference.least_squares.search import Modes
from bmcfit.inference.posterior import WeightedSamples

# Tuned on made-up elements and on copies of the case `curved`. They steer only the effort.
_CHAINS, _BATCHES = 1024, 2  # of each batch
_ROUNDS_TOGETHER = (1, 1)  # the sweeps in each
# Each attempt of a nuclide alone: the steps in each round, and those in which scouts must move.
_ATTEMPTS = (((1, 2, 2), 10), ((2, 3), 10), ((4, 6), 20), ((8, 12), 20), ((16, 24), 40))
_SCOUTED_CHAINS, _COPIES = 512, 2
_WIDEST_TO_LEARN, _WIDEST_TO_TEST = 2.5, 1.25  # the scouts' perturbations
_MOST_CONDITIONS, _LEAST_RESPONSE = 4, 0.3  # in the block's standard deviations
_APART = 2.5  # standard deviations between modes that get a component each
_MODE_WIDENING, _MODE_MASS = 1.2, 0.2  # of a secondary one at first, over the main one's
_NUISANCE_WIDTHS = (1.35, 1.2)
_HOPELESS = 1e-6  # an acceptance, below which a stand-in need not hold at a proposal
# A guard: no draw goes further than this beyond the modes, in w.
_REACH = 10.0


class Start(NamedTuple):
    """Laplace's approximation at the main mode, from which chains start."""

    density: PosteriorDensity
    mode: Array  # (d, 1)
    response: Array  # (f, m) of the free variables to θ
    covariance: Array  # (f, f) at a given θ

    def chains(self, given: Array, random: np.random.Generator) -> Chains:
        """At the θ of each column of `given` (d, B)."""
        free, drawn, w = self.density.free, self.density.drawn, given.copy()
        w[free] = self.mode[free] + self.response @ (given - self.mode)[drawn]
        w[free] += np.linalg.cholesky(self.covariance) @ random.standard_normal(w[free].shape)
        return Chains(self.density, w)


def _distinct_modes(block: GibbsBlock, modes: Modes, std: Array) -> tuple[Array, Array]:
    """Those secondary ones (d, L) that differ in this block, and their offsets (k, 1 + L) in it."""
    (others, mains, *_), kept, offsets = modes.secondary, [], [np.zeros(len(block.rows))]
    for index, offset in enumerate((others - mains)[block.rows].T if block.outputs.size else ()):
        if (np.abs(offset - np.array(offsets)) / std[block.rows]).max(1).min() > _APART:
            kept.append(index)
            offsets.append(offset)
    return others[:, kept], np.transpose(offsets)


def _first_proposal(
    linear: Linearisation,
    block: GibbsBlock,
    modes: tuple[Array, Array],
    state: Array,
    random: np.random.Generator,
) -> BlockProposal:
    """Normal at each of its distinct `modes`, given what moves it most in this `state`."""
    shift = block.response @ state
    mean = shift.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(shift)))
    kept = np.flatnonzero(variances > _LEAST_RESPONSE**2)[::-1][:_MOST_CONDITIONS]
    directions = axes[:, kept].T / np.sqrt(variances[kept, None])
    c, draws = directions @ (shift - mean), [random.standard_normal(shift.shape)]
    for mode, offset in zip(modes[0].T, modes[1].T[1:], strict=True):
        root = np.linalg.cholesky(np.linalg.inv(linear.precision(mode[:, None], block)))
        w = offset[:, None] + _MODE_WIDENING * root @ random.standard_normal(shift.shape)
        draws.append(block.inverse_root @ w)
    masses = np.array([1] + [_MODE_MASS] * (len(draws) - 1))
    transport = seeded([np.vstack([c, y]) for y in draws], masses, len(c))
    return BlockProposal(block, np.hstack([directions, -directions @ mean]), transport)


class WarmUp:
    """The proposals as they stand, and the chains and draws from which they are learned."""

    def __init__(
        self, linear: Linearisation, blocks: list[GibbsBlock], modes: Modes, seed: int
    ) -> None:
        self.density = density = linear.density
        self._seed = seed
        local = density.expand(linear.mode, density.varied)
        (covariance,), (response,) = local.conditional(len(density.free))
        self.start = Start(density, linear.mode, response, covariance)
        self.nuisance = modes.nuisance.widened(*_NUISANCE_WIDTHS)
        self._reach = _REACH + np.abs(np.hstack([linear.mode, modes.secondary.w])).max()

        random, std = generator(seed, "start"), standard_deviations(covariance)
        given, self._weights = self.nuisance.draw(_BATCHES * _CHAINS, seed, "start")
        chains = self.start.chains(given, random)
        self._w, self._modes = chains.w, [_distinct_modes(block, modes, std) for block in blocks]
        self._nuclides = sum(bool(block.outputs.size) for block in blocks)
        self._learners = [
            Learner(_first_proposal(linear, block, own, chains.state, random))
            for block, own in zip(blocks, self._modes, strict=True)
        ]

    def _update(self, learner: Learner, is_settled: bool = False) -> Update:
        proposal = learner.proposal.settled() if is_settled else learner.proposal
        return Update(self.density, proposal, self._reach)

    def kernel(self, is_settled: bool = True) -> MarkovKernel:
        updates = [self._update(each, is_settled) for each in self._learners]
        return MarkovKernel(updates[: self._nuclides], updates[self._nuclides :])

    def train(self, most_stuck: float) -> int | None:
        """The sweeps after which scouts are stuck by no more than this, or None if they stay so."""
        for index, sweeps in enumerate(_ROUNDS_TOGETHER):
            self._train_together(sweeps, f"together {index}")
        chains = Chains(self.density, self._w)
        alone = partial(self._train_alone, chains, most_stuck)
        learners, steps = zip(*self.density.run.map(alone, range(self._nuclides)), strict=True)
        self._learners[: self._nuclides] = learners
        return None if None in steps else int(max(steps))

    def _train_together(self, sweeps: int, purpose: str) -> None:
        """One round for all blocks, which also brings the chains near the posterior."""
        kernel, learners, run = self.kernel(is_settled=False), self._learners, self.density.run

        def advance(batch: int) -> tuple[Array, list[WeightedSamples]]:
            chains = Chains(self.density, np.hsplit(self._w, _BATCHES)[batch])
            random = generator(self._seed, f"{purpose} {batch}")
            swept = [kernel.sweep(chains, step, random) for step in range(sweeps)]
            by_block = zip(learners, zip_longest(*swept), strict=True)
            return chains.w, [each.draws([*filter(None, moves)]) for each, moves in by_block]

        w, found = zip(*run.map(advance, range(_BATCHES)), strict=True)
        self._w, draws = np.hstack(w), list(zip(*found, strict=True))
        self._learners = run.map(lambda i: learners[i].after(draws[i]), range(len(learners)))

    def _train_alone(
        self, chains: Chains, most_stuck: float, index: int
    ) -> tuple[Learner, int | None]:
        """Rounds for one nuclide with the rest held, until new scouts soon move."""
        learner, random = self._learners[index], generator(self._seed, f"alone {index}")
        main, modes = Chains(self.density, self.start.mode), self._modes[index][1]
        ordinary = chains.take(np.arange(_CHAINS))
        for attempt, (rounds, test) in enumerate(_ATTEMPTS):
            some = (attempt * _SCOUTED_CHAINS + np.arange(_SCOUTED_CHAINS)) % len(self._weights)
            scouts = Scouts(self._update(learner), chains.take(some), main, modes)
            both = ordinary, scouts.sent(_COPIES, _WIDEST_TO_LEARN, random)[0]
            for steps in rounds:
                update = self._update(learner)
                moves = [update(each, random) for each in both for _ in range(steps)]
                learner = learner.after([learner.draws(moves)])
            tested, counts = scouts.sent(_COPIES, _WIDEST_TO_TEST, random)
            update = self._update(learner, is_settled=True)
            weights = counts * self._weights[some].repeat(_COPIES)
            is_stuck = stuck(update, tested, weights, test, random) > most_stuck
            if not is_stuck[-1]:
                return learner, 1 + int(is_stuck.sum())
        return learner, None

    def recycled(self) -> WeightedSamples:
        """Both draws of each move of one more sweep, as values of all variables."""
        chains = Chains(self.density, self._w[:, : _CHAINS // 2])
        values, weights, random = [], [], generator(self._seed, "trial")
        for update in self.kernel().nuclides:
            before, proposed = chains.values.copy(), chains.values.copy()
            move = update(chains, random)
            proposed[update.moved] = move.proposed
            values += [before, proposed]
            weights += [1 - move.acceptance, move.acceptance]
        return WeightedSamples(np.hstack(values), np.hstack(weights) / np.sum(weights))

    def proposed(self, count: int) -> Array:
        """(d, count) values in which each nuclide has its own proposal, unless that is hopeless."""
        chains = Chains(self.density, self._w[:, np.arange(count) % self._w.shape[1]])
        values, random = chains.values.copy(), generator(self._seed, f"training {count}")
        for update in self.kernel(is_settled=False).nuclides:
            move = update(chains, random)
            values[update.moved] = np.where(move.acceptance > _HOPELESS, move.proposed, move.before)
        return values
