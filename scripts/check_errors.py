"""Are BMC's errors honest? The root mean square of true error over reported error, over seeds.

A CASE is the name of a made-up posterior in tests/support/hard_problems.py, or a deck. A deck's
answers come from a JSON file of the same name, as in cases/, or else from bmcfit itself at twice
the precision, which cannot show a bias that both runs share. By default, all the cases that take
under a second are run.

An answer's own errors are added in quadrature, and large ones would hide a dishonest error. So the
column `scatter` puts the scatter over seeds in the true error's place, and needs no answer.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from bmcfit.inference.settings import TREATMENTS, Settings
from bmcfit.inference.solve import solve
from bmcfit.workflow.engine import solve_plainly
from bmcfit.workflow.run import solve_reweighted
from bmcfit.workflow.study import open_study, prepare

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from hard_problems import HARD
from reference_cases import case_deck

DECKS = ("paper", "bounded", "far-prior", "outlier", "two-modes", "five-sets", "curved")
SLOW = ("30 coupled", "three mirrors", "15 bananas")
QUICK = [*map(case_deck, DECKS), *(name for name in HARD if name not in SLOW)]
ROUNDING = 1e-5
"""Of an exact answer, in standard deviations."""
UNUSED_SEED = 1_000_000


def estimates(posterior, n):
    """The parameters' means and standard deviations (2, n), and their reported errors."""
    moments = posterior.moments
    found = np.array([moments.mean, np.sqrt(np.diag(moments.covariance))])
    return found[:, :n], np.array([moments.mean_error, moments.std_error])[:, :n]


def from_deck(deck, treatments):
    """For each treatment: the problem, its settings, and the answer and its errors, both (2, n)."""
    study, stored = open_study(deck), deck.with_suffix(".json")
    answers = json.loads(stored.read_text()).get("bmc") if stored.exists() else None
    for treatment in (each for each in treatments if not answers or each in answers):
        settings = study.settings._replace(method="bmc", nuisance=treatment, accept_misfit=True)
        # A rough run settles what the relative uncertainties are taken of, as any run does.
        rough = study._replace(settings=settings._replace(precision=0.1))
        problem = solve_reweighted(solve_plainly, rough, prepare(study), None).assembly.problem
        if answers:
            answer = answers[treatment]
            exact = np.array([answer["mean"], answer["std"]])
            errors = [answer.get(key, 0 * exact[1]) for key in ("mean_error", "std_error")]
            yield problem, settings, exact, np.array(errors)
        else:
            finer = settings._replace(precision=settings.precision / 2, seed=UNUSED_SEED)
            posterior = solve(problem, finer).posterior
            if posterior.faults:
                sys.exit(f"{deck} has no answer under {treatment}: {posterior.faults[0]}")
            yield problem, settings, *estimates(posterior, problem.n)


def made_up(name, treatments):
    """The same for a made-up posterior, whose answer comes from quadrature."""
    case = HARD[name]()
    for treatment in treatments:
        settings = Settings(nuisance=treatment, accept_misfit=True)
        yield case.problem, settings, np.array(case.exact(treatment)), 0


def cases(names, treatments):
    for name in names:
        for case in (
            made_up(name, treatments) if name in HARD else from_deck(Path(name), treatments)
        ):
            yield Path(name).stem, *case


def row(problem, settings, exact, own_error, seeds):
    """One line of the table. A run that ends with status 3 claims no error, and is only counted."""
    start, gaps, errors = time.process_time(), [], []
    for seed in range(seeds):
        posterior = solve(problem, settings._replace(seed=seed)).posterior
        if not posterior.faults:
            found, error = estimates(posterior, problem.n)
            gaps.append((found - exact) / exact[1])
            errors.append(np.hypot(error / exact[1], ROUNDING))
    tail = f"{seeds - len(gaps):9} {(time.process_time() - start) / seeds:8.3f}"
    if not gaps:
        return f"{'':41} {tail}"
    squares = np.mean(np.square(gaps / np.hypot(errors, own_error / exact[1])), 0)
    scatter = np.nan
    if len(gaps) > 1:
        scatter = np.mean(np.var(gaps, 0, ddof=1) / np.mean(np.square(errors), 0)) ** 0.5
    return (
        f"{squares.mean() ** 0.5:5.2f} {squares.max() ** 0.5:6.2f} {scatter:8.2f} "
        f"{np.abs(gaps).max():19.3f} {tail}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", nargs="*", default=QUICK)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--nuisance", choices=TREATMENTS, nargs="+", default=TREATMENTS)
    arguments = parser.parse_args()
    print(" " * 34, "rms  worst  scatter  largest true error  status 3  seconds")
    for name, problem, settings, *answer in cases(arguments.cases, arguments.nuisance):
        line = row(problem, settings, *answer, arguments.seeds)
        print(f"{name:20} {settings.nuisance:11} {line}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
