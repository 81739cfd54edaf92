"""What integrating over the learned sizes does to the evidence, by importance sampling.

The proposal is their posterior as expectation propagation has it: for each kind the common typical
size, then each pool's own, and then each effect's size.
"""

import math

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.discrepancy.linear import LinearData
from bmcfit.inference.discrepancy.size_prior import given_common, typical_prior
from bmcfit.inference.discrepancy.sizes import Sizes, linked, of_common, quantile_node
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import log_sum_exp, softmax

_DRAWS = 32  # a limit of time


def log_evidence_gain(data: LinearData, sizes: Sizes) -> tuple[float, float]:
    """ln p(y) with the sizes integrated out, less that at `sizes`; and its standard error."""
    if not sizes.pools:
        return 0.0, 0.0
    typicals, log_weights = _typical_sizes(sizes)
    values = np.tile(sizes.values, (_DRAWS, 1))
    for place, (pool, typical) in enumerate(zip(sizes.pools, typicals, strict=True)):
        effects, proposal = (
            np.arange(len(pool.members)),
            softmax(pool.log_prior + pool.log_ratio, 2),
        )
        node = quantile_node(proposal[typical], _uniform(len(effects), f"sizes {place}").T)
        values[:, pool.members] = pool.nodes[effects, node]
        log_weights += (pool.log_prior - np.log(proposal))[typical[:, None], effects, node].sum(1)
    log_weights += [sizes._replace(values=each).fit(data).log_evidence for each in values]
    weights = np.exp(log_weights - log_weights.max())
    gain = log_weights.max() + math.log(weights.mean()) - sizes.fit(data).log_evidence
    return float(gain), float(weights.std(ddof=1) / weights.mean() / math.sqrt(_DRAWS))


def _typical_sizes(sizes: Sizes) -> tuple[IntArray, Array]:
    """Their nodes (pools, draws), and ln of their prior over their proposal (draws,)."""
    nodes, log_weights = np.zeros((len(sizes.pools), _DRAWS), np.intp), np.zeros(_DRAWS)
    for places in linked(sizes.pools, sizes.effects):
        pools = [sizes.pools[place] for place in places]
        first, *others = _uniform(1 + len(pools), f"typical {places[0]}")
        log_posterior = typical_prior() + of_common(pools).sum(0)
        log_link = np.log(given_common())[quantile_node(softmax(log_posterior), first)]
        log_weights += log_sum_exp(log_posterior[:, None])
        for place, pool, uniform in zip(places, pools, others, strict=True):
            nodes[place] = quantile_node(softmax(log_link + pool.log_likelihood(), 1), uniform)
            log_weights -= pool.log_likelihood()[nodes[place]]
    return nodes, log_weights


def _uniform(dimensions: int, purpose: str) -> Array:
    """(dimensions, draws), in an order of their own so that two sets are not in step."""
    order = Sobol(1, _DRAWS, 0, f"order of {purpose}").uniform(1).ravel().argsort()
    return Sobol(dimensions, 1, 0, purpose).uniform(_DRAWS)[:, 0, order]
