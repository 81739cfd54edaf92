"""The derivatives of a likelihood that spans experiments, and those by the parameters alone."""

import made_up
import numpy as np
import pytest

from bmcfit.experiments.discrepancy import joint_term
from bmcfit.experiments.reweighting import reweighted
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.problem import Run
from bmcfit.workflow.study import open_study, prepare


def test_variables_that_move_one_some_or_all_experiments(tmp_path, monkeypatch):
    deck = made_up.many_experiments(5, nuclides=2)
    deck["model"]["defect"] = {"size": "2%"}
    deck["nuisance"] = {name: {"value": 1, "uncertainty": "2%"} for name in ("near", "far")}
    for index, name in [(0, "far"), (1, "near"), (3, "near"), (4, "far")]:
        deck["experiments"][f"set{index}"]["normalization"] = name
    study = open_study(made_up.write(tmp_path, deck))
    problem = reweighted(prepare(study), study.design.prior.mean, "fit").problem
    (coupling,), std = problem.couplings, problem.prior.std
    values = problem.prior.draw(5, 0)
    monkeypatch.setattr(joint_term, "_VALUES_AT_ONCE", 4000)
    found = coupling.expand(*problem.model.linearise(values[problem.model_rows]), values)

    def at(function, values):
        return function(problem.model(values[problem.model_rows]), values)

    def slopes(function):
        """By each variable, in units of its prior's standard deviation."""
        steps = 1e-4 * np.diag(std)[coupling.rows, :, None]
        return np.array([at(function, values + h) - at(function, values - h) for h in steps]) / 2e-4

    assert sorted(coupling.rows) == list(range(len(std)))
    assert found.log_likelihood == pytest.approx(at(coupling.log_likelihood, values))
    scale, jacobian = std[coupling.rows, None], slopes(coupling.residuals)
    assert found.gradient * scale == pytest.approx(slopes(coupling.log_likelihood), 1e-5, 1e-5)
    information = np.einsum("irb,rs,jsb->ijb", jacobian, coupling._precision, jacobian)
    assert found.information * scale * scale[:, None] == pytest.approx(information, 1e-5, 1e-5)


@pytest.mark.parametrize("kind", [*made_up.KINDS, "defect"])
def test_derivatives_by_the_parameters_alone_are_a_part_of_all(tmp_path, kind):
    deck = made_up.one_experiment("correlated" if kind == "defect" else kind, 400)
    if kind == "defect":
        deck["model"]["defect"] = {"size": "2%"}
    moved = {"S1", "extra"} & deck["parameters"].keys()
    deck["nuisance"] = {name: deck["parameters"].pop(name) for name in sorted(moved)}
    study = open_study(made_up.write(tmp_path, deck))
    problem = reweighted(prepare(study), study.design.prior.mean, "fit").problem
    density, n = PosteriorDensity(problem, problem.prior, "marginalize", Run()), problem.n
    values = problem.prior.draw(3, 0)
    part, whole = density.expand_likelihood(values, n), density.expand_likelihood(values)
    assert part.log_likelihood == pytest.approx(whole.log_likelihood, 1e-9)
    assert part.gradient == pytest.approx(whole.gradient[:n], 1e-9)
    assert part.information == pytest.approx(whole.information[:n, :n], 1e-9)
