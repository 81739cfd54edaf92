"""Running NJOY on a tape, and reading what it writes."""

import re
import shutil
import subprocess
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

NJOY = shutil.which("njoy")
needs_njoy = pytest.mark.skipif(
    NJOY is None, reason="njoy is not on PATH: micromamba install -c conda-forge njoy2016"
)


class Processed(NamedTuple):
    listing: str
    pointwise: dict
    """RECONR's energies and cross sections, by MT."""
    groups: dict
    """ERRORR's group cross sections, by MT."""
    relative: dict
    """ERRORR's relative covariances, by pair of MT, and then the second's MAT if it has another."""

    def at(self, mt, energies):
        return np.interp(energies, *self.pointwise[mt], left=0)

    def covariance(self, reactions):
        blocks = [
            [self.relative[a, b] if a <= b else self.relative[b, a].T for b in reactions]
            for a in reactions
        ]
        means = np.concatenate([self.groups[mt] for mt in reactions])
        return np.block(blocks) * np.outer(means, means)


def sections(text):
    """The fields of each line, by MF and MT."""
    found = defaultdict(list)
    for line in text.splitlines()[1:]:
        if int(line[72:75] or 0):
            found[int(line[70:72]), int(line[72:75])].append(line[:66])
    return found


def numbers(lines):
    text = "".join(lines)
    fields = ",".join(text[start : start + 11] for start in range(0, len(text), 11))
    fields = re.sub(r"(?<=[\d.])(?=[-+])", "e", fields.replace(" " * 11, "0").replace(" ", ""))
    return np.array(fields.split(",") if lines else [], dtype=float)


def table(lines):
    """The energies and values of an MF3 section."""
    values = numbers(lines)
    regions, points = values[10:12].astype(int)
    start = 12 + 6 * -(-regions // 3)
    return values[start : start + 2 * points].reshape(-1, 2).T


def process(tape, folder, bounds=None, shielding=False, tolerance=0.001, ace=False):
    """RECONR; UNRESR and PURR if `shielding`; and ERRORR with a 1/E weight on these `bounds`.

    With `ace`, also BROADR, PURR and ACER.
    """
    folder.mkdir()
    shutil.copy(tape, folder / "tape20")
    mat = tape.read_text().splitlines()[1][66:70]
    cards = f"reconr\n20 21/\n'test'/\n{mat} 0/\n{tolerance}/\n0/\n"
    if shielding:
        cards += f"unresr\n20 21 22/\n{mat} 1 2 0/\n293.6/\n1e10 10./\n0/\n"
        cards += f"purr\n20 21 23/\n{mat} 1 2 15 1 0/\n293.6/\n1e10 10./\n0/\n"
    if ace:
        cards += f"broadr\n20 21 31/\n{mat} 1/\n0.02/\n293.6/\n0/\n"
        cards += f"purr\n20 31 32/\n{mat} 1 1 15 1 0/\n293.6/\n1e10/\n0/\n"
        cards += f"acer\n20 32 0 33 34/\n1 0 1 .00/\n'test'/\n{mat} 293.6/\n1 1/\n/\n"
    if bounds is not None:
        cards += f"errorr\n20 21 0 24 0 0/\n{mat} 1 3 0 1/\n0 0./\n0 33/\n{_groups(bounds)}"
    listing = _run(cards, folder)
    found = sections((folder / "tape21").read_text())
    pointwise = {mt: table(lines) for (mf, mt), lines in found.items() if mf == 3}
    groups, relative = (
        _errorr(folder / "tape24", len(bounds) - 1) if bounds is not None else ({}, {})
    )
    return Processed(listing, pointwise, groups, relative)


def process_together(tapes, folder, bounds, reactions):
    """The group cross sections of these MT of each tape in turn, and their whole covariance.

    ERRORR reads one tape at a time. It takes the cross sections of the others from GROUPR.
    """
    folder.mkdir()
    mats = [int(tape.read_text().splitlines()[1][66:70]) for tape in tapes]
    # ERRORR takes a cross section as constant within each of GROUPR's groups.
    fine = np.union1d(bounds, np.geomspace(bounds[0], bounds[-1], 150)[1:-1].round())
    cards = ""
    for index, (tape, mat) in enumerate(zip(tapes, mats, strict=True)):
        shutil.copy(tape, folder / f"tape{20 + index}")
        cards += f"reconr\n{20 + index} {30 + index}/\n'test'/\n{mat} 0/\n0.001/\n0/\n"
        cards += f"groupr\n{20 + index} {30 + index} 0 {40 + index}/\n{mat} 1 0 3 0 1 1 0/\n"
        cards += f"'test'/\n0./\n1e10/\n{_groups(fine)}3/\n0/\n0/\n"
    merged = "".join(f"{40 + index} {mat}/\n" for index, mat in enumerate(mats))
    cards += f"moder\n2 50/\n'test'/\n{merged}0/\n"
    for index, mat in enumerate(mats):
        others = "".join(f"{other} {mt}/\n" for other in mats if other != mat for mt in reactions)
        cards += f"errorr\n{20 + index} 0 50 {60 + index} 0 0/\n{mat} 1 3 0 1/\n0 0./\n2 33/\n"
        cards += f"{others}0/\n{_groups(bounds)}"
    _run(cards, folder)
    means, rows = [], []
    for index, mat in enumerate(mats):
        groups, relative = _errorr(folder / f"tape{60 + index}", len(bounds) - 1)
        for mt in reactions:
            own = [relative[mt, mt1] if mt <= mt1 else relative[mt1, mt].T for mt1 in reactions]
            crossed = ([relative[mt, mt1, other] for mt1 in reactions] for other in mats)
            blocks = (
                own if other == mat else each for other, each in zip(mats, crossed, strict=True)
            )
            rows.append([block for each in blocks for block in each])
            means.append(groups[mt])
    means = np.concatenate(means)
    return means, np.block(rows) * np.outer(means, means)


def _groups(bounds):
    return f"{len(bounds) - 1}/\n" + "\n".join(map(str, bounds)) + "/\n"


def _run(cards, folder):
    run = subprocess.run([NJOY], input=cards + "stop\n", cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "error in" not in run.stdout
    return run.stdout


def _errorr(tape, size):
    groups, relative = {}, defaultdict(lambda: np.zeros((size, size)))
    for (mf, mt), lines in sections(tape.read_text()).items():
        if mf == 3:
            groups[mt] = numbers(lines)[6 : 6 + size]
        rows = iter(numbers(lines[1:]).reshape(-1, 6) if mf == 33 else ())
        for head in rows:
            matrix, row = np.zeros((size, size)), 0
            while row < size:
                *_, first, count, row = next(rows).astype(int)
                values = np.concatenate([next(rows) for _ in range(-(-count // 6))])
                matrix[row - 1, first - 1 : first - 1 + count] = values[:count]
            mat, other = head[2:4].astype(int).tolist()
            relative[(mt, other, mat) if mat else (mt, other)] = matrix
    return groups, relative
