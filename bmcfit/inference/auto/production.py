"""The draws that count, made by the pilots' plan.

Each of R replicates has G clusters of H halves. A half has J draws of the pivots, each with its
fit, and each fit has P antithetic pairs of the inner variables. The *size* of a half is J where
there are pivots, and otherwise P.
"""

import math

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.inference.auto.clusters import Clusters, gather, join
from bmcfit.inference.auto.pilot import Plan
from bmcfit.inference.density import PosteriorDensity, power_of_two_up_to
from bmcfit.inference.posterior import REPLICATES
from bmcfit.inference.sobol import Sobol

# Tuned, and checked on the trial posteriors of docs/methods.md.
_NEARLY_NORMAL = 0.003  # the divergence below which one pair in a half is enough
_FIRST_SIZE = 4  # otherwise, at least
_SIZE_PER_VARIANCE = 14.0  # the bias goes as the weights' variance, 1/efficiency − 1, over the size
_FEW_PIVOTS, _SHARED_PAIRS = 3, 4  # few pivots are soon averaged over, so fits can serve more pairs
_BLOCK = 16  # pairs, where θ is not drawn
_TAIL_VARIANCE = 0.08  # what the stretch of the inner variables may add to the weights' variance
# Limits of memory.
_MANY_HISTORIES, _MOST_HESSIAN_VALUES = 4096, 8_000_000


def first_size(plan: Plan) -> int:
    """The size of a half that should be enough."""
    if not plan.laplace.density.drawn.size:
        # A cluster is then only a block of draws, whose sums take less room the larger it is.
        return _BLOCK // _SHARED_PAIRS if len(plan.laplace.pivots) <= _FEW_PIVOTS else _BLOCK
    if plan.proposal is None:
        return 1 if plan.divergence < _NEARLY_NORMAL else _FIRST_SIZE
    return power_of_two_up_to(max(_SIZE_PER_VARIANCE * (1 / plan.efficiency - 1), _FIRST_SIZE))


def _histories_at_once(density: PosteriorDensity) -> int:
    """So many that the modes are followed for a whole batch of θ, if memory allows."""
    return max(8 * density.batch, min(_MANY_HISTORIES, _MOST_HESSIAN_VALUES // density.size**2))


class Production:
    """Any stretch of a sequence of clusters. Every `stream` has the same θ, and its own x."""

    def __init__(self, plan: Plan, size: int, seed: int, stream: str) -> None:
        self.plan, self.density, laplace = plan, plan.laplace.density, plan.laplace
        m, k = len(self.density.drawn), len(laplace.pivots)
        self.halves = 2 if m else 1
        self.fits, self.pairs = (size, 1) if k else (1, size)
        if not m and k <= _FEW_PIVOTS:
            self.pairs *= _SHARED_PAIRS
        # In the smallest clusters, the bias from uneven weights would outweigh what the tails gain.
        self.stretch = 0.0 if m and size == 1 else laplace.stretch_for(_TAIL_VARIANCE)
        streams, per_fit = REPLICATES * self.halves, 2 * self.pairs if laplace.inner.size else 1
        self.histories = streams * self.fits * per_fit  # in one cluster of every replicate
        self._nuisance = Sobol(m, REPLICATES, seed, "nuisance")
        self._pivots = Sobol(k, streams, seed, f"pivots {stream}", skip=m)
        self._inner = Sobol(len(laplace.inner), streams, seed, f"scatter {stream}", skip=m + k)

    def _weighted_draws(self, given: Array, start: int, count: int) -> tuple[Array, Array]:
        """Values (d, 2P, R H G J) and their ln r, at the latent θ that are `given` (d, R G)."""
        laplace, proposal = self.plan.laplace, self.plan.proposal
        shape = (REPLICATES, self.halves, count, self.fits)
        total = math.prod(shape)
        cluster = np.broadcast_to(
            np.arange(REPLICATES * count).reshape(-1, 1, count, 1), shape
        ).ravel()
        if not self.density.drawn.size:
            given, cluster = given[:, :1], np.zeros(total, np.intp)
        if proposal is None:
            fits, log_proposal = laplace.fit(given).take(cluster), np.zeros(total)
        else:
            uniform = self._pivots.uniform(count * self.fits, start * self.fits)
            w, log_proposal, _ = proposal.draw(given, cluster, uniform.reshape(-1, total))
            fits = laplace.centres(w, self.fits if self.density.drawn.size else self.density.batch)
        if not laplace.inner.size:
            return self.density.prior.values(fits.w)[:, None], (-fits.cost - log_proposal)[None]
        pairs = self.fits * self.pairs
        normals = self._inner.normal(count * pairs, start * pairs).reshape(-1, total, self.pairs)
        values, log_ratio, _ = laplace.draw(fits, normals.transpose(0, 2, 1), self.stretch)
        return values, log_ratio - log_proposal

    def draws_at(self, given: Array, start: int, count: int) -> tuple[Array, Array]:
        """The same by cluster and half: values (d, R, G, H, J 2P), and their ln r."""
        values, log_r = self._weighted_draws(given, start, count)
        drawn = (len(log_r), REPLICATES, self.halves, count, self.fits)
        shape = (REPLICATES, count, self.halves, -1)
        values = values.reshape(-1, *drawn).transpose(0, 2, 4, 3, 5, 1).reshape(len(values), *shape)
        return values, log_r.reshape(drawn).transpose(1, 3, 2, 4, 0).reshape(shape)

    def _clusters(self, start: int, count: int, kept: int) -> Clusters:
        normals = self._nuisance.normal(count, start).reshape(
            len(self.density.drawn), REPLICATES * count
        )
        given, prior_weight = self.plan.nuisance.place(normals)
        values, log_r = self.draws_at(given, start, count)
        clusters = gather(values, log_r, prior_weight.reshape(-1, count, 1), self.plan.origin)
        return clusters.thinned(kept)

    def draw(self, start: int, stop: int, kept: int) -> Clusters:
        """Clusters `start` to `stop` of every replicate, keeping at most `kept` draws of a half."""
        parts = blocks(stop - start, max(_histories_at_once(self.density) // self.histories, 1))

        def stretch(part: slice) -> Clusters:
            return self._clusters(start + part.start, part.stop - part.start, kept)

        return join(self.density.run.map(stretch, parts))
