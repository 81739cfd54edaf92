"""ln p(y), against closed forms and quadrature. The toy likelihoods leave out their constant."""

from functools import cache

import numpy as np
import pytest
from hard_problems import HARD
from scipy.special import logsumexp
from toy_problems import Linear

from bmcfit.inference.settings import TREATMENTS, Settings
from bmcfit.inference.solve import solve


def sampled(problem, **settings):
    found = solve(problem, Settings(accept_misfit=True, **settings)).posterior.diagnostics
    return found["log_evidence"], found["log_evidence_error"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_linear_model_with_correlated_priors(seed, treatment):
    linear = Linear(seed, m=4, points=12, noise=0.7 if seed else 0.02)
    design, variance = linear.design, linear.uncertainty**2
    whole = design @ linear.covariance @ design.T + np.diag(variance)
    gap = linear.measured - design @ linear.mean
    log_determinant = np.linalg.slogdet(whole)[1] - np.log(variance).sum()
    exact = -0.5 * (gap @ np.linalg.solve(whole, gap) + log_determinant)
    laplace = solve(linear.problem, Settings("gls", treatment)).misfit.log_evidence
    assert laplace == pytest.approx(exact, abs=1e-6)
    value, error = sampled(linear.problem, nuisance=treatment)
    assert value == pytest.approx(exact, abs=4 * error)
    assert error < 0.1


@pytest.mark.parametrize("sampler", ["prior", "importance"])
def test_the_papers_samplers_give_it_too(sampler):
    problem = Linear(1).problem
    value, error = sampled(problem, sampler=sampler)
    exact = solve(problem, Settings("gls")).misfit.log_evidence
    assert value == pytest.approx(exact, abs=4 * error)


@cache
def by_quadrature(name):
    block = HARD[name]()
    grid = np.meshgrid(*block.axes, indexing="ij", sparse=True)
    priors = np.meshgrid(
        *(np.log(p / p.sum()) for p in block.densities), indexing="ij", sparse=True
    )
    return block.problem, logsumexp(block._log_likelihood(*grid) + sum(priors))


@pytest.mark.parametrize("treatment", ["fit", "marginalize"])
@pytest.mark.parametrize("name", ["banana", "rare mirror", "product", "ring", "against a bound"])
def test_posteriors_that_are_far_from_normal(name, treatment):
    problem, exact = by_quadrature(name)
    value, error = sampled(problem, nuisance=treatment, precision=0.02)
    assert value == pytest.approx(exact, abs=4 * error + 0.003)  # the grids' own error
    assert error < 0.06
