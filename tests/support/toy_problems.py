"""Small problems for the solvers, with nothing nuclear in them, and their exact answers."""

import numpy as np

from bmcfit.inference.auto.pilot import make_plan
from bmcfit.inference.least_squares.search import find_modes
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Expansion, Problem


class FunctionStage:
    """Any analytic function of a batch, differentiated by a complex step."""

    def __init__(self, function):
        self.function = function

    def __call__(self, values):
        return np.array(self.function(values))

    def linearise(self, values):
        steps = 1e-30j * np.eye(len(values))[:, :, None]
        return self(values), np.array([self(values + step).imag * 1e30 for step in steps])


class DirectTerm:
    """Each output is measured once, with a normal error."""

    name, gaussian = "direct", True

    def __init__(self, measured, uncertainty, rows):
        self.rows = rows
        self.measured = np.asarray(measured, float)[:, None]
        self.uncertainty = np.broadcast_to(np.reshape(uncertainty, (-1, 1)), self.measured.shape)
        self.points = len(self.measured)

    def chi2(self, outputs, values):
        return (((self.measured - outputs) / self.uncertainty) ** 2).sum(0)

    def log_likelihood(self, outputs, values):
        return -0.5 * self.chi2(outputs, values)

    def expand(self, outputs, jacobian, values):
        slopes = (jacobian[self.rows] / self.uncertainty).transpose(2, 0, 1)
        gradient = np.einsum("bik,kb->ib", slopes, (self.measured - outputs) / self.uncertainty)
        information = (slopes @ slopes.transpose(0, 2, 1)).transpose(1, 2, 0)
        return Expansion(self.log_likelihood(outputs, values), gradient, information)

    def leading(self, count):
        return DirectTerm(self.measured[:, 0], self.uncertainty, self.rows[self.rows < count])

    def calculated(self, outputs, values):
        return outputs

    def sensitivities(self, outputs, jacobian, values):
        return jacobian[:, :, 0]

    def locate(self, outputs, values):
        return f"output {np.isfinite(outputs).argmin()}"


def toy(function, measured, uncertainty, marginals, n, correlation=None):
    """y = function(x, θ) with normal errors; the first n variables are parameters."""
    d = len(marginals)
    names = tuple(f"x{i}" if i < n else f"theta{i - n}" for i in range(d))
    terms = (DirectTerm(measured, uncertainty, np.arange(d)),)
    return Problem(
        names, n, Prior(marginals, correlation), FunctionStage(function), np.arange(d), terms
    )


class Linear:
    """y = Gx x + Gθ θ with correlated normal priors, whose scales differ by `decades`."""

    def __init__(self, seed, n=3, m=2, points=8, decades=0, noise=0.7):
        random, d = np.random.default_rng(seed), n + m
        self.n = n
        std = 10 ** (decades * random.uniform(-0.5, 0.5, d))
        self.mean = std * random.normal(size=d)
        correlation = np.eye(d)
        for block in (slice(n), slice(n, d)):
            factor = random.normal(size=(len(std[block]), 4 * d))
            correlation[block, block] = np.corrcoef(factor)
        self.covariance = correlation * np.outer(std, std)
        self.design = random.normal(size=(points, d))
        # As a normalisation does, θ imitates the parameters.
        self.design[:, n:] = 0.4 * self.design[:, n:] + 0.5 * self.design[:, :1]
        self.design /= std
        self.uncertainty = noise * random.uniform(1, 3, points)
        truth = self.mean + 0.7 * std * random.normal(size=d)
        self.measured = self.design @ truth + 0.7 * self.uncertainty * random.normal(size=points)
        marginals = [NormalPrior(*pair) for pair in zip(self.mean, std, strict=True)]
        self.problem = toy(
            lambda z: self.design @ z, self.measured, self.uncertainty, marginals, n, correlation
        )

    def _update(self, rows):
        """Kalman's gain and covariance: another route than the solvers' normal equations."""
        prior, design = self.covariance[rows, rows], self.design[:, rows]
        innovation = design @ prior @ design.T + np.diag(self.uncertainty**2)
        gain = prior @ design.T @ np.linalg.inv(innovation)
        return gain, prior - gain @ design @ prior

    def exact(self, treatment):
        """The joint mean and covariance, and the statistical covariance."""
        n, residual = self.n, self.measured - self.design @ self.mean
        if treatment == "fit":
            gain, covariance = self._update(slice(None))
            return self.mean + gain @ residual, covariance, None
        gain, statistical = self._update(slice(n))
        mean, covariance = self.mean.copy(), np.zeros_like(self.covariance)
        mean[:n] += gain @ residual
        if treatment == "marginalize":
            response = np.vstack([-gain @ self.design[:, n:], np.eye(len(mean) - n)])
            covariance = response @ self.covariance[n:, n:] @ response.T
        covariance[:n, :n] += statistical
        return mean, covariance, statistical


def on_grid(log_likelihood, axes, densities, n, treatment, centre=None):
    """The mean and standard deviation of x by quadrature over physical values.

    `axes` are the grids of x and then θ, and `densities` the priors on them. `centre` is θ's mean.
    """
    if treatment == "fix":
        axes = [*axes[:n], *np.reshape(centre, (-1, 1))]
        densities = [*densities[:n], *np.ones((len(axes) - n, 1))]
    grid = np.meshgrid(*axes, indexing="ij", sparse=True)
    prior = np.meshgrid(*densities, indexing="ij", sparse=True)
    over_x = tuple(range(n))
    log_l = log_likelihood(*grid) + 0 * sum(grid)
    mass = np.exp(log_l - log_l.max(over_x if treatment != "fit" else None, keepdims=True))
    for density in prior[:n]:
        mass = mass * density
    if treatment != "fit":
        mass /= mass.sum(over_x, keepdims=True)
    for density in prior[n:]:
        mass = mass * density
    mass /= mass.sum()
    mean = np.array([(mass * x).sum() for x in grid[:n]])
    square = [(mass * (x - m) ** 2).sum() for x, m in zip(grid[:n], mean, strict=True)]
    return mean, np.sqrt(square)


def plan_of(density, settings):
    """The importance sampler's plan."""
    return make_plan(density, find_modes(density, settings.seed), settings)


def pulls(posterior, mean, std):
    """True errors over reported ones, for the means and standard deviations of x."""
    moments, n = posterior.moments, len(mean)
    found = np.sqrt(np.diag(moments.covariance))[:n]
    return np.concatenate(
        [
            (moments.mean[:n] - mean) / (moments.mean_error[:n] + 1e-7 * std),
            (found - std) / (moments.std_error[:n] + 1e-7 * std),
        ]
    )
