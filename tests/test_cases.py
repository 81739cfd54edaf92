"""Whole decks against answers from least squares, quadrature and sequential Monte Carlo."""

import pytest
from reference_cases import answers, case_deck, misses

import bmcfit
from bmcfit.inference.settings import TREATMENTS

pytestmark = pytest.mark.filterwarnings("ignore:not converged")

LEAST_SQUARES = ["paper", "predict", "bounded", "far-prior", "five-sets", "curved"]


def run(case, **solver):
    overrides = {f"solver.{key}": value for key, value in solver.items()}
    return bmcfit.run(case_deck(case), overrides=overrides, write=False)


def check(result, answer, tolerance):
    assert result.converged, result.faults
    assert {k: v for k, v in misses(result, answer, tolerance).items() if not v < 1} == {}


@pytest.mark.parametrize("variant", [*TREATMENTS, "habert"])
@pytest.mark.parametrize("case", LEAST_SQUARES)
def test_gls(case, variant):
    solver = {"marginalization" if variant == "habert" else "nuisance": variant}
    result = run(case, method="gls", **solver)
    check(result, answers(case)["gls"][variant], 0.002)


@pytest.mark.parametrize("case", ["paper", "bounded", "far-prior", "five-sets"])
def test_mc_margi(case):
    result = run(case, method="mc_margi")
    check(result, answers(case)["mc_margi"]["marginalize"], 0.035)


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize("case", [*LEAST_SQUARES, "two-modes", "rugged", "outlier"])
def test_bmc(case, treatment):
    answer = answers(case)["bmc"][treatment]
    rough = (case, treatment) == ("rugged", "marginalize")
    result = run(case, nuisance=treatment, precision=0.03 if rough else 0.01)
    if rough:
        del answer["skewness"]
    check(result, answer, 0.1 if rough else 0.035)


@pytest.mark.parametrize(("case", "points"), [("tungsten", 300), ("u238-world", 304)])
def test_the_large_cases_can_be_fitted(case, points):
    """BMC on the first is too slow for a test, and the second's data refute it."""
    result = run(case, method="gls", nuisance="fit")
    assert result.converged == (case == "tungsten"), result.faults
    assert result.misfit.points == points


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize("sampler", ["prior", "importance"])
def test_the_papers_samplers(sampler, treatment):
    result = run("paper", sampler=sampler, nuisance=treatment, precision=0.005)
    check(result, answers("paper")["bmc"][treatment], 0.035)


@pytest.mark.parametrize(
    ("case", "solver", "fault"),
    [
        ("far-prior", {"sampler": "prior"}, "collapsed"),
        ("far-prior", {"sampler": "prior", "nuisance": "fix"}, "collapsed"),
        ("two-modes", {"method": "gls"}, "second minimum"),
        ("two-modes", {"method": "gls", "nuisance": "fix"}, "second minimum"),
        ("two-modes", {"method": "mc_margi"}, "second minimum"),
        ("two-modes", {"sampler": "importance", "nuisance": "fit"}, "auto"),
        ("curved", {"sampler": "importance", "samples": 2048}, "auto"),
    ],
)
def test_what_cannot_be_trusted_is_not_converged(case, solver, fault):
    result = run(case, **solver)
    assert not result.converged
    assert fault in result.faults[0]
