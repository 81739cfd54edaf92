"""Decks of any size, with data made up about a known truth, for stress tests and benchmarks."""

import json
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

import bmcfit

NUCLIDES = ("U-238", "Th-232", "U-236", "Pu-240", "Pu-242")
LEVELS = [["44.916 keV", "2+"], ["148.38 keV", "4+"]]
WIDTHS = {"Gg0": 0.0236, "D0": 20.3}
TRUTH = {"S0": 1.05e-4, "S1": 1.9e-4, "S2": 1.2e-4, "Rinf0": -0.11, "Rinf1": 0.1, "S0_slope": 0}
PRIORS = {
    "S0": {"value": 1.0e-4, "uncertainty": "10%"},
    "S1": {"value": 2.0e-4, "uncertainty": "10%"},
    "S2": {"distribution": "lognormal", "value": 1.2e-4, "uncertainty": "30%"},
    "Rinf0": {"value": -0.12, "uncertainty": 0.02},
    "Rinf1": {"value": 0.1, "uncertainty": 0.02},
    "S0_slope": {"value": 0, "uncertainty": 0.2},
}
FREE = ("S0", "S1", "Rinf0")
SCATTER = 0.02
KINDS = {
    "points": {},
    "bins": {},
    "student": {"likelihood": {"type": "student_t", "dof": 4}},
    "lognormal": {"likelihood": "lognormal"},
    "extra": {"extra_uncertainty": {"relative": "extra"}},
    "ratio": {"observable": "ratio", "numerator": "capture", "denominator": "total"},
    "transmission": {
        "observable": "transmission",
        "thickness": {"value": 0.05, "uncertainty": "0.3%"},
        "self_shielding": "corrected",
    },
    "thicknesses": {"observable": "transmission", "self_shielding": "corrected"},
    "correlated": {"uncertainty": "uncertainty", "correlated": ["a", "b", "c"]},
    "energy scale": {"energy_scale": {"value": 1, "uncertainty": "0.2%"}},
}
"""The keys that each kind of experiment adds to a plain total cross section."""


@cache
def curve(nuclide, reaction):
    """The true cross section, as a function of energy in keV. Only the total is right past 44."""
    top = 200e3 if reaction == "total" else 44e3
    deck = {
        "model": {"type": "urr", "target": nuclide, "max_l": 2},
        "parameters": TRUTH | WIDTHS | {"S0": {"value": TRUTH["S0"], "uncertainty": "1%"}},
        "experiments": {},
        "predict": {"reactions": ["capture", "total"], "energies": np.geomspace(10e3, top, 100)},
    }
    section = bmcfit.run(deck, method="gls").cross_sections[reaction]
    return CubicSpline(section.energy / 1e3, section.mean)


def columns(kind, count, seed=0, nuclide="U-238"):
    """A table of this kind, by heading."""
    random, total = np.random.default_rng(seed), curve(nuclide, "total")
    edges = np.geomspace(10, 44 if kind == "ratio" else 200, count + 1)
    energy = np.round((edges[1:] + edges[:-1]) / 2, 6)
    table, heading, truth = {"energy_keV": energy}, "cross_section_b", total(energy)
    if kind == "bins":
        table = {"energy_low_keV": edges[:-1], "energy_high_keV": edges[1:]}
        truth = np.diff(total.antiderivative()(edges)) / np.diff(edges)
    elif kind == "ratio":
        heading, truth = "ratio", curve(nuclide, "capture")(energy) / truth
    elif kind in ("transmission", "thicknesses"):
        thickness = random.choice([0.02, 0.05, 0.1], count) if kind == "thicknesses" else 0.05
        heading, truth = "transmission", np.exp(-thickness * truth)
        table |= {"thickness (atoms/b)": thickness} if kind == "thicknesses" else {}
    elif kind == "correlated":
        shape = np.linspace(-1, 1, count)
        table |= {"a (%)": shape, "b (%)": shape**2, "c (%)": np.cos(5 * shape)}
    noise = random.standard_t(4, count) if kind == "student" else random.normal(size=count)
    noise *= SCATTER * (2**0.5 if kind == "extra" else 1)
    value = truth * (np.exp(noise) if kind == "lognormal" else 1 + noise)
    uncertainty = SCATTER * (value if kind == "lognormal" else truth)
    unit = "_b" if heading == "cross_section_b" else ""
    return table | {heading: value, f"uncertainty{unit}": uncertainty}


def as_csv(table):
    row = ",".join(["%.9g"] * len(table)) + "\n"
    values = np.column_stack(list(table.values()))
    return ",".join(table) + "\n" + row * len(values) % tuple(values.ravel().tolist())


def write(folder, deck, name="deck.yaml"):
    """Write a deck, with each experiment's table in a file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    experiments = {}
    for title, experiment in deck["experiments"].items():
        (folder / f"{title}.csv").write_text(as_csv(experiment["data"]))
        experiments[title] = experiment | {"data": f"{title}.csv"}
    (folder / name).write_text(json.dumps(deck | {"experiments": experiments}, indent=1))
    return folder / name


def one_experiment(kind, count):
    """Three parameters, and `count` points with a normalisation."""
    experiment = {"observable": "total", "normalization": {"value": 1, "uncertainty": "1%"}}
    deck = {
        "model": {"type": "urr", "target": "U-238", "max_l": 2},
        "parameters": TRUTH | {name: PRIORS[name] for name in FREE},
        "experiments": {"made-up": experiment | KINDS[kind] | {"data": columns(kind, count)}},
    }
    if kind == "extra":
        deck["parameters"]["extra"] = {"distribution": "uniform", "min": 0, "max": 0.1}
    return with_partials(deck) if kind == "ratio" else deck


def with_partials(deck):
    return deck | {
        "model": deck["model"] | {"levels": LEVELS},
        "parameters": deck["parameters"] | WIDTHS,
    }


def many_experiments(count, nuclides=5, kind="points", points=20):
    """Six parameters for each nuclide, and two nuisance parameters for each experiment."""
    names, experiments = NUCLIDES[:nuclides], {}
    for index in range(count):
        nuclide = names[index % nuclides]
        experiments[f"set{index}"] = {
            "observable": "total",
            "nuclide": nuclide,
            "data": columns(kind, points + index % 3, index, nuclide),
            "normalization": {"value": 1, "uncertainty": "1%"},
            "background": {"value": 0, "uncertainty": 0.002 if "transm" in kind else 0.05},
        } | KINDS[kind]
    return {
        "model": {"type": "urr", "nuclides": {nuclide: {"max_l": 2} for nuclide in names}},
        "parameters": {f"{each}.{name}": PRIORS[name] for each in names for name in PRIORS},
        "experiments": experiments,
    }


def many_predictions(count):
    """`count` pointwise and `count` group cross sections, over four reactions."""
    span = {"from": "10 keV", "to": "200 keV"}
    request = {
        "reactions": ["total", "elastic", "capture", "inelastic"],
        "energies": span | {"points": count // 4},
        "groups": span | {"points": count // 4 + 1},
    }
    return with_partials(one_experiment("points", 40)) | {"predict": request}
