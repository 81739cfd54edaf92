"""The priors of a first deck: from resolved levels, from RIPL, and from trends with mass."""

import json
import re

import numpy as np
import pytest
import yaml
from endf_cases import write_template
from example_study import command
from prior_coverage import LISTS, LevelList, trend_pulls

import bmcfit
from bmcfit.errors import InputError
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.resolved import read_resolved
from bmcfit.formats.endf.tape import read_materials
from bmcfit.models.hard_sphere import hard_sphere
from bmcfit.workflow.starter.evaluation import StartingNuclide, choose_material
from bmcfit.workflow.starter.missed_levels import level_statistics
from bmcfit.workflow.starter.priors import measured_capture_width

SPAN = Span(3e3, 4e4)
TAPES = {
    "U-238 JEFF-3.3": "u238-jeff33",
    "U-238 JENDL-3.3": "u238-jendl33",
    "Th-232 ENDF/B-IV": "th232-endfb4",
    "Pu-241 ENDF/B-VIII.0": "pu241-endfb80",
    "Pu-238 ENDF/B-IV": "pu238-endfb4",
}


def material_of(path):
    return choose_material(read_materials(path.read_bytes(), str(path)), None)


def priors_of(name=None, tape=None, ripl=None, span=SPAN):
    """By name, the value in the deck's unit, the uncertainty in percent and the comment."""
    nuclide = StartingNuclide(name, span, tape and material_of(tape), ripl)
    pattern = r"(\w+): .*value: ([-\d.e]+).*uncertainty: ([\d.]+)%?\} +# (.*)"
    rows = re.findall(pattern, "\n".join(nuclide.parameter_lines("")))
    return {key: (float(value), float(width), source) for key, value, width, source in rows}


def prior_cross_section(name, reaction):
    nuclide = StartingNuclide(name, SPAN, None, None)
    deck = {
        "model": {"type": "urr", **yaml.safe_load("\n".join(nuclide.model_lines("")))},
        "parameters": yaml.safe_load("\n".join(nuclide.parameter_lines(""))),
        "experiments": {},
        "predict": {"energies": [3e4], "reactions": sorted({reaction, "capture"})},
    }
    found = bmcfit.run(deck, write=False).cross_sections[reaction]
    return found.mean[0], np.sqrt(found.covariance[0, 0])


def with_levels(count=300, description="Made up", lrf=3, amplitudes=False):
    """An edit that gives the made-up tape levels with D0 = 15 eV and S0 = 2e-4, and p waves."""
    rng = np.random.default_rng(1)
    places, widths = LevelList(count, miss=0.1).draw(rng)
    energies = np.append(15 * places, [-20, 15 * count + 9])
    neutron = np.append(widths, [1, 1]) * 15 * 2e-4 * np.sqrt(np.abs(energies))
    capture = np.where(np.arange(len(energies)) < 40, rng.normal(0.03, 0.002, len(energies)), 0.02)

    def wave_group(wave):
        columns = {"ER": energies, "AJ": 0 * energies + 0.5, "GN": neutron, "GG": capture}
        columns |= {"GT": neutron + capture} | dict.fromkeys(("GF", "GFA", "GFB"), 0 * energies)
        head = {"AWRI": 236.0058, "APL": 0.0, "QX": 0.0, "LRX": 0, "L": wave, "NRS": len(energies)}
        return head | {key: column.tolist() for key, column in columns.items()}

    def spin_group(wave):
        rho = 2.196807690e-3 * 236.0058 / 237.0058 * np.sqrt(np.abs(energies)) * 0.9
        rows = np.sqrt([capture / 2, neutron / (2 * rho)]) if amplitudes else [capture, -neutron]
        group = {"AJ": 0.5, "PJ": 0.0, "KBK": 0, "KPS": 0, "NCH": 2, "NRS": len(energies)}
        group |= {"PPI": [1, 2], "L": [0, wave], "SCH": [0, 0.5], "BND": [0, 0], "APE": [0, 0.94]}
        return group | {"APT": [0, 0.9], "ER": energies.tolist(), "GAM": np.array(rows).tolist()}

    def edit(files):
        files[1][451]["DESCRIPTION"] = [description.ljust(66)]
        resolved = files[2][151]["isotope"][0]["range"][0]
        resolved.update(EH=15.0 * count, LRF=lrf, NLS=2, LAD=0, NLSC=2)
        resolved["l_group"] = [wave_group(0), wave_group(1)]
        if lrf == 7:
            resolved.update(IFG=int(amplitudes), KRM=3, NJS=2, KRL=0, NPP=2, MT=[102, 2])
            resolved.update(MA=[0, 1], MB=[237.0, 236.0058], IA=[1, 0.5], PNT=[-1, 1])
            resolved.update(dict.fromkeys(("ZA", "ZB", "IB", "Q", "SHF", "PA", "PB"), (0, 0)))
            resolved["j_group"] = [spin_group(0), spin_group(1)]

    return edit


def ripl4_row(charge, mass, wave, spin, *values):
    numbers = "".join(f"{value:12.3E}" if value else " " * 12 for value in values)
    return f"{charge:4}{mass - charge:4}{mass:4}  Xx  {wave:2}{spin:5.1f} +{6:10.3f}{numbers}\n"


@pytest.fixture
def ripl(tmp_path):
    """Made-up values, in the order D, Γγ and S, each from RIPL-3 and then from BNL."""
    folder = tmp_path / "ripl" / "resonances"
    folder.mkdir(parents=True)
    (folder / "resonances_L0.dat").write_text(
        "# Z N A\n"
        + ripl4_row(92, 238, 0, 0, 25, 1, 0, 0, 0, 0, 0, 0, 1.5, 0.15, 3, 0.1)
        + ripl4_row(73, 180, 0, 1, 0, 0, 2, 0.2, 0.05, 0)
    )
    (folder / "resonances_L1.dat").write_text(ripl4_row(47, 109, 1, 0.5, *[0] * 10, 4, 0.1))
    return folder.parent


@pytest.mark.parametrize("name", TAPES)
def test_the_reference_estimates_of_real_tapes(reference_data, name):
    known = reference_data / "statistics" / "resolved.json"
    if not known.exists():
        pytest.skip("needs the reference estimates")
    expected = json.loads(known.read_text())["tapes"][name]
    material = material_of(reference_data / "data" / "endf" / f"{TAPES[name]}.endf")
    top, spin, energies, widths, capture = read_resolved(material)
    if name.startswith("Th-232"):
        # The tape lists 229 levels, one of them bound. The reference lacks one that is very weak.
        assert len(energies) == 228
        energies, widths = (np.delete(each, widths.argmin()) for each in (energies, widths))
    assert (len(energies), top) == (expected["s_wave_levels"], expected["top"])
    width = measured_capture_width(capture.tolist())
    median = 1e3 * width.value if width else 0
    assert median == pytest.approx(expected["Gg_median_meV"] or 0, rel=1e-4)
    found = level_statistics(energies, widths, top, 2 if spin else 1, float(material.header["AWR"]))
    if expected.get("refused"):
        assert found is None
        return
    std = np.sqrt(found.covariance.diagonal())
    ours = [*found[:2], *found[3:], *std, found.covariance[0, 1] / std.prod()]
    keys = "D0", "S0", "E_end", "w_c", "levels_used", "sd_ln_D0", "sd_ln_S0", "correlation"
    assert ours == pytest.approx([expected[key] for key in keys], rel=1e-3)


@pytest.mark.parametrize("case", [case for case in LISTS if case.levels <= 200], ids=str)
def test_two_standard_deviations_cover_the_truth(case):
    pulls = case.pulls(100)
    assert len(pulls) > 90
    # Nine in ten, less two standard errors of so few trials. The widths are not idle either.
    assert ((np.abs(pulls) < 2).mean(axis=0) >= 0.9 - 2 * 0.03).all()
    assert (pulls.std(axis=0) > 0.7).all()


def test_a_picket_fence_and_levels_that_doppler_broadening_joins_give_nothing():
    assert level_statistics(np.arange(1.0, 300), np.ones(299), 300, 1, 236) is None
    energies, widths = LevelList(200).draw(np.random.default_rng(0))
    assert level_statistics(energies, widths, 200, 1, 236)
    assert level_statistics(energies / 100, widths, 2, 1, 236) is None


@pytest.mark.parametrize(("lrf", "amplitudes"), [(1, 0), (2, 0), (3, 0), (7, False), (7, True)])
def test_each_formalism_gives_back_the_averages_of_its_levels(lrf, amplitudes, tmp_path):
    found = priors_of(
        tape=write_template(tmp_path / "a", with_levels(lrf=lrf, amplitudes=amplitudes))
    )
    assert found == priors_of(tape=write_template(tmp_path / "b", with_levels()))
    for name, truth in (("D0", 15), ("S0", 2e-4)):
        value, width, source = found[name]
        assert value == pytest.approx(truth, rel=2 * width / 100)
        assert width < 12
        assert "strong levels" in source
    assert found["Gg0"][:2] == (pytest.approx(30, abs=1), 15)
    assert "unresolved range; width ASSUMED" in found["S1"][2]


def test_random_resonances_are_not_taken_for_measured_ones(tmp_path):
    edit = with_levels(description="  The RRR was generated with TARES-1.60, compiled on")
    found = priors_of(tape=write_template(tmp_path / "tape", edit))
    assert all("unresolved range" in found[name][2] for name in ("D0", "S0", "Gg0"))
    assert found["D0"][1] > 50


def test_the_range_that_is_offered_for_a_tape_without_an_unresolved_one(tmp_path, monkeypatch):
    def edit(files):
        with_levels()(files)
        isotope = files[2][151]["isotope"][0]
        isotope.update(NER=1, range=isotope["range"][:1])

    monkeypatch.chdir(tmp_path)
    tape = write_template(tmp_path / "tape", edit)
    refusal = command("init", "--endf", tape, status=2).stderr
    command("init", "--endf", tape, *refusal.partition("as in ")[2].split())
    assert re.search(r"D0: .*strong levels", (tmp_path / "u238.yaml").read_text())
    command("check", "u238.yaml")


def test_ripl_comes_first_and_the_tape_fills_its_gaps(ripl, tmp_path):
    found = priors_of(tape=write_template(tmp_path / "tape", with_levels()), ripl=ripl)
    assert found["D0"] == (25, 4, "RIPL-3 in resonances_L0.dat")
    # 10%, and half of ln 2 for the other compilation.
    assert found["S0"][:2] == (1.5e-4, 36.1)
    assert "measured widths" in found["Gg0"][2]


def test_ripl_lists_an_isomer_under_its_ground_state(ripl):
    isomer = priors_of("Ta-180m", ripl=ripl)
    assert isomer["D0"] == (2, 10, "BNL in resonances_L0.dat")
    assert isomer["Gg0"][::2] == (50, "RIPL-3 in resonances_L0.dat; width ASSUMED")
    assert priors_of("Ta-180", ripl=ripl) == priors_of("Ta-180")


def test_a_p_wave_strength_keeps_its_neutron_widths_at_the_models_radius(ripl):
    value, width, _ = priors_of("Ag-109", ripl=ripl)["S1"]
    rho = 1e-3 * np.array([1.35 * 109 ** (1 / 3), 1.23 * 108.905 ** (1 / 3) + 0.8])
    published, own = hard_sphere(rho, 1).penetrability[1] / rho
    assert (value * own, width) == (pytest.approx(4e-4 * published, rel=1e-3), 20)


def test_the_files_of_ripl3(tmp_path):
    (tmp_path / "resonances0.dat").write_text(
        "# Z El  A   Io     Bn        D0        dD      S0    dS    Gg   dG   Com.\r\n"
        " 92 U  238  0.    4.806  2.50E-02  1.00E-03   1.50  0.15  31.5  3.2  04I \r\n"
        " 73 Ta 180  9.    7.577  2.00E-03  2.00E-04   0.00  0.00    -     -  *97I\r\n"
    )
    (tmp_path / "resonances1.dat").write_text(
        " 92 U  238  0.    4.806  7.00E-03  3.00E-03   2.0   0.5\n"
    )
    found = priors_of("U-238", ripl=tmp_path)
    expected = {"D0": (25, 4), "S0": (1.5e-4, 10), "Gg0": (31.5, 10.2), "S1": (1.973e-4, 25)}
    assert {name: found[name][:2] for name in expected} == expected
    isomer = priors_of("Ta-180m", ripl=tmp_path)
    assert (isomer["D0"][0], isomer["S0"]) == (2, priors_of("Ta-180m")["S0"])
    assert priors_of("Ta-180", ripl=tmp_path) == priors_of("Ta-180")


@pytest.mark.parametrize(
    ("old", "new"), [("2.500E+01", "2,500E+01"), ("   1.500E+00", "\t1.5"), (" 2.500", "-2.500")]
)
def test_a_damaged_row_of_ripl_is_named(ripl, old, new):
    path = ripl / "resonances" / "resonances_L0.dat"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"resonances_L0\.dat:2: "):
        priors_of("U-238", ripl=ripl)


def test_a_folder_that_is_not_ripl(tmp_path):
    with pytest.raises(InputError, match="no file of RIPL"):
        priors_of("U-238", ripl=tmp_path)
    with pytest.raises(InputError, match="no folder"):
        priors_of("U-238", ripl=tmp_path / "absent")


def test_the_trends_cover_ripl(reference_data):
    for quantity, pulls in trend_pulls(reference_data / "data" / "ripl").items():
        sizes = np.abs([*pulls.values()])
        assert len(sizes) > 200
        assert np.mean(sizes < 2) > 0.95, quantity
        assert np.mean(sizes < 0.5) < 0.7, quantity


@pytest.mark.parametrize(
    ("name", "reaction", "measured"),
    [
        ("Au-197", "capture", 0.59),
        ("U-238", "capture", 0.44),
        ("U-238", "total", 13.6),
        ("U-235", "fission", 2.05),
        ("Pu-239", "fission", 1.58),
    ],
)
def test_the_trends_cover_well_known_cross_sections_at_30_kev(name, reaction, measured):
    mean, std = prior_cross_section(name, reaction)
    assert abs(mean - measured) < 2 * std < 1.2 * mean


def test_the_uncertainty_of_the_spacing_reaches_capture():
    mean, std = prior_cross_section("Ta-181", "capture")
    assert std / mean > 0.3


def test_which_nuclides_fission():
    def fissions(name):
        return "fission" in StartingNuclide(name, SPAN, None, None).reactions

    fissile = "Th-229 Pa-232 U-232 U-233 U-235 U-237 Pu-239 Pu-241 Am-242m Cm-245 Cf-251"
    below_the_barrier = "U-234 Np-237 Pu-238 Pu-240 Pu-242 Am-241 Cm-248 Cf-252"
    assert all(map(fissions, f"{fissile} {below_the_barrier}".split()))
    assert not any(map(fissions, ("Au-197", "Ra-226", "Th-232", "U-238")))
    assert "fission" in StartingNuclide("U-238", Span(3e3, 7e5), None, None).reactions


def test_a_spin_that_is_not_firm_is_marked():
    nuclide = StartingNuclide("Np-236", SPAN, None, None)
    assert re.match(r"target: .*6-.*ASSUMED: ENSDF", next(nuclide.model_lines("")))
    assert "6- is assumed" in next(nuclide.guesses())


def test_a_fissile_nuclide_without_a_tape(tmp_path):
    path = tmp_path / "deck.yaml"
    command("init", "--nuclide", "Pu-239", "--energy-range", "3keV", "30keV", "-o", path)
    assert yaml.safe_load(path.read_text())["correlations"] == [["Gf_even", "Gf_odd", 0.8]]
    command("check", path)


@pytest.mark.parametrize("name", ["H-1", "O-16", "Al-27", "Fe-56", "Pb-208"])
def test_nuclides_with_few_resonances_are_refused(name):
    with pytest.raises(InputError, match="too few"):
        StartingNuclide(name, Span(3e3, 1e5), None, None)
