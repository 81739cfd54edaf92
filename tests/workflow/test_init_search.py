"""`init --exfor FOLDER`: which sets it finds, takes and leaves, and how it reads them."""

import gzip
import re

import numpy as np
import pytest
import yaml
from endf_cases import write_template
from example_study import command, listing
from exfor_entries import CAPTURE, TOTAL, entry, subentry

import bmcfit
from bmcfit.workflow.starter import selection
from bmcfit.workflow.study import open_study

GOLD = "(79-AU-197(N,G)79-AU-198,,SIG)"
ENERGIES = (30.0, 50.0, 70.0)
TRUE_CAPTURE = np.array([0.45, 0.33, 0.25])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_template(tmp_path / "tape")


def points(number, reaction, values, errors=None, bib=(), energies=ENERGIES, unit="B"):
    """A subentry with `errors` in percent, each one figure or a figure for each point."""
    errors = {"ERR-S": 2.0} if errors is None else errors
    columns = [np.broadcast_to(np.array(each, object), len(values)) for each in errors.values()]
    rows = list(zip(energies, np.round(values, 5).tolist(), *columns, strict=True))
    data = ["EN", "DATA", *errors], ["KEV", unit, *["PER-CENT"] * len(errors)], rows
    code = [f"REACTION   {reaction[:55]}", *([f"{'':11}{reaction[55:]}"] if reaction[55:] else [])]
    return subentry(number, [*code, *bib], data)


def save(path, number, *subentries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(entry(*subentries).replace("99999", str(number)))
    return path


def start(*options, status=0):
    return command("init", "--endf", "tape", "--exfor", "x4", *options, status=status)


def taken(deck="u238.yaml"):
    with open(deck) as file:  # noqa: PTH123
        return [name.partition("_")[2] for name in yaml.safe_load(file)["experiments"]]


def test_entries_are_found_at_any_depth_under_any_name(tmp_path):
    folder = tmp_path / "x4"
    save(folder / "100" / "deep" / "10001.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE))
    save(folder / "b: #1.TXT", 10002, points(2, TOTAL, [13.5, 12.9, 12.4]))
    packed = save(folder / "10003.gz", 10003, points(2, TOTAL, [13.6, 12.8, 12.5]))
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    save(folder / ".git" / "10004.x4", 10004, points(2, TOTAL, [13.4, 12.7, 12.3]))
    save(folder / "10005.x4", 10005, points(2, "(73-TA-181(N,TOT),,SIG)", [11.0, 10.0, 9.0]))
    save(folder / "10006.x4", 10006, points(2, TOTAL, [7.0], energies=[900.0]))
    (folder / "picture.png").write_bytes(bytes(range(256)))
    (folder / "README").write_text("(92-U-238(N,TOT),,SIG) is what we came for")
    report = start("-o", "decks/u238.yaml")
    assert taken("decks/u238.yaml") == ["10001002", "10002002", "10003002"]
    assert "1 of the sets, which have no energy in the range" in report.stdout
    command("check", "decks/u238.yaml")


def test_a_folder_with_no_entry_is_refused(tmp_path):
    (tmp_path / "x4").mkdir()
    assert "holds no EXFOR file" in start(status=2).stderr
    assert listing(tmp_path) == ["tape", "x4"]


def test_a_damaged_entry_is_named_and_the_rest_are_taken(tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE))
    cut = save(tmp_path / "x4" / "b.x4", 10002, points(2, TOTAL, [13.5, 12.9, 12.4]))
    cut.write_text(cut.read_text().partition("ENDDATA")[0])
    assert re.search(r"Warning: cannot read x4/b.x4:\d+: .*cut short", start().stderr)
    assert taken() == ["10001002"]


def test_of_two_copies_of_a_subentry_the_newer_counts(tmp_path):
    old = save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, 2 * TRUE_CAPTURE))
    old.write_text(old.read_text().replace("20260101", "19990101"))
    save(tmp_path / "x4" / "b.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE))
    start()
    (experiment,) = open_study(tmp_path / "u238.yaml").design.experiments
    assert experiment.measurement.value == pytest.approx(TRUE_CAPTURE)


@pytest.mark.parametrize(
    ("reaction", "bib", "reason"),
    [
        (CAPTURE, ["STATUS     (SPSDD,10001002)"], "is superseded by 10001002"),
        (CAPTURE, ["STATUS     (DEP,10001002)"], "derives from 10001002"),
        (CAPTURE.replace("SIG", "SIG,,,EVAL"), [], "is evaluated"),
        (CAPTURE.replace("SIG", "SIG,,,DERIV"), [], "is coded as derived"),
        (CAPTURE.replace("SIG", "SIG,,REL"), [], "bmcfit does not calculate"),
        ("(92-U-238(N,F),,SIG)", [], "has no fission"),
    ],
)
def test_what_is_left_out_is_listed_with_its_reason(reaction, bib, reason, tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE))
    save(tmp_path / "x4" / "b.x4", 10002, points(2, reaction, 1.01 * TRUE_CAPTURE, bib=bib))
    assert re.search(f"Left out: 10002002 .*{reason}", start().stdout)
    assert "# 10002002 " in (tmp_path / "u238.yaml").read_text()
    assert taken() == ["10001002"]


def test_a_copy_under_another_number_is_left_out(tmp_path):
    for number in (10001, 10002):
        path = save(tmp_path / "x4" / f"{number}.x4", number, points(2, CAPTURE, TRUE_CAPTURE))
    path.write_text(path.read_text().replace("A.NONYMOUS", "A.N.OTHER"))
    assert re.search("Left out: 10002002 .*the same data twice", start().stdout)
    assert taken() == ["10001002"]


@pytest.mark.parametrize(
    ("bib", "energies", "count"),
    [
        ([], (35.0, 45.0, 60.0), 1),
        ([], (80.0, 90.0, 100.0), 2),
        (["SAMPLE     A thicker disc"], (35.0, 45.0, 60.0), 2),
        (["METHOD     (ACTIV)"], (35.0, 45.0, 60.0), 2),
    ],
)
def test_two_sets_of_an_entry_are_taken_only_if_it_shows_two_measurements(
    bib, energies, count, tmp_path
):
    second = points(3, CAPTURE, 0.45 * (30 / np.array(energies)) ** 0.68, None, bib, energies)
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE), second)
    start()
    experiments = open_study(tmp_path / "u238.yaml").design.experiments
    assert len(experiments) == count
    assert {each.part_of for each in experiments} == {"nonymous_10001002"}


def test_runs_with_no_uncertainties_give_way_to_their_mean(tmp_path):
    runs = [points(n, CAPTURE, f * TRUE_CAPTURE, {}) for n, f in ((2, 0.99), (3, 1.01))]
    status = ["STATUS     (DEP,10001002)", "           (DEP,10001003)"]
    save(tmp_path / "x4" / "a.x4", 10001, *runs, points(4, CAPTURE, TRUE_CAPTURE, bib=status))
    start()
    assert taken() == ["10001004"]


@pytest.mark.parametrize(
    ("errors", "statistical", "common"),
    [
        # Half of the least variance is common.
        ({"ERR-T": 10.0}, [0.0714] * 3, 0.071),
        ({"ERR-T": [10.0, 20.0, 10.0]}, [0.0714, 0.1873, 0.0714], 0.071),
        ({"ERR-T": 6.0, "ERR-SYS": 5.0}, [0.0332] * 3, 0.05),
        ({"DATA-ERR": 10.0}, [0.0714] * 3, 0.071),
        # Of unknown kind, and too small to hold a typical normalisation.
        ({"DATA-ERR": 2.0}, [0.01428] * 3, 0.05),
        ({"DATA-ERR": 10.0, "MONIT-ERR": 30.0}, [0.0714] * 3, 0.31),
        ({}, [0.05] * 3, 0.1),
        ({"DATA-ERR": [12.0, None, None]}, [0.12] * 3, 0.12),
    ],
)
def test_an_unclear_uncertainty_does_not_average_out(errors, statistical, common, tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE, errors))
    start()
    assert re.search("uncertainty: .*# ASSUMED", (tmp_path / "u238.yaml").read_text())
    design = open_study(tmp_path / "u238.yaml").design
    found = design.experiments[0].measurement.uncertainty / TRUE_CAPTURE
    assert found == pytest.approx(statistical, rel=2e-3)
    assert design.prior.std[-1] == pytest.approx(common)


def test_a_point_that_lacks_the_uncertainty_of_the_others_is_excluded(tmp_path):
    energies = (10.0, 30.0, 40.0, 50.0, 60.0, 70.0)
    errors = {"ERR-S": [2.0, 2.0, None, 2.0, 2.0, 2.0]}
    values = [0.7, 0.45, 0.39, 0.33, 0.28, 0.25]
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, values, errors, energies=energies))
    start()
    (experiment,) = open_study(tmp_path / "u238.yaml").design.experiments
    assert experiment.measurement.value == pytest.approx([0.45, 0.33, 0.28, 0.25])
    assert experiment.measurement.uncertainty == pytest.approx(0.02 * experiment.measurement.value)


def test_inelastic_data_give_an_experiment_for_each_level(tmp_path):
    rows = [[160.0, 45.0, 0.85, 5.0], [190.0, 45.0, 0.95, 5.0], [190.0, 148.0, 0.02, 20.0]]
    data = ["EN", "E-LVL", "DATA", "ERR-S"], ["KEV", "KEV", "B", "PER-CENT"], rows
    bib = ["REACTION   (92-U-238(N,INL)92-U-238,PAR,SIG)"]
    save(tmp_path / "x4" / "a.x4", 10001, subentry(2, bib, data))
    start("--energy-range", "20keV", "200keV")
    experiments = open_study(tmp_path / "u238.yaml").design.experiments
    found = {each.observable.label: each.measurement.value.tolist() for each in experiments}
    assert found == {"inelastic_1": [0.85, 0.95], "inelastic_2": [0.02]}


def write_capture_sets(folder, factors):
    rng = np.random.default_rng(3)
    for number, factor in enumerate(factors, 10001):
        values = factor * TRUE_CAPTURE * (1 + 0.02 * rng.standard_normal(3))
        save(folder / f"{number}.x4", number, points(2, CAPTURE, values))


@pytest.mark.parametrize("factor", [0.5, 1.6, 1000])
def test_a_blunder_is_set_aside_as_a_comment(factor, tmp_path):
    write_capture_sets(tmp_path / "x4", [1.0, 1.02, factor, 0.97])
    assert "nonymous_10003002 is set aside" in start().stderr
    assert taken() == ["10001002", "10002002", "10004002"]
    command("run", "u238.yaml", "--method", "gls")
    text = (tmp_path / "u238.yaml").read_text()
    before, block = text.split("  # nonymous_10003002:")
    restored = before + re.sub("(?m)^  # ", "  ", "  # nonymous_10003002:" + block)
    (tmp_path / "restored.yaml").write_text(restored)
    command("run", "restored.yaml", "--method", "gls", status=3)


def test_nothing_is_set_aside_that_is_named_or_that_only_one_set_contradicts(tmp_path):
    write_capture_sets(tmp_path / "x4", [1.0, 1.02, 2.0])
    assert "will end with status 3" in start("--subentry", "10003002", "-o", "a.yaml").stderr
    assert len(taken("a.yaml")) == 3
    (tmp_path / "x4" / "10002.x4").unlink()
    start()
    assert len(taken()) == 2


@pytest.mark.parametrize(("count", "treatment"), [(1, "marginalize"), (2, "fit")])
def test_systematics_are_fitted_where_measurements_can_be_compared(count, treatment, tmp_path):
    write_capture_sets(tmp_path / "x4", [1.0, 1.02][:count])
    start()
    assert re.search(f"nuisance: {treatment} +# ", (tmp_path / "u238.yaml").read_text())


def test_past_the_limit_the_smallest_sets_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_COUPLED_EXPERIMENTS", 1)
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, [0.46], energies=[30.0]))
    save(tmp_path / "x4" / "b.x4", 10002, points(2, CAPTURE, TRUE_CAPTURE))
    assert "10001002 is past the limit" in start().stdout
    assert taken() == ["10002002"]


def test_a_ratio_to_gold_brings_gold_and_its_capture(tmp_path):
    gold = np.array([0.59, 0.43, 0.35])
    ratio = points(2, f"({CAPTURE}/{GOLD})", 1.1 * TRUE_CAPTURE / gold, unit="NO-DIM")
    derived = points(3, CAPTURE, TRUE_CAPTURE, bib=["STATUS     (DEP,10001002)"])
    save(tmp_path / "x4" / "a.x4", 10001, ratio, derived)
    assert "no data were found on Au-197 capture" in start("-o", "alone.yaml").stdout
    assert taken("alone.yaml") == ["10001003"]
    total = points(3, "(79-AU-197(N,TOT),,SIG)", [13.5, 12.2, 11.6])
    save(tmp_path / "x4" / "b.x4", 10002, points(2, GOLD, gold), total)
    start()
    assert taken() == ["10001002", "10002002"]
    exact = {"unrecognized": False, "model.resonance_scatter": False, "predict.energies": [5e4]}
    capture = bmcfit.run("u238.yaml", method="gls", overrides=exact, write=False).cross_sections
    found = capture["U-238.capture"]
    # The two normalisations of 5% give 7%, which the prior narrows.
    assert 0.04 < found.std[0] / found.mean[0] < 0.075
    assert found.mean[0] == pytest.approx(1.1 * TRUE_CAPTURE[1], abs=found.std[0])


def test_a_natural_sample_brings_the_other_isotopes_and_their_data(tmp_path):
    light, heavy = np.array([0.80, 0.60, 0.50]), np.array([0.78, 0.57, 0.47])
    natural = points(2, "(47-AG-0(N,G),,SIG)", 0.518 * light + 0.482 * heavy)
    save(tmp_path / "x4" / "a.x4", 10001, natural)
    save(tmp_path / "x4" / "b.x4", 10002, points(2, "(47-AG-107(N,G)47-AG-108,,SIG)", light))
    command("init", "--nuclide", "ag109", "--energy-range", "10keV", "80keV", "--exfor", "x4")
    assert taken("ag109.yaml") == ["10001002", "10002002"]
    found = bmcfit.run("ag109.yaml", method="gls", write=False).cross_sections["Ag-109.capture"]
    assert found.mean[2] == pytest.approx(heavy[1], abs=found.std[2])
    assert found.std[2] < 0.25 * heavy[1]


def test_a_natural_sample_is_not_taken_for_a_rare_isotope(tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, "(92-U-0(N,TOT),,SIG)", [13.5, 12.9, 12.4]))
    options = "--nuclide", "U-234", "--energy-range", "10keV", "80keV", "--exfor", "x4"
    report = command("init", *options)
    assert "U-234 is only 0.0054% of its element" in report.stdout
    assert "no data can be used" in report.stderr


def test_only_the_newest_entries_of_a_standard_are_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "_STANDARD_ENTRIES", 2)
    gold = np.array([0.59, 0.43, 0.35])
    ratio = points(2, f"({CAPTURE}/{GOLD})", TRUE_CAPTURE / gold, unit="NO-DIM")
    save(tmp_path / "x4" / "a.x4", 10001, ratio)
    for number, date in enumerate(("5904", "201402", "62", "1988"), 10002):
        path = save(tmp_path / "x4" / f"{number}.x4", number, points(2, GOLD, gold + number % 7e-3))
        path.write_text(path.read_text().replace(",2026)", f",{date})"))
    start()
    assert taken() == ["10001002", "10003002", "10005002"]


def test_a_ratio_is_taken_beside_the_denominator_that_it_derives_from(tmp_path):
    total = np.array([13.5, 12.9, 12.4])
    capture = points(3, CAPTURE, TRUE_CAPTURE, bib=["STATUS     (DEP,10001002)"])
    status = ["STATUS     (DEP,10001003)"]
    ratio = points(4, f"({CAPTURE}/{TOTAL})", TRUE_CAPTURE / total, bib=status, unit="NO-DIM")
    save(tmp_path / "x4" / "a.x4", 10001, points(2, TOTAL, total), capture, ratio)
    start()
    assert taken() == ["10001002", "10001004"]


def test_raw_channels_give_way_to_the_authors_averages(tmp_path):
    energies = np.round(np.geomspace(25, 75, 400), 3)
    raw = points(2, CAPTURE, 0.45 * (30 / energies) ** 0.68, energies=energies)
    averages = points(3, CAPTURE, TRUE_CAPTURE, bib=["STATUS     (DEP,10001002)"])
    save(tmp_path / "x4" / "a.x4", 10001, raw, averages)
    assert "10001002 holds the raw channels of 10001003" in start().stdout
    assert taken() == ["10001003"]


@pytest.mark.parametrize("errors", [{"ERR-S": 1.0}, {"ERR-S": 1.0, "ERR-SYS": 5.0}])
def test_the_systematic_uncertainty_of_an_entry_does_not_average_out_over_its_sets(
    errors, tmp_path
):
    values = [(1 + 0.001 * number) * TRUE_CAPTURE for number in range(4)]
    samples = (
        points(n, CAPTURE, y, errors, [f"SAMPLE     {n} mm"]) for n, y in enumerate(values, 2)
    )
    save(tmp_path / "x4" / "a.x4", 10001, *samples)
    start()
    stated = {"unrecognized": False, "model.resonance_scatter": False, "model.defect": False}
    result = bmcfit.run("u238.yaml", method="gls", overrides=stated, write=False)
    assert (len(result.experiments), len(result.nuisance.names)) == (4, 1)
    capture = result.cross_sections["capture"]
    assert capture.std[1] / capture.mean[1] == pytest.approx(0.05, rel=0.1)


def test_a_total_that_leaves_out_the_monitor_gets_a_typical_one(tmp_path):
    bib = ["ERR-ANALYS (ERR-T) Total error without that of the monitor"]
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE, {"ERR-T": 0.5}, bib))
    start()
    assert open_study(tmp_path / "u238.yaml").design.prior.std[-1] == pytest.approx(0.051)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Statistical, normalization error 8%.", 0.08),
        ("A 12.5 percent systematic error is not in it", 0.13),
        ("Statistics 15%. Normalisation 1%", 0.05),
    ],
)
def test_the_words_of_an_entry_can_raise_its_normalisation(words, expected, tmp_path):
    bib = [f"ERR-ANALYS (ERR-S) {words}"]
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE, None, bib))
    start()
    assert open_study(tmp_path / "u238.yaml").design.prior.std[-1] == pytest.approx(expected)


def test_a_normalisation_of_the_user_leaves_the_entry_its_errors_at_each_point(tmp_path):
    errors = {"ERR-T": [5.0, 13.0, 5.0]}
    save(tmp_path / "x4" / "a.x4", 10001, points(2, CAPTURE, TRUE_CAPTURE, errors))
    start("--normalization", "3%")
    (experiment,) = open_study(tmp_path / "u238.yaml").design.experiments
    assert experiment.measurement.uncertainty / TRUE_CAPTURE == pytest.approx(
        [0.04, 0.1265, 0.04], 1e-3
    )


def test_a_point_that_its_author_printed_twice_is_taken_once(tmp_path):
    for number, energy, value in ((10001, 23.0, 0.5178), (10002, 23.3, 0.518), (10003, 23.0, 0.53)):
        save(
            tmp_path / "x4" / f"{number}.x4", number, points(2, CAPTURE, [value], energies=[energy])
        )
    start()
    assert taken() == ["10001002", "10003002"]


def test_at_most_a_third_of_the_entries_are_set_aside(tmp_path):
    write_capture_sets(tmp_path / "x4", [1.0, 1.01, 0.5, 2.0, 0.99, 1.7])
    assert "the model itself may fail" in start().stderr
    assert len(taken()) == 4


def test_a_sample_of_many_isotopes_is_taken_only_if_it_is_named(tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, "(40-ZR-0(N,TOT),,SIG)", [8.0, 8.5, 8.6]))
    options = "--nuclide", "Zr-91", "--energy-range", "20keV", "300keV", "--exfor", "x4"
    assert "its 5 isotopes" in command("init", *options, "-o", "without.yaml").stdout
    command("init", *options, "--subentry", "10001002")
    assert taken("zr91.yaml") == ["10001002"]


def test_an_isotope_that_only_totals_need_has_no_widths(tmp_path):
    save(tmp_path / "x4" / "a.x4", 10001, points(2, "(92-U-0(N,TOT),,SIG)", [13.5, 12.9, 12.4]))
    start()
    text = (tmp_path / "u238.yaml").read_text()
    assert "U-235.S0" in text
    assert "U-235.Gg0" not in text
    command("run", "u238.yaml", "--method", "gls")
