"""The paper's two samplers: x from its prior (eq. 9-10), or from GLS's answer (eq. 13-14)."""

import math

import numpy as np

from bmcfit.arrays import Array, standard_deviations
from bmcfit.inference import stopping
from bmcfit.inference.auto.solve import solve_auto
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares import gls
from bmcfit.inference.moments import effective_size, moments_of, split_covariance, standard_error
from bmcfit.inference.paper.estimator import weigh
from bmcfit.inference.posterior import REPLICATES, Moments, PosteriorEstimate, WeightedSamples
from bmcfit.inference.problem import Problem, Run
from bmcfit.inference.settings import MAX_SAMPLE_VALUES, Settings
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import relative_exp

# Limits of time: the histories of a first try, and of the last with and without a table.
_FIRST, _MOST_SQUARED, _MOST = 1024, 32_768, 2_097_152
_CHECK_PRECISIONS = (0.004, 0.01)  # the range in which `auto` is run, at half the answer's error
# Conventions.
_STARVED_SIZE = 3  # the effective sample size under which a θ has, in effect, no draws of x
_DISAGREEMENT = 4.5  # combined standard errors


class PaperSampler:
    """The estimator for any number of histories."""

    def __init__(self, problem: Problem, settings: Settings, run: Run) -> None:
        self.problem, self.settings = problem, settings
        self.density = density = PosteriorDensity(problem, problem.prior, settings.nuisance, run)
        self.prior = density.prior.section(slice(len(density.free)))
        self.trial = None
        if settings.sampler == "importance":
            normal = PosteriorDensity(problem, problem.prior.gaussian(), settings.nuisance, run)
            fit, scale = gls.fit(normal, seed=0), normal.prior.std[normal.free, None]
            shift = fit.response @ normal.prior.root[np.ix_(normal.drawn, normal.drawn)]
            root = settings.inflation * scale * np.linalg.cholesky(fit.covariance + shift @ shift.T)
            self.trial = normal.prior.values(fit.w[:, None])[normal.free], root

    def draw(self, count: int) -> tuple[Array, Array, Array]:
        """Values (d, N), ln h (N,), and which of them are not padding up to whole replicates."""
        density, f = self.density, len(self.density.free)
        length = math.ceil(count / REPLICATES)
        sobol = Sobol(f + len(density.drawn), REPLICATES, self.settings.seed, "histories")
        normals = sobol.normal(length).reshape(-1, REPLICATES * length)
        values = density.prior.values(density.prior.root[:, : len(normals)] @ normals)
        log_h = np.zeros(values.shape[1])
        if self.trial is not None:
            drawn = self.trial[0] + self.trial[1] @ normals[:f]
            inside = self.prior.inside(drawn)
            # Outside the bounds h is zero, and the model is not asked.
            values[:f, inside] = drawn[:, inside]
            log_h = self.prior.log_density(values[:f]) + 0.5 * (normals[:f] ** 2).sum(0)
            log_h[~inside] = -np.inf
        real = (np.arange(length) * REPLICATES + np.arange(REPLICATES)[:, None] < count).ravel()
        return values, np.where(real, log_h, -np.inf), real.astype(float)

    def _marginalised(
        self, values: Array, log_h: Array, real: Array
    ) -> tuple[WeightedSamples, Moments, Array, float]:
        """Joint draws, moments, Cov(E[x | θ]), and the share of θ that hardly any x fits."""
        n = self.problem.n
        weighed = weigh(self.density, values[:n], values[n:], log_h, real, self.settings.seed)
        repeats, share = weighed.partners.shape[1], real / real.sum()
        partners = values[n:, weighed.partners.ravel()]
        joint = np.vstack([values[:n].repeat(repeats, axis=1), partners])
        samples = WeightedSamples(joint, (weighed.weights / repeats).repeat(repeats))
        moments = _with_jackknife(moments_of(samples), values[:n], weighed.without)
        # The table gives θ's moments without the noise of pairing it with x.
        given = np.vstack([weighed.means, values[n:]])
        covariance = np.cov(given, aweights=share, bias=True)
        between = covariance[:n, :n].copy()
        covariance[:n, :n] = moments.covariance[:n, :n]
        moments = moments._replace(mean=given @ share, covariance=covariance)
        return samples, moments, between, float((weighed.effective < _STARVED_SIZE) @ share)

    def estimate(self, count: int) -> PosteriorEstimate:
        """The answer from `count` histories, judged by its weights alone."""
        values, log_h, real = self.draw(count)
        n, starved, between = self.problem.n, 0.0, np.zeros((self.problem.n,) * 2)
        if self.density.drawn.size:
            samples, moments, between, starved = self._marginalised(values, log_h, real)
        else:
            weights = relative_exp(log_h + self.density.log_likelihood(values))
            weights[log_h == -np.inf] = 0
            samples = WeightedSamples(values, weights / weights.sum())
            moments = moments_of(samples)

        effective = effective_size(samples.weights.reshape(len(real), -1).sum(1))
        faults = stopping.collapse(effective, count)
        if not faults and starved > self.settings.precision:
            faults = (
                f"the weights collapsed for {starved:.1%} of the nuisance draws, which hardly any "
                "draw of the parameters fits: use sampler auto",
            )
        statistical = systematic = None
        if self.settings.nuisance == "marginalize":
            statistical, systematic = split_covariance(moments.covariance[:n, :n], between)
        diagnostics = {"histories": count, "iterations": 1, "effective_sample_size": effective}
        return PosteriorEstimate(moments, statistical, systematic, samples, diagnostics, faults)


def _with_jackknife(moments: Moments, parameters: Array, without: Array) -> Moments:
    """The parameters' errors, from leaving out each replicate of x and θ: noise, and bias."""
    n = len(parameters)
    centred = parameters - moments.mean[:n, None]
    shift = without @ centred.T
    change = np.sqrt(np.maximum(without @ (centred**2).T - shift**2, 0))
    change -= standard_deviations(moments.covariance)[:n]
    errors = moments.mean_error.copy(), moments.std_error.copy()
    for error, moved in zip(errors, (shift, change), strict=True):
        noise = standard_error(moved - moved.mean(0))
        error[:n] = (REPLICATES - 1) * np.hypot(noise, moved.mean(0))
    return moments._replace(mean_error=errors[0], std_error=errors[1])


def _verify(
    posterior: PosteriorEstimate, problem: Problem, settings: Settings, run: Run
) -> PosteriorEstimate:
    """Compare with `auto`, since weights cannot show a region that no draw has reached."""
    n, own = problem.n, posterior.moments
    half = min(settings.precision, stopping.precision_of(own, n)) / 2
    precision = float(np.clip(half, *_CHECK_PRECISIONS))
    check = solve_auto(problem, settings._replace(samples=None, precision=precision), run)
    if check.faults:
        return posterior._replace(faults=tuple(f"it cannot be verified: {f}" for f in check.faults))
    evidence = {key: value for key, value in check.diagnostics.items() if "evidence" in key}
    posterior = posterior._replace(diagnostics={**posterior.diagnostics, **evidence})
    other = check.moments
    own_std, std = (standard_deviations(moments.covariance) for moments in (own, other))
    gap = np.abs([own.mean - other.mean, own_std - std])[:, :n]
    error = np.hypot([own.mean_error, own.std_error], [other.mean_error, other.std_error])[:, :n]
    if (gap <= _DISAGREEMENT * error).all():
        # What noise does not explain of the gap is bias.
        widened = np.array([own.mean_error, own.std_error])
        widened[:, :n] = np.sqrt(widened[:, :n] ** 2 + np.maximum(gap**2 - (2 * error) ** 2, 0))
        return posterior._replace(moments=own._replace(mean_error=widened[0], std_error=widened[1]))
    kind, row = np.unravel_index((gap / error).argmax(), gap.shape)
    fault = (
        f"sampler {settings.sampler} has missed part of the posterior: the "
        f"{('mean', 'standard deviation')[kind]} of {problem.names[row]} is "
        f"{gap[kind, row] / std[row]:.2g} standard deviations from an independent estimate, far "
        "beyond their errors. Use sampler auto"
    )
    return posterior._replace(faults=(fault,))


def solve_paper(problem: Problem, settings: Settings, run: Run) -> PosteriorEstimate:
    """Double the histories until the precision is reached, or is plainly out of reach."""
    sampler = PaperSampler(problem, settings, run)
    most = _MOST_SQUARED if sampler.density.drawn.size else _MOST
    most = min(most, MAX_SAMPLE_VALUES // len(problem.names))
    count = settings.samples or _FIRST
    posterior = sampler.estimate(count)
    while not settings.samples:
        attained = stopping.precision_of(posterior.moments, problem.n)
        if attained <= stopping.MARGIN * settings.precision and not posterior.faults:
            break
        run.progress(count / most)
        reachable = float(posterior.diagnostics["effective_sample_size"]) * most / count
        if 2 * count > most or reachable < 2 * stopping.COLLAPSED_SIZE:
            spent = stopping.spent_budget(attained, settings.precision, count)
            faults = posterior.faults or tuple(f"{fault}, or use sampler auto" for fault in spent)
            posterior = posterior._replace(faults=faults)
            break
        count *= 2
        posterior = sampler.estimate(count)
    return posterior if posterior.faults else _verify(posterior, problem, settings, run)
