"""`bmcfit report --endf`: which tapes it takes, what it calls them, and its table."""

import csv
import shutil

import numpy as np
import pytest
from endf_cases import export, fit, write_template
from example_study import command

import bmcfit

pytest.importorskip("matplotlib")

from own_decks import python_deck

from bmcfit.results.report import library_figures, page
from bmcfit.workflow.report import _comparisons

GROUPS = [1e4, 3e4, 6e4, 1.2e5, 1.6e5]
PREDICT = f"predict={{groups: {GROUPS}, reactions: [total, absorption, inelastic_1]}}"


@pytest.fixture(scope="module")
def uranium(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uranium")
    result = fit(folder, "U-238", PREDICT)
    export(result, folder / "own.endf")
    tape(folder / "a.endf", "----JEFF-3.3          MATERIAL 9237")
    return result


@pytest.fixture
def quick(monkeypatch):
    """The page has only its section on other evaluations."""
    monkeypatch.setattr(page, "_sections", lambda entries, _: {"Other": page._libraries(entries)})


def tape(path, name="", edit=lambda files: None):
    def named(files):
        files[1][451]["HSUB"] = [name.ljust(66), " " * 66, " " * 66]
        edit(files)

    write_template(path, named)
    return path


def report(folder, *arguments):
    """The table's rows, and the page."""
    command("report", *arguments, "-o", folder / "r.html", "--table", folder / "r.csv")
    with (folder / "r.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file)), (folder / "r.html").read_text(encoding="utf-8")


def column(rows, key, **wanted):
    own = (row for row in rows if wanted.items() <= row.items())
    return np.array([float(row[key] or "nan") for row in own])


def test_an_exported_fit_has_a_ratio_of_one_and_the_same_uncertainty(uranium, tmp_path):
    rows, html = report(tmp_path, uranium, "--endf", uranium.parent / "own.endf")
    groups = bmcfit.load(uranium).multigroup
    assert {row["reaction"] for row in rows} == {"total", "absorption", "inelastic_1", "capture"}
    assert column(rows, "fit_b")[:12].tolist() == groups.mean.tolist()
    assert column(rows, "fit_std_b")[:12].tolist() == groups.std.tolist()
    assert column(rows, "library_b") == pytest.approx(column(rows, "fit_b"), rel=1e-3)
    assert column(rows, "library_std_b") == pytest.approx(column(rows, "fit_std_b"), rel=0.02)
    assert column(rows, "ratio", reaction="capture") == pytest.approx(np.ones(4), abs=1e-3)
    assert "own.endf / fit" in html
    assert 'id="libraries-u-238-capture"' in html


def test_a_sampled_fit_has_default_groups_and_a_ratio_of_one(tmp_path, quick):
    result = fit(tmp_path, "Au-197", "solver.method=bmc", "model.defect=auto")
    export(result, tmp_path / "own.endf")
    rows, _ = report(tmp_path, result, "--endf", tmp_path / "own.endf")
    lows = column(rows, "energy_low_eV", reaction="capture")
    assert lows.tolist() == [4e3, 5e3, 1e4, 2e4, 5e4, 1e5]
    assert column(rows, "ratio") == pytest.approx(np.ones(12), abs=1e-3)
    assert column(rows, "library_std_b") == pytest.approx(column(rows, "fit_std_b"), rel=0.03)


@pytest.mark.parametrize(
    "words", ["--endf A B", "--endf A --endf B", "--endf=A B", "--endf A B A --parameters S0"]
)
def test_tapes_are_listed_in_any_way(uranium, tmp_path, quick, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    for name in "AB":
        shutil.copy(uranium.parent / "a.endf", name)
    rows, _ = report(tmp_path, uranium, *words.split())
    assert {row["library"] for row in rows} == {"JEFF-3.3 (A)", "JEFF-3.3 (B)"}


def test_names_are_text_and_an_export_is_not_its_template(uranium, tmp_path, quick):
    export(uranium, tmp_path / "new.endf", "--template", uranium.parent / "a.endf")
    odd = tape(tmp_path / "odd", "----=<b>$x^$  MATERIAL 9237")
    tapes = [uranium.parent / "a.endf", tmp_path / "new.endf", odd, tape(tmp_path / "<i>.txt")]
    rows, html = report(tmp_path, uranium, "--endf", *tapes)
    assert {row["library"] for row in rows} == {"JEFF-3.3", "new.endf", "'=<b>$x^$", "<i>.txt"}
    assert "<b>" not in html
    assert "<i>" not in html
    ratios = column(rows, "ratio", library="new.endf", reaction="capture")
    assert np.isnan(ratios[0])
    assert ratios[1:3] == pytest.approx([1, 1], abs=1e-3)
    assert "resolved resonances up to 20 keV" in html


def test_a_figure_draws_nothing_of_a_tape_in_its_resolved_range(uranium):
    (found,) = _comparisons({"": bmcfit.load(uranium)}, [uranium.parent / "a.endf"]).values()
    capture = next(each for each in found if each.reaction == "capture")
    values, ratios, spreads = library_figures.library_plot(capture, ["JEFF-3.3"]).figure.axes
    (energy, own), (_, other) = (line.get_data() for line in values.lines)
    assert np.isnan(other[energy < 2e4]).all()
    assert np.isfinite(other[energy > 2.1e4]).all()
    assert ratios.lines[1].get_ydata() == pytest.approx(other / own, nan_ok=True)
    # The tape gives 1% throughout, and 2% more below 50 keV or 5% above.
    percent = np.interp([3e4, 1e5], *spreads.lines[1].get_data())
    assert percent == pytest.approx(np.hypot(1, [2, 5]))


def test_a_target_without_a_name_is_known_by_its_mass_and_spin(uranium, tmp_path, quick):
    target = "model.target={awr: 236.0058, mass_number: 238, spin_parity: 0+}"
    keys = "binding_energy=4.8064 MeV", "pairing_energy=0.69 MeV"
    result = fit(tmp_path, "U-238", target, *(f"model.{key}" for key in keys))
    rows, _ = report(tmp_path, result, "--endf", uranium.parent / "a.endf")
    assert {row["nuclide"] for row in rows} == {"U-238"}


def test_a_level_is_known_by_its_energy(uranium, tmp_path, quick):
    def swap(files):
        files[3][51], files[3][52] = files[3][52], files[3][51]

    def move(files):
        files[3][51]["QI"] = -3e4

    tapes = [tape(tmp_path / "same"), tape(tmp_path / "swap", "", swap)]
    rows, html = report(tmp_path, uranium, "--endf", *tapes, tape(tmp_path / "move", "", move))
    same, swapped, moved = column(rows, "library_b", reaction="inelastic_1").reshape(3, -1)
    assert swapped[1:] == pytest.approx(same[1:])
    assert np.isnan(moved).all()
    assert "move has no value: it lacks this reaction." in html


def test_each_material_goes_with_its_own_nuclide(uranium, tmp_path, quick):
    gold = fit(tmp_path, "Au-197", name="gold")
    export(gold, tmp_path / "au.endf")
    both = tmp_path / "both.endf"
    both.write_text((tmp_path / "au.endf").read_text() + (uranium.parent / "own.endf").read_text())
    rows, _ = report(tmp_path, uranium, gold, "--endf", both)
    assert {(row["result"], row["nuclide"]) for row in rows} == {
        ("fit", "U-238"),
        ("gold", "Au-197"),
    }
    assert column(rows, "ratio", reaction="total") == pytest.approx(np.ones(10), abs=1e-3)
    outcome = command("report", uranium, "--endf", tmp_path / "au.endf", status=2)
    assert "au.endf: this tape is for Au-197, and the fit for U-238" in outcome.output


def test_a_decks_own_code_is_not_run_and_its_stored_groups_serve(uranium, tmp_path, quick):
    sign, tape = tmp_path / "ran", uranium.parent / "a.endf"
    deck = python_deck(tmp_path, f"open({str(sign)!r}, 'w').close()", batched=True, target="U-238")
    run = "run", deck, "--allow-code", "--method", "gls", "-o", tmp_path / "own.h5", "--set"
    command(*run, "predict={energies: [50 keV]}")
    outcome = command("report", tmp_path / "own.h5", "--endf", tape, status=2)
    assert "predict.groups" in outcome.output
    command(*run, "predict={groups: [30 keV, 90 keV]}")
    sign.unlink()
    rows, _ = report(tmp_path, tmp_path / "own.h5", "--endf", tape)
    assert column(rows, "fit_b") == bmcfit.load(tmp_path / "own.h5").multigroup.mean
    assert not sign.exists()


def test_a_table_replaces_only_its_own_kind(uranium, tmp_path, quick):
    arguments = uranium, "--endf", uranium.parent / "a.endf"
    assert report(tmp_path, *arguments)[0] == report(tmp_path, *arguments)[0]
    (tmp_path / "data.csv").write_text("energy,value\n")
    command("report", *arguments, "--table", tmp_path / "data.csv", status=2)
    assert (tmp_path / "data.csv").read_text() == "energy,value\n"
    assert "--endf" in command("report", uranium, "--table", tmp_path / "t.csv", status=2).output


def test_a_sampled_result_may_hold_any_number_of_samples(uranium, tmp_path):
    result = bmcfit.run(uranium, method="bmc", overrides={"solver.samples": 1024}, write=False)
    parameters, nuisance, weights, _ = result.samples
    fewer = type(result.samples)(parameters[3:], nuisance[3:], weights[3:] / weights[3:].sum())
    results = {"all": result, "fewer": result._replace(samples=fewer)}
    found = _comparisons(results, [uranium.parent / "own.endf"])
    for whole, part in zip(found["all"], found["fewer"], strict=True):
        np.testing.assert_allclose(part.table.fit.std, whole.table.fit.std, rtol=0.03)
