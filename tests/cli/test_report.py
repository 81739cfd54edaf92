"""`bmcfit report`: what the figures show, what the page holds, and what it never does."""

import os
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from example_study import command, write_deck

import bmcfit
from bmcfit.errors import InputError
from bmcfit.formats.replacing import check_replaceable
from bmcfit.results import storage
from bmcfit.workflow import report

pytest.importorskip("matplotlib")

from own_decks import python_deck

from bmcfit.results.report import corner, data_figures, parameter_figures, style

TITLE = "<script>alert(1)</script> & $\\frac$ 中"
NAME = "_<b onload=x>$a^$"
OTHERS = """\
  thick:
    observable: transmission
    data: {columns: [Emin_keV, Emax_keV, value], rows: [[30, 50, 0.51], [50, 90, 0.53]]}
    uncertainty: 1%
    thickness: 0.05
    self_shielding: corrected
  keff:
    observable: integral
    measured: 1.001
    uncertainty: 0.002
    calculated: 1.0
    groups: [30 keV, 90 keV]
    sensitivities: {total: {cross_sections: [13], relative: [0.1]}}
predict: {groups: [30 keV, 60 keV, 90 keV], """


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    deck = write_deck(folder)
    edits = [("Example", f"'{TITLE}'"), ("  uttley:", f"  '{NAME}':"), ("predict: {", OTHERS)]
    edits.append(("    background:", "    exclude: [85 keV]\n    background:"))
    bmcfit.run(deck, folder / "bmc.h5")
    bmcfit.run(deck, folder / "gls.h5", method="gls")
    bmcfit.run(write_deck(folder, "odd.yaml", *edits), folder / "odd.h5")
    return folder


@pytest.fixture(scope="module")
def page(results):
    """An overlay of results with different experiments, solvers and predictions."""
    command("report", results / "odd.h5", results / "gls.h5")
    return results / "odd.html"


def entry_of(path):
    return report.make_entry(path.stem, bmcfit.load(path))


class Contents(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def figures(self):
        names = [found["id"] for tag, found in self.tags if tag == "figure"]
        sources = [found["src"].split(",")[1] for tag, found in self.tags if tag == "img"]
        drawings = (ElementTree.fromstring(b64decode(source)) for source in sources)
        return {n: "".join(each.itertext()) for n, each in zip(names, drawings, strict=True)}


def test_the_page_stands_alone_and_users_text_stays_text(page):
    contents = Contents(page.read_text(encoding="utf-8"))
    assert TITLE in contents.text
    assert not {tag for tag, _ in contents.tags} & {"script", "b"}
    links = [v for _, found in contents.tags for k, v in found.items() if k in ("src", "href")]
    assert links
    assert all(link.startswith(("data:", "#")) for link in links)
    figures = contents.figures()
    kinds = {"parameters", "corner", "data", "residuals", "predictions", "correlation", "budget"}
    kinds |= {"experiments", "shifts"}
    assert {name.split("-")[0] for name in figures} == kinds | {"convergence"}
    for label in (NAME, "uttley", "posterior, odd", "posterior, gls", "prior"):
        assert label in figures["data-total"]


def test_a_browser_shows_it_without_errors_or_requests(page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "dump-dom"]
    flags += ["disable-background-networking", "disable-component-update", "enable-logging=stderr"]
    flags += [f"user-data-dir={tmp_path}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def visit(path):
        arguments = [browser, *(f"--{flag}" for flag in flags), path.as_uri()]
        run = subprocess.run(
            arguments, capture_output=True, encoding="utf-8", timeout=60, check=True
        )
        return run.stdout, re.findall("CONSOLE.*", run.stderr)

    dom, messages = visit(page)
    assert messages == []
    assert "<h1>&lt;script&gt;alert(1)&lt;/script&gt;" in dom
    # The page's policy turns any request into an error, so the silence above rules out both.
    spoilt = tmp_path / "spoilt.html"
    spoilt.write_bytes(page.read_bytes() + b'<img src="other.png">')
    assert "Content Security Policy" in visit(spoilt)[1][0]


@pytest.mark.parametrize(("name", "tolerance"), [("gls", 1e-3), ("bmc", 0.06)])
def test_the_posterior_band_is_the_stored_prediction(results, name, tolerance):
    entry = entry_of(results / f"{name}.h5")
    band, stored = entry.panels["total"].band, entry.result.cross_sections["total"]
    drawn = [np.interp(stored.energy, band.energy_low, level) for level in band.posterior]
    assert np.abs((drawn - stored.quantiles.T[1:4]) / stored.std).max() < tolerance + 0.003


def test_the_prior_band_is_what_useless_data_predict(results, tmp_path):
    deck = write_deck(tmp_path, "deck.yaml", ("    uncertainty: 1%", "    uncertainty: 1e6"))
    stored = bmcfit.run(deck, method="gls", write=False).cross_sections["total"]
    band = entry_of(results / "bmc.h5").panels["total"].band
    drawn = [np.interp(stored.energy, band.energy_low, level) for level in band.prior]
    assert np.abs((drawn - stored.quantiles.T[1:4]) / stored.std).max() < 0.03


def test_the_ellipse_is_gls_under_the_same_treatment_and_holds_its_mass(results):
    gls = bmcfit.load(results / "gls.h5").posterior
    with style.house_style():
        pair = corner.corner_plot([entry_of(results / "bmc.h5")], ["S0", "S1"]).figure.axes[1]
    ellipses = [line.get_xydata() - gls.mean for line in pair.lines if line.get_linestyle() == "--"]
    for points, quantile in zip(ellipses, (2.27887, 5.99146), strict=True):  # of χ², 2 dof
        distances = (points @ np.linalg.inv(gls.covariance) * points).sum(axis=1)
        np.testing.assert_allclose(distances, quantile, rtol=1e-5)


def test_the_contours_hold_their_mass_of_weighted_samples():
    wide = 1.5 * np.random.default_rng(0).normal(size=(2, 40_000))
    weights = np.exp(-0.5 * (wide**2).sum(axis=0) * (1 - 1.5**-2))
    grid, density, levels = corner.smooth_density(wide, weights / weights.sum())
    areas = [(density >= level).sum() * np.prod(grid[:, 1, 1] - grid[:, 0, 0]) for level in levels]
    np.testing.assert_allclose(areas, np.pi * np.array([2.27887, 5.99146]), rtol=0.03)


def test_the_contours_keep_narrow_modes_narrow():
    x, y = np.random.default_rng(0).normal(size=(2, 8000))
    modes = np.array([x, np.tile([-1, 1], 4000) + 0.05 * y])
    grid, density, levels = corner.smooth_density(modes, np.full(8000, 1 / 8000))
    reach = np.abs(np.abs(grid[1][density >= levels[1]]) - 1).max()
    assert reach == pytest.approx(0.05 * 5.99146**0.5, rel=0.2)


def test_residuals_and_budget_show_the_stored_numbers(results):
    entry = entry_of(results / "bmc.h5")
    data = entry.result.experiments["uttley"]
    with style.house_style():
        (residuals,) = data_figures.residual_plots([entry])
        (budget,) = parameter_figures.budget_plots([entry])
    drawn = residuals.figure.axes[0].lines[0].get_ydata()
    assert drawn @ drawn == pytest.approx(data.chi2)
    assert np.sign(drawn).tolist() == np.sign(data.measured - data.calculated).tolist()
    first_bar = budget.figure.axes[0].collections[0].get_paths()[0].vertices
    assert first_bar[:, 0].max() == pytest.approx(entry.result.budget.experiments[0, 0])


def test_many_points_are_merged_by_weighted_means():
    energy = np.arange(400.0)
    points = data_figures.Points(energy, energy, np.tile([1.0, 6], 200), np.tile([1.0, 2], 200))
    merged = points.merged()
    assert (merged.low[1], merged.high[1]) == (2, 3)
    np.testing.assert_allclose([merged.value, merged.error], [[2] * 200, [0.8**0.5] * 200])
    # The weights are 0.8 and 0.2.
    stated = points._replace(statistical=np.ones(400)).merged().statistical
    np.testing.assert_allclose(stated, 0.68**0.5)


def test_code_is_never_run_and_an_unconverged_result_says_so_first(tmp_path):
    sign = tmp_path / "ran"
    deck = python_deck(tmp_path, f"open({str(sign)!r}, 'w').close()", batched=True)
    result = bmcfit.run(deck, write=False, allow_code=True)
    sign.unlink()
    fault = ("the weights collapsed",)
    result = result._replace(converged=False, faults=fault, warnings=fault)
    storage.save(storage.encode(result), tmp_path / "r.h5")
    command("report", tmp_path / "r.h5", "--figures", tmp_path / "f", "--format", "svg")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert html.index("NOT CONVERGED") < html.index(fault[0]) < html.index("<h1>")
    assert "does not run the code" in html and not sign.exists()
    figures = Contents(html).figures()
    assert "GLS (fit)" in figures["corner"]
    assert "prior" not in figures["data-total"]
    assert "NOT CONVERGED" in (tmp_path / "f" / "corner.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("form", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")]
)
def test_a_saved_figure_is_the_same_each_time_and_known_for_ours(results, tmp_path, form, start):
    entries = [entry_of(results / "gls.h5")]
    with style.house_style():
        first, second = (
            style.encode(corner.corner_plot(entries, ["S1"]).figure, form) for _ in "12"
        )
    assert first == second
    assert first.startswith(start)
    (tmp_path / "figure").write_bytes(first)
    check_replaceable(tmp_path / "figure", form)
    (tmp_path / "figure").write_bytes(first.replace(b"bmcfit", b"others"))
    with pytest.raises(InputError, match="will not replace"):
        check_replaceable(tmp_path / "figure", form)


def test_a_report_replaces_an_earlier_one_and_nothing_else(results, page):
    check_replaceable(page, "html")
    arguments = ["report", results / "gls.h5"]
    for path in (results / "gls.h5", results / "deck.yaml"):
        content = path.read_bytes()
        assert "will not replace" in command(*arguments, "-o", path, status=2).stderr
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--parameters", "s0"], "did you mean 'S0'"),
        (["--format", "png"], "needs --figures"),
        (["-o", "no/folder.html"], "there is no folder"),
    ],
)
def test_bad_usage_is_named(results, arguments, message):
    assert message in command("report", results / "bmc.h5", *arguments, status=2).stderr
    assert not (results / "bmc.html").exists()


def test_a_missing_matplotlib_is_named_with_its_install_command(results, monkeypatch):
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    assert "pip install" in command("report", results / "bmc.h5", status=2).stderr
