"""What a result says of resolved resonances, and what the commands make of it."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from example_study import command
from resolved_decks import LEVELS, ladder, single_level, write_deck, write_tape
from scipy.integrate import quad

import bmcfit
from bmcfit.experiments.discrepancy.runs import strongest_runs
from bmcfit.results.levels import concise
from bmcfit.results.report.resonance_figures import COLUMNS, fit_line


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*overrides, output="deck.h5", status=0):
    options = (part for each in overrides for part in ("--set", each))
    return " ".join(
        command("run", "deck.yaml", "-o", output, *options, status=status).output.split()
    )


def integral(levels, reaction, low, high):
    near = levels[:, :1] + [-1, -0.05, 0, 0.05, 1]
    cuts = near[(near > low) & (near < high)]
    return quad(lambda e: single_level(e, levels)[reaction] / e, low, high, points=cuts, limit=400)[
        0
    ]


def textbook(values):
    """The two thermal values and the two integrals, for E, Γn and Γγ of each level in turn."""
    levels = values.reshape(-1, 3)
    return np.array(
        [*single_level(0.0253, levels), *(integral(levels, r, 0.5, 45) for r in (0, 1))]
    )


def test_thermal_values_and_integrals_have_the_textbook_moments(tmp_path):
    write_deck(tmp_path)
    printed, result = run(), bmcfit.load("deck.h5")
    mean, std, covariance = result.posterior[:3]
    slopes = np.array([textbook(mean + h) - textbook(mean - h) for h in np.diag(std / 20)]).T
    slopes /= std / 10
    found = result.integral_quantities
    assert found.mean == pytest.approx(textbook(mean), rel=1e-4)
    assert found.covariance == pytest.approx(slopes @ covariance @ slopes.T, rel=2e-3)
    assert (found.thermal_energy, result.prediction_temperature) == (0.0253, 0)
    assert "capture integral from 0.5 eV to 45 eV" in printed
    assert "for 0 K" in printed and "includes nothing above its top" in printed
    assert result.budget.quantities[-3] == "thermal capture"
    assert abs(result.budget.remainder).max() < 1e-6

    shown = json.loads(command("show", "deck.h5", "--json").stdout)
    assert shown["integral_quantities"]["covariance"] == found.covariance.tolist()
    command("export", "deck.h5", "--format", "csv", "-o", "tables")
    last = [*csv.DictReader(Path("tables/integral_quantities.csv").read_text().splitlines())][-1]
    assert [*last.values()][:5] == [
        "resonance_integral",
        "capture",
        "0.5",
        "45.0",
        str(found.mean[3]),
    ]
    assert '"prediction_temperature_K",0.0' in Path("tables/about.csv").read_text()


def test_warmth_keeps_a_capture_integral_and_compare_tells_the_temperatures_apart(tmp_path):
    write_deck(tmp_path)
    run()
    run("predict.temperature=600 K", output="warm.h5")
    cold, warm = (bmcfit.load(f"{name}.h5").integral_quantities.mean for name in ("deck", "warm"))
    # Broadening keeps 1/v, and an area to about kT/AE. It raises a constant by kT/2AE.
    assert warm[[1, 3]] == pytest.approx(cold[[1, 3]], rel=3e-4)
    rise = (cold[0] - cold[1]) * 8.617e-5 * 600 / (2 * 236 * 0.0253)
    assert warm[0] - cold[0] == pytest.approx(rise, rel=0.02)
    said = command("compare", "deck.h5", "warm.h5", status=1).output
    assert "for 0 K, and B's for 600 K" in said and "thermal total" in said


def test_a_tape_gives_the_top_of_the_integral(tmp_path):
    write_tape(tmp_path / "tape")
    Path("deck.yaml").write_text(
        "model: {type: resolved, endf: tape, vary: {energy_range: [1 eV, 9 eV], neutron: 5%}}\n"
        "experiments: {}\nsolver: {method: gls}\n"
        "predict: {reactions: [capture], resonance_integral: {from: 0.55 eV}}"
    )
    run()
    found = bmcfit.load("deck.h5").integral_quantities
    ((low, high),) = found.integral_bounds
    assert (low, found.thermal_energy) == (0.55, None) and high > 1e3
    assert found.mean == pytest.approx([integral(LEVELS, 1, low, high)], rel=1e-4)
    assert "resolved range is from" in run("predict.resonance_integral.to=1 MeV", status=2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("predict.resonance_integral=true", "give the integral's top"),
        ("predict.resonance_integral.from=50 eV", "would start at 50 eV, and end at 45 eV"),
        ("predict={thermal: false}", "or 'thermal' or 'resonance_integral'"),
    ],
)
def test_a_bad_request_is_refused(tmp_path, override, message):
    write_deck(tmp_path, points=50)
    assert message in run(override, status=2)


def test_samples_agree_with_least_squares_on_the_integral_quantities(tmp_path):
    write_deck(tmp_path, LEVELS[:1], span=(6.4, 6.9), points=100)
    assert "GLS is adequate" in command("crosscheck", "deck.yaml").output
    run("solver.method=bmc", "solver.nuisance=marginalize")
    result = bmcfit.load("deck.h5")
    found = result.integral_quantities
    assert result.replicates.integral_quantities.mean.shape == (16, 4)
    assert (abs(result.gls_fit_predictions.mean - found.mean) < 2 * found.std).all()
    said = json.loads(command("validate", "deck.yaml", "--json").stdout)
    assert "thermal capture" in said["experiments"]["foil"]["predictions"]


def test_a_missing_level_is_located_and_the_advice_suits_resonances(tmp_path):
    write_deck(tmp_path)
    assert "neighbouring points" not in run()
    # So weak that chi-square does not refute the deck.
    write_deck(tmp_path, truth=np.vstack([LEVELS, [11.3, 4e-6, 0.023]]))
    low, high = re.search(
        r"foil is [\d.]+ standard deviations below from (\S+) to (\S+) eV", run()
    ).groups()
    assert 11.2 < float(low) < 11.3 < float(high) < 11.4
    write_deck(tmp_path, truth=np.vstack([LEVELS, [11.3, 1e-4, 0.023]]))
    said = run(status=3)
    assert "a missing level or isotope" in said and "the resolution, the temperature" in said
    assert "defect" not in said and "resonance_scatter" not in said


def test_runs_do_not_overlap():
    residuals = np.zeros(100)
    residuals[10:14], residuals[60:76] = 5, -2
    assert strongest_runs(residuals, 4, 4) == [(10, 10, 13), (-8, 60, 75)]


@pytest.mark.parametrize(
    ("value", "std", "text"),
    [(6.67351, 0.00123, "6.6735(12)"), (-1.5, 0.0996, "-1.50(10)"), (12345.6, 234, "12346(234)")],
)
def test_the_concise_form(value, std, text):
    assert concise(value, std) == text


def test_a_drawn_line_keeps_each_dip_and_breaks_at_a_gap():
    energy = np.append(np.linspace(1, 2, 50_000), np.linspace(3, 4, 50_000))
    value = np.ones(len(energy))
    value[[123, 77_777]] = 0.1, 0.2
    x, y = fit_line(energy, value)
    assert len(x) <= 2 * COLUMNS + 5
    assert x[y < 1].tolist() == energy[[123, 77_777]].tolist()
    (gap,) = np.flatnonzero(np.isnan(y))
    assert (x[gap - 1], x[gap + 1]) == (2, 3)


def test_many_levels_in_the_summary_and_the_report(tmp_path):
    levels = ladder(20)
    write_deck(tmp_path, levels, span=(5, 110), points=12_000)
    run("predict={reactions: [capture], groups: [5 eV, 50 eV, 110 eV], thermal: true}")
    lines, result = command("show", "deck.h5").stdout.splitlines(), bmcfit.load("deck.h5")
    assert len(lines) < 80 and max(map(len, lines)) <= 100
    row = next(line.split() for line in lines if line.startswith("@13 "))
    mean, std = (each[result.parameters.names.index("Gn@13")] for each in result.posterior[:2])
    assert row[2] == concise(1e3 * mean, 1e3 * std)

    write_tape(tmp_path / "tape", levels * [1, 1.2, 1])
    command("report", "deck.h5", "--table", "ratios.csv", "--endf", "tape")
    page = Path("deck.html").read_text()
    figures = set(re.findall(r'<figure id="(.*?)"', page))
    assert {"levels", "data-foil", "correlation-strongest"} <= figures
    assert "thermal capture" in page and "The predictions are for 0 K" in page
    rows = csv.DictReader(Path("ratios.csv").read_text(encoding="utf-8-sig").splitlines())
    first = next(row for row in rows if row["reaction"] == "capture")
    expected = integral(levels * [1, 1.2, 1], 1, 5, 50) / np.log(10)
    assert float(first["library_b"]) == pytest.approx(expected, rel=1e-4)
    assert first["library_std_b"] == ""
