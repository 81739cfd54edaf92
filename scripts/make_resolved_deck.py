"""Write a deck of made-up transmissions through a made-up ladder of resolved resonances.

    python scripts/make_resolved_deck.py FOLDER [--levels 33] [--points 20000] [--seed 0]

The nuclide is like U-238: Wigner's spacings with a mean of 20 eV, and Porter and Thomas's neutron
widths. Each level has three parameters, whose true values are drawn from the deck's priors. They
are written to truth.json.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from bmcfit.experiments.assemble import assemble
from bmcfit.workflow.study import open_study

SPACING, STRENGTH, CAPTURE_WIDTH, LOWEST = 20.0, 1e-4, 0.023, 3.0
THICKNESSES = {"thin": 0.002, "thick": 0.02}
DECK = """\
model:
  type: resolved
  target: U-238
  resonances: levels.csv
  scattering_radius: 9.48 fm
  vary: {{energy_range: [0 eV, {top} eV], energy: 20 meV, neutron: 10%, capture: 10%}}
nuisance:
  temperature: {{value: 300 K, uncertainty: 5 K}}
experiments:
{experiments}\
predict:
  reactions: [capture]
  groups: [{lowest} eV, {middle} eV, {top} eV]
"""
EXPERIMENT = """\
  {name}:
    observable: transmission
    data: {name}.csv
    thickness: {{value: {thickness} atoms/b, uncertainty: 0.3%}}
    temperature: temperature
    resolution: {{flight_path: 50 m, path_width: 3.7 cm, time_fwhm: 5 ns}}
    normalization: {{value: 1, uncertainty: 0.3%}}
    background: {{value: 0, uncertainty: 0.002}}
"""


def write_table(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), "%.10g", ",", header=header, comments="")


def make(folder, levels=33, points=20_000, seed=0, noise=0.01):
    """The deck's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, count = np.random.default_rng(seed), levels + 20
    energies = LOWEST + np.cumsum(SPACING * np.sqrt(-4 / np.pi * np.log(rng.random(count))))
    neutron = STRENGTH * SPACING * np.sqrt(energies) * rng.standard_normal(count) ** 2
    same = np.ones(count)
    columns = energies, 0 * same, same / 2, neutron, CAPTURE_WIDTH * same
    write_table(folder / "levels.csv", "E_eV,l,J,Gn_eV,Gg_eV", *columns)
    top = round(float(energies[levels - 1 : levels + 1].mean()), 1)
    parts = "".join(EXPERIMENT.format(name=k, thickness=n) for k, n in THICKNESSES.items())
    deck = folder / "deck.yaml"
    deck.write_text(DECK.format(top=top, experiments=parts, lowest=LOWEST, middle=top // 2))

    # Channels are evenly spaced in √E, as the Doppler widths are.
    at = np.linspace(LOWEST**0.5, top**0.5, points // len(THICKNESSES)) ** 2
    header, errors = "energy_eV,transmission,uncertainty", np.full(len(at), noise)
    for name in THICKNESSES:
        write_table(folder / f"{name}.csv", header, at, rng.random(len(at)), errors)
    design = open_study(deck).design
    truth = design.prior.values(rng.standard_normal((len(design.names), 1)))
    problem = assemble(design.with_focus(design.model.focus.at(truth[:, 0]))).problem
    outputs = problem.model(truth[problem.model_rows])
    for term in problem.terms:
        measured = rng.normal(term.calculated(outputs, truth)[:, 0], noise)
        write_table(folder / f"{term.name}.csv", header, at, measured, errors)
    named = dict(zip(design.names, truth[:, 0].tolist(), strict=True))
    (folder / "truth.json").write_text(json.dumps(named))
    return deck


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    for option, default in {"--levels": 33, "--points": 20_000, "--seed": 0}.items():
        parser.add_argument(option, type=int, default=default)
    print(make(**vars(parser.parse_args())))
