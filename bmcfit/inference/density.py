"""The posterior density in the prior's latent coordinates w, under one treatment of θ.

The physical values are T(w), and w is a priori normal with the correlation matrix C. Every solver
works with the *cost*

    U(w) = −ln p(y | T(w)) + ½ wᵀ C⁻¹ w,

which is half the χ² of eq. 4 where all is normal. Its Hessian is taken as Gauss-Newton's,
H = T′ Gᵀ My⁻¹ G T′ + C⁻¹, with G the derivatives of the calculated values.
"""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.errors import ModelError
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.problem import Expansion, Factor, Problem, Run

# Limits of memory.
_LARGEST_BATCH = 2048
_CACHED_VALUES = 250_000  # in a batch of Hessians, 2 MB
_MOST_VALUES = 4_000_000  # in any array of a batch, 32 MB
# Derived: ten times the rounding error of each row of a matrix.
_JITTER = 2e-15


class LocalCost(NamedTuple):
    """The cost near B points, in f of the variables. The batch comes first, for LAPACK."""

    cost: Array  # (B,), infinite where it cannot be computed
    gradient: Array  # (B, f)
    hessian: Array  # (B, f, f), positive definite
    bend: Array  # (B, f), T″/T′ of each prior's map

    def conditional(self, count: int) -> tuple[Array, Array]:
        """The normal distribution of the first `count` variables a, given the others b.

        Returns its covariance H_aa⁻¹, and the response of its mean, ∂a/∂b = −H_aa⁻¹ H_ab.
        """
        covariance: Array = np.asarray(np.linalg.inv(self.hessian[:, :count, :count]))
        return covariance, -covariance @ self.hessian[:, :count, count:]


class PosteriorDensity:
    """A problem with the prior that a solver works with.

    `free` are the variables that the data update, and `drawn` those that follow their prior.
    The rest stay at w = 0.
    """

    def __init__(self, problem: Problem, prior: Prior, treatment: str, run: Run) -> None:
        self.problem, self.run = problem, run
        self.model = self.rough_model = problem.model
        """For the likelihood's values, and for fits. A solver may put stand-ins here."""
        self.size = d = len(problem.names)
        # In a normal prior w = 0 is the mean, where `fix` holds θ.
        self.prior = prior.gaussian(slice(problem.n, d)) if treatment == "fix" else prior
        self.free = np.arange(d if treatment == "fit" else problem.n)
        self.drawn = np.arange(problem.n, d if treatment == "marginalize" else problem.n)
        self.varied = np.concatenate([self.free, self.drawn])
        self.batch = self.batch_for(d)
        self.factors: list[Factor] = [*problem.own_terms().values(), *problem.couplings]
        self._leading: dict[int, list[tuple[Factor, IntArray]]] = {}

    def batch_for(self, d: int) -> int:
        """How many points to expand at once, in the first d variables."""
        largest_array = max(d**2, self.problem.outputs * (len(self.problem.model_rows) + 1))
        # Each experiment costs some calls for each batch, which a longer one shares out.
        in_cache = max(_CACHED_VALUES // d**2, 8, min(len(self.problem.terms), 64))
        in_memory = max(_MOST_VALUES // largest_array, 1)
        return power_of_two_up_to(min(in_cache, in_memory, _LARGEST_BATCH // 2))

    def span(self, rows: IntArray) -> int:
        """How many leading variables hold these: all, or only the parameters."""
        return self.problem.n if rows.size and rows.max() < self.problem.n else self.size

    def _factors_in(self, d: int) -> list[tuple[Factor, IntArray]]:
        """Each with derivatives by the first d variables, and its cells in their flat matrix."""
        if d not in self._leading:
            factors = [each if d == self.size else each.leading(d) for each in self.factors]
            self._leading[d] = [(f, (d * f.rows[:, None] + f.rows).ravel()) for f in factors]
        return self._leading[d]

    def outputs(self, values: Array) -> Array:
        """The expensive stage, (K, B), at physical values (d, B)."""
        self.run.evaluations += values.shape[1]
        return self.model(values[self.problem.model_rows])

    def log_likelihood(self, values: Array, outputs: Array | None = None) -> Array:
        """ln p(y | values), (B,). A model that gives NaN is an error."""
        total = np.zeros(values.shape[1])
        size = min(_MOST_VALUES // (self.problem.outputs + 1) + 1, _LARGEST_BATCH)
        for part in blocks(len(total), size):
            batch = values[:, part]
            model = self.outputs(batch) if outputs is None else outputs[:, part]
            for factor in self.factors:
                total[part] += factor.log_likelihood(model, batch)
            self.check(total[part], model, batch)
        return total * self.problem.power

    def check(self, log_likelihood: Array, outputs: Array, values: Array) -> None:
        """Raise if the model failed: an infinite cross section would pass for a mere bad fit."""
        if not np.isfinite(log_likelihood).all():
            failed = ~(log_likelihood < np.inf) | ~np.isfinite(outputs).all(0)
            if failed.any():
                raise self.failure(values[:, failed.argmax()])

    def log_density(self, w: Array) -> tuple[Array, Array]:
        """−U (B,) at latent points (d, B), and their physical values (d, B)."""
        values = self.prior.values(w)
        return self.log_likelihood(values) - self.prior.cost(w), values

    def chi2(self, w: Array) -> tuple[Array, Array]:
        """Eq. 4 (B,) at latent points (d, B), and each experiment's part of it (terms, B)."""
        values = self.prior.values(w)
        by_experiment = self.problem.chi2(self.outputs(values), values)
        return by_experiment.sum(0) + np.vecdot(w.T, self.prior.pull(w).T), by_experiment

    def failure(self, point: Array) -> ModelError:
        """The error for a set of values (d,) at which the likelihood is not a number."""
        values = point[:, None]
        outputs = self.outputs(values)
        terms = self.problem.terms
        failed = [term for term in terms if not np.isfinite(term.calculated(outputs, values)).all()]
        failed += [term for term in terms if not np.isfinite(term.log_likelihood(outputs, values))]
        rows = failed[0].rows if failed else self.problem.model_rows
        at = ", ".join(f"{self.problem.names[row]} = {point[row]:.6g}" for row in sorted(rows))
        if not failed:
            return ModelError(f"the model or its derivatives are not finite with {at}")
        where = failed[0].locate(outputs, values)
        return ModelError(f"experiment {failed[0].name}: no finite value for {where}, with {at}")

    def expand_likelihood(self, values: Array, leading: int | None = None) -> Expansion:
        """The whole log likelihood to second order in all physical variables, or the `leading`."""
        d, count = leading or self.size, values.shape[1]
        self.run.evaluations += count
        outputs, jacobian = self.rough_model.linearise(values[self.problem.model_rows])
        total, gradient = np.zeros(count), np.zeros((d, count))
        information = np.zeros((d * d, count))
        for factor, cells in self._factors_in(d):
            part = factor.expand(outputs, jacobian, values)
            total += part.log_likelihood
            gradient[factor.rows] += part.gradient
            information[cells] += part.information.reshape(len(cells), count)
        whole = Expansion(total, gradient, information.reshape(d, d, count))
        power = self.problem.power
        return whole if power == 1 else Expansion(*(power * each for each in whole))

    def expand(self, w: Array, rows: IntArray) -> LocalCost:
        """The cost near latent points (d, B), as a function of the variables `rows`."""
        values, slope, bend = self.prior.map(w)
        log_likelihood, score, information = self.expand_likelihood(values, self.span(rows))
        pull = self.prior.pull(w)
        cost = 0.5 * np.einsum("ib,ib->b", w, pull) - log_likelihood
        slope, bend = slope[rows], bend[rows]
        gradient = pull[rows] - score[rows] * slope
        hessian = information[rows[:, None], rows]
        hessian *= slope
        hessian *= slope[:, None]
        hessian += self.prior.precision[rows[:, None], rows, None]
        diagonal = hessian.reshape(len(rows) ** 2, len(cost))[:: len(rows) + 1]
        # At a minimum the exact Hessian also holds −C⁻¹w T″/T′, which is large against a bound.
        diagonal += np.maximum(-pull[rows] * bend, 0)
        diagonal *= 1 + _JITTER * len(rows)
        failed = ~np.isfinite(cost + diagonal.sum(0) + gradient.sum(0))
        if failed.any():
            cost[failed], gradient[:, failed] = np.inf, 0
            hessian[:, :, failed] = np.eye(len(rows))[:, :, None]
        return LocalCost(cost, gradient.T, hessian.transpose(2, 0, 1), bend.T)


def power_of_two_up_to(limit: float) -> int:
    """The largest one that is not above `limit`."""
    return 1 << (int(limit).bit_length() - 1)
