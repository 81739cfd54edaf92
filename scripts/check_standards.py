"""Compare the capture that GLS predicts for U-238 and Au-197 with the 2017 neutron standards.

The table gives the root mean square of (predicted − standard)/√(u² + u_standard²), over the
standard's energies in the deck's range. The standard keeps the resonance structure, so a second
figure adds the resonance scatter of its bins under the root. BMCFIT_REFERENCE_DATA must name a
folder that has the two tables in data/standards.
"""

import argparse
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bmcfit
from bmcfit.arrays import Array
from bmcfit.results.record import Result

ROOT = Path(__file__).resolve().parent.parent
CASES = {
    "U-238": (ROOT / "cases" / "u238-world-terms.yaml", "u238-capture-gma2017.csv", 10e3, 200e3),
    "Au-197": (ROOT / "decks" / "au197.yaml", "au197-capture-gma2017.csv", 8e3, 108e3),
}
"""The deck, the standard's table, and the range of the deck's data in eV."""
TERMS = ("model.resonance_scatter", "unrecognized", "model.defect")
ROWS = {"none": (), **{f"`{term.removeprefix('model.')}`": (term,) for term in TERMS}}
ROWS["all three"] = TERMS
TREATMENTS = ("fit", "marginalize")
LAST_NARROW_BOUND = 10e3
"""In eV. The standard's energies below it are the middles of bins that are 1 keV wide."""


class Standard(NamedTuple):
    """In eV and barn. The n points have n + 1 bounds."""

    energy: Array
    value: Array
    std: Array
    bounds: Array


def read_standard(path: Path, low: float, high: float) -> Standard:
    """The table has no bins, so we take them to end halfway between its energies."""
    kev, value, std = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    energy = 1e3 * kev
    bounds = (energy[:-1] + energy[1:]) / 2
    bounds[energy.searchsorted(LAST_NARROW_BOUND) - 1] = LAST_NARROW_BOUND
    first, end = energy.searchsorted(low), energy.searchsorted(high, side="right")
    return Standard(energy[first:end], value[first:end], std[first:end], bounds[first - 1 : end])


def solve(deck: Path, overrides: dict[str, object]) -> Result:
    with warnings.catch_warnings():
        # Without its terms a deck is refuted, and the table marks that.
        warnings.simplefilter("ignore")
        return bmcfit.run(deck, method="gls", overrides=overrides, write=False)


def relative_scatter(deck: Path, standard: Standard) -> Array:
    """The standard deviation of each bin's true average, over the smooth one."""
    request = {"reactions": ["capture"], "groups": standard.bounds.tolist(), "weight": "flat"}
    groups = solve(deck, {"solver.nuisance": "fit", "predict": request}).multigroup
    return np.sqrt(groups.scatter_covariance.diagonal()) / groups.mean


def predict(deck: Path, energy: Array, terms: tuple[str, ...], treatment: str) -> Result:
    request = {"reactions": ["capture"], "energies": energy.tolist()}
    off = {term: False for term in TERMS if term not in terms}
    return solve(deck, {"solver.nuisance": treatment, "predict": request, **off})


def differences(result: Result, standard: Standard, scatter: Array | float = 0.0) -> Array:
    """In combined standard deviations."""
    capture = result.cross_sections["capture"]
    variance = capture.std**2 + standard.std**2 + (scatter * capture.mean) ** 2
    return (capture.mean - standard.value) / np.sqrt(variance)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def print_points(result: Result, standard: Standard, scatter: Array) -> None:
    capture = result.cross_sections["capture"]
    shares = capture.mean / standard.value - 1, capture.std / capture.mean
    shares += standard.std / standard.value, scatter
    pulls = differences(result, standard), differences(result, standard, scatter)
    print("\n   keV  difference  its std  standard's  scatter  plain  with scatter")
    line = "{:6g}{:+12.1%}{:9.1%}{:12.1%}{:9.1%}{:+7.1f}{:+14.1f}"
    for row in zip(standard.energy / 1e3, *shares, *pulls, strict=True):
        print(line.format(*row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", choices=TREATMENTS, help="list the points, with all terms")
    arguments = parser.parse_args()
    folder = Path(os.environ.get("BMCFIT_REFERENCE_DATA", "")) / "data" / "standards"
    if not folder.is_dir():
        parser.error("set BMCFIT_REFERENCE_DATA to a folder that holds data/standards")
    for nuclide, (deck, table, low, high) in CASES.items():
        standard = read_standard(folder / table, low, high)
        scatter = relative_scatter(deck, standard)
        print(f"{nuclide}, {len(standard.energy)} points\n")
        print("| terms | `fit` | with scatter | `marginalize` | with scatter | status |")
        print("| --- " * 6 + "|")
        for label, terms in ROWS.items():
            results = [predict(deck, standard.energy, terms, each) for each in TREATMENTS]
            figures = (rms(differences(r, standard, s)) for r in results for s in (0.0, scatter))
            status = 0 if all(result.converged for result in results) else 3
            print(f"| {label} | {' | '.join(f'{each:.2f}' for each in figures)} | {status} |")
        if arguments.points:
            print_points(predict(deck, standard.energy, TERMS, arguments.points), standard, scatter)
        print()


if __name__ == "__main__":
    main()
