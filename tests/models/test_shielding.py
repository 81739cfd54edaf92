"""Self-shielding factors, against ladders of resonances and closed forms."""

import numpy as np
import pytest
from reference_cases import physics_reference
from shielded_nuclides import shielded_nuclide
from thick_samples import made_up_transmissions
from urr_decks import cross_sections, reference_model

NUCLIDES = ["U-238", "Au-197"]


def shielding(model, values, energies, thicknesses, temperature=300, reactions=("capture",)):
    energies, thicknesses = (np.array(each, float, ndmin=1) for each in (energies, thicknesses))
    return model.shielding(model.nuclides[0], reactions, values, energies, thicknesses, temperature)


@pytest.mark.parametrize("nuclide", NUCLIDES)
def test_transmissions_meet_the_reference_ladders(nuclide):
    model, values = reference_model(nuclide)
    for case in physics_reference("self-shielding", nuclide)["transmission"]:
        found = shielding(model, values, case["energy"], case["thickness"], case["temperature"])
        np.testing.assert_allclose(found.log_transmission[0], np.log(case["F"]), rtol=0.02)


@pytest.mark.parametrize("nuclide", NUCLIDES)
def test_self_indication_meets_the_reference_ladders(nuclide):
    model, values = reference_model(nuclide)
    for case in physics_reference("self-shielding", nuclide)["self_indication"]:
        assert case["thickness"][3] == 0.1
        found = shielding(model, values, case["energy"], case["thickness"][:4], case["temperature"])
        np.testing.assert_allclose(np.exp(found.log_ratios["capture"][0]), case["R"][:4], rtol=0.01)


def test_a_made_up_measurement_has_the_mean_transmissions():
    (model, values), thicknesses = shielded_nuclide("U-235"), np.array([0.02, 0.2])
    edges = np.linspace(2000, 3000, 41)
    found = made_up_transmissions(model, values, edges, thicknesses, seed=1)
    middles = (edges[1:] + edges[:-1]) / 2
    depth = np.outer(cross_sections(model, ["total"], middles, values)["total"], thicknesses)
    factor = shielding(model, values, middles, thicknesses).log_transmission
    ratios = found.T / np.exp(factor - depth)
    error = ratios.std(axis=0, ddof=1) / np.sqrt(len(ratios))
    assert (np.abs(ratios.mean(axis=0) - 1) < 3.5 * error).all()
    assert factor[:, 1].min() > 5 * error[1]
