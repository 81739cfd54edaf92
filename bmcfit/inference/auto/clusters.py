"""Weighted draws in clusters that share one θ, and the estimates that they give.

Eq. 20 needs E[f | θ] for each θ. The self-normalised estimate Σ r f / Σ r over a cluster's M draws
has a bias of order 1/M, which more draws of θ do not lessen. So a cluster is drawn as two
independent halves, with the estimates f_1 and f_2 and the evidence Z_h = Σ r of each. With the
imbalance δ = (Z_1 − Z_2)/(Z_1 + Z_2),

    pooled    = (½ + δ/2) f_1 + (½ − δ/2) f_2
    jackknife = 2 pooled − (f_1 + f_2)/2 = (½ + δ) f_1 + (½ − δ) f_2,

and the jackknife has no bias of order 1/M. Where θ is not drawn, a cluster is only a block of
draws with one "half", and all clusters are normalised together.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.moments import effective_size, resample, standard_error, tail_oversampling
from bmcfit.inference.posterior import REPLICATES, WeightedSamples
from bmcfit.inference.special import LOG_ZERO, TINY, relative_exp, softmax

# Tuned, and checked on the trial posteriors of docs/methods.md.
_LARGEST_LOG_RATIO = 2.5  # of Z_1/Z_2, which keeps the variance of `crossed` finite
_CALIBRATION_STEPS, _CALIBRATED = 8, 1e-7  # the second in standard deviations
_DRAWS_TO_CALIBRATE = 20  # effective ones for each parameter, at least


def _moments(sums: Array) -> Array:
    """Mean, standard deviation, skewness and kurtosis, from sums of the powers 0 to 4 (5, ...)."""
    mean, second, third, fourth = sums[1:] / sums[0]
    variance = np.maximum(second - mean**2, TINY**0.5)
    third = third - 3 * mean * variance - mean**3
    fourth = fourth - 4 * mean * third - 6 * mean**2 * variance - mean**4
    return np.array([mean, variance**0.5, third / variance**1.5, fourth / variance**2])


class Clusters(NamedTuple):
    """G clusters in each of R replicates. A cluster has H halves, and keeps M draws of each."""

    values: Array  # (d, R, G, H, M)
    weights: Array  # (R, G, H, M) r/Z_h, which sum to 1 in each half, or nearly so once thinned
    log_evidence: Array  # (R, G, H) ln Z_h
    prior_weight: Array  # (R, G, 1) p(θ)/q(θ)
    powers: Array  # (5, n, R, G, H) weighted sums of (x − origin)⁰ to ⁴, over all of a half's draws

    @property
    def has_halves(self) -> bool:
        return bool(self.log_evidence.shape[2] == 2)

    def _log_ratios(self) -> Array:
        """(R, G, 2) ln(Z_1/Z_2) and ln(Z_2/Z_1), or 0 without halves. tanh(½ of each) is ±δ."""
        ratio = self.log_evidence[..., 0] - self.log_evidence[..., -1]
        ratio = np.clip(ratio, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        return np.stack([ratio, -ratio], axis=-1)

    def _nuisance_weights(self) -> Array:
        """(R, G, 1) p(θ)/q(θ), or nothing for a θ at which no draw made the data possible."""
        possible = self.log_evidence.max(2, keepdims=True) > LOG_ZERO
        return np.where(possible, self.prior_weight, TINY)

    def impossible_share(self) -> float:
        """The share of θ that is left out of the answer for that reason."""
        lost = self.prior_weight - self._nuisance_weights()
        return float(lost.sum() / self.prior_weight.sum()) if self.has_halves else 0.0

    def imbalance(self) -> float:
        """The mean of δ²."""
        delta = np.tanh(self._log_ratios()[..., :1] / 2)
        return float(np.average(delta**2, weights=self.prior_weight))

    def outliers(self, most: int) -> WeightedSamples:
        """The heaviest draw of each cluster that one half outweighs by far, with its θ's share.

        They are the `most` that count for most, and have met something that the other half missed.
        """
        is_extreme = np.abs(self._log_ratios()[..., :1]) == _LARGEST_LOG_RATIO
        share = (is_extreme * self.prior_weight / self.prior_weight.sum()).ravel()
        chosen = np.argsort(-share, kind="stable")[: min(np.count_nonzero(share), most)]
        weights = (self.weights * self.shares()[..., None]).reshape(len(share), -1)[chosen]
        values = self.values.reshape(len(self.values), len(share), -1)
        return WeightedSamples(values[:, chosen, weights.argmax(axis=1)], share[chosen])

    def shares(self) -> Array:
        """(R, G, H) each half's weight in the answer: the jackknife's ½ ± δ, but never negative."""
        if not self.has_halves:
            return softmax(self.log_evidence)
        delta = np.tanh(self._log_ratios() / 2)
        shares = self._nuisance_weights() * np.clip(0.5 + delta, 0, 1)
        return np.asarray(shares / shares.sum())

    def other_estimates(self) -> Array:
        """(2, 4, n) the moments by two other weightings, which show what bias may be left.

        One is pooled. The other is crossed: each half's Σ r f is divided by the other half's Z,
        which is noisy, but lets a rare draw with a large ratio count in full.
        """
        log_ratios = self._log_ratios()
        pooled, crossed = 0.5 + np.tanh(log_ratios / 2) / 2, np.exp(log_ratios)
        shares = (self._nuisance_weights() * np.array([pooled, crossed])).reshape(2, -1)
        return _moments(self.powers.reshape(5, -1, log_ratios.size) @ shares.T).transpose(2, 0, 1)

    def estimate(self) -> tuple[Array, Array]:
        """The four moments (4, n) of x − origin, and their noise, by leaving out each replicate."""
        sums = np.einsum("pirgh,rgh->pir", self.powers, self.shares())
        total = sums.sum(2, keepdims=True)
        estimate = _moments(total)
        changes = (_moments(total - sums) - estimate).transpose(2, 0, 1)
        return estimate[..., 0], (REPLICATES - 1) * standard_error(changes)

    def samples(self) -> WeightedSamples:
        """All draws with their weights."""
        weights = (self.weights * self.shares()[..., None]).ravel()
        return WeightedSamples(self.values.reshape(len(self.values), -1), weights / weights.sum())

    def calibrated_samples(self, origin: Array) -> WeightedSamples:
        """The draws that were kept, reweighted to give x the means and variances of all draws.

        This is the calibration of Deville and Särndal (1992), with factors 1 + tanh(λ · g) on the
        weights. g holds 1, z and z² − 1 for the standardised x, and λ is found by Newton's method.
        """
        values, weights = samples = self.samples()
        if effective_size(weights) < _DRAWS_TO_CALIBRATE * len(origin):
            return samples
        mean, std = self.estimate()[0][:2, :, None]
        z = (values[: len(origin)] - origin[:, None] - mean) / std
        g = np.vstack([np.ones_like(weights), z, z * z - 1])
        multipliers, factors = np.zeros(len(g)), np.ones_like(weights)
        for _ in range(_CALIBRATION_STEPS):
            gap = np.eye(len(g))[0] - g @ (weights * factors)
            if not np.abs(gap).max() > _CALIBRATED:
                break
            slopes = g * (weights * factors * (2 - factors)) @ g.T
            multipliers += np.linalg.lstsq(slopes, gap)[0]
            factors = 1 + np.tanh(multipliers @ g)
        return WeightedSamples(values, weights * factors / (weights @ factors))

    def thinned(self, size: int) -> "Clusters":
        """To bound the memory, a half keeps `size` draws at most. Its sums stay those of all."""
        if self.weights.shape[3] <= size:
            return self
        values, weights = _thin(self.values, self.weights, self.powers.shape[1], size)
        return self._replace(values=values, weights=weights)

    def systematic(self) -> Array:
        """Cov(E[x | θ]) (n, n): the covariance of the halves, whose noise is independent."""
        means = (self.powers[1] / self.powers[0]).reshape(self.powers.shape[1], -1, 2)
        share = self._nuisance_weights().ravel() / self._nuisance_weights().sum()
        means = means - (means.mean(2) @ share)[:, None, None]
        product = means[:, :, 0] * share @ means[:, :, 1].T
        return np.asarray((product + product.T) / 2)


def _thin(values: Array, weights: Array, n: int, size: int) -> tuple[Array, Array]:
    """`size` draws of each half, resampled without bias, and more often in the tails of x."""
    flat, share = values.reshape(len(values), -1), weights.ravel() / weights.sum()
    oversampling = tail_oversampling(flat[:n], share).reshape(-1, weights.shape[3])
    # In this order, the kept weights of a half add up to nearly 1.
    order = oversampling.argsort(1) + weights.shape[3] * np.arange(len(oversampling))[:, None]
    chance = weights.take(order) * oversampling.take(order)
    total = chance.sum(1, keepdims=True)
    kept = order.take(resample((chance / total).ravel(), len(oversampling) * size))
    shape = (*weights.shape[:3], size)
    kept_weights = total / size / oversampling.take(kept).reshape(-1, size)
    return flat[:, kept].reshape(-1, *shape), kept_weights.reshape(shape)


def gather(values: Array, log_r: Array, prior_weight: Array, origin: Array) -> Clusters:
    """Clusters from `values` (d, R, G, H, M) with their ln r, and an origin (n,) near x."""
    weights, n = relative_exp(log_r, axis=3), len(origin)
    total = weights.sum(3, keepdims=True)
    log_evidence = np.maximum(log_r.max(3), LOG_ZERO) + np.log(total[..., 0])
    weights /= total
    x = values[:n].reshape(n, -1) - origin[:, None]
    terms = np.empty((5, *x.shape))
    terms[0] = weights.ravel()
    for power in range(4):
        np.multiply(terms[power], x, out=terms[power + 1])
    sums = terms.reshape(-1, weights.shape[3]) @ np.ones(weights.shape[3])
    return Clusters(
        values, weights, log_evidence, prior_weight, sums.reshape(5, n, *total.shape[:3])
    )


def join(parts: list[Clusters]) -> Clusters:
    """Consecutive stretches of clusters as one."""
    if len(parts) == 1:
        return parts[0]
    cluster_axes = (2, 1, 1, 1, 3)
    return Clusters(*map(np.concatenate, zip(*parts, strict=True), cluster_axes))


def merge(first: Clusters, second: Clusters) -> Clusters:
    """The same clusters, drawn twice, as one set."""
    logs = np.array([first.log_evidence, second.log_evidence])
    a, b = softmax(logs, axis=0)
    return Clusters(
        values=np.concatenate([first.values, second.values], axis=4),
        weights=np.concatenate([a[..., None] * first.weights, b[..., None] * second.weights], 3),
        log_evidence=np.logaddexp(*logs),
        prior_weight=first.prior_weight,
        powers=a * first.powers + b * second.powers,
    )
