"""A toy with the structure of a natural element, and its exact posterior.

Isotope i has the parameters a_i and b_i, and the one output σ_i = a_i² + b_i. Each σ_i is measured
with a common offset θ, and so is their mean, without it. For given a and θ the rest is linear and
normal, so the posterior is a sum over a grid of those.
"""

import numpy as np
from scipy.special import logsumexp
from toy_problems import DirectTerm, FunctionStage

from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Problem

CENTRE = 0.3
"""Of the priors of a, whose width is 1. It makes one mirror the likelier."""


class Isotopes(FunctionStage):
    def __init__(self, count):
        super().__init__(lambda x: x[::2] ** 2 + x[1::2])
        self.count = count

    def dependence(self):
        return np.eye(self.count, dtype=bool).repeat(2, axis=0)

    def only(self, outputs):
        return np.flatnonzero(self.dependence()[:, outputs].any(1)), Isotopes(len(outputs))


class Sample(DirectTerm):
    """One point, t = fractions · σ + offset θ."""

    def __init__(self, measured, uncertainty, fractions, offset, rows=None):
        if rows is None:
            rows = np.flatnonzero(np.append(fractions.repeat(2), offset))
        super().__init__([measured], uncertainty, rows)
        self.arguments = measured, uncertainty, fractions, offset
        self.fractions, self.offset = fractions, offset

    def calculated(self, outputs, values):
        return (self.fractions @ outputs + self.offset * values[-1])[None]

    def chi2(self, outputs, values):
        return super().chi2(self.calculated(outputs, values), values)

    def expand(self, outputs, jacobian, values):
        slopes = np.vstack([self.fractions @ jacobian, np.full_like(values[-1], self.offset)])
        point = DirectTerm(self.measured[:, 0], self.uncertainty, self.rows)
        return point.expand(self.calculated(outputs, values), slopes[:, None], values)

    def leading(self, count):
        return Sample(*self.arguments, self.rows[self.rows < count])


class Element:
    """A narrow prior of b gives each a two mirrors, and a wide one a curved ridge between them."""

    def __init__(self, isotopes, b_width, noise, natural_noise=0.1, theta_width=0.1):
        self.isotopes, self.b_width, self.theta_width = isotopes, b_width, theta_width
        self.fractions = np.vstack([np.eye(isotopes), np.full(isotopes, 1 / isotopes)])
        self.offsets = np.append(np.ones(isotopes), 0)
        self.measured = np.append(np.linspace(0.9, 1.2, isotopes), 1.1)
        self.noise = np.append(np.full(isotopes, noise), natural_noise)
        terms = map(Sample, self.measured, self.noise, self.fractions, self.offsets)
        marginals = [NormalPrior(CENTRE, 1), NormalPrior(0, b_width)] * isotopes
        names = [f"{letter}{i}" for i in range(isotopes) for letter in "ab"]
        self.problem = Problem(
            (*names, "theta"),
            len(names),
            Prior([*marginals, NormalPrior(0, theta_width)]),
            Isotopes(isotopes),
            np.arange(len(names)),
            tuple(terms),
        )

    def _given(self, theta):
        """ln p(y | θ) without the noise's own normalisation, and the mean and mean square of x."""
        axis = np.linspace(-2.6, 2.6, 105)
        a = np.reshape(np.meshgrid(*[axis] * self.isotopes, indexing="ij"), (self.isotopes, -1))
        design = self.b_width * self.fractions
        inverse = np.linalg.inv(design @ design.T + np.diag(self.noise**2))
        residuals = (self.measured - self.offsets * theta)[:, None] - self.fractions @ a**2
        logs = -0.5 * ((residuals * (inverse @ residuals)).sum(0) + ((a - CENTRE) ** 2).sum(0))
        weights, gain = np.exp(logs - logsumexp(logs)), self.b_width * design.T @ inverse
        x = np.stack([a, gain @ residuals], axis=1).reshape(-1, a.shape[1])
        square = x**2 @ weights
        square[1::2] += self.b_width**2 - self.b_width * np.diag(gain @ design)
        cell = self.isotopes * np.log((axis[1] - axis[0]) / np.sqrt(2 * np.pi))
        volume = 0.5 * np.linalg.slogdet(inverse)[1] + np.log(self.noise).sum()
        return logsumexp(logs) + cell + volume, x @ weights, square

    def exact(self, treatment):
        """The means and standard deviations of x, Var(E[x | θ]), and ln p(y)."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(1 if treatment == "fix" else 15)
        found = [self._given(self.theta_width * node) for node in nodes]
        logs, means, squares = map(np.array, zip(*found, strict=True))
        evidence = logsumexp(logs, b=weights / weights.sum())
        if treatment == "fit":
            weights = weights * np.exp(logs - evidence)
        mean, square, between = (
            np.average(each, 0, weights) for each in (means, squares, means**2)
        )
        return mean, np.sqrt(square - mean**2), between - mean**2, evidence
