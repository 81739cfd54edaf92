"""How far the least-squares answer moves when a problem is changed a little."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import MOST_STEPS, minimise
from bmcfit.inference.least_squares.gls import total_covariance
from bmcfit.inference.problem import Problem, Run

_TOLERANCE = 1e-8  # a last step of 10⁻⁴ standard deviations, far below any shift that matters
_ROUGH = 1e-4  # for a point at which to linearise


class LeastSquares(NamedTuple):
    """The minimum of eq. 4 under one treatment of θ, over all d variables."""

    treatment: str
    mean: Array  # (d,)
    covariance: Array  # (d, d), with the linear effect of any marginalised θ

    def pulls(
        self, shift: Array, n: int, rows: IntArray, slopes: Array, direct: Array | float = 0.0
    ) -> Array:
        """(n + q,) a `shift` (d,) of the answer, in the std of n parameters and of q other values.

        Those have `slopes` (len(rows), q) by the variables `rows`, and also move by `direct`.
        What has no variance counts as unmoved.
        """
        shifts = np.append(shift[:n], direct + shift[rows] @ slopes)
        spread = self.covariance[np.ix_(rows, rows)] @ slopes
        variances = np.append(self.covariance.diagonal()[:n], (spread * slopes).sum(axis=0))
        varies = variances > 0
        return np.where(varies, shifts, 0) / np.sqrt(np.where(varies, variances, 1))


@np.errstate(all="ignore")
def least_squares(problem: Problem, treatment: str, start: Array) -> LeastSquares:
    """The minimum to which Gauss-Newton steps lead from the values `start` (d,)."""
    density = PosteriorDensity(problem, problem.prior.gaussian(), treatment, Run())
    prior, free = density.prior, density.free
    w = np.zeros((density.size, 1))
    w[free, 0] = ((start - prior.mean) / prior.std)[free]
    w = minimise(density, w, free, _TOLERANCE).w
    (covariance,), (response,) = density.expand(w, density.varied).conditional(len(free))
    total, _, _ = total_covariance(density, covariance, response)
    return LeastSquares(treatment, prior.values(w)[:, 0], total)


@np.errstate(all="ignore")
def displacement(answer: LeastSquares, changed: Problem) -> Array:
    """(d,) the Gauss-Newton step −H⁻¹ g from `answer` towards the minimum of `changed`."""
    density = PosteriorDensity(changed, changed.prior.gaussian(), answer.treatment, Run())
    prior, free = density.prior, density.free
    local = density.expand(((answer.mean - prior.mean) / prior.std)[:, None], free)
    step = np.zeros(density.size)
    step[free] = -np.linalg.solve(local.hessian[0], local.gradient[0])
    return np.asarray(step * prior.std)


@np.errstate(all="ignore")
def joint_mode(problem: Problem, start: Array, limit: int = MOST_STEPS) -> Array:
    """(d,) the values at the minimum near `start`, with θ fitted and the priors as given."""
    density = PosteriorDensity(problem, problem.prior, "fit", Run())
    found = minimise(density, problem.prior.starts_at(start[:, None]), density.free, _ROUGH, limit)
    values = problem.prior.values(found.w)[:, 0]
    if found.cost[0] == np.inf:
        raise density.failure(values)
    return values
