"""`bmcfit init --endf` on radii that vary with energy, on isomers and on joined tapes."""

import re

import numpy as np
import pytest
import yaml
from endf_cases import (
    HIGH,
    LOW,
    PARSER,
    TOP,
    cross_section,
    curves,
    export,
    unresolved_range,
    write_template,
)
from endf_rules import broken_rules
from example_study import command
from njoy_runs import needs_njoy, process
from urr_decks import cross_sections, urr

import bmcfit
from bmcfit.errors import InputError


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@needs_njoy
@pytest.mark.parametrize(
    ("channel_radius", "radii", "most"),
    [
        # The two formalisms differ by 3.5% here even for a constant radius.
        (0, [1.0, 0.9, 0.8], 0.04),
        (2, [1.0, 0.9, 0.8], 0.04),
        # A channel radius that falls by a fifth changes S1 too, which the deck holds constant.
        (1, [1.0, 0.9, 0.8], 0.07),
        # No line follows this one, so only the stated error is judged.
        (0, [1.0, 0.7, 1.0], np.inf),
    ],
)
def test_a_radius_that_varies_with_energy(channel_radius, radii, most, tmp_path):
    def edit(files):
        table = {"Eint": [LOW, 8.5e4, HIGH], "AP": radii, "NBT": [3], "INT": [2]}
        unresolved_range(files).update(NRO=1, NAPS=channel_radius, AP=0.84, AP_table=table)
        files[3] = {mt: cross_section((1e-5, 0.0), (TOP, 0.0)) for mt in (1, 2, 102)}
        del files[33]

    tape, energies = write_template(tmp_path / "tape", edit), np.geomspace(LOW + 1, HIGH - 1, 21)
    stated = float(re.search(r"total ([\d.]+)%", command("init", "--endf", tape).output)[1]) / 100
    request = {"predict.energies": energies.tolist()}
    prior = bmcfit.run("u238.yaml", method="gls", overrides=request, write=False)
    found = process(tape, tmp_path / "njoy").at(1, energies)
    error = np.abs(prior.cross_sections["total"].mean / found - 1).max()
    assert error < most
    # RECONR interpolates between energies of its own, which cuts the radius's corner.
    assert stated == pytest.approx(error, rel=0.1, abs=0.003)


def test_a_weak_reaction_gets_the_waves_that_a_run_asks_for(tmp_path):
    def weak_capture(files):
        for group in unresolved_range(files)["l_group"]:
            group["GG"] = [2e-4] * group["NJS"]

    # d waves are under 0.05% of the total here, but over 5% of so little capture.
    tape = write_template(tmp_path / "tape", weak_capture)
    command("init", "--endf", tape, "--energy-range", "1keV", "12keV", "--model", "urr")
    assert yaml.safe_load((tmp_path / "u238.yaml").read_text())["model"]["max_l"] == 2
    command("run", "u238.yaml", "--method", "gls")


def test_tapes_that_were_joined(tmp_path):
    uranium = write_template(tmp_path / "a").read_text()
    plutonium = uranium.replace("9.223800+4", "9.423800+4").replace("9237", "9434")
    (tmp_path / "two").write_text(uranium + plutonium)
    assert "holds U-238, Pu-238: choose" in command("init", "--endf", "two", status=2).stderr
    assert "Wrote pu238.yaml" in command("init", "--endf", "two", "--nuclide", "Pu-238").stdout
    (tmp_path / "twice").write_text(uranium + uranium)
    second = uranium.count("\n") + 2
    refusal = command("init", "--endf", "twice", status=2).stderr
    assert f"U-238 at line 2 and U-238 at line {second}, as when tapes are joined" in refusal


def test_resonances_that_the_target_cannot_form_are_named(tmp_path):
    def edit(files):
        unresolved_range(files)["l_group"][1]["AJ"] = [0.5, 2.5]

    report = command("init", "--endf", write_template(tmp_path / "tape", edit))
    assert "l = 1 and J = 2.5 are left out" in report.stderr


def as_isomer(files):
    """Am-242m, whose Q value for capture is the ground state's, as in ENDF/B-VIII.0."""
    del files[33], files[3][3], files[3][107]
    files[1][451].update(ELIS=48600.0, LIS=2, LISO=1, STA=1.0)
    resolved, unresolved = files[2][151]["isotope"][0]["range"]
    files[2][151]["isotope"][0]["ZAI"] = 95242.0
    resolved["SPI"] = unresolved["SPI"] = 5.0
    resolved["l_group"][0]["AJ"] = [4.5]
    for group, spins in zip(unresolved["l_group"], ([4.5], [3.5, 6.5]), strict=True):
        group["AJ"] = spins
    for mt, q_value in ((4, 48600.0), (51, 48600.0), (52, 4500.0)):
        files[3][mt] = cross_section((1e-5, 0.1), (TOP, 0.1), q_value=q_value) | {"QM": 48600.0}
    files[3][102].update(QM=6.365e6, QI=6.365e6)
    for file in files.values():
        for section in file.values():
            section.update(MAT=9547, ZA=95242.0, AWR=239.9801)


def test_an_isomer_through_init_a_fit_and_both_exports(tmp_path):
    tape = write_template(tmp_path / "tape", as_isomer)
    command("init", "--endf", tape)
    model = yaml.safe_load((tmp_path / "am242m.yaml").read_text())["model"]
    assert model["target"] == "Am-242m"
    assert float(model["binding_energy"].split()[0]) == pytest.approx(6.3649 + 0.0486, abs=1e-3)
    assert model["levels"][0] == ["-48.603 keV", "1-"]

    data = f"{{columns: [energy_eV, cross_section_b], rows: [[{LOW}, 13], [{HIGH}, 11]]}}"
    settings = (
        f"experiments={{a: {{observable: total, uncertainty: 10%, data: {data}}}}}",
        "predict={energies: [30 keV], groups: [20 keV, 50 keV], reactions: [inelastic_1]}",
        "experiments.a.energy_width=1%",
        "model.max_l=3",
        "parameters.S3=1e-4",
    )
    command("run", "am242m.yaml", "--method", "gls", *(f"--set={each}" for each in settings))
    (expected,) = bmcfit.load("am242m.h5").cross_sections["inelastic_1"].mean
    assert expected > 0
    for path, options in ((tmp_path / "alone", []), (tmp_path / "into", ["--template", tape])):
        export("am242m.h5", path, *options)
        files = PARSER.parsefile(path)
        header = [files[1][451][key] for key in ("MAT", "ZA", "LISO", "LIS", "ELIS")]
        assert header == [9547, 95242, 1, 2, 48600]
        assert [files[3][52][key] for key in ("QM", "QI")] == [48600, 4500 if options else 4510]
        assert np.interp(3e4, *curves(path)[51]) == pytest.approx(expected, rel=1e-3)
    assert not broken_rules(tmp_path / "alone")
    assert PARSER.parsefile("alone")[3][102]["QM"] == pytest.approx(6.4135e6, abs=1e3)


def test_scattering_down_from_an_isomer_is_in_detailed_balance_with_scattering_up():
    """(2I + 1) E σ is the same both ways, where capture is too weak to tell the targets apart."""
    values = {f"S{wave}": 1.5e-4 for wave in range(4)} | {"Rinf0": -0.1, "D0": 1.0, "Gg0": 1e-14}
    down = urr("target: Am-242m\nmax_l: 3\nlevels: [[-48.6 keV, 1-]]")
    up = urr("target: Am-242\nmax_l: 3\nlevels: [[48.6 keV, 5-]]")
    low = np.array([1e2, 1e4, 1e5])
    high = low + up.nuclei["Am-242"].thresholds[0]
    from_isomer = cross_sections(down, ["inelastic"], low, values)["inelastic"]
    from_ground = cross_sections(up, ["inelastic"], high, values)["inelastic"]
    assert (from_isomer > 0).all()
    np.testing.assert_allclose(11 * low * from_isomer, 3 * high * from_ground, rtol=1e-5)


def test_the_target_that_is_offered_for_an_unknown_spin_works():
    values = {"S0": 1e-4, "Rinf0": -0.1, "D0": 1.0, "Gg0": 0.04}
    with pytest.raises(InputError, match="not firmly known") as refusal:
        cross_sections(urr("target: Pa-232\nmax_l: 0\nlevels: []"), ["capture"], [1e3], values)
    model = urr(f"{str(refusal.value).partition('as in ')[2]}\nmax_l: 0\nlevels: []")
    assert cross_sections(model, ["capture"], [1e3], values)["capture"] > 0


@pytest.mark.parametrize("levels", ["[0 keV, 1-]", "[48.6 keV, 5-]", "[-60 keV, 1-]"])
def test_levels_that_are_not_counted_from_the_isomer_are_refused(levels):
    with pytest.raises(InputError, match=r"ground state is at -48\.6 keV"):
        urr(f"target: Am-242m\nmax_l: 1\nlevels: [{levels}]")
