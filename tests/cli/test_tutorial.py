"""The tutorials run as written, and print what they show.

This imports nothing of bmcfit, so that scripts/check_installs.sh can point it at any install.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+\.\d+(?:e[-+]?\d+)?", re.IGNORECASE)
NOISE = 0.06
"""Relative. A variance has a Monte Carlo error of 1.5% in the page, and as much in a new run."""


def shows(line, printed):
    """Whether `printed` begins with these words, and these numbers but for Monte Carlo noise."""
    lines = line, " ".join(printed.split()[: len(line.split())])
    words, other_words = (NUMBER.sub("#", each).split() for each in lines)
    numbers, other_numbers = ([*map(float, NUMBER.findall(each))] for each in lines)
    return words == other_words and other_numbers == pytest.approx(numbers, rel=NOISE)


def follow(page, folder):
    """Run a page's commands there, check the output that it shows, and give all they print."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = said = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "text":
            for line in block.splitlines():
                assert any(shows(line, each) for each in output.splitlines()), f"{line}\n{output}"
            continue
        if "njoy" in block and not shutil.which("njoy"):
            pytest.skip("all but the last step ran, for which njoy is not on PATH")
        shell = ["bash", "-euo", "pipefail", "-c", block]
        run = subprocess.run(
            shell, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout + run.stderr
        output, said = run.stdout, said + run.stdout
    return said


def test_the_tutorial(reference_data, tmp_path):
    data, page = reference_data / "data", (DOCS / "tutorial.md").read_text(encoding="utf-8")
    (tmp_path / "exfor").mkdir()
    for name in re.findall(r"^\| `exfor/(\d+\.x4)`", page, re.MULTILINE):
        shutil.copy(data / "more-exfor" / name, tmp_path / "exfor")
    shutil.copy(data / "whole-tapes" / "n-047_Ag_109-ENDF8.0.endf", tmp_path / "ag109.endf")
    said = follow(page, tmp_path)
    assert "GLS is NOT adequate" in said
    assert "***error" not in said
    assert (tmp_path / "ag109.html").exists()


def test_the_tutorial_on_a_resonance(tmp_path):
    follow((DOCS / "resolved-tutorial.md").read_text(encoding="utf-8"), tmp_path)
    assert 'id="data-thin"' in (tmp_path / "rh103.html").read_text(encoding="utf-8")
