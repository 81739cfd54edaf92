"""Time `bmcfit run` with BMC on decks of real size, under `marginalize` and `fit`.

By default this gives CPU seconds and peak memory, checks each answer, times Hamiltonian Monte Carlo
under `fit`, and ends with the README's speed table. A DECK's answers come from a JSON file of the
same name, as in cases/, or else from a run of this bmcfit at a finer precision. The peer needs the
`peers` dependency group, which scripts/speed_table installs.

The exit status is 1 if a run of this bmcfit fails, misses its answer, or changes with `--jobs`.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
from make_deck import write_deck
from threadpoolctl import threadpool_limits
from whole_process import Cost, compile_package, measure

import bmcfit
from bmcfit.workflow.engine import solve_plainly
from bmcfit.workflow.run import solve_reweighted
from bmcfit.workflow.study import open_study, prepare

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from reference_cases import case_deck, misses

TREATMENTS = ("marginalize", "fit")
ISOTOPES = (2, 4, 8, 16)
THIS, OTHER = "bmcfit", "the other release"
TOLERANCE = 0.035
"""That of cases/README.md for a precision of 0.01, in standard deviations."""
FINER = ("solver.precision=0.005", "solver.seed=1000")
"""For the answers of a deck that has none. The seed is one that no timed run has."""
CHAINS = 64
"""A gradient costs no less with more chains on these decks, and fewer chains grow longer."""
PATHS = ((10, 0.2), (7, 0.3), (3, 0.45), (5, 0.45), (3, 0.6), (2, 0.8))
"""Leapfrog steps and their size, about the best that a scan on the three decks found."""
MIRRORED = {"tungsten": [f"W-{mass}.Rinf1" for mass in (182, 183, 184, 186)]}
"""Parameters with mirror modes, which chains seldom or never visit."""


def real_decks():
    """Tantalum reads EXFOR entries that the project does not ship."""
    decks = [case_deck("u238-world"), case_deck("tungsten")]
    folder = os.environ.get("BMCFIT_REFERENCE_DATA")
    if folder and (tantalum := Path(folder, "cases", "tantalum.yaml")).exists():
        decks.insert(1, tantalum)
    else:
        print("tantalum is skipped: BMCFIT_REFERENCE_DATA names no folder with cases/tantalum.yaml")
    return decks


def overrides(treatment, *more):
    """The real data disagree, and without `accept_misfit` they might not be sampled at all."""
    return ["solver.method=bmc", "solver.accept_misfit=true", f"solver.nuisance={treatment}", *more]


FAILED = Cost(np.nan, np.nan, np.nan)


def cost_and_status(command):
    try:
        return measure(command), 0
    except CalledProcessError as error:
        return FAILED, error.returncode


class Bench:
    """Runs whole commands of each install, and keeps a list of what this one got wrong."""

    def __init__(self, scratch, launcher, other_python):
        self.scratch, self._launcher, self.faults = scratch, launcher, []
        self.output = scratch / "result.h5"
        """The last run's result."""
        self.pythons = {THIS: Path(sys.executable)}
        if other_python:
            self.pythons[OTHER] = other_python.absolute()

    def run(self, install, deck, treatment, *settings, jobs=1):
        """The cost, or `FAILED` if the exit status is not 0."""
        self.output.unlink(missing_ok=True)
        # With -P, each Python imports its own bmcfit and never one in the working directory.
        command = [
            self.pythons[install],
            "-P",
            "-m",
            "bmcfit",
            "run",
            deck,
            "-q",
            "-o",
            self.output,
        ]
        command += [f"--jobs={jobs}", *(f"--set={s}" for s in overrides(treatment, *settings))]
        cost, status = self._launcher.apply(cost_and_status, (command,))
        if status:
            run = " ".join([f"{deck.stem} under {treatment}", *settings])
            self.blame(install, f"{run} ends with status {status}")
        return FAILED if status else cost

    def blame(self, install, fault):
        print(f"{install}: {fault}", file=sys.stderr)
        if install == THIS:
            self.faults.append(fault)


def two_digits(number):
    return f"{float(f'{number:.2g}'):g}" if np.isfinite(number) else "-"


def mean_cost(costs):
    """The mean times and the greatest memory, which are not numbers if any run failed."""
    seconds, cpu_seconds, megabytes = zip(*costs, strict=True)
    return Cost(np.mean(seconds), np.mean(cpu_seconds), np.max(megabytes))


def reference_answer(bench, deck, treatment):
    """In the form of the JSON files of cases/, or None if the finer run fails."""
    stored = deck.with_suffix(".json")
    answers = json.loads(stored.read_text()).get("bmc", {}) if stored.exists() else {}
    if treatment in answers:
        return answers[treatment]
    if bench.run(THIS, deck, treatment, *FINER) is FAILED:
        return None
    posterior = bmcfit.load(bench.output).posterior
    keys = ("mean", "std", "correlation", "mean_error", "std_error")
    return {key: getattr(posterior, key) for key in keys}


def checked_cost(bench, install, deck, treatment, answer, seeds):
    """Print the mean cost over seeds, and how near the answer the worst run came."""
    costs, worst = [], {}
    for seed in range(seeds):
        costs.append(bench.run(install, deck, treatment, f"solver.seed={seed}"))
        if answer and costs[-1] is not FAILED:
            for key, miss in misses(bmcfit.load(bench.output), answer, TOLERANCE).items():
                worst[key] = max(miss, worst.get(key, 0))
    cost, key = mean_cost(costs), max(worst, key=worst.get, default=None)
    note = f"{worst[key]:.2f} of the tolerance ({key})" if worst else "not checked"
    print(f"  {f'{install}, {treatment}':34}{cost.cpu_seconds:9.2f}{cost.megabytes:9.0f}  {note}")
    if worst and worst[key] > 1:
        bench.blame(install, f"{deck.stem} under {treatment} is off by {note}")
    return cost


def solver_and_peer(deck, answer, seeds, seconds):
    """CPU seconds under `fit` of bmcfit's solver alone and of the peer, on the same likelihood."""
    from peers import Whitened, best_trial, hamiltonian

    times = []
    for seed in range(seeds):
        study = open_study(deck, overrides("fit", f"solver.seed={seed}"))
        assembly, start = prepare(study), time.process_time()
        solved = solve_reweighted(solve_plainly, study, assembly, None)
        times.append(time.process_time() - start)
    print(f"  {'bmcfit, fit, the solver alone':34}{np.mean(times):9.2f}")

    truth, excused = np.array([answer["mean"], answer["std"]]), MIRRORED.get(deck.stem, [])
    posterior = Whitened(study, solved.assembly)
    trial = best_trial(hamiltonian(CHAINS, PATHS), posterior, truth, seconds, excused)
    print(f"  {'Hamiltonian Monte Carlo, fit':34}{trial.seconds:9.2f}{'':9}  {trial.setting}")
    for name in (*excused, *trial.missed):
        mean, std = trial.bias[:, posterior.problem.names.index(name)]
        reason = "has a mirror mode" if name in excused else "is missed"
        print(f"    not judged on {name}, which {reason}: mean {mean:+.3f} std, std {std:+.1%}")
    return np.mean(times), trial.seconds


def deck_column(bench, deck, arguments):
    """Print one deck's measurements, and return its column of the table."""
    print(f"\n{deck.stem:36}{'CPU s':>9}{'peak MB':>9}  largest difference from the answer")
    answers, costs, column = {}, {}, {}
    for treatment in TREATMENTS:
        answer = answers[treatment] = reference_answer(bench, deck, treatment)
        for install in bench.pythons:
            seeds = arguments.seeds if install == THIS else 1
            costs[install, treatment] = checked_cost(bench, install, deck, treatment, answer, seeds)
    for treatment in TREATMENTS:
        column[f"bmcfit, `{treatment}`"] = two_digits(costs[THIS, treatment].cpu_seconds)
    if arguments.seconds and answers["fit"]:
        alone, peer = solver_and_peer(deck, answers["fit"], arguments.seeds, arguments.seconds)
        ratios = [two_digits(peer / own) for own in (costs[THIS, "fit"].cpu_seconds, alone)]
        column["its solver alone, `fit`"] = two_digits(alone)
        column["Hamiltonian Monte Carlo, `fit`"] = two_digits(peer)
        column["its ratio to the command, and to the solver"] = "{}×, {}×".format(*ratios)
    for treatment in TREATMENTS if OTHER in bench.pythons else ():
        other, own = (costs[install, treatment].cpu_seconds for install in (OTHER, THIS))
        column[f"{OTHER}, `{treatment}`"] = f"{two_digits(other)} ({two_digits(other / own)}×)"
    megabytes = np.max([costs[THIS, treatment].megabytes for treatment in TREATMENTS])
    return column | {"bmcfit's peak memory, in MB": f"{megabytes:.0f}"}


def speed_table(bench, arguments):
    decks = arguments.decks or real_decks()
    columns = [deck_column(bench, deck, arguments) for deck in decks]
    rows = [["CPU seconds", *(f"`{deck.stem}`" for deck in decks)], ["---"] * (len(decks) + 1)]
    rows += [[row, *(each.get(row, "-") for each in columns)] for row in max(columns, key=len)]
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def isotope_table(bench, arguments):
    """Each seed makes another element, since the time depends on where its mirror modes lie."""
    print(f"{'':32}{'isotopes':>9}{'CPU s':>9}{'growth':>9}{'peak MB':>9}  each element's CPU s")
    for install, treatment in product(bench.pythons, TREATMENTS):
        last = FAILED
        for count in arguments.isotopes or ISOTOPES:
            costs = []
            for seed in range(arguments.seeds):
                path = bench.scratch / f"element-{count}-seed-{seed}.yaml"
                costs.append(
                    bench.run(install, write_deck(path, "element", count, seed), treatment)
                )
            cost = mean_cost(costs)
            print(
                f"{f'{install}, {treatment}':32}{count:9}{cost.cpu_seconds:9.2f}"
                f"{two_digits(cost.cpu_seconds / last.cpu_seconds):>9}{cost.megabytes:9.0f} ",
                *(two_digits(each.cpu_seconds) for each in costs),
            )
            last = cost


def jobs_table(bench, arguments):
    """Wall times, which mean something only on an idle machine."""
    print(f"{'wall seconds':32}{'--jobs 1':>10}{'--jobs 2':>10}{'ratio':>8}{'peak MB':>9}  bytes")
    for deck, treatment in product(arguments.decks or real_decks(), TREATMENTS):
        costs, agree = {1: [], 2: []}, True
        for seed in range(arguments.seeds):
            results = []
            for jobs, found in costs.items():
                found.append(bench.run(THIS, deck, treatment, f"solver.seed={seed}", jobs=jobs))
                results.append(bench.output.exists() and bench.output.read_bytes())
            agree &= not all(results) or results[0] == results[1]
        one, two = map(mean_cost, costs.values())
        verdict = "DIFFER" if not agree else "same" if np.isfinite([one, two]).all() else "-"
        print(
            f"{f'{deck.stem}, {treatment}':32}{one.seconds:10.2f}{two.seconds:10.2f}"
            f"{one.seconds / two.seconds:8.2f}{two.megabytes:9.0f}  {verdict}"
        )
        if not agree:
            bench.blame(THIS, f"{deck.stem} under {treatment} gives other bytes with --jobs 2")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("decks", metavar="DECK", nargs="*", type=Path, help="default: the three of the README")
    add("--seeds", type=int, default=2, help="runs of this bmcfit for each figure")
    add("--seconds", type=float, default=3, help="for each setting of the peer, or 0 for no peer")
    add("--against", metavar="PYTHON", type=Path, help="time the bmcfit of this Python too")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--isotopes", metavar="N", type=int, nargs="*", help=f"time made-up elements: {ISOTOPES}")
    mode("--jobs", action="store_true", help="time one core and two, and compare the results")
    arguments = parser.parse_args()
    for path in (*arguments.decks, *filter(None, [arguments.against])):
        if not path.is_file():
            parser.error(f"no such file: {path}")
    table = jobs_table if arguments.jobs else speed_table
    if arguments.isotopes is not None:
        table = isotope_table

    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.stdout.reconfigure(line_buffering=True)
    compile_package()
    # A child's peak memory starts at its parent's, so a process that stays small launches them.
    with multiprocessing.Pool(1) as launcher, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), launcher, arguments.against)
        with threadpool_limits(1), np.errstate(all="ignore"):
            table(bench, arguments)
    if bench.faults:
        sys.exit(f"bmcfit's faults: {'; '.join(bench.faults)}")


if __name__ == "__main__":
    main()
