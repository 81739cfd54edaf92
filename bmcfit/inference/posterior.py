"""What a solver returns."""

from collections.abc import Mapping
from typing import NamedTuple

from bmcfit.arrays import Array

QUANTILE_LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)
REPLICATES = 16  # A convention: their scatter gives an error to 1/√(2 × 15), which is 18%.


class WeightedSamples(NamedTuple):
    """N weighted joint draws of the d variables: REPLICATES equal, independent blocks in a row."""

    values: Array
    """(d, N)"""
    weights: Array
    """(N,), summing to 1."""


class ReplicateMoments(NamedTuple):
    """Estimates from R independent replicates, along the first axis.

    The Monte Carlo error of any function of them is its standard deviation over √R.
    """

    mean: Array
    covariance: Array
    skewness: Array
    kurtosis: Array
    quantiles: Array


class Moments(NamedTuple):
    """The distribution of k quantities."""

    mean: Array
    """(k,)"""
    covariance: Array
    """(k, k)"""
    skewness: Array
    kurtosis: Array
    """Excess kurtosis."""
    quantiles: Array
    """(k, 5) at QUANTILE_LEVELS."""
    mean_error: Array
    """(k,) Monte Carlo standard errors, bias included; zero where nothing was sampled."""
    std_error: Array
    replicates: ReplicateMoments | None


class PosteriorEstimate(NamedTuple):
    """One solver's answer."""

    moments: Moments
    """Of all d variables jointly: x, then θ. Under `fix`, θ has zero variance."""
    statistical: Array | None
    """(n, n) E[Cov(x | θ)], under `marginalize`."""
    systematic: Array | None
    """(n, n) Cov(E[x | θ]), under `marginalize`."""
    samples: WeightedSamples | None
    """None where the answer is one normal distribution."""
    diagnostics: Mapping[str, float | int | str]
    faults: tuple[str, ...] = ()
    """Why the answer cannot be trusted, and what to change. Empty if it converged."""
    warnings: tuple[str, ...] = ()


class GoodnessOfFit(NamedTuple):
    """The minimum of eq. 4 with θ fitted too."""

    chi2: float
    points: int
    p_value: float
    by_experiment: Array
    """One for each term of the problem."""
    by_prior: Array
    """(d,) the squared pull of each variable from its prior mean."""
    mean: Array
    """(d,) where the minimum lies: GLS's `fit` answer."""
    covariance: Array
    """(d, d)"""
    log_evidence: float
    """ln p(y), by Laplace's approximation there."""


class Solution(NamedTuple):
    """A posterior, and the misfit on which it is yet to be judged."""

    posterior: PosteriorEstimate
    misfit: GoodnessOfFit

    @property
    def skipped_sampling(self) -> bool:
        """Whether this is the least-squares answer, in place of the one asked for."""
        return self.posterior.diagnostics.get("sampling") == "skipped"
