"""Self-shielding factors, against ladders of resonances and closed forms."""

import numpy as np
import pytest
from reference_cases import physics_reference
from scipy.special import wofz
from shielded_nuclides import shielded_nuclide
from thick_samples import ladder_shielding, made_up_transmissions
from urr_decks import cross_sections, reference_model, urr

from bmcfit.errors import InputError
from bmcfit.models.hard_sphere import unit_area
from bmcfit.models.urr.stretched_grid import STEP, stretched_grid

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
        assert (np.abs(found.log_transmission / np.log(case["F"]) - 1) < 2 * found.error).all()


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


@pytest.mark.parametrize(
    ("nuclide", "energy", "temperature", "reactions", "levels"),
    [
        ("Ta-181", 3e3, 77, (), 200),
        ("Th-232", 5e3, 300, (), 300),
        ("U-235", 2.5e3, 300, ("capture", "fission"), 1000),
        ("Pu-239", 1e3, 0, ("capture", "fission"), 100),
        ("Zr-90", 3e5, 300, (), 100),
    ],
)
def test_the_stated_errors_cover_our_ladders(nuclide, energy, temperature, reactions, levels):
    model, values = shielded_nuclide(nuclide)
    n = np.array([0.1, 1, 3, 10]) / cross_sections(model, ["total"], [energy], values)["total"]
    ladders = [
        ladder_shielding(model, values, energy, temperature, n, reactions, levels, seed)
        for seed in range(5)
    ]
    expected, noise = np.mean(ladders, axis=0), np.std(ladders, axis=0, ddof=1) / np.sqrt(5)
    found = shielding(model, values, energy, n, temperature, reactions)
    logs = np.vstack([found.log_transmission, *found.log_ratios.values()])
    errors = np.vstack([found.error, *[found.ratio_error] * len(reactions)])
    assert (np.abs(logs - expected) < 3 * np.hypot(errors * logs, noise)).all()
    assert found.error[0, :3].max() < 0.04


def test_the_grid_gives_the_voigt_profile_and_its_dispersion():
    grid, energies = stretched_grid(40), np.sinh(STEP * np.arange(-40, 41))
    for width in (0.01, 1, 30):
        found = grid.shape((1 + 0.5j) * np.exp(-width * grid.times / 2 - grid.times**2 / 4))
        exact = ((1 + 0.5j) * wofz(energies + 0.5j * width)).real / np.sqrt(np.pi)
        np.testing.assert_allclose(found, exact, atol=1e-3 * exact.max())
        assert found**2 @ grid.weights == pytest.approx(exact**2 @ grid.weights, rel=1e-4)


def test_a_thin_cold_sample_shows_the_exact_variance_of_one_channel():
    """Without absorption, U follows Poisson's kernel, so that σ has the variance 2 (π/k²)² T."""
    model, energy, n = urr("target: U-238\nmax_l: 0\nlevels: []"), np.array(1e4), 1e-7
    values = {"S0": 2e-4, "Rinf0": 0.0, "D0": 20.0, "Gg0": 1e-9}
    x = np.pi / 2 * values["S0"] * np.sqrt(energy)
    variance = 2 * unit_area(model.masses["U-238"], energy) ** 2 * 4 * x / (1 + x) ** 2
    found = shielding(model, values, energy, n, temperature=0).log_transmission.item()
    assert found == pytest.approx(n**2 * variance / 2, rel=x / 5)


@pytest.mark.parametrize("temperature", [0, 300])
@pytest.mark.parametrize("nuclide", ["U-238", "Pu-239", "Fe-56"])
def test_the_transmission_falls_from_one_for_all_thicknesses(nuclide, temperature):
    (model, values), n = shielded_nuclide(nuclide), np.append(0, np.geomspace(1e-6, 100, 40))
    energies = [2e3, 6e4]
    found = shielding(model, values, energies, n, temperature, ("capture", "fission"))
    depth = np.outer(cross_sections(model, ["total"], energies, values)["total"], n)
    assert not found.log_transmission[:, 0].any()
    assert (np.diff(found.log_transmission) > 0).all()
    assert (np.diff(found.log_transmission - depth) < 0).all()
    assert np.isfinite([*found.log_ratios.values(), found.error, found.ratio_error]).all()


def test_the_factors_are_smooth_where_the_grid_grows():
    (model, values), n = shielded_nuclide("Ta-181"), [1e-4, 0.01, 0.05, 0.2]
    each = [shielding(model, values | {"D0": d}, 5e3, n) for d in np.geomspace(3, 6, 40)]
    logs = np.log([[one.log_transmission, -one.log_ratios["capture"]] for one in each])
    # A jump shows three times as large in the fourth difference.
    assert np.abs(np.diff(logs, 4, axis=0)).max() < 3e-4


def test_the_factors_are_continuous_at_a_threshold():
    model, values = shielded_nuclide("U-238")
    energies = model.nucleus(model.nuclides[0]).thresholds[0] * (1 + np.array([-1e-9, 0, 1e-9]))
    found = shielding(model, values, energies, [0.01, 0.05, 0.1, 0.2])
    for logs in (found.log_transmission, found.log_ratios["capture"]):
        np.testing.assert_allclose(logs, logs[[0, 0, 0]], rtol=1e-4)


@pytest.mark.parametrize(("nuclide", "energy"), [("U-238", 4e3), ("Au-197", 5e3), ("U-238", 1e5)])
def test_widths_that_the_deck_leaves_out_are_in_the_error(nuclide, energy):
    model, values = shielded_nuclide(nuclide)
    bare = urr(f"target: {nuclide}\nmax_l: 2")
    few = {name: value for name, value in values.items() if not name.startswith("Gg")}
    assert "Gg0" not in bare.shielding_quantities(nuclide, few)
    whole, rough = shielding(model, values, energy, 0.1), shielding(bare, few, energy, 0.1)
    assert whole.error < rough.error < 0.1
    assert 0 < abs(rough.log_transmission / whole.log_transmission - 1) < 2 * rough.error


def test_what_is_missing_or_absurd_is_named():
    model, values = shielded_nuclide("Th-232")
    with pytest.raises(InputError, match="self-shielding of Th-232 needs its s-wave level spacing"):
        model.shielding_quantities("Th-232", ["S0", "S1", "Rinf0"])
    with pytest.raises(InputError, match=r"spin and parity of Pa-232 .* the self-shielding"):
        urr("target: Pa-232\nmax_l: 0").shielding_quantities("Pa-232", values)
    with pytest.raises(InputError, match="too narrow for their spacing"):
        shielding(model, values | {"Gg0": 1e-12, "S1": 1e-14}, 1e4, 0.1, temperature=0)
