"""Metropolis-within-Gibbs on toy elements, whose exact answers come from quadrature."""

import numpy as np
import pytest
from scipy.special import softmax
from toy_element import CENTRE, Element
from toy_problems import pulls

from bmcfit.inference.gibbs import warm_up
from bmcfit.inference.gibbs.transport import QuadraticBasis, Transport
from bmcfit.inference.settings import TREATMENTS, Settings
from bmcfit.inference.solve import solve

KINDS = {"mirrors": (0.15, 0.1), "thin ridges": (0.6, 0.01, 0.1, 0.005)}
"""The arguments of `Element` after the first."""


def sample(element, **settings):
    posterior, _ = solve(element.problem, Settings(accept_misfit=True, **settings))
    assert not posterior.faults
    return posterior


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize("kind", KINDS)
def test_two_isotopes_meet_quadrature(kind, treatment):
    element = Element(2, *KINDS[kind])
    mean, std, between, evidence = element.exact(treatment)
    posterior = sample(element, nuisance=treatment)
    assert "burn_in" in posterior.diagnostics
    assert np.abs(pulls(posterior, mean, std)).max() < 4.5
    assert (posterior.moments.std_error[:4] < 0.01 * std).all()
    if treatment == "marginalize":
        np.testing.assert_allclose(
            posterior.systematic.diagonal() / std**2, between / std**2, atol=0.03
        )
    if treatment != "fix":
        found, error = (posterior.diagnostics[f"log_evidence{end}"] for end in ("", "_error"))
        assert abs(found - evidence) < 4.5 * error < 0.3


def test_the_errors_are_honest_over_seeds():
    element = Element(2, *KINDS["mirrors"])
    mean, std, *_ = element.exact("fit")
    runs = [sample(element, nuisance="fit", seed=seed, precision=0.02) for seed in range(12)]
    ratios = np.array([pulls(posterior, mean, std) for posterior in runs])
    # Of 96 ratios, whose root mean square is itself uncertain by about 0.1.
    assert 0.6 < np.sqrt((ratios**2).mean()) < 1.35


def test_twelve_isotopes_have_each_its_own_share_in_its_mirror():
    """There are 4,096 modes. Without θ and the natural sample, each isotope stands alone."""
    element = Element(12, *KINDS["mirrors"], natural_noise=1e6)
    a = np.linspace(-3, 3, 601)
    misfit = (element.measured[:12, None] - a**2) ** 2 / (0.15**2 + 0.1**2)
    weights = softmax(-0.5 * (misfit + (a - CENTRE) ** 2), axis=1)
    mean = weights @ a
    moments = sample(element, nuisance="fix", precision=0.02).moments
    assert np.abs((moments.mean[:24:2] - mean) / moments.mean_error[:24:2]).max() < 4.5
    correlation = moments.covariance[:24:2, :24:2] / np.sqrt(
        np.outer(*[weights @ a**2 - mean**2] * 2)
    )
    np.testing.assert_allclose(correlation, np.eye(12), atol=0.06)


def test_isotopes_that_only_a_natural_sample_fixes_are_left_to_importance_sampling():
    element = Element(2, 0.6, 2.0, natural_noise=0.01)
    mean, std, *_ = element.exact("fix")
    posterior = sample(element, nuisance="fix")
    assert "pivot_efficiency" in posterior.diagnostics
    assert np.abs(pulls(posterior, mean, std)).max() < 4.5


def test_chains_whose_scouts_stay_stuck_are_not_used(monkeypatch):
    monkeypatch.setattr(warm_up, "stuck", lambda *arguments: np.ones(10))
    assert "burn_in" not in sample(Element(2, *KINDS["mirrors"]), precision=0.05).diagnostics


def test_a_given_number_of_samples_ends_the_run_with_the_errors_that_it_has():
    element = Element(2, *KINDS["mirrors"])
    posterior = sample(element, samples=4096)
    assert 4096 <= posterior.diagnostics["histories"] <= 2 * 4096
    assert np.abs(pulls(posterior, *element.exact("marginalize")[:2])).max() < 4.5


def test_the_order_in_which_work_is_shared_out_changes_nothing():
    problem, settings = Element(3, *KINDS["mirrors"]).problem, Settings(precision=0.03)

    def backwards(function, items):
        return [function(item) for item in items[::-1]][::-1]

    alone, shared = (solve(problem, settings, share=share)[0] for share in (None, backwards))
    np.testing.assert_array_equal(alone.moments.covariance, shared.moments.covariance)
    assert alone.diagnostics == shared.diagnostics


def test_a_transport_map_draws_from_the_density_that_it_states():
    """Weighted by p/q, draws from two curved components give the mass and moments of any p."""
    random, limits = np.random.default_rng(0), np.array([-9.0, 9.0])[:, None, None].repeat(3, 1)
    c, first, noise = random.normal(size=(3, 20_000))
    sets = [
        np.array([c + side, first + side, 0.2 * first**2 + 0.3 * c + noise]) for side in (-1, 1)
    ]
    terms = [QuadraticBasis.of(limits, v, float).terms for v in sets]
    products = np.array([each @ each.T / each.shape[1] for each in terms])
    transport = Transport(products, np.array([0.3, 0.7]), limits, given=1)

    old = np.full((3, 200_000), 0.5)
    drawn = transport.draw(old, random)
    new = np.vstack([old[:1], drawn.y])
    np.testing.assert_allclose(transport.log_density(new), drawn.log_density, atol=2e-3)
    np.testing.assert_allclose(transport.log_density(old), drawn.log_reverse, atol=2e-3)
    weights = np.exp(-0.5 * (drawn.y**2).sum(0) - drawn.log_density)
    for weighted, exact in (
        (weights, 1),
        (weights * drawn.y[0], 0),
        (weights * drawn.y[1] ** 2, 1),
    ):
        assert abs(weighted.mean() - exact) < 4.5 * weighted.std() / np.sqrt(len(weights))
