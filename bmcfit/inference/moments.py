"""Moments, quantiles and Monte Carlo errors of samples, and of any function of them."""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks, standard_deviations
from bmcfit.inference.posterior import (
    QUANTILE_LEVELS,
    REPLICATES,
    Moments,
    PosteriorEstimate,
    ReplicateMoments,
    WeightedSamples,
)
from bmcfit.inference.problem import Stage
from bmcfit.inference.special import TINY, normal_quantile, softmax

_LEVELS = np.array(QUANTILE_LEVELS)
# Limits of time and memory, on the samples that are propagated.
_PROPAGATED_VALUES, _PROPAGATED_SAMPLES, _FEWEST_PROPAGATED, _BATCH = 8_000_000, 32_768, 4096, 2048


def _divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, or zero for a quantity that does not vary."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def correlation(covariance: Array) -> Array:
    """Correlations of (..., k, k); a quantity that does not vary is correlated with nothing."""
    std = standard_deviations(covariance)
    result = np.clip(_divide(covariance, std[..., None] * std[..., None, :]), -1, 1)
    diagonal = np.arange(covariance.shape[-1])
    result[..., diagonal, diagonal] = 1
    return result


def standard_error(deviations: Array) -> Array:
    """The error of a mean, from each replicate's deviation from it along the first axis."""
    return np.asarray(np.sqrt((deviations**2).sum(0) / (REPLICATES * (REPLICATES - 1))))


def effective_size(weights: Array) -> float:
    """Kish's effective sample size, (Σ w)² / Σ w²."""
    return float(weights.sum() ** 2 / (weights @ weights))


def tempered(weights: Array, size: float) -> Array:
    """The highest power of the weights, up to 1, that leaves them this effective sample size."""
    power, logs = 1.0, np.log(weights + TINY)
    while effective_size(softmax(power * logs)) < size and power > 0.05:
        power *= 0.9
    return softmax(power * logs)


def _centre(samples: WeightedSamples) -> tuple[Array, Array]:
    """The mean, and the values less it. A constant row gives exact zeros."""
    origin = samples.values[:, :1]
    centred = samples.values - origin
    shift = centred @ samples.weights
    centred -= shift[:, None]
    return origin[:, 0] + shift, centred


class ReplicateSums(NamedTuple):
    """Weighted sums over each of R replicates of k quantities, less their common `mean`."""

    mean: Array  # (k,)
    shares: Array  # (R,) of the whole weight, which is 1
    powers: Array  # (4, k, R) of the powers 1 to 4
    products: Array  # (R, k, k)

    @classmethod
    def of(cls, samples: WeightedSamples) -> "ReplicateSums":
        (mean, centred), weights = _centre(samples), samples.weights
        by_replicate = centred.reshape(len(centred), REPLICATES, -1)
        term = np.tile(weights, (len(by_replicate), 1)).reshape(by_replicate.shape)
        powers = np.empty((4, *by_replicate.shape[:2]))
        for power in range(4):
            term *= by_replicate
            powers[power] = term.sum(2)
        centred *= np.sqrt(weights)
        by_replicate = centred.reshape(len(mean), REPLICATES, -1).transpose(1, 0, 2)
        products = by_replicate @ by_replicate.transpose(0, 2, 1)
        return cls(mean, weights.reshape(REPLICATES, -1).sum(1), powers, products)

    def influence(self) -> Array:
        """(R, 4, k) of each replicate on the central moments, about the pooled ratio of sums."""
        expected = self.shares[:, None, None] * self.powers.sum(2)
        return np.asarray(REPLICATES * (self.powers.transpose(2, 0, 1) - expected))

    def errors(self) -> Array:
        """(2, k) the standard errors of the means and the standard deviations."""
        of_mean, of_variance = standard_error(self.influence()[:, :2])
        return np.array([of_mean, _divide(of_variance, 2 * np.sqrt(self.powers[1].sum(1)))])


def _quantiles(values: Array, weights: Array, gain: Array) -> tuple[Array, Array]:
    """Quantiles (5,) of one quantity, and of each replicate (R, 5) by way of its CDF there."""
    order = values.argsort()
    ordered, ordered_weights = values[order], weights[order]
    cdf = ordered_weights.cumsum() - 0.5 * ordered_weights
    quantiles = np.interp(_LEVELS, cdf, ordered)
    below = (values < quantiles[:, None]).reshape(len(_LEVELS), REPLICATES, -1)
    excess = np.einsum("qrn,rn->rq", below, weights.reshape(REPLICATES, -1))
    excess -= np.outer(weights.reshape(REPLICATES, -1).sum(1), excess.sum(0))
    # Step by the pooled error, not by a replicate's, since the CDF is not straight.
    root = math.sqrt(REPLICATES)
    moved = np.interp(_LEVELS - excess * (REPLICATES * gain[:, None] / root), cdf, ordered)
    return quantiles, quantiles + root * (moved - quantiles)


def moments_of(samples: WeightedSamples, sums: ReplicateSums | None = None) -> Moments:
    """The distribution of weighted samples, with the noise that their replicates show.

    If there are `sums` over more draws than were kept, the samples give only the quantiles.
    """
    mean, shares, powers, products = sums = sums or ReplicateSums.of(samples)
    _, m2, m3, m4 = powers.sum(2)
    std, influence, error = np.sqrt(m2), sums.influence(), sums.errors()
    skewness, kurtosis = _divide(m3, m2 * std), _divide(m4, m2 * m2)

    # An overweight replicate stands as it is, which keeps its covariance positive.
    share = REPLICATES * shares
    gain = 1 / np.maximum(share, 1)
    d1, d2, d3, d4 = (influence * gain[:, None, None]).transpose(1, 0, 2)
    d_variance = _divide(d2, m2)

    covariance = products.sum(0)
    products = products * (REPLICATES * gain)[:, None, None]
    for product, rest in zip(products, 1 - share * gain, strict=True):
        product += rest * covariance

    rows = [_quantiles(row, samples.weights, gain) for row in samples.values]
    normal_kurtosis = np.where(m2 > 0, 3.0, 0.0)
    # The replicates' skewness and kurtosis are to first order in their influence, d1 to d4.
    d_skewness, d_kurtosis = _divide(d3 - 3 * m2 * d1, m2 * std), _divide(d4 - 4 * m3 * d1, m2 * m2)
    replicates = ReplicateMoments(
        mean=mean + d1,
        covariance=products,
        skewness=skewness * (1 - 1.5 * d_variance) + d_skewness,
        kurtosis=kurtosis * (1 - 2 * d_variance) + d_kurtosis - normal_kurtosis,
        quantiles=np.stack([row[1] for row in rows], axis=1),
    )
    return Moments(
        mean=mean,
        covariance=covariance,
        skewness=skewness,
        kurtosis=kurtosis - normal_kurtosis,
        quantiles=np.array([row[0] for row in rows]),
        mean_error=error[0],
        std_error=error[1],
        replicates=replicates,
    )


def normal_moments(mean: Array, covariance: Array) -> Moments:
    """A normal distribution, known without error."""
    std = standard_deviations(covariance)
    zero = np.zeros_like(mean)
    quantiles = mean[:, None] + std[:, None] * normal_quantile(_LEVELS)
    return Moments(mean, covariance, zero, zero, quantiles, zero, zero, None)


def split_covariance(total: Array, between: Array) -> tuple[Array, Array]:
    """The statistical and systematic parts, with noise kept from making either indefinite."""
    std = standard_deviations(total)
    scale = np.outer(std, std)
    root = np.linalg.cholesky(correlation(total) + 1e-12 * np.eye(len(std)))
    inverse = np.linalg.inv(root)
    shares, vectors = np.linalg.eigh(inverse @ _divide(between, scale) @ inverse.T)
    factor = root @ vectors * np.sqrt(np.clip(shares, 0, 1))
    systematic = factor @ factor.T * scale
    return total - systematic, systematic


def tail_oversampling(values: Array, weights: Array) -> Array:
    """(N,) √(4 + mean z⁴), for the standardised z of each of `values` (k, N).

    A variance is estimated best by draws in proportion to z², and the 4 keeps some in the core.
    """
    squares = (values - (values @ weights)[:, None]) ** 2
    squares = _divide(squares, (squares @ weights)[:, None])
    return np.asarray(np.sqrt(4 + np.minimum((squares**2).mean(0), 1e10)))


def resample(weights: Array, count: int) -> IntArray:
    """`count` indices in proportion to `weights`, one from each equal slice of the total."""
    slices = np.arange(count)
    # An irrational jitter cannot fall into step with a sampler's pairs and clusters.
    positions = (slices + (slices + 1) ** 2 * math.sqrt(2) % 1) / count
    total = weights.cumsum()
    return np.asarray(total[:-1].searchsorted(positions * total[-1], side="right"))


def thin(samples: WeightedSamples, size: int) -> WeightedSamples:
    """At most `size` distinct draws of the same distribution, no longer in replicates."""
    (kept,) = samples.weights.nonzero()
    weights = samples.weights[kept]
    if len(kept) > size:
        counts = np.bincount(resample(samples.weights, size))
        (kept,) = counts.nonzero()
        weights = counts[kept] / size
    return WeightedSamples(samples.values[:, kept], weights)


def usable(samples: WeightedSamples, size: int) -> WeightedSamples:
    """`size` draws at most, at which a model can be run, with each replicate keeping its weight."""
    values, weights = samples
    if len(weights) > size:
        by_replicate, count = weights.reshape(REPLICATES, -1), size // REPLICATES
        kept = np.concatenate([r * len(w) + resample(w, count) for r, w in enumerate(by_replicate)])
        values, weights = values[:, kept], np.repeat(by_replicate.sum(1) / count, count)
    # A draw without weight may lie where the model has no value.
    return WeightedSamples(
        np.where(weights > 0, values, values[:, weights.argmax(), None]), weights
    )


def propagate(posterior: PosteriorEstimate, stage: Stage, rows: IntArray) -> Moments:
    """The distribution of a stage's outputs, whose inputs are the variables `rows`.

    One normal distribution is propagated linearly, and samples one by one.
    """
    moments, samples = posterior.moments, posterior.samples
    if samples is None:
        outputs, jacobian = stage.linearise(moments.mean[rows, None])
        slopes = jacobian[:, :, 0]
        covariance = slopes.T @ moments.covariance[np.ix_(rows, rows)] @ slopes
        return normal_moments(outputs[:, 0], (covariance + covariance.T) / 2)
    samples = samples._replace(values=samples.values[rows])
    count = len(stage(samples.values[:, samples.weights.argmax(), None]))
    size = min(_PROPAGATED_SAMPLES, _PROPAGATED_VALUES // count)
    inputs, weights = usable(samples, max(size, _FEWEST_PROPAGATED))
    chunks = [stage(inputs[:, part]) for part in blocks(len(weights), _BATCH)]
    return moments_of(WeightedSamples(np.hstack(chunks), weights))
