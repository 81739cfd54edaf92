"""What the solvers refuse to vouch for."""

import numpy as np
import pytest
from toy_problems import Linear, toy

from bmcfit.errors import InputError, ModelError
from bmcfit.inference.draws import normal_draws
from bmcfit.inference.priors.marginals import LoguniformPrior, NormalPrior, UniformPrior
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import solve

ALL = [
    ("gls", "auto"),
    ("mc_margi", "auto"),
    *(("bmc", s) for s in ("auto", "prior", "importance")),
]


def mirror(prior_mean, spread=1e-3):
    """Minima at x = ±1, the lesser with odds exp(−2 (prior_mean + θ/0.25))."""
    marginals = [NormalPrior(prior_mean, 1), NormalPrior(0, spread)]
    return toy(
        lambda z: [z[0] ** 2, 0.0001 * z[0] - z[1] * (z[0] - 1)], [1, 0], [0.02, 1], marginals, 1
    )


@pytest.mark.parametrize("method", ["gls", "mc_margi"])
@pytest.mark.parametrize(("odds", "faulty"), [(0.02, True), (0.005, False)])
def test_a_second_minimum_counts_from_one_percent(method, odds, faulty):
    posterior, _ = solve(mirror(-np.log(odds) / 2), Settings(method))
    assert posterior.moments.mean[0] == pytest.approx(1, abs=0.01)
    assert ["second minimum holds about 2%" in fault for fault in posterior.faults] == [
        True
    ] * faulty


@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_a_poor_fit_sends_the_search_far_from_a_wrong_prior(method):
    problem = toy(lambda x: [(x[0] - 6) ** 2, x[0]], [36, 12], [0.1, 0.6], [NormalPrior(0, 1)], 1)
    posterior, _ = solve(problem, Settings(method, accept_misfit=True))
    assert posterior.moments.mean[0] == pytest.approx(12, abs=0.01)


def test_a_second_minimum_that_only_some_nuisance_draws_favour():
    marginals = [NormalPrior(0, 2), NormalPrior(0, 0.7)]
    problem = toy(lambda z: [z[0] ** 2, z[0] + z[1]], [1, 1], [0.02, 0.3], marginals, 1)
    assert not solve(problem, Settings("gls", "fix")).posterior.faults
    assert "second minimum" in solve(problem, Settings("gls")).posterior.faults[0]


@pytest.mark.parametrize("method", ["gls", "mc_margi"])
def test_a_minimum_out_of_bounds(method):
    problem = toy(
        lambda z: [z[0] + z[1]], [1.05], 0.03, [UniformPrior(0, 1), NormalPrior(0, 0.01)], 1
    )
    posterior, _ = solve(problem, Settings(method, accept_misfit=True))
    assert "bounds" in posterior.faults[0]
    assert "bmc" in posterior.faults[0]
    assert "normal prior" in posterior.warnings[0]


@pytest.mark.parametrize("method", ["gls", "mc_margi"])
def test_quantiles_and_draws_respect_the_bounds(method):
    problem = toy(
        lambda z: [z[0] + z[1]], [0.98], 0.05, [UniformPrior(0, 1), NormalPrior(0, 0.005)], 1
    )
    moments = solve(problem, Settings(method)).posterior.moments
    assert moments.mean[0] + moments.covariance[0, 0] ** 0.5 > 1 > moments.quantiles[0, -1]
    draws = normal_draws(moments, problem.prior, 4000, 0)[0]
    assert draws.max() < 1
    assert np.mean(draws < moments.quantiles[0, 2]) == pytest.approx(0.5, abs=4 * 0.5 / 4000**0.5)


def test_mc_margi_reports_fits_that_fail():
    def model(z):
        return [np.where(z[0].real > 0, z[0] + z[1], np.nan)]

    problem = toy(model, [1.0], 0.1, [NormalPrior(1, 1), NormalPrior(0, 0.5)], 1)
    assert "fits did not converge" in solve(problem, Settings("mc_margi")).posterior.faults[0]


@pytest.mark.parametrize("sampler", ["auto", "prior", "importance"])
def test_nan_is_an_error_that_says_where(sampler):
    def model(z):
        return [z[0] + z[1], np.where(z[0].real > 1.2, np.nan, z[0])]

    problem = toy(model, [0.0, 0.0], 1.0, [NormalPrior(0, 1), NormalPrior(0, 0.1)], 1)
    with pytest.raises(ModelError, match=r"experiment direct: .* output 1, with x0 = [1-9]"):
        solve(problem, Settings(sampler=sampler))


@pytest.mark.parametrize(("method", "sampler"), ALL)
def test_a_model_that_never_has_a_value(method, sampler):
    problem = toy(lambda z: [np.nan * z[0]], [0.0], 1.0, [NormalPrior(0, 1)], 1)
    with pytest.raises(ModelError, match="experiment direct"):
        solve(problem, Settings(method, sampler=sampler))


def test_a_minimum_out_of_bounds_does_not_excuse_the_misfit():
    problem = toy(lambda z: [z[0]] * 4, [1.2] * 4, 0.02, [UniformPrior(0, 1)], 1)
    _, misfit = solve(problem, Settings())
    # The data's 400 at the bound, and the prior's pull in the last thousandth of its range.
    assert 400 + 3**2 < misfit.chi2 < 400 + 4**2 + 4


def test_a_value_well_inside_a_long_tail_is_no_misfit_for_bmc():
    problem = toy(lambda z: [z[0]], [800.0], 1.0, [LoguniformPrior(1e-6, 1e3)], 1)
    assert solve(problem, Settings()).misfit.p_value > 0.01
    assert solve(problem, Settings("gls")).misfit.p_value < 0.001


def test_nuisance_draws_that_make_the_data_impossible():
    problem = toy(lambda z: [z[0] + z[1]], [0.0], 1.0, [NormalPrior(0, 1), NormalPrior(0, 1)], 1)
    term, normal = problem.terms[0], problem.terms[0].log_likelihood
    term.log_likelihood = lambda outputs, z: np.where(z[1] > 2, -np.inf, normal(outputs, z))
    fault = solve(problem, Settings()).posterior.faults[0]
    assert "make the data possible" in fault
    # 2.28% of θ lie above 2, as estimated from 512 draws.
    assert float(fault.split()[1].rstrip("%")) == pytest.approx(2.28, abs=0.66)


def test_the_misfit_holds_a_priors_pull():
    problem = toy(lambda z: [z[0]], [5.0], 0.01, [NormalPrior(0, 1)], 1)
    assert solve(problem, Settings("gls")).misfit.by_prior == pytest.approx([25], rel=1e-3)


@pytest.mark.parametrize("method", ["mc_margi", "bmc"])
def test_a_spent_budget(method, monkeypatch):
    monkeypatch.setattr("bmcfit.inference.least_squares.mc_margi.MAX_SAMPLE_VALUES", 100_000)
    monkeypatch.setattr("bmcfit.inference.auto.sampler.MAX_SAMPLE_VALUES", 100_000)
    posterior, _ = solve(Linear(0).problem, Settings(method, precision=1e-5))
    assert "budget was spent" in posterior.faults[0]


def test_data_that_push_past_a_remote_bound():
    problem = toy(lambda z: [z[0]], [-1.0], 1e-3, [NormalPrior(1, 0.01, low=0)], 1)
    assert solve(problem, Settings(accept_misfit=True)).posterior.faults


def test_least_squares_refuses_other_likelihoods():
    problem = Linear(0).problem
    problem.terms[0].gaussian = False
    with pytest.raises(InputError, match="experiment direct"):
        solve(problem, Settings("gls"))


@pytest.mark.parametrize("method", ["gls", "mc_margi"])
@pytest.mark.parametrize("prior", [UniformPrior(0.1, 20), NormalPrior(0.2, 5, low=0)])
def test_a_minimum_where_the_prior_is_zero_is_no_rival(method, prior):
    problem = toy(lambda z: [z[0] ** 2 + z[1]], [9.0], 0.06, [prior, NormalPrior(0, 0.08)], 1)
    posterior, _ = solve(problem, Settings(method))
    assert not posterior.faults
    assert posterior.moments.mean[0] == pytest.approx(3, abs=1e-3)
    assert posterior.moments.covariance[0, 0] ** 0.5 == pytest.approx(0.1 / 6, rel=0.04)


def test_a_second_minimum_within_the_bounds_still_counts():
    problem = toy(lambda z: [z[0] ** 2], [9.0], 0.06, [UniformPrior(-4, 20)], 1)
    assert "second minimum" in solve(problem, Settings("gls")).posterior.faults[0]


@pytest.mark.parametrize(("method", "sampler"), ALL[1:])
def test_a_hopeless_misfit_is_not_sampled_unless_it_is_accepted(method, sampler):
    marginals = [NormalPrior(0, 1), NormalPrior(0, 0.1)]
    problem = toy(lambda z: [z[0] + z[1]] * 20, [2, -2] * 10, 1.0, marginals, 1)
    solution = solve(problem, Settings(method, sampler=sampler))
    assert solution.skipped_sampling
    assert solution.posterior.samples is None
    assert solution.misfit.chi2 == pytest.approx(80)
    assert solution.posterior.statistical[0, 0] == pytest.approx(1 / 21)
    accepted = solve(problem, Settings(method, sampler=sampler, accept_misfit=True)).posterior
    assert accepted.samples is not None
    assert not accepted.faults


def test_a_hopeless_minimum_at_the_priors_centre_does_not_hide_a_good_one():
    def model(z):
        return [np.exp(-(((z[0] - 0.83) / 0.01) ** 2))] * 4

    solution = solve(toy(model, [1.0] * 4, 0.2, [UniformPrior(0, 1)], 1), Settings())
    assert not solution.skipped_sampling


def test_the_papers_table_has_a_limit_of_its_own():
    settings = Settings(sampler="prior", samples=300_000)
    with pytest.raises(InputError, match="limit of 262,144"):
        solve(Linear(0).problem, settings)
