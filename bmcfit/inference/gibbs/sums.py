"""The chains that count, and the sums that they leave.

A nuclide's powers are summed over both draws of each of its moves, with the weights α and 1 − α
(waste recycling). So a rare mode counts at every proposal into it, and not only when a chain goes.
"""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative, standard_deviations
from bmcfit.inference.gibbs.chains import Chains, MarkovKernel, Move
from bmcfit.inference.moments import ReplicateSums
from bmcfit.inference.posterior import REPLICATES

# A convention: the standard errors of a drift that are put down to noise. There are hundreds.
_CHANCE = 4.0


class Length(NamedTuple):
    """Of each chain, in sweeps."""

    burn_in: int
    kept: int  # a multiple of four


class Sums(NamedTuple):
    """Over the kept sweeps of chains with the weights p(θ)/q(θ), of x = values − origin.

    A chain's *summary* of a variable is its sums of 1, x and x², and then the same for x and x²
    in its first quarter less its last.
    """

    powers: Array  # (5, d, R) of x⁰ to x⁴
    products: Array  # (R, d + 1, d + 1) of (x, 1) with itself, without recycling
    lagged: Array  # (d + 1, d + 1) the same between a chain's means in those two quarters
    summaries: Array  # (d, 5)
    squares: Array  # (d, 5, 5) the products of each chain's summaries
    accepted: Array  # (nuclides,) of α
    impossible: Array  # () the weight of chains that never found the data possible

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def weight(self) -> float:
        return float(self.summaries[0, 0])

    def central(self, origin: Array) -> ReplicateSums:
        raw = self.powers / self.weight
        shift = -raw[1].sum(1, keepdims=True)
        powers = np.array(
            [
                sum(math.comb(p, j) * raw[j] * shift ** (p - j) for j in range(p + 1))
                for p in (1, 2, 3, 4)
            ]
        )
        # Recycling gives the variances, and the chains' own states give the correlations.
        centring = np.hstack([np.eye(len(shift)), shift])
        products = centring @ self.products @ centring.T
        scale = relative(np.sqrt(np.maximum(powers[1].T, 0)), standard_deviations(products))
        products *= scale[:, None] * scale[:, :, None]
        return ReplicateSums(origin - shift[:, 0], raw[0, 0], powers, products)

    def between(self) -> Array:
        """Cov(E[x | θ]) (d, d), from two quarters that are too far apart to share any noise."""
        lagged = self.lagged / self.lagged[-1, -1]
        covariance = lagged[:-1, :-1] - np.outer(lagged[:-1, -1], lagged[-1, :-1])
        return np.asarray((covariance + covariance.T) / 2)

    def noise_and_bias(self) -> tuple[Array, Array]:
        """(2, d) of the means and standard deviations, with the chains taken as independent.

        An offset that dies away adds at most its whole sum over the first quarter, or about that
        again if it is slow. So the bias is twice that part of the drift which is not noise.
        """
        mean, square = self.summaries[:, 1:3].T / self.weight
        zero, one = np.zeros_like(mean), np.ones_like(mean)
        slope = relative(one / 2, np.sqrt(square - mean**2))
        # Each chain's influence on the mean and on the standard deviation, and then its drifts.
        influences = np.array(
            [
                [-mean, one, zero, zero, zero],
                slope * [2 * mean**2 - square, -2 * mean, one, zero, zero],
                [zero, zero, zero, one, zero],
                slope * [zero, zero, zero, -2 * mean, one],
            ]
        )
        variances = np.einsum("kid,dij,kjd->kd", influences, self.squares, influences).clip(0)
        drifts = np.einsum("kid,di->kd", influences[2:], self.summaries)
        excess = (drifts**2 - _CHANCE**2 * variances[2:]).clip(0)
        return np.sqrt(variances[:2]) / self.weight, 2 * np.sqrt(excess) / self.weight


def _recycle(powers: Array, move: Move, origin: Array) -> None:
    """Add a move of k variables to the `powers` 1 to 4 (4, k, B) of their values less `origin`."""
    new, old = move.proposed[: len(origin)] - origin, move.before[: len(origin)] - origin
    of_new, of_old = move.acceptance, 1 - move.acceptance
    for power in powers:
        of_new, of_old = of_new * new, of_old * old
        power += of_new
        power += of_old


def run_chains(
    kernel: MarkovKernel,
    chains: Chains,
    weights: Array,
    length: Length,
    origin: Array,
    random: np.random.Generator,
) -> tuple[Sums, Array]:
    """Run B chains, in R equal runs of columns. Also returns their x (d, kept sweeps, B)."""
    (d, count), rows = chains.w.shape, [each.proposal.block.rows for each in kernel.nuclides]
    for step in range(length.burn_in):
        kernel.sweep(chains, step, random)
    is_possible = np.isfinite(chains.log_likelihoods.sum(0))
    impossible, weights = length.kept * weights @ ~is_possible, weights * is_possible
    recycled, accepted = [np.zeros((4, len(each), count)) for each in rows], np.zeros(len(rows))
    x = np.ones((d + 1, length.kept, count))
    for step in range(length.kept):
        moves = kernel.sweep(chains, length.burn_in + step, random)
        for index, own in enumerate(rows):
            _recycle(recycled[index], moves[index], origin[own, None])
            accepted[index] += moves[index].acceptance @ weights
        np.subtract(chains.values, origin[:, None], out=x[:d, step])

    powers = np.full((5, d, count), float(length.kept))
    for own, summed in zip(rows, recycled, strict=True):
        powers[1:, own] = summed
    for row in np.delete(np.arange(d), np.concatenate(rows)):
        square = x[row] * x[row]
        powers[1:, row] = [each.sum(0) for each in (x[row], square, square * x[row], square**2)]
    quarters = x[:, : length.kept // 4], x[:, -length.kept // 4 :]
    first, last = (
        np.array([each.sum(1), np.einsum("isb,isb->ib", each, each)]) for each in quarters
    )
    summaries = (np.concatenate([powers[:3], (first - last)[:, :d]]) * weights).transpose(1, 0, 2)
    products = np.empty((REPLICATES, d + 1, d + 1))
    for product, part, shares in zip(
        products, np.split(x, REPLICATES, axis=2), np.split(weights, REPLICATES), strict=True
    ):
        scaled = (part * np.sqrt(shares)).reshape(d + 1, -1)
        product[:] = scaled @ scaled.T
    sums = Sums(
        powers=(powers * weights).reshape(5, d, REPLICATES, -1).sum(3),
        products=products,
        lagged=first[0] * (weights / length.kept) @ last[0].T,
        summaries=summaries.sum(2),
        squares=summaries @ summaries.mT,
        accepted=accepted,
        impossible=np.array(impossible),
    )
    return sums, x[:d]
