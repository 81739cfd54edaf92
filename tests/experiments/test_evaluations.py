"""Whole evaluations with the urr model: the examples, the manual's decks and reference answers."""

import numpy as np
import pytest
from example_study import ROOT
from markov_chains import run_chains
from reference_cases import answers, case_deck
from scipy.integrate import quad

import bmcfit
from bmcfit.experiments.assemble import assemble
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import solve
from bmcfit.workflow.study import open_study

DECKS = ROOT / "decks"


@pytest.mark.parametrize("name", ["u238-evaluation", "au197", "u235"])
def test_an_example_fits_its_data(name):
    result = bmcfit.run(DECKS / f"{name}.yaml", method="gls", write=False)
    assert result.converged
    assert result.misfit.p_value > 0.05
    assert 0 < result.diagnostics["interpolation_error"] < 1e-3


def test_the_resonance_scatter_alone_explains_the_misfit_of_gold():
    def misfit(has_scatter):
        terms = {"model.resonance_scatter": has_scatter, "model.defect": False}
        overrides = terms | {"unrecognized": False}
        return bmcfit.run(
            DECKS / "au197.yaml", method="gls", overrides=overrides, write=False
        ).misfit

    with pytest.warns(UserWarning):
        assert misfit(False).chi2 == pytest.approx(2607, abs=1)
    assert 0.05 < misfit(True).p_value < 0.95


def test_capture_in_bins_across_the_cusp_is_that_of_adaptive_quadrature():
    design = open_study(DECKS / "u238-evaluation.yaml").design
    problem, bound, kim = assemble(design).problem, design.model, design.experiments[2]
    (reaction,), values = kim.observable.reactions, design.prior.mean[:, None]
    cusp = bound.model.thresholds(reaction)[0]

    def capture(energy):
        stage = bound.model.stage({reaction: np.array([energy])}, bound.fixed, bound.free)
        return stage(values[bound.rows])[0, 0]

    calculated = problem.terms[2].calculated(problem.model(values[bound.rows]), values)[:, 0]
    point = np.searchsorted(kim.measurement.energy_high, cusp)
    low, high = kim.measurement.energy_low[point], kim.measurement.energy_high[point]
    expected = quad(capture, low, high, points=[cusp])[0] / (high - low)
    assert calculated[point] == pytest.approx(
        expected, abs=1e-3 * kim.measurement.uncertainty[point]
    )


@pytest.mark.parametrize("treatment", ["fit", "marginalize"])
def test_bmc_agrees_with_markov_chains(treatment):
    # The deck's own prior leaves Rinf1 a thin tail, which chains this short do not reach.
    study = open_study(DECKS / "u238-evaluation.yaml", ["parameters.Rinf1.uncertainty=0.1"])
    problem = assemble(study.design).problem
    held = Settings(method="gls", nuisance="fit" if treatment == "fit" else "fix")
    start = solve(problem, held).posterior.moments
    expected, errors = run_chains(problem, treatment, start.mean, start.covariance, 128, 500)
    moments = solve(problem, Settings(nuisance=treatment, precision=0.03)).posterior.moments
    found = np.array([moments.mean, np.sqrt(np.diag(moments.covariance))])[:, : problem.n]
    own = np.array([moments.mean_error, moments.std_error])[:, : problem.n]
    assert (np.abs(found - expected) < 4.5 * np.hypot(errors, own)).all()


@pytest.mark.parametrize("treatment", ["fix", "fit", "marginalize", "habert"])
def test_gls_gives_the_reference_answers(treatment):
    deck = case_deck("evaluation")
    answer = answers("evaluation")["gls"][treatment]
    key = "solver.marginalization" if treatment == "habert" else "solver.nuisance"
    result = bmcfit.run(deck, method="gls", overrides={key: treatment}, write=False)
    pairs = [(result.posterior, answer)]
    if treatment != "habert":
        pairs.append((result.multigroup, answer["predict"]))
    for found, expected in pairs:
        assert (np.abs(found.mean - expected["mean"]) < 0.02 * found.std).all()
        np.testing.assert_allclose(found.std, expected["std"], rtol=0.01)
        correlation = found.covariance / np.outer(found.std, found.std)
        np.testing.assert_allclose(correlation, expected["correlation"], atol=0.004)
