"""Fitting a block's `Transport` to the moves of chains, by expectation-maximisation.

A move shows two draws of the posterior: the proposed one with the weight α, and the old one with
1 − α. So a mode is learned from all that is proposed in it, however seldom a chain stays there.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray
from bmcfit.inference.gibbs.chains import BlockProposal, Move
from bmcfit.inference.gibbs.transport import QuadraticBasis, Transport, cholesky, places
from bmcfit.inference.moments import effective_size, resample, tail_oversampling, tempered
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.special import TINY

# Tuned on made-up elements and on copies of the case `curved`. They steer only the effort.
_MEMORY = 1.0  # draws for each monomial, for which a component's last fit counts
_WANTED = 4.0  # draws for each monomial, short of which a component's weights are tempered
_DRAWS = 20  # that are kept, for each monomial of each component and of three more
_FORGETTING = 0.5  # of earlier rounds' draws, in each round
_MARGIN = 3.0  # times the range of the first draws, beyond which no quadratic is followed
_WORTH_SPLITTING = 0.01  # the gain in the mean of ln q
_STEPS, _MOST_COMPONENTS, _LONGEST_AXES = 2, 16, 2
_NEGLIGIBLE = 1e-3  # a responsibility, and far below that, a weight
# Derived: the fall in ln σ from cutting a normal distribution in two, which is no gain.
_HALVING = -0.5 * math.log(1 - 2 / math.pi)


def seeded(draws: Sequence[Array], masses: Array, given: int) -> Transport:
    """With one component for each set of draws (r + k, N)."""
    low, high = (end(np.hstack(draws), 1, keepdims=True) for end in (np.min, np.max))
    limits = np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])
    terms = [QuadraticBasis.of(limits, v, float).terms for v in draws]
    products = np.array([each @ each.T / each.shape[1] for each in terms])
    return Transport(products, masses / masses.sum(), limits, given)


def recycled(moves: Sequence[Move], root: Array) -> WeightedSamples:
    """Both draws of each move as v = (c, y), with more weight in the tails of `root` y.

    The weights sum to the number of moves.
    """
    old, y = (np.hstack([getattr(move, field) for move in moves]) for field in ("old", "y"))
    acceptance = np.concatenate([move.acceptance for move in moves])
    v = np.hstack([old, np.vstack([old[: len(old) - len(y)], y])])
    weights = np.concatenate([1 - acceptance, acceptance])
    v, weights = v[:, weights > _NEGLIGIBLE**4], weights[weights > _NEGLIGIBLE**4]
    weights *= tail_oversampling(root @ v[-len(y) :], weights / weights.sum())
    return WeightedSamples(v, weights * (len(acceptance) / weights.sum()))


def thinned(transport: Transport, samples: WeightedSamples) -> WeightedSamples:
    """Enough of them for a fit, with a fair share for every component, however rare it is."""
    (v, weights), (components, terms, _) = samples, transport.products.shape
    size = int(_DRAWS * terms * (components + 3))
    if len(weights) <= size:
        return samples
    own = transport.responsibilities(QuadraticBasis.of(transport.limits, v).terms) * weights
    chance = (own / (own.sum(1, keepdims=True) + TINY)).sum(0)
    counts = np.bincount(resample(chance, size), minlength=len(chance))
    kept = counts > 0
    return WeightedSamples(
        v[:, kept], (counts * weights)[kept] / chance[kept] * chance.sum() / size
    )


def _products(terms: Array, weights: Array, last: Array) -> Array:
    """The mean products (T, T) of monomials (N, T), drawn towards the `last` ones if N is small."""
    count = effective_size(weights)
    scaled, share = (
        terms * np.sqrt(weights / weights.sum())[:, None],
        count / (count + _MEMORY * len(last)),
    )
    return np.asarray(share * (scaled.T @ scaled) + (1 - share) * last)


def _best_cut(
    transport: Transport, terms: Array, weights: Array, whole: Array, root: Array
) -> tuple[float, BoolArray]:
    """The gain in the mean of ln q from cutting one component in two, and each draw's side.

    A quadratic follows a ridge only so far, so the cut is across its pivot or one of its longest
    axes in w, which is `root` y.
    """
    rows = places(transport.limits.shape[1])
    w = terms[:, rows[transport.given :]] @ root.T
    w -= weights @ w
    axes = np.linalg.eigh(w.T * weights @ w)[1][:, -_LONGEST_AXES:]
    cuts = np.vstack([w[:, 0], axes.T @ w.T]) > 0

    def entropy(products: Array) -> float:
        return float(np.log(cholesky(products).diagonal()[rows]).sum())

    gains = []
    for cut in cuts:
        halves = [side for side in (cut, ~cut) if side.any()]
        parts = [weights[s].sum() * entropy(_products(terms[s], weights[s], whole)) for s in halves]
        gains.append(entropy(whole) - sum(parts) - _HALVING)
    # Akaike's allowance for the further coefficients.
    return max(gains) - rows.sum() / effective_size(weights), cuts[np.argmax(gains)]


def fitted(transport: Transport, samples: WeightedSamples, root: Array, grow: bool) -> Transport:
    """Fitted again. If it may `grow`, each component is first cut in two if that gains enough."""
    terms = QuadraticBasis.of(transport.limits, samples.values, float).terms
    rough = QuadraticBasis.of(transport.limits, samples.values).terms
    terms, total = terms.T.copy(), samples.weights.sum()
    for step in range(_STEPS):
        products, masses, room = [], [], _MOST_COMPONENTS - len(transport.masses)
        for share, last in zip(transport.responsibilities(rough), transport.products, strict=True):
            (near,) = (share > _NEGLIGIBLE).nonzero()
            if not near.size:
                continue
            own, weights = terms[near], share[near] * samples.weights[near] / total
            mass, wanted = weights.sum(), min(_WANTED * len(last), near.size / 4)
            weights = tempered(weights / mass, wanted)
            whole = _products(own, weights, last)
            if grow and not step and room and effective_size(weights) > 2 * _WANTED * len(last):
                gain, cut = _best_cut(transport, own, weights, whole, root)
                if mass * gain > _WORTH_SPLITTING:
                    products += [_products(own[s], weights[s], whole) for s in (cut, ~cut)]
                    masses += [mass * weights[s].sum() for s in (cut, ~cut)]
                    room -= 1
                    continue
            products.append(whole)
            masses.append(mass)
        transport = Transport(
            np.array(products), np.array(masses), transport.limits, transport.given
        )
    return transport


class Learner(NamedTuple):
    """A block's proposal, with the draws of the earlier rounds that it still remembers."""

    proposal: BlockProposal
    earlier: tuple[WeightedSamples, ...] = ()

    def draws(self, moves: Sequence[Move]) -> WeightedSamples:
        """What it needs of some moves."""
        return thinned(self.proposal.transport, recycled(moves, self.proposal.block.root))

    def after(self, draws: Sequence[WeightedSamples]) -> "Learner":
        """With one more round."""
        block, _, transport = self.proposal
        values, weights = map(np.hstack, zip(*self.earlier, *draws, strict=True))
        samples = thinned(transport, WeightedSamples(values, weights))
        transport = fitted(transport, samples, block.root, grow=bool(self.earlier))
        earlier = samples._replace(weights=_FORGETTING * samples.weights)
        return Learner(self.proposal._replace(transport=transport), (earlier,))
