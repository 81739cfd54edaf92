import subprocess
import sys

import pytest
from urr_decks import urr

from bmcfit.errors import InputError
from bmcfit.models.base import Reaction

URANIUM = "target: U-238\nmax_l: 1\n"
UNNAMED = "target: {awr: 236.0058, mass_number: 238, spin_parity: 0+}\nmax_l: 0\nlevels: []\n"
CHANNEL = "{spin_parity: 1/2+, width: 1, dof: 2}"


def quantities(text, reaction="total", declared=("Rinf0",)):
    model = urr(text)
    return model.quantities([Reaction(model.nuclides[0], reaction)], declared)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("target: U-238\nmax_l: 4", 3, "from 0 to 3"),
        ("target: Uu-238\nmax_l: 1", 2, "no nuclide Uu-238"),
        ("target: {awr: 238.05, mass_number: 238}\nmax_l: 1", 2, "neutron masses"),
        ("target: {name: U-238, mass_number: 235}\nmax_l: 1", 2, "not the mass number"),
        ("target: {name: U-238, spin_parity: 1/2+}\nmax_l: 1", 2, "whole spins"),
        (URANIUM + "level: []", 4, "did you mean 'levels'"),
        (URANIUM + "levels: [44 keV, 2+]", 4, "list of levels"),
        (URANIUM + "levels: [[0, 0+]]", 4, "excited levels only"),
        (URANIUM + "levels: [[44 keV, 2]]", 4, "not a spin and parity"),
        (URANIUM + "levels: [[148 keV, 4+], [44 keV, 2+]]", 4, "ascending"),
        (URANIUM + "binding_energy: 4.806", 4, "4.806 MeV meant"),
        (URANIUM + "pairing_energy: 0.69", 4, "0.69 MeV meant"),
        (URANIUM + "level_density: {value: 30, uncertainty: 2}", 4, "under parameters"),
        (URANIUM + f"fission: [{CHANNEL}, {CHANNEL}]", 4, "two fission channels"),
        (URANIUM + f"fission: [{CHANNEL[:-1]}, barrier: 1 keV}}]", 4, "both or neither"),
        ("max_l: 1\nnuclides: {U-238: {max_l: 1}}", 2, "under each nuclide"),
    ],
)
def test_a_bad_section_is_refused_at_its_line(text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        urr(text)
    assert caught.value.position.line == line


@pytest.mark.parametrize(
    ("text", "reaction", "cause"),
    [
        (UNNAMED.replace("levels: []", ""), "capture", "need its excited levels"),
        (URANIUM + "levels: []", "inelastic", "levels is empty"),
        (URANIUM + "levels: []", "fission", "needs channels"),
        (URANIUM + "levels: [[44 keV, 2+]]", "inelastic_2", "no reaction 'inelastic_2'"),
        (UNNAMED, "capture", "binding_energy"),
        (UNNAMED + f"fission: [{CHANNEL.replace('+', '-')}]", "capture", "form only 1/2\\+"),
        ("target: Pa-232\nmax_l: 0\nlevels: []", "capture", "not firmly known"),
    ],
)
def test_what_a_partial_cross_section_lacks_is_named(text, reaction, cause):
    assert "S0" in quantities(text)
    with pytest.raises(InputError, match=cause):
        quantities(text, reaction)


@pytest.mark.parametrize("declared", [(), ("Rinf0", "scattering_radius")])
def test_exactly_one_of_rinf0_and_the_scattering_radius_is_needed(declared):
    with pytest.raises(InputError, match="scattering_radius"):
        quantities(URANIUM, declared=declared)


def test_defaults_of_a_named_target():
    found = quantities(URANIUM + "levels: []", "capture")
    assert {name: quantity.default for name, quantity in found.items()} == {
        **dict.fromkeys(["S0", "S1", "Rinf0", "D0", "Gg0"]),
        **{"Rinf1": 0, "gamma_exponent": 0, "radius": pytest.approx(8.42304, abs=1e-5)},
        **{"binding_energy": pytest.approx(4.8064e6, abs=100), "pairing_energy": 776e3},
    }


def test_a_model_key_may_name_a_parameter():
    found = quantities(UNNAMED + "binding_energy: Bn\npairing_energy: 0", "capture")
    assert found["Bn"].unit == "eV"
    assert not {"binding_energy", "pairing_energy"} & set(found)


def test_the_total_loads_nothing_of_the_partials():
    script = """
import sys, numpy
from bmcfit.models.nuclides import look_up
from bmcfit.models.urr.reader import Nucleus, UrrModel
from bmcfit.models.base import Reaction
model, total = UrrModel([Nucleus("U-238", look_up("U-238"), 0)]), Reaction("U-238", "total")
values = {"S0": 1e-4, "Rinf0": 0.0}
model.quantities([total], values), model.defaults([total], values)
model.stage({total: numpy.ones(1)}, values, {})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "bmcfit.models.urr.total" in loaded
    assert not {"scipy", "bmcfit.models.urr.channels", "bmcfit.models.urr.level_density"} & set(
        loaded
    )
