"""`init` within a tape's resolved range."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from endf_cases import LOW, write_template
from example_study import command
from exfor_entries import entry, subentry
from resolved_decks import LEVELS, single_level, write_tape, write_transmission

import bmcfit
from bmcfit.workflow.study import open_study

RANGE = "--energy-range", "4eV", "45eV"
TABLE = "--table", "transmission=foil.csv"
CONDITIONS = "--temperature", "0K", "--resolution", "none"
TRUTH = LEVELS * [1.0005, 1.1, 0.9]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tape(tmp_path / "tape")
    write_transmission("foil.csv", TRUTH)


def init(*options, status=0):
    return " ".join(command("init", "--endf", "tape", *options, status=status).output.split())


def write_entry(reaction="(92-U-238(N,TOT),,TRN)"):
    energy = np.linspace(6.5, 6.9, 40).round(5)
    value = np.exp(-0.001 * single_level(energy)[0]).round(5)
    time = (72.298 * 20 / np.sqrt(energy)).round(2)
    rows = np.column_stack([energy, time, (time + 0.25).round(2), value, 0 * value + 0.01]).tolist()
    headings = ["EN", "TOF-MIN", "TOF-MAX", "DATA", "ERR-S"]
    data = headings, ["EV", "MICROSEC", "MICROSEC", "NO-DIM", "NO-DIM"], rows
    common = ["THICKNESS", "TEMP"], ["ATOMS/B", "K"], [[0.001, 77.0]]
    Path("a.x4").write_text(entry(subentry(2, [f"REACTION   {reaction}"], data, common)))


def test_a_deck_from_a_table_runs_unedited_and_finds_the_levels():
    write_transmission("foil.csv", TRUTH, points=6000)
    said = init(*RANGE, *TABLE, *CONDITIONS, "--thickness", "0.001", "-o", "own/u.yaml")
    assert "9 parameters" in said and "no uncertainty in its" in said and "NEEDED" not in said
    result = bmcfit.run("own/u.yaml", method="gls", write=False)
    assert result.converged
    assert (abs(result.posterior.mean - TRUTH.ravel()) < 4 * result.posterior.std).all()
    assert (result.posterior.std < 0.3 * result.prior.std).all()


def test_what_is_not_stated_is_asked_for_and_never_guessed():
    assert "until foil has its temperature and thickness and resolution" in init(*RANGE, *TABLE)
    text = Path("u238.yaml").read_text()
    assert not {"temperature", "thickness", "resolution"} & {
        *yaml.safe_load(text)["experiments"]["foil"]
    }
    for key, value in (("thickness", "0.001"), ("temperature", "0 K"), ("resolution", "none")):
        assert key in command("check", "u238.yaml", status=2).output
        text, count = re.subn(f"# {key}: .*NEEDED.*", f"{key}: {value}", text)
        assert count == 1
        Path("u238.yaml").write_text(text)
    command("check", "u238.yaml")


def test_an_entry_gives_its_sample_and_its_channels():
    write_entry()
    said = init(*RANGE, "--exfor", "a.x4", "--resolution", "{flight_path: 20 m}")
    assert "will not run" not in said
    (experiment,) = open_study(Path("u238.yaml")).design.experiments
    assert experiment.broadening.temperature == 77
    assert experiment.broadening.resolution.channels.widths == pytest.approx(0.25)
    assert experiment.measurement.thickness == pytest.approx(0.001)
    assert "channel_width_us" in command("data", "a.x4", "2").output


def test_an_option_for_one_set_overrides_that_for_all():
    write_entry()
    given = "--temperature", "foil=300K", *CONDITIONS, "--thickness", "foil=0.002"
    init(*RANGE, "--exfor", "a.x4", *TABLE, *given)
    experiments = open_study(Path("u238.yaml")).design.experiments
    assert [each.broadening.temperature for each in experiments] == [0, 300]


def test_a_natural_sample_takes_a_tape_for_each_isotope():
    write_tape(Path("tape"), za=47109.0)
    write_tape(Path("other"), LEVELS[1:] * [0.8, 1, 1], 47107.0)
    write_entry("(47-AG-0(N,TOT),,TRN)")
    options = *RANGE, "--exfor", "a.x4", "--resolution", "none"
    assert "needs an --endf tape of Ag-107" in init(*options, status=2)
    init(*options, "--endf", "other")
    design = open_study(Path("ag109.yaml")).design
    assert {"Ag-109.Gn@6.671", "Ag-107.Gn@16.72"} <= set(design.names)
    assert {each.nuclide for each in design.experiments[0].observable.reactions} == {
        "Ag-107",
        "Ag-109",
    }


def test_a_range_across_the_top_that_suits_averages_gets_them_with_a_warning():
    write_template(Path("tape"))
    assert "fits only averages, though the range crosses" in init(
        "--energy-range", LOW / 2, 2 * LOW
    )
    assert "type: urr" in Path("u238.yaml").read_text()


def test_a_range_from_thermal_energies_predicts_the_integral_quantities():
    init("--energy-range", "0.01eV", "10eV")
    found = bmcfit.run("u238.yaml", method="gls", write=False).integral_quantities
    assert found.integral_bounds.tolist() == [[0.5, 10]] * 2
    assert found.mean[1] == pytest.approx(single_level(0.0253)[1], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--energy-range", 4, 2 * LOW), "crosses the top of the tape's resolved resonances"),
        (("--energy-range", 4, 2 * LOW, *TABLE), "crosses the top"),
        (("--energy-range", 4, 2 * LOW, "--model", "resolved"), "resolved resonances end at"),
        (("--energy-range", 50, 60), "no level of U-238"),
        (("--energy-range", 45, 4), "no range"),
        (("--model", "resolved"), "needs --endf and --energy-range"),
        (TABLE, "--table is for resolved resonances"),
        ((*RANGE, "--table", "foil.csv"), "OBSERVABLE=FILE"),
        ((*RANGE, "--table", "total=none.csv"), "no such file"),
        ((*RANGE, *TABLE, *TABLE), "two data sets would be called foil"),
        ((*RANGE, *TABLE, "--temperature", "warm"), "not be valid with foil"),
        ((*RANGE, *TABLE, "--resolution", "{flight_path: 5"), "not be valid with foil"),
        ((*RANGE, "--thickness", "other=0.001", *TABLE), "one of these: foil"),
        ((*RANGE, "--exfor", "a.x4"), "holds Au-197|no data on U-238"),
    ],
)
def test_refusals(options, message):
    write_entry("(79-AU-197(N,TOT),,TRN)")
    assert re.search(message, init(*options, status=2))
    assert not Path("u238.yaml").exists()


def test_a_real_tape_gives_its_known_thermal_cross_sections(reference_data):
    shutil.copy(reference_data / "data" / "whole-tapes" / "n-094_Pu_241-ENDF8.0.endf", "tape")
    init("--energy-range", "0.01eV", "5eV")
    found = bmcfit.run("pu241.yaml", method="gls", write=False).integral_quantities
    # The total, capture and fission, as the tape's own description gives them.
    assert found.mean[:3] == pytest.approx([1386.5, 363.0, 1012.2], rel=1e-3)
