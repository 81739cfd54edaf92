"""The stand-in for partial cross sections, against the model and against its own differences."""

import numpy as np
import pytest
from reference_cases import case_deck

from bmcfit.inference.stand_in import TRAINING_RUNS, has_stand_in
from bmcfit.workflow.study import open_study, prepare


def stage_and_draws(name, count, seed):
    problem = prepare(open_study(case_deck(name))).problem
    rows = problem.model_rows
    latent = 0.5 * np.random.default_rng(seed).standard_normal((len(problem.names), count))
    return problem.model, problem.prior.values(latent)[rows], problem.prior.low[rows] >= 0


@pytest.mark.parametrize("name", ["evaluation", "tungsten"])
@pytest.mark.parametrize(("runs", "tolerance"), [*zip(TRAINING_RUNS, (3e-4, 1e-4), strict=True)])
def test_it_follows_the_model_on_sets_that_it_has_not_seen(name, runs, tolerance):
    model, values, is_positive = stage_and_draws(name, runs + 200, 0)
    cheap = model.stand_in(values[:, :runs], is_positive)
    exact = model(values[:, runs:])
    errors = (cheap(values[:, runs:]) - exact) / np.maximum(np.abs(exact), 1e-3)
    assert 0 < np.sqrt(np.mean(errors**2)) < tolerance
    assert not has_stand_in(cheap)


@pytest.mark.parametrize("reach", [1, 12])
def test_its_derivatives_are_its_own_within_and_beyond_the_fitted_range(reach, monkeypatch):
    # Differences need more digits than single precision has.
    monkeypatch.setattr("bmcfit.models.urr.ridge._PRECISION", np.float64)
    model, values, is_positive = stage_and_draws("evaluation", 300, 1)
    cheap, centre = model.stand_in(values, is_positive), values.mean(1, keepdims=True)
    points = np.where(
        is_positive[:, None], centre * np.abs(values / centre) ** reach, reach * values
    )[:, :6]
    outputs, jacobian = cheap.linearise(points)
    np.testing.assert_allclose(outputs, cheap(points), rtol=1e-12)
    for row, slopes in enumerate(jacobian):
        step = np.zeros_like(points)
        step[row] = 1e-6 * np.abs(points[row])
        differences = (cheap(points + step) - cheap(points - step)) / 2
        np.testing.assert_allclose(
            slopes * step[row], differences, rtol=1e-4, atol=1e-12 * outputs.max()
        )


@pytest.mark.parametrize("runs", TRAINING_RUNS)
def test_single_precision_keeps_six_digits_of_it_and_five_of_its_derivatives(runs, monkeypatch):
    model, values, is_positive = stage_and_draws("evaluation", runs, 4)
    outputs, jacobian = model.stand_in(values, is_positive).linearise(values[:, :100])
    monkeypatch.setattr("bmcfit.models.urr.ridge._PRECISION", np.float64)
    double, slopes = model.stand_in(values, is_positive).linearise(values[:, :100])
    np.testing.assert_allclose(outputs, double, rtol=1e-6)
    changes = values.std(1)[:, None, None] * np.abs([jacobian - slopes, slopes])
    assert (changes[0] <= 1e-5 * changes[1].max(0)).all()


@pytest.mark.parametrize("name", ["evaluation", "tungsten"])
def test_the_states_on_which_it_is_fitted_add_up_to_the_model(name):
    model, values, _ = stage_and_draws(name, 20, 5)
    for kernel, _, by_state, inputs in (part for part in model.parts if part.by_state):
        exact = kernel.evaluate(values[inputs])
        np.testing.assert_allclose(by_state(values[inputs]).sum(0), exact, rtol=1e-6)


def test_it_is_finite_wherever_a_prior_can_reach():
    model, values, is_positive = stage_and_draws("evaluation", 300, 2)
    wild = values[:, :50] * np.random.default_rng(3).choice([0, 1, 1e5], values[:, :50].shape)
    assert np.isfinite(model.stand_in(values, is_positive)(wild)).all()


def test_totals_need_none():
    assert not has_stand_in(stage_and_draws("paper", 1, 0)[0])
