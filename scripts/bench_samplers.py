"""Seconds to a true precision of 0.01: bmcfit, public samplers and the paper's estimator.

Each DECK holds total cross sections, with its exact answers in a JSON file of the same name, as
{"bmc": {TREATMENT: {"mean": [...], "std": [...]}}}. The README's table for totals is printed
last. All times are CPU times on one thread, with imports and reading left out. Needs the `peers`
dependency group, which `scripts/speed_table totals` installs before it runs this.
"""

import argparse
import json
import time
from pathlib import Path
from unittest import mock

import numpy as np
from bench_decks import two_digits
from peers import PEERS, PRECISION, Whitened, best_trial
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

from bmcfit.inference.paper.likelihood_table import LikelihoodTable
from bmcfit.inference.paper.sampler import PaperSampler
from bmcfit.inference.problem import Run
from bmcfit.inference.solve import solve
from bmcfit.workflow.study import open_study, prepare

CASES = Path(__file__).resolve().parent.parent / "cases"
README_DECKS = [CASES / f"{name}.yaml" for name in ("paper", "five-sets", "curved")]
MANY_FITS = 8192


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def errors(posterior, truth):
    """True errors of the means and standard deviations, in standard deviations."""
    n, moments = truth.shape[1], posterior.moments
    return (np.array([moments.mean, np.sqrt(np.diag(moments.covariance))])[:, :n] - truth) / truth[
        1
    ]


def over_seeds(run, truth, seeds):
    """The mean time, and the worst quantity's root-mean-square true error."""
    times, posteriors = zip(*(timed(run, seed) for seed in range(seeds)), strict=True)
    found = [errors(posterior, truth) for posterior in posteriors]
    return np.mean(times), np.sqrt(np.mean(np.square(found), 0)).max()


def own(problem, settings, truth, seeds):
    """No credit is taken for an error below the precision."""

    def run(seed):
        posterior = solve(problem, settings._replace(seed=seed)).posterior
        assert not posterior.faults, posterior.faults
        return posterior

    run(seeds)
    seconds, error = over_seeds(run, truth, seeds)
    return seconds * max(error / PRECISION, 1) ** 2, f"true error {error:.4f}"


def peer(settings, posterior, truth, seconds):
    """The fastest setting that is right."""
    trial = best_trial(settings, posterior, truth, seconds)
    return (np.inf, "wrong answer") if trial.missed else (trial.seconds, trial.setting)


def paper(problem, settings, truth, seconds):
    """The N×N table in full, with the GLS trial function, and N doubled until it is precise.

    Returns the seconds, the true error and N of the last run, which may have run out of time.
    """

    def run(seed):
        trial = settings._replace(sampler="importance", seed=seed)
        return PaperSampler(problem, trial, Run()).estimate(count)

    count = 512
    with mock.patch.object(LikelihoodTable, "_factorise", return_value=None):
        while True:
            elapsed, error = over_seeds(run, truth, 8 if count <= 2048 else 3)
            if error <= PRECISION or elapsed > seconds:
                return elapsed, error, count
            count *= 2


def least_squares_loop(study, problem, settings):
    """MC_Margi's fits one at a time: analytic Jacobians, and a start at the GLS answer."""
    n, prior = problem.n, problem.prior.gaussian(slice(problem.n))
    posterior = solve(problem, settings).posterior
    draws = int(posterior.diagnostics["histories"])
    nuisance = posterior.samples.values[n:].reshape(
        -1, draws, len(posterior.samples.weights) // draws
    )
    data = [experiment.measurement for experiment in study.design.experiments]
    measured = np.concatenate([each.value for each in data])
    uncertainty = np.concatenate([each.uncertainty for each in data])
    whiten = np.linalg.inv(prior.root[:n, :n])

    def values(w, theta):
        return np.r_[prior.mean[:n] + prior.std[:n] * w, theta][:, None]

    def residuals(w, theta):
        z = values(w, theta)
        outputs = problem.model(z[problem.model_rows])
        t = np.concatenate([term.calculated(outputs, z)[:, 0] for term in problem.terms])
        return np.r_[(t - measured) / uncertainty, whiten @ w]

    def jacobian(w, theta):
        z = values(w, theta)
        outputs, slopes = problem.model.linearise(z[problem.model_rows])
        rows = np.hstack([term.sensitivities(outputs, slopes, z)[:n] for term in problem.terms])
        return np.vstack([(rows * prior.std[:n, None] / uncertainty).T, whiten])

    start = (posterior.moments.mean[:n] - prior.mean[:n]) / prior.std[:n]
    seconds, fits = timed(
        lambda: [
            least_squares(residuals, start, jacobian, args=(theta,)).x
            for theta in nuisance[:, :, 0].T
        ]
    )
    gap = (
        (np.mean(fits, 0) - start)
        * prior.std[:n]
        / np.sqrt(np.diag(posterior.moments.covariance)[:n])
    )
    assert np.abs(gap).max() < 2e-3, "the loop and MC_Margi disagree"
    return seconds, f"{draws} draws"


def bench(deck, seeds, seconds):
    """Print every solver's time on one deck, and return its column of the README's table."""
    study = open_study(deck)
    assembly = prepare(study)
    problem, settings = assembly.problem, study.settings._replace(method="bmc")
    answers = json.loads(deck.with_suffix(".json").read_text())["bmc"]
    truth = {name: np.array([answer["mean"], answer["std"]]) for name, answer in answers.items()}
    print(f"\n{deck.stem:44} {'seconds':>9} {'ratio':>7}")

    def show(name, result, base=None):
        ratio = f"{result[0] / base:7.1f}" if base else " " * 7
        print(f"  {name:42} {result[0]:9.4g} {ratio}  {result[1]}", flush=True)
        return result[0]

    fit = show("bmcfit, fit", own(problem, settings._replace(nuisance="fit"), truth["fit"], seeds))
    peers = [
        show(f"{name}, fit", peer(tried, Whitened(study, assembly), truth["fit"], seconds), fit)
        for name, tried in PEERS.items()
    ]
    cut = settings._replace(nuisance="marginalize")
    marginalize = show("bmcfit, marginalize", own(problem, cut, truth["marginalize"], seeds), fit)
    elapsed, error, count = paper(problem, cut, truth["marginalize"], seconds)
    # At best the error falls as 1/√N, and the cost grows as N².
    needed = elapsed * max(error / PRECISION, 1) ** 4
    note = f"from a true error of {error:.4f} at N = {count}, in {elapsed:.3g} s"
    show("the paper's estimator, marginalize", (needed, note), marginalize)
    for samples in (None, MANY_FITS):
        margi = cut._replace(method="mc_margi", samples=samples)
        batched = np.mean([timed(solve, problem, margi)[0] for _ in range(seeds)])
        show("bmcfit, MC_Margi", (batched, ""))
        loop = least_squares_loop(study, problem, margi)
        show("a loop of scipy.optimize.least_squares", loop, batched)
    return {
        "bmcfit, joint posterior": two_digits(fit),
        "the fastest of emcee, NUTS and HMC": (
            two_digits(min(peers)) if np.isfinite(min(peers)) else "wrong answer"
        ),
        "bmcfit, exact marginalisation": two_digits(marginalize),
        "the paper's estimator": (
            two_digits(elapsed)
            if error <= PRECISION
            else f"{error:.0%} off after {two_digits(elapsed)}"
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decks", metavar="DECK", nargs="*", type=Path, default=README_DECKS)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=4, help="for each setting of a peer")
    arguments = parser.parse_args()
    with threadpool_limits(1), np.errstate(all="ignore"):
        columns = [bench(deck, arguments.seeds, arguments.seconds) for deck in arguments.decks]
    print(f"\n{'seconds':40}", *(f"{deck.stem:>20}" for deck in arguments.decks))
    for row in columns[0]:
        print(f"{row:40}", *(f"{column[row]:>20}" for column in columns))


if __name__ == "__main__":
    main()
