"""The posterior of the defect's amplitudes a, which the solvers had integrated out.

Given the variables, a is normal about a linear function of the residuals. So each sample of the
variables gets one draw of a, and a normal answer is extended to first order.
"""

import numpy as np

from bmcfit.arrays import Array, blocks, standard_deviations
from bmcfit.experiments.discrepancy.coupling import DefectGivenResiduals
from bmcfit.inference.draws import square_root
from bmcfit.inference.moments import effective_size, normal_moments, usable
from bmcfit.inference.posterior import PosteriorEstimate, WeightedSamples
from bmcfit.inference.problem import Problem
from bmcfit.inference.stand_in import for_predictions

# Limits of time and memory: each sample costs a run of the model.
_SAMPLES, _BATCH = 16_384, 512
# A guard: with fewer draws for each quantity, matching their moments would distort them.
_DRAWS_PER_MOMENT = 8


def with_amplitudes(
    problem: Problem, given: DefectGivenResiduals, posterior: PosteriorEstimate, seed: int
) -> PosteriorEstimate:
    """The posterior of the d variables and then the amplitudes.

    Its moments are those of the regression a = ā + A (x − x̄) + ε, with the variables' own.
    """
    mean, covariance = posterior.moments.mean, posterior.moments.covariance
    samples = None
    if posterior.samples is None:
        centre, slopes = _to_first_order(problem, given, mean)
        rest = given.covariance
    else:
        values, weights = usable(posterior.samples, _SAMPLES)
        rows = problem.model_rows
        inputs = posterior.samples._replace(values=posterior.samples.values[rows])
        problem = problem._replace(
            model=for_predictions(problem.model, inputs, problem.prior.low[rows] >= 0)
        )
        means = np.hstack(
            [_mean(problem, given, values[:, p]) for p in blocks(len(weights), _BATCH)]
        )
        centre, slopes, rest = _regression(values - mean[:, None], means, weights, covariance)
        rest += given.covariance
        normals = _independent_normals(len(means), values, weights, seed)
        draws = means + square_root(given.covariance) @ normals
        samples = WeightedSamples(np.vstack([values, draws]), weights)
    both = np.vstack([np.eye(len(mean)), slopes])

    def extended(of_variables: Array) -> Array:
        """From a covariance of the first few variables, with the others held."""
        part = both[:, : len(of_variables)]
        return np.asarray(part @ of_variables @ part.T + np.pad(rest, (len(mean), 0)))

    return posterior._replace(
        moments=normal_moments(np.append(mean, centre), extended(covariance)),
        statistical=None if posterior.statistical is None else extended(posterior.statistical),
        systematic=None,
        samples=samples,
    )


def _independent_normals(count: int, values: Array, weights: Array, seed: int) -> Array:
    """(count, N) unit normals, with no correlation to the weighted `values` (d, N) even by chance.

    Sobol points would not do: the samples are such points too, and would correlate with them.
    """
    normals = np.random.default_rng(seed).standard_normal((count, len(weights)))
    if effective_size(weights) < _DRAWS_PER_MOMENT * (count + len(values)):
        return normals
    centred = values - (values @ weights)[:, None]
    covariance = centred * weights @ centred.T
    centre, slopes, rest = _regression(centred, normals, weights, covariance)
    left = normals - centre[:, None] - slopes @ centred
    return np.asarray(np.linalg.solve(np.linalg.cholesky(rest), left))


def _mean(problem: Problem, given: DefectGivenResiduals, values: Array) -> Array:
    outputs = problem.model(values[problem.model_rows])
    return given.gain @ given.coupling.residuals(outputs, values)


def _to_first_order(
    problem: Problem, given: DefectGivenResiduals, mean: Array
) -> tuple[Array, Array]:
    """ā and A."""
    values = mean[:, None]
    outputs, jacobian = problem.model.linearise(values[problem.model_rows])
    residuals, derivatives = given.coupling.linearise(outputs, jacobian, values)
    slopes = np.zeros((len(given.gain), len(mean)))
    slopes[:, given.coupling.rows] = given.gain @ derivatives[..., 0].T
    return given.gain @ residuals[:, 0], slopes


def _regression(
    centred: Array, means: Array, weights: Array, covariance: Array
) -> tuple[Array, Array, Array]:
    """ā, A and Cov(ε), for the amplitudes' `means` (k, N) at the `centred` variables (d, N)."""
    std = standard_deviations(covariance)
    scale = np.where(std > 0, std, np.inf)
    design, root = np.vstack([np.ones_like(weights), centred / scale[:, None]]), np.sqrt(weights)
    fitted = np.linalg.lstsq((design * root).T, (means * root).T, rcond=1e-10)[0].T
    left = (means - fitted @ design) * root
    return fitted[:, 0], fitted[:, 1:] / scale, left @ left.T
