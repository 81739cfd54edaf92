"""Decks of thick samples, and what they calculate."""

import json
from pathlib import Path

import numpy as np
from discrepant import run
from urr_decks import urr

from bmcfit.workflow.study import open_study, prepare

DECKS = Path(__file__).resolve().parents[2] / "decks"
MODEL = {"type": "urr", "target": "U-238", "max_l": 1, "levels": [["44.916 keV", "2+"]]}
TRUE = {"S0": 1e-4, "S1": 1.7e-4, "Rinf0": -0.125, "D0": 20.0, "Gg0": 0.0236}
STD = {"S0": 1e-5, "S1": 2.5e-5, "Rinf0": 0.03, "D0": 1.0}


def uranium():
    return urr("target: U-238\nmax_l: 1\nlevels: [[44.916 keV, 2+]]")


def deck_of(experiments, centre=TRUE, std=STD, **model):
    priors = {name: {"value": centre[name], "uncertainty": std[name]} for name in std}
    return {"model": MODEL | model, "parameters": centre | priors, "experiments": experiments}


def table(**columns):
    rows = np.column_stack(np.broadcast_arrays(*columns.values())).tolist()
    names = [{"thickness": "thickness_atoms/b"}.get(name, name) for name in columns]
    return {"columns": names, "rows": rows}


def unweighted(observable, energies, columns=None, **keys):
    """An experiment whose data are too poor to move any prior."""
    data = table(energy_eV=energies, value=0.5, uncertainty=1e4, **(columns or {}))
    return {"observable": observable, "data": data, **keys}


def calculated(deck):
    """Each experiment's record at the prior's mean."""
    return run(deck, nuisance="fit").experiments


def assembly_of(deck, folder):
    (folder / "deck.yaml").write_text(json.dumps(deck, indent=1))
    return prepare(open_study(folder / "deck.yaml"))
