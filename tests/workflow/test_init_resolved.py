"""`init` within a tape's resolved range."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from endf_cases import LOW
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


def test_a_real_tape_and_a_natural_sample_that_needs_more_tapes(reference_data):
    shutil.copy(reference_data / "resolved" / "endf" / "hf177-endfb81.endf", "tape")
    init("--energy-range", "1eV", "20eV")
    assert bmcfit.run("hf177.yaml", method="gls", write=False).converged
    write_entry("(72-HF-0(N,TOT),,TRN)")
    assert "needs an --endf tape of Hf-180" in init(*RANGE, "--exfor", "a.x4", "-o", "b", status=2)
