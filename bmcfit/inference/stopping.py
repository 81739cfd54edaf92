"""When a Monte Carlo solver has done enough."""

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.inference.posterior import REPLICATES, Moments, WeightedSamples
from bmcfit.inference.problem import Problem
from bmcfit.inference.special import TINY

# Derived: the standard deviation of Student's t, which is true error over the replicates' estimate.
STUDENT = ((REPLICATES - 1) / (REPLICATES - 3)) ** 0.5
# Tuned, and checked on the trial posteriors of docs/methods.md.
MARGIN = 0.9  # errors must be this far under the precision, or runs would stop on lucky estimates
# Conventions.
EVIDENCE_PRECISION = 0.05  # the error in ln p(y) that is aimed for: decks are compared by units
COLLAPSED_SIZE = 50  # an effective sample size below which not even the errors can be estimated
_SAFE_SIZE, _POOR_SHARE = 500, 0.05  # one under this share of the draws must reach this size
_MAX_AT_BOUND = MAX_IMPOSSIBLE = 1e-4


def reached(std: Array, mean_error: Array, std_error: Array) -> float:
    """The precision attained: the largest error in units of the standard deviation."""
    return float((np.maximum(mean_error, std_error) / np.maximum(std, TINY)).max())


def precision_of(moments: Moments, n: int) -> float:
    """The precision attained on the first n quantities."""
    std = standard_deviations(moments.covariance)[:n]
    return reached(std, moments.mean_error[:n], moments.std_error[:n])


def spent_budget(attained: float, precision: float, histories: int) -> tuple[str, ...]:
    """The fault of a run that ended short of its precision, if it did."""
    if attained <= precision:
        return ()
    return (
        f"the budget was spent at {histories:,} histories with precision {attained:.3g}, short of "
        f"{precision:g}: ask for a larger solver.precision",
    )


def collapse(effective: float, histories: int) -> tuple[str, ...]:
    """The fault of weights that rest on a few draws, if they do."""
    if effective >= max(COLLAPSED_SIZE, min(_SAFE_SIZE, _POOR_SHARE * histories)):
        return ()
    return (
        f"the weights collapsed: {histories:,} histories count for only {effective:.1f}. Use "
        "sampler auto, with no solver.samples or a larger one, or narrow the widest priors",
    )


def impossible(share: float) -> tuple[str, ...]:
    """The fault of a `share` of θ that had to be left out, if it is too large."""
    if share <= MAX_IMPOSSIBLE:
        return ()
    return (
        f"for {share:.2%} of the nuisance draws no parameters were found that make the data "
        "possible, as when t is negative in a lognormal likelihood: narrow the nuisance priors",
    )


def far_bounds(problem: Problem, samples: WeightedSamples) -> tuple[str, ...]:
    """The fault of a posterior at a bound too far out in a normal prior for it to be imposed."""
    first, last = np.array([marginal.straight for marginal in problem.prior.marginals]).T
    low = np.where(first == -np.inf, problem.prior.low, -np.inf)[:, None]
    high = np.where(last == np.inf, problem.prior.high, np.inf)[:, None]
    share = ((samples.values <= low) | (samples.values >= high)) @ samples.weights
    return tuple(
        f"the data push {problem.names[row]} to a bound that its prior all but excludes: "
        "move or widen that prior"
        for row in np.flatnonzero(share > _MAX_AT_BOUND)
    )
