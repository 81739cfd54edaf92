"""Self-shielding factors, against ladders of resonances and closed forms."""

import numpy as np
import pytest
from reference_cases import physics_reference
from urr_decks import reference_model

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
