"""Do the uncertainties of resonance parameters cover the truth? Made-up transmissions.

Each trial draws the truth from the priors, for a plain level, a doublet or a barely visible level.
The table gives the root mean square of true over reported error of each parameter, over the runs
with status 0. Then one set of data is sampled with many seeds, for the same ratio of the Monte
Carlo errors.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import bmcfit

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from made_up_resonances import LEVELS, made_up


def show(label, names, ratios):
    print(
        f"{label}: " + ", ".join(f"{n} {r:.2f}" for n, r in zip(names, ratios, strict=True)),
        flush=True,
    )


def check(kinds, folder, options):
    settings = {"solver.nuisance": options.nuisance, "solver.precision": options.precision}
    pulls = []
    for seed in range(options.trials):
        deck, truth = made_up(folder, kinds, seed)
        result = bmcfit.run(deck, method=options.method, overrides=settings)
        names, found = result.parameters.names, result.posterior
        if result.converged:
            pulls.append((found.mean - [truth[name] for name in names]) / found.std)
    label = f"{' + '.join(kinds)}, {len(pulls)} of {options.trials} runs"
    show(label, names, np.sqrt(np.mean(np.square(pulls), axis=0)))
    if options.seeds:
        runs = [
            bmcfit.run(deck, seed=seed, overrides=settings).posterior
            for seed in range(options.seeds)
        ]
        ratios = [
            np.var([getattr(run, key) for run in runs], axis=0, ddof=1)
            / np.mean([getattr(run, f"{key}_error") ** 2 for run in runs], axis=0)
            for key in ("mean", "std")
        ]
        show(
            "  Monte Carlo errors",
            ("of means", "of standard deviations"),
            np.sqrt(np.mean(ratios, axis=1)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=list(LEVELS), help="such as weak or plain,weak")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--precision", type=float, default=0.04)
    parser.add_argument("--method", default="bmc")
    parser.add_argument("--nuisance", default="marginalize")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases:
            check(case.split(","), Path(scratch), arguments)
