"""How well each experiment agrees with what all the others and the priors predict for it.

Let W be the inverse of the whole covariance of the residuals r, and t an experiment's calculated
values. Its relative offset from the rest is tᵀW r / tᵀW t, with the variance 1 / tᵀW t.
Sizes that were learned are integrated over their posterior without that experiment.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, relative
from bmcfit.inference.discrepancy.linear import LinearFit
from bmcfit.inference.discrepancy.sizes import Sizes, quantile_node
from bmcfit.inference.special import TINY, chi2_survival, normal_cdf

# Limits of time: the sizes over which a p value is averaged, and those at which it is computed.
_DRAWS, _COMPUTED = 1024, 33
# A guard: a share of a column's own information that rounding could not tell from none.
_ROUNDING = 1e-12


class Agreement(NamedTuple):
    """Each array has one value for each experiment."""

    offset: Array
    """Relative to the calculated values."""
    offset_std: Array
    level_p_value: Array
    """Of that offset, two-sided."""
    chi2: Array
    """Of all its points about what the rest predict, with the median sizes that they do."""
    p_value: Array
    levels_chi2: float
    """Of all experiments' levels together."""
    levels_dof: int
    trend_chi2: float
    """Of all their levels and slopes together."""
    trend_dof: int

    @property
    def level(self) -> Array:
        """The offset in its standard deviations."""
        return relative(self.offset, self.offset_std)

    @property
    def levels_p_value(self) -> float:
        return chi2_survival(self.levels_chi2, self.levels_dof)

    @property
    def trend_p_value(self) -> float:
        return chi2_survival(self.trend_chi2, self.trend_dof)


def agreement(fit: LinearFit, sizes: Sizes, trends: Sequence[IntArray]) -> Agreement:
    """`trends` are the columns t, and t ln E if there is one, of each experiment."""
    rows = np.concatenate(trends)
    information, score = fit.information(rows), fit.score[rows]
    firsts = np.cumsum([0, *map(len, trends[:-1])])
    own = fit.equations.gram.diagonal()[rows]
    # An experiment that is calculated to be zero has no level.
    precision = np.where(own > 0, np.maximum(information.diagonal(), _ROUNDING * own), 0)[firsts]
    offset, offset_std = relative(score[firsts], precision), relative(np.ones(1), precision**0.5)
    level_p_value = 2 * normal_cdf(-np.abs(relative(offset, offset_std)))
    _with_learned_levels(sizes, rows[firsts], offset, offset_std, level_p_value)

    points = [len(block.variance) for block in fit.equations.data.blocks]
    chi2 = np.array([fit.left_out(index)[0] for index in range(len(points))])
    drawn = _with_learned_sizes(fit, sizes, chi2)
    p_value = [_mean_survival(*each) for each in zip(drawn, points, strict=True)]
    information += np.diag(_ROUNDING * own + TINY)
    levels = information[np.ix_(firsts, firsts)]
    return Agreement(
        offset=offset,
        offset_std=offset_std,
        level_p_value=level_p_value,
        chi2=drawn[:, drawn.shape[1] // 2],
        p_value=np.array(p_value),
        levels_chi2=float(score[firsts] @ np.linalg.solve(levels, score[firsts])),
        levels_dof=int(np.count_nonzero(precision)),
        trend_chi2=float(score @ np.linalg.solve(information, score)),
        trend_dof=sum(_rank(fit.equations.gram[np.ix_(each, each)]) for each in trends),
    )


def _rank(gram: Array) -> int:
    """Of one or two columns."""
    present = int(np.count_nonzero(gram.diagonal()))
    is_parallel = present == 2 and gram[0, 1] ** 2 > (1 - 1e3 * _ROUNDING) * gram[0, 0] * gram[1, 1]
    return present - int(is_parallel)


def _with_learned_levels(
    sizes: Sizes, levels: IntArray, offset: Array, std: Array, p_value: Array
) -> None:
    """Overwrite the results of those whose unstated normalisations were learned.

    The offset's distribution is then a mixture of normal ones, whose tails are too long for a
    variance. For each typical size their geometric mean stands for it, which is about half the
    width of their central 68%.
    """
    for pool in sizes.pools:
        first = sizes.effects[pool.members[0]]
        if first.columns is None or first.experiment < 0 or first.columns[0] not in levels:
            continue
        owners = np.array([sizes.effects[index].experiment for index in pool.members])
        weights, mean = pool.predictive(), pool.cavity.mean[..., None]
        spread = np.sqrt(1 / pool.cavity.precision[..., None] + pool.nodes**2)
        offset[owners] = (weights * mean).sum((0, 2))
        typical = weights.sum(2)
        log_spread = relative((weights * np.log(spread)).sum(2), typical)
        std[owners] = np.sqrt((typical * np.exp(2 * log_spread)).sum(0))
        p_value[owners] = (weights * 2 * normal_cdf(-np.abs(mean) / spread)).sum((0, 2))


def _with_learned_sizes(fit: LinearFit, sizes: Sizes, chi2: Array) -> Array:
    """(E, draws) each χ², with the experiment's own sizes drawn as the others predict them.

    A set that is bad in one way is often bad in all, so its sizes rise together, in even steps of
    their probability.
    """
    pools = [pool for pool in sizes.pools if sizes.effects[pool.members[0]].experiment >= 0]
    if not pools:
        return chi2[:, None]
    drawn = chi2[:, None].repeat(_DRAWS, axis=1)
    levels = (np.arange(_DRAWS) + 0.5) / _DRAWS
    for pool in pools:
        cavity = sizes.cavity(fit, pool.members)
        learned = cavity.sums(sizes.values[None, pool.members, None]).chi2[0]
        changes = cavity.sums(pool.nodes[None]).chi2[0] - learned
        for index, change, weights in zip(
            pool.members, changes, pool.predictive().sum(0), strict=True
        ):
            drawn[sizes.effects[index].experiment] += change[quantile_node(weights, levels)]
    return drawn


def _mean_survival(chi2: Array, dof: int) -> float:
    """The mean of P(χ² > each), which is interpolated between some of them."""
    known = np.sort(chi2)[np.linspace(0, len(chi2) - 1, min(len(chi2), _COMPUTED)).astype(np.intp)]
    logs = np.log([max(chi2_survival(each, dof), TINY) for each in known.tolist()])
    return float(np.exp(np.interp(chi2, known, logs)).mean())
