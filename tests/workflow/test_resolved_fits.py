"""Fits of made-up resonances: the search for minima, the three solvers, and the stored result."""

import json
import re

import numpy as np
import pytest
from example_study import command
from made_up_resonances import made_up
from resolved_cases import study_of_deck

import bmcfit
from bmcfit.experiments.assemble import assemble
from bmcfit.experiments.resonances import panel_choice
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.problem import Run

pytestmark = pytest.mark.filterwarnings("ignore:not converged")
FIT = {"solver.method": "gls", "solver.nuisance": "fit"}


def pulls(result, truth):
    named = [truth[name] for name in result.parameters.names]
    return (result.posterior.mean - named) / result.posterior.std


@pytest.mark.parametrize(("offset", "std"), [(0.4, 0.15), (-0.45, 0.2), (0.8, 0.4)])
def test_a_start_that_is_some_widths_off_converges(tmp_path, offset, std):
    # The level is 0.15 eV wide in the data.
    deck, truth = made_up(tmp_path, ["plain"], 1, truth={"E@12": 12 + offset}, reach=std)
    result = bmcfit.run(deck, overrides=FIT)
    assert result.converged
    assert np.abs(pulls(result, truth)).max() < 3.5


def test_a_level_far_outside_its_prior_is_found_and_reported(tmp_path):
    deck, _ = made_up(tmp_path, ["plain"], 1, truth={"E@12": 12.4}, reach=0.01)
    result = bmcfit.run(deck, overrides=FIT)
    assert result.posterior.mean[0] == pytest.approx(12.4, abs=0.005)
    assert "the prior of E@12" in result.faults[0]


def test_both_orders_of_a_doublet_keep_their_shares(tmp_path):
    truth = {"E@20": 20.2, "E@20.14": 19.95, "Gn@20": 1e-3, "Gn@20.14": 1.6e-3}
    deck, truth = made_up(tmp_path, ["doublet"], 2, truth=truth, noise=0.001, reach=0.15)
    assert "a second minimum holds" in bmcfit.run(deck, overrides=FIT).faults[0]
    result = bmcfit.run(deck, overrides=FIT | {"solver.method": "bmc", "solver.precision": 0.05})
    assert result.converged

    # Laplace's masses, from plain fits that start at the truth and at its mirror.
    problem = assemble(study_of_deck(deck).design).problem
    density = PosteriorDensity(problem, problem.prior, "fit", Run())
    mirror = truth | {"E@20": 19.95, "E@20.14": 20.2, "Gn@20": 2.7e-3, "Gn@20.14": 6e-4}
    starts = np.array([[each[name] for each in (truth, mirror)] for name in problem.names])
    masses = minimise(density, problem.prior.latent(starts), density.free, 1e-6).log_mass()
    values, _, weights, _ = result.samples
    share = weights @ (values[:, 0] > values[:, 3]) / weights.sum()
    assert share == pytest.approx(1 / (1 + np.exp(masses[1] - masses[0])), rel=0.1)


def test_a_wide_prior_on_the_energy_scale(tmp_path):
    scale = {"value": 1, "uncertainty": 0.01}
    deck, _ = made_up(
        tmp_path, ["plain"], 3, truth={"foil.energy_scale": 1.025}, reach=1e-3, energy_scale=scale
    )
    result = bmcfit.run(deck, overrides=FIT)
    assert result.converged
    assert result.nuisance.mean[-1] == pytest.approx(1.025, abs=4 * result.nuisance.std[-1])


def by_quadrature(deck, treatment):
    """The moments (2, n) of a weak level's two parameters, with a normalisation."""
    problem = assemble(study_of_deck(deck).design).problem
    density = PosteriorDensity(problem, problem.prior, "fit", Run())
    axes = np.linspace(-4.5, 4.5, 91), np.linspace(-4.5, 4.5, 25), np.linspace(-4.5, 4.5, 25)
    w = np.array(np.meshgrid(*axes, indexing="ij"))
    log_density, values = density.log_density(w.reshape(3, -1))
    weights = np.exp(log_density - log_density.max()).reshape(w.shape[1:])
    if treatment == "marginalize":
        weights *= np.exp(-0.5 * axes[2] ** 2) / weights.sum((0, 1))
    weights = weights.ravel() / weights.sum()
    mean = values[:2] @ weights
    return mean, np.sqrt((values[:2] - mean[:, None]) ** 2 @ weights)


@pytest.mark.parametrize(("treatment", "seed"), [("fit", 0), ("marginalize", 4)])
def test_bmc_meets_quadrature_for_a_barely_visible_level(tmp_path, treatment, seed):
    deck, _ = made_up(tmp_path, ["weak"], seed, normalization={"value": 1, "uncertainty": "0.1%"})
    result = bmcfit.run(deck, overrides={"solver.nuisance": treatment, "solver.precision": 0.02})
    (mean, std), found = by_quadrature(deck, treatment), result.posterior
    assert result.converged
    assert (np.abs(found.mean - mean) < 4 * found.mean_error).all()
    assert (np.abs(found.std - std) < 4 * found.std_error).all()
    # One normal distribution would not have done.
    assert np.abs(result.gls_fit.std / std - 1).max() > 0.15


def test_gls_reports_a_level_that_could_be_at_either_of_two_dips(tmp_path):
    deck, _ = made_up(tmp_path, ["weak"], 0, truth={"E@16": 15.75, "Gn@16": 6e-6}, noise=0.001)
    rows = np.array(deck["experiments"]["foil"]["data"]["rows"])
    rows[:, 1] = np.minimum(rows[:, 1], rows[::-1, 1])
    deck["experiments"]["foil"]["data"]["rows"] = rows.tolist()
    result = bmcfit.run(deck, overrides=FIT | {"solver.accept_misfit": True})
    assert "a second minimum holds" in result.faults[0]
    assert "E@16" in result.faults[0]


def test_the_three_solvers_agree_on_a_plain_level(tmp_path):
    deck, _ = made_up(
        tmp_path, ["plain"], 5, noise=0.002, temperature={"value": "300 K", "uncertainty": "5 K"}
    )
    deck["predict"] = {"reactions": ["capture"], "groups": [10, 12, 14], "temperature": "600 K"}
    gls, *sampled = (bmcfit.run(deck, method=each) for each in ("gls", "mc_margi", "bmc"))
    for result in sampled:
        assert result.converged
        for found, normal in (
            (result.posterior, gls.posterior),
            (result.multigroup, gls.multigroup),
        ):
            assert (np.abs(found.mean - normal.mean) < 0.04 * normal.std).all()
            np.testing.assert_allclose(found.std, normal.std, rtol=0.03)
    (tmp_path / "deck.yaml").write_text(json.dumps(deck))
    assert "mc_margi" in command("crosscheck", tmp_path / "deck.yaml").output.lower()


@pytest.mark.parametrize(
    "keys",
    [
        {"bins": np.linspace(10.99, 13.01, 21).tolist()},
        {"likelihood": {"type": "student_t", "dof": 4}},
        {"extra_uncertainty": "0.5%"},
        {"unrecognized": "auto"},
        {
            "background_shape": {
                "type": "power",
                "power": -0.5,
                "reference": 12,
                "amplitude": {"value": 0, "uncertainty": 0.01},
            }
        },
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_effects_likelihoods_and_bins_apply(tmp_path, keys):
    deck, truth = made_up(tmp_path, ["plain"], 6)
    deck["experiments"]["foil"] |= keys
    result = bmcfit.run(deck, overrides={"solver.precision": 0.05})
    assert result.converged
    assert np.abs(pulls(result, truth)).max() < 3


def test_a_missing_level_is_a_misfit(tmp_path):
    deck, _ = made_up(tmp_path, ["doublet"], 7, truth={"E@20": 19.8, "E@20.14": 20.3})
    deck["parameters"] = {"E@20.14": 30, "Gn@20.14": 1e-9, "Gg@20.14": 0.08}
    assert "the data disagree" in bmcfit.run(deck).faults[0]


def test_a_missing_level_is_not_hidden_by_many_points_that_fit(tmp_path):
    deck, _ = made_up(tmp_path, ["plain"], 7, points=3000)
    rows = np.array(deck["experiments"]["foil"]["data"]["rows"])
    assert bmcfit.run(deck, overrides=FIT).converged
    rows[:, 1] -= 0.02 * np.exp(-(((rows[:, 0] - 12.8) / 0.02) ** 2))
    deck["experiments"]["foil"]["data"]["rows"] = rows.tolist()
    result = bmcfit.run(deck, overrides=FIT)
    assert result.misfit.chi2 < 1.1 * len(rows)
    assert re.search(r"miss the fit together.* below from 12\.7", result.faults[0])


def test_a_refuted_prior_is_not_hidden_either(tmp_path):
    deck, _ = made_up(tmp_path, ["plain"], 7, truth={"E@12": 12.06}, points=2000, reach=0.01)
    (fault,) = bmcfit.run(deck, overrides=FIT).faults
    assert "over 5 standard deviations from the prior of E@12" in fault


def test_panels_that_are_too_wide_are_halved_or_reported(tmp_path, monkeypatch):
    deck, _ = made_up(tmp_path, ["plain"], 8, noise=1e-5)
    right = bmcfit.run(deck, overrides=FIT)
    assert right.converged
    assert 0 < right.diagnostics["interpolation_error"] < 0.01
    monkeypatch.setattr(panel_choice, "_LARGEST_TAIL", np.inf)
    monkeypatch.setattr(panel_choice, "_POLE_DISTANCE", 0.0)
    assert "panels" in bmcfit.run(deck, overrides=FIT).faults[0]


def test_a_result_runs_again_from_itself(tmp_path):
    deck, _ = made_up(tmp_path, ["plain"], 9)
    first = bmcfit.run(deck, tmp_path / "first.h5", method="gls")
    (tmp_path / "levels.csv").unlink()
    again = bmcfit.run(tmp_path / "first.h5", tmp_path / "again.h5")
    np.testing.assert_array_equal(again.posterior.covariance, first.posterior.covariance)
