"""Pilot runs, which choose the pivots and learn their proposal. None of their draws is kept.

This is adaptive importance sampling. A round draws u from q(u | θ), fits the inner variables, and
weighs u by Laplace's mass exp(−U)/√det H over q. Then q is fitted again, to all rounds so far.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.auto.laplace import Laplace
from bmcfit.inference.auto.pivots import add_pivots
from bmcfit.inference.auto.proposal import NUISANCE_FEATURES, Proposal
from bmcfit.inference.auto.regression import (
    Amortised,
    cheapest,
    fits_needed,
    fits_to_make,
    has_costly_model,
)
from bmcfit.inference.density import PosteriorDensity, power_of_two_up_to
from bmcfit.inference.least_squares.gauss_newton import Minima
from bmcfit.inference.least_squares.modes import Multistart
from bmcfit.inference.least_squares.search import Modes, NuisanceProposal, with_missed_modes
from bmcfit.inference.moments import effective_size, resample, tail_oversampling, tempered, thin
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.settings import Settings
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import TINY, softmax

# Tuned, and checked on the trial posteriors of docs/methods.md.
_NUISANCE_WIDTHS = (1.35, 1.2)  # of q(θ) along its first two axes
_MODE_MATTERS = 0.1  # the moment of secondary modes, over the precision, that calls for a pivot
_DIVERGENCE, _DIVERGENCE_PER_VARIABLE = 0.15, 0.01  # their sum is allowed to the inner variables
_DIVERGENCE_PER_PIVOT, _CHEAP_PIVOTS = 0.04, 3  # and more, where further pivots would cost as much
_PLAIN_FAILURE = 20.0  # times that, above which the test is not repeated
_TESTED_FITS, _SEARCHED_FITS = 48, 5  # for that divergence, and for modes of the inner variables
_KNOWN_MINIMA = 96  # of a round, from which later fits start
_SAMPLES_PER_PIVOT = 25.0  # see `_wanted_size`
_FIRST_ROUND = 128  # draws at least, and twice that where θ is drawn
_GOOD_EFFICIENCY, _GOOD_EFFICIENCY_DECAY = 0.58, 0.12  # see `_is_trained`
_POOR_EFFICIENCY = 0.3  # below this the modes are followed
_FIRST_FOLLOWED_SHARE, _LEAST_SHARE = 0.7, 0.1  # β starts at the first, and stays within 0.1 to 0.9
_LAST_FOLLOWED_SHARE = 0.5  # at most, once q has been learned again
_WELL_COVERED = 2.0  # see `_Round.uncovered`, which is about 1 where the two agree
_STALLED_GAIN, _STALLED_SIZE = 1.15, 16.0  # see `_is_trained`
_MANY_PIVOTS, _LEAST_EFFICIENCY = 12, 0.2  # past so many, weights are tempered up to this
_SCOUTING_ROUND, _CLEAR_FAILURE = 256, 3.0  # draws; and the divergence that they can be trusted for
_COSTLY_FITS = 10  # variables, from which a regression may pay for itself
_SPARE_FITS = 2.5  # times those that it needs, before rounding down to a power of two
# Limits of time.
_MOST_ROUNDS, _LARGEST_ROUND, _TRAINING_DRAWS, _MOST_TO_LEARN = 12, 32_768, 8192, 4096


class Plan(NamedTuple):
    """The three proposals, and how well the pilots went."""

    nuisance: NuisanceProposal
    proposal: Proposal | None  # None without pivots
    laplace: Laplace
    divergence: float  # of the inner variables from their normal approximation
    efficiency: float  # the pivots' effective sample size for each draw
    origin: Array  # (n,) x at the main mode
    rounds: int
    modes: Modes  # for which it was made


class _Round(NamedTuple):
    """Weights and efficiency come twice: for the posterior, and with its tails oversampled."""

    fits: Minima
    weights: Array
    efficiency: float
    tail_weights: Array
    tail_efficiency: float
    uncovered: float  # the mean ratio of the followed modes' density to the rest of q's


class _MorePivots(NamedTuple):
    """The finding that the inner variables do not yet have one nearly normal mode."""

    centre: Array  # (d, 1)
    modes: Array  # (d, L) their secondary modes
    typical: Array  # (d, B) where the posterior lies


def _test_normality(laplace: Laplace, fits: Minima, seed: int) -> tuple[float, bool]:
    """The divergence of the inner variables, and whether it is small enough.

    A needless pivot is costly and one draw can cause a narrow failure, which is therefore judged
    by the median of three tests.
    """
    allowed = _DIVERGENCE + _DIVERGENCE_PER_VARIABLE * len(laplace.inner)
    allowed += _DIVERGENCE_PER_PIVOT * max(len(laplace.pivots) - _CHEAP_PIVOTS, 0)
    divergence = laplace.divergence(fits, seed)
    if allowed < divergence < _PLAIN_FAILURE * allowed:
        again = [laplace.divergence(fits, seed + k * _MOST_ROUNDS) for k in (1, 2)]
        divergence = sorted([divergence, *again])[1]
    return divergence, divergence <= allowed


def _wanted_size(pivots: int, nuisance: int) -> float:
    """An effective sample size that fixes the experts' coefficients: 25 k √(features of one)."""
    features = 2 + min(nuisance, NUISANCE_FEATURES) + pivots / 2
    return float(_SAMPLES_PER_PIVOT * pivots * features**0.5)


def _is_trained(rounds: list[_Round], wanted: float) -> bool:
    """Whether more learning would cost more than it saves.

    It would if the last round's efficiency is good, where a larger round may settle for less; or
    if it has stalled, although that round counted for many times the `wanted` sample size, or was
    as large as any can be.
    """
    *earlier, efficiency = (each.tail_efficiency for each in rounds)
    size = len(rounds[-1].weights)
    good = _GOOD_EFFICIENCY / max(size / (2 * _FIRST_ROUND), 1) ** _GOOD_EFFICIENCY_DECAY
    is_large = efficiency * size > _STALLED_SIZE * wanted or size >= _LARGEST_ROUND
    stalled = is_large and efficiency < _STALLED_GAIN * max(earlier)
    return bool(efficiency > good or stalled)


def _training_set(rounds: list[_Round]) -> WeightedSamples:
    """The draws of all rounds, each round counting by its effective sample size."""
    w = np.hstack([each.fits.w for each in rounds])
    weights = np.hstack(
        [each.tail_weights * each.tail_efficiency * len(each.weights) for each in rounds]
    )
    return thin(WeightedSamples(w, weights / weights.sum()), _TRAINING_DRAWS)


class _Pilot:
    def __init__(self, density: PosteriorDensity, modes: Modes, settings: Settings) -> None:
        self.density, self.seed = density, settings.seed
        self.least_moment = _MODE_MATTERS * settings.precision
        self.modes = self.main, self.secondary, nuisance = modes
        self.found_modes = 0
        """How many of the modes a search found. The rest are combinations of those."""
        self.multimodal = self.secondary.moment > self.least_moment
        self.nuisance = nuisance.widened(*_NUISANCE_WIDTHS)
        self.origin = density.prior.values(self.main.w)[: density.problem.n, 0]

    def without_pivots(self) -> Plan | _MorePivots:
        """Test Laplace's approximation of all free variables, at plain draws of θ."""
        centre, fits = self.main.w, self.main
        if self.multimodal:
            return _MorePivots(centre, self.secondary.w, centre)
        laplace = Laplace(self.density, np.empty(0, np.intp), centre)
        if self.density.drawn.size:
            plain = self.nuisance._replace(widths=np.ones_like(self.nuisance.widths))
            fits = laplace.fit(plain.draw(_TESTED_FITS, self.seed, "test")[0])
        else:
            fits = fits._replace(hessian=fits.hessian[:, laplace.inner[:, None], laplace.inner])
        divergence, nearly_normal = _test_normality(laplace, fits, self.seed)
        if divergence > _DIVERGENCE and has_costly_model(self.density):
            laplace.learn_marginals(fits, self.seed)
            divergence, nearly_normal = _test_normality(laplace, fits, self.seed)
        if not nearly_normal:
            return _MorePivots(centre, centre[:, :0], fits.w)
        if count := fits_to_make(self.density):
            more = max(count - _TESTED_FITS, _TESTED_FITS // 2)
            wide = plain._replace(widths=np.full_like(plain.widths, _NUISANCE_WIDTHS[0]))
            fits = Minima.joined([fits, laplace.fit(wide.draw(more, self.seed, "regression")[0])])
            laplace = cheapest(laplace, laplace, fits, np.ones(len(fits.cost)), self.seed)
        return Plan(self.nuisance, None, laplace, divergence, 1.0, self.origin, 0, self.modes)

    def _round(
        self, laplace: Laplace, proposal: Proposal, size: int, purpose: str, clusters: int = 0
    ) -> _Round:
        """`size` draws of the pivots, shared among `clusters` draws of θ. It also adapts β.

        By default there are 2√size clusters or more.
        """
        clusters = (clusters or 2 ** (size.bit_length() // 2 + 1)) if self.density.drawn.size else 1
        given, prior_weights = self.nuisance.draw(clusters, self.seed, purpose)
        uniform = Sobol(len(laplace.pivots), 1, self.seed, f"{purpose} pivots").uniform(size)[:, 0]
        cluster = np.arange(clusters).repeat(size // clusters)
        w, log_proposal, by_followed = proposal.draw(given, cluster, uniform)
        fits = laplace.fit(w, size // clusters)
        within = softmax((fits.log_mass() - log_proposal).reshape(clusters, -1), axis=1).ravel()
        weights = within * prior_weights[cluster] / prior_weights.sum()
        tail_weights = weights * tail_oversampling(w[laplace.pivots], weights)
        tail_weights /= tail_weights.sum()
        # The draws of each θ are judged by themselves: the spread of θ is not q's doing.
        tail_within = tail_weights / np.bincount(cluster, tail_weights)[cluster]
        efficiency = effective_size(within) / size
        uncovered = 0.0
        if share := proposal.followed_share:
            odds = by_followed / np.maximum(1 - by_followed, TINY) * (1 - share) / share
            # Every θ counts alike, so that a rare one is not excused by its weight.
            uncovered = float(odds @ within) / clusters
            proposal.drop_idle_modes()
            # A step of expectation-maximisation: β becomes the share of weight that it explains.
            explained = float(by_followed @ tail_weights)
            proposal.follow_modes(min(max(explained, _LEAST_SHARE), 1 - _LEAST_SHARE))
        elif self.density.drawn.size and (self.multimodal or efficiency < _POOR_EFFICIENCY):
            proposal.follow_modes(_FIRST_FOLLOWED_SHARE)
        tail_efficiency = effective_size(tail_within) / size
        if len(laplace.pivots) > _MANY_PIVOTS:
            tail_weights = tempered(tail_weights, _LEAST_EFFICIENCY * size)
        return _Round(fits, weights, efficiency, tail_weights, tail_efficiency, uncovered)

    def _scout(self, laplace: Laplace, proposal: Proposal, modes: Array) -> _MorePivots | None:
        """Where many more pivots are needed, a few fits show it as well as a whole round."""
        few = self._round(laplace, proposal, _SCOUTING_ROUND, f"scouts {len(laplace.pivots)}")
        typical = few.fits.take(resample(few.weights, _TESTED_FITS))
        divergence, nearly_normal = _test_normality(laplace, typical, self.seed)
        if nearly_normal or divergence < _CLEAR_FAILURE:
            return None
        return _MorePivots(modes[:, :1], modes[:, :0], typical.w)

    def with_pivots(self, pivots: IntArray, modes: Array) -> Plan | _MorePivots:
        """Learn q(u | θ) from ever larger rounds, and test the inner variables in each."""
        density, rounds = self.density, []
        laplace, proposal = (
            Laplace(density, pivots, modes),
            Proposal(density, pivots, modes, self.found_modes),
        )
        used, wanted = laplace, _wanted_size(len(pivots), len(density.drawn))
        # A first round has 1.5 to 3 times that size, and is repeated larger if it falls far short.
        fewest = 2 * _FIRST_ROUND if density.drawn.size else _FIRST_ROUND
        size = max(fewest, power_of_two_up_to(3 * wanted))
        has_costly_fits = bool(laplace.inner.size) and len(density.varied) >= _COSTLY_FITS
        to_learn = min(
            power_of_two_up_to(_SPARE_FITS * fits_needed(density, len(pivots))), _MOST_TO_LEARN
        )
        if size > 4 * _SCOUTING_ROUND and (more := self._scout(laplace, proposal, modes)):
            return more
        for index in range(_MOST_ROUNDS):
            size = min(size, _LARGEST_ROUND)
            last = self._round(used, proposal, size, f"pilot {len(pivots)} {index}")
            rounds.append(last)
            typical = last.fits.take(resample(last.weights, _TESTED_FITS))
            fitted = used
            if isinstance(used, Amortised):
                fitted, typical = laplace, laplace.fit(typical.w)
            divergence, nearly_normal = _test_normality(fitted, typical, self.seed + index)
            if not nearly_normal:
                return _MorePivots(modes[:, :1], modes[:, :0], typical.w)
            if not isinstance(used, Amortised):
                known = np.bincount(resample(np.sqrt(last.tail_weights), _KNOWN_MINIMA)).nonzero()
                used = laplace = Laplace(density, pivots, last.fits.w[:, known[0]])
                if has_costly_fits and not density.drawn.size:
                    used = cheapest(fitted, laplace, last.fits, last.tail_weights, self.seed)
            proposal.learn(*_training_set(rounds))
            if index > 0 and _is_trained(rounds, wanted):
                break
            # While the weights are tempered much, more steps help, and larger ones do not.
            is_far = len(pivots) > _MANY_PIVOTS and last.tail_efficiency < _LEAST_EFFICIENCY / 2
            if not is_far and (index > 0 or last.tail_efficiency * size < wanted / 2):
                size *= 2
            if has_costly_fits:
                size = max(size, to_learn)
        if laplace.inner.size:
            # They may have a second mode only for pivots that the first search did not meet.
            fits = Multistart(density, laplace.inner)
            main, others = fits.search(typical.w[:, :_SEARCHED_FITS], self.seed)
            equal = np.full(_TESTED_FITS, 1 / _TESTED_FITS)
            secondary = fits.weigh(np.hstack([main.w, others]), typical.w, equal)
            if secondary.moment > self.least_moment:
                return _MorePivots(main.w, secondary.w, typical.w)
        if has_costly_fits and density.drawn.size:
            # The rounds have too few draws of θ for a regression on it. Two pivots for each suffice
            # for rough weights.
            wide = self._round(laplace, proposal, to_learn, "regression", to_learn // 2)
            used = cheapest(laplace, laplace, wide.fits, wide.tail_weights, self.seed, together=2)
            # Following costs a fit for each θ and mode, and may add little to what was learned.
            if max(last.uncovered, wide.uncovered) < _WELL_COVERED:
                proposal.stop_following()
        report = divergence, last.efficiency, self.origin, len(rounds), self.modes
        return Plan(self.nuisance, proposal, used, *report)


def relearn(plan: Plan, samples: WeightedSamples) -> None:
    """Fit q(u | θ) to a long run's own draws, which are far more than the pilots had."""
    if plan.proposal is None:
        return
    values, weights = samples
    weights = weights * tail_oversampling(values[plan.laplace.pivots], weights)
    values, weights = thin(WeightedSamples(values, weights / weights.sum()), _TRAINING_DRAWS // 2)
    if plan.proposal.followed_share:
        plan.proposal.follow_modes(min(plan.proposal.followed_share, _LAST_FOLLOWED_SHARE))
    plan.proposal.learn(plan.laplace.density.prior.latent(values), weights)


def make_plan(density: PosteriorDensity, modes: Modes, settings: Settings) -> Plan:
    """Add pivots until the inner variables have one nearly normal mode, or none is left."""
    pilot, pivots = _Pilot(density, modes, settings), np.empty(0, np.intp)
    known = np.hstack([pilot.main.w, pilot.secondary.w])
    outcome = pilot.without_pivots()
    while isinstance(outcome, _MorePivots):
        centre, others, typical = outcome
        if pivots.size:
            known = np.hstack([known, others[:, :2]])
        pilot.found_modes = known.shape[1]
        pivots = add_pivots(density, pivots, centre, np.hstack([others, typical]))
        outcome = pilot.with_pivots(
            pivots, Multistart(density, density.free).recombine(known, pivots)
        )
    return outcome


def revised_plan(plan: Plan, outliers: WeightedSamples, settings: Settings) -> Plan | None:
    """A new one, if a run's `outliers` lie in modes that the search had missed."""
    if not outliers.weights.size:
        return None
    density, least_moment = plan.laplace.density, _MODE_MATTERS * settings.precision
    suspects = density.prior.latent(outliers.values)
    modes = with_missed_modes(density, plan.modes, suspects, outliers.weights, least_moment)
    return modes and make_plan(density, modes, settings)
