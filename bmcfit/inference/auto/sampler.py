"""Draw by the pilots' plan until noise and bias together are within the precision.

    error² = noise² + bias²        bias² = ((pooled − jackknife)/4)² + (crossed − jackknife)²

The noise is the scatter of the replicates, and `clusters` defines the three estimates.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.inference import stopping
from bmcfit.inference.auto.clusters import Clusters, join, merge
from bmcfit.inference.auto.draws import Draws
from bmcfit.inference.auto.evidence import log_evidence
from bmcfit.inference.auto.pilot import Plan, relearn, revised_plan
from bmcfit.inference.auto.production import Production, first_size
from bmcfit.inference.auto.regression import has_costly_model
from bmcfit.inference.density import power_of_two_up_to
from bmcfit.inference.moments import effective_size, moments_of
from bmcfit.inference.posterior import REPLICATES, WeightedSamples
from bmcfit.inference.problem import Run
from bmcfit.inference.settings import MAX_SAMPLE_VALUES, Settings
from bmcfit.inference.stand_in import training_values

# Tuned, and checked on the trial posteriors of docs/methods.md.
_FIRST_CLUSTERS, _FIRST_HISTORIES = 32, 4096  # at least, so that small runs need no doubling
_MAX_IMBALANCE = 0.05  # the mean δ² up to which the jackknife is trusted
_UNCORRECTED = 0.25  # a generous share of the jackknife's correction for it to leave behind
_BIAS_SHARE = 0.5  # of the error, from which the clusters are enlarged
_LONG_RUN = 32_768  # histories, from which a run learns again, and may grow by half
_NEAR = 1.15  # times the precision, which half as many histories again will reach
_TRIAL_HISTORIES = 1024  # on which a stand-in is first tested
# Conventions.
_SHAPE_ERRORS = np.array([[5.0], [10.0]])  # of skewness and kurtosis, in units of the precision
_FEWEST_CLUSTERS = 16  # in a replicate under solver.samples, for its scatter to show the error
# Limits of time and memory. The budgets are of histories times variables.
_MOST_HISTORIES, _BUDGET, _SHAPE_BUDGET = 20_000_000, 200_000_000, 400_000
_MOST_KEPT = 32  # draws of a half
_SUSPECTS, _MOST_REVISIONS = 8, 2  # draws from which new modes are sought, and new plans
_IMPOSSIBLE_DOUBLINGS = 4  # after which an impossible θ is taken to stay so


class _Errors(NamedTuple):
    """How far the estimates of x may be off."""

    total: Array  # (2, n) of the means and the standard deviations
    attained: float  # the largest of them, in standard deviations
    bias: float  # the same for the bias alone
    shape: float  # the precision that the noise of skewness and kurtosis amounts to


def _errors(clusters: Clusters) -> _Errors:
    estimate, noise = clusters.estimate()
    noise *= stopping.STUDENT
    bias = np.zeros_like(noise[:2])
    if clusters.has_halves:
        pooled, crossed = (clusters.other_estimates() - estimate)[:, :2]
        bias = np.hypot(_UNCORRECTED * pooled, crossed)
    total, std = np.hypot(noise[:2], bias), estimate[1]
    shape = float((noise[2:] / _SHAPE_ERRORS).max())
    return _Errors(total, stopping.reached(std, *total), stopping.reached(std, *bias), shape)


class _Sample:
    """The draws so far: `count` clusters in each replicate, whose halves have this `size`."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan, self.seed, self.size = plan, settings.seed, first_size(plan)
        self.production = Production(plan, self.size, self.seed, "")
        wanted = math.ceil((settings.samples or _FIRST_HISTORIES) / self.production.histories)
        fewest = _FEWEST_CLUSTERS if plan.laplace.density.drawn.size else 1
        first = _FIRST_CLUSTERS if plan.laplace.density.drawn.size else _FIRST_CLUSTERS // self.size
        self.count = max(wanted, fewest if settings.samples else first)
        self.clusters = self.production.draw(0, self.count, self.room(self.count))

    @property
    def histories(self) -> int:
        return self.count * self.production.histories

    def room(self, count: int) -> int:
        """The draws that each half can keep, with `count` clusters in a replicate."""
        halves = REPLICATES * count * self.production.halves
        return min(max(MAX_SAMPLE_VALUES // (halves * len(self.plan.nuisance.axes)), 1), _MOST_KEPT)

    def add_clusters(self, is_near: bool) -> None:
        """Lessen the noise, by going on to the next power of two, or if that `is_near`, halfway."""
        power = power_of_two_up_to(self.count)
        count = power + power // 2 if is_near and self.count == power > 1 else 2 * power
        self.clusters = self.clusters.thinned(self.room(count))
        more = self.production.draw(self.count, count, self.clusters.weights.shape[3])
        self.clusters, self.count = join([self.clusters, more]), count

    def enlarge_clusters(self) -> None:
        """Double the draws for each θ, which lessens the bias."""
        kept = self.room(self.count)
        again = Production(self.plan, self.size, self.seed, f"again {self.size}")
        self.clusters = merge(self.clusters, again.draw(0, self.count, kept)).thinned(kept)
        self.size *= 2
        self.production = Production(self.plan, self.size, self.seed, str(self.size))


def _converge(
    plan: Plan, settings: Settings, run: Run, revisions: int = _MOST_REVISIONS
) -> tuple[_Sample, _Errors]:
    """Double the sample until it is precise or the budget is spent.

    It starts again with another plan if it meets new modes, at most `revisions` times.
    """
    sample, precision = _Sample(plan, settings), settings.precision
    for doublings in itertools.count():
        clusters, errors = sample.clusters, _errors(sample.clusters)
        run.progress(1.0 if errors.attained <= precision else (precision / errors.attained) ** 2)
        impossible = clusters.impossible_share() > stopping.MAX_IMPOSSIBLE
        unbalanced = impossible or clusters.imbalance() > _MAX_IMBALANCE
        samples = clusters.samples()
        collapsed = stopping.collapse(effective_size(samples.weights), sample.histories)
        precise = errors.attained <= stopping.MARGIN * precision and not (unbalanced or collapsed)
        next_cost = 2 * sample.histories * len(clusters.values)
        if settings.samples or (
            precise and (errors.shape <= precision or next_cost > _SHAPE_BUDGET)
        ):
            break
        spent = next_cost > _BUDGET or 2 * sample.histories > _MOST_HISTORIES
        if spent or (impossible and doublings >= _IMPOSSIBLE_DOUBLINGS):
            break
        needed = sample.histories * (errors.attained / precision) ** 2
        if doublings and needed > _LONG_RUN and not precise:
            if revisions and (new := revised_plan(plan, clusters.outliers(_SUSPECTS), settings)):
                return _converge(new, settings, run, revisions - 1)
            relearn(plan, samples)
        if unbalanced or errors.bias > _BIAS_SHARE * errors.attained:
            sample.enlarge_clusters()
        elif sample.room(2 * sample.count) > 1:
            is_near = not precise and errors.attained < _NEAR * precision
            is_long = sample.histories >= _LONG_RUN or has_costly_model(plan.laplace.density)
            sample.add_clusters(is_near and is_long)
        else:
            break
    return sample, errors


class ImportanceSampler:
    """A `Sampler` that follows the pilots' plan."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self._plan, self._settings, self._density = plan, settings, plan.laplace.density
        self._tried = 0

    def trial(self, rounds: int = 1) -> WeightedSamples:
        trials = Production(self._plan, first_size(self._plan), self._settings.seed, "stand-in")
        start = self._tried
        self._tried += rounds * math.ceil(_TRIAL_HISTORIES / trials.histories)
        return trials.draw(start, self._tried, _MOST_KEPT).samples()

    def training(self, runs: int) -> Array:
        values, weights = self.trial(math.ceil(runs / _TRIAL_HISTORIES))
        inputs = values[self._density.problem.model_rows]
        return training_values(WeightedSamples(inputs, weights), runs)

    def converge(self) -> Draws:
        sample, errors = _converge(self._plan, self._settings, self._density.run)
        plan, clusters, histories = sample.plan, sample.clusters, sample.histories
        self._plan, self._clusters, self._histories = plan, clusters, histories
        problem = self._density.problem
        samples, n = clusters.calibrated_samples(plan.origin), problem.n
        moments, effective = moments_of(samples), effective_size(samples.weights)
        # The errors are those of all draws, and so gain whatever the calibration has left.
        std = standard_deviations(moments.covariance)[:n]
        left = [moments.mean[:n] - plan.origin, std] - clusters.estimate()[0][:2]
        moments.mean_error[:n], moments.std_error[:n] = np.hypot(errors.total, left)
        between = clusters.systematic() if clusters.has_halves else np.zeros((n, n))

        faults = stopping.collapse(effective, histories)
        faults += stopping.impossible(clusters.impossible_share())
        # A run of a given size cannot enlarge its clusters, and its errors hold their bias.
        if clusters.imbalance() > (2 if self._settings.samples else 1) * _MAX_IMBALANCE:
            faults += (
                "the posterior changes too much between nuisance draws to be weighed within the "
                "budget: leave out solver.samples, narrow the widest priors, or use nuisance: fit",
            )
        diagnostics: dict[str, float | int | str] = {
            "iterations": plan.rounds,
            "effective_sample_size": effective,
            "pivots": ", ".join(problem.names[row] for row in plan.laplace.pivots),
            "pivot_efficiency": plan.efficiency,
            "inner_divergence": plan.divergence,
            "group_imbalance": clusters.imbalance(),
            "bias": errors.bias,
        }
        attained = stopping.precision_of(moments, n)
        return Draws(moments, between, samples, samples, histories, attained, diagnostics, faults)

    def log_evidence(self) -> tuple[float, float]:
        return log_evidence(self._plan, self._clusters, self._histories, self._settings.seed)
