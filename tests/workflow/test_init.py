import re

import numpy as np
import pytest
import yaml
from endf_cases import CASES, fit, write_template
from example_study import ROOT, command, listing
from exfor_entries import TOTAL, entry, subentry
from reference_cases import physics_reference

import bmcfit
from bmcfit.experiments import reader
from bmcfit.workflow.study import open_study

EXAMPLES = [path.stem for path in (ROOT / "decks").glob("*.yaml")]
TAPES = [
    "u238-jeff33",
    "u238-jendl33",
    "pu241-endfb80",
    "ge71-endfb80",
    "th232-endfb4",
    "pu238-endfb4",
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_entry(path):
    """Total data with a statistical and a total column, capture with neither, and three misfits."""
    sets = [
        (
            "(92-U-238(N,TOT),,SIG)",
            "",
            ["ERR-S", "ERR-T"],
            [(30, 13.6, 0.12, 0.3), (90, 12.1, 0.1, 0.27)],
        ),
        ("(92-U-238(N,G)92-U-239,,SIG)", "", ["DATA-ERR", "ERR-1"], [(30, 0.44, 0.01, 0.005)]),
        ("(92-U-238(N,TOT),,SIG)", "(DEP,99999002)", ["ERR-S"], [(60, 12.7, 0.1)]),
        ("(92-U-238(N,TOT),,SIG)", "", ["ERR-S"], [(900, 7.2, 0.1)]),
        ("(79-AU-197(N,TOT),,SIG)", "", ["ERR-S"], [(60, 12.2, 0.1)]),
    ]
    subentries = []
    for number, (reaction, status, columns, rows) in enumerate(sets, 2):
        bib = [f"REACTION   {reaction}", *([f"STATUS     {status}"] if status else [])]
        units = ["KEV", *["B"] * (1 + len(columns))]
        subentries.append(subentry(number, bib, (["EN", "DATA", *columns], units, rows)))
    path.parent.mkdir(exist_ok=True)
    path.write_text(entry(*subentries))
    return path


def write_total(path, errors):
    """One set of three points, with these columns in percent."""
    units = ["KEV", "B", *["PER-CENT"] * len(errors)]
    rows = [[*point, *errors.values()] for point in ((10, 15.2), (20, 14.1), (30, 13.6))]
    data = ["EN", "DATA", *errors], units, rows
    path.write_text(entry(subentry(2, [f"REACTION   {TOTAL}"], data)))
    return path


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_arrives_with_its_data(name, tmp_path):
    for _ in range(2):
        command("init", "--example", name, "-o", "new/folder")
    command("check", tmp_path / "new" / "folder" / f"{name}.yaml")


def test_nothing_of_the_user_is_replaced(tmp_path):
    (tmp_path / "u238-total.yaml").write_text("mine")
    assert "will not replace" in command("init", "--example", "u238-total", status=2).stderr
    assert listing(tmp_path) == ["u238-total.yaml"]
    assert (tmp_path / "u238-total.yaml").read_text() == "mine"


def test_the_examples_are_named_when_none_is():
    assert "u238-total" in command("init", status=2).stderr
    assert "did you mean 'u238-total'" in command("init", "--example", "u238total", status=2).stderr


def test_a_made_up_tape(tmp_path):
    command("init", "--endf", write_template(tmp_path / "tape"))
    text = (tmp_path / "u238.yaml").read_text()
    deck = yaml.safe_load(text)
    assert float(deck["parameters"]["S1"]["value"]) == 1.7e-4
    assert deck["parameters"]["scattering_radius"]["value"] == "9.4 fm"
    # D falls by a quarter of a percent for each keV, and the tape's is for 20 keV.
    assert float(deck["parameters"]["D0"]["value"].split()[0]) == pytest.approx(
        20 * 1.05, rel=0.005
    )
    for key in ("pairing_energy", "Rinf1"):
        assert re.search(rf"{key}.*# .*ASSUMED", text)
    command("check", "u238.yaml")


@pytest.mark.parametrize("nuclide", CASES)
def test_an_export_leads_back_to_the_same_cross_sections(nuclide, tmp_path):
    result = fit(tmp_path, nuclide)
    command("export", result, "--format", "endf", "--covariance", "none", "-o", "tape")
    command("init", "--endf", "tape", "-o", "again.yaml")
    request = f"predict={{energies: [{CASES[nuclide][2][0]}], reactions: [total, capture]}}"
    for source, name in ((result, "old.h5"), ("again.yaml", "new.h5")):
        command("run", source, "--method", "gls", "--set", request, "-o", name)
    old, new = (bmcfit.load(name).cross_sections for name in ("old.h5", "new.h5"))
    for reaction in old:
        np.testing.assert_allclose(new[reaction].mean, old[reaction].mean, rtol=2e-3)


def test_data_sets_are_chosen_and_take_the_uncertainties_that_are_given(tmp_path):
    write_entry(tmp_path / "data: x4" / "entry.x4")
    options = ["--endf", write_template(tmp_path / "tape"), "--exfor", "data: x4/entry.x4"]
    options += ["-o", "decks/u.yaml"]
    options += ["--uncertainty", "99999003=DATA-ERR", "--correlated", "99999003=ERR-1"]
    report = command("init", *options)
    assert "99999004 derives from 99999002" in report.stdout
    assert "99999005 has no points" in report.stdout
    command("run", "decks/u.yaml", "--method", "gls")
    result = bmcfit.load("decks/u.h5")
    assert {name: e.uncertainty.tolist() for name, e in result.experiments.items()} == {
        "nonymous_99999002": [0.12, 0.1],
        "nonymous_99999003": [0.01],
    }
    widths = dict(zip(result.nuisance.names, result.nuisance.prior_std, strict=True))
    assert widths == pytest.approx(
        {"nonymous_99999002.systematic": 1, "nonymous_99999003.ERR-1": 1}
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--subentry", "99999006"], "no cross section of U-238"),
        (["--subentry", "99999007"], "no --exfor file has"),
        (["--subentry", "99999002", "--subentry", "99999004"], "count one measurement twice"),
        (["--uncertainty", "1%"], "SUBENTRY=1%"),
        (["--subentry", "99999003", "--uncertainty", "DATA-ERROR"], "did you mean 'DATA-ERR'"),
        (["--nuclide", "U-235"], "they hold U-238"),
        (["--uncertainty", "99999002=2"], "a unit, as in 2%"),
        (["--energy-range", "5", "keV"], "as in 5keV"),
        (["--energy-range", "4eV", "100keV"], "below 200 eV"),
        (["--energy-range", "50keV", "20keV"], "no range"),
        (["--normalization", "99999002=2"], "as a percentage"),
    ],
)
def test_bad_choices_write_nothing(options, cause, tmp_path):
    files = "--endf", write_template(tmp_path / "tape"), "--exfor", write_entry(tmp_path / "entry")
    assert cause in command("init", *files, *options, status=2).stderr
    assert listing(tmp_path) == ["entry", "tape"]


@pytest.mark.parametrize(
    ("errors", "options", "expected"),
    [
        ({"ERR-S": 1.0, "ERR-SYS": 3.0, "ERR-1": 2.0}, [], 0.03),
        ({"ERR-S": 1.0, "ERR-1": 3.0, "ERR-2": 4.0}, [], 0.05),
        ({"ERR-S": 3.0, "ERR-T": 5.0}, [], 0.04),
        ({"ERR-S": 3.0, "ERR-T": 5.0}, ["--uncertainty", "ERR-S"], 0.04),
        ({"ERR-T": 5.0}, ["--uncertainty", "ERR-T"], 0),
        ({"ERR-S": 3.0, "ERR-T": 5.0}, ["--normalization", "1%"], 0.01),
        ({"ERR-S": 1.0}, [], 0.02),
        ({"ERR-S": 30.0, "ERR-T": 5.0}, [], 0.036),
        # A normalisation of just the column's size would be taken for the column.
        ({"DATA-ERR": 2.0}, ["--uncertainty", "DATA-ERR"], 0.024),
        ({}, ["--uncertainty", "1%"], 0.02),
        ({}, ["--uncertainty", "1%", "--normalization", "0"], 0),
    ],
)
def test_a_set_has_a_systematic_uncertainty_unless_the_user_says_otherwise(
    errors, options, expected, tmp_path
):
    write_total(tmp_path / "entry", errors)
    files = "--endf", write_template(tmp_path / "tape"), "--exfor", "entry"
    command("init", *files, "--energy-range", "10keV", "30keV", *options)
    design = open_study(tmp_path / "u238.yaml").design
    priors = zip(design.names, design.prior.std, strict=True)
    shares = [std for name, std in priors if name.endswith("normalization")]
    shares += [each.relative[0] for each in design.experiments[0].measurement.components]
    assert np.linalg.norm(shares) == pytest.approx(expected)


@pytest.mark.parametrize("top", [1e4, 4e4, 1.4e5])
def test_the_first_wave_that_is_left_out_hardly_adds_to_capture(top, tmp_path):
    command(
        "init",
        "--endf",
        write_template(tmp_path / "tape"),
        "--energy-range",
        1e3,
        top,
        "--model",
        "urr",
    )
    wave = yaml.safe_load((tmp_path / "u238.yaml").read_text())["model"]["max_l"] + 1
    kept, whole = (
        bmcfit.run("u238.yaml", method="gls", overrides=more, write=False).cross_sections["capture"]
        for more in ({}, {"model.max_l": wave, f"parameters.S{wave}": 1e-4})
    )
    assert 1 < whole.mean[-1] / kept.mean[-1] < 1.02


def test_a_deck_with_no_experiments_has_all_three_terms_and_runs(tmp_path):
    command("init", "--endf", write_template(tmp_path / "tape"))
    deck = yaml.safe_load((tmp_path / "u238.yaml").read_text())
    assert (deck["model"]["resonance_scatter"], deck["model"]["defect"]) == (True, "auto")
    assert (deck["unrecognized"], deck["experiments"]) == ("auto", {})
    command("run", "u238.yaml", "--method", "gls")
    assert "capture" in bmcfit.load("u238.h5").defect.reactions


@pytest.mark.parametrize(
    ("columns", "energies", "assumed", "width"),
    [
        # The points above the range have no say in the spacing.
        (["EN"], [[e] for e in (30, 30.5, 31, 200, 300, 400, 500)], ["500 eV"], 500),
        (["EN"], [[30], [60]], ["5%"], 1500),
        (["EN", "EN-RSL-FW"], [[30, 2], [60, 3]], [], 2000),
        (["EN-MIN", "EN-MAX"], [[30, 34], [60, 70]], [], 4000),
    ],
)
def test_only_points_that_have_no_width_are_given_one(columns, energies, assumed, width, tmp_path):
    rows = [[*energy, 13.6 * (30 / energy[0]) ** 0.1, 0.3] for energy in energies]
    data = [*columns, "DATA", "ERR-S"], [*["KEV"] * len(columns), "B", "B"], rows
    (tmp_path / "entry").write_text(entry(subentry(2, [f"REACTION   {TOTAL}"], data)))
    report = command("init", "--endf", write_template(tmp_path / "tape"), "--exfor", "entry")
    text = (tmp_path / "u238.yaml").read_text()
    assert re.findall(r"energy_width: (.*?) +# ASSUMED", text) == assumed
    assert ("energy_width" in report.stdout) == bool(assumed)
    points = open_study(tmp_path / "u238.yaml").design.experiments[0].measurement
    assert points.energy_high[0] - points.energy_low[0] == pytest.approx(width)
    command("run", "u238.yaml", "--method", "gls")


def test_terms_that_the_deck_cannot_have_are_left_out_aloud(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_COUPLED_POINTS", 2)
    write_total(tmp_path / "entry", {"ERR-S": 1.0})
    files = "--endf", write_template(tmp_path / "tape"), "--exfor", "entry"
    report = command("init", *files, "--energy-range", "10keV", "30keV")
    text = (tmp_path / "u238.yaml").read_text()
    for key in ("resonance_scatter", "defect", "unrecognized"):
        assert re.search(f"# No {key}, as .* 2 points", text)
        assert f"the deck has no {key}" in report.stderr
    assert not open_study(tmp_path / "u238.yaml").design.has_unstated


@pytest.mark.parametrize("name", TAPES)
def test_real_tapes_give_valid_decks(reference_data, name):
    report = command(
        "init", "--endf", reference_data / "data" / "endf" / f"{name}.endf", "-o", "a.yml"
    )
    command("check", "a.yml")
    # One tape's MF2 disagrees with its MF3, and the other's fission widths vary tenfold.
    if name in ("ge71-endfb80", "pu238-endfb4"):
        assert "far off the tape's" in report.stderr
    if name.startswith("u238"):
        assert "off the tape's by at most" in report.stdout


def test_the_prior_is_near_the_evaluation(reference_data):
    case = physics_reference("njoy-urr", "U-238")
    chosen = [index for index, energy in enumerate(case["energy"]) if 2e4 <= energy <= 1e5]
    energies, total, capture = (
        np.take(case[key], chosen) for key in ("energy", "total", "capture")
    )
    command("init", "--endf", reference_data / "data" / "endf" / "u238-jendl33.endf")
    command("run", "u238.yaml", "--method", "gls", "--set", f"predict.energies={energies.tolist()}")
    found = bmcfit.load("u238.h5").cross_sections
    # The reference leaves inelastic scattering out of its total: these are the tape's values.
    total += np.interp(energies, [5e4, 5.5e4, 7e4, 8.5e4, 1e5], [0, 0.082, 0.278, 0.424, 0.542])
    np.testing.assert_allclose(found["total"].mean, total, rtol=0.05)
    np.testing.assert_allclose(found["capture"].mean, capture, rtol=0.05)


def test_three_commands_lead_from_real_files_to_a_posterior(reference_data):
    data = reference_data / "data"
    options = ["--endf", data / "endf" / "u238-jendl33.endf"]
    options += ["--exfor", data / "exfor" / "10935.x4", "--exfor", data / "exfor" / "23302.x4"]
    command("init", *options)
    command("run", "u238.yaml", "--set", "solver.precision=0.05")
    result = bmcfit.load("u238.h5")
    assert list(result.experiments) == ["poenitz_10935007", "kim_23302002"]
    off = {"model.defect": False, "unrecognized": False}
    trusting = bmcfit.run("u238.yaml", overrides=off | {"solver.precision": 0.05}, write=False)
    assert trusting.posterior.std[1] < result.prior.std[1] / 3
    assert trusting.posterior.std[1] < result.posterior.std[1] < result.prior.std[1]


def test_sums_and_ratios_give_way_to_sets_that_may_hold_their_counts(tmp_path):
    sets = [
        ("(92-U-238(N,G)92-U-239,,SIG)", "B", 0.44),
        ("(92-U-238(N,ABS),,SIG)", "B", 0.45),
        ("(92-U-238(N,SCT)92-U-238,,SIG)", "B", 13.1),
        ("((92-U-238(N,G)92-U-239,,SIG)/(92-U-238(N,TOT),,SIG))", "NO-DIM", 0.033),
        ("(92-U-238(N,NON),,SIG)", "B", 0.46),
    ]
    subentries = [
        subentry(
            number,
            [f"REACTION   {code}"],
            (["EN", "DATA", "ERR-S"], ["KEV", unit, "PER-CENT"], [[30, value, 3]]),
        )
        for number, (code, unit, value) in enumerate(sets, 2)
    ]
    (tmp_path / "e.x4").write_text(entry(*subentries))
    options = ["--endf", write_template(tmp_path / "tape"), "--exfor", "e.x4"]
    said = command("init", *options, "-o", "plain.yaml").stdout
    assert list(open_study(tmp_path / "plain.yaml").design.experiments[1].observable.reactions) == [
        ("U-238", "elastic"),
        ("U-238", "inelastic"),
    ]
    named = [word for pair in re.findall(r"(--subentry) (\d+)", said) for word in pair]
    command("init", *options, *named, "-o", "named.yaml")
    command("run", "named.yaml", "--method", "gls")
    fitted = bmcfit.load("named.h5").experiments.values()
    assert [each.observable for each in fitted] == ["absorption", "capture / total", "nonelastic"]


def test_raw_channels_of_a_thick_sample_get_bins_and_a_temperature(tmp_path):
    rows = [[f"{energy:.3f}", 0.76, 0.05] for energy in np.geomspace(21, 60, 400)]
    data = (["EN", "DATA", "ERR-S"], ["KEV", "NO-DIM", "NO-DIM"], rows)
    bib, common = ["REACTION   (92-U-238(N,TOT),,TRN)"], (["THICKNESS"], ["ATOMS/B"], [[0.02]])
    (tmp_path / "e.x4").write_text(entry(subentry(2, bib, data, common), subentry(3, bib, data)))
    said = command("init", "--endf", write_template(tmp_path / "tape"), "--exfor", "e.x4").stdout
    assert "99999003 gives no thickness" in said
    assert re.search("temperature: 300 K .*ASSUMED", (tmp_path / "u238.yaml").read_text())
    (experiment,) = open_study(tmp_path / "u238.yaml").design.experiments
    assert experiment.measurement.value == pytest.approx([0.76] * 6)
