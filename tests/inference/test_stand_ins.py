"""Sampling with fewer exact runs: stand-ins for the model, and regressions in place of fits."""

import numpy as np
import pytest
from scipy.special import softmax
from toy_problems import FunctionStage, plan_of, pulls, toy

from bmcfit.inference.auto.regression import Amortised
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.inference.priors.marginals import NormalPrior
from bmcfit.inference.problem import Run
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import solve
from bmcfit.inference.stand_in import for_predictions


class WithStandIn(FunctionStage):
    """Its stand-in is off by `error` of the values, and it counts its own runs."""

    has_stand_in = True

    def __init__(self, function, error):
        super().__init__(function)
        self.error, self.runs = error, 0

    def __call__(self, values):
        self.runs += values.shape[1]
        return super().__call__(values)

    def stand_in(self, values, is_positive):
        return FunctionStage(lambda x: np.array(self.function(x)) + self.error(x))


def linear(error):
    """x₀ + θ and x₁ are measured as 1 ± 0.5 and 0 ± 0.5, and every prior is a unit normal."""
    problem = toy(lambda x: [x[0] + x[2], x[1]], [1.0, 0.0], 0.5, [NormalPrior(0, 1)] * 3, 2)
    return problem._replace(model=WithStandIn(problem.model.function, error))


EXACT = {
    "fit": ([4 / 9, 0], np.sqrt([5 / 9, 0.2])),
    "marginalize": ([0.8, 0], np.sqrt([0.2 + 0.64, 0.2])),
}


@pytest.mark.parametrize("treatment", EXACT)
def test_a_good_stand_in_serves_and_its_bias_is_in_the_errors(treatment):
    shift = 1e-3
    problem = linear(lambda x: np.array([[0], [shift]]))
    posterior, _ = solve(problem, Settings(nuisance=treatment, samples=2**16))
    assert problem.model.runs < 0.1 * posterior.diagnostics["histories"]
    # The mean of x₁ moves by 0.8 times the shift.
    bias = 0.8 * shift / 0.2**0.5
    assert posterior.diagnostics["stand_in_error"] == pytest.approx(bias, rel=0.15)
    assert posterior.moments.mean_error[1] >= 0.85 * 0.8 * shift
    assert np.abs(pulls(posterior, *EXACT[treatment])).max() < 4


@pytest.mark.parametrize("treatment", EXACT)
@pytest.mark.parametrize(
    "error",
    [
        lambda x: np.array([[0], [0.02]]),
        lambda x: np.array([0 * x[1], 0.03 * x[1]]),
        lambda x: np.array([0 * x[1], np.where(x[1].real > 1.1, 0.5, 0)]),
    ],
    ids=["shifted", "stretched", "wrong in one tail"],
)
def test_a_poor_stand_in_gives_way_to_the_model(error, treatment):
    posterior, _ = solve(linear(error), Settings(nuisance=treatment))
    assert "stand_in_error" not in posterior.diagnostics
    assert not posterior.faults
    assert np.abs(pulls(posterior, *EXACT[treatment])).max() < 4


@pytest.mark.parametrize(("error", "serves"), [(1e-4, True), (1e-2, False)])
def test_predictions_take_a_stand_in_only_if_it_is_close(error, serves):
    values = np.random.default_rng(0).standard_normal((3, 5000))
    samples = WeightedSamples(values, np.full(5000, 1 / 5000))
    stage = linear(lambda x: error).model
    assert (for_predictions(stage, samples, np.zeros(3, bool)) is not stage) == serves


def test_linear_inner_variables_need_no_fits():
    """y = A a + u b², so for each b the 16 values of a have a closed form."""
    random = np.random.default_rng(5)
    slopes, sigma = random.normal(size=(24, 16)), 0.3
    curve = slopes[:, 0] + 0.05 * random.normal(size=24)
    measured = slopes @ random.normal(size=16) + curve + sigma * random.normal(size=24)
    marginals = [NormalPrior(0.3, 1)] + [NormalPrior(0, 1)] * 16
    problem = toy(
        lambda z: slopes @ z[1:] + np.outer(curve, z[0] ** 2), measured, sigma, marginals, 17
    )

    b, inverse = np.linspace(-4, 4, 801), np.linalg.inv(slopes @ slopes.T + sigma**2 * np.eye(24))
    residuals = measured[:, None] - np.outer(curve, b**2)
    weights = softmax(-0.5 * (residuals * (inverse @ residuals)).sum(0) - 0.5 * (b - 0.3) ** 2)
    centres = np.vstack([b, slopes.T @ inverse @ residuals])
    mean, within = centres @ weights, np.append(0, 1 - np.diag(slopes.T @ inverse @ slopes))
    std = np.sqrt((centres - mean[:, None]) ** 2 @ weights + within)

    with np.errstate(all="ignore"):
        plan = plan_of(PosteriorDensity(problem, problem.prior, "fit", Run()), Settings())
    assert isinstance(plan.laplace, Amortised)
    posterior, _ = solve(problem, Settings(accept_misfit=True))
    assert np.abs(pulls(posterior, mean, std)).max() < 4.5


def growing_slopes():
    """y = exp(b/3) A a + θ, so that for each b and θ the ten values of a have a closed form."""
    slopes = np.random.default_rng(6).normal(size=(12, 10)) / 3
    measured = slopes.sum(1) / 2
    marginals = [NormalPrior(0, 1)] * 11 + [NormalPrior(0, 0.1)]
    problem = toy(
        lambda z: np.exp(z[0] / 3) * (slopes @ z[1:11]) + z[11], measured, 0.3, marginals, 11
    )

    b, (theta, shares) = np.linspace(-6, 6, 121), np.polynomial.hermite_e.hermegauss(12)
    design = np.exp(b / 3)[:, None, None] * slopes
    inverse = np.linalg.inv(design @ design.mT + 0.3**2 * np.eye(12))
    residuals = measured[:, None] - 0.1 * theta
    log_prior = 0.5 * (np.linalg.slogdet(inverse)[1] - b**2)[:, None]
    weights = softmax(log_prior - 0.5 * (residuals * (inverse @ residuals)).sum(1), axis=0)
    weights *= shares / shares.sum()
    gain = design.mT @ inverse
    centres = np.concatenate([np.tile(b[:, None, None], 12), gain @ residuals], axis=1)
    within = np.pad(1 - np.diagonal(gain @ design, axis1=1, axis2=2), [(0, 0), (1, 0)])
    mean, square = (np.einsum("bit,bt->i", f, weights) for f in (centres, centres**2))
    return problem, mean, np.sqrt(square - mean**2 + weights.sum(1) @ within)


@pytest.mark.parametrize("seed", range(3))
def test_a_hessian_that_changes_with_the_pivots_is_regressed_too(seed):
    problem, mean, std = growing_slopes()
    with np.errstate(all="ignore"):
        density = PosteriorDensity(problem, problem.prior, "marginalize", Run())
        assert type(plan_of(density, Settings(seed=seed)).laplace) is Amortised
    posterior, _ = solve(problem, Settings(seed=seed))
    assert np.abs(pulls(posterior, mean, std)).max() < 4.5


def test_a_regression_keeps_the_stand_in_on_which_it_learned():
    problem, _, _ = growing_slopes()
    density = PosteriorDensity(problem, problem.prior, "marginalize", Run())
    with np.errstate(all="ignore"):
        laplace = plan_of(density, Settings()).laplace
    w = np.random.default_rng(7).normal(size=(12, 5))
    before = laplace.centres(w).w
    density.model = density.rough_model = FunctionStage(lambda z: problem.model(z) + 1e-3)
    np.testing.assert_array_equal(laplace.centres(w).w, before)
