"""Measure whether the errors of fits to thick samples cover the truth.

Each trial draws the parameters from their priors, and makes up transmissions from one ladder of
resonances, which knows nothing of the quadrature. It adds noise and an error in the thicknesses.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
from discrepant import run
from thick_decks import STD, TRUE, deck_of, table, uranium
from thick_samples import made_up_transmissions

EDGES = np.geomspace(4e3, 4e4, 13)
THICKNESSES, THICKNESS_ERROR = np.array([0.01, 0.05, 0.1]), 0.003
NOISE = 0.003


def trial(seed: int) -> np.ndarray:
    """For each treatment, the parameters' errors over those reported, and χ² per point."""
    rng = np.random.default_rng([seed, 1])
    true = TRUE | {name: rng.normal(TRUE[name], std) for name, std in STD.items()}
    thicknesses = THICKNESSES * rng.normal(1, THICKNESS_ERROR)
    made_up = made_up_transmissions(uranium(), true, EDGES, thicknesses, seed).ravel()
    data = table(
        energy_low_eV=np.tile(EDGES[:-1], len(THICKNESSES)),
        energy_high_eV=np.tile(EDGES[1:], len(THICKNESSES)),
        thickness=THICKNESSES.repeat(len(EDGES) - 1),
        value=rng.normal(made_up, NOISE),
        uncertainty=NOISE,
    )
    scale = {"value": 1, "uncertainty": THICKNESS_ERROR}
    keys = {"data": data, "temperature": "300 K", "thickness_scale": scale}
    deck, rows = deck_of({"a": {"observable": "transmission", **keys}}, resonance_scatter=True), []
    for treatment in ("marginalize", "fit"):
        result = run(deck, nuisance=treatment)
        pulls = (result.posterior.mean - [true[name] for name in STD]) / result.posterior.std
        rows.append([*pulls, result.misfit.chi2 / result.misfit.points, not result.converged])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    found = np.array([trial(seed) for seed in range(parser.parse_args().trials)])
    for treatment, rows in zip(("marginalize", "fit"), found.transpose(1, 2, 0), strict=True):
        print(f"{treatment}: χ² per point {rows[-2].mean():.2f}, {rows[-1].sum():.0f} of status 3")
        for name, pulls in zip(STD, rows, strict=False):
            ratio = np.sqrt(np.mean(pulls**2))
            print(f"  {name}: true over reported error {ratio:.2f}, mean {pulls.mean():+.2f}")


if __name__ == "__main__":
    main()
