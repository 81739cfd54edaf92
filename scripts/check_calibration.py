"""Do the errors cover the truth when the data hide something? Made-up sets on the urr model.

Each trial draws U-238's parameters from their prior, and sets of total or capture cross sections
that state a normalisation. The table gives the root mean square of true over reported error of the
predictions, under each treatment; the share of runs with status 3, with and without the terms; and
how much the terms widen the answer under `marginalize` and under `fit`.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import bmcfit

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from urr_decks import cross_sections, urr

CASES = ("nothing", "normalisations", "shapes", "both", "outlier", "defect")
HIDDEN, OUTLIER, DEFECT = 0.02, 0.1, 0.03
MODEL = {"type": "urr", "target": "U-238", "max_l": 1, "levels": []}
PRIORS = {"S0": (1e-4, 8e-6), "S1": (1.8e-4, 2.5e-5), "Rinf0": (-0.11, 0.03), "Gg0": (0.023, 0.002)}
PREDICTED = np.array([6e3, 1.2e4, 2.4e4])


def smooth_function(random):
    """Of ln E, with unit variance and a correlation length of 1, from random Fourier features."""
    frequencies, phases = random.normal(size=200), random.uniform(0, 2 * np.pi, 200)
    return lambda energies: np.cos(np.outer(np.log(energies), frequencies) + phases).sum(1) / 10


def made_up_deck(case, count, seed, options):
    """The deck without any term, and the true values of its predictions."""
    random = np.random.default_rng([seed, count, CASES.index(case)])
    priors = {
        name: prior
        for name, prior in PRIORS.items()
        if name != "Gg0" or options.reactions != ["total"]
    }
    fixed = {"D0": 20.3} if "Gg0" in priors else {}
    values = {name: random.normal(*prior) for name, prior in priors.items()} | fixed
    model = urr("target: U-238\nmax_l: 1\nlevels: []")
    defects = {reaction: smooth_function(random) for reaction in options.reactions}

    def truth(reaction, energies):
        exact = cross_sections(model, [reaction], energies, values)[reaction]
        return exact * (1 + DEFECT * defects[reaction](energies) * (case == "defect"))

    experiments = {}
    for index in range(count):
        reaction = options.reactions[index % len(options.reactions)]
        energies = np.geomspace(random.uniform(2e3, 6e3), random.uniform(2e4, 3e4), options.points)
        error = options.stated * random.normal() + options.noise * random.normal(size=len(energies))
        error += HIDDEN * random.normal() * (case in ("normalisations", "both"))
        error += HIDDEN * smooth_function(random)(energies) * (case in ("shapes", "both"))
        error += OUTLIER * (case == "outlier" and index == 0)
        exact = truth(reaction, energies)
        rows = np.column_stack([energies, exact * (1 + error), options.noise * exact])
        experiments[f"set{index}"] = {
            "observable": reaction,
            "data": {"columns": ["energy_eV", "value_b", "uncertainty_b"], "rows": rows},
            "normalization": {"value": 1, "uncertainty": options.stated},
        }
    deck = {
        "model": MODEL,
        "parameters": {n: {"value": v, "uncertainty": u} for n, (v, u) in priors.items()} | fixed,
        "experiments": experiments,
        "predict": {"reactions": options.reactions, "energies": PREDICTED},
    }
    return deck, np.concatenate([truth(reaction, PREDICTED) for reaction in options.reactions])


def answers(deck, method):
    """The means and the standard deviations (2, treatments, predictions), and the verdict."""
    run = partial(bmcfit.run, deck, write=False, method=method)
    cut = run()
    found = [
        [(each.mean, each.std) for each in cut.cross_sections.values()],
        [cut.gls_fit_predictions],
    ]
    if method != "gls":
        sections = run(overrides={"solver.nuisance": "fit"}).cross_sections.values()
        found[1] = [(each.mean, each.std) for each in sections]
    return np.stack([np.hstack(each) for each in found], axis=1), cut.converged


def trial(case, count, options, seed):
    warnings.simplefilter("ignore")
    deck, truth = made_up_deck(case, count, seed, options)
    (_, stated), was_accepted = answers(deck, "gls")
    deck["unrecognized"] = "auto"
    if case == "defect" or options.defect:
        deck["model"] = MODEL | {"defect": "auto"}
    (mean, std), is_accepted = answers(deck, options.method)
    squares, widening = (((mean - truth) / std) ** 2).mean(1), (std / stated).mean(1)
    return *squares, not was_accepted, not is_accepted, *widening


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"some of {', '.join(CASES)}")
    parser.add_argument("--sets", type=int, nargs="+", default=[3, 8, 20])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--method", default="gls")
    parser.add_argument("--reactions", nargs="+", default=["total"], help="measured in turn")
    parser.add_argument("--points", type=int, default=15)
    parser.add_argument("--stated", type=float, default=0.007, help="each set's normalisation")
    parser.add_argument("--noise", type=float, default=0.01, help="each point's uncertainty")
    parser.add_argument("--defect", action="store_true", help="learn a defect in every case")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    print("hidden          sets  marginalize    fit  status 3 as stated  with terms  widening")
    with ProcessPoolExecutor(options.jobs) as pool:
        for case in options.cases:
            for count in options.sets:
                trials = pool.map(partial(trial, case, count, options), range(options.trials))
                cut, joint, before, after, *widening = np.mean(list(trials), axis=0)
                print(
                    f"{case:15} {count:4} {cut**0.5:12.2f} {joint**0.5:6.2f} {before:19.1%} "
                    f"{after:11.1%} {widening[0]:5.2f} {widening[1]:4.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
