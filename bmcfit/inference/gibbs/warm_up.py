"""Chains that train the blocks' proposals and measure the burn-in. None of their draws is kept."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative, standard_deviations
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.blocks import GibbsBlock, Linearisation
from bmcfit.inference.gibbs.chains import BlockProposal, Chains, MarkovKernel, Update, generator
from bmcfit.inference.gibbs.learning import fitted, recycled, seeded, thinned
from bmcfit.inference.gibbs.scouts import scout
from bmcfit.inference.least_squares.search import Modes
from bmcfit.inference.posterior import WeightedSamples

# Tuned on made-up elements and on copies of the case `curved`. They steer only the effort.
_CHAINS, _BATCHES = 1024, 2  # half of the chains of each batch are scouts
_MOST_CONDITIONS, _LEAST_RESPONSE = 4, 0.3  # in the block's standard deviations
_APART = 2.5  # standard deviations between modes that get a component each
_MODE_WIDENING, _MODE_MASS = (
    1.2,
    0.2,
)  # of a secondary mode at first; the mass is over the main one's
_NUISANCE_WIDTHS = (1.35, 1.2)
_WIDEST_TO_LEARN, _WIDEST_TO_TEST = 2.5, 1.25  # the scouts' perturbations
_FORGETTING = 0.5  # of earlier rounds' draws, in each round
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
        self.rounds = self.sweeps = 0

        random, std = generator(seed, "start"), standard_deviations(covariance)
        chains = self.start.chains(self.nuisance.draw(_BATCHES * _CHAINS, seed, "start")[0], random)
        self._w, self._modes = chains.w, [_distinct_modes(block, modes, std) for block in blocks]
        self.proposals = [
            _first_proposal(linear, block, own, chains.state, random)
            for block, own in zip(blocks, self._modes, strict=True)
        ]
        self._learned: list[list[WeightedSamples]] = [[] for _ in blocks]

    @property
    def histories(self) -> int:
        return self.sweeps * _BATCHES * _CHAINS

    def kernel(self, is_settled: bool = True) -> MarkovKernel:
        proposals = self.proposals
        if is_settled:
            proposals = [each._replace(transport=each.transport.settled()) for each in proposals]
        updates = [Update(self.density, each, self._reach) for each in proposals]
        count = sum(bool(each.block.outputs.size) for each in proposals)
        return MarkovKernel(updates[:count], updates[count:])

    def _scouts(self, kernel: MarkovKernel, widest: float, purpose: str) -> tuple[Chains, Array]:
        """New chains at new θ, with every nuclide at a perturbed fit. Also their p(θ)/q(θ)."""
        random, main = (
            generator(self._seed, f"scouts {purpose}"),
            Chains(self.density, self.start.mode),
        )
        given, weights = self.nuisance.draw(_CHAINS // 2, self._seed, purpose)
        chains = self.start.chains(given, random)
        kernel.sweep(chains, 0, random)
        for update, (_, offsets) in zip(kernel.nuclides, self._modes, strict=False):
            scout(update, chains, main, offsets, widest, random)
        return chains, weights

    def learn(self, sweeps: int, with_scouts: bool = False) -> None:
        """One round: go on for so many sweeps, and fit the proposals to all rounds so far."""
        kernel, run = self.kernel(is_settled=False), self.density.run

        def advance(batch: int) -> tuple[Array, list[WeightedSamples]]:
            purpose, w = (
                f"warm-up {self.rounds} {batch}",
                np.hsplit(self._w, _BATCHES)[batch].copy(),
            )
            if with_scouts:
                w[:, ::2] = self._scouts(kernel, _WIDEST_TO_LEARN, purpose)[0].w
            chains, random = Chains(self.density, w), generator(self._seed, purpose)
            swept = [kernel.sweep(chains, step, random) for step in range(sweeps)]
            return chains.w, [
                thinned(proposal.transport, recycled([*filter(None, moves)], proposal.block.root))
                for proposal, moves in zip(self.proposals, zip_longest(*swept), strict=True)
            ]

        w, found = zip(*run.map(advance, range(_BATCHES)), strict=True)

        def fit(index: int) -> tuple[BlockProposal, list[WeightedSamples]]:
            block, conditions, transport = self.proposals[index]
            parts = [*self._learned[index], *(each[index] for each in found)]
            values, weights = map(np.hstack, zip(*parts, strict=True))
            samples = thinned(transport, WeightedSamples(values, weights))
            transport = fitted(transport, samples, block.root, grow=self.rounds > 0)
            older = samples._replace(weights=_FORGETTING * samples.weights)
            return BlockProposal(block, conditions, transport), [older]

        fits = run.map(fit, range(len(self.proposals)))
        self.proposals, self._learned = [each[0] for each in fits], [each[1] for each in fits]
        self._w, self.rounds, self.sweeps = np.hstack(w), self.rounds + 1, self.sweeps + sweeps

    def learn_more(self) -> None:
        """As many sweeps again as all rounds so far have had."""
        half = self.sweeps // 2
        self.learn(half, with_scouts=True)
        self.learn(half)

    def stuck(self, sweeps: int) -> Array:
        """(sweeps,) what scouts that have not yet moved add to a mean or a standard deviation.

        It is the largest such share, in standard deviations. A chain is as slow to enter a region
        as to leave it. So this is about what chains that start elsewhere still lack after each
        sweep, or more, as the scouts lie too far out.
        """
        kernel = self.kernel()

        def follow(batch: int) -> tuple[Array, Array, Array]:
            purpose = f"test {self.rounds} {batch}"
            chains, weights = self._scouts(kernel, _WIDEST_TO_TEST, purpose)
            first, left, random = (
                chains.values[rows],
                np.arange(len(weights)),
                generator(self._seed, purpose),
            )
            stays = np.zeros(first.shape)
            for step in range(sweeps):
                kernel.sweep(chains, step, random)
                is_unmoved = chains.values[rows] == first[:, left]
                stays[:, left] += is_unmoved
                chains, left = chains.take(is_unmoved.any(0)), left[is_unmoved.any(0)]
                if not left.size:
                    break
            return first, stays, weights

        rows = np.concatenate([each.proposal.block.rows for each in kernel.nuclides])
        found = self.density.run.map(follow, range(_BATCHES))
        first, stays, weights = map(np.hstack, zip(*found, strict=True))
        z = relative(first - first.mean(1, keepdims=True), first.std(1, keepdims=True))
        effects = np.array([z, (z * z - 1) / 2]) * weights / weights.sum()
        return np.array([np.abs((effects * (stays > step)).sum(2)).max() for step in range(sweeps)])

    def recycled(self) -> WeightedSamples:
        """Both draws of each move of one more sweep, as values of all variables."""
        chains = Chains(self.density, self._w[:, 1:_CHAINS:2])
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
