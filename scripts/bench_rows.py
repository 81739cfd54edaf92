"""The rows of bench_all.py, and the inputs that they make."""

import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from whole_process import BMCFIT, EXAMPLE

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

import made_up

import bmcfit

IMPORT = "import click, glob, h5py, numpy, yaml\n"
READ = IMPORT + "for f in glob.glob('*.csv'): numpy.loadtxt(f, delimiter=',', skiprows=1)\n"
LOAD = (
    IMPORT
    + "found = []\n"
    + "h5py.File('bmc.h5').visititems("
    + "lambda _, d: found.append(d[()]) if isinstance(d, h5py.Dataset) else None)\n"
)
PRINT = LOAD + "for a in found: numpy.asarray(a).dtype == float and repr(a.ravel().tolist())\n"
DRAW = LOAD + "from matplotlib.figure import Figure\nf = Figure(); f.gca(); f.savefig('floor.svg')"


class Row(NamedTuple):
    name: str
    make: Callable[[Path, int], object]
    """Writes the input of a size into a folder, in which the command then runs."""
    sizes: tuple[int, ...]
    unit: str
    line: str
    """The arguments of bmcfit, or else Python. {} stands for the size."""
    floor: str = READ
    power: int = 1
    """The job goes as this power of the size."""

    def command(self, size):
        if self.line.startswith("bmcfit."):
            return [sys.executable, "-c", f"import bmcfit; {self.line}"]
        words = self.line.format(size).split()
        decks = [f"deck{index}.yaml" for index in range(size)] if "DECKS" in words else []
        return [BMCFIT, *(word for word in words if word != "DECKS"), *decks]


@cache
def points(kind="points"):
    return lambda folder, size: made_up.write(folder, made_up.one_experiment(kind, size))


def experiments(folder, size):
    made_up.write(folder, made_up.many_experiments(size, nuclides=1))


def with_terms(make):
    """A made-up deck with the resonance scatter, unrecognized uncertainties and a defect."""

    def write(folder, size):
        deck = make(size)
        prefix = "U-238." if "nuclides" in deck["model"] else ""
        deck["parameters"][f"{prefix}D0"] = made_up.WIDTHS["D0"]
        deck["model"] |= {"resonance_scatter": True, "defect": "auto"}
        made_up.write(folder, deck | {"unrecognized": "auto"})

    return write


def nuclides(folder, size):
    """Six parameters and ten experiments for each."""
    made_up.write(folder, made_up.many_experiments(10 * size, nuclides=size))


def predictions(folder, size):
    made_up.write(folder, made_up.many_predictions(size))


def evaluation(folder, size):
    shutil.copytree(EXAMPLE.parent, folder, dirs_exist_ok=True)
    shutil.copy(folder / "u238-evaluation.yaml", folder / "deck.yaml")
    for table in folder.glob("*.csv"):
        # The floor reads plain tables only.
        table.rename(table.with_suffix(".txt"))
    for deck in folder.glob("*.yaml"):
        deck.write_text(deck.read_text(encoding="utf-8").replace(".csv", ".txt"), encoding="utf-8")


def maxwellian(folder, size):
    """The gold example, with averages at `size` temperatures."""
    evaluation(folder, size)
    deck = yaml.safe_load((folder / "au197.yaml").read_text(encoding="utf-8"))
    kt = np.linspace(25, 30, size)
    rows = np.column_stack([kt, 611 * (30 / kt) ** 0.55, np.full(size, 22 * size**0.5)])
    deck["experiments"]["lederer"]["data"]["rows"] = rows.tolist()
    (folder / "deck.yaml").write_text(yaml.safe_dump(deck))


def batch(folder, size):
    deck = points()(folder, 20)
    for index in range(size):
        shutil.copy(deck, folder / f"deck{index}.yaml")


@cache
def solved(make):
    def make_results(folder, size):
        make(folder, size)
        bmcfit.run(folder / "deck.yaml", folder / "bmc.h5")

    return make_results


def tape(folder, size):
    from bmcfit.cli import cli

    solved(evaluation)(folder, size)
    arguments = ["export", folder / "bmc.h5", "--format", "endf", "-o", folder / "tape.endf"]
    with redirect_stdout(None):
        cli(list(map(str, arguments)), standalone_mode=False)


def own_model(kind, **keys):
    """The example with that type of model, on more points, which lie about its linear table."""

    def make(folder, size):
        evaluation(folder, size)
        deck = yaml.safe_load((folder / f"own-{kind}.yaml").read_text(encoding="utf-8"))
        table = np.loadtxt(folder / "own-linear.txt", delimiter=",", skiprows=3, usecols=(1, 2))
        energy = np.linspace(25, 175, size)
        measured = np.random.default_rng(0).normal(np.interp(energy, *table.T), 0.2)
        data = {"energy_keV": energy, "cross_section_b": measured}
        deck["experiments"]["uttley"] |= {"data": data, "uncertainty": 0.2}
        made_up.write(folder, deck | {"model": deck["model"] | keys})

    return make


def as_exfor(text):
    rows = np.loadtxt(text.splitlines()[1:], delimiter=",")
    opening = ["SUBENT        99999002", "BIB", "REACTION   (92-U-238(N,TOT),,SIG)", "ENDBIB"]
    table = [f"DATA{3:18}{len(rows):11}", "EN         DATA       ERR-S", "KEV        B          B"]
    records = "%11.6f%11.5f%11.5f\n" * len(rows) % tuple(rows.ravel().tolist())
    return "\n".join([*opening, *table, records + "ENDDATA"])


def shuffled(text):
    header, *rows = text.splitlines(keepends=True)
    np.random.default_rng(0).shuffle(rows)
    return header + "".join(rows)


FORMS = {
    "commas": str,
    "spaces, indented": lambda text: " " + text.replace(",", "   ").replace("\n", "\n "),
    "decimal commas, CRLF": lambda text: text.translate({44: ";", 46: ",", 10: "\r\n"}),
    "a column of text": lambda text: text.replace("\n", ',"run A"\n'),
    "an empty column": lambda text: text.replace("\n", ",\n").replace(",\n", ",sys_b\n", 1),
    "shuffled": shuffled,
    "EXFOR": as_exfor,
}
"""The same table, as people save it."""


@cache
def clean_table(size):
    return made_up.as_csv(made_up.columns("points", size))


def saved_as(form):
    def make(folder, size):
        deck = points()(folder, 2)
        (folder / "made-up.csv").write_text(clean_table(size))
        (folder / "saved").write_bytes(FORMS[form](clean_table(size)).encode())
        data = '{"exfor": "saved"}' if form == "EXFOR" else '"saved"'
        deck.write_text(deck.read_text().replace('"made-up.csv"', data))

    return make


def matrix(folder, size):
    deck = made_up.one_experiment("points", size)
    deck["experiments"]["made-up"]["correlation"] = {"file": "matrix.csv", "kind": "statistical"}
    made_up.write(folder, deck)
    gaps = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    np.savetxt(folder / "matrix.csv", 0.1**gaps, "%.6f", ",", header="correlations")


def systematic_matrix(folder, size):
    """Of full rank, so that every point brings a nuisance parameter."""
    deck = made_up.one_experiment("points", size)
    keys = {"file": "matrix.csv", "kind": "systematic", "uncertainty": "1%"}
    deck["experiments"]["made-up"]["correlation"] = keys
    made_up.write(folder, deck)
    gaps = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    np.savetxt(folder / "matrix.csv", np.exp(-5 * gaps / size), "%.6f", ",", header="correlations")


def normalised_experiments(folder, size):
    deck = made_up.many_experiments(size, nuclides=1)
    for experiment in deck["experiments"].values():
        del experiment["background"]
    made_up.write(folder, deck)


def levels(folder, size):
    """A fit by GLS, with so many made-up levels in its range."""
    deck = made_up.with_partials(made_up.one_experiment("points", 40))
    deck["predict"] = {"reactions": ["capture"], "energies": ["100 keV"]}
    deck["model"]["accept_levels"] = True
    energies = np.linspace(20, 190, size)
    deck["model"]["levels"] = [[f"{e:.1f} keV", f"{1 + k % 3}+"] for k, e in enumerate(energies)]
    bmcfit.run(made_up.write(folder, deck), folder / "bmc.h5", method="gls")


POINTS = (20, 100_000, 1_000_000), "points"
FEWER_POINTS = (20, 1000, 10_000), "points"
UNCOMPRESSED = ("student", "lognormal", "ratio", "thicknesses")
"""The kinds of data for which a sample's cost grows with the points. They get fewer points, and a
fixed number of samples, so that one more doubling of the samples does not look like growth."""
EXPERIMENTS = (1, 5, 50), "experiments"
PREDICTIONS = (8, 100, 1000), "values"
SAMPLES = (1024, 100_000, 1_000_000), "samples"
FILES = (1, 30, 300), "files"
ONE = (1,), ""
RUN = "run deck.yaml"
METHODS = ("gls", "mc_margi", "bmc")
SAMPLED = RUN + " --set solver.samples={}"
CSV, ENDF = (f"export bmc.h5 --format {form} -o out" for form in ("csv", "endf"))
SOLVED = {
    "points": (solved(points()), *POINTS),
    "experiments": (solved(experiments), *EXPERIMENTS),
    "predictions": (solved(predictions), *PREDICTIONS),
}
POWERS = {"points": 1, "experiments": 2, "predictions": 2}
"""Nuisance parameters and predictions have a full covariance matrix."""

BINS = with_terms(lambda size: made_up.one_experiment("bins", size))
SETS = with_terms(lambda size: made_up.many_experiments(size, nuclides=1, kind="bins"))

ROWS = [
    *(Row(option, points(), *ONE, option, "import click") for option in ("--help", "--version")),
    *(Row(f"run {m}, points", points(), *POINTS, f"{RUN} --method {m}") for m in METHODS),
    *(
        Row(f"run {m}, experiments", experiments, *EXPERIMENTS, f"{RUN} --method {m}", power=2)
        for m in METHODS
    ),
    Row(
        "run gls, many experiments",
        normalised_experiments,
        (9, 90, 900),
        "experiments",
        f"{RUN} --method gls",
        power=2,
    ),
    Row(
        "run gls, a systematic matrix",
        systematic_matrix,
        (20, 299, 2990),
        "points",
        f"{RUN} --method gls",
        power=3,
    ),
    *(Row(f"run {m}, 30 parameters", nuclides, (5,), "", f"{RUN} --method {m}") for m in METHODS),
    *(Row(f"run {m}, an evaluation", evaluation, *ONE, f"{RUN} --method {m}") for m in METHODS),
    *(
        Row(f"run {m}, predictions", predictions, *PREDICTIONS, f"{RUN} --method {m}", power=2)
        for m in ("gls", "bmc")
    ),
    *(
        Row(
            f"run {m}, three terms, points",
            BINS,
            (100, 10_000, 100_000),
            "points",
            f"{RUN} --method {m}",
        )
        for m in ("gls", "bmc")
    ),
    # The sizes of all the experiments are learned together.
    Row("run bmc, three terms, experiments", SETS, (2, 20, 100), "experiments", RUN, power=3),
    Row(
        "validate gls, experiments",
        experiments,
        (2, 20, 60),
        "experiments",
        "validate deck.yaml --method gls",
        power=2,
    ),
    Row(
        "run gls habert",
        points(),
        *POINTS,
        f"{RUN} --method gls --set solver.marginalization=habert",
    ),
    Row(
        "run bmc, nuisance fit",
        experiments,
        *EXPERIMENTS,
        f"{RUN} --set solver.nuisance=fit",
        power=2,
    ),
    Row(
        "run mc_margi, samples",
        lambda f, _: points()(f, 20),
        *SAMPLES,
        f"{SAMPLED} --method mc_margi",
    ),
    Row("run sampler auto", lambda f, _: points()(f, 20), *SAMPLES, SAMPLED),
    *(
        # The paper's estimator pairs every draw of x with every draw of θ.
        Row(
            f"run sampler {sampler}",
            lambda f, _: points()(f, 3),
            (1024, 2000, 20_000),
            "samples",
            f"{SAMPLED} --set solver.sampler={sampler}",
            power=2,
        )
        for sampler in ("prior", "importance")
    ),
    Row("run, a batch", batch, (2, 20, 200), "decks", "run DECKS"),
    *(
        Row(
            f"run bmc, {kind}",
            points(kind),
            *(FEWER_POINTS if kind in UNCOMPRESSED else POINTS),
            SAMPLED.format(8192) if kind in UNCOMPRESSED else RUN,
        )
        for kind in made_up.KINDS
        if kind != "points"
    ),
    Row("run gls, maxwellian", maxwellian, (2, 100, 1000), "points", f"{RUN} --method gls"),
    Row("model linear", own_model("linear"), *POINTS, RUN),
    Row("model python", own_model("python", smooth=True), *POINTS, f"{RUN} --allow-code"),
    Row(
        "model command",
        own_model("command", smooth=True),
        (20, 500, 5000),
        "points",
        f"{RUN} --allow-code",
    ),
    *(Row(f"check, {form}", saved_as(form), *POINTS, "check deck.yaml") for form in FORMS),
    Row("check, a matrix", matrix, (20, 300, 3000), "points", "check deck.yaml", power=2),
    Row("data, a table", points(), *POINTS, "data made-up.csv"),
    Row("crosscheck, points", points(), *POINTS, "crosscheck deck.yaml"),
    Row("crosscheck, experiments", experiments, *EXPERIMENTS, "crosscheck deck.yaml", power=2),
    *(
        Row(f"{name}, {what}", *SOLVED[what], line, floor, POWERS[what])
        for name, line, floor in (
            ("show", "show bmc.h5", LOAD),
            ("compare", "compare bmc.h5 bmc.h5", LOAD),
            ("report", "report bmc.h5", DRAW),
            ("export csv", CSV, PRINT),
        )
        for what in SOLVED
    ),
    Row("report, 30 parameters", solved(nuclides), (5,), "", "report bmc.h5", DRAW),
    Row("report, PDF figures", solved(evaluation), *ONE, "report bmc.h5 --figures out", DRAW),
    Row("export endf", solved(evaluation), *ONE, ENDF + ".endf", LOAD),
    Row("export endf, a template", tape, *ONE, ENDF + ".endf --template tape.endf", LOAD),
    # Each pair of levels has a covariance.
    Row("export endf, levels", levels, (1, 4, 32), "levels", f"{ENDF}.endf", LOAD, 2),
    Row("export endf, random", solved(evaluation), *FILES, ENDF + " --random {}", LOAD),
    Row("init, an example", points(), *ONE, "init --example u238-evaluation -o out", IMPORT),
    Row("init, a tape", tape, *ONE, "init --endf tape.endf -o out/", IMPORT),
    Row("Python run", points(), *POINTS, "bmcfit.run('deck.yaml')"),
    Row(
        "Python load, summarise", *SOLVED["points"], "bmcfit.summarise(bmcfit.load('bmc.h5'))", LOAD
    ),
]
