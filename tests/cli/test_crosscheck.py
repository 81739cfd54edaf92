import json

import pytest
from click.testing import CliRunner
from example_study import EXAMPLE

from bmcfit.cli import cli


def crosscheck(*changes, as_json=True):
    options = [word for change in changes for word in ("--set", change)] + ["--json"] * as_json
    done = CliRunner().invoke(cli, ["crosscheck", str(EXAMPLE), *options])
    return done.exit_code, json.loads(done.stdout) if as_json else done.stdout


def test_gls_is_adequate_for_the_example():
    status, answer = crosscheck()
    assert (status, answer["gls_adequate"]) == (0, True)
    solvers = answer["solvers"]
    assert set(solvers) == {"gls", "gls habert", "mc_margi", "bmc"}
    assert solvers["gls habert"]["std"] != solvers["gls"]["std"]
    assert all(solver["seconds"] > 0 for solver in solvers.values())
    assert abs(solvers["gls"]["differences"]["mean"]["size"]) < 0.04
    status, text = crosscheck(as_json=False)
    assert "GLS is adequate" in text
    assert all(name in text for name in solvers)


def test_the_unstated_terms_and_the_evidence_are_checked_too():
    status, answer = crosscheck("model.defect=auto", "unrecognized=auto")
    assert (status, answer["gls_adequate"]) == (0, True)
    gls, bmc = (answer["solvers"][name] for name in ("gls", "bmc"))
    assert gls["log_evidence"] == pytest.approx(bmc["log_evidence"], abs=0.1)


def test_a_bound_through_the_posterior_makes_it_inadequate():
    status, answer = crosscheck("parameters.S0={distribution: uniform, min: 0.8e-4, max: 1.15e-4}")
    assert (status, answer["gls_adequate"]) == (0, False)
    assert "S0" in answer["verdict"]
    gls, bmc = (answer["solvers"][name] for name in ("gls", "bmc"))
    ratio = gls["std"][0] / bmc["std"][0] - 1
    assert gls["differences"]["std"]["size"] == pytest.approx(ratio)


def test_a_refusal_is_part_of_the_answer():
    status, answer = crosscheck("experiments.uttley.likelihood={type: student_t, dof: 4}")
    assert (status, answer["gls_adequate"]) == (0, False)
    assert "normal likelihood" in answer["solvers"]["gls"]["objection"]


def test_there_is_no_verdict_without_bmc():
    status, answer = crosscheck("experiments.uttley.uncertainty=0.1%")
    assert (status, answer["gls_adequate"]) == (3, None)
    assert "chi-square" in answer["verdict"]
