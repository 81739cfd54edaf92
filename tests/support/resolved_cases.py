"""Decks for the resolved range's reference cases, which list each spin group with its own g."""

import json
from pathlib import Path
from unittest import mock

import numpy as np

from bmcfit.deck.sources import Source
from bmcfit.experiments.assemble import assemble
from bmcfit.formats.endf.resonances import ResolvedRange, ResonanceChannel, SpinGroup
from bmcfit.models.resolved import reader
from bmcfit.models.resolved.nuclide import ResolvedNuclide
from bmcfit.workflow.study import open_study

LEVEL_COLUMNS = ("E", "Gn", "Gg", "Gf1", "Gf2")
RESOLUTION_KEYS = {
    "flight_path_m": ("flight_path", "m"),
    "path_box_m": ("path_width", "m"),
    "time_fwhm_us": ("time_fwhm", "us"),
    "time_tail_us": ("time_tail", "us"),
}


def study_of_deck(deck):
    return open_study(Source("<deck>", json.dumps(deck).encode()))


def calculated(assembly, values=None, index=0):
    """An experiment's t (points,), by default at the prior's mean."""
    problem = assembly.problem
    values = (problem.prior.mean if values is None else values)[:, None]
    outputs = problem.model(values[problem.model_rows])
    return problem.terms[index].calculated(outputs, values)[:, 0]


def sensitivities(assembly, values, index=0):
    """(points, d)"""
    problem, column = assembly.problem, values[:, None]
    term = problem.terms[index]
    slopes = np.zeros((term.points, len(values)))
    outputs, jacobian = problem.model.linearise(column[problem.model_rows])
    slopes[:, term.rows] = term.sensitivities(outputs, jacobian, column).T
    return slopes


def points_at(energies, unit="b"):
    """Data that only say where to calculate."""
    columns = ["energy_eV", *(f"{name}_{unit}".rstrip("_") for name in ("value", "uncertainty"))]
    return {"columns": columns, "rows": [[e, 1 + i * 1e-6, 0.01] for i, e in enumerate(energies)]}


def _group(given, awr):
    table = np.array(given["levels"]).reshape(-1, 5)[:, [0, 2, 1, 3, 4]].T
    neutron = ResonanceChannel("elastic", given["l"], given["radius_fm"], given["phase_radius_fm"])
    channels = (neutron, *[ResonanceChannel("fission")] * (2 if table[3:].any() else 0))
    places = np.zeros((2, table.shape[1]), np.intp)
    levels = table[: 2 + len(channels)]
    return SpinGroup("Reich-Moore", awr, given["J"], given["g"], channels, levels, places)


class Case:
    """Its nuclides are called n0, n1, ..."""

    def __init__(self, reference_data, name):
        folder, _, stem = name.partition("/")
        self.folder = Path(reference_data) / "resolved" / folder
        self.given = json.loads((self.folder / f"case-{stem}.json").read_text())
        self.nuclides = {}
        for index, each in enumerate(self.given["nuclides"]):
            groups = tuple(_group(group, each["mass_ratio"]) for group in each["groups"])
            ranges, name = [ResolvedRange(0.0, np.inf, groups)], f"n{index}"
            self.nuclides[name] = ResolvedNuclide(name, f"{name}.", each["mass_ratio"], ranges, {})

    def table(self, name=None):
        path = self.folder / (name or self.given["table"])
        return np.sort(np.genfromtxt(path, delimiter=",", names=True), order="energy_eV")

    def name_at(self, place):
        """Of the parameter at [nuclide, group, level, column]."""
        nuclide = self.nuclides[f"n{place[0]}"]
        label = next(k for k, v in nuclide.levels.items() if tuple(v[0]) == (0, *place[1:3]))
        return f"{nuclide.prefix}{LEVEL_COLUMNS[place[3]]}@{label}"

    def conditions(self):
        """The keys of an experiment for the case's sample and instrument."""
        given, resolution = self.given.get("resolution", {}), {}
        for key, (name, unit) in RESOLUTION_KEYS.items():
            resolution |= {name: f"{given[key]} {unit}"} if key in given else {}
        if "channel_us" in given:
            resolution["channel_width"] = [[e, f"{t} us"] for e, t in given["channel_us"]]
        count, pairs = len(self.nuclides), zip(self.nuclides, self.given["nuclides"], strict=True)
        return {
            "temperature": f"{self.given['temperature_K']} K",
            "resolution": resolution or "none",
            "sample": dict.fromkeys(self.nuclides, 1 / count),
            "sample_scale": {name: count * each["abundance"] for name, each in pairs},
        }

    def study(self, experiments, parameters=None, **sections):
        deck = {
            "model": {"type": "resolved", "nuclides": {name: {} for name in self.nuclides}},
            "parameters": parameters or {"n0.elastic_background": {"value": 0, "uncertainty": 1}},
            "experiments": experiments,
            **sections,
        }
        with mock.patch.object(reader, "_read_nuclide", lambda *args: self.nuclides[args[2]]):
            return study_of_deck(deck)

    def curve(self, observable, **keys):
        """At the energies of the case's table."""
        is_fraction = observable == "transmission" or observable.endswith("yield")
        if is_fraction:
            keys["thickness"] = self.given["areal_density_per_barn"]
        data = points_at(self.table()["energy_eV"].tolist(), "" if is_fraction else "b")
        experiment = {"observable": observable, "data": data, **self.conditions(), **keys}
        return calculated(assemble(self.study({"only": experiment}).design))
