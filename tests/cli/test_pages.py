"""The manual is true: what it shows runs, its links lead somewhere, and it leaves out no option.

A page's blocks run in order, in a copy of `decks`. The tutorials have tests of their own, and the
commands of the performance page are benchmarks.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from example_study import EXAMPLE, ROOT, command
from exfor_entries import CAPTURE, entry, subentry

import bmcfit
from bmcfit.cli import cli

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PAGES["cases/README.md"] = ROOT / "cases" / "README.md"
SET_UP = ("scripts/", ".ci/", "python3 -m venv")
"""How the commands start that install bmcfit and run these very tests."""
TESTED_APART = {"README.md", "data.md", "performance.md", "tutorial.md", "resolved-tutorial.md"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for place in (tmp_path, tmp_path / "decks"):
        shutil.copytree(EXAMPLE.parent, place, dirs_exist_ok=True)
    shutil.copytree(ROOT / "cases", tmp_path / "cases")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, languages):
    """The language and the code of each block."""
    return re.findall(f"^```({languages})\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


def shell(script):
    for program in ("make", "jq", "dask"):
        if re.search(rf"^{program} ", script, re.MULTILINE) and not shutil.which(program):
            pytest.skip(f"needs {program}")
    outcome = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True)
    assert outcome.returncode == 0, outcome.stderr.decode()
    return outcome.stdout.decode()


def fit(deck):
    """A deck must also fit its data. GLS is the quickest to show that, where it applies."""
    Path("page.yaml").write_text(deck, encoding="utf-8")
    method = None if re.search("student_t|method:", deck) else "gls"
    result = bmcfit.run("page.yaml", method=method, write=False)
    assert result.converged
    assert not result.experiments or result.misfit.p_value > 0.01
    return result


def follow(page):
    """Do all that a page shows, printing what it prints."""
    for language, code in blocks(page, "sh|yaml|python|make"):
        if language == "make":
            Path("Makefile").write_text(code, encoding="utf-8")
        elif language == "yaml":
            fit(code)
        elif language == "python":
            exec(code, {})
        elif not code.startswith(SET_UP):
            print(shell(code))


PRINTS = {
    "command.md": ("agree in all", 2),
    "pipelines.md": ("3 of 3 results agree", 2),
    "predictions.md": (r"^kim\.nc", 1),
}


@pytest.mark.parametrize("page", sorted(PAGES.keys() - TESTED_APART - {"result-format.md"}))
def test_what_a_page_shows_runs(page, folder, capsys):
    follow(page)
    if page in PRINTS:
        pattern, count = PRINTS[page]
        assert len(re.findall(pattern, capsys.readouterr().out, re.MULTILINE)) >= count


def test_the_format_page_computes_a_ratio(folder, capsys):
    s0, s1 = bmcfit.run(EXAMPLE.name).posterior.mean
    follow("result-format.md")
    ratio = re.search(r"S1/S0 = ([\d.]+)", capsys.readouterr().out)[1]
    assert float(ratio) == pytest.approx(s1 / s0, abs=1e-3)


def test_the_readme_leads_to_a_tape_and_shows_what_is_printed(tmp_path, folder, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    (_, install), (_, commands) = blocks("README.md", "sh")
    assert install.startswith(SET_UP)
    printed = shell(commands)
    assert Path("u238.endf").exists()
    for name in ("S0", "S1"):
        shown, found = (
            [float(cell.rstrip("%")) for cell in re.search(f"(?m)^{name} (.*)", each)[1].split()]
            for each in (text("README.md"), printed)
        )
        assert shown == pytest.approx(found, rel=0.04)  # Four times the solver's precision.
    warning = re.compile("(?m)^Warning: .*")
    assert warning.findall(text("README.md")) == warning.findall(printed)


MODEL = """\
model: {type: urr, target: U-238, max_l: 1, levels: [[44.916 keV, 2+]]}
parameters:
  S0: {value: 1.2e-4, uncertainty: 10%}
  S1: {value: 2.2e-4, uncertainty: 10%}
  Rinf0: -0.10
"""


def test_the_data_page_on_made_up_files(folder):
    (_, experiments), (_, sensitivities), (_, matrix) = blocks("data.md", "yaml")
    columns = ["EN", "DATA", *(f"DATA-ERR{n}" for n in (1, 2, 3, 4))]
    data = columns, ["KEV", "MB", *["PER-CENT"] * 4], [[30.0, 460.0, 3.0, 2.0, 1.0, 0.5]]
    capture = entry(subentry(2, [f"REACTION   {CAPTURE}"], data))
    Path("23302.x4").write_text(capture.replace("99999", "23302"), encoding="utf-8")
    points = bmcfit.run(EXAMPLE, method="gls", write=False).experiments["uttley"]
    table = np.column_stack([points.energy, points.measured, 0.02 * points.measured])
    np.savetxt("total.csv", table, header="energy_eV cross_section_b uncertainty_b")
    result = fit(f"{MODEL}  Gg0: 23.6 meV\n  D0: 20.3 eV\n{experiments}")
    assert (result.misfit.points, len(result.nuisance.names)) == (16, 3)

    np.savetxt("covariance.csv", np.diag((1e3 * table[:, 2]) ** 2) + 100**2)
    experiment = "experiments:\n  mine:\n    observable: total\n    data: total.csv\n    "
    assert fit(MODEL + experiment + matrix).nuisance.names == ("mine.mode_1",)

    header = "energy_eV cross_section_b stat_b MISC1_b MISC2_b MISC3_b MISC4_b"
    slopes = np.outer(table[:, 1], [1e-5, -0.1, 0.2, 0.3])
    np.savetxt("total.csv", np.hstack([table, slopes]), header=header)
    assert len(fit(MODEL + experiment + sensitivities.replace("\n", "\n    ")).nuisance.names) == 4

    (_, untidy), *_ = blocks("data.md", "text")
    assert "\n25000,14,0.21\n" in command("data", "-", stdin=untidy).stdout


def anchors(path):
    headings = re.findall("(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for name in re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", text(page)):
        assert (ROOT / name).exists() or (ROOT / "bmcfit" / name).exists(), name
    assert page == "README.md" or f"({PAGES[page].relative_to(ROOT)})" in text("README.md")


@pytest.mark.parametrize("name", cli.list_commands(click.Context(cli)))
def test_every_command_is_listed_and_its_options_are_described(name):
    assert f"| [`{name}" in text("command.md")
    manual = "".join(map(text, PAGES))
    options = [p.opts for p in cli.get_command(None, name).params if isinstance(p, click.Option)]
    assert [
        names for names in options if not any(re.search(f"[` ]{n}\\b", manual) for n in names)
    ] == []
