#!/usr/bin/env python
"""Write a deck of made-up data, for timing bmcfit on inputs that it was not tuned to.

`element` is a made-up element in the style of cases/tungsten.yaml. Each isotope has seven free
quantities and its own total and capture data, and four natural samples tie the isotopes together.
`fissile` is Pu-241 with ten free fission widths, and total, capture and fission data.

The true parameters and normalisations are drawn from the deck's priors, and the data scatter about
the model by their stated uncertainties. The same seed gives the same deck.
"""

import argparse
from pathlib import Path

import numpy as np
import yaml

from bmcfit.deck.sources import Source
from bmcfit.workflow.study import open_study, prepare

MOST_ISOTOPES = 16
FISSION_STATES = ("2+", "3+", "1-", "2-", "3-", "4-", "0+", "1+", "4+", "5+")
"""Those that s, p and d waves form on a 5/2+ target."""


def rounded(value):
    return float(f"{value:.5g}")


def normal(value, percent):
    return {"value": rounded(value), "uncertainty": f"{percent}%"}


def lognormal(value, percent):
    return {"distribution": "lognormal", **normal(value, percent)}


def experiment(observable, kev, percent, normalization, **keys):
    """Its cross sections are 1 b until `measure` fills them in. Uncertainties are in percent."""
    return {
        "observable": observable,
        **keys,
        "data": {
            "columns": ["energy_keV", "cross_section_b", "uncertainty_b"],
            "rows": [[rounded(energy), 1.0, percent / 100] for energy in kev],
        },
        "normalization": normal(1, normalization),
    }


def isotope(mass_number, rng):
    """The model's entry and the parameters, for a deformed nucleus of even Z."""
    if mass_number % 2:
        spin, binding, pairing, spacing, width = "1/2-", 7.4, 1.8, 12, 0.073
        levels = [(rng.uniform(40, 55), "3/2-"), (rng.uniform(90, 110), "5/2-")]
    else:
        spin, binding, pairing, spacing, width = "0+", 5.8, 0.9, 75, 0.055
        levels = [(rng.uniform(95, 125), "2+")]
    entry = {
        "target": {
            "awr": rounded(0.9912 * mass_number),
            "mass_number": mass_number,
            "spin_parity": spin,
        },
        "max_l": 2,
        "binding_energy": f"{binding} MeV",
        "pairing_energy": f"{pairing} MeV",
        "levels": [[f"{kev:.1f} keV", state] for kev, state in levels],
    }
    parameters = {
        "S0": normal(2.2e-4, 20),
        "S1": lognormal(6e-5, 40),
        "S2": lognormal(1.8e-4, 60),
        "scattering_radius": normal(7.3, 5),
        "Gg0": normal(width, 15),
        "Gg1": normal(width, 25),
        "Rinf1": {"value": 0, "uncertainty": 0.2},
        "D0": rounded(spacing * rng.uniform(0.75, 1.25)),
    }
    return entry, parameters


def element(isotopes, rng):
    """Even and odd isotopes alternate, so that twice as many are twice the model's work."""
    nuclides, parameters, experiments = {}, {}, {}
    kev = np.geomspace(10, 190, 25)
    for mass_number in range(176, 176 + isotopes):
        name = f"X-{mass_number}"
        nuclides[name], own = isotope(mass_number, rng)
        parameters |= {f"{name}.{quantity}": prior for quantity, prior in own.items()}
        experiments[f"{name}-total"] = experiment("total", kev, 1.5, 1.5, nuclide=name)
        experiments[f"{name}-capture"] = experiment("capture", kev, 3, 4, nuclide=name)
    fractions = rng.dirichlet(np.full(isotopes, 8))
    sample = {name: round(float(each), 8) for name, each in zip(nuclides, fractions, strict=True)}
    for number in (1, 2):
        experiments[f"natural-total-{number}"] = experiment("total", kev, 0.5, 0.7, sample=sample)
        experiments[f"natural-capture-{number}"] = experiment(
            "capture", kev, 1.5, 2.5, sample=sample
        )
    return {
        "title": f"An element with {isotopes} isotopes, tied by natural samples (made-up data)",
        "model": {"type": "urr", "nuclides": nuclides},
        "parameters": parameters,
        "experiments": experiments,
    }


def fissile():
    widths = {state: "Gf" + state.replace("+", "p").replace("-", "m") for state in FISSION_STATES}
    kev = np.geomspace(3, 90, 30)
    return {
        "title": "Pu-241 with ten fission widths (made-up data)",
        "model": {
            "type": "urr",
            "target": "Pu-241",
            "max_l": 2,
            "levels": [["41.972 keV", "7/2+"], ["95.78 keV", "9/2+"]],
            "fission": [
                {"spin_parity": state, "width": name, "dof": 2} for state, name in widths.items()
            ],
        },
        "parameters": {
            "S0": normal(1.1e-4, 10),
            "S1": lognormal(2e-4, 25),
            "S2": lognormal(1.2e-4, 50),
            "scattering_radius": normal(9.5, 3),
            "Gg0": normal(0.04, 10),
            **{name: lognormal(0.4, 50) for name in widths.values()},
            "D0": 1.1,
        },
        "experiments": {
            "total": experiment("total", kev, 1.5, 1.5),
            "capture": experiment("capture", kev, 5, 6),
            "fission-1": experiment("fission", kev, 2, 2.5),
            "fission-2": experiment("fission", np.geomspace(5, 80, 40), 3, 3),
        },
    }


def as_yaml(deck):
    return yaml.safe_dump(deck, sort_keys=False, default_flow_style=None, width=100)


def measure(deck, rng):
    """Fill in the deck's data, from one draw of its priors."""
    tables = [each["data"]["rows"] for each in deck["experiments"].values()]
    # A deck may not hold the same data twice.
    for row in (row for rows in tables for row in rows):
        row[1] = rng.uniform(0.9, 1.1)
    problem = prepare(open_study(Source("made-up", as_yaml(deck).encode()))).problem
    truth = problem.prior.values(rng.normal(size=(len(problem.names), 1)))
    outputs = problem.model(truth[problem.model_rows])
    for rows, term in zip(tables, problem.terms, strict=True):
        for row, exact in zip(rows, term.calculated(outputs, truth)[:, 0], strict=True):
            uncertainty = row[2] * exact
            row[1:] = rounded(rng.normal(exact, uncertainty)), rounded(uncertainty)


def write_deck(path, kind, isotopes=7, seed=0):
    rng = np.random.default_rng(seed)
    deck = element(isotopes, rng) if kind == "element" else fissile()
    measure(deck, rng)
    path.write_text(as_yaml(deck))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("element", "fissile"))
    parser.add_argument("path", type=Path, help="of the deck to write")
    parser.add_argument(
        "--isotopes", type=int, choices=range(2, MOST_ISOTOPES + 1), default=7, metavar="2..16"
    )
    parser.add_argument("--seed", type=int, default=0)
    write_deck(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
