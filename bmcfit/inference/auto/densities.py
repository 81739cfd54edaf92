"""The components of the pivots' proposal q(u | θ). Densities leave out the factor (2π)^(−k/2)."""

from typing import NamedTuple, Protocol

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.auto.experts import Experts, choose, fit_experts
from bmcfit.inference.moments import effective_size
from bmcfit.inference.problem import Run
from bmcfit.inference.special import TINY, log_sum_exp, normal_quantile

# Tuned, and checked on the trial posteriors of docs/methods.md.
_MAX_FEATURES, _MAX_EXPERTS = 14, 10  # for one pivot
_SIGNIFICANT = 2.5  # standard errors of a correlation, for a feature to be used
_FEATURE_LIMIT = 5.0  # standard deviations, beyond which the regressions are not extrapolated
_SAMPLES_PER_EXPERT, _EXPERT_GROWTH = 8.0, 0.55  # see `fitted`
_BLUR = 2.0  # the blurred copy of k pivots' density is 1 + 2/√k times as wide


class MixtureComponent(Protocol):
    """A density of u (k, B), given the latent θ (m, B) and the index of each column's θ (B,)."""

    def draw(self, nuisance: Array, cluster: IntArray, uniform: Array) -> Array: ...

    def log_density(self, nuisance: Array, cluster: IntArray, pivots: Array) -> Array: ...


class LinearNormal(NamedTuple):
    """u = centre + response θ + root z, with z a unit normal and `root` lower triangular."""

    centre: Array
    response: Array
    root: Array

    def place(self, nuisance: Array, z: Array) -> Array:
        return np.asarray(self.centre + self.response @ nuisance + self.root @ z)

    def whiten(self, nuisance: Array, pivots: Array) -> Array:
        offset = pivots - self.centre - self.response @ nuisance
        return np.asarray(np.linalg.inv(self.root) @ offset)

    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum())

    def draw(self, nuisance: Array, cluster: IntArray, uniform: Array) -> Array:
        return self.place(nuisance, normal_quantile(uniform))

    def log_density(self, nuisance: Array, cluster: IntArray, pivots: Array) -> Array:
        return np.asarray(-0.5 * (self.whiten(nuisance, pivots) ** 2).sum(0) - self.log_volume())


class ModeMixture(NamedTuple):
    """For each of G draws of θ, a mixture with a normal distribution at each of its L modes."""

    shares: Array  # (L, G)
    centres: Array  # (L, G, k)
    roots: Array  # (L, G, k, k), lower triangular

    def draw(self, nuisance: Array, cluster: IntArray, uniform: Array) -> Array:
        mode, place = choose(self.shares[:, cluster], uniform[0])
        z = normal_quantile(np.vstack([place, uniform[1:]]))
        offset = np.einsum("bij,jb->ib", self.roots[mode, cluster], z)
        return np.asarray(self.centres[mode, cluster].T + offset)

    def log_density(self, nuisance: Array, cluster: IntArray, pivots: Array) -> Array:
        """The columns of each θ come in runs of one length, which one product serves."""
        run = int(np.argmax(cluster != cluster[0])) or len(cluster)
        offset = (pivots.T - self.centres[:, cluster]).reshape(
            len(self.roots), -1, run, len(pivots)
        )
        z = offset @ np.linalg.inv(self.roots)[:, cluster[::run]].mT
        z = z.reshape(len(self.roots), len(cluster), -1)
        height = np.log(self.shares) - np.log(np.diagonal(self.roots, 0, 2, 3)).sum(2)
        return log_sum_exp(height[:, cluster] - 0.5 * (z * z).sum(2))


def _relevant(candidates: Array, y: Array, weights: Array) -> IntArray:
    """The first of `candidates` (q, B), and those that correlate with y's value or its spread.

    With many pivots and nuisance parameters, most would only add the noise of their coefficients.
    A second pass looks at what the first one's choice leaves unexplained.
    """
    centred = candidates - (candidates @ weights)[:, None]
    probes = centred * weights / (np.sqrt(centred**2 @ weights) + 1e-12)[:, None]
    score, residual, root = np.zeros(len(candidates)), y - y @ weights, np.sqrt(weights)
    score[0] = np.inf
    for _ in range(2):
        for signal in (residual, np.abs(residual) - np.abs(residual) @ weights):
            score = np.maximum(score, np.abs(probes @ signal) / np.sqrt(signal**2 @ weights + TINY))
        best = np.argsort(-score, kind="stable")[:_MAX_FEATURES]
        chosen = np.sort(best[score[best] > _SIGNIFICANT / np.sqrt(effective_size(weights))])
        slopes = np.linalg.lstsq((candidates[chosen] * root).T, y * root)[0]
        residual = y - slopes @ candidates[chosen]
    return np.asarray(chosen, np.intp)


class Autoregressive(NamedTuple):
    """q(y | θ) = Π_j q(y_j | θ, y_1, ..., y_j−1), where each factor is a mixture of experts.

    y is u as whitened by `frame`, so only departures from that normal distribution are learned.
    """

    frame: LinearNormal
    directions: Array  # the combinations of θ that experts may use
    experts: tuple[tuple[IntArray, Experts], ...] = ()  # for each pivot, its features and experts

    def _features(self, nuisance: Array, y: Array) -> Array:
        """1, the combinations of θ, and for each pivot y and (y² − 1)/2."""
        y = np.minimum(np.maximum(y, -_FEATURE_LIMIT), _FEATURE_LIMIT)
        powers = np.stack([y, 0.5 * (y * y - 1)], axis=1).reshape(2 * len(y), y.shape[1])
        return np.concatenate([np.ones((1, y.shape[1])), self.directions @ nuisance, powers])

    def fitted(self, nuisance: Array, pivots: Array, weights: Array, run: Run) -> "Autoregressive":
        """The density fitted to weighted draws, with more experts the more draws there are."""
        y = self.frame.whiten(nuisance, pivots)
        mean = (y @ weights)[:, None]
        std = np.sqrt((y - mean) ** 2 @ weights) + 1e-6
        centre, response, root = self.frame
        frame = LinearNormal(centre + root @ mean, response, root * std)
        y = (y - mean) / std[:, None]
        features = self._features(nuisance, y)

        def factor(j: int) -> tuple[IntArray, Experts]:
            earlier = features[: 1 + len(self.directions) + 2 * j]
            chosen = _relevant(earlier, y[j], weights)
            needed = _SAMPLES_PER_EXPERT * len(chosen) ** 0.5 * len(y)
            count = np.clip((effective_size(weights) / needed) ** _EXPERT_GROWTH, 1, _MAX_EXPERTS)
            return chosen, fit_experts(features[chosen], y[j], weights, int(count))

        return Autoregressive(frame, self.directions, tuple(run.map(factor, range(len(y)))))

    def blurred(self) -> "Autoregressive":
        """A wider copy, which follows a ridge beyond where the pilots have been."""
        factor = 1 + _BLUR / np.sqrt(len(self.experts))
        wider = [
            (chosen, Experts(gates / factor, slopes, scale * factor))
            for chosen, (gates, slopes, scale) in self.experts
        ]
        return self._replace(experts=tuple(wider))

    def shifted(self, step: Array) -> "Autoregressive":
        """A copy that is moved by `step` (k, 1)."""
        return self._replace(frame=self.frame._replace(centre=self.frame.centre + step))

    def draw(self, nuisance: Array, cluster: IntArray, uniform: Array) -> Array:
        y = np.empty_like(uniform)
        for j, (chosen, experts) in enumerate(self.experts):
            y[j] = experts.draw(self._features(nuisance, y[:j])[chosen], uniform[j])
        return self.frame.place(nuisance, y)

    def log_density(self, nuisance: Array, cluster: IntArray, pivots: Array) -> Array:
        y = self.frame.whiten(nuisance, pivots)
        features = self._features(nuisance, y)
        total = np.zeros(y.shape[1])
        for j, (chosen, experts) in enumerate(self.experts):
            total += experts.log_density(features[chosen], y[j])
        return total - self.frame.log_volume()
