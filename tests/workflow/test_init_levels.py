"""The levels of a first deck, from the table, a copy of RIPL and a tape."""

from pathlib import Path

import pytest
import yaml
from endf_cases import TOP, cross_section, write_template
from example_study import command

import bmcfit
from bmcfit.errors import InputError
from bmcfit.formats.ripl.levels import find_levels, read_levels


def level_line(number, mev, spin, parity, method, original, gammas=0):
    numbers = f"{number:3d} {mev:10.6f} {spin:5.1f}{parity:3d}{'':11}{gammas:3d}"
    return f"{numbers} {method}      {original:>18}  0"


RIPL = [
    "109Ag  109   47    6    1    5    3    9.183957    6.484186",
    level_line(1, 0.0, 0.5, -1, "u", "1/2-"),
    level_line(2, 0.088, 3.5, 1, "u", "7/2+", gammas=1),
    f"{'':39}   1     0.0880  3.663E-02  1.000E+00  2.630E+01",
    level_line(3, 0.133, 4.5, 1, "c", "7/2+,9/2+"),
    level_line(4, 0.2, 1.5, 1, "n", ""),
    level_line(5, 0.311, 1.5, -1, "u", "3/2-"),
    level_line(6, 0.9, -1.0, 0, " ", ""),
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model_from(*options):
    outcome = command("init", *options, "-o", "deck.yaml")
    command("check", "deck.yaml")
    text = Path("deck.yaml").read_text()
    return yaml.safe_load(text)["model"], text, outcome.stderr


def silver(folder, high):
    return model_from("--nuclide", "Ag-109", "--energy-range", "10keV", high, "--ripl", folder)


def write_ripl(folder, lines=RIPL):
    (folder / "levels").mkdir()
    (folder / "levels/z047.dat").write_text("\r\n".join(lines))
    (folder / "z047.dat").write_text("another part of RIPL")
    return folder


def test_ripls_levels_are_taken_and_its_guesses_marked(tmp_path):
    model, text, warnings = silver(write_ripl(tmp_path), "210keV")
    states = [state for _, state in model["levels"]]
    assert states == ["7/2+", "(9/2+)", "unknown", "3/2-"]
    lines = [line for line in text.splitlines() if "from RIPL" in line and "keV, " in line]
    assert ["ASSUMED" in line for line in lines] == [False, True, True, False]
    assert "without [200 keV, unknown]" in warnings


def test_the_table_serves_where_ripl_ends_sooner(tmp_path):
    model, text, _ = silver(write_ripl(tmp_path), "400keV")
    assert model["levels"][0] == ["88.0337 keV", "7/2+"]
    assert "not from RIPL" in text


def test_files_of_other_parts_of_ripl_are_passed_over(tmp_path):
    (tmp_path / "masses").mkdir()
    (tmp_path / "masses/z047.dat").write_text("  47 109 Ag")
    assert find_levels(tmp_path, 47) is None
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/Z047.DAT").write_text(RIPL[0])
    assert find_levels(tmp_path, 47) == tmp_path / "mine/Z047.DAT"


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        (RIPL[:5], 1, "ends within the 6 levels of 109Ag"),
        (RIPL[:3] + RIPL[4:], 4, "expected 1 gamma rays for level 2"),
        (RIPL[:4] + RIPL[5:], 5, "expected level 3 of 109Ag, but found level 4"),
        ([*RIPL[:-1], RIPL[-1][:30]], 8, "number of gamma rays in columns 35 to 37"),
        ([e.replace("0.133000", "0,133000") for e in RIPL], 5, "energy .* '0,133000'"),
        ([e.replace("0.133000", "0.033000") for e in RIPL], 5, "must ascend"),
        ([RIPL[0].replace(" 47", " 48"), *RIPL[1:]], 1, "Z = 48, not 47"),
        (RIPL + RIPL, 9, "listed twice"),
        (["<html>"], 1, "expected a nuclide"),
        ([], None, "empty"),
    ],
)
def test_a_damaged_file_is_refused_at_its_line(lines, line, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_levels("\n".join(lines).encode(), "z047.dat", 47, 109)
    assert refusal.value.position[:2] == ("z047.dat", line)


def tape_with(path, *energies):
    def edit(files):
        for mt in (4, 51, 52):
            files[3].pop(mt, None)
        for mt, energy in [(4, energies[0]), *enumerate(energies, 51)]:
            files[3][mt] = cross_section((1.005 * energy, 0.0), (TOP, 0.1), q_value=-energy)

    return write_template(path, edit)


def test_a_tapes_order_is_kept_where_that_does_no_harm(tmp_path):
    model, _, _ = model_from("--endf", tape_with(tmp_path / "tape", 45e3, 142e3))
    assert model["levels"] == [["45 keV", "2+"], ["142 keV", "4+"], ["307.18 keV", "6+"]]


def test_a_tape_that_lacks_a_level_that_matters_is_not_followed(tmp_path):
    model, _, warnings = model_from("--endf", tape_with(tmp_path / "tape", 148e3))
    assert model["levels"][0] == ["44.916 keV", "2+"]
    assert "accept_levels" not in model
    assert "without --template" in warnings


def test_silver_109_has_next_to_no_inelastic_scattering_at_100_kev(reference_data):
    tape = reference_data / "data/whole-tapes/n-047_Ag_109-ENDF8.0.endf"
    model_from("--endf", tape)
    settings = "predict={energies: [100 keV], reactions: [inelastic]}", "solver.method=gls"
    command("run", "deck.yaml", *(f"--set={each}" for each in settings))
    (found,) = bmcfit.load("deck.h5").cross_sections["inelastic"].mean
    assert 0.0005 < found < 0.002
