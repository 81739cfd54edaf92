"""Data that refute their deck, and what `unrecognized: auto` makes of them."""

import json
import re

import numpy as np
import pytest
import yaml
from discrepant import cross_section, deck_for, made_up_set, run
from example_study import command
from reference_cases import case_deck

import bmcfit

PREDICT = {"reactions": ["capture"], "energies": [3e4]}


def exact_set(points=20, error=0.0, **keys):
    """Values that are off by exactly `error`, which may depend on the point."""
    energies = np.geomspace(1e4, 1e5, points)
    values = cross_section("capture", energies, np.zeros(4))
    rows = np.column_stack([energies, values * (1 + error), 0.01 * values]).tolist()
    data = {"columns": ["energy_eV", "xs_b", "stat_b"], "rows": rows}
    return {"observable": "capture", "data": data, "uncertainty": "stat", **keys}


def zigzag(points, size):
    return size * np.resize([1, -1, -1, 1], points)


def clean(count, seed=0):
    random = np.random.default_rng(seed)
    return [made_up_set(random) for _ in range(count)]


@pytest.mark.parametrize(
    ("points", "chi2", "warned", "refuted"),
    [
        (20, 20, False, False),
        (20, 42, True, False),
        (20, 48, False, True),
        (2000, 2400, True, False),
    ],
)
def test_the_whole_chi_square(tmp_path, points, chi2, warned, refuted):
    deck = deck_for(tmp_path, [exact_set(points, zigzag(points, 0.01 * (chi2 / points) ** 0.5))])
    result = run(deck)
    assert result.misfit.chi2 == pytest.approx(chi2, rel=1e-3)
    assert (bool(result.other_warnings), bool(result.faults)) == (warned, refuted)
    assert all("experiment set0" in each for each in result.warnings)
    accepted = run(deck, accept_misfit=True)
    assert accepted.converged
    assert bool(accepted.warnings) == (warned or refuted)


def test_a_set_whose_level_is_off_among_many_points(tmp_path):
    stated = {"normalization": {"value": 1, "uncertainty": 0.01}}
    sets = [exact_set(200 + i, zigzag(200 + i, 0.01) + 0.06 * (i == 2), **stated) for i in range(4)]
    result = run(deck_for(tmp_path, sets))
    assert result.misfit.p_value > 0.1
    assert re.search(r"experiment set2 lies 5\.\d+% above", result.faults[0])


def test_a_small_set_that_scatters_among_many_points(tmp_path):
    sets = [exact_set(1000, zigzag(1000, 0.01)), exact_set(8, zigzag(8, 0.025))]
    result = run(deck_for(tmp_path, sets))
    assert result.misfit.p_value > 0.1
    assert "experiment set1 has a chi-square of 50.0 for 8 points" in result.faults[0]


def test_tilts_among_many_points(tmp_path):
    stated = {"normalization": {"value": 1, "uncertainty": 0.01}}
    tilts = [zigzag(2000, 0.01) + tilt * np.linspace(-1, 1, 2000) for tilt in (0.002, -0.002, 0)]
    result = run(deck_for(tmp_path, [exact_set(2000, tilt, **stated) for tilt in tilts]))
    assert result.misfit.p_value > 0.1
    assert "levels and slopes have a chi-square of 53" in result.faults[0]


def test_a_value_near_the_bound_of_a_vague_prior_refutes_nothing(tmp_path):
    deck = deck_for(tmp_path, clean(1))
    deck["parameters"]["a"] = {"distribution": "uniform", "min": -0.2, "max": 1e5}
    for sections in ({}, {"unrecognized": "auto"}):
        assert run(deck | sections, "bmc").converged


def test_a_prior_that_the_data_refute_is_named(tmp_path):
    deck = deck_for(tmp_path, [exact_set(1, 0.5)])
    assert "the prior of a (3.8 standard" in run(deck).faults[0]


def test_data_that_only_a_value_out_of_bounds_can_fit(tmp_path):
    deck = deck_for(tmp_path, [exact_set(20, 0.1)])
    deck["parameters"]["a"] = {"distribution": "uniform", "min": -0.2, "max": 0.05}
    assert "chi-square" in run(deck, "bmc").faults[0]


def test_one_outlier_loses_its_weight_and_does_not_widen_the_rest(tmp_path):
    sets, outlier = clean(7), made_up_set(np.random.default_rng(9), offset=0.15)
    without = run(deck_for(tmp_path, sets, unrecognized="auto", predict=PREDICT), nuisance="fit")
    deck = deck_for(tmp_path, [*sets, outlier], predict=PREDICT)
    assert "experiment set7 lies" in run(deck).faults[0]
    result = run(deck | {"unrecognized": "auto"}, nuisance="fit")
    assert result.converged
    own, other = (each.cross_sections["capture"] for each in (result, without))
    assert own.mean == pytest.approx(other.mean, abs=0.25 * other.std[0])
    assert own.std == pytest.approx(other.std, rel=0.15)
    assert result.unrecognized.offset[7] == pytest.approx(0.15, abs=0.03)
    assert result.validation.level[7] > 5


@pytest.mark.parametrize("factor", [1.33, 0.75, 0.67, 1000, 0.001])
def test_an_error_of_a_third_is_a_blunder(tmp_path, factor):
    sets = clean(6)
    sets[3]["data"]["rows"] = (np.array(sets[3]["data"]["rows"]) * [1, factor, factor]).tolist()
    result = run(deck_for(tmp_path, sets, unrecognized="auto"))
    assert re.search("^experiment set3 .* too much .* blunder", result.faults[0])


def test_sizes_do_not_depend_on_the_order_the_solver_or_the_treatment(tmp_path):
    random = np.random.default_rng(3)
    sets = [
        made_up_set(random, offset=0.02 * random.normal(), tilt=0.01 * random.normal())
        for _ in range(5)
    ]
    deck = deck_for(tmp_path, sets, {"defect": "auto"}, unrecognized="auto", predict=PREDICT)
    first, sampled = run(deck), run(deck, "bmc", nuisance="fix", seed=4)
    assert np.array(sampled.unrecognized[:3]).tolist() == np.array(first.unrecognized[:3]).tolist()
    turned = run(deck | {"experiments": dict(reversed(deck["experiments"].items()))})
    assert turned.posterior.covariance == pytest.approx(
        first.posterior.covariance, rel=1e-6, abs=1e-12
    )


def test_errors_cover_the_truth_where_sets_hide_their_normalisations(tmp_path):
    pulls, refuted, trials = [], 0, 25
    for seed in range(trials):
        random = np.random.default_rng(seed)
        sets = [made_up_set(random, stated=0.007, offset=0.02 * random.normal()) for _ in range(8)]
        deck = deck_for(tmp_path, sets, predict=PREDICT)
        refuted += not run(deck).converged
        result = run(deck | {"unrecognized": "auto"})
        assert result.converged
        found = result.cross_sections["capture"]
        pulls.append((found.mean - cross_section("capture", found.energy, np.zeros(4))) / found.std)
    assert refuted > 0.8 * trials
    assert np.sqrt(np.mean(np.square(pulls))) == pytest.approx(1, abs=3 / np.sqrt(2 * trials))


def test_the_lines_that_the_message_offers_work(tmp_path):
    sets = [*clean(3), made_up_set(np.random.default_rng(9), offset=0.1)]
    deck = deck_for(tmp_path, sets)
    lines = dict(re.findall(r"`(\w+): (\w+)`", run(deck).faults[0]))
    assert set(lines) == {"unrecognized", "defect"}
    deck["model"]["defect"] = lines["defect"]
    assert run(deck | {"unrecognized": lines["unrecognized"]}).converged
    sets[0]["likelihood"] = {"type": "student_t", "dof": 4}
    fault = run(deck_for(tmp_path, sets), "bmc").faults[0]
    assert "with `unrecognized: false` under set0" in fault
    assert "defect" not in fault


@pytest.mark.parametrize("method", ["gls", "bmc"])
@pytest.mark.parametrize("sections", [{}, {"unrecognized": "auto"}])
def test_validate_gives_what_runs_without_each_set_give(tmp_path, method, sections):
    sets = [*clean(3), made_up_set(np.random.default_rng(9), offset=0.1)]
    deck = deck_for(tmp_path, sets, {"defect": "1%"}, predict=PREDICT, **sections)
    (tmp_path / "deck.yaml").write_text(yaml.safe_dump(deck))
    arguments = ("validate", tmp_path / "deck.yaml", "--method", method)
    found, whole = json.loads(command(*arguments, "--json").stdout)["experiments"], run(deck)
    assert [each["level"] for each in found.values()] == pytest.approx(whole.validation.level)
    rest = run(deck_for(tmp_path, sets[:3], {"defect": "1%"}, predict=PREDICT, **sections))
    expected, tolerance = rest.cross_sections["capture"], 0.01 if method == "gls" else 0.05
    without = found["set3"]["predictions"]["capture at 30 keV"]
    assert without["mean"] == pytest.approx(expected.mean[0], abs=tolerance * expected.std[0])
    assert without["std"] == pytest.approx(expected.std[0], rel=tolerance)
    shift = (rest.posterior.mean[0] - whole.posterior.mean[0]) / whole.posterior.std[0]
    assert found["set3"]["parameters"]["a"]["shift"] == pytest.approx(shift, abs=2 * tolerance)
    if method == "gls" and not sections:
        assert re.search("set3 .* disagrees", command(*arguments).stdout)


def test_validate_needs_an_experiment_and_takes_a_single_one(tmp_path):
    for sets, status in (([], 2), (clean(1), 0)):
        deck = deck_for(tmp_path, sets, {"defect": "auto"}, predict=PREDICT, unrecognized="auto")
        (tmp_path / "deck.yaml").write_text(yaml.safe_dump(deck))
        command("validate", tmp_path / "deck.yaml", "--method", "gls", status=status)


def test_the_worlds_data_on_u238_are_borne_out_with_unrecognized_uncertainties():
    def solved(treatment):
        overrides = {"unrecognized": "auto", "solver.nuisance": treatment}
        return bmcfit.run(case_deck("u238-world"), write=False, method="gls", overrides=overrides)

    cut, joint = solved("marginalize"), solved("fit")
    assert cut.converged and joint.converged
    assert np.abs((cut.multigroup.mean - joint.multigroup.mean) / cut.multigroup.std).max() < 1.5
    assert 0.6 < np.sqrt(np.mean(cut.validation.level**2)) < 1.35


@pytest.mark.parametrize("treatment", ["marginalize", "fit"])
def test_a_result_says_how_far_it_would_move_without_each_set(tmp_path, treatment):
    background = {"background": {"value": 0, "uncertainty": 0.02}}
    random = np.random.default_rng(5)
    sets = [made_up_set(random, stated=0, offset=0.01 * i) | background for i in range(3)]
    whole = run(deck_for(tmp_path, sets), nuisance=treatment)
    rest = run(deck_for(tmp_path, sets[:2]), nuisance=treatment)
    shifts = (rest.posterior.mean - whole.posterior.mean) / whole.posterior.std
    assert whole.budget.without[:, 2] == pytest.approx(shifts, abs=1e-6)
    assert np.abs(shifts).max() > 0.1


def test_a_set_that_is_bad_in_every_way_only_loses_its_weight(tmp_path):
    bad = made_up_set(np.random.default_rng(9), offset=0.12, tilt=0.1, scatter=0.08)
    result = run(deck_for(tmp_path, [*clean(12), bad], unrecognized="auto"))
    assert result.converged
    assert result.validation.chi2[-1] > 100
    assert 0.001 < result.validation.p_value[-1] < 0.1


def relative_std(tmp_path, sets, **sections):
    result = run(deck_for(tmp_path, sets, unrecognized="auto", predict=PREDICT, **sections))
    assert np.abs(result.budget.remainder).max() < 1e-6
    return (result.cross_sections["capture"].std / result.cross_sections["capture"].mean).item()


def test_totals_do_not_vouch_for_a_lone_capture_set(tmp_path):
    random = np.random.default_rng(6)
    capture, *totals = (
        made_up_set(random, kind, stated=0.003) for kind in ["capture"] + 8 * ["total"]
    )
    assert relative_std(tmp_path, [capture, *totals]) > 0.7 * relative_std(tmp_path, [capture])


def test_the_parts_of_one_measurement_do_not_confirm_each_other(tmp_path):
    whole = made_up_set(np.random.default_rng(7), points=40, stated=0) | {"normalization": "N"}
    nuisance = {"N": {"value": 1, "uncertainty": 0.003}}
    rows = whole["data"]["rows"]
    parts = [whole | {"data": whole["data"] | {"rows": rows[i : i + 10]}} for i in range(0, 40, 10)]
    split, single = (relative_std(tmp_path, sets, nuisance=nuisance) for sets in (parts, [whole]))
    assert split == pytest.approx(single, rel=0.15)


def test_a_blunder_in_a_thin_sample_is_judged_by_the_cross_section(tmp_path):
    random = np.random.default_rng(8)
    totals = [made_up_set(random, "total") for _ in range(3)]
    energies = np.geomspace(1e4, 1e5, 10)
    passed = np.exp(-0.01 * cross_section("total", energies, np.zeros(4)))
    data = {"columns": ["energy_eV", "transmission", "uncertainty"]}
    data["rows"] = np.column_stack([energies, passed, 0.001 * passed]).tolist()
    thin = {"observable": "transmission", "data": data, "self_shielding": "corrected"}
    for thickness, is_right in ((0.01, True), (0.005, False), (1e-5, False)):
        result = run(
            deck_for(tmp_path, [*totals, thin | {"thickness": thickness}], unrecognized="auto")
        )
        assert result.converged == is_right


def test_a_background_does_not_share_the_unrecognized_normalisation(tmp_path):
    plain = made_up_set(np.random.default_rng(0), stated=0)
    rows = (np.array(plain["data"]["rows"]) + np.array([0, 5, 0])).tolist()
    raised = plain | {"data": plain["data"] | {"rows": rows}, "background": 5}
    sizes = {"normalization": "2%", "shape": "1%"}
    first, second = (run(deck_for(tmp_path, [s], unrecognized=sizes)) for s in (plain, raised))
    assert second.posterior.covariance == pytest.approx(
        first.posterior.covariance, rel=1e-3, abs=1e-9
    )
