import itertools
import json

import numpy as np
import pytest
from example_study import command, write_deck

import bmcfit
from bmcfit.results import storage
from bmcfit.results.comparison.compare import Tolerances, compare

GROUPS = {"predict.groups": ["25 keV", "50 keV", "100 keV"], "predict.weight": "1/E"}


@pytest.fixture(scope="module")
def deck(tmp_path_factory):
    return write_deck(tmp_path_factory.mktemp("compared"))


def run(deck, method="bmc", seed=0, **overrides):
    return bmcfit.run(deck, write=False, method=method, seed=seed, overrides=GROUPS | overrides)


@pytest.fixture(scope="module")
def seeds(deck):
    return [run(deck, seed=seed) for seed in range(21)]


@pytest.fixture(scope="module")
def gls(deck):
    return run(deck, "gls")


def altered(result, part, change):
    """The result with `change(record)` made to the fields of one of its records."""
    if part == "total":
        section = result.cross_sections[part]
        return result._replace(cross_sections={part: section._replace(**change(section))})
    record = getattr(result, part)
    return result._replace(**{part: record._replace(**change(record))})


def shift(amount):
    return lambda record: {"mean": record.mean + [amount, 0] * record.std}


def widen(factor):
    scale = np.array([factor, 1])
    return lambda r: {"std": r.std * scale, "covariance": r.covariance * np.outer(scale, scale)}


def test_seeds_alone_rarely_raise_an_alarm(seeds):
    alarms = [not compare(a, b, Tolerances()).agree for a, b in itertools.combinations(seeds, 2)]
    assert len(alarms) == 210
    assert sum(alarms) <= 2


@pytest.mark.parametrize("part", ["posterior", "total", "multigroup"])
@pytest.mark.parametrize(("kind", "change"), [("mean", shift(0.1)), ("std", widen(1.1))])
def test_a_tenth_is_caught_whatever_the_seeds(seeds, part, kind, change):
    for a, b in itertools.pairwise(seeds):
        worst = compare(a, altered(b, part, change), Tolerances()).differences[0]
        assert worst.kind == kind
        assert worst.difference == pytest.approx(0.1, abs=0.06)


@pytest.mark.parametrize("part", ["posterior", "nuisance", "total", "multigroup"])
def test_results_with_no_sampling_get_a_tight_tolerance(gls, part):
    for change in (shift, lambda amount: widen(1 + amount)):
        assert not compare(gls, altered(gls, part, change(1e-3)), Tolerances()).agree
        assert compare(gls, altered(gls, part, change(1e-6)), Tolerances()).agree
        assert not compare(gls, altered(gls, part, change(1e-12)), Tolerances(exact=True)).agree


@pytest.mark.parametrize(
    ("part", "field", "kind"),
    [
        ("posterior", "correlation", "correlation"),
        ("posterior", "covariance", "covariance"),
        ("posterior", "covariance_systematic", "systematic covariance"),
        ("posterior", "quantiles", "quantile"),
        ("nuisance", "cross_covariance", "correlation"),
        ("total", "covariance", "covariance"),
        ("multigroup", "quantiles", "quantile"),
    ],
)
def test_every_kind_of_quantity_is_compared(gls, part, field, kind):
    other = altered(gls, part, lambda record: {field: getattr(record, field) * 1.01})
    assert {each.kind for each in compare(gls, other, Tolerances()).differences} == {kind}


def test_a_tolerance_that_is_given_is_the_whole_allowance(gls, seeds):
    moved = altered(gls, "posterior", shift(0.05))
    assert compare(gls, moved, Tolerances(mean=0.051)).agree
    assert not compare(gls, moved, Tolerances(mean=0.049, std=1, correlation=1)).agree
    assert not compare(seeds[0], seeds[1], Tolerances(mean=1e-9)).agree


def test_parameters_are_matched_by_name(deck, gls):
    priors = {"S1": 2.17e-4, "S0": 1.29e-4}
    parameters = {name: {"value": value, "uncertainty": "10%"} for name, value in priors.items()}
    swapped = run(deck, "gls", parameters=parameters | {"Rinf0": -0.1})
    assert swapped.parameters.names == ("S1", "S0")
    assert compare(gls, swapped, Tolerances()).agree


def test_what_never_passes_as_equal(deck, gls, seeds):
    loose = Tolerances(1e9, 1e9, 1e9)
    nan = altered(gls, "posterior", shift(np.nan))
    vague = altered(seeds[0], "posterior", lambda r: {"mean_error": r.mean_error + np.inf})
    unconverged = gls._replace(converged=False)
    fewer = run(deck, "gls", **{"parameters.S1": 2.2e-4})
    for a, b, problem in [
        (nan, nan, "A holds NaN or infinity in /posterior/mean"),
        (seeds[1], vague, "B holds NaN or infinity in /posterior/mean_error"),
        (unconverged, unconverged, "A did not converge"),
        (fewer, gls, "only B has the parameter S1"),
        (gls, gls._replace(cross_sections={}), "only A has the prediction total at 25 keV"),
    ]:
        comparison = compare(a, b, loose)
        assert not comparison.agree
        assert comparison.problems[0].startswith(problem)


@pytest.mark.parametrize("method", ["mc_margi", "bmc"])
@pytest.mark.parametrize("treatment", ["marginalize", "fit", "fix"])
def test_every_solver_stores_the_errors_that_comparing_needs(deck, method, treatment):
    a, b = (run(deck, method, seed, **{"solver.nuisance": treatment}) for seed in (1, 2))
    assert compare(a, b, Tolerances()).agree
    assert not compare(a, b, Tolerances(exact=True)).agree


def test_quantities_that_do_not_vary_are_compared_too(deck):
    fixed = run(deck, **{"solver.nuisance": "fix"})
    moved = altered(fixed, "nuisance", lambda record: {"mean": record.mean + 1e-6})
    assert not compare(fixed, moved, Tolerances()).agree


UNSTATED = {"model.defect": "auto", "unrecognized": "auto"}


def test_seeds_agree_on_the_unstated_terms(deck):
    results = [run(deck, seed=seed, **UNSTATED) for seed in range(6)]
    alarms = [not compare(a, b, Tolerances()).agree for a, b in itertools.combinations(results, 2)]
    assert sum(alarms) <= 1
    moved = altered(results[1], "defect", lambda d: {"curve": d.curve + 0.15 * d.curve_std})
    worst = compare(results[0], moved, Tolerances()).differences[0]
    assert worst.quantity.startswith("the defect of total at")


@pytest.mark.parametrize(
    ("part", "field", "quantity"),
    [
        ("defect", "curve", "the defect of total at"),
        ("defect", "curve_std", "the defect of total at"),
        ("defect", "size", "the prior of the defect of total"),
        ("unrecognized", "shape", "the unrecognized shape of uttley"),
    ],
)
def test_a_changed_defect_or_size_is_caught(deck, part, field, quantity):
    a = run(deck, "gls", **UNSTATED)
    b, c = (
        altered(a, part, lambda record, f=factor: {field: getattr(record, field) * f})
        for factor in (1.1, 1 + 1e-12)
    )
    assert compare(a, b, Tolerances()).differences[0].quantity.startswith(quantity)
    assert compare(a, c, Tolerances()).agree
    assert not compare(a, c, Tolerances(exact=True)).agree
    assert not compare(a, a._replace(**{part: None}), Tolerances(exact=True)).agree


def test_a_defect_on_one_side_never_passes(deck, gls):
    comparison = compare(gls, run(deck, "gls", **UNSTATED), Tolerances(1e9, 1e9, 1e9))
    assert comparison.problems == ("only B has a defect of the model",)


def test_what_an_older_result_lacks_is_no_difference(gls):
    exact = Tolerances(exact=True)
    older = altered(gls, "budget", lambda _: {"without": None})
    older = older._replace(validation=None, gls_fit_predictions=None)
    assert compare(older, gls, exact).agree and compare(gls, older, exact).agree
    moved = altered(gls, "validation", lambda record: {"offset": record.offset + 1e-9})
    assert not compare(gls, moved, exact).agree


def test_a_fit_that_lies_out_of_bounds_does_not_spoil_the_answer(gls):
    beside = altered(gls, "gls_fit_predictions", lambda record: {"mean": record.mean * np.nan})
    assert compare(beside, beside, Tolerances(exact=True)).agree


def test_an_uncertainty_that_follows_the_fit_is_not_given_as_a_cause(deck):
    extra = {"experiments.uttley.extra_uncertainty": "1%"}
    a, b = run(deck, "gls", **extra), run(deck, "gls", **extra, **{"model.defect": "5%"})
    assert (a.experiments["uttley"].uncertainty != b.experiments["uttley"].uncertainty).any()
    assert compare(a, b, Tolerances()).changes == ("model.defect: (none) -> 5%",)


def test_the_command_lists_the_largest_differences_and_their_causes(tmp_path):
    deck = write_deck(tmp_path)
    a, b, table = tmp_path / "a.h5", tmp_path / "b.h5", tmp_path / "total.csv"
    command("run", deck, "--method", "gls", "-o", a)
    table.write_text(table.read_text().replace("45,13.25", "45,13.35"))
    command("run", deck, "--method", "gls", "-o", b, "--set", "nuisance.norm.uncertainty=2%")

    report = command("compare", a, b, status=1).stdout
    assert "nuisance.norm.uncertainty: 1% -> 2%" in report
    assert "data of uttley: the value of 1 point changed, first at 45 keV" in report
    (pair,) = json.loads(command("compare", a, b, "--json", status=1).stdout)["pairs"]
    excess = [abs(each["difference"]) / each["allowed"] for each in pair["differences"]]
    assert excess == sorted(excess, reverse=True)
    command("compare", a, b, "--tolerance", 2)
    command("compare", a, a, "--exact")
    command("compare", a, b, "--tolerance", "nan", status=2)


def test_folders(tmp_path, gls):
    a, b = tmp_path / "a", tmp_path / "b"
    for folder in (a, b):
        (folder / "deep").mkdir(parents=True)
    command("compare", a, b, status=2)
    for path in (a / "one.h5", b / "one.h5", a / "deep" / "two.h5"):
        path.write_bytes(storage.encode(gls))
    assert "two.h5 is missing" in command("compare", a, b, status=1).stdout
    assert "two.h5 is missing" in command("compare", b, a, status=1).stdout
    (b / "deep" / "two.h5").write_bytes(storage.encode(gls)[:999])
    assert "1 of 2 results agree" in command("compare", a, b, status=2).stdout
    (b / "deep" / "two.h5").write_bytes(storage.encode(gls))
    assert "2 of 2 results agree" in command("compare", a, b).stdout
    command("compare", a, b / "one.h5", status=2)
