"""The evidence p(y) of the joint posterior, by bridge sampling (Meng and Wong, 1996).

One sweep from the main mode that takes every proposal draws from a known density g. With the
ratio l = exp(−U)/g, the evidence Z solves

    E_g[l / (l + Z)] = E_p[Z / (l + Z)]

Both terms are bounded. So this needs only some overlap of g with the posterior p, where the mean
of l alone would need g to cover p in all nuclides at once.
"""

import math

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.inference.gibbs.chains import Chains, MarkovKernel, generator
from bmcfit.inference.moments import standard_error, usable
from bmcfit.inference.posterior import REPLICATES, WeightedSamples
from bmcfit.inference.stopping import EVIDENCE_PRECISION, STUDENT

# Limits of time and memory.
_MOST_DRAWS, _BATCH, _BISECTIONS = 32_768, 1024, 60


def _log_ratios(
    kernel: MarkovKernel, mode: Array, targets: Array | None, random: np.random.Generator
) -> Array:
    """ln l at the latent `targets` (d, B), or else at new draws of g."""
    density = kernel.nuclides[0].density
    chains = Chains(density, mode).repeated(_BATCH if targets is None else targets.shape[1])
    log_g = np.zeros(chains.w.shape[1])
    for update in (*kernel.nuclides, *kernel.direct):
        proposal, block = update.proposal, update.proposal.block
        if targets is None:
            log_g += update.draw(chains, random)[1].log_density
        else:
            update.place(chains, targets[block.rows])
            log_g += proposal.transport.log_density(proposal.coordinates(chains.state)[0])
        log_g -= np.log(block.root.diagonal()).sum()
    log_prior = -density.prior.cost(chains.w)
    return np.asarray(density.log_likelihood(chains.values, chains.outputs) + log_prior - log_g)


def _bridge(of_g: Array, of_p: Array) -> tuple[float, float]:
    """ln Z and its error from ln l at as many draws (R, N) of each."""
    low, high = of_p.min() - 50, of_p.max() + 50
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        left, right = 1 / (1 + np.exp(middle - of_g)), 1 / (1 + np.exp(of_p - middle))
        low, high = (middle, high) if left.sum() > right.sum() else (low, middle)
    slope = (left * (1 - left) + right * (1 - right)).mean()
    error = standard_error((left - right).mean(1)) / slope
    return float(middle), STUDENT * float(error)


def log_evidence(
    kernel: MarkovKernel, mode: Array, samples: WeightedSamples, seed: int
) -> tuple[float, float]:
    """ln p(y) and its error, from equally weighted `samples` of the joint posterior."""
    density = kernel.nuclides[0].density
    values = usable(samples, _MOST_DRAWS).values.reshape(density.size, REPLICATES, -1)
    order = generator(seed, "evidence").permutation(values.shape[2])
    batches, found = blocks(len(order), _BATCH // REPLICATES), list[Array]()

    def both(batch: slice) -> Array:
        w = density.prior.latent(values[..., order[batch]].reshape(density.size, -1))
        random = generator(seed, f"evidence {batch.start}")
        of_g, of_p = (_log_ratios(kernel, mode, each, random) for each in (None, w))
        return np.reshape([of_g[: len(of_p)], of_p], (2, REPLICATES, -1))

    error = math.inf
    while not error <= EVIDENCE_PRECISION and len(found) < len(batches):
        found += density.run.map(both, batches[len(found) : max(2 * len(found), 2)])
        value, error = _bridge(*np.concatenate(found, axis=2))
    constant = -0.5 * np.linalg.slogdet(density.prior.correlation)[1]
    return float(value + constant), error if math.isfinite(error) else math.inf
