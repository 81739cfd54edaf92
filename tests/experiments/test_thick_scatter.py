"""The resonance scatter that a fit gives to thick samples."""

import numpy as np
import pytest
import yaml
from discrepant import run
from thick_samples import made_up_transmissions
from urr_decks import cross_sections, urr

from bmcfit.experiments.discrepancy import scatter as module
from bmcfit.models.base import Bins, Reaction, Shielded

MODEL = "target: U-238\nmax_l: 1\nlevels: []\nresonance_scatter: true"
TRUE = {"S0": 1e-4, "S1": 1.8e-4, "Rinf0": -0.1, "Gg0": 0.023, "D0": 20.0}
DISC = {"radius": "4 cm", "depth": "1 mm", "beam_radius": "3 cm"}


def fit(**experiments):
    model = yaml.safe_load(MODEL) | {"type": "urr"}
    parameters = TRUE | {"S0": {"value": TRUE["S0"], "uncertainty": "0.01%"}}
    return run({"model": model, "parameters": parameters, "experiments": experiments})


def table(edges, thicknesses, values, uncertainty):
    """From values (thicknesses, bins)."""
    columns = ["energy_low_eV", "energy_high_eV", "thickness_atoms/b", "value", "uncertainty"]
    fields = edges[:-1], edges[1:], np.array(thicknesses)[:, None], values, uncertainty
    rows = np.reshape(np.broadcast_arrays(*fields), (5, -1)).T
    return {"columns": columns, "rows": rows.tolist()}


def std_of(seen, edges):
    scatter = urr(MODEL).scatter([Reaction("U-238", seen.name)], TRUE)
    return np.sqrt(scatter.covariance([Bins(seen, edges[:-1], edges[1:])]).diagonal())


@pytest.mark.parametrize("exact_bins", [600, 40])
def test_the_thicknesses_of_one_ladder_scatter_together(exact_bins, monkeypatch):
    monkeypatch.setattr(module, "EXACT_BINS", exact_bins)
    edges, thicknesses, noise = np.linspace(8e3, 24e3, 33), [0.02, 0.06, 0.12], 0.003
    true = made_up_transmissions(urr(MODEL), TRUE, edges, thicknesses, seed=0)
    measured = true + noise * np.random.default_rng(1).normal(size=true.shape)
    data = table(edges, thicknesses, measured, noise)
    result = fit(thick={"observable": "transmission", "temperature": "300 K", "data": data})
    own = result.experiments["thick"]
    expected = [n * std_of(Shielded("U-238", "total", n, 300), edges) for n in thicknesses]
    assert np.sort(own.scatter / own.calculated) == pytest.approx(np.sort(expected, None), rel=0.01)
    if exact_bins > true.size:
        assert result.misfit.chi2 == pytest.approx(true.size, abs=3 * np.sqrt(2 * true.size))


@pytest.mark.parametrize("observable", ["self_indication", "capture_yield"])
def test_counts_of_captures_take_their_own_areas(observable):
    edges, is_yield = np.linspace(5e3, 9e3, 5), observable == "capture_yield"
    n, value = (0.004, 0.0035) if is_yield else (0.05, 0.35)
    keys = {"observable": observable, "temperature": "77 K"}
    keys |= {"disc": DISC} if is_yield else {"indicator_thickness": 0}
    own = fit(one=keys | {"data": table(edges, [n], value, value)}).experiments["one"]
    if is_yield:
        middles = (edges[1:] + edges[:-1]) / 2
        capture = cross_sections(urr(MODEL), ["capture"], middles, TRUE)["capture"]
        expected = std_of(Shielded("U-238", "capture", n / 2, 77), edges) / capture
    else:
        expected = n * std_of(Shielded("U-238", "total", n, 77, "capture"), edges)
    assert own.scatter / own.calculated == pytest.approx(expected, rel=0.01)
