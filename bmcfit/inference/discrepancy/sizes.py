"""The sizes of unstated errors, learned from the data.

The sizes are integrated out by expectation propagation (Minka 2001). Each effect's size τ is
integrated by quadrature against its cavity, for each typical size s of its pool. The effect is
then given the one size at which a normal prior does what the integral does:

1. Its shrinkage factors κ have their posterior mean, so the experiments have the right weights.
2. The pool's sizes are all raised by one factor, for the information that is lost since the sizes
   are not known. By Louis's identity (1982) that is Σ p² m² Var(κ).
3. The squares are averaged over the posterior of s.

This changes the other effects' cavities, and is repeated until nothing moves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.discrepancy.cavity import Cavity, RandomEffect, cavities, cavity_at
from bmcfit.inference.discrepancy.linear import LinearData, LinearFit, NormalEquations
from bmcfit.inference.discrepancy.size_prior import (
    LONE_SIZES,
    TYPICAL_SIZES,
    given_common,
    log_uniform,
    nodes_near,
    pooled_prior,
    typical_prior,
)
from bmcfit.inference.special import TINY, log_sum_exp, softmax

SIZE_TOLERANCE = 0.005
"""A convention: the relative change of any size at which the sweeps end."""
# Tuned on made-up sets and on the reference cases. They steer only the effort.
_FIRST_SIZE, _DAMPING, _MAX_SWEEPS = 0.01, 0.85, 30
_LEAST_SHARE, _SWING = 0.2, 0.6
# A guard: two sets that disagree can lose all of their information to first order.
_MOST_LOST = 0.5


class Pool(NamedTuple):
    """The posterior of the sizes of G effects, on S typical sizes and T sizes of each."""

    members: IntArray
    """(G,) their places among all effects."""
    nodes: Array
    """(G, T) τ"""
    log_hyperprior: Array
    """(S,) ln P(s), given the other pools of its kind."""
    log_prior: Array
    """(S, G, T) ln P(τ | s)"""
    log_held: Array
    """(S,) ln p(y) at the sizes for which the cavities were found, up to a constant."""
    log_ratio: Array
    """(S, G, T) ln R(τ), less its value at those sizes."""
    cavity: Cavity
    matched: Array
    """(S, G) the sizes that stand for the integral over τ."""

    def log_likelihood(self) -> Array:
        """(S,) ln p(y | s), with each effect's factor Σ_τ P(τ | s) R(τ), up to a constant."""
        factors = log_sum_exp(np.moveaxis(self.log_prior + self.log_ratio, 2, 0))
        return np.asarray(self.log_held + factors.sum(1))

    def typical(self) -> Array:
        """(S,) P(s | y)"""
        return softmax(self.log_hyperprior + self.log_likelihood())

    def predictive(self) -> Array:
        """(S, G, T) P(s, τ) for each effect, given all data but its own experiment's.

        That takes out the whole of Σ_τ P(τ | s) R(τ), with the constants of R.
        """
        own = self.cavity.sums(self.nodes[None]).log_likelihood + self.log_prior
        log_own = log_sum_exp(np.moveaxis(own, 2, 0))
        axes = np.flatnonzero(np.diff(self.cavity.owner, prepend=-1))
        log_own += 0.5 * np.add.reduceat(np.log(self.cavity.precision), axes, axis=1)
        log_typical = self.log_hyperprior + self.log_likelihood()
        typical = softmax(log_typical[:, None] - log_own, axis=0)
        return np.asarray(typical[..., None] * np.exp(self.log_prior))


class _Step(NamedTuple):
    """The changes in ln of the sizes that a sweep called for, and the shares that were taken."""

    change: Array
    share: Array

    def followed_by(self, change: Array) -> "_Step":
        """A size that swings to and fro, as it can for ever, takes less until it has stopped.

        If a change is ρ times the last, the secant method divides the share by 1 − ρ.
        """
        is_large = np.abs(self.change) > SIZE_TOLERANCE
        ratio = np.minimum(change / np.where(is_large, self.change, np.inf), _SWING)
        share = self.share / np.where(np.abs(ratio) >= _SWING, 1 - ratio, 1)
        return _Step(change, share.clip(_LEAST_SHARE, 1))


class Sizes(NamedTuple):
    """Each effect's size as the likelihood takes it, and the posteriors that led to it."""

    effects: tuple[RandomEffect, ...]
    values: Array
    pools: tuple[Pool, ...] = ()
    by_typical: Array | None = None
    """(S, effects) the sizes for each of the pools' typical sizes, from which a sweep starts."""
    step: _Step | None = None

    def scatter(self, data: LinearData) -> Array:
        """(E,) each experiment's size of point-to-point scatter."""
        scatter = np.zeros(len(data.blocks))
        for effect, value in zip(self.effects, self.values, strict=True):
            if effect.columns is None:
                scatter[effect.experiment] = value
        return scatter

    def std(self, data: LinearData) -> Array:
        """(k − d,) the prior standard deviation of each unknown that is no variable."""
        std = np.zeros(data.size)
        for effect, value in zip(self.effects, self.values, strict=True):
            if effect.columns is not None:
                std[effect.columns] = value
        return std[len(data.latent) :]

    def fit(self, data: LinearData) -> LinearFit:
        return LinearFit(NormalEquations(data, self.scatter(data)), self.std(data))

    def cavity(self, fit: LinearFit, members: IntArray) -> Cavity:
        """Of some effects of one kind, in the fit with these sizes."""
        return cavity_at(fit, [self.effects[index] for index in members], self.values[members])

    def without(self, experiment: int) -> "Sizes":
        """A start for the same data without that experiment, whose effects must then be put in."""
        kept = [each.experiment != experiment for each in self.effects]
        by_typical = None if self.by_typical is None else self.by_typical[:, kept]
        return Sizes((), self.values[kept], (), by_typical)

    @property
    def last_change(self) -> float:
        """The largest relative one that the last sweep made."""
        return float(np.abs(self.step.change * self.step.share).max()) if self.step else 0.0

    def change_from(self, other: "Sizes") -> float:
        """The largest relative one."""
        return float(np.abs(np.log(self.values / other.values)).max(initial=0))


def first_sizes(effects: Sequence[RandomEffect]) -> Sizes:
    """Those that are given, and a plausible one for the rest."""
    values = [_FIRST_SIZE if each.size is None else each.size for each in effects]
    return Sizes(tuple(effects), np.array(values, float))


def learn(data: LinearData, start: Sizes, sweeps: int = _MAX_SWEEPS) -> Sizes:
    """Expectation propagation from `start`, whose effects must be these data's."""
    groups: dict[tuple[str | int, str], list[int]] = {}
    for index, effect in enumerate(start.effects):
        if effect.size is None:
            groups.setdefault((effect.kind or index, effect.measured), []).append(index)
    sizes = start
    if start.by_typical is None:
        sizes = start._replace(by_typical=np.outer(TYPICAL_SIZES, np.ones(len(start.values))))
    for _ in range(sweeps if groups else 0):
        assert sizes.by_typical is not None
        fit, values, by_typical = sizes.fit(data), sizes.values.copy(), sizes.by_typical.copy()
        pools = [_pool(fit, sizes, np.array(each), by_typical[:, each]) for each in groups.values()]
        for places in linked(pools, sizes.effects):
            for place, pool in zip(places, _informed([pools[i] for i in places]), strict=True):
                pools[place] = pool
        for pool in pools:
            values[pool.members] = np.sqrt(pool.typical() @ pool.matched**2)
            by_typical[:, pool.members] = pool.matched
        change = np.log(values / sizes.values)
        step = sizes.step.followed_by(change) if sizes.step else _Step(change, np.ones(len(change)))
        values *= (sizes.values / values) ** (1 - step.share)
        by_typical *= (sizes.by_typical / by_typical) ** (1 - step.share)
        sizes = Sizes(sizes.effects, values, tuple(pools), by_typical, step)
        if sizes.last_change < SIZE_TOLERANCE:
            break
    return sizes


def linked(pools: Sequence[Pool], effects: Sequence[RandomEffect]) -> list[list[int]]:
    """The places of the pools of each kind."""
    places: dict[str, list[int]] = {}
    for place, pool in enumerate(pools):
        if kind := effects[pool.members[0]].kind:
            places.setdefault(kind, []).append(place)
    return list(places.values())


def of_common(pools: Sequence[Pool]) -> Array:
    """(pools, S) ln of the likelihood that each gives their common typical size."""
    own = np.array([each.log_likelihood() for each in pools])
    peak = own.max(1, keepdims=True)
    return np.asarray(np.log(np.exp(own - peak) @ given_common().T) + peak)


def _informed(pools: Sequence[Pool]) -> list[Pool]:
    """Pools of one kind, each with the prior on its s that follows from the others."""
    messages = of_common(pools)
    priors = softmax(typical_prior() + messages.sum(0) - messages, axis=1) @ given_common()
    return [each._replace(log_hyperprior=np.log(p)) for each, p in zip(pools, priors, strict=True)]


def _pool(fit: LinearFit, sizes: Sizes, members: IntArray, last: Array) -> Pool:
    """One sweep over a pool, whose `last` sweep matched these sizes (S, G)."""
    effects = [sizes.effects[index] for index in members]
    is_pooled = effects[0].kind is not None
    held, log_held = sizes.values[None, members], np.zeros(1)
    # The scatter of one experiment's points says little of another's, whatever s is.
    interacts = is_pooled and effects[0].columns is not None
    if interacts:
        held = last
        cavity, log_held = cavities(fit, effects, sizes.values[members], held)
    else:
        cavity = sizes.cavity(fit, members)
    if is_pooled:
        nodes = nodes_near(sizes.values[members], np.bincount(cavity.owner))
        log_hyperprior, log_prior = typical_prior(), pooled_prior(nodes)
    else:
        nodes = LONE_SIZES[None]
        log_hyperprior, log_prior = np.zeros(1), log_uniform(nodes)[None]
    sums = cavity.sums(nodes[None])
    log_ratio = sums.log_likelihood - cavity.sums(held[..., None]).log_likelihood
    posterior = softmax(log_prior + log_ratio, axis=2)
    if is_pooled:
        matched = _with_mean_shrinkage(sums.shrinkage, posterior, nodes)
    else:
        matched = np.sqrt(posterior @ nodes[0] ** 2)
    if interacts:
        matched *= _for_lost_information(cavity, posterior, nodes, matched)
    # The step is damped, since all effects move at once.
    matched = held * (matched / held) ** _DAMPING
    return Pool(members, nodes, log_hyperprior, log_prior, log_held, log_ratio, cavity, matched)


def _with_mean_shrinkage(shrinkage: Array, posterior: Array, nodes: Array) -> Array:
    """(S, G) the size at which Σ κ (S, G, T), which rises with it, has its posterior mean."""
    logs, wanted = np.log(shrinkage), np.log((shrinkage * posterior).sum(2, keepdims=True))
    # Linear interpolation, as a sum of the steps that lie below.
    passed = np.clip((wanted - logs[..., :-1]) / np.maximum(np.diff(logs), TINY), 0, 1)
    return np.asarray(nodes[:, 0] * np.exp((passed * np.diff(np.log(nodes))).sum(2)))


def _for_lost_information(cavity: Cavity, posterior: Array, nodes: Array, sizes: Array) -> Array:
    """(S, 1) the factor on the `sizes` that lowers Σ p (1 − κ) by Σ p² m² Var(κ).

    It is one Newton step on the reciprocal of that information, which is nearly linear in τ².
    """
    precision, mean, owner = cavity
    by_node, weights = 1 / (1 + nodes[owner] ** 2 * precision[..., None]), posterior[:, owner]
    variance = np.vecdot(by_node**2, weights) - np.vecdot(by_node, weights) ** 2
    kept = 1 / (1 + sizes[:, owner] ** 2 * precision)
    information = np.vecdot(precision, kept)
    lost = np.clip(np.vecdot((precision * mean) ** 2, variance) / information, 0, _MOST_LOST)
    elasticity = np.vecdot(precision * kept, 1 - kept) / information
    return np.asarray(np.sqrt(1 + lost / (1 - lost) / np.maximum(elasticity, TINY))[:, None])


def quantile_node(probabilities: Array, levels: Array) -> IntArray:
    """The nodes, along the last axis, at which the cumulated probabilities pass these levels."""
    return np.asarray((probabilities.cumsum(-1)[..., :-1] < levels[..., None]).sum(-1))
