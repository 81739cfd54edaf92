"""How often do a first deck's priors cover the truth? The tables of docs/priors.md."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from prior_coverage import LISTS, trend_pulls


def covered(pulls):
    return " ".join(f"{np.mean(np.abs(pulls) < width):6.1%}" for width in (1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ripl", type=Path, help="a folder with RIPL-4's resonances")
    parser.add_argument("--trials", type=int, default=2000, help="made-up lists of each kind")
    options = parser.parse_args()
    print("The shares within one and two standard deviations.")
    for quantity, pulls in trend_pulls(options.ripl).items() if options.ripl else ():
        worst = max(pulls, key=lambda name: abs(pulls[name]))
        shares = covered([*pulls.values()])
        print(f"{quantity:4}{len(pulls):4} nuclides {shares}, worst {worst} {pulls[worst]:+.1f}")
    for case in LISTS if options.trials else ():
        spacing, strength = case.pulls(options.trials).T
        print(f"{case}: {len(spacing)} answers, D0 {covered(spacing)}, S0 {covered(strength)}")


if __name__ == "__main__":
    main()
