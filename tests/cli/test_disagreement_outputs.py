"""Who disagrees and the unstated terms, in the report and in the CSV files."""

import csv
from pathlib import Path

import numpy as np
import pytest
from endf_cases import fit
from example_study import command

import bmcfit
from bmcfit.workflow import report

pytest.importorskip("matplotlib")

from bmcfit.results.report import data_figures, disagreement_figures, parameter_figures, style

ENERGIES = [1e4, 1.6e5]
"""The ends of the data, and so of the bands."""
DEFECT = "model.defect={size: 10%, length: 0.5}"
PREDICT = f"predict={{energies: {ENERGIES}, groups: [2e4, 5e4], reactions: [total, capture]}}"
TERMS = [
    DEFECT,
    "model.resonance_scatter=true",
    "unrecognized={normalization: 1%, scatter: 3%}",
    *(f"experiments.{name}.energy_width=5%" for name in ("total", "capture")),
    PREDICT,
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("terms"), "U-238", *TERMS, "solver.nuisance=fit")


@pytest.fixture(scope="module")
def entry(path):
    return report.make_entry("fit", bmcfit.load(path))


def drawn(plots, entry):
    with style.house_style():
        return {plot.name: plot.figure for plot in plots([entry])}


@pytest.mark.parametrize(("method", "tolerance"), [("gls", 1e-4), ("bmc", 0.1)])
def test_the_posterior_band_holds_the_defect(tmp_path, method, tolerance):
    result = bmcfit.load(fit(tmp_path, "U-238", DEFECT, PREDICT, f"solver.method={method}"))
    for name, panel in report.make_entry("", result).panels.items():
        stored, band = result.cross_sections[name], panel.band
        levels = [np.interp(ENERGIES, band.energy_low, level) for level in band.posterior]
        assert np.abs((levels - stored.quantiles.T[1:4]) / stored.std).max() < tolerance


def test_the_prior_band_holds_the_defects_prior(tmp_path):
    """With the parameters nearly fixed, it is ± 10% of capture."""
    names = ("S0", "S1", "S2", "Rinf0", "Gg0")
    narrow = (f"parameters.{name}.uncertainty=0.01%" for name in names)
    result = bmcfit.load(fit(tmp_path, "U-238", "model.defect=10%", *narrow))
    low, median, high = report.make_entry("", result).panels["capture"].band.prior
    # The standard error of half that interval is 1.5% of it, for 4,096 draws.
    np.testing.assert_allclose((high - low) / 2 / median, 0.0994, rtol=0.06)


def test_bars_and_residuals_hold_the_scatter(entry):
    data = entry.result.experiments["capture"]
    whole = np.sqrt(data.uncertainty**2 + data.scatter**2 + (0.03 * data.calculated) ** 2)
    figures = drawn(data_figures.data_plots, entry)
    above = figures["data-capture"].axes[0]
    assert (above.get_yscale(), figures["data-total"].axes[0].get_yscale()) == ("log", "linear")
    pale, thin = (line.get_ydata() for line in above.lines[1:3])
    np.testing.assert_allclose(pale[1::3] - data.measured, whole)
    np.testing.assert_allclose(thin[1::6] - data.measured, data.uncertainty)
    residuals = drawn(data_figures.residual_plots, entry)["residuals"].axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(residuals, (data.measured - data.calculated) / whole)


def test_the_figures_show_the_stored_numbers(entry):
    result, figures = entry.result, drawn(disagreement_figures.experiment_plots, entry)
    offsets, weights, sizes = figures["experiments"].axes
    np.testing.assert_allclose(offsets.lines[0].get_xdata(), 100 * result.validation.offset)
    np.testing.assert_allclose(weights.containers[0].datavalues, result.budget.weight)
    np.testing.assert_allclose([line.get_xdata() for line in sizes.lines], [[1, 1], [3, 3]])
    mesh = figures["shifts"].axes[0].collections[0]
    np.testing.assert_array_equal(mesh.get_array(), result.budget.without.T)
    panels = drawn(disagreement_figures.defect_plots, entry)["defect"].axes
    np.testing.assert_allclose([a.lines[0].get_ydata() for a in panels], 100 * result.defect.curve)


def test_the_bars_of_the_budget_sum_to_one(entry):
    shares = {label: share for label, share, _ in parameter_figures._sources(entry.result)}
    assert {"defect", "resonance scatter", "capture unrecognized"} <= shares.keys()
    np.testing.assert_allclose(sum(shares.values()), 1)


def test_of_many_experiments_an_outlier_without_weight_is_shown(entry):
    result, places = entry.result, np.zeros(200, int)
    found = result.validation
    found = found._replace(**{k: v[places] for k, v in found._asdict().items() if np.ndim(v)})
    found.level[150] = 5
    without = result.budget.without[:, places]
    without[:, 150] = 0
    many = result._replace(
        experiments={f"set {index}": result.experiments["total"] for index in range(200)},
        validation=found,
        unrecognized=None,
        budget=result.budget._replace(weight=result.budget.weight[places], without=without),
    )
    for figure in drawn(
        disagreement_figures.experiment_plots, entry._replace(result=many)
    ).values():
        names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
        assert len(names) == 50 and "set 150" in names


def test_the_page_has_the_tables_beside_an_older_result(path, entry, tmp_path):
    older = Path(__file__).parent.parent / "results" / "format-1.h5"
    command("report", path, older, "-o", tmp_path / "r.html")
    html, result = (tmp_path / "r.html").read_text(encoding="utf-8"), entry.result
    assert "<td>capture.normalization</td>" in html
    assert f"<td>{result.diagnostics['log_evidence']:.2f}" in html
    assert f"<td>{result.validation.level[1]:+z.1f}</td>" in html
    assert "<td>10.00%</td>" in html and "<td>3.00%</td>" in html
    assert 'id="experiments-format-1"' in html and 'id="shifts-format-1"' not in html


def test_a_result_keeps_the_layout_of_its_defect(entry, monkeypatch):
    monkeypatch.setattr("bmcfit.experiments.discrepancy.smooth._SPACING", 0.4)
    again = report.make_entry("", entry.result)
    assert not again.remark
    for title, panel in entry.panels.items():
        assert again.panels[title].band.posterior == pytest.approx(panel.band.posterior)


def test_csv_files(path, entry, tmp_path):
    command("export", path, "--format", "csv", "-o", tmp_path / "csv")

    def table(name):
        with (tmp_path / "csv" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
            return {heading: column for heading, *column in zip(*rows, strict=True)}

    result, budget = entry.result, table("budget")
    assert tuple(budget.pop("quantity")) == result.budget.quantities
    np.testing.assert_allclose(np.sum([*budget.values()], axis=0), 1)
    scatter = np.concatenate([each.scatter for each in result.experiments.values()])
    for name, heading, values in [
        ("budget", "defect", result.budget.defect),
        ("budget", "unrecognized capture", result.budget.unrecognized[:, 1]),
        ("agreement", "level", result.validation.level),
        ("agreement", "unrecognized_offset", result.unrecognized.offset),
        ("shifts", "capture", result.budget.without[:, 1]),
        ("defect", "std", result.defect.curve_std.ravel()),
        ("experiments", "resonance_scatter", scatter),
    ]:
        assert table(name)[heading] == values.tolist(), (name, heading)
    _, *matrix = table("multigroup_scatter_covariance").values()
    np.testing.assert_array_equal(np.transpose(matrix), result.multigroup.scatter_covariance)
