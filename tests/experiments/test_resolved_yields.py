"""Yields and self-indication over resolved resonances."""

from typing import NamedTuple

import numpy as np
import pytest
from support.analogue_disc import GasNuclide, scattered_yield
from support.resolved_cases import Case, calculated, points_at, sensitivities, study_of_deck

from bmcfit.experiments.assemble import assemble
from bmcfit.models.base import Reaction

# Made up to resemble these nuclides: the radius in fm, and rows of E, J, Gn, Gg and Gf in eV.
LEVELS = {
    "Au-197": (9.8, [[4.9, 2, 0.015, 0.122, 0], [60.2, 2, 0.073, 0.11, 0]]),
    "Co-59": (6.7, [[132, 4, 5.2, 0.47, 0]]),
    "U-238": (9.4, [[6.67, 0.5, 0.0015, 0.023, 0], [36.7, 0.5, 0.034, 0.023, 0]]),
    "O-16": (5.5, [[-3e6, 0.5, 1, 1, 0]]),
    "Fe-56": (5.4, [[1150, 0.5, 0.06, 0.57, 0], [27800, 0.5, 1400, 1, 0]]),
    "Li-7": (2.9, [[250e3, 2, 30e3, 0.5, 0]]),
    "Pu-239": (9.4, [[7.8, 1, 0.0008, 0.04, -0.047], [10.9, 1, 0.0018, 0.04, 0.15]]),
    "H-1": (12.0, [[1e6, 1, 1, 1, 0]]),
}


class Foil(NamedTuple):
    """Radii are in depths."""

    sample: dict
    thickness: float
    radius: float
    beam_radius: float
    energies: list
    reaction: str = "capture"
    kelvin: float = 300.0
    moving: bool = True

    def deck(self, folder, parameters=None, **keys):
        nuclides = {}
        for name in self.sample:
            radius, rows = LEVELS[name]
            lines = ["l,E_eV,J,Gn_eV,Gg_eV,Gf_eV", *(",".join(map(str, [0, *r])) for r in rows)]
            (folder / f"{name}.csv").write_text("\n".join(lines))
            table = str(folder / f"{name}.csv")
            nuclides[name] = {
                "target": name,
                "resonances": table,
                "scattering_radius": f"{radius} fm",
            }
        sizes = {"radius": self.radius, "depth": 1, "beam_radius": self.beam_radius}
        experiment = {
            "observable": f"{self.reaction}_yield",
            "data": points_at(list(self.energies), ""),
            "sample": self.sample,
            "thickness": self.thickness,
            "disc": {key: f"{size} mm" for key, size in sizes.items()},
            "temperature": f"{self.kelvin} K",
            "resolution": "none",
            **({} if self.moving else {"target_motion": False}),
            **keys,
        }
        background = {f"{next(iter(nuclides))}.elastic_background": prior(0, 0.1, "b")}
        return {
            "model": {"type": "resolved", "nuclides": nuclides},
            "parameters": parameters or background,
            "experiments": {"foil": {k: v for k, v in experiment.items() if v is not None}},
        }

    def design(self, folder, parameters=None, **keys):
        return study_of_deck(self.deck(folder, parameters, **keys)).design

    def gas(self, design, slowest, points=20_000):
        """Its nuclides, from that share of the lowest energy on."""
        speeds = np.linspace(
            np.sqrt(slowest * min(self.energies)), np.sqrt(max(self.energies)) + 0.4, points
        )
        model, found = design.model.model, []
        for name, share in self.sample.items():
            wanted = {
                Reaction(name, each): speeds**2 for each in ("total", self.reaction, "elastic")
            }
            at_zero = model.stage(wanted, {}, {})(np.empty((0, 1))).reshape(3, -1)
            depth = share * self.thickness
            found.append(GasNuclide(model.masses[name], depth, self.kelvin, at_zero, speeds))
        return found


def prior(value, uncertainty, unit=""):
    return {"value": f"{value} {unit}".strip(), "uncertainty": f"{uncertainty} {unit}".strip()}


def first_collisions(gas, energies):
    total, counted, _ = sum(each.at(each.depths, np.sqrt(energies)) for each in gas)
    return -np.expm1(-total) * counted / total


OXIDE = {"U-238": 1 / 3, "O-16": 2 / 3}
HARD = {
    "strong scatterer": Foil({"Co-59": 1}, 0.009, 20, 15, [120, 130, 133, 137, 145]),
    "rod": Foil({"Au-197": 1}, 0.06, 0.5, 0.2, [50, 59.5, 60.2, 61.5, 65]),
    "oxide": Foil(OXIDE, 0.02, 5, 5, [36.3, 36.7, 37.1, 39, 45]),
    "narrow level": Foil({"U-238": 1}, 0.001, 100, 80, [36.4, 36.6, 36.8, 37.0, 37.3]),
    "fissile": Foil({"Pu-239": 1}, 0.01, 4, 3, [7.7, 7.9, 9, 11, 11.5], "fission"),
    "keV": Foil({"Fe-56": 1}, 0.02, 15, 12, [1150, 1152, 1170, 1192, 1230]),
    "light, at rest": Foil({"Li-7": 0.9, "Au-197": 0.1}, 0.1, 2, 1, [4.9, 6, 8], moving=False),
    "thermal": Foil({"Au-197": 1}, 0.006, 10, 10, [0.02, 0.1, 1]),
    "cold": Foil({"U-238": 1}, 0.001, 50, 50, [36.6, 36.7, 37.0, 37.3], kelvin=0),
}
